//! The transport of Hadoop RPC. Entry point: [`HadoopServer::serve_connection`].
//!
//! A connection is one task: `handshake` establishes its caller, and `call_loop` runs its calls
//! concurrently. Both use a `channel`, which holds no buffer while the connection is idle.

mod call_loop;
mod channel;
mod connection_error;
mod handshake;
mod metrics;
mod security_layer;
mod state;

pub use metrics::HadoopMetrics;
pub(in crate::api) use state::{HadoopConfig, HadoopServer};
