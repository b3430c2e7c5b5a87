//! The connections that tasks share, to the ResourceManager that the last poll found active.
//!
//! Any failed request deactivates the pool. Tasks then fail immediately and send nothing, until a
//! successful poll activates it again.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use deadpool::managed::{
    Manager, Metrics, Object, Pool, PoolError, QueueMode, RecycleError, RecycleResult,
};
use parking_lot::Mutex;
use url::Url;

use super::{client::ResourceManagerClient, connection::ActiveConnection};
use crate::clusters::runtime::{DriverError, DriverResult, ErrorKind};

const MAX_CONNECTIONS: usize = 16;

/// One ResourceManager, between two restarts or failovers.
#[derive(Clone, PartialEq)]
struct ActiveInstance {
    base_url: Url,
    cluster_timestamp: i64,
}

impl ActiveInstance {
    fn is_peer_of(&self, connection: &ActiveConnection) -> bool {
        self.cluster_timestamp == connection.cluster_timestamp()
    }
}

struct ConnectionManager {
    client: Arc<ResourceManagerClient>,
    /// `None` while the pool is inactive.
    active_instance: Mutex<Option<ActiveInstance>>,
}

impl ConnectionManager {
    fn get_active_instance(&self) -> DriverResult<ActiveInstance> {
        let instance = self.active_instance.lock().clone();
        instance.ok_or_else(|| {
            DriverError::new(ErrorKind::NotSent, "the ResourceManager is unreachable")
        })
    }
}

impl Manager for ConnectionManager {
    type Type = ActiveConnection;
    type Error = DriverError;

    async fn create(&self) -> DriverResult<ActiveConnection> {
        let instance = self.get_active_instance()?;

        let result = self
            .client
            .open_connection(&instance.base_url, Some(instance.cluster_timestamp))
            .await;
        if result.is_err() {
            *self.active_instance.lock() = None;
        }
        result
    }

    async fn recycle(
        &self,
        connection: &mut ActiveConnection,
        _: &Metrics,
    ) -> RecycleResult<DriverError> {
        let instance = self.active_instance.lock();
        let is_current = instance
            .as_ref()
            .is_some_and(|instance| instance.is_peer_of(connection));

        if is_current && connection.is_reusable() {
            Ok(())
        } else {
            Err(RecycleError::message("the connection is stale"))
        }
    }
}

pub struct ConnectionPool {
    pool: Pool<ConnectionManager>,
}

impl ConnectionPool {
    /// Creates an inactive pool.
    pub fn new(client: Arc<ResourceManagerClient>) -> Self {
        let manager = ConnectionManager {
            client,
            active_instance: Mutex::new(None),
        };
        let pool = Pool::builder(manager)
            .max_size(MAX_CONNECTIONS)
            // The most recently used connection is the least likely to have been closed.
            .queue_mode(QueueMode::Lifo)
            .build()
            .expect("only a pool with timeouts can fail to build");
        Self { pool }
    }

    /// Directs tasks to the ResourceManager of `poll_connection`.
    pub fn activate(&self, poll_connection: &ActiveConnection) {
        let new_instance = Some(ActiveInstance {
            base_url: poll_connection.base_url().clone(),
            cluster_timestamp: poll_connection.cluster_timestamp(),
        });

        let mut instance = self.pool.manager().active_instance.lock();
        if *instance != new_instance {
            self.close_idle_connections();
            *instance = new_instance;
        }
    }

    pub fn deactivate(&self) {
        *self.pool.manager().active_instance.lock() = None;
        self.close_idle_connections();
    }

    pub fn is_active(&self) -> bool {
        self.pool.manager().active_instance.lock().is_some()
    }

    /// Returns the URL of the active ResourceManager. Fails if the pool is inactive.
    pub fn get_active_url(&self) -> DriverResult<Url> {
        Ok(self.pool.manager().get_active_instance()?.base_url)
    }

    /// Waits for a connection. Every error is `ErrorKind::NotSent`, because the caller's request has
    /// not been sent, even if the `/info` request of a new connection was.
    pub async fn acquire_connection(&self) -> DriverResult<PooledConnection<'_>> {
        match self.pool.get().await {
            Ok(connection) => Ok(PooledConnection {
                connection,
                manager: self.pool.manager(),
            }),
            Err(PoolError::Backend(error)) => Err(error.with_kind(ErrorKind::NotSent)),
            Err(error) => Err(DriverError::new(ErrorKind::NotSent, error.to_string())),
        }
    }

    fn close_idle_connections(&self) {
        self.pool.retain(|_, _| false);
    }
}

/// A connection that returns to the pool when it is dropped.
pub struct PooledConnection<'a> {
    connection: Object<ConnectionManager>,
    manager: &'a ConnectionManager,
}

impl Deref for PooledConnection<'_> {
    type Target = ActiveConnection;

    fn deref(&self) -> &ActiveConnection {
        &self.connection
    }
}

impl DerefMut for PooledConnection<'_> {
    fn deref_mut(&mut self) -> &mut ActiveConnection {
        &mut self.connection
    }
}

impl Drop for PooledConnection<'_> {
    /// Deactivates the pool after a failed request, before a waiting task acquires the released permit.
    fn drop(&mut self) {
        if self.connection.has_failed() {
            let mut instance = self.manager.active_instance.lock();
            instance.take_if(|instance| instance.is_peer_of(&self.connection));
        }
    }
}
