//! The violations of a job's launch specification.

use serde_json::json;

use super::fixture::{
    assert_only_violation, build_stage, with_local_resource, with_scaling, with_yarn_field,
};

#[test]
fn invalid_yarn_command_causes_one_violation() {
    let gpu_stage = build_stage(1, "memory=1,vcores=1,gpu=1");
    let cases = [
        (
            json!({"yarn": {"command": "true"}, "max_runtime": "1s", "stages": [build_stage(5, "memory=1,vcores=1")]}),
            "job.stages[0].instances INSTANCES_ABOVE_LIMIT",
        ),
        (
            json!({"yarn": {"command": "true"}, "max_runtime": "1s", "stages": with_scaling(1, 1, 2)["stages"]}),
            "job.stages[0].scaling.max INSTANCES_ABOVE_LIMIT",
        ),
        (json!({"yarn": {}}), "job.yarn.command COMMAND_MISSING"),
        (
            json!({"yarn": {"master_command": "'".repeat(20_000)}}),
            "job.yarn TOO_LONG",
        ),
        (
            json!({"yarn": {"master_command": "a"}, "stages": [gpu_stage]}),
            "job.stages[0].resources_text RESOURCE_UNSUPPORTED",
        ),
    ];

    for (overrides, expected) in cases {
        assert_only_violation(overrides, expected);
    }
}

#[test]
fn invalid_yarn_variable_tag_or_local_resource_causes_one_violation() {
    let cases = [
        (
            with_yarn_field("environment", json!({"A B": ""})),
            r#"job.yarn.environment["A B"] NAME_INVALID"#,
        ),
        (
            with_yarn_field("environment", json!({"UID": "7"})),
            r#"job.yarn.environment["UID"] NAME_INVALID"#,
        ),
        (
            with_yarn_field("environment", json!({"BASH_ARGV": "", "BASH_ENV": ""})),
            r#"job.yarn.environment["BASH_ARGV"] NAME_INVALID"#,
        ),
        (
            with_yarn_field("tags", json!(["a,b"])),
            "job.yarn.tags[0] TAG_INVALID",
        ),
        (
            with_yarn_field("tags", json!(["SchedGate-0000000000001"])),
            "job.yarn.tags[0] TAG_INVALID",
        ),
        (
            with_yarn_field("tags", json!(vec!["a"; 9])),
            "job.yarn.tags TOO_MANY",
        ),
        (
            with_local_resource("../a", "hdfs:///a", 1),
            "job.yarn.local_resources[0].name LOCAL_RESOURCE_INVALID",
        ),
        (
            with_local_resource("a", "/a", 1),
            "job.yarn.local_resources[0].url LOCAL_RESOURCE_INVALID",
        ),
        (
            with_local_resource("a", "hdfs:///a", 0),
            "job.yarn.local_resources[0].timestamp LOCAL_RESOURCE_INVALID",
        ),
    ];

    for (overrides, expected) in cases {
        assert_only_violation(overrides, expected);
    }
}

#[test]
fn invalid_task_submitter_or_mantis_launch_causes_one_violation() {
    let gpu_stage = build_stage(1, "memory=1,vcores=1,gpu=1");
    let cases = [
        (
            json!({"task": {"command": ["true"], "environment": {"A=B": ""}}}),
            r#"job.task.environment["A="] NAME_INVALID"#,
        ),
        (
            json!({"task": {"command": ["a", "\0"]}}),
            "job.task.command[1] CONTROL_CHARACTER",
        ),
        (json!({"task": {}}), "job.task.command COMMAND_MISSING"),
        (
            json!({"task": {"command": [" ", "a"]}}),
            "job.task.command COMMAND_MISSING",
        ),
        (
            json!({"mantis": {}, "stages": [gpu_stage]}),
            "job.stages[0].resources_text RESOURCE_UNSUPPORTED",
        ),
        (
            json!({"submitter": {"command_digest": "a".repeat(257)}}),
            "job.submitter.command_digest TOO_LONG",
        ),
        (
            json!({"submitter": {"needs_yarn": true, "needs_kubernetes": true}}),
            "job.submitter.needs_kubernetes LAUNCH_INVALID",
        ),
        (
            json!({"submitter": {"starts_driver_pod": true}}),
            "job.submitter.needs_kubernetes LAUNCH_INVALID",
        ),
        (
            json!({"task": {"command": vec!["a".repeat(1000); 1100]}}),
            "job TOO_LONG",
        ),
    ];

    for (overrides, expected) in cases {
        assert_only_violation(overrides, expected);
    }
}
