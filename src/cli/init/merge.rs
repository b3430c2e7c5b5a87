//! Merges the queue trees of several YARN clusters into one tree for the fleet.

use std::collections::{BTreeMap, BTreeSet};

use indexmap::IndexMap;

use crate::{
    cli::{discovery::is_running_leaf, output},
    clusters::yarn::{ClusterDescription, QueueDetails},
    pb, queue_path,
};

/// A queue's capacity for one node label.
#[derive(Clone, Copy, Default)]
pub struct CapacityBounds {
    pub guarantee_mb: f64,
    pub maximum_mb: f64,
}

/// A queue on one cluster.
struct ClusterQueue<'a> {
    cluster_id: &'a str,
    description: &'a ClusterDescription,
    queue: &'a pb::Queue,
}

impl ClusterQueue<'_> {
    fn compute_bounds(&self, label: &str) -> CapacityBounds {
        let mut partitions = self.queue.partitions.iter();
        let Some(partition) = partitions.find(|partition| partition.partition == label) else {
            return CapacityBounds::default();
        };

        // The capacity of a cluster with no nodes is treated as 1 MiB, so that its shares are still used.
        let label_capacity = self.description.capacity.get(label);
        let total_mb = label_capacity.map_or(0, |total| total.memory_mb).max(1) as f64;

        CapacityBounds {
            guarantee_mb: f64::from(partition.absolute_capacity) * total_mb,
            maximum_mb: f64::from(partition.absolute_max_capacity) * total_mb,
        }
    }

    /// Returns the guarantee in MiB, summed over all node labels, and at least 1.
    fn compute_router_weight(&self) -> f32 {
        let labels = self.description.capacity.keys();
        let guarantee_mb: f64 = labels
            .map(|label| self.compute_bounds(label).guarantee_mb)
            .sum();
        guarantee_mb.max(1.0) as f32
    }
}

/// The queues that have the same path on different clusters.
#[derive(Default)]
pub struct MergedQueue<'a> {
    cluster_queues: Vec<ClusterQueue<'a>>,
    child_paths: Vec<&'a str>,
}

impl MergedQueue<'_> {
    pub fn child_paths(&self) -> &[&str] {
        &self.child_paths
    }

    pub fn iter_cluster_queues(&self) -> impl Iterator<Item = &pb::Queue> {
        self.cluster_queues
            .iter()
            .map(|cluster_queue| cluster_queue.queue)
    }

    pub fn iter_details(&self) -> impl Iterator<Item = &QueueDetails> {
        self.cluster_queues.iter().map(|cluster_queue| {
            &cluster_queue.description.queue_details[&cluster_queue.queue.path]
        })
    }

    /// Sums the queue's bounds for `label` over the clusters.
    pub fn sum_bounds(&self, label: &str) -> CapacityBounds {
        let mut total = CapacityBounds::default();
        for cluster_queue in &self.cluster_queues {
            let bounds = cluster_queue.compute_bounds(label);
            total.guarantee_mb += bounds.guarantee_mb;
            total.maximum_mb += bounds.maximum_mb;
        }
        total
    }

    /// Returns whether the queue auto-creates children on any cluster.
    pub fn auto_creates_children(&self) -> bool {
        self.cluster_queues.iter().any(|cluster_queue| {
            let auto_create_parents = &cluster_queue.description.auto_creating_parents;
            auto_create_parents.contains(&cluster_queue.queue.path)
        })
    }

    /// Returns whether the queue is a leaf on every cluster that has it.
    pub fn is_leaf(&self) -> bool {
        self.iter_cluster_queues().all(|queue| queue.leaf)
    }
}

/// The queues of all clusters, except the auto-created ones.
#[derive(Default)]
pub struct MergedTree<'a> {
    /// Each parent precedes its children.
    queue_by_path: IndexMap<&'a str, MergedQueue<'a>>,
}

impl<'a> MergedTree<'a> {
    pub fn add_cluster(&mut self, cluster_id: &'a str, description: &'a ClusterDescription) {
        for queue in description.queues.iter().filter(|queue| !queue.created) {
            let path = queue.path.as_str();

            if !self.queue_by_path.contains_key(path)
                && let Some(parent_path) = queue_path::get_parent(path)
            {
                let parent = self.queue_by_path.entry(parent_path).or_default();
                parent.child_paths.push(path);
            }

            let merged_queue = self.queue_by_path.entry(path).or_default();
            merged_queue.cluster_queues.push(ClusterQueue {
                cluster_id,
                description,
                queue,
            });
        }
    }

    /// Iterates over the paths and queues, each parent before its children.
    pub fn iter(&self) -> impl Iterator<Item = (&str, &MergedQueue<'a>)> {
        self.queue_by_path
            .iter()
            .map(|(path, queue)| (*path, queue))
    }

    pub fn get_parent(&self, path: &str) -> Option<&MergedQueue<'a>> {
        self.queue_by_path.get(queue_path::get_parent(path)?)
    }

    /// Sums the guarantees for `label` of the children of `parent`, in MiB.
    pub fn sum_child_guarantees(&self, parent: &MergedQueue, label: &str) -> f64 {
        parent
            .child_paths
            .iter()
            .map(|path| self.queue_by_path[*path].sum_bounds(label).guarantee_mb)
            .sum()
    }

    /// Returns whether any queue below the root has a guarantee for `label`.
    pub fn has_guarantees(&self, label: &str) -> bool {
        let root = self.queue_by_path.first();
        root.is_some_and(|(_, root)| self.sum_child_guarantees(root, label) > 0.0)
    }

    /// Returns the node labels of all clusters, and the empty label of unlabelled nodes.
    pub fn list_labels(&self) -> BTreeSet<&str> {
        let mut labels = BTreeSet::from([""]);
        if let Some((_, root)) = self.queue_by_path.first() {
            for cluster_queue in &root.cluster_queues {
                let cluster_labels = cluster_queue.description.capacity.keys();
                labels.extend(cluster_labels.map(String::as_str));
            }
        }
        labels
    }

    /// Prints a warning for each queue that is a leaf on one cluster and a parent on another.
    pub fn warn_of_leaf_conflicts(&self) {
        for (path, parent) in self.iter().filter(|(_, queue)| !queue.is_leaf()) {
            for cluster_queue in &parent.cluster_queues {
                if cluster_queue.queue.leaf {
                    output::print_warning(&format!(
                        "{path} is a leaf on {} but a parent on another cluster, so it is a parent in the fleet: \
                         map one of its descendants to the leaf with that cluster's queue_names",
                        cluster_queue.cluster_id
                    ));
                }
            }
        }
    }

    /// Builds a policy for each leaf. It weights the clusters that accept the leaf's jobs by its guarantee on each.
    pub fn build_policies(&self) -> Vec<pb::Policy> {
        let mut policies = Vec::new();
        for (path, leaf) in self.iter().filter(|(_, queue)| queue.is_leaf()) {
            let mut router_weights = BTreeMap::new();
            for cluster_queue in &leaf.cluster_queues {
                if is_running_leaf(cluster_queue.queue) {
                    let weight = cluster_queue.compute_router_weight();
                    router_weights.insert(cluster_queue.cluster_id.to_owned(), weight);
                }
            }
            if router_weights.is_empty() {
                continue;
            }

            policies.push(pb::Policy {
                queue: path.to_owned(),
                weights: Some(pb::PolicyWeights {
                    router: router_weights,
                    ..Default::default()
                }),
                ..Default::default()
            });
        }
        policies
    }
}
