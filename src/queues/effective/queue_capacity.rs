//! The effective capacity of one queue, and the inputs from which the capacities of siblings are computed.

use super::arithmetic::ResourceComparator;
use crate::{
    queues::{
        children::LabelSiblings, hierarchy::QueueHierarchy, label_capacity::LabelCapacity,
        queue::Queue,
    },
    resources::Resources,
};

/// A queue's guaranteed and maximum capacity as fractions of a partition.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct CapacityFractions {
    pub min: f32,
    pub max: f32,
}

/// A queue's effective capacity in one partition.
#[derive(Clone, Debug, PartialEq)]
pub struct QueueCapacity {
    /// The guaranteed resources.
    pub min: Resources,
    pub max: Resources,
    /// Hadoop's absolute capacities. They can be NaN if the partition is empty.
    pub(in crate::queues) fractions: CapacityFractions,
    /// The fractions that follow from the configured percentages alone, which are Hadoop's initial values.
    pub(in crate::queues) percent_fractions: CapacityFractions,
}

pub static ZERO_CAPACITY: QueueCapacity =
    QueueCapacity::from_percent_fractions(CapacityFractions { min: 0.0, max: 0.0 });

impl QueueCapacity {
    pub fn fractions(&self) -> CapacityFractions {
        self.fractions
    }

    /// The resources of the result are zero.
    pub(super) const fn from_percent_fractions(fractions: CapacityFractions) -> Self {
        Self {
            min: Resources::ZERO,
            max: Resources::ZERO,
            fractions,
            percent_fractions: fractions,
        }
    }
}

/// The children of one parent that have a capacity for one label.
pub struct SiblingGroup<'a> {
    pub hierarchy: &'a QueueHierarchy,
    pub parent: &'a Queue,
    pub parent_capacity: &'a QueueCapacity,
    pub label: &'a str,
    pub siblings: &'a LabelSiblings,
    pub partition_total: &'a Resources,
    /// The sum of all partitions.
    pub fleet_total: &'a Resources,
}

impl SiblingGroup<'_> {
    /// Returns the fractions of a child with the capacity `configured`, computed from percentages only.
    pub fn compute_percent_fractions(&self, configured: &LabelCapacity) -> CapacityFractions {
        let parent_fractions = self.parent_capacity.percent_fractions;
        CapacityFractions {
            min: configured.min.as_fraction().unwrap_or(0.0) * parent_fractions.min,
            max: configured.get_max_fraction() * parent_fractions.max,
        }
    }

    pub fn get_partition_comparator(&self) -> ResourceComparator<'_> {
        ResourceComparator {
            calculator: &self.hierarchy.global.calculator,
            total: self.partition_total,
        }
    }

    pub fn get_fleet_comparator(&self) -> ResourceComparator<'_> {
        ResourceComparator {
            calculator: &self.hierarchy.global.calculator,
            total: self.fleet_total,
        }
    }
}
