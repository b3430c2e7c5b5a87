//! Selects and opens the store that the settings specify.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, ensure};

use super::schema::Settings;
use crate::{
    cli::usage_error::UsageError,
    store::{Database, Postgres, Sqlite},
};

/// The flags of a command that needs only the store.
#[derive(clap::Args)]
pub struct StoreFlags {
    /// The gateway's settings file, which may specify the store [default: schedgate.toml, if it exists]
    #[arg(long, env = "SCHEDGATE_CONFIG", value_name = "FILE")]
    config: Option<PathBuf>,
    /// The directory of the SQLite store [default: schedgate in the user's data directory]
    #[arg(long, env = "SCHEDGATE_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// The URL of a PostgreSQL store, instead of --data-dir
    #[arg(long, env = "SCHEDGATE_DATABASE_URL", value_name = "URL")]
    #[arg(hide_env_values = true)]
    database_url: Option<String>,
}

impl StoreFlags {
    pub fn load_settings(self) -> anyhow::Result<Settings> {
        Settings::load(Settings {
            config: self.config,
            data_dir: self.data_dir,
            database_url: self.database_url,
            ..Settings::default()
        })
    }
}

pub struct OpenedStore {
    pub database: Arc<dyn Database>,
    /// The directory, or the URL without its credentials, for messages.
    pub location: String,
}

/// Opens the PostgreSQL store of `database_url` or, with `open_sqlite`, the SQLite store in `data_dir`.
pub fn open_store(
    settings: &Settings,
    open_sqlite: fn(&Path) -> anyhow::Result<Sqlite>,
) -> anyhow::Result<OpenedStore> {
    if let Some(url) = &settings.database_url {
        ensure!(
            settings.data_dir.is_none(),
            UsageError("--data-dir and --database-url each specify a store: set only one".into())
        );

        let postgres = Postgres::new(url).context("--database-url")?;
        return Ok(OpenedStore {
            location: postgres.format_location(),
            database: Arc::new(postgres),
        });
    }

    let data_directory = resolve_data_directory(settings)?;
    let location = data_directory.display().to_string();
    // The error omits the value, because a URL may contain a password.
    ensure!(
        !location.contains("://"),
        UsageError("--data-dir must be a directory; pass a URL with --database-url".into())
    );

    Ok(OpenedStore {
        database: Arc::new(open_sqlite(&data_directory)?),
        location,
    })
}

fn resolve_data_directory(settings: &Settings) -> anyhow::Result<PathBuf> {
    if let Some(directory) = &settings.data_dir {
        return Ok(directory.clone());
    }

    let user_directory =
        dirs::data_dir().context("the current user has no data directory: set --data-dir")?;
    Ok(user_directory.join("schedgate"))
}
