//! The REST calls with which Airflow tracks and kills an application.

use reqwest::Method;
use schedgate::pb::JobState;
use serde_json::json;

use super::fixture::*;
use crate::clusters::yarn::fixture::YarnFixture;

#[tokio::test]
async fn pending_application_is_tracked_and_killed() {
    let fixture = start_fixture().await;
    let gateway = &fixture.gateway;
    pause_root_queue(gateway).await;
    let id = submit_application(&mut gateway.connect_hadoop("alice").await, "airflow").await;

    let (status, body) = send_request(build_rest_read(gateway, id)).await;
    let app = &body["app"];
    assert_eq!(status, 200, "{body}");
    assert_eq!(
        [&app["state"], &app["finalStatus"]],
        ["ACCEPTED", "UNDEFINED"]
    );
    assert!(app["diagnostics"].as_str().unwrap().contains("maintenance"));

    let response = send_request(build_rest_kill(gateway, id)).await;
    assert_eq!(response, (200, json!({ "state": "KILLED" })));
    let (_, body) = send_request(build_rest_read(gateway, id)).await;
    assert_eq!(body["app"]["finalStatus"], "KILLED");
    gateway.wait_for_log("JobService/CancelJob").await;
}

#[tokio::test]
async fn application_on_a_cluster_without_rpc_is_tracked_to_its_end() {
    let fixture = YarnFixture::start().await;
    let job = fixture.start_shell_job().await;
    let read = || build_rest_read(&fixture.gateway, job.external_id.parse().unwrap());

    assert_eq!(send_request(read()).await.1["app"]["state"], "RUNNING");
    fixture.east().with_state(|state| state.exit_all_commands());
    fixture.wait_for_state(&job.id, JobState::Succeeded).await;

    let app = &send_request(read()).await.1["app"];
    assert_eq!(
        [&app["state"], &app["finalStatus"]],
        ["FINISHED", "SUCCEEDED"]
    );
}

#[tokio::test]
async fn invalid_request_changes_nothing() {
    let fixture = YarnFixture::start().await;
    let gateway = &fixture.gateway;
    let job = fixture.start_shell_job().await;
    let id = job.external_id.parse().unwrap();
    let state_path = format!("/ws/v1/cluster/apps/{id}/state");
    let kill = || build_rest_kill(gateway, id);
    let read_path = |path| build_http_request(gateway, Method::GET, path);

    for (case, request, expected_status) in [
        ("unknown id", build_rest_kill(gateway, DIRECT_ID), 404),
        (
            "malformed id",
            read_path("/ws/v1/cluster/apps/job_1_1"),
            400,
        ),
        (
            "id that is not UTF-8",
            read_path("/ws/v1/cluster/apps/%ff"),
            400,
        ),
        (
            "other state",
            kill().json(&json!({ "state": "RUNNING" })),
            400,
        ),
        ("malformed body", kill().body("KILLED"), 400),
        ("large body", kill().body(" ".repeat(5000)), 400),
        (
            "other site",
            kill().header("origin", "http://example.com"),
            403,
        ),
        (
            "POST",
            build_http_request(gateway, Method::POST, &state_path),
            405,
        ),
    ] {
        let response = request.send().await.unwrap();
        assert_eq!(response.status(), expected_status, "{case}");
    }

    let job = gateway.get_job(&job.id).await;
    assert!(job.state() == JobState::Running && !job.stopping, "{job:?}");
}
