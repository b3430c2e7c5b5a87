//! Builds a job definition from a job file, from flags, or from both.

use std::{collections::BTreeMap, path::PathBuf};

use anyhow::{bail, ensure};

use super::{
    connection::ConnectionArgs, input, job_file, retry_flags::RetryFlags, usage_error::UsageError,
};
use crate::{
    pb::{self, job_definition::Launch, stage::Size, yarn_launch::Program},
    text::{derive_default_name, derive_name_from_path},
};

/// The flags that set fields of a job. Each overrides the job file.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "Job")]
pub struct JobFlags {
    /// The job's name [default: the base name of the command's program]
    #[arg(long)]
    pub name: Option<String>,
    /// The job's owner [default: the credential's user, or else the login name]
    #[arg(short, long)]
    pub user: Option<String>,
    /// The queue's full path or short name [default: default]
    #[arg(short, long)]
    pub queue: Option<String>,
    /// The resource request of one instance, such as memory=4g,vcores=2
    #[arg(short, long, value_name = "TEXT")]
    pub resources: Option<String>,
    /// The number of instances [default: 1]
    #[arg(long, value_name = "N", requires = "resources")]
    instances: Option<i32>,
    /// Within a queue, a higher priority is assigned first
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i32>,
    /// The node label to run on
    #[arg(long, value_name = "LABEL")]
    partition: Option<String>,
    /// Run only on this cluster
    #[arg(long, value_name = "ID")]
    cluster: Option<String>,
    /// Under a weighted-locality policy, the cluster to wait for
    #[arg(long, value_name = "ID")]
    preferred_cluster: Option<String>,
    /// A label that the cluster must have
    #[arg(long, value_name = "KEY=VALUE", value_parser = input::parse_key_value)]
    selector: Vec<(String, String)>,
    /// A label of the job, for filtering
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = input::parse_key_value)]
    label: Vec<(String, String)>,
    /// Stop and fail the job once it has run this long
    #[arg(long, value_name = "TIME", value_parser = input::parse_proto_duration)]
    max_runtime: Option<prost_types::Duration>,
}

impl JobFlags {
    /// Returns `job` with the flags applied. An empty `user` is set to the default user of `connection`.
    pub fn apply_to(
        self,
        mut job: pb::JobDefinition,
        connection: &ConnectionArgs,
    ) -> Result<pb::JobDefinition, UsageError> {
        if let Some(resources_text) = self.resources {
            set_stage_resources(&mut job, resources_text, self.instances)?;
        }

        let labels = input::collect_unique_pairs("--label", self.label)?;
        let cluster_selector = input::collect_unique_pairs("--selector", self.selector)?;
        job.labels.extend(labels);
        job.cluster_selector.extend(cluster_selector);

        if job.user.is_empty() {
            job.user = connection.get_default_user();
        }

        Ok(pb::JobDefinition {
            name: self.name.unwrap_or(job.name),
            user: self.user.unwrap_or(job.user),
            queue: self.queue.unwrap_or(job.queue),
            priority: self.priority.unwrap_or(job.priority),
            partition: self.partition.unwrap_or(job.partition),
            cluster: self.cluster.unwrap_or(job.cluster),
            preferred_cluster: self.preferred_cluster.unwrap_or(job.preferred_cluster),
            max_runtime: self.max_runtime.or(job.max_runtime),
            ..job
        })
    }
}

/// Updates the only stage of `job`, or creates it.
fn set_stage_resources(
    job: &mut pb::JobDefinition,
    resources_text: String,
    instance_count: Option<i32>,
) -> Result<(), UsageError> {
    let stage_count = job.stages.len();
    if stage_count > 1 {
        return Err(UsageError(format!(
            "--resources is ambiguous: the job file has {stage_count} stages"
        )));
    }

    let mut stage = job.stages.pop().unwrap_or(pb::Stage {
        instances: 1,
        ..Default::default()
    });
    stage.instances = instance_count.unwrap_or(stage.instances);
    stage.size = Some(Size::ResourcesText(resources_text));

    job.stages.push(stage);
    Ok(())
}

/// Returns the variables of the job's command, or `None` if the gateway does not pass it any.
pub fn get_environment(job: &mut pb::JobDefinition) -> Option<&mut BTreeMap<String, String>> {
    match &mut job.launch {
        Some(Launch::Yarn(launch)) => Some(&mut launch.environment),
        Some(Launch::Task(launch)) => Some(&mut launch.environment),
        Some(Launch::Container(launch)) => Some(&mut launch.environment),
        _ => None,
    }
}

/// Replaces the image of a container job, or creates a container launch for a job that has no launch.
pub fn set_image(job: &mut pb::JobDefinition, image: &str) -> Result<(), UsageError> {
    let default_launch = || Launch::Container(pb::ContainerLaunch::default());
    let Launch::Container(launch) = job.launch.get_or_insert_with(default_launch) else {
        return Err(UsageError(
            "--image requires a container job, but the job has another launch".into(),
        ));
    };
    image.clone_into(&mut launch.image);
    Ok(())
}

