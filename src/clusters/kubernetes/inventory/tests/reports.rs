//! The capacity, external usage and pod sizes in a cluster's report.

use serde_json::{Value, from_value, json};

use super::fixture::{
    ACTIVE_JOB, FINISHED_JOB, Indexes, build_node, build_pod, build_settings, with_controller,
    with_job_label,
};
use crate::{
    clusters::kubernetes::inventory::PodPlacement, resources::Resources, scheduler::ClusterReport,
};

/// Returns the queue, the user and the memory of each entry.
fn list_external_memory(report: &ClusterReport) -> Vec<(&str, &str, i64)> {
    let entries = report.external_usage.iter();
    entries
        .map(|usage| (&*usage.queue, &*usage.user, usage.used.memory_mb))
        .collect()
}

fn format_pod_sizes(report: &ClusterReport, queue: &str) -> Vec<String> {
    let sizes = report.max_pod_sizes[queue].sizes.iter();
    sizes
        .map(|size| format!("{}{}", size.partition, size.resources))
        .collect()
}

/// Returns whether `etl` may use a node with `node_spec`, if its pods have `tolerations`.
fn is_node_eligible(node_spec: Value, tolerations: Value) -> bool {
    let mut settings = build_settings();
    let placement = PodPlacement {
        tolerations: from_value(tolerations).unwrap(),
        ..PodPlacement::default()
    };
    settings.placements.insert("etl".into(), placement);

    let mut indexes = Indexes::new(settings);
    let mut node = build_node("a", "1Gi", "1");
    node["spec"] = node_spec;
    indexes.apply_node(node);
    !format_pod_sizes(&indexes.build_report(), "root.etl").is_empty()
}

#[test]
fn capacity_is_the_allocatable_of_ready_nodes_by_partition() {
    let mut indexes = Indexes::new(build_settings());
    let report = indexes.build_report();
    assert_eq!(report.capacity["gpu"], Resources::ZERO);
    assert!(report.message.starts_with("no node accepts"), "{report:?}");

    indexes.apply_node(build_node("a", "1049599Ki", "3920m"));
    let mut gpu_node = build_node("b", "2Gi", "2");
    gpu_node["metadata"]["labels"] = json!({"pool": "gpu"});
    gpu_node["status"]["allocatable"]["nvidia.com/gpu"] = json!("4");
    indexes.apply_node(gpu_node);
    let mut unreachable_node = build_node("c", "4Gi", "4");
    unreachable_node["status"]["conditions"][0]["status"] = json!("Unknown");
    indexes.apply_node(unreachable_node);
    indexes.apply_node(json!({"metadata": {"name": "new"}}));

    let report = indexes.build_report();
    assert_eq!(report.capacity[""].to_string(), "[memory=1024,vcores=3.92]");
    assert_eq!(
        report.capacity["gpu"].to_string(),
        "[memory=2048,vcores=2,yarn.io/gpu=4]"
    );
    assert_eq!(report.message, "");
}

#[test]
fn taint_excludes_a_node_unless_it_is_tolerated() {
    let with_taint =
        |effect| json!({"taints": [{"key": "team", "value": "etl", "effect": effect}]});

    for (toleration, expected) in [
        (json!({"key": "team", "value": "etl"}), true),
        (
            json!({"key": "team", "operator": "Exists", "effect": "NoSchedule"}),
            true,
        ),
        (json!({"operator": "Exists"}), true),
        (json!({"key": "team"}), false),
        (json!({"key": "team", "value": "ml"}), false),
        (json!({"key": "other", "operator": "Exists"}), false),
        (
            json!({"key": "team", "value": "etl", "effect": "NoExecute"}),
            false,
        ),
    ] {
        let is_eligible = is_node_eligible(with_taint("NoSchedule"), json!([toleration]));
        assert_eq!(is_eligible, expected, "{toleration}");
    }

    assert!(is_node_eligible(with_taint("PreferNoSchedule"), json!([])));
    assert!(!is_node_eligible(with_taint("NoExecute"), json!([])));
    assert!(!is_node_eligible(
        json!({"unschedulable": true}),
        json!([{"operator": "Exists"}])
    ));
}

#[test]
fn external_pods_count_against_the_queue_of_their_namespace() {
    let mut indexes = Indexes::new(build_settings());
    indexes.apply_node(build_node("a", "4Gi", "4"));
    let mut finished_pod = build_pod("finished", "etl", "a", 64);
    finished_pod["status"]["phase"] = json!("Succeeded");

    for pod in [
        build_pod("external", "etl", "a", 1),
        with_job_label(build_pod("orphan", "etl", "a", 2), FINISHED_JOB),
        build_pod("other", "web", "a", 4),
        with_controller(build_pod("daemon", "etl", "a", 8), "DaemonSet"),
        with_job_label(build_pod("active", "etl", "a", 16), ACTIVE_JOB),
        build_pod("unscheduled", "etl", "", 32),
        finished_pod,
    ] {
        indexes.apply_pod(pod);
    }

    let report = indexes.build_report();
    let expected = [
        ("", "", 12),
        ("root.etl", "system:serviceaccount:etl:default", 3),
    ];
    assert_eq!(list_external_memory(&report), expected);
    assert_eq!(report.pending_applications, 1);
}

#[test]
fn pods_on_a_cordoned_node_do_not_reduce_the_capacity_of_other_nodes() {
    let mut indexes = Indexes::new(build_settings());
    indexes.apply_node(build_node("a", "1000Mi", "4"));
    let mut cordoned_node = build_node("b", "1000Mi", "4");
    cordoned_node["spec"] = json!({"unschedulable": true});
    indexes.apply_node(cordoned_node);

    indexes.apply_pod(build_pod("external", "etl", "b", 1));
    indexes.apply_pod(with_job_label(
        build_pod("active", "etl", "b", 2),
        ACTIVE_JOB,
    ));
    indexes.apply_pod(build_pod("other", "web", "b", 4));

    let report = indexes.build_report();
    assert_eq!(report.capacity[""].memory_mb, 1003);
    assert_eq!(
        list_external_memory(&report),
        [("root.etl", "system:serviceaccount:etl:default", 1)]
    );
}

#[test]
fn pod_sizes_are_those_of_single_nodes_without_their_daemons() {
    let mut settings = build_settings();
    settings
        .largest_nodes
        .insert("gpu".into(), Resources::new(1, 1));
    let placement = PodPlacement {
        node_selector: from_value(json!({"team": "etl"})).unwrap(),
        ..PodPlacement::default()
    };
    settings.placements.insert("etl".into(), placement);

    let mut indexes = Indexes::new(settings);
    indexes.apply_node(build_node("memory", "8000Mi", "2"));
    indexes.apply_node(build_node("cpu", "2000Mi", "8"));
    let mut small_node = build_node("small", "1000Mi", "1");
    small_node["metadata"]["labels"] = json!({"team": "etl"});
    indexes.apply_node(small_node);
    indexes.apply_pod(with_controller(
        build_pod("daemon", "system", "memory", 100),
        "DaemonSet",
    ));
    indexes.apply_pod(build_pod("temporary", "web", "cpu", 100));

    let report = indexes.build_report();
    assert_eq!(
        format_pod_sizes(&report, "root"),
        [
            "[memory=2000,vcores=8]",
            "[memory=7900,vcores=2]",
            "gpu[memory=1,vcores=1]"
        ]
    );
    assert_eq!(
        format_pod_sizes(&report, "root.etl"),
        ["[memory=1000,vcores=1]", "gpu[memory=1,vcores=1]"]
    );
}
