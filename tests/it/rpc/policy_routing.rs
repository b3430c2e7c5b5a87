//! How policies route jobs, and previews of that routing.

use schedgate::pb::{self, JobState};
use tonic::Code;

use super::support::{
    TWO_QUEUES, assert_code, build_policy, build_task_in_queue, build_weighted_policy, set_policy,
    start_with_two_clusters, try_set_policy, try_submit_task,
};
use crate::harness::TestGateway;

#[tokio::test]
async fn job_is_pending_under_unroutable_policy_and_assigned_after_rollback() {
    let gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    let policy = build_weighted_policy("etl", &[("west", 1.0), ("north", 1.0)]);
    let warnings = try_set_policy(&gateway, policy).await.unwrap().warnings;
    assert!(warnings.concat().contains("north"), "{warnings:?}");

    set_policy(&gateway, build_policy("etl", "com.example.Own")).await;
    let job = gateway
        .submit_job(build_task_in_queue("alice", "etl"))
        .await;
    assert_eq!(job.state(), JobState::Queued);
    assert!(job.message.contains("is not routable"), "{job:?}");

    let request = pb::RollbackPolicyRequest {
        queue: "etl".into(),
        comment: "undo".into(),
        ..Default::default()
    };
    gateway
        .policy_client()
        .rollback_policy(request)
        .await
        .unwrap();
    assert_eq!(gateway.get_job(&job.id).await.cluster, "west");

    let request = pb::ListPolicyRevisionsRequest {
        queue: "etl".into(),
        ..Default::default()
    };
    let response = gateway.policy_client().list_policy_revisions(request).await;
    let revisions = response.unwrap().into_inner().revisions;
    let history: Vec<_> = revisions
        .iter()
        .map(|policy| (policy.revision, policy.routable))
        .collect();
    assert_eq!(history, [(3, true), (2, false), (1, true)]);
}

#[tokio::test]
async fn reject_all_policy_rejects_submission() {
    let gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    set_policy(&gateway, build_policy("*", "reject-all")).await;

    let result = try_submit_task(&gateway, "alice", "").await;

    assert_code(result, Code::InvalidArgument);
}

/// A `replay_jobs` of 0 selects the default count, and a negative one disables the replay.
async fn preview_policy(
    gateway: &TestGateway,
    policy: pb::Policy,
    replay_jobs: i32,
) -> pb::PreviewPolicyResponse {
    let request = pb::PreviewPolicyRequest {
        policy: Some(policy),
        replay_jobs,
        assume: None,
    };
    let response = gateway.policy_client().preview_policy(request).await;
    response.unwrap().into_inner()
}

#[tokio::test]
async fn preview_replays_jobs_to_which_policy_would_apply() {
    let gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    set_policy(
        &gateway,
        build_weighted_policy("root.etl", &[("east", 1.0)]),
    )
    .await;
    for queue in ["etl", "etl", "etl", "etl", "default"] {
        gateway
            .submit_job(build_task_in_queue("alice", queue))
            .await;
    }
    let build_new_policy = |queue| build_weighted_policy(queue, &[("east", 1.0), ("west", 3.0)]);

    let leaf_preview = preview_policy(&gateway, build_new_policy("root.etl"), 0).await;
    let shares: Vec<_> = leaf_preview
        .shares
        .iter()
        .map(|entry| entry.share)
        .collect();
    assert_eq!(shares, [0.25, 0.75]);
    assert_eq!(leaf_preview.replayed_jobs, 4);
    assert_eq!(leaf_preview.expected_moved_jobs, 3.0);

    let wildcard_preview = preview_policy(&gateway, build_new_policy("*"), 0).await;
    assert_eq!(wildcard_preview.replayed_jobs, 1);
    let warning = &wildcard_preview.warnings[0];
    let expected_prefix = "1 of the 2 leaves that \"*\" covers have a more specific policy";
    assert!(warning.starts_with(expected_prefix), "{warning}");

    let preview_without_replay = preview_policy(&gateway, build_new_policy("root.etl"), -1).await;
    assert_eq!(preview_without_replay.shares, leaf_preview.shares);
    assert_eq!(preview_without_replay.replayed_jobs, 0);

    let unknown_queue_preview = preview_policy(&gateway, build_new_policy("root.typo"), 0).await;
    let warning = &unknown_queue_preview.warnings[0];
    assert!(warning.contains("routes nothing"), "{warning}");

    // A policy without a type previews the effective one. A cluster without capacity has a share of 0.
    let empty_cluster = pb::Cluster {
        id: "empty".into(),
        ..Default::default()
    };
    let request = pb::ReportClusterRequest {
        cluster: Some(empty_cluster),
    };
    gateway
        .cluster_client()
        .report_cluster(request)
        .await
        .unwrap();
    for (queue, expected_shares) in [("etl", [1.0, 0.0, 0.0]), ("default", [0.5, 0.5, 0.0])] {
        let preview = preview_policy(&gateway, build_policy(queue, ""), 0).await;
        let shares: Vec<_> = preview.shares.iter().map(|entry| entry.share).collect();
        assert_eq!(shares, expected_shares, "{queue}");
    }
}

#[tokio::test]
async fn shares_of_default_hash_policy_are_those_of_the_leaves_that_it_routes() {
    let queues = [
        ("root.queues", "a,b,c,d,own"),
        ("root.a.capacity", "20"),
        ("root.b.capacity", "20"),
        ("root.c.capacity", "20"),
        ("root.d.capacity", "20"),
        ("root.own.capacity", "20"),
    ];
    let gateway = start_with_two_clusters(64, &queues).await;
    set_policy(&gateway, build_policy("*", "hash")).await;
    set_policy(&gateway, build_policy("root.own", "uniform")).await;

    let mut east_count = 0.0;
    for queue in ["root.a", "root.b", "root.c", "root.d"] {
        let job = gateway
            .submit_job(build_task_in_queue("alice", queue))
            .await;
        east_count += f64::from(job.cluster == "east");
    }
    assert_eq!(east_count, 2.0);

    for queue in ["*", "root"] {
        let preview = preview_policy(&gateway, build_policy(queue, ""), -1).await;
        let shares: Vec<_> = preview.shares.iter().map(|entry| entry.share).collect();
        assert_eq!((shares, preview.leaf_count), (vec![0.5, 0.5], 4), "{queue}");
    }
}

#[tokio::test]
async fn deleted_policy_is_listed_after_a_restart_until_it_is_set_again() {
    let mut gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    for queue in ["a", "b", "c"] {
        set_policy(&gateway, build_policy(queue, "uniform")).await;
        let request = pb::DeletePolicyRequest {
            queue: queue.into(),
            ..Default::default()
        };
        gateway
            .policy_client()
            .delete_policy(request)
            .await
            .unwrap();
    }
    gateway.restart().await;
    set_policy(&gateway, build_policy("b", "uniform")).await;

    let mut request = pb::ListPoliciesRequest {
        deleted: true,
        page_size: 1,
        ..Default::default()
    };
    for expected_queue in ["c", "a"] {
        let response = gateway.policy_client().list_policies(request.clone()).await;
        let page = response.unwrap().into_inner();

        let policy = &page.policies[0];
        assert_eq!(
            (policy.queue.as_str(), policy.deleted, page.total_count),
            (expected_queue, true, 2)
        );
        request.page_token = page.next_page_token;
    }
    assert_eq!(request.page_token, "");
}
