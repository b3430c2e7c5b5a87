//! Applications that the gateway cannot list or that belong to another user, and private cluster text.

use schedgate::pb::{self, JobState};

use super::fixture::{YarnFixture, build_direct_submission, build_shell_job, format_app_id};
use crate::fakes::resource_manager::InjectedFault::{HttpError, Rejected};

const SECRET: &str = "hunter2";

/// Submits and leases a job that must start a YARN application, as a Spark job must.
async fn lease_spark_job(fixture: &YarnFixture) -> (String, pb::Lease) {
    let launch = pb::SubmitterLaunch {
        needs_yarn: true,
        ..Default::default()
    };
    fixture.lease_submitter_job(launch).await
}

/// Starts an application of 2,048 MiB on `east` without the gateway, and returns its id.
fn start_application(fixture: &YarnFixture, app_number: usize, user: &str, tag: &str) -> String {
    let submission = build_direct_submission(app_number, "default", 2048, tag);
    fixture
        .east()
        .with_state(|state| state.submit_app(user, submission));
    format_app_id(app_number)
}

fn finish_application(fixture: &YarnFixture, app_id: &str) {
    fixture
        .east()
        .with_state(|state| state.finish_app(app_id, "FINISHED", "SUCCEEDED", ""));
}

async fn start_with_filtered_lists() -> YarnFixture {
    let builder = YarnFixture::builder().with_setup(|state| {
        state.filters_by_user = true;
        state.redacts_reports = true;
    });
    builder.start().await
}

#[tokio::test]
async fn job_without_application_fails_only_if_it_needs_yarn() {
    let fixture = YarnFixture::start().await;
    for (needs_yarn, expected_state) in [(true, JobState::Failed), (false, JobState::Succeeded)] {
        let launch = pb::SubmitterLaunch {
            needs_yarn,
            ..Default::default()
        };
        let (job_id, lease) = fixture.lease_submitter_job(launch).await;

        fixture.report_command(&lease, JobState::Succeeded).await;

        let job = fixture.wait_for_state(&job_id, expected_state).await;
        assert_eq!(
            job.message.contains("lists no application"),
            needs_yarn,
            "{job:?}"
        );
    }
}

#[tokio::test]
async fn tagged_application_of_another_user_fails_job_and_counts_as_external() {
    let fixture = YarnFixture::start().await;
    let (job_id, lease) = lease_spark_job(&fixture).await;
    let app_id = start_application(&fixture, 1, "etl", &lease.tag);

    fixture.report_command(&lease, JobState::Succeeded).await;

    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;
    let expected_text = "application_1_0001 has the tag but belongs to \"etl\"";
    assert!(job.message.contains(expected_text), "{job:?}");
    fixture.east().wait_for_complete_poll().await;
    assert_eq!(fixture.east().get_app_state(&app_id), "ACCEPTED");
    assert_eq!(fixture.get_user_usage_mb("etl", "root.default").await, 2048);
    assert_eq!(fixture.get_user_usage_mb("alice", "root.default").await, 0);
}

#[tokio::test]
async fn job_uses_quota_until_filtered_application_succeeds() {
    let fixture = start_with_filtered_lists().await;
    let (job_id, lease) = lease_spark_job(&fixture).await;
    let app_id = start_application(&fixture, 1, "alice", &lease.tag);
    start_application(&fixture, 2, "carol", "other");
    fixture
        .wait_for_job(&job_id, |job| job.external_id == app_id)
        .await;

    fixture.report_command(&lease, JobState::Succeeded).await;
    fixture.east().wait_for_complete_poll().await;
    assert_eq!(fixture.get_job_state(&job_id).await, JobState::Running);
    assert_eq!(fixture.get_quota_usage_mb("east").await, 2048);
    assert_eq!(fixture.get_external_usage_mb("east").await, 2048);
    fixture.gateway.wait_for_log("yarn.admin.acl").await;

    finish_application(&fixture, &app_id);
    fixture.wait_for_state(&job_id, JobState::Succeeded).await;
}

