//! Which clusters a job may be assigned to, and with what probability.
//! Entry points: [`find_candidates`] and [`compute_shares`].

use std::sync::Arc;

use prost::Message;

use super::{
    decision::{ClusterExclusions, PendingReason},
    limits::{CapacityBasis, ClusterFit, QuotaRequest, find_cluster_limit, is_guaranteed},
    state::{AllowedClusters, Cluster, ClusterIndex, FilterReason, Route, SchedulingState},
};
use crate::{
    federation::{Candidate, Policy, Router},
    job::{Job, JobRequirements},
    resources::Resources,
};

/// The clusters that were offered to the policy, in ascending order, with the probability of each.
#[derive(Default)]
pub struct ClusterShares {
    pub clusters: Vec<ClusterIndex>,
    pub shares: Vec<f64>,
}

/// The router of the effective policy of `queue`.
pub fn get_router<'a>(
    state: &'a SchedulingState,
    queue: &str,
) -> Result<&'a Router, PendingReason> {
    get_policy_router(state.policies.find_effective(queue))
}

fn get_policy_router(policy: Option<&Arc<Policy>>) -> Result<&Router, PendingReason> {
    let Some(policy) = policy else {
        return Ok(Router::UNIFORM);
    };
    policy
        .router()
        .map_err(|cause| PendingReason::PolicyUnroutable {
            policy_queue: policy.record.queue.clone(),
            cause: cause.to_owned(),
        })
}

/// The part of `requirements` that decides the candidate clusters. Jobs with equal keys have the
/// same candidates.
pub fn to_routing_key(state: &SchedulingState, requirements: &JobRequirements) -> JobRequirements {
    let mut key = JobRequirements {
        total_request: Resources::ZERO,
        last_container: Resources::ZERO,
        master_container: Resources::ZERO,
        ..requirements.clone()
    };

    // Only a cluster with RPC can give an ApplicationMaster a custom resource, regardless of the amount.
    for name in requirements.master_container.custom.keys() {
        key.master_container.set_custom(name, 1);
    }

    for request in &mut key.partition_requests {
        request.total_request = Resources::ZERO;
        request.last_container = Resources::ZERO;
    }

    // All runtimes between the limits of two clusters produce the same candidates, so round down.
    if requirements.shell_command_runtime_ms > 0 {
        let clusters = state.config.clusters.iter();
        key.shell_command_runtime_ms = clusters
            .filter_map(|cluster| cluster.max_command_runtime)
            .map(|limit| limit.as_millis() as i64)
            .filter(|limit_ms| *limit_ms <= requirements.shell_command_runtime_ms)
            .fold(1, i64::max);
    }
    key
}

/// Returns the queue's router, and the result of filtering each cluster for the job.
pub fn get_route<'a>(
    state: &'a SchedulingState,
    queue: &str,
    requirements: &JobRequirements,
) -> Result<(&'a Router, Arc<Route>), PendingReason> {
    let policy = state.policies.find_effective(queue);
    let router = get_policy_router(policy)?;

    let mut routing_key = to_routing_key(state, requirements);
    if !router.depends_on_queue_name() {
        routing_key.submitted_queue.clear();
    }

    let mut cache_key = Vec::with_capacity(64);
    cache_key.extend(
        policy
            .map_or(0, |policy| policy.record.revision)
            .to_le_bytes(),
    );
    routing_key
        .encode_length_delimited(&mut cache_key)
        .expect("a Vec grows as needed");
    if state.clusters.has_queue_filters() {
        cache_key.extend(queue.as_bytes());
    }

    let compute_route = || filter_clusters(state, router, queue, &routing_key);
    Ok((
        router,
        state
            .clusters
            .route_cache()
            .get_or_insert_with(cache_key, compute_route),
    ))
}

fn filter_clusters(
    state: &SchedulingState,
    router: &Router,
    queue: &str,
    requirements: &JobRequirements,
) -> Arc<Route> {
    let apply_policy = |ids: &[&str]| {
        router.filter_candidates(
            ids,
            &requirements.submitted_queue,
            &requirements.preferred_cluster,
        )
    };

    let mut filter_results = Vec::with_capacity(state.clusters.len());
    let mut eligible_ids = Vec::new();
    for cluster in state.clusters.iter() {
        let result = cluster.check_schedulable(queue, requirements);
        if result.is_ok() {
            eligible_ids.push(cluster.id());
        }
        filter_results.push(result);
    }

    let eligible_results = filter_results.iter_mut().filter(|result| result.is_ok());
    for (result, policy_result) in eligible_results.zip(apply_policy(&eligible_ids)) {
        *result = policy_result.map_err(FilterReason::ExcludedByPolicy);
    }

    let depends_on_health = router.depends_on_other_clusters(&requirements.preferred_cluster);
    let is_allowed = |index: &ClusterIndex| {
        let cluster = &state.clusters[*index];
        if depends_on_health || cluster.check_active().is_ok() {
            return filter_results[index.0].is_ok();
        }
        cluster.is_allowed(queue, requirements) && apply_policy(&[cluster.id()]) == [Ok(())]
    };
    let allowed = AllowedClusters {
        clusters: state.clusters.iter_indexes().filter(is_allowed).collect(),
        depends_on_health,
    };
    Route::new(filter_results, allowed)
}

