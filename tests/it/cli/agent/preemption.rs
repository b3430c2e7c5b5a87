//! Preemption of real processes, under the agent and under `run`.

use schedgate::pb::{EndReason, JobState};

use super::fixture::*;
use crate::{
    cli::{run_cli, start_cli},
    harness::{GatewayDirectory, TestGateway, build_lease_cluster_settings, calls},
    server::client::Client,
};

const HALF_OF_CLUSTER: &str = "--resources memory=4g,vcores=1";

/// The queues `etl` and `adhoc` are each guaranteed half of the fleet, and `adhoc` is preemptible.
async fn start_gateway(settings: &str) -> TestGateway {
    let properties = [
        ("root.queues", "etl,adhoc"),
        ("root.etl.capacity", "50"),
        ("root.adhoc.capacity", "50"),
        ("root.adhoc.user-limit-factor", "2"),
        ("schedgate.root.adhoc.preemptible", "true"),
    ];
    let directory = GatewayDirectory::new(&format!("lease = '4s'\n{settings}"));
    directory.with_queues(&properties).start().await
}

async fn assert_preemption_count(gateway: &TestGateway, expected_count: u64) {
    let client = Client::new(gateway.address.parse().unwrap());
    let (_, metrics) = client.get_page("/metrics").await;

    let expected_line =
        format!(r#"schedgate_queue_preemptions_total{{queue="root.adhoc"}} {expected_count}"#);
    let is_present = metrics.lines().any(|line| line == expected_line);
    assert!(is_present, "{expected_line} is not in:\n{metrics}");
}

#[tokio::test]
async fn victim_receives_grace_period_across_restart_and_is_retried() {
    let mut gateway = start_gateway("").await;
    let _agent = start_agent_with_flags(&gateway, "--grace 10m").await;
    let flags = format!(
        "{HALF_OF_CLUSTER} -q adhoc --max-attempts 2 --retry-on preempted --retry-delay 1ms"
    );
    let script = format!(
        "[ $SCHEDGATE_ATTEMPT = 2 ] && exit; trap 'echo $SCHEDGATE_JOB_ID >>signalled' TERM; echo >>started; {BLOCK}; exit 1"
    );
    let older_id = submit_script(&gateway, &flags, &script);
    let victim_id = submit_script(&gateway, &flags, &script);
    wait_for_lines(&gateway, "started", 2).await;

    let job_id = submit_script(&gateway, &format!("{HALF_OF_CLUSTER} -q etl"), "true");
    assert_eq!(
        wait_for_lines(&gateway, "signalled", 1).await,
        [&*victim_id]
    );
    gateway.restart().await;
    assert_preemption_count(&gateway, 0).await;

    let explain = |flags: &str| run_cli(&gateway, &format!("explain {job_id} {flags}"));
    let summary = format!("It has preempted job {victim_id} of root.adhoc");
    explain("").assert_stdout_contains(&[&summary, "Reserved cluster: local", "PREEMPTS"]);
    let explanation = explain("-o json").expect_json();
    assert_eq!(explanation["victims"][0]["jobId"], victim_id);
    assert_eq!(explanation["victims"][0]["stopping"], true);
    assert!(!gateway.get_job(&older_id).await.stopping);

    release_jobs(&gateway);
    assert_eq!(
        wait_until_finished(&gateway, &job_id).await.state(),
        JobState::Succeeded
    );
    let victim = wait_until_finished(&gateway, &victim_id).await;
    assert_eq!((victim.state(), victim.attempt), (JobState::Succeeded, 2));

    let events = calls::get_job_events(&gateway, &victim_id).await;
    let cause = format!("preempted for job {job_id} of root.etl");
    assert!(
        events
            .iter()
            .any(|event| event.end_reason() == EndReason::Preempted
                && event.message.contains(&cause)),
        "{events:?}"
    );
}

#[tokio::test]
async fn run_stops_its_preempted_command_and_fails() {
    let settings = build_lease_cluster_settings("east", "memory=8g, vcores=8");
    let gateway = start_gateway(&settings).await;
    let arguments = format!(
        "run {HALF_OF_CLUSTER} -q adhoc -- sh -c 'echo started $SCHEDGATE_JOB_ID; {BLOCK}'"
    );
    let older_run = start_cli(&gateway, &arguments);
    older_run.wait_for_output("started").await;
    let newer_run = start_cli(&gateway, &arguments);
    let victim_id = newer_run.wait_for_output("started").await;

    run_cli(&gateway, &format!("run {HALF_OF_CLUSTER} -q etl -- true")).expect_success();

    let finished_run = newer_run.wait_for_exit().await;
    let transcript = &finished_run.transcript;
    assert_eq!(finished_run.status, Some(143), "{transcript}");
    assert!(transcript.contains("preempted for job"), "{transcript}");
    let victim = gateway.get_job(&victim_id).await;
    assert_eq!(
        (victim.state(), victim.end_reason()),
        (JobState::Failed, EndReason::Preempted)
    );
    assert_preemption_count(&gateway, 1).await;

    release_jobs(&gateway);
    assert_eq!(older_run.wait_for_exit().await.status, Some(0));
}
