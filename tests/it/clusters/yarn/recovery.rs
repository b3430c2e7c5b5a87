//! No crash, failover or timeout duplicates a job, loses it or leaks its quota.

use schedgate::pb::{ClusterState, JobState};

use super::fixture::{
    Transport, YarnFixture, build_direct_submission, build_pinned_job, build_shell_job,
    test_each_transport,
};
use crate::{
    fakes::resource_manager::{HaState, InjectedFault, YarnState},
    harness::calls,
};

test_each_transport!(
    paused_resource_manager_delays_only_its_own_jobs,
    application_lost_in_crash_is_resubmitted_after_recovery,
    failover_to_standby_runs_each_job_once,
    gateway_crash_before_or_after_submission_arrives_runs_job_once,
    cancel_frees_quota_only_after_application_id_is_fenced,
    cancel_kills_application_whose_submit_response_was_lost,
    submission_delivered_after_fencing_application_is_evicted_is_killed,
    burst_with_injected_faults_and_crash_runs_each_job_once,
    jobs_restored_from_backup_are_not_dispatched,
);

async fn paused_resource_manager_delays_only_its_own_jobs(transport: Transport) {
    let builder = YarnFixture::builder()
        .with_transport(transport)
        .with_two_clusters();
    let fixture = builder.with_short_timeouts().start().await;
    let running_job_id = fixture.submit_job(build_pinned_job("east")).await;
    fixture
        .wait_for_state(&running_job_id, JobState::Running)
        .await;

    fixture.east().with_state(|state| state.is_paused = true);
    let mut job_ids = vec![running_job_id.clone()];
    job_ids.push(fixture.submit_job(build_pinned_job("east")).await);
    for _ in 0..3 {
        job_ids.push(fixture.submit_job(build_shell_job()).await);
    }
    let west_job_id = fixture.submit_job(build_pinned_job("west")).await;
    fixture
        .wait_for_state(&west_job_id, JobState::Running)
        .await;
    job_ids.push(west_job_id);

    calls::wait_for_cluster_state(&fixture.gateway, "east", ClusterState::Unreachable).await;
    assert_eq!(
        fixture.get_job_state(&running_job_id).await,
        JobState::Running
    );

    fixture.east().with_state(|state| state.is_paused = false);
    fixture.assert_jobs_succeed_once(&job_ids).await;
}

async fn application_lost_in_crash_is_resubmitted_after_recovery(transport: Transport) {
    let fixture = YarnFixture::start_with(transport).await;
    let east = fixture.east();
    let persisted_job_id = fixture.start_shell_job().await.id;

    fixture.inject_faults(&[InjectedFault::NotPersisted]);
    let unpersisted_job_id = fixture.submit_job(build_shell_job()).await;
    east.wait_until(|state| state.apps.iter().any(|app| app.state == "NEW_SAVING"))
        .await;
    east.wait_for_complete_poll().await;
    let job_before_crash = fixture.gateway.get_job(&unpersisted_job_id).await;
    assert_eq!(
        job_before_crash.state(),
        JobState::Assigned,
        "a 202 is not durable"
    );

    east.with_state(|state| state.restart(&[HaState::Initializing]));
    let new_job_id = fixture.submit_job(build_shell_job()).await;
    east.wait_for_requests(3, "GET info").await;
    east.with_state(|state| state.ha_states = vec![HaState::Active]);

    let job_ids = [persisted_job_id, unpersisted_job_id.clone(), new_job_id];
    fixture.assert_jobs_succeed_once(&job_ids).await;
    assert_eq!(east.with_state(|state| state.premature_request_count), 0);
    let finished_job = fixture.gateway.get_job(&unpersisted_job_id).await;
    assert_eq!(finished_job.external_id, job_before_crash.external_id);
}

async fn failover_to_standby_runs_each_job_once(transport: Transport) {
    let builder = YarnFixture::builder()
        .with_transport(transport)
        .with_ha_states(&[HaState::Standby, HaState::Active]);
    let fixture = builder.start().await;
    let east = fixture.east();
    let running_job_id = fixture.start_shell_job().await.id;

    fixture.inject_faults(&[InjectedFault::ResponseLost]);
    let unacknowledged_job_id = fixture.submit_job(build_shell_job()).await;
    east.wait_until(|state| state.is_unresponsive).await;

    east.with_state(|state| state.restart(&[HaState::Standby, HaState::Down]));
    east.wait_for_requests(2, "GET info").await;
    let new_job_id = fixture.submit_job(build_shell_job()).await;
    east.with_state(|state| state.restart(&[HaState::Active, HaState::Down]));

    let job_ids = [running_job_id, unacknowledged_job_id, new_job_id];
    fixture.assert_jobs_succeed_once(&job_ids).await;
}

async fn gateway_crash_before_or_after_submission_arrives_runs_job_once(transport: Transport) {
    for fault in [
        InjectedFault::DelayedThenUnresponsive,
        InjectedFault::ResponseLost,
    ] {
        let mut fixture = YarnFixture::builder()
            .with_transport(transport)
            .with_two_clusters()
            .start()
            .await;
        fixture.inject_faults(&[fault]);
        let job_id = fixture.submit_job(build_pinned_job("east")).await;
        fixture
            .east()
            .wait_until(|state| state.is_unresponsive)
            .await;
        let stored_job = fixture.gateway.get_job(&job_id).await;
        assert_eq!(stored_job.state(), JobState::Assigned, "{fault:?}");

        fixture
            .restart_gateway(|state| state.is_unresponsive = false)
            .await;
        let running_job = fixture.wait_for_state(&job_id, JobState::Running).await;
        assert_eq!(running_job.external_id, stored_job.external_id, "{fault:?}");

        fixture
            .east()
            .with_state(YarnState::deliver_delayed_submissions);
        fixture.assert_jobs_succeed_once(&[job_id]).await;
    }
}

