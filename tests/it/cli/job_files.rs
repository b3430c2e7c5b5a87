//! The formats and encodings of job files, their combination with flags, and their errors.

use std::fs::{self, File};

use serde_json::json;

use super::*;

const YAML_JOB: &str = "# nightly
name: café
user: ana
queue: etl
max_runtime: 600s
labels: {version: 1.10, urgent: no}
stages:
  - instances: 2
    resources_text: memory=2g, vcores=1
task:
  command: [sleep, 5]
";
const JSON_JOB: &str = r#"{"name": "café", "user": "ana", "queue": "etl", "maxRuntime": "600s",
	"labels": {"version": "1.10", "urgent": "no"},
	"stages": [{"instances": 2, "resourcesText": "memory=2g, vcores=1"}], "task": {"command": ["sleep", "5"]}}"#;

/// Writes `content` to the file `job`, and submits that file with `flags`.
fn submit_file(gateway: &TestGateway, content: impl AsRef<[u8]>, flags: &str) -> CommandOutput {
    fs::write(gateway.get_path("job"), content).unwrap();
    run_cli(gateway, &format!("submit job -o json {flags}"))
}

#[tokio::test]
async fn every_format_and_encoding_parses_to_same_definition() {
    let gateway = create_directory("").start().await;
    let expected: serde_json::Value = serde_json::from_str(JSON_JOB).unwrap();

    for text in [YAML_JOB, JSON_JOB] {
        let with_bom_and_crlf = format!("\u{feff}{}", text.replace('\n', "\r\n"));
        let utf16_bytes: Vec<_> = with_bom_and_crlf
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect();

        for content in [text.as_bytes(), with_bom_and_crlf.as_bytes(), &utf16_bytes] {
            let response = submit_file(&gateway, content, "").expect_json();
            assert_eq!(response["job"]["definition"], expected);
        }
    }

    let stdin = File::open(gateway.get_path("job")).unwrap();
    let response = CommandOutput::from_command(
        add_arguments(gateway.build_cli_command(), "submit - -o json").stdin(stdin),
    )
    .expect_json();
    assert_eq!(response["job"]["definition"], expected);
}

#[tokio::test]
async fn yaml_supports_merge_keys_long_numbers_and_the_units_of_flags() {
    let gateway = create_directory("").start().await;
    let yaml = "name: merged
user: ana
queue:
max_runtime: 1h 30m
labels: &labels {build: 12345678901234567890123456789012345678901, team: etl}
stages:
  - &stage {instances: 2, resources_text: 'memory=0.5 GiB, vcores=1'}
  - {instances: 1, <<: *stage}
task:
  command: [report]
  environment:
    <<: [{team: first, <<: {nested: 1.10}}, *labels]
";

    let job = &submit_file(&gateway, yaml, "").expect_json()["job"];

    assert_eq!(job["charge"]["memoryMb"], "1536");
    assert_eq!(job["definition"]["maxRuntime"], "5400s");
    assert_eq!(
        job["definition"]["task"]["environment"],
        json!({"build": "12345678901234567890123456789012345678901", "team": "first", "nested": "1.10"})
    );
    submit_file(&gateway, YAML_JOB.replace("600s", "100y"), "").expect_json();
}

#[tokio::test]
async fn long_name_is_truncated_in_the_job_list() {
    let gateway = create_directory("").start().await;
    submit_file(&gateway, YAML_JOB.replace("café", &"é".repeat(500)), "").expect_json();

    let table = run_cli(&gateway, "jobs").expect_success();

    assert!(table.contains(&format!(" {}… ", "é".repeat(59))), "{table}");
}

