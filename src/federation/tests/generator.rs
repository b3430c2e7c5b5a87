//! The policy generator and its settings.

use super::fixtures::{
    build_metadata, build_proto, build_weighted_proto, build_weights, set_policy,
};
use crate::{
    error::{Error, Result},
    federation::{GeneratorSettings, ParamsEncoding, PolicyRecord, PolicySet, generate_policies},
    pb::{
        self,
        GeneratorOutcome::{LeftAlone, Unchanged, Written},
    },
};

fn parse_settings(settings_toml: &str) -> GeneratorSettings {
    toml::from_str(settings_toml).unwrap()
}

/// `clusters` are cluster ids with their numbers of pending applications.
fn try_generate(
    settings_toml: &str,
    request: &pb::GeneratePoliciesRequest,
    policies: &PolicySet,
    leaf_paths: &[&str],
    clusters: &[(&str, i64)],
) -> Result<(Vec<PolicyRecord>, pb::GeneratePoliciesResponse)> {
    let settings = parse_settings(settings_toml);
    let clusters: Vec<_> = clusters
        .iter()
        .map(|&(id, pending_apps)| crate::federation::ClusterLoad { id, pending_apps })
        .collect();

    generate_policies(
        &settings,
        request,
        policies,
        leaf_paths,
        &clusters,
        ParamsEncoding::default(),
        &build_metadata(),
    )
}

/// Runs the generator, and applies its records to `policies`.
fn run_generator(
    settings_toml: &str,
    policies: &mut PolicySet,
    leaf_paths: &[&str],
    clusters: &[(&str, i64)],
) -> pb::GeneratePoliciesResponse {
    let request = pb::GeneratePoliciesRequest::default();
    let (records, response) =
        try_generate(settings_toml, &request, policies, leaf_paths, clusters).unwrap();
    for record in records {
        policies.apply_record(record);
    }
    response
}

fn execute_dry_run(
    rule: pb::GeneratorRule,
) -> Result<(Vec<PolicyRecord>, pb::GeneratePoliciesResponse)> {
    let request = pb::GeneratePoliciesRequest {
        validate_only: true,
        rule: rule.into(),
    };
    try_generate(
        "",
        &request,
        &PolicySet::default(),
        &["root.a"],
        &[("a", 0)],
    )
}

fn list_outcomes(response: &pb::GeneratePoliciesResponse) -> Vec<pb::GeneratorOutcome> {
    response
        .results
        .iter()
        .map(pb::GeneratedPolicy::outcome)
        .collect()
}

fn build_initial_policies() -> PolicySet {
    let mut skewed = build_weighted_proto("root.skewed", "", &[("east", 9.0)]);
    skewed.weights.as_mut().unwrap().headroom_alpha = 0.5;

    let mut policies = PolicySet::default();
    for proto in [
        skewed,
        build_weighted_proto("root.weighted", "", &[("east", 9.0)]),
        build_proto("*", "hash"),
        build_proto("root.custom", "x"),
        build_proto("root.blocked", "reject-all"),
        build_proto("short", "hash"),
    ] {
        set_policy(&mut policies, proto);
    }
    policies
}

#[test]
fn uniform_rule_writes_only_changed_weighted_locality_policies() {
    let mut policies = build_initial_policies();
    let leaf_paths = [
        "root.new",
        "root.skewed",
        "root.weighted.a",
        "root.custom",
        "root.blocked.a",
        "root.short",
    ];
    let settings = "rule = 'uniform'\nblacklist = ['old']";
    let clusters = [("east", 5000), ("west", 0), ("old", 0)];

    let response = run_generator(settings, &mut policies, &leaf_paths, &clusters);
    assert_eq!(
        list_outcomes(&response),
        [Written, Written, Written, LeftAlone, LeftAlone, LeftAlone]
    );
    assert_eq!(
        response.results[4].reason,
        r#"the queue inherits the policy of "root.blocked", which has the type "reject-all""#
    );
    assert_eq!(response.skipped_clusters[0].cluster, "old");
    for result in &response.results {
        let effective = policies.find_effective(&result.queue).unwrap();
        assert_eq!(result.revision, effective.record.revision);
    }

    let uniform_weights = build_weights(&[("east", 1.0), ("west", 1.0)]);
    for (queue, headroom_alpha) in [
        ("root.new", 0.0),
        ("root.skewed", 0.5),
        ("root.weighted.a", 0.0),
    ] {
        let expected = pb::PolicyWeights {
            router: uniform_weights.clone(),
            amrm: uniform_weights.clone(),
            headroom_alpha,
        };
        assert_eq!(
            policies.get(queue).unwrap().weights(),
            Some(&expected),
            "{queue}"
        );
    }

    let repeated = run_generator(settings, &mut policies, &leaf_paths, &clusters);
    assert_eq!(
        list_outcomes(&repeated),
        [
            Unchanged, Unchanged, Unchanged, LeftAlone, LeftAlone, LeftAlone
        ]
    );

    let all_blacklisted = run_generator(settings, &mut policies, &leaf_paths, &[("old", 0)]);
    assert_eq!(list_outcomes(&all_blacklisted), [LeftAlone; 6]);
    assert_eq!(policies.revision(), 9);

    run_generator("rule = 'load-based'", &mut policies, &leaf_paths, &clusters);
    let load_based_weights = policies.get("root.skewed").unwrap().weights().unwrap();
    assert_eq!(load_based_weights.headroom_alpha, 0.0);
}

