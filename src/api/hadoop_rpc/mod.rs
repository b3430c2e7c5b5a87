//! Serves YARN's `ApplicationClientProtocol` over Hadoop RPC, for unmodified Hadoop clients.
//!
//! `server` is the transport, `auth` establishes a connection's caller, and `protocol` adapts each
//! call to the gateway's operations.

mod auth;
mod call;
mod exception;
mod protocol;
mod server;
mod settings;

pub use call::{CallHandler, RpcCall};
pub use exception::{RpcException, RpcResult};
pub use protocol::ClientProtocol;
pub(super) use server::{HadoopConfig, HadoopMetrics, HadoopServer};
pub use settings::HadoopRpcSettings;
