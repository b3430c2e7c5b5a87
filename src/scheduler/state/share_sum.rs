//! The sum of the users' shares of one partition in one leaf. It depends on the fleet's capacity, so after a change
//! of capacity it is recomputed, but only when it is read.

use std::sync::Arc;

use parking_lot::Mutex;

use super::queue_set::QueueSet;
use crate::resources::{Calculator, Resources};

/// Ratios and weights are summed in fixed point, so that a subtraction exactly undoes an addition.
const FIXED_POINT_ONE: f64 = (1_u128 << 80) as f64;

pub(super) fn to_fixed_point(number: f64) -> i128 {
    (number.clamp(0.0, 1e6) * FIXED_POINT_ONE) as i128
}

pub(super) fn from_fixed_point(number: i128) -> f32 {
    (number as f64 / FIXED_POINT_ONE) as f32
}

/// The calculator and the total capacity with which a share is computed.
#[derive(Debug)]
struct ShareBasis {
    calculator: Calculator,
    total: Resources,
}

#[derive(Clone, Debug)]
struct ComputedSum {
    basis: Arc<ShareBasis>,
    fixed_point_sum: i128,
}

impl ComputedSum {
    fn new(partition: &str, queues: &QueueSet) -> Self {
        let basis = ShareBasis {
            calculator: queues.config().calculator().clone(),
            total: queues.capacities().get_total(partition).clone(),
        };
        Self {
            basis: Arc::new(basis),
            fixed_point_sum: 0,
        }
    }

    fn is_valid_for(&self, partition: &str, queues: &QueueSet) -> bool {
        self.basis.total == *queues.capacities().get_total(partition)
            && self.basis.calculator == *queues.config().calculator()
    }

    fn add_share(&mut self, used: &Resources, sign: i64) {
        let ShareBasis { calculator, total } = &*self.basis;
        let share = calculator.compute_dominant_share(used, total);
        self.fixed_point_sum += to_fixed_point(share) * i128::from(sign);
    }
}

/// Snapshots with different capacities can share one instance, so each sum has the basis that it was computed for.
#[derive(Debug, Default)]
pub(super) struct ShareSum {
    /// Updated with every change of usage, and read without a lock.
    running: Option<ComputedSum>,
    /// The last sum that a read had to compute. The next change of usage makes it `running`, if it is still valid.
    cached: Mutex<Option<ComputedSum>>,
}

impl Clone for ShareSum {
    fn clone(&self) -> Self {
        Self {
            running: self.running.clone(),
            cached: Mutex::new(self.cached.lock().clone()),
        }
    }
}

impl ShareSum {
    /// `usages` has each user's usage of `partition`. It is consumed only if no sum is valid for `queues`.
    pub fn get_or_compute<'a>(
        &self,
        partition: &str,
        queues: &QueueSet,
        usages: impl Iterator<Item = &'a Resources>,
    ) -> f32 {
        let read_valid_sum = |sum: &Option<ComputedSum>| {
            let sum = sum
                .as_ref()
                .filter(|sum| sum.is_valid_for(partition, queues))?;
            Some(from_fixed_point(sum.fixed_point_sum))
        };
        if let Some(ratio) =
            read_valid_sum(&self.running).or_else(|| read_valid_sum(&self.cached.lock()))
        {
            return ratio;
        }

        let mut sum = ComputedSum::new(partition, queues);
        for used in usages {
            sum.add_share(used, 1);
        }
        let ratio = from_fixed_point(sum.fixed_point_sum);
        *self.cached.lock() = Some(sum);
        ratio
    }

    /// Adds the share of one user. A `sign` of -1 subtracts it.
    pub fn add_share(&mut self, partition: &str, queues: &QueueSet, used: &Resources, sign: i64) {
        let candidates = [self.running.take(), self.cached.get_mut().take()];
        self.running = candidates
            .into_iter()
            .flatten()
            .find(|sum| sum.is_valid_for(partition, queues));

        if let Some(sum) = &mut self.running {
            sum.add_share(used, sign);
        }
    }
}
