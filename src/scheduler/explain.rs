//! Evaluates one job against the limits and the routing, without regard to other pending jobs.
//! Entry points: [`evaluate_job`] and [`get_pending_reason`].

use std::sync::Arc;

use super::{
    decision::{ClusterChoice, Decision, Explanation, PendingReason, PolicyRevision},
    limits::{
        CapacityBasis, ClusterFit, LimitCheck, LimitKind, QueueChecks, QuotaRequest,
        check_best_cluster, evaluate_queue_limits, find_blocking_limit, find_cluster_limit,
    },
    routing,
    state::{AllowedClusters, ClusterIndex, FilterReason, Route, SchedulingState},
};
use crate::{
    job::{Job, JobId},
    queue_path::is_within,
};

/// The job's current decision, if no job preceded it and its queue enforced limits.
pub fn evaluate_job(state: &SchedulingState, request: &QuotaRequest) -> Decision {
    let requirements = request.requirements;
    let (route, candidates) = match routing::get_route(state, request.queue, requirements) {
        Ok((router, route)) => {
            let candidates = routing::select_candidates(state, request.queue, router, &route);
            (route, candidates)
        }
        Err(reason) => {
            let filter_results = vec![Err(FilterReason::PolicyUnroutable); state.clusters.len()];
            (
                Route::new(filter_results, AllowedClusters::default()),
                Err(reason),
            )
        }
    };

    let queue_checks = evaluate_queue_limits(state, request, CapacityBasis::Available);
    let mut decision = build_base_decision(state, request, queue_checks, &route.candidates);
    decision.clusters = list_cluster_choices(state, request, &route);

    let preferred_cluster = &requirements.preferred_cluster;
    if !preferred_cluster.is_empty() && state.clusters.get(preferred_cluster).is_none() {
        decision.unknown_preferred_cluster = Some(preferred_cluster.clone());
    }

    let exceeds_limit = decision.limits.iter().any(|check| check.is_exceeded);
    if exceeds_limit || candidates.is_err() || requirements.total_request.is_zero() {
        decision.pending_reason = find_blocker(state, request, candidates);
    }
    decision
}

/// A decision with the job's queue limits and the capacity check of the best of `clusters`. It has
/// no cluster choices and no pending reason.
pub fn build_base_decision(
    state: &SchedulingState,
    request: &QuotaRequest,
    queue_checks: QueueChecks,
    clusters: &[ClusterIndex],
) -> Decision {
    let capacity_check = check_best_cluster(state, request, clusters);

    // A maximum that covers the whole partition is mostly redundant with the check of the cluster,
    // and does not block a job that passes that check.
    let is_blocked = state.has_unplaced_usage
        || capacity_check
            .as_ref()
            .is_none_or(|check| check.is_exceeded);
    let is_relevant = |check: &LimitCheck<&str>| match (check.is_partition_total, check.is_exceeded)
    {
        (false, _) => true,
        (true, true) => is_blocked,
        (true, false) => check.subject == request.queue,
    };
    let limits = queue_checks
        .into_iter()
        .filter(is_relevant)
        .chain(capacity_check);

    let policy = state
        .policies
        .find_effective(request.queue)
        .map(|policy| PolicyRevision {
            queue: policy.record.queue.clone(),
            revision: policy.record.revision,
        });

    Decision {
        queue: request.queue.to_owned(),
        partition: request.requirements.partition.clone(),
        total_request: request.total_request().clone(),
        policy,
        limits: limits.map(LimitCheck::into_owned).collect(),
        clusters: Vec::new(),
        pending_reason: None,
        unknown_preferred_cluster: None,
    }
}

fn list_cluster_choices(
    state: &SchedulingState,
    request: &QuotaRequest,
    route: &Route,
) -> Vec<ClusterChoice> {
    let offered = routing::compute_shares(state, request, &route.candidates);
    let mut shares = offered.clusters.into_iter().zip(offered.shares).peekable();

    let mut choices = Vec::with_capacity(state.clusters.len());
    for (index, filter_result) in state.clusters.iter_indexes().zip(&route.filter_results) {
        let share = match shares.next_if(|(offered_index, _)| *offered_index == index) {
            None => Err(match filter_result {
                Err(reason) => *reason,
                Ok(()) if find_cluster_limit(state, request, index).is_some() => {
                    FilterReason::ClusterQueueLimit
                }
                Ok(()) => FilterReason::InsufficientCapacity,
            }),
            Some((_, 0.0)) => Err(FilterReason::PolicyPrefersOther),
            Some((_, share)) => Ok(share),
        };
        choices.push(ClusterChoice {
            cluster: state.clusters[index].id().to_owned(),
            share,
        });
    }
    choices
}

