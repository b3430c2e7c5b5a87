//! Removes the auto-created queues that have been idle for `IDLE_TIMEOUT`. The work of a tick is proportional to the
//! number of queues that became idle or expired, not to the number that exist.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{
    auto_created_queues::remove_leaves, context::SchedulerContext, jobs::JobTable,
    state::SchedulingState,
};

/// How long an auto-created queue is retained after its last job, as in Hadoop.
const IDLE_TIMEOUT: Duration = Duration::from_mins(5);
/// Bounds the duration of one tick.
pub const MAX_EXPIRATIONS_PER_TICK: usize = 1000;

/// Tracks each auto-created leaf that may have no users, with the leader's uptime at which it expires.
#[derive(Default)]
pub struct IdleQueueTracker {
    deadline_by_path: BTreeMap<Arc<str>, Duration>,
    by_deadline: BTreeSet<(Duration, Arc<str>)>,
}

impl IdleQueueTracker {
    /// Starts the timeout of every auto-created leaf, at a leader uptime of zero.
    pub fn new(state: &SchedulingState) -> Self {
        let mut tracker = Self::default();
        for path in state.queues.config().list_auto_created_leaves() {
            tracker.set_deadline(path, IDLE_TIMEOUT);
        }
        tracker
    }

    pub fn remove_idle_queues(&mut self, jobs: &mut JobTable, context: &mut SchedulerContext) {
        let uptime = context.time.leader_uptime;
        for path in context.state.usage.take_emptied_leaves() {
            self.set_deadline(path, uptime + IDLE_TIMEOUT);
        }

        // A leaf that has users is tracked again when its last user is removed.
        let idle_paths: Vec<_> = std::iter::from_fn(|| self.pop_expired(uptime))
            .take(MAX_EXPIRATIONS_PER_TICK)
            .filter(|path| context.state.usage.get_queue(path).users().is_empty())
            .collect();
        if !idle_paths.is_empty() {
            remove_leaves(jobs, context, &idle_paths);
        }
    }

    fn set_deadline(&mut self, path: Arc<str>, deadline: Duration) {
        if let Some(old_deadline) = self.deadline_by_path.insert(path.clone(), deadline) {
            self.by_deadline.remove(&(old_deadline, path.clone()));
        }
        self.by_deadline.insert((deadline, path));
    }

    fn pop_expired(&mut self, uptime: Duration) -> Option<Arc<str>> {
        self.by_deadline
            .first()
            .filter(|(deadline, _)| *deadline <= uptime)?;
        let (_, path) = self.by_deadline.pop_first()?;
        self.deadline_by_path.remove(&path);
        Some(path)
    }
}
