//! The reason, the numbers and the text with which a pending job is explained.

use super::scenario::run_scenario;
use crate::{
    pb::{self, WaitReason},
    scheduler::Explanation,
};

/// The amounts of an exceeded limit, in MiB.
#[derive(Debug, PartialEq)]
struct Amounts {
    limit: i64,
    used: i64,
    requested: i64,
    shortfall: i64,
}

/// Checks the explanation of the job `pending` at the end of `scenario`.
fn assert_explanation(scenario: &str, reason: WaitReason, amounts: Option<Amounts>, text: &str) {
    let mut fixture = run_scenario(scenario);
    let job_id = fixture.ids_by_name["pending"];
    let decision = fixture.scheduler.explain_job(job_id).unwrap().decision;
    assert_eq!(decision.pending_reason.as_ref().unwrap().to_string(), text);

    let decision = pb::Decision::from(decision);
    assert_eq!(decision.reason(), reason);

    let exceeded = decision
        .limits
        .into_iter()
        .find(|check| check.binds && check.kind() == reason);
    let actual_amounts = exceeded.and_then(|check| {
        Some(Amounts {
            limit: check.limit?.memory_mb,
            used: check.used?.memory_mb,
            requested: check.asked?.memory_mb,
            shortfall: check.shortfall?.memory_mb,
        })
    });
    assert_eq!(actual_amounts, amounts);
}

#[test]
fn user_limit_is_explained_with_its_amounts() {
    assert_explanation(
        "set_queues root.a.user-limit-factor=1
         submit j ann a 3
         submit pending ann a 4x1",
        WaitReason::UserLimit,
        Some(Amounts {
            limit: 4096,
            used: 3072,
            requested: 3072,
            shortfall: 2048,
        }),
        "ann uses 3 GiB in root.a, the job requests 3 GiB before its last container, and the user \
         limit is 4 GiB; it becomes schedulable when ann frees 2 GiB or the limit grows",
    );
}

#[test]
fn queue_maximum_is_explained_with_its_amounts() {
    assert_explanation(
        "set_queues root.a.maximum-capacity=50
         submit j ann a 3
         submit pending bob a 2",
        WaitReason::QueueMaximum,
        Some(Amounts {
            limit: 4096,
            used: 3072,
            requested: 2048,
            shortfall: 1024,
        }),
        "it exceeds the maximum of root.a, which has 3 GiB of 4 GiB in use, and the job requests 2 GiB; \
         it becomes schedulable with 1 GiB more available there",
    );
}

#[test]
fn insufficient_capacity_names_the_closest_cluster_that_is_large_enough() {
    assert_explanation(
        "set_capacity west 4
         submit j ann a 7
         submit pending bob a 6",
        WaitReason::ClusterRoom,
        Some(Amounts {
            limit: 8192,
            used: 7168,
            requested: 6144,
            shortfall: 5120,
        }),
        "it fits no cluster now: the closest, east, has 7 GiB of 8 GiB and 7 of 8 vcores in use, and \
         the job requests 6 GiB and 6 vcores; it becomes schedulable with 5 GiB and 5 vcores more \
         available there",
    );
}

#[test]
fn unschedulable_job_is_explained_by_total_capacity() {
    assert_explanation(
        "set_capacity east 4
         submit pending bob a 6",
        WaitReason::ClusterRoom,
        Some(Amounts {
            limit: 4096,
            used: 0,
            requested: 6144,
            shortfall: 2048,
        }),
        "the job requests 6 GiB and 6 vcores on one cluster, and the closest, east, has 4 GiB and 4 \
         vcores in total; it becomes schedulable if that limit grows",
    );
}

#[test]
fn max_parallel_apps_is_explained_with_its_job_counts() {
    assert_explanation(
        "submit j1 ann a 1
         submit j2 ann a 1
         submit j3 ann a 1
         set_queues root.a.max-parallel-apps=2
         submit pending bob a 1",
        WaitReason::QueueParallelJobs,
        None,
        "max-parallel-apps of root.a is 2, and its number of active jobs is 3; it becomes schedulable when that falls by 2",
    );
}

#[test]
fn pause_is_explained_with_its_reason() {
    assert_explanation(
        "pause a
         submit pending bob a 1",
        WaitReason::Paused,
        None,
        "queue root.a is paused (repair); resume that queue",
    );
}

