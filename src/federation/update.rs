//! Converts a policy in a request to a validated update.

use super::{
    codec::{ParamsEncoding, encode_params},
    policy::Policy,
    policy_type::PolicyType,
    record::PolicyRecord,
    validation::{
        validate_comment, validate_params_size, validate_policy_weights, validate_queue_name,
        validate_type_name,
    },
    weights::are_weights_equal,
};
use crate::{
    error::{Error, Result},
    pb::{self, Violation},
};

/// How validation treats a policy of a known type whose params are unroutable.
///
/// A policy of an unknown type is always accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Unroutable {
    Allow,
    Reject,
}

/// A policy that has passed every check that is independent of the stored policies.
#[derive(Clone, Debug)]
pub struct PolicyUpdate {
    field: String,
    etag: String,
    /// The revision, author and time are unset.
    record: PolicyRecord,
}

impl PolicyUpdate {
    /// Validates `policy`, which is at the path `field` in a request, and reports all its violations.
    ///
    /// If `policy` has weights and no params, the weights are encoded in `encoding`. Output-only
    /// fields are ignored.
    pub fn from_proto(
        field: &str,
        policy: pb::Policy,
        unroutable: Unroutable,
        encoding: ParamsEncoding,
    ) -> Result<Self> {
        let policy_type = if policy.r#type.is_empty() && policy.weights.is_some() {
            Some(PolicyType::WeightedLocality)
        } else {
            PolicyType::from_name(&policy.r#type)
        };
        let mut record = PolicyRecord {
            queue: policy.queue,
            type_name: policy_type.map_or(policy.r#type, PolicyType::to_class_name),
            params: policy.params,
            comment: policy.comment,
            ..PolicyRecord::default()
        };

        let mut violations = Vec::new();
        violations.extend(validate_queue_name(
            &format!("{field}.queue"),
            &record.queue,
        ));
        violations.extend(validate_type_name(
            &format!("{field}.type"),
            &record.type_name,
        ));
        violations.extend(validate_comment(
            &format!("{field}.comment"),
            &record.comment,
        ));

        let params_resolver = ParamsResolver {
            field,
            policy_type,
            unroutable,
            encoding,
        };
        violations.extend(params_resolver.resolve_params(&mut record, policy.weights.as_ref()));

        if !violations.is_empty() {
            return Err(Error::Invalid(violations));
        }
        Ok(Self {
            field: field.into(),
            etag: policy.etag,
            record,
        })
    }

    /// The path of the policy in the request.
    pub(super) fn field(&self) -> &str {
        &self.field
    }

    pub(super) fn queue(&self) -> &str {
        &self.record.queue
    }

    /// The etag that the current policy must have. Empty for an unconditional update.
    pub(super) fn etag(&self) -> &str {
        &self.etag
    }

    pub(super) fn into_record(self) -> PolicyRecord {
        self.record
    }

    /// Returns the policy as it would be stored, but without revision, author and time.
    pub fn into_policy(self) -> Policy {
        Policy::new(self.record)
    }
}

/// Reconciles a request's `params` and `weights`, which are two representations of the same data.
struct ParamsResolver<'a> {
    field: &'a str,
    /// `None` if the type is unknown.
    policy_type: Option<PolicyType>,
    unroutable: Unroutable,
    encoding: ParamsEncoding,
}

impl ParamsResolver<'_> {
    /// Sets empty `record.params` from `weights`, and returns the violations of both.
    fn resolve_params(
        &self,
        record: &mut PolicyRecord,
        weights: Option<&pb::PolicyWeights>,
    ) -> Vec<Violation> {
        let weights_field = format!("{}.weights", self.field);
        let has_only_weights = weights.is_some() && record.params.is_empty();
        let source_field = if has_only_weights {
            weights_field.clone()
        } else {
            format!("{}.params", self.field)
        };

        let mut violations = Vec::new();
        if let Some(weights) = weights {
            if let Err(message) = self.check_type_is_weighted(&record.type_name) {
                violations.push(Violation::new(&weights_field, "WEIGHTS_NOT_USED", message));
            } else if has_only_weights {
                violations.extend(validate_policy_weights(&weights_field, weights));
                record.params = encode_params(weights, self.encoding).into();
            }
        }
        violations.extend(validate_params_size(&source_field, &record.params));
        if !violations.is_empty() {
            return violations;
        }

        let policy = Policy::new(record.clone());
        if let Err(reason) = policy.router()
            && self.policy_type.is_some()
            && self.unroutable == Unroutable::Reject
        {
            violations.push(Violation::new(source_field, "POLICY_UNROUTABLE", reason));
        }
        if let Some(weights) = weights
            && !has_only_weights
            && !policy
                .weights()
                .is_some_and(|decoded| are_weights_equal(weights, decoded))
        {
            let message = "the weights differ from those in the params; read the current policy and edit one of them, or send only one";
            violations.push(Violation::new(weights_field, "WEIGHTS_DISAGREE", message));
        }
        violations
    }

    fn check_type_is_weighted(&self, type_name: &str) -> Result<(), String> {
        match self.policy_type {
            Some(policy_type) if policy_type.is_weighted() => Ok(()),
            Some(policy_type) => Err(format!(
                "a {} policy accepts no weights",
                policy_type.get_alias()
            )),
            None => Err(PolicyType::format_unknown_error(type_name)),
        }
    }
}
