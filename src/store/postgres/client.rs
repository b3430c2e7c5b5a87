//! The asynchronous client: a prepared statement cache, response timeouts, and pipelined commits.

use std::{pin::pin, task::Poll, time::Duration};

use foldhash::HashMap;
use futures_util::{FutureExt, TryFutureExt, TryStreamExt, future::LocalBoxFuture, poll};
use smallvec::SmallVec;
use tokio_postgres::{Client, RowStream, Statement};

use super::{bulk::render_bulk_sql, codec::ParameterArray};
use crate::{
    error::{Error, Result},
    store::{
        connection::{MatchCallback, RowCallback, build_store_error},
        query::PlanMode,
        statement::BatchStatement,
        value::Value,
    },
};

const MAX_CACHED_STATEMENTS: usize = 256;

/// Resolves to the number of modified rows. The request is sent when it is first polled.
type Request<'a> = LocalBoxFuture<'a, Result<u64, tokio_postgres::Error>>;

/// Prepared statements by their single-row SQL. The cache is cleared when it is full.
#[derive(Default)]
struct StatementCache(HashMap<String, Statement>);

impl StatementCache {
    fn get(&self, sql: &str) -> Option<Statement> {
        self.0.get(sql).cloned()
    }

    fn insert(&mut self, sql: &str, statement: &Statement) {
        if self.0.len() >= MAX_CACHED_STATEMENTS {
            self.0.clear();
        }
        self.0.insert(sql.to_owned(), statement.clone());
    }
}

pub struct AsyncClient {
    client: Client,
    /// Applies to each response, and to each row of a result.
    timeout: Duration,
    single_row_statements: StatementCache,
    bulk_statements: StatementCache,
}

impl AsyncClient {
    pub fn new(client: Client, timeout: Duration) -> Self {
        Self {
            client,
            timeout,
            single_row_statements: StatementCache::default(),
            bulk_statements: StatementCache::default(),
        }
    }

    pub fn set_timeout(&mut self, timeout: Duration) {
        self.timeout = timeout;
    }

    pub fn is_closed(&self) -> bool {
        self.client.is_closed()
    }

    pub async fn execute_script(&self, sql: &str) -> Result<()> {
        with_timeout(self.timeout, self.client.batch_execute(sql)).await
    }

