//! Runs the command in its own process group, so that all of its processes can be terminated, with job control.
//!
//! The group becomes the terminal's foreground group only after it is stopped for accessing the terminal. Until then
//! a pipeline's other processes remain in the foreground, and this one forwards the signals of Ctrl-C and Ctrl-Z.

use std::{fs::File, io, os::unix::process::CommandExt, process::Command};

use anyhow::Context;
use nix::{
    sys::{
        signal::{SigSet, Signal, killpg, raise},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{Pid, getpgrp, tcgetpgrp, tcsetpgrp},
};
use tokio::signal::unix::{self, SignalKind};

use super::{group::ProcessGroup, signals};

/// The statuses that a shell reports for a command that it cannot start.
const NOT_EXECUTABLE_STATUS: u8 = 126;
const NOT_FOUND_STATUS: u8 = 127;

/// Returns the status that a shell would report for a command that failed to start with `error`.
pub fn get_spawn_error_status(error: &anyhow::Error) -> u8 {
    match error.downcast_ref::<io::Error>().map(io::Error::kind) {
        Some(io::ErrorKind::NotFound) => NOT_FOUND_STATUS,
        Some(io::ErrorKind::PermissionDenied) => NOT_EXECUTABLE_STATUS,
        _ => 1,
    }
}

/// The leader of a new process group.
pub struct ChildProcess {
    group: ProcessGroup,
    was_foreground: bool,
    /// The controlling terminal, if there is one.
    terminal: Option<File>,
    child_signals: unix::Signal,
}

impl ChildProcess {
    pub fn spawn(command: &mut Command) -> anyhow::Result<Self> {
        // SIGCHLD is registered first, so that an immediate exit is not missed.
        let child_signals = unix::signal(SignalKind::child())?;
        let result = command.process_group(0).spawn();
        let pid = result
            .with_context(|| format!("cannot start {}", command.get_program().display()))?
            .id();

        Ok(Self {
            group: ProcessGroup::from_leader(pid),
            was_foreground: false,
            terminal: File::open("/dev/tty").ok(),
            child_signals,
        })
    }

    pub fn group(&self) -> ProcessGroup {
        self.group
    }

    /// Returns whether the group has been in the foreground, where it receives the terminal's signals directly.
    pub fn was_foreground(&self) -> bool {
        self.was_foreground
    }

    /// Waits for the leader to exit, and returns its status as a shell would. It is cancellation safe.
    pub async fn wait_for_exit(&mut self) -> u8 {
        let pid = self.group.id();

        let status = loop {
            match waitpid(pid, Some(WaitPidFlag::WNOHANG | WaitPidFlag::WUNTRACED)) {
                Ok(WaitStatus::Exited(_, code)) => break code as u8,
                Ok(WaitStatus::Signaled(_, signal, _)) => break signals::to_exit_status(signal),
                Ok(WaitStatus::Stopped(_, signal)) => self.handle_stop(signal),
                Ok(_) => {
                    self.child_signals.recv().await;
                }
                // The process was terminated by a real-time signal, which `nix` cannot represent.
                Err(_) => break u8::MAX,
            }
        };

        self.transfer_foreground(pid, getpgrp());
        status
    }

    /// Handles the suspension of the leader by `signal`.
    fn handle_stop(&mut self, signal: Signal) {
        let child_group = self.group.id();
        let own_group = getpgrp();
        let needs_terminal = matches!(signal, Signal::SIGTTIN | Signal::SIGTTOU);

        if needs_terminal && self.transfer_foreground(own_group, child_group) {
            self.was_foreground = true;
        } else if self.transfer_foreground(child_group, own_group) {
            // Ctrl-Z was delivered only to the command. The shell detects a suspension only if its whole job stops.
            let _ = killpg(own_group, Signal::SIGSTOP);
            self.transfer_foreground(own_group, child_group);
        } else if signal != Signal::SIGSTOP && self.terminal.is_some() {
            let _ = raise(Signal::SIGSTOP);
        } else {
            // The process that stopped the command is responsible for continuing it.
            return;
        }
        self.group.send_signal(Signal::SIGCONT);
    }

    /// Makes `target_group` the terminal's foreground group if `source_group` is. Returns whether it did.
    fn transfer_foreground(&self, source_group: Pid, target_group: Pid) -> bool {
        let Some(terminal) = &self.terminal else {
            return false;
        };
        if tcgetpgrp(terminal) != Ok(source_group) {
            return false;
        }

        // Unless SIGTTOU is blocked, it stops this process on any access to the terminal from the background.
        if SigSet::from(Signal::SIGTTOU).thread_block().is_err() {
            return false;
        }
        tcsetpgrp(terminal, target_group).is_ok()
    }
}
