//! The resource usage of a pod. The expected values are those of a ResourceQuota on Kubernetes 1.34.

use serde_json::{Value, from_value, json};

use crate::{
    clusters::kubernetes::inventory::{
        compute_pod_usage, pod_usage::compute_current_usage, to_quantities,
    },
    resources::{Resources, parse_resources},
};

fn build_container(millicores: u32) -> Value {
    json!({"name": "a", "resources": {"requests": {"cpu": format!("{millicores}m")}}})
}

fn compute_spec_usage(spec: Value) -> Resources {
    compute_pod_usage(&from_value(spec).unwrap())
}

#[test]
fn usage_is_the_peak_of_the_containers_plus_overhead() {
    let main = json!([build_container(100)]);
    let init = build_container(500);
    let mut sidecar = build_container(50);
    sidecar["restartPolicy"] = json!("Always");
    let pod_limit = json!({"limits": {"cpu": "800m"}});

    for (spec, expected_millicores) in [
        (
            json!({"containers": [build_container(100), build_container(200)]}),
            300,
        ),
        (
            json!({"containers": main, "initContainers": [init, build_container(300)]}),
            500,
        ),
        (
            json!({"containers": main, "initContainers": [sidecar]}),
            150,
        ),
        (
            json!({"containers": main, "initContainers": [sidecar, init]}),
            550,
        ),
        (
            json!({"containers": main, "initContainers": [init, sidecar]}),
            500,
        ),
        (
            json!({"containers": main, "overhead": {"cpu": "250m"}}),
            350,
        ),
        (
            json!({"containers": [{"resources": {"limits": {"cpu": "700m"}}}]}),
            700,
        ),
        (
            json!({"containers": main, "resources": {"requests": {"cpu": "900m"}}}),
            900,
        ),
        (json!({"containers": [{}], "resources": pod_limit}), 800),
        (json!({"containers": main, "resources": pod_limit}), 100),
    ] {
        assert_eq!(
            compute_spec_usage(spec.clone()).millicores,
            expected_millicores,
            "{spec}"
        );
    }
}

#[test]
fn resized_container_uses_its_larger_size_unless_the_resize_is_infeasible() {
    let infeasible =
        json!([{"type": "PodResizePending", "status": "True", "reason": "Infeasible"}]);

    for (allocated, conditions, expected_millicores) in [
        ("300m", json!([]), 300),
        ("100m", json!([]), 200),
        ("100m", infeasible, 100),
    ] {
        let spec = from_value(json!({"containers": [build_container(200)]})).unwrap();
        let statuses = json!([{"name": "a", "allocatedResources": {"cpu": allocated}}]);
        let status = from_value(json!({"containerStatuses": statuses, "conditions": conditions}));

        let usage = compute_current_usage(&spec, &status.unwrap());
        assert_eq!(usage.millicores, expected_millicores, "{allocated}");
    }
}

#[test]
fn memory_is_rounded_up_after_the_sum() {
    let container = json!({"resources": {"requests": {"memory": "100M"}}});
    let usage = compute_spec_usage(json!({"containers": [container, container]}));
    assert_eq!(usage.memory_mb, 191);
}

#[test]
fn quantities_convert_back_to_the_same_resources() {
    let text = "memory=1536,vcores=0.25,disk-mb=10,gpu=2,example.com/license=3";
    let resources = parse_resources(text, None).unwrap();

    let quantities = json!(to_quantities(&resources));
    let expected = json!({
        "cpu": "250m", "memory": "1536Mi", "ephemeral-storage": "10Mi",
        "nvidia.com/gpu": "2", "example.com/license": "3",
    });
    assert_eq!(quantities, expected);
    let spec = json!({"containers": [{"resources": {"requests": quantities}}]});
    assert_eq!(compute_spec_usage(spec), resources);
}
