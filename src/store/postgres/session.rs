//! PostgreSQL's implementation of [`Connection`], which reconnects between transactions.
//!
//! A connection that has failed is closed, which rolls back its transaction, and the next call opens a new one.

use std::{sync::Arc, time::Duration};

use super::{
    config::ConnectionConfig,
    connection::{BlockingConnection, ServerIdentity},
};
use crate::{
    error::Result,
    store::{
        connection::{
            AccessMode, Connection, MatchCallback, RowCallback, Transaction, TransactionEnd,
            build_store_error,
        },
        query::{PlanMode, Query},
        statement::BatchStatement,
        timeline::{PrimaryStatus, Timeline},
        value::Value,
    },
};

const READ_WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// List queries may take longer than the writer's statements.
const READ_ONLY_TIMEOUT: Duration = Duration::from_secs(30);
/// A migration or a restore may rewrite whole tables, and the other replicas wait for it.
const EXCLUSIVE_TRANSACTION_TIMEOUT: Duration = Duration::from_hours(1);

/// A snapshot locks no row, so it may remain open for as long as its reader requires.
const BEGIN_SNAPSHOT: &str = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;
    SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '10min'";
const BEGIN_EXCLUSIVE: &str =
    "BEGIN; SET LOCAL statement_timeout = 0; SET LOCAL idle_in_transaction_session_timeout = '1min';
    SELECT pg_advisory_xact_lock(hashtext('schedgate'), hashtext(current_schema()))";

/// A session lock is released when its connection closes. Each schema of a database may contain a separate store.
const ACQUIRE_SESSION_LOCK: &str =
    "SELECT 1 FROM pg_advisory_lock_shared(hashtext($1), hashtext(current_schema()))";
/// Returns a row if no session holds the lock.
const PROBE_SESSION_LOCK: &str =
    "SELECT 1 WHERE pg_try_advisory_xact_lock(hashtext($1), hashtext(current_schema()))";

/// Each read-write session holds a shared advisory lock with this first key, and its replica's id as the second key.
const REPLICA_LOCK_CLASS: &str = "hashtext('schedgate replica ' || current_schema())";

const SELECT_LEADER_TABLE_OID: &str = "SELECT 'leader'::regclass::oid::bigint";

pub struct Session {
    config: Arc<ConnectionConfig>,
    replica_id: i32,
    /// The response timeout outside an exclusive transaction.
    timeout: Duration,
    /// `None` after a failure.
    connection: Option<BlockingConnection>,
    /// For a read-write session, the server of its first connection. The state read from it may be invalid on another.
    required_server: Option<ServerIdentity>,
    /// Caches [`Timeline::table_oid`] for the current connection.
    table_oid: Option<i64>,
    transaction: Option<Transaction>,
}

impl Session {
    pub fn open(config: Arc<ConnectionConfig>, mode: AccessMode, replica_id: i32) -> Result<Self> {
        let timeout = match mode {
            AccessMode::ReadWrite => READ_WRITE_TIMEOUT,
            AccessMode::ReadOnly => READ_ONLY_TIMEOUT,
        };
        let connection = BlockingConnection::open(&config, timeout)?;
        let required_server = match mode {
            AccessMode::ReadWrite => {
                acquire_replica_lock(&connection, replica_id)?;
                Some(connection.server_identity())
            }
            AccessMode::ReadOnly => None,
        };
        Ok(Self {
            config,
            replica_id,
            timeout,
            connection: Some(connection),
            required_server,
            table_oid: None,
            transaction: None,
        })
    }

    fn reconnect(&mut self) -> Result<BlockingConnection> {
        let connection = BlockingConnection::open(&self.config, self.timeout)?;
        if let Some(required_server) = self.required_server {
            if required_server != connection.server_identity() {
                return Err(build_store_error("the database has failed over"));
            }
            acquire_replica_lock(&connection, self.replica_id)?;
        }

        self.table_oid = None;
        Ok(connection)
    }

    /// Reconnects if necessary, but never within a transaction. Closes the connection if `operation` fails.
    fn with_connection<T>(
        &mut self,
        operation: impl FnOnce(&mut BlockingConnection) -> Result<T>,
    ) -> Result<T> {
        let mut connection = match (self.connection.take(), self.transaction) {
            (Some(connection), Some(_)) => connection,
            (Some(connection), None) if connection.is_open() => connection,
            (_, None) => self.reconnect()?,
            (None, Some(_)) => {
                return Err(build_store_error(
                    "the connection was lost during a transaction",
                ));
            }
        };
        connection.set_timeout(match self.transaction {
            Some(Transaction::Exclusive) => EXCLUSIVE_TRANSACTION_TIMEOUT,
            Some(Transaction::Snapshot) | None => self.timeout,
        });

        let value = operation(&mut connection)?;
        self.connection = Some(connection);
        Ok(value)
    }

