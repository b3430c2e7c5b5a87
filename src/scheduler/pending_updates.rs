//! Changes to a job that is still pending: its priority, queue, cluster and resources.

use std::sync::Arc;

use super::{
    admission::Admission,
    auto_created_queues::apply_auto_created_queues,
    context::SchedulerContext,
    jobs::{JobTable, lifecycle::transition_job},
    validation::validate_for_queue,
};
use crate::{
    error::{Error, Result, truncate_for_message},
    job::{
        Job, JobId, JobRequirements, Outcome, ParsedSubmission, Transition, append_reason,
        to_pending_job,
    },
    pb::{self, EndReason},
};

pub struct PendingJobUpdate<'a> {
    pub priority: Option<i32>,
    pub queue_move: Option<QueueMove<'a>>,
    /// The job's definition with a new `cluster`, which is empty to unpin the job.
    pub cluster_pin: Option<&'a pb::JobDefinition>,
    /// For the job's history.
    pub reason: &'a str,
}

/// The inputs for admitting a job again.
pub struct QueueMove<'a> {
    /// The job's definition, with the new queue in it.
    pub definition: &'a pb::JobDefinition,
    /// The groups of the job's user.
    pub groups: &'a [String],
}

/// With a `cluster_pin`, the job may also be assigned and not dispatched. It is then requeued.
pub fn update_pending_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
    update: &PendingJobUpdate,
    actor: &str,
) -> Result<()> {
    let mut job = get_changeable_job(jobs, job_id, update)?;
    let mut descriptions = Vec::new();

    if let Some(definition) = update.cluster_pin {
        check_cluster_exists(context, &definition.cluster)?;
        // A move validates the definition in the new queue instead.
        if update.queue_move.is_none() {
            check_definition(context, definition, &job.queue)?;
        }
        descriptions.push(pin_job(&mut job, &definition.cluster));
    }
    if let Some(queue_move) = &update.queue_move {
        let old_queue = job.queue.clone();
        move_job(jobs, context, &mut job, queue_move)?;
        descriptions.push(format!("moved from {old_queue} to {}", job.queue));
        // Its preemption was based on the old queue's guarantee.
        job.preemption = None;
    }
    if let Some(priority) = update.priority {
        descriptions.push(format!(
            "priority changed from {} to {priority}",
            job.priority
        ));
        job.priority = priority;
    }

    let message = append_reason(&descriptions.join(" and "), update.reason);
    jobs.update_job(job, Some(message.into()), actor, context);
    Ok(())
}

/// Returns the job as a pending one, without changing the table.
fn get_changeable_job(jobs: &JobTable, job_id: JobId, update: &PendingJobUpdate) -> Result<Job> {
    if let Some(job) = jobs.pending().get_job(job_id) {
        return Ok(job);
    }

    let message = if update.cluster_pin.is_none() {
        format!("job {job_id} is no longer QUEUED, so its priority and queue cannot be changed")
    } else if let Some(job) = jobs
        .active()
        .get(job_id)
        .and_then(|job| to_pending_job(job))
    {
        return Ok(job);
    } else {
        format!(
            "job {job_id} has been dispatched or has finished, so its cluster cannot be changed"
        )
    };
    Err(Error::precondition("JOB_NOT_WAITING", message))
}

fn check_cluster_exists(context: &SchedulerContext, cluster: &str) -> Result<()> {
    if cluster.is_empty() || context.state.clusters.get(cluster).is_some() {
        return Ok(());
    }
    let message = format!("there is no cluster {:?}", truncate_for_message(cluster));
    Err(Error::invalid("cluster", "UNKNOWN_CLUSTER", message))
}

/// Fails unless a submission of `definition` would be valid in `queue`.
fn check_definition(
    context: &SchedulerContext,
    definition: &pb::JobDefinition,
    queue: &str,
) -> Result<()> {
    let mut violations = Vec::new();
    validate_enforced(context, definition, queue, &mut violations);
    if violations.is_empty() {
        Ok(())
    } else {
        Err(Error::Invalid(violations))
    }
}

/// Like [`validate_for_queue`], but an infeasible job is a violation where limits are enforced.
fn validate_enforced(
    context: &SchedulerContext,
    definition: &pb::JobDefinition,
    queue: &str,
    violations: &mut Vec<pb::Violation>,
) -> JobRequirements {
    let validation = validate_for_queue(&context.state, definition, queue, violations);
    if let Some(infeasibility) = validation.infeasibility
        && !context.state.is_observed(queue)
    {
        violations.push(infeasibility.violation);
    }
    validation.requirements
}

/// An empty `cluster` unpins the job. Returns the description of the change.
fn pin_job(job: &mut Job, cluster: &str) -> String {
    cluster.clone_into(&mut job.requirements.pinned_cluster);
    // A job that is pinned to a cluster which has rejected it would never be assigned.
    job.requirements.rejected_by.retain(|id| id != cluster);

    if cluster.is_empty() {
        "unpinned".to_owned()
    } else {
        format!("pinned to {cluster}")
    }
}

fn move_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: &mut Job,
    queue_move: &QueueMove,
) -> Result<()> {
    let admission = Admission::evaluate(
        &context.state,
        queue_move.definition,
        queue_move.groups,
        Vec::new(),
    );
    admission.check_valid()?;
    if admission.get_queue() != job.queue && !context.state.is_observed(admission.get_queue()) {
        admission.check_move()?;
    }

    let admitted = admission.into_admitted()?;
    if let Some(queues) = admitted.new_queues {
        apply_auto_created_queues(jobs, context, queues);
    }
    job.queue = admitted.queue.to_string();
    job.requirements = admitted.requirements;
    Ok(())
}

/// Resolves a job's resources from the stages that `cluster` has for it. An `Err` is that
/// cluster's rejection, as diagnostics. Returns the definition to store, if the stages were accepted.
pub fn resolve_job_resources(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
    cluster: &str,
    resolution: Result<ParsedSubmission, String>,
) -> Option<pb::JobDefinition> {
    let mut job = jobs
        .pending()
        .get_job(job_id)
        .filter(|job| job.requirements.total_request.is_zero())?;
    let ParsedSubmission {
        definition,
        mut violations,
        ..
    } = match resolution {
        Ok(parsed) => parsed,
        Err(diagnostics) => {
            let transition = Transition::Reject {
                cluster: cluster.to_owned(),
                diagnostics,
            };
            transition_job(jobs, context, Arc::new(job), transition, "");
            return None;
        }
    };

    if let Some(definition) = definition {
        let resolved = validate_enforced(context, &definition, &job.queue, &mut violations);
        if violations.is_empty() && !resolved.total_request.is_zero() {
            let message = format!(
                "resources resolved to {} from its job cluster on {cluster}",
                resolved.total_request
            );
            job.requirements.total_request = resolved.total_request;
            job.requirements.last_container = resolved.last_container;
            jobs.update_job(job, Some(message.into()), "", context);
            return Some(definition);
        }
    }

    let message = format!("the resources of its job cluster on {cluster} are invalid");
    // A violation may quote the cluster's JSON, so it is private.
    let outcome = Outcome {
        diagnostics: Error::Invalid(violations).to_string(),
        ..Outcome::new_failure(EndReason::StartFailed, message)
    };
    transition_job(
        jobs,
        context,
        Arc::new(job),
        Transition::Finish(outcome),
        "",
    );
    None
}
