//! The process between the agent and one instance. It sets up the cgroup and the account, starts the command, and
//! exits only after all of the command's descendants have. If the agent terminates, it kills them immediately.
//!
//! | Descriptor | Refers to | The command inherits it as |
//! |---|---|---|
//! | Standard input | The empty lock file of the job's [lease record](super::lease_record) | Standard input |
//! | Standard output | The [`ControlChannel`] | |
//! | Standard error | The job's output pipe | Standard output and error |

use std::{io, os::fd::AsFd, process::Command};

use anyhow::Context;
use nix::{
    sys::{
        resource::{Resource, getrlimit, setrlimit},
        signal::Signal,
    },
    unistd::{Uid, setsid},
};
use tokio::select;
use tokio_util::sync::CancellationToken;

use super::{
    accounts::Account,
    cgroup::join_cgroup,
    control_channel::{ControlChannel, InstanceExit, InstanceSpec, StopMessage, SupervisorEvent},
    descendants::Descendants,
};
use crate::cli::process::{
    self, ChildProcess, CommandExit, SignalListener, StopCause, TERMINATION_SIGNALS,
};

pub const SUPERVISOR_SUBCOMMAND: &str = "agent-supervisor";
const FIRST_NON_STANDARD_DESCRIPTOR: i32 = 3;

/// The entry point of the supervisor process.
pub async fn run_supervisor() -> anyhow::Result<()> {
    // A job must have no access to the agent's terminal.
    setsid()?;
    let mut channel = ControlChannel::new(io::stdout().as_fd().try_clone_to_owned()?.into())?;
    let Some(spec) = channel.receive_message().await else {
        return Ok(());
    };

    let exit = run_command(&spec, &mut channel).await?;
    Ok(channel.send_message(&SupervisorEvent::Ended(exit)).await?)
}

async fn run_command(
    spec: &InstanceSpec,
    channel: &mut ControlChannel,
) -> anyhow::Result<InstanceExit> {
    let mut signals = SignalListener::default();
    signals.register(&TERMINATION_SIGNALS)?;
    let mut descendants = Descendants::adopt_orphans()?;

    let child = match start_command(spec) {
        Ok(child) => child,
        Err(error) => {
            return Ok(InstanceExit::StartFailed {
                status: Some(process::get_spawn_error_status(&error)),
                message: format!("{error:#}"),
            });
        }
    };
    let group = child.group();
    // If the agent has died, the next read detects it.
    let _ = channel.send_message(&SupervisorEvent::Started(group)).await;

    let stop_token = CancellationToken::new();
    let stop_request = async {
        stop_token.cancelled().await;
        String::new()
    };
    let wait_for_agent_exit = async {
        while let Some(StopMessage) = channel.receive_message().await {
            stop_token.cancel();
        }
    };

    let exit = select! {
        exit = process::supervise_child(child, &mut signals, spec.grace_period, stop_request) => convert_exit(&exit),
        () = wait_for_agent_exit => {
            group.send_signal(Signal::SIGKILL);
            InstanceExit::Killed
        }
        never = descendants.reap_orphans(group.id()) => match never {},
    };
    descendants.kill_all().await;
    Ok(exit)
}

fn convert_exit(exit: &CommandExit) -> InstanceExit {
    match exit.stop_cause {
        None => InstanceExit::Exited(exit.status),
        Some(StopCause::Request(_)) => InstanceExit::Stopped(Some(exit.status)),
        Some(StopCause::Signal(_) | StopCause::Interrupt) => InstanceExit::Killed,
    }
}

/// The job's environment applies only to its command. A variable such as `LD_PRELOAD` must not affect this process,
/// which starts with the agent's privileges.
fn start_command(spec: &InstanceSpec) -> anyhow::Result<ChildProcess> {
    if let Some(directory) = &spec.cgroup_directory {
        join_cgroup(directory)?;
    }
    let (_, hard_limit) = getrlimit(Resource::RLIMIT_NOFILE)?;
    setrlimit(Resource::RLIMIT_NOFILE, spec.open_file_limit, hard_limit)?;

    let account = &spec.account;
    if account.uid != Uid::effective().as_raw() {
        switch_account(account)
            .with_context(|| format!("cannot switch to the account {}", account.name))?;
    }

    // The agent may have inherited a descriptor, such as that of its token file.
    close_fds::set_fds_cloexec_threadsafe(FIRST_NON_STANDARD_DESCRIPTOR, &[]);

    let (program, arguments) = spec.command.split_first().context("the command is empty")?;
    let mut command = Command::new(program);
    command
        .args(arguments)
        .env_clear()
        .envs(&spec.environment)
        .stdout(io::stderr());
    ChildProcess::spawn(&mut command)
}

/// Irreversibly sets the uid and groups of `account`, and changes to its home directory, or else `/`.
#[cfg(target_os = "linux")]
fn switch_account(account: &Account) -> anyhow::Result<()> {
    use std::{env, ffi::CString, os::unix::fs::fchown};

    use nix::unistd::{initgroups, setgid, setuid};

    // Only the pipe's owner can open `/dev/stdout` and `/dev/stderr`.
    fchown(io::stderr(), Some(account.uid), Some(account.gid))?;

    initgroups(&CString::new(account.name.as_str())?, account.gid.into())?;
    setgid(account.gid.into())?;
    setuid(account.uid.into())?;

    env::set_current_dir(&account.home_directory).or_else(|_| env::set_current_dir("/"))?;
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn switch_account(_account: &Account) -> anyhow::Result<()> {
    anyhow::bail!("the agent can change accounts only on Linux")
}
