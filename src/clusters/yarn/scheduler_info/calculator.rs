//! Infers the Capacity Scheduler's resource calculator, which no REST endpoint names.
//!
//! The calculator rounds each ApplicationMaster limit and user limit. `DefaultResourceCalculator`
//! always returns one vcore, and `DominantResourceCalculator` a share of the queue's vcores.

use std::collections::BTreeMap;

use super::{QueueDetails, QueueList, get_guarantee};
use crate::{pb, resources::Resources};

/// A limit that the calculator has rounded.
struct Observation<'a> {
    limit: &'a Resources,
    /// A lower bound on the vcores that it has under `DominantResourceCalculator`.
    min_dominant_vcores: f64,
}

/// Returns `None` if both calculators would produce the reported limits, as on a small idle cluster.
/// `totals` is the cluster's capacity by partition.
pub fn infer_counts_vcores(list: &QueueList, totals: &BTreeMap<String, Resources>) -> Option<bool> {
    let mut counts_vcores = None;

    for queue in &list.queues {
        let details = list.details.get(&queue.path)?;
        for observation in list_observations(queue, details, totals) {
            if observation.limit.vcores() > 1.0 {
                return Some(true);
            }
            // The margin covers Hadoop's truncation of a share to whole vcores.
            if observation.min_dominant_vcores >= 2.0 {
                counts_vcores = Some(false);
            }
        }
    }
    counts_vcores
}

fn list_observations<'a>(
    queue: &pb::Queue,
    details: &'a QueueDetails,
    totals: &BTreeMap<String, Resources>,
) -> Vec<Observation<'a>> {
    let mut observations = Vec::new();
    let mut min_guaranteed_vcores = f64::INFINITY;

    for partition in &queue.partitions {
        let (Some(total), Some(share)) = (
            totals.get(&partition.partition),
            details.master_shares.get(&partition.partition),
        ) else {
            continue;
        };
        let guaranteed_vcores = get_guarantee(partition, total).vcores();
        min_guaranteed_vcores = min_guaranteed_vcores.min(guaranteed_vcores);

        observations.extend(share.queue_limit.as_ref().map(|limit| Observation {
            limit,
            min_dominant_vcores: guaranteed_vcores * share.fraction,
        }));
    }

    // A user's limit is that of the partition in which it was last computed.
    let mut min_user_share = f64::from(queue.minimum_user_limit_percent / 100.0).min(1.0);
    if queue.user_limit_factor >= 0.0 {
        min_user_share = min_user_share.min(queue.user_limit_factor.into());
    }
    for user in details.users.values() {
        if let Some(limit) = &user.limit
            && min_guaranteed_vcores.is_finite()
        {
            observations.push(Observation {
                limit,
                min_dominant_vcores: min_guaranteed_vcores * min_user_share * user.weight.min(1.0),
            });
        }
    }
    observations
}
