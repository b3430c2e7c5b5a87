//! Bounds the work of one cycle, and so the time for which a write waits for the previous cycle.
//!
//! Costs are in the units of [`crate::store::estimate_job_cost`].

use std::time::{Duration, Instant};

/// The largest cost of a batch.
pub const BATCH_SIZE: usize = 1000;
/// A large request is split into commands of this cost, which is also the smallest limit of a batch.
pub const SLICE_SIZE: usize = 100;

/// This leaves a margin below 100 ms for a checkpoint or a sweep, which only some cycles have.
const TARGET_CYCLE_DURATION: Duration = Duration::from_millis(55);
/// A new job has one event for its submission, and one for its assignment.
const EVENTS_PER_COST_UNIT: usize = 2;

/// A cycle applies at least one command, and defers those that exceed its budget to the next cycle.
#[derive(Clone, Copy)]
pub struct CycleBudget {
    /// The limit on the estimated cost of the commands, and on that of the deletions.
    pub max_cost: usize,
    /// Bounds the commit of commands that change more jobs than their estimate.
    pub max_events: usize,
    /// Bounds commands that are slow to apply.
    pub deadline: Option<Instant>,
}

impl CycleBudget {
    /// Does not depend on the speed of the machine.
    #[cfg(test)]
    pub const DETERMINISTIC: Self = Self {
        max_cost: BATCH_SIZE,
        max_events: usize::MAX,
        deadline: None,
    };

    pub fn is_exhausted(&self, cost: usize, event_count: usize) -> bool {
        cost >= self.max_cost
            || event_count >= self.max_events
            || self
                .deadline
                .is_some_and(|deadline| Instant::now() >= deadline)
    }
}

/// Adapts the batch size to [`TARGET_CYCLE_DURATION`]. A job costs several times as much in a large store as in a small
/// one, and a larger batch writes less for each job.
pub struct BatchSizer {
    max_cost: usize,
}

impl Default for BatchSizer {
    fn default() -> Self {
        Self {
            max_cost: SLICE_SIZE,
        }
    }
}

impl BatchSizer {
    pub fn create_budget(&self, cycle_start: Instant) -> CycleBudget {
        CycleBudget {
            max_cost: self.max_cost,
            max_events: self.max_cost * EVENTS_PER_COST_UNIT,
            deadline: Some(cycle_start + TARGET_CYCLE_DURATION),
        }
    }

    /// Records a cycle that used its whole budget. A partial cycle does not indicate the duration of a full one.
    pub fn record_full_cycle(&mut self, duration: Duration) {
        // Both directions are gradual: a cycle that defers its commit appears faster than it is, and one with a
        // checkpoint appears slower.
        let scale = TARGET_CYCLE_DURATION
            .div_duration_f64(duration)
            .clamp(0.8, 1.25);
        self.max_cost = ((self.max_cost as f64 * scale) as usize).clamp(SLICE_SIZE, BATCH_SIZE);
    }
}

/// The items of a request that one command applies.
pub struct Slice<T> {
    pub items: Vec<T>,
    pub cost: usize,
}

impl<T> Default for Slice<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            cost: 0,
        }
    }
}

/// Splits `items` into at least one slice. Each ends with the item at which its cost reaches [`SLICE_SIZE`].
pub fn split_into_slices<T>(items: Vec<T>, estimate_cost: impl Fn(&T) -> usize) -> Vec<Slice<T>> {
    let mut slices = Vec::new();
    let mut slice = Slice::default();

    for item in items {
        if slice.cost >= SLICE_SIZE {
            slices.push(std::mem::take(&mut slice));
        }
        slice.cost += estimate_cost(&item);
        slice.items.push(item);
    }
    slices.push(slice);
    slices
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batch_size_converges_to_the_target_duration_within_its_bounds() {
        let mut sizer = BatchSizer::default();
        for (job_duration_us, expected_cost) in [(1, BATCH_SIZE), (100, 550), (5000, SLICE_SIZE)] {
            for _ in 0..20 {
                let duration = Duration::from_micros(job_duration_us * sizer.max_cost as u64);
                sizer.record_full_cycle(duration);
            }
            assert!(
                sizer.max_cost.abs_diff(expected_cost) <= 1,
                "{job_duration_us}"
            );
        }
    }

    #[test]
    fn slices_end_at_their_cost_and_preserve_the_order() {
        for (costs, expected) in [
            (vec![], vec![vec![]]),
            (vec![60, 40], vec![vec![60, 40]]),
            (vec![60, 50, 500, 1], vec![vec![60, 50], vec![500], vec![1]]),
        ] {
            let slices = split_into_slices(costs, |cost| *cost);
            let items: Vec<_> = slices.into_iter().map(|slice| slice.items).collect();
            assert_eq!(items, expected);
        }
    }
}
