//! An agent of the cluster `local`, and shell jobs for it. They run in the gateway's directory.

use std::{fs, process::Command};

use nix::{sys::signal, unistd::Pid};
use schedgate::pb::{self, EndReason};

use crate::{
    cli::{RunningCommand, add_arguments, run_cli},
    harness::{TestGateway, calls, wait_until},
};

/// A shell command that blocks until [`release_jobs`] is called.
pub const BLOCK: &str = "until [ -e release ]; do sleep 0.02; done";
pub const STATE_DIRECTORY: &str = "agent-state";

pub fn build_agent_command(gateway: &TestGateway, flags: &str) -> Command {
    let arguments = format!("agent local --state-dir {STATE_DIRECTORY} {flags}");
    let mut command = add_arguments(gateway.build_cli_command(), &arguments);
    command.env("SCHEDGATE_CAPACITY", "memory=8g,vcores=8");
    command
}

/// Returns once the agent has registered its cluster.
pub async fn start_agent_command(command: Command) -> RunningCommand {
    let agent = RunningCommand::start(command);
    agent.wait_for_output("cluster local is").await;
    agent
}

pub async fn start_agent_with_flags(gateway: &TestGateway, flags: &str) -> RunningCommand {
    start_agent_command(build_agent_command(gateway, flags)).await
}

pub async fn start_agent(gateway: &TestGateway) -> RunningCommand {
    start_agent_with_flags(gateway, "").await
}

/// Submits a job that runs `script`, and returns its id. `flags` may include `--resources`.
pub fn submit_script(gateway: &TestGateway, flags: &str, script: &str) -> String {
    let default_resources = if flags.contains("--resources") {
        ""
    } else {
        "--resources memory=1g,vcores=1"
    };
    let script = shlex::try_quote(script).unwrap();

    let arguments = format!("submit {default_resources} {flags} -- sh -c {script}");
    run_cli(gateway, &arguments).expect_success()
}

pub fn release_jobs(gateway: &TestGateway) {
    fs::write(gateway.get_path("release"), "").unwrap();
}

pub async fn wait_until_finished(gateway: &TestGateway, job_id: &str) -> pb::Job {
    calls::wait_for_job(gateway, job_id, |job| {
        job.end_reason() != EndReason::Unspecified
    })
    .await
}

pub fn read_logs(gateway: &TestGateway, arguments: &str) -> String {
    run_cli(gateway, &format!("logs {arguments}")).expect_success()
}

/// Returns no lines if the file does not exist.
pub fn read_lines(gateway: &TestGateway, file_name: &str) -> Vec<String> {
    let text = fs::read_to_string(gateway.get_path(file_name)).unwrap_or_default();
    text.lines().map(str::to_owned).collect()
}

pub async fn wait_for_lines(gateway: &TestGateway, file_name: &str, count: usize) -> Vec<String> {
    let poll = async || Some(read_lines(gateway, file_name)).filter(|lines| lines.len() >= count);
    wait_until(&format!("{count} lines in {file_name}"), poll).await
}

/// Waits until jobs have appended `count` pids to the file `pids`.
pub async fn wait_for_pids(gateway: &TestGateway, count: usize) -> Vec<Pid> {
    let lines = wait_for_lines(gateway, "pids", count).await;
    lines
        .iter()
        .map(|line| Pid::from_raw(line.parse().unwrap()))
        .collect()
}

#[track_caller]
pub fn assert_exited(pids: &[Pid]) {
    for &pid in pids {
        assert!(signal::kill(pid, None).is_err(), "process {pid} exists");
    }
}
