//! Compares the usage of a queue with its guaranteed capacity.

use crate::{
    resources::{Calculator, Resources},
    scheduler::state::{PartitionAmounts, SchedulingState},
};

/// Zero for a queue that no revision has.
pub fn get_guarantee(state: &SchedulingState, path: &str, partition: &str) -> Resources {
    state.queues.find_queue(path).map_or_default(|queue_ref| {
        let capacity = queue_ref
            .capacities
            .get_capacity(queue_ref.queue, partition);
        capacity.min.clone()
    })
}

/// Whether `leaf` remains within its guarantee with `request`, and with its current preemptors.
pub fn is_within_guarantee(state: &SchedulingState, leaf: &str, request: PartitionAmounts) -> bool {
    let mut used = state.usage.get_queue(leaf).get_used(request.partition) + request.amounts;
    for reservation in state.reservations.iter_preemptions() {
        if reservation.queue == leaf {
            used += &reservation.get_amounts(request.partition);
        }
    }
    let guarantee = get_guarantee(state, leaf, request.partition);
    state.get_calculator().fits_in(&used, &guarantee)
}

/// Whether a queue that uses `used` still has its `guarantee` after subtracting `removed`, in at least
/// one counted resource that `removed` contains.
pub fn retains_guarantee(
    calculator: &Calculator,
    used: &Resources,
    removed: &Resources,
    guarantee: &Resources,
) -> bool {
    calculator.iter_counted_names(removed).any(|name| {
        let amount = removed.get_amount(name);
        amount > 0 && used.get_amount(name).saturating_sub(amount) >= guarantee.get_amount(name)
    })
}

/// Whether the jobs of `leaf` may be preempted while it is above its guarantee.
pub fn is_preemptible(state: &SchedulingState, leaf: &str) -> bool {
    let queue_ref = state.queues.find_leaf(leaf);
    queue_ref.is_some_and(|queue_ref| queue_ref.queue.gateway.is_preemptible)
        && !state.is_observed(leaf)
}
