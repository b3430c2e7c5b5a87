//! Builds job definitions from JSON, and runs both validation steps on them.

use std::collections::BTreeMap;

use prost_reflect::DynamicMessage;
use serde_json::{Value, json};

use crate::{
    job::{
        JobSource, LimitSettings, ValidatedJob, ValidationContext, parse_submission, validate_job,
    },
    pb,
    resources::{ResourceTypes, Resources},
};

/// Owns the fields of a [`ValidationContext`].
#[derive(Default)]
pub struct LimitsFixture {
    pub limits: LimitSettings,
    pub queue: &'static str,
    pub default_partition: &'static str,
    pub resource_types: ResourceTypes,
    pub minimum_allocation: Resources,
    pub max_memory_mb: Option<i64>,
    pub max_vcores: Option<i64>,
    pub max_custom: BTreeMap<String, i64>,
    pub default_application_size: Option<Resources>,
}

impl LimitsFixture {
    /// Parses and validates `source`. The result has the violations of both steps.
    pub fn validate_job(&self, source: JobSource) -> ValidatedJob {
        let parsed = parse_submission(source, "");
        let Some(definition) = parsed.definition else {
            return ValidatedJob {
                requirements: Default::default(),
                max_runtime_ms: 0,
                violations: parsed.violations,
            };
        };

        let context = ValidationContext {
            limits: &self.limits,
            queue: self.queue,
            default_partition: self.default_partition,
            resource_types: &self.resource_types,
            minimum_allocation: &self.minimum_allocation,
            max_memory_mb: self.max_memory_mb,
            max_vcores: self.max_vcores,
            max_custom: &self.max_custom,
            has_rpc_cluster: false,
            default_application_size: self.default_application_size.as_ref(),
        };
        let mut validated = validate_job(&definition, &context);
        validated.violations.splice(..0, parsed.violations);
        validated
    }

    /// Returns each violation of `source` as `field REASON`.
    pub fn list_violations(&self, source: JobSource) -> Vec<String> {
        self.validate_job(source)
            .violations
            .iter()
            .map(|violation| format!("{} {}", violation.field, violation.reason))
            .collect()
    }

    /// Returns the total request of `source`, which must be valid.
    pub fn format_total_request(&self, source: JobSource) -> String {
        let validated = self.validate_job(source);
        assert_eq!(validated.violations, []);
        validated.requirements.total_request.to_string()
    }
}

/// Asserts that a definition with `overrides` has one violation, given as `field REASON`.
#[track_caller]
pub fn assert_only_violation(overrides: Value, expected: &str) {
    let violations = LimitsFixture::default().list_violations(build_source(overrides));
    assert_eq!(violations, [expected]);
}

/// Returns a valid definition in which the proto JSON fields of `overrides` replace the defaults.
pub fn build_definition(overrides: Value) -> pb::JobDefinition {
    let mut json = json!({
        "name": "report",
        "user": "alice",
        "stages": [build_stage(1, "memory=1g,vcores=1")],
    });
    for (field, value) in overrides.as_object().unwrap() {
        json[field] = value.clone();
    }

    let descriptor = pb::POOL
        .get_message_by_name("schedgate.v1.JobDefinition")
        .unwrap();
    let message = DynamicMessage::deserialize(descriptor, json).unwrap();
    message.transcode_to().unwrap()
}

pub fn build_source(overrides: Value) -> JobSource {
    JobSource::Definition(build_definition(overrides))
}

pub fn build_stage(instance_count: i32, resources_text: &str) -> Value {
    json!({"instances": instance_count, "resources_text": resources_text})
}

/// Returns overrides with one stage of one instance, which requests `resources`.
pub fn with_resources(resources: Value) -> Value {
    json!({"stages": [{"instances": 1, "resources": resources}]})
}

/// Returns overrides with one autoscaling stage.
pub fn with_scaling(instance_count: i32, min: i32, max: i32) -> Value {
    let mut stage = build_stage(instance_count, "memory=1,vcores=1");
    stage["scaling"] = json!({"min": min, "max": max});
    json!({"stages": [stage]})
}

/// Returns overrides with a YARN launch that has `value` in `field`.
pub fn with_yarn_field(field: &str, value: Value) -> Value {
    json!({"yarn": {"master_command": "run", field: value}})
}

pub fn with_local_resource(name: &str, url: &str, timestamp: i64) -> Value {
    let resource = json!({"name": name, "url": url, "timestamp": timestamp});
    with_yarn_field("local_resources", json!([resource]))
}
