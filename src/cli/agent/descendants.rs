//! Tracks the processes that leave an instance's process group, as `setsid`, `timeout` and daemons do.
//!
//! On Linux the supervisor is a subreaper: it becomes the parent of every descendant whose own parent exits. On other
//! systems it has no such children, and only the process group is killed.

use std::{convert::Infallible, fs, io, time::Duration};

use nix::{
    sys::{
        signal::{Signal, kill},
        wait::{WaitPidFlag, waitpid},
    },
    unistd::Pid,
};
use tokio::signal::unix::{self, SignalKind};

const POLL_INTERVAL: Duration = Duration::from_millis(2);

pub struct Descendants {
    child_signals: unix::Signal,
}

impl Descendants {
    /// Makes this process a subreaper. It must be called on the main thread, before the command starts.
    pub fn adopt_orphans() -> io::Result<Self> {
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)?;

        Ok(Self {
            child_signals: unix::signal(SignalKind::child())?,
        })
    }

    /// Reaps each child that exits, except `leader`, whose status is collected by its supervisor.
    pub async fn reap_orphans(&mut self, leader: Pid) -> Infallible {
        loop {
            self.child_signals.recv().await;
            for pid in list_children().into_iter().filter(|pid| *pid != leader) {
                let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
            }
        }
    }

    /// Kills children until none remains. The children of each killed process become children of this one.
    pub async fn kill_all(self) {
        loop {
            let children = list_children();
            if children.is_empty() {
                return;
            }

            for pid in children {
                let _ = kill(pid, Signal::SIGKILL);
                let _ = waitpid(pid, Some(WaitPidFlag::WNOHANG));
            }
            tokio::time::sleep(POLL_INTERVAL).await;
        }
    }
}

fn list_children() -> Vec<Pid> {
    let pids = fs::read_to_string("/proc/thread-self/children").unwrap_or_default();
    pids.split_whitespace()
        .filter_map(|pid| pid.parse().ok().map(Pid::from_raw))
        .collect()
}
