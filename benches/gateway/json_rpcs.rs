//! The benchmarks of RPCs in the JSON encoding. Entry points: [`measure_json_reads`] and [`measure_json_submission`].

use serde_json::json;

use crate::{
    h2_client::H2Client,
    load::DEFAULT_CONCURRENCY,
    suite::{Load, SHORT_LOAD, Suite},
    workload::build_request_id,
};

pub async fn measure_json_reads(suite: &mut Suite<'_>) {
    let deployment = suite.deployment();
    let workload = &deployment.workload;

    let get_user_limit = async |client: &H2Client, sequence_number: u64| {
        let queue = workload.select_queue(sequence_number);
        let user = workload.select_user(sequence_number);
        let request = format!(r#"{{"queue":"{queue}","user":"{user}"}}"#);
        client.call_json("QueueService/GetUserLimit", request).await;
        1
    };
    suite
        .measure_operation(
            "GetUserLimit as JSON",
            Load::Short(DEFAULT_CONCURRENCY),
            get_user_limit,
        )
        .await;

    let get_job = async |client: &H2Client, sequence_number: u64| {
        let id = deployment.select_job_id(sequence_number);
        let request = format!(r#"{{"id":"{id}"}}"#);
        let response = client.call_json("JobService/GetJob", request).await;
        assert!(response.contains(&id), "{response}");
        1
    };
    suite
        .measure_operation("GetJob as JSON", SHORT_LOAD, get_job)
        .await;

    let list_jobs = async |client: &H2Client, _| {
        let request = r#"{"pageSize":10}"#.into();
        let response = client.call_json("JobService/ListJobs", request).await;
        assert_eq!(response.matches(r#""id":"#).count(), 10, "{response}");
        1
    };
    suite
        .measure_operation("ListJobs, 10, as JSON", SHORT_LOAD, list_jobs)
        .await;
}

pub async fn measure_json_submission(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let submit_job = async |client: &H2Client, sequence_number: u64| {
        let request = json!({
            "requestId": build_request_id(sequence_number),
            "job": {
                "name": format!("load-{sequence_number}"),
                "user": workload.select_user(sequence_number),
                "queue": workload.select_queue(sequence_number),
                "stages": [{ "instances": 1, "resources": { "memoryMb": 1024, "vcores": 1 } }],
                "task": { "command": ["true"] },
            },
        });
        client
            .call_json("JobService/SubmitJob", request.to_string())
            .await;
        1
    };
    suite
        .measure_operation(
            "SubmitJob as JSON",
            Load::Short(DEFAULT_CONCURRENCY * 4),
            submit_job,
        )
        .await;
}
