//! The cluster, queue and user of a job, which `run` passes to its command in environment variables.

use std::{collections::BTreeMap, env, path::Path, process::Command};

use anyhow::{Context, ensure};

use super::settings::Settings;
use crate::{
    clusters::{ClusterSettings, QueueMapping, kubernetes},
    pb::{self, job_definition::Launch},
    queue_path::is_within,
};

pub const JOB_ID_VARIABLE: &str = "SCHEDGATE_JOB_ID";
pub const CLUSTER_VARIABLE: &str = "SCHEDGATE_JOB_CLUSTER";
pub const QUEUE_VARIABLE: &str = "SCHEDGATE_JOB_QUEUE";
const QUEUE_ALIASES_VARIABLE: &str = "SCHEDGATE_JOB_QUEUE_ALIASES";
pub const USER_VARIABLE: &str = "SCHEDGATE_JOB_USER";
const TAG_VARIABLE: &str = "SCHEDGATE_JOB_TAG";
/// Lists the names in [`Placement::environment`].
const ENVIRONMENT_NAMES_VARIABLE: &str = "SCHEDGATE_JOB_VARIABLES";

pub struct Placement {
    /// Empty if the command runs without a gateway, as is `tag`.
    pub job_id: String,
    pub cluster: String,
    /// The name of the job's queue on the cluster.
    pub queue: String,
    /// The gateway's names for that queue: its full path, and the name in the job's definition.
    pub queue_aliases: Vec<String>,
    pub user: String,
    /// The YARN tag that identifies the job's applications.
    pub tag: String,
    /// The cluster's `environment` in the settings.
    pub environment: BTreeMap<String, String>,
    /// Set on a Kubernetes cluster.
    pub kubernetes: Option<pb::KubernetesTarget>,
}

impl Placement {
    pub fn from_lease(lease: pb::Lease) -> Self {
        let job = lease.job.unwrap_or_default();
        let requested_queue = job.definition.unwrap_or_default().queue;

        Self {
            job_id: job.id,
            cluster: job.cluster,
            queue: lease.cluster_queue,
            queue_aliases: vec![job.queue, requested_queue],
            user: job.user,
            tag: lease.tag,
            environment: lease.environment,
            kubernetes: lease.kubernetes,
        }
    }

    /// Places `job` on `cluster_id` without a gateway, with the local settings file at `path`.
    pub fn from_settings_file(
        path: &Path,
        cluster_id: &str,
        job: &pb::JobDefinition,
    ) -> anyhow::Result<Self> {
        let cluster = Settings::read_file(path)?
            .clusters
            .into_iter()
            .find(|cluster| cluster.id == cluster_id)
            .with_context(|| format!("{} has no cluster {cluster_id:?}", path.display()))?;

        // The keys of `queue_names` are full paths, and the job may have a short name.
        let mapped_path = cluster
            .queue_names
            .keys()
            .find(|queue_path| is_same_queue(queue_path, &job.queue));
        let global_queue = mapped_path.unwrap_or(&job.queue);
        let queue = QueueMapping::new(&cluster.queue_names)?.to_cluster_queue(global_queue);

        Ok(Self {
            job_id: String::new(),
            kubernetes: build_fallback_target(&cluster, job)?,
            cluster: cluster.id,
            queue,
            queue_aliases: vec![job.queue.clone()],
            user: job.user.clone(),
            tag: String::new(),
            environment: cluster.environment,
        })
    }

    /// Returns the placement of the enclosing job, if this process is a descendant of `run`.
    pub fn from_environment() -> Option<Self> {
        let variable_names = env::var(ENVIRONMENT_NAMES_VARIABLE).ok()?;
        let mut environment = BTreeMap::new();
        for name in variable_names.split(',').filter(|name| !name.is_empty()) {
            if let Ok(value) = env::var(name) {
                environment.insert(name.to_owned(), value);
            }
        }

        let queue_aliases = env::var(QUEUE_ALIASES_VARIABLE).ok()?;
        Some(Self {
            job_id: env::var(JOB_ID_VARIABLE).ok()?,
            cluster: env::var(CLUSTER_VARIABLE).ok()?,
            queue: env::var(QUEUE_VARIABLE).ok()?,
            queue_aliases: queue_aliases.split(',').map(str::to_owned).collect(),
            user: env::var(USER_VARIABLE).ok()?,
            tag: env::var(TAG_VARIABLE).ok()?,
            environment,
            kubernetes: None,
        })
    }

    /// Sets the variables that [`Self::from_environment`] reads.
    pub fn apply_environment(&self, command: &mut Command) {
        let variable_names: Vec<&str> = self.environment.keys().map(String::as_str).collect();

        command
            .envs(&self.environment)
            .env(JOB_ID_VARIABLE, &self.job_id)
            .env(CLUSTER_VARIABLE, &self.cluster)
            .env(QUEUE_VARIABLE, &self.queue)
            .env(QUEUE_ALIASES_VARIABLE, self.queue_aliases.join(","))
            .env(USER_VARIABLE, &self.user)
            .env(TAG_VARIABLE, &self.tag)
            .env(ENVIRONMENT_NAMES_VARIABLE, variable_names.join(","));

        // The gateway tracks no YARN application for a job on Kubernetes, so a nested one needs a job of its own.
        if self.kubernetes.is_some() {
            command.env_remove(ENVIRONMENT_NAMES_VARIABLE);
        }

        // A job that the command submits must not reuse this job's idempotency key.
        command.env_remove("SCHEDGATE_REQUEST_ID");
    }

    /// Returns whether an application that requests `queue` may run here. YARN treats `default` as unspecified.
    pub fn accepts_queue(&self, queue: &str) -> bool {
        queue == "default"
            || is_same_queue(&self.queue, queue)
            || self
                .queue_aliases
                .iter()
                .any(|alias| is_same_queue(alias, queue))
    }

    pub fn get_hadoop_conf_directory(&self) -> Option<&str> {
        self.environment
            .get("HADOOP_CONF_DIR")
            .or(self.environment.get("YARN_CONF_DIR"))
            .map(String::as_str)
    }
}

/// The pods have no labels, because they belong to no job.
fn build_fallback_target(
    cluster: &ClusterSettings,
    job: &pb::JobDefinition,
) -> anyhow::Result<Option<pb::KubernetesTarget>> {
    // Without the gateway's queues, a name that is not a key of `namespaces` is resolved relative to the root.
    let mut queue_paths = cluster.kubernetes.namespaces.keys();
    let queue_path = match queue_paths.find(|queue_path| is_same_queue(queue_path, &job.queue)) {
        Some(queue_path) => queue_path.clone(),
        None if is_within(&job.queue, "root") => job.queue.clone(),
        None if job.queue.is_empty() => "root.default".to_owned(),
        None => format!("root.{}", job.queue),
    };
    let target = kubernetes::build_target(cluster, &queue_path, &job.partition, BTreeMap::new());

    let needs_kubernetes =
        matches!(&job.launch, Some(Launch::Submitter(launch)) if launch.needs_kubernetes);
    ensure!(
        target.is_some() == needs_kubernetes,
        "the command cannot run on {}: a Kubernetes cluster and `spark-submit --master k8s://` require each other",
        cluster.id
    );
    Ok(target)
}

/// Returns whether two names can refer to the same queue, as `root.etl` and `etl` do.
pub fn is_same_queue(left: &str, right: &str) -> bool {
    has_path_suffix(left, right) || has_path_suffix(right, left)
}

fn has_path_suffix(queue_path: &str, suffix: &str) -> bool {
    queue_path
        .strip_suffix(suffix)
        .is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
}
