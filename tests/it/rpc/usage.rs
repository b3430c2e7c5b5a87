//! `ListUsage` and `Job.usage` on a lease cluster.

use schedgate::pb::{self, JobState, UsageDimension};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::support::{assert_code, build_task_in_queue, start_with_two_queues, wait_for_lease};
use crate::harness::{TestGateway, calls, wait_until};

fn build_request(dimensions: &[UsageDimension]) -> pb::ListUsageRequest {
    pb::ListUsageRequest {
        group_by: dimensions
            .iter()
            .map(|&dimension| dimension.into())
            .collect(),
        ..Default::default()
    }
}

#[track_caller]
fn assert_violation<T: std::fmt::Debug>(result: Result<T, Status>, expected_reason: &str) {
    let status = result.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument, "{status}");
    let details = status.get_details_bad_request().unwrap();
    assert_eq!(details.field_violations[0].reason, expected_reason);
}

/// Starts a job, and waits until its usage is nonzero.
async fn start_job(gateway: &TestGateway, user: &str, queue: &str) -> pb::Lease {
    let job_id = gateway
        .submit_job(build_task_in_queue(user, queue))
        .await
        .id;
    let lease = wait_for_lease(gateway, &job_id).await;
    calls::report_job(gateway, &lease, JobState::Running).await;

    let has_usage = |job: &pb::Job| {
        job.usage
            .as_ref()
            .is_some_and(|usage| usage.vcore_seconds > 0.0)
    };
    calls::wait_for_job(gateway, &job_id, has_usage).await;
    lease
}

async fn run_job(gateway: &TestGateway, user: &str, queue: &str) -> pb::Job {
    let lease = start_job(gateway, user, queue).await;
    let result = calls::report_job(gateway, &lease, JobState::Succeeded).await;
    gateway.get_job(&result.job_id).await
}

#[tokio::test]
async fn running_job_is_included_and_counts_once_across_a_restart() {
    let mut gateway = start_with_two_queues().await;
    let lease = start_job(&gateway, "alice", "etl").await;
    let early_rows = calls::list_usage(&gateway, build_request(&[])).await;
    assert!(early_rows[0].memory_mb_seconds > 0.0, "{early_rows:?}");

    gateway.restart().await;
    let result = calls::report_job(&gateway, &lease, JobState::Succeeded).await;
    gateway.restart().await;

    let job = gateway.get_job(&result.job_id).await;
    let to_millis =
        |time: prost_types::Timestamp| time.seconds * 1000 + i64::from(time.nanos) / 1_000_000;
    let duration_ms = to_millis(job.end_time.unwrap()) - to_millis(job.start_time.unwrap());
    let expected = pb::UsageRow {
        job_count: 1,
        memory_mb_seconds: (1024 * duration_ms) as f64 / 1000.0,
        vcore_seconds: duration_ms as f64 / 1000.0,
        ..Default::default()
    };
    assert_eq!(
        job.usage.unwrap().memory_mb_seconds,
        expected.memory_mb_seconds
    );
    assert_eq!(
        calls::list_usage(&gateway, build_request(&[])).await,
        [expected]
    );
}

#[tokio::test]
async fn totals_are_filtered_and_paged_and_outlive_the_jobs() {
    let mut gateway = start_with_two_queues().await;
    for (user, queue) in [
        ("bob", "etl"),
        ("alice", "etl"),
        ("alice", "default"),
        ("bob", "etl"),
    ] {
        run_job(&gateway, user, queue).await;
    }
    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command.env("SCHEDGATE_RETENTION", "1ms");
    gateway.restart_as(command).await;
    let has_no_jobs = async || (super::support::count_jobs(&gateway).await == 0).then_some(());
    wait_until("retention to delete the jobs", has_no_jobs).await;

    let all_rows = ["alice root.default 1", "alice root.etl 1", "bob root.etl 2"];
    for (queue, user, expected) in [
        ("", "", &all_rows[..]),
        ("root", "", &all_rows[..]),
        ("etl", "", &all_rows[1..]),
        ("", "alice", &all_rows[..2]),
        ("root.deleted", "", &[]),
    ] {
        let request = pb::ListUsageRequest {
            queue: queue.into(),
            user: user.into(),
            page_size: 1,
            ..build_request(&[UsageDimension::Queue, UsageDimension::User])
        };
        let rows = calls::list_usage(&gateway, request).await;

        let format_row =
            |row: &pb::UsageRow| format!("{} {} {}", row.user, row.queue, row.job_count);
        let actual: Vec<_> = rows.iter().map(format_row).collect();
        assert_eq!(actual, expected, "queue {queue:?}, user {user:?}");
    }
}

#[tokio::test]
async fn invalid_request_names_its_cause() {
    let gateway = start_with_two_queues().await;
    run_job(&gateway, "alice", "etl").await;
    run_job(&gateway, "bob", "etl").await;
    let mut client = gateway.queue_client();
    let build_time = |seconds| Some(prost_types::Timestamp { seconds, nanos: 0 });

    let mut request = build_request(&[UsageDimension::User]);
    request.page_size = 1;
    let first_page = client
        .list_usage(request.clone())
        .await
        .unwrap()
        .into_inner();
    request.page_token = first_page.next_page_token;
    request.user = "bob".into();
    assert_violation(client.list_usage(request).await, "BAD_PAGE_TOKEN");

    let request = build_request(&[UsageDimension::Unspecified]);
    assert_violation(client.list_usage(request).await, "UNKNOWN_DIMENSION");

    let mut request = build_request(&[]);
    (request.start_time, request.end_time) = (build_time(2), build_time(1));
    assert_violation(client.list_usage(request.clone()).await, "BAD_INTERVAL");

    (request.start_time, request.end_time) = (build_time(i64::MIN), build_time(i64::MAX));
    assert_eq!(
        calls::list_usage(&gateway, request.clone()).await[0].job_count,
        2
    );

    let response = client.list_usage(request.clone()).await.unwrap();
    assert_eq!(response.into_inner().start_time, build_time(0));

    request.queue = "unknown".into();
    assert_code(client.list_usage(request).await, Code::NotFound);
}
