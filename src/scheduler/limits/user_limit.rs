//! The limits of one user: the user limit in a leaf, and `max-parallel-apps`.

use super::{
    check_result::{JobCountLimit, LimitCheck, LimitKind},
    queue_limits::{get_usage, select_capacities},
    request::{CapacityBasis, QuotaRequest, Requester},
};
use crate::{
    job::PartitionRequestRef,
    resources::{Calculator, Resources},
    scheduler::state::{QueueRef, SchedulingState},
};

/// The inputs of the user limit, apart from the usage of the leaf.
pub struct UserRequest<'a> {
    pub partition: &'a str,
    pub weight: f32,
    pub used: &'a Resources,
    /// The part of the job's request that the leaf's `UserLimitRule` counts.
    pub earlier_containers: &'a Resources,
    /// The user counts in the leaf's active users already.
    pub is_active: bool,
}

/// The user's limit at the moment when YARN would allocate the job's last container.
pub fn compute_applicable_limit(
    state: &SchedulingState,
    leaf: QueueRef,
    request: &UserRequest,
) -> Resources {
    // For a user without usage the maximum user limit applies. Otherwise two large jobs could
    // block each other in an idle queue.
    if request.used.is_zero() {
        return leaf
            .capacities
            .compute_user_ceiling(leaf.queue, request.partition, request.weight);
    }

    let mut inputs = state.get_user_limit_inputs(&leaf.queue.path, request.partition);
    if !request.is_active {
        inputs.active_used += request.used;
        inputs.active_weight += request.weight;
    }

    // The limit grows with usage, and so with the job's own earlier containers.
    if !request.earlier_containers.is_zero() {
        let total = leaf.capacities.get_total(request.partition);
        let added_ratio = state
            .get_calculator()
            .compute_dominant_share(request.earlier_containers, total);
        inputs.consumed_ratio = (f64::from(inputs.consumed_ratio) + added_ratio) as f32;
        inputs.active_used += request.earlier_containers;
    }
    leaf.capacities
        .compute_user_limit(leaf.queue, request.partition, request.weight, &inputs)
        .limit
}

/// `total` is the capacity of the partition.
pub fn is_within_user_limit(
    calculator: &Calculator,
    before_last_container: &Resources,
    limit: &Resources,
    total: &Resources,
) -> bool {
    calculator.compute_rank(before_last_container, total) <= calculator.compute_rank(limit, total)
}

/// Whether the user limit blocks the job now, in any of its partitions.
pub fn exceeds_user_limit(state: &SchedulingState, request: &QuotaRequest) -> bool {
    let Some(leaf) = state.queues.find_leaf(request.queue) else {
        return false;
    };
    let mut parts = request.requirements.iter_partition_requests();
    parts.any(|part| {
        check_user_limit(state, request, part, leaf, CapacityBasis::Available).is_exceeded
    })
}

/// As in YARN, the user's usage before the job's last container must be within the limit. With
/// `strict-user-limit`, the usage after it must be within the limit that results from that usage.
pub(super) fn check_user_limit<'a>(
    state: &SchedulingState,
    request: &QuotaRequest<'a>,
    part: PartitionRequestRef<'a>,
    leaf: QueueRef,
    basis: CapacityBasis,
) -> LimitCheck<&'a str> {
    let leaf = select_capacities(state, leaf, basis);
    let calculator = state.get_calculator();
    let usage = get_usage(state, basis).get_queue(request.queue);
    let user_usage = usage.get_user(request.user);
    let mut used = user_usage.get_used(part.partition).clone();
    let mut is_exempt = false;
    if basis == CapacityBasis::Available {
        // A preemptor passed this check when it reserved, and has counted as usage since.
        let reservations = &state.reservations;
        is_exempt = request
            .job_id
            .is_some_and(|job_id| reservations.is_preemptor(job_id));
        if !is_exempt {
            used += &reservations.sum_user_preemptions(request.queue, request.user, part.partition);
        }
    }
    let user_limit_rule = leaf.queue.gateway.user_limit_rule;
    let requested =
        user_limit_rule.compute_counted_request(part.total_request, part.last_container);

    let user_request = UserRequest {
        partition: part.partition,
        weight: leaf.queue.get_user_weight(request.user),
        used: &used,
        earlier_containers: &requested,
        is_active: user_usage.is_active(),
    };
    let limit = compute_applicable_limit(state, leaf, &user_request);
    let total = leaf.capacities.get_total(part.partition);

    LimitCheck {
        kind: LimitKind::UserLimit,
        subject: request.user,
        cluster: None,
        partition: Some(part.partition),
        is_exceeded: !is_exempt
            && !is_within_user_limit(calculator, &(&used + &requested), &limit, total),
        limit,
        used,
        requested,
        job_count: None,
        user_limit_rule: Some(user_limit_rule),
        is_partition_total: false,
        counts_vcores: calculator.counts_vcores(),
    }
}

/// The jobs that count against the `max-parallel-apps` of `user`: the active ones, and the preemptors.
pub fn count_user_jobs(state: &SchedulingState, requester: Requester, user: &str) -> i64 {
    let preemptions = requester.iter_blocking_preemptions(&state.reservations);
    let preemptor_count = preemptions.filter(|other| other.user == user).count();
    state.usage.count_active_jobs(user) + preemptor_count as i64
}

/// `None` if the user has no `max-parallel-apps`.
pub fn check_user_parallel_jobs<'a>(
    state: &SchedulingState,
    requester: Requester,
    user: &'a str,
    basis: CapacityBasis,
) -> Option<LimitCheck<&'a str>> {
    let job_count = JobCountLimit {
        max_jobs: state.queues.config().get_user_max_parallel_apps(user)?,
        active_jobs: match basis {
            CapacityBasis::Available => count_user_jobs(state, requester, user),
            CapacityBasis::Total | CapacityBasis::Peak => 0,
        },
    };
    let kind = LimitKind::UserParallelJobs;
    Some(LimitCheck::from_job_count(kind, user, job_count))
}
