//! Cluster selection, and its preview.

use rand::{RngExt, SeedableRng};

use super::fixtures::{
    build_candidates, build_proto, build_proto_with_params, build_weighted_proto, parse_policy,
    set_policy,
};
use crate::federation::{
    Candidate, ParamsEncoding, Policy, PolicySet, Router, preview_policy, sample_weighted,
};

const CLUSTER_IDS: [&str; 3] = ["west", "north", "east"];

fn compute_shares(policy: &Policy, cluster_ids: &[&str]) -> Vec<f64> {
    policy
        .router()
        .unwrap()
        .compute_shares(&build_candidates(cluster_ids))
}

fn preview_shares(policy: &Policy) -> Vec<f64> {
    let response = preview_policy(policy, &build_candidates(&CLUSTER_IDS), &[]);
    response.shares.iter().map(|share| share.share).collect()
}

fn build_equal_weight_policy(type_name: &str) -> Policy {
    parse_policy(build_weighted_proto(
        "root.a",
        type_name,
        &[("east", 1.0), ("west", 1.0)],
    ))
}

#[test]
fn sampled_frequencies_match_previewed_shares() {
    let sample_count = 50_000;
    let mut rng = rand_pcg::Pcg64::seed_from_u64(1);
    let weights = [
        ("east", 6.0),
        ("west", 2.0),
        ("north", 0.0),
        ("removed", 9.0),
    ];

    for (proto, expected) in [
        (build_proto("root.a", "uniform"), [1.0 / 3.0; 3]),
        (
            build_weighted_proto("root.a", "weighted-locality", &weights),
            [0.25, 0.0, 0.75],
        ),
        (
            build_weighted_proto("root.a", "priority", &weights),
            [0.0, 0.0, 1.0],
        ),
    ] {
        let policy = parse_policy(proto);
        assert_eq!(preview_shares(&policy), expected);

        let shares = compute_shares(&policy, &CLUSTER_IDS);
        let mut counts = [0_u32; 3];
        for _ in 0..sample_count {
            let index = sample_weighted(&shares, rng.random()).unwrap();
            counts[index] += 1;
        }

        for (count, expected_share) in counts.into_iter().zip(expected) {
            let frequency = f64::from(count) / f64::from(sample_count);
            let difference = (frequency - expected_share).abs();
            assert!(
                difference <= 0.03 * expected_share,
                "counts {counts:?}, expected shares {expected:?}"
            );
        }
    }
}

#[test]
fn sampling_never_selects_zero_share() {
    assert_eq!(sample_weighted(&[0.0, 0.5, 0.5, 0.0], 0.0), Some(1));
    assert_eq!(sample_weighted(&[0.0, 0.5, 0.5, 0.0], 0.5), Some(2));
    assert_eq!(
        sample_weighted(&[0.0, 0.5, 0.499_999, 0.0], 0.999_999_9),
        Some(2)
    );
    assert_eq!(sample_weighted(&[0.0, 0.0], 0.3), None);
    assert_eq!(
        sample_weighted(&Router::UNIFORM.compute_shares(&[]), 0.3),
        None
    );
}

#[test]
fn tie_selects_smallest_id_regardless_of_candidate_order() {
    for type_name in ["priority", "load-based"] {
        let policy = build_equal_weight_policy(type_name);
        assert_eq!(compute_shares(&policy, &["east", "west"]), [1.0, 0.0]);
        assert_eq!(compute_shares(&policy, &["west", "east"]), [0.0, 1.0]);
    }
}

#[test]
fn only_load_based_policy_uses_available_memory() {
    let candidates = [
        Candidate {
            id: "east",
            available_mb: -5,
        },
        Candidate {
            id: "west",
            available_mb: 1,
        },
    ];

    for (type_name, expected) in [
        ("load-based", [0.0, 1.0]),
        ("priority", [1.0, 0.0]),
        ("weighted-home", [0.5, 0.5]),
    ] {
        let policy = build_equal_weight_policy(type_name);
        let shares = policy.router().unwrap().compute_shares(&candidates);
        assert_eq!(shares, expected, "{type_name}");
    }
}

