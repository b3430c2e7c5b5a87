//! The gateway or the API server fails, and the job still runs once and its result is recorded.

use http::Method;
use schedgate::pb::JobState;

use super::fixture::{
    build_job, run_job, start_server_and_gateway, wait_for_pod, wait_for_terminating_pod,
    wait_for_usage,
};
use crate::{
    fakes::api_server::{Fault, FaultRule, Resource, set_pod_exited, set_pod_running},
    harness::calls,
};

#[tokio::test]
async fn job_runs_once_if_the_gateway_is_killed_at_any_request() {
    for method in [Method::POST, Method::PATCH] {
        for fault in [Fault::DelayRequest, Fault::DelayResponse] {
            let (server, mut gateway) = start_server_and_gateway("").await;
            server.add_fault(FaultRule::for_next_request(method.clone(), "/jobs", fault));
            let job_id = gateway.submit_job(build_job()).await.id;
            server.wait_for_delayed_request().await;

            gateway.restart().await;
            server.update_pod(&wait_for_pod(&server).await, |pod| set_pod_exited(pod, 0));
            gateway.wait_for_state(&job_id, JobState::Succeeded).await;
            if fault == Fault::DelayRequest {
                server.release_delayed_requests().await;
            }

            assert_eq!(server.count_created_pods(), 1, "{method} {fault:?}");
            wait_for_usage(&gateway, 0, 0).await;
        }
    }
}

#[tokio::test]
async fn result_is_read_after_an_expired_watch() {
    let (server, gateway) = start_server_and_gateway("").await;
    let (job_id, pod) = run_job(&server, &gateway, build_job()).await;

    server.with_state(|state| state.are_watches_paused = true);
    server.update_pod(&pod, |pod| set_pod_exited(pod, 4));
    server.expire_watches();

    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(job.exit_code, Some(4));
}

#[tokio::test]
async fn job_retains_its_quota_and_its_stop_request_during_an_outage() {
    let (server, gateway) = start_server_and_gateway("").await;
    let (job_id, pod) = run_job(&server, &gateway, build_job()).await;

    server.add_fault(FaultRule::for_outage());
    server.expire_watches();
    gateway.wait_for_log("cannot poll the cluster").await;
    assert_eq!(gateway.cancel_job(&job_id).await.state(), JobState::Running);
    wait_for_usage(&gateway, 1024, 0).await;

    server.clear_faults();
    wait_for_terminating_pod(&server).await;
    server.update_pod(&pod, |pod| set_pod_exited(pod, 143));
    gateway.wait_for_state(&job_id, JobState::Cancelled).await;
}

#[tokio::test]
async fn lost_job_records_the_result_of_its_pod() {
    let (server, gateway) = start_server_and_gateway("").await;
    server.with_state(|state| state.job_controller.is_paused = true);
    let job_id = gateway.submit_job(build_job()).await.id;
    gateway.wait_for_state(&job_id, JobState::Submitted).await;
    server.wait_for_polls(2).await;
    calls::declare_lost(&gateway, &job_id).await;
    wait_for_usage(&gateway, 0, 0).await;

    server.with_state(|state| state.job_controller.is_paused = false);
    let pod = wait_for_pod(&server).await;
    server.update_pod(&pod, set_pod_running);
    wait_for_usage(&gateway, 1024, 0).await;

    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));
    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
}

#[tokio::test]
async fn job_that_started_after_the_backup_is_tracked_after_a_restore() {
    let (server, mut gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::POST,
        "/jobs",
        Fault::DelayRequest,
    ));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;
    let output = gateway
        .directory
        .run_store_command("backup", "backup.jsonl");
    assert!(output.status.success(), "{output:?}");
    server.release_delayed_requests().await;
    let pod = wait_for_pod(&server).await;

    gateway.kill();
    gateway.directory.delete_store();
    let output = gateway
        .directory
        .run_store_command("restore", "backup.jsonl");
    assert!(output.status.success(), "{output:?}");
    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));
    gateway.restart().await;

    calls::wait_for_job(&gateway, &job_id, |job| job.state() == JobState::Succeeded).await;
    assert_eq!(server.list_objects(Resource::Jobs).len(), 1);
    assert_eq!(server.count_created_pods(), 1);
}

#[tokio::test]
async fn start_is_repeated_after_a_403_from_a_restarting_api_server() {
    let (server, gateway) = start_server_and_gateway("").await;
    let fault = Fault::Reject(403, "the roles are not loaded");
    server.add_fault(FaultRule::for_next_request(Method::PATCH, "/jobs", fault));

    let job_id = gateway.submit_job(build_job()).await.id;

    gateway.wait_for_state(&job_id, JobState::Submitted).await;
    assert_eq!(server.count_requests(&Method::POST, "/jobs"), 1);
}
