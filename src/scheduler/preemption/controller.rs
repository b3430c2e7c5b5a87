//! Starts preemptions, and ends those whose job would no longer be admissible.

use std::sync::Arc;

use super::{
    guarantee::is_within_guarantee,
    plan::{Planner, PreemptionPlan, may_preempt},
    projection::{Projection, StopTimes},
};
use crate::{
    job::{Job, JobId, Preemption, StopRequest, Transition},
    pb::EndReason,
    scheduler::{
        context::SchedulerContext,
        jobs::{JobTable, lifecycle::transition_job},
        limits::QuotaRequest,
        pending::{GuaranteedJobSearch, list_leaves_below_guarantee, refresh_entries},
        state::{PartitionAmounts, SchedulingState},
    },
};

/// The jobs that may wait for their victims concurrently. Every check of capacity reads their
/// reservations.
const MAX_PREEMPTORS: usize = 64;
/// The jobs of one leaf for which one tick may find no plan. Each excludes all jobs that are as large.
const MAX_FAILURES_PER_LEAF: usize = 16;
/// The steps that a search of the pending index counts as.
const SEARCH_STEP_COUNT: usize = 50;
const MAX_VICTIMS_IN_MESSAGE: usize = 10;

#[derive(Default)]
pub struct PreemptionController {
    stop_times: StopTimes,
    /// The number of leaves that the previous ticks have processed since one last reached the end of
    /// the list.
    processed_leaf_count: usize,
}

/// The work of one tick.
struct PreemptionPass<'a> {
    jobs: &'a mut JobTable,
    context: &'a mut SchedulerContext,
    stop_times: &'a StopTimes,
    /// Built when it is first needed.
    projection: Option<Projection>,
    step_count: usize,
    has_changes: bool,
}

impl PreemptionController {
    /// Returns whether a preemption has started or ended, so that a job may have become admissible.
    pub fn run_pass(&mut self, jobs: &mut JobTable, context: &mut SchedulerContext) -> bool {
        let is_enabled = context.state.queues.config().has_preemptible_queues();
        let has_preemptors = context.state.reservations.has_preemptions();
        if !is_enabled && !has_preemptors {
            return false;
        }

        let mut pass = PreemptionPass {
            jobs,
            context,
            stop_times: &self.stop_times,
            projection: None,
            step_count: 0,
            has_changes: false,
        };
        if has_preemptors {
            pass.end_obsolete_preemptions();
        }
        if is_enabled {
            self.processed_leaf_count = pass.process_leaves(self.processed_leaf_count);
        }

        let has_changes = pass.has_changes;
        if let Some(projection) = pass.projection {
            self.stop_times = projection.into_stop_times();
        }
        has_changes
    }

    /// The jobs that are stopping for the pending `job`, or else those that it would preempt now.
    pub fn list_victims(
        &self,
        jobs: &JobTable,
        context: &SchedulerContext,
        job: &Job,
    ) -> Vec<Arc<Job>> {
        if let Some(preemption) = &job.preemption {
            let victim_ids = preemption.victim_ids.iter();
            let victims = victim_ids.filter_map(|id| jobs.active().get(JobId(*id)));
            let stopping_victims = victims.filter(|victim| victim.get_stop_request().is_some());
            return stopping_victims.cloned().collect();
        }

        let state = &context.state;
        let request = QuotaRequest::from_job(job);
        if state.queues.config().has_preemptible_queues()
            && let Some(candidates) = jobs.pending().find_candidates(state, job.id())
            && may_preempt(state, &request, &candidates)
        {
            let (projection, _) = project_preemptors(jobs, context, &self.stop_times);
            let plan = Planner::new(state, &projection, request).plan_preemption(&candidates);
            return plan.map_or_default(|plan| plan.victims);
        }
        Vec::new()
    }
}