/// Like [`find_candidates`], but regardless of pauses and of the clusters' states, so that neither
/// changes the result.
pub fn find_allowed_clusters(
    state: &SchedulingState,
    queue: &str,
    requirements: &JobRequirements,
) -> AllowedClusters {
    get_route(state, queue, requirements).map_or_default(|(_, route)| route.allowed)
}

/// The clusters that the job may be assigned to once they have capacity. The list is never empty.
pub fn find_candidates(
    state: &SchedulingState,
    queue: &str,
    requirements: &JobRequirements,
) -> Result<Arc<[ClusterIndex]>, PendingReason> {
    let (router, route) = get_route(state, queue, requirements)?;
    select_candidates(state, queue, router, &route)
}

/// The second half of [`find_candidates`], for a caller that has the route already.
pub fn select_candidates(
    state: &SchedulingState,
    queue: &str,
    router: &Router,
    route: &Route,
) -> Result<Arc<[ClusterIndex]>, PendingReason> {
    if let Some((paused_queue, reason)) = state.find_pause(queue) {
        return Err(PendingReason::Paused {
            queue: paused_queue.clone(),
            reason: reason.clone(),
        });
    }
    if router.rejects_all() {
        return Err(PendingReason::PolicyRejectsAll {
            queue: queue.to_owned(),
        });
    }
    if route.filter_results.is_empty() {
        return Err(PendingReason::NoClusters);
    }
    if route.candidates.is_empty() {
        let exclusions = ClusterExclusions::new(&state.clusters, &route.filter_results);
        return Err(PendingReason::NoEligibleCluster(exclusions));
    }
    Ok(route.candidates.clone())
}

/// Whether the policy allows any cluster that is compatible with the job, healthy or not.
pub fn has_compatible_cluster(state: &SchedulingState, job: &Job) -> bool {
    let requirements = &job.requirements;
    let compatible_ids: Vec<_> = state
        .clusters
        .iter()
        .filter(|cluster| cluster.check_compatible(requirements).is_ok())
        .map(Cluster::id)
        .collect();
    if compatible_ids.is_empty() {
        return false;
    }

    // An unroutable policy may be replaced, so it excludes nothing permanently.
    let Ok(router) = get_router(state, &job.queue) else {
        return true;
    };
    let results = router.filter_candidates(
        &compatible_ids,
        &requirements.submitted_queue,
        &requirements.preferred_cluster,
    );
    results.iter().any(Result::is_ok)
}

/// Whether the job may be assigned to `cluster`. Limits and capacity are ignored.
pub fn is_candidate(state: &SchedulingState, job: &Job, cluster: &str) -> bool {
    let candidates = find_candidates(state, &job.queue, &job.requirements).unwrap_or_default();
    state
        .clusters
        .find_index(cluster)
        .is_some_and(|index| candidates.contains(&index))
}

/// Offers the queue's policy the `candidates` that would start the job now. If there are none, it
/// offers those that would preempt for the job, or else all of them in a queue in observe mode.
pub fn compute_shares(
    state: &SchedulingState,
    request: &QuotaRequest,
    candidates: &[ClusterIndex],
) -> ClusterShares {
    let Ok(router) = get_router(state, request.queue) else {
        return ClusterShares::default();
    };
    let fit = ClusterFit::new(state, request, CapacityBasis::Available);
    let select_clusters = |has_capacity: &dyn Fn(ClusterIndex) -> bool| -> Vec<_> {
        let indexes = candidates.iter().copied();
        indexes
            .filter(|index| has_capacity(*index))
            .filter(|index| find_cluster_limit(state, request, *index).is_none())
            .collect()
    };

    let mut clusters = select_clusters(&|index| fit.fits_on_cluster(index));
    if clusters.is_empty() {
        clusters =
            select_clusters(&|index| is_guaranteed(state, index, request.queue, fit.requests()));
    }
    if clusters.is_empty() && state.is_observed(request.queue) {
        clusters = candidates.to_vec();
    }

    let build_offer = |index: &ClusterIndex| Candidate {
        id: state.clusters[*index].id(),
        available_mb: fit.get_available_memory_mb(*index, &request.requirements.partition),
    };
    let offers: Vec<_> = clusters.iter().map(build_offer).collect();
    ClusterShares {
        clusters,
        shares: router.compute_shares(&offers),
    }
}
