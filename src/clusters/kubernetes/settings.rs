//! The keys of a `[[clusters]]` table that only a Kubernetes cluster has.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::PathBuf,
    sync::LazyLock,
    time::Duration,
};

use anyhow::ensure;
use regex::Regex;
use serde::Deserialize;

use super::kubeconfig::load_config;
use crate::{
    queue_path::{is_within, iter_ancestors},
    resources::Resources,
};

const DEFAULT_START_TIMEOUT: Duration = Duration::from_mins(10);
const DEFAULT_FINISHED_JOB_TTL: Duration = Duration::from_mins(10);
const DEFAULT_MAX_JOBS_WITHOUT_PODS: usize = 5000;
/// Each namespace has a watch, which occupies a connection.
const MAX_NAMESPACES: usize = 256;

static NAMESPACE_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new("^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$").expect("the pattern is valid")
});
static LABEL_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let prefix = "[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?";
    let name = "[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?";
    Regex::new(&format!("^(?<key>({prefix}/)?{name})=(?<value>({name})?)$"))
        .expect("the pattern is valid")
});

#[derive(Clone, Debug, Default, PartialEq)]
pub struct KubernetesSettings {
    /// If it is unset, the gateway uses the service account of its own pod.
    pub kubeconfig: Option<PathBuf>,
    /// By queue path. A queue uses the namespace of its nearest listed ancestor.
    pub namespaces: BTreeMap<String, String>,
    /// By namespace.
    pub pod_settings: BTreeMap<String, PodSettings>,
    /// By partition. A node is in the first partition whose label it has, or else in the default one.
    pub partition_labels: BTreeMap<String, NodeLabel>,
    /// The largest node that an autoscaler can add to the default partition.
    pub largest_node: Option<Resources>,
    /// The largest node that an autoscaler can add to each named partition.
    pub largest_nodes: BTreeMap<String, Resources>,
    pub start_timeout: Option<Duration>,
    pub finished_job_ttl: Option<Duration>,
    pub max_jobs_without_pods: Option<usize>,
}

/// The operator's settings for the pods of one namespace.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct PodSettings {
    pub service_account: Option<String>,
    /// In Kubernetes' own format.
    pub tolerations: Vec<serde_json::Value>,
    /// A Pod manifest, on which each job's pod is based.
    pub template: Option<PathBuf>,
}

/// A node label, written as `KEY=VALUE`.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct NodeLabel {
    pub key: String,
    pub value: String,
}

impl TryFrom<String> for NodeLabel {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let captures = LABEL_PATTERN
            .captures(&text)
            .ok_or_else(|| format!("{text:?} is not a node label such as \"pool=gpu\""))?;
        Ok(Self {
            key: captures["key"].to_owned(),
            value: captures["value"].to_owned(),
        })
    }
}

impl KubernetesSettings {
    /// Returns the namespace of the queue at `queue_path`; `None` if that queue cannot use the cluster.
    pub fn find_namespace(&self, queue_path: &str) -> Option<&str> {
        let namespace = iter_ancestors(queue_path).find_map(|path| self.namespaces.get(path))?;
        Some(namespace)
    }

    pub fn list_namespaces(&self) -> BTreeSet<&str> {
        self.namespaces.values().map(String::as_str).collect()
    }

    /// Reads the URL of the API server from the kubeconfig, or from the pod's environment.
    pub fn read_server_url(&self) -> anyhow::Result<String> {
        let config = load_config(self.kubeconfig.as_deref())?;
        let url = config.cluster_url.to_string();
        Ok(url.trim_end_matches('/').to_owned())
    }

    /// The time for which a job may be rejected or have only pending pods.
    pub fn get_start_timeout(&self) -> Duration {
        self.start_timeout.unwrap_or(DEFAULT_START_TIMEOUT)
    }

    /// How long a Job and its pods remain on the cluster after they have finished.
    pub fn get_finished_job_ttl(&self) -> Duration {
        self.finished_job_ttl.unwrap_or(DEFAULT_FINISHED_JOB_TTL)
    }

    /// The limit on the started Jobs that the Job controller has not processed yet.
    pub fn get_max_jobs_without_pods(&self) -> usize {
        self.max_jobs_without_pods
            .unwrap_or(DEFAULT_MAX_JOBS_WITHOUT_PODS)
    }

    pub fn iter_paths_mut(&mut self) -> impl Iterator<Item = &mut PathBuf> {
        let templates = self.pod_settings.values_mut();
        let templates = templates.filter_map(|settings| settings.template.as_mut());
        self.kubeconfig.iter_mut().chain(templates)
    }

    /// Returns the keys that are set.
    pub fn list_keys(&self) -> impl Iterator<Item = &'static str> {
        let keys = [
            ("kubeconfig", self.kubeconfig.is_some()),
            ("namespaces", !self.namespaces.is_empty()),
            ("pod_settings", !self.pod_settings.is_empty()),
            ("partition_labels", !self.partition_labels.is_empty()),
            ("largest_node", self.largest_node.is_some()),
            ("largest_nodes", !self.largest_nodes.is_empty()),
            ("start_timeout", self.start_timeout.is_some()),
            ("finished_job_ttl", self.finished_job_ttl.is_some()),
            (
                "max_jobs_without_pods",
                self.max_jobs_without_pods.is_some(),
            ),
        ];
        keys.into_iter()
            .filter_map(|(key, is_set)| is_set.then_some(key))
    }

    pub fn validate_values(&self) -> anyhow::Result<()> {
        self.validate_namespaces()?;

        ensure!(
            !self.partition_labels.contains_key(""),
            "partition_labels has an empty partition name: nodes with none of its labels are the default partition"
        );
        for partition in self.largest_nodes.keys() {
            ensure!(
                self.partition_labels.contains_key(partition),
                "largest_nodes has the partition {partition:?}, which is not in partition_labels"
            );
        }

        ensure!(
            !self.get_start_timeout().is_zero(),
            "start_timeout must be above zero"
        );
        ensure!(
            i32::try_from(self.get_finished_job_ttl().as_secs()).is_ok(),
            "finished_job_ttl must be at most {} seconds",
            i32::MAX
        );
        ensure!(
            self.get_max_jobs_without_pods() > 0,
            "max_jobs_without_pods must be above zero"
        );
        Ok(())
    }

    fn validate_namespaces(&self) -> anyhow::Result<()> {
        let namespaces = self.list_namespaces();
        ensure!(
            !namespaces.is_empty(),
            "set namespaces, such as {{ \"root\" = \"batch\" }}: a queue with no namespace cannot use the cluster"
        );
        ensure!(
            namespaces.len() <= MAX_NAMESPACES,
            "namespaces has {} different namespaces, and the limit is {MAX_NAMESPACES}",
            namespaces.len()
        );

        for (queue_path, namespace) in &self.namespaces {
            ensure!(
                is_within(queue_path, "root"),
                "{queue_path:?} in namespaces is not a full path, such as root.etl"
            );
            ensure!(
                NAMESPACE_PATTERN.is_match(namespace),
                "{namespace:?} in namespaces is not a namespace: it has at most 63 lower-case letters, digits and inner hyphens"
            );
        }
        for namespace in self.pod_settings.keys() {
            ensure!(
                namespaces.contains(namespace.as_str()),
                "pod_settings has the namespace {namespace:?}, which is not in namespaces"
            );
        }
        Ok(())
    }
}
