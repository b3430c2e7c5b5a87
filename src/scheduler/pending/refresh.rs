//! Recomputes the stale parts of the index, and searches it. Entry point: [`find_next_job`].

use std::ops::ControlFlow;

use super::{
    entries::{refresh_group_entry, refresh_queue_entry, refresh_subqueue_entry},
    feasibility::{recheck_group, refresh_feasibility},
    filter::DemandFilter,
    ids::NodeId,
    invalidation::Invalidator,
    order::{LeafSortKey, SchedulingOrder},
    pending_jobs::{PendingJobs, Staleness},
    queue_filter::FilterContext,
    queue_tree::{Nomination, PartitionTree},
    search::{JobVisitor, Search},
};
use crate::{
    job::JobId,
    scheduler::{
        limits::{CapacityBasis, Requester, find_blocking_limit},
        state::{ClusterMask, SchedulingState},
    },
};

/// Returns the first admissible job in the scheduling order. The result is also `None` while stale
/// subqueues remain for the next cycle.
pub fn find_next_job(pending: &mut PendingJobs, state: &mut SchedulingState) -> Option<JobId> {
    refresh_entries(pending, state);
    if pending.staleness != Staleness::Fresh && may_have_admissible_job(pending, state) {
        refresh_stale_queues(pending, state);
    }
    if pending.subqueues.has_stale_subqueues() {
        return None;
    }

    while let Some(partition) = pending.tree.pop_unsearched_partition() {
        let tree = pending.tree.get_partition(&partition);
        if pending.staleness == Staleness::Fresh
            && let Some(nomination) = search_partition(pending, tree, state)
        {
            pending.tree.set_nomination(partition, nomination);
        }
    }
    pending.tree.get_first_nomination()
}

/// Applies the changes to queue capacities. This reads every queue that has pending jobs, so it is
/// deferred until a job may be admissible, or until the next tick.
pub fn refresh_stale_queues(pending: &mut PendingJobs, state: &mut SchedulingState) {
    // A group must have its clusters before its feasibility is checked against them.
    refresh_entries(pending, state);

    match std::mem::take(&mut pending.staleness) {
        Staleness::Fresh => {}
        Staleness::Order => pending.tree.mark_listed_nodes_dirty(),
        Staleness::Limits => {
            pending.has_unchecked_limits = false;
            pending.tree.mark_all_nodes_dirty();
            Invalidator::new(pending).mark_starving_users();

            let group_ids: Vec<_> = pending.groups.iter_ids().collect();
            for id in group_ids {
                recheck_group(pending, id, state);
            }
        }
    }
    refresh_entries(pending, state);
}

/// Recomputes the entries that are dirty, and as many stale subqueues as the budget allows.
pub fn refresh_entries(pending: &mut PendingJobs, state: &mut SchedulingState) {
    for id in pending.groups.route_groups(state) {
        recheck_group(pending, id, state);
    }

    while pending.subqueues.has_stale_subqueues() && pending.budget.try_take_stale_subqueue() {
        if let Some(id) = pending.subqueues.resume_stale_subqueue() {
            pending.apply_user_limit_rule(id, state);
        }
    }
    while let Some(id) = pending.subqueues.pop_dirty_subqueue() {
        refresh_feasibility(pending, id, state);
        refresh_subqueue_entry(pending, id, state);
    }
    while let Some(id) = pending.groups.pop_dirty_group() {
        refresh_group_entry(pending, id);
    }
    while let Some(id) = pending.tree.pop_dirty_node() {
        refresh_queue_entry(pending, id, state);
    }
}

/// A test that is valid while the queues' entries are stale. It has no false negatives.
fn may_have_admissible_job(pending: &PendingJobs, state: &SchedulingState) -> bool {
    let clusters = &state.clusters;
    let may_ignore_capacity = state.has_observed_queues()
        || !clusters.with_queue_limits().is_empty()
        || !state.reservations.is_empty();

    pending.tree.iter_unsearched_partitions().any(|tree| {
        let demands = match pending.staleness {
            Staleness::Limits if may_ignore_capacity => return true,
            Staleness::Limits => &tree.all_demands,
            Staleness::Order | Staleness::Fresh => &tree.admitted_demands,
        };
        build_capacity_filter(pending, tree, state).admits_any(demands, clusters.active())
    })
}

fn build_capacity_filter<'a>(
    pending: &'a PendingJobs,
    tree: &PartitionTree,
    state: &'a SchedulingState,
) -> DemandFilter<'a> {
    DemandFilter::new(FilterContext {
        state,
        partition: &pending.tree[tree.root].partition,
        basis: CapacityBasis::Available,
        requester: Requester::ANY,
    })
}

fn search_partition(
    pending: &PendingJobs,
    tree: &PartitionTree,
    state: &SchedulingState,
) -> Option<Nomination> {
    // In a full fleet this selects one cluster, and the search checks no other.
    let filter = build_capacity_filter(pending, tree, state);
    let mut clusters = ClusterMask::EMPTY;
    for demand in tree.admitted_demands.iter() {
        let mut remaining_clusters = state.clusters.active();
        remaining_clusters -= clusters;
        for index in filter.iter_admitting_clusters(demand, remaining_clusters) {
            clusters.insert(index);
        }
    }
    if clusters.is_empty() {
        return None;
    }

    let search = Search {
        pending,
        state,
        clusters,
        cluster_basis: CapacityBasis::Available,
        ignored_queue: None,
    };
    let mut visitor = FirstAdmissibleJob {
        pending,
        state,
        first: None,
    };
    let _ = search.visit_node(tree.root, &mut visitor);
    let (leaf, leaf_key) = visitor.first?;

    let ancestors = pending.tree.iter_ancestors(leaf);
    let nodes = ancestors.map(|id| &pending.tree[id]);
    let mut order = SchedulingOrder {
        queues: nodes
            .filter_map(|node| Some((node.queue.clone(), node.listed_key?.usage)))
            .collect(),
        leaf_key,
    };
    order.queues.reverse();
    Some(Nomination {
        job_id: leaf_key.job_id(),
        order,
    })
}

struct FirstAdmissibleJob<'a> {
    pending: &'a PendingJobs,
    state: &'a SchedulingState,
    first: Option<(NodeId, LeafSortKey)>,
}

impl JobVisitor for FirstAdmissibleJob<'_> {
    fn get_end_key(&self, _: NodeId) -> Option<LeafSortKey> {
        self.first.map(|(_, key)| key)
    }

    /// The index returns candidates, and `find_blocking_limit` checks each.
    fn visit_job(&mut self, leaf: NodeId, key: LeafSortKey) {
        let Some(candidates) = self.pending.find_candidates(self.state, key.job_id()) else {
            return;
        };
        let request = self.pending.get_request(key.job_id());

        if self.state.is_observed(request.queue)
            || find_blocking_limit(self.state, &request, &candidates, CapacityBasis::Available)
                .is_none()
        {
            self.first = Some((leaf, key));
        }
    }

    fn finish_leaf(&mut self, _: NodeId) -> ControlFlow<()> {
        match self.first {
            Some(_) => ControlFlow::Break(()),
            None => ControlFlow::Continue(()),
        }
    }
}
