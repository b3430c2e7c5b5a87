//! The command `run`. A job's command that must not exit yet blocks on its standard input.

use std::{fs, net::TcpListener};

use schedgate::pb::JobState;

use super::*;

const RUN: &str = "run -r memory=1g,vcores=1";
const PRINT_STARTED: &str = "echo started $SCHEDGATE_JOB_ID";

#[derive(Clone, Copy, Debug)]
enum StopMethod {
    /// A signal to the `run` process.
    Signal(Signal),
    CancelJob,
}

async fn stop_job(gateway: &TestGateway, run: &RunningCommand, job_id: &str, method: StopMethod) {
    match method {
        StopMethod::Signal(signal) => run.send_signal(signal),
        StopMethod::CancelJob => {
            gateway.cancel_job(job_id).await;
        }
    }
}

#[tokio::test]
async fn command_receives_environment_of_job_and_cluster() {
    let gateway = create_directory("").start().await;
    let script = "echo $SCHEDGATE_JOB_ID $CLUSTER_NAME $SCHEDGATE_JOB_QUEUE $SCHEDGATE_JOB_TAG";

    let arguments = format!("{RUN} --cluster west -q etl -- sh -c '{script}'");
    let stdout = run_cli(&gateway, &arguments).expect_success();

    let (job_id, _) = stdout.split_once(' ').unwrap();
    assert_eq!(stdout, format!("{job_id} west root.etl schedgate-{job_id}"));
    assert_eq!(gateway.get_job(job_id).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn failed_command_sets_exit_status_of_run_and_job() {
    let gateway = create_directory("").start().await;

    for (command, expected_status) in [
        ("sh -c 'exit 7'", 7),
        ("sh -c 'kill -9 $$'", 137),
        ("./missing", 127),
        ("./schedgate.toml", 126),
    ] {
        let output = run_cli(&gateway, &format!("{RUN} {command}"));
        assert_eq!(output.status, expected_status, "{command}");

        let response = run_cli(&gateway, "jobs -n 1 -o json").expect_json();
        let job = &response["jobs"][0];
        assert_eq!(job["state"], "JOB_STATE_FAILED", "{command}");
        assert_eq!(job["exitCode"], expected_status, "{command}");
    }
}

#[tokio::test]
async fn command_without_resources_is_usage_error() {
    let gateway = create_directory("").start().await;

    run_cli(&gateway, "run -- true").assert_failure(2, "--resources");
}

#[tokio::test]
async fn several_instances_are_usage_error_and_submit_no_job() {
    let gateway = create_directory("").start().await;

    let output = run_cli(&gateway, &format!("{RUN} --instances 2 -- touch marker"));

    output.assert_failure(2, "--instances is 2");
    assert_eq!(run_cli(&gateway, "jobs").expect_success(), "");
    assert!(!gateway.get_path("marker").exists());

    run_cli(&gateway, &format!("{RUN} --instances 1 -- true")).expect_success();
}

#[tokio::test]
async fn pending_job_prints_reason_and_runs_once_assigned() {
    let mut gateway = create_directory("").start().await;
    run_cli(&gateway, "queues pause root --reason incident").expect_success();
    let run = start_cli(&gateway, &format!("{RUN} -- echo command-output"));
    run.wait_for_output("incident").await;

    gateway.restart().await;
    run_cli(&gateway, "queues resume root").expect_success();

    run.wait_for_output("command-output").await;
    assert_eq!(run.wait_for_exit().await.status, Some(0));
}

#[tokio::test]
async fn pending_job_is_cancelled_by_signal_or_call_and_never_starts() {
    let gateway = create_directory("").start().await;
    run_cli(&gateway, "queues pause root").expect_success();

    for (method, expected_status) in [
        (StopMethod::Signal(Signal::SIGTERM), 143),
        (StopMethod::CancelJob, 1),
    ] {
        let run = start_cli(&gateway, &format!("{RUN} -- touch marker"));
        let job_id = run.wait_for_output("job ").await;

        stop_job(&gateway, &run, &job_id, method).await;

        assert_eq!(run.wait_for_exit().await.status, Some(expected_status));
        assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Cancelled);
    }

    run_cli(&gateway, &format!("{RUN} --now -- touch marker")).assert_failure(1, "paused");
    assert!(!gateway.get_path("marker").exists());
}

#[tokio::test]
async fn stopped_command_leaves_no_process_and_never_succeeds() {
    let gateway = create_directory("lease = \"2s\"").start().await;

    for (trap, method, expected_status) in [
        ("", StopMethod::Signal(Signal::SIGTERM), Some(143)),
        (
            "trap \"exit 0\" TERM;",
            StopMethod::Signal(Signal::SIGTERM),
            Some(1),
        ),
        ("", StopMethod::Signal(Signal::SIGKILL), None),
        ("", StopMethod::CancelJob, Some(143)),
        ("trap \"\" TERM;", StopMethod::CancelJob, Some(137)),
    ] {
        // `sleep` inherits the outputs, so `wait_for_exit` returns only once it has been terminated too.
        let script = format!("{trap} sleep 600 & {PRINT_STARTED}; wait");
        let run = start_cli(&gateway, &format!("{RUN} --grace 1s -- sh -c '{script}'"));
        let job_id = run.wait_for_output("started ").await;
        gateway.wait_for_state(&job_id, JobState::Running).await;

        stop_job(&gateway, &run, &job_id, method).await;

        let status = run.wait_for_exit().await.status;
        assert_eq!(status, expected_status, "{trap} {method:?}");
        gateway.wait_for_state(&job_id, JobState::Cancelled).await;
    }
}

#[tokio::test]
async fn sigusr1_is_forwarded_and_ignored_sighup_remains_ignored() {
    let gateway = create_directory("").start().await;
    let mut nohup = Command::new("sh");
    nohup
        .args(["-c", "trap '' HUP; exec \"$@\"", "sh"])
        .arg(env!("CARGO_BIN_EXE_schedgate"))
        .args(["--server", &gateway.address]);

    let script =
        format!("trap \"exit 0\" USR1; (trap \"\" USR1; {PRINT_STARTED}; exec sleep 600) & wait");
    let arguments = format!("{RUN} --grace 1s -- sh -c '{script}'");
    let run = RunningCommand::start(add_arguments(nohup, &arguments));
    let job_id = run.wait_for_output("started ").await;

    run.send_signal(Signal::SIGHUP);
    run.send_signal(Signal::SIGUSR1);

    assert_eq!(run.wait_for_exit().await.status, Some(0));
    assert_eq!(gateway.get_job(&job_id).await.state(), JobState::Succeeded);
}

#[tokio::test]
async fn exit_during_gateway_outage_is_reported_after_restart() {
    let mut gateway = create_directory("").start().await;
    let script = format!("{PRINT_STARTED}; read status; echo exiting; exit $status");
    let mut run = start_cli(&gateway, &format!("{RUN} -- sh -c '{script}'"));
    let job_id = run.wait_for_output("started ").await;

    gateway.kill();
    run.write_stdin_line("5");
    run.wait_for_output("exiting").await;
    run.wait_for_output("trying again").await;
    gateway.restart().await;

    assert_eq!(run.wait_for_exit().await.status, Some(5));
    assert_eq!(gateway.get_job(&job_id).await.exit_code, Some(5));
}

#[tokio::test]
async fn retries_with_same_request_id_share_one_execution_and_its_status() {
    let gateway = create_directory("").start().await;
    let script = format!("echo once >>executions; {PRINT_STARTED}; read status; exit $status");
    let arguments = format!("{RUN} --request-id day1 -- sh -c '{script}'");

    let mut owner = start_cli(&gateway, &arguments);
    let job_id = owner.wait_for_output("started ").await;
    let observer = start_cli(&gateway, &arguments);
    observer.wait_for_output(&job_id).await;

    let terminated_observer = start_cli(&gateway, &arguments);
    terminated_observer.wait_for_output(&job_id).await;
    terminated_observer.send_signal(Signal::SIGTERM);
    assert_eq!(terminated_observer.wait_for_exit().await.status, Some(143));
    assert!(!gateway.get_job(&job_id).await.stopping);

    let different_command = arguments.replace("once", "twice");
    run_cli(&gateway, &different_command).assert_failure(1, "day1");

    owner.write_stdin_line("9");
    assert_eq!(owner.wait_for_exit().await.status, Some(9));
    assert_eq!(observer.wait_for_exit().await.status, Some(9));
    assert_eq!(run_cli(&gateway, &arguments).status, 9);

    let executions = fs::read_to_string(gateway.get_path("executions")).unwrap();
    assert_eq!(executions, "once\n");
}

#[tokio::test]
async fn signal_to_one_of_two_waiting_retries_does_not_cancel_job() {
    let gateway = create_directory("").start().await;

    for terminated_index in [0, 1] {
        run_cli(&gateway, "queues pause root").expect_success();
        let arguments = format!("{RUN} --request-id day{terminated_index} -- echo command-output");
        let mut runs = Vec::new();
        for _ in 0..2 {
            let run = start_cli(&gateway, &arguments);
            run.wait_for_output("is queued").await;
            runs.push(run);
        }

        let terminated_run = runs.remove(terminated_index);
        terminated_run.send_signal(Signal::SIGTERM);
        let finished = terminated_run.wait_for_exit().await;
        let transcript = finished.transcript;
        assert_eq!(finished.status, Some(143), "{transcript}");
        assert!(
            transcript.contains("remains available to any other run"),
            "{transcript}"
        );

        run_cli(&gateway, "queues resume root").expect_success();
        let finished = runs.remove(0).wait_for_exit().await;
        let transcript = finished.transcript;
        assert_eq!(finished.status, Some(0), "{transcript}");
        assert!(transcript.contains("command-output"), "{transcript}");
    }
}

#[tokio::test]
async fn fallback_launches_only_if_no_gateway_can_have_accepted_job() {
    let gateway = create_directory("").start().await;
    let run_with_flags = |flags: &str| {
        let arguments = format!("{RUN} --cluster east {flags} -- sh -c 'echo $CLUSTER_NAME'");
        run_cli(&gateway, &arguments)
    };
    let (_socket, refusing_address) = bind_refusing_socket();
    let unresponsive_listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let unresponsive_address = unresponsive_listener.local_addr().unwrap();
    let fallback_flags = "--if-unavailable west --timeout 300ms";

    let output = run_with_flags("--if-unavailable west");
    assert_eq!(output.expect_success(), "east");

    let output = run_with_flags(&format!("{fallback_flags} --server {refusing_address}"));
    assert_eq!(output.expect_success(), "west");

    let flags = format!("{fallback_flags} --server {unresponsive_address},{refusing_address}");
    run_with_flags(&flags).assert_failure(1, "may have been accepted");

    let flags = format!("{fallback_flags} --server {refusing_address} --request-id day1");
    run_with_flags(&flags).assert_failure(1, "Nothing was launched");

    run_with_flags("--if-unavailable north").assert_failure(1, "no cluster \"north\"");
}
