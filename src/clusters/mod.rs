//! The cluster drivers, which dispatch assigned jobs and report their status to the scheduler.
//!
//! `runtime` has the loops that all drivers share, and each kind of cluster has one directory. To
//! add a kind:
//!
//! 1. In a new directory, implement `runtime::Controller` and define a `DriverRegistration`.
//! 2. Add the registration to `registry`.
//! 3. Add the kind and its keys to `settings`, and the kind to the proto's `ClusterKind`.
//! 4. If its jobs have a new format, add a `LaunchKind` and its validation to `job`.
//!
//! Entry point: [`create_driver`].

mod http;
pub mod kubernetes;
mod mantis;
mod queue_mapping;
mod registry;
mod runtime;
mod settings;
pub mod yarn;

pub use queue_mapping::QueueMapping;
pub use registry::{create_driver, list_capabilities};
pub use runtime::{
    CallForwarder, Driver, DriverContext, DriverError, ForwardError, SubmittedDefinition,
    create_dispatch_span,
};
pub use settings::{ClusterSettings, Kind};
