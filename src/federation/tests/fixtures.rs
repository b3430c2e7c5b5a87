//! Builders and utilities that the federation tests share.

use std::fmt::Debug;

use crate::{
    error::{Error, Result},
    federation::{
        Candidate, ChangeMetadata, ParamsEncoding, Policy, PolicyRecord, PolicySet, PolicyUpdate,
        Unroutable, Weights,
    },
    pb,
};

pub fn build_metadata() -> ChangeMetadata {
    ChangeMetadata {
        author: "admin".into(),
        time_ms: 1_000,
    }
}

pub fn build_weights(entries: &[(&str, f32)]) -> Weights {
    entries
        .iter()
        .map(|&(cluster_id, weight)| (cluster_id.into(), weight))
        .collect()
}

pub fn build_candidates<'a>(cluster_ids: &[&'a str]) -> Vec<Candidate<'a>> {
    cluster_ids
        .iter()
        .map(|id| Candidate {
            id,
            available_mb: 0,
        })
        .collect()
}

pub fn build_proto(queue: &str, type_name: &str) -> pb::Policy {
    pb::Policy {
        queue: queue.into(),
        r#type: type_name.into(),
        ..pb::Policy::default()
    }
}

/// Builds a policy for the queue `root.etl`.
pub fn build_proto_with_params(type_name: &str, params: &str) -> pb::Policy {
    pb::Policy {
        params: params.to_owned().into(),
        ..build_proto("root.etl", type_name)
    }
}

pub fn build_weighted_proto(
    queue: &str,
    type_name: &str,
    router_weights: &[(&str, f32)],
) -> pb::Policy {
    let weights = pb::PolicyWeights {
        router: build_weights(router_weights),
        ..pb::PolicyWeights::default()
    };
    pb::Policy {
        weights: Some(weights),
        ..build_proto(queue, type_name)
    }
}

pub fn parse_update(proto: pb::Policy) -> Result<PolicyUpdate> {
    PolicyUpdate::from_proto(
        "policy",
        proto,
        Unroutable::Reject,
        ParamsEncoding::default(),
    )
}

pub fn parse_policy(proto: pb::Policy) -> Policy {
    parse_update(proto).unwrap().into_policy()
}

/// Validates `proto` and applies it to `policies`. Returns its record.
pub fn set_policy(policies: &mut PolicySet, proto: pb::Policy) -> PolicyRecord {
    let update = parse_update(proto).unwrap();
    let record = policies
        .prepare_updates(vec![update], &build_metadata())
        .unwrap()
        .remove(0);
    policies.apply_record(record.clone());
    record
}

/// Returns each violation of `result` as `field REASON`.
pub fn expect_violations<T: Debug>(result: Result<T>) -> Vec<String> {
    let Err(Error::Invalid(violations)) = result else {
        panic!("expected violations, got {result:?}");
    };
    violations
        .iter()
        .map(|violation| format!("{} {}", violation.field, violation.reason))
        .collect()
}

/// Asserts that there is one message for each of `expected_substrings`, which it contains.
#[track_caller]
pub fn assert_messages_contain(messages: &[String], expected_substrings: &[&str]) {
    assert_eq!(messages.len(), expected_substrings.len(), "{messages:?}");
    for (message, expected) in messages.iter().zip(expected_substrings) {
        assert!(message.contains(expected), "{messages:?}");
    }
}
