//! Golden tests against results recorded from Hadoop 3.4.2 and 3.5.0, in `hadoop.jsonl`.
//!
//! A null `expect` means that Hadoop rejected the input. Each recorded share is from 20,000 samples.

use serde_json::Value;

use super::fixtures::{build_proto_with_params, parse_update};
use crate::{
    federation::{Candidate, ParamsEncoding, PolicyUpdate, Unroutable, preview_policy},
    pb,
};

const SHARE_TOLERANCE: f64 = 0.02;

fn load_cases(name_prefix: &str) -> Vec<Value> {
    let cases: Vec<_> = include_str!("hadoop.jsonl")
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .filter(|case| get_string(case, "name").starts_with(name_prefix))
        .collect();

    assert!(!cases.is_empty());
    cases
}

fn get_string<'a>(case: &'a Value, key: &str) -> &'a str {
    case[key].as_str().unwrap_or_default()
}

fn build_case_proto(case: &Value) -> pb::Policy {
    let package = "org.apache.hadoop.yarn.server.federation.policies";
    let class_name = format!("{package}.{}", get_string(case, "type"));
    build_proto_with_params(&class_name, get_string(case, "params"))
}

fn parse_recorded_weights(value: &Value) -> Option<pb::PolicyWeights> {
    let parse_list = |key: &str| serde_json::from_value(value[key].clone()).ok();
    Some(pb::PolicyWeights {
        router: parse_list("router_weights")?,
        amrm: parse_list("amrm_weights")?,
        headroom_alpha: value["headroom_alpha"].as_f64()? as f32,
    })
}

/// Parses `params`, and sorts its entry lists so that their order does not affect equality.
fn normalize_params(params: &[u8]) -> Option<Value> {
    let mut value: Value = serde_json::from_slice(params).ok()?;
    for pointer in ["/routerPolicyWeights/entry", "/amrmPolicyWeights/entry"] {
        if let Some(Value::Array(entries)) = value.pointer_mut(pointer) {
            entries.sort_by_key(Value::to_string);
        }
    }
    Some(value)
}

#[test]
fn encoded_params_match_hadoop() {
    for case in load_cases("encode") {
        let encoding = if get_string(&case, "name").ends_with("3.5") {
            ParamsEncoding::Hadoop35
        } else {
            ParamsEncoding::Hadoop34
        };
        let proto = pb::Policy {
            weights: parse_recorded_weights(&case),
            ..build_case_proto(&case)
        };

        let update = PolicyUpdate::from_proto("policy", proto, Unroutable::Reject, encoding).ok();

        let actual = update.map(|update| normalize_params(&update.into_policy().record.params));
        let expected = case["expect"]
            .as_str()
            .map(|params| normalize_params(params.as_bytes()));
        assert_eq!(actual, expected, "{case}");
    }
}

#[test]
fn decoded_weights_match_hadoop() {
    for case in load_cases("decode") {
        let update = parse_update(build_case_proto(&case)).ok();

        let actual = update.and_then(|update| update.into_policy().to_proto().weights);
        assert_eq!(actual, parse_recorded_weights(&case["expect"]), "{case}");
    }
}

#[test]
fn routing_shares_match_hadoop() {
    for case in load_cases("route") {
        let Ok(update) = parse_update(build_case_proto(&case)) else {
            assert_eq!(case["expect"], Value::Null, "{case}");
            continue;
        };
        let mut candidates = Vec::new();
        for (id, available_mb) in case["clusters"].as_object().unwrap() {
            candidates.push(Candidate {
                id,
                available_mb: available_mb.as_i64().unwrap(),
            });
        }

        let job = crate::federation::RecentJob {
            assigned_cluster: "",
            submitted_queue: get_string(&case, "queue"),
            preferred_cluster: get_string(&case, "preferred"),
        };
        let moves = preview_policy(&update.into_policy(), &candidates, &[job]).moves;

        // The additional entry is the job's empty assigned cluster.
        assert_eq!(moves.len(), candidates.len() + 1);
        for pb::ClusterMove {
            cluster,
            expected_jobs_after: actual,
            ..
        } in moves
        {
            let expected = case["expect"][&cluster].as_f64().unwrap_or_default();
            let context = format!("{cluster} has share {actual} in {case}");
            assert!((actual - expected).abs() <= SHARE_TOLERANCE, "{context}");
            assert_eq!(actual > 0.0, expected > 0.0, "{context}");
        }
    }
}
