//! The agent's drain, after a termination signal.

use nix::sys::signal::Signal;
use schedgate::pb::{ClusterState, EndReason, JobState};

use super::fixture::*;
use crate::harness::{TestGateway, calls};

#[tokio::test]
async fn running_job_finishes_and_new_job_waits_for_next_agent() {
    // Within the test's timeout, only the agent's drain report can make the cluster unreachable.
    let gateway = TestGateway::start("heartbeat_interval = '10m'").await;
    let agent = start_agent(&gateway).await;
    let running_id = submit_script(&gateway, "", BLOCK);
    gateway.wait_for_state(&running_id, JobState::Running).await;

    agent.send_signal(Signal::SIGTERM);
    calls::wait_for_cluster_state(&gateway, "local", ClusterState::Unreachable).await;
    let new_id = submit_script(&gateway, "", "true");
    release_jobs(&gateway);

    assert_eq!(agent.wait_for_exit().await.status, Some(0));
    assert_eq!(
        gateway.get_job(&running_id).await.state(),
        JobState::Succeeded
    );
    assert_eq!(gateway.get_job(&new_id).await.state(), JobState::Queued);

    let _agent = start_agent(&gateway).await;
    gateway.wait_for_state(&new_id, JobState::Succeeded).await;
}

#[tokio::test]
async fn second_signal_or_drain_timeout_stops_running_jobs() {
    for flags in ["", "--drain-timeout 0s"] {
        let gateway = TestGateway::start("").await;
        let agent = start_agent_with_flags(&gateway, flags).await;
        let job_id = submit_script(&gateway, "", &format!("echo $$ >>pids; {BLOCK}"));
        let pids = wait_for_pids(&gateway, 1).await;

        agent.send_signal(Signal::SIGTERM);
        if flags.is_empty() {
            agent.wait_for_output("draining").await;
            agent.send_signal(Signal::SIGTERM);
        }

        assert_eq!(agent.wait_for_exit().await.status, Some(0), "{flags}");
        assert_exited(&pids);
        let job = gateway.get_job(&job_id).await;
        assert_eq!(job.end_reason(), EndReason::NodeFailure, "{flags}");
    }
}

#[tokio::test]
async fn result_of_drain_during_outage_is_reported_by_next_agent() {
    let mut gateway = TestGateway::start("").await;
    let agent = start_agent_with_flags(&gateway, "--timeout 1s").await;
    let job_id = submit_script(&gateway, "", &format!("{BLOCK}; echo done"));
    gateway.wait_for_state(&job_id, JobState::Running).await;

    gateway.kill();
    agent.send_signal(Signal::SIGTERM);
    release_jobs(&gateway);
    let finished = agent.wait_for_exit().await;
    assert_eq!(finished.status, Some(1));
    assert!(finished.transcript.contains("acknowledged 1 job result"));

    gateway.restart().await;
    let _agent = start_agent(&gateway).await;
    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_eq!(read_logs(&gateway, &job_id), "done");
}
