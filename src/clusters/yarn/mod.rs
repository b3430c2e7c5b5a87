//! The driver of a YARN cluster, which uses the ResourceManager's REST API and, optionally, its RPC port.
//!
//! `poll` reads the whole cluster with a fixed number of requests. The requests for a single job
//! run as tasks of the runtime's work queue:
//!
//! - `dispatch` sends a job for the first time, and explains why no job runs twice.
//! - `reconcile` resends, kills or finishes a job that may have been sent.
//! - `submitter` tracks the applications that a submitter's command starts.
//!
//! `transport` sends a job by REST or through `rpc`. `release` has the differences between Hadoop releases.
//!
//! Entry point: `controller`.

mod application;
mod application_id;
mod auth;
mod capacity;
mod client;
mod cluster;
mod connection;
mod controller;
mod discovery;
mod dispatch;
mod dispatch_probe;
mod driver_state;
mod end_reason;
mod fencing;
#[cfg(feature = "kerberos")]
mod kerberos;
mod knox;
pub mod master;
mod measurement;
mod node_types;
mod pending_reason;
mod poll;
mod pool;
mod queue_report;
mod queue_resolver;
mod reconcile;
mod release;
mod rest;
mod rest_types;
mod rpc;
mod scheduler_info;
mod scheduler_profile;
mod sentinel;
mod settings;
mod site_addresses;
mod status;
mod submission;
mod submitter;
#[cfg(test)]
mod tests;
mod transport;
mod user;
mod visibility;

pub use controller::REGISTRATION;
pub use discovery::{ClusterDescription, describe_cluster};
pub use fencing::FENCING_APPLICATION_TYPE;
pub use rpc::{MAX_NUMBERED_ADDRESSES, SCHEDULER_ADDRESS_VARIABLE, WEBAPP_ADDRESS_VARIABLE};
pub use scheduler_info::QueueDetails;
pub use settings::YarnSettings;
pub use site_addresses::SiteAddresses;
pub use submission::JOB_APPLICATION_TYPE;
pub use user::{check_hadoop_user, get_short_name};
