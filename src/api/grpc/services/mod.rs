//! The handlers of the services. Each parses its request, calls one operation, and converts
//! the result. Entry point: [`build_routes`].

mod callers;
mod clusters;
mod jobs;
mod leases;
mod policies;
mod queues;
mod routes;
mod rpc_types;

pub use routes::build_routes;
#[cfg(test)]
pub use rpc_types::{RpcResult, split_request};
