//! The transitions between two attempts of a job.
//!
//! An attempt is retried only where the job would otherwise become `FAILED`, which requires that its
//! cluster has certainly stopped it. So no attempt starts while an earlier one may run.

use super::types::{EventText, TransitionContext, TransitionResult};
use crate::{
    job::record::{Job, Outcome},
    pb::JobState,
};

/// Whether `job` is retried instead of finishing with `outcome`.
pub(super) fn should_retry(job: &Job, outcome: &Outcome) -> bool {
    let Some(retry) = &job.retry else {
        return false;
    };
    let is_cancelled = job
        .get_stop_request()
        .is_some_and(|request| !request.is_failure);

    // A lost job has been reported as finished, so its late result is final too.
    outcome.state() == JobState::Failed
        && job.state() != JobState::Lost
        && !is_cancelled
        && retry.allows_retry(outcome.end_reason())
}

/// Makes `job` pending as its next attempt. `event` describes the end of the previous one.
///
/// A restore hold remains, because the commits that were lost may have started the next attempt.
pub(super) fn retry_job(
    mut job: Job,
    mut event: EventText,
    context: TransitionContext,
) -> TransitionResult {
    let Some(retry) = &mut job.retry else {
        return TransitionResult::Ignored;
    };
    event.message = format!(
        "attempt {} of {} failed, and is retried: {}",
        retry.get_attempt_number(),
        retry.max_attempts(),
        event.message
    );

    let lease_token = job
        .assignment
        .take()
        .map_or_default(|assignment| assignment.lease_token);
    job.wait_deadline_ms = retry.start_next_attempt(lease_token, context.unix_time_ms);
    job.requirements.rejected_by.clear();
    job.set_state(JobState::Queued);
    TransitionResult::with_event(job, event)
}

pub(super) fn end_retry_delay(mut job: Job) -> TransitionResult {
    if let Some(retry) = &mut job.retry {
        retry.end_delay();
    }
    TransitionResult::Changed { job, event: None }
}
