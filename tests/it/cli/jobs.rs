//! The commands `validate`, `submit`, `jobs`, `explain`, `cancel`, `update` and `watch`.

use schedgate::pb::{self, JobState};

use super::*;

const SMALL_JOB: &str = "-r memory=1g,vcores=1 -- true";

fn submit_small_job(gateway: &TestGateway, flags: &str) -> CommandOutput {
    run_cli(gateway, &format!("submit {flags} {SMALL_JOB}"))
}

/// Returns the first column of `schedgate jobs`.
fn list_job_ids(gateway: &TestGateway, flags: &str) -> Vec<String> {
    let table = run_cli(gateway, &format!("jobs {flags}")).expect_success();
    let rows = table.lines().skip(1);

    rows.map(|row| row.split_once(' ').unwrap().0.to_owned())
        .collect()
}

#[tokio::test]
async fn validate_prints_decision_or_every_violation() {
    let gateway = create_directory("").start().await;

    let output = run_cli(
        &gateway,
        "validate -q etl -r memory=1500m,vcores=2 --instances 2",
    );
    assert!(
        output.stderr.contains("excludes the job's last container"),
        "{output:?}"
    );
    output.assert_stdout_contains(&["Queue: root.etl", "Charge: 2.93 GiB, 4 vcores", "east 50%"]);

    let output = run_cli(&gateway, "validate -q nowhere -r memory=4x");
    assert_eq!(output.status, 1, "{output:?}");
    assert!(output.stdout.contains("job.queue"), "{output:?}");
    assert!(output.stdout.contains("resources_text"), "{output:?}");

    run_cli(&gateway, "submit -q nowhere -r memory=4x -- true").assert_failure(1, "3 violations");
    run_cli(&gateway, "validate").assert_failure(2, "--resources");
}

#[tokio::test]
async fn submit_is_idempotent_only_with_request_id() {
    let gateway = create_directory("").start().await;

    let first_id = submit_small_job(&gateway, "--request-id a").expect_success();
    let retry_id = submit_small_job(&gateway, "--request-id a").expect_success();
    assert_eq!(first_id, retry_id);

    let second_id = submit_small_job(&gateway, "").expect_success();
    let third_id = submit_small_job(&gateway, "").expect_success();
    assert_ne!(second_id, third_id);

    submit_small_job(&gateway, "--request-id a --priority 1").assert_failure(1, "already used");
}

#[tokio::test]
async fn submit_wait_retries_through_restarts_and_exits_with_job_result() {
    let mut gateway = create_directory("").start().await;
    let arguments = format!("submit --wait --timeout 5m --cluster east {SMALL_JOB}");

    for (state, expected_status) in [(JobState::Succeeded, 0), (JobState::Failed, 1)] {
        gateway.kill();
        let submit = start_cli(&gateway, &arguments);
        submit.wait_for_output("trying again").await;

        gateway.restart().await;
        submit.wait_for_output("is assigned").await;

        gateway.restart().await;
        finish_east_job(&gateway, state, "").await;
        assert_eq!(submit.wait_for_exit().await.status, Some(expected_status));
    }

    let response = run_cli(&gateway, "jobs -o json").expect_json();
    assert_eq!(response["jobs"].as_array().unwrap().len(), 2);
}

#[tokio::test]
async fn pending_job_is_explained_moved_and_assigned() {
    let gateway = create_directory("").start().await;
    let submit_job = |flags: &str| {
        let arguments = format!("submit -q etl -u ana {flags} -r memory=5g,vcores=1 -- true");
        run_cli(&gateway, &arguments)
    };
    let assigned_id = submit_job("").expect_success();
    submit_job("").expect_success();
    let pending_id = submit_job("").expect_success();

    submit_job("--now").assert_failure(1, "limit");
    run_cli(&gateway, &format!("explain {pending_id}")).assert_stdout_contains(&[
        "State: QUEUED",
        "Queue position: 1",
        "user limit ana 8 GiB 10 GiB",
    ]);

    let update_job = |arguments: String| run_cli(&gateway, &format!("update {arguments}"));
    update_job(format!("{pending_id} --priority -3 --queue default"))
        .assert_stdout_contains(&["priority is now -3", "root.default"]);
    update_job(pending_id.clone()).assert_failure(2, "--priority");
    update_job(format!("{assigned_id} --declare-lost --reason reinstalled"))
        .assert_stdout_contains(&["is lost"]);

    gateway
        .wait_for_state(&pending_id, JobState::Assigned)
        .await;
    run_cli(&gateway, &format!("jobs {assigned_id}")).assert_stdout_contains(&[
        "State: LOST",
        "Charge: 5 GiB, 1 vcore",
        "ASSIGNED",
        "reinstalled",
    ]);
}

