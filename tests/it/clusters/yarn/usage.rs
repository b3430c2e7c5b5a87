//! Usage is what the ResourceManager has measured, and observed queues evaluate external applications.

use schedgate::pb::{self, JobState, UsageDimension, Verdict, WaitReason};

use super::fixture::{YarnFixture, build_direct_submission, build_shell_job, format_app_id};
use crate::{
    fakes::resource_manager::YarnState,
    harness::{calls, wait_until, with_max_attempts},
};

fn set_memory_seconds(yarn: &mut YarnState, app_id: &str, memory_seconds: i64) {
    let app = yarn.apps.iter_mut().find(|app| app.id == app_id).unwrap();
    app.memory_seconds = Some(memory_seconds);
}

/// Returns the application's id.
fn submit_measured_app(yarn: &mut YarnState, user: &str, memory_mb: i64, tag: &str) -> String {
    let app_number = yarn.apps.len() + 1;
    let app_id = format_app_id(app_number);
    yarn.submit_app(
        user,
        build_direct_submission(app_number, "default", memory_mb, tag),
    );
    set_memory_seconds(yarn, &app_id, 0);
    app_id
}

fn finish_measured_app(yarn: &mut YarnState, app_id: &str, memory_seconds: i64) {
    set_memory_seconds(yarn, app_id, memory_seconds);
    yarn.finish_app(app_id, "FINISHED", "SUCCEEDED", "");
}

/// Waits until the rows have these users, values of `external`, job counts and MiB-seconds.
async fn wait_for_totals(fixture: &YarnFixture, expected: &[(&str, bool, i64, f64)]) {
    // The fake's clock starts in 1970.
    let request = pb::ListUsageRequest {
        start_time: Some(Default::default()),
        group_by: vec![UsageDimension::User.into()],
        ..Default::default()
    };
    let poll = async || {
        let rows = calls::list_usage(&fixture.gateway, request.clone()).await;
        let totals: Vec<_> = rows
            .iter()
            .map(|row| {
                (
                    &*row.user,
                    row.external,
                    row.job_count,
                    row.memory_mb_seconds,
                )
            })
            .collect();
        println!("{totals:?}");
        (totals == expected).then_some(())
    };
    wait_until(&format!("the totals {expected:?}"), poll).await;
}

#[tokio::test]
async fn job_has_the_measured_usage_of_all_attempts_with_later_corrections() {
    let mut fixture = YarnFixture::start().await;
    let job_id = fixture
        .submit_job(with_max_attempts(build_shell_job(), 2))
        .await;
    let first_attempt = fixture.wait_for_state(&job_id, JobState::Running).await;
    fixture.east().with_state(|yarn| {
        set_memory_seconds(yarn, &first_attempt.external_id, 300);
        yarn.exit_command(&first_attempt.external_id, 1);
    });
    let is_second_running = |job: &pb::Job| job.attempt == 2 && job.state() == JobState::Running;
    let second_attempt = fixture.wait_for_job(&job_id, is_second_running).await;
    fixture.east().with_state(|yarn| {
        set_memory_seconds(yarn, &second_attempt.external_id, 50);
        yarn.exit_command(&second_attempt.external_id, 0);
    });

    let job = fixture.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_eq!(job.usage.unwrap().memory_mb_seconds, 350.0);
    wait_for_totals(&fixture, &[("alice", false, 1, 350.0)]).await;

    fixture
        .restart_gateway(|yarn| set_memory_seconds(yarn, &second_attempt.external_id, 20))
        .await;
    fixture.east().wait_for_complete_poll().await;
    wait_for_totals(&fixture, &[("alice", false, 1, 320.0)]).await;
    let job = fixture.gateway.get_job(&job_id).await;
    assert_eq!(job.usage.unwrap().memory_mb_seconds, 320.0);
}

#[tokio::test]
async fn submitter_job_has_the_usage_of_its_applications_even_if_one_is_evicted() {
    let fixture = YarnFixture::start().await;
    let east = fixture.east();
    let (job_id, lease) = fixture.lease_submitter_job(Default::default()).await;
    let first_id = east.with_state(|yarn| submit_measured_app(yarn, "alice", 512, &lease.tag));
    let second_id = east.with_state(|yarn| submit_measured_app(yarn, "alice", 512, &lease.tag));

    east.with_state(|yarn| finish_measured_app(yarn, &first_id, 700));
    east.wait_for_complete_poll().await;
    east.with_state(|yarn| {
        yarn.evict_finished_apps();
        finish_measured_app(yarn, &second_id, 11);
    });
    fixture.report_command(&lease, JobState::Succeeded).await;

    fixture.wait_for_state(&job_id, JobState::Succeeded).await;
    east.wait_for_complete_poll().await;
    wait_for_totals(&fixture, &[("alice", false, 1, 711.0)]).await;
}

