//! PostgreSQL's implementation of [`Database`].

use std::sync::Arc;

use rand::RngExt;

use super::{config::ConnectionConfig, session::Session};
use crate::{
    error::Result,
    store::connection::{AccessMode, Connection, Database, Dialect},
};

pub struct Postgres {
    config: Arc<ConnectionConfig>,
    /// Distinguishes this process's sessions from those of other replicas.
    replica_id: i32,
}

impl Postgres {
    /// Parses `url`, or `keyword=value` pairs, as libpq does. No error quotes it, since it may contain a password.
    pub fn new(url: &str) -> anyhow::Result<Self> {
        Ok(Self {
            config: Arc::new(ConnectionConfig::from_connection_string(url)?),
            replica_id: rand::rng().random_range(0..i32::MAX),
        })
    }

    /// Returns the hosts and the database name, without credentials.
    pub fn format_location(&self) -> String {
        self.config.format_location()
    }
}

impl Database for Postgres {
    fn connect(&self, mode: AccessMode) -> Result<Box<dyn Connection>> {
        Ok(Box::new(Session::open(
            self.config.clone(),
            mode,
            self.replica_id,
        )?))
    }

    fn dialect(&self) -> &Dialect {
        &Dialect {
            integer_key: "BIGINT PRIMARY KEY",
            text: "TEXT COLLATE \"C\"",
            blob: "BYTEA",
            clustered_option: "",
            id_index_suffix: ", id",
        }
    }

    fn is_shared(&self) -> bool {
        true
    }
}
