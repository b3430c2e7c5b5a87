//! Which logs, messages and diagnostics contain the cause of a ResourceManager's error response.

use axum::http::StatusCode;
use schedgate::pb::JobState;
use tokio::net::TcpListener;

use super::fixture::{YarnFixture, build_shell_job};
use crate::{
    fakes::resource_manager::{InjectedFault::HttpError, YarnState},
    harness::{TestGateway, calls, wait_until},
};

#[tokio::test]
async fn cause_of_failed_poll_is_in_log_and_cluster_message() {
    let builder = YarnFixture::builder().with_gateway_settings("heartbeat_interval = '1s'");
    let fixture = builder.start().await;
    let expected_cause = "403 Forbidden: Exception: not allowed to impersonate";

    fixture
        .east()
        .with_state(|state| state.forbidden_user = Some("schedgate"));

    fixture.gateway.wait_for_log(expected_cause).await;
    let poll = async || {
        let cluster = calls::get_cluster(&fixture.gateway, "east").await;
        cluster.message.contains(expected_cause).then_some(())
    };
    wait_until("the cause to be in the cluster's message", poll).await;
}

/// A submission is retried only after another poll, so this blocks the next retry.
fn pause_at_fault_count<const FAULT_COUNT: usize>(state: &mut YarnState) {
    state.is_paused = state.injected_faults.len() == FAULT_COUNT;
}

fn resume_with_hook(fixture: &YarnFixture, poll_hook: Option<fn(&mut YarnState)>) {
    fixture.east().with_state(|state| {
        state.poll_hook = poll_hook;
        state.is_paused = false;
    });
}

async fn assert_retry_is_reported(fixture: &YarnFixture, job_id: &str, cause: &str) {
    let job = fixture
        .wait_for_job(job_id, |job| job.diagnostics.contains(cause))
        .await;

    assert_eq!(job.state(), JobState::Assigned);
    assert!(job.message.contains("will be retried"), "{job:?}");
    assert!(job.message.contains("500"), "{job:?}");
    assert!(!job.message.contains(cause), "{job:?}");
}

#[tokio::test]
async fn retried_submission_has_message_and_private_cause() {
    let fixture = YarnFixture::start().await;
    fixture.inject_faults(&[HttpError(500, "marker-1"), HttpError(500, "marker-2")]);

    resume_with_hook(&fixture, Some(pause_at_fault_count::<1>));
    let job_id = fixture.submit_job(build_shell_job()).await;
    assert_retry_is_reported(&fixture, &job_id, "marker-1").await;

    resume_with_hook(&fixture, Some(pause_at_fault_count::<0>));
    assert_retry_is_reported(&fixture, &job_id, "marker-2").await;

    resume_with_hook(&fixture, None);
    let job = fixture.wait_for_state(&job_id, JobState::Running).await;
    assert_eq!(job.message, "running");
    assert_eq!(job.diagnostics, "");
    fixture.assert_jobs_succeed_once(&[job_id]).await;
    assert!(!fixture.gateway.get_log().contains("marker-"));
}

#[tokio::test]
async fn body_without_error_status_is_not_logged() {
    for status in [StatusCode::OK, StatusCode::PARTIAL_CONTENT] {
        let body = r#"{"clusterInfo": "marker-list"}"#;
        let router = axum::Router::new().fallback(async move || (status, body));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        tokio::spawn(axum::serve(listener, router).into_future());
        let settings =
            format!("[[clusters]]\nid = 'east'\nkind = 'yarn'\nurls = ['http://{address}']\n");

        let gateway = TestGateway::start(&settings).await;

        gateway.wait_for_log("cannot poll the cluster").await;
        assert!(!gateway.get_log().contains("marker-"), "{status}");
    }
}
