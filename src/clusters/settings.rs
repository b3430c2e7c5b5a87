//! A `[[clusters]]` table of the settings file.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::ensure;
use serde::Deserialize;

use super::{
    kubernetes::{KubernetesSettings, NodeLabel, PodSettings},
    queue_mapping::rename_queue,
    yarn::{YarnSettings, master::MasterBinary},
};
use crate::{pb, resources::Resources};

const DEFAULT_POLL_INTERVAL: Duration = Duration::from_secs(1);
const DEFAULT_REQUEST_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    #[default]
    Lease,
    Yarn,
    Mantis,
    Kubernetes,
}

impl From<Kind> for pb::ClusterKind {
    fn from(kind: Kind) -> Self {
        match kind {
            Kind::Lease => Self::Lease,
            Kind::Yarn => Self::Yarn,
            Kind::Mantis => Self::Mantis,
            Kind::Kubernetes => Self::Kubernetes,
        }
    }
}

/// The settings that are common to all kinds of cluster, and one struct for each kind that has more.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(from = "ClusterTable")]
pub struct ClusterSettings {
    pub id: String,
    pub kind: Kind,
    /// The base URLs of the cluster's API servers. The gateway connects to no other address.
    pub urls: Vec<String>,
    pub labels: BTreeMap<String, String>,
    /// Environment variables for the submitters and the containers of this cluster's jobs.
    pub environment: BTreeMap<String, String>,
    /// Overrides the reported capacity of the default partition.
    pub capacity: Option<Resources>,
    /// Overrides the reported capacity of each named partition.
    pub partitions: BTreeMap<String, Resources>,
    /// The partitions whose nodes also run unlabelled work, in addition to those that the cluster reports.
    pub non_exclusive_partitions: Vec<String>,
    /// The cluster's queue names, by global queue path.
    pub queue_names: BTreeMap<String, String>,
    /// A PEM file of CA certificates, which replace those of the system.
    pub ca_file: Option<PathBuf>,
    pub poll_interval: Duration,
    pub request_timeout: Duration,
    pub yarn: YarnSettings,
    pub kubernetes: KubernetesSettings,
}

impl ClusterSettings {
    /// Returns the capacity overrides, by partition.
    pub fn get_configured_capacity(&self) -> BTreeMap<String, Resources> {
        let mut capacity_by_partition = self.partitions.clone();
        if let Some(capacity) = &self.capacity {
            capacity_by_partition.insert(String::new(), capacity.clone());
        }
        capacity_by_partition
    }

    /// Returns the time after which the cluster kills a shell command, if there is such a limit.
    pub fn get_max_command_runtime(&self) -> Option<Duration> {
        let is_limited = self.yarn.master_binary.is_none();
        is_limited.then_some(self.yarn.master_expiry)
    }

    /// Returns the cluster's name for the queue at `global_path`.
    pub fn to_cluster_queue(&self, global_path: &str) -> String {
        rename_queue(&self.queue_names, global_path)
    }

    /// Whether the driver uses credentials, which a gateway without authentication must not expose to
    /// its callers.
    pub fn has_credentials(&self) -> bool {
        self.yarn.has_credentials()
    }

    /// Whether the cluster, or a proxy such as Knox, authenticates the gateway and then trusts its user names.
    pub fn is_secure(&self) -> bool {
        self.yarn.kerberos_principal.is_some()
            || self.yarn.basic_auth_file.is_some()
            || self.yarn.bearer_token_file.is_some()
    }

    /// Whether the driver uses a credential of the gateway's operating-system user, which a gateway
    /// without authentication may expose only to that user.
    pub fn has_local_user_credentials(&self) -> bool {
        self.kind == Kind::Kubernetes
    }

    /// Resolves relative paths against `base_directory`, which contains the settings file.
    pub fn resolve_paths(&mut self, base_directory: &Path) {
        let paths = [
            &mut self.ca_file,
            &mut self.yarn.basic_auth_file,
            &mut self.yarn.bearer_token_file,
        ];
        let paths = paths.into_iter().flatten();
        for path in paths.chain(self.kubernetes.iter_paths_mut()) {
            *path = base_directory.join(&path);
        }
    }

    /// Rejects a kind-specific key that is not in `supported_keys`, since the likely cause is a
    /// missing or wrong `kind`. Also rejects a zero `poll_interval`.
    pub fn validate_keys(&self, supported_keys: &[&str]) -> anyhow::Result<()> {
        let kind_name = format!("{:?}", self.kind).to_lowercase();
        for key in self.list_kind_specific_keys() {
            ensure!(
                supported_keys.contains(&key),
                "{key} has no meaning for a {kind_name} cluster: remove it, or set another kind"
            );
        }

        ensure!(
            !self.poll_interval.is_zero(),
            "poll_interval must be above zero"
        );
        Ok(())
    }

