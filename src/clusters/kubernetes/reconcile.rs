//! Makes the requests that start, stop or finish a dispatched job. `observation` chooses them.

use std::{sync::Arc, time::Instant};

use http::StatusCode;

use super::{
    client::ApiError,
    cluster::KubernetesCluster,
    driver_state::DriverState,
    job_api,
    job_view::JobView,
    observation::{Action, Observation},
    outcome::find_decisive_pod,
    pod_status::find_termination,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, DriverResult, ErrorKind},
    job::{Job, JobId, JobUpdate, OutputTail, StatusChange},
    pb::{EndReason, JobState},
};

/// Sufficient to record a stop cause, stop the Job, resume it and report. A later task runs any further action.
const MAX_ACTIONS_PER_TASK: usize = 4;

/// Enqueues a reconcile task for a finished Job, so that its quota is released before the next poll. If
/// the pod watch lags, or the job has a task in progress, that poll finishes the job instead.
pub fn enqueue_finished_job(cluster: &KubernetesCluster, job_id: JobId) {
    let runtime = &cluster.runtime;
    if let Some(job) = runtime.context.find_active_job(job_id)
        && AssignedJob::from_job(&job).is_some_and(|assigned| assigned.assignment.dispatched)
        && !job.requirements.launch().is_submitter()
        && cluster.inventory.check_synchronized().is_ok()
    {
        runtime.work_queue.enqueue_job(&job, Instant::now());
    }
}

pub async fn reconcile_dispatched_job(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
) -> DriverResult<()> {
    let Some(state) = DriverState::from_assignment(assigned.assignment) else {
        return Ok(());
    };
    let view = match cluster.find_usable_view(&state) {
        Some(view) => Some(JobView::clone(&view)),
        None => read_job(cluster, &state).await?,
    };

    // The job in a task may be older than a commit of the previous task.
    match cluster.runtime.context.find_active_job(assigned.job.id()) {
        Some(job)
            if job.assignment.as_ref().map(|current| current.id)
                == Some(assigned.assignment.id) =>
        {
            advance_job(cluster, job, view).await
        }
        _ => Ok(()),
    }
}

/// Runs actions until the job must wait for the cluster. `view` is `None` if its Job no longer exists.
pub async fn advance_job(
    cluster: &KubernetesCluster,
    mut job: Arc<Job>,
    mut view: Option<JobView>,
) -> DriverResult<()> {
    let runtime = &cluster.runtime;

    for _ in 0..MAX_ACTIONS_PER_TASK {
        let Some(assigned) = AssignedJob::from_job(&job) else {
            break;
        };
        let Some(state) = DriverState::from_assignment(assigned.assignment) else {
            break;
        };
        let observation = cluster.observe_job(assigned, &state, view.as_ref());
        let action = cluster.with_timers(assigned, |timers| {
            observation.choose_action(timers, Instant::now())
        });

        match action {
            Action::Start => match start_job(cluster, assigned, &state).await {
                Err(error) => return report_error(cluster, assigned, error).await,
                Ok(StartResult::Observed(current_view)) => view = current_view,
                Ok(StartResult::Discarded(error)) => {
                    runtime
                        .update_job(error.to_rejected_update(assigned))
                        .await?;
                    break;
                }
            },
            Action::RecordStopCause(update) => match runtime.update_job(update).await? {
                Some(updated_job) => job = updated_job,
                None => break,
            },
            Action::Stop(last_view) => match stop_job(cluster, &observation, last_view).await {
                Ok(current_view) => view = current_view,
                Err(error) if assigned.assignment.stop_request.is_some() => {
                    return report_error(cluster, assigned, error).await;
                }
                // The job's message has the cause of the stop, which its outcome repeats.
                Err(error) => return Err(error),
            },
            Action::DeletePods => return delete_pods(cluster, &observation).await,
            Action::Finish(update) => return finish_job(cluster, &observation, update).await,
            Action::Report(update) => {
                runtime.update_job(update).await?;
                break;
            }
        }
    }
    Ok(())
}

/// Stores `error` in the job, and returns it so that the task is retried.
async fn report_error(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
    error: DriverError,
) -> DriverResult<()> {
    let update = error.to_message_update(assigned);
    cluster.runtime.update_job(update).await?;
    Err(error)
}

#[allow(clippy::large_enum_variant, reason = "it is only ever a return value")]
enum StartResult {
    /// The Job's current state; `None` if it no longer exists.
    Observed(Option<JobView>),
    /// The cluster rejected the start, and the Job was deleted without having started.
    Discarded(DriverError),
}

