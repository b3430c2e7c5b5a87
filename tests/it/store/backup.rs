//! A backup is complete and consistent, and a failed `backup` or `restore` changes nothing.

use std::{
    fs,
    io::{Read, Write},
    os::unix::fs::PermissionsExt,
};

use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use futures_util::future::join_all;
use schedgate::pb;
use serde_json::json;

use super::fixture::{
    assert_failure, call_json, create_backup, create_directory, dump_state, expect_success,
    list_job_ids, populate_store, query_count, start_from_backup, submit_job,
};
use crate::harness::{GatewayDirectory, build_command, build_task};

#[tokio::test]
async fn online_backup_restores_completely_through_sqlite() {
    let gateway = create_directory("").start().await;
    let job_ids = populate_store(&gateway).await.job_ids;
    let backup_path = create_backup(&gateway);
    let mode = fs::metadata(&backup_path).unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);

    // On PostgreSQL this converts a store in both directions. The second backup replaces the first.
    for subcommand in ["restore", "backup"] {
        let mut command = build_command();
        command.arg(subcommand).arg(&backup_path);
        command
            .arg("--data-dir")
            .arg(gateway.get_path("intermediate"));
        expect_success(command.output().unwrap());
    }
    let restored = start_from_backup(&backup_path).await;

    assert_eq!(dump_state(&restored).await, dump_state(&gateway).await);
    assert_eq!(
        submit_job(&restored, "ana", "etl", "request-0").await,
        job_ids[0]
    );
}

#[tokio::test]
async fn backup_has_the_queue_overrides_boosts_and_history() {
    let gateway = create_directory("").start().await;
    for request in [
        json!({ "properties": { "root.etl.maximum-applications": "7" }, "comment": "permanent" }),
        json!({ "properties": { "root.etl.capacity": "75", "root.web.capacity": "25" }, "ttl": "3600s" }),
    ] {
        call_json(&gateway, "QueueService/UpdateQueues", request).await;
    }

    let restored = start_from_backup(&create_backup(&gateway)).await;

    for method in ["ListQueues", "ListQueueRevisions", "ExportQueues"] {
        let rpc = format!("QueueService/{method}");
        assert_eq!(
            call_json(&restored, &rpc, json!({})).await,
            call_json(&gateway, &rpc, json!({})).await
        );
    }
}

#[tokio::test]
async fn backup_is_consistent_during_concurrent_submissions() {
    let gateway = create_directory("").start().await;
    let job = pb::JobDefinition {
        queue: "etl".into(),
        labels: [("a".into(), "b".into())].into(),
        ..build_task("ana", "memory=1g,vcores=1")
    };
    gateway.submit_job(job.clone()).await;

    let mut command = build_command();
    command
        .current_dir(gateway.directory.path())
        .args(["backup", "backup"])
        .args(gateway.directory.get_store_flags());
    let backup_task =
        tokio::task::spawn_blocking(move || expect_success(command.output().unwrap()));
    let submit_loops = (0..4).map(async |_| {
        while !backup_task.is_finished() {
            gateway.submit_job(job.clone()).await;
        }
    });
    join_all(submit_loops).await;
    backup_task.await.unwrap();

    let restored = start_from_backup(&gateway.get_path("backup")).await;
    let job_count = query_count(&restored.directory, "SELECT count(*) FROM jobs");
    assert!(job_count > 0);
    for sql in [
        "SELECT count(*) FROM labels WHERE name = 'a'",
        "SELECT count(DISTINCT job) FROM event_index",
    ] {
        assert_eq!(query_count(&restored.directory, sql), job_count, "{sql}");
    }
}

fn compress_bytes(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[tokio::test]
async fn invalid_backup_restores_nothing() {
    let gateway = create_directory("").start().await;
    populate_store(&gateway).await;
    let backup_path = create_backup(&gateway);
    let valid_backup_bytes = fs::read(&backup_path).unwrap();
    let mut decompressed = Vec::new();
    GzDecoder::new(&valid_backup_bytes[..])
        .read_to_end(&mut decompressed)
        .unwrap();

    let mut invalid_checksum_bytes = valid_backup_bytes.clone();
    invalid_checksum_bytes[valid_backup_bytes.len() - 6] ^= 1;
    // The version follows the magic line, the header's length and the field's tag.
    let mut newer_format = decompressed.clone();
    newer_format["schedgate backup\n".len() + 5] = 99;
    // This chunk is read after every valid row has been inserted.
    let unknown_table = [&decompressed[..], b"\0\0\0\x03\x0a\x01x"].concat();

    let mut target = create_directory("");
    for (bytes, expected) in [
        (Vec::new(), "not written by `schedgate backup`"),
        (
            compress_bytes(b"another file, longer than the magic line"),
            "not written by `schedgate backup`",
        ),
        (
            valid_backup_bytes[..valid_backup_bytes.len() / 2].to_vec(),
            "truncated or corrupt",
        ),
        (
            valid_backup_bytes[..valid_backup_bytes.len() - 1].to_vec(),
            "truncated or corrupt",
        ),
        (invalid_checksum_bytes, "truncated or corrupt"),
        (compress_bytes(&newer_format), "its format is 99"),
        (compress_bytes(&unknown_table), "the backup is corrupt"),
    ] {
        target = target.with_file("invalid", bytes);
        assert_failure(target.run_store_command("restore", "invalid"), expected);
    }

    expect_success(target.run_store_command("restore", &backup_path));
    let restored = target.start().await;
    assert_eq!(dump_state(&restored).await, dump_state(&gateway).await);
}

#[tokio::test]
async fn backup_and_restore_do_not_overwrite_other_data() {
    let mut gateway = create_directory("").start().await;
    let backup_path = create_backup(&gateway);
    let job_id = submit_job(&gateway, "ana", "etl", "after-backup").await;
    gateway.kill();

    let directory = &gateway.directory;
    assert_failure(
        directory.run_store_command("restore", &backup_path),
        "already in use",
    );
    assert_failure(
        directory.run_store_command("backup", "schedgate.toml"),
        "exists and is not a backup",
    );

    let original_bytes = fs::read(&backup_path).unwrap();
    let output = GatewayDirectory::new("").run_store_command("backup", &backup_path);
    assert_failure(output, "contains no store");
    assert_eq!(
        fs::read(&backup_path).unwrap(),
        original_bytes,
        "a failed backup must preserve the previous one"
    );

    gateway.restart().await;
    assert_eq!(list_job_ids(&gateway, json!({})).await, [job_id]);
}

#[test]
fn backup_of_an_uninitialized_database_fails() {
    let directory = GatewayDirectory::new("");
    fs::create_dir(directory.path().join("data")).unwrap();
    let directory = directory.with_file("data/schedgate.db", "");

    assert_failure(
        directory.run_store_command("backup", "backup"),
        "the database contains no store",
    );

    assert!(!directory.path().join("backup").exists());
}
