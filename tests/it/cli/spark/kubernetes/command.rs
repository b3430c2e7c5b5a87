//! The command is directed to the job's cluster and namespace, with the user's own credentials.

use super::fixture::{CLIENT_MODE, SparkFixture};
use crate::{
    cli::spark::fixture::{run_shell, start_gateway_with_spark},
    clusters::kubernetes::fixture::TOKEN,
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn command_receives_the_server_namespace_labels_and_context_of_its_job() {
    let fixture = SparkFixture::start_with_settings(
        "",
        "namespaces = { root = 'batch', 'root.etl' = 'etl' }",
    )
    .await;

    let output = fixture
        .run_shell("spark-submit --queue etl -c spark.kubernetes.context=other a.jar --master x");

    assert!(!format!("{output:?}").contains(TOKEN), "{output:?}");
    output.assert_stdout_contains(&[
        &format!(
            "--master k8s://{} --conf spark.kubernetes.context=mine ",
            fixture.server.url
        ),
        "--conf spark.kubernetes.driver.label.schedgate.io/job-id=",
        "--conf spark.kubernetes.executor.label.schedgate.io/job-id=",
        "--conf spark.kubernetes.namespace=etl a.jar --master x",
    ]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn settings_that_conflict_with_the_assignment_fail_before_spark_starts() {
    let fixture = SparkFixture::start().await;
    fixture.write_file(
        "custom.conf",
        "spark.master k8s://x\nspark.kubernetes.namespace custom",
    );
    fixture.write_file("invalid.kubeconfig", "users: {token: secret-token");

    for (command_line, expected_error) in [
        (
            "spark-submit -c spark.kubernetes.namespace=other a.jar",
            "is \"other\", but a job of root.default on k8s requires \"batch\"",
        ),
        (
            "spark-submit --properties-file custom.conf a.jar",
            "spark.kubernetes.namespace is \"custom\"",
        ),
        (
            "spark-submit -c spark.kubernetes.executor.label.schedgate.io/job-id=1 a.jar",
            "job-id is \"1\"",
        ),
        (
            "spark-submit -c spark.kubernetes.authenticate.oauthToken=secret-token a.jar",
            "is for the server in --master",
        ),
        (
            "env KUBECONFIG=missing spark-submit a.jar",
            "your kubeconfig has no context for its server",
        ),
        (
            "env KUBECONFIG=invalid.kubeconfig spark-submit a.jar",
            "is not a readable kubeconfig",
        ),
    ] {
        let output = fixture.run_shell(command_line);

        assert_eq!(output.stdout, "", "{command_line}");
        assert!(!output.stderr.contains("secret-token"), "{output:?}");
        output.assert_failure(1, expected_error);
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn credentials_for_the_assigned_server_are_unchanged() {
    let cluster_keys = "environment = { KUBERNETES_MASTER = 'https://public.invalid' }";
    let fixture = SparkFixture::start_with_settings("", cluster_keys).await;

    let stdout = fixture
        .run_shell("spark-submit --master k8s://public.invalid:443 -c spark.kubernetes.authenticate.oauthToken=t a.jar")
        .expect_success();

    assert!(
        stdout.contains("oauthToken=t --master k8s://https://public.invalid "),
        "{stdout}"
    );
    assert!(!stdout.contains("spark.kubernetes.context"), "{stdout}");
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn master_selects_the_kind_of_cluster() {
    let fixture = SparkFixture::start().await;
    let output = fixture.run_shell("spark-submit --master yarn a.jar");
    output.assert_failure(1, "job.submitter.needs_yarn");

    let lease_gateway = start_gateway_with_spark("", "spark.master k8s://other.invalid").await;
    let output = run_shell(
        &lease_gateway,
        &format!("\"$SCHEDGATE\" run -- {CLIENT_MODE}"),
    );
    output.assert_failure(1, "job.submitter.needs_kubernetes");

    // The link does not modify the command, because this gateway manages no Kubernetes cluster.
    let output = run_shell(&lease_gateway, CLIENT_MODE);
    assert!(
        output.stdout.starts_with("arguments: a.jar\n"),
        "{output:?}"
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn fallback_uses_the_namespace_of_the_queue_and_no_labels() {
    let mut fixture = SparkFixture::start_with_settings(
        "",
        "namespaces = { root = 'batch', 'root.etl' = 'etl' }",
    )
    .await;
    let (_socket, address) = crate::cli::bind_refusing_socket();
    fixture.gateway.kill();

    let stdout = fixture
        .run_shell(&format!(
            "env SCHEDGATE_SERVER={address} \"$SCHEDGATE\" --timeout 100ms run --if-unavailable k8s -- spark-submit --queue etl a.jar"
        ))
        .expect_success();

    assert!(
        stdout.contains("context=mine --conf spark.kubernetes.namespace=etl a.jar"),
        "{stdout}"
    );
}
