//! What is specific to dispatch by RPC. The fault tests run with both transports.

use schedgate::pb::{self, JobState, stage::Size};

use super::fixture::{Transport, YarnFixture, build_pinned_job, build_shell_job};
use crate::{
    fakes::resource_manager::{FakeResourceManager, HaState, InjectedFault, YarnState},
    harness::{GatewayDirectory, TestGateway, build_submit_request, calls, wait_until},
};

fn count_calls(state: &YarnState, user: &str, method: &str) -> usize {
    let calls = state.rpc_calls.iter();
    calls
        .filter(|call| call.user == user && call.method == method)
        .count()
}

fn format_cluster_table(id: &str, urls: &[String], rpc_addresses: &[String]) -> String {
    format!(
        "[[clusters]]\nid = {id:?}\nkind = 'yarn'\nurls = {urls:?}\nrpc_addresses = {rpc_addresses:?}\n\
         poll_interval = '40ms'\n"
    )
}

async fn wait_for_cluster_message(gateway: &TestGateway, expected_text: &str) {
    wait_until(expected_text, async || {
        let cluster = calls::get_cluster(gateway, "east").await;
        cluster.message.contains(expected_text).then_some(())
    })
    .await;
}

#[tokio::test]
async fn each_job_is_one_call_on_its_users_connection() {
    let fixture = YarnFixture::builder()
        .with_transport(Transport::Rpc)
        .with_cluster_settings("capacity = 'memory=1000g, vcores=1000'")
        .start()
        .await;

    let job_ids = calls::submit_copies(&fixture.gateway, build_shell_job(), 50).await;
    fixture.assert_jobs_succeed_once(&job_ids).await;

    fixture.east().with_state(|state| {
        assert_eq!(count_calls(state, "alice", "submitApplication"), 50);
        assert_eq!(count_calls(state, "alice", "getNewApplication"), 1);
        assert_eq!(state.count_requests("POST"), 1, "only the sentinel");
    });
}

#[tokio::test]
async fn job_with_gpu_is_routed_to_the_cluster_with_rpc() {
    let east = FakeResourceManager::start(&[HaState::Active]).await;
    let west = FakeResourceManager::start(&[HaState::Active]).await;
    let capacity = "capacity = 'memory=64g, vcores=64, gpu=64'\n";
    let settings = format_cluster_table("east", &east.urls, &east.rpc_addresses)
        + capacity
        + &format_cluster_table("west", &west.urls, &[])
        + capacity;
    let gateway = TestGateway::start(&settings).await;
    calls::wait_for_cluster_state(&gateway, "west", pb::ClusterState::Active).await;
    let mut gpu_job = build_shell_job();
    gpu_job.stages[0].size = Some(Size::ResourcesText("memory=1g, vcores=1, gpu=2".into()));

    for job_id in calls::submit_copies(&gateway, gpu_job.clone(), 10).await {
        let job = gateway.wait_for_state(&job_id, JobState::Running).await;
        assert_eq!(job.cluster, "east");
    }

    let app = east.with_state(|state| state.launched_apps[0].clone());
    assert_eq!(app.submission["gpus"], 2);
    gpu_job.cluster = "west".into();
    let status = calls::try_submit_job(&gateway, build_submit_request(gpu_job, ""))
        .await
        .unwrap_err();
    assert!(status.message().contains("no rpc_addresses"), "{status}");
}

#[tokio::test]
async fn wrong_rpc_address_receives_no_job() {
    let east = FakeResourceManager::start(&[HaState::Active]).await;
    let other = FakeResourceManager::start(&[HaState::Active]).await;
    other.with_state(|state| state.cluster_timestamp += 1);
    let other_web_address = other.urls[0].trim_start_matches("http://");

    for (rpc_address, expected_text) in [
        (other.rpc_addresses[0].as_str(), "another cluster"),
        (other_web_address, "no RPC connection to"),
    ] {
        let settings = format_cluster_table("east", &east.urls, &[rpc_address.into()]);
        let gateway = TestGateway::start(&settings).await;
        wait_for_cluster_message(&gateway, expected_text).await;

        let job_id = gateway.submit_job(build_shell_job()).await.id;
        east.wait_for_complete_poll().await;

        assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Queued);
        assert!(other.with_state(|state| state.apps.is_empty()));
    }
}

