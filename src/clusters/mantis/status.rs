//! Converts the master's view of a job to a job update.

use url::Url;

use super::{
    client::build_tracking_url,
    job_view::{MantisJobState, MantisJobView},
};
use crate::{
    clusters::runtime::AssignedJob,
    job::{JobUpdate, Outcome, StatusChange},
    pb::{EndReason, JobState},
};

/// Whether `view` describes this assignment. Mantis copies labels when it resubmits a job, so the
/// Mantis id takes precedence once it is known.
pub fn is_view_of(view: &MantisJobView, assigned: AssignedJob) -> bool {
    if assigned.assignment.external_id.is_empty() {
        view.find_tagged_job_id() == Some(assigned.job.id())
            && view.get_attempt_number() == assigned.job.get_attempt_number()
    } else {
        view.mantis_id() == assigned.assignment.external_id
    }
}

pub fn to_job_update(view: &MantisJobView, assigned: AssignedJob, master_url: &Url) -> JobUpdate {
    let message = match view.state() {
        // An empty message preserves that of a failed kill request.
        _ if assigned.assignment.stop_request.is_some() => "",
        MantisJobState::Accepted => {
            "Mantis has accepted the job, and its workers have not started yet"
        }
        MantisJobState::Launched => "Mantis has started every worker",
        _ => "",
    };
    let used = if view.is_finished() {
        None
    } else {
        Some(view.compute_usage())
    };

    JobUpdate {
        external_id: view.mantis_id().to_owned(),
        tracking_url: build_tracking_url(master_url, view.mantis_id()),
        message: message.to_owned(),
        used,
        ..assigned.build_update(to_status_change(view, assigned))
    }
}

fn to_status_change(view: &MantisJobView, assigned: AssignedJob) -> StatusChange {
    match (view.state(), assigned.job.state()) {
        (MantisJobState::Failed, _) => StatusChange::Finished(Outcome::new(
            JobState::Failed,
            "Mantis reports that the job failed",
        )),
        (MantisJobState::Completed, _) => match &assigned.assignment.stop_request {
            // A job that completed normally had finished before the stop request took effect.
            Some(stop_request) if get_completed_outcome(view).state() != JobState::Succeeded => {
                StatusChange::Finished(Outcome::new(JobState::Cancelled, &stop_request.reason))
            }
            _ => StatusChange::Finished(get_completed_outcome(view)),
        },
        (_, JobState::Lost) if !assigned.assignment.reappeared => StatusChange::Running,
        (MantisJobState::Launched, JobState::Assigned | JobState::Submitted) => {
            StatusChange::Running
        }
        (_, JobState::Assigned) => StatusChange::Submitted,
        _ => StatusChange::Unchanged,
    }
}

/// Returns the outcome of a job in the state `Completed`. Only its workers show whether it was killed.
fn get_completed_outcome(view: &MantisJobView) -> Outcome {
    let workers = view.list_workers();
    if workers.is_empty() {
        let message =
            "Mantis lists no workers for the ended job, so it may have finished or been killed";
        return Outcome::new(JobState::Lost, message);
    }
    let Some(killed_worker) = workers
        .iter()
        .find(|worker| !worker.has_completed_normally())
    else {
        return Outcome::new(JobState::Succeeded, "Mantis completed the job");
    };

    let limit_seconds = view.get_runtime_limit_seconds();
    let elapsed_seconds = match (view.submitted_at(), killed_worker.completed_at) {
        (Some(start_time_ms), Some(end_time_ms)) => {
            end_time_ms.saturating_sub(start_time_ms) / 1000
        }
        _ => 0,
    };
    let message = "the job was killed at the Mantis master";
    if limit_seconds > 0 && elapsed_seconds >= limit_seconds {
        let message = format!("{message} after its runtimeLimitSecs of {limit_seconds}");
        return Outcome::new_failure(EndReason::MaxRuntime, message);
    }
    Outcome::new_failure(EndReason::KilledOnCluster, message)
}
