//! Tests of a real server with a stub backend.

mod admission;
#[allow(dead_code, reason = "the integration tests use the other items")]
mod client;
mod credentials;
mod forwarding;
#[allow(dead_code, reason = "the integration tests use the other items")]
mod hadoop_client;
mod hadoop_handler;
mod hadoop_limits;
mod hadoop_transport;
mod listener_security;
mod method_policies;
mod overload;
mod protocols;
mod request_limits;
mod status;
mod stub_backend;
mod stub_server;

use crate::{hadoop, pb};
