//! A master that omits jobs from its lists, or throttles submissions.

use std::time::Duration;

use futures_util::future::join_all;
use schedgate::pb::{ClusterState, JobState};

use super::fixture::{
    build_cluster_settings, build_job, start_master, start_master_and_gateway, submit_job,
    wait_for_usage,
};
use crate::{
    fakes::mantis_master::{FakeMantisMaster, SubmitBehavior},
    harness::{TestGateway, calls},
};

/// Starts a master whose external jobs use `job_count` × 200 MiB, and are absent from its full list.
async fn start_busy_master(job_count: usize) -> FakeMantisMaster {
    let master = start_master().await;
    master.with_state(|state| {
        state.returns_empty_lists = true;
        for _ in 0..job_count {
            state.start_job(&build_job());
        }
    });
    master
}

#[tokio::test]
async fn jobs_omitted_from_full_list_count_as_external_usage() {
    let master = start_busy_master(600).await;
    let gateway = TestGateway::start(&build_cluster_settings("streams", &[&master])).await;

    let job_id = submit_job(&gateway, build_job()).await;
    wait_for_usage(&gateway, 0, 600 * 200).await;
    master.wait_for_polls(12).await;

    assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Queued);
    master.with_state(|state| {
        let full_lists = state
            .requests
            .iter()
            .filter(|request| *request == "GET /api/v1/jobs");
        assert!(full_lists.count() * 5 <= state.count_polls());
    });

    master.with_state(|state| {
        for job_index in 1..600 {
            state.set_job_state(job_index, "Completed");
        }
    });
    wait_for_usage(&gateway, 200, 200).await;
}

#[tokio::test]
async fn external_job_omitted_from_both_lists_counts_until_it_finishes() {
    let master = start_busy_master(2).await;
    let gateway = TestGateway::start(&build_cluster_settings("streams", &[&master])).await;
    wait_for_usage(&gateway, 0, 400).await;

    master.set_lists_empty();
    master.wait_for_polls(5).await;
    wait_for_usage(&gateway, 0, 400).await;

    master.with_state(|state| state.set_job_state(0, "Completed"));
    wait_for_usage(&gateway, 0, 200).await;
}

#[tokio::test]
async fn empty_id_list_after_job_cluster_timeout_is_not_reported() {
    let master = start_busy_master(2).await;
    master.set_lists_empty();
    master.with_state(|state| {
        state.id_list_delay = Duration::from_millis(600);
        // With this delay, the gateway could misclassify `id_list_delay` as network latency.
        state.master_info_delay = Duration::from_millis(500);
    });
    let gateway = TestGateway::start(&build_cluster_settings("streams", &[&master])).await;

    gateway
        .wait_for_log("overloaded and omits jobs from its list")
        .await;
    let cluster = calls::get_cluster(&gateway, "streams").await;
    assert_ne!(cluster.state(), ClusterState::Active);

    master.with_state(|state| state.id_list_delay = Duration::ZERO);
    master.restore_lists();
    wait_for_usage(&gateway, 0, 400).await;
}

#[tokio::test]
async fn accepted_kill_is_not_repeated_in_bulk_cancellation() {
    const JOB_COUNT: usize = 70;
    let (master, gateway) = start_master_and_gateway().await;
    let job_ids = join_all((0..JOB_COUNT).map(|_| submit_job(&gateway, build_job()))).await;
    for job_id in &job_ids {
        gateway.wait_for_state(job_id, JobState::Submitted).await;
    }
    master.with_state(|state| state.returns_empty_lists = true);

    join_all(job_ids.iter().map(|job_id| gateway.cancel_job(job_id))).await;
    wait_for_usage(&gateway, 0, 0).await;

    master.with_state(|state| {
        let kills = state
            .requests
            .iter()
            .filter(|request| request.starts_with("DELETE"));
        assert_eq!(kills.count(), JOB_COUNT);
    });
}

#[tokio::test]
async fn throttled_submission_is_not_repeated_before_retry_after() {
    let (master, gateway) = start_master_and_gateway().await;
    master.set_submit_behavior(SubmitBehavior::Throttle {
        retry_after_seconds: 300,
    });

    submit_job(&gateway, build_job()).await;
    master
        .wait_until(|state| !state.submissions.is_empty())
        .await;

    // Without the header, the first retry follows after one poll interval.
    master.wait_for_polls(20).await;
    assert_eq!(master.count_submissions(), 1);
}
