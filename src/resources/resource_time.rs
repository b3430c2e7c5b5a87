//! Resources multiplied by the time for which they were allocated.

use std::{collections::BTreeMap, ops};

use super::vector::Resources;
use crate::pb;

/// A sum ignores further names, so that no cluster's reports can enlarge it without limit.
const MAX_CUSTOM_RESOURCES: usize = 256;
const MS_PER_SECOND: f64 = 1000.0;
const MILLICORES_PER_VCORE: f64 = 1000.0;

/// Each amount is a whole number of resource-milliseconds, so sums are exact up to 2^53 and cannot
/// overflow. A correction is negative. The field tags are part of the stored format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ResourceTime {
    #[prost(double, tag = "1")]
    memory_mb_ms: f64,
    #[prost(double, tag = "2")]
    millicore_ms: f64,
    /// Contains no zero values, so that equal amounts compare equal.
    #[prost(btree_map = "string, double", tag = "3")]
    custom_ms: BTreeMap<String, f64>,
}

impl ResourceTime {
    /// Disk and network are not included.
    pub fn from_allocation(allocation: &Resources, duration_ms: i64) -> Self {
        let duration_ms = duration_ms as f64;
        let mut time = Self {
            memory_mb_ms: allocation.memory_mb as f64 * duration_ms,
            millicore_ms: allocation.millicores as f64 * duration_ms,
            custom_ms: BTreeMap::new(),
        };
        for (name, amount) in allocation.custom.iter() {
            time.add_custom(name, *amount as f64 * duration_ms);
        }
        time
    }

    /// Each amount of `resource_seconds` is in its resource's unit times seconds.
    pub fn from_resource_seconds(resource_seconds: &Resources) -> Self {
        Self::from_allocation(resource_seconds, MS_PER_SECOND as i64)
    }

    pub fn is_zero(&self) -> bool {
        self.iter_amounts().all(|amount| amount == 0.0)
    }

    pub fn has_negative_amount(&self) -> bool {
        self.iter_amounts().any(|amount| amount < 0.0)
    }

    /// Multiplies each amount by `factor`, and rounds it.
    pub fn multiply_by(&self, factor: f64) -> Self {
        let mut product = Self {
            memory_mb_ms: (self.memory_mb_ms * factor).round(),
            millicore_ms: (self.millicore_ms * factor).round(),
            custom_ms: BTreeMap::new(),
        };
        for (name, amount) in &self.custom_ms {
            product.add_custom(name, (amount * factor).round());
        }
        product
    }

    /// Returns the constant allocation that has this usage after `duration_ms`.
    pub fn to_mean_allocation(&self, duration_ms: i64) -> Resources {
        let mean = self.multiply_by(1.0 / duration_ms.max(1) as f64);
        let mut allocation = Resources {
            memory_mb: mean.memory_mb_ms as i64,
            millicores: mean.millicore_ms as i64,
            ..Resources::ZERO
        };
        for (name, amount) in &mean.custom_ms {
            allocation.set_custom(name, *amount as i64);
        }
        allocation
    }

    fn iter_amounts(&self) -> impl Iterator<Item = f64> {
        let custom_amounts = self.custom_ms.values().copied();
        custom_amounts.chain([self.memory_mb_ms, self.millicore_ms])
    }

    fn add_custom(&mut self, name: &str, amount: f64) {
        if let Some(total) = self.custom_ms.get_mut(name) {
            *total += amount;
            if *total == 0.0 {
                self.custom_ms.remove(name);
            }
        } else if amount != 0.0 && self.custom_ms.len() < MAX_CUSTOM_RESOURCES {
            self.custom_ms.insert(name.to_owned(), amount);
        }
    }
}

impl ops::AddAssign<&Self> for ResourceTime {
    fn add_assign(&mut self, other: &Self) {
        self.memory_mb_ms += other.memory_mb_ms;
        self.millicore_ms += other.millicore_ms;
        for (name, amount) in &other.custom_ms {
            self.add_custom(name, *amount);
        }
    }
}

impl ops::Sub for &ResourceTime {
    type Output = ResourceTime;

    fn sub(self, other: Self) -> ResourceTime {
        let mut difference = self.clone();
        difference += &other.multiply_by(-1.0);
        difference
    }
}

/// A negative amount, which a correction can produce in one hour of a job, becomes zero.
impl From<&ResourceTime> for pb::JobUsage {
    fn from(time: &ResourceTime) -> Self {
        let to_seconds = |amount: f64| amount.max(0.0) / MS_PER_SECOND;
        let custom_amounts = time.custom_ms.iter();
        Self {
            memory_mb_seconds: to_seconds(time.memory_mb_ms),
            vcore_seconds: to_seconds(time.millicore_ms) / MILLICORES_PER_VCORE,
            custom_seconds: custom_amounts
                .map(|(name, amount)| (name.clone(), to_seconds(*amount)))
                .collect(),
        }
    }
}
