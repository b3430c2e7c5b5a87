//! The gateway binary with fake YARN clusters.

mod client_jobs;
mod dispatch;
mod errors;
pub mod fixture;
mod lost_jobs;
mod master;
mod polling;
mod proxies;
mod queue_limits;
mod recovery;
mod releases;
mod retries;
mod rpc;
mod status;
mod submitter;
mod usage;
mod visibility;
