//! Converts the report on an application to an update on its job.

use super::{
    application::{Application, ApplicationState},
    driver_state::YarnDriverState,
    end_reason::{get_exit_code, get_failure_reason},
    master::{MasterReport, is_start_failure},
    pending_reason::describe_pending_app,
    user::MAPPING_SETTINGS,
};
use crate::{
    clusters::runtime::{AssignedJob, truncate_diagnostics},
    job::{Job, JobUpdate, Outcome, StatusChange, StopRequest, describe_cause},
    pb::{EndReason, JobState},
};

/// The default of `hadoop.http.staticuser.user`. Without an authentication filter, the web port
/// runs every application as this user.
const STATIC_WEB_USER: &str = "dr.who";
const SUCCESS_MESSAGE: &str = "YARN reported the application as SUCCEEDED";

/// Whether `app` is the application that the gateway submitted for this assignment.
pub fn is_job_application(app: &Application, assigned: AssignedJob) -> bool {
    app.id == assigned.assignment.external_id
        && app
            .iter_tagged_job_ids()
            .any(|job_id| job_id == assigned.job.id())
}

/// Returns a request to kill `app` if the job has a stop request, or if `app` runs as
/// another user than the job's.
pub fn get_kill_request(app: &Application, assigned: AssignedJob) -> Option<StopRequest> {
    if let Some(stop_request) = &assigned.assignment.stop_request {
        return Some(stop_request.clone());
    }
    if app.user == assigned.job.user {
        return None;
    }
    let reason = describe_wrong_user(app, assigned.job);
    Some(StopRequest::new(EndReason::StartFailed, reason))
}

fn describe_wrong_user(app: &Application, job: &Job) -> String {
    let hint = if app.user == STATIC_WEB_USER {
        "its web port needs an authentication filter".to_owned()
    } else {
        format!(
            "set {MAPPING_SETTINGS} to match its hadoop.security.auth_to_local, or configure a proxy such as Knox to pass doAs"
        )
    };
    format!(
        "the cluster ran the job as {:?} and not as {:?}: {hint}",
        app.user, job.user
    )
}

/// Converts the report on the application that the gateway submitted for this assignment.
pub fn to_job_update(app: &Application, assigned: AssignedJob) -> JobUpdate {
    if !app.is_unfinished() {
        return build_final_update(app, assigned);
    }

    let build_pending_update = |status| JobUpdate {
        message: describe_pending_app(app),
        diagnostics: truncate_diagnostics(&app.diagnostics),
        ..assigned.build_update(status)
    };
    let build_running_update = |status| JobUpdate {
        message: "running".to_owned(),
        ..assigned.build_update(status)
    };
    let mut update = match assigned.job.state() {
        JobState::Assigned | JobState::Submitted if app.has_started() => {
            build_running_update(StatusChange::Running)
        }
        // A submission can time out, and store its error, after a poll has observed the application's start.
        JobState::Running
            if assigned.assignment.stop_request.is_none()
                && !assigned.assignment.diagnostics.is_empty() =>
        {
            build_running_update(StatusChange::Unchanged)
        }
        JobState::Assigned if app.state >= ApplicationState::Accepted => {
            build_pending_update(StatusChange::Submitted)
        }
        JobState::Submitted if assigned.assignment.stop_request.is_none() => {
            build_pending_update(StatusChange::Unchanged)
        }
        _ => assigned.build_update(StatusChange::Unchanged),
    };

    update.log_url.clone_from(&app.log_url);
    update.used = Some(app.compute_total_usage());
    update.measurement = app.get_measurement();
    update
}

