//! The agent's side of one instance: it starts the supervisor, and waits until all its processes have exited.

use std::{
    fs::File,
    io::PipeWriter,
    os::{fd::OwnedFd, unix::net::UnixStream},
    pin::pin,
    time::Duration,
};

use anyhow::Context;
use nix::sys::signal::Signal;
use tokio::{
    process::{Child, Command},
    select,
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    cgroup::Cgroup,
    control_channel::{ControlChannel, InstanceExit, InstanceSpec, StopMessage, SupervisorEvent},
    orphans::OrphanSelector,
    supervisor::SUPERVISOR_SUBCOMMAND,
};
use crate::{
    cli::process::{self, ProcessGroup},
    clusters::yarn::master::NO_HEAP_RESERVATION,
};

/// The time that a supervisor has to exit, in addition to its grace periods. A job can suspend its supervisor.
const SUPERVISOR_EXIT_TIMEOUT: Duration = Duration::from_secs(10);

/// The files that all instances of a job inherit.
#[derive(Clone, Copy)]
pub struct InheritedFiles<'a> {
    pub lock_file: &'a File,
    pub output_pipe: &'a PipeWriter,
}

pub struct Instance {
    supervisor: Child,
    channel: ControlChannel,
    cgroup: Option<Cgroup>,
    orphans: OrphanSelector,
    /// Set once the command has started.
    process_group: Option<ProcessGroup>,
    grace_period: Duration,
}

impl Instance {
    pub async fn start(
        instance_id: &str,
        spec: &InstanceSpec,
        cgroup: Option<Cgroup>,
        files: InheritedFiles<'_>,
    ) -> anyhow::Result<Self> {
        let (socket, supervisor_socket) = UnixStream::pair()?;
        let mut channel = ControlChannel::new(socket)?;

        let supervisor = Command::from(process::build_internal_command(SUPERVISOR_SUBCOMMAND)?)
            .env_clear()
            .envs([NO_HEAP_RESERVATION])
            .stdin(files.lock_file.try_clone()?)
            .stdout(OwnedFd::from(supervisor_socket))
            .stderr(files.output_pipe.try_clone()?)
            .spawn()
            .context("cannot start the supervisor process")?;
        channel.send_message(spec).await?;

        Ok(Self {
            orphans: OrphanSelector::from_instance(instance_id, supervisor.id()),
            supervisor,
            channel,
            cgroup,
            process_group: None,
            grace_period: spec.grace_period,
        })
    }

    /// Calls `on_start` when the command has started, and stops it when `stop_token` is cancelled.
    pub async fn wait_for_exit(
        mut self,
        stop_token: &CancellationToken,
        on_start: impl Fn(),
    ) -> InstanceExit {
        let reported_exit = self.receive_exit(stop_token, on_start).await;
        if reported_exit.is_none() {
            self.kill_processes().await;
        }
        let _ = self.supervisor.wait().await;

        if let Some(cgroup) = &self.cgroup {
            cgroup.kill_processes().await;
            if cgroup.was_oom_killed() {
                return InstanceExit::OutOfMemory;
            }
        }
        reported_exit.unwrap_or(InstanceExit::Killed)
    }

    /// Returns `None` if the supervisor died, or did not respond to a stop request.
    async fn receive_exit(
        &mut self,
        stop_token: &CancellationToken,
        on_start: impl Fn(),
    ) -> Option<InstanceExit> {
        let mut is_stop_sent = false;
        let mut kill_timer = pin!(sleep(Duration::MAX));

        loop {
            select! {
                biased;
                event = self.channel.receive_message() => match event? {
                    SupervisorEvent::Started(group) => {
                        self.process_group = Some(group);
                        on_start();
                    }
                    SupervisorEvent::Ended(exit) => return Some(exit),
                },
                () = stop_token.cancelled(), if !is_stop_sent => {
                    // If the supervisor has exited, the next read returns its last event.
                    let _ = self.channel.send_message(&StopMessage).await;
                    is_stop_sent = true;
                    // The command has one grace period, and the other processes of its group a second.
                    kill_timer.set(sleep(2 * self.grace_period + SUPERVISOR_EXIT_TIMEOUT));
                }
                () = &mut kill_timer => return None,
            }
        }
    }

    async fn kill_processes(&mut self) {
        if let Some(group) = self.process_group {
            group.send_signal(Signal::SIGKILL);
        }
        let _ = self.supervisor.start_kill();
        self.orphans.kill_processes().await;
    }
}
