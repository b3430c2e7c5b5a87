//! The sizes of SQLite's files. `interop/test_full_disk.py` has the tests that need a small file system.

use std::{
    fs,
    sync::atomic::{AtomicBool, Ordering},
    thread,
};

use tempfile::TempDir;

use super::{Sqlite, checkpoint::MAX_LOG_FRAMES};
use crate::store::{
    AccessMode, BatchStatement, Connection, Database, Transaction, Value,
    connection::run_in_transaction, query::Query,
};

const MIB: u64 = 1 << 20;
const CREATE_TABLE: &str = "CREATE TABLE blobs (body BLOB)";

fn get_file_size(directory: &TempDir, name: &str) -> u64 {
    fs::metadata(directory.path().join(name)).unwrap().len()
}

fn commit_sql(connection: &mut dyn Connection, sql: &str) {
    let statement = BatchStatement::from_sql(sql, Vec::new());
    assert!(connection.commit_statements(&[statement]).unwrap());
}

fn count_rows(connection: &mut dyn Connection) -> i64 {
    Query::new("SELECT count(*) FROM blobs", &[])
        .fetch_one(connection, |[count]: &[Value; 1]| count.as_int())
        .unwrap()
}

#[test]
fn log_is_bounded_while_reads_overlap() {
    let directory = TempDir::new().unwrap();
    let database = Sqlite::open_with_lock(directory.path()).unwrap();
    let mut writer = database.connect(AccessMode::ReadWrite).unwrap();
    writer.execute_script(CREATE_TABLE).unwrap();
    let is_finished = AtomicBool::new(false);

    // Each transaction runs 3000 queries, so at least one reader is almost always in a transaction.
    let read_repeatedly = || {
        let mut reader = database.connect(AccessMode::ReadOnly).unwrap();
        while !is_finished.load(Ordering::Relaxed) {
            run_in_transaction(&mut *reader, Transaction::Snapshot, |reader| {
                let initial_count = count_rows(reader);
                for _ in 0..3000 {
                    assert_eq!(count_rows(reader), initial_count);
                }
                anyhow::Ok(())
            })
            .unwrap();
        }
    };

    let max_log_bytes = MAX_LOG_FRAMES as u64 * 4096 + 4 * MIB;
    let mut peak_log_bytes = 0;
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(read_repeatedly);
        }
        for _ in 0..2 * max_log_bytes / MIB {
            commit_sql(&mut *writer, "INSERT INTO blobs VALUES (zeroblob(1 << 20))");
            peak_log_bytes = peak_log_bytes.max(get_file_size(&directory, "schedgate.db-wal"));
        }
        is_finished.store(true, Ordering::Relaxed);
    });

    assert!(peak_log_bytes <= max_log_bytes, "{peak_log_bytes} bytes");
}

/// Creates a database as release 0.1.0 did, without incremental vacuum, with 24 rows of 1 MiB.
fn create_legacy_database() -> TempDir {
    let directory = TempDir::new().unwrap();
    let connection = rusqlite::Connection::open(directory.path().join("schedgate.db")).unwrap();
    let inserts = "INSERT INTO blobs VALUES (zeroblob(1 << 20));".repeat(24);
    connection
        .execute_batch(&format!(
            "PRAGMA journal_mode = WAL; {CREATE_TABLE}; {inserts}"
        ))
        .unwrap();
    directory
}

#[test]
fn files_of_a_legacy_database_shrink_after_deletions() {
    // The checkpoint after a single large slice truncates the database file, but not the log.
    let cases = [(true, 12, 500), (true, 12, 10_000), (false, 2, 500)];
    for (is_rewritten_at_open, retained_rows, max_pages) in cases {
        let directory = create_legacy_database();
        let database = if is_rewritten_at_open {
            Sqlite::open_with_lock(directory.path())
        } else {
            Sqlite::open_without_lock(directory.path())
        };
        let database = database.unwrap();
        let mut connection = database.connect(AccessMode::ReadWrite).unwrap();

        let delete = format!("DELETE FROM blobs WHERE rowid <= 24 - {retained_rows}");
        commit_sql(&mut *connection, &delete);
        while connection.release_free_space(max_pages).unwrap() {}

        let total_bytes = get_file_size(&directory, "schedgate.db")
            + get_file_size(&directory, "schedgate.db-wal");
        assert!(
            total_bytes < (retained_rows + 2) * MIB,
            "{total_bytes} bytes"
        );
        assert_eq!(count_rows(&mut *connection) as u64, retained_rows);
    }
}
