//! Reports the jobs of an agent that has died. Its watchdog does so immediately, and the next agent at startup.
//!
//! A finished job's saved result is sent. Any other has been killed, or never started, and fails with
//! `NODE_FAILURE`. It is never started again, except as a new attempt under its retry policy.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::select;

use super::{job::build_node_failure_report, lease_record::RecordDirectory, reporter::Reporter};
use crate::cli::{
    client::Client, connection::ConnectionArgs, lease_holder::LeaseHolder, output, process,
};

pub const WATCHDOG_SUBCOMMAND: &str = "agent-watchdog";

#[derive(serde::Serialize, serde::Deserialize)]
pub struct WatchdogConfig {
    pub connection: ConnectionArgs,
    pub records: RecordDirectory,
}

/// The entry point of the watchdog process. After the connection's timeout the records remain for the next agent.
pub async fn run_watchdog() -> anyhow::Result<()> {
    let config: WatchdogConfig = process::wait_for_parent_exit()?;
    let request_ids = config.records.list_request_ids()?;
    let reporter = Reporter::new(Client::new(config.connection.clone())?);

    select! {
        () = recover_records(&config.connection, &reporter, &config.records, request_ids) => {}
        () = tokio::time::sleep(config.connection.timeout) => {}
        never = reporter.deliver_reports() => match never {},
    }
    Ok(())
}

/// Recovers each record in `request_ids` once no process locks it. A record that fails remains for the next agent.
pub async fn recover_records(
    connection: &ConnectionArgs,
    reporter: &Reporter,
    records: &RecordDirectory,
    request_ids: Vec<String>,
) {
    let recover_or_warn = async |request_id: String| {
        if let Err(error) = recover_record(connection, reporter, records, &request_id).await {
            output::print_warning(&format!(
                "cannot report the jobs of an earlier agent's lease request {request_id}: {error:#}"
            ));
        }
    };
    join_all(request_ids.into_iter().map(recover_or_warn)).await;
}

async fn recover_record(
    connection: &ConnectionArgs,
    reporter: &Reporter,
    records: &RecordDirectory,
    request_id: &str,
) -> anyhow::Result<()> {
    let Some(record) = records.acquire_record(request_id).await? else {
        return Ok(());
    };

    let saved_reports = record.read_reports()?.into_iter();
    join_all(saved_reports.map(|report| reporter.send_report(report))).await;

    let response = Client::new(connection.clone())?
        .call_with_retry(&record.build_recovery_request(), Duration::MAX)
        .await?;
    let failure_reports = response.leases.iter().map(|lease| {
        let diagnostics = "the agent was killed, or its machine was restarted";
        build_node_failure_report(&LeaseHolder::new(lease), diagnostics)
    });
    join_all(failure_reports.map(|report| reporter.send_report(report))).await;

    record.remove_record();
    Ok(())
}
