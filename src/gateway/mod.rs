//! The single writer, and the state that it shares with readers. Entry point: [`Gateway`].
//!
//! Commands are queued for the [`Writer`], which applies a batch of them to the scheduler, commits the changes with one
//! fsync, publishes the new [`Snapshot`], and only then responds. Reading the snapshot never waits for the writer.

mod application_ids;
mod caller;
mod client_polls;
mod config;
mod driver_context;
mod driver_manager;
mod event_labels;
mod gauges;
mod handle;
mod job_metrics;
mod load_gauges;
mod long_poll;
mod metrics;
pub mod operations;
mod reader_pool;
mod recent_events;
#[cfg(test)]
mod simulation;
mod snapshot;
mod startup;
mod user_mapping;
mod watch;
mod writer;

pub use caller::{Caller, Identity};
pub use config::{GatewayConfig, ReloadedSettings, SettingsSource};
pub use handle::Gateway;
pub use long_poll::LeaseRequestKey;
pub use snapshot::Role;
pub use startup::create_gateway;
pub use user_mapping::UserMapping;

#[cfg(test)]
pub use writer::CycleTime;
pub use writer::{BATCH_SIZE, Batch, CommitSequence, PreparedSubmission, Writer};
