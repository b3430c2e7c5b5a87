//! A stopped job retains its quota until its pods have ended, and can never start afterwards.

use http::Method;
use schedgate::pb::{self, EndReason, JobState};

use super::fixture::{
    build_job, run_job, start_server_and_gateway, wait_for_terminating_pod, wait_for_usage,
};
use crate::{
    fakes::api_server::{Fault, FaultRule, Resource, get_name, set_pod_exited},
    harness::calls,
};

#[tokio::test]
async fn cancelled_job_retains_its_output_and_uses_quota_until_its_pod_ends() {
    let (server, gateway) = start_server_and_gateway("").await;
    let (job_id, pod) = run_job(&server, &gateway, build_job()).await;
    server.with_state(|state| state.logs.insert(get_name(&pod).into(), "working".into()));
    server.add_fault(FaultRule::for_next_request(
        Method::PATCH,
        "/jobs",
        Fault::Reject(500, "error"),
    ));

    gateway.cancel_job(&job_id).await;
    wait_for_terminating_pod(&server).await;
    server.wait_for_polls(3).await;
    assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Running);

    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));
    gateway.wait_for_state(&job_id, JobState::Cancelled).await;
    let response = calls::get_job_output(&gateway, &job_id, 0).await.unwrap();
    assert_eq!(response.output, "working");
    assert_eq!(server.count_requests(&Method::DELETE, ""), 0);
    wait_for_usage(&gateway, 0, 0).await;
    let log = gateway.stop().await;
    assert!(!log.contains("failed with status"), "{log}");
}

#[tokio::test]
async fn max_runtime_stops_the_job() {
    let (server, gateway) = start_server_and_gateway("").await;
    let definition = pb::JobDefinition {
        max_runtime: Some(prost_types::Duration {
            seconds: 1,
            nanos: 0,
        }),
        ..build_job()
    };
    let (job_id, pod) = run_job(&server, &gateway, definition).await;

    wait_for_terminating_pod(&server).await;
    server.update_pod(&pod, |pod| set_pod_exited(pod, 143));

    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(
        (job.end_reason(), job.exit_code),
        (EndReason::MaxRuntime, Some(143))
    );
}

#[tokio::test]
async fn cancellation_during_the_create_is_immediate() {
    let (server, gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::POST,
        "/jobs",
        Fault::DelayResponse,
    ));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;

    assert_eq!(
        gateway.cancel_job(&job_id).await.state(),
        JobState::Cancelled
    );
    server.release_delayed_requests().await;

    server.wait_for_objects(Resource::Jobs, 0).await;
    assert_eq!(server.count_requests(&Method::PATCH, "/jobs/"), 0);
}

#[tokio::test]
async fn delayed_start_has_no_effect_after_a_cancellation() {
    let (server, mut gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::PATCH,
        "/jobs",
        Fault::DelayRequest,
    ));
    // The Job remains, so that only the patch's `test` operations can reject it.
    server.add_fault(FaultRule::for_each_request(
        Method::DELETE,
        "/jobs",
        Fault::Reject(500, "error"),
    ));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;

    assert_eq!(
        gateway.cancel_job(&job_id).await.state(),
        JobState::Assigned
    );
    gateway.restart().await;
    gateway.wait_for_state(&job_id, JobState::Cancelled).await;
    server.release_delayed_requests().await;

    assert_eq!(
        server.list_objects(Resource::Jobs)[0]["spec"]["suspend"],
        true
    );
    server.clear_faults();
    server.wait_for_objects(Resource::Jobs, 0).await;
    assert_eq!(server.count_created_pods(), 0);
}

#[tokio::test]
async fn failed_start_and_stop_requests_are_shown_and_repeated() {
    let (server, gateway) = start_server_and_gateway("").await;
    let add_patch_fault = |code, message| {
        let fault = Fault::Reject(code, message);
        server.add_fault(FaultRule::for_each_request(Method::PATCH, "/jobs", fault));
    };

    add_patch_fault(500, "failed calling webhook");
    let job_id = gateway.submit_job(build_job()).await.id;
    calls::wait_for_job(&gateway, &job_id, |job| job.diagnostics.contains("webhook")).await;
    server.clear_faults();
    gateway.wait_for_state(&job_id, JobState::Submitted).await;

    add_patch_fault(403, "patch is forbidden");
    gateway.cancel_job(&job_id).await;
    calls::wait_for_job(&gateway, &job_id, |job| {
        job.diagnostics.contains("forbidden")
    })
    .await;
    server.clear_faults();
    gateway.wait_for_state(&job_id, JobState::Cancelled).await;
    assert_eq!(server.count_created_pods(), 1);
}
