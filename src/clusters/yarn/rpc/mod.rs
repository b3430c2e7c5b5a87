//! The client of a ResourceManager's `ApplicationClientProtocol`, for a cluster with `rpc_addresses`.
//!
//! It sends jobs and forwards clients' calls. Lookups, kills and fencing applications use REST.
//!
//! Entry point: [`RpcClient`].

mod addresses;
mod client;
mod connection;
mod error;
mod locator;
mod pool;
mod request;

pub use addresses::{MAX_NUMBERED_ADDRESSES, SCHEDULER_ADDRESS_VARIABLE, WEBAPP_ADDRESS_VARIABLE};
pub use client::RpcClient;
pub use locator::ManagerLocator;
pub use request::{SubmitRequest, amend_client_request, encode_application};
