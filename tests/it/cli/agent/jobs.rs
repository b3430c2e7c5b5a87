//! How the agent runs a job: its instances, environment, output and result.

use std::{collections::BTreeSet, fs, os::unix::fs::PermissionsExt};

use schedgate::pb::{EndReason, JobState};

use super::fixture::*;
use crate::{
    cli::{CommandOutput, run_cli},
    harness::{TestGateway, calls, wait_until},
};

#[tokio::test]
async fn submit_wait_prints_output_and_exits_with_job_result() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;
    let submit = |command: &str| {
        let arguments = format!("submit --wait -r memory=1g,vcores=1 -- {command}");
        let output = run_cli(&gateway, &arguments);
        let (job_id, job_output) = output.stdout.split_once('\n').unwrap();
        (job_id.to_owned(), job_output.to_owned(), output.status)
    };

    for (command, expected_output, expected_code, expected_reason) in [
        (
            "sh -c 'echo out; echo err >&2; cat'",
            "out\nerr\n",
            0,
            EndReason::Exited,
        ),
        ("sh -c 'printf é; exit 7'", "é", 7, EndReason::Exited),
        ("sh -c 'kill -9 $$'", "", 137, EndReason::Exited),
        ("./missing", "", 127, EndReason::StartFailed),
    ] {
        let (job_id, job_output, status) = submit(command);
        let job = gateway.get_job(&job_id).await;

        assert_eq!(job_output, expected_output, "{command}");
        assert_eq!(status, i32::from(expected_code != 0), "{command}");
        assert_eq!(job.exit_code, Some(expected_code), "{command}");
        assert_eq!(job.end_reason(), expected_reason, "{command}");

        // `start_time` does not show this, because a lease renewal before a failed start also sets it.
        let events = calls::get_job_events(&gateway, &job_id).await;
        let has_run = events
            .iter()
            .any(|event| event.state() == JobState::Running);
        assert_eq!(has_run, expected_reason == EndReason::Exited, "{command}");
    }
}

#[tokio::test]
async fn logs_has_tail_of_running_and_finished_job() {
    let gateway = TestGateway::start("lease = '1s'").await;
    let _agent = start_agent(&gateway).await;
    let job_id = submit_script(&gateway, "", &format!("echo first; {BLOCK}; seq 100000"));

    let poll = async || (read_logs(&gateway, &job_id) == "first").then_some(());
    wait_until("the output of the running job", poll).await;
    release_jobs(&gateway);
    wait_until_finished(&gateway, &job_id).await;

    let output = run_cli(&gateway, &format!("logs {job_id}"));
    assert_eq!(output.stdout.len(), 64 << 10);
    assert!(output.stdout.ends_with("\n99999\n100000\n"));
    assert!(output.stderr.contains("start of the output is omitted"));
}

#[tokio::test]
async fn each_attempt_has_its_own_number_and_output() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;
    let script = "echo attempt $SCHEDGATE_ATTEMPT; [ $SCHEDGATE_ATTEMPT = 3 ]";

    let job_id = submit_script(&gateway, "--max-attempts 5 --retry-delay 1ms", script);
    assert_eq!(wait_until_finished(&gateway, &job_id).await.attempt, 3);
    assert_eq!(read_logs(&gateway, &job_id), "attempt 3");
    assert_eq!(
        read_logs(&gateway, &format!("{job_id} --attempt 1")),
        "attempt 1"
    );
    run_cli(&gateway, &format!("jobs {job_id}")).assert_stdout_contains(&[
        "State: SUCCEEDED",
        "Attempt: 3 of 5",
        "End reason: exited",
        "Launch: task sh -c 'echo attempt",
    ]);

    let flags = "--max-attempts 5 --retry-on preempted,node-failure";
    let job = wait_until_finished(&gateway, &submit_script(&gateway, flags, script)).await;
    assert_eq!((job.state(), job.attempt), (JobState::Failed, 1));
}

#[tokio::test]
async fn environment_has_job_variables_and_none_of_agent() {
    let gateway = TestGateway::start("").await;
    let mut command = build_agent_command(&gateway, "");
    command.env("CLOUD_SECRET", "secret");
    let _agent = start_agent_command(command).await;

    let flags = "-e DAY=monday -e SCHEDGATE_JOB_ID=forged -e CUDA_VISIBLE_DEVICES=0";
    let job_id = submit_script(&gateway, flags, "env");
    wait_until_finished(&gateway, &job_id).await;

    let environment = read_logs(&gateway, &job_id);
    let variables: BTreeSet<_> = environment.lines().collect();
    for expected in [
        "DAY=monday",
        "CUDA_VISIBLE_DEVICES=",
        "SCHEDGATE_JOB_CLUSTER=local",
        &format!("SCHEDGATE_JOB_ID={job_id}"),
    ] {
        assert!(variables.contains(expected), "{expected}: {environment}");
    }
    assert!(!environment.contains("CLOUD_SECRET"), "{environment}");
    assert!(!environment.contains("SCHEDGATE_SERVER"), "{environment}");
}

