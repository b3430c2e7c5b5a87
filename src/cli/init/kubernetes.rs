//! Reads the clusters of `init --from-kubeconfig`, and generates their settings.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    path::{self, Path},
};

use anyhow::Context;

use super::{rbac, source::split_cluster_id};
use crate::{
    cli::{input, output, runtime::block_on, usage_error::UsageError},
    clusters::{
        ClusterSettings, Kind,
        kubernetes::{Action, ApiClient, KubernetesSettings, fetch_user_name, load_config},
    },
    pb,
};

/// The id of a cluster whose kubeconfig has a generic name, such as `~/.kube/config`.
const DEFAULT_CLUSTER_ID: &str = "kubernetes";

/// A cluster whose API server accepted the credentials of its kubeconfig.
pub struct KubernetesSource {
    settings: ClusterSettings,
    /// An absolute path.
    kubeconfig: String,
    user_name: String,
}

impl KubernetesSource {
    /// Queries the cluster of `value`, which is `[ID=]FILE`. `namespace_values` are `[QUEUE=]NAMESPACE`.
    pub fn query_cluster(value: &str, namespace_values: &[String]) -> anyhow::Result<Self> {
        let (id, file) = split_cluster_id(value);
        let mut namespaces = parse_namespaces(namespace_values)?;

        let path = path::absolute(file)
            .map_err(|error| UsageError(format!("--from-kubeconfig {value:?}: {error}")))?;
        let config = load_config(Some(&path))?;
        if namespaces.is_empty() {
            namespaces.insert("root".to_owned(), config.default_namespace);
        }

        let kubeconfig = path
            .to_str()
            .with_context(|| format!("the path {} is not UTF-8", path.display()))?
            .to_owned();
        let settings = ClusterSettings {
            id: select_cluster_id(id, &path).to_owned(),
            kind: Kind::Kubernetes,
            kubernetes: KubernetesSettings {
                kubeconfig: Some(path),
                namespaces,
                ..Default::default()
            },
            ..Default::default()
        };
        let validation_result = settings.kubernetes.validate_values();
        validation_result.map_err(|error| UsageError(format!("--namespace: {error}")))?;

        let user_name = block_on(identify_user(&settings))
            .with_context(|| format!("cannot query {} with {file}", config.cluster_url))?;
        Ok(Self {
            settings,
            kubeconfig,
            user_name,
        })
    }

    pub fn id(&self) -> &str {
        &self.settings.id
    }

    pub fn get_rbac_file_name(&self) -> String {
        format!("{}-rbac.yaml", self.id())
    }

    pub fn build_rbac_yaml(&self) -> String {
        rbac::build_yaml(&self.user_name, self.settings.kubernetes.list_namespaces())
    }

    /// Returns the cluster's `[[clusters]]` table.
    pub fn build_settings_table(&self) -> String {
        let id = toml::Value::from(self.id());
        let kubeconfig = toml::Value::from(self.kubeconfig.as_str());
        let namespaces = toml::Value::from(self.settings.kubernetes.namespaces.clone());
        format!(
            "\n[[clusters]]\n\
             id = {id}\n\
             kind = \"kubernetes\"\n\
             # The gateway uses this file's current context.\n\
             kubeconfig = {kubeconfig}\n\
             # A queue uses the namespace of its nearest listed ancestor. Each needs a RoleBinding.\n\
             namespaces = {namespaces}\n"
        )
    }

    /// Assigns the cluster the highest weight of `policy`, if the policy's queue has a namespace.
    /// Without a weight it would receive no job. A job can use only one kind of cluster, so the shares
    /// of the YARN clusters are unchanged.
    pub fn add_router_weight(&self, policy: &mut pb::Policy) {
        let namespace = self.settings.kubernetes.find_namespace(&policy.queue);
        if namespace.is_some()
            && let Some(weights) = &mut policy.weights
        {
            let highest_weight = weights.router.values().copied().fold(1.0, f32::max);
            weights.router.insert(self.id().to_owned(), highest_weight);
        }
    }
}

fn parse_namespaces(values: &[String]) -> Result<BTreeMap<String, String>, UsageError> {
    let pairs = values.iter().map(|value| {
        let (queue_path, namespace) = value.split_once('=').unwrap_or(("root", value));
        (queue_path.to_owned(), namespace.to_owned())
    });
    input::collect_unique_pairs("--namespace", pairs.collect())
}

/// Returns `id` from the command line, or else the name of the kubeconfig without its extension.
fn select_cluster_id<'a>(id: &'a str, kubeconfig: &'a Path) -> &'a str {
    if !id.is_empty() {
        return id;
    }
    match kubeconfig.file_stem().and_then(OsStr::to_str) {
        None | Some("config" | "kubeconfig") => DEFAULT_CLUSTER_ID,
        Some(file_stem) => file_stem,
    }
}

/// Returns the user of the kubeconfig in `settings`, and warns if that is a cluster administrator.
async fn identify_user(settings: &ClusterSettings) -> anyhow::Result<String> {
    let client = ApiClient::new(settings);
    let user_name = fetch_user_name(&client).await?;
    let user_name = user_name.context("the API server's response has no user name")?;

    if Action::WILDCARD.is_allowed(&client).await? {
        output::print_warning(&format!(
            "{user_name} is an administrator of {}, so the generated roles do not restrict the gateway: \
             use the kubeconfig of an account that has no other role",
            settings.id
        ));
    }
    Ok(user_name)
}
