//! Chooses a job's queue as the ResourceManager does: by mapping rule or by name, then checks ACLs and state.
//! Entry point: [`place_job`].

use std::{borrow::Cow, sync::Arc};

use super::{
    acl::{ADMINISTER_ACL, Acl, SUBMIT_ACL},
    auto_creation::build_missing_queues,
    hierarchy::QueueHierarchy,
    mapping_rules::{Action, Fallback, MappingRule, MappingRules, MissingQueue, resolve_target},
    mapping_variables::{PlacementRequest, VariableContext},
    queue::{Queue, QueueKind},
    tree::{QueueTree, TargetQueue},
};
use crate::error::truncate_for_message;

/// The reason of a violation for a submission that a queue ACL denies.
pub const QUEUE_ACCESS_DENIED: &str = "QUEUE_ACCESS_DENIED";

#[derive(Clone, Debug, PartialEq)]
pub struct Placement {
    /// The leaf's full path.
    pub queue: Arc<str>,
    /// Whether the caller must still create the leaf, with `QueueConfig::create_leaf`.
    pub needs_creation: bool,
    /// The rule that chose the queue, and the ACL that authorized the user.
    pub explanation: String,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct PlacementError {
    pub reason: &'static str,
    pub message: String,
}

impl PlacementError {
    fn new(reason: &'static str, message: String) -> Self {
        Self { reason, message }
    }

    fn from_rule(rule: &MappingRule, cause: &str) -> Self {
        Self::new(
            "REJECTED_BY_RULE",
            format!("{} matches, but {cause}", rule.name),
        )
    }
}

/// A leaf that is selected, but not yet checked against ACLs and state.
struct Selection<'a> {
    target: TargetQueue<'a>,
    /// The rule or the request field that selected the leaf, for [`Placement::explanation`].
    source: Cow<'a, str>,
    is_from_rule: bool,
}

/// The ACL that authorized a user.
struct AclMatch<'a> {
    acl_name: &'static str,
    queue: &'a Queue,
}

pub fn place_job(
    hierarchy: &QueueHierarchy,
    rules: &MappingRules,
    request: &PlacementRequest,
) -> Result<Placement, PlacementError> {
    let tree = &hierarchy.tree;
    let selection = select_queue(tree, rules, request)?;

    let mut new_queues = Vec::new();
    let (leaf, existing_ancestor) = match selection.target {
        TargetQueue::Existing(leaf) => (leaf, leaf),
        TargetQueue::New(path) => {
            new_queues = build_missing_queues(hierarchy, &path).map_err(|cause| {
                let message = format!(
                    "the queue {:?} cannot be created: {cause}",
                    truncate_for_message(&path)
                );
                PlacementError::new("QUEUE_NOT_CREATED", message)
            })?;
            let ancestor = tree.get_parent(&new_queues[0]).unwrap_or(tree.get_root());
            (&new_queues[new_queues.len() - 1], ancestor)
        }
    };
    if leaf.kind == QueueKind::ManagedLeaf && !selection.is_from_rule {
        let message = format!(
            "{} accepts only jobs that a mapping rule places in it",
            leaf.path
        );
        return Err(PlacementError::new("QUEUE_NEEDS_RULE", message));
    }

    let explanation = if hierarchy.global.acls_enabled {
        let ancestors = new_queues
            .iter()
            .rev()
            .chain(tree.iter_ancestors(existing_ancestor));
        let acl_match = find_authorizing_acl(request.user, request.groups, ancestors)
            .ok_or_else(|| build_access_error(request, leaf))?;
        [
            &selection.source,
            "; allowed by ",
            acl_match.acl_name,
            " of ",
            &acl_match.queue.path,
        ]
        .concat()
    } else {
        selection.source.into_owned()
    };

    if leaf.is_stopped {
        return Err(PlacementError::new(
            "QUEUE_STOPPED",
            format!("{} is STOPPED", leaf.path),
        ));
    }
    Ok(Placement {
        queue: leaf.path.clone(),
        needs_creation: !new_queues.is_empty(),
        explanation,
    })
}

fn select_queue<'a>(
    tree: &'a QueueTree,
    rules: &'a MappingRules,
    request: &PlacementRequest,
) -> Result<Selection<'a>, PlacementError> {
    let (name, source) = match request.queue {
        "" => ("default", "the default queue"),
        name => (name, "the requested queue"),
    };

    if (name == "default" || rules.is_override_enabled())
        && let Some(selection) = apply_rules(tree, rules, request)?
    {
        return Ok(selection);
    }
    Ok(Selection {
        target: resolve_requested_queue(tree, name)?,
        source: source.into(),
        is_from_rule: false,
    })
}