impl PreemptionPass<'_> {
    fn end_obsolete_preemptions(&mut self) {
        let (projection, obsolete_jobs) =
            project_preemptors(self.jobs, self.context, self.stop_times);
        self.projection = Some(projection);

        for mut job in obsolete_jobs {
            let cluster = job.preemption.take().map_or_default(|ended| ended.cluster);
            let message = format!(
                "its reservation on {cluster} has ended, because it would not be admissible there even after the \
                 stopping jobs have stopped"
            );
            self.jobs
                .update_job(job, Some(message.into()), "", self.context);
            self.has_changes = true;
        }
    }

    /// Processes the leaves that are below their guarantee, after the first `skipped_count`. Returns the number
    /// to skip in the next pass, so that leaves without a plan cannot use every pass's budget.
    fn process_leaves(&mut self, skipped_count: usize) -> usize {
        refresh_entries(self.jobs.pending_mut(), &mut self.context.state);
        let searches = list_leaves_below_guarantee(self.jobs.pending(), &self.context.state);
        let start_index = if skipped_count < searches.len() {
            skipped_count
        } else {
            0
        };

        for (index, search) in searches.into_iter().enumerate().skip(start_index) {
            if self.is_budget_exhausted() {
                return index;
            }
            self.process_leaf(search);
        }
        0
    }

    /// The step budget ends the leaf's search only after a success, since the next cycle would repeat a failure.
    fn process_leaf(&mut self, mut search: GuaranteedJobSearch) {
        let mut failure_count = 0;
        while failure_count < MAX_FAILURES_PER_LEAF
            && count_preemptors(&self.context.state) < MAX_PREEMPTORS
        {
            refresh_entries(self.jobs.pending_mut(), &mut self.context.state);
            self.step_count += SEARCH_STEP_COUNT;

            let state = &self.context.state;
            let is_guaranteed =
                |amounts: PartitionAmounts| is_within_guarantee(state, search.leaf(), amounts);
            let Some(job_id) = search.find_first_job(self.jobs.pending(), state, is_guaranteed)
            else {
                return;
            };

            if let Some(plan) = self.plan_preemption(job_id) {
                self.start_preemption(job_id, &plan);
                if self.is_budget_exhausted() {
                    return;
                }
            } else {
                search.exclude_larger_jobs(self.jobs.pending(), job_id);
                failure_count += 1;
            }
        }
    }

    fn is_budget_exhausted(&self) -> bool {
        self.step_count >= self.context.state.config.budgets.preemption_steps
    }

    fn plan_preemption(&mut self, job_id: JobId) -> Option<PreemptionPlan> {
        let state = &self.context.state;
        let candidates = self.jobs.pending().find_candidates(state, job_id)?;
        let request = self.jobs.pending().get_request(job_id);
        if !may_preempt(state, &request, &candidates) {
            return None;
        }

        let projection = self
            .projection
            .get_or_insert_with(|| project_preemptors(self.jobs, self.context, self.stop_times).0);
        let mut planner = Planner::new(state, projection, request);
        let plan = planner.plan_preemption(&candidates);
        self.step_count += planner.step_count();
        plan
    }

    fn start_preemption(&mut self, job_id: JobId, plan: &PreemptionPlan) {
        let (Some(mut job), Some(projection)) =
            (self.jobs.pending().get_job(job_id), &mut self.projection)
        else {
            return;
        };
        let cluster = self.context.state.clusters[plan.cluster].id().to_owned();

        for victim in &plan.victims {
            projection.remove_victim(victim);
            let reason = format!("preempted for job {job_id} of {}", job.queue);
            let transition = if victim.is_undispatched() {
                let message = format!("{reason}; requeued before dispatch");
                Transition::Requeue { message }
            } else {
                Transition::Stop(StopRequest::new(EndReason::Preempted, reason))
            };
            transition_job(self.jobs, self.context, victim.clone(), transition, "");
            self.context.change_log.record_preempted_job(victim.id());
        }
        projection.add_preemptor(&job, &cluster);

        let message = format_reservation(&cluster, &plan.victims);
        job.preemption = Some(Box::new(Preemption {
            cluster,
            id: self.context.change_log.counters().last_event_cursor + 1,
            victim_ids: plan.victims.iter().map(|victim| victim.raw_id).collect(),
        }));
        self.jobs
            .update_job(job, Some(message.into()), "", self.context);
        self.has_changes = true;
    }
}

fn count_preemptors(state: &SchedulingState) -> usize {
    state.reservations.iter_preemptions().count()
}

/// Returns a projection with the preemptors that would start in it, and the other preemptors.
fn project_preemptors(
    jobs: &JobTable,
    context: &SchedulerContext,
    stop_times: &StopTimes,
) -> (Projection, Vec<Job>) {
    let state = &context.state;
    let mut projection = Projection::new(jobs, state, stop_times, context.time.leader_uptime);
    let mut obsolete_jobs = Vec::new();

    for reservation in state.reservations.iter_preemptions() {
        let Some(job) = jobs.pending().get_job(reservation.job_id) else {
            continue;
        };
        let candidates = jobs.pending().find_candidates(state, job.id());
        let cluster = state.clusters.find_index(&reservation.cluster);
        let would_start = cluster
            .zip(candidates)
            .is_some_and(|(cluster, candidates)| {
                candidates.contains(&cluster)
                    && projection.admits_preemptor(
                        &QuotaRequest::from_job(&job),
                        cluster,
                        reservation,
                    )
            });

        if would_start {
            projection.add_preemptor(&job, &reservation.cluster);
        } else {
            obsolete_jobs.push(job);
        }
    }
    (projection, obsolete_jobs)
}

fn format_reservation(cluster: &str, victims: &[Arc<Job>]) -> String {
    let mut message = format!("reserved capacity on {cluster} within its queue's guarantee");
    let listed_victims = victims.iter().take(MAX_VICTIMS_IN_MESSAGE);
    let victim_ids: Vec<_> = listed_victims.map(|job| job.id().to_string()).collect();

    if !victims.is_empty() {
        message += &format!(", and preempted {}", victim_ids.join(", "));
    }
    if victims.len() > victim_ids.len() {
        message += &format!(" and {} more", victims.len() - victim_ids.len());
    }
    message
}
