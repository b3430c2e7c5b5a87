//! Enforces the deadlines that callers set, and the liveness timeouts of active jobs.

use std::time::Duration;

use humantime::format_duration;

use super::{lifecycle::transition_job, liveness::TimeoutKind, table::JobTable};
use crate::{
    job::{Outcome, StopRequest, Transition},
    pb::{EndReason, JobState},
    scheduler::{context::SchedulerContext, explain},
};

/// Stops the jobs whose `max_wait` or `max_runtime` has ended, and ends the retry delays that are due.
pub fn enforce_deadlines(jobs: &mut JobTable, context: &mut SchedulerContext) {
    let due_jobs: Vec<_> = jobs
        .iter_past_deadline(context.time.unix_time_ms)
        .take(context.state.config.budgets.timeouts)
        .filter_map(|job_id| jobs.find_job(job_id, context))
        .collect();

    for job in due_jobs {
        let transition = if job.assignment.is_some() {
            let max_runtime = format_duration(Duration::from_millis(job.max_runtime_ms as u64));
            let reason = format!("it ran longer than its max_runtime of {max_runtime}");
            Transition::Stop(StopRequest::new(EndReason::MaxRuntime, reason))
        } else if job.get_retry_time_ms().is_some() {
            Transition::EndRetryDelay
        } else {
            let pending_reason = explain::get_pending_reason(&context.state, &job);
            let reason = format!("it was not assigned within its max_wait: {pending_reason}");
            Transition::Stop(StopRequest::new(EndReason::MaxWait, reason))
        };
        transition_job(jobs, context, job, transition, "");
    }
}

/// Handles the active jobs that have had no status report for their timeout.
pub fn enforce_liveness_timeouts(jobs: &mut JobTable, context: &mut SchedulerContext) {
    for (job, timeout) in jobs.take_timed_out_jobs(context.state.config.budgets.timeouts, context) {
        let duration = format_duration(timeout.duration);
        let transition = match timeout.kind {
            TimeoutKind::Claim => {
                let message = format!(
                    "its submitter did not acquire the lease within {duration}; it never ran"
                );
                Transition::Finish(Outcome::new_failure(EndReason::StartFailed, message))
            }
            TimeoutKind::Lost => {
                let message = format!("there has been no status report for {duration}");
                Transition::Finish(Outcome::new(JobState::Lost, message))
            }
            TimeoutKind::Lease => {
                let lost_timeout = format_duration(context.state.config.lost_timeout);
                let message = format!(
                    "its lease has not been renewed for {duration}; it still uses quota, and is marked lost after \
                     {lost_timeout} without a report"
                );
                Transition::ExpireLease { message }
            }
        };
        transition_job(jobs, context, job, transition, "");
    }
}
