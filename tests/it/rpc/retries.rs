//! Retries and end reasons on a lease cluster, and waiting for a job's end.

use schedgate::pb::{self, EndReason, JobState, job_definition::Launch};
use tonic::Code;

use super::support::{
    ONE_GIB, assert_code, build_duration, build_lease_request, explain_job, get_root_usage_mb,
    lease_jobs, start_with_capacity, submit_task, wait_for_lease,
};
use crate::harness::{
    TestGateway, build_report, build_submit_request, build_task, calls, with_max_attempts,
    with_timeout,
};

fn build_retried_task(update: impl FnOnce(&mut pb::RetryPolicy)) -> pb::JobDefinition {
    let mut job = with_max_attempts(build_task("alice", ONE_GIB), 3);
    update(job.retry.as_mut().unwrap());
    job
}

async fn report_failure(
    gateway: &TestGateway,
    lease: &pb::Lease,
    end_reason: EndReason,
) -> pb::ReportResult {
    let report = pb::JobReport {
        end_reason: end_reason.into(),
        exit_code: Some(137),
        ..build_report(lease, JobState::Failed)
    };
    calls::send_report(gateway, report).await
}

async fn call_wait_job(
    gateway: &TestGateway,
    job_id: &str,
    timeout: Option<prost_types::Duration>,
) -> pb::Job {
    let request = pb::WaitJobRequest {
        id: job_id.into(),
        timeout,
    };
    let response = gateway.job_client().wait_job(request).await.unwrap();
    response.into_inner().job.unwrap()
}

#[tokio::test]
async fn failed_job_is_retried_before_newer_jobs_until_its_last_attempt() {
    let mut gateway = start_with_capacity(1).await;
    let job_id = gateway.submit_job(build_retried_task(|_| {})).await.id;
    submit_task(&gateway, "alice").await;

    for attempt in 1..=3 {
        let lease = wait_for_lease(&gateway, &format!("lease-{attempt}")).await;
        let leased_job = lease.job.as_ref().unwrap();
        assert_eq!((&leased_job.id, leased_job.attempt), (&job_id, attempt));

        let result = report_failure(&gateway, &lease, EndReason::OutOfMemory).await;
        assert!(result.stop && result.refusal.is_none(), "{result:?}");
        gateway.restart().await;
        assert_eq!(get_root_usage_mb(&gateway).await, 1024);
    }

    let job = gateway.get_job(&job_id).await;
    assert_eq!(
        (job.state(), job.attempt, job.end_reason(), job.exit_code),
        (JobState::Failed, 3, EndReason::OutOfMemory, Some(137))
    );
    let events = calls::get_job_events(&gateway, &job_id).await;
    let attempt_ends: Vec<_> = events
        .iter()
        .filter(|event| event.end_reason() == EndReason::OutOfMemory)
        .map(|event| (event.attempt, event.state(), event.exit_code))
        .collect();
    let expected_ends = [
        (1, JobState::Queued, Some(137)),
        (2, JobState::Queued, Some(137)),
        (3, JobState::Failed, Some(137)),
    ];
    assert_eq!(attempt_ends, expected_ends);
}

#[tokio::test]
async fn repeated_report_on_an_earlier_attempt_does_not_affect_the_next() {
    let gateway = start_with_capacity(1).await;
    let job_id = gateway.submit_job(build_retried_task(|_| {})).await.id;
    let first_lease = wait_for_lease(&gateway, "first").await;
    report_failure(&gateway, &first_lease, EndReason::Exited).await;
    let second_lease = wait_for_lease(&gateway, "second").await;
    calls::report_job(&gateway, &second_lease, JobState::Running).await;

    let result = report_failure(&gateway, &first_lease, EndReason::Exited).await;

    assert!(result.stop && result.refusal.is_none(), "{result:?}");
    let job = gateway.get_job(&job_id).await;
    assert_eq!((job.state(), job.attempt), (JobState::Running, 2));
    assert_eq!(job.end_reason(), EndReason::Unspecified);
}

#[tokio::test]
async fn retry_delay_persists_across_a_restart_and_blocks_no_other_job() {
    let mut gateway = start_with_capacity(1).await;
    let job = build_retried_task(|retry| retry.delay = build_duration(3600));
    let delayed_id = gateway.submit_job(job).await.id;
    let lease = wait_for_lease(&gateway, "first").await;
    report_failure(&gateway, &lease, EndReason::Exited).await;

    gateway.restart().await;
    let decision = explain_job(&gateway, &delayed_id).await.decision.unwrap();
    assert_eq!(decision.reason(), pb::WaitReason::RetryDelay);

    let job = build_retried_task(|retry| retry.delay = build_duration(1));
    let other_id = gateway.submit_job(job).await.id;
    let lease = wait_for_lease(&gateway, "second").await;
    report_failure(&gateway, &lease, EndReason::Exited).await;
    let job = wait_for_lease(&gateway, "third").await.job.unwrap();
    assert_eq!((job.id, job.attempt), (other_id, 2));

    let cancelled_job = gateway.cancel_job(&delayed_id).await;
    assert_eq!(cancelled_job.end_reason(), EndReason::Cancelled);
}

