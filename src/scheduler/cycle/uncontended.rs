//! Detects a new job that competes with no other, and so needs no entry in the pending index.
//! Entry point: [`plan_uncontended_assignment`].

use super::assign::{AssignmentPlan, sample_cluster};
use crate::{
    job::Job,
    resources::Resources,
    scheduler::{
        context::SchedulerContext,
        jobs::JobTable,
        limits::{CapacityBasis, QuotaRequest, evaluate_queue_limits, select_blocking_limit},
        routing,
        state::SchedulingState,
    },
};

/// Plans the assignment of a job that is not in `jobs` yet, if no job is pending, every limit admits
/// the job, and no later job of its batch could be entitled to its capacity.
pub fn plan_uncontended_assignment(
    jobs: &JobTable,
    context: &mut SchedulerContext,
    job: &Job,
) -> Option<AssignmentPlan> {
    let state = &context.state;
    if !jobs.pending().is_empty() || job.is_gated() || !is_within_minimum_share(state, job) {
        return None;
    }

    let request = QuotaRequest::from_job(job);
    let candidates = routing::find_candidates(state, &job.queue, &job.requirements).ok()?;
    let basis = CapacityBasis::Available;
    let queue_checks = evaluate_queue_limits(state, &request, basis);
    if select_blocking_limit(state, &request, &queue_checks, &candidates, basis).is_some() {
        return None;
    }

    let choice = sample_cluster(context, &request, &candidates)?;
    Some(AssignmentPlan::new(
        &context.state,
        &request,
        queue_checks,
        choice,
    ))
}

/// Whether, with the job, its leaf is within its guarantee, and its user is within the part of that
/// guarantee which `minimum-user-limit-percent` guarantees for any number of users.
fn is_within_minimum_share(state: &SchedulingState, job: &Job) -> bool {
    let Some(leaf) = state.queues.find_leaf(&job.queue) else {
        return false;
    };
    if leaf.queue.has_fair_ordering {
        return false;
    }

    let queue_usage = state.usage.get_queue(&job.queue);
    let user_usage = queue_usage.get_user(&job.user);
    let user_weight = leaf.queue.get_user_weight(&job.user).min(1.0);
    let max_user_share = f64::from(leaf.queue.user_limit_percent() * user_weight) / 100.0;

    job.requirements.iter_partition_requests().all(|part| {
        let guarantee = &leaf.capacities.get_capacity(leaf.queue, part.partition).min;
        let compute_share = |used: &Resources| {
            let total_used = used + part.total_request;
            let calculator = state.get_calculator();
            calculator.compute_dominant_share(&total_used, guarantee)
        };

        guarantee.memory_mb > 0
            && compute_share(queue_usage.get_used(part.partition)) <= 1.0
            && compute_share(user_usage.get_used(part.partition)) <= max_user_share
    })
}
