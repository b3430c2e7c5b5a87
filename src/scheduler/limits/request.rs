//! The inputs of a limit check.

use smallvec::SmallVec;

use crate::{
    job::{Job, JobId, JobRequirements},
    pb,
    resources::Resources,
    scheduler::state::{PartitionAmounts, Reservation, Reservations},
};

/// The capacity and usage that a check assumes.
#[derive(Clone, Copy, PartialEq)]
pub enum CapacityBasis {
    /// The current capacity, less usage and reservations.
    Available,
    /// The current capacity, with nothing running.
    Total,
    /// Each cluster's peak capacity of the last 24 hours, with nothing running.
    Peak,
}

/// A request's amounts in each of its partitions.
pub type PartitionRequests<'a> = SmallVec<PartitionAmounts<'a>, 2>;

/// The fields of a job that the limits read.
#[derive(Clone, Copy)]
pub struct QuotaRequest<'a> {
    /// `None` for a job that has not been accepted.
    pub job_id: Option<JobId>,
    pub user: &'a str,
    pub queue: &'a str,
    pub priority: i32,
    pub requirements: &'a JobRequirements,
}

impl<'a> QuotaRequest<'a> {
    pub fn from_job(job: &'a Job) -> Self {
        Self {
            job_id: Some(job.id()),
            user: &job.user,
            queue: &job.queue,
            priority: job.priority,
            requirements: &job.requirements,
        }
    }

    /// The request of a job that has not been accepted, and was placed in `queue`.
    pub fn from_definition(
        definition: &'a pb::JobDefinition,
        queue: &'a str,
        requirements: &'a JobRequirements,
    ) -> Self {
        Self {
            job_id: None,
            user: &definition.user,
            queue,
            priority: definition.priority,
            requirements,
        }
    }

    /// The sum over all partitions.
    pub fn total_request(&self) -> &'a Resources {
        &self.requirements.total_request
    }

    pub fn list_requests(&self) -> PartitionRequests<'a> {
        PartitionAmounts::iter_requests(self.requirements).collect()
    }

    pub fn to_requester(self) -> Requester<'a> {
        Requester {
            job_id: self.job_id,
            queue: self.queue,
            priority: self.priority,
        }
    }
}

/// The fields of a job that decide which reservations it must respect.
#[derive(Clone, Copy)]
pub struct Requester<'a> {
    pub job_id: Option<JobId>,
    pub queue: &'a str,
    pub priority: i32,
}

impl<'a> Requester<'a> {
    /// A job of an unknown queue, which respects every reservation.
    pub const ANY: Self = Self::from_queue("");

    /// A job of `queue` that respects every reservation.
    pub const fn from_queue(queue: &'a str) -> Self {
        Self {
            job_id: None,
            queue,
            priority: i32::MIN,
        }
    }

    /// The reservations whose capacity this job may not use.
    pub fn iter_blocking_reservations(
        self,
        reservations: &Reservations,
    ) -> impl Iterator<Item = &Reservation> {
        // A job with a reservation yields only to earlier ones, so two never wait for each other.
        reservations
            .iter()
            .take_while(move |reservation| Some(reservation.job_id) != self.job_id)
            .filter(move |reservation| {
                reservation.priority >= self.priority || reservation.queue != self.queue
            })
    }

    /// The preemptors that count against this job's limits on the number of jobs.
    pub(super) fn iter_blocking_preemptions(
        self,
        reservations: &Reservations,
    ) -> impl Iterator<Item = &Reservation> {
        let preemptions = reservations.iter_preemptions();
        preemptions.take_while(move |reservation| Some(reservation.job_id) != self.job_id)
    }

    /// The reservations on `cluster` that this job must respect.
    pub(super) fn iter_cluster_reservations<'r>(
        self,
        reservations: &'r Reservations,
        cluster: &str,
    ) -> impl Iterator<Item = &'r Reservation> {
        // A preemptor may not use the capacity that is freed for another one on a different cluster.
        let is_preemptor_elsewhere = reservations
            .iter_preemptions()
            .any(|own| Some(own.job_id) == self.job_id && own.cluster != cluster);
        let requester = if is_preemptor_elsewhere {
            Self::ANY
        } else {
            self
        };
        requester
            .iter_blocking_reservations(reservations)
            .filter(move |reservation| reservation.cluster == cluster)
    }
}
