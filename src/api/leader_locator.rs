//! The state that a replica needs to forward calls to the leader.

use crate::gateway::{Gateway, Role};

#[derive(Clone, Debug, PartialEq)]
pub enum Leader {
    Local,
    /// Another replica, as `host:port`.
    Remote(String),
    Unknown,
}

#[async_trait::async_trait]
pub trait LeaderLocator: Send + Sync + 'static {
    fn get_leader(&self) -> Leader;

    /// Returns a key of at least 16 bytes that only the replicas have.
    fn get_shared_secret(&self) -> Vec<u8>;

    /// Returns once this replica's reads include every write that was committed before this call.
    async fn wait_for_sync(&self);
}

#[async_trait::async_trait]
impl LeaderLocator for Gateway {
    fn get_leader(&self) -> Leader {
        match &self.get_snapshot().role {
            Role::Leader => Leader::Local,
            Role::Follower(address) => Leader::Remote(address.clone()),
            Role::Unavailable(_) => Leader::Unknown,
        }
    }

    fn get_shared_secret(&self) -> Vec<u8> {
        self.get_snapshot().secret.as_bytes().to_vec()
    }

    async fn wait_for_sync(&self) {
        Gateway::wait_for_sync(self).await;
    }
}
