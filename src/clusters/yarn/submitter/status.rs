//! Converts the reports on a submitter's applications to an update on its job.

use prost::Message;
use url::Url;

use crate::{
    clusters::{
        runtime::{AssignedJob, truncate_diagnostics},
        yarn::{
            application::Application,
            driver_state::YarnDriverState,
            end_reason::get_failure_reason,
            pending_reason::{describe_pending_app, is_pending_message},
            queue_resolver::QueueResolver,
            rest::build_tracking_url,
            status::describe_failure,
        },
    },
    job::{Assignment, Job, JobUpdate, LaunchKind, Measurement, Outcome, StatusChange},
    pb::{EndReason, JobState},
    resources::{ResourceTime, Resources},
};

/// A job with more applications is accounted by its polled allocation, which bounds the size of its record.
const MAX_MEASURED_APPS: usize = 256;

pub struct FinalResult {
    pub outcome: Outcome,
    pub measurement: Measurement,
    pub diagnostics: String,
}

/// Whether `app`, which has the job's tag, is part of the job.
pub fn is_submitter_application(
    app: &Application,
    AssignedJob { job, assignment }: AssignedJob,
) -> bool {
    job.requirements.launch().is_submitter() && assignment.dispatched && app.user == job.user
}

/// Returns the update for the job's `apps`.
///
/// If all have finished and nothing has changed, there is none, because an update would count as a
/// report that the job is still running.
pub fn build_job_update(
    assigned: AssignedJob,
    apps: &[&Application],
    queue_resolver: &QueueResolver,
    manager_url: &Url,
) -> Option<JobUpdate> {
    let AssignedJob { job, assignment } = assigned;
    let latest_app = apps
        .iter()
        .max_by_key(|app| (app.is_unfinished(), app.started_time, &app.id))?;

    let driver_state = merge_driver_state(assignment, apps).encode_to_vec();
    if !latest_app.is_unfinished() && driver_state == assignment.driver_state {
        return None;
    }

    let status = match job.state() {
        JobState::Assigned | JobState::Submitted if latest_app.has_started() => {
            StatusChange::Running
        }
        _ => StatusChange::Unchanged,
    };
    let mut used = Resources::ZERO;
    for app in apps {
        if app.is_unfinished() {
            used += &app.compute_total_usage();
        }
    }

    // The job is running as soon as its command is, so only its message can show a pending application.
    let (mut message, mut diagnostics) = (String::new(), String::new());
    if latest_app.is_unfinished() && !latest_app.has_started() && assignment.stop_request.is_none()
    {
        message = describe_pending_app(latest_app);
        diagnostics = truncate_diagnostics(&latest_app.diagnostics);
    } else if is_pending_message(&assignment.message) {
        "running".clone_into(&mut message);
    }

    Some(JobUpdate {
        driver_state: Some(driver_state),
        external_id: latest_app.id.clone(),
        tracking_url: build_tracking_url(manager_url, &latest_app.id),
        log_url: latest_app.log_url.clone(),
        message: describe_wrong_queue(job, apps, queue_resolver).unwrap_or(message),
        diagnostics,
        used: Some(used),
        measurement: match latest_app.get_measured_usage() {
            Some(_) => Measurement::Allocation,
            None => Measurement::Absent,
        },
        ..assigned.build_update(status)
    })
}

fn describe_wrong_queue(
    job: &Job,
    apps: &[&Application],
    queue_resolver: &QueueResolver,
) -> Option<String> {
    let app = apps
        .iter()
        .find(|app| !queue_resolver.is_target_queue(&app.queue, &job.queue))?;

    let expected_queue = queue_resolver.to_target_queue(&job.queue).name;
    Some(format!(
        "{} was placed in the queue {}, and not in {expected_queue}",
        app.id, app.queue
    ))
}

/// Adds `apps` to the stored driver state, since YARN may evict one before the job finishes.
fn merge_driver_state(assignment: &Assignment, apps: &[&Application]) -> YarnDriverState {
    let mut state = YarnDriverState::from_assignment(assignment);

    // Version 0.1.0 stored an empty driver state if every application that it observed had succeeded. It
    // also stored `tracking_url`, which a lease holder cannot set, unlike `external_id`.
    if assignment.driver_state.is_empty() && !assignment.tracking_url.is_empty() {
        state.has_succeeded_app = true;
    }

    for app in apps {
        if !app.is_unfinished() {
            record_app_usage(&mut state, app);
        }
        state
            .unfinished_app_ids
            .retain(|application_id| *application_id != app.id);
        if app.is_unfinished() {
            state.unfinished_app_ids.push(app.id.clone());
        } else if app.final_status == "SUCCEEDED" {
            state.has_succeeded_app = true;
        } else if state.failure_diagnostics.is_empty() {
            state.failure_diagnostics =
                truncate_diagnostics(&format!("{}: {}", app.id, app.diagnostics));
            state.failure_message =
                format!("{} did not succeed: {}", app.id, describe_failure(app));
            state.set_failure_reason(get_failure_reason(app));
        }
    }

    state.unfinished_app_ids.sort();
    state
}

