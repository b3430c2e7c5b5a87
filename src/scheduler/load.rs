//! Compares the current usage of queues and users, for dashboards. Entry point: [`LoadMetric`].
//!
//! The cost is linear in the number of queues and of users who use resources, and independent of pending jobs.

use std::cmp::Reverse;

use foldhash::HashMap;

use super::state::{QueueRef, SchedulingState};
use crate::{pb, queue_path::iter_ancestors, resources::Resources};

/// Below 1, because jobs rarely sum to exactly the maximum that blocks the next one.
const NEAR_MAXIMUM_FRACTION: f64 = 0.95;

/// One resource in one partition.
#[derive(Clone)]
pub struct LoadMetric {
    pub partition: String,
    /// A name for [`Resources::get_amount`].
    pub resource: String,
}

impl LoadMetric {
    pub fn get_queue_usage(&self, state: &SchedulingState, path: &str) -> i64 {
        let used = state.usage.get_queue(path).get_used(&self.partition);
        used.get_amount(&self.resource)
    }

    pub fn get_user_usage(&self, state: &SchedulingState, leaf: &str, user: &str) -> i64 {
        let usage = state.usage.get_queue(leaf).get_user(user);
        usage.get_used(&self.partition).get_amount(&self.resource)
    }

    /// The users of `leaf` who have a positive amount, each with that amount.
    pub fn iter_user_amounts<'a>(
        &'a self,
        state: &'a SchedulingState,
        leaf: &str,
    ) -> impl Iterator<Item = (&'a str, i64)> + use<'a> {
        let usages = state.usage.get_queue(leaf).iter_usages(&self.partition);
        usages
            .map(|(user, used)| (user, used.get_amount(&self.resource)))
            .filter(|(_, amount)| *amount > 0)
    }

    /// The counts of each parent that has a leaf with usage or jobs, by path.
    pub fn count_leaves<'a>(&self, state: &'a SchedulingState) -> HashMap<&'a str, pb::LeafCounts> {
        let mut counts_by_parent: HashMap<_, pb::LeafCounts> = HashMap::default();
        for load in self.list_leaf_loads(state) {
            for parent in iter_ancestors(load.get_path()).skip(1) {
                load.add_to_counts(counts_by_parent.entry(parent).or_default());
            }
        }
        counts_by_parent
    }

    /// Each list has at most `max_items`.
    pub fn build_summary(
        &self,
        state: &SchedulingState,
        max_items: usize,
    ) -> pb::GetLoadSummaryResponse {
        let loads = self.list_leaf_loads(state);
        let mut leaf_counts = pb::LeafCounts::default();
        for load in &loads {
            load.add_to_counts(&mut leaf_counts);
        }

        let is_in_use = |load: &&LeafLoad| load.used > 0 && load.maximum > 0;
        let fullest = select_first(loads.iter().filter(is_in_use), max_items, |load| {
            let rank = (get_ratio_key(load.used, load.maximum), load.used);
            (Reverse(rank), load.get_path())
        });
        let starved_loads = loads.iter().filter(|load| load.is_starved());
        let starved = select_first(starved_loads, max_items, |load| {
            let ratio = get_ratio_key(load.used, load.guarantee);
            (ratio, Reverse(load.pending_count), load.get_path())
        });

        let to_proto = |load: &LeafLoad| load.to_proto(state, &self.partition);
        pb::GetLoadSummaryResponse {
            fullest_leaves: fullest.into_iter().map(to_proto).collect(),
            starved_leaves: starved.into_iter().map(to_proto).collect(),
            top_users: self.list_top_users(state, &loads, max_items),
            leaf_counts: Some(leaf_counts),
        }
    }

    fn list_top_users(
        &self,
        state: &SchedulingState,
        loads: &[LeafLoad],
        max_items: usize,
    ) -> Vec<pb::UserLoad> {
        let mut used_by_user: HashMap<&str, Resources> = HashMap::default();
        for load in loads {
            let leaf_usage = state.usage.get_queue(load.get_path());
            for (user, used) in leaf_usage.iter_usages(&self.partition) {
                if used.get_amount(&self.resource) > 0 {
                    *used_by_user.entry(user).or_default() += used;
                }
            }
        }

        let top_users = select_first(used_by_user.iter(), max_items, |(user, used)| {
            (Reverse(used.get_amount(&self.resource)), **user)
        });
        let to_proto = |(user, used): (&&str, &Resources)| pb::UserLoad {
            user: (*user).to_owned(),
            used: Some(used.into()),
            running_jobs: state.usage.count_active_jobs(user),
        };
        top_users.into_iter().map(to_proto).collect()
    }

    /// Omits the leaves that have no user.
    fn list_leaf_loads<'a>(&self, state: &'a SchedulingState) -> Vec<LeafLoad<'a>> {
        let mut loads = Vec::new();
        for leaf in state.iter_queues_from(None).into_iter().flatten() {
            let usage = state.usage.get_queue(&leaf.queue.path);
            if !leaf.queue.is_leaf || usage.users().is_empty() {
                continue;
            }

            let capacity = leaf.capacities.get_capacity(leaf.queue, &self.partition);
            loads.push(LeafLoad {
                leaf,
                used: usage.get_used(&self.partition).get_amount(&self.resource),
                guarantee: capacity.min.get_amount(&self.resource),
                maximum: capacity.max.get_amount(&self.resource),
                defaults_to_label: self.partition.is_empty()
                    && !leaf.queue.default_partition.is_empty(),
                pending_count: usage.pending_count(),
            });
        }
        loads
    }
}

