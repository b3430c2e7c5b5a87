//! The table of effective capacities that `check` prints, with one row for each queue and node label.

use std::{collections::BTreeMap, sync::Arc};

use super::output::{self, Table};
use crate::{
    pb,
    queues::{ApplicationLimits, EffectiveCapacities, QueueConfig},
    resources::Resources,
};

/// The MiB and the vcores assumed for each label when the fleet's capacity is unknown. It is so large that rounding to
/// the minimum allocation does not affect a percentage.
const REFERENCE_CAPACITY: i64 = 1 << 36;

const COLUMNS: [&str; 9] = [
    "QUEUE",
    "LABEL",
    "STATE",
    "CAPACITY",
    "GUARANTEE",
    "MAXIMUM",
    "ONE USER",
    "APPLICATIONS",
    "PER USER",
];

/// The cells of a row that are computed from the fleet's capacity.
#[derive(Default)]
struct LimitCells {
    guarantee: String,
    maximum: String,
    max_user_limit: String,
    max_applications: String,
    max_applications_per_user: String,
}

/// Builds the table with resource amounts, for a fleet whose capacity is known.
pub fn build_absolute_table(queues: &[pb::Queue]) -> Table {
    build_table(queues, format_absolute_limits)
}

/// Builds the table with percentages of the fleet, whose capacity is unknown.
pub fn build_relative_table(queues: &[pb::Queue], config: &Arc<QueueConfig>) -> Table {
    let mut capacity_by_label = BTreeMap::new();
    for partition in queues.iter().flat_map(|queue| &queue.partitions) {
        let capacity = Resources::new(REFERENCE_CAPACITY, REFERENCE_CAPACITY);
        capacity_by_label.insert(partition.partition.clone(), capacity);
    }
    let reference_capacities = EffectiveCapacities::new(config.clone(), &capacity_by_label);

    build_table(queues, |queue, partition| {
        format_relative_limits(queue, partition, &reference_capacities)
    })
}

fn build_table(
    queues: &[pb::Queue],
    format_limits: impl Fn(&pb::Queue, &pb::QueuePartition) -> LimitCells,
) -> Table {
    let mut table = Table::new(COLUMNS);
    for queue in queues {
        for partition in &queue.partitions {
            let limits = format_limits(queue, partition);
            table.add_row([
                &queue.path,
                &partition.partition,
                &output::format_enum(queue.state()),
                &partition.configured_min,
                &limits.guarantee,
                &limits.maximum,
                &limits.max_user_limit,
                &limits.max_applications,
                &limits.max_applications_per_user,
            ]);
        }
    }
    table
}

fn format_absolute_limits(queue: &pb::Queue, partition: &pb::QueuePartition) -> LimitCells {
    let application_limits = ApplicationLimits::from_proto(queue);
    let max_applications = application_limits.map(|limits| limits.per_queue);
    let max_applications_per_user = application_limits.map(|limits| limits.per_user);

    LimitCells {
        guarantee: output::format_resources(&partition.effective_min),
        maximum: output::format_resources(&partition.effective_max),
        max_user_limit: output::format_resources(&partition.user_ceiling),
        max_applications: output::format_optional(max_applications),
        max_applications_per_user: output::format_optional(max_applications_per_user),
    }
}

/// Returns empty cells for a queue whose share cannot be computed without the fleet's real capacity.
fn format_relative_limits(
    queue: &pb::Queue,
    partition: &pb::QueuePartition,
    reference_capacities: &EffectiveCapacities,
) -> LimitCells {
    let is_configured_as_zero = matches!(partition.configured_min.as_str(), "" | "0%" | "0w");
    if partition.absolute_capacity == 0.0 && !is_configured_as_zero {
        return LimitCells::default();
    }

    let max_user_share = reference_capacities
        .config()
        .get_queue(&queue.path)
        .and_then(|queue| reference_capacities.compute_max_user_limit(queue, &partition.partition))
        .map(|limit| limit.memory_mb as f64 / REFERENCE_CAPACITY as f64);

    LimitCells {
        guarantee: output::format_percent(partition.absolute_capacity),
        maximum: output::format_percent(partition.absolute_max_capacity),
        max_user_limit: output::format_optional(max_user_share.map(output::format_percent)),
        ..format_absolute_limits(queue, partition)
    }
}
