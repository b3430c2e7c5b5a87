//! A job has at most one pod, regardless of the outcomes of the create request and the start patch.

use http::Method;
use schedgate::pb::{EndReason, JobState};

use super::fixture::{build_job, start_server_and_gateway, wait_for_pod, wait_for_usage};
use crate::{
    fakes::api_server::{
        Fault, FaultRule, KueueMode, Resource, get_name, set_pod_exited, set_pod_running,
    },
    harness::calls,
};

#[tokio::test]
async fn dispatch_sends_one_create_and_one_patch() {
    let (server, gateway) = start_server_and_gateway("").await;

    let job_ids = calls::submit_copies(&gateway, build_job(), 20).await;
    for job_id in &job_ids {
        let job = gateway.wait_for_state(job_id, JobState::Submitted).await;
        assert_eq!(job.external_id, format!("batch/schedgate-{job_id}"));
    }
    server.wait_for_polls(3).await;

    assert_eq!(server.count_created_pods(), 20);
    assert_eq!(server.count_requests(&Method::POST, "/jobs"), 20);
    assert_eq!(server.count_requests(&Method::PATCH, "/jobs/"), 20);
    assert_eq!(server.count_requests(&Method::GET, "/jobs/"), 0);
    for request in server.with_state(|state| state.requests.clone()) {
        if request.method == Method::POST && !request.is_dry_run() {
            assert_eq!(request.body["spec"]["suspend"], true);
            assert_eq!(request.get_parameter("fieldValidation"), "Strict");
        }
    }
}

#[tokio::test]
async fn job_runs_once_after_a_failed_request() {
    let (server, gateway) = start_server_and_gateway("").await;
    let cases = [
        (Method::POST, Fault::LoseResponse),
        (
            Method::POST,
            Fault::Reject(500, "etcdserver: leader changed"),
        ),
        (Method::POST, Fault::Reject(429, "Too many requests")),
        (Method::POST, Fault::Reject(401, "Unauthorized")),
        (Method::PATCH, Fault::LoseResponse),
        (Method::PATCH, Fault::Reject(503, "shutting down")),
        (
            Method::PATCH,
            Fault::Reject(409, "the object has been modified"),
        ),
        (Method::PATCH, Fault::Reject(404, "unknown path")),
    ];

    for (index, (method, fault)) in cases.into_iter().enumerate() {
        server.add_fault(FaultRule::for_next_request(method, "/jobs", fault));

        let job_id = gateway.submit_job(build_job()).await.id;
        gateway.wait_for_state(&job_id, JobState::Submitted).await;
        server.wait_for_polls(2).await;

        assert_eq!(server.count_created_pods(), index + 1, "{fault:?}");
        assert_eq!(
            server.list_objects(Resource::Jobs).len(),
            index + 1,
            "{fault:?}"
        );
    }
}

#[tokio::test]
async fn delayed_create_does_not_run_a_finished_job_again() {
    let (server, mut gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::POST,
        "/jobs",
        Fault::DelayRequest,
    ));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;

    gateway.restart().await;
    let pod = wait_for_pod(&server).await;
    server.update_pod(&pod, |pod| set_pod_exited(pod, 0));
    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    let job = server.list_objects(Resource::Jobs).remove(0);
    server.delete_object(Resource::Jobs, &job, &serde_json::json!({}));
    server.release_delayed_requests().await;

    server
        .wait_until(|state| state.count_requests(&Method::DELETE, "/jobs/") > 0)
        .await;
    server.wait_for_objects(Resource::Jobs, 0).await;
    assert_eq!(server.count_created_pods(), 1);
}

#[tokio::test]
async fn invalid_job_is_rejected_with_private_diagnostics() {
    for method in [Method::POST, Method::PATCH] {
        let (server, gateway) = start_server_and_gateway("").await;
        let fault = Fault::Reject(422, "policy denies PASSWORD=hunter2");
        server.add_fault(FaultRule::for_each_request(method, "/jobs", fault));

        let job_id = gateway.submit_job(build_job()).await.id;
        let job = gateway.wait_for_state(&job_id, JobState::Failed).await;

        assert_eq!(job.end_reason(), EndReason::RejectedByCluster);
        assert!(
            job.message.contains("422") && !job.message.contains("hunter2"),
            "{job:?}"
        );
        assert!(job.diagnostics.contains("hunter2"), "{job:?}");
        assert!(server.list_objects(Resource::Jobs).is_empty());
        assert_eq!(server.count_created_pods(), 0);
        assert!(!gateway.stop().await.contains("hunter2"));
    }
}

