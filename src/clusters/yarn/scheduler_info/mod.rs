//! Converts the Capacity Scheduler's queue tree, as `/scheduler` returns it, to a list of queues.

mod calculator;
mod response;

use std::collections::BTreeMap;

pub use calculator::infer_counts_vcores;
pub use response::SchedulerResponse;
use response::{PartitionCapacity, QueueInfo, to_known_resources};

use super::rest_types::{Number, ResourceInfo};
use crate::{
    pb::{self, QueueState},
    resources::Resources,
};

#[derive(Default)]
pub struct QueueList {
    /// In preorder, from `root`.
    pub queues: Vec<pb::Queue>,
    /// By path, for each of `queues`.
    pub details: BTreeMap<String, QueueDetails>,
    /// The paths of the parent queues that have queue auto-creation enabled.
    pub auto_creating_parents: Vec<String>,
}

/// The reported properties of a queue that `pb::Queue` has no field for.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct QueueDetails {
    /// In Hadoop's format. Releases before 3.3 report no ACLs.
    pub submit_acl: Option<String>,
    pub administer_acl: Option<String>,
    pub is_preemption_disabled: bool,
    /// False before Hadoop 3.4, where an unset `max_parallel_apps` therefore means unknown.
    pub reports_parallel_limit: bool,
    /// A leaf's ApplicationMaster shares, by partition.
    pub master_shares: BTreeMap<String, MasterShare>,
    /// The users who have an application in a leaf, by name.
    pub users: BTreeMap<String, UserDetails>,
}

/// A limit is `None` if the scheduler has not computed it.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MasterShare {
    /// The value of `maximum-am-resource-percent`, from 0 to 1.
    pub fraction: f64,
    pub queue_limit: Option<Resources>,
    /// It depends on the number of users who had pending requests when it was computed.
    pub user_limit: Option<Resources>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserDetails {
    pub weight: f64,
    pub limit: Option<Resources>,
}

impl SchedulerResponse {
    /// The list is empty unless the cluster runs the Capacity Scheduler.
    pub fn into_queue_list(self) -> QueueList {
        let root = self.scheduler.scheduler_info;

        let mut list = QueueList::default();
        if root.queue_name == "root" {
            list.append_subtree("root", &root);
        }
        list
    }
}

impl QueueList {
    /// Appends `queue` and its descendants. The JSON parser limits the depth of the recursion.
    fn append_subtree(&mut self, path: &str, queue: &QueueInfo) {
        let is_auto_creating = queue.auto_create_child_queue_enabled
            || matches!(
                queue.auto_creation_eligibility.as_str(),
                "flexible" | "legacy"
            );
        if is_auto_creating {
            self.auto_creating_parents.push(path.to_owned());
        }

        self.queues.push(build_queue(path, queue));
        self.details.insert(path.to_owned(), build_details(queue));
        for child in queue.children() {
            self.append_subtree(&format!("{path}.{}", child.queue_name), child);
        }
    }
}

/// The guarantee of a queue's `partition`, whose nodes have the capacity `total`.
pub fn get_guarantee(partition: &pb::QueuePartition, total: &Resources) -> Resources {
    match &partition.effective_min {
        Some(guarantee) => guarantee.into(),
        None => scale_resources(total, partition.absolute_capacity.into()),
    }
}

/// Rounds down, except for the error of a `factor` that was a 32-bit float.
pub fn scale_resources(resources: &Resources, factor: f64) -> Resources {
    let factor = factor * (1.0 + f64::from(f32::EPSILON));
    resources.zip_with(&Resources::ZERO, |amount, _| {
        (amount as f64 * factor) as i64
    })
}

