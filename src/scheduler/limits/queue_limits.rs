//! The limits of one queue: its maximum capacity and `max-parallel-apps`.

use std::sync::LazyLock;

use super::{
    check_result::{JobCountLimit, LimitCheck, LimitKind},
    request::{CapacityBasis, Requester},
};
use crate::{
    queue_path::is_within,
    resources::Resources,
    scheduler::state::{PartitionAmounts, QueueRef, SchedulingState, UsageTracker},
};

static EMPTY_USAGE: LazyLock<UsageTracker> = LazyLock::new(UsageTracker::default);

pub(super) fn get_usage(state: &SchedulingState, basis: CapacityBasis) -> &UsageTracker {
    match basis {
        CapacityBasis::Available => &state.usage,
        CapacityBasis::Total | CapacityBasis::Peak => &EMPTY_USAGE,
    }
}

/// `queue` with the capacities that `basis` assumes.
pub(super) fn select_capacities<'a>(
    state: &'a SchedulingState,
    mut queue: QueueRef<'a>,
    basis: CapacityBasis,
) -> QueueRef<'a> {
    if basis == CapacityBasis::Peak && state.queues.is_current(queue.capacities) {
        queue.capacities = state.queues.peak_capacities();
    }
    queue
}

/// A queue's maximum capacity in one partition, and the usage that counts against it.
pub struct QueueMaximum {
    limit: Resources,
    /// Includes the reservations that the requester must respect.
    used: Resources,
    is_partition_total: bool,
}

impl QueueMaximum {
    pub fn new(
        state: &SchedulingState,
        requester: Requester,
        queue: QueueRef,
        partition: &str,
        basis: CapacityBasis,
    ) -> Self {
        let QueueRef { queue, capacities } = select_capacities(state, queue, basis);
        let limit = capacities.get_capacity(queue, partition).max.clone();
        let total = capacities.get_total(partition);
        let is_partition_total = state.get_calculator().fits_in(total, &limit);

        let usage = get_usage(state, basis).get_queue(&queue.path);
        let mut used = usage.get_used(partition).clone();
        if basis == CapacityBasis::Available && !is_partition_total {
            for reservation in requester.iter_blocking_reservations(&state.reservations) {
                if is_within(&reservation.queue, &queue.path) {
                    used += &reservation.get_amounts(partition);
                }
            }
        }

        Self {
            limit,
            used,
            is_partition_total,
        }
    }

    pub fn is_partition_total(&self) -> bool {
        self.is_partition_total
    }

    /// A maximum that covers the whole partition is not enforced: only the clusters' capacity is.
    /// Otherwise one overcommitted cluster would block assignment to the others.
    pub fn blocks_request(&self, state: &SchedulingState, request: &Resources) -> bool {
        (!self.is_partition_total || state.has_unplaced_usage) && self.is_exceeded(state, request)
    }

    pub(super) fn into_check<'a>(
        self,
        state: &SchedulingState,
        path: &'a str,
        request: PartitionAmounts<'a>,
    ) -> LimitCheck<&'a str> {
        LimitCheck {
            kind: LimitKind::QueueMaximum,
            subject: path,
            cluster: None,
            partition: Some(request.partition),
            is_exceeded: self.is_exceeded(state, request.amounts),
            limit: self.limit,
            used: self.used,
            requested: request.amounts.clone(),
            job_count: None,
            user_limit_rule: None,
            is_partition_total: self.is_partition_total,
            counts_vcores: state.get_calculator().counts_vcores(),
        }
    }

    fn is_exceeded(&self, state: &SchedulingState, request: &Resources) -> bool {
        !state
            .get_calculator()
            .fits_in(&(&self.used + request), &self.limit)
    }
}

/// `None` if `queue`, which is at `path`, has no `max-parallel-apps`.
pub fn check_queue_parallel_jobs<'a>(
    state: &SchedulingState,
    requester: Requester,
    path: &'a str,
    queue: QueueRef,
    basis: CapacityBasis,
) -> Option<LimitCheck<&'a str>> {
    let mut job_count = JobCountLimit {
        max_jobs: queue.queue.max_parallel_apps?,
        active_jobs: get_usage(state, basis).get_queue(path).active_count(),
    };
    if basis == CapacityBasis::Available {
        let preemptions = requester.iter_blocking_preemptions(&state.reservations);
        let own_preemptions = preemptions.filter(|other| is_within(&other.queue, path));
        job_count.active_jobs += own_preemptions.count() as i64;
    }
    let kind = LimitKind::QueueParallelJobs;
    Some(LimitCheck::from_job_count(kind, path, job_count))
}
