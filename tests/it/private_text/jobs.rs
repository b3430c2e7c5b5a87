//! Runs jobs that have a marker in each private string. Entry point: [`run_marked_jobs`].

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{
    fixture::{Fixture, MARKER},
    requests::{build_submit_request, call_json},
};
use crate::{
    fakes::{mantis_master::SubmitBehavior, resource_manager::InjectedFault},
    harness::wait_until,
    server::client::Client,
};

pub struct MarkedJob {
    pub id: String,
    /// The markers that the job's owner must be able to read.
    pub markers: &'static [&'static str],
}

pub async fn run_marked_jobs(fixture: &Fixture) -> Vec<MarkedJob> {
    let mut jobs = run_tasks(fixture).await;
    jobs.push(run_failing_yarn_job(fixture).await);
    jobs.extend(run_rejected_yarn_jobs(fixture).await);
    jobs.extend(run_submitter_jobs(fixture).await);
    jobs.extend(run_mantis_jobs(fixture).await);
    jobs
}

async fn run_tasks(fixture: &Fixture) -> Vec<MarkedJob> {
    let launch = json!({
        "command": ["load", "marker-argument"],
        "environment": {"marker-variable": "marker-value"},
    });
    let cases: [(&str, &[&str]); 2] = [
        (
            "RUNNING",
            &[
                "marker-argument",
                "marker-variable",
                "marker-value",
                "marker-RUNNING",
            ],
        ),
        ("FAILED", &["marker-FAILED", "marker-log"]),
    ];

    let mut jobs = Vec::new();
    for (state, markers) in cases {
        let request = build_submit_request("agents", "task", launch.clone());
        jobs.push(submit_job(fixture, request, markers).await);

        let lease_request = json!({"cluster": "agents", "requestId": state});
        let lease = lease_job(&fixture.agent, lease_request).await;
        assert!(lease.to_string().contains("marker-argument"));
        report_job(&fixture.agent, &lease, state, &format!("marker-{state}")).await;
    }
    jobs
}

async fn run_failing_yarn_job(fixture: &Fixture) -> MarkedJob {
    let local_resource =
        json!({"name": "app.jar", "url": "hdfs:///marker-url", "size": 1, "timestamp": 1});
    let launch = json!({
        "command": "load marker-command",
        "environment": {"KEY": "marker-value"},
        "localResources": [local_resource],
    });
    let markers = &[
        "marker-command",
        "marker-value",
        "marker-url",
        "marker-stderr",
    ];
    let job = submit_job(
        fixture,
        build_submit_request("yarn", "yarn", launch),
        markers,
    )
    .await;

    let resource_manager = &fixture.resource_manager;
    resource_manager
        .wait_until(|state| !state.launched_apps.is_empty())
        .await;
    resource_manager.with_state(|state| {
        let app_id = state.launched_apps[0].id.clone();
        let diagnostics = "appattempt_1_1_1 failed: marker-stderr";
        state.finish_app(&app_id, "FAILED", "FAILED", diagnostics);
    });

    wait_for_state(fixture, &job, "FAILED").await;
    job
}

async fn run_rejected_yarn_jobs(fixture: &Fixture) -> Vec<MarkedJob> {
    let cases: [(InjectedFault, &[&str]); 2] = [
        (
            InjectedFault::Rejected("marker-rejected"),
            &["marker-master", "marker-rejected"],
        ),
        (
            InjectedFault::HttpError(400, "marker-response"),
            &["marker-response"],
        ),
    ];

    let mut jobs = Vec::new();
    for (fault, markers) in cases {
        fixture
            .resource_manager
            .with_state(|state| state.injected_faults = vec![fault]);
        let request =
            build_submit_request("yarn", "yarn", json!({"masterCommand": "marker-master"}));
        let job = submit_job(fixture, request, markers).await;
        wait_for_state(fixture, &job, "FAILED").await;
        jobs.push(job);
    }
    jobs
}

