//! The simulation's own model of the jobs and their usage. It uses none of the scheduler's sums.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use super::{environment::Environment, preemptions::ModelPreemptions};
use crate::{
    job::{Job, JobId, PartitionRequestRef},
    pb::JobState,
    queue_path::iter_ancestors,
    queues::EnforcementMode,
    resources::Resources,
    scheduler::SchedulerConfig,
};

/// Marks a job that was submitted with `fail_if_pending`.
pub const IMMEDIATE_LABEL: &str = "immediate";

/// A job as of the last event that was read.
#[derive(Default)]
pub struct ModelJob {
    /// The stored record at the end of the step.
    pub record: Job,
    pub state: JobState,
    pub queue: String,
    pub was_assigned: bool,
    /// It was submitted with `fail_if_pending`, and so may be assigned ahead of postponed work.
    pub is_immediate: bool,
    /// The cluster on which it uses quota.
    pub active_cluster: Option<String>,
    pub total_request: Resources,
    pub reported_usage: Resources,
    /// The leader's uptime when it last became pending or assigned.
    pub state_entry_time: Duration,
    /// The assignment that its cluster has received and not finished.
    pub assignment_on_cluster: Option<i64>,
    /// Its cluster has started it.
    pub has_run: bool,
    /// The assignments that its cluster has finished, rejected or requeued.
    pub completed_assignments: BTreeSet<i64>,
    pub lease: Option<GrantedLease>,
    /// The token of each of its leases, by the assignment's id.
    pub lease_tokens: BTreeMap<i64, String>,
    /// From its retry policy; 0 if it has none.
    pub max_attempts: i32,
    pub retry_count: i32,
    /// Its cancellation was acknowledged.
    pub is_cancelled: bool,
    /// The leader's uptime at which its current attempt received a stop request.
    pub stop_time: Option<Duration>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrantedLease {
    pub token: String,
    pub request_id: String,
}

/// Resources that count against quota: those of a job, a reservation or external usage.
pub struct Allocation<'a> {
    pub cluster: &'a str,
    pub queue: &'a str,
    pub user: &'a str,
    pub partition: &'a str,
    pub used: Resources,
    /// It counts toward `max-parallel-apps`.
    pub is_active_job: bool,
    /// The part of `used` that is an ApplicationMaster.
    pub master: Resources,
}

impl ModelJob {
    pub fn iter_requests(&self) -> impl Iterator<Item = PartitionRequestRef<'_>> {
        self.record.requirements.iter_partition_requests()
    }

    pub fn get_request(&self, partition: &str) -> Resources {
        let mut requests = self.iter_requests();
        let request = requests.find(|request| request.partition == partition);
        request.map_or_default(|request| request.total_request.clone())
    }

    /// The job's allocations as an active job on `cluster`, one for each of its partitions.
    pub fn iter_allocations<'a>(
        &'a self,
        cluster: &'a str,
    ) -> impl Iterator<Item = Allocation<'a>> {
        let requirements = &self.record.requirements;

        self.iter_requests()
            .enumerate()
            .map(move |(index, request)| {
                let mut allocation = Allocation {
                    cluster,
                    queue: &self.queue,
                    user: &self.record.user,
                    partition: request.partition,
                    used: request.total_request.clone(),
                    is_active_job: index == 0,
                    master: Resources::ZERO,
                };
                if index == 0 {
                    allocation.master = requirements.master_container.clone();
                }
                if request.partition == requirements.partition {
                    allocation.used += &self.reported_usage.excess_over(&self.total_request);
                }
                allocation
            })
    }
}

pub struct Model {
    pub config: Arc<SchedulerConfig>,
    pub environment: Environment,
    pub jobs: BTreeMap<JobId, ModelJob>,
    /// The clusters that were reachable throughout the step.
    pub reachable_clusters: Vec<&'static str>,
    /// An upper bound on the leader's uptime.
    pub uptime: Duration,
    /// The cluster that each job has reserved. `None` during a step in which that changed.
    pub reservations: Option<BTreeMap<JobId, String>>,
    pub preemptions: ModelPreemptions,
    /// The jobs that this step's commands modify. Their records may be newer than the last event read.
    pub modified_job_ids: BTreeSet<JobId>,
}

impl Model {
    pub fn new(config: Arc<SchedulerConfig>) -> Self {
        Self {
            config,
            environment: Environment::default(),
            jobs: BTreeMap::new(),
            reachable_clusters: Vec::new(),
            uptime: Duration::ZERO,
            reservations: None,
            preemptions: ModelPreemptions::default(),
            modified_job_ids: BTreeSet::new(),
        }
    }

    /// For a new leader, whose uptime starts at zero.
    pub fn restart_timeouts(&mut self) {
        self.uptime = Duration::ZERO;
        for job in self.jobs.values_mut() {
            job.state_entry_time = Duration::ZERO;
            job.stop_time = job.stop_time.map(|_| Duration::ZERO);
        }
    }

    pub fn iter_pending_jobs(&self) -> impl Iterator<Item = &ModelJob> {
        self.jobs
            .values()
            .filter(|job| job.state == JobState::Queued)
    }

    pub fn is_observed(&self, queue: &str) -> bool {
        let config = self.environment.get_current_config();
        let find_mode = |path| {
            let setting = self.config.queue_modes.get(path).copied();
            config.get_own_mode(path).or(setting)
        };
        iter_ancestors(queue).find_map(find_mode) == Some(EnforcementMode::Observe)
    }

    pub fn may_be_starving(&self, job: &ModelJob) -> bool {
        self.uptime >= job.state_entry_time + self.config.backfill_window
    }

    /// The allocations of the active jobs, and of external usage.
    pub fn list_allocations(&self) -> Vec<Allocation<'_>> {
        self.list_selected_allocations(|_| true)
    }

    /// The allocations of the active jobs that `filter` selects, and of external usage.
    pub fn list_selected_allocations(
        &self,
        filter: impl Fn(&ModelJob) -> bool,
    ) -> Vec<Allocation<'_>> {
        let mut allocations = Vec::new();
        for job in self.jobs.values() {
            if let Some(cluster) = &job.active_cluster
                && filter(job)
            {
                allocations.extend(job.iter_allocations(cluster));
            }
        }

        for (cluster, report) in &self.environment.clusters {
            for usage in &report.external_usage {
                allocations.push(Allocation {
                    cluster,
                    queue: &usage.queue,
                    user: &usage.user,
                    partition: &usage.partition,
                    used: usage.used.clone(),
                    is_active_job: false,
                    master: Resources::ZERO,
                });
            }
        }
        allocations
    }
}

pub fn is_in_subtree(path: &str, ancestor: &str) -> bool {
    path == ancestor
        || path
            .strip_prefix(ancestor)
            .is_some_and(|suffix| suffix.starts_with('.'))
}

pub fn sum_usage(
    allocations: &[Allocation],
    partition: &str,
    filter: impl Fn(&Allocation) -> bool,
) -> Resources {
    let mut total = Resources::ZERO;
    for allocation in allocations {
        if allocation.partition == partition && filter(allocation) {
            total += &allocation.used;
        }
    }
    total
}

pub fn count_active_jobs(allocations: &[Allocation], filter: impl Fn(&Allocation) -> bool) -> i64 {
    allocations
        .iter()
        .filter(|allocation| allocation.is_active_job && filter(allocation))
        .count() as i64
}
