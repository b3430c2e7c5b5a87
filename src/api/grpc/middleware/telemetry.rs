//! Counts, times and traces each call.

use std::{sync::Arc, time::Instant};

use tonic::{Code, Status};
use tracing::{Instrument, Span};

use super::{
    layer::{CallResult, InnerService, Middleware},
    request_context::RequestContext,
};
use crate::{
    api::{grpc::methods::METHODS, server::state::ServerState, telemetry::create_call_span},
    gateway::operations::RequiredRole,
};

pub struct TelemetryLayer(pub Arc<ServerState>);

impl Middleware for TelemetryLayer {
    async fn handle_call(
        &self,
        mut call: Box<RequestContext>,
        mut inner: impl InnerService,
    ) -> CallResult {
        let is_health_check = call.method.operation.policy().required_role == RequiredRole::Anyone;
        let span = if is_health_check {
            Span::none()
        } else {
            create_call_span(call.method.name(), call.request.headers())
        };
        call.is_traced = !span.is_none();

        let mut recorder = CallRecorder {
            server: &self.0,
            method_index: call.method_index,
            start_time: call.start_time,
            code: Code::Cancelled,
            span,
        };
        let result = inner.call(call).instrument(recorder.span.clone()).await;
        recorder.code = result.as_ref().map_or_else(Status::code, |_| Code::Ok);
        result
    }
}

/// Records the call on drop, so that a call that the client cancelled is counted too.
struct CallRecorder<'a> {
    server: &'a ServerState,
    method_index: usize,
    start_time: Instant,
    code: Code,
    span: Span,
}

impl Drop for CallRecorder<'_> {
    fn drop(&mut self) {
        let latency = self.start_time.elapsed();
        self.server
            .metrics
            .record_call(self.method_index, self.code, latency);

        if !self.span.is_none() {
            self.span.record("rpc.grpc.status_code", self.code as i32);
            if matches!(
                self.code,
                Code::Internal | Code::Unavailable | Code::DeadlineExceeded
            ) {
                self.span.record("otel.status_code", "ERROR");
            }
        }
        tracing::debug!(rpc = METHODS[self.method_index].name(), code = ?self.code, ?latency, "call");
    }
}
