//! The interface that a database implements. Statements number their parameters `$1`, `$2`, etc.

use super::{
    statement::BatchStatement,
    timeline::{PrimaryStatus, Timeline},
    value::Value,
};
use crate::error::{Error, Result};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum AccessMode {
    ReadOnly,
    ReadWrite,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Transaction {
    /// Reads a consistent snapshot of the store.
    Snapshot,
    /// Excludes every other exclusive transaction, on any replica.
    Exclusive,
}

#[derive(Clone, Copy)]
pub enum TransactionEnd {
    Commit,
    Rollback,
}

impl TransactionEnd {
    pub fn as_sql(self) -> &'static str {
        match self {
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
        }
    }
}

/// The schema keywords that differ between databases.
pub struct Dialect {
    /// The type of an integer primary key.
    pub integer_key: &'static str,
    /// The type of text that sorts bytewise.
    pub text: &'static str,
    pub blob: &'static str,
    /// The table option that stores rows in the primary key's index.
    pub clustered_option: &'static str,
    /// Follows the columns of an index of `jobs`, to order equal entries by `id`. Empty if they already are.
    pub id_index_suffix: &'static str,
}

/// Receives a result row, and returns whether to continue with the next one.
pub type RowCallback<'a> = dyn FnMut(&[Value]) -> Result<bool> + 'a;

/// Receives the index of a parameter row, and a result row that it matched.
pub type MatchCallback<'a> = dyn FnMut(usize, &[Value]) -> Result<()> + 'a;

/// A blocking connection. A database failure is reported as [`Error::Unavailable`].
pub trait Connection: Send {
    fn begin_transaction(&mut self, kind: Transaction) -> Result<()>;

    fn end_transaction(&mut self, end: TransactionEnd) -> Result<()> {
        self.execute_script(end.as_sql())
    }

    /// Executes statements that have no parameters.
    fn execute_script(&mut self, sql: &str) -> Result<()>;

    fn query(&mut self, sql: &str, parameters: &[Value], on_row: &mut RowCallback) -> Result<()>;

    /// Like [`Self::query`], but a database whose plans depend on parameter values plans the query on each call.
    fn query_with_custom_plan(
        &mut self,
        sql: &str,
        parameters: &[Value],
        on_row: &mut RowCallback,
    ) -> Result<()> {
        self.query(sql, parameters, on_row)
    }

    /// Returns the condition that `column` equals `parameter`, for a query that must read the index on `column`.
    fn render_key_equality(&self, column: &str, parameter: &str) -> String {
        format!("{column} = {parameter}")
    }

    /// Runs a query once for each parameter row.
    fn query_each(&mut self, batch: &BatchStatement, on_match: &mut MatchCallback) -> Result<()>;

    /// Executes `batch` within the current transaction.
    fn execute_statement(&mut self, batch: &BatchStatement) -> Result<()> {
        for parameters in batch.rows() {
            self.query(batch.sql(), parameters, &mut |_| Ok(true))?;
        }
        Ok(())
    }

    /// Executes `batches` in one durable transaction. If the first one modifies no row, stores nothing and returns
    /// false. After an error it is unknown whether the transaction was committed.
    fn commit_statements(&mut self, batches: &[BatchStatement]) -> Result<bool>;

    /// Returns up to `max_pages` pages of deleted rows to the file system, unless the database does so automatically.
    /// Returns whether to call it again.
    fn release_free_space(&mut self, _max_pages: usize) -> Result<bool> {
        Ok(false)
    }

    /// Marks the replica at `address` as connected, until this connection closes.
    fn register_session(&mut self, _address: &str) -> Result<()> {
        Ok(())
    }

    /// Whether the database can determine that the session registered for `address` has closed.
    fn is_session_closed(&mut self, _address: &str) -> Result<bool> {
        Ok(false)
    }

    /// Returns the server's timeline, if the database has replication. It is constant for a read-write connection:
    /// once the server is on another timeline, every call fails, and the caller must reconnect.
    fn get_timeline(&mut self) -> Result<Option<Timeline>> {
        Ok(None)
    }

    fn get_primary_status(&mut self) -> Result<PrimaryStatus> {
        Ok(PrimaryStatus::default())
    }
}

pub trait Database: Send + Sync {
    fn connect(&self, mode: AccessMode) -> Result<Box<dyn Connection>>;

    fn dialect(&self) -> &Dialect;

    /// Whether several replicas may use the database concurrently.
    fn is_shared(&self) -> bool;
}

/// Runs `operation` in one transaction, which is rolled back if `operation` fails.
pub fn run_in_transaction<T, E: From<Error>>(
    connection: &mut dyn Connection,
    kind: Transaction,
    operation: impl FnOnce(&mut dyn Connection) -> Result<T, E>,
) -> Result<T, E> {
    connection.begin_transaction(kind)?;

    match operation(connection) {
        Ok(value) => {
            connection.end_transaction(TransactionEnd::Commit)?;
            Ok(value)
        }
        Err(error) => {
            // The operation's error is the cause, so it takes precedence over a failed rollback.
            connection.end_transaction(TransactionEnd::Rollback).ok();
            Err(error)
        }
    }
}

/// Builds the error for a database failure.
pub fn build_store_error(cause: impl std::fmt::Display) -> Error {
    Error::Unavailable(format!("the store failed: {cause}"))
}
