//! Derives the part of a cluster report that describes the cluster's own queues: which of them accept
//! jobs, and their guarantees and limits.

use std::collections::BTreeMap;

use super::{
    capacity::ClusterCapacity,
    scheduler_info::{MasterShare, QueueList, get_guarantee, scale_resources},
};
use crate::{
    clusters::queue_mapping::QueueMapping,
    pb::{self, QueueState},
    resources::Resources,
    scheduler::{ClusterQueueLimits, EMR_MASTER_PARTITION, PartitionLimits},
};

/// Returns the global paths of the queues that accept jobs, in the format of `ClusterReport::queues`.
pub fn list_running_queues(list: &QueueList, queue_mapping: &QueueMapping) -> Vec<String> {
    let mut running_paths = Vec::new();
    for queue in &list.queues {
        if queue.state() != QueueState::Running {
            continue;
        }
        if queue.leaf {
            running_paths.extend(queue_mapping.to_global_queues(&queue.path));
        } else if list.auto_creating_parents.contains(&queue.path) {
            for parent_path in queue_mapping.to_global_queues(&queue.path) {
                running_paths.push(parent_path + ".*");
            }
        }
    }

    if running_paths.is_empty() && !list.queues.is_empty() {
        // An empty list would mean every queue, whereas `root` matches no job.
        running_paths.push("root".to_owned());
    }
    running_paths.sort();
    running_paths
}

/// Returns the value of `ClusterReport::queue_limits`. If several global queues map to one queue of
/// the cluster, each has that queue's undivided limits.
pub fn build_queue_limits(
    list: &QueueList,
    queue_mapping: &QueueMapping,
    capacity: &ClusterCapacity,
) -> BTreeMap<String, ClusterQueueLimits> {
    let mut non_exclusive_partitions = capacity.non_exclusive_partitions.iter();
    let may_move_masters = non_exclusive_partitions.any(|name| name == EMR_MASTER_PARTITION);
    let mut limits_by_path = BTreeMap::new();

    for queue in &list.queues {
        let mut limits = ClusterQueueLimits {
            max_parallel_apps: queue.max_parallel_apps,
            ..ClusterQueueLimits::default()
        };
        for partition in &queue.partitions {
            let name = &partition.partition;
            let details = list.details.get(&queue.path);
            let share = details.and_then(|details| details.master_shares.get(name));
            let (Some(share), Some(total)) = (share, capacity.totals.get(name)) else {
                continue;
            };

            let mut partition_limits = PartitionLimits {
                guarantee: get_guarantee(partition, total),
                ..PartitionLimits::default()
            };
            if !(total.is_zero() || (may_move_masters && name.is_empty())) {
                partition_limits.master_limit = share.queue_limit.clone();
                let user_limit =
                    compute_user_master_limit(queue, share, &partition_limits.guarantee);
                partition_limits.user_master_limit =
                    share.queue_limit.is_some().then_some(user_limit);
            }
            limits.partitions.insert(name.clone(), partition_limits);
        }

        if limits != ClusterQueueLimits::default() {
            for global_path in queue_mapping.to_global_queues(&queue.path) {
                limits_by_path.insert(global_path, limits.clone());
            }
        }
    }
    limits_by_path
}

