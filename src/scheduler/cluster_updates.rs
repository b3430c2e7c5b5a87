//! Applies a changed cluster record to the state, and to the jobs that it affects.

use std::{cmp::Reverse, collections::BTreeMap};

use super::{
    context::SchedulerContext,
    jobs::{JobTable, lifecycle::transition_job},
    limits::{CapacityBasis, ClusterFit, QuotaRequest, is_guaranteed, list_changed_queues},
    records::CLUSTER_PREFIX,
    state::{Cluster, ClusterRecord, Reservations, SchedulingState, UsageDelta},
};
use crate::{
    job::{Job, Transition},
    pb::ClusterState,
    resources::Resources,
};

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct UsageKey<'a> {
    queue: &'a str,
    user: &'a str,
    partition: &'a str,
}

/// Stores and applies `record`. The undispatched jobs that the cluster no longer admits are
/// requeued, which is safe because it has not received them.
pub fn write_cluster(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    mut record: ClusterRecord,
) {
    let id = record.id.clone();
    let old_cluster = context.state.clusters.get(&id).cloned();
    context.usage_recorder.replace_cluster_record(
        old_cluster.as_ref().map(Cluster::record),
        Some(&mut record),
        &mut context.change_log,
        context.time,
    );
    context
        .change_log
        .persist_record(format!("{CLUSTER_PREFIX}{id}"), &record);
    replace_cluster(jobs, &mut context.state, &id, Some(record));

    let Some(cluster) = context.state.clusters.get(&id) else {
        return;
    };
    let cluster_state = cluster.state();
    let condition = match cluster_state {
        ClusterState::Cordoned => "is cordoned",
        ClusterState::Active if old_cluster.is_some_and(|old| has_new_deficit(&old, cluster)) => {
            "no longer has capacity for it"
        }
        ClusterState::Active => return,
        _ => "is unreachable",
    };

    let mut undispatched_jobs = jobs.active().list_undispatched_jobs(&id);
    undispatched_jobs.sort_by_key(|job| (job.priority, Reverse(job.id())));
    for job in undispatched_jobs {
        if cluster_state != ClusterState::Active || must_requeue_job(&context.state, &job) {
            let message = format!("requeued before dispatch, because {id} {condition}");
            transition_job(jobs, context, job, Transition::Requeue { message }, "");
        }
    }
}

/// Whether a partition's deficit of some resource is larger in `new` than in `old`.
fn has_new_deficit(old: &Cluster, new: &Cluster) -> bool {
    let compute_deficit = |cluster: &Cluster, name| {
        let partition = cluster.get_partition(name);
        partition
            .map_or_default(|partition| Resources::ZERO.excess_over(&partition.get_available()))
    };
    let mut names = new.iter_usable_partitions().map(|(name, _)| name);
    names.any(|name| !compute_deficit(new, name).fits_in(&compute_deficit(old, name)))
}

/// Whether the assigned `job` would not be assigned to its cluster now.
fn must_requeue_job(state: &SchedulingState, job: &Job) -> bool {
    if state.is_observed(&job.queue) {
        return false;
    }
    let Some(cluster) = state.clusters.get(job.cluster()) else {
        return false;
    };
    let mut partitions = cluster.iter_usable_partitions();
    if partitions.all(|(_, partition)| Resources::ZERO.fits_in(&partition.get_available())) {
        return false;
    }

    let mut state = state.clone();
    state.clusters.add_job(job, -1);
    state.reservations = Reservations::default();
    let Some(index) = state.clusters.find_index(job.cluster()) else {
        return false;
    };

    let fit = ClusterFit::new(
        &state,
        &QuotaRequest::from_job(job),
        CapacityBasis::Available,
    );
    !fit.fits_on_cluster(index) && !is_guaranteed(&state, index, &job.queue, fit.requests())
}

/// Replaces cluster `id` in memory; with no `record`, removes it.
pub fn replace_cluster(
    jobs: &mut JobTable,
    state: &mut SchedulingState,
    id: &str,
    record: Option<ClusterRecord>,
) {
    let new_cluster =
        record.map(|record| Cluster::new(record, state.config.find_cluster(id), &state.config));
    let old_cluster = match new_cluster.clone() {
        Some(cluster) => state.clusters.insert(cluster),
        None => state.clusters.remove(id),
    };
    let (old_cluster, new_cluster) = (old_cluster.as_deref(), new_cluster.as_ref());

    if old_cluster.is_none() {
        // A lost job may have been reported as running while its cluster was removed.
        for job in jobs.active().iter().filter(|job| job.cluster() == id) {
            state.clusters.add_job(job, 1);
        }
    }

    if !iter_capacities(old_cluster).eq(iter_capacities(new_cluster)) {
        state.set_queues(state.queues.with_clusters(&state.clusters));
        jobs.invalidate().record_capacity_change();
    }
    invalidate_pending_jobs(jobs, old_cluster, state.clusters.get(id));

    for (key, difference) in subtract_external_usage(new_cluster, old_cluster) {
        apply_external_usage(jobs, state, id, &key, difference);
    }
}

fn invalidate_pending_jobs(jobs: &mut JobTable, old: Option<&Cluster>, new: Option<&Cluster>) {
    let mut invalidator = jobs.invalidate();
    invalidator.record_cluster_queue_changes(&list_changed_queues(old, new));

    let Some((old, new)) = old.zip(new).filter(|(old, new)| old.has_same_filters(new)) else {
        invalidator.record_fleet_change();
        return;
    };
    if old.state() != new.state() {
        invalidator.record_health_change();
    }
    if old.get_reported_vcore_counting() != new.get_reported_vcore_counting() {
        invalidator.record_capacity_change();
    }
}

/// The name, capacity and peak capacity of each partition that has had nodes.
fn iter_capacities(
    cluster: Option<&Cluster>,
) -> impl Iterator<Item = (&str, &Resources, &Resources)> {
    cluster
        .into_iter()
        .flat_map(Cluster::iter_usable_partitions)
        .filter(|(_, partition)| !partition.peak_capacity.is_zero())
        .map(|(name, partition)| (name, &partition.capacity, &partition.peak_capacity))
}

/// The non-zero differences in external usage.
fn subtract_external_usage<'a>(
    new: Option<&'a Cluster>,
    old: Option<&'a Cluster>,
) -> BTreeMap<UsageKey<'a>, Resources> {
    let mut differences = BTreeMap::<_, Resources>::new();
    for (cluster, sign) in [(old, -1), (new, 1)] {
        for usage in cluster.into_iter().flat_map(Cluster::get_external_usage) {
            let key = UsageKey {
                queue: &usage.queue,
                user: &usage.user,
                partition: &usage.partition,
            };
            *differences.entry(key).or_default() += &usage.used.multiply_by(sign);
        }
    }

    differences.retain(|_, difference| !difference.is_zero());
    differences
}

fn apply_external_usage(
    jobs: &mut JobTable,
    state: &mut SchedulingState,
    cluster: &str,
    key: &UsageKey,
    difference: Resources,
) {
    if key.queue.starts_with("root.") {
        let delta = UsageDelta {
            queue: key.queue,
            user: key.user,
            partition: key.partition,
            used: difference,
            ..UsageDelta::default()
        };
        jobs.apply_usage_delta(&delta, state);
    }
    if let Some(cluster) = state.clusters.get(cluster) {
        jobs.invalidate()
            .record_cluster_usage_change(cluster, key.partition);
    }
}
