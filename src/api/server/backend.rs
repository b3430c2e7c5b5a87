//! The routes, handlers and metrics that a server serves.

use std::sync::Arc;

use prometheus_client::registry::Registry;
use tonic::service::Routes;

use super::static_files::build_static_file_router;
use crate::{
    api::{
        grpc::services::build_routes,
        hadoop_rpc::{CallHandler, ClientProtocol},
        leader_locator::LeaderLocator,
        yarn_rest::add_application_routes,
    },
    gateway::Gateway,
};

pub struct Backend {
    pub(in crate::api) routes: Routes,
    pub(in crate::api) hadoop_handler: Arc<dyn CallHandler>,
    /// Served without authentication.
    pub(in crate::api) static_files: axum::Router,
    /// Served at `/metrics`, with the server's own metrics.
    pub(in crate::api) metrics: Registry,
    /// Set if there may be other replicas.
    pub(in crate::api) leader_locator: Option<Arc<dyn LeaderLocator>>,
}

impl Backend {
    pub fn from_gateway(gateway: &Arc<Gateway>) -> Self {
        let has_replicas = gateway.config.database.is_shared();
        Self {
            routes: add_application_routes(build_routes(gateway), gateway),
            hadoop_handler: Arc::new(ClientProtocol::new(gateway)),
            static_files: build_static_file_router(),
            metrics: gateway.build_metrics_registry(),
            leader_locator: if has_replicas {
                Some(gateway.clone())
            } else {
                None
            },
        }
    }
}
