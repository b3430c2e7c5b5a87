//! Applies seeded random events and relists, and compares the running sums with a recomputation.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;
use serde_json::{Value, from_value, json};

use super::fixture::{
    ACTIVE_JOB, FINISHED_JOB, Indexes, build_node, build_pod, build_settings, with_controller,
    with_job_label,
};
use crate::clusters::kubernetes::inventory::node_usage::NodeUsage;

const NODE_NAMES: [&str; 3] = ["a", "b", "c"];

/// The objects that exist on the API server.
#[derive(Default)]
struct Model {
    nodes: BTreeMap<String, ModelObject>,
    pods: BTreeMap<String, ModelObject>,
}

struct ModelObject {
    json: Value,
    /// The allocatable memory of a schedulable node, or the external usage of a pod.
    memory_mb: i64,
    /// The memory that a pod of the active job uses.
    job_usage_mb: i64,
}

impl Model {
    /// Makes one random change, and passes its event to `indexes`.
    fn apply_change(&mut self, rng: &mut Pcg64, indexes: &mut Indexes) {
        let pod_name = rng.random_range(0..12).to_string();
        let node_name = *NODE_NAMES.choose(rng).unwrap();

        match rng.random_range(0..10) {
            0 => {
                if let Some(node) = self.nodes.remove(node_name) {
                    indexes.nodes.delete_node(&from_value(node.json).unwrap());
                }
            }
            1 | 2 => {
                let node = generate_node(rng, node_name);
                indexes.apply_node(node.json.clone());
                self.nodes.insert(node_name.to_owned(), node);
            }
            3 | 4 => {
                if let Some(pod) = self.pods.remove(&pod_name) {
                    indexes.delete_pod(pod.json);
                }
            }
            _ => {
                let pod = generate_pod(rng, &pod_name, node_name);
                indexes.apply_pod(pod.json.clone());
                self.pods.insert(pod_name, pod);
            }
        }
    }

    fn apply_full_list(&self, indexes: &mut Indexes) {
        indexes.nodes.begin_list();
        indexes.pods.begin_list();
        for node in self.nodes.values() {
            indexes.apply_node(node.json.clone());
        }
        for pod in self.pods.values() {
            indexes.apply_pod(pod.json.clone());
        }
        indexes.nodes.finish_list();
        indexes.pods.finish_list();
    }

    /// The memory of the nodes that accept pods, minus that of their pods.
    fn compute_free_mb(&self) -> i64 {
        let mut free_mb = 0;
        for (name, node) in self.nodes.iter().filter(|(_, node)| node.memory_mb > 0) {
            let pods = self
                .pods
                .values()
                .filter(|pod| pod.json["spec"]["nodeName"] == **name);
            free_mb += node.memory_mb
                - pods
                    .map(|pod| pod.memory_mb + pod.job_usage_mb)
                    .sum::<i64>();
        }
        free_mb
    }
}

fn generate_node(rng: &mut Pcg64, name: &str) -> ModelObject {
    let memory_mb = rng.random_range(1000..2000);
    let is_cordoned = rng.random_bool(0.3);

    let mut json = build_node(name, &format!("{memory_mb}Mi"), "4");
    json["spec"] = json!({"unschedulable": is_cordoned});
    json["metadata"]["labels"] = json!({"pool": (["gpu", "other"].choose(rng))});
    ModelObject {
        json,
        memory_mb: if is_cordoned { 0 } else { memory_mb },
        job_usage_mb: 0,
    }
}

fn generate_pod(rng: &mut Pcg64, name: &str, node_name: &str) -> ModelObject {
    let node_name = if rng.random_bool(0.1) { "" } else { node_name };
    let memory_mb = rng.random_range(0..50);
    let namespace = *["batch", "etl", "web"].choose(rng).unwrap();
    let phase = *["Pending", "Running", "Unknown", "Failed"]
        .choose(rng)
        .unwrap();

    let mut json = build_pod(name, namespace, node_name, memory_mb);
    json["status"]["phase"] = json!(phase);
    let variant = rng.random_range(0..4);
    let json = match variant {
        0 => with_job_label(json, ACTIVE_JOB),
        1 => with_job_label(json, FINISHED_JOB),
        2 => with_controller(json, "DaemonSet"),
        _ => json,
    };

    let is_allocated = phase != "Failed" && !node_name.is_empty();
    let used_mb = if is_allocated {
        i64::from(memory_mb)
    } else {
        0
    };
    let job_usage_mb = if variant == 0 && namespace != "web" {
        used_mb
    } else {
        0
    };
    ModelObject {
        json,
        memory_mb: used_mb - job_usage_mb,
        job_usage_mb,
    }
}

#[test]
fn running_sums_equal_a_recomputation_after_any_events_and_relists() {
    for seed in 0..20 {
        let mut rng = Pcg64::seed_from_u64(seed);
        let mut model = Model::default();
        let mut indexes = Indexes::new(build_settings());

        for step in 0..100 {
            if rng.random_bool(0.1) {
                // The watch misses these events.
                for _ in 0..5 {
                    model.apply_change(&mut rng, &mut Indexes::new(build_settings()));
                }
                model.apply_full_list(&mut indexes);
            } else {
                model.apply_change(&mut rng, &mut indexes);
            }

            let mut recomputed = Indexes::new(build_settings());
            model.apply_full_list(&mut recomputed);
            let report = indexes.build_report();
            assert_eq!(
                report,
                recomputed.build_report(),
                "seed {seed}, step {step}"
            );

            let capacity_mb: i64 = report.capacity.values().map(|total| total.memory_mb).sum();
            let external_mb: i64 = report
                .external_usage
                .iter()
                .map(|usage| usage.used.memory_mb)
                .sum();
            let job_usage_mb: i64 = model.pods.values().map(|pod| pod.job_usage_mb).sum();
            let free_mb = capacity_mb - external_mb - job_usage_mb;
            assert_eq!(free_mb, model.compute_free_mb(), "seed {seed}, step {step}");
        }

        Model::default().apply_full_list(&mut indexes);
        assert_eq!(*indexes.pods.usage(), NodeUsage::default(), "seed {seed}");
        assert_eq!(
            indexes.pods.job_pods().iter_existing_pods().count(),
            0,
            "seed {seed}"
        );
    }
}
