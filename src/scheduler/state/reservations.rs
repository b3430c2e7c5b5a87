//! The capacity that is reserved for pending jobs: on each cluster for at most one starving job, and
//! for the jobs that have preempted others.

use std::{sync::Arc, time::Duration};

use crate::{
    job::{Job, JobId, JobRequirements},
    resources::{Resources, is_same_partition},
};

#[derive(Clone, Debug)]
pub struct Reservation {
    pub job_id: JobId,
    pub cluster: String,
    pub queue: String,
    pub user: String,
    /// A higher priority in the same queue overrides the reservation.
    pub priority: i32,
    /// Set if it is that of a preemption, and not of a starving job.
    pub preemption_id: Option<i64>,
    pub requirements: JobRequirements,
    /// The fraction of the request that is reserved on the cluster. The remainder must first be freed
    /// under the maximum of the job's queue, so reserving it would only block other queues.
    pub cluster_fraction: f64,
    /// The job, or the oldest job of its queue whose reservation it replaced because of its priority.
    pub age_key: JobId,
    /// The smallest shortfall score so far. A smaller score counts as progress.
    pub min_shortfall: i64,
    /// The leader's uptime at the latest progress.
    pub last_progress_time: Duration,
    /// The leader's uptime since which the cluster has been too small for the job.
    pub infeasible_since: Option<Duration>,
}

impl Reservation {
    /// The reservation of a pending job that has preempted others; `None` for any other job. No job overrides it.
    pub fn from_preemptor(job: &Job) -> Option<Self> {
        let preemption = job.preemption.as_ref()?;
        Some(Self {
            job_id: job.id(),
            cluster: preemption.cluster.clone(),
            queue: job.queue.clone(),
            user: job.user.clone(),
            priority: i32::MAX,
            preemption_id: Some(preemption.id),
            requirements: job.requirements.clone(),
            cluster_fraction: 1.0,
            age_key: job.id(),
            min_shortfall: i64::MAX,
            last_progress_time: Duration::ZERO,
            infeasible_since: None,
        })
    }

    pub fn is_preemption(&self) -> bool {
        self.preemption_id.is_some()
    }

    /// The part of `request`, which is this job's, that is reserved on its cluster.
    pub fn scale_to_cluster(&self, request: &Resources) -> Resources {
        request.zip_with(&Resources::ZERO, |amount, _| {
            (amount as f64 * self.cluster_fraction).round() as i64
        })
    }

    pub fn get_amounts(&self, partition: &str) -> Resources {
        let requests = self.requirements.iter_partition_requests();
        requests
            .filter(|request| is_same_partition(request.partition, partition))
            .map(|request| request.total_request)
            .sum()
    }
}

/// Those of preemptions sort first, in the order in which they were made, and then the others by the
/// age of their jobs. Cheap to clone.
#[derive(Clone, Default)]
pub struct Reservations {
    entries: Arc<Vec<Reservation>>,
}

impl Reservations {
    pub fn iter(&self) -> impl Iterator<Item = &Reservation> {
        self.entries.iter()
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn iter_preemptions(&self) -> impl Iterator<Item = &Reservation> {
        self.iter()
            .take_while(|reservation| reservation.is_preemption())
    }

    pub fn has_preemptions(&self) -> bool {
        self.iter_preemptions().next().is_some()
    }

    pub fn is_preemptor(&self, job_id: JobId) -> bool {
        self.iter_preemptions()
            .any(|reservation| reservation.job_id == job_id)
    }

    /// The requests of the preemptors of `user` in `queue`, which count against that user's limit.
    pub fn sum_user_preemptions(&self, queue: &str, user: &str, partition: &str) -> Resources {
        let mut total = Resources::ZERO;
        for reservation in self.iter_preemptions() {
            if reservation.user == user && reservation.queue == queue {
                total += &reservation.get_amounts(partition);
            }
        }
        total
    }

    /// The priorities of the jobs of `queue` that have a reservation.
    pub fn iter_priorities(&self, queue: &str) -> impl Iterator<Item = i32> {
        self.iter()
            .filter(move |reservation| reservation.queue == queue)
            .map(|reservation| reservation.priority)
    }

    pub fn find_by_job(&self, job_id: JobId) -> Option<&Reservation> {
        self.iter().find(|reservation| reservation.job_id == job_id)
    }

    /// The reservation of a starving job on `cluster`.
    pub fn find_starving_by_cluster(&self, cluster: &str) -> Option<&Reservation> {
        self.iter()
            .find(|reservation| !reservation.is_preemption() && reservation.cluster == cluster)
    }

    /// The first reservation on `cluster`.
    pub fn find_by_cluster(&self, cluster: &str) -> Option<&Reservation> {
        self.iter()
            .find(|reservation| reservation.cluster == cluster)
    }

    pub fn insert(&mut self, reservation: Reservation) {
        let entries = Arc::make_mut(&mut self.entries);
        entries.push(reservation);
        entries.sort_by_key(|reservation| {
            (
                reservation.preemption_id.unwrap_or(i64::MAX),
                reservation.job_id,
            )
        });
    }

    pub fn remove(&mut self, job_id: JobId) -> Option<Reservation> {
        let index = self.find_index(job_id)?;
        Some(Arc::make_mut(&mut self.entries).remove(index))
    }

    /// Changes the job's reservation, if it has one. `update` must not change its job or its cluster.
    pub fn update_reservation(&mut self, job_id: JobId, update: impl FnOnce(&mut Reservation)) {
        if let Some(index) = self.find_index(job_id) {
            update(&mut Arc::make_mut(&mut self.entries)[index]);
        }
    }

    fn find_index(&self, job_id: JobId) -> Option<usize> {
        self.iter()
            .position(|reservation| reservation.job_id == job_id)
    }
}
