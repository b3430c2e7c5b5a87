//! The steps of the master's process.

use std::{
    env,
    io::{self, Write},
    process::ExitCode,
};

use anyhow::{Context, bail};
use nix::sys::signal::Signal;
use tokio::select;
use tokio_util::sync::CancellationToken;

use super::{
    command::{CommandResult, run_command},
    registration::Registration,
    scheduler_client::SchedulerClient,
};
use crate::{
    cli::{
        output,
        process::{SignalListener, TERMINATION_SIGNALS, to_exit_status},
    },
    clusters::yarn::master::{
        COMMAND_NOT_STARTED_LINE, COMMAND_STARTING_LINE, MASTER_SPEC_VARIABLE, MasterSpec,
        format_report,
    },
    hadoop::pb::FinalStatus,
};

/// Returns an error only if the command has not started.
pub async fn run_master() -> anyhow::Result<ExitCode> {
    let spec = read_spec().with_context(|| format!("cannot read {MASTER_SPEC_VARIABLE}"))?;
    let stop_token = cancel_on_termination_signal()?;

    let client = SchedulerClient::new(spec.scheduler_addresses)?;
    let mut registration = Registration::new(client);
    match stop_token
        .run_until_cancelled(registration.register())
        .await
    {
        Some(result) => result.context("cannot register at the cluster's scheduler_addresses")?,
        None => bail!("the container was stopped"),
    }

    writeln!(io::stderr(), "{COMMAND_STARTING_LINE}")?;
    let result = select! {
        result = run_command(spec.command, &stop_token) => result,
        never = registration.send_heartbeats(&stop_token) => match never {},
    };
    let result = result.inspect_err(|_| {
        let _ = writeln!(io::stderr(), "{COMMAND_NOT_STARTED_LINE}");
    })?;

    // Unregistering would replace YARN's reason for the stop, such as preemption or a memory limit.
    let CommandResult::Exited { status, output } = result else {
        return Ok(to_exit_status(Signal::SIGTERM).into());
    };

    let final_status = match status {
        0 => FinalStatus::Succeeded,
        _ => FinalStatus::Failed,
    };
    let diagnostics = format_report(status, &output, spec.output_key);
    let unregister = registration.unregister(final_status, diagnostics);
    if let Some(Err(error)) = stop_token.run_until_cancelled(unregister).await {
        output::print_error(&format!("cannot unregister: {error}"));
    }
    Ok(status.into())
}

fn read_spec() -> anyhow::Result<MasterSpec> {
    Ok(serde_json::from_str(&env::var(MASTER_SPEC_VARIABLE)?)?)
}

fn cancel_on_termination_signal() -> io::Result<CancellationToken> {
    let mut signals = SignalListener::default();
    signals.register(&TERMINATION_SIGNALS)?;

    let stop_token = CancellationToken::new();
    let signal_token = stop_token.clone();
    tokio::spawn(async move {
        signals.wait_for_termination().await;
        signal_token.cancel();
    });
    Ok(stop_token)
}