#[tokio::test]
async fn external_applications_are_accounted_once_across_restarts() {
    // The default retention would delete the totals of 1970, when the fake's clock starts.
    let builder = YarnFixture::builder().with_gateway_settings("usage_retention = '90y'");
    let mut fixture = builder.start().await;
    let running_app_id = fixture.east().with_state(|yarn| {
        let finished_app_id = submit_measured_app(yarn, "bob", 512, "");
        finish_measured_app(yarn, &finished_app_id, 5);
        let running_app_id = submit_measured_app(yarn, "carol", 512, "");
        set_memory_seconds(yarn, &running_app_id, 100);
        running_app_id
    });
    wait_for_totals(
        &fixture,
        &[("bob", true, 1, 5.0), ("carol", true, 1, 100.0)],
    )
    .await;

    fixture
        .restart_gateway(|yarn| {
            finish_measured_app(yarn, &running_app_id, 130);
            let unobserved_id = submit_measured_app(yarn, "bob", 512, "");
            finish_measured_app(yarn, &unobserved_id, 2);
        })
        .await;
    let expected = [("bob", true, 2, 7.0), ("carol", true, 1, 130.0)];
    wait_for_totals(&fixture, &expected).await;

    fixture.restore_gateway(|_| {}).await;
    fixture.east().wait_for_complete_poll().await;
    wait_for_totals(&fixture, &expected).await;
}

/// Waits until the observations have these users, results and counts, and checks that all are external.
async fn wait_for_observations(
    fixture: &YarnFixture,
    expected: &[(&str, Verdict, WaitReason, i64)],
) {
    let poll = async || {
        let mut client = fixture.gateway.job_client();
        let response = client
            .report_observations(pb::ReportObservationsRequest::default())
            .await;
        let observations = response.unwrap().into_inner().observations;
        assert!(observations.iter().all(|observation| observation.external));

        let mut results: Vec<_> = observations
            .iter()
            .map(|entry| (&*entry.user, entry.verdict(), entry.reason(), entry.jobs))
            .collect();
        results.sort();
        println!("{results:?}");
        (results == expected).then_some(())
    };
    wait_until(&format!("the observations {expected:?}"), poll).await;
}

#[tokio::test]
async fn observed_queue_evaluates_each_external_application_once() {
    // The user limit is 2 GiB, and the queue's maximum is 6 GiB.
    let mut fixture = YarnFixture::builder()
        .with_queues(&[
            ("root.queues", "default,other"),
            ("root.default.capacity", "25"),
            ("root.default.maximum-capacity", "75"),
            ("root.other.capacity", "75"),
        ])
        .with_gateway_settings("queue_modes = { 'root.default' = 'observe' }")
        .start()
        .await;
    let growing_id = fixture.east().with_state(|yarn| {
        submit_measured_app(yarn, "bob", 2048, "");
        submit_measured_app(yarn, "bob", 1024, "");
        submit_measured_app(yarn, "bob", 1024, "");
        submit_measured_app(yarn, "carol", 1024, "")
    });
    let bob_admitted = ("bob", Verdict::Now, WaitReason::Unspecified, 2);
    let bob_blocked = ("bob", Verdict::Later, WaitReason::UserLimit, 1);
    let carol_admitted = ("carol", Verdict::Now, WaitReason::Unspecified, 1);
    wait_for_observations(&fixture, &[bob_admitted, bob_blocked, carol_admitted]).await;

    fixture
        .restart_gateway(|yarn| {
            let app = yarn
                .apps
                .iter_mut()
                .find(|app| app.id == growing_id)
                .unwrap();
            app.submission["resource"]["memory"] = 3072.into();
        })
        .await;
    let carol_blocked = ("carol", Verdict::Later, WaitReason::QueueMaximum, 1);
    wait_for_observations(&fixture, &[bob_admitted, bob_blocked, carol_blocked]).await;
}
