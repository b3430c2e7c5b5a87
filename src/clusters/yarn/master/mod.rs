//! The gateway's interface to its own ApplicationMaster, `cli::yarn_master`, which runs a shell
//! command on a cluster that has `master_binary`.
//!
//! `launch` defines the master's input, and `report` its output. The gateway and the master may be of
//! different versions: each ignores unknown fields and lines, and an incompatible change needs a new
//! [`MASTER_SUBCOMMAND`].

mod binary;
mod launch;
mod output_key;
mod report;

pub use binary::MasterBinary;
pub use launch::{
    CommandLauncher, MASTER_SPEC_VARIABLE, MASTER_SUBCOMMAND, MasterSpec, NO_HEAP_RESERVATION,
    build_script_command,
};
pub use output_key::OutputKey;
pub use report::{
    COMMAND_NOT_STARTED_LINE, COMMAND_STARTING_LINE, MasterReport, format_report, is_start_failure,
};
