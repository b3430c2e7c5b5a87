//! A policy revision together with its decoded params.

use std::sync::Arc;

use super::{
    codec::decode_params,
    policy_type::PolicyType,
    record::PolicyRecord,
    router::Router,
    warnings::{check_policy_key, check_weights},
};
use crate::{error::truncate_for_message, pb};

/// A [`PolicyRecord`] with the weights and the router that its params decode to.
#[derive(Clone, Debug)]
pub struct Policy {
    pub record: PolicyRecord,
    decoded: Arc<DecodedParams>,
}

impl Policy {
    pub fn new(record: PolicyRecord) -> Self {
        let decoded = Arc::new(DecodedParams::from_record(&record));
        Self { record, decoded }
    }

    /// Like [`Policy::new`], but shares the raw and decoded params of `other` if they are identical.
    pub(super) fn new_sharing_params(mut record: PolicyRecord, other: Option<&Self>) -> Self {
        if let Some(other) = other
            && other.record.type_name == record.type_name
            && other.record.params == record.params
        {
            record.params = other.record.params.clone();
            return Self {
                record,
                decoded: other.decoded.clone(),
            };
        }
        Self::new(record)
    }

    /// The router, or the reason why the policy is unroutable.
    pub fn router(&self) -> Result<&Router, &str> {
        self.decoded.router.as_ref().map_err(String::as_str)
    }

    /// The weights. `None` if the policy type is unweighted or the params failed to decode.
    pub fn weights(&self) -> Option<&pb::PolicyWeights> {
        self.decoded.weights.as_ref()
    }

    pub fn to_proto(&self) -> pb::Policy {
        let record = self.record.clone();
        pb::Policy {
            etag: record.to_etag(),
            queue: record.queue,
            r#type: record.type_name,
            params: record.params,
            revision: record.revision,
            routable: self.router().is_ok(),
            weights: self.weights().cloned(),
            author: record.author,
            update_time: pb::to_timestamp(record.time_ms),
            comment: record.comment,
            deleted: record.deleted,
            unroutable_reason: self.router().err().unwrap_or_default().into(),
        }
    }

    /// Returns warnings about values that are valid but probably unintended. Each names the queue.
    pub fn list_warnings(&self, is_known_cluster: impl Fn(&str) -> bool) -> Vec<String> {
        if self.record.deleted {
            return Vec::new();
        }

        let mut warnings = Vec::new();
        warnings.extend(check_policy_key(&self.record.queue));
        if let Err(reason) = self.router() {
            warnings.push(format!("its jobs will remain pending, because {reason}"));
        } else if let Some(weights) = self.weights() {
            warnings.extend(check_weights(weights, is_known_cluster));
        }

        let queue = truncate_for_message(&self.record.queue);
        warnings
            .iter()
            .map(|warning| format!("policy {queue:?}: {warning}"))
            .collect()
    }
}

#[derive(Debug)]
struct DecodedParams {
    weights: Option<pb::PolicyWeights>,
    /// The error is the reason why the policy is unroutable.
    router: Result<Router, String>,
}

impl DecodedParams {
    fn from_record(record: &PolicyRecord) -> Self {
        if record.deleted {
            return Self::new_unroutable("this revision removed the policy".into());
        }
        let Some(policy_type) = PolicyType::from_name(&record.type_name) else {
            return Self::new_unroutable(PolicyType::format_unknown_error(&record.type_name));
        };
        if !policy_type.is_weighted() {
            return Self {
                weights: None,
                router: Ok(Router::new_unweighted(policy_type)),
            };
        }

        match decode_params(&record.params) {
            Ok(weights) => Self {
                router: Router::new_weighted(policy_type, &weights.router),
                weights: Some(weights),
            },
            Err(reason) => Self::new_unroutable(reason),
        }
    }

    fn new_unroutable(reason: String) -> Self {
        Self {
            weights: None,
            router: Err(reason),
        }
    }
}