/// Returns the limit of a queue's only active user. The gateway rounds it up to the minimum
/// allocation, which the response does not have.
///
/// With a `minimum-user-limit-percent` below 100, Hadoop divides the limit among the users who have
/// pending requests at that instant. The reported quotient could block a job that YARN would start.
fn compute_user_master_limit(
    queue: &pb::Queue,
    share: &MasterShare,
    guarantee: &Resources,
) -> Resources {
    let user_limit_factor = match queue.user_limit_factor {
        factor if factor < 0.0 => 1.0,
        factor => f64::from(factor),
    };
    let undivided = scale_resources(guarantee, share.fraction * user_limit_factor);

    match &share.user_limit {
        Some(reported) => reported.componentwise_max(&undivided),
        None => undivided,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::clusters::yarn::scheduler_info::{SchedulerResponse, infer_counts_vcores};

    fn build_amount(memory_mb: i64, vcores: i64) -> Value {
        json!({ "memory": memory_mb, "vCores": vcores })
    }

    /// A leaf as Hadoop 2.10 reports it: half of the cluster, with an ApplicationMaster share of 0.1.
    fn build_leaf() -> Value {
        let capacity =
            json!({ "partitionName": "", "absoluteCapacity": 50.0, "maxAMLimitPercentage": 10.0 });
        let usage = json!({ "partitionName": "", "amLimit": build_amount(8192, 1) });
        json!({
            "queueName": "etl",
            "maxApplications": 100,
            "userLimit": 100,
            "userLimitFactor": 1.0,
            "users": null,
            "userAMResourceLimit": build_amount(8192, 1),
            "capacities": { "queueCapacitiesByPartition": [capacity] },
            "resources": { "resourceUsagesByPartition": [usage] },
        })
    }

    fn parse_queues(leaf: &Value) -> QueueList {
        let root =
            json!({ "queueName": "root", "maxParallelApps": 7, "queues": { "queue": [leaf] } });
        let response = json!({ "scheduler": { "schedulerInfo": root } });
        serde_json::from_value::<SchedulerResponse>(response)
            .unwrap()
            .into_queue_list()
    }

    fn build_capacity(vcores: i64) -> ClusterCapacity {
        ClusterCapacity {
            totals: [(String::new(), Resources::new(80_000, vcores))].into(),
            ..ClusterCapacity::default()
        }
    }

    fn get_leaf_limits(leaf: &Value, capacity: &ClusterCapacity) -> PartitionLimits {
        let queue_names = [("root.batch".to_owned(), "root.etl".to_owned())];
        let mapping = QueueMapping::new(&queue_names.into()).unwrap();

        let limits = build_queue_limits(&parse_queues(leaf), &mapping, capacity);
        assert_eq!(limits["root"].max_parallel_apps, Some(7));
        limits["root.batch"].partitions[""].clone()
    }

    #[test]
    fn guarantee_is_the_effective_minimum_or_else_a_share_of_the_partition() {
        let mut leaf = build_leaf();
        let limits = get_leaf_limits(&leaf, &build_capacity(16));
        assert_eq!(limits.guarantee, Resources::new(40_000, 8));
        assert_eq!(limits.master_limit, Some(Resources::new(8192, 1)));

        leaf["capacities"]["queueCapacitiesByPartition"][0]["effectiveMinResource"] =
            build_amount(30_000, 3);
        let limits = get_leaf_limits(&leaf, &build_capacity(16));
        assert_eq!(limits.guarantee, Resources::new(30_000, 3));
    }

    #[test]
    fn user_master_limit_is_at_least_that_of_a_single_active_user() {
        for (reported_mb, expected_mb) in [(4096, 4096), (1024, 4000), (0, 4000)] {
            let mut leaf = build_leaf();
            leaf["resources"]["resourceUsagesByPartition"][0]["userAmLimit"] =
                build_amount(reported_mb, reported_mb.min(1));

            let limit = get_leaf_limits(&leaf, &build_capacity(16)).user_master_limit;

            assert_eq!(limit.unwrap().memory_mb, expected_mb);
        }
    }

    #[test]
    fn queue_without_a_guarantee_has_a_user_master_limit_of_zero() {
        let mut leaf = build_leaf();
        leaf["capacities"]["queueCapacitiesByPartition"][0]["absoluteCapacity"] = 0.into();

        let limits = get_leaf_limits(&leaf, &build_capacity(16));

        assert_eq!(limits.user_master_limit, Some(Resources::ZERO));
    }

    #[test]
    fn unlabelled_masters_have_no_limit_on_emr() {
        let mut capacity = build_capacity(16);
        capacity.non_exclusive_partitions = vec!["CORE".into()];

        let limits = get_leaf_limits(&build_leaf(), &capacity);

        assert_eq!(
            (limits.master_limit, limits.user_master_limit),
            (None, None)
        );
    }

    #[test]
    fn calculator_is_inferred_only_from_a_limit_on_which_the_two_differ() {
        for (case, cluster_vcores, master_vcores, user_vcores, expected) in [
            ("a small idle cluster", 8, 1, None, None),
            ("one vcore of 100", 100, 1, None, Some(false)),
            ("ten vcores of 100", 100, 10, None, Some(true)),
            ("a user limit of one vcore", 8, 1, Some(1), Some(false)),
            ("a user limit of four vcores", 8, 1, Some(4), Some(true)),
        ] {
            let mut leaf = build_leaf();
            leaf["resources"]["resourceUsagesByPartition"][0]["amLimit"] =
                build_amount(8192, master_vcores);
            if let Some(vcores) = user_vcores {
                let limit = build_amount(40_000, vcores);
                leaf["users"] =
                    json!({ "user": [{ "username": "ana", "userResourceLimit": limit }] });
            }

            let totals = build_capacity(cluster_vcores).totals;
            let counts_vcores = infer_counts_vcores(&parse_queues(&leaf), &totals);

            assert_eq!(counts_vcores, expected, "{case}");
        }
    }
}
