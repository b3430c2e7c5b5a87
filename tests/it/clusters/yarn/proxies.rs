//! A ResourceManager behind Knox, or behind a filter that forbids writes.

use schedgate::pb::{self, JobState};

use super::fixture::{YarnFixture, build_shell_job};
use crate::{
    fakes::resource_manager::{FakeResourceManager, HaState, KNOX_PATH},
    harness::{GatewayDirectory, TestGateway, calls, wait_until},
};

/// A gateway with a cluster's credentials must authenticate its callers.
const AUTH_SETTINGS: &str = "[auth]\ntrusted_proxy = { addresses = ['127.0.0.1'] }\n";

async fn wait_until_dispatch_is_forbidden(fixture: &YarnFixture) -> pb::Cluster {
    let poll = async || {
        let cluster = calls::get_cluster(&fixture.gateway, "east").await;
        (!cluster.message.is_empty() && cluster.jobs == 0).then_some(cluster)
    };
    wait_until("the cluster to have a message and no job", poll).await
}

#[tokio::test]
async fn job_is_pending_while_the_cluster_forbids_post() {
    for status in [404, 405, 415, 501] {
        let fixture = YarnFixture::start().await;
        let east = fixture.east();
        east.with_state(|state| state.proxy.write_status = Some(status));

        let job_id = fixture.submit_job(build_shell_job()).await;
        let cluster = wait_until_dispatch_is_forbidden(&fixture).await;
        east.wait_for_complete_poll().await;

        let expected_cause = format!("forbids POST ({status}");
        assert!(cluster.message.contains(&expected_cause), "{cluster:?}");
        let job = fixture.gateway.get_job(&job_id).await;
        assert_eq!(job.state(), JobState::Queued, "{job:?}");
        let messages = fixture.get_event_messages(&job_id).await;
        assert!(messages.contains(&expected_cause), "{messages}");

        east.with_state(|state| state.proxy.write_status = None);
        fixture.assert_jobs_succeed_once(&[job_id]).await;
        assert_eq!(
            calls::get_cluster(&fixture.gateway, "east").await.message,
            ""
        );
    }
}

#[tokio::test]
async fn cluster_that_forbids_post_still_admits_submitter_jobs() {
    let builder = YarnFixture::builder().with_setup(|state| state.proxy.write_status = Some(405));
    let fixture = builder.start().await;
    let job_id = fixture.submit_job(build_shell_job()).await;
    wait_until_dispatch_is_forbidden(&fixture).await;

    let (_, lease) = fixture
        .lease_submitter_job(pb::SubmitterLaunch::default())
        .await;

    assert_eq!(lease.job.unwrap().cluster, "east");
    assert_eq!(
        fixture.gateway.cancel_job(&job_id).await.state(),
        JobState::Cancelled
    );
}

#[tokio::test]
async fn forbidden_kill_is_reported_in_the_job() {
    let fixture = YarnFixture::start().await;
    let job = fixture.start_shell_job().await;
    fixture
        .east()
        .with_state(|state| state.proxy.write_status = Some(405));

    fixture.gateway.cancel_job(&job.id).await;

    fixture
        .wait_for_job(&job.id, |job| job.diagnostics.contains("forbids PUT (405"))
        .await;
}

#[tokio::test]
async fn job_runs_as_its_user_through_knox() {
    let builder = YarnFixture::builder().with_setup(|state| state.proxy.is_knox = true);
    let fixture = builder.start().await;

    let job = fixture.start_shell_job().await;

    let expected_path = format!("/gateway/default/yarn/cluster/app/{}", job.external_id);
    assert!(job.link.ends_with(&expected_path), "{job:?}");
    let app = fixture
        .east()
        .with_state(|state| state.find_app(&job.external_id).cloned());
    assert_eq!(app.unwrap().user, "alice");
    fixture.gateway.cancel_job(&job.id).await;
    fixture.wait_for_state(&job.id, JobState::Cancelled).await;
}

/// Starts Knox, and a gateway whose setting `key` names the file `credential`, which contains `content`.
async fn start_with_credential(key: &str, content: &str) -> (FakeResourceManager, TestGateway) {
    let knox = FakeResourceManager::start(&[HaState::Active]).await;
    knox.with_state(|state| state.proxy.is_knox = true);
    let settings = format!(
        "{AUTH_SETTINGS}[[clusters]]\nid = 'east'\nkind = 'yarn'\nurls = ['{}{KNOX_PATH}']\n\
         poll_interval = '40ms'\n{key} = 'credential'\n",
        knox.urls[0]
    );

    let directory = GatewayDirectory::new(&settings).with_file("credential", content);
    (knox, directory.start().await)
}

#[tokio::test]
async fn credential_is_sent_reloaded_and_never_logged() {
    for (key, old_content, new_content, expected_header) in [
        (
            "basic_auth_file",
            "gate:marker-1",
            "gate:marker-2\n",
            "Basic Z2F0ZTptYXJrZXItMg==",
        ),
        (
            "bearer_token_file",
            "marker-1",
            "marker-2\r\n",
            "Bearer marker-2",
        ),
    ] {
        let (knox, gateway) = start_with_credential(key, old_content).await;

        knox.with_state(|state| state.proxy.required_authorization = Some(expected_header));
        gateway.wait_for_log("cannot poll the cluster").await;
        gateway
            .wait_for_log("401 Unauthorized: the credential was rejected")
            .await;
        std::fs::write(gateway.get_path("credential"), new_content).unwrap();
        gateway.wait_for_log("the cluster is reachable again").await;

        knox.with_state(|state| state.proxy.error_status = Some(500));
        gateway.wait_for_log("[redacted]").await;
        let log = gateway.get_log();
        assert!(!log.contains("marker-") && !log.contains("Z2F0ZT"), "{log}");
    }
}

#[tokio::test]
async fn credential_does_not_follow_a_redirect() {
    let other_origin = FakeResourceManager::start(&[HaState::Active]).await;
    let (knox, gateway) = start_with_credential("bearer_token_file", "token").await;

    let url = format!("{}/ws/v1/cluster/info", other_origin.urls[0]);
    knox.with_state(|state| state.proxy.redirect_url = Some(url));

    gateway.wait_for_log("redirects are not followed").await;
    assert!(other_origin.with_state(|state| state.requests.is_empty()));
}

#[test]
fn malformed_credential_is_a_startup_error() {
    let oversized = "marker".repeat(3000);
    for (content, expected_cause) in [
        ("marker", "USER:PASSWORD"),
        ("gate:marker\nmarker", "one line"),
        ("", "one line"),
        (&oversized, "exceeds 16384 bytes"),
    ] {
        let settings = format!(
            "{AUTH_SETTINGS}[[clusters]]\nid = 'east'\nkind = 'yarn'\nurls = ['http://127.0.0.1:1']\nbasic_auth_file = 'credential'"
        );
        let directory = GatewayDirectory::new(&settings).with_file("credential", content);

        let stderr = directory.expect_startup_error();

        assert!(stderr.contains(expected_cause), "{stderr}");
        assert!(!stderr.contains("marker"), "{stderr}");
    }
}
