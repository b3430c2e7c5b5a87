//! Legacy (v1) and flexible (v2) queue auto-creation: whether a path can be created, and from which templates.

use super::{
    capacity::CapacityMode,
    diagnostics::Diagnostics,
    hierarchy::QueueHierarchy,
    label_capacity::{collect_configured_labels, select_label_properties},
    properties::{
        PropertyView, V1_TEMPLATE_PREFIX, V2_LEAF_TEMPLATE_PREFIX, V2_PARENT_TEMPLATE_PREFIX,
        V2_TEMPLATE_PREFIX,
    },
    queue::{Queue, QueueId, QueueKind},
    queue_builder::QueueSpec,
    tree::FIRST_AUTO_CREATED_ID,
};
use crate::{
    pb::Severity,
    queue_path::{get_parent, iter_ancestors},
};

const DEFAULT_MAX_CHILDREN: i64 = 1000;
const V1_MAX_CHILDREN_KEY: &str = "auto-create-child-queue.max-queues";
const V1_FAIL_ON_EXCEEDING_KEY: &str = "auto-create-child-queue.fail-on-exceeding-parent-capacity";
const V2_MAX_CHILDREN_KEY: &str = "auto-queue-creation-v2.max-queues";
const V2_MAX_DEPTH_KEY: &str = "auto-queue-creation-v2.maximum-queue-depth";

/// The persisted fields of an auto-created queue. The templates determine the other fields.
#[derive(Clone, Copy)]
pub struct StoredQueue<'a> {
    pub id: QueueId,
    pub path: &'a str,
    pub is_leaf: bool,
}

/// Builds the queues that must be added, parents first, for a leaf to exist at the full path `leaf_path`.
pub fn build_missing_queues(
    hierarchy: &QueueHierarchy,
    leaf_path: &str,
) -> Result<Vec<Queue>, String> {
    let tree = &hierarchy.tree;
    if tree.get(leaf_path).is_some() {
        return Err("the queue already exists".into());
    }
    if !leaf_path.split('.').all(is_valid_segment) {
        return Err(
            "a path segment is empty, starts or ends with a space, or has a control character"
                .into(),
        );
    }

    let ancestor = tree
        .find_nearest_ancestor(leaf_path)
        .ok_or("the parent queue does not exist")?;
    let missing_count = leaf_path[ancestor.path.len()..].matches('.').count();
    tree.check_size_limits(leaf_path, ancestor, missing_count)?;
    let leaf_kind = match ancestor.kind {
        QueueKind::ManagedParent if missing_count == 1 => {
            check_child_count(hierarchy, ancestor, V1_MAX_CHILDREN_KEY)?;
            QueueKind::ManagedLeaf
        }
        QueueKind::FlexibleParent => {
            check_flexible_creation(hierarchy, ancestor, missing_count)?;
            QueueKind::Leaf
        }
        _ => {
            return Err(format!(
                "{} does not auto-create queues at this level",
                ancestor.path
            ));
        }
    };

    let mut diagnostics = Diagnostics::default();
    let mut new_queues: Vec<Queue> = Vec::with_capacity(missing_count);
    let missing_paths: Vec<_> = iter_ancestors(leaf_path).take(missing_count).collect();
    for &path in missing_paths.iter().rev() {
        let parent = new_queues.last().unwrap_or(ancestor);
        let kind = if path == leaf_path {
            leaf_kind
        } else {
            QueueKind::FlexibleParent
        };
        let mut queue = build_from_templates(hierarchy, parent, path, kind, &mut diagnostics);
        queue.id = tree.next_auto_created_id() + new_queues.len();
        new_queues.push(queue);
    }

    if let Err(errors) = diagnostics.ensure_no_errors() {
        return Err(format!("the template is invalid: {}", errors[0]));
    }
    if leaf_kind == QueueKind::ManagedLeaf
        && exceeds_parent_capacity(hierarchy, ancestor, &new_queues[0])
    {
        return Err(format!(
            "the children of {} already use all of its capacity",
            ancestor.path
        ));
    }
    Ok(new_queues)
}

/// Builds a queue that has already passed the checks of [`build_missing_queues`]. Returns `None` if it cannot be
/// appended to this tree.
pub fn build_stored_queue(hierarchy: &QueueHierarchy, stored: StoredQueue) -> Option<Queue> {
    let tree = &hierarchy.tree;
    let is_last =
        stored.id >= FIRST_AUTO_CREATED_ID && tree.iter_queues_from(stored.id).next().is_none();
    if !is_last || tree.get(stored.path).is_some() {
        return None;
    }

    let parent = tree.get(get_parent(stored.path)?)?;
    let kind = match parent.kind {
        QueueKind::ManagedParent if stored.is_leaf => QueueKind::ManagedLeaf,
        QueueKind::FlexibleParent if stored.is_leaf => QueueKind::Leaf,
        QueueKind::FlexibleParent => QueueKind::FlexibleParent,
        _ => return None,
    };
    Some(Queue {
        id: stored.id,
        ..build_from_templates(
            hierarchy,
            parent,
            stored.path,
            kind,
            &mut Diagnostics::default(),
        )
    })
}