    /// Returns the configured keys that only some kinds of cluster support.
    fn list_kind_specific_keys(&self) -> Vec<&'static str> {
        let mut keys = Vec::new();
        if !self.urls.is_empty() {
            keys.push("urls");
        }
        if self.ca_file.is_some() {
            keys.push("ca_file");
        }
        if self.yarn.master_binary.is_some() {
            keys.push("master_binary");
        }
        keys.extend(self.yarn.list_credential_keys());
        keys.extend(self.yarn.list_rpc_keys());
        keys.extend(self.kubernetes.list_keys());
        keys
    }
}

impl Default for ClusterSettings {
    fn default() -> Self {
        ClusterTable::default().into()
    }
}

/// The file format, in which the keys of all kinds share one table. With `#[serde(flatten)]`, an
/// error would lose its line number and the list of valid keys.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, expecting = "a [[clusters]] table")]
struct ClusterTable {
    id: String,
    kind: Kind,
    urls: Vec<String>,
    labels: BTreeMap<String, String>,
    environment: BTreeMap<String, String>,
    capacity: Option<Resources>,
    partitions: BTreeMap<String, Resources>,
    non_exclusive_partitions: Vec<String>,
    queue_names: BTreeMap<String, String>,
    ca_file: Option<PathBuf>,
    proxy_user: Option<String>,
    kerberos_principal: Option<String>,
    basic_auth_file: Option<PathBuf>,
    bearer_token_file: Option<PathBuf>,
    rpc_addresses: Vec<String>,
    scheduler_addresses: Vec<String>,
    resource_manager_principal: Option<String>,
    master_binary: Option<MasterBinary>,
    #[serde(with = "humantime_serde")]
    master_expiry: Option<Duration>,
    #[serde(with = "humantime_serde")]
    poll_interval: Option<Duration>,
    #[serde(with = "humantime_serde")]
    request_timeout: Option<Duration>,
    kubeconfig: Option<PathBuf>,
    namespaces: BTreeMap<String, String>,
    pod_settings: BTreeMap<String, PodSettings>,
    partition_labels: BTreeMap<String, NodeLabel>,
    largest_node: Option<Resources>,
    largest_nodes: BTreeMap<String, Resources>,
    #[serde(with = "humantime_serde")]
    start_timeout: Option<Duration>,
    #[serde(with = "humantime_serde")]
    finished_job_ttl: Option<Duration>,
    max_jobs_without_pods: Option<usize>,
}

impl From<ClusterTable> for ClusterSettings {
    fn from(table: ClusterTable) -> Self {
        Self {
            id: table.id,
            kind: table.kind,
            urls: table.urls,
            labels: table.labels,
            environment: table.environment,
            capacity: table.capacity,
            partitions: table.partitions,
            non_exclusive_partitions: table.non_exclusive_partitions,
            queue_names: table.queue_names,
            ca_file: table.ca_file,
            poll_interval: table.poll_interval.unwrap_or(DEFAULT_POLL_INTERVAL),
            request_timeout: table.request_timeout.unwrap_or(DEFAULT_REQUEST_TIMEOUT),
            yarn: YarnSettings {
                proxy_user: table.proxy_user,
                kerberos_principal: table.kerberos_principal,
                basic_auth_file: table.basic_auth_file,
                bearer_token_file: table.bearer_token_file,
                rpc_addresses: table.rpc_addresses,
                scheduler_addresses: table.scheduler_addresses,
                resource_manager_principal: table.resource_manager_principal,
                master_binary: table.master_binary,
                master_expiry: table
                    .master_expiry
                    .unwrap_or(YarnSettings::DEFAULT_MASTER_EXPIRY),
            },
            kubernetes: KubernetesSettings {
                kubeconfig: table.kubeconfig,
                namespaces: table.namespaces,
                pod_settings: table.pod_settings,
                partition_labels: table.partition_labels,
                largest_node: table.largest_node,
                largest_nodes: table.largest_nodes,
                start_timeout: table.start_timeout,
                finished_job_ttl: table.finished_job_ttl,
                max_jobs_without_pods: table.max_jobs_without_pods,
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn has_credentials_is_true_only_with_a_credential_key() {
        for (table, expected) in [
            ("kind = 'yarn'", false),
            ("proxy_user = 'yarn'", true),
            ("basic_auth_file = 'password'", true),
            ("bearer_token_file = 'token'", true),
            ("kerberos_principal = 'schedgate@EXAMPLE.COM'", true),
        ] {
            let settings: ClusterSettings = toml::from_str(table).unwrap();

            assert_eq!(settings.has_credentials(), expected, "{table}");
        }
    }
}
