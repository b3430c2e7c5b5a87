//! Handles the Jobs that no active assignment refers to.
//!
//! It deletes a Job that was never started, sets the TTL of a finished one, and reports one that belongs
//! to a lost or restored job. Each decision is based on the stored job, so that a replaced leader
//! cannot delete the Job of a new assignment. A Job whose job is not in the store may be another
//! gateway's, and is left unchanged.

use std::{collections::HashMap, sync::Arc, time::Instant};

use futures_util::{StreamExt, stream};
use prost::Message;
use tokio::time::sleep;

use super::{
    cluster::KubernetesCluster, driver_state::DriverState, job_api, job_view::JobView,
    manifest::get_instance_count,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverResult},
    job::{Job, JobUpdate, StatusChange},
    pb::JobState,
};

const MAX_CONCURRENT_CHECKS: usize = 8;
/// The interval at which a Job that remains is checked again.
const POLLS_PER_CHECK: u32 = 10;

/// Never returns.
pub async fn run_cleanup_loop(cluster: &KubernetesCluster) {
    let poll_interval = cluster.runtime.poll_interval;
    let mut check_times: HashMap<String, Instant> = HashMap::new();

    loop {
        sleep(poll_interval).await;
        check_times.retain(|_, checked_at| checked_at.elapsed() / POLLS_PER_CHECK < poll_interval);

        let mut views = cluster.job_cache.list_existing_jobs();
        views.retain(|view| !check_times.contains_key(&view.uid) && needs_check(cluster, view));
        let checks: Vec<_> = views.iter().map(|view| check_job(cluster, view)).collect();
        let results = stream::iter(checks).buffer_unordered(MAX_CONCURRENT_CHECKS);
        for error in results
            .collect::<Vec<_>>()
            .await
            .into_iter()
            .filter_map(Result::err)
        {
            let cluster = &cluster.runtime.cluster_id;
            tracing::debug!(cluster, %error, "cannot clean up a Job, and will retry");
        }

        let now = Instant::now();
        check_times.extend(views.iter().map(|view| (view.uid.clone(), now)));
    }
}

fn needs_check(cluster: &KubernetesCluster, view: &JobView) -> bool {
    let runtime = &cluster.runtime;
    let active_job = view
        .job_id
        .and_then(|job_id| runtime.context.find_active_job(job_id));

    let is_expiring = view.is_terminating || (view.is_finished() && view.has_ttl);
    view.cluster_id == runtime.cluster_id
        && !is_expiring
        && !active_job.is_some_and(|job| is_in_use(&job, view))
}

/// Whether the driver tracks the Job in `view`, or may be about to store its UID.
fn is_in_use(job: &Job, view: &JobView) -> bool {
    let Some(assigned) = AssignedJob::from_job(job).filter(|_| job.uses_quota()) else {
        return false;
    };
    match DriverState::from_assignment(assigned.assignment) {
        Some(state) => state.uid == view.uid,
        None => view.is_created_for(assigned) && !job.restore_hold,
    }
}

async fn check_job(cluster: &KubernetesCluster, view: &Arc<JobView>) -> DriverResult<()> {
    let Some(job_id) = view.job_id else {
        return Ok(());
    };
    let Some(job) = cluster.runtime.context.find_stored_job(job_id).await? else {
        return Ok(());
    };
    if is_in_use(&job, view) {
        return Ok(());
    }

    if view.has_never_started() {
        return Ok(job_api::delete_unchanged_job(&cluster.client, view).await?);
    }
    if let Some(assigned) = AssignedJob::from_job(&job)
        && needs_result(assigned, view)
        && view.is_created_for(assigned)
    {
        return resume_tracking(cluster, assigned, view).await;
    }
    // The Job is evidence for the operator, who must confirm that a restored job has not run.
    if view.is_finished() && !job.awaits_confirmation() {
        let ttl = cluster.settings.get_finished_job_ttl();
        job_api::set_job_ttl(&cluster.client, view, ttl).await?;
    }
    Ok(())
}

/// Whether the job is lost or restored, and the Job in `view` may have its result.
fn needs_result(AssignedJob { job, assignment }: AssignedJob, view: &JobView) -> bool {
    let is_loss_final = view.is_finished()
        && DriverState::from_assignment(assignment).is_some_and(|state| state.is_loss_final);
    (job.state() == JobState::Lost && !is_loss_final) || job.awaits_confirmation()
}

/// Makes a lost or restored job active, so that polls report its usage and its result.
async fn resume_tracking(
    cluster: &KubernetesCluster,
    assigned: AssignedJob<'_>,
    view: &JobView,
) -> DriverResult<()> {
    let job = assigned.job;
    let state = match DriverState::from_assignment(assigned.assignment) {
        Some(state) if state.uid == view.uid => state,
        _ => {
            let submitted = cluster.runtime.context.get_definition(job.id()).await?;
            DriverState::new(view, get_instance_count(&submitted.definition))
        }
    };

    // A pod on an unreachable node remains terminating, so it must not reactivate its lost job.
    let pods = cluster.list_pods(job.id(), &state);
    let has_active_pod = pods.iter().any(|pod| pod.is_live() && !pod.is_terminating);
    if job.state() == JobState::Lost && !view.is_finished() && !has_active_pod {
        return Ok(());
    }

    let update = JobUpdate {
        driver_state: Some(state.encode_to_vec()),
        external_id: state.format_external_id(),
        ..assigned.build_update(StatusChange::Submitted)
    };
    cluster.runtime.update_job(update).await?;
    Ok(())
}
