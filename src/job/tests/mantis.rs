//! Mantis submit JSON: parsing, violations, and the request body that is sent to a master.

use proptest::{prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::fixture::{LimitsFixture, build_definition, build_source, build_stage};
use crate::job::{self, JobId, JobSource};

const STAGE_POINTER: &str = "/schedulingInfo/stages/1";

/// Builds a valid autoscaling job, with the loose typing of a web form.
fn build_submission() -> Value {
    json!({
        "name": "Clicks",
        "user": "alice",
        "jobJarFileLocation": null,
        "version": "",
        "futureField": [1],
        "jobSla": {"durationType": "Perpetual", "runtimeLimitSecs": "60", "userProvidedType": ""},
        "labels": [{"name": "team", "value": "a"}, {"name": "team", "value": false}],
        "parameters": [{"name": "rate", "value": 5}],
        "schedulingInfo": {"stages": {"1": {
            "numberOfInstances": " 2",
            "scalable": "true",
            "hardConstraints": null,
            "softConstraints": ["UniqueHost"],
            "machineDefinition": {
                "cpuCores": "0.35", "memoryMB": 600.5, "diskMB": "", "numPorts": 0,
            },
            "scalingPolicy": {"stage": 1, "min": 1, "max": 4.9, "strategies": {"CPU": {
                "reason": "CPU", "scaleUpAbovePct": 75, "rollingCount": {"count": 3, "of": 5},
            }}},
        }}},
    })
}

/// Returns [`build_submission`] with `value` at the JSON pointer `pointer`.
fn build_source_with(pointer: &str, value: Value) -> JobSource {
    let mut submission = build_submission();
    let mut target = &mut submission;
    for key in pointer.split('/').skip(1) {
        target = &mut target[key];
    }

    *target = value;
    JobSource::MantisJson(submission.to_string())
}

/// Returns the request body for `source`, which must be valid.
fn build_body(source: JobSource) -> String {
    let parsed = job::parse_submission(source, "");
    assert_eq!(parsed.violations, []);
    job::build_mantis_body(&parsed.definition.unwrap(), JobId(1), 1).unwrap()
}

/// Asserts that `value` at `pointer` causes one violation, whose `field REASON` has `expected_suffix`.
#[track_caller]
fn assert_single_violation(pointer: &str, value: Value, expected_suffix: &str) {
    let violations = LimitsFixture::default().list_violations(build_source_with(pointer, value));
    assert_eq!(violations.len(), 1, "{pointer}: {violations:?}");
    assert!(
        violations[0].ends_with(expected_suffix),
        "{pointer}: expected {expected_suffix}, got {violations:?}"
    );
}

#[test]
fn loosely_typed_json_is_converted_to_definition() {
    let text = format!("\u{feff}{:#}\r\n", build_submission());
    let expected = build_definition(json!({
        "name": "Clicks",
        "labels": {"team": "false"},
        "stages": [{
            "number": 1,
            "instances": 2,
            "resources": {"vcores": 0.35, "memory_mb": 601, "network_mbps": 128},
            "scaling": {"min": 1, "max": 4},
        }],
        "mantis": {"json": text},
    }));

    let parsed = job::parse_submission(JobSource::MantisJson(text), "Clicks");
    assert_eq!(parsed.definition.as_ref(), Some(&expected));
    assert_eq!(parsed.violations, []);
    assert_eq!(parsed.unique_tag, "");

    let quota_usage =
        LimitsFixture::default().format_total_request(JobSource::Definition(expected));
    assert_eq!(
        quota_usage,
        "[memory=6500,vcores=3.4,disk-mb=100,network-mbps=640]"
    );
}

#[test]
fn unique_tag_combines_name_and_user_provided_type() {
    let source = build_source_with("/jobSla/userProvidedType", json!("x"));
    assert_eq!(job::parse_submission(source, "").unique_tag, "Clicks\nx");
}

#[test]
fn invalid_top_level_field_causes_one_violation() {
    let inheriting_strategy =
        json!({"stageDeploymentStrategyMap": {"1": {"inheritInstanceCount": "true"}}});

    for (pointer, value, expected) in [
        ("/name", json!(null), "mantis_json.name NAME_MISSING"),
        ("/user", json!(null), "job.user USER_MISSING"),
        ("/jobSla", json!(null), "mantis_json.jobSla SLA_MISSING"),
        (
            "/jobSla/durationType",
            json!(null),
            ".durationType SLA_INVALID",
        ),
        (
            "/jobSla/durationType",
            json!("perpetual"),
            ".durationType MALFORMED_FIELD",
        ),
        (
            "/jobSla/minRuntimeSecs",
            json!(61),
            ".minRuntimeSecs SLA_INVALID",
        ),
        (
            "/jobJarFileLocation",
            json!("job.zip"),
            ".jobJarFileLocation MALFORMED_FIELD",
        ),
        (
            "/labels",
            json!({"a": "b"}),
            "mantis_json.labels MALFORMED_FIELD",
        ),
        (
            "/parameters",
            json!([{"value": "b"}]),
            ".parameters[0].name NAME_MISSING",
        ),
        (
            "/deploymentStrategy",
            inheriting_strategy,
            ".inheritInstanceCount INSTANCES_INHERITED",
        ),
        ("/schedulingInfo", json!({}), ".stages STAGES_MISSING"),
    ] {
        assert_single_violation(pointer, value, expected);
    }
}

#[test]
fn artifact_url_must_be_parsable_by_java_and_name_a_file() {
    for url in [
        "s3://bucket/job.zip",
        "hdfs:///job.zip",
        "file:///jobs/",
        "file:job.zip",
        "http://host:port/job.zip",
        "jar:file:/job.zip",
    ] {
        for field in ["url", "jobJarFileLocation"] {
            assert_single_violation(&format!("/{field}"), json!(url), "MALFORMED_FIELD");
        }
    }

    for url in [
        " ",
        "FILE:/job.zip",
        "https://a:b@[::1]:8443/job.zip?c=d:e",
        "http://host:/job.zip",
    ] {
        let source = build_source_with("/url", json!(url));
        assert_eq!(
            LimitsFixture::default().validate_job(source).violations,
            [],
            "{url}"
        );
    }
}

#[test]
fn values_that_a_master_rejects_cause_one_violation() {
    const STRATEGIES: &str = "/deploymentStrategy/stageDeploymentStrategyMap";
    let build_entry = |name: &str, value: Value| json!({"name": name, "value": value});
    let attribute = build_entry("_mantis.schedulingAttribute.jdk", json!(17));
    let duplicate_attribute = build_entry("x_mantis.SCHEDULINGattribute.jdk", json!(21));
    let null_attribute = build_entry("_mantis.schedulingAttribute.jdk", json!(null));
    let empty_pool = build_entry("_mantis.resourceCluster", json!(""));
    let long_timeout = build_entry("mantis.job.worker.timeout.secs", json!(30_000_000));

    for (pointer, value, expected) in [
        (
            "/migrationConfig/strategy",
            json!("ALL"),
            ".strategy MALFORMED_FIELD",
        ),
        (
            "/migrationConfig/configString",
            json!({}),
            ".configString MALFORMED_FIELD",
        ),
        (STRATEGIES, json!({"one": {}}), r#"["one"] MALFORMED_FIELD"#),
        (STRATEGIES, json!({"1": null}), r#"["1"] MALFORMED_FIELD"#),
        (
            "/labels",
            json!([attribute, null_attribute]),
            "[1].value LABEL_INVALID",
        ),
        (
            "/labels",
            json!([attribute, duplicate_attribute]),
            "[1].name LABEL_INVALID",
        ),
        ("/labels", json!([empty_pool]), "[0].value LABEL_INVALID"),
        (
            "/parameters",
            json!([long_timeout]),
            "[0].value PARAMETER_INVALID",
        ),
    ] {
        assert_single_violation(pointer, value, expected);
    }
}

#[test]
fn invalid_values_that_a_master_ignores_are_accepted() {
    let mut submission = build_submission();
    submission["deploymentStrategy"] = json!({"resourceClusterId": "pool"});
    submission["labels"] = json!([
        {"name": "_mantis.resourceCluster", "value": ""},
        {"name": "_mantis.schedulingAttribute.jdk"},
        {"name": "_mantis.schedulingAttribute.jdk", "value": ""},
    ]);
    submission["parameters"] = json!([
        {"name": "mantis.job.worker.timeout.secs", "value": "3000000000"},
        {"name": "mantis.job.worker.timeout.secs", "value": "2000000000"},
    ]);

    let parsed = job::parse_submission(JobSource::MantisJson(submission.to_string()), "");
    assert_eq!(parsed.violations, []);
}

#[test]
fn null_stage_strategy_is_removed_when_stages_are_inherited() {
    let submission = json!({
        "jobSla": {"durationType": "Perpetual"},
        "deploymentStrategy": {"stageDeploymentStrategyMap": {"1": null, "2": {}}},
    });
    let definition =
        build_definition(json!({"stages": [], "mantis": {"json": submission.to_string()}}));
    let scheduling_info = build_submission()["schedulingInfo"].to_string();

    let parsed = job::apply_scheduling_info(&definition, &scheduling_info);

    let body = build_body(JobSource::Definition(parsed.definition.unwrap()));
    assert!(
        body.contains(r#""stageDeploymentStrategyMap":{"2":{}}"#),
        "{body}"
    );
}

#[test]
fn number_in_string_field_retains_its_source_text() {
    let text = r#"{
        "name": 1.0, "user": 1e3, "version": 1.10, "labels": [{"name": "v", "value": 2.50}],
        "jobSla": {"durationType": "Perpetual"},
        "schedulingInfo": {"stages": {"1": {
            "numberOfInstances": 1.0, "machineDefinition": {"cpuCores": 1, "memoryMB": 1},
            "containerAttributes": {"size": 4.0}
        }}}
    }"#;
    let source = JobSource::MantisJson(text.into());

    let definition = job::parse_submission(source.clone(), "")
        .definition
        .unwrap();

    assert_eq!(job::get_mantis_version(&definition).unwrap(), "1.10");
    assert_eq!(
        [&definition.name, &definition.user, &definition.labels["v"]],
        ["1.0", "1e3", "2.50"]
    );
    assert!(build_body(source).contains(r#""size":"4.0""#));
}

#[test]
fn invalid_stage_number_causes_one_violation() {
    let valid_stage =
        json!({"numberOfInstances": 1, "machineDefinition": {"cpuCores": 1, "memoryMB": 1}});
    let only_stage_zero = json!({"0": valid_stage});
    assert_single_violation(
        "/schedulingInfo/stages",
        only_stage_zero,
        ".stages STAGES_MISSING",
    );

    for (key, expected) in [
        ("3", ".stages STAGE_MISSING"),
        ("01", ".stages STAGE_NUMBER_INVALID"),
        ("two", r#".stages["two"] STAGE_NUMBER_INVALID"#),
    ] {
        let pointer = format!("/schedulingInfo/stages/{key}");
        assert_single_violation(&pointer, valid_stage.clone(), expected);
    }
}

#[test]
fn invalid_stage_field_causes_one_violation() {
    assert_single_violation(STAGE_POINTER, json!(null), r#".stages["1"] STAGE_MISSING"#);

    for (field, value, expected) in [
        (
            "numberOfInstances",
            json!(null),
            ".numberOfInstances INSTANCES_TOO_FEW",
        ),
        (
            "numberOfInstances",
            json!(1_u64 << 32),
            ".numberOfInstances MALFORMED_FIELD",
        ),
        (
            "numberOfInstances",
            json!(5),
            ".numberOfInstances INSTANCES_OUTSIDE_SCALING",
        ),
        (
            "machineDefinition",
            json!(null),
            ".machineDefinition SIZE_MISSING",
        ),
        (
            "hardConstraints",
            json!(["Anywhere"]),
            ".hardConstraints[0] MALFORMED_FIELD",
        ),
        ("scalable", json!(false), ".scalable SCALING_INVALID"),
        (
            "scalingPolicy/enabled",
            json!("tRuE"),
            ".enabled MALFORMED_FIELD",
        ),
        (
            "scalingPolicy",
            json!({"min": 1, "max": 1501}),
            ".scalingPolicy.max SCALING_ABOVE_LIMIT",
        ),
    ] {
        assert_single_violation(&format!("{STAGE_POINTER}/{field}"), value, expected);
    }
}

#[test]
fn invalid_machine_definition_field_causes_one_violation() {
    for (field, value, expected_reason) in [
        ("cpuCores", json!("NaN"), "RESOURCES_INVALID"),
        ("cpuCores", json!("invalid"), "MALFORMED_FIELD"),
        ("cpuCores", json!("8.5"), "CPU_ABOVE_LIMIT"),
        ("memoryMB", json!(0), "RESOURCES_INVALID"),
        ("memoryMB", json!(28000.5), "MEMORY_ABOVE_LIMIT"),
        ("networkMbps", json!(-0.5), "RESOURCES_INVALID"),
        ("diskMB", json!("Infinity"), "RESOURCES_INVALID"),
        ("diskMB", json!(1e300), "DISK_ABOVE_LIMIT"),
        ("numPorts", json!(2), "PORTS_ABOVE_LIMIT"),
    ] {
        let pointer = format!("{STAGE_POINTER}/machineDefinition/{field}");
        let expected = format!(r#".stages["1"].machineDefinition.{field} {expected_reason}"#);
        assert_single_violation(&pointer, value, &expected);
    }
}

#[test]
fn invalid_scaling_policy_field_causes_one_violation() {
    for (field, value, expected) in [
        ("min", json!(-1), ".scalingPolicy.min SCALING_INVALID"),
        ("stage", json!(2), ".scalingPolicy.stage SCALING_INVALID"),
        ("coolDownSecs", json!(-1), ".coolDownSecs SCALING_INVALID"),
        (
            "strategies/Other",
            json!({}),
            r#"["Other"] MALFORMED_FIELD"#,
        ),
        (
            "strategies/CPU/reason",
            json!("RPS"),
            ".reason SCALING_INVALID",
        ),
        (
            "strategies/CPU/rollingCount/of",
            json!(2),
            ".rollingCount.count SCALING_INVALID",
        ),
    ] {
        let pointer = format!("{STAGE_POINTER}/scalingPolicy/{field}");
        assert_single_violation(&pointer, value, expected);
    }
}

#[test]
fn malformed_json_is_rejected_with_cause() {
    for (text, expected_cause) in [
        ("", "line 1"),
        ("{\n\"name\": \"a\"", "line 2"),
        ("[]", "object"),
        (r#"{"a": "\u0000"}"#, "NUL"),
        (r#"{"jobDefinition": {}}"#, "creates a job cluster"),
        (&"[".repeat(100_000), "deeper than 32"),
    ] {
        let parsed = job::parse_submission(JobSource::MantisJson(text.into()), "");

        let message = &parsed.violations[0].message;
        assert!(
            message.starts_with("Malformed job definition."),
            "{message}"
        );
        assert!(message.contains(expected_cause), "{message}");
        assert_eq!(parsed.definition, None);
    }
}

#[test]
fn scaling_policy_counts_towards_quota_only_if_enabled() {
    for (policy, expected_memory_mb) in [
        (json!({"min": 1, "max": 4}), 1202),
        (json!({"min": 0, "max": 0, "strategies": {}}), 1202),
        (json!({"min": 2, "max": 2, "strategies": {"CPU": {}}}), 1202),
        (
            json!({"min": 2, "max": 1, "strategies": {"CPU": {}}}),
            1202 + 4096,
        ),
        (json!({"min": 1, "max": 4, "enabled": true}), 2404 + 4096),
        (
            json!({"min": 1, "max": 4, "enabled": false, "strategies": {"CPU": {}}}),
            1202,
        ),
    ] {
        let source = build_source_with(&format!("{STAGE_POINTER}/scalingPolicy"), policy.clone());
        let validated = LimitsFixture::default().validate_job(source);

        assert_eq!(validated.violations, [], "{policy}");
        assert_eq!(
            validated.requirements.total_request.memory_mb, expected_memory_mb,
            "{policy}"
        );
    }
}

#[test]
fn definition_that_conflicts_with_its_json_is_rejected() {
    let source = build_source(json!({
        "name": "Other",
        "user": "bob",
        "stages": [build_stage(1, "memory=1,vcores=1")],
        "mantis": {"json": build_submission().to_string()},
    }));

    let expected = [
        "mantis_json.name MANTIS_JSON_DISAGREES",
        "mantis_json.user MANTIS_JSON_DISAGREES",
        "mantis_json.schedulingInfo.stages MANTIS_JSON_DISAGREES",
    ];
    assert_eq!(LimitsFixture::default().list_violations(source), expected);
}

#[test]
fn definition_with_stages_equivalent_to_its_json_is_accepted() {
    let source = build_source(json!({
        "name": "",
        "stages": [{
            "instances": 2,
            "resources_text": "memory=601,vcores=0.35",
            "scaling": {"min": 1, "max": 4},
        }],
        "mantis": {"json": build_submission().to_string()},
    }));

    assert_eq!(LimitsFixture::default().validate_job(source).violations, []);
}

#[test]
fn body_preserves_other_fields_and_contains_only_validated_resources() {
    let text = r#"{
        "name": "Clicks",
        "url": "HTTP://Host/a/../{{v}}.zip",
        "parameters": [{"name":"a","value":1.10}],
        "labels": [{"name": "schedgate.job", "value": "forged"}, {"name":"v","value":2.50}],
        "jobSla": {"durationType": "Transient", "userProvidedType": "caller-tag"},
        "schedulingInfo": {"stages": {"1": {
            "numberOfInstances": 900,
            "numberOfInstances": 2,
            "machineDefinition": {"cpuCores": 1, "memoryMB": 1}
        }}}
    }"#;

    let body = build_body(build_source(
        json!({"name": "", "stages": [], "mantis": {"json": text}}),
    ));

    for expected in [
        "HTTP://Host/a/../{{v}}.zip",
        "1.10",
        "2.50",
        "Transient",
        r#""user":"alice""#,
        r#"Instances":2"#,
    ] {
        assert!(body.contains(expected), "{expected} is not in {body}");
    }
    for unexpected in ["900", "forged", "caller-tag"] {
        assert!(!body.contains(unexpected), "{unexpected} is in {body}");
    }
    assert_eq!(body.matches(&JobId(1).to_tag()).count(), 2);
}

#[test]
fn body_contains_stages_of_definition() {
    let stages = [build_stage(3, "memory=2g,vcores=0.5,disk-mb=10")];
    let source = build_source(json!({"stages": stages, "mantis": {}}));

    let body = build_body(source.clone());

    let expected = LimitsFixture::default().format_total_request(source);
    assert_eq!(
        LimitsFixture::default().format_total_request(JobSource::MantisJson(body)),
        expected
    );
}

#[test]
fn inherited_scheduling_info_is_validated_like_a_submission() {
    let without_stages = build_definition(json!({"stages": [], "mantis": {}}));
    let scheduling_info = build_submission()["schedulingInfo"].clone();

    let parsed = job::apply_scheduling_info(&without_stages, &scheduling_info.to_string());
    let body = build_body(JobSource::Definition(parsed.definition.unwrap()));
    let body: Value = serde_json::from_str(&body).unwrap();
    assert_eq!(body["schedulingInfo"], scheduling_info);

    for (invalid_json, expected_reason) in [
        ("null", "STAGES_MISSING"),
        ("{", "MALFORMED_DEFINITION"),
        (r#"{"stages": {"1": null}}"#, "STAGE_MISSING"),
    ] {
        let parsed = job::apply_scheduling_info(&without_stages, invalid_json);
        assert_eq!(parsed.violations[0].reason, expected_reason);
    }
}

/// Returns the JSON pointer of every object member below `value`, whose own pointer is `prefix`.
fn list_pointers(value: &Value, prefix: &str) -> Vec<String> {
    let mut pointers = Vec::new();
    for (key, member) in value.as_object().into_iter().flatten() {
        let pointer = format!("{prefix}/{key}");
        pointers.extend(list_pointers(member, &pointer));
        pointers.push(pointer);
    }
    pointers
}

fn list_edge_case_values() -> Vec<Value> {
    vec![
        json!(null),
        json!(""),
        json!("3"),
        json!(-1),
        json!(3.5),
        json!(i32::MAX),
        json!(u64::MAX),
        json!(true),
        json!("NaN"),
        json!([]),
        json!([null]),
        json!({}),
    ]
}

proptest! {
    #![proptest_config(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    })]

    #[test]
    fn body_of_valid_job_has_same_quota_usage_as_submission(
        pointer in select(list_pointers(&build_submission(), "")),
        value in select(list_edge_case_values()),
    ) {
        let source = build_source_with(&pointer, value);
        let validated = LimitsFixture::default().validate_job(source.clone());

        if validated.violations.is_empty() {
            let body_usage = LimitsFixture::default().format_total_request(JobSource::MantisJson(build_body(source)));
            prop_assert_eq!(body_usage, validated.requirements.total_request.to_string());
        }
    }
}
