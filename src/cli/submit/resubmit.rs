//! `schedgate resubmit`: submits the definition of a finished job as a new job.

use std::process::ExitCode;

use anyhow::Context;

use super::{options::SubmitOptions, single_job};
use crate::{
    cli::{
        client::Client,
        job_args::{self, JobFlags, JobInput},
        output::OutputFormat,
        retry_flags::RetryFlags,
    },
    job::validate_resubmission,
    pb,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate resubmit 1mkz3x0a40000 --wait
  schedgate resubmit 1mkz3x0a40000 --resources memory=8g,vcores=2")]
pub struct Args {
    /// The finished job
    id: String,
    /// Wait until the new job finishes, print its output, and exit with 0 only if it succeeded
    #[arg(short, long)]
    wait: bool,
    /// Run a container job in this image instead
    #[arg(long, value_name = "IMAGE")]
    image: Option<String>,
    #[command(flatten)]
    options: SubmitOptions,
    #[command(flatten)]
    flags: JobFlags,
    #[command(flatten)]
    retry: RetryFlags,
}

pub async fn run(client: &Client, args: Args, format: OutputFormat) -> anyhow::Result<ExitCode> {
    let response = client.call(&pb::GetJobRequest { id: args.id }).await?;
    let mut job = response.job.context("the GetJob response has no job")?;
    let definition = job.definition.take().unwrap_or_default();
    validate_resubmission(&job, &definition).map_err(anyhow::Error::msg)?;

    // `GetJob` silently omits the private parts of a definition. This call has the same visibility, and fails instead.
    let output_request = pb::GetJobOutputRequest {
        id: job.id.clone(),
        attempt: 0,
    };
    let access_result = client.call(&output_request).await;
    access_result.with_context(|| format!("cannot read the definition of job {}", job.id))?;

    let mut definition = args.flags.apply_to(definition, &client.connection)?;
    if let Some(image) = &args.image {
        job_args::set_image(&mut definition, image)?;
    }
    args.retry.apply_to(&mut definition)?;
    let job_input = JobInput {
        definition,
        mantis_job_cluster: String::new(),
    };
    single_job::submit_job(client, &args.options, job_input, args.wait.into(), format).await
}
