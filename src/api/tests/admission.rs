//! The real handlers, called without the middleware.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use http_body_util::Full;
use tempfile::TempDir;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::ServiceExt;

use super::client::{build_cluster_frame, build_frame};
use crate::{
    api::grpc::{
        methods::{METHODS, Method},
        services::build_routes,
    },
    gateway::{
        Caller, Gateway, GatewayConfig, create_gateway,
        operations::{
            AdmissionConfig, AdmissionController, CallContext, CallRequest, LimiterConfig,
            Operation,
        },
    },
    job::JobId,
    store::Sqlite,
};

/// The gateway has no writer, so an operation that runs succeeds or fails with another code than
/// `INTERNAL`.
fn create_test_gateway(directory: &TempDir) -> Arc<Gateway> {
    let config = GatewayConfig {
        scheduler: Arc::default(),
        settings_source: None,
        database: Arc::new(Sqlite::open_with_lock(directory.path()).unwrap()),
        clusters: Vec::new(),
        hadoop_conf: Vec::new(),
        retention: Duration::from_hours(1),
        usage_retention: Duration::from_hours(1),
        generator: Default::default(),
        params_encoding: Default::default(),
        address: String::new(),
        console_url: String::new(),
    };
    let (gateway, _writer) = create_gateway(config, rand::make_rng());
    gateway
}

fn create_context(operation: Operation) -> CallContext {
    let controller = AdmissionController::new(AdmissionConfig {
        limits: LimiterConfig {
            max_connections: 2,
            max_calls: 2,
            max_streams: 2,
            max_message_bytes: 1 << 20,
            calls_per_second: 0,
        },
        max_call_duration: Duration::from_mins(1),
        public_metrics: false,
        user_mapping: Arc::default(),
    });

    let admitted_call = controller.admit_call(CallRequest {
        operation,
        caller: Ok(Caller::unrestricted()),
        client_address: ([127, 0, 0, 1], 1).into(),
        connection_usage: &Arc::default(),
        start_time: Instant::now(),
        traceparent: String::new(),
    });
    admitted_call.unwrap().context().clone()
}

async fn call_handler(routes: &Routes, method: &Method, context: Option<CallContext>) -> Code {
    let frame = match method.operation {
        // These handlers parse the job id, which is the first field, before they call the operation.
        Operation::GetJob | Operation::ExplainJob => {
            build_cluster_frame(&JobId::min_at_time(1_800_000_000_000).to_string())
        }
        _ => build_frame(&[]),
    };
    let body = Body::new(Full::new(bytes::Bytes::from(frame)));
    let mut request = http::Request::post(method.format_path())
        .body(body)
        .unwrap();
    if let Some(context) = context {
        request.extensions_mut().insert(context);
    }

    let Ok(response) = routes.clone().oneshot(request).await;
    Status::from_header_map(response.headers()).map_or(Code::Ok, |status| status.code())
}

#[tokio::test]
async fn every_handler_fails_without_admission_for_its_operation() {
    let directory = TempDir::new().unwrap();
    let routes = build_routes(&create_test_gateway(&directory));
    let health_context = create_context(Operation::CheckHealth);

    for method in METHODS {
        if !method.format_path().starts_with("/schedgate.") {
            continue;
        }

        for context in [None, Some(health_context.clone())] {
            let code = call_handler(&routes, method, context).await;
            assert_eq!(code, Code::Internal, "{}", method.name());
        }

        let code = call_handler(&routes, method, Some(create_context(method.operation))).await;
        assert_ne!(code, Code::Internal, "{}", method.name());
    }
}
