//! The fields that the driver reads in the Capacity Scheduler's `/scheduler` response. A field that
//! an older release omits has its default value.

use serde::Deserialize;

use crate::{
    clusters::yarn::rest_types::{Number, OneOrMany, ResourceInfo},
    resources::Resources,
};

#[derive(Deserialize)]
pub struct SchedulerResponse {
    pub(super) scheduler: Scheduler,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Scheduler {
    pub scheduler_info: QueueInfo,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct QueueInfo {
    pub queue_name: String,
    pub state: String,
    /// Only a leaf has this field.
    pub max_applications: Option<Number>,
    pub max_applications_per_user: Option<Number>,
    pub user_limit: Number,
    pub user_limit_factor: Number,
    pub maximum_allocation: ResourceInfo,
    pub max_parallel_apps: Option<Number>,
    pub node_labels: Vec<String>,
    pub default_node_label_expression: String,
    pub ordering_policy_info: String,
    pub creation_method: String,
    pub auto_creation_eligibility: String,
    pub auto_create_child_queue_enabled: bool,
    /// Also true if the cluster has no preemption at all.
    pub preemption_disabled: bool,
    queues: Option<ChildQueues>,
    capacities: QueueCapacities,
    resources: QueueResources,
    users: Option<UserList>,
    queue_acls: Option<AclList>,
}

impl QueueInfo {
    pub fn is_leaf(&self) -> bool {
        self.max_applications.is_some()
    }

    pub fn children(&self) -> &[QueueInfo] {
        self.queues.as_ref().map_or(&[], |list| &list.queue)
    }

    pub fn partitions(&self) -> &[PartitionCapacity] {
        &self.capacities.queue_capacities_by_partition
    }

    pub fn find_usage(&self, partition: &str) -> Option<&PartitionUsage> {
        let mut usages = self.resources.resource_usages_by_partition.iter();
        usages.find(|usage| usage.partition_name == partition)
    }

    /// The users who have an application in this leaf.
    pub fn users(&self) -> &[UserInfo] {
        let users = self.users.as_ref().and_then(|list| list.user.as_ref());
        users.map_or(&[], OneOrMany::as_slice)
    }

    pub fn find_acl(&self, access_type: &str) -> Option<&str> {
        let acls = self.queue_acls.as_ref()?.queue_acl.as_ref()?.as_slice();
        let acl = acls.iter().find(|acl| acl.access_type == access_type)?;
        Some(&acl.access_control_list)
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ChildQueues {
    queue: Vec<QueueInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueCapacities {
    queue_capacities_by_partition: Vec<PartitionCapacity>,
}

/// The four capacities are percentages.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PartitionCapacity {
    pub partition_name: String,
    pub capacity: Number,
    pub max_capacity: Number,
    pub weight: Option<Number>,
    pub absolute_capacity: Number,
    pub absolute_max_capacity: Number,
    #[serde(rename = "maxAMLimitPercentage")]
    pub master_percent: Number,
    pub configured_min_resource: ResourceInfo,
    pub configured_max_resource: ResourceInfo,
    /// Hadoop 2 has no effective resources.
    pub effective_min_resource: Option<ResourceInfo>,
    pub effective_max_resource: Option<ResourceInfo>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct QueueResources {
    resource_usages_by_partition: Vec<PartitionUsage>,
}

/// The limits are those of the scheduler's last attempt to start an application, or zero. The
/// queue's `userAMResourceLimit` is not equivalent: without users, it is the whole queue's limit.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct PartitionUsage {
    partition_name: String,
    #[serde(rename = "amLimit")]
    pub master_limit: Option<ResourceInfo>,
    #[serde(rename = "userAmLimit")]
    pub user_master_limit: Option<ResourceInfo>,
}

#[derive(Deserialize)]
struct UserList {
    user: Option<OneOrMany<UserInfo>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct UserInfo {
    pub username: String,
    pub user_weight: Option<Number>,
    pub user_resource_limit: Option<ResourceInfo>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct AclList {
    queue_acl: Option<OneOrMany<AclInfo>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct AclInfo {
    access_type: String,
    access_control_list: String,
}

/// Converts an amount for which zero means "not computed".
pub(super) fn to_known_resources(info: Option<&ResourceInfo>) -> Option<Resources> {
    let resources = info?.to_resources();
    (!resources.is_zero()).then_some(resources)
}
