//! Dispatches a job to a Mantis master at most once.
//!
//! A master deduplicates submissions by their unique tag only until the job finishes, so a repeated
//! submission could run the job again. Therefore:
//!
//! 1. `StatusChange::Dispatching` is committed before the request. The scheduler accepts it once
//!    for each assignment, and the request is sent only by the task whose update was accepted.
//! 2. The job is requeued or rejected only if that one request certainly did not start it.
//! 3. After any other outcome, including a crash, polls search for the job and nothing resends it.
//!
//! Only this file declares that a job did not run, and dispatches are serial, so that declaration
//! is never made while a submission is in flight.

use tracing::warn;

use super::{client::MantisClient, status::to_job_update};
use crate::{
    clusters::runtime::{
        AssignedJob, DriverError, DriverResult, ErrorKind, RuntimeHandle, create_dispatch_span,
    },
    job::{JobUpdate, StatusChange, build_mantis_body},
};

/// At-most-once dispatch depends on this value. Also, a job cluster loses the tag of one of two jobs
/// that it receives in the same millisecond.
pub const MAX_CONCURRENT_DISPATCHES: usize = 1;

/// Submits a job that has certainly not been sent, and stores the outcome.
pub async fn dispatch_job(
    runtime: &RuntimeHandle,
    client: &MantisClient,
    assigned: AssignedJob<'_>,
) -> DriverResult<()> {
    let job_id = assigned.job.id();
    let submitted = runtime.context.get_definition(job_id).await?;
    let _span = create_dispatch_span(assigned.job, &submitted.traceparent);

    let attempt_number = assigned.job.get_attempt_number();
    let body = match build_mantis_body(&submitted.definition, job_id, attempt_number) {
        Ok(body) => body,
        Err(cause) => {
            let error = DriverError::new(
                ErrorKind::Rejected,
                "the job's Mantis JSON cannot be parsed",
            )
            .with_diagnostics(&cause.to_string());
            runtime
                .update_job(error.to_rejected_update(assigned))
                .await?;
            return Ok(());
        }
    };

    // A submission to an unresponsive master can never be repeated, so a read detects that first.
    if let Err(error) = client.check_ready().await {
        return requeue_undispatched_jobs(runtime, assigned, &error).await;
    }

    let intent = assigned.build_update(StatusChange::Dispatching);
    let Some(job) = runtime.update_job(intent).await? else {
        return Ok(());
    };
    let assigned = AssignedJob {
        job: &job,
        ..assigned
    };

    let update = match client
        .submit_job(body, &job.user, &submitted.traceparent)
        .await
    {
        // The next poll reports whether the job has started or finished, since it also has any stop request.
        Ok(accepted) => JobUpdate {
            status: StatusChange::Submitted,
            ..to_job_update(&accepted.view, assigned, &accepted.master_url)
        },
        Err(error) => match error.kind() {
            ErrorKind::NotSent | ErrorKind::Unauthorized => {
                return requeue_undispatched_jobs(runtime, assigned, &error).await;
            }
            ErrorKind::Rejected => error.to_rejected_update(assigned),
            ErrorKind::Indeterminate | ErrorKind::Store => {
                warn!(cluster = runtime.cluster_id, job = %job_id, %error, "the outcome of a submission is unknown");
                error
                    .with_context(
                        "it is unknown whether Mantis accepted the job, so polls search for it",
                    )
                    .to_message_update(assigned)
            }
        },
    };

    runtime.dispatch_backoff.reset();
    runtime.update_job(update).await?;
    Ok(())
}

/// Requeues `failed`, which the master certainly did not start, and all undispatched jobs in one
/// commit. Then suspends dispatches.
async fn requeue_undispatched_jobs(
    runtime: &RuntimeHandle,
    failed: AssignedJob<'_>,
    error: &DriverError,
) -> DriverResult<()> {
    let mut updates = vec![error.to_requeued_update(failed)];
    for job in runtime.context.list_jobs() {
        if job.id() != failed.job.id()
            && !job.may_have_started()
            && let Some(other) = AssignedJob::from_job(&job)
        {
            // The diagnostics may quote the request, which the owners of other jobs must not read.
            updates.push(other.build_update(StatusChange::Requeued(error.to_string())));
        }
    }
    let store_result = runtime.context.update_jobs(updates).await;

    warn!(cluster = runtime.cluster_id, %error, "cannot dispatch jobs");
    runtime.dispatch_backoff.start_delay();
    runtime.dispatch_backoff.extend_delay(error.retry_delay());
    store_result?;
    Ok(())
}
