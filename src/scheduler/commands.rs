//! [`Scheduler`]: owns the components, and delegates each command to the one that implements it.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;
use rand::rngs::StdRng;

use super::{
    accounting::{UsageRecorder, rewind_accounting},
    auto_created_queues,
    change_log::ChangeLog,
    changes::{Changes, RequestIdAlias},
    cluster_registry::{self, ClusterRegistry},
    cluster_report::ClusterReport,
    config::SchedulerConfig,
    context::SchedulerContext,
    cycle::run_scheduling_cycle,
    decision::{Explanation, PendingReason},
    explain,
    idle_queues::IdleQueueTracker,
    jobs::{
        JobTable,
        leases::{self, LeaseReport, LeaseRequest},
        lifecycle, timeouts,
    },
    limits::QuotaRequest,
    pending::{JobSortKey, refresh_stale_queues},
    pending_updates::{self, PendingJobUpdate},
    preemption::PreemptionController,
    queue_history::QueueUpdate,
    reconfigure::{self, QueueUpdateResult},
    records::Counters,
    restore,
    state::SchedulingState,
    submit::{self, Accepted, Submission},
    time::SchedulerTime,
};
use crate::{
    error::Result,
    federation,
    job::{Job, JobId, JobUpdate, ParsedSubmission},
    pb::{self, ClusterKind},
};

/// Positions in a queue are counted only up to this.
const MAX_QUEUE_POSITION: usize = 10_000;

/// In every command, `actor` is the authenticated caller, or empty if there is none.
pub struct Scheduler {
    context: SchedulerContext,
    jobs: JobTable,
    cluster_registry: ClusterRegistry,
    idle_queues: IdleQueueTracker,
    preemption: PreemptionController,
    has_postponed_timeouts: bool,
}

impl Scheduler {
    /// An empty scheduler. Restore the stored data into it, and then call [`Self::begin_leadership`].
    /// `rng` also generates lease tokens, so outside tests it must be seeded by the system.
    pub fn new(config: Arc<SchedulerConfig>, rng: StdRng) -> Self {
        let context = SchedulerContext {
            state: SchedulingState::new(config),
            change_log: ChangeLog::default(),
            usage_recorder: UsageRecorder::default(),
            has_auto_created_list: false,
            time: SchedulerTime::default(),
            rng,
        };
        Self {
            context,
            jobs: JobTable::default(),
            cluster_registry: ClusterRegistry::default(),
            idle_queues: IdleQueueTracker::default(),
            preemption: PreemptionController::default(),
            has_postponed_timeouts: false,
        }
    }

    // Queries.

    pub fn state(&self) -> &SchedulingState {
        &self.context.state
    }

    pub fn counters(&self) -> &Counters {
        self.context.change_log.counters()
    }

    pub fn time(&self) -> SchedulerTime {
        self.context.time
    }

    /// A job that is unfinished, or that changed since the last [`Self::take_changes`].
    pub fn find_job(&self, job_id: JobId) -> Option<Arc<Job>> {
        self.jobs.find_job(job_id, &self.context)
    }

    /// The newest event since the last [`Self::take_changes`].
    pub fn get_last_event(&self) -> Option<&pb::JobEvent> {
        self.context.change_log.get_last_event()
    }

    /// The jobs that drivers process: the active ones, and those whose resources are unresolved.
    pub fn iter_driver_jobs(&self) -> impl Iterator<Item = Arc<Job>> {
        let unresolved_jobs = self.jobs.pending().iter_unresolved_jobs().map(Arc::new);
        self.jobs.active().iter().cloned().chain(unresolved_jobs)
    }

    /// Whether an exhausted budget has postponed work to the next cycle, which should then run
    /// immediately.
    pub fn has_postponed_work(&self) -> bool {
        self.has_postponed_timeouts || self.jobs.pending().has_postponed_work()
    }

    /// Returns a pseudorandom sample of at most `max_count` pending jobs.
    pub fn sample_pending_jobs(&self, max_count: usize) -> Vec<Job> {
        self.jobs.pending().iter_jobs().take(max_count).collect()
    }

    /// Explains why a job is pending; `None` if it is not.
    pub fn explain_job(&mut self, job_id: JobId) -> Option<Explanation> {
        self.run_cycle();
        let pending = self.jobs.pending();
        let job = pending.get_job(job_id)?;
        let sort_key = JobSortKey::new(job.priority, job_id);

        let mut explanation = explain::explain_pending_job(self.state(), &job);
        explanation.queue_position =
            Some(pending.count_jobs_ahead(&job.queue, sort_key, MAX_QUEUE_POSITION - 1) + 1);

        let request = QuotaRequest::from_job(&job);
        if pending.find_candidates(self.state(), job_id).is_some()
            && job.preemption.is_none()
            && let Some(job_id) = pending.find_job_ahead(self.state(), &request, sort_key)
        {
            explanation.decision.pending_reason = Some(PendingReason::BehindStarvingJob {
                user: job.user,
                job_id,
            });
        } else {
            explanation.victims = self
                .preemption
                .list_victims(&self.jobs, &self.context, &job);
        }

        if let Some(PendingReason::LimitExceeded { check, .. }) =
            &explanation.decision.pending_reason
        {
            explanation.holders = self.jobs.holders().find_holders(self.state(), check);
        }
        Some(explanation)
    }

