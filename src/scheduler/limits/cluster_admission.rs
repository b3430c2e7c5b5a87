//! Whether a cluster would start a job: its capacity, combined with the guarantees and the limits of
//! its own queues.

use super::{
    check_result::LimitCheck,
    cluster_fit::ClusterFit,
    cluster_queue_limits::{
        MasterRequest, check_cluster_queue, check_cluster_user, is_within_guarantee,
    },
    request::{CapacityBasis, PartitionRequests, QuotaRequest, Requester},
};
use crate::{
    queue_path::iter_ancestors,
    scheduler::state::{ClusterIndex, SchedulingState},
};

/// Returns the check that fails on the one of `clusters` that is closest to admitting the job; `None` if one admits the job.
pub(super) fn check_candidates<'a>(
    state: &'a SchedulingState,
    request: &QuotaRequest<'a>,
    clusters: &[ClusterIndex],
    basis: CapacityBasis,
) -> Option<LimitCheck<&'a str>> {
    let fit = ClusterFit::new(state, request, basis);
    let is_current = basis == CapacityBasis::Available;
    let mut limit_check = None;

    for &index in clusters {
        let has_capacity = fit.fits_on_cluster(index)
            || (is_current && is_guaranteed(state, index, request.queue, fit.requests()));
        if !has_capacity {
            continue;
        }
        if !is_current {
            return None;
        }
        let check = find_cluster_limit(state, request, index)?;
        limit_check.get_or_insert(check);
    }
    limit_check.or_else(|| fit.check_closest_cluster(clusters))
}

/// Like [`check_candidates`] with the current usage, but returns a passed check instead of `None`.
pub fn check_best_cluster<'a>(
    state: &'a SchedulingState,
    request: &QuotaRequest<'a>,
    clusters: &[ClusterIndex],
) -> Option<LimitCheck<&'a str>> {
    let basis = CapacityBasis::Available;
    check_candidates(state, request, clusters, basis).or_else(|| {
        // A job within its queue's guarantee passes even on a full cluster.
        let mut check = ClusterFit::new(state, request, basis).check_clusters(clusters)?;
        check.is_exceeded = false;
        Some(check)
    })
}

/// The limit of the cluster's own queues that would block the job there.
pub fn find_cluster_limit<'a>(
    state: &'a SchedulingState,
    request: &QuotaRequest<'a>,
    index: ClusterIndex,
) -> Option<LimitCheck<&'a str>> {
    if !state.clusters.with_queue_limits().contains(index) {
        return None;
    }
    let cluster = &state.clusters[index];

    let master = MasterRequest::from_requirements(request.requirements);
    iter_ancestors(request.queue)
        .find_map(|path| check_queue_on_cluster(state, request.to_requester(), index, path, master))
        .or_else(|| check_cluster_user(cluster, request.queue, request.user, master))
}

/// The limit of the cluster's queue at `path` that `master` exceeds. A job that has reserved the
/// cluster in that queue also reserves its part of the ApplicationMaster share.
pub fn check_queue_on_cluster<'a>(
    state: &'a SchedulingState,
    requester: Requester,
    index: ClusterIndex,
    path: &'a str,
    master: MasterRequest,
) -> Option<LimitCheck<&'a str>> {
    let cluster = &state.clusters[index];
    let reserved_master = requester
        .iter_cluster_reservations(&state.reservations, cluster.id())
        .find(|reservation| reservation.queue == path)
        .map(|reservation| MasterRequest::from_requirements(&reservation.requirements))
        .filter(|reserved| reserved.partition == master.partition);

    let Some(reserved) = reserved_master.filter(|_| !master.size.is_zero()) else {
        return check_cluster_queue(cluster, path, master);
    };

    let both_masters = MasterRequest {
        size: &(master.size + reserved.size),
        ..master
    };
    let mut check = check_cluster_queue(cluster, path, both_masters)?;
    if check.job_count.is_none() {
        check.used += reserved.size;
        check.requested -= reserved.size;
    }
    Some(check)
}

/// Whether the cluster guarantees `leaf` these resources, so that it preempts for them if it is full.
pub fn is_guaranteed(
    state: &SchedulingState,
    index: ClusterIndex,
    leaf: &str,
    requests: &PartitionRequests,
) -> bool {
    if !state.clusters.with_queue_limits().contains(index) {
        return false;
    }
    let cluster = &state.clusters[index];

    // A cluster that counts only memory would not preempt for another resource.
    let counts_all_resources = cluster.get_reported_vcore_counting() == Some(true);
    let is_within_guarantees = requests.iter().all(|request| {
        (counts_all_resources || request.amounts.custom.is_empty())
            && is_within_guarantee(cluster, leaf, request.partition, request.amounts)
    });

    // The report of the guarantee may be older than that of the capacity.
    is_within_guarantees
        && ClusterFit::from_amounts(
            state,
            Requester::ANY,
            requests.clone(),
            CapacityBasis::Total,
        )
        .fits_on_cluster(index)
}
