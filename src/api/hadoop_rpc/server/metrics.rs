//! The metrics of Hadoop RPC. Every label value is a constant, so a client cannot add a series.

use std::time::Duration;

use bytes::Bytes;
use prometheus_client::{
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::Registry,
};

use crate::api::{
    hadoop_rpc::{RpcException, RpcResult},
    telemetry::{LATENCY_BUCKETS_SECONDS, Labels},
};

/// The methods that have their own label value. All others have `other`.
const METHOD_NAMES: [&str; 16] = [
    "getApplicationReport",
    "getNewApplication",
    "submitApplication",
    "forceKillApplication",
    "updateApplicationPriority",
    "getApplications",
    "getApplicationAttemptReport",
    "getApplicationAttempts",
    "getContainerReport",
    "getContainers",
    "getClusterMetrics",
    "getClusterNodeLabels",
    "getClusterNodes",
    "getQueueInfo",
    "getQueueUserAcls",
    "getResourceTypeInfo",
];

pub struct HadoopMetrics {
    connection_count: Gauge,
    connection_errors: Family<Labels<1>, Counter>,
    call_counts: Family<Labels<2>, Counter>,
    call_latencies: Family<Labels<1>, Histogram>,
}

impl HadoopMetrics {
    pub fn register(registry: &mut Registry) -> Self {
        let metrics = Self {
            connection_count: Gauge::default(),
            connection_errors: Family::default(),
            call_counts: Family::default(),
            call_latencies: Family::new_with_constructor(|| {
                Histogram::new(LATENCY_BUCKETS_SECONDS)
            }),
        };

        registry.register(
            "hadoop_rpc_connections",
            "Open connections of Hadoop clients",
            metrics.connection_count.clone(),
        );
        registry.register(
            "hadoop_rpc_connection_errors",
            "Connections of Hadoop clients that the gateway rejected or closed, by reason",
            metrics.connection_errors.clone(),
        );
        registry.register(
            "hadoop_rpc_calls",
            "Calls of Hadoop clients by method and outcome",
            metrics.call_counts.clone(),
        );
        registry.register(
            "hadoop_rpc_call_seconds",
            "Latency of the calls of Hadoop clients",
            metrics.call_latencies.clone(),
        );
        metrics
    }

    /// Counts a connection until the result is dropped.
    pub(super) fn track_connection(&self) -> ConnectionGuard<'_> {
        self.connection_count.inc();
        ConnectionGuard(&self.connection_count)
    }

    pub(super) fn record_connection_error(&self, reason: &'static str) {
        self.connection_errors
            .get_or_create(&[("reason", reason)])
            .inc();
    }

    pub(super) fn record_call(&self, method: &str, result: &RpcResult<Bytes>, latency: Duration) {
        let known_name = METHOD_NAMES.into_iter().find(|name| *name == method);
        let method_label = ("method", known_name.unwrap_or("other"));
        let outcome = match result {
            Ok(_) => "ok",
            Err(RpcException::Standby(_)) => "standby",
            Err(RpcException::Retriable(_)) => "retriable",
            Err(_) => "error",
        };

        self.call_counts
            .get_or_create(&[method_label, ("outcome", outcome)])
            .inc();
        self.call_latencies
            .get_or_create(&[method_label])
            .observe(latency.as_secs_f64());
    }
}

pub(super) struct ConnectionGuard<'a>(&'a Gauge);

impl Drop for ConnectionGuard<'_> {
    fn drop(&mut self) {
        self.0.dec();
    }
}