/// Submits a job with `fault` injected into its submit request, and cancels it while `east` is unresponsive.
async fn cancel_during_dispatch(fixture: &YarnFixture, fault: InjectedFault) -> String {
    fixture.inject_faults(&[fault]);
    let job_id = fixture.submit_job(build_shell_job()).await;
    fixture
        .east()
        .wait_until(|state| state.is_unresponsive)
        .await;
    fixture.gateway.cancel_job(&job_id).await;
    job_id
}

async fn cancel_frees_quota_only_after_application_id_is_fenced(transport: Transport) {
    for has_strict_placement in [false, true] {
        let fixture = YarnFixture::builder()
            .with_transport(transport)
            .with_short_timeouts()
            .start()
            .await;
        let east = fixture.east();
        east.with_state(|state| state.has_strict_placement = has_strict_placement);

        let job_id = cancel_during_dispatch(&fixture, InjectedFault::DelayedThenUnresponsive).await;
        east.wait_for_requests(1, "GET info").await;
        assert_eq!(fixture.get_job_state(&job_id).await, JobState::Assigned);
        assert_eq!(fixture.get_quota_usage_mb("east").await, 1024);

        east.with_state(|state| state.is_unresponsive = false);
        fixture.wait_for_state(&job_id, JobState::Cancelled).await;
        east.with_state(YarnState::deliver_delayed_submissions);

        let apps = east.with_state(|state| state.apps.clone());
        assert!(east.with_state(|state| state.launched_apps.is_empty()));
        assert!(apps.iter().all(|app| !app.is_unfinished()), "{apps:?}");
        assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
    }
}

async fn cancel_kills_application_whose_submit_response_was_lost(transport: Transport) {
    let fixture = YarnFixture::builder()
        .with_transport(transport)
        .with_short_timeouts()
        .start()
        .await;
    let east = fixture.east();
    let job_id = cancel_during_dispatch(&fixture, InjectedFault::ResponseLost).await;

    east.with_state(|state| state.is_unresponsive = false);
    let job = fixture.wait_for_state(&job_id, JobState::Cancelled).await;

    assert_eq!(east.with_state(|state| state.launched_apps.len()), 1);
    assert_eq!(east.get_app_state(&job.external_id), "KILLED");
    assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
}

async fn submission_delivered_after_fencing_application_is_evicted_is_killed(transport: Transport) {
    let fixture = YarnFixture::builder()
        .with_transport(transport)
        .with_short_timeouts()
        .start()
        .await;
    let east = fixture.east();
    let job_id = cancel_during_dispatch(&fixture, InjectedFault::DelayedThenUnresponsive).await;
    east.with_state(|state| state.is_unresponsive = false);
    let job = fixture.wait_for_state(&job_id, JobState::Cancelled).await;

    east.with_state(YarnState::evict_finished_apps);
    east.with_state(YarnState::deliver_delayed_submissions);

    let is_killed = |state: &YarnState| {
        let app = state.find_app(&job.external_id);
        app.is_some_and(|app| app.state == "KILLED")
    };
    east.wait_until(is_killed).await;
}

async fn burst_with_injected_faults_and_crash_runs_each_job_once(transport: Transport) {
    let builder = YarnFixture::builder()
        .with_transport(transport)
        .with_cluster_settings("capacity = 'memory=1000g, vcores=1000'");
    let mut fixture = builder.start().await;
    let faults = [
        InjectedFault::Delayed,
        InjectedFault::HttpError(503, "unavailable"),
    ];
    fixture.inject_faults(&faults.repeat(2));

    let job_ids = calls::submit_copies(&fixture.gateway, build_shell_job(), 300).await;
    fixture
        .east()
        .wait_until(|state| state.launched_apps.len() > 20)
        .await;
    fixture
        .restart_gateway(|state| state.restart(&[HaState::Active]))
        .await;
    fixture
        .east()
        .with_state(YarnState::deliver_delayed_submissions);

    fixture.assert_jobs_succeed_once(&job_ids).await;
}

async fn jobs_restored_from_backup_are_not_dispatched(transport: Transport) {
    let mut fixture = YarnFixture::start_with(transport).await;
    fixture.inject_faults(&[InjectedFault::DelayedThenUnresponsive]);
    let dispatched_job_id = fixture.submit_job(build_shell_job()).await;
    fixture
        .east()
        .wait_until(|state| state.is_unresponsive)
        .await;
    calls::cordon_cluster(&fixture.gateway, "east", "").await;
    let pending_job_id = fixture.submit_job(build_shell_job()).await;

    // The pending job was dispatched after the backup was taken.
    let mut submission = build_direct_submission(1, "default", 1024, "schedgate");
    let job_tag = format!("schedgate-{pending_job_id}");
    submission["application-tags"]["tag"] = serde_json::json!(["schedgate", job_tag]);
    let start_pending_job = |state: &mut YarnState| {
        state.is_unresponsive = false;
        state.submit_app("alice", submission);
    };
    fixture.restore_gateway(start_pending_job).await;
    calls::uncordon_cluster(&fixture.gateway, "east").await;

    fixture
        .wait_for_state(&dispatched_job_id, JobState::Lost)
        .await;
    fixture.east().wait_for_complete_poll().await;
    assert_eq!(
        fixture.get_job_state(&pending_job_id).await,
        JobState::Queued
    );
    assert_eq!(fixture.get_external_usage_mb("east").await, 1024);
    assert_eq!(fixture.list_launched_job_ids(), [pending_job_id]);
}