#[test]
fn missing_candidates_are_explained_for_each_cluster() {
    assert_explanation(
        "cordon east
         submit pending bob a 1",
        WaitReason::NoCluster,
        None,
        "no cluster is eligible (east: the cluster is cordoned)",
    );
}

#[test]
fn explanation_names_the_starving_job_that_the_user_limit_blocks() {
    let mut fixture = run_scenario(
        "set_queues root.a.user-limit-factor=1
         submit j1 bob a 1
         submit large bob a 5x1
         submit j2 bob a 1
         advance_clock 300
         submit later bob a 1",
    );
    let large_id = fixture.ids_by_name["large"];

    let later = fixture
        .scheduler
        .explain_job(fixture.ids_by_name["later"])
        .unwrap();
    assert_eq!(
        later.decision.pending_reason.unwrap().to_string(),
        format!("bob's earlier job {large_id} is starving, and is assigned first")
    );
}

#[test]
fn explanation_names_the_position_and_the_reservation() {
    let mut fixture = run_scenario(
        "submit j1 ann a 2
         submit large bob a 7
         submit j2 ann a 2
         advance_clock 300
         submit other cat a 1
         submit later bob a 1",
    );

    let large = fixture
        .scheduler
        .explain_job(fixture.ids_by_name["large"])
        .unwrap();
    assert_eq!(large.queue_position, Some(1));
    assert_eq!(large.reserved_cluster.as_deref(), Some("east"));

    let later = fixture
        .scheduler
        .explain_job(fixture.ids_by_name["later"])
        .unwrap();
    assert_eq!(later.queue_position, Some(3));
    assert_eq!(
        fixture.scheduler.explain_job(fixture.ids_by_name["j1"]),
        None
    );
}

fn explain_pending_job(scenario: &str) -> Explanation {
    let mut fixture = run_scenario(scenario);
    let job_id = fixture.ids_by_name["pending"];
    fixture.scheduler.explain_job(job_id).unwrap()
}

fn assert_reason_contains(scenario: &str, expected: &str) {
    let reason = explain_pending_job(scenario)
        .decision
        .pending_reason
        .unwrap()
        .to_string();
    assert!(reason.contains(expected), "{reason}");
}

#[test]
fn only_the_resource_with_a_shortfall_is_named_with_its_holders() {
    let scenario = "set_capacity east memory=8g,vcores=8,yarn.io/gpu=3
         submit plain cat a 4
         submit j1 ann a memory=1g,vcores=1,yarn.io/gpu=1
         submit j2 bob b memory=1g,vcores=1,yarn.io/gpu=2
         submit pending cat a memory=1g,vcores=1,yarn.io/gpu=1";

    assert_reason_contains(
        scenario,
        "east, has 3 of 3 GPUs in use, and the job requests 1 GPU;",
    );
    assert_eq!(
        explain_pending_job(scenario).holders.unwrap().to_string(),
        "bob in root.b (2 GPUs), ann in root.a (1 GPU)"
    );
}

#[test]
fn holders_of_a_queue_span_clusters_and_include_external_work() {
    let explanation = explain_pending_job(
        "set_capacity west 8
         set_queues root.a.maximum-capacity=50
         set_external_usage west eve a 3
         submit j1 ann a 2 cluster=east
         submit j2 ann a 2 cluster=west
         submit other bob b 5
         submit pending cat a 2",
    );
    assert_eq!(
        explanation.holders.unwrap().to_string(),
        "ann in root.a (4 GiB), external work of eve in root.a (3 GiB)"
    );
}

#[test]
fn reservation_is_named_if_it_counts_in_the_usage() {
    assert_reason_contains(
        "submit j1 ann a 2
         submit large bob a 7
         submit j2 ann a 2
         advance_clock 300
         submit pending cat a 1",
        "in use or reserved for job ",
    );
}

#[test]
fn cordon_is_named_if_the_job_fits_only_that_cluster() {
    for other_cluster in [
        "set_capacity west 2",
        "set_capacity west 8\n submit j ann a 8 cluster=west",
    ] {
        assert_reason_contains(
            &format!("{other_cluster}\n cordon east\n submit pending bob a 4"),
            "it fits east, but the cluster is cordoned; among the other clusters, ",
        );
    }
}

#[test]
fn unknown_cluster_id_is_quoted_verbatim() {
    run_scenario("expect_rejected eest ann a 1 cluster=eest");
    assert_reason_contains(
        "remove_cluster east
         submit pending bob a 1 cluster=eest",
        "it is pinned to \"eest\", and no cluster has that id",
    );
}
