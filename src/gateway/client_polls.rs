//! Detects the pending applications whose clients have stopped polling. The polls are recorded only in the leader's
//! memory, so every client's timeout restarts with each term.

use std::time::Duration;

use foldhash::{HashMap, HashSet};
use parking_lot::Mutex;

use crate::{
    job::{Job, JobId},
    pb::JobState,
};

/// Whether `job` requires its client and has not been dispatched. A job with a restore hold may have been dispatched.
pub fn is_awaited_by_client(job: &Job) -> bool {
    let application = job.application.as_ref();
    application.is_some_and(|application| application.needs_client)
        && !job.restore_hold
        && (job.state() == JobState::Queued || job.is_undispatched())
}

/// The jobs that have been polled since the last sweep.
#[derive(Default)]
pub struct ClientPolls(Mutex<HashSet<JobId>>);

impl ClientPolls {
    pub fn record_poll(&self, job_id: JobId) {
        self.0.lock().insert(job_id);
    }

    pub fn take_polled_jobs(&self) -> HashSet<JobId> {
        std::mem::take(&mut self.0.lock())
    }
}

/// For each job, the time since its client's last poll. Includes only time in which this replica has served polls.
#[derive(Default)]
pub struct IdleTimes {
    idle_time_by_job: HashMap<JobId, Duration>,
}

impl IdleTimes {
    /// Adds `elapsed` for each of `job_ids` that was in the previous sweep and that is not in `polled_jobs`, and
    /// discards all other jobs. Returns those that have been idle for `timeout`.
    pub fn sweep_jobs(
        &mut self,
        job_ids: impl Iterator<Item = JobId>,
        polled_jobs: &HashSet<JobId>,
        elapsed: Duration,
        timeout: Duration,
    ) -> Vec<JobId> {
        let compute_idle_time = |job_id| match self.idle_time_by_job.get(&job_id) {
            Some(idle_time) if !polled_jobs.contains(&job_id) => (job_id, *idle_time + elapsed),
            _ => (job_id, Duration::ZERO),
        };
        self.idle_time_by_job = job_ids.map(compute_idle_time).collect();

        self.idle_time_by_job
            .iter()
            .filter(|(_, idle_time)| **idle_time >= timeout)
            .map(|(job_id, _)| *job_id)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn job_times_out_exactly_when_its_last_sweeps_had_no_poll(
            polls in prop::collection::vec(prop::bool::weighted(0.2), 1..40),
            timeout_seconds in 1..6_usize,
        ) {
            let job_id = JobId(1);
            let timeout = Duration::from_secs(timeout_seconds as u64);
            let mut idle_times = IdleTimes::default();

            for (index, is_polled) in polls.iter().enumerate() {
                let polled_jobs = is_polled.then_some(job_id).into_iter().collect();
                let elapsed = Duration::from_secs(1);
                let timed_out = idle_times.sweep_jobs([job_id].into_iter(), &polled_jobs, elapsed, timeout);

                // The first sweep only starts the timer.
                let expected = index >= timeout_seconds && !polls[index + 1 - timeout_seconds..=index].contains(&true);
                prop_assert_eq!(timed_out == [job_id], expected, "sweep {}", index);
            }
        }
    }
}
