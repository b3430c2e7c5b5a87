//! The jobs that use quota, with their dispatch indexes and liveness timers.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use foldhash::HashMap;

use super::liveness::{LivenessTimeout, get_next_timeout};
use crate::{
    job::{Job, JobId, LaunchKind},
    scheduler::config::SchedulerConfig,
};

/// Times are the leader's uptime.
pub struct ActiveJob {
    pub job: Arc<Job>,
    /// The time of its assignment, or of its last status report.
    pub last_report_time: Duration,
    timer_deadline: Option<Duration>,
}

/// One cluster's jobs that are assigned and not dispatched.
#[derive(Default)]
struct UndispatchedJobs {
    /// The jobs that the cluster's agent will lease.
    tasks: BTreeSet<JobId>,
    others: BTreeSet<JobId>,
}

impl UndispatchedJobs {
    fn get_set_mut(&mut self, job: &Job) -> &mut BTreeSet<JobId> {
        if job.requirements.launch() == LaunchKind::Task {
            &mut self.tasks
        } else {
            &mut self.others
        }
    }
}

/// Identifies one call with which an agent leased tasks.
#[derive(PartialEq, Eq, Hash)]
struct LeaseRequestKey {
    cluster: String,
    request_id: String,
}

impl LeaseRequestKey {
    /// `None` unless `job`, which may have started, is an unfinished task.
    fn from_job(job: &Job) -> Option<Self> {
        let assignment = job.assignment.as_ref()?;
        if job.requirements.launch() != LaunchKind::Task || job.outcome.is_some() {
            return None;
        }
        Some(Self {
            cluster: assignment.cluster.clone(),
            request_id: assignment.lease_request_id.clone(),
        })
    }
}

#[derive(Default)]
pub struct ActiveJobs {
    jobs: HashMap<JobId, ActiveJob>,
    undispatched_by_cluster: HashMap<String, UndispatchedJobs>,
    tasks_by_lease_request: HashMap<LeaseRequestKey, BTreeSet<JobId>>,
    /// By deadline. A report does not reschedule a timer: a timer that fires early is scheduled again.
    liveness_timers: BTreeSet<(Duration, JobId)>,
}

impl ActiveJobs {
    pub fn get(&self, job_id: JobId) -> Option<&Arc<Job>> {
        self.jobs.get(&job_id).map(|active| &active.job)
    }

    /// In no particular order.
    pub fn iter(&self) -> impl Iterator<Item = &Arc<Job>> {
        self.jobs.values().map(|active| &active.job)
    }

    /// The tasks that the agent of `cluster` can lease, oldest first.
    pub fn iter_unleased_tasks(&self, cluster: &str) -> impl Iterator<Item = &Arc<Job>> {
        let job_ids = self
            .undispatched_by_cluster
            .get(cluster)
            .into_iter()
            .flat_map(|jobs| &jobs.tasks);
        job_ids.map(|job_id| &self.jobs[job_id].job)
    }

    pub fn list_undispatched_jobs(&self, cluster: &str) -> Vec<Arc<Job>> {
        let undispatched = self.undispatched_by_cluster.get(cluster).into_iter();
        let job_ids = undispatched.flat_map(|jobs| jobs.others.iter().chain(&jobs.tasks));
        job_ids
            .map(|job_id| self.jobs[job_id].job.clone())
            .collect()
    }

    /// The unfinished tasks that were leased with `request_id`, if there are any.
    pub fn find_leased_tasks(&self, cluster: &str, request_id: &str) -> Option<Vec<Arc<Job>>> {
        let key = LeaseRequestKey {
            cluster: cluster.to_owned(),
            request_id: request_id.to_owned(),
        };
        let job_ids = self.tasks_by_lease_request.get(&key)?;
        Some(
            job_ids
                .iter()
                .map(|job_id| self.jobs[job_id].job.clone())
                .collect(),
        )
    }

    /// The job must not be present.
    pub fn insert(&mut self, job: Arc<Job>, last_report_time: Duration, config: &SchedulerConfig) {
        let job_id = job.id();
        if !job.may_have_started() {
            let undispatched = self
                .undispatched_by_cluster
                .entry(job.cluster().to_owned())
                .or_default();
            undispatched.get_set_mut(&job).insert(job_id);
        } else if let Some(key) = LeaseRequestKey::from_job(&job) {
            self.tasks_by_lease_request
                .entry(key)
                .or_default()
                .insert(job_id);
        }

        let timer_deadline =
            get_next_timeout(&job, config).map(|timeout| last_report_time + timeout.duration);
        if let Some(deadline) = timer_deadline {
            self.liveness_timers.insert((deadline, job_id));
        }
        self.jobs.insert(
            job_id,
            ActiveJob {
                job,
                last_report_time,
                timer_deadline,
            },
        );
    }

    pub fn remove(&mut self, job_id: JobId) -> Option<ActiveJob> {
        let active = self.jobs.remove(&job_id)?;
        if let Some(deadline) = active.timer_deadline {
            self.liveness_timers.remove(&(deadline, job_id));
        }

        let job = &active.job;
        if !job.may_have_started() {
            if let Some(undispatched) = self.undispatched_by_cluster.get_mut(job.cluster()) {
                undispatched.get_set_mut(job).remove(&job_id);
            }
        } else if let Some(key) = LeaseRequestKey::from_job(job)
            && let Some(job_ids) = self.tasks_by_lease_request.get_mut(&key)
        {
            job_ids.remove(&job_id);
            if job_ids.is_empty() {
                self.tasks_by_lease_request.remove(&key);
            }
        }
        Some(active)
    }

    pub fn record_report(&mut self, job_id: JobId, uptime: Duration) {
        if let Some(active) = self.jobs.get_mut(&job_id) {
            active.last_report_time = uptime;
        }
    }

    pub fn has_due_timer(&self, uptime: Duration) -> bool {
        let first_timer = self.liveness_timers.first();
        first_timer.is_some_and(|(deadline, _)| *deadline <= uptime)
    }

    /// Fires up to `max_count` timers that are due at `uptime`, and returns the jobs that have
    /// timed out. The caller must change each of them, which schedules its next timer.
    pub fn take_timed_out_jobs(
        &mut self,
        uptime: Duration,
        max_count: usize,
        config: &SchedulerConfig,
    ) -> Vec<(Arc<Job>, LivenessTimeout)> {
        let due_timers = self.liveness_timers.range(..(uptime, JobId(i64::MAX)));
        let due_timers: Vec<_> = due_timers.take(max_count).copied().collect();

        let mut timed_out = Vec::new();
        for timer @ (_, job_id) in due_timers {
            self.liveness_timers.remove(&timer);
            let Some(active) = self.jobs.get_mut(&job_id) else {
                continue;
            };
            let Some(timeout) = get_next_timeout(&active.job, config) else {
                continue;
            };

            let deadline = active.last_report_time + timeout.duration;
            if deadline <= uptime {
                timed_out.push((active.job.clone(), timeout));
            } else {
                active.timer_deadline = Some(deadline);
                self.liveness_timers.insert((deadline, job_id));
            }
        }
        timed_out
    }
}
