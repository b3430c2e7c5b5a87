//! Hadoop's rules that involve several queues: among siblings, between parent and child, and across a refresh.

use std::{cmp::Ordering, collections::BTreeMap};

use super::{
    capacity::{Capacity, CapacityMode},
    diagnostics::Diagnostics,
    hierarchy::QueueHierarchy,
    label_capacity::LabelCapacity,
    property::CAPACITY_SCHEDULER_PREFIX,
    queue::{Queue, QueueKind},
    tree::ChildCapacity,
};
use crate::{error::truncate_for_message, queue_path::iter_ancestors, resources::Resources};

/// The maximum difference between 1 and the sum of the siblings' fractions.
const SUM_TOLERANCE: f32 = 0.0005;

#[derive(Clone, Copy, PartialEq)]
enum ZeroSumRule {
    /// The children's percentages may sum to 0 or to 100.
    Allowed,
    /// The children's percentages must sum to 0 if the parent's capacity is 0, and to 100 otherwise.
    MustMatchParent,
}

/// Iterates over the parents whose children are subject to the rules of legacy mode.
fn iter_legacy_parents(hierarchy: &QueueHierarchy) -> impl Iterator<Item = &Queue> {
    let tree = &hierarchy.tree;
    tree.iter_queues().filter(|queue| {
        hierarchy.global.is_legacy_mode
            && queue.kind != QueueKind::Plan
            && tree.count_children(queue) > 0
    })
}

/// A name may contain a dot, unless a sibling's path is then a prefix of its path: they would share usage and ACLs.
pub fn validate_names(hierarchy: &QueueHierarchy, diagnostics: &mut Diagnostics) {
    let tree = &hierarchy.tree;
    for queue in tree.iter_queues() {
        let Some(parent) = tree.get_parent(queue) else {
            continue;
        };
        let path = &queue.path;
        let name = &path[parent.path.len() + 1..];
        if !name.contains('.') {
            continue;
        }

        let property = hierarchy.get_parent_queues_property(queue);
        let conflicting_path = iter_ancestors(path)
            .skip(1)
            .take_while(|prefix| prefix.len() > parent.path.len())
            .find(|prefix| parent.can_auto_create() || tree.get(prefix).is_some());

        let name = truncate_for_message(name);
        if let Some(sibling) = conflicting_path {
            let message = format!(
                "the name {name:?} contains a dot, so {path} would appear to be below its sibling {sibling}: remove the dot"
            );
            diagnostics.add_error(property, "BAD_VALUE", message);
        } else {
            let message = format!(
                "the name {name:?} contains a dot, which creates no parent: {path} is a direct child of {}",
                parent.path
            );
            diagnostics.add_warning(property, "DOT_IN_NAME", message);
        }
    }
}

/// In legacy mode, siblings must use one capacity mode, and percentages must sum to 100.
pub fn validate_siblings(hierarchy: &QueueHierarchy, diagnostics: &mut Diagnostics) {
    for parent in iter_legacy_parents(hierarchy) {
        let by_label = hierarchy.tree.group_children_by_label(parent);
        let get_children = |capacity: &LabelCapacity| {
            by_label
                .get(&*capacity.label)
                .map_or(&[][..], Vec::as_slice)
        };
        let parent_capacities = &parent.attributes.capacities;

        let children = parent_capacities.iter().flat_map(get_children);
        let Some(child_mode) = find_common_mode(hierarchy, children, diagnostics) else {
            continue;
        };
        let parent_mode = parent_capacities
            .iter()
            .filter_map(|capacity| capacity.min.get_legacy_mode())
            .find(|mode| *mode != CapacityMode::Percent)
            .unwrap_or(CapacityMode::Percent);

        let properties = hierarchy.properties.view_queue(&parent.path);
        let is_parent_absolute = parent_mode == CapacityMode::Absolute;
        let is_child_absolute = child_mode == CapacityMode::Absolute;
        if !parent.is_root() && is_parent_absolute != is_child_absolute {
            let message = format!(
                "{} and its children must all use absolute resources, or none of them",
                parent.path
            );
            diagnostics.add_error(properties.get("queues"), "MIXED_CAPACITY_KINDS", message);
            continue;
        }
        if child_mode != CapacityMode::Percent {
            continue;
        }

        let allows_zero_sum = parent_mode != CapacityMode::Percent
            || properties.get_bool("allow-zero-capacity-sum", diagnostics) == Some(true);
        let rule = if allows_zero_sum {
            ZeroSumRule::Allowed
        } else {
            ZeroSumRule::MustMatchParent
        };
        for capacity in parent_capacities {
            if let Err(message) =
                check_percent_sum(hierarchy, parent, capacity, get_children(capacity), rule)
            {
                diagnostics.add_error(properties.get("queues"), "CAPACITY_SUM", message);
            }
        }
    }
}

