//! Dispatches a job to YARN so that it runs at most once.
//!
//! A ResourceManager ignores a submission whose application id it already has. The id is therefore
//! committed before the first request, and `reconcile` resends the job only with that id. Two
//! hazards remain:
//!
//! - A request can be delayed. Before a job that may have been sent is finished or requeued, a
//!   *fencing application* occupies its id, so that a delayed request starts nothing (`fencing`).
//! - The ResourceManager evicts finished applications, so an unknown id may have run. It evicts
//!   them in the order in which they finished or, after a restart, in the order of their ids. Each
//!   dispatch therefore commits a *retention sentinel*: an application with a lower id that has
//!   already finished. While the sentinel exists, the job cannot have been evicted (`sentinel`).
//!
//! A job that a Hadoop client submitted has a *fixed id*: its client's, on every cluster. Once
//! another application has that id on a cluster, the cluster counts as having rejected the job.

use prost::Message;

use super::{
    cluster::YarnCluster,
    driver_state::YarnDriverState,
    fencing::{FenceOutcome, fence_application_id},
    rest::build_tracking_url,
    sentinel::SentinelCreation,
    transport::JobSubmission,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, DriverResult, ErrorKind},
    hadoop::ApplicationId,
    job::{Job, JobUpdate, StatusChange},
};

/// The margin by which the timestamp of a new sentinel precedes a fixed id, so that it is also valid for jobs
/// whose clients started at about the same time.
const SENTINEL_MARGIN_MS: i64 = 60_000;

/// Commits an application id for a job that has none, and sends the job for the first time.
pub async fn dispatch_job(cluster: &YarnCluster, assigned: AssignedJob<'_>) -> DriverResult<()> {
    let runtime = &cluster.runtime;
    let job = assigned.job;
    let manager_url = cluster.pool.get_active_url()?;

    let fixed_id = parse_fixed_id(job)?;
    let sentinel_id = cluster
        .sentinel
        .get_or_create_id(fixed_id, create_sentinel(cluster, job, fixed_id))
        .await?;
    let application_id = fixed_id
        .unwrap_or_else(|| cluster.id_generator.generate_id_after(&sentinel_id))
        .to_string();
    let submission = match JobSubmission::from_job(cluster, job, &application_id).await {
        Ok(submission) => submission,
        Err(error) if error.kind() == ErrorKind::Rejected => {
            runtime
                .update_job(error.to_rejected_update(assigned))
                .await?;
            return Ok(());
        }
        Err(error) => return Err(error),
    };

    let driver_state = YarnDriverState {
        sentinel_id,
        send_count: 1,
        is_shell_command: submission.is_shell_command,
        output_key: submission.output_key.clone(),
        ..YarnDriverState::default()
    };
    let intent = JobUpdate {
        driver_state: Some(driver_state.encode_to_vec()),
        tracking_url: build_tracking_url(&manager_url, &application_id),
        external_id: application_id,
        ..assigned.build_update(StatusChange::Dispatching)
    };
    if runtime.update_job(intent).await?.is_none() {
        return Ok(());
    }

    let Err(error) = submission.send_request(cluster, None).await else {
        runtime.dispatch_backoff.reset();
        return Ok(());
    };

    // No other request has had this id, so a definite failure of this one is final.
    let update = match error.kind() {
        ErrorKind::Unauthorized => {
            cluster.dispatch_probe.record_rejection(runtime, &error);
            error.to_requeued_update(assigned)
        }
        ErrorKind::NotSent => error.to_requeued_update(assigned),
        ErrorKind::Rejected => error.to_rejected_update(assigned),
        ErrorKind::Indeterminate | ErrorKind::Store => {
            cluster.report_submission_retry(assigned, &error).await?;
            return Err(error);
        }
    };
    runtime.update_job(update).await?;
    Ok(())
}

fn parse_fixed_id(job: &Job) -> DriverResult<Option<ApplicationId>> {
    let result = job.application.as_ref().map(|record| record.id.parse());
    result
        .transpose()
        .map_err(|message: String| DriverError::new(ErrorKind::Store, message))
}

/// Creates a fencing application as the sentinel of `job`, for which no finished application qualifies.
async fn create_sentinel(
    cluster: &YarnCluster,
    job: &Job,
    fixed_id: Option<ApplicationId>,
) -> DriverResult<SentinelCreation> {
    let generator = &cluster.id_generator;
    let sentinel_id = match fixed_id {
        Some(id) => {
            generator.generate_id_at(id.cluster_timestamp.saturating_sub(SENTINEL_MARGIN_MS))
        }
        None => generator.generate_id_after(""),
    };
    let mut connection = cluster.pool.acquire_connection().await?;

    let outcome =
        fence_application_id(cluster, &mut connection, &sentinel_id.to_string(), job).await?;
    Ok(match outcome {
        FenceOutcome::Occupied => SentinelCreation::Created(sentinel_id),
        FenceOutcome::Rejected(error) if error.kind() == ErrorKind::Unauthorized => {
            SentinelCreation::Unauthorized
        }
        FenceOutcome::Rejected(_) => SentinelCreation::Rejected,
    })
}
