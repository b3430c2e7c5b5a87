//! Restores a backup into an empty store, and puts on hold the jobs that may have run since the backup.

use std::io::Read;

use anyhow::{Context, ensure};

use super::file::{Backup, BackupSummary, Cell, Chunk, Header, TABLES};
use crate::store::{
    connection::{AccessMode, Connection, Database, Transaction, run_in_transaction},
    leader::format_timeline,
    query::Query,
    recovery::hold_unfinished_jobs,
    schema::{LATEST_FORMAT, get_format_version, migrate_to_format},
    statement::{BatchStatement, Statement, StatementKind},
    value::Value,
};

/// Populates a store that no server has used, in one transaction. The rows are inserted into tables of the backup's
/// format, and then the later migrations are applied.
pub fn restore_backup(
    database: &dyn Database,
    mut backup: Backup<impl Read>,
    unix_time_ms: i64,
) -> anyhow::Result<BackupSummary> {
    let header: Header = backup.read_message()?.context("the backup is empty")?;
    let format = usize::try_from(header.format_version).unwrap_or(usize::MAX);
    ensure!(
        format <= LATEST_FORMAT,
        "a newer release wrote this backup: its format is {format}, and this release reads up to {LATEST_FORMAT}"
    );
    ensure!(format > 0, "the backup is corrupt: its format is 0");

    let mut connection = database.connect(AccessMode::ReadWrite)?;
    run_in_transaction(&mut *connection, Transaction::Exclusive, |connection| {
        migrate_to_format(connection, database.dialect(), format)?;
        claim_unused_store(connection, format)?;

        let mut job_count = 0;
        while let Some(chunk) = backup.read_message::<Chunk>()? {
            insert_chunk(connection, &chunk)?;
            job_count += chunk.count_jobs();
        }
        migrate_to_format(connection, database.dialect(), LATEST_FORMAT)?;

        let held_job_count = hold_unfinished_jobs(
            connection,
            "the store was restored from a backup",
            unix_time_ms,
        )?;
        let timeline = format_timeline(connection)?;
        connection.execute_statement(&BatchStatement::from_sql(
            "UPDATE leader SET timeline = $1",
            vec![Value::Text(&timeline)],
        ))?;

        Ok(BackupSummary {
            create_time_ms: header.create_time_ms,
            job_count,
            held_job_count,
        })
    })
}

/// The row lock prevents a server that starts concurrently from acquiring leadership, and the commit count forces a
/// reload.
fn claim_unused_store(
    connection: &mut dyn Connection,
    expected_format: usize,
) -> anyhow::Result<()> {
    let sql = "UPDATE leader SET epoch = 1, commits = 1 WHERE epoch = 0 RETURNING epoch";
    let is_claimed = get_format_version(connection)? == expected_format
        && Query::new(sql, &[]).has_rows(connection)?;
    ensure!(
        is_claimed,
        "the store is already in use: restore into a new data directory or an empty database"
    );
    Ok(())
}

fn insert_chunk(connection: &mut dyn Connection, chunk: &Chunk) -> anyhow::Result<()> {
    let table = TABLES
        .into_iter()
        .find(|table| *table == chunk.table)
        .context("the backup is corrupt: a chunk belongs to an unknown table")?;
    let column_count = chunk.column_count as usize;
    let cell_count = chunk.cells.len();
    ensure!(
        (1..=cell_count).contains(&column_count) && cell_count.is_multiple_of(column_count),
        "the backup is corrupt: a chunk of table {table} has {cell_count} cells in {column_count} columns"
    );

    let statement = Statement::new(StatementKind::Insert {
        table,
        column_count,
    });
    let rows = chunk
        .cells
        .chunks(column_count)
        .map(|row| row.iter().map(Cell::as_value).collect());
    Ok(connection.execute_statement(&BatchStatement::new(&statement, rows))?)
}
