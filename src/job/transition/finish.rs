//! The transitions that end an assignment: the job finishes, or becomes pending again.

use super::{
    retry::{retry_job, should_retry},
    types::{EndedAttempt, EventText, TransitionContext, TransitionResult},
};
use crate::{
    job::record::{Job, Outcome},
    pb::{EndReason, JobState},
};

const MAX_TEXT_BYTES: usize = 4096;

/// Returns `message`, followed by `reason` if that is not empty.
pub fn append_reason(message: &str, reason: &str) -> String {
    if reason.is_empty() {
        message.to_owned()
    } else {
        format!("{message}: {reason}")
    }
}

pub(super) fn truncate_text(mut text: String) -> String {
    text.truncate(text.floor_char_boundary(MAX_TEXT_BYTES));
    text
}

/// Appends `text` to `diagnostics` on a new line, unless `diagnostics` contains it already.
pub(super) fn append_diagnostics(diagnostics: &mut String, text: &str) {
    if diagnostics.contains(text) {
        return;
    }
    if !diagnostics.is_empty() {
        diagnostics.push('\n');
    }
    diagnostics.push_str(text);
}

/// Ends the current attempt. The job finishes too, unless its retry policy allows another attempt.
pub(super) fn finish_job(
    mut job: Job,
    mut outcome: Outcome,
    context: TransitionContext,
) -> TransitionResult {
    if let Some(assignment) = &mut job.assignment {
        assignment.reappeared = false;
        assignment.lease_resumed = false;
        if let Some(command_outcome) = &assignment.command_outcome {
            merge_command_outcome(&mut outcome, command_outcome);
        }
    }
    job.preemption = None;
    outcome.end_time_ms = context.unix_time_ms;
    outcome.message = truncate_text(outcome.message);
    outcome.diagnostics = truncate_text(outcome.diagnostics);

    let event = EventText {
        message: outcome.message.clone(),
        diagnostics: outcome.diagnostics.clone(),
        ended_attempt: Some(EndedAttempt {
            number: job.get_attempt_number(),
            end_reason: outcome.end_reason(),
            exit_code: outcome.exit_code,
            cluster: job.cluster().to_owned(),
            log_url: job.get_log_url().to_owned(),
        }),
    };
    if should_retry(&job, &outcome) {
        return retry_job(job, event, context);
    }

    // Only a lost job can be leased again, and every finished job stores its assignment.
    if let Some(assignment) = &mut job.assignment
        && outcome.state() != JobState::Lost
    {
        assignment.lease_request_id.clear();
    }

    job.state = outcome.state;
    job.outcome = Some(Box::new(outcome));
    TransitionResult::with_event(job, event)
}

/// Merges into `outcome` the outcome of the job's submitter command, which finished earlier.
fn merge_command_outcome(outcome: &mut Outcome, command_outcome: &Outcome) {
    append_diagnostics(&mut outcome.diagnostics, &command_outcome.diagnostics);
    if outcome.state() != JobState::Lost {
        return;
    }

    outcome.message += &format!("; its command had finished ({})", command_outcome.message);
    // The exit code 0 of a command that was stopped would be interpreted as a success.
    let has_succeeded = command_outcome.state() == JobState::Succeeded;
    outcome.exit_code = command_outcome
        .exit_code
        .filter(|code| *code != 0 || has_succeeded);
}

/// For a job that certainly never ran. If a stop was requested, the job finishes instead.
/// The assignment is dropped, so only the event retains the diagnostics.
pub(super) fn requeue_job(
    mut job: Job,
    event: EventText,
    context: TransitionContext,
) -> TransitionResult {
    if let Some(request) = job.get_stop_request() {
        let outcome = Outcome {
            diagnostics: event.diagnostics,
            ..request.to_outcome()
        };
        return finish_job(job, outcome, context);
    }

    job.set_state(JobState::Queued);
    job.assignment = None;
    let event = EventText::new(
        truncate_text(event.message),
        truncate_text(event.diagnostics),
    );
    TransitionResult::with_event(job, event)
}

/// Excludes `cluster` for this job, which fails if no other cluster could run it.
pub(super) fn reject_job(
    mut job: Job,
    cluster: String,
    rejection: EventText,
    context: TransitionContext,
) -> TransitionResult {
    let message = append_reason(&format!("{cluster} rejected the job"), &rejection.message);
    let diagnostics = rejection.diagnostics;
    job.requirements.rejected_by.push(cluster);

    if job.get_stop_request().is_some() || context.clusters.has_compatible_cluster(&job) {
        return requeue_job(job, EventText::new(message, diagnostics), context);
    }
    let outcome = Outcome {
        diagnostics,
        ..Outcome::new_failure(EndReason::RejectedByCluster, message)
    };
    finish_job(job, outcome, context)
}
