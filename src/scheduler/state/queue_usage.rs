//! One queue's job counts and resource usage, with the sums that the user-limit formula reads.

use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use smallvec::SmallVec;

use super::{
    queue_set::QueueSet,
    share_sum::{ShareSum, from_fixed_point, to_fixed_point},
    user_usage::{EMPTY_USAGE, UsageDelta, UserUsage, ZERO_RESOURCES},
};
use crate::{
    queues::{Queue, UserLimitInputs},
    resources::{Resources, is_same_partition},
};

#[derive(Clone, Debug, Default)]
struct PartitionUsage {
    name: String,
    used: Resources,
    used_by_active_users: Resources,
    share_sum: ShareSum,
}

/// The counts and amounts include those of all descendant queues. Only a leaf has users.
#[derive(Clone, Debug, Default)]
pub struct QueueUsage {
    pending_count: i64,
    active_count: i64,
    users: OrdMap<Arc<str>, UserUsage>,
    /// The users who use any resources. They may be a small part of `users`.
    users_with_usage: OrdSet<Arc<str>>,
    /// The sum of the active users' weights.
    active_weight: i128,
    partitions: SmallVec<PartitionUsage, 1>,
}

impl QueueUsage {
    pub fn pending_count(&self) -> i64 {
        self.pending_count
    }

    /// The number of jobs that use quota.
    pub fn active_count(&self) -> i64 {
        self.active_count
    }

    pub fn users(&self) -> &OrdMap<Arc<str>, UserUsage> {
        &self.users
    }

    pub fn count_unfinished_jobs(&self) -> i64 {
        self.pending_count + self.active_count
    }

    pub fn get_used(&self, partition: &str) -> &Resources {
        self.find_partition(partition)
            .map_or(&ZERO_RESOURCES, |usage| &usage.used)
    }

    pub fn get_user(&self, name: &str) -> &UserUsage {
        self.users.get(name).unwrap_or(&EMPTY_USAGE)
    }

    /// The users who use any resources, each with their usage in `partition`.
    pub fn iter_usages<'a>(
        &'a self,
        partition: &'a str,
    ) -> impl Iterator<Item = (&'a str, &'a Resources)> {
        let names = self.users_with_usage.iter();
        names.map(move |name| (&**name, self.get_user(name).get_used(partition)))
    }

    /// The first call after a change of the partition's capacity visits each user who has usage in this leaf.
    pub fn get_user_limit_inputs(&self, partition: &str, queues: &QueueSet) -> UserLimitInputs {
        let usage = self.find_partition(partition);
        let usages = std::iter::once(&self.users_with_usage)
            .flatten()
            .map(|name| self.get_user(name).get_used(partition));
        UserLimitInputs {
            consumed_ratio: usage.map_or(0.0, |usage| {
                usage.share_sum.get_or_compute(partition, queues, usages)
            }),
            active_used: usage.map_or(Resources::ZERO, |usage| usage.used_by_active_users.clone()),
            active_weight: from_fixed_point(self.active_weight),
        }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.count_unfinished_jobs() == 0
            && self.users.is_empty()
            && self.partitions.iter().all(|usage| usage.used.is_zero())
    }

    /// Applies a change in this queue or in a descendant to the queue's totals.
    pub(super) fn apply_to_totals(&mut self, delta: &UsageDelta) {
        self.pending_count += i64::from(delta.pending_count);
        self.active_count += i64::from(delta.active_count);
        if !delta.used.is_zero() {
            self.get_or_insert_partition(delta.partition).used += &delta.used;
        }
    }

    /// Applies a change in this leaf to its user, and to the inputs of the user limit.
    pub(super) fn apply_to_user(&mut self, delta: &UsageDelta, queues: &QueueSet) {
        let weight = queues.get_user_weight(delta.queue, delta.user);
        let (name, mut user) = match self.users.get_key_value(delta.user) {
            Some((name, user)) => (name.clone(), user.clone()),
            None => (delta.user.into(), UserUsage::default()),
        };
        let had_usage = user.has_usage();

        self.add_user_to_sums(&user, weight, -1, queues);
        user.apply_delta(delta);
        self.add_user_to_sums(&user, weight, 1, queues);

        if user.has_usage() && !had_usage {
            self.users_with_usage.insert(name.clone());
        } else if had_usage && !user.has_usage() {
            self.users_with_usage.remove(&name);
        }
        if user == EMPTY_USAGE {
            self.users.remove(delta.user);
        } else {
            self.users.insert(name, user);
        }
    }

    /// Recomputes the active users' weights. Without a `leaf`, every user has the weight 1.
    pub(super) fn recompute_weights(&mut self, leaf: Option<&Queue>) {
        let active_users = self.users.iter().filter(|(_, user)| user.is_active());
        let weights =
            active_users.map(|(name, _)| leaf.map_or(1.0, |leaf| leaf.get_user_weight(name)));
        self.active_weight = weights.map(|weight| to_fixed_point(weight.into())).sum();
    }

    /// Adds one user to the inputs of the user limit. A `sign` of -1 subtracts the user.
    fn add_user_to_sums(&mut self, user: &UserUsage, weight: f32, sign: i64, queues: &QueueSet) {
        if user.is_active() {
            self.active_weight += to_fixed_point(weight.into()) * i128::from(sign);
        }
        for (partition, used) in user.iter_partitions() {
            let usage = self.get_or_insert_partition(partition);
            usage.share_sum.add_share(partition, queues, used, sign);
            if user.is_active() {
                usage.used_by_active_users += &used.multiply_by(sign);
            }
        }
    }

    fn find_partition(&self, name: &str) -> Option<&PartitionUsage> {
        self.partitions
            .iter()
            .find(|usage| is_same_partition(&usage.name, name))
    }

    fn get_or_insert_partition(&mut self, name: &str) -> &mut PartitionUsage {
        let existing = self
            .partitions
            .iter()
            .position(|usage| is_same_partition(&usage.name, name));
        let index = existing.unwrap_or(self.partitions.len());
        if existing.is_none() {
            self.partitions.push(PartitionUsage {
                name: name.to_owned(),
                ..PartitionUsage::default()
            });
        }
        &mut self.partitions[index]
    }
}
