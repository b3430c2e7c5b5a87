//! When each bypassed job starts to starve.
//!
//! A job's timer starts when a later job that competes with it is first assigned. After the backfill
//! window it is starving, and may reserve capacity. The timer does not start at submission, because
//! a deep backlog would then reserve everything in order of age, and no other queue would reach its
//! guarantee.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use foldhash::HashMap;

use super::{ids::NodeId, order::JobSortKey};
use crate::job::JobId;

/// One user's jobs in one leaf of one partition's tree.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct UserInLeaf {
    pub leaf: NodeId,
    pub user: Arc<str>,
}

/// Has only pending jobs. Times are the leader's uptime.
#[derive(Default)]
pub struct StarvationTracker {
    deadlines: HashMap<JobId, Duration>,
    /// The deadlines that have not been reached, in order.
    timers: BTreeSet<(Duration, JobId)>,
    starving_jobs: BTreeSet<JobId>,
    starving_by_user: BTreeMap<UserInLeaf, BTreeSet<JobSortKey>>,
    /// A starving job may have become able to reserve.
    needs_review: bool,
}

impl StarvationTracker {
    pub fn get_deadline(&self, job_id: JobId) -> Option<Duration> {
        self.deadlines.get(&job_id).copied()
    }

    pub fn is_starving(&self, job_id: JobId) -> bool {
        self.starving_jobs.contains(&job_id)
    }

    /// Oldest first.
    pub fn iter_starving_jobs(&self) -> impl Iterator<Item = JobId> {
        self.starving_jobs.iter().copied()
    }

    /// In scheduling order.
    pub fn iter_by_user(&self, owner: &UserInLeaf) -> impl Iterator<Item = JobSortKey> + use<'_> {
        let sort_keys = self.starving_by_user.get(owner);
        sort_keys.into_iter().flatten().copied()
    }

    /// The users who have a starving job.
    pub fn iter_users(&self) -> impl Iterator<Item = &UserInLeaf> {
        self.starving_by_user.keys()
    }

    /// The job must have no deadline.
    pub fn start_timer(&mut self, job_id: JobId, deadline: Duration) {
        self.deadlines.insert(job_id, deadline);
        self.timers.insert((deadline, job_id));
    }

    /// Removes one timer that is due at `uptime`. The caller then calls [`Self::mark_starving`].
    pub fn pop_due_timer(&mut self, uptime: Duration) -> Option<JobId> {
        let (deadline, job_id) = *self.timers.first()?;
        if deadline > uptime {
            return None;
        }
        self.timers.pop_first();
        Some(job_id)
    }

    pub fn mark_starving(&mut self, owner: UserInLeaf, job: JobSortKey) {
        self.starving_jobs.insert(job.job_id());
        self.starving_by_user.entry(owner).or_default().insert(job);
        self.needs_review = true;
    }

    /// Returns whether the job was starving.
    pub fn remove_job(&mut self, owner: &UserInLeaf, job: JobSortKey) -> bool {
        let job_id = job.job_id();
        let Some(deadline) = self.deadlines.remove(&job_id) else {
            return false;
        };
        self.timers.remove(&(deadline, job_id));

        if let Some(sort_keys) = self.starving_by_user.get_mut(owner) {
            sort_keys.remove(&job);
            if sort_keys.is_empty() {
                self.starving_by_user.remove(owner);
            }
        }
        self.starving_jobs.remove(&job_id)
    }

    pub fn request_review(&mut self) {
        self.needs_review = true;
    }

    pub fn take_review_request(&mut self) -> bool {
        std::mem::take(&mut self.needs_review)
    }
}