fn build_queue(path: &str, queue: &QueueInfo) -> pb::Queue {
    let state = match queue.state.as_str() {
        "STOPPED" => QueueState::Stopped,
        "DRAINING" => QueueState::Draining,
        _ => QueueState::Running,
    };
    // Some releases report a name such as `FairOrderingPolicy`, and the oldest none.
    let policy_info = queue.ordering_policy_info.to_lowercase();
    let ordering_policy = ["fair", "fifo"]
        .into_iter()
        .find(|name| queue.is_leaf() && policy_info.starts_with(name));

    pb::Queue {
        path: path.to_owned(),
        leaf: queue.is_leaf(),
        state: state.into(),
        max_applications: queue.max_applications.map(Number::to_amount),
        max_applications_per_user: queue.max_applications_per_user.map(Number::to_amount),
        minimum_user_limit_percent: queue.user_limit.0 as f32,
        user_limit_factor: queue.user_limit_factor.0 as f32,
        maximum_allocation: Some((&queue.maximum_allocation.to_resources()).into()),
        partitions: queue.partitions().iter().map(build_partition).collect(),
        created: queue.creation_method.starts_with("dynamic"),
        ordering_policy: ordering_policy.unwrap_or_default().to_owned(),
        // Hadoop reports "unlimited" as `Integer.MAX_VALUE`.
        max_parallel_apps: queue
            .max_parallel_apps
            .map(Number::to_amount)
            .filter(|limit| *limit < i32::MAX.into()),
        accessible_partitions: queue.node_labels.clone(),
        default_partition: queue.default_node_label_expression.clone(),
        ..pb::Queue::default()
    }
}

fn build_partition(partition: &PartitionCapacity) -> pb::QueuePartition {
    let configured_min = match partition.weight {
        Some(Number(weight)) if weight >= 0.0 => format!("{weight}w"),
        _ => format_configured_capacity(&partition.configured_min_resource, partition.capacity),
    };
    let to_proto = |info: &ResourceInfo| pb::Resources::from(&info.to_resources());

    pb::QueuePartition {
        absolute_capacity: (partition.absolute_capacity.0 / 100.0) as f32,
        absolute_max_capacity: (partition.absolute_max_capacity.0 / 100.0) as f32,
        effective_min: partition.effective_min_resource.as_ref().map(to_proto),
        effective_max: partition.effective_max_resource.as_ref().map(to_proto),
        configured_min,
        configured_max: format_configured_capacity(
            &partition.configured_max_resource,
            partition.max_capacity,
        ),
        partition: partition.partition_name.clone(),
        ..pb::QueuePartition::default()
    }
}

/// Formats `absolute`, or `percentage` if no absolute capacity is configured.
fn format_configured_capacity(absolute: &ResourceInfo, percentage: Number) -> String {
    let resources = absolute.to_resources();
    if resources.is_zero() {
        format!("{}%", percentage.0)
    } else {
        resources.to_string()
    }
}

fn build_details(queue: &QueueInfo) -> QueueDetails {
    let mut details = QueueDetails {
        submit_acl: queue.find_acl("SUBMIT_APP").map(str::to_owned),
        administer_acl: queue.find_acl("ADMINISTER_QUEUE").map(str::to_owned),
        is_preemption_disabled: queue.preemption_disabled,
        reports_parallel_limit: queue.max_parallel_apps.is_some(),
        ..QueueDetails::default()
    };

    for partition in queue.partitions().iter().filter(|_| queue.is_leaf()) {
        let name = partition.partition_name.clone();
        let share = build_master_share(queue, partition);
        details.master_shares.insert(name, share);
    }
    for user in queue.users() {
        let user_details = UserDetails {
            weight: user.user_weight.map_or(1.0, |weight| weight.0),
            limit: to_known_resources(user.user_resource_limit.as_ref()),
        };
        details.users.insert(user.username.clone(), user_details);
    }
    details
}

fn build_master_share(queue: &QueueInfo, partition: &PartitionCapacity) -> MasterShare {
    let usage = queue.find_usage(&partition.partition_name);

    MasterShare {
        fraction: partition.master_percent.0 / 100.0,
        queue_limit: to_known_resources(usage.and_then(|usage| usage.master_limit.as_ref())),
        user_limit: to_known_resources(usage.and_then(|usage| usage.user_master_limit.as_ref())),
    }
}
