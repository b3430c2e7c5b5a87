//! Assigns one admissible job to a cluster.

use std::sync::Arc;

use prost::Message;
use rand::RngExt;

use crate::{
    federation::sample_weighted,
    job::{Job, JobId, Transition},
    pb,
    scheduler::{
        context::SchedulerContext,
        decision::ClusterChoice,
        explain::build_base_decision,
        jobs::{JobTable, lifecycle::transition_job},
        limits::{CapacityBasis, QueueChecks, QuotaRequest, evaluate_queue_limits},
        pending::{JobSortKey, list_jobs_over_user_limit},
        routing,
        state::{ClusterIndex, SchedulingState},
    },
};

#[derive(Clone, Copy)]
pub struct ChosenCluster {
    pub cluster: ClusterIndex,
    /// The probability with which it was chosen.
    share: f64,
}

/// Chooses by the queue's policy among the clusters that admit the job. `None` if there is none.
pub fn choose_cluster(
    jobs: &JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
) -> Option<ChosenCluster> {
    let candidates = jobs.pending().find_candidates(&context.state, job_id)?;
    let request = jobs.pending().get_request(job_id);
    sample_cluster(context, &request, &candidates)
}

pub(super) fn sample_cluster(
    context: &mut SchedulerContext,
    request: &QuotaRequest,
    candidates: &[ClusterIndex],
) -> Option<ChosenCluster> {
    let offered = routing::compute_shares(&context.state, request, candidates);
    let chosen = sample_weighted(&offered.shares, context.rng.random())?;
    Some(ChosenCluster {
        cluster: offered.clusters[chosen],
        share: offered.shares[chosen],
    })
}

/// Also starts the starvation timers of `bypassed_ids`, and of the earlier jobs of the same user
/// that exceed the user limit after the assignment.
pub fn assign_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
    choice: ChosenCluster,
    bypassed_ids: &[JobId],
) {
    let Some(job) = jobs.pending().get_job(job_id).map(Arc::new) else {
        return;
    };
    jobs.pending_mut().record_assignment(job_id);
    let request = QuotaRequest::from_job(&job);
    let queue_checks = evaluate_queue_limits(&context.state, &request, CapacityBasis::Available);
    let plan = AssignmentPlan::new(&context.state, &request, queue_checks, choice);
    plan.apply_assignment(jobs, context, job.clone());

    let sort_key = JobSortKey::new(job.priority, job_id);
    let own_ids = list_jobs_over_user_limit(jobs.pending(), &context.state, &request, sort_key);
    let deadline = context.time.leader_uptime + context.state.config.backfill_window;
    let pending = jobs.pending_mut();
    for &bypassed_id in bypassed_ids.iter().chain(&own_ids) {
        if pending.starvation().get_deadline(bypassed_id).is_none() {
            pending.set_starvation_deadline(bypassed_id, deadline);
        }
    }
    pending.fire_starvation_timers(context.time.leader_uptime);
}

/// A job's cluster, with the decision that is stored with its assignment.
pub struct AssignmentPlan {
    cluster: String,
    decision: pb::Decision,
}

impl AssignmentPlan {
    pub(super) fn new(
        state: &SchedulingState,
        request: &QuotaRequest,
        queue_checks: QueueChecks,
        choice: ChosenCluster,
    ) -> Self {
        let cluster = state.clusters[choice.cluster].id().to_owned();

        let mut decision = build_base_decision(state, request, queue_checks, &[choice.cluster]);
        decision.clusters.push(ClusterChoice {
            cluster: cluster.clone(),
            share: Ok(choice.share),
        });
        Self {
            cluster,
            decision: decision.into(),
        }
    }

    /// `job` must be queued.
    pub fn apply_assignment(
        self,
        jobs: &mut JobTable,
        context: &mut SchedulerContext,
        job: Arc<Job>,
    ) {
        // The cursor of the assignment's event is unique, so it serves as its id.
        let assignment_id = context.change_log.counters().last_event_cursor + 1;
        let transition = Transition::Assign {
            cluster: self.cluster,
            assignment_id,
        };
        if let Some(assigned_job) = transition_job(jobs, context, job, transition, "") {
            let decision = self.decision.encode_to_vec();
            context.change_log.record_job(assigned_job).decision = Some(decision);
        }
    }
}
