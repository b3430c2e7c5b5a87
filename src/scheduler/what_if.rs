//! Builds a state with other queues, clusters or usage than the current one, for what-if queries.
//! Entry point: [`apply_overrides`].

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    cluster_report::{ClusterReport, parse_amounts},
    config::{MAX_CLUSTERS, SchedulerConfig},
    state::{
        Cluster, ClusterRecord, ClusterSet, QueueSet, Reservations, SchedulingState, StartingJobs,
        UsageDelta, UsageTracker, load_queues,
    },
};
use crate::{
    error::{Error, Result},
    job::validate_single_line,
    pb::{self, ClusterState},
    queues::{UserLimitInputs, UserUsageEntry},
};

const MAX_USAGE_ENTRIES: usize = 100_000;
/// Applying a usage entry reads all of its user's partitions.
const MAX_USAGE_PARTITIONS: usize = 64;
const MAX_NAME_BYTES: usize = 256;
/// Two sums of the same weights may differ by this factor through rounding.
const WEIGHT_TOLERANCE: f32 = 1.0001;

/// Whether `overrides` changes the state at all.
pub fn has_overrides(overrides: &pb::Assumptions) -> bool {
    overrides.idle
        || !overrides.files.is_empty()
        || !overrides.clusters.is_empty()
        || !overrides.usage.is_empty()
}

/// Returns a copy of `real_state` with `overrides` applied. Stops early once `is_cancelled` is true.
pub fn apply_overrides(
    real_state: &SchedulingState,
    overrides: &pb::Assumptions,
    is_cancelled: impl Fn() -> bool,
) -> Result<SchedulingState> {
    validate_count("assume.clusters", overrides.clusters.len(), MAX_CLUSTERS)?;
    validate_count("assume.usage", overrides.usage.len(), MAX_USAGE_ENTRIES)?;
    let mut state = real_state.clone();
    state.has_unplaced_usage = !overrides.usage.is_empty() || !overrides.clusters.is_empty();

    if overrides.idle || !overrides.usage.is_empty() {
        state.usage = UsageTracker::default();
        state.starting_jobs = StartingJobs::default();
        state.clusters = build_idle_clusters(real_state);
        state.reservations = Reservations::default();
    }
    if !overrides.clusters.is_empty() {
        state.clusters = parse_clusters(&overrides.clusters, &state.config)?;
        state.reservations = Reservations::default();
    }

    if !overrides.files.is_empty() {
        let declared = load_queues("assume.files", &overrides.files)?;
        let auto_created = real_state.queues.config().list_auto_created_leaves();
        state.pauses = Arc::default();
        state.set_queues(QueueSet::from_config(
            declared,
            auto_created,
            &state.clusters,
        ));
    } else if !overrides.clusters.is_empty() {
        state.set_queues(real_state.queues.with_clusters(&state.clusters));
    }

    validate_usage(&overrides.usage, &state.clusters)?;
    apply_usage(&mut state, &overrides.usage, is_cancelled)?;
    Ok(state)
}

fn validate_count(field: &str, count: usize, max_count: usize) -> Result<()> {
    if count > max_count {
        let message = format!("at most {max_count} entries are allowed, not {count}");
        return Err(Error::invalid(field, "TOO_MANY", message));
    }
    Ok(())
}

fn format_usage_field(index: usize, name: &str) -> String {
    format!("assume.usage[{index}].{name}")
}

fn validate_usage(entries: &[pb::AssumedUsage], clusters: &ClusterSet) -> Result<()> {
    let mut partitions = BTreeSet::new();

    for (
        index,
        pb::AssumedUsage {
            user, partition, ..
        },
    ) in entries.iter().enumerate()
    {
        for (name, text) in [("user", user), ("partition", partition)] {
            if let Some(violation) = validate_single_line(name, text, MAX_NAME_BYTES) {
                let field = format_usage_field(index, name);
                return Err(Error::Invalid(vec![pb::Violation { field, ..violation }]));
            }
        }
        if !partitions.insert(partition) {
            continue;
        }

        let field = format_usage_field(index, "partition");
        if partitions.len() > MAX_USAGE_PARTITIONS {
            let message =
                format!("the usage entries may name at most {MAX_USAGE_PARTITIONS} partitions");
            return Err(Error::invalid(field, "TOO_MANY", message));
        }
        if !partition.is_empty() && !clusters.has_partition(partition) {
            let message = format!("no cluster has the partition {partition:?}");
            return Err(Error::invalid(field, "PARTITION_UNKNOWN", message));
        }
    }
    Ok(())
}

