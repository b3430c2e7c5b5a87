//! Checks the name and the queue path in each `schedgate.FULL_PATH.NAME` key.

use super::known_keys::suggest_name;
use crate::{
    error::truncate_for_message,
    queue_path::is_within,
    queues::{
        diagnostics::Diagnostics,
        gateway_properties::{GATEWAY_PREFIX, GATEWAY_PROPERTY_NAMES, is_gateway_property_name},
        property::Property,
        queue::Queue,
        tree::QueueTree,
    },
};

/// `property` must have a key for which `is_gateway_key` is true.
pub fn lint_gateway_key(tree: &QueueTree, property: &Property, diagnostics: &mut Diagnostics) {
    let Some(suffix) = property.key.strip_prefix(GATEWAY_PREFIX) else {
        let message = format!("the prefix of the key must be {GATEWAY_PREFIX:?}");
        diagnostics.add_error(property, "UNKNOWN_KEY", message);
        return;
    };
    let (path, name) = suffix.rsplit_once('.').unwrap_or(("", suffix));

    if !is_gateway_property_name(name) {
        let hint = suggest_name(name, GATEWAY_PROPERTY_NAMES.into_iter())
            .map_or_default(|suggestion| format!("; did you mean {suggestion}?"));
        let message = format!(
            "{:?} is not one of {}{hint}",
            truncate_for_message(name),
            GATEWAY_PROPERTY_NAMES.join(", ")
        );
        diagnostics.add_error(property, "UNKNOWN_KEY", message);
    } else if !is_within(path, "root") {
        let full_path = tree.find_queue(path).map_or("root", |queue| &queue.path);
        let message = format!(
            "the key must have a full queue path, as in {GATEWAY_PREFIX}{full_path}.{name}"
        );
        diagnostics.add_error(property, "UNKNOWN_KEY", message);
    } else if !may_exist(tree, path) {
        let message = format!(
            "the queue {:?} does not exist, so the property is ignored",
            truncate_for_message(path)
        );
        diagnostics.add_warning(property, "UNKNOWN_QUEUE", message);
    }
}

/// Whether a queue exists at `path` or can be auto-created there. These keys have no wildcards, since they are inherited.
fn may_exist(tree: &QueueTree, path: &str) -> bool {
    let nearest_ancestor = tree.find_nearest_ancestor(path);
    tree.get(path).is_some()
        || (nearest_ancestor.is_some_and(Queue::can_auto_create) && !path.contains('*'))
}
