//! Agents: leasing jobs, reporting their state and receiving stop requests.

use schedgate::pb::{self, JobState, job_definition::Launch};
use tonic::Code;

use super::support::{
    ONE_GIB, build_duration, build_lease_request, count_jobs, get_job_state, get_root_usage_mb,
    lease_jobs, start_with_capacity, submit_task,
};
use crate::harness::{
    build_task,
    calls::{get_job_events, report_job},
    wait_until, with_timeout,
};

fn build_long_poll_request(request_id: &str) -> pb::LeaseJobsRequest {
    pb::LeaseJobsRequest {
        wait: build_duration(60),
        ..build_lease_request("east", request_id)
    }
}

#[tokio::test]
async fn job_is_leased_once_and_next_job_is_assigned_when_it_finishes() {
    let mut gateway = start_with_capacity(1).await;
    let first_job = submit_task(&gateway, "alice").await;
    let second_job = submit_task(&gateway, "alice").await;
    let leases = lease_jobs(&gateway, "east", "one").await;
    assert_eq!(leases.len(), 1);
    assert_eq!(leases[0].job.as_ref().unwrap().id, first_job.id);

    gateway.restart().await;
    assert_eq!(lease_jobs(&gateway, "east", "one").await, leases);
    assert_eq!(lease_jobs(&gateway, "east", "two").await, []);

    let invalid_lease = pb::Lease {
        token: "0".repeat(32),
        ..leases[0].clone()
    };
    let result = report_job(&gateway, &invalid_lease, JobState::Failed).await;
    assert_eq!(result.refusal.unwrap().code, Code::PermissionDenied as i32);

    for state in [JobState::Running, JobState::Succeeded, JobState::Succeeded] {
        assert_eq!(report_job(&gateway, &leases[0], state).await.state(), state);
    }
    assert_eq!(
        get_job_state(&gateway, &second_job.id).await,
        JobState::Assigned
    );

    let events = get_job_events(&gateway, &first_job.id).await;
    let states: Vec<_> = events.iter().map(pb::JobEvent::state).collect();
    let expected_states = [
        JobState::Queued,
        JobState::Assigned,
        JobState::Submitted,
        JobState::Running,
        JobState::Succeeded,
    ];
    assert_eq!(states, expected_states);
}

#[tokio::test]
async fn long_poll_receives_next_assigned_job() {
    let gateway = start_with_capacity(1).await;
    let mut lease_client = gateway.lease_client();
    let long_poll = lease_client.lease_jobs(build_long_poll_request("wait"));

    let (response, job) = tokio::join!(
        with_timeout("a lease", long_poll),
        submit_task(&gateway, "alice")
    );

    let leases = response.unwrap().into_inner().leases;
    assert_eq!(leases[0].job.as_ref().unwrap().id, job.id);
}

#[tokio::test]
async fn cancelled_job_uses_quota_until_agent_reports_it_stopped() {
    let gateway = start_with_capacity(1).await;
    let job = submit_task(&gateway, "alice").await;
    let lease = lease_jobs(&gateway, "east", "one").await.remove(0);

    assert!(gateway.cancel_job(&job.id).await.stopping);
    assert!(report_job(&gateway, &lease, JobState::Running).await.stop);
    assert_eq!(get_root_usage_mb(&gateway).await, 1024);

    let result = report_job(&gateway, &lease, JobState::Failed).await;
    assert_eq!(result.state(), JobState::Cancelled);
    assert_eq!(get_root_usage_mb(&gateway).await, 0);
}

#[tokio::test]
async fn job_that_exceeds_max_runtime_is_stopped_and_fails() {
    let gateway = start_with_capacity(1).await;
    let definition = pb::JobDefinition {
        max_runtime: build_duration(1),
        ..build_task("alice", ONE_GIB)
    };
    gateway.submit_job(definition).await;
    let lease = lease_jobs(&gateway, "east", "one").await.remove(0);

    let poll = async || {
        let result = report_job(&gateway, &lease, JobState::Running).await;
        result.stop.then_some(())
    };
    wait_until("a stop request", poll).await;

    let result = report_job(&gateway, &lease, JobState::Cancelled).await;
    assert_eq!(result.state(), JobState::Failed);
    assert_eq!(result.message, "it ran longer than its max_runtime of 1s");
}

#[tokio::test]
async fn lease_response_fits_default_client_message_limit() {
    let gateway = start_with_capacity(8).await;
    let launch = pb::TaskLaunch {
        command: vec!["x".repeat(100_000); 9],
        ..Default::default()
    };
    let large_task = pb::JobDefinition {
        launch: Some(Launch::Task(launch)),
        ..build_task("alice", ONE_GIB)
    };
    for _ in 0..8 {
        gateway.submit_job(large_task.clone()).await;
    }

    for (request_id, expected_count) in [("a", 3), ("b", 3), ("c", 2)] {
        let leases = lease_jobs(&gateway, "east", request_id).await;
        assert_eq!(leases.len(), expected_count, "{request_id}");
    }
    assert_eq!(count_jobs(&gateway).await, 8);
}

#[tokio::test]
async fn repeated_request_id_supersedes_open_long_poll() {
    let gateway = start_with_capacity(1).await;
    let mut lease_client = gateway.lease_client();
    let request = build_long_poll_request("q1");
    let first_call = tokio::spawn(async move { lease_client.lease_jobs(request).await });

    // The arrival of the first call is not observable, so the request is repeated until that call returns.
    let poll = async || {
        assert_eq!(lease_jobs(&gateway, "east", "q1").await, []);
        first_call.is_finished().then_some(())
    };
    wait_until("the first call to return", poll).await;
    let status = first_call.await.unwrap().unwrap_err();
    assert_eq!(status.code(), Code::Unavailable);

    submit_task(&gateway, "alice").await;
    assert_eq!(lease_jobs(&gateway, "east", "q2").await.len(), 1);
}
