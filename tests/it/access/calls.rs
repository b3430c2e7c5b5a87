//! Calls that show how a gateway has authenticated a client: its user and its roles.

use schedgate::pb;
use serde_json::{Value, json};
use tonic::{Code, Status};

use crate::{
    harness::{TestGateway, build_submit_request, build_task, wait_until},
    server::client::{Client, build_report_json},
};

/// Any authenticated caller may call this method.
pub const LIST_CLUSTERS: &str = "/schedgate.v1.ClusterService/ListClusters";

/// Returns a client without TLS and without a credential.
pub fn connect_plaintext(gateway: &TestGateway) -> Client {
    Client::new(gateway.address.parse().unwrap())
}

/// Submits a task over gRPC. An empty `user` is the caller, and an empty `queue` is the default.
pub async fn submit_task(client: &Client, user: &str, queue: &str) -> Result<pb::Job, Status> {
    let definition = pb::JobDefinition {
        queue: queue.into(),
        ..build_task(user, "memory=1g,vcores=1")
    };
    let request = build_submit_request(definition, "");

    let response: pb::SubmitJobResponse = client
        .call_unary("/schedgate.v1.JobService/SubmitJob", request)
        .await?;
    Ok(response.job.unwrap())
}

/// Submits a task, and returns the user that the gateway assigns to it.
pub async fn get_authenticated_user(client: &Client) -> Result<String, Status> {
    Ok(submit_task(client, "", "").await?.user)
}

pub async fn is_administrator(client: &Client) -> bool {
    let request = json!({"id": "absent"});
    let error_code = client
        .call_json("ClusterService/CordonCluster", request)
        .await
        .unwrap_err();
    match error_code.as_str() {
        "not_found" => true,
        "permission_denied" => false,
        _ => panic!("unexpected error code {error_code}"),
    }
}

pub async fn is_agent_of(client: &Client, cluster_id: &str) -> bool {
    let result = client
        .call_json(
            "ClusterService/ReportCluster",
            build_report_json(cluster_id),
        )
        .await;
    if result.is_ok() {
        return true;
    }
    assert_denied(result);
    false
}

/// Waits until a call that requires only authentication returns `expected`.
pub async fn wait_for_code(client: &Client, expected: Code) {
    wait_until(&format!("the status code {expected:?}"), async || {
        (client.get_status_code(LIST_CLUSTERS).await == expected).then_some(())
    })
    .await;
}

#[track_caller]
pub fn assert_denied(result: Result<Value, String>) {
    assert_eq!(result, Err("permission_denied".into()));
}
