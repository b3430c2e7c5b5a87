//! The machine-readable details of `NOT_FOUND`.

use std::fmt::Debug;

use schedgate::pb;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::support::{build_policy, get_policy, set_policy, start_with_capacity};

const QUEUE: &str = "root.default";

#[track_caller]
fn assert_not_found<T: Debug>(result: Result<T, Status>, expected_kind: &str) {
    let status = result.unwrap_err();
    assert_eq!(status.code(), Code::NotFound, "{status}");

    let metadata = status.get_details_error_info().unwrap().metadata;
    assert_eq!(metadata["kind"], expected_kind);
}

#[tokio::test]
async fn not_found_kind_is_one_noun() {
    let gateway = start_with_capacity(1).await;
    assert_not_found(get_policy(&gateway, QUEUE).await, "policy");

    let roll_back_policy = async || {
        let request = pb::RollbackPolicyRequest {
            queue: QUEUE.into(),
            revision: 7,
            ..Default::default()
        };
        gateway.policy_client().rollback_policy(request).await
    };
    assert_not_found(roll_back_policy().await, "policy");
    set_policy(&gateway, build_policy(QUEUE, "uniform")).await;
    assert_not_found(roll_back_policy().await, "revision");

    let request = pb::GetUserLimitRequest {
        queue: QUEUE.into(),
        user: "alice".into(),
        partition: "gpu".into(),
        assume: None,
    };
    let result = gateway.queue_client().get_user_limit(request).await;
    assert_not_found(result, "partition");
}
