//! Logs, metrics and traces. Entry point: [`init_telemetry`].

mod environment;
mod escaping;
mod metrics;
mod settings;
mod subscriber;
mod traceparent_layer;
mod traces;

pub use self::{
    metrics::{LATENCY_BUCKETS_SECONDS, Labels, Metrics, get_code_name},
    settings::TelemetrySettings,
    subscriber::init_telemetry,
    traces::{create_call_span, get_current_traceparent},
};
