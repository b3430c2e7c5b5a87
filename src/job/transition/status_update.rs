//! The transitions that a status update causes.

use super::{
    finish::{
        append_diagnostics, append_reason, finish_job, reject_job, requeue_job, truncate_text,
    },
    types::{EventText, TransitionContext, TransitionResult},
};
use crate::{
    job::{
        record::{Assignment, Job, Outcome},
        update::{JobUpdate, StatusChange},
    },
    pb::JobState,
};

pub(super) fn apply_status_update(
    previous: &Job,
    mut update: JobUpdate,
    context: TransitionContext,
) -> TransitionResult {
    if let Some(result) = find_no_op_result(previous, &update) {
        return result;
    }
    let mut job = previous.clone();
    let Some(assignment) = &mut job.assignment else {
        return TransitionResult::Ignored;
    };

    let status = std::mem::take(&mut update.status);
    let diagnostics = truncate_text(std::mem::take(&mut update.diagnostics));
    copy_fields(assignment, update, &diagnostics);
    if matches!(
        status,
        StatusChange::Dispatching | StatusChange::Submitted | StatusChange::Running
    ) {
        assignment.dispatched = true;
    }
    if status == StatusChange::Running && assignment.start_time_ms == 0 {
        assignment.start_time_ms = context.unix_time_ms;
    }

    let message = match status {
        StatusChange::Unchanged | StatusChange::Dispatching => None,
        StatusChange::Submitted => advance_state(&mut job, JobState::Submitted),
        StatusChange::Running => advance_state(&mut job, JobState::Running),
        StatusChange::Finished(outcome) => {
            return finish_with_reported_outcome(job, outcome, diagnostics, context);
        }
        // A lost job is never run again.
        StatusChange::Rejected(message) | StatusChange::Requeued(message)
            if job.state() == JobState::Lost =>
        {
            let outcome = Outcome {
                diagnostics,
                ..Outcome::new(JobState::Lost, message)
            };
            return finish_job(job, outcome, context);
        }
        StatusChange::Rejected(message) => {
            let cluster = job.cluster().to_owned();
            return reject_job(job, cluster, EventText::new(message, diagnostics), context);
        }
        StatusChange::Requeued(reason) => {
            let message = append_reason(&format!("requeued from {}", job.cluster()), &reason);
            return requeue_job(job, EventText::new(message, diagnostics), context);
        }
    };

    if job == *previous {
        return TransitionResult::Unchanged;
    }
    let event = message.map(|message| EventText::new(message, diagnostics));
    TransitionResult::Changed { job, event }
}

/// Returns the result of an update that cannot change `job`; `None` if it must be applied.
fn find_no_op_result(job: &Job, update: &JobUpdate) -> Option<TransitionResult> {
    let is_lost = job.state() == JobState::Lost;
    let is_current_assignment = job
        .assignment
        .as_ref()
        .is_some_and(|assignment| assignment.id == update.assignment_id);
    if !is_current_assignment || !(job.uses_quota() || is_lost) {
        return Some(TransitionResult::Ignored);
    }

    // This is the at-most-once guarantee: a driver sends a job only after this update is accepted.
    if update.status == StatusChange::Dispatching && (job.may_have_started() || is_lost) {
        return Some(TransitionResult::Ignored);
    }
    if job.uses_quota() {
        return None;
    }

    // The job is lost. Only a report that it is active, or has a known outcome, changes it.
    match &update.status {
        StatusChange::Submitted | StatusChange::Running => None,
        StatusChange::Finished(outcome) if outcome.state() != JobState::Lost => None,
        _ => Some(TransitionResult::Unchanged),
    }
}

fn copy_fields(assignment: &mut Assignment, update: JobUpdate, diagnostics: &str) {
    if assignment.lease_expired {
        assignment.lease_expired = false;
        assignment.message.clear();
    }
    // The two texts describe one update, so either of them replaces both.
    if !update.message.is_empty() || !diagnostics.is_empty() {
        assignment.message = truncate_text(update.message);
        diagnostics.clone_into(&mut assignment.diagnostics);
    }

    if !update.external_id.is_empty() {
        assignment.external_id = truncate_text(update.external_id);
    }
    if !update.tracking_url.is_empty() {
        assignment.tracking_url = truncate_text(update.tracking_url);
    }
    if !update.log_url.is_empty() {
        assignment.log_url = truncate_text(update.log_url);
    }
    if let Some(driver_state) = update.driver_state {
        assignment.driver_state = driver_state;
    }
    if let Some(used) = update.used {
        assignment.reported_usage = used;
    }
}

/// Advances the job to `reported_state`, or marks a lost job as reappeared. Returns the message
/// of the event if the job changed.
fn advance_state(job: &mut Job, reported_state: JobState) -> Option<String> {
    match (job.state(), reported_state) {
        (JobState::Lost, _) => {
            let assignment = job.assignment.as_mut()?;
            if assignment.reappeared {
                return None;
            }
            assignment.reappeared = true;
            Some(format!(
                "reappeared on {} after it was lost",
                assignment.cluster
            ))
        }
        (JobState::Assigned, JobState::Submitted) => {
            job.set_state(JobState::Submitted);
            Some(format!("accepted by {}", job.cluster()))
        }
        (JobState::Assigned | JobState::Submitted, JobState::Running) => {
            job.set_state(JobState::Running);
            Some(format!("started on {}", job.cluster()))
        }
        _ => None,
    }
}

/// A job that was being stopped finishes with the reason of the stop request, unless it succeeded
/// first or its result is unknown.
fn finish_with_reported_outcome(
    job: Job,
    reported: Outcome,
    mut diagnostics: String,
    context: TransitionContext,
) -> TransitionResult {
    append_diagnostics(&mut diagnostics, &reported.diagnostics);

    let outcome = match (job.get_stop_request(), reported.state()) {
        (Some(request), JobState::Cancelled | JobState::Failed) => Outcome {
            exit_code: reported.exit_code,
            ..request.to_outcome()
        },
        _ => reported,
    };
    finish_job(
        job,
        Outcome {
            diagnostics,
            ..outcome
        },
        context,
    )
}
