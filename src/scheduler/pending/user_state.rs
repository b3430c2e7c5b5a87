//! The part of a job's demand and position that depends on its user's usage in its leaf.

use super::{
    demand::{Demand, UserDemand},
    demand_set::DemandSet,
    order::{JobSortKey, LeafSortKey},
    queue_tree::QueueNode,
};
use crate::scheduler::{
    limits::check_cluster_user,
    state::{SchedulingState, UserUsage},
};

pub struct UserState<'a> {
    state: &'a SchedulingState,
    queue: &'a str,
    name: &'a str,
    usage: &'a UserUsage,
    weight: f32,
    /// See [`LeafSortKey::new`].
    sort_memory_mb: i64,
}

impl<'a> UserState<'a> {
    pub fn new(state: &'a SchedulingState, leaf: &'a QueueNode, name: &'a str) -> Self {
        let queue = state.queues.find_leaf(&leaf.queue).map(|leaf| leaf.queue);
        let usage = state.usage.get_queue(&leaf.queue).get_user(name);
        let sort_memory_mb = if queue.is_some_and(|queue| queue.has_fair_ordering) {
            usage.get_used(&leaf.partition).memory_mb
        } else {
            0
        };

        Self {
            state,
            queue: &leaf.queue,
            name,
            usage,
            weight: queue.map_or(1.0, |queue| queue.get_user_weight(name)),
            sort_memory_mb,
        }
    }

    pub fn build_sort_key(&self, job: JobSortKey) -> LeafSortKey {
        LeafSortKey::new(job, self.sort_memory_mb)
    }

    /// Converts the demands of jobs into this user's.
    pub fn convert_demands(&self, demands: &DemandSet) -> DemandSet {
        // Sharing the jobs' own set limits the memory usage of a million subqueues.
        if self.weight == 1.0 && !self.usage.has_usage() && !self.has_preemptor() {
            return demands.clone();
        }
        demands.map(|demand| self.convert_demand(demand))
    }

    pub fn convert_user_check(&self, check: &UserDemand) -> UserDemand {
        let reservations = &self.state.reservations;
        let reserved = reservations.sum_user_preemptions(self.queue, self.name, &check.partition);
        UserDemand {
            used: self.usage.get_used(&check.partition) + &reserved,
            ..self.convert_idle_check(check)
        }
    }

    /// Converts the demands of jobs into this user's on an idle fleet.
    pub fn convert_idle_demands(&self, demands: &DemandSet) -> DemandSet {
        if self.weight == 1.0 {
            return demands.clone();
        }
        demands.map(|demand| {
            let checks = demand.user_checks.iter();
            Demand {
                user_checks: checks.map(|check| self.convert_idle_check(check)).collect(),
                ..demand.clone()
            }
        })
    }

    fn has_preemptor(&self) -> bool {
        let mut preemptions = self.state.reservations.iter_preemptions();
        preemptions.any(|other| other.user == self.name && other.queue == self.queue)
    }

    fn convert_idle_check(&self, check: &UserDemand) -> UserDemand {
        UserDemand {
            weight: self.weight,
            ..check.clone()
        }
    }

    fn convert_demand(&self, demand: &Demand) -> Demand {
        let mut converted = demand.to_queue_demand(demand.clusters);
        let checks = demand.user_checks.iter();
        converted.user_checks = checks.map(|check| self.convert_user_check(check)).collect();
        if self.state.is_observed(self.queue) {
            return converted;
        }

        for index in self.state.clusters.with_queue_limits().iter() {
            let cluster = &self.state.clusters[index];
            if check_cluster_user(cluster, self.queue, self.name, demand.get_master()).is_some() {
                converted.clusters.remove(index);
            }
        }
        converted
    }
}
