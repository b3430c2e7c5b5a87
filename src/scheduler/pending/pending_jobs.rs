//! Adds and removes pending jobs, and keeps the parts of the index and the pending counts consistent
//! with them.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{
    budget::SchedulingBudget,
    groups::{JobGroups, SchedulingKey},
    ids::{GroupId, SubqueueId},
    order::JobSortKey,
    pending_job::{PendingJob, ShapeInterner},
    queue_tree::QueueTree,
    starvation::{StarvationTracker, UserInLeaf},
    subqueues::Subqueues,
};
use crate::{
    job::{Job, JobId},
    scheduler::{
        config::WorkBudgets,
        limits::{CapacityBasis, QuotaRequest, exceeds_user_limit, find_blocking_limit},
        routing,
        state::{ClusterIndex, SchedulingState, UsageDelta},
    },
};

/// Which parts of all queues' entries may be stale.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Staleness {
    #[default]
    Fresh,
    /// Their order. An entry may also admit blocked jobs, which the search detects.
    Order,
    /// Their order, the jobs that they admit, and which subqueues are feasible.
    Limits,
}

#[derive(Default)]
pub struct PendingJobs {
    pub(super) jobs: HashMap<JobId, PendingJob>,
    pub(super) subqueues: Subqueues,
    pub(super) groups: JobGroups,
    pub(super) tree: QueueTree,
    pub(super) starvation: StarvationTracker,
    pub(super) budget: SchedulingBudget,
    pub(super) staleness: Staleness,
    /// A queue was created since the last refresh of all limits. The next tick does that refresh.
    pub(super) has_unchecked_limits: bool,
    shapes: ShapeInterner,
    /// For a job's position in its queue.
    sort_keys_by_queue: HashMap<Arc<str>, BTreeSet<JobSortKey>>,
}

impl PendingJobs {
    pub fn contains(&self, job_id: JobId) -> bool {
        self.jobs.contains_key(&job_id)
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn get_job(&self, job_id: JobId) -> Option<Job> {
        Some(self.decode_job(job_id, self.jobs.get(&job_id)?))
    }

    fn decode_job(&self, job_id: JobId, job: &PendingJob) -> Job {
        let owner = &self.subqueues[job.subqueue_id].owner;
        job.decode_job(job_id, &owner.user, &self.tree[owner.leaf].queue)
    }

    /// In the order of their ids' hashes, so that any prefix is an unbiased sample.
    pub fn iter_jobs(&self) -> impl Iterator<Item = Job> {
        self.jobs
            .iter()
            .map(|(job_id, job)| self.decode_job(*job_id, job))
    }

    /// The jobs whose resources are unresolved, in no particular order.
    pub fn iter_unresolved_jobs(&self) -> impl Iterator<Item = Job> {
        let jobs = self.jobs.iter();
        jobs.filter(|(_, job)| job.shape.requirements().total_request.is_zero())
            .map(|(job_id, job)| self.decode_job(*job_id, job))
    }

    /// The job must be pending.
    pub fn get_request(&self, job_id: JobId) -> QuotaRequest<'_> {
        let job = &self.jobs[&job_id];
        let owner = &self.subqueues[job.subqueue_id].owner;
        QuotaRequest {
            job_id: Some(job_id),
            user: &owner.user,
            queue: &self.tree[owner.leaf].queue,
            priority: job.priority,
            requirements: job.shape.requirements(),
        }
    }

    /// The clusters that a job may be assigned to once they have capacity; `None` if it has none, or
    /// is not pending.
    pub fn find_candidates(
        &self,
        state: &SchedulingState,
        job_id: JobId,
    ) -> Option<Arc<[ClusterIndex]>> {
        let subqueue = &self.subqueues[self.jobs.get(&job_id)?.subqueue_id];
        let key = &self.groups[subqueue.group].key;
        if key.is_gated {
            return None;
        }
        routing::find_candidates(state, &key.queue, &key.routing_key).ok()
    }

    /// The number of jobs in `queue` that sort before `sort_key`, up to `max_count`.
    pub fn count_jobs_ahead(&self, queue: &str, sort_key: JobSortKey, max_count: usize) -> usize {
        let sort_keys = self.sort_keys_by_queue.get(queue);
        sort_keys.map_or(0, |keys| keys.range(..sort_key).take(max_count).count())
    }

    /// The starving job that a job with `request` and `sort_key` is blocked by.
    pub fn find_job_ahead(
        &self,
        state: &SchedulingState,
        request: &QuotaRequest,
        sort_key: JobSortKey,
    ) -> Option<JobId> {
        let owner = UserInLeaf {
            leaf: self
                .tree
                .find_node(request.queue, &request.requirements.partition)?,
            user: request.user.into(),
        };
        let blocking_job = self.find_blocking_job(state, &owner)?;
        (blocking_job < sort_key).then_some(blocking_job.job_id())
    }

