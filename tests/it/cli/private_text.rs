//! How the commands print diagnostics, default names and denied cancellations.

use schedgate::pb::JobState;
use serde_json::json;

use super::*;
use crate::harness::build_command;

#[tokio::test]
async fn diagnostics_are_printed_on_separate_lines_and_escaped() {
    let gateway = create_directory("").start().await;
    let options = "--request-id once --cluster east -r memory=1g,vcores=1 -- load";
    let job_id = run_cli(&gateway, &format!("submit {options}")).expect_success();

    let diagnostics = "Traceback:\n\u{1b}[2JValueError\u{202e}";
    finish_east_job(&gateway, JobState::Failed, diagnostics).await;

    for arguments in [
        format!("jobs {job_id}"),
        format!("explain {job_id}"),
        format!("watch {job_id}"),
        format!("submit --wait {options}"),
    ] {
        let output = run_cli(&gateway, &arguments);
        let text = output.stdout + &output.stderr;

        let expected = "\n  Traceback:\n  \\u{1b}[2JValueError\\u{202e}\n";
        assert_eq!(text.matches(expected).count(), 1, "{arguments}: {text}");
    }
}

#[tokio::test]
async fn run_prints_diagnostics_of_earlier_attempt() {
    let gateway = create_directory("").start().await;
    let arguments = "run --request-id once -r memory=1g,vcores=1 -- ./missing";

    for _ in 0..2 {
        run_cli(&gateway, arguments).assert_failure(127, "cannot start ./missing");
    }
}

#[tokio::test]
async fn default_job_name_is_program_name() {
    let gateway = create_directory("").start().await;

    for (arguments, expected_name) in [
        (
            "submit -r memory=1g,vcores=1 -- 'A=secret load --key a/secret'",
            "load",
        ),
        ("run -r memory=1g,vcores=1 -- env A=secret true", "true"),
    ] {
        run_cli(&gateway, arguments).expect_success();

        let response = run_cli(&gateway, "jobs -o json").expect_json();
        assert_eq!(response["jobs"][0]["definition"]["name"], expected_name);
    }
}

/// Runs `schedgate credentials` on the files in `directory/auth`, and returns its standard output.
fn run_credentials(directory: &GatewayDirectory, arguments: &str) -> String {
    let mut command = add_arguments(
        build_command(),
        &format!("credentials {arguments} --dir auth"),
    );
    CommandOutput::from_command(command.current_dir(directory.path())).expect_success()
}

#[tokio::test]
async fn cancel_by_filter_reports_denied_jobs_and_fails() {
    let directory = GatewayDirectory::new("").with_queues(&[
        ("root.queues", "etl"),
        ("root.etl.capacity", "100"),
        ("root.acl_administer_queue", " "),
    ]);
    let settings = run_credentials(&directory, "init --host 127.0.0.1");
    let alice_token = run_credentials(&directory, "issue alice");
    let bob_token = run_credentials(&directory, "issue bob");
    let gateway = directory
        .with_file("schedgate.toml", settings)
        .start()
        .await;

    let run_with_token = |token: &str, arguments: &str| {
        let mut command = add_arguments(gateway.build_cli_command(), arguments);
        command
            .env("SCHEDGATE_CA_FILE", "auth/ca.pem")
            .env("SCHEDGATE_TOKEN", token);
        CommandOutput::from_command(&mut command)
    };
    let submit_arguments = "submit -q etl -r memory=1g,vcores=1 -- true";
    let alice_job_id = run_with_token(&alice_token, submit_arguments).expect_success();
    let bob_job_id = run_with_token(&bob_token, submit_arguments).expect_success();

    for arguments in ["cancel -q etl --dry-run", "cancel -q etl"] {
        let output = run_with_token(&bob_token, arguments);
        assert_eq!(output.stdout.trim(), bob_job_id);
        output.assert_failure(1, "permission denied for 1 job");
    }

    let output = run_with_token(&bob_token, "cancel -q etl -o json");
    let response: serde_json::Value = serde_json::from_str(&output.stdout).unwrap();
    assert_eq!(output.status, 1);
    assert_eq!(response, json!({ "deniedIds": [alice_job_id] }));

    let cancelled_ids = run_with_token(&alice_token, "cancel -q etl").expect_success();
    assert_eq!(cancelled_ids, alice_job_id);
}
