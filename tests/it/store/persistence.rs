//! Stored data persists across a crash, and is returned unchanged by every kind of query.

use std::collections::HashMap;

use rand::{RngExt, SeedableRng, distr::Alphanumeric, rngs::StdRng};
use schedgate::pb;
use serde_json::{Value, json};

use super::fixture::{
    call_json, collect_strings, create_directory, dump_state, get_string, lease_one_job,
    list_job_ids, populate_store, report_job, set_policy, submit_job, try_call_json,
};
use crate::{
    harness::{TestGateway, build_task},
    server::client::build_task_json,
};

#[tokio::test]
async fn state_is_unchanged_after_sigkill() {
    let mut gateway = create_directory("").start().await;
    let sample = populate_store(&gateway).await;
    let expected_state = dump_state(&gateway).await;

    gateway.restart().await;

    assert_eq!(dump_state(&gateway).await, expected_state);
    let retried_job_id = submit_job(&gateway, "ana", "etl", "request-0").await;
    assert_eq!(retried_job_id, sample.job_ids[0]);
    let retried_lease = lease_one_job(&gateway, "second").await;
    assert_eq!(retried_lease["token"], sample.running_lease["token"]);
    let result = report_job(&gateway, &sample.running_lease, "SUCCEEDED").await;
    assert_eq!(result["state"], "JOB_STATE_SUCCEEDED");
}

async fn list_ids_in_pages_of_two(gateway: &TestGateway, mut request: Value) -> Vec<String> {
    request["pageSize"] = 2.into();
    let mut job_ids = Vec::new();
    loop {
        let mut page = call_json(gateway, "JobService/ListJobs", request.clone()).await;
        job_ids.extend(collect_strings(&page["jobs"], "/id"));
        request["pageToken"] = page["nextPageToken"].take();
        if request["pageToken"].is_null() {
            return job_ids;
        }
    }
}

#[tokio::test]
async fn list_jobs_applies_each_filter_and_returns_newest_first() {
    let gateway = create_directory("").start().await;
    let job_ids = populate_store(&gateway).await.job_ids;

    for (filter, expected_indexes) in [
        (json!({}), vec![4, 3, 2, 1, 0]),
        (json!({ "queue": "root" }), vec![4, 3, 2, 1, 0]),
        (json!({ "queue": "web" }), vec![3, 1]),
        (json!({ "queue": "root.e" }), vec![]),
        (json!({ "user": "zoë" }), vec![3]),
        (json!({ "user": "ANA" }), vec![]),
        (json!({ "user": "' OR ''='" }), vec![]),
        (json!({ "cluster": "east", "user": "ana" }), vec![2, 0]),
        (
            json!({ "states": ["JOB_STATE_ASSIGNED", "JOB_STATE_RUNNING"] }),
            vec![3, 2, 1],
        ),
        (
            json!({ "states": ["JOB_STATE_QUEUED", "JOB_STATE_SUCCEEDED"], "queue": "etl" }),
            vec![4, 0],
        ),
        (json!({ "labels": { "team": "ana" } }), vec![4, 2, 0]),
        (
            json!({ "labels": { "team": "ana", "run": "request-2" } }),
            vec![2],
        ),
        (json!({ "submittedBefore": "2020-01-01T00:00:00Z" }), vec![]),
        (
            json!({ "submittedAfter": "2020-01-01T00:00:00Z", "user": "bo" }),
            vec![1],
        ),
    ] {
        let expected_ids: Vec<_> = expected_indexes
            .into_iter()
            .map(|index| job_ids[index].clone())
            .collect();
        let listed_ids = list_ids_in_pages_of_two(&gateway, filter.clone()).await;
        assert_eq!(listed_ids, expected_ids, "{filter}");
    }
}

