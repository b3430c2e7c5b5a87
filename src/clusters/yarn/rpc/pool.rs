//! The RPC connections to one ResourceManager: one for each user, since a connection's user is fixed.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use super::{
    connection::{Connector, RpcConnection},
    error::CallError,
};

/// A connection that is evicted remains open until its calls have finished.
const MAX_CONNECTIONS: usize = 128;
const MAX_IDLE_TIME: Duration = Duration::from_secs(60);

/// Concurrent calls share one attempt to connect, and its failure.
type SharedConnection = Arc<OnceCell<Result<RpcConnection, CallError>>>;

struct PoolEntry {
    connection: SharedConnection,
    last_used_at: Instant,
}

impl PoolEntry {
    fn is_usable(&self) -> bool {
        let result = self.connection.get();
        result.is_none_or(|result| result.as_ref().is_ok_and(RpcConnection::is_alive))
    }
}

pub struct UserPool {
    connector: Arc<Connector>,
    address: String,
    cluster_timestamp: i64,
    entries: Mutex<HashMap<String, PoolEntry>>,
}

impl UserPool {
    pub fn new(connector: Arc<Connector>, address: &str, cluster_timestamp: i64) -> Self {
        Self {
            connector,
            address: address.to_owned(),
            cluster_timestamp,
            entries: Mutex::default(),
        }
    }

    /// Calls `method` as `user`, once.
    pub async fn call_method(
        &self,
        user: &str,
        method: &str,
        request: &[u8],
    ) -> Result<Bytes, CallError> {
        let shared_connection = self.get_or_insert_entry(user);
        let open_connection = || {
            self.connector
                .open_connection(&self.address, Some(user), self.cluster_timestamp)
        };

        match shared_connection.get_or_init(open_connection).await {
            Ok(connection) => connection.call_method(method, request).await,
            Err(error) => Err(error.clone()),
        }
    }

    pub fn close_idle_connections(&self) {
        let mut entries = self.entries.lock();
        entries.retain(|_, entry| entry.last_used_at.elapsed() < MAX_IDLE_TIME);
    }

    pub fn close_all_connections(&self) {
        self.entries.lock().clear();
    }

    fn get_or_insert_entry(&self, user: &str) -> SharedConnection {
        let now = Instant::now();
        let mut entries = self.entries.lock();
        if let Some(entry) = entries.get_mut(user)
            && entry.is_usable()
        {
            entry.last_used_at = now;
            return entry.connection.clone();
        }

        let connection = SharedConnection::default();
        let entry = PoolEntry {
            connection: connection.clone(),
            last_used_at: now,
        };
        entries.insert(user.to_owned(), entry);

        if entries.len() > MAX_CONNECTIONS
            && let Some((oldest_user, _)) =
                entries.iter().min_by_key(|(_, entry)| entry.last_used_at)
        {
            let oldest_user = oldest_user.clone();
            entries.remove(&oldest_user);
        }
        connection
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clusters::{runtime::ErrorKind, settings::ClusterSettings};

    fn create_pool() -> UserPool {
        let connector = Connector::new(&ClusterSettings::default()).unwrap();
        UserPool::new(Arc::new(connector), "unused", 1)
    }

    #[test]
    fn least_recently_used_connection_is_evicted_at_the_limit() {
        let pool = create_pool();
        let frequent_connection = pool.get_or_insert_entry("frequent");

        for index in 0..2 * MAX_CONNECTIONS {
            pool.get_or_insert_entry(&format!("user{index}"));
            let connection = pool.get_or_insert_entry("frequent");
            assert!(Arc::ptr_eq(&connection, &frequent_connection), "{index}");
        }

        assert_eq!(pool.entries.lock().len(), MAX_CONNECTIONS);
    }

    #[test]
    fn failed_connection_is_replaced() {
        let pool = create_pool();
        let error = CallError::new(ErrorKind::NotSent, "refused");
        assert!(pool.get_or_insert_entry("alice").set(Err(error)).is_ok());

        assert!(!pool.get_or_insert_entry("alice").initialized());
    }
}