async fn run_submitter_jobs(fixture: &Fixture) -> [MarkedJob; 3] {
    let portal = &fixture.portal;
    let submit_and_lease = async |markers| {
        let launch = json!({"commandDigest": "marker-digest"});
        let request = build_submit_request("yarn", "submitter", launch);
        let job = submit_job(fixture, request, markers).await;
        let lease = lease_job(portal, json!({"jobId": job.id, "requestId": "shared"})).await;
        (job, lease)
    };

    let (cancelled_job, lease) = submit_and_lease(&["marker-digest", "marker-cancelled"]).await;
    report_job(portal, &lease, "CANCELLED", "marker-cancelled").await;
    wait_for_state(fixture, &cancelled_job, "CANCELLED").await;

    let (failed_job, lease) = submit_and_lease(&["marker-application", "marker-succeeded"]).await;
    let app_id = "application_1_9000";
    let submission = json!({"application-id": app_id, "application-tags": {"tag": [lease["tag"]]}});
    fixture.resource_manager.with_state(|state| {
        state.submit_app("alice", submission);
        state.finish_app(app_id, "FINISHED", "FAILED", "marker-application");
    });
    report_job(portal, &lease, "SUCCEEDED", "marker-succeeded").await;
    wait_for_state(fixture, &failed_job, "FAILED").await;

    // This job remains leased, so another service that repeats the request id receives its lease.
    let (leased_job, lease) = submit_and_lease(&["marker-progress"]).await;
    report_job(portal, &lease, "RUNNING", "marker-progress").await;

    [cancelled_job, failed_job, leased_job]
}

async fn run_mantis_jobs(fixture: &Fixture) -> [MarkedJob; 2] {
    let build_scheduling_info = |instance_count: Value| {
        let machine = json!({"cpuCores": 1, "memoryMB": 100, "networkMbps": 10});
        let stage = json!({"numberOfInstances": instance_count, "machineDefinition": machine});
        json!({"stages": {"1": stage}})
    };
    let invalid_scheduling_info = build_scheduling_info("marker-size".into());
    let jars =
        json!([{"version": "1", "uploadedAt": 1, "schedulingInfo": invalid_scheduling_info}]);
    fixture.mantis_master.with_state(|state| {
        state.job_clusters.insert("Clicks".into(), jars);
        state.submit_behavior = SubmitBehavior::Respond(400, "rejected parameters=[marker-quoted]");
    });

    let mut definition = json!({
        "name": "Clicks",
        "user": "alice",
        "jobSla": {"durationType": "Perpetual", "userProvidedType": "marker-tag"},
        "parameters": [{"name": "password", "value": "marker-parameter"}],
    });
    let request = json!({"mantisJson": definition.to_string()});
    let unresolved_job = submit_job(fixture, request, &["marker-tag"]).await;
    wait_for_state(fixture, &unresolved_job, "FAILED").await;

    definition["schedulingInfo"] = build_scheduling_info(1.into());
    let request = json!({"mantisJson": definition.to_string()});
    let rejected_job = submit_job(fixture, request, &["marker-parameter", "marker-quoted"]).await;
    wait_for_state(fixture, &rejected_job, "FAILED").await;

    [unresolved_job, rejected_job]
}

async fn submit_job(
    fixture: &Fixture,
    request: Value,
    markers: &'static [&'static str],
) -> MarkedJob {
    let response = call_json(&fixture.portal, "JobService/SubmitJob", request).await;
    let id = response["job"]["id"].as_str().unwrap().to_owned();
    MarkedJob { id, markers }
}

async fn wait_for_state(fixture: &Fixture, job: &MarkedJob, state: &str) {
    let expected_state = format!("JOB_STATE_{state}");
    let poll = async || {
        let response = call_json(&fixture.portal, "JobService/GetJob", json!({"id": job.id})).await;
        (response["job"]["state"] == expected_state).then_some(())
    };
    wait_until(&format!("job {} to be {state}", job.id), poll).await;
}

async fn lease_job(client: &Client, mut request: Value) -> Value {
    request["wait"] = "60s".into();
    let mut response = call_json(client, "LeaseService/LeaseJobs", request).await;
    response["leases"][0].take()
}

async fn report_job(client: &Client, lease: &Value, state: &str, message: &str) {
    let report = json!({
        "jobId": lease["job"]["id"],
        "token": lease["token"],
        "state": format!("JOB_STATE_{state}"),
        "message": message,
        "output": STANDARD.encode("marker-output"),
        "logUrl": "https://logs.example/marker-log",
    });

    let response = call_json(
        client,
        "LeaseService/ReportJobs",
        json!({"reports": [report]}),
    )
    .await;

    assert!(response["results"][0]["refusal"].is_null(), "{response}");
    assert!(!response.to_string().contains(MARKER), "{response}");
}
