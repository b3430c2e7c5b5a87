//! Converts the state of the watches to job updates and the cluster report. It sends no request for a job.

use std::{collections::BTreeSet, sync::Arc, time::Instant};

use super::{
    cluster::KubernetesCluster,
    driver_state::DriverState,
    inventory::JobPod,
    observation::Action,
    submitter::{PodObservation, is_submitter_pod},
    timers::MAX_WATCH_LAG,
};
use crate::{
    clusters::runtime::{AssignedJob, DriverResult},
    job::{Job, JobUpdate},
};

/// The number of polls for which a Job awaits a pod before the events of its namespace are listed.
const POLLS_BEFORE_EVENT_LIST: u32 = 2;

pub async fn poll_cluster(cluster: &KubernetesCluster) -> DriverResult<()> {
    cluster.inventory.wait_until_synchronized().await?;
    cluster.job_cache.wait_until_synchronized().await?;

    let context = &cluster.runtime.context;
    let mut poll = Poll {
        cluster,
        started_at: Instant::now(),
        updates: Vec::new(),
        namespaces_awaiting_pods: BTreeSet::new(),
    };
    for job in context.list_jobs() {
        poll.process_job(&job);
    }
    cluster.prune_inactive_jobs();
    cluster
        .create_failures
        .set_namespaces(poll.namespaces_awaiting_pods);
    if !poll.updates.is_empty() {
        context.update_jobs(poll.updates).await?;
    }

    let mut report = cluster
        .inventory
        .build_report(|pod| is_job_usage(cluster, pod))?;
    if cluster.backlog.is_full() {
        report.forbids_dispatch = true;
        report.message = format!(
            "the Job controller has not created the pods of {} Jobs yet (max_jobs_without_pods)",
            cluster.settings.get_max_jobs_without_pods()
        );
    }
    context.report_cluster(report).await
}

/// Whether `pod` counts as the usage of one of the gateway's jobs, and so is not external usage.
fn is_job_usage(cluster: &KubernetesCluster, pod: &JobPod) -> bool {
    let Some(job) = cluster.runtime.context.find_active_job(pod.job_id) else {
        return false;
    };
    let Some(assigned) = AssignedJob::from_job(&job) else {
        return false;
    };
    if job.requirements.launch().is_submitter() {
        return is_submitter_pod(pod, assigned, &cluster.settings);
    }
    DriverState::from_assignment(assigned.assignment).is_some_and(|state| state.owns_pod(pod))
}

struct Poll<'a> {
    cluster: &'a KubernetesCluster,
    started_at: Instant,
    updates: Vec<JobUpdate>,
    namespaces_awaiting_pods: BTreeSet<String>,
}

impl Poll<'_> {
    fn process_job(&mut self, job: &Arc<Job>) {
        let Some(assigned) = AssignedJob::from_job(job) else {
            return;
        };
        let next_step = if job.requirements.launch().is_submitter() {
            self.observe_submitter_job(assigned)
        } else if let Some(state) = DriverState::from_assignment(assigned.assignment) {
            self.observe_job(assigned, &state)
        } else {
            NextStep::None
        };

        if next_step == NextStep::EnqueueTask {
            let work_queue = &self.cluster.runtime.work_queue;
            work_queue.enqueue_job(job, self.started_at);
        }
    }

    fn observe_submitter_job(&mut self, assigned: AssignedJob) -> NextStep {
        let observation = PodObservation::from_watch(self.cluster, assigned);
        self.updates.extend(observation.build_update());

        if observation.needs_task() {
            NextStep::EnqueueTask
        } else {
            NextStep::None
        }
    }

    fn observe_job(&mut self, assigned: AssignedJob, state: &DriverState) -> NextStep {
        let cluster = self.cluster;
        let now = self.started_at;
        let Some(view) = cluster.find_usable_view(state) else {
            return self.observe_missing_job(assigned, state);
        };

        let observation = cluster.observe_job(assigned, state, Some(&view));
        let action = cluster.with_timers(assigned, |timers| observation.choose_action(timers, now));

        let awaits_pod = observation.awaits_pod_creation();
        if awaits_pod && observation.create_failure.is_none() {
            cluster.backlog.add_job(assigned.job.id());
        } else {
            cluster.backlog.remove_job(assigned.job.id());
        }
        if awaits_pod {
            let elapsed =
                cluster.with_timers(assigned, |timers| timers.without_pod.measure_elapsed(now));
            if elapsed / POLLS_BEFORE_EVENT_LIST >= cluster.runtime.poll_interval {
                self.namespaces_awaiting_pods
                    .insert(state.namespace.clone());
            }
        }

        match action {
            Action::Report(update) => {
                self.updates.push(update);
                NextStep::None
            }
            _ => NextStep::EnqueueTask,
        }
    }

    /// Only a request can confirm a deletion. The watch may not have delivered a new Job yet.
    fn observe_missing_job(&self, assigned: AssignedJob, state: &DriverState) -> NextStep {
        let cluster = self.cluster;
        let was_cached = cluster
            .job_cache
            .find_job(&state.namespace, &state.uid)
            .is_some();
        let elapsed = cluster.with_timers(assigned, |timers| {
            timers.uncached.measure_elapsed(self.started_at)
        });

        if was_cached || elapsed >= MAX_WATCH_LAG {
            cluster.backlog.remove_job(assigned.job.id());
            NextStep::EnqueueTask
        } else {
            NextStep::None
        }
    }
}

/// Whether a poll enqueues a reconcile task for a job.
#[derive(PartialEq)]
enum NextStep {
    None,
    EnqueueTask,
}
