//! Queries YARN and Kubernetes clusters directly, with no gateway, for `check --live` and `init --from`.

use std::collections::BTreeMap;

use anyhow::ensure;
use futures_util::future::{join, join_all};

use super::{output, runtime::block_on};
use crate::{
    clusters::{ClusterSettings, Kind, kubernetes, yarn},
    pb::{self, QueueState},
    resources::Resources,
};

pub struct DiscoveredCluster<D> {
    pub settings: ClusterSettings,
    /// The cluster's response, or the error of the query.
    pub description: anyhow::Result<D>,
}

impl<D> DiscoveredCluster<D> {
    /// Returns the capacity by node label. A capacity in the settings overrides the reported one.
    fn get_capacity(
        &self,
        get_reported: fn(&D) -> &BTreeMap<String, Resources>,
    ) -> BTreeMap<String, Resources> {
        let mut capacity_by_label = match &self.description {
            Ok(description) => get_reported(description).clone(),
            Err(_) => BTreeMap::new(),
        };
        capacity_by_label.extend(self.settings.get_configured_capacity());
        capacity_by_label
    }
}

/// The results of querying one or more clusters, in the order of their settings.
pub struct DiscoveredFleet {
    yarn_clusters: Vec<DiscoveredCluster<yarn::ClusterDescription>>,
    kubernetes_clusters: Vec<DiscoveredCluster<kubernetes::ClusterDescription>>,
}

impl DiscoveredFleet {
    /// Queries the YARN and Kubernetes clusters in `cluster_settings` concurrently. Fails only if there is none.
    pub fn discover_clusters(mut cluster_settings: Vec<ClusterSettings>) -> anyhow::Result<Self> {
        cluster_settings.retain(|settings| matches!(settings.kind, Kind::Yarn | Kind::Kubernetes));
        ensure!(
            !cluster_settings.is_empty(),
            "the settings have no cluster with kind = \"yarn\" or \"kubernetes\""
        );

        let cluster_count = output::format_count(cluster_settings.len() as i64, "cluster");
        output::print_note(&format!("querying {cluster_count}"));

        let queries = join(
            query_clusters(&cluster_settings, Kind::Yarn, yarn::describe_cluster),
            query_clusters(
                &cluster_settings,
                Kind::Kubernetes,
                kubernetes::describe_cluster,
            ),
        );
        let (yarn_clusters, kubernetes_clusters) = block_on(async { Ok(queries.await) })?;
        Ok(Self {
            yarn_clusters,
            kubernetes_clusters,
        })
    }

    pub fn yarn_clusters(&self) -> &[DiscoveredCluster<yarn::ClusterDescription>] {
        &self.yarn_clusters
    }

    pub fn kubernetes_clusters(&self) -> &[DiscoveredCluster<kubernetes::ClusterDescription>] {
        &self.kubernetes_clusters
    }

    pub fn into_yarn_clusters(self) -> Vec<DiscoveredCluster<yarn::ClusterDescription>> {
        self.yarn_clusters
    }

    /// Sums the clusters' capacities by node label.
    pub fn sum_capacity_by_label(&self) -> BTreeMap<String, Resources> {
        let mut capacities = Vec::new();
        for cluster in &self.yarn_clusters {
            capacities.extend(cluster.get_capacity(|description| &description.capacity));
        }
        for cluster in &self.kubernetes_clusters {
            capacities.extend(cluster.get_capacity(|description| &description.capacity));
        }

        let mut totals: BTreeMap<_, Resources> = BTreeMap::new();
        for (label, capacity) in capacities {
            *totals.entry(label).or_default() += &capacity;
        }
        totals
    }
}

/// Calls `describe_cluster` concurrently for each cluster of `kind`.
async fn query_clusters<D>(
    cluster_settings: &[ClusterSettings],
    kind: Kind,
    describe_cluster: impl AsyncFn(&ClusterSettings) -> anyhow::Result<D>,
) -> Vec<DiscoveredCluster<D>> {
    let selected_settings = cluster_settings
        .iter()
        .filter(|settings| settings.kind == kind);
    let queries = selected_settings.map(async |settings| DiscoveredCluster {
        settings: settings.clone(),
        description: describe_cluster(settings).await,
    });
    join_all(queries).await
}

/// Returns whether `queue` accepts jobs.
pub fn is_running_leaf(queue: &pb::Queue) -> bool {
    queue.leaf && queue.state() == QueueState::Running
}