    /// The user's first starving job that fits an idle candidate.
    pub(super) fn find_first_starving_job(
        &self,
        state: &SchedulingState,
        owner: &UserInLeaf,
    ) -> Option<JobSortKey> {
        self.starvation.iter_by_user(owner).find(|job| {
            let request = self.get_request(job.job_id());
            let candidates = self.find_candidates(state, job.job_id());
            candidates.is_some_and(|candidates| {
                find_blocking_limit(state, &request, &candidates, CapacityBasis::Total).is_none()
            })
        })
    }

    /// The user's first starving job, if the user limit blocks it. The user's later jobs compete with
    /// it for that limit, and so are blocked until it is assigned.
    pub(super) fn find_blocking_job(
        &self,
        state: &SchedulingState,
        owner: &UserInLeaf,
    ) -> Option<JobSortKey> {
        let job = self.find_first_starving_job(state, owner)?;
        let request = self.get_request(job.job_id());
        let is_blocked = !state.is_observed(request.queue) && exceeds_user_limit(state, &request);
        is_blocked.then_some(job)
    }

    /// Whether a job is admissible, or the index has stale subqueues, which the cycle's budget
    /// postponed.
    pub fn has_postponed_work(&self) -> bool {
        self.subqueues.has_stale_subqueues() || self.tree.has_nomination()
    }

    pub fn starvation(&self) -> &StarvationTracker {
        &self.starvation
    }

    pub fn reset_budget(&mut self, budgets: &WorkBudgets) {
        self.budget = SchedulingBudget::new(budgets);
    }

    pub fn budget_mut(&mut self) -> &mut SchedulingBudget {
        &mut self.budget
    }

    /// Spreads the indexing of the jobs that were loaded, or replayed from the journal, over several
    /// cycles.
    pub fn defer_loaded_jobs(&mut self) {
        self.subqueues.defer_dirty_subqueues();
    }

    /// Only `JobTable` calls this, which keeps its other indexes consistent.
    pub fn insert(&mut self, job: &Job, state: &mut SchedulingState) {
        let max_demands = state.config.budgets.demands;
        let shape = self.shapes.intern_shape(&job.requirements, max_demands);
        let sort_key = JobSortKey::new(job.priority, job.id());
        let subqueue_id = self.get_or_insert_subqueue(job, state);

        let subqueue = &mut self.subqueues[subqueue_id];
        let is_new_subqueue = subqueue.jobs.is_empty();
        let demands = shape.get_demands(subqueue.user_limit_rule);
        subqueue.jobs.insert(sort_key, demands.clone());
        self.subqueues.mark_dirty(subqueue_id);
        self.add_counts(subqueue_id, 1, is_new_subqueue.into(), state);

        let queue = self.tree[self.subqueues[subqueue_id].owner.leaf]
            .queue
            .clone();
        let sort_keys = self.sort_keys_by_queue.entry(queue).or_default();
        sort_keys.insert(sort_key);
        self.jobs
            .insert(job.id(), PendingJob::new(job, subqueue_id, shape));
    }

    /// Only `JobTable` calls this, which keeps its other indexes consistent.
    pub fn remove(&mut self, job_id: JobId, state: &mut SchedulingState) {
        self.clear_starvation_timer(job_id);
        let Some(job) = self.jobs.remove(&job_id) else {
            return;
        };
        let (subqueue_id, sort_key) = (job.subqueue_id, job.get_sort_key(job_id));
        self.shapes.release_shape(job.shape);

        let subqueue = &mut self.subqueues[subqueue_id];
        let queue = &self.tree[subqueue.owner.leaf].queue;
        if let Some(sort_keys) = self.sort_keys_by_queue.get_mut(queue) {
            sort_keys.remove(&sort_key);
            if sort_keys.is_empty() {
                self.sort_keys_by_queue.remove(queue);
            }
        }

        subqueue.jobs.remove(sort_key);
        if subqueue.jobs.is_empty() {
            let feasible_count = -i32::from(subqueue.is_feasible);
            self.add_counts(subqueue_id, -1, feasible_count, state);
            self.remove_subqueue(subqueue_id);
        } else {
            self.add_counts(subqueue_id, -1, 0, state);
            self.subqueues.mark_dirty(subqueue_id);
        }
    }

    /// Records that the pending job is about to be assigned, for the order among tied queues.
    pub fn record_assignment(&mut self, job_id: JobId) {
        let leaf = self.subqueues[self.jobs[&job_id].subqueue_id].owner.leaf;
        self.tree[leaf].last_assigned_job = job_id;
    }