/// Returns the `max_count` items with the smallest keys, in order, without sorting the others.
pub fn select_first<T, K: Ord>(
    items: impl Iterator<Item = T>,
    max_count: usize,
    get_key: impl Fn(&T) -> K,
) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    if items.len() > max_count {
        items.select_nth_unstable_by_key(max_count, &get_key);
        items.truncate(max_count);
    }
    items.sort_unstable_by_key(get_key);
    items
}

/// Returns the bits of a non-negative float, which sort like the float.
fn get_ratio_key(numerator: i64, denominator: i64) -> u64 {
    (numerator as f64 / denominator as f64).to_bits()
}

/// A leaf's amounts of one [`LoadMetric`].
struct LeafLoad<'a> {
    leaf: QueueRef<'a>,
    used: i64,
    guarantee: i64,
    /// 0 for a resource that the queues do not divide, and so do not limit.
    maximum: i64,
    /// Whether the partition is the unlabelled one, and the leaf has a default label.
    defaults_to_label: bool,
    pending_count: i64,
}

impl<'a> LeafLoad<'a> {
    fn get_path(&self) -> &'a str {
        &self.leaf.queue.path
    }

    fn is_starved(&self) -> bool {
        // `pending_count` covers all partitions. A leaf with a default label rarely requests unlabelled nodes.
        let is_unused_partition = self.defaults_to_label && self.used == 0;
        self.pending_count > 0 && self.used < self.guarantee && !is_unused_partition
    }

    fn add_to_counts(&self, counts: &mut pb::LeafCounts) {
        let is_limited = self.maximum > 0;
        counts.above_guarantee += i64::from(is_limited && self.used > self.guarantee);
        let is_near_maximum = self.used as f64 >= NEAR_MAXIMUM_FRACTION * self.maximum as f64;
        counts.near_maximum += i64::from(is_limited && is_near_maximum);
        counts.starved += i64::from(self.is_starved());
    }

    fn to_proto(&self, state: &SchedulingState, partition: &str) -> pb::LeafLoad {
        let QueueRef { queue, capacities } = self.leaf;
        let capacity = capacities.get_capacity(queue, partition);
        pb::LeafLoad {
            queue: queue.path.to_string(),
            used: Some(
                state
                    .usage
                    .get_queue(&queue.path)
                    .get_used(partition)
                    .into(),
            ),
            effective_min: Some((&capacity.min).into()),
            effective_max: Some((&capacity.max).into()),
            waiting_jobs: self.pending_count,
            paused: state.find_pause(&queue.path).is_some(),
        }
    }
}
