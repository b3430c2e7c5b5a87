//! Jobs whose outcome is unknown, and lost jobs whose application reappears.

use schedgate::pb::{self, JobState};

use super::fixture::{
    Transport, YarnFixture, build_direct_submission, build_pinned_job, test_each_transport,
};
use crate::{
    fakes::resource_manager::{HaState, InjectedFault, YarnState},
    harness::calls,
};

test_each_transport!(
    job_whose_application_may_have_been_evicted_is_lost_and_not_resubmitted,
    reappeared_job_uses_quota_and_can_be_cancelled,
    lost_job_records_outcome_of_application_that_finished_during_outage,
);

/// Starts a job, and declares it lost while `east` has no active ResourceManager.
async fn declare_job_lost_during_outage(fixture: &YarnFixture) -> pb::Job {
    let job = fixture.start_shell_job().await;
    fixture
        .east()
        .with_state(|state| state.restart(&[HaState::Standby]));
    fixture.east().wait_for_requests(2, "GET info").await;
    calls::declare_lost(&fixture.gateway, &job.id).await;
    job
}

async fn job_whose_application_may_have_been_evicted_is_lost_and_not_resubmitted(
    transport: Transport,
) {
    let cases: [(&[InjectedFault], JobState); 2] = [
        (&[InjectedFault::ResponseLost], JobState::Assigned),
        (&[], JobState::Running),
    ];
    for (faults, state_before_restart) in cases {
        let mut fixture = YarnFixture::builder()
            .with_transport(transport)
            .with_two_clusters()
            .start()
            .await;
        fixture.inject_faults(faults);
        let job_id = fixture.submit_job(build_pinned_job("east")).await;
        fixture
            .east()
            .wait_until(|state| state.launched_apps.len() == 1)
            .await;
        fixture.wait_for_state(&job_id, state_before_restart).await;

        let finish_and_evict = |state: &mut YarnState| {
            state.exit_all_commands();
            state.evict_finished_apps();
            state.is_unresponsive = false;
        };
        fixture.restart_gateway(finish_and_evict).await;

        let job = fixture.wait_for_state(&job_id, JobState::Lost).await;
        assert!(
            job.message.contains("may have run and evicted it"),
            "{job:?}"
        );
        assert_eq!(fixture.list_launched_job_ids(), [job_id]);
        assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
    }
}

async fn reappeared_job_uses_quota_and_can_be_cancelled(transport: Transport) {
    let fixture = YarnFixture::start_with(transport).await;
    let east = fixture.east();
    let job = declare_job_lost_during_outage(&fixture).await;
    assert_eq!(fixture.get_quota_usage_mb("east").await, 0);

    east.with_state(|state| state.restart(&[HaState::Active]));
    fixture.wait_for_job(&job.id, |job| job.reappeared).await;
    east.wait_for_complete_poll().await;
    assert_eq!(fixture.get_quota_usage_mb("east").await, 1024);
    assert_eq!(fixture.get_external_usage_mb("east").await, 0);

    fixture.gateway.cancel_job(&job.id).await;
    fixture.wait_for_job(&job.id, |job| !job.reappeared).await;
    assert_eq!(east.get_app_state(&job.external_id), "KILLED");
    assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
}

async fn lost_job_records_outcome_of_application_that_finished_during_outage(transport: Transport) {
    for (exit_code, expected_state) in [(0, JobState::Succeeded), (3, JobState::Failed)] {
        let fixture = YarnFixture::start_with(transport).await;
        let job = declare_job_lost_during_outage(&fixture).await;

        fixture.east().with_state(|state| {
            state.exit_command(&job.external_id, exit_code);
            state.restart(&[HaState::Active]);
        });

        let job = fixture
            .wait_for_job(&job.id, |job| job.state() != JobState::Lost)
            .await;
        assert_eq!(job.state(), expected_state);
        assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
        assert_eq!(fixture.get_external_usage_mb("east").await, 0);
    }
}

#[tokio::test]
async fn stale_cache_entry_does_not_make_lost_job_reappear() {
    let fixture = YarnFixture::start().await;
    let east = fixture.east();
    let job = fixture.start_shell_job().await;
    east.with_state(|state| {
        for app_number in 0..4000 {
            state.submit_app(
                "carol",
                build_direct_submission(app_number, "default", 0, "external"),
            );
        }
    });
    // After these polls, the resync is past the page that contains the job's application.
    east.wait_for_polls(3).await;

    east.with_state(|state| state.apps.retain(|app| app.id != job.external_id));
    fixture.gateway.cancel_job(&job.id).await;
    fixture.wait_until_finished(&job.id).await;
    east.wait_for_complete_poll().await;

    let messages = fixture.get_event_messages(&job.id).await;
    assert_eq!(
        fixture.get_job_state(&job.id).await,
        JobState::Lost,
        "{messages}"
    );
    assert!(!messages.contains("reappeared"), "{messages}");
}