    // Loading, and following a leader.

    /// A `body` of `None` is a deleted record.
    pub fn restore_record(&mut self, name: &str, body: Option<&[u8]>) -> Result<()> {
        restore::restore_record(&mut self.jobs, &mut self.context, name, body)
    }

    pub fn restore_policy(&mut self, record: federation::PolicyRecord) {
        self.context.state.policies.apply_record(record);
    }

    pub fn restore_job(&mut self, job: &Arc<Job>) {
        self.jobs.upsert_job(job, &mut self.context);
    }

    /// Starts the leadership term. Every timeout restarts, from a leader uptime of zero.
    pub fn begin_leadership(&mut self) {
        cluster_registry::persist_unreported_clusters(&mut self.context);
        auto_created_queues::migrate_list_record(&mut self.context);
        self.idle_queues = IdleQueueTracker::new(&self.context.state);

        // A follower only adds and removes jobs, and does not refresh their dirty entries in the index.
        let pending = self.jobs.pending_mut();
        pending.defer_loaded_jobs();
        pending.reset_budget(&self.context.state.config.budgets);
    }

    // The writer's cycle.

    /// Sets the time for the following commands.
    pub fn set_time(&mut self, time: SchedulerTime) {
        self.context.time = time;
    }

    /// Assigns every job that is admissible after the commands applied so far, within the budgets.
    pub fn run_cycle(&mut self) {
        if self.has_postponed_timeouts {
            self.enforce_timeouts();
        }
        run_scheduling_cycle(&mut self.jobs, &mut self.context);
    }

    /// Handles the timeouts that are due, runs a cycle, and preempts. Call it about once a second.
    pub fn tick(&mut self) {
        if self
            .context
            .usage_recorder
            .is_checkpoint_due(self.context.time)
        {
            rewind_accounting(&mut self.jobs, &mut self.context);
            self.write_usage_checkpoint();
        }
        self.enforce_timeouts();
        let Self { context, jobs, .. } = self;
        self.cluster_registry.expire_heartbeats(jobs, context);
        self.idle_queues.remove_idle_queues(jobs, context);

        jobs.invalidate().record_tick();
        refresh_stale_queues(jobs.pending_mut(), &mut context.state);
        run_scheduling_cycle(jobs, context);
        if self.preemption.run_pass(jobs, context) {
            run_scheduling_cycle(jobs, context);
        }
    }

    /// Returns the changes since the previous call, and begins the next cycle.
    pub fn take_changes(&mut self) -> Changes {
        let budgets = &self.context.state.config.budgets;
        self.jobs.pending_mut().reset_budget(budgets);
        self.context.change_log.take_changes()
    }

    /// Accounts running jobs and external usage up to now, unless the minimum checkpoint interval has
    /// not elapsed.
    pub fn write_usage_checkpoint(&mut self) {
        let SchedulerContext {
            usage_recorder,
            state,
            change_log,
            time,
            ..
        } = &mut self.context;
        usage_recorder.write_checkpoint(&self.jobs, state, change_log, *time);
    }

    fn enforce_timeouts(&mut self) {
        timeouts::enforce_deadlines(&mut self.jobs, &mut self.context);
        timeouts::enforce_liveness_timeouts(&mut self.jobs, &mut self.context);
        self.has_postponed_timeouts = self.jobs.has_due_timeout(self.context.time);
    }

    // Jobs.

    pub fn submit_job(&mut self, submission: &Submission, actor: &str) -> Result<Accepted> {
        submit::submit_job(&mut self.jobs, &mut self.context, submission, actor)
    }

    pub fn record_alias(&mut self, alias: RequestIdAlias) {
        self.context.change_log.record_alias(alias);
    }

    /// Stores the request of a Hadoop client with the job that it has just created. The commit that ends
    /// [`Job::needs_application_request`] deletes it.
    pub fn record_application_request(&mut self, job_id: JobId, request: Bytes) {
        self.context
            .change_log
            .record_application_request(job_id, request);
    }

    pub fn update_pending_job(
        &mut self,
        job_id: JobId,
        update: &PendingJobUpdate,
        actor: &str,
    ) -> Result<()> {
        pending_updates::update_pending_job(
            &mut self.jobs,
            &mut self.context,
            job_id,
            update,
            actor,
        )
    }

