//! Chooses the cluster and the victims for one pending job, and changes nothing.
//! Entry point: [`Planner::plan_preemption`].

use std::sync::Arc;

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    guarantee::{get_guarantee, is_preemptible, is_within_guarantee},
    projection::{Projection, get_victim_key},
    selection::{Candidate, ProtectedQueue, VictimSelector},
};
use crate::{
    job::Job,
    queue_path::{is_within, iter_ancestors},
    resources::{Resources, is_same_partition},
    scheduler::{
        limits::{
            CapacityBasis, ClusterFit, LimitKind, QuotaRequest, evaluate_queue_limits,
            find_blocking_limit,
        },
        state::{Cluster, ClusterIndex, PartitionAmounts, Reservation, SchedulingState},
    },
};

/// The jobs among which the victims on one cluster are selected, which also limits the victims of one job.
const MAX_CANDIDATES: usize = 1000;
/// The clusters on which a plan exists and that are compared, closest fit first.
const MAX_COMPARED_PLANS: usize = 4;
/// After this many steps for one job, no further cluster is tried.
const MAX_STEPS_PER_JOB: usize = 100_000;

pub struct PreemptionPlan {
    pub cluster: ClusterIndex,
    /// In order of preference. Empty if the job needs only capacity that is being freed already.
    pub victims: Vec<Arc<Job>>,
}

/// The limit under which a resource must be freed.
#[derive(Clone, Copy)]
enum Scope<'a> {
    Cluster(&'a Cluster),
    QueueMaximum(&'a str),
}

#[derive(Clone)]
struct Shortfall<'a> {
    scope: Scope<'a>,
    partition: &'a str,
    resource: String,
    amount: i64,
}

impl<'a> Shortfall<'a> {
    /// One for each resource of `shortfall_amounts`.
    fn list_by_resource(
        scope: Scope<'a>,
        partition: &'a str,
        shortfall_amounts: &Resources,
    ) -> Vec<Self> {
        let build_shortfall = |resource: &str| Self {
            scope,
            partition,
            resource: resource.to_owned(),
            amount: shortfall_amounts.get_amount(resource),
        };
        shortfall_amounts
            .iter_nonzero_names()
            .map(build_shortfall)
            .collect()
    }

    fn compute_freed_amount(&self, job: &Job) -> i64 {
        let is_in_scope = |partition: &str| match self.scope {
            Scope::Cluster(cluster) => {
                job.cluster() == cluster.id() && cluster.uses_nodes_of(partition, self.partition)
            }
            Scope::QueueMaximum(path) => {
                is_within(&job.queue, path) && is_same_partition(partition, self.partition)
            }
        };
        job.iter_quota_usage()
            .filter(|(partition, _)| is_in_scope(partition))
            .map(|(_, usage)| usage.get_amount(&self.resource))
            .fold(0, i64::saturating_add)
    }
}

pub struct Planner<'a> {
    state: &'a SchedulingState,
    projection: &'a Projection,
    request: QuotaRequest<'a>,
    step_count: usize,
}

/// Whether the job is entitled to capacity that other queues have borrowed. This reads no active job.
pub fn may_preempt(
    state: &SchedulingState,
    request: &QuotaRequest,
    candidates: &[ClusterIndex],
) -> bool {
    !state.is_observed(request.queue)
        && PartitionAmounts::iter_requests(request.requirements)
            .all(|amounts| is_within_guarantee(state, request.queue, amounts))
        && find_blocking_limit(state, request, candidates, CapacityBasis::Available).is_some()
}

impl<'a> Planner<'a> {
    /// [`may_preempt`] must be true of `request`.
    pub fn new(
        state: &'a SchedulingState,
        projection: &'a Projection,
        request: QuotaRequest<'a>,
    ) -> Self {
        Self {
            state,
            projection,
            request,
            step_count: 0,
        }
    }

    /// A measure of the work so far.
    pub fn step_count(&self) -> usize {
        self.step_count
    }

    /// `None` unless preemption makes the job admissible on one of `candidates`.
    pub fn plan_preemption(&mut self, candidates: &[ClusterIndex]) -> Option<PreemptionPlan> {
        let queue_shortfalls = self.list_queue_shortfalls()?;
        let state = self.projection.state();
        let fit = ClusterFit::new(state, &self.request, CapacityBasis::Available);

        let mut clusters = candidates.to_vec();
        clusters.retain(|index| state.clusters[*index].capabilities().allows_preemption);
        clusters.sort_by_cached_key(|index| fit.compute_shortfall_ppm(*index));
        self.step_count += clusters.len();

        let mut plans = Vec::new();
        for cluster in clusters {
            let mut shortfalls = queue_shortfalls.clone();
            for (partition, shortfall_amounts) in fit.iter_shortfalls(cluster) {
                let scope = Scope::Cluster(&state.clusters[cluster]);
                shortfalls.extend(Shortfall::list_by_resource(
                    scope,
                    partition,
                    &shortfall_amounts,
                ));
            }

            plans.extend(self.plan_on_cluster(cluster, &shortfalls));
            if plans.len() == MAX_COMPARED_PLANS || self.step_count >= MAX_STEPS_PER_JOB {
                break;
            }
        }

        plans.into_iter().min_by_key(|plan| {
            let last_key = plan.victims.last().map(|victim| get_victim_key(victim));
            let max_priority = last_key.map(|(priority, _)| priority);
            (max_priority, plan.victims.len(), last_key)
        })
    }

