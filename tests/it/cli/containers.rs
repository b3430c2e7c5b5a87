//! Container jobs on the command line. The gateway has no cluster, so each job remains pending.

use std::fs;

use serde_json::{Value, json};

use super::*;

const RESOURCES: &str = "-r memory=1g,vcores=0.5";
const YAML_JOB: &str = "name: load
stages: [{instances: 2, resources_text: 'memory=1g, vcores=1'}]
container:
  image: load:1
  environment: {RATE: 1.10}
";

async fn start_gateway() -> TestGateway {
    GatewayDirectory::new("").start().await
}

/// Runs `command`, which prints one job, and returns that job.
fn run_and_parse_job(gateway: &TestGateway, command: &str) -> Value {
    run_cli(gateway, command).expect_json()["job"].take()
}

#[tokio::test]
async fn image_flag_creates_a_container_job() {
    let gateway = start_gateway().await;

    let command = format!("submit -o json {RESOURCES} --image python:3 -e A=b -- python3 load.py");
    let job = run_and_parse_job(&gateway, &command);
    let expected =
        json!({"image": "python:3", "command": ["python3", "load.py"], "environment": {"A": "b"}});
    assert_eq!(job["definition"]["container"], expected);
    assert_eq!(job["definition"]["name"], "python3");

    let status = run_cli(&gateway, &format!("jobs {}", job["id"].as_str().unwrap()));
    assert!(
        status.stdout.contains("container python:3 python3 load.py"),
        "{}",
        status.stdout
    );

    let command = format!("submit -o json {RESOURCES} --image example.com:5000/etl/load:1");
    assert_eq!(
        run_and_parse_job(&gateway, &command)["definition"]["name"],
        "load"
    );
}

#[tokio::test]
async fn flags_are_merged_with_a_job_file() {
    let gateway = start_gateway().await;
    fs::write(gateway.get_path("job"), YAML_JOB).unwrap();

    let job = run_and_parse_job(&gateway, "submit job -o json");
    let expected = json!({"image": "load:1", "environment": {"RATE": "1.10"}});
    assert_eq!(job["definition"]["container"], expected);

    fs::write(gateway.get_path("job"), job["definition"].to_string()).unwrap();
    let job = run_and_parse_job(&gateway, "submit job -o json --image load:2 -- check");
    let expected =
        json!({"image": "load:2", "command": ["check"], "environment": {"RATE": "1.10"}});
    assert_eq!(job["definition"]["container"], expected);
}

#[tokio::test]
async fn array_element_has_its_index_and_can_be_resubmitted_with_another_image() {
    let gateway = start_gateway().await;
    let command = format!("submit -o json {RESOURCES} --image load:1 --array 7");
    let response = run_cli(&gateway, &command).expect_json();
    let job_id = response["results"][0]["job"]["id"].as_str().unwrap();
    run_cli(&gateway, &format!("cancel {job_id} -o json")).expect_json();

    let job = run_and_parse_job(
        &gateway,
        &format!("resubmit {job_id} -o json --image load:2"),
    );

    let expected = json!({"image": "load:2", "environment": {"SCHEDGATE_ARRAY_INDEX": "7"}});
    assert_eq!(job["definition"]["container"], expected);
}

#[tokio::test]
async fn invalid_image_or_conflicting_launch_is_rejected() {
    let gateway = start_gateway().await;
    fs::write(gateway.get_path("job"), "name: a\ntask: {command: [a]}").unwrap();

    run_cli(&gateway, &format!("submit {RESOURCES} --image Load"))
        .assert_failure(1, "lower-case repository");
    run_cli(
        &gateway,
        &format!("submit {RESOURCES} --image a --yarn -- a"),
    )
    .assert_failure(2, "--yarn");
    run_cli(&gateway, "submit job --image a").assert_failure(2, "requires a container job");
}
