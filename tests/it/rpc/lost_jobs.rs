//! Leased jobs that are declared lost, and that may reappear.

use schedgate::pb::{self, JobState};

use super::support::{get_root_usage_mb, lease_jobs, start_with_capacity, submit_task};
use crate::{
    harness::{
        TestGateway,
        calls::{declare_lost, report_job},
    },
    server::client::Client,
};

#[tokio::test]
async fn reappeared_job_uses_quota_and_is_not_leased_again() {
    let mut gateway = start_with_capacity(1).await;
    let job = submit_task(&gateway, "alice").await;
    let lease = lease_jobs(&gateway, "east", "one").await.remove(0);
    declare_lost(&gateway, &job.id).await;
    assert_eq!(get_root_usage_mb(&gateway).await, 0);

    report_job(&gateway, &lease, JobState::Running).await;
    gateway.restart().await;

    assert!(gateway.get_job(&job.id).await.reappeared);
    assert_eq!(get_root_usage_mb(&gateway).await, 1024);
    assert_eq!(lease_jobs(&gateway, "east", "two").await, []);
    assert!(gateway.cancel_job(&job.id).await.stopping);
}

/// Cancels the jobs of `alice` in `states`, and returns their ids.
async fn cancel_jobs(gateway: &TestGateway, states: Vec<i32>) -> Vec<String> {
    let filter = pb::JobFilter {
        user: "alice".into(),
        states,
        ..Default::default()
    };
    let request = pb::CancelJobsRequest {
        filter: Some(filter),
        ..Default::default()
    };
    let response = gateway.job_client().cancel_jobs(request).await.unwrap();
    response.into_inner().ids
}

#[tokio::test]
async fn list_and_cancel_of_unfinished_jobs_include_reappeared_jobs() {
    let gateway = start_with_capacity(2).await;
    let reappeared_job_id = submit_task(&gateway, "alice").await.id;
    let lost_job_id = submit_task(&gateway, "alice").await.id;
    let leases = lease_jobs(&gateway, "east", "one").await;
    declare_lost(&gateway, &reappeared_job_id).await;
    declare_lost(&gateway, &lost_job_id).await;
    let result = report_job(&gateway, &leases[0], JobState::Running).await;
    assert!(!result.stop);

    let mut command = gateway.build_cli_command();
    command.args(["jobs", "--state", "unfinished"]);
    let stdout = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(stdout.contains(&reappeared_job_id), "{stdout}");
    assert!(!stdout.contains(&lost_job_id), "{stdout}");

    let cancelled_ids = cancel_jobs(&gateway, Vec::new()).await;
    assert_eq!(cancelled_ids, [reappeared_job_id.as_str()]);
    let cancelled_ids = cancel_jobs(&gateway, vec![JobState::Lost.into()]).await;
    assert_eq!(cancelled_ids, [lost_job_id, reappeared_job_id]);

    for lease in &leases {
        let result = report_job(&gateway, lease, JobState::Running).await;
        assert!(result.stop);
        assert_eq!(result.message, "cancelled");
    }
}

async fn read_lost_job_counter(gateway: &TestGateway) -> u64 {
    let client = Client::new(gateway.address.parse().unwrap());
    let (_, metrics) = client.get_page("/metrics").await;

    let value = metrics
        .lines()
        .find_map(|line| line.strip_prefix("schedgate_jobs_lost_total "));
    value.expect(&metrics).parse().unwrap()
}

#[tokio::test]
async fn job_that_is_declared_lost_and_then_cancelled_is_counted_once() {
    let gateway = start_with_capacity(1).await;
    let job = submit_task(&gateway, "alice").await;
    assert_eq!(lease_jobs(&gateway, "east", "one").await.len(), 1);
    assert_eq!(read_lost_job_counter(&gateway).await, 0);

    declare_lost(&gateway, &job.id).await;
    let cancelled_job = gateway.cancel_job(&job.id).await;
    assert_eq!(cancelled_job.state(), JobState::Lost);

    // Commits are sequential, so the cancellation is in the metrics when a later write returns.
    submit_task(&gateway, "alice").await;
    assert_eq!(read_lost_job_counter(&gateway).await, 1);
}