/// Returns the capacity mode of `children`, or reports an error and returns `None` if they mix modes.
fn find_common_mode<'a>(
    hierarchy: &QueueHierarchy,
    children: impl Iterator<Item = &'a ChildCapacity<'a>>,
    diagnostics: &mut Diagnostics,
) -> Option<CapacityMode> {
    let mut modes =
        children.filter_map(|child| Some((child, child.capacity.min.get_legacy_mode()?)));
    let Some((first_child, first_mode)) = modes.next() else {
        return Some(CapacityMode::Percent);
    };
    let Some((child, mode)) = modes.find(|(_, mode)| *mode != first_mode) else {
        return Some(first_mode);
    };

    let property = hierarchy.get_label_property(child.queue, &child.capacity.label, "capacity");
    let message = format!(
        "the queue uses {mode}, but {} uses {first_mode}: siblings cannot mix capacity modes unless \
         legacy-queue-mode.enabled is false",
        first_child.queue.path
    );
    diagnostics.add_error(property, "MIXED_CAPACITY_KINDS", message);
    None
}

fn check_percent_sum(
    hierarchy: &QueueHierarchy,
    parent: &Queue,
    parent_capacity: &LabelCapacity,
    children: &[ChildCapacity],
    rule: ZeroSumRule,
) -> Result<(), String> {
    // A capacity that failed to parse already has an error, and would cause a second one here.
    let is_unparsed = |queue: &Queue, capacity: &LabelCapacity| {
        capacity.min == Capacity::Unset
            && hierarchy
                .get_label_property(queue, &capacity.label, "capacity")
                .is_some()
    };
    if is_unparsed(parent, parent_capacity)
        || children
            .iter()
            .any(|child| is_unparsed(child.queue, child.capacity))
    {
        return Ok(());
    }

    let sum = children
        .iter()
        .filter_map(|child| child.capacity.min.as_fraction())
        .fold(0.0, |sum, fraction| sum + fraction);
    let default_fraction = if parent.is_root() { 1.0 } else { 0.0 };
    let parent_fraction = parent_capacity
        .min
        .as_fraction()
        .unwrap_or(default_fraction);
    let must_match_parent = rule == ZeroSumRule::MustMatchParent;
    let sums_to_one = (1.0 - sum).abs() <= SUM_TOLERANCE;

    let violation = if sums_to_one && must_match_parent && parent_fraction <= 0.0 {
        "but the parent's capacity is 0"
    } else if !sums_to_one
        && (sum > SUM_TOLERANCE || (must_match_parent && parent_fraction > SUM_TOLERANCE))
    {
        "not 100"
    } else {
        return Ok(());
    };

    let label = &parent_capacity.label;
    let label_clause = if label.is_empty() {
        String::new()
    } else {
        format!(" for the label {label:?}")
    };
    let percent = (f64::from(sum) * 1e5).round() / 1e3;
    Err(format!(
        "the capacities under {}{label_clause} add up to {percent}, {violation}",
        parent.path
    ))
}

