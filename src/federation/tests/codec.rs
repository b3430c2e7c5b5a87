//! Encoding and decoding of params, and round trips of weights.

use proptest::{
    collection::btree_map,
    prelude::*,
    sample::{Index, select},
    test_runner::RngSeed,
};

use super::fixtures::{
    build_candidates, build_proto, build_proto_with_params, build_weights, expect_violations,
    parse_policy, parse_update,
};
use crate::{
    federation::{
        ExportWeights, ParamsEncoding, Policy, PolicyFormat, PolicyUpdate, Unroutable,
        preview_policy,
    },
    pb,
};

/// Includes "entry", which is a keyword of the 3.4 encoding, and characters that need escaping.
const CLUSTER_ID_PATTERN: &str = "entry|[a-z0-9\"\\\\/<>&:{é東😀-]{1,8}";

fn generate_weights() -> impl Strategy<Value = pb::PolicyWeights> {
    let finite_float = (0..f32::INFINITY.to_bits()).prop_map(f32::from_bits);
    let weight = prop_oneof![Just(0.0), 0.0..10.0_f32, finite_float];
    let router = btree_map(CLUSTER_ID_PATTERN, weight.clone(), 1..6);
    let amrm = btree_map(CLUSTER_ID_PATTERN, weight, 0..4);

    (router, amrm, 0.0..=1.0_f32).prop_map(|(router, amrm, headroom_alpha)| pb::PolicyWeights {
        router,
        amrm,
        headroom_alpha,
    })
}

fn generate_encoding() -> impl Strategy<Value = ParamsEncoding> {
    prop_oneof![
        Just(ParamsEncoding::Hadoop34),
        Just(ParamsEncoding::Hadoop35)
    ]
}

fn build_proto_from_weights(weights: &pb::PolicyWeights) -> pb::Policy {
    pb::Policy {
        weights: Some(weights.clone()),
        ..build_proto("root.a&b", "")
    }
}

fn encode_policy(weights: &pb::PolicyWeights, encoding: ParamsEncoding) -> Policy {
    let proto = build_proto_from_weights(weights);
    let update = PolicyUpdate::from_proto("policy", proto, Unroutable::Reject, encoding).unwrap();
    update.into_policy()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(5), ..ProptestConfig::default() })]

    #[test]
    fn weights_round_trip_through_both_encodings(
        weights in generate_weights(),
        encoding in generate_encoding(),
    ) {
        let policy = encode_policy(&weights, encoding);
        prop_assert_eq!(policy.to_proto().weights, Some(weights));
    }

    #[test]
    fn weights_round_trip_through_both_file_formats(weights in generate_weights()) {
        let policies = [build_proto_from_weights(&weights)];
        for format in [PolicyFormat::Xml, PolicyFormat::Lines] {
            let text = format.export_policies(&policies, ExportWeights::Unchanged).text;
            prop_assert_eq!(&format.import_policies(text.as_bytes()).unwrap(), &policies);
        }
    }

    #[test]
    fn corrupted_params_yield_valid_shares_or_a_reason(
        weights in generate_weights(),
        encoding in generate_encoding(),
        index: Index,
        byte in select(b"-9e\"{}[],\xff".to_vec()),
    ) {
        let mut record = encode_policy(&weights, encoding).record;
        let mut params = record.params.to_vec();
        *index.get_mut(&mut params) = byte;
        record.params = params.into();

        let cluster_ids: Vec<_> = weights.router.keys().map(String::as_str).collect();
        let shares = preview_policy(&Policy::new(record), &build_candidates(&cluster_ids), &[]).shares;

        let total: f64 = shares.iter().map(|share| share.share).sum();
        prop_assert!(total == 0.0 || (total - 1.0).abs() < 1e-12);
        for share in &shares {
            prop_assert_eq!(share.reason.is_empty(), share.share > 0.0);
        }
    }
}

#[test]
fn decoder_accepts_every_syntax_that_hadoop_accepts() {
    let format_entry = |value: &str| format!(r#"{{"key":{{"id":"a"}},"value":{value}}}"#);
    let format_single = |value: &str| format!(r#"{{"entry":{}}}"#, format_entry(value));
    let repeated_id = format!(
        r#"{{ "entry" : [ {}, {} ] }}"#,
        format_entry("1"),
        format_entry("2")
    );

    for (case, router_json, expected) in [
        ("exponent", format_single(r#""1.0E-4""#), ("a", 1e-4)),
        (
            "3.4 infinity",
            format_single(r#""INF""#),
            ("a", f32::INFINITY),
        ),
        ("repeated id", repeated_id, ("a", 2.0)),
        (
            "3.5 infinity",
            r#"{"a":"Infinity"}"#.into(),
            ("a", f32::INFINITY),
        ),
        ("repeated key", r#"{"a":1,"a":"2"}"#.into(), ("a", 2.0)),
        (
            "cluster named entry",
            r#"{"entry":3}"#.into(),
            ("entry", 3.0),
        ),
    ] {
        let params = format!(r#"{{"routerPolicyWeights":{router_json}}}"#);
        let policy = parse_policy(build_proto_with_params("priority", &params));
        assert_eq!(
            policy.weights().unwrap().router,
            build_weights(&[expected]),
            "{case}"
        );
    }
}

#[test]
fn decoder_accepts_lowercase_amrm_key() {
    let params = r#"{"routerPolicyWeights":{"a":1},"amrmpolicyWeights":{"b":2}}"#;
    let policy = parse_policy(build_proto_with_params("priority", params));
    assert_eq!(policy.weights().unwrap().amrm, build_weights(&[("b", 2.0)]));
}

#[test]
fn invalid_params_are_rejected_with_cause() {
    let excess_entries: Vec<_> = (0..10_001).map(|id| format!(r#""{id}":1"#)).collect();

    for (params, expected_cause) in [
        ("east=1".into(), "not a JSON object"),
        ("[".repeat(100_000), "not a JSON object"),
        ("{}".into(), "no router weights"),
        (
            r#"{"routerPolicyWeights":[1]}"#.into(),
            "routerPolicyWeights: must be a JSON object",
        ),
        (
            r#"{"routerPolicyWeights":{"east":"0,5"}}"#.into(),
            r#""east": "0,5" is not a number"#,
        ),
        (
            r#"{"routerPolicyWeights":{"east":1},"headroomAlpha":true}"#.into(),
            "headroomAlpha",
        ),
        (
            format!(
                r#"{{"routerPolicyWeights":{{{}}}}}"#,
                excess_entries.join(",")
            ),
            "limit of 10000",
        ),
    ] {
        let result = parse_update(build_proto_with_params("priority", &params));

        let message = result.as_ref().unwrap_err().to_string();
        assert!(message.contains(expected_cause), "{message}");
        assert_eq!(
            expect_violations(result),
            ["policy.params POLICY_UNROUTABLE"]
        );
    }
}
