//! Decides whether a transition is valid for a job's state, and applies it.

use super::{
    finish::{finish_job, reject_job, requeue_job},
    lease_report::apply_lease_report,
    retry::end_retry_delay,
    status_update::apply_status_update,
    types::{EventText, Transition, TransitionContext, TransitionResult},
};
use crate::{
    job::record::{Assignment, Job, StopRequest},
    pb::JobState,
};

pub fn apply_transition(
    job: &Job,
    transition: Transition,
    context: TransitionContext,
) -> TransitionResult {
    let is_pending = job.state() == JobState::Queued;
    let is_undispatched = job.is_undispatched();

    match transition {
        Transition::Assign {
            cluster,
            assignment_id,
        } if is_pending => assign_job(job.clone(), cluster, assignment_id, context),
        Transition::GrantLease { token, request_id } if is_undispatched => {
            grant_lease(job.clone(), token, request_id)
        }
        Transition::ExpireLease { message } if job.uses_quota() => {
            expire_lease(job.clone(), message)
        }
        Transition::DriverUpdate(update) => apply_status_update(job, update, context),
        Transition::LeaseReport(update) => apply_lease_report(job, update, context),
        Transition::Stop(request) if job.may_still_run() => {
            request_stop(job.clone(), request, context)
        }
        Transition::Finish(outcome) if job.is_unfinished() => {
            finish_job(job.clone(), outcome, context)
        }
        Transition::Requeue { message } if is_undispatched => {
            requeue_job(job.clone(), message.into(), context)
        }
        Transition::Reject {
            cluster,
            diagnostics,
        } if is_pending => {
            let rejection = EventText::new(String::new(), diagnostics);
            reject_job(job.clone(), cluster, rejection, context)
        }
        Transition::ClearRestoreHold { message } if job.awaits_confirmation() => {
            let job = Job {
                restore_hold: false,
                ..job.clone()
            };
            requeue_job(job, message.into(), context)
        }
        Transition::EndRetryDelay if is_pending && job.get_retry_time_ms().is_some() => {
            end_retry_delay(job.clone())
        }
        _ => TransitionResult::Ignored,
    }
}

/// Returns `job` without its assignment, for a change after which it is routed again; `None` unless
/// it is assigned and not dispatched.
pub fn to_pending_job(job: &Job) -> Option<Job> {
    job.is_undispatched().then(|| Job {
        state: JobState::Queued.into(),
        assignment: None,
        ..job.clone()
    })
}

fn assign_job(
    mut job: Job,
    cluster: String,
    assignment_id: i64,
    context: TransitionContext,
) -> TransitionResult {
    let message = format!("assigned to {cluster}");
    let assignment = Assignment {
        cluster,
        id: assignment_id,
        assign_time_ms: context.unix_time_ms,
        ..Assignment::default()
    };

    job.set_state(JobState::Assigned);
    job.assignment = Some(Box::new(assignment));
    job.preemption = None;
    TransitionResult::with_event(job, message)
}

fn grant_lease(mut job: Job, token: String, request_id: String) -> TransitionResult {
    let Some(assignment) = &mut job.assignment else {
        return TransitionResult::Ignored;
    };
    assignment.dispatched = true;
    assignment.lease_token = token;
    assignment.lease_request_id = request_id;

    job.set_state(JobState::Submitted);
    TransitionResult::with_event(job, "leased".to_owned())
}

fn expire_lease(mut job: Job, message: String) -> TransitionResult {
    let Some(assignment) = &mut job.assignment else {
        return TransitionResult::Ignored;
    };
    assignment.message.clone_from(&message);
    assignment.lease_resumed = false;
    assignment.lease_expired = true;

    TransitionResult::with_event(job, message)
}

/// A job that a cluster may have only records the request, and a lost one retains it in case it
/// reappears. The first request takes precedence, except that a cancellation replaces a failure which
/// could be retried.
fn request_stop(
    mut job: Job,
    request: StopRequest,
    context: TransitionContext,
) -> TransitionResult {
    let may_have_started = job.may_have_started();
    let is_unfinished = job.is_unfinished();
    let assignment = match &mut job.assignment {
        Some(assignment) if may_have_started => assignment,
        _ => return finish_job(job, request.to_outcome(), context),
    };
    if let Some(first_request) = &assignment.stop_request {
        let prevents_retry = job.retry.is_some() && first_request.is_failure && !request.is_failure;
        if !prevents_retry {
            return TransitionResult::Unchanged;
        }
    }

    let message = match &mut job.outcome {
        Some(lost_outcome) if !is_unfinished => {
            let message = format!("{}; it will be stopped if it reappears", request.reason);
            lost_outcome.message += &format!("; {message}");
            message
        }
        _ => format!("{}; stopping it on {}", request.reason, assignment.cluster),
    };
    assignment.stop_request = Some(request);
    TransitionResult::with_event(job, message)
}
