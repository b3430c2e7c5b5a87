//! The violations and warnings of a single policy.

use bytes::Bytes;
use prost::Message;

use super::fixtures::{
    assert_messages_contain, build_proto, build_proto_with_params, build_weighted_proto,
    expect_violations, parse_policy, parse_update, set_policy,
};
use crate::{
    federation::{ParamsEncoding, Policy, PolicyRecord, PolicySet, PolicyUpdate, Unroutable},
    pb,
};

#[test]
fn validation_reports_all_violations() {
    let weights = [
        ("", 1.0),
        ("east", -1.0),
        ("north", f32::NAN),
        ("west", f32::INFINITY),
    ];
    let mut proto = build_weighted_proto("", "priority", &weights);
    proto.comment = "x".repeat(1025);
    proto.weights.as_mut().unwrap().headroom_alpha = 1.5;

    let expected = [
        "policy.queue REQUIRED",
        "policy.comment TOO_LONG",
        r#"policy.weights.router[""] REQUIRED"#,
        r#"policy.weights.router["east"] WEIGHT_INVALID"#,
        r#"policy.weights.router["north"] WEIGHT_INVALID"#,
        r#"policy.weights.router["west"] WEIGHT_INVALID"#,
        "policy.weights.headroom_alpha ALPHA_INVALID",
    ];
    assert_eq!(expect_violations(parse_update(proto)), expected);
}

#[test]
fn violation_names_invalid_field() {
    let weights = [("east", 0.5)];
    let conflicting = pb::Policy {
        params: r#"{"routerPolicyWeights":{"east":1}}"#.into(),
        ..build_weighted_proto("root.a", "priority", &weights)
    };

    for (proto, expected) in [
        (build_proto("root.a", ""), "policy.type REQUIRED"),
        (
            build_proto("root.a\n", "t"),
            "policy.queue CONTROL_CHARACTER",
        ),
        (build_proto(&"é".repeat(2049), "t"), "policy.queue TOO_LONG"),
        (
            build_proto_with_params("t", &"x".repeat((1 << 20) + 1)),
            "policy.params TOO_LONG",
        ),
        (
            build_proto("root.a", "priority"),
            "policy.params POLICY_UNROUTABLE",
        ),
        (
            build_weighted_proto("root.a", "priority", &[]),
            "policy.weights.router REQUIRED",
        ),
        (
            build_weighted_proto("root.a", "load-based", &weights),
            "policy.weights POLICY_UNROUTABLE",
        ),
        (
            build_weighted_proto("root.a", "hash", &weights),
            "policy.weights WEIGHTS_NOT_USED",
        ),
        (
            build_weighted_proto("root.a", "priorty", &weights),
            "policy.weights WEIGHTS_NOT_USED",
        ),
        (conflicting, "policy.weights WEIGHTS_DISAGREE"),
    ] {
        assert_eq!(expect_violations(parse_update(proto)), [expected]);
    }
}

#[test]
fn returned_policy_is_accepted_as_update() {
    let mut policies = PolicySet::default();
    let params = r#"{ "routerPolicyWeights": {"east":1, "a":"NaN", "b":-1} }"#;
    let first = set_policy(&mut policies, build_proto_with_params("priority", params));
    assert_eq!(
        first.type_name,
        "org.apache.hadoop.yarn.server.federation.policies.manager.PriorityBroadcastPolicyManager"
    );

    let returned = policies.get("root.etl").unwrap().to_proto();
    let second = set_policy(&mut policies, returned);
    assert_eq!(
        second,
        PolicyRecord {
            revision: 2,
            ..first
        }
    );
}

#[test]
fn unknown_type_is_stored_verbatim_and_unroutable() {
    let proto = pb::Policy {
        params: Bytes::from_iter(0..=255),
        ..build_proto("root.数据", "com.example.Custom")
    };
    let encoded = set_policy(&mut PolicySet::default(), proto.clone()).encode_to_vec();

    let stored = Policy::new(PolicyRecord::decode(encoded.as_slice()).unwrap()).to_proto();
    assert_eq!(stored.r#type, proto.r#type);
    assert_eq!(stored.params, proto.params);
    assert!(!stored.routable);
    assert!(stored.unroutable_reason.contains("com.example.Custom"));
}

#[test]
fn invalid_params_are_accepted_if_unroutable_is_allowed() {
    let proto = build_proto_with_params("priority", "?");
    let update = PolicyUpdate::from_proto(
        "policy",
        proto,
        Unroutable::Allow,
        ParamsEncoding::default(),
    );

    let policy = update.unwrap().into_policy();
    assert!(policy.router().unwrap_err().contains("not a JSON object"));
}

#[test]
fn warnings_report_ineffective_keys_and_weights() {
    let negative_weight = r#"{"routerPolicyWeights":{"east":-1}}"#;

    for (proto, expected) in [
        (
            build_weighted_proto("root.a", "", &[("east", 1.0)]),
            &[][..],
        ),
        (
            build_weighted_proto("*", "", &[("east", 1.0), ("wets", 1.0)]),
            &[r#"unknown clusters: "wets""#],
        ),
        (
            build_weighted_proto("a", "", &[("east", 0.0)]),
            &["no known cluster has a positive weight"],
        ),
        (
            build_proto_with_params("priority", negative_weight),
            &["count as 0", "will remain pending"],
        ),
        (build_proto("root.*", "hash"), &["not a pattern"]),
        (
            build_proto("etl.daily", "hsah"),
            &["no job will use it", "it knows uniform, home, hash"],
        ),
    ] {
        let warnings = parse_policy(proto).list_warnings(|cluster_id| cluster_id == "east");
        assert_messages_contain(&warnings, expected);
    }
}
