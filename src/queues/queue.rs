//! One queue of the tree, with its configured and inherited attributes.

use std::{collections::BTreeSet, sync::Arc};

use super::{
    acl::Acl, gateway_properties::GatewaySettings, global_config::MaximumAllocation,
    label_capacity::LabelCapacity, priority_acl::PriorityAcl, user_weights::UserWeights,
};
use crate::{pb::Violation, queue_path::get_short_name};

/// Identifies a queue within one tree. Ids increase in the order of declaration, and then of auto-creation.
pub type QueueId = usize;

#[derive(Clone, Debug)]
pub struct Queue {
    pub id: QueueId,
    pub path: Arc<str>,
    /// `None` for root.
    pub parent_id: Option<QueueId>,
    pub is_leaf: bool,
    /// Whether the queue was auto-created, and so is declared in no file.
    pub is_auto_created: bool,
    pub is_stopped: bool,
    /// Whether jobs are ordered by ascending usage instead of FIFO.
    pub has_fair_ordering: bool,
    pub max_parallel_apps: Option<i64>,
    pub default_partition: String,
    pub gateway: GatewaySettings,
    pub(super) kind: QueueKind,
    /// 1 for root.
    pub(super) level: usize,
    pub(super) attributes: Arc<QueueAttributes>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum QueueKind {
    Leaf,
    /// The only child of a [`QueueKind::Plan`].
    PlanDefault,
    /// A leaf that a [`QueueKind::ManagedParent`] created.
    ManagedLeaf,
    Parent,
    /// A `reservable` queue.
    Plan,
    /// A parent with `auto-create-child-queue`, Hadoop's legacy auto-creation.
    ManagedParent,
    /// A parent with `auto-queue-creation-v2`, Hadoop's flexible auto-creation, or a parent that it created.
    FlexibleParent,
}

impl QueueKind {
    pub fn is_leaf(self) -> bool {
        matches!(self, Self::Leaf | Self::PlanDefault | Self::ManagedLeaf)
    }
}

/// The part of a queue that is shared, not copied, when the queue is cloned.
#[derive(Debug)]
pub struct QueueAttributes {
    /// Sorted by label, so the first is for the default partition.
    pub capacities: Vec<LabelCapacity>,
    pub accessible_labels: Arc<BTreeSet<String>>,
    pub maximum_allocation: Arc<MaximumAllocation>,
    pub user_weights: UserWeights,
    pub submit_acl: Option<Acl>,
    pub administer_acl: Option<Acl>,
    /// Unrestricted while `yarn.acl.enable` is false.
    pub priority_acl: PriorityAcl,
    pub max_applications: Option<i64>,
    pub user_limit_percent: f32,
    pub user_limit_factor: f32,
}

impl Queue {
    pub fn can_access_partition(&self, partition: &str) -> bool {
        is_label_accessible(&self.attributes.accessible_labels, partition)
    }

    pub fn user_limit_percent(&self) -> f32 {
        self.attributes.user_limit_percent
    }

    pub fn get_user_weight(&self, user: &str) -> f32 {
        self.attributes.user_weights.get_weight(user)
    }

    /// Whether both queues share one table of user weights. It is `false` for equal weights in separate tables.
    pub fn shares_user_weights(&self, other: &Self) -> bool {
        self.attributes
            .user_weights
            .ptr_eq(&other.attributes.user_weights)
    }

    pub fn submit_acl(&self) -> Option<&Acl> {
        self.attributes.submit_acl.as_ref()
    }

    pub fn administer_acl(&self) -> Option<&Acl> {
        self.attributes.administer_acl.as_ref()
    }

    pub fn has_priority_acl(&self) -> bool {
        !self.attributes.priority_acl.is_unrestricted()
    }

    /// Returns a violation of `field` unless `max-priority` and `acl_application_max_priority` both allow `priority` to
    /// `user` in this leaf.
    pub fn find_priority_violation(
        &self,
        field: &str,
        priority: i32,
        user: &str,
        groups: &[String],
    ) -> Option<Violation> {
        let path = &self.path;
        let queue_maximum = self.gateway.max_priority.unwrap_or(i32::MAX);
        let user_maximum = self.attributes.priority_acl.find_max_priority(user, groups);

        let (reason, limit, message) = match user_maximum {
            None => (
                "PRIORITY_ACCESS_DENIED",
                String::new(),
                format!(
                    "acl_application_max_priority of {path} does not list {user}, who therefore may use no priority"
                ),
            ),
            Some(maximum) if priority > maximum && maximum < queue_maximum => (
                "PRIORITY_ACCESS_DENIED",
                maximum.to_string(),
                format!(
                    "priority {priority} exceeds {maximum}, which acl_application_max_priority of {path} allows {user}"
                ),
            ),
            Some(_) if priority > queue_maximum => (
                "PRIORITY_ABOVE_MAXIMUM",
                queue_maximum.to_string(),
                format!("priority {priority} exceeds {queue_maximum}, the max-priority of {path}"),
            ),
            Some(_) => return None,
        };
        Some(Violation {
            value: priority.to_string(),
            limit,
            ..Violation::new(field, reason, message)
        })
    }

    pub fn maximum_allocation(&self) -> &MaximumAllocation {
        &self.attributes.maximum_allocation
    }

    /// Returns the last segment of the path.
    pub fn get_short_name(&self) -> &str {
        get_short_name(&self.path)
    }

    pub(super) fn is_root(&self) -> bool {
        self.parent_id.is_none()
    }

    pub(super) fn can_auto_create(&self) -> bool {
        matches!(
            self.kind,
            QueueKind::ManagedParent | QueueKind::FlexibleParent
        )
    }

    /// Returns the index of `label` in [`QueueAttributes::capacities`].
    pub(super) fn find_label_index(&self, label: &str) -> Option<usize> {
        let capacities = &self.attributes.capacities;
        if label.is_empty() {
            return capacities.first()?.label.is_empty().then_some(0);
        }
        capacities
            .binary_search_by(|capacity| (*capacity.label).cmp(label))
            .ok()
    }

    pub(super) fn get_capacity(&self, label: &str) -> Option<&LabelCapacity> {
        Some(&self.attributes.capacities[self.find_label_index(label)?])
    }

    pub(super) fn get_default_capacity(&self) -> &LabelCapacity {
        &self.attributes.capacities[0]
    }

    /// Whether the default partition's capacity is absolute resources. In legacy mode, every label's then is.
    pub(super) fn has_absolute_capacity(&self) -> bool {
        self.get_default_capacity().is_absolute()
    }
}

pub fn is_label_accessible(accessible_labels: &BTreeSet<String>, label: &str) -> bool {
    label.is_empty() || accessible_labels.contains("*") || accessible_labels.contains(label)
}
