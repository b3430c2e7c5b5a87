//! Effective capacities in legacy mode, Hadoop's default, where siblings all use percentages, weights or absolute
//! resources.

use super::{
    arithmetic::{find_partition_point, multiply_and_truncate},
    queue_capacity::{CapacityFractions, QueueCapacity, SiblingGroup},
};
use crate::{
    queues::{
        capacity::{get_hadoop_amount, set_hadoop_amount},
        children::{Children, MemberPosition},
        label_capacity::LabelCapacity,
        queue::QueueKind,
        repeated_sum::add_repeatedly,
        tree::ChildCapacity,
    },
    resources::Resources,
};

/// The fraction of the partition by which the leaves of a managed parent may exceed its capacity.
const MANAGED_PARENT_TOLERANCE: f32 = 0.0001;

/// The inputs of each sibling's capacity, other than its own configuration and its parent.
#[derive(Debug)]
pub struct LegacyDistribution {
    weight_sum: f32,
    /// Of the activated siblings.
    absolute_sum: Resources,
    /// For each class, the number of leading members that receive their configured capacity. `None` if all do.
    activated_counts: Option<Vec<usize>>,
}

impl LegacyDistribution {
    pub fn new(group: &SiblingGroup) -> Self {
        let weight_sum = sum_weights(group);
        if group.parent.kind != QueueKind::ManagedParent {
            return Self {
                weight_sum,
                absolute_sum: group.siblings.get_sums().absolute.clone(),
                activated_counts: None,
            };
        }

        let activated_counts = count_activated_members(group);
        let mut absolute_sum = Resources::ZERO;
        for (class, &activated_count) in group.siblings.iter_classes().zip(&activated_counts) {
            if let Some(resources) = class.capacity.min.as_absolute() {
                absolute_sum += &resources.multiply_by(activated_count as i64);
            }
        }
        Self {
            weight_sum,
            absolute_sum,
            activated_counts: Some(activated_counts),
        }
    }

    pub fn compute_capacity(
        &self,
        group: &SiblingGroup,
        child: &ChildCapacity,
        position: MemberPosition,
    ) -> QueueCapacity {
        let is_activated = self
            .activated_counts
            .as_ref()
            .is_none_or(|counts| position.member_index < counts[position.class_index]);

        if child.queue.has_absolute_capacity() {
            let configured_min = child.capacity.min.as_absolute().filter(|_| is_activated);
            compute_absolute_capacity(group, child, configured_min, &self.absolute_sum)
        } else if is_activated {
            let share = compute_share(child.capacity, self.weight_sum);
            compute_relative_capacity(group, child.capacity, share)
        } else {
            compute_relative_capacity(group, child.capacity, 0.0)
        }
    }
}

/// The leaves of a managed parent receive their configured capacity in creation order while the parent has
/// unallocated capacity; the others receive none.
fn count_activated_members(group: &SiblingGroup) -> Vec<usize> {
    let parent_resources = group
        .parent
        .get_capacity(group.label)
        .and_then(|capacity| capacity.min.as_absolute());
    let parent_fraction = group.parent_capacity.fractions.min;
    let mut allocated_fraction = 0.0;
    let mut activated_counts = Vec::new();

    for class in group.siblings.iter_classes() {
        if !class.is_auto_created {
            activated_counts.push(class.member_ids.len());
            continue;
        }
        let share = match class.capacity.min.as_absolute().zip(parent_resources) {
            Some((resources, parent_resources)) => group
                .get_fleet_comparator()
                .compute_fraction(resources, parent_resources),
            None => class.capacity.min.as_fraction().unwrap_or(0.0),
        };
        let requested_fraction = share * parent_fraction;

        let sum_fractions = |count| add_repeatedly(allocated_fraction, requested_fraction, count);
        let activated_count = find_partition_point(class.member_ids.len(), |earlier_count| {
            parent_fraction - sum_fractions(earlier_count) + MANAGED_PARENT_TOLERANCE
                >= requested_fraction
        });
        allocated_fraction = sum_fractions(activated_count);
        activated_counts.push(activated_count);
    }
    activated_counts
}

fn sum_weights(group: &SiblingGroup) -> f32 {
    let sums = group.siblings.get_sums();
    if group.parent.kind != QueueKind::FlexibleParent {
        return sums.weight;
    }

    // An auto-created queue has weight 1 on each label of its parent, even on a label where its capacity is zero.
    let children = group.hierarchy.tree.get_children(group.parent);
    let auto_created_count = children.map_or(0, Children::auto_created_count);
    sums.weight + (auto_created_count - sums.auto_created_count) as f32
}

/// Returns a child's fraction of its parent's guaranteed capacity.
fn compute_share(configured: &LabelCapacity, weight_sum: f32) -> f32 {
    match configured.min.as_weight() {
        Some(weight) if weight_sum > 1e-6 => weight / weight_sum,
        _ => configured.min.as_fraction().unwrap_or(0.0),
    }
}

fn compute_relative_capacity(
    group: &SiblingGroup,
    configured: &LabelCapacity,
    share: f32,
) -> QueueCapacity {
    let parent_fractions = group.parent_capacity.fractions;
    let fractions = CapacityFractions {
        min: share * parent_fractions.min,
        max: configured.get_max_fraction() * parent_fractions.max,
    };

    QueueCapacity {
        min: multiply_and_truncate(group.partition_total, fractions.min),
        max: multiply_and_truncate(group.partition_total, fractions.max),
        fractions,
        percent_fractions: group.compute_percent_fractions(configured),
    }
}

/// If the siblings' `absolute_sum` exceeds the parent's guaranteed resources, each is scaled down proportionally.
fn compute_absolute_capacity(
    group: &SiblingGroup,
    child: &ChildCapacity,
    configured_min: Option<&Resources>,
    absolute_sum: &Resources,
) -> QueueCapacity {
    let hierarchy = group.hierarchy;
    let parent = group.parent_capacity;
    let comparator = group.get_fleet_comparator();

    let mut min = configured_min.cloned().unwrap_or_default();
    let is_empty_root = group.parent.is_root() && group.partition_total.is_zero();
    if comparator.is_less(&parent.min, absolute_sum) && !is_empty_root {
        for name in hierarchy
            .global
            .iter_resource_names()
            .filter(|name| absolute_sum.get_amount(name) != 0)
        {
            let get_amount = |resources: &Resources| get_hadoop_amount(resources, name) as f32;
            let scale_factor = get_amount(&parent.min) / get_amount(absolute_sum);
            let scaled_amount = (get_amount(&min) * scale_factor) as i64;
            set_hadoop_amount(&mut min, name, scaled_amount);
        }
    }

    let parent_max = hierarchy
        .find_absolute_maximum(group.parent, group.label)
        .unwrap_or(&parent.max);
    let max = match hierarchy.find_absolute_maximum(child.queue, group.label) {
        Some(configured_max) => group
            .get_partition_comparator()
            .select_min(configured_max, parent_max),
        None => parent_max,
    };

    let fractions = CapacityFractions {
        min: comparator.compute_fraction(&min, &parent.min) * parent.fractions.min,
        max: comparator.compute_fraction(max, &parent.max) * parent.fractions.max,
    };
    QueueCapacity {
        min,
        max: max.clone(),
        fractions,
        percent_fractions: group.compute_percent_fractions(child.capacity),
    }
}
