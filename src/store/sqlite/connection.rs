//! SQLite's implementation of [`Connection`].

use std::{path::PathBuf, sync::Arc};

use rusqlite::{OpenFlags, TransactionBehavior, config::DbConfig};
use tracing::debug;

use super::{
    checkpoint::{BUSY_TIMEOUT, Checkpointer, truncate_log},
    reader_gate::{ReadPermit, ReaderGate},
    reserve::DiskReserve,
    statement::PreparedStatement,
    vacuum::{PageUsage, read_page_count, remove_free_pages},
};
use crate::{
    error::Result,
    store::{
        connection::{
            AccessMode, Connection, MatchCallback, RowCallback, Transaction, TransactionEnd,
            build_store_error,
        },
        statement::BatchStatement,
        value::Value,
    },
};

const STATEMENT_CACHE_CAPACITY: usize = 64;

const READ_WRITE_PRAGMAS: &str = "
    PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA cache_size = -65536;
    PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 67108864; PRAGMA temp_store = MEMORY";
const READ_ONLY_PRAGMAS: &str =
    "PRAGMA query_only = ON; PRAGMA cache_size = -8192; PRAGMA temp_store = MEMORY";

/// The state that the connections of one process share.
pub struct StoreFiles {
    pub database_path: PathBuf,
    pub reader_gate: Arc<ReaderGate>,
    /// `None` unless this process has locked the directory.
    pub reserve: Option<DiskReserve>,
}

impl StoreFiles {
    pub fn open_database(&self, mode: AccessMode) -> Result<rusqlite::Connection> {
        let flags = OpenFlags::SQLITE_OPEN_READ_WRITE | OpenFlags::SQLITE_OPEN_NO_MUTEX;
        let connection = rusqlite::Connection::open_with_flags(&self.database_path, flags)?;
        connection.busy_timeout(BUSY_TIMEOUT)?;
        connection.set_prepared_statement_cache_capacity(STATEMENT_CACHE_CAPACITY);
        // Otherwise a statement with a bound LIMIT is planned again on each execution.
        connection.set_db_config(DbConfig::SQLITE_DBCONFIG_ENABLE_QPSG, true)?;
        connection.execute_batch(match mode {
            AccessMode::ReadWrite => READ_WRITE_PRAGMAS,
            AccessMode::ReadOnly => READ_ONLY_PRAGMAS,
        })?;
        Ok(connection)
    }

    /// Reduces the database file, the log and the reserve to their minimum sizes.
    pub fn compact_files(&self, connection: &rusqlite::Connection) -> Result<()> {
        self.run_with_reserved_space(connection, || Ok(()))
    }

    /// Runs `operation` with the space of the reserve and of the log available to it.
    fn run_with_reserved_space<T>(
        &self,
        connection: &rusqlite::Connection,
        operation: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        self.release_reserve()?;
        let result = truncate_log(connection, &self.reader_gate).and_then(|()| operation());
        self.restore_reserve();
        result
    }

    pub fn release_reserve(&self) -> Result<()> {
        match &self.reserve {
            Some(reserve) => reserve.release_space().map_err(build_store_error),
            None => Ok(()),
        }
    }

    pub fn restore_reserve(&self) {
        if let Some(reserve) = &self.reserve {
            reserve.reserve_minimum();
        }
    }
}

pub struct SqliteConnection {
    inner: rusqlite::Connection,
    mode: AccessMode,
    files: Arc<StoreFiles>,
    checkpointer: Checkpointer,
    /// The largest size of the database that `release_free_space` has observed since the last compaction.
    peak_bytes: u64,
    /// Held by a read-only connection during a transaction.
    transaction_permit: Option<ReadPermit>,
}

impl SqliteConnection {
    pub fn open(files: Arc<StoreFiles>, mode: AccessMode) -> Result<Self> {
        Ok(Self {
            inner: files.open_database(mode)?,
            mode,
            files,
            checkpointer: Checkpointer::default(),
            peak_bytes: 0,
            transaction_permit: None,
        })
    }

    /// Executes one statement that has no parameters, and parses it only once.
    fn execute_cached(&self, sql: &str) -> Result<()> {
        self.inner.prepare_cached(sql)?.raw_execute()?;
        Ok(())
    }

    /// Returns `None` if the connection needs no permit, or already has one.
    fn acquire_read_permit(&self) -> Option<ReadPermit> {
        let needs_permit = self.mode == AccessMode::ReadOnly && self.transaction_permit.is_none();
        needs_permit.then(|| self.files.reader_gate.acquire_permit())
    }

