//! For each RPC, the requests that could disclose a job's private text. Entry point: [`call_method`].

use prost_reflect::MethodDescriptor;
use schedgate::pb;
use serde_json::{Value, json};

use crate::{harness::with_timeout, server::client::Client};

/// Calls `Service/Method` with JSON, and asserts that the call succeeds.
pub async fn call_json(client: &Client, method: &str, request: Value) -> Value {
    let path = format!("/schedgate.v1.{method}");
    let (status, response) = client.post_json(&path, request.to_string()).await;
    assert_eq!(status, 200, "{method}: {response}");
    response
}

pub fn build_submit_request(cluster_id: &str, launch_kind: &str, launch: Value) -> Value {
    let mut job = json!({
        "name": "load",
        "user": "alice",
        "cluster": cluster_id,
        "stages": [{"instances": 1, "resourcesText": "memory=1g,vcores=1"}],
        "maxRuntime": "600s",
    });
    job[launch_kind] = launch;
    json!({"job": job})
}

/// Returns every job event so far, as text.
pub async fn read_events(client: &Client) -> String {
    let list_path = "/schedgate.v1.JobService/ListJobs";
    let job_list: pb::ListJobsResponse = client.call_unary(list_path, ()).await.unwrap();

    let watch_path = "/schedgate.v1.JobService/WatchJobs";
    let request = pb::WatchJobsRequest {
        cursor: Some(0),
        ..Default::default()
    };
    let mut stream = client.open_stream(watch_path, request).await.unwrap();

    let mut events = Vec::new();
    loop {
        let message = with_timeout("a job event", stream.message()).await;
        let response: pb::WatchJobsResponse = message.unwrap().unwrap();
        events.extend(response.events);
        if response.cursor >= job_list.cursor {
            return format!("{events:?}");
        }
    }
}

/// Calls `method` for each of `job_ids`, and returns the responses and errors as text.
pub async fn call_method(client: &Client, method: &MethodDescriptor, job_ids: &[&str]) -> String {
    let name = method.name();
    let path = format!("/{}/{name}", method.parent_service().full_name());
    if name == "WatchJobs" {
        return read_events(client).await;
    }
    if name == "WatchPolicies" {
        let response: pb::WatchPoliciesResponse = client.call_unary(&path, ()).await.unwrap();
        return format!("{response:?}");
    }

    let mut requests = Vec::new();
    for job_id in job_ids {
        requests.extend(build_requests(name, job_id));
    }
    requests.sort_by_key(Value::to_string);
    requests.dedup();

    let mut responses = Vec::new();
    for request in requests {
        let (_, response) = client.post_json(&path, request.to_string()).await;
        // An invalid request would not reach the code that could disclose private text.
        assert_ne!(
            response["code"], "invalid_argument",
            "{name} {request}: {response}"
        );
        responses.push(response);
    }
    Value::from(responses).to_string()
}

/// Returns the requests with which `method` could disclose private text of the job `job_id`.
fn build_requests(method: &str, job_id: &str) -> Vec<Value> {
    let submission = build_submit_request("agents", "task", json!({"command": ["true"]}));
    let request = match method {
        "GetJob" | "GetJobOutput" | "ExplainJob" | "CancelJob" => json!({"id": job_id}),
        "GetCaller" => json!({"jobId": job_id}),
        "WaitJob" => json!({"id": job_id, "timeout": "0s"}),
        "CountJobs" => json!({"filter": {"user": "alice"}}),
        "UpdateJob" => json!({"id": job_id, "queue": "default"}),
        "CancelJobs" => json!({"filter": {"user": "alice"}, "validateOnly": true}),
        "LeaseJobs" => {
            return vec![
                json!({"jobId": job_id, "requestId": "shared"}),
                json!({"cluster": "agents", "requestId": "RUNNING"}),
            ];
        }
        "ReportJobs" => json!({"reports": [{"jobId": job_id, "token": "unknown"}]}),
        "ValidateJob" | "SubmitJob" => submission,
        "SubmitJobs" => json!({"requests": [submission]}),
        "GetCluster" | "CordonCluster" | "UncordonCluster" | "RemoveCluster" => {
            return ["agents", "yarn", "mantis"]
                .map(|id| json!({"id": id}))
                .into();
        }
        "GetQueue" | "PauseQueue" | "ResumeQueue" => json!({"path": "root.default"}),
        "UpdateQueues" | "ListQueueRevisions" | "RollbackQueues" | "ExportQueues" => json!({}),
        "GetLoadSummary" | "CountPendingReasons" => json!({}),
        "GetUserLimit" => json!({"queue": "root.default", "user": "alice"}),
        "ListUserLimits"
        | "ListUsage"
        | "GetPolicy"
        | "ListPolicyRevisions"
        | "DeletePolicy"
        | "RollbackPolicy" => json!({"queue": "root.default"}),
        "PreviewPolicy" | "SetPolicy" => {
            json!({"policy": {"queue": "root.default", "type": "uniform"}})
        }
        "ListJobs" | "ReportObservations" | "ListClusters" | "ReportCluster" | "ListQueues"
        | "ReloadQueues" | "ListPolicies" | "SetPolicies" | "GeneratePolicies" => json!({}),
        _ => panic!("add a request for {method} that could disclose another user's private text"),
    };
    vec![request]
}
