//! A gRPC scheduling gateway for a fleet of YARN, Kubernetes, Mantis and lease clusters.
//!
//! [`pb`] has the generated messages and clients, and is the only public API. The other modules
//! are the gateway itself, which `docs/architecture.md` describes.

mod api;
mod cli;
mod clock;
mod clusters;
mod error;
mod federation;
mod gateway;
mod hadoop;
mod job;
pub mod pb;
mod queue_path;
mod queues;
mod resources;
mod scheduler;
mod store;
#[cfg(test)]
mod test_support;
#[doc(hidden)]
pub mod testing;
mod text;
mod tls;

#[doc(hidden)]
pub use cli::main;

#[cfg(doctest)]
#[doc = include_str!("../docs/clients.md")]
mod clients_manual {}
