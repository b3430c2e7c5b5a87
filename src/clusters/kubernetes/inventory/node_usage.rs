//! Running sums of the resources that pods use, by node and consumer.

use std::{collections::HashMap, sync::Arc};

use crate::resources::Resources;

/// The owner that a pod's usage counts against.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Consumer {
    /// A DaemonSet or a static pod. It is permanent on its node, so it reduces the maximum pod size.
    Daemon,
    /// A pod in the namespace of no queue, which counts only against the cluster.
    OtherNamespace,
    /// `user` is the pod's service account, the only identity that a pod records.
    Queue { queue: Arc<str>, user: Box<str> },
}

/// The usage of one live pod.
#[derive(PartialEq)]
pub(super) struct Allocation {
    /// Empty while the pod is not scheduled.
    pub node_name: Box<str>,
    pub consumer: Consumer,
    pub usage: Resources,
}

/// Contains no sum that is zero.
#[derive(Debug, Default, PartialEq)]
pub(super) struct NodeUsage {
    sums_by_node: HashMap<Box<str>, HashMap<Consumer, Resources>>,
    unscheduled_count: i64,
}

impl NodeUsage {
    /// Adds `allocation`. A `sign` of -1 subtracts it.
    pub fn add_allocation(&mut self, allocation: &Allocation, sign: i64) {
        let Allocation {
            node_name,
            consumer,
            usage,
        } = allocation;
        if node_name.is_empty() {
            self.unscheduled_count += sign;
            return;
        }

        let sums = self.sums_by_node.entry(node_name.clone()).or_default();
        let sum = sums.entry(consumer.clone()).or_default();
        *sum += &usage.multiply_by(sign);
        if sum.is_zero() {
            sums.remove(consumer);
        }
        if sums.is_empty() {
            self.sums_by_node.remove(node_name);
        }
    }

    pub fn unscheduled_count(&self) -> i64 {
        self.unscheduled_count
    }

    pub fn find_daemon_usage(&self, node_name: &str) -> Option<&Resources> {
        self.sums_by_node.get(node_name)?.get(&Consumer::Daemon)
    }

    /// Iterates over each node name with the sum of each of its consumers.
    pub fn iter_sums(&self) -> impl Iterator<Item = (&str, &Consumer, &Resources)> {
        self.sums_by_node.iter().flat_map(|(node_name, sums)| {
            sums.iter()
                .map(move |(consumer, sum)| (&**node_name, consumer, sum))
        })
    }
}
