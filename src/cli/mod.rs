//! The command line. Entry point: [`main`].
//!
//! The exit status is 0 for success, 1 for a rejection or failure, and 2 for a usage error. Results are written to
//! standard output; progress, warnings and errors to standard error.

mod agent;
mod args;
mod backup;
mod cancel;
mod capacity_table;
mod check;
mod client;
mod clusters;
mod connection;
mod credentials;
mod diagnostics;
mod digest;
mod discovery;
mod dispatch;
mod drain;
mod drift;
mod explain;
mod init;
mod input;
mod job_args;
mod job_events;
mod job_file;
mod job_filter;
mod job_status;
mod job_yaml;
mod jobs;
mod lease_holder;
mod limit;
mod logs;
mod observations;
mod output;
mod placement;
mod policy;
mod process;
mod queues;
mod retry_flags;
mod run;
mod runtime;
mod serve;
mod settings;
mod spark;
mod submit;
mod update;
mod usage;
mod usage_error;
mod validate;
mod watch;
mod yarn_master;
mod yarn_site;

pub use dispatch::main;
