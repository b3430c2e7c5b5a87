//! `kill -9` of the agent and of the gateway, at each step of a job.

use std::{fs, path::Path};

use nix::{
    sys::signal::{self, Signal},
    unistd::Pid,
};
use schedgate::pb::{EndReason, JobState};

use super::fixture::*;
use crate::{
    cli::RunningCommand,
    harness::{TestGateway, calls, wait_until},
};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Step {
    Queued,
    /// The gateway has granted the lease, and the agent has not read the response.
    Leased,
    Running,
    /// The command has exited, and the gateway has not read the report.
    Exited,
    Reported,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Victim {
    Gateway,
    Agent,
    /// The gateway, the agent and its watchdog, so that only the next agent can report.
    All,
}

/// Submits a job that appends its pid to `pids` at each start, and returns its id once it has reached `step`.
async fn run_job_until(gateway: &TestGateway, agent: &RunningCommand, step: Step) -> String {
    let submit_job = || submit_script(gateway, "", &format!("echo $$ >>pids; {BLOCK}; echo done"));
    if step == Step::Queued {
        calls::cordon_cluster(gateway, "local", "").await;
        return submit_job();
    }
    if step == Step::Leased {
        // The agent opens its next long poll before it starts the jobs of the previous one.
        wait_until_finished(gateway, &submit_script(gateway, "", "true")).await;
        agent.send_signal(Signal::SIGSTOP);
        let job_id = submit_job();
        gateway.wait_for_state(&job_id, JobState::Submitted).await;
        return job_id;
    }

    let job_id = submit_job();
    wait_for_pids(gateway, 1).await;
    if step == Step::Exited {
        gateway.send_signal(Signal::SIGSTOP);
        release_jobs(gateway);
        let state_directory = gateway.get_path(STATE_DIRECTORY);
        let poll = async || has_saved_report(&state_directory).then_some(());
        wait_until("the agent to save the result", poll).await;
    } else if step == Step::Reported {
        release_jobs(gateway);
        wait_until_finished(gateway, &job_id).await;
    }
    job_id
}

fn has_saved_report(path: &Path) -> bool {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flatten()
            .any(|entry| has_saved_report(&entry.path())),
        Err(_) => path.extension() == Some("report".as_ref()),
    }
}

/// The watchdog is the agent's first child.
fn kill_watchdog(agent: &RunningCommand) {
    let agent_pid = agent.pid();
    let children = fs::read_to_string(format!("/proc/{agent_pid}/task/{agent_pid}/children"));
    let watchdog_pid = children.unwrap().split(' ').next().unwrap().parse();

    signal::kill(Pid::from_raw(watchdog_pid.unwrap()), Signal::SIGKILL).unwrap();
}

async fn check_crash(victim: Victim, step: Step) {
    let mut gateway = TestGateway::start("").await;
    let mut agent = start_agent(&gateway).await;
    let job_id = run_job_until(&gateway, &agent, step).await;

    if victim == Victim::All {
        kill_watchdog(&agent);
    }
    if victim != Victim::Gateway {
        agent.kill();
    }
    if victim == Victim::Agent {
        gateway.send_signal(Signal::SIGCONT);
    } else {
        gateway.restart().await;
    }
    if victim == Victim::Gateway {
        agent.send_signal(Signal::SIGCONT);
    } else {
        agent = start_agent(&gateway).await;
    }
    calls::uncordon_cluster(&gateway, "local").await;

    let is_interrupted = victim != Victim::Gateway && matches!(step, Step::Leased | Step::Running);
    if !is_interrupted {
        release_jobs(&gateway);
    }
    let job = wait_until_finished(&gateway, &job_id).await;
    agent.send_signal(Signal::SIGTERM);
    assert_eq!(agent.wait_for_exit().await.status, Some(0));

    let case = format!("{victim:?} killed at {step:?}: {job:?}");
    let expected_start_count = usize::from(!(is_interrupted && step == Step::Leased));
    let pids = wait_for_pids(&gateway, 0).await;
    assert_eq!(pids.len(), expected_start_count, "{case}");
    assert_exited(&pids);

    if is_interrupted {
        assert_eq!(job.end_reason(), EndReason::NodeFailure, "{case}");
    } else {
        assert_eq!(job.state(), JobState::Succeeded, "{case}");
        assert_eq!(read_logs(&gateway, &job_id), "done", "{case}");
    }
}

