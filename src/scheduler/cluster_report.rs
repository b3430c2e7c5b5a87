//! A cluster's report of its capacity and external usage, and the validation of such a report.

use std::collections::BTreeMap;

use super::accounting::ExternalApplication;
use super::max_pod_sizes::MaxPodSizes;
use crate::{
    error::{Error, Result, truncate_for_message},
    job::validate_single_line,
    pb::{self, Violation},
    resources::{ResourceTypes, Resources, round_up},
};

/// Amazon EMR moves an unlabelled ApplicationMaster to this non-exclusive partition.
pub const EMR_MASTER_PARTITION: &str = "CORE";

const MAX_ID_BYTES: usize = 128;
const MAX_LABELS: usize = 64;
const MAX_LABEL_BYTES: usize = 256;
const MAX_PARTITIONS: usize = 256;
const MAX_PARTITION_BYTES: usize = 255;
const MAX_QUEUES: usize = 50_000;
const MAX_QUEUE_BYTES: usize = 1024;
const MAX_CUSTOM_RESOURCES: usize = 64;
const MAX_RESOURCE_VIOLATIONS: usize = 100;
/// Exceeds the capacity of any real fleet, and is low enough that a sum over all clusters cannot
/// overflow.
const MAX_AMOUNT: i64 = 1 << 50;

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ClusterReport {
    /// By node label. If it is empty, the known capacity is unchanged.
    #[prost(btree_map = "string, message", tag = "1")]
    pub capacity: BTreeMap<String, Resources>,
    /// The usage of work that bypassed the gateway.
    #[prost(message, repeated, tag = "2")]
    pub external_usage: Vec<ExternalUsage>,
    /// The leaf queues that the cluster has, by global name. `PATH.*` is a parent that creates
    /// leaves automatically. An empty list means every queue.
    #[prost(string, repeated, tag = "3")]
    pub queues: Vec<String>,
    #[prost(int64, tag = "4")]
    pub pending_applications: i64,
    #[prost(btree_map = "string, string", tag = "5")]
    pub labels: BTreeMap<String, String>,
    /// Whether the cluster's own resource calculator counts vcores; `None` if that is unknown.
    #[prost(bool, optional, tag = "6")]
    pub counts_vcores: Option<bool>,
    /// The limits of the cluster's own leaf and parent queues, by global path.
    #[prost(btree_map = "string, message", tag = "7")]
    pub queue_limits: BTreeMap<String, ClusterQueueLimits>,
    /// The node labels whose nodes also run unlabelled work.
    #[prost(string, repeated, tag = "10")]
    pub non_exclusive_partitions: Vec<String>,
    /// Why the cluster cannot run jobs although it is reachable; otherwise empty.
    #[prost(string, tag = "11")]
    pub message: String,
    /// The cluster identifies a leaf queue only by the last component of its path.
    #[prost(bool, tag = "12")]
    pub uses_short_queue_names: bool,
    /// The cluster rejects every submission from the gateway. Submitters are not affected.
    #[prost(bool, tag = "13")]
    pub forbids_dispatch: bool,
    /// The cluster's agent leases no more jobs.
    #[prost(bool, tag = "15")]
    pub is_draining: bool,
    /// The applications that are accounted by the cluster's own measurements. They are not stored with the report.
    #[prost(message, repeated, tag = "20")]
    pub external_applications: Vec<ExternalApplication>,
    /// By queue path; a queue uses the entry of its nearest ancestor. Unless the map is empty, a queue
    /// without one has no namespace, and cannot use the cluster.
    #[prost(btree_map = "string, message", tag = "16")]
    pub max_pod_sizes: BTreeMap<String, MaxPodSizes>,
}

/// The guarantees and the application limits of one queue in a cluster's own scheduler.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ClusterQueueLimits {
    /// By partition. Empty for a parent queue.
    #[prost(btree_map = "string, message", tag = "1")]
    pub partitions: BTreeMap<String, PartitionLimits>,
    #[prost(int64, optional, tag = "2")]
    pub max_parallel_apps: Option<i64>,
}

/// A leaf queue's limits in one partition. A limit that the cluster does not report is `None`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct PartitionLimits {
    #[prost(message, required, tag = "1")]
    pub guarantee: Resources,
    /// The limit on the sum of the queue's ApplicationMasters.
    #[prost(message, optional, tag = "2")]
    pub master_limit: Option<Resources>,
    /// The limit on the sum of one user's ApplicationMasters.
    #[prost(message, optional, tag = "3")]
    pub user_master_limit: Option<Resources>,
}

/// One user's total usage in one queue and partition, by work that bypassed the gateway.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct ExternalUsage {
    #[prost(string, tag = "1")]
    pub partition: String,
    /// The global queue name. If it is empty or unknown, the usage counts only against the cluster.
    #[prost(string, tag = "2")]
    pub queue: String,
    #[prost(string, tag = "3")]
    pub user: String,
    #[prost(message, required, tag = "4")]
    pub used: Resources,
    /// The resources of the ApplicationMasters that count against the queue's limit on them.
    #[prost(message, required, tag = "5")]
    pub masters: Resources,
    /// The number of applications that count against `max-parallel-apps`.
    #[prost(int64, tag = "6")]
    pub application_count: i64,
    /// It is accounted through the report's `external_applications`, and not as `used` multiplied by time.
    #[prost(bool, tag = "7")]
    pub is_measured: bool,
}

