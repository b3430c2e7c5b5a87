//! The settings that determine which nodes a queue may use, and which queue a pod counts against.

use std::{collections::BTreeMap, time::Duration};

use k8s_openapi::api::core::v1::Toleration;

use crate::resources::Resources;

#[derive(Default)]
pub struct InventorySettings {
    /// The namespace, by queue path. A queue uses that of its nearest ancestor.
    pub namespaces: BTreeMap<String, String>,
    /// By namespace. A namespace without an entry has the default placement.
    pub placements: BTreeMap<String, PodPlacement>,
    /// The labels that a node must have, by partition. A node is in the first partition that it
    /// matches, or else in the default partition.
    pub partitions: BTreeMap<String, BTreeMap<String, String>>,
    /// The largest node that an autoscaler can add, by partition.
    pub largest_nodes: BTreeMap<String, Resources>,
    pub request_timeout: Duration,
}

/// The fields of a namespace's pod template that select nodes.
#[derive(Default)]
pub struct PodPlacement {
    pub tolerations: Vec<Toleration>,
    pub node_selector: BTreeMap<String, String>,
}

impl InventorySettings {
    /// Returns the queue that external pods count against, by namespace. Of several queues with one
    /// namespace, that is the first below the root.
    pub(super) fn build_queue_by_namespace(&self) -> BTreeMap<String, String> {
        let mut queue_by_namespace = BTreeMap::<String, String>::new();
        for (queue, namespace) in &self.namespaces {
            let selected_queue = queue_by_namespace.entry(namespace.clone()).or_default();
            if matches!(selected_queue.as_str(), "" | "root") {
                selected_queue.clone_from(queue);
            }
        }
        queue_by_namespace
    }
}
