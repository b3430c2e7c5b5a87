//! A child process that performs cleanup if its parent is killed.
//!
//! The watchdog reads its configuration from a pipe, and is triggered when the pipe closes. On a normal exit, the
//! parent kills the watchdog first.

use std::{
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{Child, Stdio},
};

use anyhow::Context;
use serde::{Serialize, de::DeserializeOwned};

use super::own_binary::build_internal_command;

/// The parent's handle. Dropping it, as a panic does, triggers the watchdog.
pub struct Watchdog(Child);

impl Watchdog {
    /// Starts the internal `subcommand`, which must call [`wait_for_parent_exit`].
    pub fn spawn(subcommand: &str, config: &impl Serialize) -> anyhow::Result<Self> {
        let mut child = build_internal_command(subcommand)?
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?;

        let pipe = child
            .stdin
            .as_mut()
            .context("the watchdog has no standard input")?;
        pipe.write_all(&serde_json::to_vec(config)?)?;
        Ok(Self(child))
    }

    /// Kills the watchdog without triggering it.
    pub fn kill(mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// In the watchdog process, blocks until the parent has died, and returns the configuration that it sent.
pub fn wait_for_parent_exit<Config: DeserializeOwned>() -> anyhow::Result<Config> {
    hide_process_memory()?;

    let config_json = io::read_to_string(io::stdin())?;
    Ok(serde_json::from_str(&config_json)?)
}

/// On Linux, prevents other processes of the same user from reading this one's memory and environment, which may
/// contain a token.
pub fn hide_process_memory() -> io::Result<()> {
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_dumpable(false)?;

    Ok(())
}
