//! The arguments of `run`, and the job that is built from them.

use std::{env, ffi::OsString, path::PathBuf, process::ExitCode, time::Duration};

use anyhow::{Context, ensure};

use super::{command::JobCommand, runner::Runner};
use crate::{
    cli::{
        client::Client,
        connection::ConnectionArgs,
        input,
        job_args::JobFlags,
        output,
        placement::Placement,
        spark::{self, ClusterManager, SparkSubmit},
        submit::SubmitOptions,
        usage_error::UsageError,
    },
    pb::{self, ClusterKind, job_definition::Launch},
    text::derive_default_name,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate run --queue etl --resources memory=4g,vcores=2 -- ./nightly.sh
  schedgate run -- spark-submit --master yarn --queue etl --num-executors 8 report.py
  schedgate run -- spark-submit --master k8s://https://k8s.example.com --deploy-mode cluster local:///app/report.py")]
pub struct Args {
    #[command(flatten)]
    options: SubmitOptions,
    /// The grace period between SIGTERM and SIGKILL when the command is stopped
    #[arg(long, env = "SCHEDGATE_GRACE", value_name = "TIME", default_value = "10s", value_parser = input::parse_duration)]
    grace: Duration,
    /// The fallback cluster: if no gateway is reachable within --timeout, launch there with no limits
    #[arg(long, env = "SCHEDGATE_IF_UNAVAILABLE", value_name = "CLUSTER")]
    if_unavailable: Option<String>,
    /// The settings file with the environment of the fallback cluster
    #[arg(
        long,
        env = "SCHEDGATE_CONFIG",
        value_name = "FILE",
        default_value = "schedgate.toml"
    )]
    config: PathBuf,
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    #[command(flatten)]
    flags: JobFlags,
}

/// How the binary was invoked.
#[derive(Clone, Copy, PartialEq)]
pub enum Invocation {
    Subcommand,
    /// Through a link named `spark-submit`. A command that starts no application on a cluster bypasses the gateway.
    SparkSubmitLink,
}

pub async fn run(
    client: &Client,
    mut args: Args,
    invocation: Invocation,
) -> anyhow::Result<ExitCode> {
    let is_link = invocation == Invocation::SparkSubmitLink;
    if is_link {
        // Every argument of the link belongs to Spark, so this variable replaces `--resources`.
        args.flags.resources = env::var("SCHEDGATE_RESOURCES")
            .ok()
            .filter(|text| !text.is_empty());
    }

    let mut spark = SparkSubmit::from_command_line(&args.command)?;
    if spark.as_ref().map(SparkSubmit::cluster_manager) == Some(ClusterManager::Kubernetes)
        && (is_link || args.flags.resources.is_some())
        && has_only_non_kubernetes_clusters(client).await
    {
        // The command is treated like one for any other master that the gateway does not manage.
        spark = None;
    }

    let command = match spark {
        Some(spark) => JobCommand::Spark(Box::new(spark)),
        None if is_link => return Err(spark::exec_real_program(&args.command)),
        None => JobCommand::Generic(args.command),
    };
    let runner = Runner::new(client, &command, &args.options, args.grace)?;
    let needs_yarn = command.get_cluster_manager() == Some(ClusterManager::Yarn);

    if is_link
        && needs_yarn
        && let Some(placement) = Placement::from_environment()
        && placement.get_hadoop_conf_directory().is_some()
    {
        check_enclosing_queue(&command, &placement)?;
        output::print_note(
            "this application is part of the enclosing job, and uses its queue and its quota",
        );
        return runner.run_without_lease(&placement).await;
    }

    let mut job = build_job(&command, args.flags, &client.connection)?;

    // The settings are read on every run, so that an error in them is found before an outage.
    let fallback = match args.if_unavailable.as_deref() {
        None | Some("") => None,
        Some(cluster_id) => {
            let result = Placement::from_settings_file(&args.config, cluster_id, &job);
            Some(result.context("--if-unavailable")?)
        }
    };

    let Some(spark) = command.as_spark() else {
        return runner.submit_and_run(job, fallback).await;
    };
    if needs_yarn {
        spark::remove_unreported_resources(client, &mut job).await;
    }
    let result = runner.submit_and_run(job.clone(), fallback).await;
    result.map_err(|error| spark.explain_rejection(&job, error))
}

/// Returns whether the gateway has clusters, and none is a Kubernetes cluster. An RPC error is ignored, since the
/// submission reports it.
async fn has_only_non_kubernetes_clusters(client: &Client) -> bool {
    let request = pb::ListClustersRequest {
        without_queues: true,
        ..Default::default()
    };
    let Ok(pb::ListClustersResponse { clusters, .. }) = client.list_all_pages(request).await else {
        return false;
    };
    !clusters.is_empty()
        && clusters
            .iter()
            .all(|cluster| cluster.kind() != ClusterKind::Kubernetes)
}

fn check_enclosing_queue(command: &JobCommand, placement: &Placement) -> anyhow::Result<()> {
    if let Some(queue) = command
        .as_spark()
        .and_then(SparkSubmit::get_command_line_queue)
    {
        ensure!(
            placement.accepts_queue(queue),
            UsageError(format!(
                "spark-submit requests the queue {queue}, but the enclosing job runs in {}: \
                 use the same queue for both, or omit Spark's",
                placement.queue
            ))
        );
    }
    Ok(())
}

fn build_job(
    command: &JobCommand,
    flags: JobFlags,
    connection: &ConnectionArgs,
) -> anyhow::Result<pb::JobDefinition> {
    let mut job = match command {
        JobCommand::Spark(spark) => spark.build_job(&flags)?,
        JobCommand::Generic(command_line) => {
            ensure!(
                flags.resources.is_some(),
                UsageError(
                    "--resources is required, such as memory=4g,vcores=2, except for spark-submit on YARN or Kubernetes".into()
                )
            );
            pb::JobDefinition {
                name: derive_default_name(command_line),
                ..Default::default()
            }
        }
    };

    let cluster_manager = command.get_cluster_manager();
    job.launch = Some(Launch::Submitter(pb::SubmitterLaunch {
        needs_yarn: cluster_manager == Some(ClusterManager::Yarn),
        needs_kubernetes: cluster_manager == Some(ClusterManager::Kubernetes),
        starts_driver_pod: command.starts_driver_pod(),
        command_digest: command.compute_digest(),
    }));

    let job = flags.apply_to(job, connection)?;
    if cluster_manager.is_none() {
        require_single_instance(&job)?;
    }
    Ok(job)
}

/// `run` starts its command once, so further instances would use quota and never run.
fn require_single_instance(job: &pb::JobDefinition) -> Result<(), UsageError> {
    match job.stages.iter().find(|stage| stage.instances > 1) {
        Some(stage) => Err(UsageError(format!(
            "--instances is {}, but `run` starts its command once: set the total in --resources, or use `submit`",
            stage.instances
        ))),
        None => Ok(()),
    }
}
