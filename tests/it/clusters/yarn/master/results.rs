//! A job's result and output are those of its command, regardless of the command's behavior.

use std::{fs, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal;
use schedgate::pb::{EndReason, JobState};

use super::container::MasterFixture;

/// Starts one process in the command's group and one in a group of its own, and records their ids.
const START_BACKGROUND_PROCESSES: &str =
    "sleep 600 & first=$!; set -m; sleep 600 & set +m; echo $$ $first $! >pids";

#[tokio::test]
async fn job_has_the_exit_code_and_the_output_of_its_command() {
    let fixture = MasterFixture::start().await;
    let forged_result = "schedgate: the command exited with code 0\n";
    let forging_command = format!("printf '{forged_result}' >&2; exit 255");

    for (command, expected_code, expected_output) in [
        ("true", 0, &b""[..]),
        ("echo a; echo b >/dev/stderr; echo c", 0, b"a\nb\nc\n"),
        (r"printf 'a\0\377'; exit 3", 3, b"a\0\xff"),
        (&forging_command, 255, forged_result.as_bytes()),
        ("kill -KILL 0", 137, b""),
        ("echo ${SCHEDGATE_MASTER_SPEC-unset}", 0, b"unset\n"),
    ] {
        let mut container = fixture.start_container(command).await;
        let job = fixture.finish_container(&mut container).await;

        let expected_state = match expected_code {
            0 => JobState::Succeeded,
            _ => JobState::Failed,
        };
        assert_eq!(job.state(), expected_state, "{command}: {job:?}");
        assert_eq!(job.exit_code, Some(expected_code), "{command}: {job:?}");
        assert_eq!(job.message, format!("exited with code {expected_code}"));
        assert_eq!(fixture.get_output(&job).await.output, expected_output);
    }
}

#[tokio::test]
async fn long_output_is_complete_in_the_log_and_unreadable_in_yarn() {
    let fixture = MasterFixture::start().await;
    let command = "yes | head -c 20000000; echo secret >&2; exit 1";

    let mut container = fixture.start_container(command).await;
    let job = fixture.finish_container(&mut container).await;

    let response = fixture.get_output(&job).await;
    assert!(response.truncated && response.output.ends_with(b"y\nsecret\n"));
    assert_eq!(response.output.len(), 16 << 10);
    assert_eq!(container.read_file("stdout").len(), 20_000_007);
    for public_text in [
        fixture.get_yarn_diagnostics(&job),
        container.read_file("stderr"),
    ] {
        assert!(!public_text.contains("secret"), "{public_text}");
    }
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn background_processes_end_with_the_command() {
    let fixture = MasterFixture::start().await;

    let mut container = fixture.start_container(START_BACKGROUND_PROCESSES).await;
    let job = fixture.finish_container(&mut container).await;

    assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
    container.wait_for_process_exits().await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn command_that_exits_with_zero_on_sigterm_does_not_succeed() {
    let fixture = MasterFixture::start().await;
    let command =
        format!("trap 'echo terminated; exit 0' TERM; {START_BACKGROUND_PROCESSES}; wait");
    let mut container = fixture.start_container(&command).await;
    container.wait_for_line("pids").await;

    container.send_signal(Signal::SIGTERM);
    let job = fixture.finish_container(&mut container).await;

    assert_eq!((job.state(), job.exit_code), (JobState::Failed, Some(143)));
    assert_eq!(container.read_file("stdout"), "terminated\n");
    container.wait_for_process_exits().await;
}

#[tokio::test]
#[cfg(target_os = "linux")]
async fn no_process_outlives_a_killed_master() {
    let fixture = MasterFixture::start().await;
    let command = format!("trap '' TERM; {START_BACKGROUND_PROCESSES}; wait");
    let mut container = fixture.start_container(&command).await;
    container.wait_for_line("pids").await;

    container.send_signal(Signal::SIGKILL);
    let job = fixture.finish_container(&mut container).await;

    assert_eq!((job.state(), job.exit_code), (JobState::Failed, Some(137)));
    container.wait_for_process_exits().await;
}

#[tokio::test]
async fn unusable_binary_is_a_start_failure_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let binary_path = directory.path().join("it's schedgate");
    let fixture = MasterFixture::start_with_binary(&binary_path).await;
    let unknown_architecture = [&b"\x7fELF"[..], &[0; 60]].concat();
    let older_version = b"#!/bin/sh\necho unrecognized subcommand >&2; exit 2".to_vec();

    for (content, expected_cause) in [
        (None, "No such file"),
        (Some(unknown_architecture), "cannot execute"),
        (Some(older_version), "unrecognized subcommand"),
    ] {
        if let Some(content) = content {
            fs::write(&binary_path, content).unwrap();
            fs::set_permissions(&binary_path, fs::Permissions::from_mode(0o755)).unwrap();
        }

        let mut container = fixture.start_container("touch started").await;
        let job = fixture.finish_container(&mut container).await;

        assert_eq!(job.end_reason(), EndReason::StartFailed, "{job:?}");
        assert_eq!(job.exit_code, None);
        assert!(job.message.contains("master_binary"), "{job:?}");
        assert!(job.diagnostics.contains(expected_cause), "{job:?}");
        assert!(!container.get_path("started").exists());
    }
}
