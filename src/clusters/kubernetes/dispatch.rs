//! Dispatches a job at most once.
//!
//! A repeated create would run a job again once its first Job is deleted. Therefore:
//!
//! 1. The Job is created suspended. It cannot run, so the request may be repeated, and the job may
//!    be cancelled or assigned to another cluster regardless of the request's outcome.
//! 2. The Job's UID is committed with `StatusChange::Dispatching`, which the scheduler accepts once
//!    for each assignment.
//! 3. Only the Job with that UID is started, by a patch that applies only to its first generation.
//!
//! `cleanup` deletes the suspended Jobs that are never started.

use http::StatusCode;
use prost::Message;
use tracing::warn;

use super::{
    client::{ApiClient, ApiError},
    cluster::KubernetesCluster,
    driver_state::{DriverState, StopCause},
    job_api,
    job_view::JobView,
    kueue::format_kueue_rejection,
    manifest::{JobManifest, get_instance_count},
    reconcile::advance_job,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, DriverResult, ErrorKind, create_dispatch_span},
    job::{JobUpdate, StatusChange},
    pb,
};

/// Creates and starts the Job of an assignment that is not dispatched. Does nothing while the
/// backlog is full.
pub async fn dispatch_job(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
) -> DriverResult<()> {
    let runtime = &cluster.runtime;
    let job_id = assigned.job.id();
    let submitted = runtime.context.get_definition(job_id).await?;
    if !cluster.backlog.try_add_job(job_id) {
        return Ok(());
    }
    let _span = create_dispatch_span(assigned.job, &submitted.traceparent);

    let view = match create_suspended_job(cluster, assigned, &submitted.definition).await {
        Ok(view) => view,
        Err(failure) => {
            cluster.backlog.remove_job(job_id);
            return handle_create_failure(cluster, assigned, failure).await;
        }
    };
    runtime.dispatch_backoff.reset();

    let mut state = DriverState::new(&view, get_instance_count(&submitted.definition));
    if view.has_kueue_label {
        state.set_stop_cause(StopCause::ManagedByKueue);
    }
    let intent = JobUpdate {
        driver_state: Some(state.encode_to_vec()),
        external_id: state.format_external_id(),
        ..assigned.build_update(StatusChange::Dispatching)
    };
    match runtime.update_job(intent).await? {
        Some(job) => advance_job(cluster, job, Some(view)).await,
        None => Ok(()),
    }
}

async fn create_suspended_job(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
    definition: &pb::JobDefinition,
) -> Result<JobView, ApiError> {
    let client = &cluster.client;
    let manifest = cluster
        .manifest_builder
        .build_manifest(assigned, definition)?;
    let namespace = &manifest.namespace;
    if cluster.kueue_detector.is_managed(client, namespace).await {
        let message = format_kueue_rejection(namespace);
        return Err(DriverError::new(ErrorKind::Rejected, message).into());
    }

    let failure = match job_api::create_job(client, namespace, &manifest.json).await {
        Ok(view) => return Ok(view),
        Err(failure) => failure,
    };
    // Admission precedes the check of the name, so a quota that the Job itself exhausts causes a 403.
    let may_exist = matches!(
        failure.status_code,
        Some(StatusCode::CONFLICT | StatusCode::FORBIDDEN)
    );
    if may_exist && let Ok(Some(view)) = job_api::find_job(client, namespace, &manifest.name).await
    {
        return reuse_or_replace_job(client, assigned, &manifest, view).await;
    }
    Err(failure)
}

/// Handles an `existing` Job that has the name in `manifest`.
async fn reuse_or_replace_job(
    client: &ApiClient,
    assigned: AssignedJob<'_>,
    manifest: &JobManifest,
    existing: JobView,
) -> Result<JobView, ApiError> {
    if existing.is_created_for(assigned) && !existing.is_terminating {
        return Ok(existing);
    }

    // An attempt is assigned again only if it never ran, but a restored store may have no record of its run.
    let has_failed = existing.is_finished() && !existing.has_succeeded();
    let is_replaceable = existing.job_id == Some(assigned.job.id())
        && (existing.has_never_started() || (has_failed && existing.is_stopped));
    if !is_replaceable {
        let message = format!("another Job has the name {}", manifest.name);
        return Err(DriverError::new(ErrorKind::Rejected, message).into());
    }

    match job_api::delete_unchanged_job(client, &existing).await {
        Err(failure) if !failure.is_object_missing => Err(failure),
        _ => job_api::create_job(client, &manifest.namespace, &manifest.json).await,
    }
}

/// Nothing can run after a failed create, so the job may be requeued or rejected.
async fn handle_create_failure(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
    failure: ApiError,
) -> DriverResult<()> {
    let runtime = &cluster.runtime;
    let error = failure.error.with_context("cannot create its Job");
    let is_rejected = error.kind() == ErrorKind::Rejected;
    if !is_rejected {
        if runtime.dispatch_backoff.start_delay() {
            warn!(cluster = runtime.cluster_id, %error, "cannot dispatch jobs");
        }
        runtime.dispatch_backoff.extend_delay(error.retry_delay());
    }

    // A quota, a role, a namespace or the load can change, unlike the validity of the Job.
    let is_temporary = matches!(
        failure.status_code,
        Some(
            StatusCode::FORBIDDEN
                | StatusCode::NOT_FOUND
                | StatusCode::CONFLICT
                | StatusCode::TOO_MANY_REQUESTS
        )
    );
    if is_temporary && cluster.is_within_start_timeout(assigned) {
        runtime
            .update_job(error.to_message_update(assigned))
            .await?;
        return Err(error);
    }

    let update = if is_rejected {
        error.to_rejected_update(assigned)
    } else {
        error.to_requeued_update(assigned)
    };
    runtime.update_job(update).await?;
    Ok(())
}
