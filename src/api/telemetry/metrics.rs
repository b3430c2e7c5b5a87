//! The server's metrics, and the response body of `/metrics`.
//!
//! Label values are only method names, limit names and gRPC codes, so a caller cannot add a series.

use std::{
    sync::OnceLock,
    time::{Duration, SystemTime},
};

use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};
use tonic::Code;

use crate::api::grpc::methods::METHODS;

pub const LATENCY_BUCKETS_SECONDS: [f64; 14] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0,
];

/// The Connect protocol's names of the gRPC codes, indexed by code.
const CODE_NAMES: [&str; 17] = [
    "ok",
    "canceled",
    "unknown",
    "invalid_argument",
    "deadline_exceeded",
    "not_found",
    "already_exists",
    "permission_denied",
    "resource_exhausted",
    "failed_precondition",
    "aborted",
    "out_of_range",
    "unimplemented",
    "internal",
    "unavailable",
    "data_loss",
    "unauthenticated",
];

pub fn get_code_name(code: Code) -> &'static str {
    CODE_NAMES[code as usize]
}

/// `N` pairs of a label's name and its value.
pub type Labels<const N: usize> = [(&'static str, &'static str); N];

/// Caches the series of one method, so that recording a call needs no lookup by labels.
struct MethodSeries {
    method_name: &'static str,
    /// Indexed by gRPC code.
    call_counts: [OnceLock<Counter>; CODE_NAMES.len()],
    latency: OnceLock<Histogram>,
}

impl MethodSeries {
    fn new(method_name: &'static str) -> Self {
        Self {
            method_name,
            call_counts: Default::default(),
            latency: OnceLock::new(),
        }
    }
}

pub struct Metrics {
    call_counts: Family<Labels<2>, Counter>,
    call_latencies: Family<Labels<1>, Histogram>,
    /// In the order of the method table.
    method_series: Vec<MethodSeries>,
    limit_usage: Family<Labels<1>, Gauge>,
    limits: Family<Labels<1>, Gauge>,
    certificate_expiry: Gauge,
    server_registry: Registry,
    gateway_registry: Registry,
}

impl Metrics {
    /// `gateway_registry` is exposed after the server's metrics.
    pub fn new(gateway_registry: Registry) -> Self {
        let method_names = METHODS.iter().map(|method| method.name());
        let mut metrics = Self {
            call_counts: Family::default(),
            call_latencies: Family::new_with_constructor(|| {
                Histogram::new(LATENCY_BUCKETS_SECONDS)
            }),
            method_series: method_names.map(MethodSeries::new).collect(),
            limit_usage: Family::default(),
            limits: Family::default(),
            certificate_expiry: Gauge::default(),
            server_registry: Registry::with_prefix("schedgate"),
            gateway_registry,
        };
        metrics.register_server_metrics();
        metrics
    }

    fn register_server_metrics(&mut self) {
        let registry = &mut self.server_registry;
        registry.register(
            "calls",
            "Calls by RPC and status code",
            self.call_counts.clone(),
        );
        registry.register(
            "call_seconds",
            "Latency until a call's response, or until the start of its stream",
            self.call_latencies.clone(),
        );
        registry.register(
            "server_in_use",
            "Current usage of each server limit",
            self.limit_usage.clone(),
        );
        registry.register(
            "server_limit",
            "The value of each server limit",
            self.limits.clone(),
        );
        registry.register(
            "certificate_expiry_timestamp_seconds",
            "Expiry time of the server's certificate; 0 without TLS",
            self.certificate_expiry.clone(),
        );
    }

    /// Returns the server's registry, which adds the prefix `schedgate`.
    pub fn get_registry_mut(&mut self) -> &mut Registry {
        &mut self.server_registry
    }

    /// Records a finished call of the method at `method_index` in the method table.
    pub fn record_call(&self, method_index: usize, code: Code, latency: Duration) {
        let series = &self.method_series[method_index];
        let method_label = ("rpc", series.method_name);

        let counter = series.call_counts[code as usize].get_or_init(|| {
            let code_label = ("code", get_code_name(code));
            self.call_counts
                .get_or_create_owned(&[method_label, code_label])
        });
        counter.inc();

        let histogram = series
            .latency
            .get_or_init(|| self.call_latencies.get_or_create_owned(&[method_label]));
        histogram.observe(latency.as_secs_f64());
    }

    pub fn set_limit_usage(&self, limit_name: &'static str, used: usize, limit: usize) {
        let labels = [("limit", limit_name)];
        self.limit_usage
            .get_or_create(&labels)
            .set(to_gauge_value(used));
        self.limits
            .get_or_create(&labels)
            .set(to_gauge_value(limit));
    }

    pub fn set_certificate_expiry(&self, expiry_time: SystemTime) {
        let since_epoch = expiry_time
            .duration_since(SystemTime::UNIX_EPOCH)
            .unwrap_or_default();
        self.certificate_expiry
            .set(to_gauge_value(since_epoch.as_secs()));
    }

    /// Returns all metrics in the OpenMetrics text format.
    pub fn encode_text(&self) -> Result<String, std::fmt::Error> {
        let mut output = String::new();
        text::encode_registry(&mut output, &self.server_registry)?;
        text::encode_registry(&mut output, &self.gateway_registry)?;
        text::encode_eof(&mut output)?;
        Ok(output)
    }
}

/// Saturates at `i64::MAX`.
fn to_gauge_value(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}
