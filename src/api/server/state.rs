//! The state that all worker threads of a server share.

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    api::{
        auth::Authenticator, grpc::forward_token::NonceCache, leader_locator::LeaderLocator,
        telemetry::Metrics,
    },
    gateway::operations::AdmissionController,
};

pub(in crate::api) struct ServerState {
    pub authenticator: Authenticator,
    pub admission: AdmissionController,
    pub metrics: Metrics,
    /// Set if there may be other replicas.
    pub leader_locator: Option<Arc<dyn LeaderLocator>>,
    pub nonce_cache: NonceCache,
    /// Cancelled when the server starts to drain.
    pub shutdown: CancellationToken,
}
