//! The differences between two configurations, for a reload and for `check --against`.
//! Entry point: [`diff_configurations`].

use std::collections::{BTreeMap, BTreeSet};

use super::table::ApplicationLimits;
use crate::{
    pb::{self, QueueChange, QueueChangeKind},
    queues::{
        gateway_properties::EnforcementMode, global_config::is_yarn_site_key,
        hierarchy::QueueHierarchy, lint, property::CAPACITY_SCHEDULER_PREFIX, queue::Queue,
    },
    resources::Resources,
};

/// One side of a comparison.
pub struct DiffInput<'a> {
    pub hierarchy: &'a QueueHierarchy,
    /// Returns a queue's effective values.
    pub to_proto: &'a dyn Fn(&Queue) -> pb::Queue,
}

type PropertyValues<'a> = BTreeMap<&'a str, &'a str>;

pub fn diff_configurations(old: &DiffInput, new: &DiffInput) -> Vec<QueueChange> {
    let mut changes = Vec::new();
    ChangeRecorder::new(&mut changes, "root").compare_properties(
        &collect_global_properties(old.hierarchy),
        &collect_global_properties(new.hierarchy),
    );

    let mut retained_count = 0;
    for new_queue in new.hierarchy.tree.iter_queues() {
        let Some(old_queue) = old.hierarchy.tree.get(&new_queue.path) else {
            changes.push(build_queue_change(new_queue, QueueChangeKind::Added));
            continue;
        };

        retained_count += 1;
        let mut recorder = ChangeRecorder::new(&mut changes, &new_queue.path);
        let old_proto = (old.to_proto)(old_queue);
        let new_proto = (new.to_proto)(new_queue);
        recorder.compare_queues(&old_proto, &new_proto);
        recorder.compare_gateway_settings(&old_proto, &new_proto);
        recorder.compare_field(
            "mode",
            [old, new].map(|side| side.hierarchy.global.gateway.get_own_mode(&new_queue.path)),
            |mode| mode.map_or_default(EnforcementMode::as_str).to_owned(),
        );
        recorder.compare_partitions(&old_proto, &new_proto);
        recorder.compare_properties(
            &collect_text_properties(old.hierarchy, old_queue),
            &collect_text_properties(new.hierarchy, new_queue),
        );

        let users: BTreeSet<_> = iter_weighted_users(old.hierarchy, old_queue)
            .chain(iter_weighted_users(new.hierarchy, new_queue))
            .collect();
        for user in users {
            recorder.compare_field(
                &format!("weight of {user}"),
                [old_queue, new_queue].map(|queue| queue.get_user_weight(user)),
                f32::to_string,
            );
        }
    }

    if retained_count == old.hierarchy.tree.count_queues() {
        return changes;
    }
    for old_queue in old.hierarchy.tree.iter_queues() {
        if new.hierarchy.tree.get(&old_queue.path).is_none() {
            changes.push(build_queue_change(old_queue, QueueChangeKind::Removed));
        }
    }
    changes
}

fn build_queue_change(queue: &Queue, kind: QueueChangeKind) -> QueueChange {
    QueueChange {
        queue: queue.path.to_string(),
        kind: kind.into(),
        ..Default::default()
    }
}

fn collect_global_properties(hierarchy: &QueueHierarchy) -> PropertyValues<'_> {
    let properties = hierarchy.properties.view_global();
    properties
        .iter()
        .map(|(key, property)| {
            (
                key.strip_prefix(CAPACITY_SCHEDULER_PREFIX).unwrap_or(key),
                property.value.trim(),
            )
        })
        .filter(|(name, _)| is_yarn_site_key(name) || lint::is_supported_global_key(name))
        .collect()
}

fn collect_text_properties<'a>(hierarchy: &'a QueueHierarchy, queue: &Queue) -> PropertyValues<'a> {
    let properties = hierarchy.properties.iter_text_properties(&queue.path);
    properties
        .map(|(name, property)| (name, property.value.as_str()))
        .collect()
}

fn iter_weighted_users<'a>(
    hierarchy: &'a QueueHierarchy,
    queue: &'a Queue,
) -> impl Iterator<Item = &'a str> {
    let parent_weights = hierarchy
        .tree
        .get_parent(queue)
        .map(|parent| &parent.attributes.user_weights);
    queue
        .attributes
        .user_weights
        .iter_overridden_users(parent_weights)
}

/// Appends the changed fields of one queue to a list.
struct ChangeRecorder<'a> {
    changes: &'a mut Vec<QueueChange>,
    queue_path: &'a str,
    /// Empty for the default partition, and for fields of the whole queue.
    partition: &'a str,
}

impl<'a> ChangeRecorder<'a> {
    fn new(changes: &'a mut Vec<QueueChange>, queue_path: &'a str) -> Self {
        Self {
            changes,
            queue_path,
            partition: "",
        }
    }

