//! The violations of a `JobDefinition`'s metadata and stages.

use serde_json::{Value, json};

use super::fixture::{
    LimitsFixture, assert_only_violation, build_source, build_stage, with_local_resource,
    with_resources, with_scaling,
};
use crate::job::{JobSource, parse_submission, validate_single_line};

fn with_stage_numbers(numbers: &[i32]) -> Value {
    let stages: Vec<_> = numbers
        .iter()
        .map(|number| json!({"number": number, "instances": 1, "resources_text": "memory=1,vcores=1"}))
        .collect();
    json!({"stages": stages})
}

#[test]
fn invalid_metadata_field_causes_one_violation() {
    let cases = [
        (json!({"name": " "}), "job.name NAME_MISSING"),
        (json!({"name": "a".repeat(1025)}), "job.name TOO_LONG"),
        (
            json!({"name": "a/b", "mantis": {}}),
            "job.name NAME_INVALID",
        ),
        (json!({"user": "alice "}), "job.user NAME_INVALID"),
        (json!({"user": ""}), "job.user USER_MISSING"),
        (json!({"user": "a\u{1b}[2J"}), "job.user CONTROL_CHARACTER"),
        (json!({"queue": "a\nb"}), "job.queue CONTROL_CHARACTER"),
        (json!({"cluster": "a\0"}), "job.cluster CONTROL_CHARACTER"),
        (
            json!({"labels": {"": "x"}}),
            r#"job.labels[""] NAME_MISSING"#,
        ),
        (
            json!({"labels": {"a": "\0"}}),
            r#"job.labels["a"] CONTROL_CHARACTER"#,
        ),
        (
            json!({"max_runtime": "0s"}),
            "job.max_runtime DURATION_INVALID",
        ),
        (
            json!({"max_runtime": "-0.5s"}),
            "job.max_runtime DURATION_INVALID",
        ),
    ];

    for (overrides, expected) in cases {
        assert_only_violation(overrides, expected);
    }
}

#[test]
fn invalid_stage_causes_one_violation() {
    let cases = [
        (json!({"stages": []}), "job.stages STAGES_MISSING"),
        (
            json!({"stages": [{"instances": 1}]}),
            "job.stages[0].resources SIZE_MISSING",
        ),
        (
            json!({"stages": [build_stage(0, "memory=1,vcores=1")]}),
            "job.stages[0].instances INSTANCES_TOO_FEW",
        ),
        (
            json!({"stages": vec![build_stage(1, "memory=1,vcores=1"); 257]}),
            "job.stages TOO_MANY",
        ),
        (
            json!({"stages": vec![build_stage(1500, "memory=1,vcores=1"); 67]}),
            "job.stages JOB_TOO_LARGE",
        ),
        (
            json!({"stages": [build_stage(1, "memory=1x,vcores=1")]}),
            "job.stages[0].resources_text RESOURCES_INVALID",
        ),
        (
            json!({"stages": [build_stage(1, "memory=1g")]}),
            "job.stages[0].resources_text RESOURCES_INVALID",
        ),
        (with_stage_numbers(&[1, 3]), "job.stages STAGE_MISSING"),
        (
            with_stage_numbers(&[1, 1]),
            "job.stages[1].number STAGE_NUMBER_INVALID",
        ),
        (
            with_stage_numbers(&[0, 1]),
            "job.stages[0].number STAGE_NUMBER_INVALID",
        ),
        (
            with_scaling(1, -1, 2),
            "job.stages[0].scaling.min SCALING_INVALID",
        ),
        (
            with_scaling(1, 3, 2),
            "job.stages[0].scaling.max SCALING_INVALID",
        ),
        (
            with_scaling(1, 2, 3),
            "job.stages[0].instances INSTANCES_OUTSIDE_SCALING",
        ),
        (
            with_resources(json!({"memory_mb": 1, "vcores": "NaN"})),
            "job.stages[0].resources.vcores RESOURCES_INVALID",
        ),
        (
            with_resources(json!({"memory_mb": -1, "vcores": 1})),
            "job.stages[0].resources.memory_mb RESOURCES_INVALID",
        ),
        (
            with_resources(json!({"vcores": 1})),
            "job.stages[0].resources.memory_mb RESOURCES_INVALID",
        ),
        (
            with_resources(json!({"memory_mb": i64::MAX, "vcores": 1})),
            "job.stages[0].resources.memory_mb MEMORY_ABOVE_LIMIT",
        ),
        (
            with_resources(json!({"memory_mb": 1, "vcores": 1, "disk_mb": i64::MAX})),
            "job.stages[0].resources.disk_mb DISK_ABOVE_LIMIT",
        ),
    ];

    for (overrides, expected) in cases {
        assert_only_violation(overrides, expected);
    }
}