/// The report alone shows whether the gateway's master ran the job, since the cluster's settings may
/// have changed after the dispatch.
fn build_final_update(app: &Application, assigned: AssignedJob) -> JobUpdate {
    let driver_state = YarnDriverState::from_assignment(assigned.assignment);
    let build_update = |status, diagnostics: &str| JobUpdate {
        diagnostics: truncate_diagnostics(diagnostics),
        log_url: app.log_url.clone(),
        measurement: app.get_measurement(),
        ..assigned.build_update(status)
    };

    // Only an application that has unregistered reaches this state.
    if driver_state.is_shell_command
        && app.state == ApplicationState::Finished
        && app.user == assigned.job.user
    {
        let report = MasterReport::parse(&app.diagnostics, driver_state.get_output_key());
        let status = StatusChange::Finished(to_master_outcome(app, &report));
        return JobUpdate {
            output: report.output,
            ..build_update(status, &report.diagnostics)
        };
    }
    build_update(
        to_final_status(app, assigned, &driver_state),
        &app.diagnostics,
    )
}

/// YARN's final status determines the state, so the result does not depend on the report's format.
fn to_master_outcome(app: &Application, report: &MasterReport) -> Outcome {
    let message = match report.exit_code {
        Some(exit_code) => format!("exited with code {exit_code}"),
        None if app.final_status == "SUCCEEDED" => SUCCESS_MESSAGE.to_owned(),
        None => describe_failure(app),
    };
    let outcome = match app.final_status.as_str() {
        "SUCCEEDED" => Outcome::new(JobState::Succeeded, message),
        _ => Outcome::new_failure(get_failure_reason(app), message),
    };

    Outcome {
        exit_code: report.exit_code.map(i32::from),
        ..outcome
    }
}

fn to_final_status(
    app: &Application,
    assigned: AssignedJob,
    driver_state: &YarnDriverState,
) -> StatusChange {
    let job = assigned.job;
    let had_attempt =
        app.has_started() || job.state() == JobState::Running || mentions_attempt(&app.diagnostics);
    let exit_code = get_exit_code(app);

    let outcome = match (app.state, get_kill_request(app, assigned)) {
        (ApplicationState::Killed, Some(kill_request)) => kill_request.to_outcome(),
        (ApplicationState::Failed, Some(kill_request)) if !had_attempt => kill_request.to_outcome(),
        (_, Some(kill_request)) if app.user != job.user => kill_request.to_outcome(),
        (ApplicationState::Failed, None) if !had_attempt => {
            let reason = "YARN failed the application before its first attempt";
            return StatusChange::Rejected(reason.to_owned());
        }
        (ApplicationState::Finished, _) if app.final_status == "SUCCEEDED" => {
            Outcome::new(JobState::Succeeded, SUCCESS_MESSAGE)
        }
        // The exit code is the master's or the shell's, and not the command's.
        _ if exit_code.is_some()
            && driver_state.get_output_key().is_some()
            && is_start_failure(&app.diagnostics) =>
        {
            let message = "the cluster's master_binary did not start the command: the diagnostics have the cause";
            return StatusChange::Finished(Outcome::new_failure(EndReason::StartFailed, message));
        }
        // YARN reports every command that does not register as failed, regardless of its exit code.
        _ if exit_code == Some(0) && driver_state.is_shell_command => {
            Outcome::new(JobState::Succeeded, "exited with code 0")
        }
        _ => Outcome::new_failure(get_failure_reason(app), describe_failure(app)),
    };
    StatusChange::Finished(Outcome {
        exit_code,
        ..outcome
    })
}

/// Describes a finished application that did not succeed, without any of the cluster's text.
pub fn describe_failure(app: &Application) -> String {
    let status = match (app.state, app.final_status.as_str()) {
        (ApplicationState::Killed, _) | (_, "KILLED") => "KILLED",
        (ApplicationState::Failed, _) | (_, "FAILED") => "FAILED",
        _ => "FINISHED without success",
    };

    let message = format!("YARN reported the application as {status}");
    match (get_exit_code(app), describe_cause(get_failure_reason(app))) {
        (Some(exit_code), _) => format!("{message}, exit code {exit_code}"),
        (None, Some(cause)) if status == "FAILED" => format!("{message}: {cause}"),
        _ => message,
    }
}

/// YARN includes one of these strings for each application that fails after it was accepted.
fn mentions_attempt(diagnostics: &str) -> bool {
    diagnostics.contains("appattempt_") || diagnostics.contains("Failing the application")
}
