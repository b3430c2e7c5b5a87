//! A driver's interface to the gateway.

use std::sync::Arc;

use async_trait::async_trait;

use super::error::{DriverError, DriverResult};
use crate::{
    job::{Job, JobId, JobUpdate},
    pb,
    scheduler::ClusterReport,
};

pub struct SubmittedDefinition {
    pub definition: pb::JobDefinition,
    /// The trace context of the call that submitted the job; empty if it had none.
    pub traceparent: String,
}

/// The gateway's operations for the driver of one cluster. Reads return only committed state, which
/// includes every write that has returned. Every error has the kind `ErrorKind::Store`.
#[async_trait]
pub trait DriverContext: Send + Sync {
    /// Returns the jobs that use quota on this cluster, in ascending order of id.
    fn list_jobs(&self) -> Vec<Arc<Job>>;

    /// Returns the job if `list_jobs` would.
    fn find_active_job(&self, job_id: JobId) -> Option<Arc<Job>>;

    /// Waits until the result of `list_jobs` has changed since the previous call returned.
    async fn wait_for_change(&self);

    /// Reads any retained job from the store, such as a lost job whose tag the cluster lists.
    async fn find_stored_job(&self, job_id: JobId) -> DriverResult<Option<Job>>;

    /// Reads up to `max_jobs` of this cluster's lost jobs with ids below `before_id`, newest first. Also
    /// returns the `before_id` of the next page, if there may be one.
    async fn list_lost_jobs(
        &self,
        before_id: Option<JobId>,
        max_jobs: usize,
    ) -> DriverResult<(Vec<Job>, Option<JobId>)>;

    async fn get_definition(&self, job_id: JobId) -> DriverResult<SubmittedDefinition>;

    /// Returns the `SubmitApplicationRequest` of a job that a Hadoop client submitted. It contains credentials.
    /// `None` means that the job must not be sent: it has started or finished, or the settings of this
    /// cluster have changed since its assignment, and no longer admit it.
    async fn find_application_request(&self, job: &Job) -> DriverResult<Option<Vec<u8>>>;

    /// Stores `updates` in one commit. Returns each updated job, or `None` where the scheduler
    /// ignored the update. After an error, it is unknown whether the updates were stored.
    async fn update_jobs(&self, updates: Vec<JobUpdate>) -> DriverResult<Vec<Option<Arc<Job>>>>;

    /// Stores `report`, which is also the cluster's heartbeat.
    async fn report_cluster(&self, report: ClusterReport) -> DriverResult<()>;

    /// Stores the message of `error` as the reason why the cluster is unreachable.
    async fn report_poll_failure(&self, error: &DriverError) -> DriverResult<()>;

    /// Returns the pending jobs with unresolved resources for which this cluster is a candidate.
    fn list_unresolved_jobs(&self) -> Vec<JobId>;

    /// Waits until a job with unresolved resources has changed since the previous call returned.
    async fn wait_for_unresolved_job(&self);

    /// Stores the `schedulingInfo` JSON that this cluster has for an unresolved job, or the
    /// cluster's rejection as the job's diagnostics.
    ///
    /// The resources are validated like those of a submission, and `get_definition` then returns them.
    async fn resolve_job_resources(
        &self,
        job_id: JobId,
        scheduling_info: Result<&str, &DriverError>,
    ) -> DriverResult<()>;
}

/// Returns a span in the trace of the job's submission, or a disabled span if `traceparent` is
/// empty. The span ends when it is dropped.
pub fn create_dispatch_span(job: &Job, traceparent: &str) -> tracing::Span {
    if traceparent.is_empty() {
        return tracing::Span::none();
    }
    tracing::info_span!("hand_over", job = %job.id(), cluster = job.cluster(), traceparent)
}