#[tokio::test]
async fn job_waits_while_the_job_count_quota_is_exhausted() {
    let (server, gateway) = start_server_and_gateway("").await;
    let fault = Fault::Reject(403, "exceeded quota: count/jobs.batch");
    server.add_fault(FaultRule::for_each_request(Method::POST, "/jobs", fault));

    let job_id = gateway.submit_job(build_job()).await.id;
    let job = calls::wait_for_job(&gateway, &job_id, |job| {
        job.diagnostics.contains("count/jobs")
    })
    .await;
    assert_eq!(job.state(), JobState::Assigned);

    server.clear_faults();
    server.update_pod(&wait_for_pod(&server).await, set_pod_running);
    let job = gateway.wait_for_state(&job_id, JobState::Running).await;
    assert_eq!(job.diagnostics, "");
}

#[tokio::test]
async fn job_that_exhausts_the_job_quota_itself_is_started() {
    let (server, mut gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::POST,
        "/jobs",
        Fault::DelayResponse,
    ));
    let fault = Fault::Reject(403, "exceeded quota: count/jobs.batch");
    server.add_fault(FaultRule::for_each_request(Method::POST, "/jobs", fault));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;

    gateway.restart().await;

    gateway.wait_for_state(&job_id, JobState::Submitted).await;
    assert_eq!(server.count_created_pods(), 1);
}

#[tokio::test]
async fn no_job_is_created_in_a_namespace_that_kueue_manages() {
    for kueue_mode in [KueueMode::AddsLabel, KueueMode::Suspends] {
        let (server, gateway) = start_server_and_gateway("").await;
        server.with_state(|state| state.kueue_mode = kueue_mode);

        let job_id = gateway.submit_job(build_job()).await.id;
        let job = gateway.wait_for_state(&job_id, JobState::Failed).await;

        assert!(
            job.message.contains("Kueue manages the namespace batch"),
            "{job:?}"
        );
        assert_eq!(server.count_requests(&Method::POST, "/jobs"), 0);
    }
}

#[tokio::test]
async fn job_that_kueue_labels_after_the_dry_run_is_not_started() {
    let (server, gateway) = start_server_and_gateway("").await;
    server.add_fault(FaultRule::for_next_request(
        Method::POST,
        "/jobs",
        Fault::DelayRequest,
    ));
    let job_id = gateway.submit_job(build_job()).await.id;
    server.wait_for_delayed_request().await;

    server.with_state(|state| state.kueue_mode = KueueMode::AddsLabel);
    server.release_delayed_requests().await;

    let job = gateway.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(job.end_reason(), EndReason::RejectedByCluster, "{job:?}");
    server.wait_for_objects(Resource::Jobs, 0).await;
    assert_eq!(server.count_created_pods(), 0);
}

#[tokio::test]
async fn jobs_without_pods_are_limited_and_do_not_time_out() {
    let (server, gateway) =
        start_server_and_gateway("max_jobs_without_pods = 3\nstart_timeout = '1ms'").await;
    server.with_state(|state| state.job_controller.is_paused = true);

    let job_ids = calls::submit_copies(&gateway, build_job(), 5).await;
    server
        .wait_until(|state| state.count_requests(&Method::PATCH, "/jobs/") >= 3)
        .await;
    server.wait_for_polls(5).await;

    let jobs = server.list_objects(Resource::Jobs);
    assert_eq!(jobs.len(), 3);
    assert!(
        jobs.iter().all(|job| job["metadata"]["generation"] == 2),
        "{jobs:?}"
    );
    let cluster = calls::get_cluster(&gateway, "k8s").await;
    assert!(
        cluster.message.contains("max_jobs_without_pods"),
        "{cluster:?}"
    );

    let is_first_job = |job_id: &&String| get_name(&jobs[0]).ends_with(*job_id);
    gateway
        .cancel_job(job_ids.iter().find(is_first_job).unwrap())
        .await;
    server.wait_for_objects(Resource::Jobs, 4).await;
    wait_for_usage(&gateway, 5 * 1024, 0).await;
}
