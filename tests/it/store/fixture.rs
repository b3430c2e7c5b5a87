//! A gateway with sample data, and JSON calls to it.

use std::{
    path::{Path, PathBuf},
    process::Output,
};

use base64::{Engine, engine::general_purpose::STANDARD};
use schedgate::testing::AccessMode;
use serde_json::{Value, json};

use crate::{
    harness::{GatewayDirectory, TestGateway, build_lease_cluster_settings, run_blocking},
    server::client::{Client, build_task_json},
};

/// Returns a directory with two queues, and capacity for three jobs of [`submit_job`].
pub fn create_directory(settings: &str) -> GatewayDirectory {
    let cluster_settings = build_lease_cluster_settings("east", "memory=3g,vcores=8");
    GatewayDirectory::new(&format!("{settings}\n{cluster_settings}")).with_queues(&[
        ("root.queues", "etl,web"),
        ("root.etl.capacity", "50"),
        ("root.etl.user-limit-factor", "2"),
        ("root.web.capacity", "50"),
        ("root.web.user-limit-factor", "2"),
    ])
}

/// Returns the response, or the name of the status code.
pub async fn try_call_json(
    gateway: &TestGateway,
    rpc: &str,
    request: Value,
) -> Result<Value, String> {
    let client = Client::new(gateway.address.parse().unwrap());
    client.call_json(rpc, request).await
}

pub async fn call_json(gateway: &TestGateway, rpc: &str, request: Value) -> Value {
    try_call_json(gateway, rpc, request)
        .await
        .unwrap_or_else(|code| panic!("{rpc}: {code}\n{}", gateway.get_log()))
}

pub fn get_string(value: &Value) -> String {
    value
        .as_str()
        .unwrap_or_else(|| panic!("{value} is not a string"))
        .into()
}

/// Returns the string at the JSON `pointer` of each item of `list`. An absent list is empty.
pub fn collect_strings(list: &Value, pointer: &str) -> Vec<String> {
    let items = list.as_array().into_iter().flatten();
    items
        .map(|item| get_string(item.pointer(pointer).unwrap()))
        .collect()
}

pub async fn list_job_ids(gateway: &TestGateway, filter: Value) -> Vec<String> {
    let response = call_json(gateway, "JobService/ListJobs", filter).await;
    collect_strings(&response["jobs"], "/id")
}

/// Submits a task of 1 GiB, and returns its id.
pub async fn submit_job(
    gateway: &TestGateway,
    user: &str,
    queue: &str,
    request_id: &str,
) -> String {
    let mut job = build_task_json(user, queue);
    job["labels"] = json!({ "team": user, "run": request_id });
    let request = json!({ "job": job, "requestId": request_id });
    let response = call_json(gateway, "JobService/SubmitJob", request).await;
    get_string(&response["job"]["id"])
}

/// Returns the list of leases.
pub async fn lease_jobs(gateway: &TestGateway, request_id: &str, max_jobs: usize) -> Value {
    let request = json!({ "cluster": "east", "requestId": request_id, "maxJobs": max_jobs });
    let mut response = call_json(gateway, "LeaseService/LeaseJobs", request).await;
    response["leases"].take()
}

pub async fn lease_one_job(gateway: &TestGateway, request_id: &str) -> Value {
    lease_jobs(gateway, request_id, 1).await[0].take()
}

pub async fn report_job(gateway: &TestGateway, lease: &Value, state: &str) -> Value {
    let report = json!({
        "jobId": lease["job"]["id"],
        "token": lease["token"],
        "state": format!("JOB_STATE_{state}"),
        "output": STANDARD.encode(state),
    });
    let request = json!({ "reports": [report] });
    let mut response = call_json(gateway, "LeaseService/ReportJobs", request).await;
    response["results"][0].take()
}

pub async fn set_policy(gateway: &TestGateway, queue: &str, policy_type: &str) -> Value {
    let request = json!({ "policy": { "queue": queue, "type": policy_type } });
    let mut response = call_json(gateway, "PolicyService/SetPolicy", request).await;
    response["policy"].take()
}

pub struct SampleJobs {
    /// One succeeded job, one running, two assigned and one pending, in that order.
    pub job_ids: Vec<String>,
    pub running_lease: Value,
}

