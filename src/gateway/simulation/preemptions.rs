//! Tracks preemptions through the jobs' events, and checks that none is unnecessary, that none reduces a queue's usage
//! below its guarantee, and that queues never preempt each other in a cycle.

use std::collections::BTreeMap;

use super::{
    environment::get_cluster_kind,
    model::{Allocation, Model, ModelJob, is_in_subtree, sum_usage},
    reference_limits::{get_queue, is_eligible, iter_ancestors},
    reference_scheduler::ReferenceScheduler,
    reference_usage::ReferenceUsage,
};
use crate::{
    job::JobId,
    pb::{self, ClusterKind, JobState},
    resources::Resources,
    scheduler::SchedulingState,
};

/// A preemptor or a victim, with its cluster.
#[derive(Clone, Debug, PartialEq)]
struct JobOnCluster {
    job_id: JobId,
    cluster: String,
}

#[derive(Default)]
pub struct ModelPreemptions {
    /// In the order in which they reserved.
    preemptors: Vec<JobOnCluster>,
    /// The victims whose preemptor's event has not been read yet.
    new_victims: Vec<JobOnCluster>,
    /// By leaf and partition, the environment's version at which a job preempted. An entry is removed once the
    /// leaf's usage increases other than by preemption. Until then the leaf cannot be a victim, which excludes every
    /// cycle.
    reclaiming_leaves: BTreeMap<(String, String), u64>,
    pub victim_count: u64,
}

impl ModelPreemptions {
    pub fn is_preemptor(&self, job_id: JobId) -> bool {
        self.preemptors.iter().any(|other| other.job_id == job_id)
    }

    /// The usage of `leaf` has grown, and not by preemption.
    pub fn record_borrowing(&mut self, leaf: &str) {
        self.reclaiming_leaves.retain(|(path, _), _| path != leaf);
    }
}

/// The allocations of the preemptors before `job_id`, or of all if it is not one of them.
pub fn list_preemptor_allocations(model: &Model, job_id: JobId) -> Vec<Allocation<'_>> {
    let preemptors = model.preemptions.preemptors.iter();
    preemptors
        .take_while(|other| other.job_id != job_id)
        .flat_map(|other| model.jobs[&other.job_id].iter_allocations(&other.cluster))
        .collect()
}

/// The preemption reservations match the preemptors recorded in the events, also after a restart.
pub fn check_stored_preemptors(model: &Model, state: &SchedulingState) {
    let reservations = state.reservations.iter_preemptions();
    let actual: Vec<_> = reservations
        .map(|reservation| JobOnCluster {
            job_id: reservation.job_id,
            cluster: reservation.cluster.clone(),
        })
        .collect();
    assert_eq!(actual, model.preemptions.preemptors);
}

/// Checks `event`, which has not been applied to its job yet, and records its effect on preemptions.
pub fn track_preemptions(model: &mut Model, job_id: JobId, event: &pb::JobEvent) {
    let message = event.message.as_str();
    let parse_token_after = |prefix: &str| message.strip_prefix(prefix)?.split(' ').next();

    if let Some(preemptor_id) = parse_token_after("preempted for job ")
        && event.end_reason() == pb::EndReason::Unspecified
    {
        record_victim(model, job_id, preemptor_id.parse().unwrap());
    } else if let Some(cluster) = parse_token_after("reserved capacity on ") {
        record_preemptor(model, job_id, cluster);
    } else if let Some(cluster) = parse_token_after("its reservation on ") {
        check_ended_reservation(model, &model.jobs[&job_id], cluster);
        remove_preemptor(model, job_id);
    } else if model.preemptions.is_preemptor(job_id) {
        if event.state() != JobState::Queued || message.starts_with("moved from") {
            remove_preemptor(model, job_id);
        }
    } else if message.starts_with("assigned to") || message.starts_with("reappeared on") {
        model.preemptions.record_borrowing(&event.queue);
    }

    let job = model.jobs.get_mut(&job_id).unwrap();
    if event.state() == JobState::Queued {
        job.stop_time = None;
    } else if message.contains("; stopping it on") || message.contains("; it will be stopped") {
        job.stop_time.get_or_insert(model.uptime);
    }
}

fn remove_preemptor(model: &mut Model, job_id: JobId) {
    let preemptors = &mut model.preemptions.preemptors;
    preemptors.retain(|other| other.job_id != job_id);
    model.reservations = None;
}