    /// Returns whether `on_row` consumed every row.
    pub async fn query(
        &mut self,
        sql: &str,
        parameters: &[Value<'_>],
        plan_mode: PlanMode,
        on_row: &mut RowCallback<'_>,
    ) -> Result<bool> {
        let statement = self.prepare_single_row(sql).await?;
        let rows = match plan_mode {
            PlanMode::Cached => {
                with_timeout(self.timeout, self.client.query_raw(&statement, parameters)).await?
            }
            PlanMode::Custom => {
                // An unnamed statement is planned on each execution. The prepared one supplies the parameter types.
                let typed_parameters = parameters.iter().zip(statement.params().iter().cloned());
                with_timeout(
                    self.timeout,
                    self.client.query_typed_raw(sql, typed_parameters),
                )
                .await?
            }
        };
        self.read_rows(rows, on_row).await
    }

    pub async fn query_each(
        &mut self,
        batch: &BatchStatement<'_>,
        on_match: &mut MatchCallback<'_>,
    ) -> Result<()> {
        let statement = self.prepare_bulk(batch).await?;
        let arrays = ParameterArray::transpose_rows(batch.rows(), &statement);
        let rows = with_timeout(self.timeout, self.client.query_raw(&statement, arrays)).await?;

        let mut on_row = |row: &[Value]| {
            let parameter_row_index = row[0].as_int()? as usize;
            on_match(parameter_row_index, &row[1..])?;
            Ok(true)
        };
        self.read_rows(rows, &mut on_row).await?;
        Ok(())
    }

    pub async fn execute_statement(&mut self, batch: &BatchStatement<'_>) -> Result<()> {
        let statement = self.prepare_batch(batch).await?;
        with_timeout(self.timeout, self.build_request(batch, &statement)).await?;
        Ok(())
    }

    /// Requires two round trips: one for the first batch, and one for all the others.
    pub async fn commit_statements(&mut self, batches: &[BatchStatement<'_>]) -> Result<bool> {
        let mut prepared_batches = Vec::new();
        for batch in batches.iter().filter(|batch| !batch.is_empty()) {
            prepared_batches.push((batch, self.prepare_batch(batch).await?));
        }

        let mut requests = prepared_batches
            .iter()
            .map(|(batch, statement)| self.build_request(batch, statement));
        let Some(fence) = requests.next() else {
            return Ok(true);
        };
        if prepared_batches.len() == 1 {
            return Ok(self.run_pipeline([fence]).await? > 0);
        }

        let fence_row_count = self
            .run_pipeline([self.build_command("BEGIN"), fence])
            .await?;
        if fence_row_count == 0 {
            self.run_pipeline([self.build_command("ROLLBACK")]).await?;
            return Ok(false);
        }
        self.run_pipeline(requests.chain([self.build_command("COMMIT")]))
            .await?;
        Ok(true)
    }

    /// Prepares the form of `batch` that [`Self::build_request`] executes.
    async fn prepare_batch(&mut self, batch: &BatchStatement<'_>) -> Result<Statement> {
        match batch.rows() {
            [_] => self.prepare_single_row(batch.sql()).await,
            _ => self.prepare_bulk(batch).await,
        }
    }

    async fn prepare_single_row(&mut self, sql: &str) -> Result<Statement> {
        if let Some(statement) = self.single_row_statements.get(sql) {
            return Ok(statement);
        }

        let statement = with_timeout(self.timeout, self.client.prepare(sql)).await?;
        self.single_row_statements.insert(sql, &statement);
        Ok(statement)
    }

    async fn prepare_bulk(&mut self, batch: &BatchStatement<'_>) -> Result<Statement> {
        let sql = batch.sql();
        if let Some(statement) = self.bulk_statements.get(sql) {
            return Ok(statement);
        }

        let kind = batch
            .kind()
            .ok_or_else(|| Error::Internal(format!("this statement has no bulk form: {sql}")))?;
        // The server infers the parameter types from the single-row form.
        let single_row_statement = with_timeout(self.timeout, self.client.prepare(sql)).await?;
        let bulk_sql = render_bulk_sql(kind, single_row_statement.params());
        let statement = with_timeout(self.timeout, self.client.prepare(&bulk_sql)).await?;
        self.bulk_statements.insert(sql, &statement);
        Ok(statement)
    }

    fn build_request<'a>(
        &'a self,
        batch: &'a BatchStatement,
        statement: &'a Statement,
    ) -> Request<'a> {
        match batch.rows() {
            [parameters] => self.client.execute_raw(statement, parameters).boxed_local(),
            rows => {
                let arrays = ParameterArray::transpose_rows(rows, statement);
                self.client.execute_raw(statement, arrays).boxed_local()
            }
        }
    }

    fn build_command(&self, sql: &'static str) -> Request<'_> {
        self.client.batch_execute(sql).map_ok(|()| 0).boxed_local()
    }

    /// Sends `requests` in order without waiting for responses, and stops at the first that cannot be sent. Returns
    /// the total number of modified rows.
    async fn run_pipeline(&self, requests: impl IntoIterator<Item = Request<'_>>) -> Result<u64> {
        let mut pending_requests = Vec::new();
        let mut modified_row_count = 0;
        for mut request in requests {
            match poll!(&mut request) {
                Poll::Ready(result) => modified_row_count += result?,
                Poll::Pending => pending_requests.push(request),
            }
        }

        for request in pending_requests {
            modified_row_count += with_timeout(self.timeout, request).await?;
        }
        Ok(modified_row_count)
    }

    /// Returns whether `on_row` consumed every row.
    async fn read_rows(&self, rows: RowStream, on_row: &mut RowCallback<'_>) -> Result<bool> {
        let mut rows = pin!(rows);
        while let Some(row) = with_timeout(self.timeout, rows.try_next()).await? {
            let columns = (0..row.len())
                .map(|index| row.try_get(index))
                .collect::<Result<SmallVec<_, 8>, _>>()?;
            if !on_row(&columns)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub async fn with_timeout<T>(
    timeout: Duration,
    request: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T> {
    match tokio::time::timeout(timeout, request).await {
        Ok(result) => Ok(result?),
        Err(_) => Err(build_store_error(format!("no response within {timeout:?}"))),
    }
}

impl From<tokio_postgres::Error> for Error {
    /// Omits the server's `DETAIL` field, which quotes row contents.
    fn from(error: tokio_postgres::Error) -> Self {
        match error.as_db_error() {
            Some(database_error) => build_store_error(database_error.message()),
            None => build_store_error(format!("{:#}", anyhow::Error::from(error))),
        }
    }
}
