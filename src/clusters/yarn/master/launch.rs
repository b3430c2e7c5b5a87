//! Builds the container command that runs a job's script, with or without the master.

use std::time::Duration;

use anyhow::ensure;
use base64::{Engine, engine::general_purpose::STANDARD};
use serde::{Deserialize, Serialize};

use super::{binary::MasterBinary, output_key::OutputKey, report::COMMAND_NOT_STARTED_LINE};
use crate::{clusters::yarn::settings::YarnSettings, pb};

pub const MASTER_SUBCOMMAND: &str = "yarn-master";
/// Its value is a [`MasterSpec`], as JSON.
pub const MASTER_SPEC_VARIABLE: &str = "SCHEDGATE_MASTER_SPEC";
/// A variable and its value. The allocator otherwise reserves 1 GiB of address space before `main`,
/// and YARN kills a container whose virtual memory exceeds 2.1 times its size.
pub const NO_HEAP_RESERVATION: (&str, &str) = ("MIMALLOC_ARENA_RESERVE", "0");

/// The files of the container's working directory. Validation reserves their names.
const JOB_SCRIPT_NAME: &str = "job.sh";
const MASTER_SCRIPT_NAME: &str = "schedgate-master.sh";

/// The master's input.
#[derive(Serialize, Deserialize)]
pub struct MasterSpec {
    pub command: Vec<String>,
    /// The `HOST:PORT` of each ResourceManager's scheduler.
    pub scheduler_addresses: Vec<String>,
    pub output_key: OutputKey,
}

/// How a cluster runs a shell command.
#[derive(Clone)]
pub enum CommandLauncher {
    /// Instead of an ApplicationMaster. It never registers, so YARN kills it after `expiry`.
    Unregistered {
        expiry: Duration,
    },
    Master(MasterLauncher),
}

impl CommandLauncher {
    pub fn from_settings(settings: &YarnSettings) -> anyhow::Result<Self> {
        let Some(binary) = &settings.master_binary else {
            let expiry = settings.master_expiry;
            return Ok(Self::Unregistered { expiry });
        };
        binary.validate_values()?;

        let scheduler_addresses = settings.list_scheduler_addresses();
        ensure!(
            !scheduler_addresses.is_empty(),
            "master_binary needs scheduler_addresses: the HOST:PORT of each ResourceManager's \
             yarn.resourcemanager.scheduler.address"
        );
        Ok(Self::Master(MasterLauncher {
            binary: binary.clone(),
            scheduler_addresses,
        }))
    }
}

#[derive(Clone)]
pub struct MasterLauncher {
    binary: MasterBinary,
    scheduler_addresses: Vec<String>,
}

impl MasterLauncher {
    pub fn get_local_resource(&self) -> Option<pb::LocalResource> {
        self.binary.to_local_resource()
    }

    /// Returns the container command that runs `job_script` under the master.
    pub fn build_command(&self, job_script: &str, output_key: OutputKey) -> anyhow::Result<String> {
        let spec = serde_json::to_string(&MasterSpec {
            command: vec!["bash".to_owned(), JOB_SCRIPT_NAME.to_owned()],
            scheduler_addresses: self.scheduler_addresses.clone(),
            output_key,
        })?;
        let (heap_variable, heap_value) = NO_HEAP_RESERVATION;

        let master_script = format!(
            "echo '{COMMAND_NOT_STARTED_LINE}' >&2\n\
             export {MASTER_SPEC_VARIABLE}={} {heap_variable}={heap_value}\n\
             exec {} {MASTER_SUBCOMMAND}\n",
            shlex::try_quote(&spec)?,
            shlex::try_quote(&self.binary.get_container_path())?,
        );
        Ok(format!(
            "{} && {}",
            build_write_command(JOB_SCRIPT_NAME, job_script),
            build_exec_command(MASTER_SCRIPT_NAME, &master_script)
        ))
    }
}

/// Returns the container command that runs `job_script` without the master.
pub fn build_script_command(job_script: &str) -> String {
    build_exec_command(JOB_SCRIPT_NAME, job_script)
}

fn build_exec_command(file_name: &str, script: &str) -> String {
    let write_command = build_write_command(file_name, script);
    format!("{write_command} && exec bash {file_name} 1><LOG_DIR>/stdout 2><LOG_DIR>/stderr")
}

/// YARN encloses a command in double quotes without escaping it, and expands variables. Only Base64
/// reaches the container unchanged.
fn build_write_command(file_name: &str, content: &str) -> String {
    format!("echo {} | base64 -d >{file_name}", STANDARD.encode(content))
}
