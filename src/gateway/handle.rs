//! [`Gateway`]: the handle through which requests read the committed state and send commands to the writer.

use std::{
    sync::{Arc, mpsc},
    time::Duration,
};

use arc_swap::ArcSwap;
use futures_util::{TryFutureExt, future::try_join_all};
use prometheus_client::registry::Registry;
use tokio::sync::oneshot;

use super::{
    application_ids::ApplicationIdIssuer,
    caller::Caller,
    client_polls::{ClientPolls, is_awaited_by_client},
    config::GatewayConfig,
    event_labels::Labels,
    gauges::SnapshotGauges,
    long_poll::{InFlightLeaseRequests, LeaseRequestKey, LongPollNotifier, build_superseded_error},
    metrics::CommitMetrics,
    reader_pool::ReaderPool,
    snapshot::{Role, Snapshot},
    watch::{EventWatch, WatchCache},
    writer::{
        APPLICATION_ID_OWNER, Batch, Command, CommitSequence, Committed, FlushRequests,
        PreparedSubmission, WriterMessage, split_into_slices,
    },
};
use crate::{
    clusters::ClusterSettings,
    error::{Error, Result},
    federation::PolicyRecord,
    job::{Job, JobId},
    pb,
    scheduler::{Accepted, Changes, LeaseTarget, SchedulerConfig},
    store::{IdempotencyKey, Store, StoredJob},
};

/// A request is not completed if this replica loses leadership before the flush has started.
const USAGE_FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Gateway {
    pub config: GatewayConfig,
    /// Serializes the revisions of the queue configuration.
    pub(super) reload_lock: tokio::sync::Mutex<()>,
    /// Serializes reloads of the settings file.
    pub(super) settings_lock: tokio::sync::Mutex<()>,
    scheduler_config: ArcSwap<SchedulerConfig>,
    pub(super) usage_flush_requests: FlushRequests,
    pub(super) application_id_issuer: ApplicationIdIssuer,
    pub(super) client_polls: ClientPolls,
    snapshot: Arc<ArcSwap<Snapshot>>,
    command_sender: mpsc::Sender<WriterMessage>,
    reader_pool: Arc<ReaderPool>,
    watch_cache: Arc<WatchCache>,
    long_poll_notifier: LongPollNotifier<LeaseTarget>,
    job_completion_notifier: LongPollNotifier<JobId>,
    lease_requests: InFlightLeaseRequests,
    metrics: CommitMetrics,
}

impl Gateway {
    pub(super) fn new(config: GatewayConfig, command_sender: mpsc::Sender<WriterMessage>) -> Self {
        let snapshot = Snapshot::new_empty(config.scheduler.clone());
        let reader_pool = Arc::new(ReaderPool::new(config.database.clone()));
        Self {
            scheduler_config: ArcSwap::new(config.scheduler.clone()),
            config,
            settings_lock: tokio::sync::Mutex::default(),
            reload_lock: tokio::sync::Mutex::default(),
            usage_flush_requests: FlushRequests::default(),
            application_id_issuer: ApplicationIdIssuer::default(),
            client_polls: ClientPolls::default(),
            snapshot: Arc::new(ArcSwap::from_pointee(snapshot)),
            command_sender,
            watch_cache: Arc::new(WatchCache::new(reader_pool.clone())),
            reader_pool,
            long_poll_notifier: LongPollNotifier::new(),
            job_completion_notifier: LongPollNotifier::new(),
            lease_requests: InFlightLeaseRequests::default(),
            metrics: CommitMetrics::default(),
        }
    }

    // Reads

    pub fn get_snapshot(&self) -> Arc<Snapshot> {
        self.snapshot.load_full()
    }

    /// Returns the scheduler's settings as of the last reload.
    pub(super) fn get_scheduler_config(&self) -> Arc<SchedulerConfig> {
        self.scheduler_config.load_full()
    }

    /// The writer applies `config` at the start of its next cycle.
    pub(super) fn set_scheduler_config(&self, config: Arc<SchedulerConfig>) {
        self.scheduler_config.store(config);
    }

