//! The gateway's own queue properties, the limits on priorities, and the reload of `[queue_modes]`.

use std::fs;

use nix::sys::signal::Signal;
use schedgate::pb::{self, JobState};
use tonic::{Code, Status};

use super::support::{
    TWO_QUEUES, assert_code, build_cluster_settings, build_task_in_queue, get_job_state, get_queue,
    start_with_capacity, submit_task,
};
use crate::harness::{GatewayDirectory, TestGateway, build_submit_request, calls};

/// `east` has no available capacity, so later jobs are pending.
async fn start_full_gateway(settings: &str, properties: &[(&str, &str)]) -> TestGateway {
    let settings = format!("{settings}\n{}", build_cluster_settings("east", 1));
    let directory = GatewayDirectory::new(&settings);
    let gateway = directory
        .with_queues(&[&TWO_QUEUES, properties].concat())
        .start()
        .await;
    submit_task(&gateway, "filler").await;
    gateway
}

fn write_settings(gateway: &TestGateway, settings: &str) {
    let content = format!("{settings}\n{}", build_cluster_settings("east", 1));
    fs::write(gateway.get_path("schedgate.toml"), content).unwrap();
}

async fn reload_queues(
    gateway: &TestGateway,
    request: pb::ReloadQueuesRequest,
) -> Result<pb::ReloadQueuesResponse, Status> {
    let response = gateway.queue_client().reload_queues(request).await?;
    Ok(response.into_inner())
}

async fn submit_with_priority(
    gateway: &TestGateway,
    user: &str,
    queue: &str,
    priority: i32,
) -> Result<pb::Job, Status> {
    let job = pb::JobDefinition {
        priority,
        ..build_task_in_queue(user, queue)
    };
    calls::try_submit_job(gateway, build_submit_request(job, "")).await
}

async fn update_job(
    gateway: &TestGateway,
    job: &pb::Job,
    queue: &str,
    priority: Option<i32>,
) -> Result<(), Status> {
    let request = pb::UpdateJobRequest {
        id: job.id.clone(),
        queue: queue.into(),
        priority,
        ..Default::default()
    };
    gateway.job_client().update_job(request).await?;
    Ok(())
}

fn assert_priority_rejected<T: std::fmt::Debug>(result: Result<T, Status>, expected_text: &str) {
    let status = result.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    assert!(status.message().contains(expected_text), "{status}");
}

#[tokio::test]
async fn max_priority_applies_to_submission_update_and_move() {
    let properties = [
        ("schedgate.root.etl.max-priority", "5"),
        ("schedgate.root.preemptible", "true"),
        ("schedgate.root.etl.strict-user-limit", "false"),
    ];
    let gateway = start_full_gateway("", &properties).await;
    let queue = get_queue(&gateway, "etl").await;
    assert_eq!(
        (
            queue.max_priority,
            queue.preemptible,
            queue.strict_user_limit
        ),
        (Some(5), true, false)
    );

    let result = submit_with_priority(&gateway, "ana", "etl", 6).await;
    assert_priority_rejected(result, "6 exceeds 5");
    let job = submit_with_priority(&gateway, "ana", "etl", 5)
        .await
        .unwrap();
    assert_priority_rejected(update_job(&gateway, &job, "", Some(7)).await, "7 exceeds 5");

    // A move checks the job's current priority, and not the one that it was submitted with.
    update_job(&gateway, &job, "default", Some(9))
        .await
        .unwrap();
    assert_priority_rejected(update_job(&gateway, &job, "etl", None).await, "9 exceeds 5");
    update_job(&gateway, &job, "etl", Some(1)).await.unwrap();
}

#[tokio::test]
async fn priority_acl_uses_groups_of_job_user() {
    let properties = [(
        "root.etl.acl_application_max_priority",
        "[user=ana group=ops max_priority=3 default_priority=0]",
    )];
    let gateway = start_full_gateway("groups = { bob = ['ops'] }", &properties).await;

    let result = submit_with_priority(&gateway, "eve", "etl", 0).await;
    assert_priority_rejected(result, "does not list eve");
    let job = submit_with_priority(&gateway, "bob", "etl", 1)
        .await
        .unwrap();
    update_job(&gateway, &job, "", Some(3)).await.unwrap();
    assert_priority_rejected(update_job(&gateway, &job, "", Some(4)).await, "4 exceeds 3");
}

#[tokio::test]
async fn reload_applies_queue_modes_and_names_settings_that_need_restart() {
    let gateway = start_full_gateway("", &[]).await;
    let job = gateway.submit_job(build_task_in_queue("ana", "etl")).await;
    assert_eq!(job.state(), JobState::Queued);

    write_settings(&gateway, "queue_modes = { 'root.etl' = 'shadow' }");
    let result = reload_queues(&gateway, pb::ReloadQueuesRequest::default()).await;
    assert_code(result, Code::FailedPrecondition);

    write_settings(
        &gateway,
        "lease = '5m'\nqueue_modes = { 'root.etl' = 'observe' }",
    );
    let dry_run = pb::ReloadQueuesRequest {
        validate_only: true,
    };
    let expected = reload_queues(&gateway, dry_run).await.unwrap();
    assert!(!get_queue(&gateway, "etl").await.observe);

    let response = reload_queues(&gateway, pb::ReloadQueuesRequest::default())
        .await
        .unwrap();
    assert_eq!(response, expected);
    let ([change], [diagnostic]) = (&response.changes[..], &response.findings[..]) else {
        panic!("expected one change and one diagnostic: {response:?}");
    };
    assert_eq!(
        [&change.queue, &change.field, &change.after],
        ["root.etl", "mode", "observe"]
    );
    assert_eq!(diagnostic.reason, "RESTART_REQUIRED");
    assert!(diagnostic.message.contains("lease"), "{diagnostic:?}");
    assert_eq!(get_job_state(&gateway, &job.id).await, JobState::Assigned);

    write_settings(&gateway, "");
    gateway.send_signal(Signal::SIGHUP);
    gateway.wait_for_log("reloaded the queues").await;
    assert!(!get_queue(&gateway, "etl").await.observe);
}

#[tokio::test]
async fn reload_applies_queue_modes_without_queue_files() {
    let gateway = start_with_capacity(1).await;

    write_settings(&gateway, "queue_modes = { root = 'observe' }");
    reload_queues(&gateway, pb::ReloadQueuesRequest::default())
        .await
        .unwrap();

    assert!(get_queue(&gateway, "default").await.observe);
}
