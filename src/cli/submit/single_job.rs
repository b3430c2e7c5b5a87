//! Submits one job, and prints its id, and with `--wait` its output.

use std::process::ExitCode;

use super::{options::SubmitOptions, wait_mode::WaitMode};
use crate::{
    cli::{
        client::Client,
        job_args::JobInput,
        job_events, job_status, logs,
        output::{self, OutputFormat},
    },
    pb::{self, JobState},
};

pub async fn submit_job(
    client: &Client,
    options: &SubmitOptions,
    job_input: JobInput,
    wait_mode: WaitMode,
    format: OutputFormat,
) -> anyhow::Result<ExitCode> {
    let mut job = options.submit_job(client, job_input).await?;
    if format == OutputFormat::Table {
        output::print_line(output::escape_control_chars(&job.id))?;
    }

    let mut exit_code = ExitCode::SUCCESS;
    if wait_mode == WaitMode::UntilFinished {
        job = job_events::wait_until_finished(client, &job.id, None).await?;
        if job.state() != JobState::Succeeded {
            exit_code = ExitCode::FAILURE;
        }
    }

    match (format, wait_mode) {
        (OutputFormat::Json, _) => output::print_json(&pb::SubmitJobResponse { job: Some(job) })?,
        (OutputFormat::Table, WaitMode::Detach) => job_status::print_progress(&job),
        (OutputFormat::Table, WaitMode::UntilFinished) => print_job_output(client, job).await?,
    }
    Ok(exit_code)
}

/// A failed call is only a warning, so that the exit status remains the job's result.
async fn print_job_output(client: &Client, job: pb::Job) -> anyhow::Result<()> {
    let request = pb::GetJobOutputRequest {
        id: job.id,
        attempt: 0,
    };

    match client.call(&request).await {
        // A job without output of its own has its diagnostics, which were printed with its status.
        Ok(response) if response.output == job.diagnostics => {
            logs::print_log_url(&response.log_url);
        }
        Ok(response) => logs::print_output(&response)?,
        Err(error) => output::print_warning(&format!("cannot read the job's output: {error:#}")),
    }
    Ok(())
}
