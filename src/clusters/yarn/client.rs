//! Opens connections to a cluster's active ResourceManager.

use std::sync::Arc;

use futures_util::{StreamExt, stream::FuturesUnordered};
use url::Url;

use super::{auth::Auth, connection::ActiveConnection, rpc::RpcClient};
use crate::clusters::{
    http::FailoverClient,
    runtime::{DriverError, DriverResult, ErrorKind},
    settings::ClusterSettings,
};

pub struct ResourceManagerClient {
    http: FailoverClient,
    auth: Auth,
    rpc: Option<Arc<RpcClient>>,
}

impl ResourceManagerClient {
    pub fn new(settings: &ClusterSettings) -> anyhow::Result<Self> {
        let http = FailoverClient::new(settings)?;
        let auth = Auth::from_settings(settings, http.base_urls())?;
        let rpc = RpcClient::from_settings(settings, http.base_urls())?.map(Arc::new);
        Ok(Self { http, auth, rpc })
    }

    /// Returns `None` if the cluster has no `rpc_addresses`.
    pub fn rpc(&self) -> Option<&Arc<RpcClient>> {
        self.rpc.as_ref()
    }

    /// Tries all configured URLs concurrently, so that an unresponsive one delays no other.
    pub async fn connect_to_active(&self) -> DriverResult<ActiveConnection> {
        let mut attempts = FuturesUnordered::new();
        for base_url in self.http.base_urls() {
            attempts.push(self.open_connection(base_url, None));
        }

        let mut failure_messages = Vec::new();
        while let Some(result) = attempts.next().await {
            match result {
                Ok(connection) => return Ok(connection),
                Err(error) => failure_messages.push(error.to_string()),
            }
        }

        failure_messages.sort();
        let message = format!(
            "no ResourceManager is active: {}",
            failure_messages.join("; ")
        );
        Err(DriverError::new(ErrorKind::NotSent, message))
    }

    /// Fails unless the ResourceManager at `base_url` is active and has `expected_timestamp` as its
    /// cluster timestamp, if that is given.
    pub async fn open_connection(
        &self,
        base_url: &Url,
        expected_timestamp: Option<i64>,
    ) -> DriverResult<ActiveConnection> {
        let connection = self.http.open_connection(base_url).await?;
        ActiveConnection::from_connection(connection, self.auth.clone(), expected_timestamp).await
    }
}
