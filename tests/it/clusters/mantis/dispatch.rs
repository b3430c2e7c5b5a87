//! What the Mantis driver submits, and how it handles the master's error responses.

use schedgate::pb::JobState;
use serde_json::{Value, json};

use super::fixture::{
    build_cluster_settings, build_job, build_job_with, build_scheduling_info, start_master,
    start_master_and_gateway, submit_and_wait, submit_job,
};
use crate::{
    fakes::mantis_master::{FakeMantisMaster, SubmitBehavior},
    harness::{GatewayDirectory, TestGateway, calls},
};

const SECRET: &str = "hunter2";

/// Asserts that `job` is retried while the master responds with `rejection`, and is accepted afterwards.
async fn assert_retried(
    master: &FakeMantisMaster,
    gateway: &TestGateway,
    rejection: SubmitBehavior,
    job: Value,
) {
    master.set_submit_behavior(rejection);
    master.with_state(|state| state.submissions.clear());

    let job_id = submit_job(gateway, job).await;
    master.wait_until(|state| state.submissions.len() > 1).await;

    master.set_submit_behavior(SubmitBehavior::Accept);
    gateway.wait_for_state(&job_id, JobState::Submitted).await;
}

#[tokio::test]
async fn gateway_authentication_error_is_retried_and_user_error_fails_job() {
    let (master, gateway) = start_master_and_gateway().await;
    for status in [401, 403] {
        let rejection = SubmitBehavior::Respond(status, "unknown client");
        assert_retried(&master, &gateway, rejection, build_job()).await;
    }

    master.set_submit_behavior(SubmitBehavior::Respond(403, "alice may not submit Clicks"));
    submit_and_wait(&gateway, build_job(), JobState::Failed).await;
}

#[tokio::test]
async fn forbidden_response_that_contains_user_name_by_coincidence_is_retried() {
    let (master, gateway) = start_master_and_gateway().await;
    let body = "org.apache.hadoop.security.AccessControlException: this host is not allowed";

    for user in ["hadoop", "Mantis"] {
        let job = build_job_with("user", user.into());
        assert_retried(&master, &gateway, SubmitBehavior::Respond(403, body), job).await;
    }
}

#[tokio::test]
async fn rejected_job_moves_to_another_cluster_or_fails_with_master_diagnostics() {
    let empty_master = FakeMantisMaster::start().await;
    let master = start_master().await;
    let settings = build_cluster_settings("empty", &[&empty_master])
        + &build_cluster_settings("streams", &[&master]);
    let gateway = TestGateway::start(&settings).await;
    tokio::join!(empty_master.wait_for_polls(1), master.wait_for_polls(1));

    for _ in 0..6 {
        for definition in [build_job(), build_job_with("schedulingInfo", Value::Null)] {
            let job = submit_and_wait(&gateway, definition, JobState::Submitted).await;
            assert_eq!(job.cluster, "streams");
        }
    }

    for scheduling_info in [build_scheduling_info(1, 1), Value::Null] {
        let mut definition = build_job_with("name", json!("No such?"));
        definition["schedulingInfo"] = scheduling_info;

        let job = submit_and_wait(&gateway, definition, JobState::Failed).await;
        assert!(job.diagnostics.contains("No such?"), "{job:?}");
        let text = format!("{} {}", job.message, job.diagnostics);
        assert!(text.contains("the job cluster does not exist"), "{job:?}");
    }
}

#[tokio::test]
async fn job_without_stages_uses_resources_of_its_job_cluster() {
    let (master, gateway) = start_master_and_gateway().await;
    let build_job_without_stages = |version: &str| {
        let sla = json!({"durationType": "Perpetual"});
        json!({"name": "Clicks", "user": "alice", "version": version, "jobSla": sla})
    };

    for (version, expected_scheduling_info, expected_memory_mb) in [
        ("", build_scheduling_info(3, 200), 600),
        ("1", build_scheduling_info(1, 50), 50),
    ] {
        let definition = build_job_without_stages(version);
        let job = submit_and_wait(&gateway, definition, JobState::Submitted).await;

        let submission = master.with_state(|state| state.submissions.pop().unwrap());
        assert_eq!(job.charge.unwrap().memory_mb, expected_memory_mb);
        assert_eq!(submission["schedulingInfo"], expected_scheduling_info);
    }

    let job = submit_and_wait(&gateway, build_job_without_stages("huge"), JobState::Failed).await;
    assert!(
        job.diagnostics.contains("max memoryMB per worker 28000"),
        "{job:?}"
    );
    assert_eq!(master.count_submissions(), 0);
}

