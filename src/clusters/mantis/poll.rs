//! Polls a Mantis master for the status of dispatched jobs and for external usage.
//!
//! A list may omit any job, so a dispatched job is finished only once its own view shows that. A poll
//! makes a bounded number of requests, and defers further jobs to later polls.

use std::{collections::HashSet, sync::Arc};

use rand::seq::SliceRandom;
use url::Url;

use super::{
    client::MantisClient,
    external_jobs::ExternalJobs,
    job_view::MantisJobView,
    kill::KillSchedule,
    listing::{JobLister, Listing},
    lookup::{UnmatchedJobs, read_jobs},
    lost_jobs::LostJobScan,
    status::{is_view_of, to_job_update},
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, DriverResult, ErrorKind, RuntimeHandle},
    job::{Job, JobUpdate},
    pb::JobState,
    resources::Resources,
    scheduler::ClusterReport,
};

const MAX_EXTERNAL_READS_PER_POLL: usize = 64;

#[derive(Default)]
pub struct PollState {
    /// The number of successful lists.
    poll_count: usize,
    lister: JobLister,
    external_jobs: ExternalJobs,
    kill_schedule: KillSchedule,
    lost_job_scan: LostJobScan,
}

/// Tracks the gateway's jobs even if the external usage is unknown. It then fails without a report, so
/// that the cluster's usage is not underreported.
pub async fn poll_cluster(
    runtime: &RuntimeHandle,
    client: &MantisClient,
    capacity: &Resources,
    state: &mut PollState,
) -> DriverResult<()> {
    let mut listing = state.lister.list_unfinished_jobs(client).await?;
    state.poll_count += 1;

    // Read after the list, so that each of the gateway's jobs in the list is marked as dispatched.
    let active_jobs = runtime.context.list_jobs();
    let unread_ids =
        read_omitted_jobs(client, &active_jobs, &mut state.external_jobs, &mut listing).await;

    let master_url = &listing.master_url;
    let mut unmatched_jobs = UnmatchedJobs::new(&active_jobs, master_url);
    let mut updates = unmatched_jobs.match_views(&mut listing.views);
    for view in &listing.views {
        updates
            .extend(process_other_view(runtime, &mut state.external_jobs, view, master_url).await?);
    }
    store_updates(runtime, updates).await?;

    let report_result = match state.external_jobs.aggregate_usage(&unread_ids) {
        Some(external_usage) if listing.is_complete => {
            let report = ClusterReport {
                capacity: [(String::new(), capacity.clone())].into(),
                external_usage,
                ..ClusterReport::default()
            };
            runtime.context.report_cluster(report).await
        }
        _ => Err(DriverError::new(
            ErrorKind::Indeterminate,
            "the master is overloaded and omits jobs from its list, so the external usage is unknown",
        )),
    };

    let poll_count = state.poll_count;
    let (lookup_updates, mut updates) = tokio::join!(
        unmatched_jobs.look_up_jobs(client, &listing.live_ids, poll_count),
        state
            .kill_schedule
            .kill_stopping_jobs(runtime, client, poll_count),
    );
    updates.extend(lookup_updates);
    store_updates(runtime, updates).await?;

    let scan = &mut state.lost_job_scan;
    let updates = scan
        .look_up_next_page(runtime, client, master_url, poll_count)
        .await?;
    store_updates(runtime, updates).await?;
    report_result
}

/// Adds to `listing` the views of the live jobs that the gateway has no record of, and of the external jobs
/// that may have finished. Returns the ids of the unknown jobs that it has not read.
async fn read_omitted_jobs(
    client: &MantisClient,
    active_jobs: &[Arc<Job>],
    external_jobs: &mut ExternalJobs,
    listing: &mut Listing,
) -> HashSet<String> {
    let mut unread_ids = listing.live_ids.clone();
    unread_ids.retain(|mantis_id| !external_jobs.contains_job(mantis_id));
    for view in &listing.views {
        unread_ids.remove(view.mantis_id());
    }
    for assignment in active_jobs.iter().filter_map(|job| job.assignment.as_ref()) {
        unread_ids.remove(&assignment.external_id);
    }

    // A random selection is likely to include a job of each large job cluster, and starves no job.
    let mut selected_ids = external_jobs.remove_finished_jobs(&listing.live_ids);
    selected_ids.extend(unread_ids.iter().cloned());
    selected_ids.shuffle(&mut rand::rng());
    selected_ids.truncate(MAX_EXTERNAL_READS_PER_POLL);

    for (mantis_id, view) in read_jobs(client, selected_ids).await {
        unread_ids.remove(&mantis_id);
        match view {
            Some(view) => listing.views.push(view),
            None => external_jobs.remove_job(&mantis_id),
        }
    }
    unread_ids
}

/// Processes a view that matches no job that uses quota. Returns an update if it shows a lost job.
async fn process_other_view(
    runtime: &RuntimeHandle,
    external_jobs: &mut ExternalJobs,
    view: &MantisJobView,
    master_url: &Url,
) -> DriverResult<Option<JobUpdate>> {
    if view.is_finished() {
        external_jobs.remove_job(view.mantis_id());
        return Ok(None);
    }
    let Some(job) = find_inactive_owner(runtime, external_jobs, view).await? else {
        external_jobs.record_job(view);
        return Ok(None);
    };

    // In any other final state, the list is only stale: a master caches its responses.
    let assigned = AssignedJob::from_job(&job).filter(|_| job.state() == JobState::Lost);
    Ok(assigned.map(|assigned| to_job_update(view, assigned, master_url)))
}

/// Returns the stored job that `view` describes, if any.
async fn find_inactive_owner(
    runtime: &RuntimeHandle,
    external_jobs: &ExternalJobs,
    view: &MantisJobView,
) -> DriverResult<Option<Job>> {
    let Some(job_id) = view.find_tagged_job_id() else {
        return Ok(None);
    };
    if external_jobs.contains_job(view.mantis_id()) {
        return Ok(None);
    }
    let Some(job) = runtime.context.find_stored_job(job_id).await? else {
        return Ok(None);
    };

    let is_owner = AssignedJob::from_job(&job).is_some_and(|assigned| {
        assigned.assignment.cluster == runtime.cluster_id
            && is_view_of(view, assigned)
            && (job.state() == JobState::Lost || !assigned.assignment.external_id.is_empty())
    });
    Ok(is_owner.then_some(job))
}

async fn store_updates(runtime: &RuntimeHandle, updates: Vec<JobUpdate>) -> DriverResult<()> {
    if !updates.is_empty() {
        runtime.context.update_jobs(updates).await?;
    }
    Ok(())
}
