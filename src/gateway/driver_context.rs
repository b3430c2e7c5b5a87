//! Implements [`DriverContext`] for one cluster, with a cache of its committed jobs.

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use parking_lot::Mutex;
use tokio::sync::Notify;

use super::handle::Gateway;
use crate::{
    clusters::{DriverContext, DriverError, SubmittedDefinition},
    error::Error,
    job::{Job, JobId, JobUpdate, apply_scheduling_info},
    pb::{ClusterKind, JobState},
    scheduler::{ClusterReport, routing::is_candidate},
    store::JobQuery,
};

/// The committed jobs that are visible to one cluster's driver.
#[derive(Default)]
pub struct ClusterJobCache {
    /// The jobs that use quota on the cluster.
    active_jobs: Mutex<BTreeMap<JobId, Arc<Job>>>,
    active_job_changed: Notify,
    /// The pending jobs with unresolved resources whose launch the cluster accepts.
    unresolved_jobs: Mutex<BTreeMap<JobId, Arc<Job>>>,
    unresolved_job_changed: Notify,
}

impl ClusterJobCache {
    pub fn insert_active_job(&self, job: Arc<Job>) {
        self.active_jobs.lock().insert(job.id(), job);
        self.active_job_changed.notify_one();
    }

    pub fn remove_active_job(&self, job_id: JobId) {
        self.active_jobs.lock().remove(&job_id);
        self.active_job_changed.notify_one();
    }

    pub fn insert_unresolved_job(&self, job: Arc<Job>) {
        self.unresolved_jobs.lock().insert(job.id(), job);
        self.unresolved_job_changed.notify_one();
    }

    pub fn remove_unresolved_job(&self, job_id: JobId) {
        self.unresolved_jobs.lock().remove(&job_id);
    }
}

pub struct ClusterContext {
    gateway: Arc<Gateway>,
    cluster_id: String,
    kind: ClusterKind,
    cache: Arc<ClusterJobCache>,
}

impl ClusterContext {
    pub fn new(
        gateway: Arc<Gateway>,
        cluster_id: String,
        kind: ClusterKind,
        cache: Arc<ClusterJobCache>,
    ) -> Self {
        Self {
            gateway,
            cluster_id,
            kind,
            cache,
        }
    }

    pub fn cluster_id(&self) -> &str {
        &self.cluster_id
    }
}

#[async_trait]
impl DriverContext for ClusterContext {
    fn list_jobs(&self) -> Vec<Arc<Job>> {
        self.cache.active_jobs.lock().values().cloned().collect()
    }

    fn find_active_job(&self, job_id: JobId) -> Option<Arc<Job>> {
        self.cache.active_jobs.lock().get(&job_id).cloned()
    }

    async fn wait_for_change(&self) {
        self.cache.active_job_changed.notified().await;
    }

    async fn find_stored_job(&self, job_id: JobId) -> Result<Option<Job>, DriverError> {
        let stored_job = self
            .gateway
            .read_store(move |store| store.find_job(job_id))
            .await?;
        Ok(stored_job.map(|stored_job| stored_job.job))
    }

    async fn list_lost_jobs(
        &self,
        before_id: Option<JobId>,
        max_jobs: usize,
    ) -> Result<(Vec<Job>, Option<JobId>), DriverError> {
        let query = JobQuery {
            cluster: self.cluster_id.clone(),
            states: vec![JobState::Lost],
            before_id,
            ..JobQuery::default()
        };
        let page = self
            .gateway
            .read_store(move |store| store.list_jobs(&query, 0, max_jobs))
            .await?;

        let jobs = page.jobs.into_iter().map(|stored_job| stored_job.job);
        Ok((jobs.collect(), page.next_before_id))
    }

    async fn get_definition(&self, job_id: JobId) -> Result<SubmittedDefinition, DriverError> {
        let stored_job = self
            .gateway
            .read_store(move |store| store.find_job(job_id))
            .await?;
        let submission = stored_job
            .ok_or_else(|| Error::not_found("job", job_id))?
            .submission;

        Ok(SubmittedDefinition {
            definition: submission.definition,
            traceparent: submission.traceparent,
        })
    }