async fn check_crash_at_each_step(victim: Victim) {
    for step in [
        Step::Queued,
        Step::Leased,
        Step::Running,
        Step::Exited,
        Step::Reported,
    ] {
        check_crash(victim, step).await;
    }
}

#[tokio::test]
async fn job_runs_once_if_gateway_is_killed_at_any_step() {
    check_crash_at_each_step(Victim::Gateway).await;
}

#[tokio::test]
async fn job_starts_at_most_once_if_agent_is_killed_at_any_step() {
    check_crash_at_each_step(Victim::Agent).await;
}

#[tokio::test]
async fn job_starts_at_most_once_if_all_are_killed_at_any_step() {
    check_crash_at_each_step(Victim::All).await;
}

#[tokio::test]
async fn killed_agent_leaves_no_orphan_and_its_job_is_retried() {
    let gateway = TestGateway::start("").await;
    let mut agent = start_agent(&gateway).await;
    let sleep_command = "sh -c 'echo $$ >>pids; exec sleep 1000'";
    let script = format!(
        "[ $SCHEDGATE_ATTEMPT = 1 ] || exit 0; trap '' TERM; (setsid {sleep_command} &); {sleep_command} & {sleep_command}"
    );
    let job_id = submit_script(&gateway, "--instances 2 --max-attempts 2", &script);
    let pids = wait_for_pids(&gateway, 6).await;

    agent.kill();

    // No agent runs, so the watchdog has ended the first attempt.
    calls::wait_for_job(&gateway, &job_id, |job| job.attempt == 2).await;
    assert_exited(&pids);

    let _agent = start_agent(&gateway).await;
    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
}

/// Records the pids of its supervisor and of two processes, each in another process group and with no input.
const DETACHED_SCRIPT: &str = "[ $SCHEDGATE_ATTEMPT = 1 ] || exit 0; exec </dev/null; echo $PPID >>pids; \
                               setsid sh -c 'echo $$ >>pids; exec sleep 1000' & \
                               timeout 1000 sh -c 'echo $$ >>pids; exec sleep 1000'; true";

/// An orphan's new parent may not reap it, and a zombie has an empty command line.
#[track_caller]
fn assert_not_running(pids: &[Pid]) {
    for pid in pids {
        let command_line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
        assert!(command_line.is_empty(), "process {pid} is running");
    }
}

#[tokio::test]
async fn job_is_killed_with_its_supervisor() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;
    let job_id = submit_script(&gateway, "", DETACHED_SCRIPT);
    let pids = wait_for_pids(&gateway, 3).await;
    gateway.wait_for_state(&job_id, JobState::Running).await;

    signal::kill(pids[0], Signal::SIGKILL).unwrap();

    let job = wait_until_finished(&gateway, &job_id).await;
    assert_eq!(job.end_reason(), EndReason::KilledOnCluster);
    assert_not_running(&pids);
}

#[tokio::test]
async fn job_is_killed_before_its_retry_if_agent_and_supervisor_terminate_together() {
    let gateway = TestGateway::start("").await;
    let mut agent = start_agent(&gateway).await;
    let job_id = submit_script(&gateway, "--max-attempts 2", DETACHED_SCRIPT);
    let pids = wait_for_pids(&gateway, 3).await;

    // The supervisor is suspended, so that it cannot react to the agent's exit.
    signal::kill(pids[0], Signal::SIGSTOP).unwrap();
    agent.kill();
    signal::kill(pids[0], Signal::SIGKILL).unwrap();
    let _agent = start_agent(&gateway).await;

    gateway.wait_for_state(&job_id, JobState::Succeeded).await;
    assert_not_running(&pids);
}