fn apply_usage(
    state: &mut SchedulingState,
    entries: &[pb::AssumedUsage],
    is_cancelled: impl Fn() -> bool,
) -> Result<()> {
    let mut rows_by_queue_and_partition = BTreeMap::<_, Vec<UserUsageEntry>>::new();

    for (index, entry) in entries.iter().enumerate() {
        if is_cancelled() {
            return Err(Error::Unavailable("the caller cancelled the call".into()));
        }
        let leaf = state.resolve_leaf("queue", &entry.queue).map_err(|error| {
            Error::invalid(
                format_usage_field(index, "queue"),
                "QUEUE_UNKNOWN",
                error.to_string(),
            )
        })?;
        let queue = leaf.queue.path.to_string();
        let used_field = format_usage_field(index, "used");
        let used = parse_amounts(
            &used_field,
            entry.used.as_ref(),
            Some(state.queues.resource_types()),
        )?;

        let delta = UsageDelta {
            queue: &queue,
            user: &entry.user,
            partition: &entry.partition,
            schedulable_count: entry.active.into(),
            used: used.clone(),
            ..UsageDelta::default()
        };
        state.usage.apply_delta(&delta, &state.queues);

        let row = UserUsageEntry {
            user: &entry.user,
            used,
            is_active: entry.active,
        };
        rows_by_queue_and_partition
            .entry((queue, entry.partition.clone()))
            .or_default()
            .push(row);
    }

    let mut overrides = BTreeMap::new();
    for ((queue, partition), rows) in rows_by_queue_and_partition {
        let inputs = compute_user_limit_inputs(state, &queue, &partition, &rows)?;
        overrides.insert((queue, partition), inputs);
    }
    if !overrides.is_empty() {
        state.user_limit_overrides = Some(Arc::new(overrides));
    }
    Ok(())
}

fn compute_user_limit_inputs(
    state: &SchedulingState,
    queue: &str,
    partition: &str,
    rows: &[UserUsageEntry],
) -> Result<UserLimitInputs> {
    let leaf = state.resolve_queue(queue)?;

    let mut inputs = leaf.capacities.aggregate_usage(leaf.queue, partition, rows);

    // A user with a pending job in another partition is active in this one too.
    let tracked_inputs = state
        .usage
        .get_queue(queue)
        .get_user_limit_inputs(partition, &state.queues);
    if tracked_inputs.active_weight > inputs.active_weight * WEIGHT_TOLERANCE {
        inputs.active_weight = tracked_inputs.active_weight;
    }
    Ok(inputs)
}

/// The current clusters without jobs and without external usage.
fn build_idle_clusters(state: &SchedulingState) -> ClusterSet {
    let mut clusters = ClusterSet::default();
    for cluster in state.clusters.iter() {
        let mut record = cluster.record().clone();
        if let Some(report) = &mut record.report {
            report.external_usage.clear();
        }
        clusters.insert(Cluster::new(record, cluster.configured(), &state.config));
    }
    clusters
}

fn parse_clusters(entries: &[pb::Cluster], config: &SchedulerConfig) -> Result<ClusterSet> {
    let mut clusters = ClusterSet::default();

    for (index, entry) in entries.iter().enumerate() {
        let field = format!("assume.clusters[{index}]");
        let mut record = ClusterRecord::new(&entry.id, entry.kind());
        record.report = Some(ClusterReport::from_proto(&field, entry)?);
        match entry.state() {
            ClusterState::Cordoned => record.cordon_reason = Some(String::new()),
            ClusterState::Unreachable | ClusterState::Pending => {
                record.unreachable_reason = Some(String::new());
            }
            ClusterState::Active | ClusterState::Unspecified => {}
        }

        if clusters
            .insert(Cluster::new(record, None, config))
            .is_some()
        {
            let message = format!("cluster {:?} is listed twice", entry.id);
            return Err(Error::invalid(format!("{field}.id"), "DUPLICATE", message));
        }
    }
    Ok(clusters)
}
