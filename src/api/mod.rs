//! The network interface: gRPC, JSON and the web page on one port. Entry point: [`Server`].
//!
//! `server` accepts connections and routes HTTP requests, [`grpc`] adapts calls to the gateway's
//! operations, [`auth`] authenticates callers, and [`telemetry`] has the logs, metrics and traces.
//! [`hadoop_rpc`] serves Hadoop's clients on a second port.

pub mod auth;
pub mod grpc;
pub mod hadoop_rpc;
mod leader_locator;
mod server;
pub mod telemetry;
#[cfg(test)]
mod tests;
mod yarn_rest;

pub use auth::{AuthSettings, TlsSettings};
pub use hadoop_rpc::HadoopRpcSettings;
pub use server::{Backend, LimitSettings, Server, ServerSettings};
pub use telemetry::TelemetrySettings;