fn record_victim(model: &mut Model, job_id: JobId, preemptor_id: JobId) {
    let victim = &model.jobs[&job_id];
    let cluster = victim.active_cluster.clone().unwrap();
    assert_eq!(victim.stop_time, None, "{job_id} was stopping already");
    assert_eq!(get_cluster_kind(&cluster), ClusterKind::Lease, "{job_id}");
    assert!(
        get_queue(model, &victim.queue).queue.gateway.is_preemptible
            && !model.is_observed(&victim.queue),
        "{job_id} is not preemptible"
    );

    let retained =
        model.list_selected_allocations(|job| job.stop_time.is_none() && job.record.id() != job_id);
    let preemptor_queue = &model.jobs[&preemptor_id].queue;
    assert_ne!(victim.queue, *preemptor_queue, "{job_id}");
    let counts_vcores = counts_vcores(model);

    for request in victim.iter_requests() {
        let paths = iter_ancestors(&victim.queue);
        for path in paths.take_while(|path| !is_in_subtree(preemptor_queue, path)) {
            let used = sum_usage(&retained, request.partition, |other| {
                is_in_subtree(other.queue, path)
            });
            let guarantee = get_guarantee(model, path, request.partition);
            assert!(
                used.memory_mb >= guarantee.memory_mb
                    || (counts_vcores && used.millicores >= guarantee.millicores),
                "preempting {job_id} reduces the usage of {path} to {used}, below its guarantee of {guarantee}"
            );
        }

        let key = (victim.queue.clone(), request.partition.to_owned());
        assert_ne!(
            model.preemptions.reclaiming_leaves.get(&key),
            Some(&model.environment.version),
            "{key:?} is preempted in a cycle: it has not borrowed since it last preempted"
        );
    }

    let preemptions = &mut model.preemptions;
    preemptions
        .new_victims
        .push(JobOnCluster { job_id, cluster });
    preemptions.victim_count += 1;
}

fn record_preemptor(model: &mut Model, job_id: JobId, cluster: &str) {
    let victims = std::mem::take(&mut model.preemptions.new_victims);
    let job = &model.jobs[&job_id];
    assert!(
        !model.preemptions.is_preemptor(job_id),
        "{job_id} preempts twice"
    );
    assert!(
        is_eligible(model, job, cluster) && !model.is_observed(&job.queue),
        "{job_id} may not preempt on {cluster}"
    );
    check_within_guarantee(model, job);

    let reference = project_fleet(model, job_id, None);
    assert_eq!(
        reference.find_blocker(job, cluster),
        None,
        "{job_id} preempts unnecessarily"
    );
    assert!(
        reference.may_be_within_user_limit(job),
        "{job_id} preempts unnecessarily, since it exceeds its user limit"
    );
    for victim in victims.iter().filter(|_| !may_have_timed_out_stop(model)) {
        let reference = project_fleet(model, job_id, Some(victim));
        assert!(
            reference.find_blocker(job, cluster).is_some(),
            "{job_id} does not need to preempt {victim:?}"
        );
    }

    for request in job.iter_requests() {
        let key = (job.queue.clone(), request.partition.to_owned());
        let leaves = &mut model.preemptions.reclaiming_leaves;
        leaves.insert(key, model.environment.version);
    }
    let cluster = cluster.to_owned();
    model
        .preemptions
        .preemptors
        .push(JobOnCluster { job_id, cluster });
    model.reservations = None;
}

fn check_within_guarantee(model: &Model, job: &ModelJob) {
    let mut allocations = model.list_allocations();
    allocations.extend(list_preemptor_allocations(model, job.record.id()));

    for request in job.iter_requests() {
        let used = sum_usage(&allocations, request.partition, |other| {
            other.queue == job.queue
        });
        let used = &used + request.total_request;
        let guarantee = get_guarantee(model, &job.queue, request.partition);
        assert!(
            used.memory_mb <= guarantee.memory_mb
                && (!counts_vcores(model) || used.millicores <= guarantee.millicores),
            "{} preempts for {used}, above the guarantee of {guarantee}",
            job.record.id()
        );
    }
}

/// A pending job loses its reservation only if it could no longer start on `cluster`. No assignment
/// causes that, since each respects the reservation.
fn check_ended_reservation(model: &Model, job: &ModelJob, cluster: &str) {
    let reference = project_fleet(model, job.record.id(), None);
    assert!(
        may_have_timed_out_stop(model)
            || !reference.is_candidate_id(job, cluster)
            || reference.find_blocker(job, cluster).is_some(),
        "{} preempted unnecessarily, although it would start on {cluster}",
        job.record.id()
    );
}

/// The fleet once every stopping job except `excluded_victim` has stopped, and the preemptors before `job_id` run.
fn project_fleet<'a>(
    model: &'a Model,
    job_id: JobId,
    excluded_victim: Option<&'a JobOnCluster>,
) -> ReferenceScheduler<'a> {
    let mut allocations = model.list_selected_allocations(|job| job.stop_time.is_none());
    allocations.extend(list_preemptor_allocations(model, job_id));
    if let Some(victim) = excluded_victim {
        allocations.extend(model.jobs[&victim.job_id].iter_allocations(&victim.cluster));
    }

    let usage = ReferenceUsage {
        allocations,
        reservations: Vec::new(),
    };
    ReferenceScheduler::new(model, usage)
}

fn may_have_timed_out_stop(model: &Model) -> bool {
    let jobs = model.jobs.values();
    jobs.filter(|job| job.active_cluster.is_some())
        .filter_map(|job| job.stop_time)
        .any(|stop_time| model.uptime >= stop_time + model.config.preemption_timeout)
}

fn counts_vcores(model: &Model) -> bool {
    let config = model.environment.get_current_config();
    config.calculator().counts_vcores()
}

fn get_guarantee(model: &Model, path: &str, partition: &str) -> Resources {
    let queue_ref = get_queue(model, path);
    let capacity = queue_ref
        .capacities
        .get_capacity(queue_ref.queue, partition);
    capacity.min.clone()
}
