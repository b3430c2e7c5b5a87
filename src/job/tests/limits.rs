//! The `[job_limits]` settings, and their interaction with Hadoop's maximum allocation.

use serde_json::json;

use super::fixture::{LimitsFixture, build_source, build_stage, with_resources};
use crate::job::LimitSettings;

#[test]
fn effective_limit_is_lower_of_nearest_queue_setting_and_maximum_allocation() {
    let settings =
        r#"queues = { "root.a" = { max_vcores = 16 }, "root.a.b" = { max_memory_mb = 100 } }"#;
    let limits: LimitSettings = toml::from_str(settings).unwrap();
    assert_eq!(limits.validate_values(), Ok(()));

    for (queue, maximum_allocation, launch, expected_limits) in [
        ("root.ab", None, "task", ["8", "28000"]),
        ("root.a.c", None, "task", ["16", "28000"]),
        ("root.a.b.c", None, "task", ["16", "100"]),
        ("root.z", Some((64, 65536)), "task", ["64", "65536"]),
        ("root.z", Some((64, 65536)), "mantis", ["8", "28000"]),
        ("root.a.b", Some((4, 65536)), "task", ["4", "100"]),
    ] {
        let (max_vcores, max_memory_mb) = maximum_allocation.unzip();
        let fixture = LimitsFixture {
            limits: limits.clone(),
            queue,
            max_vcores,
            max_memory_mb,
            ..LimitsFixture::default()
        };
        let mut overrides =
            json!({"stages": [build_stage(1, "memory=1Ti,vcores=100")], launch: {}});
        if launch == "task" {
            overrides["task"]["command"] = json!(["true"]);
        }

        let validated = fixture.validate_job(build_source(overrides));

        let actual_limits: Vec<_> = validated
            .violations
            .iter()
            .map(|violation| &violation.limit)
            .collect();
        assert_eq!(actual_limits, expected_limits, "{queue}");
    }
}

#[test]
fn custom_resource_above_maximum_allocation_is_rejected() {
    let fixture = LimitsFixture {
        max_custom: [("yarn.io/gpu".into(), 2)].into(),
        ..LimitsFixture::default()
    };
    let resources = json!({"memory_mb": 1, "vcores": 1, "custom": {"gpu": 3}});

    assert_eq!(
        fixture.list_violations(build_source(with_resources(resources))),
        [r#"job.stages[0].resources.custom["yarn.io/gpu"] RESOURCE_ABOVE_LIMIT"#]
    );
}

#[test]
fn error_for_invalid_setting_names_its_key() {
    for (settings, expected) in [
        ("max_vcores = 0", "max_vcores must be"),
        ("queues.etl = {}", "full path"),
        (
            r#"queues."root.etl".max_instances = -1"#,
            r#"queues."root.etl".max_instances"#,
        ),
    ] {
        let limits: LimitSettings = toml::from_str(settings).unwrap();
        let error = limits.validate_values().unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}
