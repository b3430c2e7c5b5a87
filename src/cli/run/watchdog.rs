//! The watchdog of `run`, which manages the command and its lease if `run` is killed.
//!
//! SIGKILL cannot be forwarded, and Airflow uses it to terminate a task.

use std::{fs, path::PathBuf, time::Duration};

use super::lease::{self, REPORT_TIMEOUT};
use crate::{
    cli::{
        client::Client,
        connection::ConnectionArgs,
        lease_holder::LeaseHolder,
        process::{self, ProcessGroup},
    },
    pb::{self, JobState},
};

pub const WATCHDOG_SUBCOMMAND: &str = "run-watchdog";

/// Exceeds a gateway's latency in discovering a new application.
const DISCOVERY_DELAY: Duration = Duration::from_secs(5);

#[derive(serde::Serialize, serde::Deserialize)]
pub struct WatchdogConfig {
    pub connection: ConnectionArgs,
    pub holder: LeaseHolder,
    pub process_group: ProcessGroup,
    /// Removed once the command has exited.
    pub temporary_directory: Option<PathBuf>,
    pub grace_period: Duration,
    /// The job's result is that of its application, and a retry may reattach, so the command is not terminated.
    pub is_reattachable: bool,
}

/// The entry point of the watchdog process.
pub async fn run_watchdog() -> anyhow::Result<()> {
    let config: WatchdogConfig = process::wait_for_parent_exit()?;
    let client = Client::new(config.connection)?;
    let holder = &config.holder;

    let mut has_command_finished = false;
    if config.is_reattachable {
        tokio::select! {
            () = config.process_group.wait_until_empty() => has_command_finished = true,
            _ = lease::renew_until_stopped(&client, holder) => {}
        }
    }

    let (state, message) = if !has_command_finished {
        config
            .process_group
            .terminate_with_grace(config.grace_period)
            .await;
        (JobState::Cancelled, "the submitter was killed")
    } else if has_application(&client, holder.job_id()).await? {
        (JobState::Succeeded, "")
    } else {
        (
            JobState::Failed,
            "the submitter was killed, and its command started no application",
        )
    };

    if let Some(directory) = config.temporary_directory {
        let _ = fs::remove_dir_all(directory);
    }
    let report = pb::JobReport {
        message: message.into(),
        ..holder.build_report(state)
    };
    lease::report_result(&client, report).await?;
    Ok(())
}

async fn has_application(client: &Client, job_id: &str) -> anyhow::Result<bool> {
    tokio::time::sleep(DISCOVERY_DELAY).await;

    let request = pb::GetJobRequest { id: job_id.into() };
    let response = client.call_with_retry(&request, REPORT_TIMEOUT).await?;
    Ok(response.job.is_some_and(|job| !job.external_id.is_empty()))
}
