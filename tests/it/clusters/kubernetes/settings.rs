//! Invalid settings prevent a start, and the kubeconfig's credentials are sent only to the API server.

use http::Method;
use schedgate::pb::{ClusterState, JobState, job_definition::Launch};
use serde_json::{Value, json};

use super::fixture::{
    CLUSTER_ID, TOKEN, build_directory, build_job, start_gateway, start_server,
    start_server_and_gateway,
};
use crate::{
    fakes::api_server::{Fault, FaultRule},
    harness::calls,
};

#[tokio::test]
async fn invalid_settings_prevent_a_start() {
    let server = start_server().await;

    for (keys, expected_cause) in [
        ("namespaces = {}", "set namespaces"),
        ("namespaces = { etl = 'etl' }", "is not a full path"),
        ("namespaces = { root = 'a/b' }", "is not a namespace"),
        ("partition_labels = { gpu = 'gpu' }", "is not a node label"),
        (
            "largest_nodes = { gpu = 'memory=1g' }",
            "not in partition_labels",
        ),
        ("start_timeout = '0s'", "start_timeout must be above zero"),
        (
            "urls = ['http://127.0.0.1:1']",
            "no meaning for a kubernetes cluster",
        ),
        ("pod_settings = { etl = {} }", "which is not in namespaces"),
        (
            "pod_settings = { batch = { template = 'missing.yaml' } }",
            "missing.yaml",
        ),
        (
            "pod_settings = { batch = { tolerations = ['all'] } }",
            "invalid type",
        ),
        (
            "[auth]\nallow_other_local_users = true",
            "cluster k8s has credentials",
        ),
    ] {
        let stderr = build_directory(&server, keys).expect_startup_error();

        assert!(stderr.contains(expected_cause), "{keys}: {stderr}");
    }
}

#[tokio::test]
async fn error_does_not_quote_an_invalid_kubeconfig() {
    let server = start_server().await;
    let with_password = server
        .build_kubeconfig("a")
        .replace("http://", &format!("http://me:{TOKEN}@"));

    for kubeconfig in [
        format!("users: {TOKEN}"),
        format!("token: [{TOKEN}"),
        with_password,
    ] {
        let directory = build_directory(&server, "").with_file("k8s.kubeconfig", kubeconfig);

        let stderr = directory.expect_startup_error();
        assert!(
            stderr.contains("cannot use the kubeconfig") && !stderr.contains(TOKEN),
            "{stderr}"
        );
    }
}

#[tokio::test]
async fn output_of_a_failed_credential_plugin_is_not_shown() {
    let server = start_server().await;
    let mut kubeconfig: Value = serde_json::from_str(&server.build_kubeconfig("")).unwrap();
    kubeconfig["users"][0]["user"] = json!({"exec": {
        "apiVersion": "client.authentication.k8s.io/v1",
        "command": "sh",
        "args": ["-c", format!("echo {TOKEN}; exit 3")],
        "interactiveMode": "Never",
    }});
    let directory =
        build_directory(&server, "").with_file("k8s.kubeconfig", kubeconfig.to_string());

    let gateway = directory.start().await;
    gateway.wait_for_log("credential plugin failed").await;

    assert!(
        !calls::get_cluster(&gateway, CLUSTER_ID)
            .await
            .message
            .contains(TOKEN)
    );
    assert!(!gateway.stop().await.contains(TOKEN));
}

#[tokio::test]
async fn kubeconfig_is_read_again_after_a_401() {
    let (server, gateway) = start_server_and_gateway("").await;

    std::fs::write(
        gateway.get_path("k8s.kubeconfig"),
        server.build_kubeconfig("rotated"),
    )
    .unwrap();
    server.add_fault(FaultRule::for_next_request(
        Method::GET,
        "/version",
        Fault::Reject(401, "Unauthorized"),
    ));

    server
        .wait_until(|state| state.requests.last().unwrap().authorization == "Bearer rotated")
        .await;
    calls::wait_for_cluster_state(&gateway, CLUSTER_ID, ClusterState::Active).await;
}

#[tokio::test]
async fn proxy_in_the_environment_is_ignored() {
    let (_server, mut gateway) = start_server_and_gateway("").await;
    let proxy = start_server().await;
    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command.env("HTTPS_PROXY", &proxy.url);
    gateway.restart_as(command).await;

    let job_id = gateway.submit_job(build_job()).await.id;

    gateway.wait_for_state(&job_id, JobState::Submitted).await;
    assert!(proxy.with_state(|state| state.requests.is_empty()));
}

#[tokio::test]
async fn job_cannot_choose_the_mounted_directory_of_a_template() {
    let server = start_server().await;
    let mount = json!({"name": "data", "mountPath": "/data", "subPathExpr": "$(POD_NAME)"});
    let template = json!({"spec": {"containers": [{"name": "main", "volumeMounts": [mount]}]}});
    let directory = build_directory(
        &server,
        "pod_settings = { batch = { template = 'pod.json' } }",
    );
    let gateway = start_gateway(directory.with_file("pod.json", template.to_string())).await;

    for (name, expected_state) in [("POD_NAME", JobState::Failed), ("POD", JobState::Submitted)] {
        let mut definition = build_job();
        if let Some(Launch::Container(launch)) = &mut definition.launch {
            launch.environment.insert(name.into(), "other".into());
        }

        let job_id = gateway.submit_job(definition).await.id;
        gateway.wait_for_state(&job_id, expected_state).await;
    }
    assert_eq!(server.count_created_pods(), 1);
}
