//! Storing policies: etags, revisions, batches, watches and the generator.

use std::fs;

use schedgate::pb;
use tonic::Code;
use tonic_types::StatusExt;

use super::support::{
    TWO_QUEUES, assert_code, build_policy, build_weighted_policy, get_policy, set_policy,
    start_with_two_clusters, try_set_policy,
};
use crate::harness::{TestGateway, with_timeout};

/// Builds a policy of a custom type, with 1 MiB of `params` that contain every byte value.
fn build_opaque_policy(queue: &str) -> pb::Policy {
    pb::Policy {
        params: (0..=255).cycle().take(1 << 20).collect(),
        ..build_policy(queue, "com.example.Own")
    }
}

async fn delete_policy(gateway: &TestGateway, queue: &str) {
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

/// Returns the policies of every page.
async fn list_policies(gateway: &TestGateway) -> Vec<pb::Policy> {
    let mut request = pb::ListPoliciesRequest::default();
    let mut policies = Vec::new();
    loop {
        let response = gateway.policy_client().list_policies(request.clone()).await;
        let page = response.unwrap().into_inner();
        policies.extend(page.policies);

        if page.next_page_token.is_empty() {
            return policies;
        }
        request.page_token = page.next_page_token;
    }
}

#[tokio::test]
async fn opaque_params_etags_and_deletions_persist_across_crash() {
    let mut gateway = TestGateway::start("").await;
    let mut stored_policies = Vec::new();
    for queue in ["a", "b", "c", "d", "e", "f"] {
        stored_policies.push(set_policy(&gateway, build_opaque_policy(queue)).await);
    }
    delete_policy(&gateway, "f").await;

    gateway.restart().await;

    // `assert_eq!` would print megabytes on failure.
    let policies = list_policies(&gateway).await;
    assert!(policies == stored_policies[..5]);
    assert!(policies[0].params == build_opaque_policy("a").params);

    let update = pb::Policy {
        etag: stored_policies[0].etag.clone(),
        ..build_opaque_policy("a")
    };
    assert_eq!(set_policy(&gateway, update.clone()).await.revision, 8);
    let stale_result = try_set_policy(&gateway, update).await;
    assert_code(stale_result.map(drop), Code::Aborted);
}

#[tokio::test]
async fn rollback_of_first_revision_deletes_policy_and_second_rollback_restores_it() {
    let gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    let policy = build_weighted_policy("root.etl", &[("west", 1.0)]);
    let first_revision = set_policy(&gateway, policy).await;
    let roll_back_policy = async || {
        let request = pb::RollbackPolicyRequest {
            queue: "root.etl".into(),
            ..Default::default()
        };
        gateway
            .policy_client()
            .rollback_policy(request)
            .await
            .unwrap();
    };

    roll_back_policy().await;
    assert_code(get_policy(&gateway, "root.etl").await, Code::NotFound);

    roll_back_policy().await;
    let restored_policy = get_policy(&gateway, "root.etl").await.unwrap();
    assert_eq!(restored_policy.params, first_revision.params);
}

#[tokio::test]
async fn batch_is_atomic_and_watch_resumes_after_restart() {
    let mut gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    let build_batch = |second_weight| pb::SetPoliciesRequest {
        policies: vec![
            build_weighted_policy("root.a", &[("east", 1.0)]),
            build_weighted_policy("root.b", &[("east", second_weight)]),
        ],
        ..Default::default()
    };

    let result = gateway
        .policy_client()
        .set_policies(build_batch(-1.0))
        .await;
    assert_code(result, Code::InvalidArgument);
    assert_code(get_policy(&gateway, "root.a").await, Code::NotFound);

    gateway
        .policy_client()
        .set_policies(build_batch(2.0))
        .await
        .unwrap();
    gateway.restart().await;
    let request = pb::WatchPoliciesRequest {
        after_revision: Some(1),
    };
    let response = gateway.policy_client().watch_policies(request).await;
    let mut stream = response.unwrap().into_inner();
    delete_policy(&gateway, "root.a").await;

    let mut changes = Vec::new();
    while changes.len() < 2 {
        let message = with_timeout("policy changes", stream.message()).await;
        for policy in message.unwrap().unwrap().policies {
            changes.push((policy.queue, policy.revision, policy.deleted));
        }
    }
    assert_eq!(
        changes,
        [("root.b".into(), 2, false), ("root.a".into(), 3, true)]
    );
}

#[tokio::test]
async fn response_to_large_batch_fits_default_client_message_limit() {
    let gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    let policies = ["q0", "q1", "q2", "q3", "q4"].map(build_opaque_policy);
    let request = pb::SetPoliciesRequest {
        policies: policies.into(),
        ..Default::default()
    };

    let response = gateway.policy_client().set_policies(request).await.unwrap();

    assert_eq!(response.into_inner().policies.len(), 5);
}

#[tokio::test]
async fn generator_runs_periodically_and_skips_other_policy_types() {
    let mut gateway = start_with_two_clusters(64, &TWO_QUEUES).await;
    let request = pb::GeneratePoliciesRequest::default();
    let result = gateway.policy_client().generate_policies(request).await;
    let error_info = result.unwrap_err().get_details_error_info().unwrap();
    assert_eq!(error_info.reason, "GENERATOR_OFF");
    let hash_policy = set_policy(&gateway, build_policy("root.default", "hash")).await;

    let settings_path = gateway.get_path("schedgate.toml");
    let mut settings = fs::read_to_string(&settings_path).unwrap();
    settings += "[generator]\nrule = 'uniform'\ninterval = '1s'\nblacklist = ['west']";
    fs::write(settings_path, settings).unwrap();
    gateway.restart().await;
    gateway.wait_for_log("generated policies").await;

    let generated_policy = get_policy(&gateway, "root.etl").await.unwrap();
    assert_eq!(generated_policy.author, "generator");
    assert_eq!(
        generated_policy.weights.unwrap().router,
        [("east".into(), 1.0)].into()
    );
    assert_eq!(
        get_policy(&gateway, "root.default").await.unwrap(),
        hash_policy
    );
}

#[tokio::test]
async fn policy_that_was_read_accepts_edit_of_weights_or_params() {
    let gateway = TestGateway::start("").await;
    let weights = [("east", 3.0), ("west", 1.0)];
    let original = set_policy(&gateway, build_weighted_policy("root.etl", &weights)).await;
    let get_west_weight = |policy: &pb::Policy| policy.weights.as_ref().unwrap().router["west"];

    let mut edited = get_policy(&gateway, "root.etl").await.unwrap();
    let router = &mut edited.weights.as_mut().unwrap().router;
    router.insert("west".into(), 2.0);
    let stored = set_policy(&gateway, edited.clone()).await;
    assert_eq!(get_west_weight(&stored), 2.0);

    // A repeated request must not be treated as an edit of the params, which would revert the weight.
    assert_code(
        try_set_policy(&gateway, edited.clone()).await,
        Code::Aborted,
    );
    edited.etag.clear();
    assert_code(
        try_set_policy(&gateway, edited).await,
        Code::InvalidArgument,
    );

    let with_edited_params = pb::Policy {
        params: original.params,
        ..stored
    };
    let stored = set_policy(&gateway, with_edited_params).await;
    assert_eq!(get_west_weight(&stored), 1.0);
}
