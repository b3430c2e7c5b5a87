//! The tower layers that every call passes through, regardless of its protocol. Entry point:
//! [`build_stack`].

mod admission;
mod deadline;
mod forward;
mod framing;
mod handler;
mod layer;
mod request_body;
mod request_context;
mod size_estimate;
mod stack;
mod telemetry;
mod transcode;

pub use request_context::RequestContext;
pub use stack::{MiddlewareStack, build_stack};