#[tokio::test]
async fn filters_select_jobs_to_list_and_to_cancel() {
    let gateway = create_directory("").start().await;
    run_cli(&gateway, "queues pause root --reason incident")
        .assert_stdout_contains(&["root is paused"]);
    let ana_etl_id = submit_small_job(&gateway, "-q etl -u ana -l k=v").expect_success();
    let bo_etl_id = submit_small_job(&gateway, "-q etl -u bo").expect_success();
    let ana_default_id = submit_small_job(&gateway, "-u ana").expect_success();

    for (flags, expected_ids) in [
        ("-q etl", vec![&*bo_etl_id, &*ana_etl_id]),
        ("-u ana --since 1h", vec![&*ana_default_id, &*ana_etl_id]),
        ("list -l k=v", vec![&*ana_etl_id]),
        ("-n 1", vec![&*ana_default_id]),
        ("--before 2020-01-01", vec![]),
    ] {
        assert_eq!(list_job_ids(&gateway, flags), expected_ids, "{flags}");
    }

    let run_cancel = |arguments: &str| run_cli(&gateway, &format!("cancel {arguments}"));
    run_cancel("--state queued").assert_failure(2, "--queue root");
    run_cancel("--queue etl --user ''").assert_failure(2, "--user is empty");
    run_cancel(&format!("{ana_etl_id} --user bo")).assert_failure(2, "cannot be used");

    assert_eq!(
        run_cancel("-q etl -u bo --dry-run").expect_success(),
        bo_etl_id
    );
    assert_eq!(list_job_ids(&gateway, "-s unfinished").len(), 3);

    assert_eq!(run_cancel("-q etl -u bo").expect_success(), bo_etl_id);
    run_cancel(&format!("unknown {ana_default_id}")).assert_failure(1, "not found");
    assert_eq!(
        list_job_ids(&gateway, "-s CANCELLED"),
        [ana_default_id, bo_etl_id]
    );

    run_cli(&gateway, "queues resume root").assert_stdout_contains(&["root is resumed"]);
    gateway
        .wait_for_state(&ana_etl_id, JobState::Assigned)
        .await;
}

#[tokio::test]
async fn watch_prints_each_event_once_across_restart() {
    let mut gateway = create_directory("").start().await;
    let job_id = submit_small_job(&gateway, "--cluster east").expect_success();
    let job_watch = start_cli(&gateway, &format!("watch {job_id}"));
    let global_watch = start_cli(&gateway, "watch --cursor 0 -o json");
    job_watch.wait_for_output("ASSIGNED").await;
    global_watch.wait_for_output("ASSIGNED").await;

    gateway.restart().await;
    finish_east_job(&gateway, JobState::Succeeded, "").await;

    let request = pb::GetJobRequest { id: job_id.clone() };
    let response = gateway.job_client().get_job(request).await.unwrap();
    let event_count = response.into_inner().events.len();

    let finished = job_watch.wait_for_exit().await;
    let transcript = finished.transcript;
    assert_eq!(finished.status, Some(0), "{transcript}");
    assert_eq!(
        transcript.matches(&job_id).count(),
        event_count,
        "{transcript}"
    );

    global_watch.wait_for_output("SUCCEEDED").await;
    global_watch.send_signal(Signal::SIGTERM);
    let transcript = global_watch.wait_for_exit().await.transcript;
    assert_eq!(
        transcript.matches(&job_id).count(),
        event_count,
        "{transcript}"
    );

    run_cli(&gateway, "watch unknown").assert_failure(1, "not found");
}

#[tokio::test]
async fn control_characters_in_user_text_are_escaped() {
    let gateway = create_directory("").start().await;
    run_cli(&gateway, "queues pause root").expect_success();
    let submit_arguments = "submit -r memory=1g,vcores=1 -- echo '\x1b[2J\u{202e}'";
    let job_id = run_cli(&gateway, submit_arguments).expect_success();

    let cancel_output = run_cli(&gateway, &format!("cancel {job_id} --reason 'a\u{202e}b'"));
    assert_eq!(cancel_output.status, 0, "{cancel_output:?}");

    for output in [
        cancel_output,
        run_cli(&gateway, &format!("jobs {job_id}")),
        run_cli(&gateway, &format!("watch {job_id}")),
    ] {
        assert!(output.stdout.contains("\\u{202e}"), "{output:?}");
        assert!(!output.stdout.contains(['\x1b', '\u{202e}']), "{output:?}");
    }
}