#[tokio::test]
async fn indexed_text_is_stored_up_to_its_maximum_length() {
    let gateway = create_directory("").start().await;
    let mut rng = StdRng::seed_from_u64(1);
    // Random text, because PostgreSQL compresses an index entry before it checks the entry's size.
    let mut generate_text = |length| {
        (0..length)
            .map(|_| char::from(rng.sample(Alphanumeric)))
            .collect::<String>()
    };

    let mut job = build_task_json(&generate_text(256), "etl");
    let label_name = generate_text(256);
    job["labels"] = json!({
        &label_name: generate_text(2048),
        "special": "tab\there \\ \"$1\" {,} NULL 🙂",
        "empty": "",
    });
    let request = json!({ "job": job, "requestId": generate_text(256) });
    let response = call_json(&gateway, "JobService/SubmitJob", request).await;
    let listed_ids = list_job_ids(&gateway, json!({ "labels": job["labels"] })).await;
    assert_eq!(listed_ids, [get_string(&response["job"]["id"])]);

    let queue = generate_text(2048);
    assert_eq!(set_policy(&gateway, &queue, "hash").await["queue"], queue);

    for invalid_value in [generate_text(2049), "a\0b".into()] {
        job["labels"][&label_name] = invalid_value.into();
        let result = try_call_json(&gateway, "JobService/SubmitJob", json!({ "job": job })).await;
        assert_eq!(result.unwrap_err(), "invalid_argument");
    }

    let request = json!({ "policy": { "queue": generate_text(2049), "type": "hash" } });
    let result = try_call_json(&gateway, "PolicyService/SetPolicy", request).await;
    assert_eq!(result.unwrap_err(), "invalid_argument");

    let request = json!({ "queue": "a\0b" });
    let result = try_call_json(&gateway, "PolicyService/RollbackPolicy", request).await;
    let code = result.unwrap_err();
    assert!(
        ["not_found", "invalid_argument"].contains(&code.as_str()),
        "{code}"
    );
}

/// Submits one job for each number, with the request id `r{number}`. Returns the job ids.
async fn submit_numbered_jobs(
    gateway: &TestGateway,
    numbers: impl Iterator<Item = usize>,
) -> Vec<String> {
    let requests: Vec<_> = numbers
        .map(|number| {
            let user = format!("user{}", number % 7);
            json!({ "job": build_task_json(&user, "etl"), "requestId": format!("r{number}") })
        })
        .collect();
    let response = call_json(
        gateway,
        "JobService/SubmitJobs",
        json!({ "requests": requests }),
    )
    .await;
    collect_strings(&response["results"], "/job/id")
}

#[tokio::test]
async fn batch_submission_matches_each_job_to_its_request_id() {
    let gateway = create_directory("").start().await;

    let even_ids = submit_numbered_jobs(&gateway, (0..200).step_by(2)).await;
    let mut all_ids = submit_numbered_jobs(&gateway, (0..200).rev()).await;
    all_ids.reverse();
    let retried_ids: Vec<_> = all_ids.iter().step_by(2).cloned().collect();
    assert_eq!(retried_ids, even_ids);

    let request = json!({ "filter": { "queue": "etl" } });
    let response = call_json(&gateway, "JobService/CancelJobs", request).await;
    assert_eq!(response["ids"].as_array().unwrap().len(), 200);

    let request = json!({ "states": ["JOB_STATE_CANCELLED"], "pageSize": 1000 });
    let response = call_json(&gateway, "JobService/ListJobs", request).await;
    let listed_ids = collect_strings(&response["jobs"], "/id");
    let request_ids = collect_strings(&response["jobs"], "/requestId");
    let request_id_by_job: HashMap<_, _> = listed_ids.into_iter().zip(request_ids).collect();
    for (number, job_id) in all_ids.iter().enumerate() {
        assert_eq!(request_id_by_job[job_id], format!("r{number}"));
    }
}

#[tokio::test]
async fn page_of_large_jobs_is_truncated_and_the_next_page_continues() {
    let gateway = create_directory("").start().await;
    let launch = pb::TaskLaunch {
        command: vec!["x".repeat(100_000); 9],
        ..Default::default()
    };
    let job = pb::JobDefinition {
        queue: "etl".into(),
        launch: Some(pb::job_definition::Launch::Task(launch)),
        ..build_task("ana", "memory=1g,vcores=1")
    };
    for _ in 0..5 {
        gateway.submit_job(job.clone()).await;
    }

    let list_page = async |page_token| {
        let request = pb::ListJobsRequest {
            page_token,
            ..Default::default()
        };
        let response = gateway.job_client().list_jobs(request).await;
        response.unwrap().into_inner()
    };
    let first_page = list_page(String::new()).await;
    let second_page = list_page(first_page.next_page_token).await;

    assert_eq!(first_page.jobs.len(), 3);
    assert_eq!(second_page.jobs.len(), 2);
}