#[tokio::test]
async fn outage_of_rpc_port_fails_no_job() {
    let fixture = YarnFixture::start_with(Transport::Rpc).await;
    let east = fixture.east();
    fixture.inject_faults(&[InjectedFault::NotPersisted]);
    let mut job_ids = vec![fixture.submit_job(build_pinned_job("east")).await];
    east.wait_until(|state| state.injected_faults.is_empty())
        .await;

    east.with_state(|state| {
        state.is_rpc_down = true;
        state.restart(&[HaState::Active]);
    });
    job_ids.push(fixture.submit_job(build_pinned_job("east")).await);
    wait_for_cluster_message(&fixture.gateway, "rpc_addresses has no usable").await;
    east.wait_for_polls(20).await;
    east.with_state(|state| state.is_rpc_down = false);

    fixture.assert_jobs_succeed_once(&job_ids).await;
}

#[tokio::test]
async fn user_who_cannot_be_impersonated_fails_only_their_own_jobs() {
    let fixture = YarnFixture::start_with(Transport::Rpc).await;
    let first_job_id = fixture.start_shell_job().await.id;
    let east = fixture.east();
    east.with_state(|state| state.forbidden_user = Some("carol"));
    let forbidden_job = pb::JobDefinition {
        user: "carol".into(),
        ..build_shell_job()
    };

    let job_id = fixture.submit_job(forbidden_job).await;
    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;

    assert!(job.diagnostics.contains("impersonate carol"), "{job:?}");
    let job_ids = [first_job_id, fixture.start_shell_job().await.id];
    fixture.assert_jobs_succeed_once(&job_ids).await;
}

#[tokio::test]
async fn exception_before_the_call_is_queued_requeues_the_job() {
    for class_name in ["StandbyException", "RetriableException"] {
        let fixture = YarnFixture::start_with(Transport::Rpc).await;
        let east = fixture.east();
        let exception = Err((format!("org.apache.hadoop.ipc.{class_name}"), String::new()));
        east.with_state(|state| {
            state.rpc_responses = [("submitApplication".into(), exception)].into();
        });

        let job_id = fixture.submit_job(build_shell_job()).await;
        east.wait_until(|state| count_calls(state, "alice", "submitApplication") > 1)
            .await;
        east.with_state(|state| state.rpc_responses.clear());

        let messages = fixture.get_event_messages(&job_id).await;
        assert!(messages.contains("requeued from east"), "{messages}");
        fixture.assert_jobs_succeed_once(&[job_id]).await;
    }
}

#[tokio::test]
async fn hadoop_environment_variables_have_no_effect() {
    let east = FakeResourceManager::start(&[HaState::Active]).await;
    let settings = format_cluster_table("east", &east.urls, &east.rpc_addresses);
    let directory = GatewayDirectory::new(&settings).with_file("core-site.xml", "<invalid");
    let mut gateway = directory.start().await;
    gateway.kill();

    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command
        .env("HADOOP_CONF_DIR", gateway.directory.path())
        .env(
            "HADOOP_TOKEN_FILE_LOCATION",
            gateway.get_path("core-site.xml"),
        )
        .env("HADOOP_USER_NAME", "root")
        .env("HADOOP_PROXY_USER", "root");
    gateway.restart_as(command).await;
    let job_id = gateway.submit_job(build_shell_job()).await.id;
    gateway.wait_for_state(&job_id, JobState::Running).await;

    let calls = east.with_state(|state| state.rpc_calls.clone());
    let is_expected_user = |user: &str| matches!(user, "alice" | "schedgate");
    assert!(
        calls.iter().all(|call| is_expected_user(&call.user)),
        "{calls:?}"
    );
}