/// Returns the result of the first rule that yields a queue.
fn apply_rules<'a>(
    tree: &'a QueueTree,
    rules: &'a MappingRules,
    request: &PlacementRequest,
) -> Result<Option<Selection<'a>>, PlacementError> {
    let mut context = VariableContext::new(tree, request);
    for rule in rules.filter_for_user(request.user, request.groups) {
        if !context.is_match(&rule.definition.matcher) {
            continue;
        }

        let resolved = match &rule.definition.action {
            Action::Reject => return Err(PlacementError::from_rule(rule, "its policy is reject")),
            Action::SetDefault(queue) => {
                context.set_default_queue(queue);
                continue;
            }
            Action::Place {
                target,
                allows_creation,
            } => {
                let if_missing = if *allows_creation {
                    MissingQueue::Create
                } else {
                    MissingQueue::Reject
                };
                resolve_target(tree, &context.substitute_path(target), if_missing)
            }
        };

        let (target, source) = match (resolved, rule.definition.fallback) {
            (Ok(target), _) => (target, rule.name.as_str().into()),
            (Err(_), Fallback::Skip) => continue,
            (Err(cause), Fallback::Reject) => return Err(PlacementError::from_rule(rule, &cause)),
            (Err(cause), Fallback::PlaceDefault) => {
                let target = resolve_target(tree, context.default_queue(), MissingQueue::Reject)
                    .map_err(|error| {
                        PlacementError::from_rule(
                            rule,
                            &format!("{cause}, and the fallback failed: {error}"),
                        )
                    })?;
                (
                    target,
                    format!("the fallback of {}, since {cause}", rule.name).into(),
                )
            }
        };
        return Ok(Some(Selection {
            target,
            source,
            is_from_rule: true,
        }));
    }
    Ok(None)
}

/// Resolves the queue that a job specifies, without mapping rules.
fn resolve_requested_queue<'a>(
    tree: &'a QueueTree,
    name: &str,
) -> Result<TargetQueue<'a>, PlacementError> {
    let Some(queue) = tree.find_queue(name) else {
        tree.ensure_unambiguous(name)
            .map_err(|message| PlacementError::new("AMBIGUOUS_QUEUE", message))?;
        return resolve_auto_created_queue(tree, name).ok_or_else(|| {
            let message = format!(
                "no queue has the full path or the name {:?}",
                truncate_for_message(name)
            );
            PlacementError::new("UNKNOWN_QUEUE", message)
        });
    };
    if queue.is_leaf {
        return Ok(TargetQueue::Existing(queue));
    }

    let hint = match tree.iter_children(queue).next() {
        // Hadoop resolves a plan to its default leaf only from the plan's short name.
        Some(child) if queue.kind == QueueKind::Plan && name == queue.get_short_name() => {
            return Ok(TargetQueue::Existing(child));
        }
        Some(child) => format!(", such as {}", child.path),
        None => String::new(),
    };
    let message = format!("{} is a parent: specify a queue under it{hint}", queue.path);
    Err(PlacementError::new("QUEUE_NOT_LEAF", message))
}

/// Only the path of an auto-created queue may start with a parent's short name.
fn resolve_auto_created_queue<'a>(tree: &'a QueueTree, name: &str) -> Option<TargetQueue<'a>> {
    let path = tree.expand_path(name).ok()?;
    let ancestor = tree.find_nearest_ancestor(&path)?;

    match tree.get(&path) {
        Some(queue) if queue.is_leaf && ancestor.kind == QueueKind::FlexibleParent => {
            Some(TargetQueue::Existing(queue))
        }
        None if ancestor.can_auto_create() => Some(TargetQueue::New(path.into_owned())),
        _ => None,
    }
}

pub fn allows_submission(
    hierarchy: &QueueHierarchy,
    queue: &Queue,
    user: &str,
    groups: &[String],
) -> bool {
    !hierarchy.global.acls_enabled
        || find_authorizing_acl(user, groups, hierarchy.tree.iter_ancestors(queue)).is_some()
}

/// Searches `ancestors`, from the leaf up to root. An unset ACL allows every user on root, and no user elsewhere.
fn find_authorizing_acl<'a>(
    user: &str,
    groups: &[String],
    ancestors: impl Iterator<Item = &'a Queue>,
) -> Option<AclMatch<'a>> {
    for queue in ancestors {
        let is_allowed = |acl: &Option<Acl>| match acl {
            Some(acl) => acl.allows_user(user, groups),
            None => queue.is_root(),
        };

        if is_allowed(&queue.attributes.submit_acl) {
            return Some(AclMatch {
                acl_name: SUBMIT_ACL,
                queue,
            });
        }
        if is_allowed(&queue.attributes.administer_acl) {
            return Some(AclMatch {
                acl_name: ADMINISTER_ACL,
                queue,
            });
        }
    }
    None
}

fn build_access_error(request: &PlacementRequest, leaf: &Queue) -> PlacementError {
    let message = format!(
        "{:?}, with the groups [{}], is in neither {SUBMIT_ACL} nor {ADMINISTER_ACL} of {} or of an ancestor",
        truncate_for_message(request.user),
        truncate_for_message(&request.groups.join(", ")),
        leaf.path
    );
    PlacementError::new(QUEUE_ACCESS_DENIED, message)
}