#[test]
fn load_based_weights_follow_hadoop_formulas() {
    let narrow_range = "pending_minimum = 200\npending_maximum = 600\nweight_minimum = 0.2";
    let cases = [
        ("", 325),
        ("", 550),
        (narrow_range, 400),
        (narrow_range, 200),
        (narrow_range, 600),
    ];

    for (scaling, expected_weights) in [
        ("linear", [0.75, 0.5, 0.6, 1.0, 0.2]),
        ("QUADRATIC", [0.9375, 0.75, 0.8, 1.0, 0.2]),
        ("log", [0.2038, 0.1019, 0.2926, 1.0, 0.2]),
        ("none", [1.0, 1.0, 1.0, 1.0, 0.2]),
    ] {
        for ((overrides, pending_apps), expected) in cases.into_iter().zip(expected_weights) {
            let settings = format!("rule = 'load-based'\nscaling = '{scaling}'\n{overrides}");
            let clusters = [("busy", pending_apps), ("idle", 0)];
            let response = run_generator(&settings, &mut PolicySet::default(), &[], &clusters);

            let weight = response.weights["busy"];
            assert!(
                (weight - expected).abs() < 1e-4,
                "{scaling} at {pending_apps} returned {weight}"
            );
        }
    }
}

#[test]
fn load_based_rule_reduces_most_loaded_clusters_but_never_all() {
    for (case, edit_maximum, pending_apps, expected) in [
        ("two edits", 2, [600, 700, 50], &[0.0, 0.0, 1.0][..]),
        ("one edit", 1, [600, 700, 50], &[1.0, 0.0, 1.0]),
        ("all overloaded", 3, [600, 700, i64::MAX], &[1.0, 1.0, 1.0]),
        ("negative count is skipped", 3, [600, -1, 50], &[0.0, 1.0]),
    ] {
        let settings =
            format!("rule = 'load-based'\npending_maximum = 500\nedit_maximum = {edit_maximum}");
        let clusters: Vec<_> = ["a", "b", "c"].into_iter().zip(pending_apps).collect();
        let response = run_generator(&settings, &mut PolicySet::default(), &["root.a"], &clusters);

        let weights: Vec<_> = response.weights.into_values().collect();
        assert_eq!(weights, expected, "{case}");
    }
}

#[test]
fn generator_fails_without_rule() {
    let result = execute_dry_run(pb::GeneratorRule::Unspecified);
    assert!(matches!(
        result,
        Err(Error::Precondition {
            reason: "GENERATOR_OFF",
            ..
        })
    ));
}

#[test]
fn dry_run_reports_outcomes_and_returns_no_records() {
    let (records, response) = execute_dry_run(pb::GeneratorRule::Uniform).unwrap();
    assert_eq!(records, []);
    assert_eq!(list_outcomes(&response), [Written]);
}

#[test]
fn invalid_settings_are_rejected_by_key() {
    assert_eq!(parse_settings("interval = '5m'").validate_values(), Ok(()));

    for (key, value) in [
        ("interval", "'0s'"),
        ("pending_maximum", "99"),
        ("weight_minimum", "1.0"),
    ] {
        let message = parse_settings(&format!("{key} = {value}"))
            .validate_values()
            .unwrap_err();
        assert!(message.starts_with(key), "{key}: {message}");
    }

    for text in [
        "scaling = 'linaer'",
        "rules = 'uniform'",
        "pending_minimum = -1",
    ] {
        assert!(toml::from_str::<GeneratorSettings>(text).is_err(), "{text}");
    }
}