fn is_valid_segment(segment: &str) -> bool {
    !segment.is_empty() && segment.trim() == segment && !segment.contains(char::is_control)
}

fn check_child_count(
    hierarchy: &QueueHierarchy,
    parent: &Queue,
    limit_key: &str,
) -> Result<(), String> {
    let properties = hierarchy.properties.view_queue(&parent.path);
    let max_children = properties
        .get_int(limit_key, &mut Diagnostics::default())
        .unwrap_or(DEFAULT_MAX_CHILDREN);

    if hierarchy.tree.count_children(parent) as i64 >= max_children {
        return Err(format!(
            "{} already has the {max_children} children that {limit_key} allows",
            parent.path
        ));
    }
    Ok(())
}

fn check_flexible_creation(
    hierarchy: &QueueHierarchy,
    parent: &Queue,
    missing_count: usize,
) -> Result<(), String> {
    let declared_ancestor = hierarchy
        .tree
        .iter_ancestors(parent)
        .find(|queue| !queue.is_auto_created)
        .unwrap_or(parent);
    let depth = parent.level + missing_count - declared_ancestor.level;
    let max_depth = get_max_depth(hierarchy, declared_ancestor);
    if depth as i64 > max_depth {
        return Err(format!(
            "its depth below {} is {depth}, and {V2_MAX_DEPTH_KEY} is {max_depth}",
            declared_ancestor.path
        ));
    }

    if hierarchy.global.is_legacy_mode && !has_weighted_children(hierarchy, parent) {
        return Err(format!(
            "the children of {} do not use weights",
            parent.path
        ));
    }
    check_child_count(hierarchy, parent, V2_MAX_CHILDREN_KEY)
}

/// Also true for a parent without children. Siblings do not mix capacity modes, so the first child that has a mode
/// determines the result. Auto-created children are last, and use weights.
fn has_weighted_children(hierarchy: &QueueHierarchy, parent: &Queue) -> bool {
    let mut capacities = hierarchy
        .tree
        .iter_children(parent)
        .flat_map(|child| &child.attributes.capacities)
        .peekable();
    if capacities.peek().is_none() {
        return true;
    }
    capacities.find_map(|capacity| capacity.min.get_legacy_mode()) == Some(CapacityMode::Weight)
}

fn get_max_depth(hierarchy: &QueueHierarchy, queue: &Queue) -> i64 {
    let properties = hierarchy.properties.view_queue(&queue.path);
    properties
        .get_int(V2_MAX_DEPTH_KEY, &mut Diagnostics::default())
        .unwrap_or(hierarchy.global.max_auto_creation_depth)
}

/// Whether `fail-on-exceeding-parent-capacity` is set, and one more child like `leaf` exceeds the parent's capacity.
fn exceeds_parent_capacity(hierarchy: &QueueHierarchy, parent: &Queue, leaf: &Queue) -> bool {
    let properties = hierarchy.properties.view_queue(&parent.path);
    if properties.get_bool(V1_FAIL_ON_EXCEEDING_KEY, &mut Diagnostics::default()) != Some(true) {
        return false;
    }

    let leaf_capacity = &leaf.get_default_capacity().min;
    let parent_capacity = &parent.get_default_capacity().min;
    let leaf_fraction = match leaf_capacity
        .as_absolute()
        .zip(parent_capacity.as_absolute())
    {
        Some((leaf_resources, parent_resources)) => hierarchy
            .global
            .calculator
            .compute_dominant_share(leaf_resources, parent_resources),
        None => leaf_capacity.as_fraction().unwrap_or(0.0).into(),
    };

    let child_count = hierarchy.tree.count_children(parent) + 1;
    leaf_fraction * child_count as f64 > 1.0 + 1e-6
}