/// Absolute capacities must fit in their maximums and in their parents. Under the dominant resource calculator the
/// result depends on `totals`, which are empty when Hadoop starts and are the fleet's when it refreshes.
pub fn validate_absolute_capacities(
    hierarchy: &QueueHierarchy,
    totals: &BTreeMap<String, Resources>,
    diagnostics: &mut Diagnostics,
) {
    let fleet_total = totals.values().sum();
    for queue in hierarchy.tree.iter_queues() {
        for capacity in &queue.attributes.capacities {
            validate_absolute_maximum(hierarchy, queue, capacity, &fleet_total, diagnostics);
        }
    }

    let empty_total = Resources::ZERO;
    for parent in iter_legacy_parents(hierarchy) {
        for (label, children) in hierarchy.tree.group_children_by_label(parent) {
            let Some(parent_minimum) = parent
                .get_capacity(label)
                .and_then(|capacity| capacity.min.as_absolute())
            else {
                continue;
            };
            let sum: Resources = children
                .iter()
                .filter_map(|child| child.capacity.min.as_absolute())
                .sum();
            let total = totals.get(label).unwrap_or(&empty_total);

            if hierarchy
                .global
                .calculator
                .compare_resources(&sum, parent_minimum, total)
                == Ordering::Greater
            {
                let message = format!(
                    "the capacity is less than the sum of the children's capacities, {sum}"
                );
                diagnostics.add_error(
                    hierarchy.get_label_property(parent, label, "capacity"),
                    "CAPACITY_SUM",
                    message,
                );
            }
        }
    }
}

fn validate_absolute_maximum(
    hierarchy: &QueueHierarchy,
    queue: &Queue,
    capacity: &LabelCapacity,
    fleet_total: &Resources,
    diagnostics: &mut Diagnostics,
) {
    let label = &capacity.label;
    let exceeds_limit = |resources: &Resources, limit: &Resources| {
        hierarchy
            .global
            .calculator
            .compare_resources(resources, limit, fleet_total)
            == Ordering::Greater
    };

    if let Some(maximum) = capacity.max.as_absolute()
        && let Some(parent) = hierarchy.tree.get_parent(queue)
        && let Some(parent_maximum) = hierarchy.find_absolute_maximum(parent, label)
        && exceeds_limit(maximum, parent_maximum)
    {
        let property = hierarchy.get_label_property(queue, label, "maximum-capacity");
        let message = format!("the maximum capacity exceeds the parent's, {parent_maximum}");
        diagnostics.add_error(property, "ABOVE_PARENT", message);
    }

    if let Some(minimum) = capacity.min.to_validated_resources()
        && let Some(maximum) = hierarchy.find_absolute_maximum(queue, label)
        && exceeds_limit(&minimum, maximum)
    {
        let property = hierarchy.get_label_property(queue, label, "capacity");
        let message = format!("the capacity exceeds the queue's maximum capacity, {maximum}");
        diagnostics.add_error(property, "CAPACITY_ABOVE_MAXIMUM", message);
    }
}

/// A queue that may have jobs cannot be removed or change its kind.
pub fn validate_refresh(old: &QueueHierarchy, new: &QueueHierarchy, diagnostics: &mut Diagnostics) {
    for old_queue in old
        .iter_declared_queues()
        .filter(|queue| queue.kind != QueueKind::PlanDefault)
    {
        let path = &old_queue.path;
        let Some(new_queue) = new.tree.get(path) else {
            if !old_queue.is_stopped && !new.properties.view_queue(path).is_stopped() {
                let property = old
                    .tree
                    .get_parent(old_queue)
                    .and_then(|parent| new.get_property(parent, "queues"));
                let message = format!(
                    "to remove {path}, set {CAPACITY_SCHEDULER_PREFIX}{path}.state to STOPPED"
                );
                diagnostics.add_error(property, "QUEUE_NOT_STOPPED", message);
            }
            continue;
        };

        let find_property = |name| {
            new.get_property(new_queue, name)
                .or(new.get_parent_queues_property(new_queue))
        };
        let becomes_parent = old_queue.is_leaf && !new_queue.is_leaf;
        let was_managed = old_queue.kind == QueueKind::ManagedParent;
        let is_managed = new_queue.kind == QueueKind::ManagedParent;

        if becomes_parent && !old_queue.is_stopped && !new_queue.is_stopped {
            let message = format!(
                "to convert the leaf {path} to a parent, set {CAPACITY_SCHEDULER_PREFIX}{path}.state to STOPPED"
            );
            diagnostics.add_error(find_property("queues"), "QUEUE_NOT_STOPPED", message);
        } else if !old_queue.is_leaf && was_managed != is_managed {
            let message = format!(
                "auto-create-child-queue cannot be enabled or disabled on the parent {path}: stop and remove it first"
            );
            diagnostics.add_error(
                find_property("auto-create-child-queue.enabled"),
                "AUTO_CREATION_CHANGED",
                message,
            );
        }
    }
}
