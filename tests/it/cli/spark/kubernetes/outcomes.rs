//! A job has the result of its driver pod, and uses quota until all of its pods have terminated.

use schedgate::pb::{EndReason, JobState};
use serde_json::json;

use super::fixture::{CLIENT_MODE, CLUSTER_MODE, POD_MEMORY_MB, SparkFixture};
use crate::{
    clusters::kubernetes::fixture::wait_for_usage,
    fakes::api_server::{Resource, set_pod_running},
    harness::{calls, wait_until},
};

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn run_exits_with_the_code_of_the_driver_pod() {
    let fixture = SparkFixture::start().await;

    for (spark_status, driver_code, expected_state) in [
        (0, 0, JobState::Succeeded),
        (0, 3, JobState::Failed),
        (1, 0, JobState::Succeeded),
    ] {
        let mut submitter = fixture.start_submitter(CLUSTER_MODE).await;
        let job_id = submitter.job_id.clone();
        let name = format!("driver-{job_id}");
        let driver = fixture.start_pod(&submitter, &name);
        fixture
            .server
            .with_state(|state| state.logs.insert(name.clone(), "driver log".into()));

        submitter.exit_spark(spark_status);
        submitter
            .process
            .wait_for_output("waiting for the job's pods")
            .await;
        fixture.exit_pod(&driver, driver_code);
        submitter.expect_exit(driver_code).await;

        let job = fixture.gateway.get_job(&job_id).await;
        assert_eq!(
            (job.state(), job.exit_code),
            (expected_state, Some(driver_code))
        );
        assert_eq!(job.external_id, format!("batch/{name}"));
        let response = calls::get_job_output(&fixture.gateway, &job_id, 0)
            .await
            .unwrap();
        assert_eq!(response.output, "driver log");
    }
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn deleted_driver_fails_the_job_and_stops_a_waiting_command() {
    let fixture = SparkFixture::start_with_settings("lease = '1s'", "").await;
    let submitter = fixture.start_submitter(CLUSTER_MODE).await;
    let job_id = submitter.job_id.clone();
    let driver = fixture.start_pod(&submitter, "driver");

    fixture
        .server
        .delete_object(Resource::Pods, &driver, &json!({}));
    fixture.exit_pod(&driver, 0);

    submitter.expect_exit(143).await;
    let job = fixture.gateway.get_job(&job_id).await;
    assert_eq!(
        (job.state(), job.end_reason()),
        (JobState::Failed, EndReason::KilledOnCluster)
    );
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn driver_that_is_deleted_after_its_success_has_succeeded() {
    let fixture = SparkFixture::start().await;
    let mut submitter = fixture.start_submitter(CLUSTER_MODE).await;
    let driver = fixture.start_pod(&submitter, "driver");
    submitter.exit_spark(0);
    submitter
        .process
        .wait_for_output("waiting for the job's pods")
        .await;

    fixture.exit_pod(&driver, 0);
    fixture
        .server
        .delete_object(Resource::Pods, &driver, &json!({}));

    submitter.expect_exit(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn driver_that_disappears_while_the_gateway_is_down_fails_the_job() {
    let mut fixture = SparkFixture::start().await;
    let mut submitter = fixture.start_submitter(CLUSTER_MODE).await;
    let job_id = submitter.job_id.clone();
    let driver = fixture.start_pod(&submitter, "driver");
    let has_external_id = async || {
        (!fixture
            .gateway
            .get_job(&job_id)
            .await
            .external_id
            .is_empty())
        .then_some(())
    };
    wait_until("the job's external id", has_external_id).await;

    fixture.gateway.kill();
    fixture
        .server
        .with_state(|state| state.store.remove_object(Resource::Pods, &driver));
    submitter.exit_spark(0);
    fixture.gateway.restart().await;

    submitter.expect_exit(1).await;
    let job = fixture.gateway.get_job(&job_id).await;
    assert_eq!(job.end_reason(), EndReason::KilledOnCluster);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn job_without_a_driver_pod_fails_only_in_cluster_mode() {
    let fixture = SparkFixture::start().await;

    fixture
        .run_shell(CLUSTER_MODE)
        .assert_failure(1, "has no driver pod with the job's labels");
    fixture.run_shell(CLIENT_MODE).expect_success();
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn job_remains_running_while_the_watch_has_not_delivered_its_pod() {
    let fixture = SparkFixture::start().await;
    let mut submitter = fixture.start_submitter(CLUSTER_MODE).await;
    fixture
        .server
        .with_state(|state| state.are_watches_paused = true);
    let driver = fixture.start_pod(&submitter, "driver");

    submitter.exit_spark(0);
    fixture
        .server
        .wait_until(|state| state.count_requests(&http::Method::GET, "/namespaces/batch/pods") >= 2)
        .await;
    let job = fixture
        .gateway
        .wait_for_state(&submitter.job_id, JobState::Running)
        .await;
    assert_eq!(job.state(), JobState::Running);

    fixture.exit_pod(&driver, 0);
    submitter.expect_exit(0).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn usage_is_the_larger_of_the_request_and_the_live_pods() {
    let fixture = SparkFixture::start_with_settings(
        "",
        "namespaces = { root = 'batch', 'root.etl' = 'etl' }",
    )
    .await;
    let mut submitter = fixture.start_submitter(CLIENT_MODE).await;

    // The labels count only in the job's namespace.
    let mut other_namespace_pod = submitter.build_pod("driver");
    other_namespace_pod["metadata"]["namespace"] = json!("etl");
    set_pod_running(&mut other_namespace_pod);
    fixture
        .server
        .put_object(Resource::Pods, other_namespace_pod);
    let mut executors = vec![fixture.start_pod(&submitter, "executor-1")];
    wait_for_usage(&fixture.gateway, 2 * POD_MEMORY_MB, POD_MEMORY_MB).await;

    executors.extend(["executor-2", "executor-3"].map(|name| fixture.start_pod(&submitter, name)));
    wait_for_usage(&fixture.gateway, 3 * POD_MEMORY_MB, POD_MEMORY_MB).await;

    // After the command, only the executor that has not started is deleted.
    fixture
        .server
        .put_object(Resource::Pods, submitter.build_pod("executor-4"));
    submitter.exit_spark(0);
    fixture.wait_for_deletion("executor-4").await;
    wait_for_usage(&fixture.gateway, 3 * POD_MEMORY_MB, POD_MEMORY_MB).await;

    for executor in &executors {
        fixture.exit_pod(executor, 1);
    }
    submitter.expect_exit(0).await;
    wait_for_usage(&fixture.gateway, 0, POD_MEMORY_MB).await;
    assert_eq!(fixture.list_deleted_pods(), ["executor-4"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn pending_pod_shows_its_reason_until_it_starts() {
    let fixture = SparkFixture::start().await;
    let submitter = fixture.start_submitter(CLUSTER_MODE).await;
    let wait_for_diagnostics = async |expected: &str| {
        let poll = async || {
            (fixture.gateway.get_job(&submitter.job_id).await.diagnostics == expected).then_some(())
        };
        wait_until(expected, poll).await;
    };

    let mut driver = submitter.build_pod("driver");
    driver["status"]["conditions"] = json!([{"type": "PodScheduled", "status": "False", "reason": "Unschedulable", "message": "0/1 nodes"}]);
    fixture.server.put_object(Resource::Pods, driver.clone());
    wait_for_diagnostics("Unschedulable: 0/1 nodes").await;

    fixture.server.update_pod(&driver, set_pod_running);
    wait_for_diagnostics("").await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 1)]
async fn lost_job_is_tracked_again_and_records_the_result_of_its_driver() {
    let fixture = SparkFixture::start().await;
    let detached = "spark-submit --deploy-mode cluster -c spark.kubernetes.submission.waitAppCompletion=false a.jar";
    let mut submitter = fixture.start_submitter(detached).await;
    let job_id = submitter.job_id.clone();
    let driver = fixture.start_pod(&submitter, "driver");
    submitter.exit_spark(0);
    submitter.expect_exit(0).await;

    calls::declare_lost(&fixture.gateway, &job_id).await;
    wait_for_usage(&fixture.gateway, 3 * POD_MEMORY_MB, 0).await;

    fixture.exit_pod(&driver, 3);
    let poll = async || {
        fixture
            .gateway
            .get_job(&job_id)
            .await
            .exit_code
            .filter(|code| *code == 3)
    };
    wait_until("the driver's exit code", poll).await;
    assert_eq!(
        fixture.gateway.get_job(&job_id).await.state(),
        JobState::Failed
    );
}
