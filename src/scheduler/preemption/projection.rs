//! The state that the fleet will have once the jobs that are stopping have stopped, and the current
//! preemptors have started. Every preemption is planned on it, so two never count the same capacity.

use std::{cmp::Reverse, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};

use super::guarantee::{get_guarantee, is_preemptible};
use crate::{
    job::{Assignment, Job, JobId},
    scheduler::{
        jobs::JobTable,
        limits::{CapacityBasis, QuotaRequest, find_blocking_limit},
        state::{
            ClusterIndex, Reservation, Reservations, SchedulingState, UsageDelta, UsageTracker,
        },
    },
};

/// By the id of an assignment, the leader's uptime at which its job was first observed to be stopping.
pub type StopTimes = HashMap<i64, Duration>;

pub struct Projection {
    /// Has no reservations.
    state: SchedulingState,
    /// The usage without any stopping job, and without the preemptors. Guarantees are protected in it.
    retained_usage: UsageTracker,
    /// The jobs that may be preempted: lowest priority first, and then the most recently assigned.
    borrowers: Vec<Arc<Job>>,
    /// In the same order.
    borrowers_by_cluster: HashMap<String, Vec<Arc<Job>>>,
    /// The borrowers that have been preempted since this projection was built.
    victim_ids: HashSet<JobId>,
    stop_times: StopTimes,
}

impl Projection {
    /// A job that has been stopping for `preemption_timeout` is no longer expected to stop. The result
    /// has no preemptor yet. This reads every active job.
    pub fn new(
        jobs: &JobTable,
        state: &SchedulingState,
        previous_stop_times: &StopTimes,
        uptime: Duration,
    ) -> Self {
        let mut projection = Self {
            state: SchedulingState {
                reservations: Reservations::default(),
                ..state.clone()
            },
            retained_usage: state.usage.clone(),
            borrowers: Vec::new(),
            borrowers_by_cluster: HashMap::default(),
            victim_ids: HashSet::default(),
            stop_times: StopTimes::default(),
        };

        let mut is_borrowing_by_leaf = HashMap::default();
        for job in jobs.active().iter() {
            if job.get_stop_request().is_some() {
                let assignment_id = get_assignment_id(job);
                let stop_time = *previous_stop_times.get(&assignment_id).unwrap_or(&uptime);
                projection.stop_times.insert(assignment_id, stop_time);

                add_queue_usage(&mut projection.retained_usage, state, job, -1);
                if uptime < stop_time + state.config.preemption_timeout {
                    add_job_usage(&mut projection.state, job, -1);
                }
                continue;
            }

            let key = (job.queue.as_str(), job.requirements.partition.as_str());
            let is_borrowing = is_borrowing_by_leaf
                .entry(key)
                .or_insert_with(|| is_preemptible_borrower(state, key.0, key.1));
            if *is_borrowing && can_be_stopped(state, job) {
                projection.borrowers.push(job.clone());
            }
        }

        projection.index_borrowers();
        projection
    }

    pub fn state(&self) -> &SchedulingState {
        &self.state
    }

    pub fn retained_usage(&self) -> &UsageTracker {
        &self.retained_usage
    }

    pub fn into_stop_times(self) -> StopTimes {
        self.stop_times
    }

    /// The jobs that may be preempted on `cluster`, or else on any, in order of preference.
    pub fn iter_borrowers(&self, cluster: Option<&str>) -> impl Iterator<Item = &Arc<Job>> {
        let borrowers = match cluster {
            Some(id) => self.borrowers_by_cluster.get(id),
            None => Some(&self.borrowers),
        };
        let borrowers = borrowers.into_iter().flatten();
        borrowers.filter(|job| !self.victim_ids.contains(&job.id()))
    }

    /// Whether the job would pass every limit on `cluster` if `victims` stopped too.
    pub fn admits_job(
        &self,
        request: &QuotaRequest,
        cluster: ClusterIndex,
        victims: &[Arc<Job>],
    ) -> bool {
        let mut state = self.state.clone();
        for victim in victims {
            add_job_usage(&mut state, victim, -1);
        }
        find_blocking_limit(&state, request, &[cluster], CapacityBasis::Available).is_none()
    }

    /// Whether the job that has `reservation` would pass every limit on `cluster`.
    pub fn admits_preemptor(
        &self,
        request: &QuotaRequest,
        cluster: ClusterIndex,
        reservation: &Reservation,
    ) -> bool {
        let mut state = self.state.clone();
        state.reservations.insert(reservation.clone());
        find_blocking_limit(&state, request, &[cluster], CapacityBasis::Available).is_none()
    }

    pub fn remove_victim(&mut self, victim: &Job) {
        self.victim_ids.insert(victim.id());
        add_queue_usage(&mut self.retained_usage, &self.state, victim, -1);
        add_job_usage(&mut self.state, victim, -1);
    }

    pub fn add_preemptor(&mut self, job: &Job, cluster: &str) {
        let assignment = Assignment {
            cluster: cluster.to_owned(),
            ..Assignment::default()
        };
        let assigned_job = Job {
            assignment: Some(Box::new(assignment)),
            ..job.clone()
        };
        add_job_usage(&mut self.state, &assigned_job, 1);
    }

    fn index_borrowers(&mut self) {
        self.borrowers.sort_by_cached_key(|job| get_victim_key(job));
        for job in &self.borrowers {
            let cluster = job.cluster().to_owned();
            let cluster_jobs = self.borrowers_by_cluster.entry(cluster).or_default();
            cluster_jobs.push(job.clone());
        }
    }
}

/// A job with a lower key is preempted first.
pub fn get_victim_key(job: &Job) -> (i32, Reverse<i64>) {
    (job.priority, Reverse(get_assignment_id(job)))
}

fn get_assignment_id(job: &Job) -> i64 {
    let assignment = job.assignment.as_ref();
    assignment.map_or(0, |assignment| assignment.id)
}

fn is_preemptible_borrower(state: &SchedulingState, leaf: &str, partition: &str) -> bool {
    let used = state.usage.get_queue(leaf).get_used(partition);
    is_preemptible(state, leaf)
        && !state
            .get_calculator()
            .fits_in(used, &get_guarantee(state, leaf, partition))
}

/// Whether the job's cluster allows preemption, and is expected to act on a stop request.
fn can_be_stopped(state: &SchedulingState, job: &Job) -> bool {
    let cluster = state.clusters.get(job.cluster());
    let assignment = job.assignment.as_ref();

    cluster.is_some_and(|cluster| {
        cluster.capabilities().allows_preemption && cluster.record().unreachable_reason.is_none()
    }) && assignment.is_some_and(|assignment| !assignment.lease_expired)
        && !job.awaits_confirmation()
}

/// A `sign` of -1 subtracts the job's usage.
fn add_job_usage(state: &mut SchedulingState, job: &Job, sign: i32) {
    state.clusters.add_job(job, sign.into());
    for delta in UsageDelta::iter_for_job(job, sign) {
        state.usage.apply_delta(&delta, &state.queues);
    }
}

fn add_queue_usage(usage: &mut UsageTracker, state: &SchedulingState, job: &Job, sign: i32) {
    for delta in UsageDelta::iter_for_job(job, sign) {
        usage.apply_delta(&delta, &state.queues);
    }
}