    fn run_query(
        &mut self,
        sql: &str,
        parameters: &[Value],
        plan_mode: PlanMode,
        on_row: &mut RowCallback,
    ) -> Result<()> {
        // PostgreSQL rejects text that contains NUL, so no stored text can match it.
        let contains_nul =
            |value: &Value| matches!(value, Value::Text(text) if text.contains('\0'));
        if parameters.iter().any(contains_nul) {
            return Ok(());
        }

        let is_exhausted = self
            .with_connection(|connection| connection.query(sql, parameters, plan_mode, on_row))?;
        // The unread rows may total a gigabyte, and only closing the connection stops their transfer.
        if !is_exhausted && self.transaction.is_none() {
            self.connection = None;
        }
        Ok(())
    }
}

fn acquire_replica_lock(connection: &BlockingConnection, replica_id: i32) -> Result<()> {
    connection.execute_script(&format!(
        "SELECT pg_advisory_lock_shared({REPLICA_LOCK_CLASS}, {replica_id})"
    ))
}

impl Connection for Session {
    fn begin_transaction(&mut self, kind: Transaction) -> Result<()> {
        self.with_connection(|connection| match kind {
            Transaction::Snapshot => connection.execute_script(BEGIN_SNAPSHOT),
            Transaction::Exclusive => {
                connection.set_timeout(EXCLUSIVE_TRANSACTION_TIMEOUT);
                connection.execute_script(BEGIN_EXCLUSIVE)
            }
        })?;
        self.transaction = Some(kind);
        Ok(())
    }

    fn end_transaction(&mut self, end: TransactionEnd) -> Result<()> {
        let result = self.execute_script(end.as_sql());
        self.transaction = None;
        result
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.with_connection(|connection| connection.execute_script(sql))
    }

    fn query(&mut self, sql: &str, parameters: &[Value], on_row: &mut RowCallback) -> Result<()> {
        self.run_query(sql, parameters, PlanMode::Cached, on_row)
    }

    fn query_with_custom_plan(
        &mut self,
        sql: &str,
        parameters: &[Value],
        on_row: &mut RowCallback,
    ) -> Result<()> {
        self.run_query(sql, parameters, PlanMode::Custom, on_row)
    }

    /// With `=`, the planner would drop `column` from the sort order, and might then scan the primary key for a value
    /// that it estimates to be common. With `IN`, only the index on `column` has the order.
    fn render_key_equality(&self, column: &str, parameter: &str) -> String {
        format!("{column} IN ({parameter}, {parameter})")
    }

    fn query_each(&mut self, batch: &BatchStatement, on_match: &mut MatchCallback) -> Result<()> {
        if batch.is_empty() {
            return Ok(());
        }
        self.with_connection(|connection| connection.query_each(batch, on_match))
    }

    fn execute_statement(&mut self, batch: &BatchStatement) -> Result<()> {
        self.with_connection(|connection| connection.execute_statement(batch))
    }

    fn commit_statements(&mut self, batches: &[BatchStatement]) -> Result<bool> {
        self.with_connection(|connection| connection.commit_statements(batches))
    }

    fn register_session(&mut self, address: &str) -> Result<()> {
        self.query(ACQUIRE_SESSION_LOCK, &[Value::Text(address)], &mut |_| {
            Ok(true)
        })
    }

    fn is_session_closed(&mut self, address: &str) -> Result<bool> {
        Query::new(PROBE_SESSION_LOCK, &[Value::Text(address)]).has_rows(self)
    }

    fn get_primary_status(&mut self) -> Result<PrimaryStatus> {
        // Every session waits for a synchronous standby if there is one, because it sets `synchronous_commit`.
        let sql = format!(
            "SELECT count(*), length(current_setting('synchronous_standby_names')) FROM pg_locks
             WHERE locktype = 'advisory' AND classid = {REPLICA_LOCK_CLASS}::oid AND objid::bigint <> $1
                 AND database = (SELECT oid FROM pg_database WHERE datname = current_database())"
        );
        let parameters = [Value::Int(self.replica_id.into())];
        Query::new(&sql, &parameters).fetch_one(self, |[other_lock_count, standby_names_length]| {
            Ok(PrimaryStatus {
                has_other_replicas: other_lock_count.as_int()? > 0,
                is_synchronous: standby_names_length.as_int()? > 0,
            })
        })
    }

    fn get_timeline(&mut self) -> Result<Option<Timeline>> {
        let server = self.with_connection(|connection| Ok(connection.server_identity()))?;
        let table_oid = match self.table_oid {
            Some(table_oid) => table_oid,
            None => {
                Query::new(SELECT_LEADER_TABLE_OID, &[]).fetch_one(self, |[oid]| oid.as_int())?
            }
        };
        self.table_oid = Some(table_oid);

        Ok(Some(Timeline {
            system_id: server.system_id,
            timeline_id: server.timeline_id,
            table_oid,
        }))
    }
}
