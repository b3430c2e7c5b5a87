//! Builds a cluster's report from the running sums of its nodes and pods.
//!
//! A node that accepts no pod, such as a cordoned one, has as much capacity as the pods of queues
//! still use on it. Those pods then count against their queues, and do not reduce the available capacity
//! of other nodes.

use std::collections::{BTreeMap, HashSet};

use super::{
    job_pod::JobPod,
    node_index::NodeIndex,
    node_usage::{Consumer, NodeUsage},
    pod_index::PodIndex,
};
use crate::{
    clusters::runtime::{ExternalUsageAggregator, UsageKey},
    job::PodSize,
    resources::Resources,
    scheduler::{ClusterReport, ExternalUsage, MaxPodSizes},
};

/// `is_job_usage` selects the pods whose usage is already that of an active job.
pub(super) fn build_report(
    nodes: &NodeIndex,
    pods: &PodIndex,
    is_job_usage: impl Fn(&JobPod) -> bool,
) -> ClusterReport {
    let max_pod_sizes = find_max_pod_sizes(nodes, pods.usage());
    let message = if max_pod_sizes.values().all(|limits| limits.sizes.is_empty()) {
        "no node accepts the gateway's pods: each is not ready, cordoned, tainted or not selected"
    } else {
        ""
    };

    ClusterReport {
        capacity: sum_capacity(nodes, pods.usage()),
        external_usage: sum_external_usage(nodes, pods, is_job_usage),
        pending_applications: pods.usage().unscheduled_count(),
        max_pod_sizes,
        message: message.to_owned(),
        ..ClusterReport::default()
    }
}

/// The result has every partition, because a report without one would not show that it is empty.
fn sum_capacity(nodes: &NodeIndex, usage: &NodeUsage) -> BTreeMap<String, Resources> {
    let named_partitions = nodes.settings().partitions.keys().map(String::as_str);
    let mut capacity: BTreeMap<_, _> = named_partitions
        .chain([""])
        .map(|partition| (partition, Resources::ZERO))
        .collect();

    for (_, node) in nodes.iter_eligible_nodes() {
        *capacity.entry(&node.partition).or_default() += &node.allocatable;
    }
    for (node_name, consumer, used) in usage.iter_sums() {
        if !is_eligible(nodes, node_name)
            && let Some(partition) = find_usage_partition(nodes, node_name, consumer)
        {
            *capacity.entry(partition).or_default() += used;
        }
    }

    let entries = capacity.into_iter();
    entries
        .map(|(partition, total)| (partition.to_owned(), total))
        .collect()
}

fn sum_external_usage(
    nodes: &NodeIndex,
    pods: &PodIndex,
    is_job_usage: impl Fn(&JobPod) -> bool,
) -> Vec<ExternalUsage> {
    let mut aggregator = ExternalUsageAggregator::default();
    for (node_name, consumer, used) in pods.usage().iter_sums() {
        if let Some(key) = find_usage_key(nodes, node_name, consumer) {
            aggregator.add_usage(key, used);
        }
    }

    for pod in pods.job_pods().iter_existing_pods() {
        if pod.node_name.is_some()
            && let Some(allocation) = pods.find_allocation(&pod.uid)
            && is_job_usage(pod)
            && let Some(key) = find_usage_key(nodes, &allocation.node_name, &allocation.consumer)
        {
            aggregator.add_usage(key, &allocation.usage.multiply_by(-1));
        }
    }

    let mut totals = aggregator.into_totals();
    totals.retain(|total| !total.used.is_zero());
    totals
}

fn find_usage_key<'a>(
    nodes: &'a NodeIndex,
    node_name: &str,
    consumer: &'a Consumer,
) -> Option<UsageKey<'a>> {
    let partition = find_usage_partition(nodes, node_name, consumer)?;
    let (queue, user) = match consumer {
        Consumer::Queue { queue, user } => (queue.to_string(), &**user),
        Consumer::Daemon | Consumer::OtherNamespace => (String::new(), ""),
    };
    Some(UsageKey {
        partition,
        queue,
        user,
    })
}

/// Returns the partition that the usage of `consumer` on the node counts against, if any.
fn find_usage_partition<'a>(
    nodes: &'a NodeIndex,
    node_name: &str,
    consumer: &Consumer,
) -> Option<&'a str> {
    let is_counted = matches!(consumer, Consumer::Queue { .. }) || is_eligible(nodes, node_name);
    // A pod can outlive its Node object.
    is_counted.then(|| {
        nodes
            .find_node(node_name)
            .map_or("", |node| &node.partition)
    })
}

fn is_eligible(nodes: &NodeIndex, node_name: &str) -> bool {
    nodes
        .find_node(node_name)
        .is_some_and(|node| node.is_eligible())
}

/// Returns, by queue, the maximum pod sizes: each node's allocatable minus its daemons, and `largest_nodes`.
fn find_max_pod_sizes(nodes: &NodeIndex, usage: &NodeUsage) -> BTreeMap<String, MaxPodSizes> {
    let mut distinct_nodes = HashSet::new();
    for (name, node) in nodes.iter_eligible_nodes() {
        let daemon_usage = usage.find_daemon_usage(name);
        let size = node
            .allocatable
            .excess_over(daemon_usage.unwrap_or(&Resources::ZERO));
        distinct_nodes.insert((&node.partition, size, &node.eligibility));
    }

    let settings = nodes.settings();
    let mut sizes_by_queue = BTreeMap::new();
    for (index, queue) in settings.namespaces.keys().enumerate() {
        let eligible_sizes = distinct_nodes
            .iter()
            .filter(|(_, _, eligibility)| eligibility[index])
            .map(|(partition, size, _)| (*partition, size));
        let sizes = eligible_sizes
            .chain(&settings.largest_nodes)
            .map(|(partition, size)| PodSize {
                partition: partition.clone(),
                resources: size.clone(),
            });
        sizes_by_queue.insert(queue.clone(), sizes.collect());
    }
    sizes_by_queue
}
