//! Combines the limits of users, queues and clusters into the one that blocks a job.

use smallvec::SmallVec;

use super::{
    check_result::LimitCheck,
    cluster_admission::check_candidates,
    queue_limits::{QueueMaximum, check_queue_parallel_jobs},
    request::{CapacityBasis, QuotaRequest},
    user_limit::{check_user_limit, check_user_parallel_jobs},
};
use crate::{
    queue_path::iter_ancestors,
    scheduler::state::{ClusterIndex, PartitionAmounts, SchedulingState},
};

/// The result of [`evaluate_queue_limits`].
pub type QueueChecks<'a> = SmallVec<LimitCheck<&'a str>, 6>;

/// Returns the limit that prevents the job's assignment to every one of `clusters`, if any does.
pub fn find_blocking_limit<'a>(
    state: &'a SchedulingState,
    request: &QuotaRequest<'a>,
    clusters: &[ClusterIndex],
    basis: CapacityBasis,
) -> Option<LimitCheck<&'a str>> {
    let queue_checks = evaluate_queue_limits(state, request, basis);
    select_blocking_limit(state, request, &queue_checks, clusters, basis)
}

/// Like [`find_blocking_limit`], for a caller that has evaluated the queue limits with the same `basis`.
pub fn select_blocking_limit<'a>(
    state: &'a SchedulingState,
    request: &QuotaRequest<'a>,
    queue_checks: &QueueChecks<'a>,
    clusters: &[ClusterIndex],
    basis: CapacityBasis,
) -> Option<LimitCheck<&'a str>> {
    let queue_check = queue_checks
        .iter()
        .filter(|check| check.is_exceeded)
        .min_by_key(|check| check.is_partition_total)
        .cloned();
    if queue_check
        .as_ref()
        .is_some_and(|check| !check.is_partition_total)
    {
        return queue_check;
    }

    // See `QueueMaximum::blocks_request` for a maximum that covers the whole partition.
    let cluster_check = check_candidates(state, request, clusters, basis);
    cluster_check.or(queue_check.filter(|_| state.has_unplaced_usage))
}

/// Returns the checks of the user's limits, and then of each queue's, from the leaf to the root.
pub fn evaluate_queue_limits<'a>(
    state: &SchedulingState,
    request: &QuotaRequest<'a>,
    basis: CapacityBasis,
) -> QueueChecks<'a> {
    let mut checks = SmallVec::new();
    let requester = request.to_requester();

    for path in iter_ancestors(request.queue) {
        let is_leaf = path.len() == request.queue.len();
        let queue_ref = if is_leaf {
            state.queues.find_leaf(path)
        } else {
            state.queues.find_queue(path)
        };
        let Some(queue) = queue_ref else {
            continue;
        };

        if is_leaf {
            for part in request.requirements.iter_partition_requests() {
                checks.push(check_user_limit(state, request, part, queue, basis));
            }
            checks.extend(check_user_parallel_jobs(
                state,
                requester,
                request.user,
                basis,
            ));
        }
        checks.extend(check_queue_parallel_jobs(
            state, requester, path, queue, basis,
        ));

        for part in PartitionAmounts::iter_requests(request.requirements) {
            let maximum = QueueMaximum::new(state, requester, queue, part.partition, basis);
            checks.push(maximum.into_check(state, path, part));
        }
    }
    checks
}