    fn compare_field<T: PartialEq>(
        &mut self,
        field: &str,
        [old, new]: [T; 2],
        format_value: impl Fn(&T) -> String,
    ) {
        if old == new {
            return;
        }

        self.changes.push(QueueChange {
            queue: self.queue_path.into(),
            kind: QueueChangeKind::Changed.into(),
            field: field.into(),
            partition: self.partition.into(),
            before: format_value(&old),
            after: format_value(&new),
        });
    }

    fn compare_properties(&mut self, old: &PropertyValues, new: &PropertyValues) {
        let names: BTreeSet<_> = old.keys().chain(new.keys()).collect();
        for name in names {
            self.compare_field(name, [old.get(name), new.get(name)], |value| {
                value.map_or_default(|text| format!("{text:?}"))
            });
        }
    }

    fn compare_queues(&mut self, old: &pb::Queue, new: &pb::Queue) {
        let queues = [old, new];
        let format_count = |count: &Option<i64>| count.map_or_default(|count| count.to_string());
        let format_state = |state: &pb::QueueState| state.as_str_name().replace("QUEUE_STATE_", "");
        let application_limits = queues.map(ApplicationLimits::from_proto);

        self.compare_field("leaf", [old.leaf, new.leaf], bool::to_string);
        self.compare_field("state", [old.state(), new.state()], format_state);
        self.compare_field(
            "max_applications",
            application_limits.map(|limits| Some(limits?.per_queue)),
            format_count,
        );
        self.compare_field(
            "max_applications_per_user",
            application_limits.map(|limits| Some(limits?.per_user)),
            format_count,
        );
        self.compare_field(
            "max_parallel_apps",
            queues.map(|queue| queue.max_parallel_apps),
            format_count,
        );
        self.compare_field(
            "minimum_user_limit_percent",
            queues.map(|queue| queue.minimum_user_limit_percent),
            f32::to_string,
        );
        self.compare_field(
            "user_limit_factor",
            queues.map(|queue| queue.user_limit_factor),
            f32::to_string,
        );
        self.compare_field(
            "maximum_allocation",
            queues.map(|queue| queue.maximum_allocation.as_ref()),
            format_resources,
        );
        self.compare_field(
            "ordering_policy",
            queues.map(|queue| &queue.ordering_policy),
            ToString::to_string,
        );
        self.compare_field(
            "default_partition",
            queues.map(|queue| &queue.default_partition),
            ToString::to_string,
        );
        self.compare_field(
            "accessible_partitions",
            queues.map(|queue| &queue.accessible_partitions),
            |labels| labels.join(","),
        );
    }

    fn compare_gateway_settings(&mut self, old: &pb::Queue, new: &pb::Queue) {
        self.compare_field(
            "preemptible",
            [old.preemptible, new.preemptible],
            bool::to_string,
        );
        self.compare_field(
            "strict_user_limit",
            [old.strict_user_limit, new.strict_user_limit],
            bool::to_string,
        );
        self.compare_field(
            "max_priority",
            [old.max_priority, new.max_priority],
            |priority| priority.map_or_default(|priority| priority.to_string()),
        );

        let sizes = [&old.application_sizes, &new.application_sizes];
        let names: BTreeSet<_> = sizes.into_iter().flat_map(BTreeMap::keys).collect();
        for name in names {
            self.compare_field(name, sizes.map(|sizes| sizes.get(name)), |size| {
                size.map_or_default(|size| Resources::from(size).to_string())
            });
        }
    }

    fn compare_partitions(&mut self, old: &pb::Queue, new: &pb::Queue) {
        let absent = pb::QueuePartition::default();
        let mut pairs: BTreeMap<&str, [&pb::QueuePartition; 2]> = BTreeMap::new();
        for (side_index, queue) in [old, new].into_iter().enumerate() {
            for partition in &queue.partitions {
                pairs.entry(&partition.partition).or_insert([&absent; 2])[side_index] = partition;
            }
        }

        for (partition, pair) in pairs {
            let mut recorder = ChangeRecorder {
                changes: self.changes,
                queue_path: self.queue_path,
                partition,
            };
            recorder.compare_field(
                "configured_min",
                pair.map(|side| &side.configured_min),
                ToString::to_string,
            );
            recorder.compare_field(
                "configured_max",
                pair.map(|side| &side.configured_max),
                ToString::to_string,
            );
            recorder.compare_field(
                "absolute_capacity",
                pair.map(|side| side.absolute_capacity),
                f32::to_string,
            );
            recorder.compare_field(
                "absolute_max_capacity",
                pair.map(|side| side.absolute_max_capacity),
                f32::to_string,
            );
            recorder.compare_field(
                "effective_min",
                pair.map(|side| side.effective_min.as_ref()),
                format_resources,
            );
            recorder.compare_field(
                "effective_max",
                pair.map(|side| side.effective_max.as_ref()),
                format_resources,
            );
            recorder.compare_field(
                "user_ceiling",
                pair.map(|side| side.user_ceiling.as_ref()),
                format_resources,
            );
        }
    }
}

fn format_resources(proto: &Option<&pb::Resources>) -> String {
    proto.map_or_default(|proto| Resources::from(proto).to_string())
}