    /// See [`pending_updates::resolve_job_resources`].
    pub fn resolve_job_resources(
        &mut self,
        job_id: JobId,
        cluster: &str,
        resolution: Result<ParsedSubmission, String>,
    ) -> Option<pb::JobDefinition> {
        pending_updates::resolve_job_resources(
            &mut self.jobs,
            &mut self.context,
            job_id,
            cluster,
            resolution,
        )
    }

    /// `job` must be its latest record. A finished job is unchanged, unless it is lost.
    pub fn cancel_job(&mut self, job: Arc<Job>, reason: &str, actor: &str) {
        lifecycle::cancel_job(&mut self.jobs, &mut self.context, job, reason, actor);
    }

    pub fn declare_lost(&mut self, job_id: JobId, reason: &str, actor: &str) -> Result<()> {
        lifecycle::declare_lost(&mut self.jobs, &mut self.context, job_id, reason, actor)
    }

    pub fn clear_restore_hold(&mut self, job_id: JobId, reason: &str, actor: &str) -> Result<()> {
        lifecycle::clear_restore_hold(&mut self.jobs, &mut self.context, job_id, reason, actor)
    }

    /// `stored_job` is used if the job is no longer in memory. Returns the resulting job, or `None`
    /// if the update was ignored.
    pub fn apply_driver_update(
        &mut self,
        update: JobUpdate,
        stored_job: Option<Arc<Job>>,
    ) -> Option<Arc<Job>> {
        lifecycle::apply_driver_update(&mut self.jobs, &mut self.context, update, stored_job)
    }

    pub fn lease_jobs(&mut self, request: &LeaseRequest, actor: &str) -> Result<Vec<Arc<Job>>> {
        self.run_cycle();
        leases::lease_jobs(&mut self.jobs, &mut self.context, request, actor)
    }

    /// `job` must be its latest record. Returns the resulting job.
    pub fn apply_lease_report(
        &mut self,
        job: Arc<Job>,
        report: LeaseReport,
        actor: &str,
    ) -> Result<Arc<Job>> {
        leases::apply_lease_report(&mut self.jobs, &mut self.context, job, report, actor)
    }

    // Clusters.

    pub fn report_cluster(
        &mut self,
        id: &str,
        kind: ClusterKind,
        report: ClusterReport,
    ) -> Result<()> {
        self.cluster_registry
            .report_cluster(&mut self.jobs, &mut self.context, id, kind, report)
    }

    pub fn record_poll_failure(&mut self, id: &str, reason: &str) {
        cluster_registry::record_poll_failure(&mut self.jobs, &mut self.context, id, reason);
    }

    /// Cordons cluster `id`; with no `reason`, uncordons it.
    pub fn set_cordon(&mut self, id: &str, reason: Option<String>) -> Result<()> {
        cluster_registry::set_cordon(&mut self.jobs, &mut self.context, id, reason)
    }

    pub fn remove_cluster(&mut self, id: &str) -> Result<()> {
        self.cluster_registry
            .remove_cluster(&mut self.jobs, &mut self.context, id)
    }

    // Queues and policies.

    /// `config` may differ from the current one only in its `queue_modes`.
    pub fn set_config(&mut self, config: Arc<SchedulerConfig>) {
        if Arc::ptr_eq(&config, &self.context.state.config) {
            return;
        }
        let previous_state = self.context.state.clone();
        self.context.state.config = config;

        let mut invalidator = self.jobs.invalidate();
        invalidator.record_user_settings_change(|path| {
            previous_state.is_observed(path) != self.context.state.is_observed(path)
        });
        invalidator.record_capacity_change();
    }

    pub fn publish_queues(&mut self, update: QueueUpdate) -> Result<QueueUpdateResult> {
        reconfigure::publish_queues(&mut self.jobs, &mut self.context, update)
    }

    /// Stores the digest of the queue files that were read at startup, so that no later startup publishes
    /// them.
    pub fn set_disk_digest(&mut self, digest: String) {
        reconfigure::set_disk_digest(&mut self.context, digest);
    }

    /// Stores why each expired boost of the revision with `etag` is still active.
    pub fn set_revert_errors(&mut self, etag: &str, errors: BTreeMap<i64, String>) -> Result<()> {
        reconfigure::set_revert_errors(&mut self.context, etag, errors)
    }

    /// Pauses assignment at and below `queue`; with no `reason`, resumes it. Returns the full path.
    pub fn set_pause(&mut self, queue: &str, reason: Option<String>) -> Result<Arc<str>> {
        reconfigure::set_pause(&mut self.jobs, &mut self.context, queue, reason)
    }

    pub fn write_policies(&mut self, records: &[federation::PolicyRecord]) {
        reconfigure::write_policies(&mut self.jobs, &mut self.context, records);
    }
}
