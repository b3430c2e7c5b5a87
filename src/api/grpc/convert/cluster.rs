//! Converts a cluster to its API message.

use super::size_limit::limit_cluster;
use crate::{
    pb::{self, ClusterState},
    scheduler::{Cluster, SchedulingState},
};

pub fn build_cluster(state: &SchedulingState, cluster: &Cluster) -> pb::Cluster {
    let partitions = cluster
        .partitions()
        .iter()
        .map(|(name, partition)| pb::ClusterPartition {
            partition: name.clone(),
            capacity: Some((&partition.capacity).into()),
            outside_use: Some((&partition.external_usage).into()),
            charged: Some((&partition.allocated).into()),
            non_exclusive: partition.is_non_exclusive,
        });
    let reservation = state.reservations.find_by_cluster(cluster.id());

    let mut proto = pb::Cluster {
        id: cluster.id().to_owned(),
        kind: cluster.kind().into(),
        state: cluster.state().into(),
        health: cluster.health().into(),
        labels: cluster.labels().clone(),
        partitions: partitions.collect(),
        queues: cluster.queues().iter().cloned().collect(),
        pending_applications: cluster.get_pending_applications(),
        message: format_status_message(cluster),
        report_time: pb::to_timestamp(cluster.record().report_time_ms),
        configured: cluster.configured().is_some(),
        jobs: cluster.job_count(),
        starting_jobs: state.starting_jobs.count_on_cluster(cluster.id()),
        draining: false,
        reserved_for: reservation.map_or_default(|reservation| reservation.job_id.to_string()),
        omitted_partition_count: 0,
        omitted_queue_count: 0,
    };
    limit_cluster(&mut proto);
    proto
}

/// The reason for the cordon, if there is one, followed by the cluster's health message.
fn format_status_message(cluster: &Cluster) -> String {
    let health_message = get_health_message(cluster);
    let Some(cordon_reason) = &cluster.record().cordon_reason else {
        return health_message.to_owned();
    };

    let health_text: &str = match cluster.health() {
        ClusterState::Unreachable => &format!("it is also unreachable: {health_message}"),
        _ => health_message,
    };
    let parts = [cordon_reason.as_str(), health_text]
        .into_iter()
        .filter(|part| !part.is_empty());
    parts.collect::<Vec<_>>().join("; ")
}

fn get_health_message(cluster: &Cluster) -> &str {
    let record = cluster.record();
    match &record.unreachable_reason {
        Some(reason) => reason,
        None if cluster.health() == ClusterState::Unreachable => {
            "the cluster was removed from the settings"
        }
        None => record.report.as_ref().map_or("", |report| &report.message),
    }
}