/// A job to validate or submit.
#[derive(Clone)]
pub struct JobInput {
    pub definition: pb::JobDefinition,
    /// The Mantis job cluster that the job's name must equal, or empty.
    pub mantis_job_cluster: String,
}

/// The arguments that specify the jobs of `validate` and `submit`.
#[derive(clap::Args)]
pub struct JobArgs {
    /// One or more job definitions in JSON or YAML, or Mantis's submit JSON; - reads standard input
    file: Option<PathBuf>,
    /// The same as FILE
    #[arg(short = 'f', long = "file", hide = true, conflicts_with = "file")]
    file_flag: Option<PathBuf>,
    /// Parse FILE as Mantis's JSON, even if it has no Mantis-specific key
    #[arg(long, conflicts_with = "command")]
    mantis: bool,
    /// The Mantis job cluster that the job's name must equal
    #[arg(long, value_name = "NAME")]
    job_cluster: Option<String>,
    /// Run COMMAND as a shell command in a YARN container. For an ApplicationMaster, set yarn.master_command in FILE
    #[arg(long, requires = "command")]
    yarn: bool,
    /// Run in this container image on Kubernetes. Without COMMAND, the image's entry point runs
    #[arg(long, value_name = "IMAGE", conflicts_with_all = ["yarn", "mantis"])]
    image: Option<String>,
    /// An environment variable for the job's command
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = input::parse_key_value)]
    env: Vec<(String, String)>,
    /// The program and arguments to run: by the agent of a lease cluster, unless --image or --yarn is set
    #[arg(last = true)]
    command: Vec<String>,
    #[command(flatten)]
    flags: JobFlags,
    #[command(flatten)]
    retry: RetryFlags,
}

impl JobArgs {
    /// Reads the job file, if there is one, and applies the command and the flags to each of its jobs.
    pub fn read_jobs(&self, connection: &ConnectionArgs) -> anyhow::Result<Vec<JobInput>> {
        self.read_base_definitions()?
            .into_iter()
            .map(|job| self.complete_job(job, connection))
            .collect()
    }

    fn complete_job(
        &self,
        mut job: pb::JobDefinition,
        connection: &ConnectionArgs,
    ) -> anyhow::Result<JobInput> {
        if let Some(image) = &self.image {
            set_image(&mut job, image)?;
        }
        if !self.command.is_empty() {
            self.set_command(&mut job)?;
        }

        let variables = input::collect_unique_pairs("--env", self.env.clone())?;
        match get_environment(&mut job) {
            Some(environment) => environment.extend(variables),
            None => ensure!(
                variables.is_empty(),
                UsageError("--env requires a job with a command".into())
            ),
        }
        self.retry.apply_to(&mut job)?;

        Ok(JobInput {
            definition: self.flags.clone().apply_to(job, connection)?,
            mantis_job_cluster: self.job_cluster.clone().unwrap_or_default(),
        })
    }

    fn read_base_definitions(&self) -> anyhow::Result<Vec<pb::JobDefinition>> {
        match self.file.as_ref().or(self.file_flag.as_ref()) {
            Some(path) if self.mantis => Ok(vec![job_file::read_mantis_job_file(path)?]),
            Some(path) => job_file::read_job_file(path),
            None if self.flags.resources.is_some() => Ok(vec![pb::JobDefinition {
                name: self.derive_job_name(),
                ..Default::default()
            }]),
            None => bail!(UsageError(
                "pass a job file, or --resources such as memory=4g,vcores=2".into()
            )),
        }
    }

    /// The base name of the command's program, or else of the image's repository.
    fn derive_job_name(&self) -> String {
        match &self.image {
            Some(image) if self.command.is_empty() => {
                let last_component = image.rsplit('/').next().unwrap_or_default();
                derive_name_from_path(last_component.split([':', '@']).next().unwrap_or_default())
            }
            _ => derive_default_name(&self.command),
        }
    }

    fn set_command(&self, job: &mut pb::JobDefinition) -> anyhow::Result<()> {
        match &mut job.launch {
            None => job.launch = Some(self.build_launch()?),
            Some(Launch::Container(launch)) if launch.command.is_empty() && !self.yarn => {
                launch.command.clone_from(&self.command);
            }
            Some(_) => bail!(UsageError(
                "the job file already specifies what to run: omit the command".into()
            )),
        }
        Ok(())
    }

    fn build_launch(&self) -> anyhow::Result<Launch> {
        if self.yarn {
            let shell_command = shlex::try_join(self.command.iter().map(String::as_str))?;
            Ok(Launch::Yarn(pb::YarnLaunch {
                program: Some(Program::Command(shell_command)),
                ..Default::default()
            }))
        } else {
            Ok(Launch::Task(pb::TaskLaunch {
                command: self.command.clone(),
                ..Default::default()
            }))
        }
    }
}
