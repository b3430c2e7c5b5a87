//! Directs the RPC client to the ResourceManager that a poll has found active.

use std::{sync::Arc, time::Duration};

use tokio::{task::JoinSet, time::timeout};
use url::Url;

use super::client::{ActiveManager, RpcClient};
use crate::clusters::runtime::DriverResult;

/// A longer search continues during later polls, so that an unresponsive RPC port does not stop
/// the tracking of jobs.
const MAX_POLL_DELAY: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct ManagerLocator {
    /// At most one task.
    search: JoinSet<DriverResult<ActiveManager>>,
    last_failure: Option<String>,
}

impl ManagerLocator {
    /// Activates `client` for the ResourceManager that reported `cluster_timestamp` at `base_url`.
    /// An error is the cause of the client's inactivity.
    pub async fn activate_client(
        &mut self,
        client: &Arc<RpcClient>,
        base_url: &Url,
        cluster_timestamp: i64,
    ) -> Result<(), String> {
        client.record_poll(cluster_timestamp);
        if client.is_active() {
            return Ok(());
        }

        if self.search.is_empty() {
            let (client, base_url) = (client.clone(), base_url.clone());
            self.search
                .spawn(async move { client.find_manager(&base_url, cluster_timestamp).await });
        }
        if let Ok(Some(Ok(result))) = timeout(MAX_POLL_DELAY, self.search.join_next()).await {
            match result {
                Ok(manager) => {
                    self.last_failure = None;
                    client.activate(manager);
                    return Ok(());
                }
                Err(error) => self.last_failure = Some(error.to_string()),
            }
        }

        let failure = self.last_failure.as_deref();
        Err(failure
            .unwrap_or("none of rpc_addresses has responded yet")
            .to_owned())
    }
}
