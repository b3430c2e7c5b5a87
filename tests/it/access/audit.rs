//! The audit log: which calls it records, and with which fields.

use futures_util::future::join_all;
use schedgate::pb;
use serde_json::{Value, json};
use tonic::Code;

use super::{
    calls::{LIST_CLUSTERS, assert_denied},
    credentials::TestCredentials,
    fixture::{AccessFixture, select_fields, stop_and_parse_log, submit_json},
};
use crate::server::client::build_task_json;

#[tokio::test]
async fn writes_and_denials_are_audited_and_reads_are_not() {
    let fixture = AccessFixture::start().await;
    let AccessFixture {
        bob, administrator, ..
    } = &fixture;

    let policy_request = json!({"policy": {"queue": "root.etl", "type": "uniform"}});
    assert_denied(
        bob.call_json("PolicyService/SetPolicy", policy_request.clone())
            .await,
    );
    administrator
        .call_json("PolicyService/SetPolicy", policy_request)
        .await
        .unwrap();
    administrator
        .call_json("ClusterService/CordonCluster", json!({"id": "none"}))
        .await
        .unwrap_err();
    bob.call_json("QueueService/ListQueues", json!({}))
        .await
        .unwrap();
    assert_denied(
        bob.call_json("QueueService/PauseQueue", json!({"path": "etl"}))
            .await,
    );

    let with_unknown_token = fixture.unauthenticated.clone().with_token("sgt_unknown");
    assert_eq!(
        with_unknown_token.get_status_code(LIST_CLUSTERS).await,
        Code::Unauthenticated
    );

    let untrusted_certificate = TestCredentials::new().run_command(&["certify", "root"]);
    let with_untrusted_certificate = fixture
        .unauthenticated
        .clone()
        .with_certificate(&untrusted_certificate);
    assert_ne!(
        with_untrusted_certificate
            .get_status_code(LIST_CLUSTERS)
            .await,
        Code::Ok
    );

    let mut log = stop_and_parse_log(fixture.gateway).await;
    log.retain(|line| line["target"] == "audit");
    let expected = json!([
        ["PolicyService/SetPolicy", "bob", "denied"],
        ["PolicyService/SetPolicy", "root", "done"],
        ["ClusterService/CordonCluster", "root", "refused"],
        ["QueueService/PauseQueue", "bob", "denied"],
        ["ClusterService/ListClusters", null, "denied"],
        ["handshake", null, "denied"],
    ]);
    assert_eq!(select_fields(&log, &["rpc", "user", "outcome"]), expected);

    let detail = log[1]["detail"].as_str().unwrap();
    assert!(detail.contains("root.etl"), "{detail}");
}

#[tokio::test]
async fn denials_are_audited_when_status_code_is_not_permission_denied() {
    let fixture = AccessFixture::start().await;
    let job_id = fixture.submit_alice_task().await;

    let move_request = json!({"id": job_id, "queue": "web"});
    fixture
        .alice
        .call_json("JobService/UpdateJob", move_request)
        .await
        .unwrap_err();

    let denied_submission = json!({"job": build_task_json("", "web")});
    let batch_request = json!({"requests": [denied_submission, denied_submission]});
    fixture
        .bob
        .call_json("JobService/SubmitJobs", batch_request)
        .await
        .unwrap();

    let cancel_request = json!({"filter": {"user": "alice"}});
    fixture
        .bob
        .call_json("JobService/CancelJobs", cancel_request)
        .await
        .unwrap();

    let mut log = stop_and_parse_log(fixture.gateway).await;
    log.retain(|line| line["outcome"] == "denied");
    let expected = json!([
        ["JobService/UpdateJob", "alice", "InvalidArgument", 1],
        ["JobService/SubmitJobs", "bob", "PermissionDenied", 2],
        ["JobService/CancelJobs", "bob", "PermissionDenied", 1],
    ]);
    assert_eq!(
        select_fields(&log, &["rpc", "user", "code", "items"]),
        expected
    );
    assert!(log.iter().all(|line| line["from"].is_string()));

    let detail = log[0]["detail"].as_str().unwrap();
    assert!(detail.contains(job_id.as_str().unwrap()), "{detail}");
    assert!(detail.contains("web"), "{detail}");
}

#[tokio::test]
async fn audit_lines_of_unauthenticated_calls_are_rate_limited_and_counted() {
    const CALL_COUNT: u64 = 210;
    let fixture = AccessFixture::start().await;

    let calls = (0..CALL_COUNT).map(|_| fixture.unauthenticated.get_status_code(LIST_CLUSTERS));
    for code in join_all(calls).await {
        assert_eq!(code, Code::Unauthenticated);
    }
    assert_denied(submit_json(&fixture.bob, build_task_json("alice", "etl")).await);

    let mut log = stop_and_parse_log(fixture.gateway).await;
    let suppressed_count: u64 = log
        .iter()
        .filter_map(|line| line["left_out"].as_u64())
        .sum();
    log.retain(|line| line["outcome"] == "denied");
    let logged_count = log.iter().filter(|line| line["user"].is_null()).count() as u64;

    assert!(suppressed_count > 0);
    assert_eq!(logged_count + suppressed_count, CALL_COUNT);
    assert!(log.iter().any(|line| line["user"] == "bob"));
}

#[tokio::test]
async fn issued_and_revoked_tokens_are_audited() {
    let fixture = AccessFixture::start().await;

    fixture
        .credentials
        .run_command(&["revoke", "--user", "portal"]);
    fixture
        .credentials
        .run_command(&["issue", "dana", "--administrator"]);
    fixture.gateway.wait_for_log("dana").await;

    let mut log = stop_and_parse_log(fixture.gateway).await;
    log.retain(|line| line["target"] == "audit" && line["token"].is_string());
    assert_eq!(
        select_fields(&log, &["change", "user", "administrator", "service"]),
        json!([
            ["removed", "portal", false, true],
            ["added", "dana", true, false]
        ])
    );

    let added_token_id = log[1]["token"].as_str().unwrap();
    assert!(
        fixture
            .credentials
            .read_file("tokens.toml")
            .contains(added_token_id)
    );
}

#[tokio::test]
async fn concurrent_updates_are_each_audited_with_their_own_change() {
    let fixture = AccessFixture::start().await;
    let job_id = fixture.submit_alice_task().await;
    let priorities = 1..=100;

    // The calls use one connection, so that several of them share a commit.
    let updates = priorities.clone().map(async |priority| {
        let request = pb::UpdateJobRequest {
            id: job_id.as_str().unwrap().into(),
            priority: Some(priority),
            ..Default::default()
        };
        let path = "/schedgate.v1.JobService/UpdateJob";
        fixture
            .administrator
            .call_unary::<()>(path, request)
            .await
            .unwrap();
    });
    join_all(updates).await;

    let log = Value::from(stop_and_parse_log(fixture.gateway).await).to_string();
    for priority in priorities {
        let line_count = log.matches(&format!(" to {priority}\"")).count();
        assert_eq!(line_count, 1, "audit lines for priority {priority}");
    }
}
