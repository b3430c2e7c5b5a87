//! Matches the master's job views to dispatched jobs, and looks up the jobs that a list omitted.

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    sync::Arc,
};

use url::Url;

use super::{
    batches::send_in_batches,
    client::MantisClient,
    job_view::MantisJobView,
    round_robin::take_round_robin,
    status::{is_view_of, to_job_update},
};
use crate::{
    clusters::runtime::{AssignedJob, DriverError},
    job::{Job, JobId, JobUpdate, StatusChange},
};

/// Keeps a search within the default URI limit of Akka HTTP, which is 2,048 bytes.
const MAX_SEARCHED_JOBS_PER_POLL: usize = 40;
/// The limit for jobs that are absent from the list of ids.
pub const MAX_READS_PER_POLL: usize = 32;
/// The limit for jobs that are in the list of ids, and may have been launched or resized.
const MAX_LIVE_READS_PER_POLL: usize = 8;

/// The jobs that the master may have, and for which the current poll has found no view yet.
pub struct UnmatchedJobs<'a> {
    jobs: BTreeMap<JobId, AssignedJob<'a>>,
    master_url: &'a Url,
}

impl<'a> UnmatchedJobs<'a> {
    pub fn new(active_jobs: &'a [Arc<Job>], master_url: &'a Url) -> Self {
        let mut jobs = BTreeMap::new();
        for job in active_jobs {
            if job.may_have_started()
                && let Some(assigned) = AssignedJob::from_job(job)
            {
                jobs.insert(job.id(), assigned);
            }
        }
        Self { jobs, master_url }
    }

    /// Removes each matching pair from `views` and from this set, and returns its update. If several
    /// views match a job, the oldest is used.
    pub fn match_views(&mut self, views: &mut Vec<MantisJobView>) -> Vec<JobUpdate> {
        let job_ids_by_mantis_id: HashMap<_, _> = self
            .jobs
            .values()
            .map(|assigned| (assigned.assignment.external_id.as_str(), assigned.job.id()))
            .collect();
        views.sort_by_key(MantisJobView::submitted_at);

        let mut updates = Vec::new();
        for view in std::mem::take(views) {
            let job_id = match job_ids_by_mantis_id.get(view.mantis_id()) {
                Some(job_id) => Some(*job_id),
                None => view.find_tagged_job_id(),
            };

            match job_id.and_then(|job_id| self.jobs.get(&job_id).copied()) {
                Some(assigned) if is_view_of(&view, assigned) => {
                    self.jobs.remove(&assigned.job.id());
                    updates.push(to_job_update(&view, assigned, self.master_url));
                }
                _ => views.push(view),
            }
        }
        updates
    }

    /// Searches by label, which also finds recently finished jobs, and then reads some of the
    /// remaining jobs by id. The jobs that are not in `live_ids` have priority: their submission's
    /// outcome is indeterminate, or they have probably finished.
    pub async fn look_up_jobs(
        mut self,
        client: &MantisClient,
        live_ids: &HashSet<String>,
        poll_count: usize,
    ) -> Vec<JobUpdate> {
        let mut updates = Vec::new();
        if self.jobs.is_empty() {
            return updates;
        }

        let job_ids = self.select_jobs_to_search(live_ids, poll_count);
        match client.search_jobs(&job_ids).await {
            Ok(mut list) => updates = self.match_views(&mut list.views),
            Err(error) => log_lookup_error(&error),
        }

        let results = read_jobs(client, self.select_jobs_to_read(live_ids, poll_count)).await;
        let mut views = results.into_iter().filter_map(|(_, view)| view).collect();
        updates.extend(self.match_views(&mut views));

        // A listed id shows that the job is not lost.
        for assigned in self.jobs.values() {
            if live_ids.contains(&assigned.assignment.external_id) {
                updates.push(assigned.build_update(StatusChange::Unchanged));
            }
        }
        updates
    }

    fn select_jobs_to_search(&self, live_ids: &HashSet<String>, poll_count: usize) -> Vec<JobId> {
        let mut without_mantis_id = Vec::new();
        let mut unlisted = Vec::new();
        let mut listed = Vec::new();
        for (job_id, assigned) in &self.jobs {
            match assigned.assignment.external_id.as_str() {
                "" => without_mantis_id.push(*job_id),
                mantis_id if live_ids.contains(mantis_id) => listed.push(*job_id),
                _ => unlisted.push(*job_id),
            }
        }

        let mut selected = Vec::new();
        for job_ids in [without_mantis_id, unlisted, listed] {
            let remaining_count = MAX_SEARCHED_JOBS_PER_POLL - selected.len();
            selected.extend(take_round_robin(job_ids, remaining_count, poll_count));
        }
        selected
    }

    fn select_jobs_to_read(&self, live_ids: &HashSet<String>, poll_count: usize) -> Vec<String> {
        let (listed, unlisted) = self
            .jobs
            .values()
            .map(|assigned| assigned.assignment.external_id.clone())
            .filter(|mantis_id| !mantis_id.is_empty())
            .partition(|mantis_id| live_ids.contains(mantis_id));

        let mut selected = take_round_robin(unlisted, MAX_READS_PER_POLL, poll_count);
        selected.extend(take_round_robin(
            listed,
            MAX_LIVE_READS_PER_POLL,
            poll_count,
        ));
        selected
    }
}

/// Returns each of `mantis_ids` that was read, with `None` if the master has no such job.
pub async fn read_jobs(
    client: &MantisClient,
    mantis_ids: Vec<String>,
) -> Vec<(String, Option<MantisJobView>)> {
    let requests = mantis_ids.iter().map(|id| client.find_job(id)).collect();
    let results = send_in_batches(requests).await;

    let mut views = Vec::new();
    for (mantis_id, result) in mantis_ids.into_iter().zip(results) {
        match result {
            Ok(view) => views.push((mantis_id, view)),
            Err(error) => log_lookup_error(&error),
        }
    }
    views
}

/// A later poll retries the lookup, so its failure needs no warning.
fn log_lookup_error(error: &DriverError) {
    tracing::debug!(%error, "cannot look up a Mantis job");
}
