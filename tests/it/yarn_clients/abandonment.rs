//! A pending application that needs its client is cancelled when its owner stops polling.

use std::time::{Duration, Instant};

use schedgate::{pb::JobState, testing::hadoop::pb};

use super::fixture::{
    build_context, build_fixture, get_job_id, get_report, pause_root_queue, submit_context,
};
use crate::harness::{HADOOP_RPC_SETTINGS, wait_until};

const ABANDONED_AFTER: Duration = Duration::from_secs(3);

fn build_spark_context(master_class: &str) -> pb::ApplicationSubmissionContext {
    let mut context = build_context("shell");
    let spec = context.am_container_spec.get_or_insert_default();
    spec.command = vec![
        "java".into(),
        format!("org.apache.spark.deploy.yarn.{master_class}"),
    ];
    context
}

#[tokio::test]
async fn only_client_mode_application_that_its_owner_stops_polling_is_cancelled() {
    let settings = format!("abandoned_after = '{ABANDONED_AFTER:?}'\n{HADOOP_RPC_SETTINGS}");
    let fixture = build_fixture()
        .with_gateway_settings(settings.leak())
        .start()
        .await;
    pause_root_queue(&fixture.gateway).await;
    let mut alice = fixture.gateway.connect_hadoop("alice").await;
    let mut bob = fixture.gateway.connect_hadoop("bob").await;

    // The abandoned application is the last, so the others would be cancelled no later.
    let detached_id = submit_context(&mut alice, build_spark_context("ApplicationMaster")).await;
    let mut poll_start_time = Instant::now();
    let polled_id = submit_context(&mut alice, build_spark_context("ExecutorLauncher")).await;
    let abandoned_id = submit_context(&mut alice, build_spark_context("ExecutorLauncher")).await;

    let mut max_poll_interval = Duration::ZERO;
    let polled_state = wait_until("the abandoned application to be killed", async || {
        let abandoned_state = get_report(&mut bob, abandoned_id).await.state();
        let previous_start_time = std::mem::replace(&mut poll_start_time, Instant::now());
        let polled_state = get_report(&mut alice, polled_id).await.state();
        max_poll_interval = max_poll_interval.max(previous_start_time.elapsed());

        (abandoned_state == pb::ApplicationState::Killed).then_some(polled_state)
    })
    .await;

    // On an overloaded machine, this test can itself stop polling for the timeout.
    if max_poll_interval < ABANDONED_AFTER / 2 {
        assert_eq!(polled_state, pb::ApplicationState::Accepted);
    }
    let detached_state = get_report(&mut alice, detached_id).await.state();
    assert_eq!(detached_state, pb::ApplicationState::Accepted);
    let job = fixture
        .gateway
        .get_job(&get_job_id(&mut alice, abandoned_id).await)
        .await;
    assert_eq!(job.state(), JobState::Cancelled);
    assert!(job.message.contains("needs its client"), "{job:?}");
}