    /// `None` if a limit that is unaffected by preemption blocks the job.
    fn list_queue_shortfalls(&self) -> Option<Vec<Shortfall<'a>>> {
        let state = self.projection.state();
        let mut shortfalls = Vec::new();

        for check in evaluate_queue_limits(state, &self.request, CapacityBasis::Available) {
            if !check.is_exceeded || check.is_partition_total {
                continue;
            }
            if check.kind != LimitKind::QueueMaximum {
                return None;
            }
            let shortfall_amounts = state
                .get_calculator()
                .filter_counted(&check.compute_shortfall());
            let scope = Scope::QueueMaximum(check.subject);
            shortfalls.extend(Shortfall::list_by_resource(
                scope,
                check.partition?,
                &shortfall_amounts,
            ));
        }
        Some(shortfalls)
    }

    fn plan_on_cluster(
        &mut self,
        cluster: ClusterIndex,
        shortfalls: &[Shortfall],
    ) -> Option<PreemptionPlan> {
        let victims = if shortfalls.is_empty() {
            self.respects_starving_jobs(cluster).then(Vec::new)?
        } else {
            self.select_victims(cluster, shortfalls)?
        };

        let is_admitted = self.projection.admits_job(&self.request, cluster, &victims);
        is_admitted.then_some(PreemptionPlan { cluster, victims })
    }

    /// A job that stops no other may override a starving job's reservation only if that job would borrow
    /// in a preemptible queue. Otherwise a stream of small jobs could starve it again.
    fn respects_starving_jobs(&self, cluster: ClusterIndex) -> bool {
        let is_protected = |reservation: &Reservation| {
            let leaf = &reservation.queue;
            !is_preemptible(self.state, leaf)
                || PartitionAmounts::iter_requests(&reservation.requirements)
                    .all(|amounts| is_within_guarantee(self.state, leaf, amounts))
        };

        let mut state = self.projection.state().clone();
        for reservation in self.state.reservations.iter() {
            if !reservation.is_preemption() && is_protected(reservation) {
                state.reservations.insert(reservation.clone());
            }
        }
        find_blocking_limit(&state, &self.request, &[cluster], CapacityBasis::Available).is_none()
    }

    fn select_victims(
        &mut self,
        cluster: ClusterIndex,
        shortfalls: &[Shortfall],
    ) -> Option<Vec<Arc<Job>>> {
        let amounts = shortfalls.iter().map(|shortfall| shortfall.amount);
        let mut selector = VictimSelector::new(self.state.get_calculator(), amounts.collect());

        // A job on any cluster frees capacity under a queue's maximum.
        let is_local = shortfalls
            .iter()
            .all(|shortfall| matches!(shortfall.scope, Scope::Cluster(_)));
        let cluster_id = is_local.then(|| self.state.clusters[cluster].id());

        let mut queue_indexes = HashMap::default();
        let mut candidate_jobs = Vec::new();
        let mut eligible_count = 0;
        let mut early_victim_indexes = None;
        let projection = self.projection;
        for job in projection.iter_borrowers(cluster_id) {
            self.step_count += 1;
            let freed_amounts: SmallVec<i64, 4> = shortfalls
                .iter()
                .map(|shortfall| shortfall.compute_freed_amount(job))
                .collect();
            if freed_amounts.iter().all(|amount| *amount == 0)
                || is_within(self.request.queue, &job.queue)
            {
                continue;
            }

            // The capacity remains within an ancestor that both jobs share.
            let mut usage_by_queue = SmallVec::new();
            let paths = iter_ancestors(&job.queue);
            for path in paths.take_while(|path| !is_within(self.request.queue, path)) {
                for (partition, usage) in job.iter_quota_usage() {
                    let index = queue_indexes.entry((path, partition)).or_insert_with(|| {
                        selector.add_queue(self.build_protected_queue(path, partition))
                    });
                    usage_by_queue.push((*index, usage));
                }
            }

            let candidate = Candidate {
                priority: job.priority,
                freed_amounts,
                usage_by_queue,
            };
            if selector.try_add_candidate(candidate) {
                candidate_jobs.push(job);
            }
            if candidate_jobs.len() == MAX_CANDIDATES {
                break;
            }

            // The remaining borrowers are read only if the first ones do not suffice.
            eligible_count += 1;
            if eligible_count == MAX_CANDIDATES {
                early_victim_indexes = selector.select_victims();
                if early_victim_indexes.is_some() {
                    break;
                }
            }
        }

        let victim_indexes = early_victim_indexes.or_else(|| selector.select_victims());
        self.step_count += selector.step_count();
        let victims = victim_indexes?.into_iter();
        Some(victims.map(|index| candidate_jobs[index].clone()).collect())
    }

    fn build_protected_queue(&self, path: &str, partition: &str) -> ProtectedQueue {
        let usage = self.projection.retained_usage().get_queue(path);
        ProtectedQueue {
            used: usage.get_used(partition).clone(),
            guarantee: get_guarantee(self.state, path, partition),
        }
    }
}
