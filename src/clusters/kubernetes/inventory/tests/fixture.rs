//! Builds nodes and pods as JSON, and applies them to the indexes.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, from_value, json};

use crate::{
    clusters::kubernetes::{
        inventory::{
            InventorySettings, node_index::NodeIndex, pod_index::PodIndex, report::build_report,
        },
        labels::JOB_ID_LABEL,
    },
    job::JobId,
    scheduler::ClusterReport,
};

/// The job whose pods are not external usage in [`Indexes::build_report`].
pub const ACTIVE_JOB: &str = "0000000000001";
pub const FINISHED_JOB: &str = "0000000000002";

pub struct Indexes {
    pub nodes: NodeIndex,
    pub pods: PodIndex,
}

impl Indexes {
    pub fn new(settings: InventorySettings) -> Self {
        Self {
            pods: PodIndex::new(&settings),
            nodes: NodeIndex::new(Arc::new(settings)),
        }
    }

    pub fn apply_node(&mut self, node: Value) {
        self.nodes.apply_node(&from_value(node).unwrap());
    }

    pub fn apply_pod(&mut self, pod: Value) {
        self.pods.apply_pod(&from_value(pod).unwrap());
    }

    pub fn delete_pod(&mut self, pod: Value) {
        self.pods.delete_pod(&from_value(pod).unwrap());
    }

    pub fn build_report(&self) -> ClusterReport {
        let active_id: JobId = ACTIVE_JOB.parse().unwrap();
        build_report(&self.nodes, &self.pods, |pod| pod.job_id == active_id)
    }
}

/// `root.etl` has the namespace `etl`, and other queues `batch`. The partition `gpu` has the nodes
/// with the label `pool=gpu`.
pub fn build_settings() -> InventorySettings {
    InventorySettings {
        namespaces: from_value(json!({"root": "batch", "root.etl": "etl"})).unwrap(),
        partitions: BTreeMap::from([("gpu".into(), from_value(json!({"pool": "gpu"})).unwrap())]),
        ..InventorySettings::default()
    }
}

pub fn build_node(name: &str, memory: &str, cpu: &str) -> Value {
    json!({
        "metadata": {"name": name},
        "status": {
            "allocatable": {"memory": memory, "cpu": cpu, "pods": "110", "hugepages-2Mi": "0"},
            "conditions": [{"type": "Ready", "status": "True"}],
        },
    })
}

/// Returns a running pod, whose name is also its UID.
pub fn build_pod(name: &str, namespace: &str, node_name: &str, memory_mb: u32) -> Value {
    let requests = json!({"memory": format!("{memory_mb}Mi")});
    json!({
        "metadata": {"name": name, "uid": name, "namespace": namespace},
        "spec": {"nodeName": node_name, "containers": [{"name": "main", "resources": {"requests": requests}}]},
        "status": {"phase": "Running"},
    })
}

pub fn with_job_label(mut pod: Value, job_id: &str) -> Value {
    pod["metadata"]["labels"] = json!({JOB_ID_LABEL: job_id});
    pod
}

pub fn with_controller(mut pod: Value, kind: &str) -> Value {
    pod["metadata"]["ownerReferences"] =
        json!([{"kind": kind, "uid": "owner", "controller": true}]);
    pod
}
