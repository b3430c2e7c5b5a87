//! Removes from a Spark job the custom resources that YARN does not have.
//!
//! Spark logs a warning for a resource type that YARN does not define, and requests its containers without it.

use std::collections::BTreeSet;

use crate::{
    cli::{client::Client, output},
    pb::{self, ClusterKind, ClusterState, stage::Size},
    resources::find_built_in_name,
};

/// Removes each custom resource of `job` that no YARN cluster reports. If the clusters are unknown, `job` is unchanged.
pub async fn remove_unreported_resources(client: &Client, job: &mut pb::JobDefinition) {
    let mut requests = Vec::new();
    for stage in &mut job.stages {
        if let Some(Size::Resources(resources)) = &mut stage.size
            && !resources.custom.is_empty()
        {
            requests.push(&mut resources.custom);
        }
    }
    if requests.is_empty() {
        return;
    }
    let Some(reported_names) = list_reported_resources(client).await else {
        return;
    };

    let mut removed_names = BTreeSet::new();
    for request in requests {
        let removed = request.extract_if(.., |name, _| {
            !reported_names.contains(find_built_in_name(name).unwrap_or(name))
        });
        removed_names.extend(removed.map(|(name, _)| name));
    }
    for name in removed_names {
        output::print_warning(&format!(
            "no YARN cluster reports the resource {name:?}, so it is not part of the job's request"
        ));
    }
}

/// Returns `None` unless every YARN cluster has nodes. An RPC error is ignored, since the submission reports it.
async fn list_reported_resources(client: &Client) -> Option<BTreeSet<String>> {
    let request = pb::ListClustersRequest {
        without_queues: true,
        ..Default::default()
    };
    let mut clusters = client.list_all_pages(request).await.ok()?.clusters;
    clusters.retain(|cluster| cluster.kind() == ClusterKind::Yarn);
    if clusters.is_empty() || !clusters.iter().all(has_reported_nodes) {
        return None;
    }

    let partitions = clusters.into_iter().flat_map(|cluster| cluster.partitions);
    let capacities = partitions.filter_map(|partition| partition.capacity);
    Some(
        capacities
            .flat_map(|capacity| capacity.custom.into_keys())
            .collect(),
    )
}

/// A cluster without nodes reports no resource type, although its nodes may have any.
fn has_reported_nodes(cluster: &pb::Cluster) -> bool {
    let mut capacities = cluster
        .partitions
        .iter()
        .flat_map(|partition| &partition.capacity);
    cluster.state() != ClusterState::Pending && capacities.any(|capacity| capacity.memory_mb > 0)
}
