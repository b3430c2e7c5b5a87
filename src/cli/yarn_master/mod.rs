//! `schedgate yarn-master`: the ApplicationMaster of a shell command. It registers, runs the
//! command, sends heartbeats, and unregisters with the result. Entry point: [`run_master`].
//!
//! ```text
//! NodeManager ── master ── supervisor ── command
//! ```
//!
//! The supervisor is the agent's. It is outside the container's process group, so it survives the
//! NodeManager's SIGKILL, and then kills every descendant of the command.
//!
//! The master's exit status is always the command's, so the gateway receives the correct result even if
//! the master cannot unregister. YARN then publishes the tail of the container's `stderr` file, which
//! therefore has none of the command's output.

mod command;
mod entry_point;
mod registration;
mod scheduler_client;

pub use entry_point::run_master;