/// Writes sample jobs, policies and a queue pause.
pub async fn populate_store(gateway: &TestGateway) -> SampleJobs {
    let mut job_ids = vec![submit_job(gateway, "ana", "etl", "request-0").await];
    let finished_lease = lease_one_job(gateway, "first").await;
    report_job(gateway, &finished_lease, "SUCCEEDED").await;

    job_ids.push(submit_job(gateway, "bo", "web", "request-1").await);
    job_ids.push(submit_job(gateway, "ana", "etl", "request-2").await);
    job_ids.push(submit_job(gateway, "zoë", "web", "request-3").await);
    job_ids.push(submit_job(gateway, "ana", "etl", "request-4").await);
    let running_lease = lease_one_job(gateway, "second").await;
    report_job(gateway, &running_lease, "RUNNING").await;

    set_policy(gateway, "root.etl", "hash").await;
    set_policy(gateway, "root.etl", "uniform").await;
    set_policy(gateway, "deleted", "hash").await;
    let delete_request = json!({ "queue": "deleted" });
    call_json(gateway, "PolicyService/DeletePolicy", delete_request).await;
    let pause_request = json!({ "path": "web", "reason": "audit" });
    call_json(gateway, "QueueService/PauseQueue", pause_request).await;

    SampleJobs {
        job_ids,
        running_lease,
    }
}

/// Returns all the state that callers can read after [`populate_store`], except the fields that a restore changes.
pub async fn dump_state(gateway: &TestGateway) -> Vec<Value> {
    let mut responses = Vec::new();
    for job_id in list_job_ids(gateway, json!({})).await {
        let mut response = call_json(gateway, "JobService/GetJob", json!({ "id": job_id })).await;
        let job_fields = response["job"].as_object_mut().unwrap();
        job_fields.retain(|name, _| name != "message" && name != "awaitsConfirmation");
        if !job_fields.contains_key("endTime") {
            // `usage` increases while the job runs.
            job_fields.remove("usage");
        }
        responses.push(response);
        responses
            .push(call_json(gateway, "JobService/GetJobOutput", json!({ "id": job_id })).await);
    }

    let labelled_ids = list_job_ids(gateway, json!({ "labels": { "team": "ana" } })).await;
    responses.push(labelled_ids.into());
    let mut policy_list = call_json(gateway, "PolicyService/ListPolicies", json!({})).await;
    responses.push(policy_list["policies"].take());

    for (rpc, request) in [
        (
            "PolicyService/ListPolicyRevisions",
            json!({ "queue": "root.etl" }),
        ),
        (
            "PolicyService/ListPolicyRevisions",
            json!({ "queue": "deleted" }),
        ),
        ("JobService/CountJobs", json!({})),
        ("QueueService/GetQueue", json!({ "path": "web" })),
        ("ClusterService/ListClusters", json!({})),
    ] {
        responses.push(call_json(gateway, rpc, request).await);
    }
    responses
}

pub fn create_backup(gateway: &TestGateway) -> PathBuf {
    expect_success(gateway.directory.run_store_command("backup", "backup"));
    gateway.get_path("backup")
}

pub async fn start_from_backup(backup_path: &Path) -> TestGateway {
    let directory = create_directory("");
    expect_success(directory.run_store_command("restore", backup_path));
    directory.start().await
}

/// Returns the standard output.
#[track_caller]
pub fn expect_success(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

/// Asserts exit code 1, and that the standard error contains `expected_message`.
#[track_caller]
pub fn assert_failure(output: Output, expected_message: &str) {
    assert_eq!(output.status.code(), Some(1), "{output:?}");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        stderr.contains(expected_message),
        "{expected_message}: {stderr}"
    );
}

pub fn query_count(directory: &GatewayDirectory, sql: &str) -> i64 {
    run_blocking(|| {
        let mut connection = directory
            .open_database()
            .connect(AccessMode::ReadOnly)
            .unwrap();
        let mut count = None;
        let result = connection.query(sql, &[], &mut |row| {
            count = Some(row[0].as_int()?);
            Ok(true)
        });
        result.unwrap();
        count.unwrap()
    })
}
