//! The sort keys that define the scheduling order. In all of them, lower is scheduled first.

use std::{cmp::Reverse, sync::Arc};

use smallvec::SmallVec;

use crate::{job::JobId, scheduler::state::SchedulingState};

/// The order of one user's jobs in a leaf: by priority, and then by age.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct JobSortKey {
    priority: Reverse<i32>,
    job_id: JobId,
}

impl JobSortKey {
    pub const fn new(priority: i32, job_id: JobId) -> Self {
        Self {
            priority: Reverse(priority),
            job_id,
        }
    }

    pub fn job_id(self) -> JobId {
        self.job_id
    }
}

/// The order of all jobs in a leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct LeafSortKey {
    priority: Reverse<i32>,
    /// The usage of the job's user under the fair ordering policy, and 0 under FIFO.
    user_memory_mb: i64,
    job_id: JobId,
}

impl LeafSortKey {
    pub fn new(job: JobSortKey, user_memory_mb: i64) -> Self {
        Self {
            priority: job.priority,
            user_memory_mb,
            job_id: job.job_id,
        }
    }

    /// Sorts after exactly the jobs whose priority is above `priority`.
    pub fn from_priority(priority: i32) -> Self {
        Self::new(JobSortKey::new(priority, JobId(i64::MIN)), i64::MIN)
    }

    pub fn job_id(self) -> JobId {
        self.job_id
    }
}

/// A queue's usage relative to its guarantee.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct UsageRatio {
    /// As in YARN, a queue without a guarantee sorts after every queue that has one.
    has_no_guarantee: bool,
    /// The bits of a non-negative float, which sort like the float.
    ratio_bits: u64,
}

impl UsageRatio {
    pub fn compute(state: &SchedulingState, path: &str, partition: &str) -> Self {
        let Some(queue) = state.queues.find_queue(path) else {
            return Self {
                has_no_guarantee: true,
                ratio_bits: u64::MAX,
            };
        };

        let capacity = queue.capacities.get_capacity(queue.queue, partition);
        let has_no_guarantee = capacity.min.memory_mb == 0;
        let denominator = if has_no_guarantee {
            queue.capacities.get_total(partition)
        } else {
            &capacity.min
        };

        let used = state.usage.get_queue(path).get_used(partition);
        let ratio = state
            .get_calculator()
            .compute_dominant_share(used, denominator);
        Self {
            has_no_guarantee,
            ratio_bits: ratio.max(0.0).to_bits(),
        }
    }

    pub fn is_below_guarantee(self) -> bool {
        !self.has_no_guarantee && f64::from_bits(self.ratio_bits) < 1.0
    }
}

/// The order among sibling queues.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueSortKey {
    pub usage: UsageRatio,
    /// Breaks ties by age: the queue's first job, or the job that it was last assigned if that is
    /// newer. An old job that remains blocked therefore does not sort its queue first in every tie.
    pub job_id: JobId,
}

/// A job's position in the overall order. It can be compared across partitions.
pub struct SchedulingOrder {
    /// The job's queue and its ancestors below the root, from the top down.
    pub queues: SmallVec<(Arc<str>, UsageRatio), 4>,
    pub leaf_key: LeafSortKey,
}

impl SchedulingOrder {
    /// At the level where the two queue paths diverge, the lower usage ratio decides, and then age.
    /// Priority counts only within one queue.
    pub fn precedes(&self, other: &Self) -> bool {
        let mut levels = self.queues.iter().zip(&other.queues);
        match levels.find(|((path, _), (other_path, _))| path != other_path) {
            Some(((_, usage), (_, other_usage))) => {
                (usage, self.leaf_key.job_id) < (other_usage, other.leaf_key.job_id)
            }
            None => self.leaf_key < other.leaf_key,
        }
    }
}