fn find_blocker(
    state: &SchedulingState,
    request: &QuotaRequest,
    candidates: Result<Arc<[ClusterIndex]>, PendingReason>,
) -> Option<PendingReason> {
    let pinned_cluster = &request.requirements.pinned_cluster;
    if !pinned_cluster.is_empty() && state.clusters.get(pinned_cluster).is_none() {
        return Some(PendingReason::UnknownCluster(pinned_cluster.clone()));
    }
    let candidates = match candidates {
        Ok(candidates) => candidates,
        Err(reason) => return Some(reason),
    };
    if request.total_request().is_zero() {
        return Some(PendingReason::ResourcesUnresolved);
    }

    let current_check = find_blocking_limit(state, request, &candidates, CapacityBasis::Available)?;
    let queue = request.queue.to_owned();
    let reason = match find_blocking_limit(state, request, &candidates, CapacityBasis::Total) {
        Some(idle_check) => PendingReason::Infeasible {
            queue,
            check: Box::new(idle_check.into_owned()),
        },
        None => PendingReason::LimitExceeded {
            queue,
            reserved_for: find_counted_reservation(state, request, &current_check),
            check: Box::new(current_check.into_owned()),
        },
    };
    Some(add_excluded_cluster(state, request, reason))
}

/// A job whose reservation counts in the usage of `check`.
fn find_counted_reservation(
    state: &SchedulingState,
    request: &QuotaRequest,
    check: &LimitCheck<&str>,
) -> Option<JobId> {
    let requester = request.to_requester();
    let mut reservations = requester.iter_blocking_reservations(&state.reservations);

    let reservation = reservations.find(|reservation| {
        let is_in_scope = match check.kind {
            LimitKind::ClusterCapacity => reservation.cluster == check.subject,
            LimitKind::QueueMaximum => is_within(&reservation.queue, check.subject),
            _ => false,
        };
        let amounts = check.partition.map(|name| reservation.get_amounts(name));
        is_in_scope && amounts.is_some_and(|amounts| !amounts.is_zero())
    });
    reservation.map(|reservation| reservation.job_id)
}

/// If the candidates' capacity is the `reason`, adds a cluster that the job would fit, and that only
/// its state or an operator's setting excludes.
fn add_excluded_cluster(
    state: &SchedulingState,
    request: &QuotaRequest,
    reason: PendingReason,
) -> PendingReason {
    let is_capacity = |check: &LimitCheck| check.kind == LimitKind::ClusterCapacity;
    let route = routing::get_route(state, request.queue, request.requirements);
    let (Ok((_, route)), true) = (route, reason.get_check().is_some_and(is_capacity)) else {
        return reason;
    };

    // While some candidate is large enough, only a cluster that would admit the job now is a cause.
    let is_infeasible = matches!(reason, PendingReason::Infeasible { .. });
    let basis = if is_infeasible {
        CapacityBasis::Total
    } else {
        CapacityBasis::Available
    };
    let fit = ClusterFit::new(state, request, basis);

    let mut best = None;
    for (index, result) in state.clusters.iter_indexes().zip(&route.filter_results) {
        let Err(exclusion) = *result else {
            continue;
        };
        let is_only_inactive = route.allowed.clusters.contains(index);
        let is_cause = is_only_inactive
            || (is_infeasible
                && state.clusters[index]
                    .check_compatible(request.requirements)
                    .is_ok());

        if is_cause && (is_only_inactive || best.is_none()) && fit.fits_on_cluster(index) {
            best = Some((index, exclusion));
            if is_only_inactive {
                break;
            }
        }
    }

    match best {
        Some((index, exclusion)) => PendingReason::ExcludedCluster {
            cluster: state.clusters[index].id().to_owned(),
            exclusion,
            candidates: Box::new(reason),
        },
        None => reason,
    }
}

/// The pending reason of `job` that can be derived from `state`, without the order of the jobs.
pub fn get_pending_reason(state: &SchedulingState, job: &Job) -> PendingReason {
    if job.restore_hold {
        return PendingReason::RestoreHold;
    }
    if let Some(end_time_ms) = job.get_retry_time_ms() {
        return PendingReason::RetryDelay {
            attempt_number: job.get_attempt_number(),
            end_time_ms,
        };
    }
    let candidates = routing::find_candidates(state, &job.queue, &job.requirements);
    find_blocker(state, &QuotaRequest::from_job(job), candidates)
        .unwrap_or(PendingReason::BehindEarlierJobs)
}

/// Explains a pending job from the state alone, which every replica has.
pub fn explain_pending_job(state: &SchedulingState, job: &Job) -> Explanation {
    let mut decision = evaluate_job(state, &QuotaRequest::from_job(job));
    decision.pending_reason = Some(get_pending_reason(state, job));

    let reservation = state.reservations.find_by_job(job.id());
    Explanation {
        decision,
        queue_position: None,
        holders: None,
        victims: Vec::new(),
        reserved_cluster: reservation.map(|reservation| reservation.cluster.clone()),
    }
}