    async fn find_application_request(&self, job: &Job) -> Result<Option<Vec<u8>>, DriverError> {
        let snapshot = self.gateway.get_snapshot();
        let cluster = snapshot.state.get_cluster(&self.cluster_id)?;
        if cluster.check_rpc_access(&job.requirements).is_err() {
            return Ok(None);
        }

        let job_id = job.id();
        let read = self
            .gateway
            .read_store(move |store| store.find_application_request(job_id));
        Ok(read.await?)
    }

    async fn update_jobs(
        &self,
        updates: Vec<JobUpdate>,
    ) -> Result<Vec<Option<Arc<Job>>>, DriverError> {
        let write = self.gateway.run_sliced_command(
            updates,
            |_| 1,
            |batch, updates| {
                // All reads precede the updates, so that no update of the slice is applied if a read fails.
                let mut current_jobs = Vec::with_capacity(updates.len());
                for update in &updates {
                    match batch.get_job(update.job_id) {
                        Ok(job) => current_jobs.push(Some(job)),
                        Err(Error::NotFound { .. }) => current_jobs.push(None),
                        Err(error) => return Err(error),
                    }
                }

                let mut updated_jobs = Vec::with_capacity(updates.len());
                for (update, job) in updates.into_iter().zip(current_jobs) {
                    updated_jobs.push(batch.scheduler.apply_driver_update(update, job));
                }
                Ok(updated_jobs)
            },
        );

        Ok(write.await?)
    }

    async fn report_cluster(&self, mut report: ClusterReport) -> Result<(), DriverError> {
        let queues = self.gateway.get_snapshot().state.queues.clone();
        report.round_user_master_limits(queues.config().minimum_allocation());

        let cluster_id = self.cluster_id.clone();
        let kind = self.kind;

        self.gateway
            .run_command(move |batch| batch.scheduler.report_cluster(&cluster_id, kind, report))
            .await?;
        Ok(())
    }

    async fn report_poll_failure(&self, error: &DriverError) -> Result<(), DriverError> {
        let cluster_id = self.cluster_id.clone();
        let reason = error.to_string();

        let write = self.gateway.run_command(move |batch| {
            batch.scheduler.record_poll_failure(&cluster_id, &reason);
            Ok(())
        });
        write.await?;
        Ok(())
    }

    fn list_unresolved_jobs(&self) -> Vec<JobId> {
        let snapshot = self.gateway.get_snapshot();
        // Copied, so that the writer does not wait for the lock during routing.
        let jobs: Vec<_> = self
            .cache
            .unresolved_jobs
            .lock()
            .values()
            .cloned()
            .collect();

        jobs.iter()
            .filter(|job| job.get_retry_time_ms().is_none())
            .filter(|job| is_candidate(&snapshot.state, job, &self.cluster_id))
            .map(|job| job.id())
            .collect()
    }

    async fn wait_for_unresolved_job(&self) {
        self.cache.unresolved_job_changed.notified().await;
    }

    async fn resolve_job_resources(
        &self,
        job_id: JobId,
        scheduling_info: Result<&str, &DriverError>,
    ) -> Result<(), DriverError> {
        let cluster_id = self.cluster_id.clone();
        let scheduling_info = scheduling_info
            .map(str::to_owned)
            .map_err(DriverError::format_with_diagnostics);

        let write = self.gateway.run_command(move |batch| {
            let mut submission = batch.get_submission(job_id)?;
            let resolved =
                scheduling_info.map(|json| apply_scheduling_info(&submission.definition, &json));

            if let Some(definition) =
                batch
                    .scheduler
                    .resolve_job_resources(job_id, &cluster_id, resolved)
            {
                submission.definition = definition;
                batch.update_submission(job_id, &submission);
            }
            Ok(())
        });
        write.await?;
        Ok(())
    }
}
