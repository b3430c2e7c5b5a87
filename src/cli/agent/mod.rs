//! `schedgate agent`: registers this machine as a lease cluster, and runs the tasks that are assigned to it.
//!
//! ```text
//! agent ─┬─ watchdog                  reports the agent's jobs if the agent is killed
//!        ├─ supervisor ── command     one for each instance; kills the command if the agent terminates
//!        └─ supervisor ── command
//! ```
//!
//! A job starts only from the one response that delivers its lease, so it never starts twice. Entry point: [`run`].

mod accounts;
mod capacity;
mod cgroup;
mod control_channel;
mod descendants;
mod entry_point;
mod environment;
mod gpus;
mod heartbeat;
mod instance;
mod job;
mod lease_loop;
mod lease_record;
mod machine;
mod orphans;
mod output_tail;
mod recovery;
mod reporter;
mod retry;
mod supervisor;

pub use accounts::Account;
pub use control_channel::{InstanceExit, InstanceSpec};
pub use entry_point::{Args, run};
pub use instance::{InheritedFiles, Instance};
pub use orphans::INSTANCE_ID_VARIABLE;
pub use output_tail::{OutputPipe, OutputTail};
pub use recovery::{WATCHDOG_SUBCOMMAND, run_watchdog};
pub use supervisor::{SUPERVISOR_SUBCOMMAND, run_supervisor};