#[test]
fn invalid_pair_in_resources_text_does_not_suppress_other_violations() {
    let cases: [(&str, &[&str]); 4] = [
        ("memory=4GB, vcores=12", &["unknown unit", "requested CPU"]),
        (
            "memory=1.5g, vcores=two, tpu=1",
            &["\"1.5g\"", "\"two\"", "unknown resource"],
        ),
        ("Memory-MB=abc", &["\"abc\"", "requires vcores"]),
        (
            "vcores 2, memory=1Ti",
            &["key=amount pairs", "requested memory"],
        ),
    ];

    for (text, expected_substrings) in cases {
        let source = build_source(json!({"stages": [build_stage(1, text)]}));
        let violations = LimitsFixture::default().validate_job(source).violations;

        assert_eq!(
            violations.len(),
            expected_substrings.len(),
            "{violations:?}"
        );
        for (violation, expected) in violations.iter().zip(expected_substrings) {
            assert!(violation.message.contains(expected), "{violations:?}");
        }
    }
}

#[test]
fn definitions_with_boundary_values_are_valid() {
    let stages_with_later_gpu = [
        build_stage(1, "memory=1,vcores=1"),
        build_stage(2, "memory=1,vcores=1,gpu=1"),
    ];

    for overrides in [
        json!({"stages": [build_stage(1500, "memory=28000,vcores=8,network-mbps=1024")]}),
        json!({"stages": [], "mantis": {}}),
        json!({"yarn": {"master_command": "a\nb"}, "stages": stages_with_later_gpu}),
        json!({"name": "Bericht für März", "user": "a.b@example.com", "labels": {"note": "two\nlines"}}),
        with_stage_numbers(&[2, 1]),
        with_scaling(1, 0, 1500),
        with_local_resource("lib/a.jar", "hdfs:///a.jar", 1),
    ] {
        let validated = LimitsFixture::default().validate_job(build_source(overrides.clone()));
        assert_eq!(validated.violations, [], "{overrides}");
    }
}

#[test]
fn all_limit_violations_are_reported_with_mantis_messages() {
    let resources =
        json!({"memory_mb": 28001, "vcores": 8.001, "network_mbps": 1025, "disk_mb": -1});
    let stage =
        json!({"instances": 1501, "resources": resources, "scaling": {"min": 1, "max": 1502}});
    let source = build_source(json!({"name": "", "stages": [stage]}));

    let violations = LimitsFixture::default().validate_job(source).violations;

    let actual: Vec<_> = violations
        .iter()
        .map(|violation| [&*violation.message, &*violation.value, &*violation.limit])
        .collect();
    let expected = [
        ["Job definition must include name", "", ""],
        [
            "requested number of instances per stage cannot be more than 1500",
            "1501",
            "1500",
        ],
        [
            "requested number of instances per stage in scaling policy cannot be more than 1500",
            "1502",
            "1500",
        ],
        ["disk_mb must not be negative, but is -1", "-1", ""],
        [
            "requested CPU cannot be more than max CPU per worker 8",
            "8.001",
            "8",
        ],
        [
            "requested memory cannot be more than max memoryMB per worker 28000",
            "28001",
            "28000",
        ],
        [
            "requested network cannot be more than max networkMbps per worker 1024",
            "1025",
            "1024",
        ],
    ];
    assert_eq!(actual, expected);
}

#[test]
fn missing_job_is_reported_with_mantis_message() {
    let parsed = parse_submission(JobSource::Missing, "");
    assert_eq!(parsed.violations[0].message, "Malformed job definition.");
}

#[test]
fn job_name_must_equal_job_cluster() {
    let matching = parse_submission(build_source(json!({})), "report");
    assert_eq!(matching.violations, []);

    let mismatched = parse_submission(build_source(json!({})), "other");
    assert_eq!(
        mismatched.violations[0].message,
        "Cluster name specified in request payload [report] does not match with what specified in \
         resource endpoint [other]"
    );
}

#[test]
fn violation_count_is_limited() {
    let source = build_source(json!({"stages": vec![json!({}); 200]}));
    assert_eq!(parse_submission(source, "").violations.len(), 100);
}

#[test]
fn violation_omits_value_of_environment_variable() {
    let task = json!({"command": ["true"], "environment": {"KEY": "hunter2\0"}});

    let violations = LimitsFixture::default()
        .validate_job(build_source(json!({"task": task})))
        .violations;

    assert_eq!(violations.len(), 1);
    assert!(!format!("{violations:?}").contains("hunter2"));
}

#[test]
fn validate_single_line_escapes_value_and_accepts_maximum_length() {
    let violation = validate_single_line("reason", "a\u{1b}b", 10).unwrap();
    assert_eq!(violation.value, "a\\u{1b}b");

    assert_eq!(validate_single_line("reason", "ten bytes!", 10), None);
}
