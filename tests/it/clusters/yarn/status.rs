//! How the final state of a YARN application maps to the outcome of its job.

use schedgate::pb::{JobState, yarn_launch::Program};

use super::fixture::{YarnFixture, build_program_job, build_shell_job};

/// The fields of a finished application's report.
struct FinalReport {
    state: &'static str,
    final_status: &'static str,
    diagnostics: String,
}

impl FinalReport {
    fn new(state: &'static str, final_status: &'static str, diagnostics: &str) -> Self {
        Self {
            state,
            final_status,
            diagnostics: diagnostics.into(),
        }
    }

    /// The report of a container that exited without unregistering.
    fn from_exit_code(exit_code: i32) -> Self {
        Self::new("FAILED", "FAILED", &format_exit_diagnostics(exit_code))
    }
}

/// The second exit code is in the container's stderr, and must be ignored.
fn format_exit_diagnostics(exit_code: i32) -> String {
    format!("appattempt_1 exited with  exitCode: {exit_code}\nstderr :\nexited with  exitCode: 0")
}

/// Runs `program`, finishes its application with `report`, and checks the job's outcome.
async fn assert_outcome(
    fixture: &YarnFixture,
    program: Program,
    report: FinalReport,
    expected_state: JobState,
    expected_exit_code: Option<i32>,
) {
    let job_id = fixture.submit_job(build_program_job(program)).await;
    let app_id = fixture
        .wait_for_state(&job_id, JobState::Running)
        .await
        .external_id;

    let FinalReport {
        state,
        final_status,
        diagnostics,
    } = report;
    fixture
        .east()
        .with_state(|yarn| yarn.finish_app(&app_id, state, final_status, &diagnostics));

    let job = fixture.wait_until_finished(&job_id).await;
    let case = format!("{state}/{final_status}: {diagnostics}");
    assert_eq!(job.state(), expected_state, "{case}");
    assert_eq!(job.exit_code, expected_exit_code, "{case}");
    if expected_state != JobState::Succeeded {
        assert_eq!(job.diagnostics, diagnostics);
    }
}

#[tokio::test]
async fn shell_command_outcome_is_derived_from_exit_code() {
    let fixture = YarnFixture::start().await;
    let node_lost = FinalReport::from_exit_code(-100);
    let expired = FinalReport::new(
        "FAILED",
        "FAILED",
        "ApplicationMaster for attempt appattempt_1 timed out",
    );
    let killed = FinalReport::new("KILLED", "KILLED", "killed by root");

    for (report, expected_state, expected_exit_code) in [
        (FinalReport::from_exit_code(0), JobState::Succeeded, Some(0)),
        (FinalReport::from_exit_code(3), JobState::Failed, Some(3)),
        (node_lost, JobState::Failed, None),
        (expired, JobState::Failed, None),
        (killed, JobState::Failed, None),
    ] {
        let program = Program::Command("work".into());
        assert_outcome(
            &fixture,
            program,
            report,
            expected_state,
            expected_exit_code,
        )
        .await;
    }
}

#[tokio::test]
async fn application_master_outcome_is_derived_from_final_status() {
    let fixture = YarnFixture::start().await;
    let never_unregistered = FinalReport::from_exit_code(0);
    let succeeded = FinalReport::new("FINISHED", "SUCCEEDED", "");
    let failed = FinalReport::new("FINISHED", "FAILED", &format_exit_diagnostics(0));

    for (report, expected_state, expected_exit_code) in [
        (never_unregistered, JobState::Failed, Some(0)),
        (succeeded, JobState::Succeeded, None),
        (failed, JobState::Failed, None),
    ] {
        let program = Program::MasterCommand("work".into());
        assert_outcome(
            &fixture,
            program,
            report,
            expected_state,
            expected_exit_code,
        )
        .await;
    }
}

#[tokio::test]
async fn immediate_failure_with_redacted_report_is_not_treated_as_rejection() {
    let builder = YarnFixture::builder().with_setup(|state| {
        state.redacts_reports = true;
        state.immediate_exit_code = Some(3);
    });
    let fixture = builder.with_two_clusters().start().await;

    let job_id = fixture.submit_job(build_shell_job()).await;

    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;
    assert_eq!(job.exit_code, Some(3));
    assert_eq!(fixture.list_launched_job_ids(), [job_id]);
}

#[tokio::test]
async fn application_that_runs_as_wrong_user_is_killed() {
    let builder = YarnFixture::builder().with_setup(|state| state.ignores_users = true);
    let fixture = builder.start().await;

    let job_id = fixture.submit_job(build_shell_job()).await;

    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;
    assert!(job.message.contains("dr.who"), "{job:?}");
    assert!(job.message.contains("authentication filter"), "{job:?}");
    assert_eq!(fixture.east().get_app_state(&job.external_id), "KILLED");
}
