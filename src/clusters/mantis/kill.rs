//! Kills the jobs that have a stop request. Polls repeat a request until the job is finished.

use std::collections::HashMap;

use tracing::warn;

use super::{batches::send_in_batches, client::MantisClient};
use crate::{
    clusters::runtime::{AssignedJob, DriverError, RuntimeHandle},
    job::{JobId, JobUpdate},
};

const MAX_KILLS_PER_POLL: usize = 64;
/// The delay after a 202 or a 404. By then a lookup has normally found the job finished.
const POLLS_AFTER_SUCCESS: usize = 30;
/// The delay after a failure. A request that timed out often still takes effect.
const POLLS_AFTER_FAILURE: usize = 3;

#[derive(Default)]
pub struct KillSchedule {
    /// For each job whose kill was requested, the first poll that may repeat the request.
    next_poll_by_job: HashMap<JobId, usize>,
}

impl KillSchedule {
    /// Sends the requests that are due at `poll_count`. Returns an update for each new failure.
    pub async fn kill_stopping_jobs(
        &mut self,
        runtime: &RuntimeHandle,
        client: &MantisClient,
        poll_count: usize,
    ) -> Vec<JobUpdate> {
        let context = &runtime.context;
        self.next_poll_by_job
            .retain(|job_id, _| context.find_active_job(*job_id).is_some());

        let jobs = context.list_jobs();
        let mut targets = Vec::new();
        for assigned in jobs.iter().filter_map(|job| AssignedJob::from_job(job)) {
            if let Some(stop_request) = &assigned.assignment.stop_request
                && !assigned.assignment.external_id.is_empty()
                && self.get_next_poll(assigned) <= poll_count
            {
                targets.push((assigned, stop_request.reason.as_str()));
            }
        }
        targets.sort_by_key(|(assigned, _)| self.get_next_poll(*assigned));
        targets.truncate(MAX_KILLS_PER_POLL);

        let mut requests = Vec::new();
        for (assigned, reason) in &targets {
            let mantis_id = &assigned.assignment.external_id;
            requests.push(client.kill_job(mantis_id, &assigned.job.user, reason));
        }
        let results = send_in_batches(requests).await;

        let mut updates = Vec::new();
        for ((assigned, _), result) in targets.into_iter().zip(results) {
            let delay_polls = match result {
                Ok(()) => POLLS_AFTER_SUCCESS,
                Err(error) => {
                    updates.extend(report_failure(runtime, assigned, error));
                    POLLS_AFTER_FAILURE
                }
            };
            self.next_poll_by_job
                .insert(assigned.job.id(), poll_count + delay_polls);
        }
        updates
    }

    fn get_next_poll(&self, assigned: AssignedJob) -> usize {
        let next_poll = self.next_poll_by_job.get(&assigned.job.id());
        next_poll.copied().unwrap_or(0)
    }
}

/// Logs `error` and returns its update, unless the job's message already is that error.
fn report_failure(
    runtime: &RuntimeHandle,
    assigned: AssignedJob,
    error: DriverError,
) -> Option<JobUpdate> {
    let error = error.with_context(&format!("cannot kill {}", assigned.assignment.external_id));
    if assigned.assignment.message == error.to_string() {
        return None;
    }

    warn!(cluster = runtime.cluster_id, job = %assigned.job.id(), %error, "a kill request failed, and will be repeated");
    Some(error.to_message_update(assigned))
}
