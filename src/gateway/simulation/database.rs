//! A real SQLite store whose next commit can be made to fail.

use std::sync::Arc;

use parking_lot::Mutex;
use tempfile::TempDir;

use crate::{
    error::{Error, Result},
    store::{
        AccessMode, BatchStatement, Connection, Database, Dialect, MatchCallback, RowCallback,
        Sqlite, Transaction, Value,
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum CommitFault {
    /// The commit returns an error, and stores nothing.
    BeforeCommit,
    /// The commit returns an error, although it is stored.
    AfterCommit,
}

pub struct FaultInjectingDatabase {
    sqlite: Sqlite,
    next_fault: Arc<Mutex<Option<CommitFault>>>,
    is_shared: bool,
    _directory: TempDir,
}

impl FaultInjectingDatabase {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        Self {
            sqlite: Sqlite::open_with_lock(directory.path()).unwrap(),
            next_fault: Arc::default(),
            is_shared: false,
            _directory: directory,
        }
    }

    /// Several writers may use it, as replicas share PostgreSQL.
    pub fn new_shared() -> Self {
        Self {
            is_shared: true,
            ..Self::new()
        }
    }

    pub fn set_fault(&self, commit_fault: Option<CommitFault>) {
        *self.next_fault.lock() = commit_fault;
    }
}

impl Database for FaultInjectingDatabase {
    fn connect(&self, mode: AccessMode) -> Result<Box<dyn Connection>> {
        let mut inner = self.sqlite.connect(mode)?;
        inner.execute_script("PRAGMA synchronous = OFF")?;
        Ok(Box::new(FaultInjectingConnection {
            inner,
            next_fault: self.next_fault.clone(),
        }))
    }

    fn dialect(&self) -> &Dialect {
        self.sqlite.dialect()
    }

    fn is_shared(&self) -> bool {
        self.is_shared
    }
}

struct FaultInjectingConnection {
    inner: Box<dyn Connection>,
    next_fault: Arc<Mutex<Option<CommitFault>>>,
}

impl Connection for FaultInjectingConnection {
    fn begin_transaction(&mut self, kind: Transaction) -> Result<()> {
        self.inner.begin_transaction(kind)
    }

    fn execute_script(&mut self, sql: &str) -> Result<()> {
        self.inner.execute_script(sql)
    }

    fn query(&mut self, sql: &str, parameters: &[Value], callback: &mut RowCallback) -> Result<()> {
        self.inner.query(sql, parameters, callback)
    }

    fn query_each(
        &mut self,
        statement: &BatchStatement,
        callback: &mut MatchCallback,
    ) -> Result<()> {
        self.inner.query_each(statement, callback)
    }

    fn commit_statements(&mut self, statements: &[BatchStatement]) -> Result<bool> {
        let Some(commit_fault) = self.next_fault.lock().take() else {
            return self.inner.commit_statements(statements);
        };
        if commit_fault == CommitFault::AfterCommit {
            self.inner.commit_statements(statements)?;
        }
        Err(Error::Unavailable("injected commit failure".into()))
    }
}
