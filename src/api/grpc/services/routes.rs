//! Registers the services.

use std::sync::Arc;

use tonic::{codec::CompressionEncoding, service::Routes};

use super::{
    callers::CallerHandler, clusters::ClusterHandler, jobs::JobHandler, leases::LeaseHandler,
    policies::PolicyHandler, queues::QueueHandler,
};
use crate::{
    api::grpc::methods::MAX_REQUEST_BYTES,
    gateway::Gateway,
    pb::{
        caller_service_server::CallerServiceServer, cluster_service_server::ClusterServiceServer,
        job_service_server::JobServiceServer, lease_service_server::LeaseServiceServer,
        policy_service_server::PolicyServiceServer, queue_service_server::QueueServiceServer,
        size::MAX_RESPONSE_BYTES,
    },
};

/// The middleware decompresses each request and applies its method's size limit, so a service only
/// has to accept the largest request, and to limit and compress responses. The generated servers
/// share no trait for these settings.
macro_rules! configure_service {
    ($server:expr) => {
        $server
            .max_decoding_message_size(MAX_REQUEST_BYTES)
            .max_encoding_message_size(MAX_RESPONSE_BYTES)
            .send_compressed(CompressionEncoding::Gzip)
    };
}

pub fn build_routes(gateway: &Arc<Gateway>) -> Routes {
    let jobs = JobServiceServer::new(JobHandler {
        gateway: gateway.clone(),
    });
    let queues = QueueServiceServer::new(QueueHandler {
        gateway: gateway.clone(),
    });
    let policies = PolicyServiceServer::new(PolicyHandler {
        gateway: gateway.clone(),
    });
    let clusters = ClusterServiceServer::new(ClusterHandler {
        gateway: gateway.clone(),
    });
    let leases = LeaseServiceServer::new(LeaseHandler {
        gateway: gateway.clone(),
    });
    let callers = CallerServiceServer::new(CallerHandler {
        gateway: gateway.clone(),
    });

    Routes::new(configure_service!(jobs))
        .add_service(configure_service!(queues))
        .add_service(configure_service!(policies))
        .add_service(configure_service!(clusters))
        .add_service(configure_service!(leases))
        .add_service(configure_service!(callers))
}