async fn start_job(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
    state: &DriverState,
) -> DriverResult<StartResult> {
    let error = match job_api::start_job(&cluster.client, state).await {
        Ok(view) => return Ok(StartResult::Observed(Some(view))),
        // An API server that has just started returns 403 until it has loaded its roles.
        Err(failure)
            if failure.status_code == Some(StatusCode::FORBIDDEN)
                && cluster.is_within_start_timeout(assigned) =>
        {
            return Err(failure.error);
        }
        Err(failure) => get_rejection(cluster, failure)?,
    };

    // A failed test of the patch has the same status as a rejection by an admission rule.
    match read_job(cluster, state).await? {
        Some(view) if view.has_never_started() => {
            job_api::delete_unchanged_job(&cluster.client, &view).await?;
            let error = error.with_context("cannot start its Job");
            Ok(StartResult::Discarded(error))
        }
        view => Ok(StartResult::Observed(view)),
    }
}

/// Returns the Job's state after the stop; `None` if it no longer exists.
async fn stop_job(
    cluster: &KubernetesCluster,
    observation: &Observation<'_>,
    view: &JobView,
) -> DriverResult<Option<JobView>> {
    store_current_output(cluster, observation).await?;

    let error = match job_api::stop_job(&cluster.client, view).await {
        Ok(view) => return Ok(Some(view)),
        Err(failure) => get_rejection(cluster, failure)?,
    };
    if read_job(cluster, observation.state).await?.is_none() {
        return Ok(None);
    }
    Err(error.with_context("cannot stop its Job"))
}

/// Returns `Ok` if the API server rejected a patch, and `Err` if the patch should be retried.
fn get_rejection(cluster: &KubernetesCluster, failure: ApiError) -> DriverResult<DriverError> {
    let is_rejection = failure.error.kind() == ErrorKind::Rejected
        && failure.status_code != Some(StatusCode::CONFLICT)
        && (failure.status_code != Some(StatusCode::NOT_FOUND) || failure.is_object_missing);
    if is_rejection {
        return Ok(failure.error);
    }

    let dispatch_backoff = &cluster.runtime.dispatch_backoff;
    dispatch_backoff.extend_delay(failure.error.retry_delay());
    Err(failure.error)
}

async fn read_job(
    cluster: &KubernetesCluster,
    state: &DriverState,
) -> DriverResult<Option<JobView>> {
    let view = job_api::find_job(&cluster.client, &state.namespace, &state.name).await?;
    Ok(view.filter(|view| view.uid == state.uid))
}

async fn delete_pods(
    cluster: &KubernetesCluster,
    observation: &Observation<'_>,
) -> DriverResult<()> {
    store_current_output(cluster, observation).await?;

    for pod in &observation.pods {
        if pod.is_live() && !pod.is_terminating {
            let path = format!("/api/v1/namespaces/{}/pods/{}", pod.namespace, pod.name);
            cluster.client.delete_object(&path, &pod.uid).await?;
        }
    }
    Ok(())
}

/// A stop deletes the pods and their logs.
async fn store_current_output(
    cluster: &KubernetesCluster,
    observation: &Observation<'_>,
) -> DriverResult<()> {
    if let Some(output) = read_output(cluster, observation).await {
        let update = JobUpdate {
            output: Some(output),
            ..observation.assigned.build_update(StatusChange::Unchanged)
        };
        cluster.runtime.update_job(update).await?;
    }
    Ok(())
}

async fn read_output(
    cluster: &KubernetesCluster,
    observation: &Observation<'_>,
) -> Option<OutputTail> {
    let pod = find_decisive_pod(&observation.pods)?;
    cluster.log_reader.read_output(&cluster.client, pod).await
}

async fn finish_job(
    cluster: &KubernetesCluster,
    observation: &Observation<'_>,
    mut update: JobUpdate,
) -> DriverResult<()> {
    let assigned = observation.assigned;
    let mut updates = Vec::new();

    if let StatusChange::Finished(outcome) = &update.status {
        // While the watch is down, an undelivered pod may be live.
        cluster.inventory.check_synchronized()?;

        // A short job can start and finish between two polls.
        let has_exited = observation
            .pods
            .iter()
            .any(|pod| find_termination(pod).is_some());
        let has_run = has_exited && outcome.end_reason() != EndReason::StartFailed;
        if has_run && assigned.job.state() != JobState::Running {
            updates.push(assigned.build_update(StatusChange::Running));
        }
        update.output = read_output(cluster, observation).await;
    }

    updates.push(update);
    cluster.runtime.context.update_jobs(updates).await?;
    Ok(())
}