#[tokio::test]
async fn flags_override_fields_of_file() {
    let gateway = create_directory("").start().await;
    let flags = "-q default --priority -2 -l urgent=yes -r memory=1g,vcores=1 -e DAY=a=b";

    let response = submit_file(&gateway, YAML_JOB, flags).expect_json();

    let definition = &response["job"]["definition"];
    assert_eq!(definition["queue"], "default");
    assert_eq!(definition["priority"], -2);
    assert_eq!(definition["user"], "ana");
    assert_eq!(
        definition["labels"],
        json!({"version": "1.10", "urgent": "yes"})
    );
    assert_eq!(
        definition["stages"],
        json!([{"instances": 2, "resourcesText": "memory=1g,vcores=1"}])
    );
    assert_eq!(definition["task"]["environment"], json!({"DAY": "a=b"}));

    submit_file(&gateway, YAML_JOB, "-- true").assert_failure(2, "already specifies what to run");
    submit_file(&gateway, YAML_JOB, "-l a=1 -l a=2").assert_failure(2, "twice");
}

#[tokio::test]
async fn mantis_json_is_detected_and_combined_with_flags() {
    let gateway = GatewayDirectory::new("")
        .with_queues(&[("root.queues", "streams"), ("root.streams.capacity", "100")])
        .start()
        .await;
    let mantis_json = r#"{"name": "Sine", "user": "ana", "jobSla": {"durationType": "Perpetual"}}"#;

    let response = submit_file(&gateway, mantis_json, "--queue streams").expect_json();

    let job = &response["job"];
    assert_eq!(job["queue"], "root.streams");
    assert_eq!(job["user"], "ana");
    assert_eq!(job["definition"]["name"], "Sine");
    assert_eq!(job["definition"]["mantis"]["json"], mantis_json);

    submit_file(
        &gateway,
        mantis_json,
        "--queue streams --job-cluster Cosine",
    )
    .assert_failure(1, "does not match");
}

#[tokio::test]
async fn invalid_file_is_rejected_with_its_cause() {
    let gateway = create_directory("").start().await;

    for (content, expected_error) in [
        (
            YAML_JOB.replace("instances", "instanses").into_bytes(),
            "stages[0].instanses: unknown field; did you mean instances?",
        ),
        (
            YAML_JOB.replace("resources_text", "resources").into(),
            "use resources_text",
        ),
        (
            b"stages: [{resources: {memory_mb: 4GiB}}]".into(),
            "stages[0].resources.memory_mb: \"4GiB\" is not a number without a unit",
        ),
        (
            YAML_JOB.replace("600s", "600").into(),
            "max_runtime: \"600\" is not a duration: add a unit, such as 600s",
        ),
        (JSON_JOB.replace("\"600s\"", "600").into(), "such as 600s"),
        (YAML_JOB.replace("600s", "101y").into(), "at most 100 years"),
        (
            YAML_JOB.replace("1.10", "null").into(),
            "labels.version: the value is null",
        ),
        (
            YAML_JOB.replace("5]", "~]").into(),
            "task.command[1]: the value is null",
        ),
        (
            YAML_JOB.replace("user: ana", "<<: ana").into(),
            "must be a mapping",
        ),
        (YAML_JOB.replace("2g", "1.5g").into(), "write 1.5GiB"),
        (
            YAML_JOB.replace("user: ana", "queue: default").into(),
            "duplicate",
        ),
        (
            JSON_JOB.replace("\"user\"", "\"queue\"").into(),
            "duplicate",
        ),
        (
            JSON_JOB
                .replace("\"user\": \"ana\"", "\"max_runtime\": \"1s\"")
                .into(),
            "twice",
        ),
        (
            JSON_JOB.replace(": 2", ": true").into(),
            "stages[0].instances",
        ),
        (JSON_JOB.replace("}}", "},}").into(), "line 3"),
        (format!("{YAML_JOB}---\nname: [").into(), "invalid YAML"),
        (format!("[{JSON_JOB}]").into(), "one job"),
        (b"name: caf\xe9".into(), "UTF-8"),
        ("[".repeat(10_000).into(), "invalid YAML"),
        (Vec::new(), "empty"),
    ] {
        submit_file(&gateway, content, "").assert_failure(1, expected_error);
    }

    assert_eq!(run_cli(&gateway, "jobs").expect_success(), "");
}
