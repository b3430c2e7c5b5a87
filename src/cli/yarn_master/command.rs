//! Runs the command under a supervisor, and copies its output to the container's `stdout` file.

use std::{
    collections::BTreeMap,
    env,
    fs::File,
    io::{self, Write},
    os::fd::AsFd,
    time::Duration,
};

use anyhow::bail;
use nix::sys::{
    resource::{Resource, getrlimit},
    signal::Signal,
};
use tokio_util::sync::CancellationToken;

use crate::{
    cli::{
        agent::{
            Account, INSTANCE_ID_VARIABLE, InheritedFiles, Instance, InstanceExit, InstanceSpec,
            OutputPipe, OutputTail,
        },
        process::to_exit_status,
    },
    clusters::yarn::master::{MASTER_SPEC_VARIABLE, NO_HEAP_RESERVATION},
    job,
};

/// The delay between SIGTERM and SIGKILL. In a kill by YARN, the cluster's
/// `yarn.nodemanager.sleep-delay-before-sigkill.ms` applies if it is shorter.
const GRACE_PERIOD: Duration = Duration::from_secs(30);

pub enum CommandResult {
    Exited {
        /// As a shell would report it.
        status: u8,
        output: job::OutputTail,
    },
    /// It was terminated on request, so its exit status does not indicate its result.
    Stopped,
}

/// Returns when none of the command's processes remains, or an error if it has not started.
pub async fn run_command(
    command: Vec<String>,
    stop_token: &CancellationToken,
) -> anyhow::Result<CommandResult> {
    let instance_id = format!("{:032x}", rand::random::<u128>());
    let spec = InstanceSpec {
        command,
        environment: build_environment(&instance_id),
        account: Account::from_current_user(),
        cgroup_directory: None,
        open_file_limit: getrlimit(Resource::RLIMIT_NOFILE)?.0,
        grace_period: GRACE_PERIOD,
    };

    let tail = OutputTail::default();
    let output_pipe = open_output_pipe(tail.clone())?;
    let files = InheritedFiles {
        lock_file: &File::open("/dev/null")?,
        output_pipe: output_pipe.writer(),
    };
    let instance = Instance::start(&instance_id, &spec, None, files).await?;
    let exit = instance.wait_for_exit(stop_token, || {}).await;
    output_pipe.close().await;

    let status = match exit {
        InstanceExit::Exited(status) => status,
        InstanceExit::Killed | InstanceExit::OutOfMemory => to_exit_status(Signal::SIGKILL),
        InstanceExit::Stopped(_) => return Ok(CommandResult::Stopped),
        InstanceExit::StartFailed { message, .. } => bail!(message),
    };
    Ok(CommandResult::Exited {
        status,
        output: tail.to_job_output(),
    })
}

/// Returns the container's environment, without the master's own variables.
fn build_environment(instance_id: &str) -> BTreeMap<String, String> {
    let mut environment: BTreeMap<_, _> = env::vars_os()
        .map(|(name, value)| (name.display().to_string(), value.display().to_string()))
        .collect();

    environment.remove(MASTER_SPEC_VARIABLE);
    environment.remove(NO_HEAP_RESERVATION.0);
    environment.insert(INSTANCE_ID_VARIABLE.to_owned(), instance_id.to_owned());
    environment
}

fn open_output_pipe(tail: OutputTail) -> io::Result<OutputPipe> {
    let mut log_file = File::from(io::stdout().as_fd().try_clone_to_owned()?);

    OutputPipe::open(move |bytes| {
        tail.append_bytes(bytes);
        // A full log disk must not stop the command.
        let _ = log_file.write_all(bytes);
    })
}
