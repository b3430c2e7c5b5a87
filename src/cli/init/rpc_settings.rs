//! Generates a YARN cluster's settings for Hadoop RPC, from the addresses that its ResourceManager reports.

use url::Url;

use super::source::SourceCluster;
use crate::{
    cli::discovery::DiscoveredFleet,
    clusters::{ClusterSettings, Kind, yarn::SiteAddresses},
};

/// Returns lines for the cluster's table. Addresses that have not been verified are commented out,
/// since incorrect ones would block all dispatch.
pub fn build_lines(cluster: &SourceCluster) -> String {
    let Some(addresses) = &cluster.description.site_addresses else {
        return String::new();
    };

    let (comment, prefix) = if is_verified(cluster, addresses) {
        ("Jobs are sent by Hadoop RPC.", "")
    } else {
        (
            "For GPUs and Hadoop's own clients: enable these, and verify them with `schedgate check --live`.",
            "# ",
        )
    };
    let rpc_addresses = format_list(&addresses.rpc_addresses);
    let scheduler_addresses = format_list(&addresses.scheduler_addresses);
    format!(
        "# {comment}\n{prefix}rpc_addresses = {rpc_addresses}\n{prefix}scheduler_addresses = {scheduler_addresses}\n"
    )
}

/// Connects only if the user has specified every host, because the addresses are untrusted input.
fn is_verified(cluster: &SourceCluster, addresses: &SiteAddresses) -> bool {
    let is_named_host = |address: &String| {
        let host = address.rsplit_once(':').map(|(host, _)| host);
        let mut urls = cluster.urls.iter().filter_map(|url| Url::parse(url).ok());
        urls.any(|url| url.host_str() == host)
    };
    if !addresses.rpc_addresses.iter().all(is_named_host) {
        return false;
    }

    let mut settings = ClusterSettings {
        kind: Kind::Yarn,
        urls: cluster.urls.clone(),
        ..Default::default()
    };
    settings.yarn.rpc_addresses = addresses.rpc_addresses.clone();
    settings.yarn.scheduler_addresses = addresses.scheduler_addresses.clone();

    DiscoveredFleet::discover_clusters(vec![settings]).is_ok_and(|fleet| {
        let mut descriptions = fleet
            .yarn_clusters()
            .iter()
            .map(|cluster| &cluster.description);
        descriptions.all(|result| matches!(result, Ok(cluster) if cluster.rpc_failure.is_none()))
    })
}

/// Each address is a valid authority, so the list is one line.
fn format_list(addresses: &[String]) -> toml::Value {
    toml::Value::from(addresses.to_vec())
}