fn build_from_templates(
    hierarchy: &QueueHierarchy,
    parent: &Queue,
    path: &str,
    kind: QueueKind,
    diagnostics: &mut Diagnostics,
) -> Queue {
    let properties = merge_templates(hierarchy, parent, path, kind);
    let spec = QueueSpec {
        path: path.into(),
        parent: Some(parent),
        kind,
        is_auto_created: true,
        global: &hierarchy.global,
        properties: &properties,
        labels: collect_configured_labels(&properties),
    };
    let queue = spec.build(diagnostics);

    for capacity in &queue.attributes.capacities {
        let message = match kind {
            QueueKind::ManagedLeaf
                if capacity.min.as_absolute().is_some() && !parent.has_absolute_capacity() =>
            {
                "a template can use absolute resources only if its parent does"
            }
            QueueKind::Leaf | QueueKind::FlexibleParent
                if hierarchy.global.is_legacy_mode && capacity.min.as_weight().is_none() =>
            {
                "in legacy mode the capacity must be a weight, such as 1w"
            }
            _ => continue,
        };
        let property = select_label_properties(&properties, &capacity.label).get("capacity");
        diagnostics.add_error(property, "MIXED_CAPACITY_KINDS", message);
    }
    queue
}

/// A v1 template overrides the properties at `path`, whereas v2 templates are overridden by them.
fn merge_templates<'a>(
    hierarchy: &'a QueueHierarchy,
    parent: &Queue,
    path: &str,
    kind: QueueKind,
) -> PropertyView<'a> {
    let mut properties = hierarchy.properties.view_queue(path);
    if kind == QueueKind::ManagedLeaf {
        let template = hierarchy
            .properties
            .view_queue(&parent.path)
            .select_prefix(V1_TEMPLATE_PREFIX);
        return template.with_fallback(properties);
    }

    let specific_prefix = if kind.is_leaf() {
        V2_LEAF_TEMPLATE_PREFIX
    } else {
        V2_PARENT_TEMPLATE_PREFIX
    };
    let sources = collect_template_sources(hierarchy, parent);
    for prefix in [specific_prefix, V2_TEMPLATE_PREFIX] {
        for source in &sources {
            properties = properties.with_fallback(source.select_prefix(prefix));
        }
    }
    properties
}

/// Returns the properties of `parent`, then those of its path with `*` as the last segment, the last two, and so on.
fn collect_template_sources<'a>(
    hierarchy: &'a QueueHierarchy,
    parent: &Queue,
) -> Vec<PropertyView<'a>> {
    let max_wildcards = get_max_depth(hierarchy, parent).max(0) as usize;
    let mut segments: Vec<_> = parent.path.split('.').collect();
    let mut sources = vec![hierarchy.properties.view_queue(&parent.path)];

    for index in (1..segments.len()).rev().take(max_wildcards) {
        segments[index] = "*";
        sources.push(hierarchy.properties.view_queue(&segments.join(".")));
    }
    sources
}

/// Builds a queue from each template at load time, because otherwise an error would appear only as a rejected job.
/// Hadoop starts despite such errors, so they are warnings, except in the capacities of a v1 template.
pub fn validate_templates(hierarchy: &QueueHierarchy, diagnostics: &mut Diagnostics) {
    for parent in hierarchy
        .tree
        .iter_queues()
        .filter(|queue| queue.can_auto_create())
    {
        let properties = hierarchy.properties.view_queue(&parent.path);
        let child_path = format!("{}.*", parent.path);
        let is_flexible = parent.kind == QueueKind::FlexibleParent;
        let mut template_diagnostics = Diagnostics::default();

        if is_flexible {
            let mut build_queue = |parent: &Queue, path: &str, kind| {
                build_from_templates(hierarchy, parent, path, kind, &mut template_diagnostics)
            };
            build_queue(parent, &child_path, QueueKind::Leaf);
            let intermediate = build_queue(parent, &child_path, QueueKind::FlexibleParent);
            build_queue(&intermediate, &format!("{child_path}.*"), QueueKind::Leaf);

            properties.get_int(V2_MAX_DEPTH_KEY, diagnostics);
            properties.get_int(V2_MAX_CHILDREN_KEY, &mut template_diagnostics);

            if hierarchy.global.is_legacy_mode && !has_weighted_children(hierarchy, parent) {
                let message = "no queue can be auto-created, because the existing children do not use weights";
                diagnostics.add_warning(
                    properties.get("auto-queue-creation-v2.enabled"),
                    "IGNORED_KEY",
                    message,
                );
            }
        } else {
            build_from_templates(
                hierarchy,
                parent,
                &child_path,
                QueueKind::ManagedLeaf,
                &mut template_diagnostics,
            );
            properties.get_int(V1_MAX_CHILDREN_KEY, &mut template_diagnostics);
        }

        for mut diagnostic in template_diagnostics.into_sorted_list() {
            if is_flexible || !diagnostic.key.ends_with("capacity") {
                diagnostic.set_severity(Severity::Warning);
            }
            diagnostics.push(diagnostic);
        }
    }
}
