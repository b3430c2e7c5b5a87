//! One open connection with a blocking interface. It has its own runtime, which runs on the calling thread and only
//! during a call.

use std::{sync::Once, time::Duration};

use tokio::runtime::{Builder, Runtime};
use tokio_postgres::Row;

use super::{
    client::{AsyncClient, with_timeout},
    config::ConnectionConfig,
};
use crate::{
    error::{Error, Result},
    store::{
        connection::{MatchCallback, RowCallback, build_store_error},
        query::PlanMode,
        statement::BatchStatement,
        value::Value,
    },
};

/// A leader that is suspended during a commit holds the lock on the `leader` row, so the server ends its session
/// before its lease expires.
///
/// Every statement has an index, and the planner is restricted to index scans. Otherwise a plan that was created while
/// a table was small would scan the whole table on each commit, until the next `ANALYZE`.
const SESSION_SETTINGS: &str = "
    SET idle_in_transaction_session_timeout = '2s';
    SET default_transaction_isolation = 'read committed';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') <> 'remote_apply';
    SET enable_seqscan = off; SET enable_bitmapscan = off; SET enable_hashjoin = off; SET enable_mergejoin = off;
    SET jit = off; SET max_parallel_workers_per_gather = 0; SET client_min_messages = error";

/// The name of the current WAL file starts with the timeline id, from the moment of a promotion. The control file has
/// the old id until the next checkpoint. These functions require no privilege.
const SELECT_SERVER_PROPERTIES: &str = "
    SELECT current_setting('server_encoding') AS encoding, current_setting('fsync') AS fsync, system_identifier,
        ('x' || left(pg_walfile_name(pg_current_wal_insert_lsn()), 8))::bit(32)::bigint AS timeline_id
    FROM pg_control_system()";

/// The parts of a [`crate::store::Timeline`] that identify the server. They are constant for a connection.
#[derive(Clone, Copy, PartialEq)]
pub struct ServerIdentity {
    pub system_id: i64,
    pub timeline_id: i64,
}

/// Unlike a plain `Runtime`, it may be dropped on an async thread, and does not wait for a blocked DNS lookup.
struct OwnedRuntime(Option<Runtime>);

impl OwnedRuntime {
    fn new() -> Result<Self> {
        let runtime = Builder::new_current_thread()
            .enable_all()
            .build()
            .map_err(build_store_error)?;
        Ok(Self(Some(runtime)))
    }

    fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        let runtime = self.0.as_ref().expect("only `drop` takes the runtime");
        runtime.block_on(future)
    }
}

impl Drop for OwnedRuntime {
    fn drop(&mut self) {
        if let Some(runtime) = self.0.take() {
            runtime.shutdown_background();
        }
    }
}

/// The blocking form of [`AsyncClient`], which documents the methods.
pub struct BlockingConnection {
    server_identity: ServerIdentity,
    runtime: OwnedRuntime,
    client: AsyncClient,
}

impl BlockingConnection {
    pub fn open(config: &ConnectionConfig, timeout: Duration) -> Result<Self> {
        let runtime = OwnedRuntime::new()?;
        let client = runtime.block_on(config.connect_primary())?;

        let settings = format!(
            "{SESSION_SETTINGS}; SET statement_timeout = {}",
            timeout.as_millis()
        );
        let properties = runtime.block_on(with_timeout(timeout, async {
            client.batch_execute(&settings).await?;
            client.query_typed_one(SELECT_SERVER_PROPERTIES, &[]).await
        }))?;
        validate_server_properties(&properties)?;

        let server_identity = ServerIdentity {
            system_id: properties.try_get("system_identifier")?,
            timeline_id: properties.try_get("timeline_id")?,
        };
        Ok(Self {
            server_identity,
            runtime,
            client: AsyncClient::new(client, timeout),
        })
    }

    pub fn server_identity(&self) -> ServerIdentity {
        self.server_identity
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.client.set_timeout(timeout);
    }

    /// False if the server has closed the connection since the last call, as it does when it restarts.
    pub fn is_open(&self) -> bool {
        self.runtime.block_on(async {
            // The first yield polls the socket, and the second allows the connection's task to process the result.
            tokio::task::yield_now().await;
            tokio::task::yield_now().await;
        });
        !self.client.is_closed()
    }

    pub fn execute_script(&self, sql: &str) -> Result<()> {
        self.runtime.block_on(self.client.execute_script(sql))
    }

    pub fn query(
        &mut self,
        sql: &str,
        parameters: &[Value],
        plan_mode: PlanMode,
        on_row: &mut RowCallback,
    ) -> Result<bool> {
        self.runtime
            .block_on(self.client.query(sql, parameters, plan_mode, on_row))
    }

    pub fn query_each(
        &mut self,
        batch: &BatchStatement,
        on_match: &mut MatchCallback,
    ) -> Result<()> {
        self.runtime
            .block_on(self.client.query_each(batch, on_match))
    }

    pub fn execute_statement(&mut self, batch: &BatchStatement) -> Result<()> {
        self.runtime.block_on(self.client.execute_statement(batch))
    }

    pub fn commit_statements(&mut self, batches: &[BatchStatement]) -> Result<bool> {
        self.runtime
            .block_on(self.client.commit_statements(batches))
    }
}

fn validate_server_properties(properties: &Row) -> Result<()> {
    static FSYNC_WARNING: Once = Once::new();

    let encoding: &str = properties.try_get("encoding")?;
    if !matches!(encoding, "UTF8" | "SQL_ASCII") {
        let message =
            format!("the database's encoding is {encoding}: create it with ENCODING 'UTF8'");
        return Err(Error::precondition("STORE_ENCODING", message));
    }

    let fsync: &str = properties.try_get("fsync")?;
    if fsync == "off" {
        FSYNC_WARNING.call_once(|| {
            tracing::warn!("PostgreSQL runs with fsync = off, so a power failure can lose jobs");
        });
    }
    Ok(())
}