fn record_app_usage(state: &mut YarnDriverState, app: &Application) {
    let is_recorded = state.usage_by_app.contains_key(&app.id);
    match app.get_measured_usage() {
        Some(usage) if is_recorded || state.usage_by_app.len() < MAX_MEASURED_APPS => {
            state.usage_by_app.insert(app.id.clone(), usage);
        }
        _ => state.has_unmeasured_app |= !is_recorded,
    }
}

/// Returns the sum over a submitter's applications, if it had some and the usage of each is known.
fn sum_app_usage(state: &YarnDriverState) -> Measurement {
    if state.usage_by_app.is_empty()
        || state.has_unmeasured_app
        || !state.unfinished_app_ids.is_empty()
    {
        return Measurement::Absent;
    }
    let mut total = ResourceTime::default();
    for usage in state.usage_by_app.values() {
        total += usage;
    }
    Measurement::Total(total)
}

/// Returns the result of a job whose `apps` have all finished. It succeeds only if its command and
/// all its applications did. `foreign_apps` have its tag but another user, and never affect its state.
pub fn compute_final_result(
    AssignedJob { job, assignment }: AssignedJob,
    apps: &[&Application],
    foreign_apps: &[&Application],
) -> FinalResult {
    let state = merge_driver_state(assignment, apps);
    let mut outcome = match &assignment.command_outcome {
        Some(command_outcome) => command_outcome.clone(),
        None => Outcome::new(JobState::Lost, "its submitter never reported"),
    };
    let measurement = sum_app_usage(&state);
    let exit_code = outcome.exit_code;
    let failure_reason = state.failure_reason();
    let mut diagnostics = String::new();

    if outcome.state() == JobState::Succeeded {
        let requires_application = job.requirements.launch() == LaunchKind::YarnSubmitter;

        if !state.failure_diagnostics.is_empty() {
            let message = match state.failure_message.as_str() {
                "" => "an application did not succeed",
                message => message,
            };
            outcome = Outcome::new(JobState::Failed, message);
            diagnostics = state.failure_diagnostics;
        } else if let Some(application_id) = state.unfinished_app_ids.first() {
            let message =
                format!("the ResourceManager evicted {application_id} before its result was read");
            outcome = Outcome::new(JobState::Lost, message);
        } else if requires_application && !state.has_succeeded_app {
            outcome = Outcome::new(
                JobState::Failed,
                describe_missing_application(job, foreign_apps),
            );
        }
    }

    // A command such as `spark-submit` fails when its application does, and only YARN reports the cause.
    if outcome.state() == JobState::Failed
        && outcome.end_reason() == EndReason::Exited
        && failure_reason != EndReason::Unspecified
    {
        outcome.set_end_reason(failure_reason);
    }

    // This follows the checks above, since a command can exit with 0 after its application was killed.
    if outcome.state() != JobState::Succeeded
        && let Some(stop_request) = &assignment.stop_request
    {
        outcome = stop_request.to_outcome();
    }

    outcome.exit_code = exit_code;
    FinalResult {
        outcome,
        measurement,
        diagnostics,
    }
}

fn describe_missing_application(job: &Job, foreign_apps: &[&Application]) -> String {
    let message = format!(
        "the command succeeded, but YARN lists no application with the tag {} and the user {:?}",
        job.id().to_tag(),
        job.user
    );

    match foreign_apps.first() {
        Some(app) => format!(
            "{message}; {} has the tag but belongs to {:?}, so it is not part of the job and may still run",
            app.id, app.user
        ),
        None => message,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn job_without_driver_state_succeeds_only_if_the_driver_stored_a_tracking_url() {
        let mut job = Job::default();
        job.requirements.set_launch(LaunchKind::YarnSubmitter);

        for (tracking_url, expected_state) in [
            (
                "http://rm/cluster/app/application_1_0001",
                JobState::Succeeded,
            ),
            ("", JobState::Failed),
        ] {
            let assignment = Assignment {
                external_id: "application_1_0001".into(),
                tracking_url: tracking_url.into(),
                command_outcome: Some(Outcome::new(JobState::Succeeded, "exit code 0")),
                ..Assignment::default()
            };
            let assigned = AssignedJob {
                job: &job,
                assignment: &assignment,
            };

            let result = compute_final_result(assigned, &[], &[]);

            assert_eq!(result.outcome.state(), expected_state);
        }
    }
}