#[test]
fn infinite_weight_has_share_of_one() {
    let params = r#"{"routerPolicyWeights":{"east":"Infinity","west":1}}"#;
    let policy = parse_policy(build_proto_with_params("weighted-home", params));
    assert_eq!(compute_shares(&policy, &["east", "west"])[0], 1.0);
}

#[test]
fn filter_restricts_to_hashed_or_preferred_cluster() {
    let weights = [("east", 1.0), ("west", 1.0), ("removed", 1.0)];
    let hash = parse_policy(build_proto("*", "hash"));
    let reject_all = parse_policy(build_proto("*", "reject-all"));
    let locality = parse_policy(build_weighted_proto(
        "root.a",
        "weighted-locality",
        &weights,
    ));
    let home = parse_policy(build_weighted_proto("root.a", "weighted-home", &weights));

    for (case, policy, preferred_cluster, expected) in [
        (
            "empty queue hashes as default",
            &hash,
            "west",
            [false, false, true],
        ),
        ("preferred", &locality, "west", [true, false, false]),
        (
            "preferred without weight",
            &locality,
            "north",
            [true, false, true],
        ),
        (
            "preferred but not eligible",
            &locality,
            "removed",
            [true, false, true],
        ),
        (
            "other types ignore the preference",
            &home,
            "west",
            [true, false, true],
        ),
        ("reject all", &reject_all, "west", [false; 3]),
    ] {
        let results =
            policy
                .router()
                .unwrap()
                .filter_candidates(&CLUSTER_IDS, "", preferred_cluster);
        let is_allowed: Vec<_> = results.iter().map(Result::is_ok).collect();
        assert_eq!(is_allowed, expected, "{case}");
    }

    assert_eq!(hash.router().unwrap().filter_candidates(&[], "a", ""), []);
}

#[test]
fn preview_counts_jobs_that_would_move() {
    let weights = [("east", 3.0), ("west", 1.0)];
    let policy = parse_policy(build_weighted_proto(
        "root.a",
        "weighted-locality",
        &weights,
    ));
    let build_job = |assigned_cluster, preferred_cluster| crate::federation::RecentJob {
        assigned_cluster,
        submitted_queue: "a",
        preferred_cluster,
    };
    let mut recent_jobs = vec![build_job("west", ""); 7];
    recent_jobs.push(build_job("removed", ""));
    recent_jobs.push(build_job("west", "west"));

    let response = preview_policy(&policy, &build_candidates(&CLUSTER_IDS), &recent_jobs);

    let moves: Vec<_> = response
        .moves
        .iter()
        .map(|counts| {
            (
                counts.cluster.as_str(),
                counts.jobs_before,
                counts.expected_jobs_after,
            )
        })
        .collect();
    assert_eq!(
        moves,
        [
            ("east", 0, 6.0),
            ("north", 0, 0.0),
            ("removed", 1, 0.0),
            ("west", 8, 3.0)
        ]
    );
    assert_eq!(response.replayed_jobs, 9);
    assert_eq!(response.expected_moved_jobs, 6.0);
    assert_eq!(response.shares[1].reason, "the policy assigns it no weight");
}

#[test]
fn preview_with_only_queue_uses_effective_policy() {
    let preview_default_queue = |policies: &PolicySet| {
        let policy = policies
            .resolve_preview_policy(build_proto("default", ""), ParamsEncoding::default())
            .unwrap();
        preview_shares(&policy)
    };

    let mut policies = PolicySet::default();
    assert_eq!(preview_default_queue(&policies), [1.0 / 3.0; 3]);

    set_policy(&mut policies, build_proto("*", "hash"));
    assert_eq!(preview_default_queue(&policies), [0.0, 0.0, 1.0]);

    set_policy(&mut policies, build_proto("*", "com.example.Custom"));
    assert_eq!(preview_default_queue(&policies), [0.0; 3]);
}
