//! Parses the values of `init --from`, queries those clusters, and assigns each an id.

use anyhow::{Context, ensure};
use url::{Position, Url};

use crate::{
    cli::{discovery::DiscoveredFleet, usage_error::UsageError},
    clusters::{ClusterSettings, Kind, yarn::ClusterDescription},
};

/// A cluster that was queried successfully and runs the Capacity Scheduler.
pub struct SourceCluster {
    pub id: String,
    /// The base URLs of its ResourceManagers.
    pub urls: Vec<String>,
    pub description: ClusterDescription,
}

/// Queries the clusters in `from_values`. Fails if any query fails.
pub fn query_clusters(from_values: &[String]) -> anyhow::Result<Vec<SourceCluster>> {
    if from_values.is_empty() {
        return Ok(Vec::new());
    }

    let mut cluster_settings = Vec::new();
    for value in from_values {
        cluster_settings.push(parse_cluster(value)?);
    }
    let fleet = DiscoveredFleet::discover_clusters(cluster_settings)?;

    let mut clusters = Vec::new();
    for cluster in fleet.into_yarn_clusters() {
        let url_list = cluster.settings.urls.join(",");
        let description = cluster
            .description
            .with_context(|| format!("cannot read {url_list}"))?;
        ensure!(
            !description.queues.is_empty(),
            "{url_list} does not run the Capacity Scheduler, so its queues cannot be imported: \
             convert a Fair Scheduler's with `yarn fs2cs`, and add the cluster to schedgate.toml"
        );

        clusters.push(SourceCluster {
            id: select_cluster_id(&cluster.settings, &description),
            urls: cluster.settings.urls,
            description,
        });
    }
    Ok(clusters)
}

/// Splits `[ID=]LOCATION`. The id is empty if `text` has none.
pub fn split_cluster_id(text: &str) -> (&str, &str) {
    match text.split_once('=') {
        // An `=` after a `/` is part of a URL or a path.
        Some((id, location)) if !id.contains('/') => (id, location),
        _ => ("", text),
    }
}

/// Parses `[ID=]URL[,URL...]`.
fn parse_cluster(text: &str) -> Result<ClusterSettings, UsageError> {
    let (id, url_list) = split_cluster_id(text);
    let urls = url_list
        .split(',')
        .map(parse_base_url)
        .collect::<Result<_, _>>()?;

    Ok(ClusterSettings {
        id: id.into(),
        kind: Kind::Yarn,
        urls,
        ..Default::default()
    })
}

/// Returns a ResourceManager's base URL. `text` may be copied from a browser, which shows the page `/cluster`.
fn parse_base_url(text: &str) -> Result<String, UsageError> {
    let Some(url) = Url::parse(text.trim()).ok().filter(Url::has_host) else {
        return Err(UsageError(format!(
            "--from: invalid ResourceManager URL {text:?}: expected one such as http://rm.east:8088"
        )));
    };

    let path = url.path().trim_end_matches('/');
    let base_path = path.strip_suffix("/cluster").unwrap_or(path);
    Ok(format!("{}{base_path}", &url[..Position::BeforePath]))
}

/// Returns the id from the command line, or else the cluster's `cluster-id`, or else the host of its first URL.
fn select_cluster_id(settings: &ClusterSettings, description: &ClusterDescription) -> String {
    if !settings.id.is_empty() {
        return settings.id.clone();
    }
    if let Some(cluster_id) =
        description.parse_property::<String>("yarn.resourcemanager.cluster-id")
        && !cluster_id.is_empty()
    {
        return cluster_id;
    }

    let first_url = settings.urls.first().and_then(|url| Url::parse(url).ok());
    let host = first_url.as_ref().and_then(Url::host_str);
    host.unwrap_or_default().to_owned()
}
