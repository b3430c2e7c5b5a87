//! The clusters that jobs are assigned to, compared with the shares that a preview predicts.

use super::scenario::{run_scenario, run_steps};
use crate::{
    federation::{
        Candidate, ChangeMetadata, ParamsEncoding, PolicyUpdate, Unroutable, preview_policy,
    },
    pb,
};

const JOB_COUNT: usize = 1500;
const WEIGHTS: [(&str, f32); 4] = [("east", 6.0), ("north", 0.0), ("south", 1.0), ("west", 3.0)];

fn build_policy_update(policy_type: &str) -> PolicyUpdate {
    let mut policy = pb::Policy {
        queue: "root.a".into(),
        r#type: policy_type.into(),
        ..Default::default()
    };
    if policy_type != "uniform" {
        let router = WEIGHTS
            .map(|(cluster, weight)| (cluster.to_owned(), weight))
            .into();
        policy.weights = Some(pb::PolicyWeights {
            router,
            ..Default::default()
        });
    }
    PolicyUpdate::from_proto(
        "policy",
        policy,
        Unroutable::Reject,
        ParamsEncoding::default(),
    )
    .unwrap()
}

#[test]
fn assignments_match_the_previewed_shares() {
    for (policy_type, expected_shares) in [
        ("weighted-home", [0.6, 0.0, 0.1, 0.3]),
        ("priority", [1.0, 0.0, 0.0, 0.0]),
        ("uniform", [0.25; 4]),
    ] {
        let candidates = WEIGHTS.map(|(id, _)| Candidate {
            id,
            available_mb: 0,
        });
        let preview = preview_policy(
            &build_policy_update(policy_type).into_policy(),
            &candidates,
            &[],
        );

        let mut fixture = run_scenario("");
        for (cluster, _) in WEIGHTS {
            run_steps(&mut fixture, &format!("set_capacity {cluster} 10000"));
        }
        let metadata = ChangeMetadata {
            author: String::new(),
            time_ms: 1,
        };
        let policies = &fixture.scheduler.state().policies;
        let records = policies
            .prepare_updates(vec![build_policy_update(policy_type)], &metadata)
            .unwrap();
        fixture.scheduler.write_policies(&records);
        for _ in 0..JOB_COUNT {
            run_steps(&mut fixture, "submit j ann a 1");
        }

        for ((cluster, _), expected) in WEIGHTS.into_iter().zip(expected_shares) {
            let previewed = preview
                .shares
                .iter()
                .find(|share| share.cluster == cluster)
                .unwrap()
                .share;
            assert!(
                (previewed - expected).abs() < 1e-9,
                "{policy_type}: {cluster} has the previewed share {previewed}"
            );

            let job_count = fixture
                .jobs
                .values()
                .filter(|job| job.cluster() == cluster)
                .count();
            let actual = job_count as f64 / JOB_COUNT as f64;
            let standard_deviation = (previewed * (1.0 - previewed) / JOB_COUNT as f64).sqrt();
            assert!(
                (actual - previewed).abs() <= 4.0 * standard_deviation,
                "{policy_type}: {cluster} has the share {actual}, expected {previewed}"
            );
        }
    }
}