#[tokio::test]
async fn every_instance_has_its_own_index_and_detected_gpus() {
    let gateway = TestGateway::start("").await;
    let fake_program = gateway.get_path("nvidia-smi");
    fs::write(&fake_program, "#!/bin/sh\nprintf 'GPU-%s\\n' a b c d\n").unwrap();
    fs::set_permissions(&fake_program, fs::Permissions::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", gateway.directory.path().display(), env!("PATH"));
    let mut command = build_agent_command(&gateway, "");
    command
        .env("PATH", path)
        .env_remove("CUDA_VISIBLE_DEVICES")
        .env_remove("SCHEDGATE_CAPACITY");
    let _agent = start_agent_command(command).await;

    let cluster = calls::get_cluster(&gateway, "local").await;
    let capacity = cluster.partitions[0].capacity.clone().unwrap();
    assert!(capacity.memory_mb > 0 && capacity.vcores >= 1.0);
    assert_eq!(capacity.custom["yarn.io/gpu"], 4);

    let script = format!(
        "echo $SCHEDGATE_INSTANCE_INDEX/$SCHEDGATE_INSTANCE_COUNT $CUDA_VISIBLE_DEVICES >>devices; {BLOCK}"
    );
    let size = "--resources memory=64m,vcores=0.1";
    submit_script(&gateway, &format!("{size},gpu=1 --instances 2"), &script);
    wait_for_lines(&gateway, "devices", 2).await;
    submit_script(&gateway, &format!("{size},gpu=2"), &script);

    let mut lines = wait_for_lines(&gateway, "devices", 3).await;
    lines.sort();
    assert_eq!(lines, ["0/1 GPU-c,GPU-d", "0/2 GPU-a", "1/2 GPU-b"]);
}

#[tokio::test]
async fn failed_instance_is_reported_after_others_are_killed() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent_with_flags(&gateway, "--grace 10ms").await;
    let script = format!(
        "trap '' TERM; echo $$ >>pids; [ $SCHEDGATE_INSTANCE_INDEX = 1 ] || exec sleep 1000; {BLOCK}; exit 7"
    );
    let job_id = submit_script(&gateway, "--instances 3", &script);
    let pids = wait_for_pids(&gateway, 3).await;

    release_jobs(&gateway);
    let job = wait_until_finished(&gateway, &job_id).await;

    assert_exited(&pids);
    assert_eq!((job.state(), job.exit_code), (JobState::Failed, Some(7)));
    assert_eq!(job.diagnostics, "instance 1 exited with code 7");
}

#[tokio::test]
async fn stop_request_reaches_every_instance_as_sigterm() {
    let gateway = TestGateway::start("lease = '1s'").await;
    let _agent = start_agent(&gateway).await;
    let script = format!("trap 'echo stopped; exit' TERM; echo $$ >>pids; {BLOCK}");
    let job_id = submit_script(&gateway, "--instances 2", &script);
    let pids = wait_for_pids(&gateway, 2).await;

    gateway.cancel_job(&job_id).await;

    let job = wait_until_finished(&gateway, &job_id).await;
    assert_exited(&pids);
    assert_eq!(job.state(), JobState::Cancelled);
    assert_eq!(read_logs(&gateway, &job_id).matches("stopped").count(), 2);

    let job_id = submit_script(&gateway, "--max-runtime 1ms", BLOCK);
    let job = wait_until_finished(&gateway, &job_id).await;
    assert_eq!(job.end_reason(), EndReason::MaxRuntime);
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn no_descendant_outlives_its_job() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;
    let sleep_command = "sh -c 'echo $$ >>pids; exec sleep 1000'";
    let script = format!("{sleep_command} & (setsid {sleep_command} &); {BLOCK}");
    let job_id = submit_script(&gateway, "", &script);
    let pids = wait_for_pids(&gateway, 2).await;

    release_jobs(&gateway);

    let job = wait_until_finished(&gateway, &job_id).await;
    assert_exited(&pids);
    assert_eq!(job.state(), JobState::Succeeded);
}

#[tokio::test]
async fn job_of_unlisted_user_is_rejected_without_running() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;

    for user in ["no-such-user", "nobody"] {
        let job_id = submit_script(&gateway, &format!("--user {user}"), "echo ran");

        let job = wait_until_finished(&gateway, &job_id).await;
        assert_eq!(job.end_reason(), EndReason::RejectedByCluster);
        assert!(job.diagnostics.contains(user), "{job:?}");
        assert_eq!(read_logs(&gateway, &job_id), "");
    }
}

#[tokio::test]
async fn invalid_configuration_fails_at_startup() {
    let gateway = TestGateway::start("").await;
    let long_label = format!("--label a={}", "x".repeat(300));

    for (flags, expected_status, expected_error) in [
        ("--capacity memory=4x", 2, "--capacity"),
        ("--capacity gpu=3", 2, "at most 2 are available"),
        ("--label a=1 --label a=2", 2, "twice"),
        (&long_label, 1, "cluster.labels"),
    ] {
        let mut command = build_agent_command(&gateway, flags);
        command.env("CUDA_VISIBLE_DEVICES", "4,5");

        CommandOutput::from_command(&mut command).assert_failure(expected_status, expected_error);
    }

    run_cli(&gateway, "agent local --state-dir schedgate.toml").assert_failure(1, "--state-dir");
}

#[tokio::test]
async fn job_inherits_no_descriptor_of_the_agent() {
    let gateway = TestGateway::start("").await;
    std::fs::write(gateway.get_path("token"), "secret").unwrap();
    let agent_command = build_agent_command(&gateway, "");
    let mut shell = std::process::Command::new("sh");
    shell
        .args(["-c", r#"exec "$@" 7<token"#, "sh"])
        .arg(agent_command.get_program())
        .args(agent_command.get_args())
        .current_dir(gateway.get_path(""));
    for (name, value) in agent_command.get_envs() {
        match value {
            Some(value) => shell.env(name, value),
            None => shell.env_remove(name),
        };
    }
    let _agent = start_agent_command(shell).await;

    let job_id = submit_script(&gateway, "", "cat <&7");

    assert_eq!(
        wait_until_finished(&gateway, &job_id).await.state(),
        JobState::Failed
    );
    assert!(!read_logs(&gateway, &job_id).contains("secret"));
}
