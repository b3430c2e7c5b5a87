//! Hadoop's resource calculators, which define the counted resources and the order of two vectors.

use std::{cmp::Ordering, sync::Arc};

use smallvec::SmallVec;

use super::{names::STANDARD_NAMES, vector::Resources};

/// A strategy for comparing resource vectors.
#[derive(Clone, Debug, PartialEq)]
pub enum Calculator {
    /// Hadoop's `DefaultResourceCalculator`, which counts only memory.
    Memory,
    /// Hadoop's `DominantResourceCalculator`, over memory, vcores and the listed resources.
    Dominant(Arc<[String]>),
    /// The dominant resource comparison over all resources, used without a Hadoop configuration.
    AllResources,
}

/// A sort key for a resource vector: its shares of a total, in descending order.
///
/// Two ranks are comparable only if they were computed against the same total.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Rank(SmallVec<u64, 4>);

impl Calculator {
    pub fn counts_vcores(&self) -> bool {
        *self != Self::Memory
    }

    /// Whether no counted component of `resources` exceeds that of `limit`.
    ///
    /// [`Calculator::AllResources`] treats a zero disk or network limit as unlimited, so `limit` must
    /// be a total limit and not the unused remainder of one.
    pub fn fits_in(&self, resources: &Resources, limit: &Resources) -> bool {
        let memory_fits = resources.memory_mb <= limit.memory_mb;
        let vcores_fit = resources.millicores <= limit.millicores;

        match self {
            Self::Memory => memory_fits,
            Self::Dominant(declared_names) => {
                memory_fits
                    && vcores_fit
                    && declared_names
                        .iter()
                        .all(|name| resources.get_amount(name) <= limit.get_amount(name))
            }
            Self::AllResources => {
                memory_fits
                    && vcores_fit
                    && (limit.disk_mb == 0 || resources.disk_mb <= limit.disk_mb)
                    && (limit.network_mbps == 0 || resources.network_mbps <= limit.network_mbps)
                    && resources
                        .custom
                        .iter()
                        .all(|(name, amount)| *amount <= limit.get_custom(name))
            }
        }
    }

    /// Returns the dominant share of `used` in `total`. Resources that are zero in `total` are ignored.
    pub fn compute_dominant_share(&self, used: &Resources, total: &Resources) -> f64 {
        let mut dominant_share = 0.0_f64;
        self.visit_shares(used, total, |share| {
            dominant_share = dominant_share.max(share);
        });
        dominant_share
    }

    /// Returns a key that sorts in the order of [`Calculator::compare_resources`].
    ///
    /// If `total` is zero, Hadoop treats two vectors as equal when each exceeds the other in some
    /// component. Their ranks differ in that case: the vector with less memory sorts first.
    pub fn compute_rank(&self, resources: &Resources, total: &Resources) -> Rank {
        // Non-negative floats have the same order as their bit patterns.
        let mut key = SmallVec::<u64, 4>::new();
        self.visit_shares(resources, total, |share| key.push(share.to_bits()));
        key.sort_unstable_by(|left, right| right.cmp(left));

        if key.is_empty() {
            for name in self.iter_counted_names(total) {
                key.push(resources.get_amount(name).max(0).cast_unsigned());
            }
        }
        Rank(key)
    }

    /// Compares `left` and `right` relative to `total`, as Hadoop does.
    pub fn compare_resources(
        &self,
        left: &Resources,
        right: &Resources,
        total: &Resources,
    ) -> Ordering {
        if *self == Self::Memory {
            return left.memory_mb.cmp(&right.memory_mb);
        }
        if self
            .iter_counted_names(total)
            .any(|name| total.get_amount(name) > 0)
        {
            return self
                .compute_rank(left, total)
                .cmp(&self.compute_rank(right, total));
        }

        // A zero total has no shares, so the comparison is componentwise.
        match (self.fits_in(left, right), self.fits_in(right, left)) {
            (true, false) => Ordering::Less,
            (false, true) => Ordering::Greater,
            _ => Ordering::Equal,
        }
    }

    /// Iterates over the canonical names of the resources that this calculator counts in `total`.
    pub fn iter_counted_names<'a>(&'a self, total: &'a Resources) -> impl Iterator<Item = &'a str> {
        let standard_names = &STANDARD_NAMES[..self.count_standard_resources()];
        let other_names = self.iter_other_names(total);
        standard_names.iter().copied().chain(other_names)
    }

    /// Returns a copy of `resources` in which the uncounted components are zero.
    pub fn filter_counted(&self, resources: &Resources) -> Resources {
        let mut counted = Resources::new(resources.memory_mb, 0);
        match self {
            Self::Memory => {}
            Self::Dominant(declared_names) => {
                counted.millicores = resources.millicores;
                for name in declared_names.iter() {
                    counted.set_amount(name, resources.get_amount(name));
                }
            }
            Self::AllResources => counted.clone_from(resources),
        }
        counted
    }

    /// Returns the length of the prefix of [`STANDARD_NAMES`] that is always counted.
    fn count_standard_resources(&self) -> usize {
        match self {
            Self::Memory => 1,
            Self::Dominant(_) => 2,
            Self::AllResources => STANDARD_NAMES.len(),
        }
    }

    /// Iterates over the counted names that follow that prefix.
    fn iter_other_names<'a>(&'a self, total: &'a Resources) -> impl Iterator<Item = &'a str> {
        let (declared_names, reported_names): (&[String], _) = match self {
            Self::Memory => (&[], None),
            Self::Dominant(declared_names) => (declared_names, None),
            Self::AllResources => (&[], Some(total.custom.keys())),
        };
        let names = declared_names
            .iter()
            .chain(reported_names.into_iter().flatten());
        names.map(String::as_str)
    }

    /// Calls `visit_share` for each counted resource that is positive in `total`.
    fn visit_shares(
        &self,
        resources: &Resources,
        total: &Resources,
        mut visit_share: impl FnMut(f64),
    ) {
        let mut visit_amounts = |amount: i64, total_amount: i64| {
            if total_amount > 0 {
                visit_share(amount.max(0) as f64 / total_amount as f64);
            }
        };

        let amounts = resources.to_standard_amounts();
        let total_amounts = total.to_standard_amounts();
        for index in 0..self.count_standard_resources() {
            visit_amounts(amounts[index], total_amounts[index]);
        }
        for name in self.iter_other_names(total) {
            visit_amounts(resources.get_amount(name), total.get_amount(name));
        }
    }
}