impl ClusterReport {
    /// Parses the reported or what-if cluster at `field`. An error lists every violation.
    pub fn from_proto(field: &str, cluster: &pb::Cluster) -> Result<Self> {
        validate_counts(field, cluster)?;

        let mut violations = validate_names(field, cluster);
        let mut report = Self {
            queues: cluster.queues.clone(),
            pending_applications: cluster.pending_applications.max(0),
            labels: cluster.labels.clone(),
            is_draining: cluster.draining,
            ..Self::default()
        };
        for (index, partition) in cluster.partitions.iter().enumerate() {
            let field = format!("{field}.partitions[{index}]");
            report.add_partition(&field, partition, &mut violations);
        }

        if cluster
            .partitions
            .iter()
            .all(|entry| entry.capacity.is_none())
        {
            report.capacity.clear();
        }

        if violations.is_empty() {
            Ok(report)
        } else {
            Err(Error::Invalid(violations))
        }
    }

    /// Rounds each user's ApplicationMaster limit up to a multiple of `minimum_allocation`, as Hadoop does.
    pub fn round_user_master_limits(&mut self, minimum_allocation: &Resources) {
        let partitions = self
            .queue_limits
            .values_mut()
            .flat_map(|queue| queue.partitions.values_mut());
        for limit in partitions.filter_map(|partition| partition.user_master_limit.as_mut()) {
            *limit = limit.zip_with(minimum_allocation, round_up);
        }
    }

    fn add_partition(
        &mut self,
        field: &str,
        entry: &pb::ClusterPartition,
        violations: &mut Vec<Violation>,
    ) {
        let name_field = format!("{field}.partition");
        violations.extend(validate_single_line(
            &name_field,
            &entry.partition,
            MAX_PARTITION_BYTES,
        ));

        let mut parse_field = |name: &str, proto: Option<&pb::Resources>| {
            parse_amounts(&format!("{field}.{name}"), proto, None).unwrap_or_else(|error| {
                violations.extend(error.into_violations());
                Resources::ZERO
            })
        };
        let capacity = parse_field("capacity", entry.capacity.as_ref());
        let used = parse_field("outside_use", entry.outside_use.as_ref());

        if self
            .capacity
            .insert(entry.partition.clone(), capacity)
            .is_some()
        {
            let message = format!(
                "partition {:?} is listed twice",
                truncate_for_message(&entry.partition)
            );
            violations.push(Violation::new(name_field, "DUPLICATE", message));
        }
        if entry.non_exclusive {
            self.non_exclusive_partitions.push(entry.partition.clone());
        }
        if !used.is_zero() {
            self.external_usage.push(ExternalUsage {
                partition: entry.partition.clone(),
                used,
                ..ExternalUsage::default()
            });
        }
    }
}

fn validate_counts(field: &str, cluster: &pb::Cluster) -> Result<()> {
    for (name, count, max_count) in [
        ("labels", cluster.labels.len(), MAX_LABELS),
        ("partitions", cluster.partitions.len(), MAX_PARTITIONS),
        ("queues", cluster.queues.len(), MAX_QUEUES),
    ] {
        if count > max_count {
            let message = format!("a cluster has at most {max_count} {name}, not {count}");
            return Err(Error::invalid(
                format!("{field}.{name}"),
                "TOO_MANY",
                message,
            ));
        }
    }
    Ok(())
}

fn validate_names(field: &str, cluster: &pb::Cluster) -> Vec<Violation> {
    let mut violations = Vec::new();

    let id_field = format!("{field}.id");
    violations.extend(validate_single_line(&id_field, &cluster.id, MAX_ID_BYTES));
    if cluster.id.is_empty() || cluster.id.trim() != cluster.id {
        let message = "a cluster needs an id without leading or trailing whitespace";
        violations.push(Violation::new(id_field, "REQUIRED", message));
    }

    let labels_field = format!("{field}.labels");
    let mut label_texts = cluster
        .labels
        .iter()
        .flat_map(|(name, value)| [name, value]);
    violations.extend(
        label_texts.find_map(|text| validate_single_line(&labels_field, text, MAX_LABEL_BYTES)),
    );

    let queues_field = format!("{field}.queues");
    let mut queues = cluster.queues.iter();
    violations.extend(
        queues.find_map(|queue| validate_single_line(&queues_field, queue, MAX_QUEUE_BYTES)),
    );

    violations
}

/// Parses the reported or what-if amounts at `field`. An unset field is zero.
pub fn parse_amounts(
    field: &str,
    proto: Option<&pb::Resources>,
    resource_types: Option<&ResourceTypes>,
) -> Result<Resources> {
    let Some(proto) = proto else {
        return Ok(Resources::ZERO);
    };

    let resources = Resources::try_from_proto(proto, resource_types).map_err(|errors| {
        let violations = errors
            .into_iter()
            .take(MAX_RESOURCE_VIOLATIONS)
            .map(|error| {
                Violation::new(
                    format!("{field}.{}", error.field),
                    "BAD_RESOURCES",
                    error.message,
                )
            });
        Error::Invalid(violations.collect())
    })?;

    let capped = resources.zip_with(&Resources::ZERO, |amount, _| amount.min(MAX_AMOUNT));
    if resources.custom.len() > MAX_CUSTOM_RESOURCES || resources != capped {
        let message = format!(
            "the limits are {MAX_CUSTOM_RESOURCES} custom resources, and 2^50 for each amount"
        );
        return Err(Error::invalid(field, "TOO_LARGE", message));
    }
    Ok(resources)
}
