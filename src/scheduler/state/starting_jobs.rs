//! The number of *starting* jobs: those that are assigned or submitted to a cluster, and do not run yet.

use super::usage::get_or_insert_default;
use crate::{job::Job, pb::JobState, queue_path::iter_ancestors, queues::PersistentMap};

/// It has no zero entries.
type CountMap = PersistentMap<i64>;

/// Cheap to clone.
#[derive(Clone, Default)]
pub struct StartingJobs {
    by_cluster: CountMap,
    /// A queue's count includes its descendants.
    by_queue: CountMap,
    by_leaf_and_user: PersistentMap<CountMap>,
}

impl StartingJobs {
    pub fn count_on_cluster(&self, id: &str) -> i64 {
        get_count(&self.by_cluster, id)
    }

    pub fn count_in_queue(&self, path: &str) -> i64 {
        get_count(&self.by_queue, path)
    }

    pub fn count_of_user(&self, leaf: &str, user: &str) -> i64 {
        let by_user = self.by_leaf_and_user.get(leaf);
        by_user.map_or(0, |by_user| get_count(by_user, user))
    }

    /// Adds `delta` to the counts of `job`, if it is starting.
    pub fn add_job(&mut self, job: &Job, delta: i64) {
        if !matches!(job.state(), JobState::Assigned | JobState::Submitted) {
            return;
        }

        add_count(&mut self.by_cluster, job.cluster(), delta);
        for path in iter_ancestors(&job.queue) {
            add_count(&mut self.by_queue, path, delta);
        }

        let leaf = job.queue.as_str();
        let by_user = get_or_insert_default(&mut self.by_leaf_and_user, leaf);
        add_count(by_user, &job.user, delta);
        if by_user.is_empty() {
            self.by_leaf_and_user.remove(leaf);
        }
    }
}

fn get_count(counts: &CountMap, key: &str) -> i64 {
    counts.get(key).copied().unwrap_or(0)
}

fn add_count(counts: &mut CountMap, key: &str, delta: i64) {
    match counts.get_mut(key) {
        Some(count) if *count + delta == 0 => {
            counts.remove(key);
        }
        Some(count) => *count += delta,
        None => {
            counts.insert(key.into(), delta);
        }
    }
}
