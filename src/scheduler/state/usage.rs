//! Running sums of the jobs and resource usage of every queue and user.

use std::sync::Arc;

use imbl::OrdSet;

use super::{queue_set::QueueSet, queue_usage::QueueUsage, user_usage::UsageDelta};
use crate::{queue_path::iter_ancestors, queues::PersistentMap};

/// Cheap to clone, so each snapshot has its own copy.
#[derive(Clone, Default)]
pub struct UsageTracker {
    /// Only the queues that have jobs or usage.
    queues: PersistentMap<Arc<QueueUsage>>,
    /// The number of each user's jobs that use quota, over all queues.
    active_count_by_user: PersistentMap<i64>,
    /// The auto-created leaves whose last user was removed since [`Self::take_emptied_leaves`].
    emptied_leaves: OrdSet<Arc<str>>,
    empty_queue: Arc<QueueUsage>,
}

impl UsageTracker {
    pub fn get_queue(&self, path: &str) -> &QueueUsage {
        self.queues.get(path).unwrap_or(&self.empty_queue)
    }

    /// The number of the user's jobs that use quota, over all queues.
    pub fn count_active_jobs(&self, user: &str) -> i64 {
        self.active_count_by_user.get(user).copied().unwrap_or(0)
    }

    /// The leaves that have an unfinished job, in no particular order.
    pub fn iter_non_empty_leaves(&self) -> impl Iterator<Item = &str> {
        self.queues
            .iter()
            .filter(|(_, usage)| {
                usage
                    .users()
                    .values()
                    .any(|user| user.count_unfinished_jobs() > 0)
            })
            .map(|(path, _)| &**path)
    }

    pub fn apply_delta(&mut self, delta: &UsageDelta, queues: &QueueSet) {
        for path in iter_ancestors(delta.queue) {
            let usage = Arc::make_mut(get_or_insert_default(&mut self.queues, path));
            usage.apply_to_totals(delta);

            let is_leaf = path.len() == delta.queue.len();
            if is_leaf {
                usage.apply_to_user(delta, queues);
                if usage.users().is_empty()
                    && let Some(leaf) = queues.config().get_queue(path)
                    && leaf.is_auto_created
                {
                    self.emptied_leaves.insert(leaf.path.clone());
                }
            }
            if usage.is_empty() {
                self.queues.remove(path);
            }
        }

        if delta.active_count != 0 {
            let active_count = get_or_insert_default(&mut self.active_count_by_user, delta.user);
            *active_count += i64::from(delta.active_count);
            if *active_count == 0 {
                self.active_count_by_user.remove(delta.user);
            }
        }
    }

    /// Returns the auto-created leaves whose last user was removed since the previous call. They may have users
    /// again.
    pub fn take_emptied_leaves(&mut self) -> OrdSet<Arc<str>> {
        std::mem::take(&mut self.emptied_leaves)
    }

    /// Updates every leaf for a new configuration.
    pub(super) fn update_all_leaves(&mut self, old_queues: &QueueSet, new_queues: &QueueSet) {
        let paths: Vec<_> = self.queues.keys().cloned().collect();
        for path in paths {
            self.update_leaf(&path, old_queues, new_queues);
        }
    }

    /// Updates the leaf at `path`, which may have been added, removed or reconfigured. Its users are visited only if
    /// their weights may have changed.
    pub(super) fn update_leaf(&mut self, path: &str, old_queues: &QueueSet, new_queues: &QueueSet) {
        if new_queues.config().get_queue(path).is_none() {
            self.emptied_leaves.remove(path);
        }
        if self.get_queue(path).users().is_empty() {
            return;
        }

        let old_leaf = old_queues.find_leaf(path).map(|leaf| leaf.queue);
        let new_leaf = new_queues.find_leaf(path).map(|leaf| leaf.queue);
        let has_same_weights = old_leaf
            .zip(new_leaf)
            .is_some_and(|(old, new)| old.shares_user_weights(new));
        if !has_same_weights && let Some(usage) = self.queues.get_mut(path) {
            Arc::make_mut(usage).recompute_weights(new_leaf);
        }
    }
}

/// Unlike `entry`, this allocates a key only if it is absent.
pub(super) fn get_or_insert_default<'a, V: Clone + Default>(
    map: &'a mut PersistentMap<V>,
    key: &str,
) -> &'a mut V {
    if !map.contains_key(key) {
        map.insert(key.into(), V::default());
    }
    map.get_mut(key)
        .expect("the key is present or was just inserted")
}
