//! Limits and validators for the individual fields of a policy.
//!
//! Each validator takes the path of the field in the request, and returns the violations it finds.

use super::weights::{MAX_WEIGHT_COUNT, Weights};
use crate::{
    error::truncate_for_message,
    pb::{PolicyWeights, Violation},
};

/// The queue name is indexed, and a PostgreSQL index entry is limited to 2,704 bytes.
pub const MAX_QUEUE_BYTES: usize = 2048;
/// The maximum number of violations reported for one list of weights or one imported file.
pub const MAX_VIOLATIONS: usize = 100;
const MAX_TYPE_BYTES: usize = 256;
const MAX_CLUSTER_ID_BYTES: usize = 128;
const MAX_PARAMS_BYTES: usize = 1 << 20;
const MAX_COMMENT_BYTES: usize = 1024;

pub fn validate_queue_name(field: &str, queue: &str) -> Option<Violation> {
    validate_name(field, "the queue name", queue, MAX_QUEUE_BYTES)
}

pub fn validate_type_name(field: &str, type_name: &str) -> Option<Violation> {
    validate_name(field, "the policy type", type_name, MAX_TYPE_BYTES)
}

pub fn validate_cluster_id(field: &str, cluster_id: &str) -> Option<Violation> {
    validate_name(field, "the cluster id", cluster_id, MAX_CLUSTER_ID_BYTES)
}

pub fn validate_comment(field: &str, comment: &str) -> Option<Violation> {
    validate_size(field, "the comment", comment.len(), MAX_COMMENT_BYTES)
}

pub fn validate_params_size(field: &str, params: &[u8]) -> Option<Violation> {
    validate_size(field, "the params", params.len(), MAX_PARAMS_BYTES)
}

pub fn validate_policy_weights(field: &str, weights: &PolicyWeights) -> Vec<Violation> {
    let router_field = format!("{field}.router");
    let mut violations = Vec::new();
    if weights.router.is_empty() {
        let message = "at least one router weight is required";
        violations.push(Violation::new(&router_field, "REQUIRED", message));
    }

    violations.extend(validate_weight_list(&router_field, &weights.router));
    violations.extend(validate_weight_list(
        &format!("{field}.amrm"),
        &weights.amrm,
    ));
    violations.extend(validate_headroom_alpha(
        &format!("{field}.headroom_alpha"),
        weights.headroom_alpha,
    ));
    violations
}

fn validate_weight_list(field: &str, weights: &Weights) -> Vec<Violation> {
    let count = weights.len();
    if count > MAX_WEIGHT_COUNT {
        let message = format!("{count} weights exceed the limit of {MAX_WEIGHT_COUNT}");
        return vec![build_limit_violation(
            field,
            "TOO_MANY",
            message,
            count,
            MAX_WEIGHT_COUNT,
        )];
    }

    weights
        .iter()
        .filter_map(|(cluster_id, &weight)| {
            let entry_field = format!("{field}[{:?}]", truncate_for_message(cluster_id));
            validate_weight(&entry_field, cluster_id, weight)
        })
        .take(MAX_VIOLATIONS)
        .collect()
}

/// Validates one entry of a list of weights: first `cluster_id`, then `weight`.
pub fn validate_weight(field: &str, cluster_id: &str, weight: f32) -> Option<Violation> {
    if let Some(violation) = validate_cluster_id(field, cluster_id) {
        return Some(violation);
    }
    if (0.0..=f32::MAX).contains(&weight) {
        return None;
    }

    let message =
        format!("the weight of {cluster_id:?} must be finite and not negative, but is {weight}");
    Some(Violation {
        value: weight.to_string(),
        ..Violation::new(field, "WEIGHT_INVALID", message)
    })
}

pub fn validate_headroom_alpha(field: &str, alpha: f32) -> Option<Violation> {
    if is_valid_headroom_alpha(alpha) {
        return None;
    }

    let message = format!("the headroom alpha must be from 0 to 1, but is {alpha}");
    Some(Violation {
        value: alpha.to_string(),
        ..Violation::new(field, "ALPHA_INVALID", message)
    })
}

pub fn is_valid_headroom_alpha(alpha: f32) -> bool {
    (0.0..=1.0).contains(&alpha)
}

/// `subject` names the value in the message.
fn validate_name(field: &str, subject: &str, name: &str, max_bytes: usize) -> Option<Violation> {
    if name.is_empty() {
        return Some(Violation::new(
            field,
            "REQUIRED",
            format!("{subject} is required"),
        ));
    }
    if name.contains(char::is_control) {
        let message = format!(
            "{subject} must not contain control characters, but is {:?}",
            truncate_for_message(name)
        );
        return Some(Violation::new(field, "CONTROL_CHARACTER", message));
    }
    validate_size(field, subject, name.len(), max_bytes)
}

fn validate_size(
    field: &str,
    subject: &str,
    byte_count: usize,
    max_bytes: usize,
) -> Option<Violation> {
    if byte_count <= max_bytes {
        return None;
    }

    let message = format!("{subject} must be at most {max_bytes} bytes, not {byte_count}");
    Some(build_limit_violation(
        field, "TOO_LONG", message, byte_count, max_bytes,
    ))
}

pub fn build_limit_violation(
    field: &str,
    reason: &str,
    message: String,
    value: usize,
    limit: usize,
) -> Violation {
    Violation {
        value: value.to_string(),
        limit: limit.to_string(),
        ..Violation::new(field, reason, message)
    }
}
