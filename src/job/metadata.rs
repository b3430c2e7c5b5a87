//! Validates a job's name, its labels, and the fields that select its queue and its cluster.
//!
//! The messages "Job definition must include name" and "Cluster name specified …" are Mantis's, and
//! its callers match on them.

use std::{collections::BTreeMap, fmt};

use super::{
    limits::MAX_NAME_BYTES,
    violations::{Violations, format_entry_path},
};
use crate::{
    error::truncate_for_message,
    pb::{self, job_definition::Launch},
    queues::MAX_PATH_BYTES,
};

pub const MAX_JOB_NAME_BYTES: usize = 1024;

struct MapLimits {
    max_entries: usize,
    max_value_bytes: usize,
}

const LABEL_LIMITS: MapLimits = MapLimits {
    max_entries: 256,
    // Labels are indexed, and a PostgreSQL index entry has at most 2,704 bytes.
    max_value_bytes: 2048,
};

const SELECTOR_LIMITS: MapLimits = MapLimits {
    max_entries: 32,
    max_value_bytes: MAX_NAME_BYTES,
};

/// `root_field` is the request field that contains the job. `job_cluster`, unless it is empty, is the
/// name that the job must have.
pub(super) fn validate_metadata(
    definition: &pb::JobDefinition,
    root_field: &str,
    job_cluster: &str,
    violations: &mut Violations,
) {
    validate_name(definition, root_field, job_cluster, violations);

    violations.check_single_line("job.queue", &definition.queue, MAX_PATH_BYTES);
    for (field, value) in [
        ("job.partition", &definition.partition),
        ("job.preferred_cluster", &definition.preferred_cluster),
        ("job.cluster", &definition.cluster),
    ] {
        violations.check_single_line(field, value, MAX_NAME_BYTES);
    }

    let labels_field = format_args!("{root_field}.labels");
    validate_labels(labels_field, &definition.labels, LABEL_LIMITS, violations);

    let selector_field = format_args!("job.cluster_selector");
    validate_labels(
        selector_field,
        &definition.cluster_selector,
        SELECTOR_LIMITS,
        violations,
    );
}

fn validate_name(
    definition: &pb::JobDefinition,
    root_field: &str,
    job_cluster: &str,
    violations: &mut Violations,
) {
    let field = format_args!("{root_field}.name");
    let name = definition.name.as_str();
    if name.trim().is_empty() {
        violations.add(field, "NAME_MISSING", "Job definition must include name");
        return;
    }

    let is_name_valid = violations.check_single_line(field, name, MAX_JOB_NAME_BYTES);
    let is_job_cluster_valid =
        violations.check_single_line("job_cluster", job_cluster, MAX_JOB_NAME_BYTES);
    if is_name_valid && is_job_cluster_valid && !job_cluster.is_empty() && name != job_cluster {
        let message = format_args!(
            "Cluster name specified in request payload [{name}] does not match with what specified \
             in resource endpoint [{job_cluster}]"
        );
        let expected_name = truncate_for_message(job_cluster);
        violations.add_with_limit(field, "NAME_MISMATCH", message, name, expected_name);
    }

    let is_mantis_job = matches!(definition.launch, Some(Launch::Mantis(_)));
    if is_mantis_job && (name.contains('/') || matches!(name, "." | "..")) {
        let message =
            "a Mantis job's name is its job cluster's name, so it must not contain / or be . or ..";
        violations.add_with_value(field, "NAME_INVALID", message, name);
    }
}

fn validate_labels(
    field: fmt::Arguments,
    labels: &BTreeMap<String, String>,
    limits: MapLimits,
    violations: &mut Violations,
) {
    if !violations.check_count(field, labels.len(), limits.max_entries) {
        return;
    }

    for (key, value) in labels {
        let entry_path = format_entry_path(field, key);
        if key.trim().is_empty() {
            violations.add(
                &entry_path,
                "NAME_MISSING",
                "a label's name must not be blank",
            );
        } else {
            violations.check_single_line(&entry_path, key, MAX_NAME_BYTES);
        }
        violations.check_multiline_text(&entry_path, value, limits.max_value_bytes);
    }
}
