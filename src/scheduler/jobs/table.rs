//! The only module that replaces a job's record, so that usage, job counts and every index are always
//! consistent with the jobs.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;

use super::{active::ActiveJobs, holders::HolderIndex, liveness::LivenessTimeout};
use crate::{
    job::{EventText, Job, JobId},
    pb::JobState,
    scheduler::{
        changes::JobChange,
        context::SchedulerContext,
        pending::{Invalidator, PendingJobs},
        state::{Reservation, SchedulingState, UsageDelta},
        time::SchedulerTime,
    },
};

/// The state that a pending job retains when its priority changes.
struct Starvation {
    deadline: Duration,
    reservation: Option<Reservation>,
}

#[derive(Default)]
pub struct JobTable {
    pending: PendingJobs,
    active: ActiveJobs,
    holders: HolderIndex,
    /// By [`Job::get_deadline_ms`].
    deadlines: BTreeSet<(i64, JobId)>,
    /// The unfinished jobs that have a `unique_tag`, by user and tag.
    job_by_unique_tag: HashMap<(String, String), JobId>,
}

impl JobTable {
    pub fn pending(&self) -> &PendingJobs {
        &self.pending
    }

    /// For changing the order and the admissibility of pending jobs, but not which jobs are pending.
    pub fn pending_mut(&mut self) -> &mut PendingJobs {
        &mut self.pending
    }

    pub fn active(&self) -> &ActiveJobs {
        &self.active
    }

    pub fn holders(&self) -> &HolderIndex {
        &self.holders
    }

