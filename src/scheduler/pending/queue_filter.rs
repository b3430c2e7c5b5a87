//! Applies the limits of one queue to demands, with the same functions that check a single job.

use super::demand::{Demand, Exemption, UserDemand};
use crate::{
    resources::{Calculator, Resources, is_same_partition},
    scheduler::{
        limits::{
            CapacityBasis, QueueMaximum, Requester, UserRequest, check_queue_on_cluster,
            check_queue_parallel_jobs, compute_applicable_limit, is_within_user_limit,
        },
        state::{ClusterMask, QueueRef, SchedulingState},
    },
};

/// A queue can be both while a leaf that became a parent drains, with different limits.
#[derive(Clone, Copy, PartialEq)]
pub enum QueueRole {
    Leaf,
    Parent,
}

/// The inputs with which the limits are evaluated.
#[derive(Clone, Copy)]
pub struct FilterContext<'a> {
    pub state: &'a SchedulingState,
    /// The partition of the tree.
    pub partition: &'a str,
    pub basis: CapacityBasis,
    pub requester: Requester<'a>,
}

pub struct QueueFilter<'a> {
    context: FilterContext<'a>,
    queue: QueueRef<'a>,
    /// In the partition of the tree. `None` if the filter applies only the user limit.
    maximum: Option<QueueMaximum>,
    is_at_max_jobs: bool,
}

impl<'a> QueueFilter<'a> {
    /// `None` if no revision has the queue, which then has no limits.
    pub fn new(context: FilterContext<'a>, path: &str, role: QueueRole) -> Option<Self> {
        let FilterContext { state, basis, .. } = context;
        let queue = match role {
            QueueRole::Leaf => state.queues.find_leaf(path)?,
            QueueRole::Parent => state.queues.find_queue(path)?,
        };
        let maximum = QueueMaximum::new(state, context.requester, queue, context.partition, basis);
        let parallel_jobs = check_queue_parallel_jobs(state, context.requester, path, queue, basis);

        Some(Self {
            context,
            queue,
            maximum: Some(maximum),
            is_at_max_jobs: basis == CapacityBasis::Available
                && parallel_jobs.is_some_and(|check| check.is_exceeded),
        })
    }

    pub fn into_user_limit_only(self) -> Self {
        Self {
            maximum: None,
            ..self
        }
    }

    /// The subset of `clusters` on which this queue's limits admit `demand`.
    pub fn filter_clusters(&self, demand: &Demand, mut clusters: ClusterMask) -> ClusterMask {
        if demand.exemption == Exemption::AllLimits {
            return clusters;
        }
        let mut user_checks = demand.user_checks.iter();
        let is_leaf_filter = self.context.requester.queue == &*self.queue.queue.path;
        if !self.admits_size(demand)
            || (is_leaf_filter && !user_checks.all(|check| self.admits_user(check)))
        {
            return ClusterMask::EMPTY;
        }

        let FilterContext {
            state, requester, ..
        } = self.context;
        if self.maximum.is_some() && self.context.basis == CapacityBasis::Available {
            let path = &self.queue.queue.path;
            for index in (clusters & state.clusters.with_queue_limits()).iter() {
                let master = demand.get_master();
                if check_queue_on_cluster(state, requester, index, path, master).is_some() {
                    clusters.remove(index);
                }
            }
        }
        clusters
    }

    fn admits_size(&self, demand: &Demand) -> bool {
        let Some(maximum) = &self.maximum else {
            return true;
        };
        let FilterContext {
            state,
            partition,
            basis,
            requester,
        } = self.context;

        !self.is_at_max_jobs
            && demand.requests.iter().all(|request| {
                if is_same_partition(&request.partition, partition) {
                    return !maximum.blocks_request(state, &request.amounts);
                }
                !QueueMaximum::new(state, requester, self.queue, &request.partition, basis)
                    .blocks_request(state, &request.amounts)
            })
    }

    fn admits_user(&self, check: &UserDemand) -> bool {
        let state = self.context.state;
        let no_usage = Resources::ZERO;
        let used = match self.context.basis {
            CapacityBasis::Available => &check.used,
            CapacityBasis::Total | CapacityBasis::Peak => &no_usage,
        };
        let before_last_container = used + &check.min_earlier;
        if before_last_container.is_zero() {
            return true;
        }

        let request = UserRequest {
            partition: &check.partition,
            weight: check.weight,
            used,
            earlier_containers: &check.max_earlier,
            is_active: true,
        };
        let limit = compute_applicable_limit(state, self.queue, &request);
        let total = self.queue.capacities.get_total(&check.partition);
        let calculator = state.get_calculator();
        if is_within_user_limit(calculator, &before_last_container, &limit, total) {
            return true;
        }
        if *calculator == Calculator::Memory || check.min_earlier == check.max_earlier {
            return false;
        }

        // With several resources, rounding can give a request inside the range a limit that is up to
        // `2 * weight + 2` minimum allocations above that of `max_earlier`.
        let compute_share = |amounts| calculator.compute_dominant_share(amounts, total);
        let step_share = compute_share(state.queues.config().minimum_allocation());
        compute_share(&before_last_container)
            <= compute_share(&limit) + f64::from(2.0 * check.weight + 2.0) * step_share
    }
}