    /// Runs a write transaction. SQLite reports a full disk with several error codes, so the transaction is retried
    /// once, with the reserved space, after any failure.
    fn run_write<T>(&mut self, write: impl Fn(&Self) -> Result<T>) -> Result<T> {
        let value = write(self).or_else(|_| {
            self.files
                .run_with_reserved_space(&self.inner, || write(self))
        })?;

        // The write is durable even if this fails. The log then grows, until a write fails and reports the cause.
        if let Err(error) = self
            .checkpointer
            .checkpoint_if_due(&self.inner, &self.files.reader_gate)
        {
            debug!(%error, "a checkpoint failed");
        }
        Ok(value)
    }

    fn try_commit_statements(&self, batches: &[BatchStatement]) -> Result<bool> {
        let transaction =
            rusqlite::Transaction::new_unchecked(&self.inner, TransactionBehavior::Immediate)?;
        let initial_usage = PageUsage::read_from(&transaction)?;

        for (index, batch) in batches.iter().enumerate() {
            if batch.is_empty() {
                continue;
            }

            let mut statement = PreparedStatement::new(&transaction, batch.sql())?;
            for parameters in batch.rows() {
                let modified_row_count = statement.execute_row(parameters)?;
                if index == 0 && modified_row_count == 0 {
                    return Ok(false);
                }
            }
        }

        self.reserve_for_growth(&initial_usage)?;
        transaction.commit()?;
        Ok(true)
    }

    /// Fails if the current transaction enlarges the database and the reserve cannot be allocated. Takeovers and
    /// deletions therefore still succeed when the disk has no space for new jobs.
    fn reserve_for_growth(&self, initial_usage: &PageUsage) -> Result<()> {
        if read_page_count(&self.inner)? <= initial_usage.page_count() {
            return Ok(());
        }

        let usage = PageUsage::read_from(&self.inner)?;
        let has_grown = usage.count_used_pages() > initial_usage.count_used_pages();
        match &self.files.reserve {
            Some(reserve) if has_grown => reserve
                .reserve_for_database(usage.total_bytes())
                .map_err(build_store_error),
            _ => Ok(()),
        }
    }

    /// Compacts the files, if the database has shrunk by an eighth of `peak_bytes`. The size of its file does not
    /// indicate that: any checkpoint may have truncated the file, without truncating the log.
    fn shrink_files(&mut self, total_bytes: u64) -> Result<()> {
        if total_bytes < self.peak_bytes / 8 * 7 {
            self.files.compact_files(&self.inner)?;
            self.peak_bytes = total_bytes;
        }
        Ok(())
    }
}

impl Connection for SqliteConnection {
    fn begin_transaction(&mut self, kind: Transaction) -> Result<()> {
        let permit = self.acquire_read_permit();
        self.execute_cached(match kind {
            Transaction::Snapshot => "BEGIN",
            Transaction::Exclusive => "BEGIN IMMEDIATE",
        })?;
        self.transaction_permit = permit;
        Ok(())
    }

    fn end_transaction(&mut self, end: TransactionEnd) -> Result<()> {
        let result = self.execute_cached(end.as_sql());
        self.transaction_permit = None;
        result
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        Ok(self.inner.execute_batch(sql)?)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], on_row: &mut RowCallback) -> Result<()> {
        let _permit = self.acquire_read_permit();
        PreparedStatement::new(&self.inner, sql)?.query_rows(parameters, on_row)
    }

    fn query_each(&mut self, batch: &BatchStatement, on_match: &mut MatchCallback) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }

        let _permit = self.acquire_read_permit();
        // One transaction acquires the file's locks once for all rows.
        let _transaction = if batch.rows().len() > 1 && self.inner.is_autocommit() {
            Some(self.inner.unchecked_transaction()?)
        } else {
            None
        };
        let mut statement = PreparedStatement::new(&self.inner, batch.sql())?;
        for (index, parameters) in batch.rows().iter().enumerate() {
            statement.query_rows(parameters, &mut |row| {
                on_match(index, row)?;
                Ok(true)
            })?;
        }
        Ok(())
    }

    fn commit_statements(&mut self, batches: &[BatchStatement]) -> Result<bool> {
        self.run_write(|connection| connection.try_commit_statements(batches))
    }

    fn release_free_space(&mut self, max_pages: usize) -> Result<bool> {
        let total_bytes = PageUsage::read_from(&self.inner)?.total_bytes();
        self.peak_bytes = self.peak_bytes.max(total_bytes);

        let has_removed_pages =
            self.run_write(|connection| remove_free_pages(&connection.inner, max_pages))?;
        if !has_removed_pages {
            self.shrink_files(total_bytes)?;
        }
        Ok(has_removed_pages)
    }
}
