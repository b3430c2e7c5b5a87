//! Submit requests with an indeterminate outcome, gateway crashes and leader changes.

use schedgate::pb::JobState;

use super::fixture::{
    build_cluster_settings, build_job, start_master, start_master_and_gateway, submit_job,
    wait_for_usage,
};
use crate::{
    fakes::mantis_master::SubmitBehavior,
    harness::{TestGateway, calls},
};

const ACTOR_TIMEOUT: SubmitBehavior = SubmitBehavior::Respond(500, "Ask timed out");

#[tokio::test]
async fn job_started_despite_error_response_is_found_and_not_resubmitted() {
    let (master, gateway) = start_master_and_gateway().await;
    let behaviors = [
        SubmitBehavior::StartThenTimeOut,
        SubmitBehavior::StartThenRespond(500, "Internal Server Error"),
        SubmitBehavior::StartThenRespond(503, "upstream reset"),
        SubmitBehavior::StartThenRespond(404, "Job Clicks-4  not found"),
        SubmitBehavior::StartThenRespond(200, "{}"),
    ];

    for (job_index, behavior) in behaviors.into_iter().enumerate() {
        master.set_submit_behavior(behavior);
        master.set_lists_empty();
        let job_id = submit_job(&gateway, build_job()).await;
        calls::wait_for_job(&gateway, &job_id, |job| {
            job.message.contains("unknown whether")
        })
        .await;

        // The master deduplicates only active jobs, so a resubmission would now run the job again.
        master.with_state(|state| state.set_job_state(job_index, "Completed"));
        master.wait_for_polls(3).await;
        assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Assigned);

        master.restore_lists();
        gateway.wait_for_state(&job_id, JobState::Succeeded).await;
        assert_eq!(master.count_submissions(), job_index + 1, "{behavior:?}");
    }
}

#[tokio::test]
async fn gateway_killed_during_submit_finds_job_without_resubmitting() {
    let (master, mut gateway) = start_master_and_gateway().await;
    master.set_submit_behavior(SubmitBehavior::StartThenHang);
    master.set_lists_empty();
    let job_id = submit_job(&gateway, build_job()).await;
    master.wait_until(|state| state.jobs.len() == 1).await;

    gateway.restart().await;
    master.wait_for_polls(3).await;
    master.restore_lists();

    let job = gateway.wait_for_state(&job_id, JobState::Submitted).await;
    assert_eq!(job.external_id, "Clicks-1");
    assert_eq!(master.count_submissions(), 1);
}

#[tokio::test]
async fn job_cancelled_during_delayed_submit_is_killed_when_it_starts() {
    let (master, gateway) = start_master_and_gateway().await;
    master.set_submit_behavior(ACTOR_TIMEOUT);
    let job_id = submit_job(&gateway, build_job()).await;
    master
        .wait_until(|state| state.submissions.len() == 1)
        .await;

    gateway.cancel_job(&job_id).await;
    master.wait_for_polls(3).await;
    wait_for_usage(&gateway, 200, 0).await;

    master.with_state(|state| state.start_first_submission());
    gateway.wait_for_state(&job_id, JobState::Cancelled).await;
    assert_eq!(master.count_kill_requests(), 1);
    assert_eq!(master.count_submissions(), 1);
}

#[tokio::test]
async fn reappeared_job_uses_quota_and_can_be_cancelled() {
    let master = start_master().await;
    master.set_submit_behavior(ACTOR_TIMEOUT);
    let cluster_settings = build_cluster_settings("streams", &[&master]);
    let gateway = TestGateway::start(&format!("lost_after = '3s'\n{cluster_settings}")).await;
    let job_id = submit_job(&gateway, build_job()).await;
    gateway.wait_for_state(&job_id, JobState::Lost).await;
    wait_for_usage(&gateway, 0, 0).await;

    master.with_state(|state| state.start_first_submission());
    wait_for_usage(&gateway, 200, 0).await;
    assert!(gateway.get_job(&job_id).await.reappeared);

    gateway.cancel_job(&job_id).await;
    wait_for_usage(&gateway, 0, 0).await;
    assert_eq!(master.count_kill_requests(), 1);
    assert_eq!(master.count_submissions(), 1);
}

#[tokio::test]
async fn lost_job_that_finished_unobserved_records_its_result_after_restart() {
    let master = start_master().await;
    master.set_submit_behavior(ACTOR_TIMEOUT);
    let cluster_settings = build_cluster_settings("streams", &[&master]);
    let mut gateway = TestGateway::start(&format!("lost_after = '3s'\n{cluster_settings}")).await;
    let job_id = submit_job(&gateway, build_job()).await;
    gateway.wait_for_state(&job_id, JobState::Lost).await;
    gateway.restart().await;

    master.with_state(|state| {
        state.start_first_submission();
        state.set_job_state(0, "Completed");
    });

    let job = calls::wait_for_job(&gateway, &job_id, |job| job.state() != JobState::Lost).await;
    assert_eq!(job.state(), JobState::Succeeded);
    assert_eq!(job.external_id, "Clicks-1");
}

#[tokio::test]
async fn submit_follows_redirect_and_retries_while_leader_loads() {
    let standby = start_master().await;
    let leader = start_master().await;
    let gateway =
        TestGateway::start(&build_cluster_settings("streams", &[&standby, &leader])).await;
    standby.wait_for_polls(1).await;

    standby.with_state(|state| state.leader_url = Some(leader.url.clone()));
    leader.with_state(|state| state.is_loading = true);
    let job_id = submit_job(&gateway, build_job()).await;
    leader.wait_for_polls(1).await;

    leader.set_submit_behavior(SubmitBehavior::Respond(
        503,
        "Mantis master awaiting to be ready",
    ));
    leader.with_state(|state| state.is_loading = false);
    leader
        .wait_until(|state| !state.submissions.is_empty())
        .await;
    leader.set_submit_behavior(SubmitBehavior::Accept);

    let job = gateway.wait_for_state(&job_id, JobState::Submitted).await;
    assert!(job.link.starts_with(&leader.url), "{job:?}");
    assert_eq!(standby.with_state(|state| state.jobs.len()), 0);
    assert_eq!(leader.with_state(|state| state.jobs.len()), 1);
}

#[tokio::test]
async fn cause_of_failed_poll_is_logged() {
    let (master, gateway) = start_master_and_gateway().await;

    master.with_state(|state| state.is_loading = true);

    gateway
        .wait_for_log("503 Service Unavailable: Mantis master awaiting to be ready")
        .await;
}
