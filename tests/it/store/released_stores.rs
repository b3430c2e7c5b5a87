//! This release opens the stores and backups of every earlier one, and returns the responses that they returned.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use flate2::read::GzDecoder;
use serde_json::{Value, json};

use super::fixture::{call_json, expect_success, get_string, list_job_ids};
use crate::harness::{GatewayDirectory, TestGateway, get_postgres_url};

/// Returns the fixture directory of each release.
fn list_releases() -> Vec<PathBuf> {
    let fixtures_path = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/stores");
    let releases: Vec<_> = fs::read_dir(fixtures_path)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(!releases.is_empty());
    releases
}

fn create_release_directory(release: &Path) -> GatewayDirectory {
    let settings = fs::read_to_string(release.join("schedgate.toml")).unwrap();
    GatewayDirectory::new(&settings)
}

/// A later release may add fields, and may move a `message` to `diagnostics`.
fn is_json_superset(actual: &Value, recorded: &Value) -> bool {
    match (actual, recorded) {
        (_, Value::Object(recorded_fields)) => recorded_fields.iter().all(|(name, value)| {
            let is_moved_message = name == "message" && actual["diagnostics"] == *value;
            is_moved_message || is_json_superset(&actual[name], value)
        }),
        (Value::Array(actual_items), Value::Array(recorded_items)) => {
            let mut item_pairs = actual_items.iter().zip(recorded_items);
            actual_items.len() == recorded_items.len()
                && item_pairs.all(|(actual, recorded)| is_json_superset(actual, recorded))
        }
        _ => actual == recorded,
    }
}

async fn replay_recorded_calls(directory: GatewayDirectory, calls_path: &Path) {
    let gateway = directory.start().await;
    for line in fs::read_to_string(calls_path).unwrap().lines() {
        let (rpc, request, recorded): (String, Value, Value) = serde_json::from_str(line).unwrap();
        let response = call_json(&gateway, &rpc, request).await;
        assert!(
            is_json_superset(&response, &recorded),
            "{line}\nactual response: {response}"
        );
    }
    check_derived_data(&gateway).await;

    // Version 0.1.0 stored no history.
    let first_revision_kind = if calls_path.parent().unwrap().ends_with("0.1.0") {
        "QUEUE_REVISION_KIND_INITIAL"
    } else {
        "QUEUE_REVISION_KIND_START"
    };
    check_queue_history(gateway, first_revision_kind).await;
}

/// The stored queue files are the first revision: an update applies on top of them, and a rollback restores them.
async fn check_queue_history(mut gateway: TestGateway, first_revision_kind: &str) {
    let list_queues = async |gateway: &TestGateway| {
        call_json(gateway, "QueueService/ListQueues", json!({})).await
    };
    let released_queues = list_queues(&gateway).await;
    let history = call_json(&gateway, "QueueService/ListQueueRevisions", json!({})).await;
    let revision = &history["revisions"][0];
    assert_eq!(revision["kind"], first_revision_kind, "{history}");

    let request =
        json!({ "properties": { "root.web.user-limit-factor": "3" }, "etag": revision["etag"] });
    call_json(&gateway, "QueueService/UpdateQueues", request).await;
    gateway.restart().await;
    let export = call_json(&gateway, "QueueService/ExportQueues", json!({})).await;
    for expected in [
        "root.etl.maximum-capacity</name><value>25<",
        "root.web.user-limit-factor</name><value>3<",
    ] {
        assert!(get_string(&export["xml"]).contains(expected), "{export}");
    }

    call_json(&gateway, "QueueService/RollbackQueues", json!({})).await;
    assert_eq!(list_queues(&gateway).await, released_queues);
}

/// The jobs have the end reasons, indexed names and counts that their release did not store.
async fn check_derived_data(gateway: &TestGateway) {
    let job_list = call_json(gateway, "JobService/ListJobs", json!({})).await;
    for job in job_list["jobs"].as_array().unwrap() {
        assert_eq!(job["attempt"], 1, "{job}");
        assert_eq!(
            job["endReason"].is_string(),
            job["endTime"].is_string(),
            "{job}"
        );

        let named_ids = list_job_ids(gateway, json!({ "name": job["definition"]["name"] })).await;
        assert!(named_ids.iter().any(|job_id| job["id"] == *job_id), "{job}");
    }

    // Only a call with a filter reads the jobs.
    let filter = json!({ "submittedAfter": "1971-01-01T00:00:00Z" });
    assert_eq!(
        call_json(gateway, "JobService/CountJobs", json!({})).await,
        call_json(gateway, "JobService/CountJobs", json!({ "filter": filter })).await
    );
}

fn install_sqlite_store(directory: &GatewayDirectory, release: &Path) {
    fs::create_dir(directory.path().join("data")).unwrap();
    let compressed_file = File::open(release.join("sqlite.db.gz")).unwrap();
    let mut database_file = File::create(directory.path().join("data/schedgate.db")).unwrap();
    io::copy(&mut GzDecoder::new(compressed_file), &mut database_file).unwrap();
}

#[tokio::test]
async fn released_stores_open_with_all_their_data() {
    for release in list_releases() {
        let directory = create_release_directory(&release);
        if get_postgres_url().is_some() {
            directory.execute_sql(&fs::read_to_string(release.join("postgres.sql")).unwrap());
            replay_recorded_calls(directory, &release.join("postgres.jsonl")).await;
        } else {
            install_sqlite_store(&directory, &release);
            replay_recorded_calls(directory, &release.join("sqlite.jsonl")).await;
        }
    }
}

#[tokio::test]
async fn released_backups_restore_with_all_their_data() {
    for release in list_releases() {
        let directory = create_release_directory(&release);
        expect_success(directory.run_store_command("restore", release.join("backup")));
        replay_recorded_calls(directory, &release.join("backup.jsonl")).await;
    }
}
