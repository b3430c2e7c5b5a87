//! Restates the gateway's rejection of a derived job in terms of the Spark properties that caused it.

use anyhow::anyhow;
use tonic_types::{FieldViolation, StatusExt};

use super::{
    properties::{APP_NAME, Properties, QUEUE},
    stage::SparkStage,
};
use crate::{cli::client::CallError, pb};

/// A job that was derived from `properties`. `stages` is empty if the caller specified the resources.
pub struct DerivedJob<'a> {
    pub definition: &'a pb::JobDefinition,
    pub properties: &'a Properties,
    pub stages: &'a [SparkStage],
}

impl DerivedJob<'_> {
    /// Returns `error` unchanged, unless it lists violations of this job.
    pub fn explain_rejection(&self, error: anyhow::Error) -> anyhow::Error {
        let bad_request = match error.downcast_ref() {
            Some(CallError::Rejected(status)) => status.get_details_bad_request(),
            _ => None,
        };

        let violations = bad_request.map_or_default(|details| details.field_violations);
        if violations.is_empty() {
            return error;
        }
        let lines: Vec<_> = violations
            .iter()
            .map(|violation| self.format_violation(violation))
            .collect();
        anyhow!(lines.join("\n"))
    }

    fn format_violation(&self, violation: &FieldViolation) -> String {
        let settings: Vec<_> = self
            .find_keys(violation)
            .into_iter()
            .map(|key| match self.properties.get(key) {
                Some(value) => format!("{key}={value}"),
                None => format!("{key} (unset)"),
            })
            .collect();
        let subject = if settings.is_empty() {
            violation.field.clone()
        } else {
            settings.join(", ")
        };

        let description = &violation.description;
        match find_limit_setting(&violation.reason) {
            Some(setting) => {
                format!("{subject}: {description}. To raise the gateway's limit, set {setting}")
            }
            None => format!("{subject}: {description}"),
        }
    }

    /// Returns the keys of the properties from which the field of `violation` was derived.
    fn find_keys(&self, violation: &FieldViolation) -> Vec<&str> {
        let mut keys = Vec::new();
        for (index, stage) in self.stages.iter().enumerate() {
            let stage_keys = match violation
                .field
                .strip_prefix(&format!("job.stages[{index}]."))
            {
                Some(stage_field) => find_stage_keys(stage, stage_field),
                None if violation.field == "job.stages" => list_size_keys(stage),
                None if violation.reason == "NO_CLUSTER_FOR_JOB"
                    && !stage.partition.value.is_empty() =>
                {
                    stage.partition.keys.iter().collect()
                }
                None => Vec::new(),
            };
            keys.extend(stage_keys.into_iter().map(String::as_str));
        }

        // A flag of `run` can override these two properties.
        for (field, key, value) in [
            ("job.queue", QUEUE, &self.definition.queue),
            ("job.name", APP_NAME, &self.definition.name),
        ] {
            if violation.field == field && self.properties.get(key) == Some(value) {
                keys.push(key);
            }
        }
        keys
    }
}

/// `stage_field` is a path within a stage, such as `resources.memory_mb`.
fn find_stage_keys<'a>(stage: &'a SparkStage, stage_field: &str) -> Vec<&'a String> {
    let keys = match stage_field {
        "instances" => &stage.instance_count.keys,
        "resources.memory_mb" => &stage.memory_mb.keys,
        "resources.vcores" => &stage.millicores.keys,
        "resources.disk_mb" => &stage.disk_mb.keys,
        "partition" => &stage.partition.keys,
        _ => {
            let resources = stage.custom_resources.iter();
            return resources
                .filter(|(name, _)| stage_field.contains(&format!("{name:?}")))
                .flat_map(|(_, amount)| &amount.keys)
                .collect();
        }
    };
    keys.iter().collect()
}

/// Returns the keys that determine the total request of `stage`.
fn list_size_keys(stage: &SparkStage) -> Vec<&String> {
    let custom_keys = stage.custom_resources.values().map(|amount| &amount.keys);
    [
        &stage.instance_count.keys,
        &stage.memory_mb.keys,
        &stage.millicores.keys,
    ]
    .into_iter()
    .chain(custom_keys)
    .flatten()
    .collect()
}

/// Returns the settings of the gateway that determine the limit that a violation's `reason` refers to.
fn find_limit_setting(reason: &str) -> Option<&'static str> {
    let setting = match reason {
        "INSTANCES_ABOVE_LIMIT" => "job_limits.max_instances",
        "MEMORY_ABOVE_LIMIT" => {
            "job_limits.max_memory_mb, and maximum-allocation-mb if its Hadoop files have a lower one"
        }
        "CPU_ABOVE_LIMIT" => {
            "job_limits.max_vcores, and maximum-allocation-vcores if its Hadoop files have a lower one"
        }
        "RESOURCE_ABOVE_LIMIT" => "the resource's maximum-allocation",
        "ABOVE_USER_CEILING" => "the queue's user-limit-factor or capacity",
        "ABOVE_QUEUE_MAXIMUM" => "the queue's maximum-capacity",
        "PARTITION_NOT_ACCESSIBLE" => "the queue's accessible-node-labels",
        _ => return None,
    };
    Some(setting)
}