    /// Sets the job's starvation timer to `deadline`, replacing any other. Does nothing unless it is
    /// pending.
    pub fn set_starvation_deadline(&mut self, job_id: JobId, deadline: Duration) {
        if self.contains(job_id) {
            self.clear_starvation_timer(job_id);
            self.starvation.start_timer(job_id, deadline);
        }
    }

    pub fn fire_starvation_timers(&mut self, uptime: Duration) {
        while let Some(job_id) = self.starvation.pop_due_timer(uptime) {
            let job = &self.jobs[&job_id];
            let owner = self.subqueues[job.subqueue_id].owner.clone();
            self.subqueues.mark_user_dirty(&owner.user, owner.leaf);
            self.starvation
                .mark_starving(owner, job.get_sort_key(job_id));
        }
    }

    /// Whether a starving job may have become able to reserve since the previous call.
    pub fn take_review_request(&mut self) -> bool {
        self.starvation.take_review_request()
    }

    /// Changes the counts of a subqueue's user by these numbers of jobs and of feasible subqueues.
    pub(super) fn add_counts(
        &mut self,
        id: SubqueueId,
        pending_count: i32,
        schedulable_count: i32,
        state: &mut SchedulingState,
    ) {
        let owner = &self.subqueues[id].owner;
        let queue = self.tree[owner.leaf].queue.clone();
        let delta = UsageDelta {
            queue: &queue,
            user: &owner.user,
            pending_count,
            schedulable_count,
            ..UsageDelta::default()
        };
        state.usage.apply_delta(&delta, &state.queues);

        // An inactive user raises the limit of the others, in every partition.
        let usage = state.usage.get_queue(&queue).get_user(&owner.user);
        if schedulable_count != 0 && usage.schedulable_count() == schedulable_count.max(0) {
            self.tree.mark_queue_dirty(&queue);
        }
    }

    /// Replaces the demands of a subqueue's jobs, if the `strict-user-limit` of its leaf has changed.
    pub(super) fn apply_user_limit_rule(&mut self, id: SubqueueId, state: &SchedulingState) {
        let subqueue = &mut self.subqueues[id];
        let rule = state.get_user_limit_rule(&self.tree[subqueue.owner.leaf].queue);
        if rule == subqueue.user_limit_rule {
            return;
        }

        subqueue.user_limit_rule = rule;
        let old_jobs = std::mem::take(&mut subqueue.jobs);
        for key in old_jobs.iter_keys() {
            let demands = self.jobs[&key.job_id()].shape.get_demands(rule);
            subqueue.jobs.insert(key, demands.clone());
        }
    }

    fn clear_starvation_timer(&mut self, job_id: JobId) {
        let Some(job) = self.jobs.get(&job_id) else {
            return;
        };
        let owner = self.subqueues[job.subqueue_id].owner.clone();
        if self.starvation.remove_job(&owner, job.get_sort_key(job_id)) {
            self.subqueues.mark_user_dirty(&owner.user, owner.leaf);
        }
    }

    fn get_or_insert_subqueue(&mut self, job: &Job, state: &SchedulingState) -> SubqueueId {
        let group = self.get_or_insert_group(job, state);
        let leaf = self.groups[group].leaf;
        if let Some(id) = self.subqueues.find_subqueue(&job.user, leaf, group) {
            return id;
        }

        self.groups[group].subqueue_count += 1;
        let rule = state.get_user_limit_rule(&job.queue);
        self.subqueues.add_subqueue(&job.user, leaf, group, rule)
    }

    fn get_or_insert_group(&mut self, job: &Job, state: &SchedulingState) -> GroupId {
        let key = SchedulingKey::from_job(job, state);
        if let Some(id) = self.groups.find_by_key(&key) {
            return id;
        }

        let partition = &job.requirements.partition;
        let leaf = self.tree.get_or_insert_node(&job.queue, partition);
        if job.requirements.iter_partition_requests().count() > 1 {
            self.tree.get_partition_mut(partition).has_mixed_jobs = true;
        }
        let id = self.groups.add_group(key, leaf);
        self.tree[leaf].group_ids.insert(id);
        id
    }

    /// Also removes its group and its queues, if they become empty.
    fn remove_subqueue(&mut self, id: SubqueueId) {
        let subqueue = self.subqueues.remove_subqueue(id);
        let group = &mut self.groups[subqueue.group];
        if let Some(key) = subqueue.listed_key {
            group.subqueues.remove((key, id));
        }
        group.subqueue_count -= 1;
        if group.subqueue_count > 0 {
            self.groups.mark_dirty(subqueue.group);
            return;
        }

        let group = self.groups.remove_group(subqueue.group);
        let leaf = &mut self.tree[group.leaf];
        if let Some(key) = group.listed_key {
            leaf.groups.remove((key, subqueue.group));
        }
        leaf.group_ids.remove(&subqueue.group);
        self.tree.remove_if_empty(group.leaf);
    }
}
