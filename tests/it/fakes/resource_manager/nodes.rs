//! The fake ResourceManager's responses about nodes, node labels and metrics.

use serde_json::{Value, json};

use super::{
    flavor::{Release, Scheduler},
    state::YarnState,
};

const NODE_MEMORY_MB: i64 = 8192;
const NODE_VCORES: i64 = 64;
const LABELLED_NODE_GPUS: i64 = 2;

fn count_nodes(state: &YarnState, label: &str) -> i64 {
    state.nodes.iter().filter(|node| **node == label).count() as i64
}

/// Returns the total of `node_count` nodes that have `label`.
fn build_total(label: &str, node_count: i64) -> Value {
    let node_gpus = if label.is_empty() {
        0
    } else {
        LABELLED_NODE_GPUS
    };
    let gpus = json!({ "name": "yarn.io/gpu", "value": (node_gpus * node_count).to_string() });

    json!({
        "memory": (NODE_MEMORY_MB * node_count).to_string(),
        "vCores": (NODE_VCORES * node_count).to_string(),
        "resourceInformations": { "resourceInformation": [gpus] },
    })
}

fn build_label_info(state: &YarnState, label: &str) -> Value {
    let is_exclusive = !state.non_exclusive_labels.contains(&label);
    let name = if label.is_empty() {
        "<DEFAULT_PARTITION>"
    } else {
        label
    };
    json!({ "name": name, "exclusivity": is_exclusive.to_string() })
}

/// As in Hadoop, an empty list is `null`, and a one-element list is a single object.
fn build_label_list(mut labels: Vec<Value>) -> Value {
    match labels.len() {
        0 => Value::Null,
        1 => json!({ "nodeLabelInfo": labels.remove(0) }),
        _ => json!({ "nodeLabelInfo": labels }),
    }
}

/// Returns the response of `/get-node-labels`.
pub fn build_node_labels(state: &YarnState) -> Value {
    let labels = state.node_labels.iter();
    build_label_list(labels.map(|label| build_label_info(state, label)).collect())
}

/// Returns the response of `/get-rm-node-labels`. Only the Capacity Scheduler reports the totals.
pub fn build_partitions(state: &YarnState) -> Value {
    let mut partitions = Vec::new();
    for label in [""].iter().chain(&state.node_labels) {
        let node_count = match state.scheduler {
            Scheduler::Capacity => count_nodes(state, label),
            Scheduler::Fair | Scheduler::Fifo => 0,
        };

        let mut info = build_label_info(state, label);
        info["partitionInfo"] = json!({ "resourceAvailable": build_total(label, node_count) });
        partitions.push(info);
    }
    build_label_list(partitions)
}

pub fn build_node_list(state: &YarnState) -> Value {
    let mut nodes = Vec::new();
    for label in &state.nodes {
        let mut node = json!({
            "usedMemoryMB": 1024,
            "availMemoryMB": NODE_MEMORY_MB - 1024,
            "usedVirtualCores": NODE_VCORES + 1,
            "availableVirtualCores": -1,
        });
        if !label.is_empty() {
            node["nodeLabels"] = json!([label]);
        }
        if state.release >= Release::V3_3 {
            node["totalResource"] = build_total(label, 1);
        }
        nodes.push(node);
    }

    if nodes.is_empty() {
        return json!({ "nodes": null });
    }
    json!({ "nodes": { "node": nodes } })
}

/// The amounts cover only the default partition.
pub fn build_metrics(state: &YarnState) -> Value {
    let unfinished_apps = state.apps.iter().filter(|app| app.is_unfinished());
    let (running_apps, pending_apps): (Vec<_>, Vec<_>) =
        unfinished_apps.partition(|app| app.is_launched);
    let sum_allocations = |resource| -> i64 {
        running_apps
            .iter()
            .filter(|app| app.get_node_label().is_empty())
            .map(|app| app.get_allocation(resource))
            .sum()
    };

    let metrics = json!({
        "appsRunning": running_apps.len(),
        "appsPending": pending_apps.len(),
        "activeNodes": state.nodes.len(),
        "totalMB": NODE_MEMORY_MB * count_nodes(state, ""),
        "totalVirtualCores": NODE_VCORES * count_nodes(state, ""),
        "allocatedMB": sum_allocations("memory"),
        "allocatedVirtualCores": sum_allocations("vCores"),
    });
    json!({ "clusterMetrics": metrics })
}
