//! Runs the job state machine and stores its results. Entry point: [`transition_job`].

use std::sync::Arc;

use super::table::JobTable;
use crate::{
    error::{Error, Result},
    job::{
        ClusterLookup, Job, JobId, JobUpdate, Measurement, Outcome, StopRequest, Transition,
        TransitionContext, TransitionResult, append_reason, apply_transition, update_meter,
    },
    pb::{EndReason, JobState},
    scheduler::{accounting::UsageKey, context::SchedulerContext, routing, state::SchedulingState},
};

impl ClusterLookup for SchedulingState {
    fn has_compatible_cluster(&self, job: &Job) -> bool {
        routing::has_compatible_cluster(self, job)
    }

    fn tracks_submitted_apps(&self, cluster: &str) -> bool {
        self.clusters
            .get(cluster)
            .is_some_and(|cluster| cluster.capabilities().tracks_submitted_apps)
    }
}

/// Applies `transition` to `job`, which must be its latest record. `actor` is empty for the gateway
/// itself. Returns the resulting job, or `None` if the transition was ignored.
pub fn transition_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: Arc<Job>,
    transition: Transition,
    actor: &str,
) -> Option<Arc<Job>> {
    let is_report = matches!(
        transition,
        Transition::DriverUpdate(_) | Transition::LeaseReport(_) | Transition::GrantLease { .. }
    );
    let measurement = match &transition {
        Transition::DriverUpdate(update) => update.measurement.clone(),
        _ => Measurement::Absent,
    };
    let transition_context = TransitionContext {
        unix_time_ms: context.time.unix_time_ms,
        clusters: &context.state,
    };
    let result = apply_transition(&job, transition, transition_context);
    if is_report && result != TransitionResult::Ignored {
        jobs.record_report(job.id(), context.time.leader_uptime);
    }

    match result {
        TransitionResult::Ignored => None,
        TransitionResult::Unchanged => Some(job),
        TransitionResult::Changed {
            job: mut new_job,
            event,
        } => {
            let ended_attempt = event.as_ref().and_then(|text| text.ended_attempt.as_ref());
            let end_reason = ended_attempt.map(|attempt| attempt.end_reason);
            account_transition(context, &job, &mut new_job, &measurement, end_reason);

            if job.is_unfinished() && !new_job.is_unfinished() && new_job.state() == JobState::Lost
            {
                context.change_log.record_lost_job(job.id());
            }
            if job.needs_application_request() && !new_job.needs_application_request() {
                context.change_log.delete_application_request(job.id());
            }
            if new_job.state != job.state {
                context
                    .change_log
                    .record_state_change(job.state(), new_job.state());
            }
            Some(jobs.update_job(new_job, event, actor, context).job.clone())
        }
    }
}

fn account_transition(
    context: &mut SchedulerContext,
    old_job: &Job,
    new_job: &mut Job,
    measurement: &Measurement,
    end_reason: Option<EndReason>,
) {
    let window = context.usage_recorder.get_window(context.time);
    if let Some(interval) = update_meter(old_job, new_job, measurement, end_reason, window) {
        context
            .change_log
            .record_usage(UsageKey::from_job(old_job), interval);
    }
}

/// A cluster may revise its measurement of an attempt after it has reported the result.
fn correct_finished_usage(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: &Job,
    update: &JobUpdate,
) {
    let is_last_attempt = job
        .assignment
        .as_ref()
        .is_some_and(|assignment| assignment.id == update.assignment_id);
    let has_result = !job.is_unfinished() && job.state() != JobState::Lost;

    if is_last_attempt && has_result && matches!(update.measurement, Measurement::Total(_)) {
        let mut new_job = job.clone();
        account_transition(context, job, &mut new_job, &update.measurement, None);
        if new_job != *job {
            jobs.update_job(new_job, None, "", context);
        }
    }
}

pub fn cancel_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: Arc<Job>,
    reason: &str,
    actor: &str,
) {
    let request = StopRequest::new(EndReason::Cancelled, append_reason("cancelled", reason));
    transition_job(jobs, context, job, Transition::Stop(request), actor);
}

pub fn declare_lost(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
    reason: &str,
    actor: &str,
) -> Result<()> {
    let Some(job) = jobs.active().get(job_id).cloned() else {
        let message = format!(
            "job {job_id} is not on a cluster, so it cannot be lost; a pending job can be cancelled"
        );
        return Err(Error::precondition("JOB_NOT_ON_CLUSTER", message));
    };

    let outcome = Outcome::new(JobState::Lost, append_reason("declared lost", reason));
    transition_job(jobs, context, job, Transition::Finish(outcome), actor);
    Ok(())
}

pub fn clear_restore_hold(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
    reason: &str,
    actor: &str,
) -> Result<()> {
    let transition = Transition::ClearRestoreHold {
        message: append_reason("confirmed not to have run", reason),
    };
    let job = jobs.find_job(job_id, context);

    match job.and_then(|job| transition_job(jobs, context, job, transition, actor)) {
        Some(_) => Ok(()),
        None => {
            let message =
                format!("job {job_id} has no restore hold, so confirm_not_run does not apply");
            Err(Error::precondition("JOB_NOT_RESTORED", message))
        }
    }
}

pub fn apply_driver_update(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    mut update: JobUpdate,
    stored_job: Option<Arc<Job>>,
) -> Option<Arc<Job>> {
    let job = jobs.find_job(update.job_id, context).or(stored_job)?;
    correct_finished_usage(jobs, context, &job, &update);

    let assignment_id = job.assignment.as_ref().map(|assignment| assignment.id);
    if let Some(output) = update.output.take()
        && assignment_id == Some(update.assignment_id)
        && job.may_still_run()
    {
        context.change_log.record_output(&job, output);
    }
    transition_job(jobs, context, job, Transition::DriverUpdate(update), "")
}
