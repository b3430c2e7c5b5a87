//! Limits on the size and cost of a request, and on what an error may quote from it.

use futures_util::future::join_all;
use schedgate::pb;
use serde_json::{Value, json};
use tonic::Code;

use super::support::{ONE_GIB, count_jobs};
use crate::{
    harness::{TestGateway, build_submit_request, build_task, calls},
    server::client::Client,
};

/// Calls `Service/Method` with JSON, and returns the HTTP status and the response.
async fn post_json(gateway: &TestGateway, method: &str, request: Value) -> (u16, Value) {
    let client = Client::new(gateway.address.parse().unwrap());
    client
        .post_json(&format!("/schedgate.v1.{method}"), request.to_string())
        .await
}

fn build_task_json(launch: Value) -> Value {
    let stages = json!([{ "instances": 1, "resourcesText": ONE_GIB }]);
    json!({ "name": "job", "user": "alice", "queue": "default", "stages": stages, "task": launch })
}

fn build_usage_entry(user: &str, partition_index: usize) -> Value {
    json!({ "queue": "default", "user": user, "partition": format!("p{partition_index}") })
}

/// Builds one usage entry in each of `partition_count` partitions.
fn build_usage(partition_count: usize) -> Value {
    (0..partition_count)
        .map(|index| build_usage_entry("alice", index))
        .collect()
}

/// Validates a task with what-if overrides: `usage`, `groups`, and a cluster with 65 partitions.
async fn validate_with_overrides(
    gateway: &TestGateway,
    usage: Value,
    groups: &[&str],
) -> (u16, Value) {
    let capacity = json!({ "memoryMb": 1024, "vcores": 1 });
    let build_partition = |index| json!({ "partition": format!("p{index}"), "capacity": capacity });
    let partitions: Value = (0..65).map(build_partition).collect();
    let clusters = json!([{ "id": "east", "partitions": partitions }]);

    let request = json!({
        "job": build_task_json(json!({ "command": ["true"] })),
        "assume": { "clusters": clusters, "usage": usage, "groups": groups },
    });
    post_json(gateway, "JobService/ValidateJob", request).await
}

#[tokio::test]
async fn what_if_overrides_have_size_limits() {
    let gateway = TestGateway::start("").await;
    let (status, response) =
        validate_with_overrides(&gateway, build_usage(64), &["etl"; 1024]).await;
    assert_eq!(status, 200, "{response}");

    let long_name = "a".repeat(257);
    let unknown_partition_usage = json!([build_usage_entry("alice", 99)]);
    let long_user_usage = json!([build_usage_entry(&long_name, 0)]);
    for (usage, groups, expected_text) in [
        (build_usage(65), vec![], "at most 64 partitions"),
        (
            unknown_partition_usage,
            vec![],
            "no cluster has the partition",
        ),
        (long_user_usage, vec![], "assume.usage[0].user"),
        (build_usage(1), vec!["etl"; 1025], "at most 1024"),
        (build_usage(1), vec![long_name.as_str()], "assume.groups"),
    ] {
        let (status, response) = validate_with_overrides(&gateway, usage, &groups).await;
        assert_eq!(status, 400, "{response}");
        assert!(response.to_string().contains(expected_text), "{response}");
    }
}

fn build_task_with_labels(label_count: usize) -> pb::JobDefinition {
    let mut task = build_task("alice", ONE_GIB);
    for index in 0..label_count {
        task.labels.insert(format!("label-{index}"), "x".into());
    }
    task
}

#[tokio::test]
async fn batches_above_caller_write_budget_wait_and_too_many_labels_are_rejected() {
    let gateway = TestGateway::start("").await;

    // The first batch alone exceeds the caller's budget for pending writes.
    let batches = [(100, 200), (50, 200), (1, 0)].map(|(job_count, label_count)| {
        calls::submit_copies(&gateway, build_task_with_labels(label_count), job_count)
    });
    join_all(batches).await;

    let requests = vec![build_submit_request(build_task_with_labels(200), ""); 101];
    let batch = pb::SubmitJobsRequest { requests };
    let status = gateway.job_client().submit_jobs(batch).await.unwrap_err();
    assert_eq!(status.code(), Code::InvalidArgument);
    assert!(status.message().contains("20000"), "{status}");
    assert_eq!(count_jobs(&gateway).await, 151);
}

#[tokio::test]
async fn large_invalid_mantis_json_returns_first_100_violations() {
    let gateway = TestGateway::start("").await;
    let definition = json!({ "name": "big", "user": "alice", "parameters": vec![1; 50_000] });
    let request = json!({ "mantisJson": definition.to_string() });

    let (status, response) = post_json(&gateway, "JobService/ValidateJob", request).await;

    assert_eq!(status, 200);
    assert_eq!(response["violations"].as_array().unwrap().len(), 100);
}

#[tokio::test]
async fn errors_do_not_quote_command_or_environment() {
    let gateway = TestGateway::start("").await;
    for (launch, expected_text) in [
        (json!({ "environment": "K=SEKRIT" }), "job.task.environment"),
        (
            json!({ "command": "login SEKRIT, expected SEKRIT" }),
            "job.task.command",
        ),
        (
            json!({ "environment": { "PIN": 7_654_321 } }),
            "job.task.environment.PIN",
        ),
        (
            json!({ "environment": { "A=SEKRIT": 1 } }),
            "job.task.environment.A=",
        ),
        (
            json!({ "environment": { "A=SEKRIT\n": "" } }),
            "NAME_INVALID",
        ),
        (json!({ "A=SEKRIT": "" }), "unrecognized field"),
    ] {
        let request = json!({ "job": build_task_json(launch) });

        let (status, response) = post_json(&gateway, "JobService/SubmitJob", request).await;

        let error = response.to_string();
        assert_eq!(status, 400, "{error}");
        assert!(error.contains(expected_text), "{error}");
        assert!(!error.contains("SEKRIT"), "{error}");
        assert!(!error.contains("7654321"), "{error}");
    }
}
