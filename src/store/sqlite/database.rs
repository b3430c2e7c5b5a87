//! SQLite's implementation of [`Database`]: the data directory and its files.

use std::{
    fs::{DirBuilder, File, OpenOptions, TryLockError},
    io,
    os::unix::fs::{DirBuilderExt, OpenOptionsExt},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, bail, ensure};
use parking_lot::Mutex;
use tracing::warn;

use super::{
    connection::{SqliteConnection, StoreFiles},
    reserve::DiskReserve,
    vacuum::{enable_incremental_vacuum, is_incremental},
};
use crate::{
    error::Result,
    store::connection::{AccessMode, Connection, Database, Dialect},
};

const DATABASE_FILE_NAME: &str = "schedgate.db";
const RESERVE_FILE_NAME: &str = "reserve";

pub struct Sqlite {
    files: Arc<StoreFiles>,
    /// Held while this process writes to the directory. The operating system releases it if the process terminates.
    _lock_file: Option<File>,
    /// Prevents the deletion of the log's index file. A full disk would prevent its re-creation, and so block reads.
    _keepalive_connection: Option<Mutex<rusqlite::Connection>>,
}

impl Sqlite {
    /// Creates `directory` if necessary, and locks it for this process.
    pub fn open_with_lock(directory: &Path) -> anyhow::Result<Self> {
        let format_context = || format!("cannot use the data directory {}", directory.display());
        DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(directory)
            .with_context(format_context)?;

        let lock_file = open_private_file(&directory.join("lock")).with_context(format_context)?;
        match lock_file.try_lock() {
            Err(TryLockError::WouldBlock) => bail!(
                "another schedgate is using the data directory {}: stop it, or set a different --data-dir",
                directory.display()
            ),
            result => result.with_context(format_context)?,
        }

        // SQLite copies the permissions of this file to its log.
        let database_path = directory.join(DATABASE_FILE_NAME);
        open_private_file(&database_path).with_context(format_context)?;

        let reserve_file =
            open_private_file(&directory.join(RESERVE_FILE_NAME)).with_context(format_context)?;
        let files = StoreFiles {
            reserve: Some(DiskReserve::new(reserve_file, database_path.clone())),
            database_path,
            reader_gate: Arc::default(),
        };
        let connection = open_first_connection(&files, directory).with_context(format_context)?;

        Ok(Self {
            files: Arc::new(files),
            _lock_file: Some(lock_file),
            _keepalive_connection: Some(Mutex::new(connection)),
        })
    }

    /// Opens an existing store, which a server may be using concurrently.
    pub fn open_without_lock(directory: &Path) -> anyhow::Result<Self> {
        let database_path = directory.join(DATABASE_FILE_NAME);
        ensure!(
            database_path.is_file(),
            "{} contains no store",
            directory.display()
        );
        Ok(Self {
            files: Arc::new(StoreFiles {
                database_path,
                reader_gate: Arc::default(),
                reserve: None,
            }),
            _lock_file: None,
            _keepalive_connection: None,
        })
    }
}

/// Opens the database, rewrites it if it cannot shrink yet, and reserves disk space.
fn open_first_connection(
    files: &StoreFiles,
    directory: &Path,
) -> anyhow::Result<rusqlite::Connection> {
    let open_connection = || -> Result<_> {
        let connection = files.open_database(AccessMode::ReadWrite)?;
        let is_incremental = is_incremental(&connection)?;
        Ok((connection, is_incremental))
    };
    let first_attempt = open_connection();
    if let Ok((connection, true)) = first_attempt {
        files.restore_reserve();
        return Ok(connection);
    }

    // On a full disk, creating the log's index file and rewriting the database both need the reserved space.
    files.release_reserve()?;
    let (connection, is_incremental) = first_attempt.or_else(|_| open_connection())?;
    if !is_incremental && let Err(error) = enable_incremental_vacuum(&connection, directory) {
        warn!(%error, "the store reuses its free space, but cannot shrink until a later start rewrites it");
    }
    // After a failure, the first write retries the compaction.
    files.compact_files(&connection).ok();
    Ok(connection)
}

fn open_private_file(path: &Path) -> io::Result<File> {
    OpenOptions::new()
        .write(true)
        .create(true)
        .truncate(false)
        .mode(0o600)
        .open(path)
}

impl Database for Sqlite {
    fn connect(&self, mode: AccessMode) -> Result<Box<dyn Connection>> {
        Ok(Box::new(SqliteConnection::open(self.files.clone(), mode)?))
    }

    fn dialect(&self) -> &Dialect {
        &Dialect {
            integer_key: "INTEGER PRIMARY KEY",
            text: "TEXT",
            blob: "BLOB",
            clustered_option: "WITHOUT ROWID",
            id_index_suffix: "",
        }
    }

    fn is_shared(&self) -> bool {
        false
    }
}