#[tokio::test]
async fn repeated_unique_tag_returns_existing_job_until_it_finishes() {
    let (master, gateway) = start_master_and_gateway().await;
    let sla = json!({"durationType": "Transient", "userProvidedType": "{\"unique\":\"a\"}"});
    let definition = build_job_with("jobSla", sla);

    let job_id = submit_job(&gateway, definition.clone()).await;
    assert_eq!(submit_job(&gateway, definition.clone()).await, job_id);

    gateway.wait_for_state(&job_id, JobState::Submitted).await;
    master.with_state(|state| state.set_job_state(0, "Completed"));
    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_ne!(submit_job(&gateway, definition).await, job_id);
}

#[tokio::test]
async fn rejection_that_quotes_request_is_private_and_message_retains_cause() {
    let (master, gateway) = start_master_and_gateway().await;
    let padding = "stage ".repeat(2000);
    let parameters =
        json!([{"name": "password", "value": SECRET}, {"name": "padding", "value": padding}]);
    master.with_state(|state| state.disabled_job_clusters.insert("Clicks".into()));

    let job = submit_and_wait(
        &gateway,
        build_job_with("parameters", parameters),
        JobState::Failed,
    )
    .await;

    assert_eq!(
        job.message,
        "streams rejected the job: Mantis returned 400 Bad Request: the job cluster is disabled"
    );
    assert!(job.diagnostics.contains(SECRET), "{job:?}");
    assert!(job.diagnostics.ends_with("in disabled State"), "{job:?}");
}

#[tokio::test]
async fn definite_rejection_with_status_500_fails_job_with_master_diagnostics() {
    let (master, gateway) = start_master_and_gateway().await;

    for body in [
        "Job Clicks-7 submission failed",
        "Duplicate key jdk (attempted merging values 21 and 17)",
        "Number of instance for stage 1 must be >0, not 0",
    ] {
        master.set_submit_behavior(SubmitBehavior::Respond(500, body));

        let job = submit_and_wait(&gateway, build_job(), JobState::Failed).await;
        assert!(job.diagnostics.contains(body), "{job:?}");
    }
    assert_eq!(master.count_submissions(), 3);
}

#[tokio::test]
async fn autoscaler_counts_towards_quota_only_if_policy_is_enabled() {
    let (master, gateway) = start_master_and_gateway().await;

    for (is_enabled, max, expected_memory_mb) in [(false, 50, 200), (true, 2, 200 + 4096)] {
        let mut definition = build_job();
        let stage = &mut definition["schedulingInfo"]["stages"]["1"];
        stage["scalable"] = true.into();
        stage["scalingPolicy"] =
            json!({"min": 1, "max": max, "strategies": {"CPU": {}}, "enabled": is_enabled});

        let job = submit_and_wait(&gateway, definition, JobState::Submitted).await;
        master.wait_for_polls(1).await;

        let quota_usage = gateway.get_job(&job.id).await.charge.unwrap();
        assert_eq!(quota_usage.memory_mb, expected_memory_mb);
    }
}

#[tokio::test]
async fn indeterminate_response_body_is_not_logged() {
    let (master, gateway) = start_master_and_gateway().await;
    for (status, body) in [(500, "hunter2"), (201, "\"hunter2\"")] {
        master.set_submit_behavior(SubmitBehavior::Respond(status, body));

        let job_id = submit_job(&gateway, build_job()).await;

        let job =
            calls::wait_for_job(&gateway, &job_id, |job| job.diagnostics.contains(SECRET)).await;
        assert!(!job.message.contains(SECRET), "{job:?}");
        assert!(!gateway.get_log().contains(SECRET));
    }
}

#[test]
fn cluster_without_capacity_is_rejected_at_startup() {
    let settings = "[[clusters]]\nid = 'streams'\nkind = 'mantis'\nurls = ['http://127.0.0.1:0']";

    let stderr = GatewayDirectory::new(settings).expect_startup_error();

    assert!(stderr.contains("streams"), "{stderr}");
    assert!(stderr.contains("set capacity"), "{stderr}");
}