    /// For reporting a change that can affect which pending jobs are admissible.
    pub fn invalidate(&mut self) -> Invalidator<'_> {
        Invalidator::new(&mut self.pending)
    }

    /// A job that is unfinished, or that changed in the current batch.
    pub fn find_job(&self, job_id: JobId, context: &SchedulerContext) -> Option<Arc<Job>> {
        match context
            .change_log
            .find_changed_job(job_id)
            .or_else(|| self.active.get(job_id))
        {
            Some(job) => Some(job.clone()),
            None => self.pending.get_job(job_id).map(Arc::new),
        }
    }

    pub fn find_by_unique_tag(&self, user: &str, unique_tag: &str) -> Option<JobId> {
        if unique_tag.is_empty() {
            return None;
        }
        self.job_by_unique_tag
            .get(&(user.to_owned(), unique_tag.to_owned()))
            .copied()
    }

    /// The jobs whose deadline has passed at `unix_time_ms`, earliest first.
    pub fn iter_past_deadline(&self, unix_time_ms: i64) -> impl Iterator<Item = JobId> {
        let due = self
            .deadlines
            .range(..(unix_time_ms.saturating_add(1), JobId(0)));
        due.map(|(_, job_id)| *job_id)
    }

    /// Replaces a job and logs the change. With an `event`, the change appears in the job's history.
    pub fn update_job<'a>(
        &mut self,
        job: Job,
        event: Option<EventText>,
        actor: &str,
        context: &'a mut SchedulerContext,
    ) -> &'a mut JobChange {
        let job = Arc::new(job);
        self.apply_job_change(&job, context);

        if let Some(text) = event {
            context
                .change_log
                .record_event(&job, text, actor, context.time.unix_time_ms);
        }
        context.change_log.record_job(job)
    }

    /// Replaces a job, and extends the cycle's budget if the change may allow an assignment. Logs nothing.
    pub fn apply_job_change(&mut self, job: &Arc<Job>, context: &mut SchedulerContext) {
        self.upsert_job(job, context);
        if job.state() == JobState::Queued || !job.is_unfinished() {
            self.pending.budget_mut().add_assignment();
        }
    }

    /// Inserts or replaces the job's record, and logs nothing.
    pub fn upsert_job(&mut self, job: &Arc<Job>, context: &mut SchedulerContext) {
        let job_id = job.id();
        let state = &mut context.state;

        let starvation = self.remove_pending_job(job, state);
        let old_active = self.active.remove(job_id);
        if let Some(old) = &old_active {
            self.remove_from_indexes(&old.job, state);
        }

        state
            .applications
            .upsert_job(old_active.as_ref().map(|old| &*old.job), job);

        let new_active_job = job.uses_quota().then_some(&**job);
        self.update_usage(
            old_active.as_ref().map(|old| &*old.job),
            new_active_job,
            state,
        );

        if job.state() == JobState::Queued {
            self.pending.insert(job, state);
        } else if job.uses_quota() {
            let last_report_time =
                old_active.map_or(context.time.leader_uptime, |old| old.last_report_time);
            self.active
                .insert(job.clone(), last_report_time, &state.config);
        }
        if job.is_unfinished() {
            self.add_to_indexes(job, state);
        }

        if let Some(reservation) = Reservation::from_preemptor(job) {
            self.add_reservation(reservation, state);
        }
        if let Some(starvation) = starvation {
            self.pending
                .set_starvation_deadline(job_id, starvation.deadline);
            if let Some(reservation) = starvation.reservation
                && !reservation.is_preemption()
                && job.preemption.is_none()
            {
                let priority = job.priority;
                self.add_reservation(
                    Reservation {
                        priority,
                        ..reservation
                    },
                    state,
                );
            }
        }
    }

    /// Applies a change in usage, by a job or by external work.
    pub fn apply_usage_delta(&mut self, delta: &UsageDelta, state: &mut SchedulingState) {
        state.usage.apply_delta(delta, &state.queues);
        self.invalidate().record_usage_change(delta, state);
    }

    /// Whether a timeout is due, which the last tick has postponed to the next cycle.
    pub fn has_due_timeout(&self, time: SchedulerTime) -> bool {
        self.iter_past_deadline(time.unix_time_ms).next().is_some()
            || self.active.has_due_timer(time.leader_uptime)
    }

    /// Restarts the liveness timeout of an active job.
    pub fn record_report(&mut self, job_id: JobId, uptime: Duration) {
        self.active.record_report(job_id, uptime);
    }

    /// See [`ActiveJobs::take_timed_out_jobs`].
    pub fn take_timed_out_jobs(
        &mut self,
        max_count: usize,
        context: &SchedulerContext,
    ) -> Vec<(Arc<Job>, LivenessTimeout)> {
        self.active.take_timed_out_jobs(
            context.time.leader_uptime,
            max_count,
            &context.state.config,
        )
    }

    /// The job must be pending. For a starving job, no other may have reserved the cluster.
    pub fn add_reservation(&mut self, reservation: Reservation, state: &mut SchedulingState) {
        self.record_reservation_change(&reservation);
        state.reservations.insert(reservation);
    }

    /// Frees the capacity that is reserved for the job, if any is.
    pub fn remove_reservation(
        &mut self,
        job_id: JobId,
        state: &mut SchedulingState,
    ) -> Option<Reservation> {
        let reservation = state.reservations.remove(job_id)?;
        self.record_reservation_change(&reservation);
        Some(reservation)
    }

    fn record_reservation_change(&mut self, reservation: &Reservation) {
        let mut invalidator = self.invalidate();
        invalidator.record_reservation_change(&reservation.queue);
        if reservation.is_preemption() {
            invalidator.record_user_change(&reservation.user);
        }
    }

    /// Removes the pending record that `new_job` replaces, if there is one. Returns the job's progress
    /// toward a reservation, if it remains pending in the same queue with the same requirements.
    fn remove_pending_job(
        &mut self,
        new_job: &Job,
        state: &mut SchedulingState,
    ) -> Option<Starvation> {
        let job_id = new_job.id();
        let old_job = self.pending.get_job(job_id)?;
        let deadline = self.pending.starvation().get_deadline(job_id);

        self.remove_from_indexes(&old_job, state);
        let reservation = self.remove_reservation(job_id, state);
        self.pending.remove(job_id, state);

        let is_same_request = new_job.state() == JobState::Queued
            && new_job.queue == old_job.queue
            && new_job.requirements == old_job.requirements;
        Some(Starvation {
            deadline: deadline.filter(|_| is_same_request)?,
            reservation,
        })
    }

    /// Replaces the quota usage of `old_job` with that of `new_job`. `None` uses no quota.
    fn update_usage(
        &mut self,
        old_job: Option<&Job>,
        new_job: Option<&Job>,
        state: &mut SchedulingState,
    ) {
        if let (Some(old_job), Some(new_job)) = (old_job, new_job)
            && old_job.queue == new_job.queue
            && old_job.cluster() == new_job.cluster()
            && old_job.get_quota_usage() == new_job.get_quota_usage()
        {
            return;
        }

        if let Some(job) = old_job {
            self.add_job_usage(job, -1, state);
        }
        if let Some(job) = new_job {
            self.add_job_usage(job, 1, state);
        }
    }

    /// Adds the job's usage to its cluster, queue and user. A `sign` of -1 subtracts it.
    fn add_job_usage(&mut self, job: &Job, sign: i32, state: &mut SchedulingState) {
        state.clusters.add_job(job, sign.into());
        self.holders.add_job(job, sign.into());

        for delta in UsageDelta::iter_for_job(job, sign) {
            self.apply_usage_delta(&delta, state);
            if let Some(cluster) = state.clusters.get(job.cluster()) {
                self.invalidate()
                    .record_cluster_usage_change(cluster, delta.partition);
            }
        }
    }

    fn add_to_indexes(&mut self, job: &Job, state: &mut SchedulingState) {
        state.job_counts.add_jobs(job.state(), 1);
        state.starting_jobs.add_job(job, 1);
        if let Some(deadline) = job.get_deadline_ms() {
            self.deadlines.insert((deadline, job.id()));
        }
        if let Some(key) = get_unique_tag_key(job) {
            self.job_by_unique_tag.insert(key, job.id());
        }
    }

    fn remove_from_indexes(&mut self, job: &Job, state: &mut SchedulingState) {
        state.job_counts.add_jobs(job.state(), -1);
        state.starting_jobs.add_job(job, -1);
        if let Some(deadline) = job.get_deadline_ms() {
            self.deadlines.remove(&(deadline, job.id()));
        }
        if let Some(key) = get_unique_tag_key(job) {
            self.job_by_unique_tag.remove(&key);
        }
    }
}

fn get_unique_tag_key(job: &Job) -> Option<(String, String)> {
    if job.unique_tag.is_empty() || job.outcome.is_some() {
        return None;
    }
    Some((job.user.clone(), job.unique_tag.clone()))
}