#[tokio::test]
async fn cancel_kills_filtered_application() {
    let fixture = start_with_filtered_lists().await;
    let (job_id, lease) = lease_spark_job(&fixture).await;
    let app_id = start_application(&fixture, 1, "alice", &lease.tag);
    fixture.report_command(&lease, JobState::Succeeded).await;

    fixture.gateway.cancel_job(&job_id).await;

    fixture.wait_for_state(&job_id, JobState::Cancelled).await;
    assert_eq!(fixture.east().get_app_state(&app_id), "KILLED");
}

#[tokio::test]
async fn job_uses_quota_while_hidden_application_cannot_be_listed() {
    let fixture = start_with_filtered_lists().await;
    let (job_id, lease) = fixture.lease_submitter_job(Default::default()).await;
    fixture
        .east()
        .with_state(|state| state.forbidden_user = Some("alice"));
    let app_id = start_application(&fixture, 1, "alice", &lease.tag);

    fixture.report_command(&lease, JobState::Succeeded).await;
    fixture.gateway.wait_for_log("may not list them").await;
    assert_eq!(fixture.get_quota_usage_mb("east").await, 1024);

    finish_application(&fixture, &app_id);
    fixture.wait_for_state(&job_id, JobState::Succeeded).await;
}

#[tokio::test]
async fn usage_hidden_by_acls_counts_as_external() {
    let builder = YarnFixture::builder().with_setup(|state| state.redacts_reports = true);
    let fixture = builder.start().await;

    start_application(&fixture, 1, "carol", "other");
    fixture.start_shell_job().await;
    fixture.east().wait_for_complete_poll().await;

    assert_eq!(fixture.get_quota_usage_mb("east").await, 1024);
    assert_eq!(fixture.get_external_usage_mb("east").await, 2048);
}

#[tokio::test]
async fn user_rewritten_by_cluster_fails_job_with_user_mapping_hint() {
    let builder = YarnFixture::builder().with_setup(|state| state.lowercases_users = true);
    let fixture = builder.start().await;

    let definition = pb::JobDefinition {
        user: "Alice".into(),
        ..build_shell_job()
    };
    let job_id = fixture.submit_job(definition).await;

    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;
    assert!(job.message.contains("auth.lowercase_users"), "{job:?}");
    assert!(!job.message.contains("filter"), "{job:?}");
}

#[tokio::test]
async fn cluster_text_appears_only_in_diagnostics() {
    let fixture = YarnFixture::start().await;
    let mut failed_jobs = Vec::new();
    for faults in [
        vec![HttpError(400, SECRET)],
        vec![Rejected(SECRET)],
        vec![HttpError(503, SECRET); 5],
        vec![HttpError(401, SECRET), HttpError(400, SECRET)],
    ] {
        fixture.inject_faults(&faults);
        let job_id = fixture.submit_job(build_shell_job()).await;
        failed_jobs.push(fixture.wait_for_state(&job_id, JobState::Failed).await);
    }

    let job = fixture.start_shell_job().await;
    let padding = "x".repeat(5000);
    let diagnostics = format!("appattempt_1 exited with  exitCode: 1\n{padding}{SECRET}");
    fixture
        .east()
        .with_state(|state| state.finish_app(&job.external_id, "FAILED", "FAILED", &diagnostics));
    let job = fixture.wait_for_state(&job.id, JobState::Failed).await;
    assert_eq!(
        job.message,
        "YARN reported the application as FAILED, exit code 1"
    );
    failed_jobs.push(job);

    for job in failed_jobs {
        assert!(job.diagnostics.contains(SECRET), "{job:?}");
        assert!(!job.message.contains(SECRET), "{job:?}");
        assert!(!fixture.get_event_messages(&job.id).await.contains(SECRET));
    }
    assert!(!fixture.gateway.get_log().contains(SECRET));
}
