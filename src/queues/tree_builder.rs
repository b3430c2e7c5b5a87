//! Builds the tree of declared queues by following the `queues` properties from root.

use std::sync::Arc;

use super::{
    children::Grouping,
    diagnostics::Diagnostics,
    global_config::GlobalConfig,
    label_capacity::collect_configured_labels,
    limits::MAX_QUEUES,
    properties::{NODE_LABELS_PREFIX, PropertyIndex, PropertyView},
    property::CAPACITY_SCHEDULER_PREFIX,
    queue::{Queue, QueueKind},
    queue_builder::QueueSpec,
    tree::QueueTree,
};

pub fn build_tree(
    properties: &PropertyIndex,
    global: &GlobalConfig,
    diagnostics: &mut Diagnostics,
) -> QueueTree {
    let grouping = if global.is_legacy_mode {
        Grouping::Consecutive
    } else {
        Grouping::Interleaved
    };
    let mut builder = TreeBuilder {
        tree: QueueTree::new(grouping),
        properties,
        global,
        diagnostics,
    };
    builder.add_subtree("root".into(), None);
    builder.tree
}

struct TreeBuilder<'a> {
    tree: QueueTree,
    properties: &'a PropertyIndex,
    global: &'a GlobalConfig,
    diagnostics: &'a mut Diagnostics,
}

impl TreeBuilder<'_> {
    /// Adds the queue at `path` and its descendants. `MAX_LEVELS` bounds the recursion.
    fn add_subtree(&mut self, path: Arc<str>, parent: Option<&Queue>) {
        let properties = self.properties.view_queue(&path);
        let kind = parse_queue_kind(&properties, parent, self.diagnostics);

        let mut labels = collect_configured_labels(&properties);
        if parent.is_none() {
            // Root has a capacity for every label that any key contains, including the keys of templates.
            for other_path in self.properties.iter_paths() {
                let other_properties = self.properties.view_queue(other_path);
                labels.extend(
                    other_properties
                        .iter()
                        .filter_map(|(name, _)| extract_label(name)),
                );
            }
        }

        let spec = QueueSpec {
            path: path.clone(),
            parent,
            kind,
            is_auto_created: false,
            global: self.global,
            properties: &properties,
            labels,
        };
        let queue = Queue {
            id: self.tree.count_queues(),
            ..spec.build(self.diagnostics)
        };
        let plan_default_name =
            (kind == QueueKind::Plan).then(|| format!("{}-default", queue.get_short_name()));
        self.tree.push_queue(queue.clone());

        let queues_property = properties.get("queues");
        let child_names = iter_child_names(&properties).chain(plan_default_name.as_deref());
        for name in child_names.take(MAX_QUEUES) {
            let child_path = [&path, ".", name].concat();
            if let Err(message) = self.tree.check_size_limits(&child_path, &queue, 1) {
                self.diagnostics
                    .add_error(queues_property, "TOO_LARGE", message);
                return;
            }

            if self.tree.get(&child_path).is_some() {
                let message = format!("{child_path} is listed twice");
                self.diagnostics
                    .add_error(queues_property, "DUPLICATE_QUEUE", message);
            } else if name.contains(char::is_control) {
                let message =
                    format!("{name:?} is not a valid queue name: separate names with commas");
                self.diagnostics
                    .add_error(queues_property, "BAD_VALUE", message);
            } else {
                self.add_subtree(child_path.into(), Some(&queue));
            }
        }
    }
}

fn iter_child_names<'a>(properties: &'a PropertyView) -> impl Iterator<Item = &'a str> {
    let list = properties
        .get("queues")
        .map_or("", |property| &property.value);
    list.split(',')
        .map(str::trim)
        .filter(|name| !name.is_empty())
}

fn extract_label(property_name: &str) -> Option<&str> {
    let (_, suffix) = property_name.split_once(NODE_LABELS_PREFIX)?;
    let (label, _) = suffix.split_once('.')?;
    Some(label)
}

fn parse_queue_kind(
    properties: &PropertyView,
    parent: Option<&Queue>,
    diagnostics: &mut Diagnostics,
) -> QueueKind {
    if parent.is_some_and(|parent| parent.kind == QueueKind::Plan) {
        return QueueKind::PlanDefault;
    }

    let mut is_enabled = |name| properties.get_bool(name, diagnostics).unwrap_or(false);
    let is_managed = is_enabled("auto-create-child-queue.enabled");
    let is_flexible = is_enabled("auto-queue-creation-v2.enabled");
    let is_reservable = is_enabled("reservable");
    let has_children = iter_child_names(properties).next().is_some();

    if is_reservable && (is_managed || is_flexible || has_children) {
        diagnostics.add_error(
            properties.get("reservable"),
            "BAD_VALUE",
            "only a leaf can be reservable",
        );
    }

    if is_managed {
        QueueKind::ManagedParent
    } else if is_flexible {
        QueueKind::FlexibleParent
    } else if has_children {
        QueueKind::Parent
    } else if parent.is_none() {
        let message = format!(
            "root has no child queues: no file lists any in {CAPACITY_SCHEDULER_PREFIX}root.queues"
        );
        diagnostics.add_error(properties.get("queues"), "NO_QUEUES", message);
        QueueKind::Parent
    } else if is_reservable {
        QueueKind::Plan
    } else {
        QueueKind::Leaf
    }
}
