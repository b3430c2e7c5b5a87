//! Finds the pending jobs that may preempt: those with which their leaf remains within its guarantee,
//! and that pass their user limit. Entry point: [`list_leaves_below_guarantee`].

use std::sync::Arc;

use super::{
    demand::Demand,
    demand_set::DemandSet,
    filter::DemandFilter,
    order::{LeafSortKey, UsageRatio},
    pending_jobs::PendingJobs,
    queue_filter::FilterContext,
    user_state::UserState,
};
use crate::{
    job::JobId,
    scheduler::{
        limits::{CapacityBasis, Requester},
        state::{ClusterMask, PartitionAmounts, SchedulingState},
    },
};

/// A repeatable search of one leaf in one partition. It remains valid while the index changes.
pub struct GuaranteedJobSearch {
    leaf: Arc<str>,
    partition: Arc<str>,
    /// The active clusters that allow preemption.
    clusters: ClusterMask,
    /// A job that is at least as large as one of these is excluded from that demand's clusters.
    excluded_demands: Vec<Demand>,
}

/// Returns a search for each enforced leaf that has pending jobs and is below its guarantee, lowest usage
/// ratio first. This reads every queue that has pending jobs.
pub fn list_leaves_below_guarantee(
    pending: &PendingJobs,
    state: &SchedulingState,
) -> Vec<GuaranteedJobSearch> {
    let active_clusters = state.clusters.active().iter();
    let clusters: ClusterMask = active_clusters
        .filter(|index| state.clusters[*index].capabilities().allows_preemption)
        .collect();

    let mut leaves = Vec::new();
    for node in pending.tree.iter_ids().map(|id| &pending.tree[id]) {
        let Some((first_key, _)) = node.groups.get_first_key() else {
            continue;
        };
        let ratio = UsageRatio::compute(state, &node.queue, &node.partition);
        if ratio.is_below_guarantee()
            && !state.is_observed(&node.queue)
            && state.find_pause(&node.queue).is_none()
        {
            leaves.push((ratio, first_key.job_id(), node));
        }
    }
    leaves.sort_unstable_by_key(|(ratio, job_id, _)| (*ratio, *job_id));

    let searches = leaves.into_iter().map(|(_, _, node)| GuaranteedJobSearch {
        leaf: node.queue.clone(),
        partition: node.partition.clone(),
        clusters,
        excluded_demands: Vec::new(),
    });
    searches.collect()
}

impl GuaranteedJobSearch {
    pub fn leaf(&self) -> &str {
        &self.leaf
    }

    /// The first job in the leaf's order that is not a preemptor yet, and of whose requests `is_guaranteed` is
    /// true. That must be true of any smaller request too. The entries of the index must be refreshed.
    pub fn find_first_job(
        &self,
        pending: &PendingJobs,
        state: &SchedulingState,
        is_guaranteed: impl Fn(PartitionAmounts) -> bool,
    ) -> Option<JobId> {
        let node = &pending.tree[pending.tree.find_node(&self.leaf, &self.partition)?];
        let filter = self.build_filter(state);
        let is_match = |demands: &DemandSet, clusters: ClusterMask| {
            demands.iter().any(|demand| {
                demand.list_requests().into_iter().all(&is_guaranteed)
                    && filter.admits_demand(demand, self.remove_exclusions(demand, clusters))
            })
        };

        let mut first_key: Option<LeafSortKey> = None;
        let groups = node
            .groups
            .iter_matching(|demands| is_match(demands, self.clusters));
        for (group_key, group_id) in groups {
            if first_key.is_some_and(|first| first < group_key) {
                break;
            }
            let group = &pending.groups[group_id];
            let is_group_match =
                |demands: &DemandSet| is_match(demands, self.clusters & group.clusters);

            for (subqueue_key, subqueue_id) in group.subqueues.iter_matching(is_group_match) {
                if first_key.is_some_and(|first| first < subqueue_key) {
                    break;
                }
                let subqueue = &pending.subqueues[subqueue_id];
                let user = UserState::new(state, node, &subqueue.owner.user);
                let blocking_job = pending.find_blocking_job(state, &subqueue.owner);

                let job = subqueue
                    .jobs
                    .iter_matching(|demands| is_group_match(&user.convert_demands(demands)))
                    .find(|job| !state.reservations.is_preemptor(job.job_id()))
                    .filter(|job| blocking_job.is_none_or(|blocking| *job <= blocking));
                let keys = job.map(|job| user.build_sort_key(job)).into_iter();
                first_key = keys.chain(first_key).min();
            }
        }
        first_key.map(LeafSortKey::job_id)
    }

    /// Excludes the pending job, and every job that is at least as large, from that job's clusters.
    pub fn exclude_larger_jobs(&mut self, pending: &PendingJobs, job_id: JobId) {
        let job = &pending.jobs[&job_id];
        let subqueue = &pending.subqueues[job.subqueue_id];
        let clusters = pending.groups[subqueue.group].clusters;
        let demands = job.shape.get_demands(subqueue.user_limit_rule).iter();
        self.excluded_demands
            .extend(demands.map(|demand| demand.to_queue_demand(clusters)));
    }

    /// Applies the user limit, and the total capacity of the clusters.
    fn build_filter<'a>(&'a self, state: &'a SchedulingState) -> DemandFilter<'a> {
        let context = FilterContext {
            state,
            partition: &self.partition,
            basis: CapacityBasis::Total,
            requester: Requester::from_queue(&self.leaf),
        };
        let leaf = &*self.leaf;
        DemandFilter::new(context).with_queues(leaf, CapacityBasis::Available, Some(leaf))
    }

    fn remove_exclusions(&self, demand: &Demand, mut clusters: ClusterMask) -> ClusterMask {
        let queue_demand = demand.to_queue_demand(clusters);
        for excluded in &self.excluded_demands {
            if excluded.covers(&queue_demand) {
                clusters -= excluded.clusters;
            }
        }
        clusters
    }
}
