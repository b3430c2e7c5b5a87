//! Forwards calls to ResourceManagers as the caller. Only this file selects the clusters that a caller may access.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use futures_util::future::join_all;
use prost::Message;

use super::error::ApplicationResult;
use crate::{
    clusters::{CallForwarder, ForwardError},
    gateway::{
        Caller, Gateway,
        operations::{CallContext, Operation},
    },
};

/// Below the timeouts of clients: 120 s in Hadoop, and 30 s in Airflow.
const READ_TIMEOUT: Duration = Duration::from_secs(5);

/// One caller's access to one cluster.
pub(super) struct ClusterClient<'a> {
    cluster_id: &'a str,
    user: &'a str,
    forwarder: Arc<dyn CallForwarder>,
}

impl<'a> ClusterClient<'a> {
    /// Omits the clusters without `rpc_addresses`, and for an unverified caller those that authenticate their users.
    /// A caller without a user name has access to no cluster.
    pub fn iter_clusters(gateway: &'a Gateway, caller: &'a Caller) -> impl Iterator<Item = Self> {
        let clusters = gateway.config.clusters.iter();
        clusters
            .filter(|(settings, _)| !(caller.is_unverified() && settings.is_secure()))
            .filter_map(|(settings, driver)| {
                Some(Self {
                    cluster_id: &settings.id,
                    user: caller.user()?,
                    forwarder: driver.as_ref()?.get_forwarder()?,
                })
            })
    }

    pub fn find_cluster(gateway: &'a Gateway, caller: &'a Caller, id: &str) -> Option<Self> {
        Self::iter_clusters(gateway, caller).find(|client| client.cluster_id == id)
    }

    pub fn cluster_id(&self) -> &'a str {
        self.cluster_id
    }

    pub async fn send_write(&self, method: &str, request: &[u8]) -> Result<Bytes, ForwardError> {
        self.forwarder
            .forward_call(self.user, method, request)
            .await
    }

    pub async fn send_read(&self, method: &str, request: &[u8]) -> Result<Bytes, ForwardError> {
        let call = self.forwarder.forward_call(self.user, method, request);
        match tokio::time::timeout(READ_TIMEOUT, call).await {
            Ok(result) => result,
            Err(_) => Err(ForwardError::Unavailable(format!(
                "cluster {} did not respond to {method} within {READ_TIMEOUT:?}",
                self.cluster_id
            ))),
        }
    }
}

pub(super) struct ClusterResponse {
    pub cluster_id: String,
    pub result: Result<Bytes, ForwardError>,
}

/// Sends a read to every cluster that `caller` may access, concurrently.
pub(super) async fn broadcast_read(
    gateway: &Gateway,
    caller: &Caller,
    method: &str,
    request: &[u8],
) -> Vec<ClusterResponse> {
    let clients: Vec<_> = ClusterClient::iter_clusters(gateway, caller).collect();
    let mut calls = Vec::new();
    for client in &clients {
        calls.push(client.send_read(method, request));
    }

    let results = join_all(calls).await;
    std::iter::zip(&clients, results)
        .map(|(client, result)| ClusterResponse {
            cluster_id: client.cluster_id.to_owned(),
            result,
        })
        .collect()
}

pub(super) fn decode_response<M: Message + Default>(
    cluster_id: &str,
    response: Bytes,
) -> Result<M, ForwardError> {
    M::decode(response).map_err(|error| {
        ForwardError::Unavailable(format!(
            "cluster {cluster_id} sent a malformed response: {error}"
        ))
    })
}

/// Forwards a `method` that reads nodes or resource types, and returns the response of each cluster that has one.
/// Fails only if every cluster fails.
pub async fn query_clusters<M: Message + Default>(
    gateway: &Gateway,
    context: &CallContext,
    method: &str,
    request: &[u8],
) -> ApplicationResult<Vec<M>> {
    context.require_operation(Operation::ListClusters)?;

    let mut messages = Vec::new();
    let mut last_error = None;
    for response in broadcast_read(gateway, context.caller(), method, request).await {
        let ClusterResponse { cluster_id, result } = response;
        match result.and_then(|bytes| decode_response(&cluster_id, bytes)) {
            Ok(message) => messages.push(message),
            Err(error) => last_error = Some(error),
        }
    }

    match last_error {
        Some(error) if messages.is_empty() => Err(error.into()),
        _ => Ok(messages),
    }
}
