//! The driver runtime: the loops, retries and error type that all kinds of cluster share.
//!
//! A kind of cluster implements [`Controller`], and [`build_driver`] connects it to these parts:
//!
//! ```text
//! poll_loop ──► Controller::poll_cluster ──┐
//!                                          ├──► work_queue ──► workers ──► Controller::reconcile_job
//! event_loop (a committed job changed) ────┘
//! ```
//!
//! The runtime runs one task at a time for each assignment, and retries a task that fails. It never
//! retries a request itself, so at-most-once dispatch is the responsibility of each controller.

mod assigned_job;
mod backoff;
mod context;
mod controller_trait;
mod dispatch_backoff;
mod driver;
mod error;
mod event_loop;
mod external_usage;
mod forwarder;
mod handle;
mod poll_loop;
#[cfg(test)]
mod tests;
mod work_queue;
mod workers;

pub use assigned_job::AssignedJob;
pub use backoff::Backoff;
pub use context::{DriverContext, SubmittedDefinition, create_dispatch_span};
pub use controller_trait::{Controller, RuntimeLimits};
pub use driver::{Driver, DriverRegistration, build_driver};
pub use error::{DriverError, DriverResult, ErrorKind, truncate_diagnostics};
pub use external_usage::{ExternalUsageAggregator, UsageKey};
pub use forwarder::{CallForwarder, ForwardError};
pub use handle::RuntimeHandle;
