//! gRPC's standard health service. It reports liveness, so every service of a running gateway is serving.

use std::collections::BTreeSet;

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};
use tonic::{Request, Response, Status, service::Routes};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus,
};

use self::generated::{
    HealthListRequest, HealthListResponse,
    health_server::{Health, HealthServer},
};
use super::methods::METHODS;
use crate::error::Error;

#[allow(clippy::too_many_lines, reason = "the code is generated")]
mod generated {
    tonic::include_proto!("grpc.health.v1");
}

pub const HEALTH_DESCRIPTORS: &[u8] =
    include_bytes!(concat!(env!("OUT_DIR"), "/health_descriptors.bin"));

pub fn add_health_service(routes: Routes) -> Routes {
    // The empty name is the server as a whole.
    let mut service_names = BTreeSet::from([String::new()]);
    for method in METHODS {
        if let Some((service_name, _)) = method.format_path()[1..].split_once('/') {
            service_names.insert(service_name.to_owned());
        }
    }
    routes.add_service(HealthServer::new(HealthHandler { service_names }))
}

struct HealthHandler {
    service_names: BTreeSet<String>,
}

impl HealthHandler {
    fn get_health(&self, service_name: &str) -> HealthCheckResponse {
        let status = if self.service_names.contains(service_name) {
            ServingStatus::Serving
        } else {
            ServingStatus::ServiceUnknown
        };
        HealthCheckResponse {
            status: status.into(),
        }
    }
}

#[tonic::async_trait]
impl Health for HealthHandler {
    type WatchStream = BoxStream<'static, Result<HealthCheckResponse, Status>>;

    async fn check(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<HealthCheckResponse>, Status> {
        let service_name = &request.get_ref().service;
        if !self.service_names.contains(service_name) {
            return Err(Error::not_found("service", service_name).into());
        }
        Ok(Response::new(self.get_health(service_name)))
    }

    async fn list(
        &self,
        _: Request<HealthListRequest>,
    ) -> Result<Response<HealthListResponse>, Status> {
        let statuses = self
            .service_names
            .iter()
            .map(|name| (name.clone(), self.get_health(name)));
        Ok(Response::new(HealthListResponse {
            statuses: statuses.collect(),
        }))
    }

    /// The protocol requires the stream to remain open, even for an unknown service.
    async fn watch(
        &self,
        request: Request<HealthCheckRequest>,
    ) -> Result<Response<Self::WatchStream>, Status> {
        let health = self.get_health(&request.get_ref().service);
        let responses = stream::iter([Ok(health)]).chain(stream::pending());
        Ok(Response::new(responses.boxed()))
    }
}
