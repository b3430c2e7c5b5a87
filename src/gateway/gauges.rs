//! The Prometheus gauges that are computed from the snapshot on each scrape. No label contains a user or a job, so
//! their cardinality is bounded.

use std::{fmt, sync::Arc};

use arc_swap::ArcSwap;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeGaugeValue, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};

use super::{
    load_gauges::encode_load_gauges,
    snapshot::{Role, Snapshot},
};
use crate::{pb::ClusterState, scheduler::SchedulingState};

/// The limit on the queues that have their own series. Parents take precedence.
pub(super) const MAX_QUEUES: usize = 5000;

pub struct SnapshotGauges {
    snapshot: Arc<ArcSwap<Snapshot>>,
}

impl SnapshotGauges {
    pub fn new(snapshot: Arc<ArcSwap<Snapshot>>) -> Self {
        Self { snapshot }
    }
}

impl fmt::Debug for SnapshotGauges {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SnapshotGauges")
    }
}

impl Collector for SnapshotGauges {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let snapshot = self.snapshot.load_full();
        let is_leader = snapshot.role == Role::Leader;
        encode_gauge(
            &mut encoder,
            "schedgate_leader",
            "1 if this replica is the leader",
            i64::from(is_leader),
        )?;
        encode_gauge(
            &mut encoder,
            "schedgate_store_recovery_timestamp_seconds",
            "When jobs were last put on hold because the database may have lost commits; 0 if never",
            snapshot.recovery_time_ms / 1000,
        )?;
        encode_gauge(
            &mut encoder,
            "schedgate_queue_expired_boosts",
            "Expired boosts that are still active, because reverting them is invalid",
            snapshot.state.queue_history.revert_errors().len() as i64,
        )?;

        encode_job_counts(&mut encoder, &snapshot.state)?;
        encode_starting_jobs(&mut encoder, &snapshot.state)?;
        encode_cluster_health(&mut encoder, &snapshot.state)?;
        if is_leader {
            encode_load_gauges(&mut encoder, &snapshot.state)?;
        }
        encode_queue_memory(&mut encoder, &snapshot.state)
    }
}

fn encode_job_counts(encoder: &mut DescriptorEncoder, state: &SchedulingState) -> fmt::Result {
    let counts = state.job_counts;
    let series = [
        ([("state", "queued")], counts.queued),
        ([("state", "assigned")], counts.assigned),
        ([("state", "submitted")], counts.submitted),
        ([("state", "running")], counts.running),
        ([("state", "reappeared")], counts.reappeared),
    ];
    encode_gauge_family(encoder, "schedgate_jobs", "Unfinished jobs", series)
}

fn encode_starting_jobs(encoder: &mut DescriptorEncoder, state: &SchedulingState) -> fmt::Result {
    let series = state.clusters.iter().map(|cluster| {
        let job_count = state.starting_jobs.count_on_cluster(cluster.id());
        ([("cluster", cluster.id())], job_count)
    });
    encode_gauge_family(
        encoder,
        "schedgate_cluster_starting_jobs",
        "Jobs that are assigned or submitted to a cluster, and do not run yet",
        series,
    )
}

fn encode_cluster_health(encoder: &mut DescriptorEncoder, state: &SchedulingState) -> fmt::Result {
    let series = state.clusters.iter().map(|cluster| {
        let is_up = !matches!(
            cluster.state(),
            ClusterState::Pending | ClusterState::Unreachable
        ) && cluster.record().unreachable_reason.is_none();
        ([("cluster", cluster.id())], i64::from(is_up))
    });
    encode_gauge_family(
        encoder,
        "schedgate_cluster_up",
        "1 if the cluster is reporting",
        series,
    )
}

fn encode_queue_memory(encoder: &mut DescriptorEncoder, state: &SchedulingState) -> fmt::Result {
    let capacities = state.queues.capacities();
    let partition_totals = state.clusters.sum_capacity();
    let queues: Vec<_> = capacities.config().iter_queues().take(MAX_QUEUES).collect();
    let queue_partitions = queues.iter().flat_map(|&queue| {
        partition_totals
            .keys()
            .filter(|partition| queue.can_access_partition(partition))
            .map(move |partition| (queue, partition.as_str()))
    });

    let used_series = queue_partitions.clone().map(|(queue, partition)| {
        let labels = [("queue", &*queue.path), ("partition", partition)];
        (
            labels,
            state
                .usage
                .get_queue(&queue.path)
                .get_used(partition)
                .memory_mb,
        )
    });
    encode_gauge_family(
        encoder,
        "schedgate_queue_used_memory_mb",
        "Memory that a queue uses, in MiB",
        used_series,
    )?;

    let guaranteed_series = queue_partitions.map(|(queue, partition)| {
        let labels = [("queue", &*queue.path), ("partition", partition)];
        (
            labels,
            capacities.get_capacity(queue, partition).min.memory_mb,
        )
    });
    encode_gauge_family(
        encoder,
        "schedgate_queue_guaranteed_memory_mb",
        "Memory that is guaranteed to a queue, in MiB",
        guaranteed_series,
    )
}

fn encode_gauge(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    value: i64,
) -> fmt::Result {
    let metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    ConstGauge::new(value).encode(metric)
}

/// Each item of `series` is a label set and its value.
pub(super) fn encode_gauge_family<'a, const N: usize>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = ([(&'a str, &'a str); N], impl EncodeGaugeValue)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
    for (labels, value) in series {
        ConstGauge::new(value).encode(metric.encode_family(&labels)?)?;
    }
    Ok(())
}
