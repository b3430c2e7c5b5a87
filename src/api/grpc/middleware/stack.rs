//! The order of the middleware.

use std::sync::Arc;

use tonic::service::Routes;
use tower::ServiceBuilder;

use super::{
    admission::AdmissionLayer,
    forward::ForwardLayer,
    handler::HandlerService,
    layer::{MiddlewareService, into_layer},
    telemetry::TelemetryLayer,
    transcode::TranscodeLayer,
};
use crate::api::server::state::ServerState;

pub type MiddlewareStack = MiddlewareService<
    TelemetryLayer,
    MiddlewareService<
        AdmissionLayer,
        MiddlewareService<TranscodeLayer, MiddlewareService<ForwardLayer, HandlerService>>,
    >,
>;

/// Builds the stack of one worker thread.
pub fn build_stack(server: &Arc<ServerState>, routes: Routes) -> MiddlewareStack {
    ServiceBuilder::new()
        // Outermost, so that rejected calls are counted and traced too.
        .layer(into_layer(TelemetryLayer(server.clone())))
        // Before the body is read, so that load shedding is cheap and the read has a deadline.
        .layer(into_layer(AdmissionLayer(server.clone())))
        // Below this layer, every call is uncompressed gRPC.
        .layer(into_layer(TranscodeLayer(server.clone())))
        .layer(into_layer(ForwardLayer::new(server.clone())))
        .service(HandlerService::new(routes))
}
