//! Finds and kills the processes of an instance whose supervisor has died, and so cannot do that itself.
//!
//! They are identified by `SCHEDGATE_INSTANCE_ID` in their environment, which they retain outside their process group.

use std::{os::unix::ffi::OsStrExt, time::Duration};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sysinfo::{Process, ProcessRefreshKind, ProcessStatus, ProcessesToUpdate, System, UpdateKind};

/// Its value is the result of [`format_instance_id`].
pub const INSTANCE_ID_VARIABLE: &str = "SCHEDGATE_INSTANCE_ID";
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub fn format_instance_id(request_id: &str, job_id: &str, instance_index: usize) -> String {
    format!("{request_id}/{job_id}/{instance_index}/")
}

#[derive(Clone)]
pub struct OrphanSelector {
    /// The prefix of a `NAME=VALUE` entry in the environment.
    variable_prefix: String,
    session_id: Option<u32>,
}

impl OrphanSelector {
    /// The supervisor leads the instance's session. It must not have been reaped, so that its pid is not reused.
    pub fn from_instance(instance_id: &str, supervisor_pid: Option<u32>) -> Self {
        Self {
            variable_prefix: format!("{INSTANCE_ID_VARIABLE}={instance_id}"),
            session_id: supervisor_pid,
        }
    }

    /// Selects all instances of all jobs of one lease request.
    pub fn from_lease_request(request_id: &str) -> Self {
        Self {
            variable_prefix: format!("{INSTANCE_ID_VARIABLE}={request_id}/"),
            session_id: None,
        }
    }

    /// Returns when no selected process remains.
    pub async fn kill_processes(&self) {
        loop {
            let selector = self.clone();
            let scan = tokio::task::spawn_blocking(move || selector.list_processes());
            let pids = scan.await.unwrap_or_default();
            if pids.is_empty() {
                return;
            }

            for pid in pids {
                let _ = kill(pid, Signal::SIGKILL);
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }

    fn list_processes(&self) -> Vec<Pid> {
        let fields = ProcessRefreshKind::nothing()
            .without_tasks()
            .with_environ(UpdateKind::Always);
        let Ok(mut system) = System::new() else {
            return Vec::new();
        };
        system.refresh_processes_specifics(ProcessesToUpdate::All, true, fields);

        let processes = system.processes().values();
        processes
            .filter(|process| self.is_selected(process))
            .map(|process| Pid::from_raw(process.pid().as_u32().cast_signed()))
            .collect()
    }

    fn is_selected(&self, process: &Process) -> bool {
        let is_in_session = self.session_id.is_some()
            && self.session_id == process.session_id().map(sysinfo::Pid::as_u32);
        let mut entries = process.environ().iter();
        let has_variable = entries.any(|entry| {
            entry
                .as_bytes()
                .starts_with(self.variable_prefix.as_bytes())
        });

        process.status() != ProcessStatus::Zombie && (is_in_session || has_variable)
    }
}