    /// Runs `read` on a blocking thread, with a read-only connection.
    pub async fn read_store<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut Store) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.reader_pool.read_store(read).await
    }

    pub async fn get_stored_job(&self, job_id: JobId) -> Result<StoredJob> {
        let stored = self.read_store(move |store| store.find_job(job_id)).await?;
        stored.ok_or_else(|| Error::not_found("job", job_id))
    }

    /// Returns the job that a Hadoop client submitted under `application_id`. The store is read only if that job is not
    /// among the snapshot's unfinished jobs.
    pub async fn find_application_job(&self, application_id: &str) -> Result<Option<Arc<Job>>> {
        if let Some(job) = self.snapshot.load().state.applications.get(application_id) {
            return Ok(Some(job.clone()));
        }

        let application_id = application_id.to_owned();
        self.read_store(move |store| {
            let key = IdempotencyKey {
                user: APPLICATION_ID_OWNER,
                request_id: &application_id,
            };
            let mut records = store.find_idempotency_records(std::iter::once(key))?;
            let Some(record) = records.pop().flatten() else {
                return Ok(None);
            };
            let stored = store.find_job(record.job_id)?;
            Ok(stored.map(|stored| Arc::new(stored.job)))
        })
        .await
    }

    /// Records that `caller` has requested the report of `job`. Only a request of its owner resets the abandonment
    /// timeout.
    pub fn record_client_poll(&self, job: &Job, caller: &Caller) {
        if is_awaited_by_client(job) && caller.is_user(&job.user) {
            self.client_polls.record_poll(job.id());
        }
    }

    /// Returns the job once it has finished, or its current state when `timeout` has elapsed.
    pub async fn poll_for_job_completion(
        &self,
        job_id: JobId,
        timeout: Duration,
    ) -> Result<StoredJob> {
        let deadline = tokio::time::Instant::now() + timeout;
        loop {
            // Subscribed before the read, so that a completion between subscription and read is not missed.
            let mut subscription = self.job_completion_notifier.subscribe_to_target(&job_id);
            let stored = self.get_stored_job(job_id).await?;
            if !stored.job.is_unfinished() || tokio::time::Instant::now() >= deadline {
                return Ok(stored);
            }

            drop(stored);
            tokio::time::timeout_at(deadline, subscription.wait_for_notification())
                .await
                .ok();
        }
    }

    /// A read barrier: returns once the snapshot includes every earlier commit, or the attempt to update it has failed.
    pub async fn wait_for_sync(&self) {
        let (sender, receiver) = oneshot::channel();
        self.command_sender.send(WriterMessage::Sync(sender)).ok();
        receiver.await.ok();
    }

    pub fn find_cluster_settings(&self, cluster_id: &str) -> Option<&ClusterSettings> {
        self.config
            .clusters
            .iter()
            .map(|(settings, _)| settings)
            .find(|settings| settings.id == cluster_id)
    }

    pub fn build_metrics_registry(&self) -> Registry {
        let mut registry = Registry::default();
        self.metrics
            .register_metrics(&mut registry, self.snapshot.clone());
        registry.register_collector(Box::new(SnapshotGauges::new(self.snapshot.clone())));
        registry
    }

    // Writes

    /// Runs `apply` on the writer, and resolves once its batch is committed. If `apply` fails, it must change nothing.
    ///
    /// The command is sent immediately, and is skipped if the future is dropped before the writer applies it.
    pub fn run_command<T, F>(
        &self,
        apply: F,
    ) -> impl Future<Output = Result<(T, Arc<Committed>)>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Batch) -> Result<T> + Send + 'static,
    {
        self.send_command(Vec::new(), 1, apply)
    }

    /// Like [`Self::run_command`], with one command for each slice of `items`, to bound the duration of a cycle.
    /// Concatenates their results. After an error, some slices may have been committed.
    pub fn run_sliced_command<I, T, F>(
        &self,
        items: Vec<I>,
        estimate_cost: fn(&I) -> usize,
        apply: F,
    ) -> impl Future<Output = Result<Vec<T>>> + use<I, T, F>
    where
        I: Send + 'static,
        T: Send + 'static,
        F: Fn(&mut Batch, Vec<I>) -> Result<Vec<T>> + Send + Sync + 'static,
    {
        let apply = Arc::new(apply);
        let responses = split_into_slices(items, estimate_cost)
            .into_iter()
            .map(|slice| {
                let apply = apply.clone();
                self.send_command(Vec::new(), slice.cost, move |batch| {
                    apply(batch, slice.items)
                })
            });
        try_join_all(responses).map_ok(|slices| CommitSequence::join_slices(slices).0)
    }

    /// Submits jobs in order, in slices as [`Self::run_sliced_command`] does, and returns a result for each.
    pub fn submit_jobs(
        &self,
        submissions: Vec<Arc<PreparedSubmission>>,
        actor: String,
    ) -> impl Future<Output = Result<(Vec<Result<Accepted>>, CommitSequence)>> + use<> {
        let slices = split_into_slices(submissions, |submission| submission.estimate_cost());
        let responses = slices.into_iter().map(|slice| {
            let actor = actor.clone();
            self.send_command(slice.items.clone(), slice.cost, move |batch| {
                let results = slice
                    .items
                    .iter()
                    .map(|submission| batch.submit_job(submission, &actor));
                Ok(results.collect())
            })
        });
        try_join_all(responses).map_ok(CommitSequence::join_slices)
    }

    /// `submissions` are those that `apply` submits.
    pub(super) fn send_command<T, F>(
        &self,
        submissions: Vec<Arc<PreparedSubmission>>,
        cost: usize,
        apply: F,
    ) -> impl Future<Output = Result<(T, Arc<Committed>)>> + use<T, F>
    where
        T: Send + 'static,
        F: FnOnce(&mut Batch) -> Result<T> + Send + 'static,
    {
        let (response_sender, response_receiver) = oneshot::channel();
        let command = Command::new(submissions, cost, apply, response_sender);
        self.command_sender
            .send(WriterMessage::Command(command))
            .ok();

        async {
            response_receiver.await.unwrap_or_else(|_| {
                Err(Error::Unavailable(
                    "the gateway is stopping or reloading its state".into(),
                ))
            })
        }
    }

    /// Runs `lease_jobs` on the writer whenever the request's target may have a job, until it returns one, `max_wait`
    /// elapses, or a retry with the same `key` supersedes this request.
    pub async fn poll_for_leases<F>(
        &self,
        key: &LeaseRequestKey,
        max_wait: Duration,
        lease_jobs: F,
    ) -> Result<Vec<Arc<Job>>>
    where
        F: Fn(&mut Batch) -> Result<Vec<Arc<Job>>> + Clone + Send + 'static,
    {
        let deadline = tokio::time::Instant::now() + max_wait;
        let request = self.lease_requests.register_request(key);
        let superseded = request.superseded_token();
        // Checked on the writer, so that no job is leased after the retry has received its response.
        let lease_unless_superseded = {
            let superseded = superseded.clone();
            move |batch: &mut Batch| {
                if superseded.is_cancelled() && !max_wait.is_zero() {
                    return Err(build_superseded_error());
                }
                lease_jobs(batch)
            }
        };

        loop {
            let mut subscription = self.long_poll_notifier.subscribe_to_target(&key.target);
            let (jobs, _) = self.run_command(lease_unless_superseded.clone()).await?;
            if !jobs.is_empty() || max_wait.is_zero() {
                return Ok(jobs);
            }

            tokio::select! {
                () = superseded.cancelled() => return Err(build_superseded_error()),
                () = tokio::time::sleep_until(deadline) => return Ok(jobs),
                () = subscription.wait_for_notification() => {}
            }
        }
    }

    /// Accounts usage up to now, and returns once the store's totals include it.
    pub async fn flush_usage(&self) -> Result<()> {
        let checkpoint = self.run_command(|batch| {
            batch.scheduler.write_usage_checkpoint();
            Ok(())
        });
        checkpoint.await?;

        let completion = self.usage_flush_requests.add_request();
        // This ends the writer's wait for a message.
        self.wait_for_sync().await;
        match tokio::time::timeout(USAGE_FLUSH_TIMEOUT, completion).await {
            Ok(Ok(())) => Ok(()),
            _ => Err(Error::Unavailable(
                "the leader has not added the latest usage to the totals yet".into(),
            )),
        }
    }

    /// Signals the writer to complete its queued commands, step down and return.
    pub fn stop_writer(&self) {
        self.command_sender.send(WriterMessage::Stop).ok();
    }

    // Watches

    /// Starts a watch after `cursor`, or after the latest event.
    pub async fn watch_events(&self, cursor: Option<i64>) -> Result<EventWatch> {
        let get_latest_cursor = |snapshot: &Snapshot| snapshot.counters.last_event_cursor;
        let mut watch = EventWatch::new(
            self.watch_cache.clone(),
            get_latest_cursor(&self.get_snapshot()),
        );

        if let Some(cursor) = cursor {
            self.validate_position("cursor", cursor, get_latest_cursor)
                .await?;
            watch.seek_to_cursor(cursor).await?;
        }
        Ok(watch)
    }

    /// Rejects a cursor or revision that this store has never reached, such as one from before a restore.
    pub async fn validate_position(
        &self,
        field: &str,
        position: i64,
        get_latest_position: impl Fn(&Snapshot) -> i64,
    ) -> Result<()> {
        if position < 0 {
            let message = format!("{field} must not be negative, but is {position}");
            return Err(Error::invalid(field, "NEGATIVE", message));
        }
        if position > get_latest_position(&self.get_snapshot()) {
            self.wait_for_sync().await;
        }

        let snapshot = self.get_snapshot();
        if position <= get_latest_position(&snapshot) {
            Ok(())
        } else if matches!(snapshot.role, Role::Unavailable(_)) {
            Err(Error::Unavailable(format!(
                "this replica has not reached {field} {position}, and cannot read the store"
            )))
        } else {
            Err(Error::CursorExpired)
        }
    }

    /// See [`WatchCache::wait_for_policies`].
    pub async fn wait_for_policies(
        &self,
        after_revision: i64,
        tolerate_gaps_until: i64,
    ) -> Result<Vec<PolicyRecord>> {
        self.watch_cache
            .wait_for_policies(after_revision, tolerate_gaps_until)
            .await
    }

    // The writer's interface

    pub(super) fn metrics(&self) -> &CommitMetrics {
        &self.metrics
    }

    /// `events` are those committed since the previous snapshot.
    pub(super) fn publish_snapshot(
        &self,
        snapshot: Snapshot,
        events: &[pb::JobEvent],
    ) -> Arc<Snapshot> {
        let snapshot = Arc::new(snapshot);
        let previous = self.snapshot.swap(snapshot.clone());
        self.watch_cache.publish_events(&snapshot, events);

        let cursor_advance =
            snapshot.counters.last_event_cursor - previous.counters.last_event_cursor;
        if cursor_advance == events.len() as i64 {
            self.job_completion_notifier.notify_finished_jobs(events);
        } else {
            // The state was reloaded, so any job may have finished.
            self.job_completion_notifier.notify_all();
        }
        snapshot
    }

    /// See [`WatchCache::cache_labels`].
    pub(super) fn cache_labels<'a>(&self, jobs: impl Iterator<Item = (JobId, &'a Labels)>) {
        self.watch_cache.cache_labels(jobs);
    }

    pub(super) fn notify_long_polls(&self, changes: &Changes) {
        self.long_poll_notifier.notify_changed_targets(changes);
    }

    pub(super) fn set_unavailable(&self, reason: String) {
        let mut snapshot = Snapshot::clone(&self.get_snapshot());
        snapshot.role = Role::Unavailable(reason);
        self.snapshot.store(Arc::new(snapshot));
        self.long_poll_notifier.notify_all();
    }
}
