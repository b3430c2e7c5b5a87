//! Arrays and job files with several documents, and the commands that select a set's jobs.

use std::fs;

use serde_json::json;

use super::*;

const SIZE: &str = "-r memory=1g,vcores=1";

fn count_jobs(gateway: &TestGateway, filter: &str) -> String {
    let table = run_cli(gateway, &format!("jobs --summary {filter}")).expect_success();
    let rows: Vec<_> = table.lines().skip(1).collect();
    rows.join(", ")
}

#[tokio::test]
async fn array_runs_each_index_once_and_wait_reports_failures() {
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;
    let script = "'echo $SCHEDGATE_ARRAY_INDEX >>indexes; [ $SCHEDGATE_ARRAY_INDEX != 5 ]'";
    let submit = |flags: &str| {
        let arguments = format!("submit -w --request-id once {flags} {SIZE} -- sh -c {script}");
        run_cli(&gateway, &arguments)
    };

    let first_ids = submit("--array 1-3").expect_success();
    let output = submit("--array 1-3,5-9:2");

    assert!(output.stdout.starts_with(&first_ids), "{output:?}");
    assert!(output.stderr.contains("(index 5) FAILED"), "{output:?}");
    output.assert_failure(1, "5 of 6 jobs succeeded");
    assert_eq!(count_jobs(&gateway, "--name sh"), "SUCCEEDED 5, FAILED 1");
    assert_eq!(count_jobs(&gateway, "--name other"), "");

    let response = submit("--array 9,11 -o json").expect_json();
    for result in response["results"].as_array().unwrap() {
        assert_eq!(result["job"]["state"], "JOB_STATE_SUCCEEDED");
    }
    let text = fs::read_to_string(gateway.get_path("indexes")).unwrap();
    let mut indexes: Vec<u32> = text.lines().map(|line| line.parse().unwrap()).collect();
    indexes.sort_unstable();
    assert_eq!(indexes, [1, 2, 3, 5, 7, 9, 11]);
}

#[tokio::test]
async fn wait_for_set_continues_through_gateway_restart() {
    let mut gateway = TestGateway::start("").await;
    let submit = start_cli(&gateway, &format!("submit -w --array 1-3 {SIZE} -- true"));
    submit.wait_for_output("submitted 3 of 3").await;

    gateway.restart().await;
    let _agent = start_agent(&gateway).await;

    let finished = submit.wait_for_exit().await;
    assert_eq!(finished.status, Some(0), "{}", finished.transcript);
    assert!(finished.transcript.contains("3 of 3 jobs succeeded"));
}

#[tokio::test]
async fn repeating_partly_rejected_array_submits_only_rejected_elements() {
    let gateway = GatewayDirectory::new("")
        .with_queues(&[
            ("root.queues", "default"),
            ("root.default.capacity", "100"),
            ("maximum-applications", "1200"),
        ])
        .start()
        .await;
    let arguments = format!("submit --array 1-2100 --name sweep {SIZE} -- true");

    let output = run_cli(&gateway, &arguments);
    let request_id = output.stderr.split_whitespace().last().unwrap().to_owned();
    assert_eq!(output.stdout.lines().count(), 1200);
    output.assert_failure(1, "index 1201 was rejected");

    run_cli(&gateway, "cancel --name sweep").expect_success();
    let arguments = arguments.replace(" -- ", &format!(" --request-id {request_id} -- "));
    let job_ids = run_cli(&gateway, &arguments).expect_success();

    assert_eq!(job_ids.lines().count(), 2100);
    assert_eq!(count_jobs(&gateway, ""), "QUEUED 900, CANCELLED 1200");
}

#[tokio::test]
async fn each_document_is_one_job_and_invalid_file_submits_none() {
    let gateway = TestGateway::start("").await;
    let write_file = |text: &str| fs::write(gateway.get_path("jobs"), text).unwrap();
    let yaml = "---\nname: a\n---\n# empty\n---\nname: b\npriority: 2\n---\n";
    let json = "{\"name\": \"a\"}\n{\"name\": \"b\", \"priority\": 2}\n";
    let submit_arguments = format!("submit jobs --request-id once {SIZE} -- true");

    write_file(&yaml.replace("priority", "priorty"));
    run_cli(&gateway, &submit_arguments).assert_failure(1, "document 2: priorty: unknown field");
    assert_eq!(count_jobs(&gateway, ""), "");

    write_file(yaml);
    let job_ids = run_cli(&gateway, &submit_arguments).expect_success();
    write_file(json);
    assert_eq!(
        run_cli(&gateway, &submit_arguments).expect_success(),
        job_ids
    );
    assert_eq!(count_jobs(&gateway, ""), "QUEUED 2");
    let job = gateway.get_job(job_ids.lines().last().unwrap()).await;
    assert_eq!(job.priority, 2);

    write_file(&yaml.replace("priority: 2", "queue: nowhere"));
    let output = run_cli(&gateway, &format!("validate jobs {SIZE}"));
    assert_eq!(output.status, 1);
    assert!(output.stdout.contains("Document 2: The job is not valid"));
}

#[tokio::test]
async fn invalid_set_or_retry_flags_are_usage_errors() {
    let directory = GatewayDirectory::new("").with_file("jobs", "name: a\n---\nname: b\n");
    let gateway = directory.start().await;

    for (arguments, expected_error) in [
        ("--array 1-100001 -- true", "at most 100000"),
        ("jobs --array 1-50001 -- true", "expand to 100002 jobs"),
        ("--array 1-2", "requires a job with a command"),
        ("--max-attempts 101 -- true", "1..=100"),
        ("--retry-delay 1s -- true", "require --max-attempts"),
        ("--max-attempts 2 --retry-on lost -- true", "node-failure"),
    ] {
        run_cli(&gateway, &format!("submit {SIZE} {arguments}")).assert_failure(2, expected_error);
    }
    assert_eq!(count_jobs(&gateway, ""), "");
}

#[tokio::test]
async fn watch_selects_jobs_by_label() {
    let gateway = TestGateway::start("").await;
    let submit = |label: &str| {
        run_cli(&gateway, &format!("submit -l {label} {SIZE} -- true")).expect_success()
    };
    submit("team=web");
    let expected_id = submit("team=data");

    let watch = start_cli(&gateway, "watch --cursor 0 --label team=data");

    // The job's id follows the time of the first event.
    assert_eq!(watch.wait_for_output("Z ").await, expected_id);
}

#[tokio::test]
async fn resubmit_copies_finished_job_and_applies_flags() {
    let gateway = create_directory("").start().await;
    let arguments = format!("submit -q etl -e DAY=1 --max-attempts 2 {SIZE} -o json -- load");
    let original = run_cli(&gateway, &arguments).expect_json()["job"].take();
    let job_id = original["id"].as_str().unwrap();
    run_cli(&gateway, &format!("resubmit {job_id}")).assert_failure(1, "has not finished");
    gateway.cancel_job(job_id).await;

    let arguments = format!("resubmit {job_id} --priority 3 -o json");
    let copy = run_cli(&gateway, &arguments).expect_json()["job"].take();

    let mut expected_definition = original["definition"].clone();
    expected_definition["priority"] = json!(3);
    assert_eq!(copy["definition"], expected_definition);
    assert_ne!(copy["id"], original["id"]);

    run_cli(&gateway, &format!("run {SIZE} -- true")).expect_success();
    let response = run_cli(&gateway, "jobs --name true -o json").expect_json();
    let job_id = response["jobs"][0]["id"].as_str().unwrap();
    run_cli(&gateway, &format!("resubmit {job_id}")).assert_failure(1, "run that command again");
}