#[tokio::test]
async fn lost_job_and_unlisted_reason_are_not_retried() {
    let gateway = start_with_capacity(1).await;
    let job = build_retried_task(|retry| retry.push_reasons(EndReason::Preempted));

    let job_id = gateway.submit_job(job.clone()).await.id;
    let lease = wait_for_lease(&gateway, "unlisted").await;
    let refusal = report_failure(&gateway, &lease, EndReason::Lost)
        .await
        .refusal;
    assert_eq!(refusal.unwrap().code, Code::InvalidArgument as i32);
    report_failure(&gateway, &lease, EndReason::Unspecified).await;
    let end_reason = gateway.get_job(&job_id).await.end_reason();
    assert_eq!(end_reason, EndReason::Exited);

    let job_id = gateway.submit_job(job).await.id;
    let lease = wait_for_lease(&gateway, "lost").await;
    calls::declare_lost(&gateway, &job_id).await;
    assert_eq!(gateway.get_job(&job_id).await.end_reason(), EndReason::Lost);
    let result = report_failure(&gateway, &lease, EndReason::Preempted).await;
    assert_eq!(result.state(), JobState::Failed);
}

#[tokio::test]
async fn invalid_retry_policy_is_rejected() {
    let gateway = start_with_capacity(1).await;
    let submitter_job = pb::JobDefinition {
        launch: Some(Launch::Submitter(Default::default())),
        ..build_retried_task(|_| {})
    };

    for (job, field) in [
        (
            build_retried_task(|retry| retry.max_attempts = 101),
            "max_attempts",
        ),
        (
            build_retried_task(|retry| retry.max_attempts = -1),
            "max_attempts",
        ),
        (submitter_job, "max_attempts"),
        (
            build_retried_task(|retry| retry.delay = build_duration(-1)),
            "delay",
        ),
        (
            build_retried_task(|retry| retry.delay = build_duration(i64::MAX)),
            "delay",
        ),
        (
            build_retried_task(|retry| retry.push_reasons(EndReason::Lost)),
            "reasons[0]",
        ),
        (
            build_retried_task(|retry| retry.reasons.push(99)),
            "reasons[0]",
        ),
    ] {
        let result = calls::try_submit_job(&gateway, build_submit_request(job, "")).await;

        let status = result.unwrap_err();
        assert_eq!(status.code(), Code::InvalidArgument);
        let expected_prefix = format!("job.retry.{field}: ");
        assert!(status.message().starts_with(&expected_prefix), "{status}");
    }
}

#[tokio::test]
async fn wait_returns_at_the_end_of_the_last_attempt_or_at_its_timeout() {
    let gateway = start_with_capacity(1).await;
    let job_id = gateway.submit_job(build_retried_task(|_| {})).await.id;
    let short_timeout = prost_types::Duration {
        seconds: 0,
        nanos: 10_000_000,
    };

    let run_attempts = async {
        let job = call_wait_job(&gateway, &job_id, Some(short_timeout)).await;
        assert_eq!(job.state(), JobState::Assigned);
        let lease = wait_for_lease(&gateway, "first").await;
        report_failure(&gateway, &lease, EndReason::Exited).await;
        let lease = wait_for_lease(&gateway, "second").await;
        calls::report_job(&gateway, &lease, JobState::Succeeded).await;
    };
    let (job, ()) = tokio::join!(call_wait_job(&gateway, &job_id, None), run_attempts);

    assert_eq!((job.state(), job.attempt), (JobState::Succeeded, 2));
    let finished_job = with_timeout("a finished job", call_wait_job(&gateway, &job_id, None)).await;
    assert_eq!(finished_job, job);

    let request = pb::WaitJobRequest {
        id: "0000000000000".into(),
        timeout: None,
    };
    assert_code(gateway.job_client().wait_job(request).await, Code::NotFound);
}

#[tokio::test]
async fn recovery_returns_only_the_jobs_of_the_earlier_call() {
    let gateway = start_with_capacity(2).await;
    submit_task(&gateway, "alice").await;
    let leases = lease_jobs(&gateway, "east", "earlier").await;
    submit_task(&gateway, "alice").await;

    for (request_id, expected_leases) in [("earlier", &leases[..]), ("unknown", &[])] {
        let request = pb::LeaseJobsRequest {
            recover_only: true,
            ..build_lease_request("east", request_id)
        };
        let response = gateway.lease_client().lease_jobs(request).await.unwrap();
        assert_eq!(response.into_inner().leases, expected_leases);
    }
}
