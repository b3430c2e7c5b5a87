//! The Prometheus gauges of each queue's jobs, and of every resource of queues and clusters. Only the leader exports
//! them, so a sum over the replicas does not double-count.

use std::fmt;

use prometheus_client::encoding::DescriptorEncoder;

use super::gauges::{MAX_QUEUES, encode_gauge_family};
use crate::{
    queues::Queue,
    resources::{MEMORY, Resources, VCORES},
    scheduler::{QueueRef, SchedulingState},
};

/// The limit on the series of one metric that has the labels `partition` and `resource`.
const MAX_RESOURCE_SERIES: usize = 20_000;

/// One resource of one partition of a queue or a cluster.
struct ResourceRow<'a> {
    /// The label of the queue or the cluster.
    owner: (&'a str, &'a str),
    partition: &'a str,
    resource: &'a str,
    /// One for each metric; `None` omits the series.
    amounts: [Option<i64>; 3],
}

pub fn encode_load_gauges(encoder: &mut DescriptorEncoder, state: &SchedulingState) -> fmt::Result {
    // Draining queues are included, since they have jobs.
    let all_queues = state.iter_queues_from(None).into_iter().flatten();
    let queues: Vec<_> = all_queues.take(MAX_QUEUES).collect();

    encode_queue_jobs(
        encoder,
        state,
        queues.iter().map(|queue_ref| queue_ref.queue),
    )?;
    encode_queue_resources(encoder, state, &queues)?;
    encode_cluster_resources(encoder, state)
}

fn encode_queue_jobs<'a>(
    encoder: &mut DescriptorEncoder,
    state: &SchedulingState,
    queues: impl Iterator<Item = &'a Queue> + Clone,
) -> fmt::Result {
    let usages = queues.map(|queue| {
        (
            [("queue", &*queue.path)],
            state.usage.get_queue(&queue.path),
        )
    });

    encode_gauge_family(
        encoder,
        "schedgate_queue_pending_jobs",
        "Pending jobs in a queue and its descendants",
        usages
            .clone()
            .map(|(labels, usage)| (labels, usage.pending_count())),
    )?;
    encode_gauge_family(
        encoder,
        "schedgate_queue_active_jobs",
        "Jobs that use quota in a queue and its descendants",
        usages.map(|(labels, usage)| (labels, usage.active_count())),
    )
}

fn encode_queue_resources(
    encoder: &mut DescriptorEncoder,
    state: &SchedulingState,
    queues: &[QueueRef],
) -> fmt::Result {
    let partition_totals = state.clusters.sum_capacity();
    let rows = queues.iter().flat_map(|&QueueRef { queue, capacities }| {
        let usage = state.usage.get_queue(&queue.path);
        partition_totals
            .iter()
            .filter(|(partition, _)| queue.can_access_partition(partition))
            .flat_map(move |(partition, total)| {
                let capacity = capacities.get_capacity(queue, partition);
                let vectors = [usage.get_used(partition), &capacity.min, &capacity.max];
                iter_rows(("queue", &queue.path), partition, total, vectors).map(move |mut row| {
                    if !capacities.config().divides_resource(row.resource) {
                        row.amounts[1..].fill(None);
                    }
                    row
                })
            })
    });

    let descriptors = [
        (
            "schedgate_queue_used_resources",
            "The amount of a resource that a queue uses",
        ),
        (
            "schedgate_queue_guaranteed_resources",
            "The amount of a resource that is guaranteed to a queue",
        ),
        (
            "schedgate_queue_maximum_resources",
            "A queue's maximum capacity of a resource",
        ),
    ];
    encode_resource_families(encoder, descriptors, rows)
}

fn encode_cluster_resources(
    encoder: &mut DescriptorEncoder,
    state: &SchedulingState,
) -> fmt::Result {
    let rows = state.clusters.iter().flat_map(|cluster| {
        cluster.partitions().iter().flat_map(|(name, partition)| {
            let vectors = [
                &partition.capacity,
                &partition.allocated,
                &partition.external_usage,
            ];
            // The peak retains the series of a cluster that has scaled to zero.
            iter_rows(
                ("cluster", cluster.id()),
                name,
                &partition.peak_capacity,
                vectors,
            )
        })
    });

    let descriptors = [
        (
            "schedgate_cluster_capacity_resources",
            "A cluster's capacity of a resource",
        ),
        (
            "schedgate_cluster_allocated_resources",
            "The amount of a resource that the gateway's jobs use on a cluster",
        ),
        (
            "schedgate_cluster_external_resources",
            "The amount of a resource that other work uses on a cluster",
        ),
    ];
    encode_resource_families(encoder, descriptors, rows)
}

/// Returns a row for each resource that is nonzero in `total`.
fn iter_rows<'a>(
    owner: (&'a str, &'a str),
    partition: &'a str,
    total: &'a Resources,
    vectors: [&'a Resources; 3],
) -> impl Iterator<Item = ResourceRow<'a>> {
    total.iter_nonzero_names().map(move |resource| ResourceRow {
        owner,
        partition,
        resource,
        amounts: vectors.map(|vector| Some(vector.get_amount(resource))),
    })
}

/// Each of `descriptors` is the name and the help text of the metric for that index of the rows' amounts.
fn encode_resource_families<'a>(
    encoder: &mut DescriptorEncoder,
    descriptors: [(&str, &str); 3],
    rows: impl Iterator<Item = ResourceRow<'a>>,
) -> fmt::Result {
    let rows: Vec<_> = rows.take(MAX_RESOURCE_SERIES).collect();

    for (index, (name, help)) in descriptors.into_iter().enumerate() {
        let series = rows.iter().filter_map(|row| {
            let amount = row.amounts[index]? as f64;
            let (resource, value) = match row.resource {
                MEMORY => ("memory-mb", amount),
                VCORES => (VCORES, amount / 1000.0),
                resource => (resource, amount),
            };
            Some((
                [
                    row.owner,
                    ("partition", row.partition),
                    ("resource", resource),
                ],
                value,
            ))
        });
        encode_gauge_family(encoder, name, help, series)?;
    }
    Ok(())
}
