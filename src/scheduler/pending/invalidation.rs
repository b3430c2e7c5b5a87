//! Notifies the index of changes outside it. Each method only marks entries as stale.

use super::{
    ids::NodeId,
    pending_jobs::{PendingJobs, Staleness},
};
use crate::{
    queue_path::iter_ancestors,
    scheduler::{
        limits::{Requester, count_user_jobs},
        state::{Cluster, SchedulingState, UsageDelta},
    },
};

pub struct Invalidator<'a> {
    pending: &'a mut PendingJobs,
}

impl<'a> Invalidator<'a> {
    pub fn new(pending: &'a mut PendingJobs) -> Self {
        Self { pending }
    }

    /// `delta` has been applied to `state`.
    pub fn record_usage_change(&mut self, delta: &UsageDelta, state: &SchedulingState) {
        let PendingJobs {
            tree, subqueues, ..
        } = self.pending;
        for leaf in tree.list_affected_nodes(delta.queue, delta.partition) {
            subqueues.mark_user_dirty(delta.user, leaf);
        }

        if let Some(max_jobs) = state.queues.config().get_user_max_parallel_apps(delta.user) {
            let new_count = count_user_jobs(state, Requester::ANY, delta.user);
            let old_count = new_count - i64::from(delta.active_count);
            if (old_count >= max_jobs) != (new_count >= max_jobs) {
                subqueues.mark_user_dirty_in_all_leaves(delta.user);
            }
        }

        for path in iter_ancestors(delta.queue) {
            for id in tree.list_affected_nodes(path, delta.partition) {
                tree.mark_dirty(id);
            }
        }
    }

    /// The usage of `partition` on `cluster` has changed.
    pub fn record_cluster_usage_change(&mut self, cluster: &Cluster, partition: &str) {
        if cluster.has_non_exclusive_partitions() {
            self.pending.tree.mark_all_partitions_unsearched();
        } else {
            self.pending.tree.mark_partition_unsearched(partition);
        }
    }

    /// A job of `queue` has had a reservation added or removed.
    pub fn record_reservation_change(&mut self, queue: &str) {
        for path in iter_ancestors(queue) {
            self.record_queue_change(path);
        }
        self.pending.tree.mark_all_partitions_unsearched();
        self.pending.starvation.request_review();
    }

    /// A job of `user` has started or stopped counting against that user's limits, without using quota.
    pub fn record_user_change(&mut self, user: &str) {
        self.pending.subqueues.mark_user_dirty_in_all_leaves(user);
    }

    /// The pause of `queue` has changed, or another input of its own limits.
    pub fn record_queue_change(&mut self, queue: &str) {
        self.pending.tree.mark_queue_dirty(queue);
    }

    /// The limits that `cluster` has for its own `queues`, or their external usage, have changed.
    pub fn record_cluster_queue_changes(&mut self, queues: &[String]) {
        for queue in queues {
            self.record_queue_change(queue);
        }
        if !queues.is_empty() {
            self.pending.subqueues.mark_restricted_dirty();
        }
    }

    /// The capacities of any queues, or of a cluster, may have changed.
    pub fn record_capacity_change(&mut self) {
        self.raise_staleness(Staleness::Limits);
    }

    /// A queue was created automatically, which can lower the guarantees of its siblings.
    pub fn record_queue_creation(&mut self) {
        self.raise_staleness(Staleness::Order);
        self.pending.has_unchecked_limits = true;
    }

    /// Schedules the checks that are too expensive to run after every change.
    pub fn record_tick(&mut self) {
        if self.pending.has_unchecked_limits {
            self.record_capacity_change();
        }
        self.pending.starvation.request_review();
    }

    /// A cluster has become active or inactive.
    pub fn record_health_change(&mut self) {
        self.pending.groups.mark_health_dependent_unrouted();
        self.record_capacity_change();
    }

    /// A cluster was added or removed, or the jobs that it accepts have changed.
    pub fn record_fleet_change(&mut self) {
        self.reroute_matching_queues(|_| true);
        self.pending.subqueues.mark_restricted_dirty();
        self.record_capacity_change();
    }

    /// Marks the clusters of the jobs in `queue` for recomputation.
    pub fn reroute_queue(&mut self, queue: &str) {
        let leaves = self.pending.tree.list_nodes(queue).to_vec();
        self.reroute_leaves(&leaves);
    }

    pub fn reroute_matching_queues(&mut self, is_affected: impl Fn(&str) -> bool) {
        let leaves = self.list_matching_leaves(is_affected);
        self.reroute_leaves(&leaves);
    }

    /// Marks every subqueue of the matching queues as stale, after their ordering policy, their user
    /// weights, their mode, their `strict-user-limit` or their users' `max-parallel-apps` changed.
    pub fn record_user_settings_change(&mut self, is_affected: impl Fn(&str) -> bool) {
        for leaf in self.list_matching_leaves(is_affected) {
            for group in &self.pending.tree[leaf].group_ids {
                let entries = self.pending.groups[*group].subqueues.iter_keys();
                self.pending.subqueues.mark_stale(entries.map(|(_, id)| id));
            }
        }
    }

    /// Which starving job blocks its user's later jobs depends on which jobs are feasible.
    pub(super) fn mark_starving_users(&mut self) {
        let PendingJobs {
            starvation,
            subqueues,
            ..
        } = self.pending;
        for owner in starvation.iter_users() {
            subqueues.mark_user_dirty(&owner.user, owner.leaf);
        }
        starvation.request_review();
    }

    fn raise_staleness(&mut self, staleness: Staleness) {
        self.pending.staleness = self.pending.staleness.max(staleness);
        self.pending.tree.mark_all_partitions_unsearched();
    }

    fn list_matching_leaves(&self, is_affected: impl Fn(&str) -> bool) -> Vec<NodeId> {
        let tree = &self.pending.tree;
        tree.iter_ids()
            .filter(|id| !tree[*id].group_ids.is_empty() && is_affected(&tree[*id].queue))
            .collect()
    }

    fn reroute_leaves(&mut self, leaves: &[NodeId]) {
        for leaf in leaves {
            let group_ids = self.pending.tree[*leaf].group_ids.iter().copied();
            self.pending.groups.mark_unrouted(group_ids);
        }
        if !leaves.is_empty() {
            self.mark_starving_users();
        }
    }
}
