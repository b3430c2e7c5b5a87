//! Resolves the target of a mapping rule against the queue tree.

use super::rule::VARIABLES;
use crate::{
    error::truncate_for_message,
    queue_path::{self, iter_ancestors},
    queues::{
        queue::{Queue, QueueKind},
        tree::{QueueTree, TargetQueue, format_missing_queue},
    },
};

/// How to handle a target that does not exist.
#[derive(Clone, Copy, PartialEq)]
pub enum MissingQueue {
    Create,
    Reject,
}

/// Resolves `target`, whose variables are already substituted, to a leaf. As in Hadoop, a new leaf requires only a
/// parent or grandparent with auto-creation: if the creation then fails, the job is rejected and no fallback applies.
pub fn resolve_target<'a>(
    tree: &'a QueueTree,
    target: &str,
    if_missing: MissingQueue,
) -> Result<TargetQueue<'a>, String> {
    if target.split('.').any(str::is_empty) {
        return Err(format!(
            "the path {:?} has an empty segment",
            truncate_for_message(target)
        ));
    }

    let path = tree.expand_path(target)?;
    match tree.get(&path) {
        Some(queue) if queue.is_leaf => Ok(TargetQueue::Existing(queue)),
        Some(_) => Err(format!("{path} is a parent, not a leaf")),
        None if if_missing == MissingQueue::Create && has_creating_ancestor(tree, &path) => {
            Ok(TargetQueue::New(path.into()))
        }
        None => Err(format_missing_queue(&path)),
    }
}

fn has_creating_ancestor(tree: &QueueTree, path: &str) -> bool {
    let get_ancestor = |distance| tree.get(iter_ancestors(path).nth(distance)?);
    match get_ancestor(1) {
        Some(parent) => parent.can_auto_create(),
        None => {
            get_ancestor(2).is_some_and(|grandparent| grandparent.kind == QueueKind::FlexibleParent)
        }
    }
}

/// Fails if `target` cannot be a leaf for any values of its variables.
pub fn validate_target(tree: &QueueTree, target: &str) -> Result<(), String> {
    let literal_segments: Vec<_> = target
        .split('.')
        .take_while(|segment| !VARIABLES.contains(segment))
        .collect();
    let literal_prefix = literal_segments.join(".");
    if literal_prefix == target {
        resolve_target(tree, target, MissingQueue::Create)?;
        return Ok(());
    }
    if literal_segments.is_empty() {
        return Ok(());
    }

    let path = tree.expand_path(&literal_prefix)?;
    let parent = queue_path::get_parent(&path).and_then(|parent_path| tree.get(parent_path));
    match tree.get(&path) {
        Some(queue) if queue.is_leaf => {
            Err(format!("{path} is a leaf, so it cannot have child queues"))
        }
        None if !parent.is_some_and(Queue::can_auto_create) => Err(format_missing_queue(&path)),
        _ => Ok(()),
    }
}
