//! Compares the scheduler's decisions and its published state with the model.

use std::collections::BTreeMap;

use super::{
    environment::{LEAVES, PARTITIONS, USERS},
    model::{Allocation, Model, ModelJob, count_active_jobs, is_in_subtree, sum_usage},
    preemptions::list_preemptor_allocations,
    reference_limits::is_eligible,
    reference_scheduler::ReferenceScheduler,
    reference_usage::ReferenceUsage,
};
use crate::{job::JobId, pb::JobState, scheduler::SchedulingState};

/// Guarantee 3: the job that is being assigned to `cluster` passes every limit.
pub fn check_assignment(model: &Model, job: &ModelJob, cluster: &str) {
    let job_id = job.record.id();
    assert!(
        is_eligible(model, job, cluster),
        "{cluster} is not eligible for {job_id}"
    );
    if model.is_observed(&job.queue) {
        return;
    }

    // No other job uses the capacity that is reserved for a preemptor, which would make its preemption ineffective.
    let is_preemptor = model.preemptions.is_preemptor(job_id);
    let usage = ReferenceUsage {
        allocations: model.list_allocations(),
        reservations: if is_preemptor {
            Vec::new()
        } else {
            list_preemptor_allocations(model, job_id)
        },
    };
    let reference = ReferenceScheduler::new(model, usage);
    assert_eq!(
        reference.find_blocker(job, cluster),
        None,
        "guarantee 3: {job_id} exceeds a limit"
    );

    // The user limit of a preemptor was checked when it reserved.
    if is_preemptor {
        return;
    }

    // Only the normal order waits for the active users to be recomputed after a change of capacity.
    let is_within_user_limit = if follows_order(model, job) && model.modified_job_ids.is_empty() {
        reference.list_user_limit_results(job).contains(&true)
    } else {
        reference.may_be_within_user_limit(job)
    };
    assert!(
        is_within_user_limit,
        "guarantee 3: {job_id} exceeds its user limit"
    );
}

/// No admissible job precedes the one that is being assigned. Returns whether that could be checked.
pub fn check_order(model: &Model, job: &ModelJob) -> bool {
    if !follows_order(model, job) || model.modified_job_ids.contains(&job.record.id()) {
        return false;
    }

    let earlier_job = find_admissible_job(model, |reference, other| {
        !model.modified_job_ids.contains(&other.record.id()) && reference.must_precede(other, job)
    });
    assert_eq!(
        earlier_job.map(|other| other.record.id()),
        None,
        "{} is assigned before an earlier admissible job",
        job.record.id()
    );
    true
}

fn follows_order(model: &Model, job: &ModelJob) -> bool {
    let Some(reservations) = &model.reservations else {
        return false;
    };
    let job_id = job.record.id();
    // A starving job that only a newer one's reservation blocks reserves, and is assigned in the same cycle.
    let may_have_reserved =
        model.may_be_starving(job) && reservations.keys().any(|other_id| *other_id > job_id);

    !job.is_immediate && !may_have_reserved && !reservations.contains_key(&job_id)
}

/// A pending job that `filter` selects, and that passes every check and every reservation that it must
/// respect. The model's reservations must be known.
fn find_admissible_job(
    model: &Model,
    filter: impl Fn(&ReferenceScheduler, &ModelJob) -> bool,
) -> Option<&ModelJob> {
    let reservations = model.reservations.as_ref().unwrap();
    let mut references = BTreeMap::new();

    model.iter_pending_jobs().find(|job| {
        let job_ids = reservations.keys().copied();
        let respected_ids: Vec<_> = job_ids
            .filter(|holder_id| may_respect_reservation(model, job, *holder_id))
            .collect();
        let reference = references
            .entry(respected_ids)
            .or_insert_with_key(|job_ids| {
                let reserved = job_ids.iter().flat_map(|job_id| {
                    let allocations = model.jobs[job_id].iter_allocations(&reservations[job_id]);
                    allocations.map(|allocation| Allocation {
                        is_active_job: allocation.is_active_job
                            && model.preemptions.is_preemptor(*job_id),
                        ..allocation
                    })
                });
                let usage = ReferenceUsage {
                    allocations: model.list_allocations(),
                    reservations: reserved.collect(),
                };
                ReferenceScheduler::new(model, usage)
            });

        reference.may_have_capacity(job)
            && filter(reference, job)
            && !shares_user_limit_with_preemptor(model, job)
            && reference.is_admissible(job)
    })
}

/// A starving job respects only the reservations of older jobs, and a job overrides the lower priorities of its queue.
/// Neither applies to a preemptor's reservation.
fn may_respect_reservation(model: &Model, job: &ModelJob, holder_id: JobId) -> bool {
    let job_id = job.record.id();
    if model.preemptions.is_preemptor(holder_id) || model.preemptions.is_preemptor(job_id) {
        return holder_id != job_id;
    }

    let mut reserved_ids = model.reservations.iter().flat_map(BTreeMap::keys);
    let holder = &model.jobs[&holder_id];
    (holder_id < job_id || !reserved_ids.any(|id| *id == job_id))
        && (holder.queue != job.queue
            || holder.record.priority >= job.record.priority
            || model.modified_job_ids.contains(&holder_id))
}

fn shares_user_limit_with_preemptor(model: &Model, job: &ModelJob) -> bool {
    let allocations = list_preemptor_allocations(model, job.record.id());
    let mut allocations = allocations.iter();
    !model.preemptions.is_preemptor(job.record.id())
        && allocations.any(|other| other.queue == job.queue && other.user == job.record.user)
}

/// Guarantees 3 and 5: the snapshot has the sums of the jobs' usage, and exactly the accepted configuration.
pub fn check_snapshot(model: &Model, state: &SchedulingState) {
    let allocations = model.list_allocations();
    for path in LEAVES.into_iter().chain(["root", "root.p"]) {
        check_queue_usage(model, state, &allocations, path);
    }

    for cluster in state.clusters.iter() {
        for name in PARTITIONS {
            let partition = cluster.partitions().get(name).cloned().unwrap_or_default();
            let expected = sum_usage(&allocations, name, |allocation| {
                allocation.cluster == cluster.id()
            });
            assert_eq!(
                &partition.allocated + &partition.external_usage,
                expected,
                "guarantee 3: usage of {}",
                cluster.id()
            );
        }
    }

    let expected_files = &model.environment.revisions[0].files;
    assert!(
        state.queues.files().files == *expected_files,
        "guarantee 5: other queue files are effective"
    );
    for (queue, clusters) in &model.environment.policies {
        let record = &state.policies.get(queue).unwrap().record;
        assert_eq!(
            record.comment,
            clusters.join(","),
            "guarantee 5: another policy is effective for {queue}"
        );
    }
}

fn check_queue_usage(
    model: &Model,
    state: &SchedulingState,
    allocations: &[Allocation],
    path: &str,
) {
    let usage = state.usage.get_queue(path);
    let is_in_queue = |allocation: &Allocation| is_in_subtree(allocation.queue, path);

    let pending_count = model
        .iter_pending_jobs()
        .filter(|job| is_in_subtree(&job.queue, path))
        .count();
    assert_eq!(
        usage.pending_count(),
        pending_count as i64,
        "guarantee 3: pending jobs in {path}"
    );
    assert_eq!(
        usage.active_count(),
        count_active_jobs(allocations, is_in_queue),
        "guarantee 3: active jobs in {path}"
    );

    for partition in PARTITIONS {
        let expected = sum_usage(allocations, partition, is_in_queue);
        assert_eq!(
            *usage.get_used(partition),
            expected,
            "guarantee 3: usage of {path}"
        );

        for user in USERS {
            let expected = sum_usage(allocations, partition, |allocation| {
                allocation.queue == path && allocation.user == user
            });
            assert_eq!(
                *usage.get_user(user).get_used(partition),
                expected,
                "guarantee 3: usage of {user} in {path}"
            );
        }
    }
}

/// Guarantee 6: when the scheduler is idle, no job that passes every check is pending.
pub fn check_work_conservation(model: &Model) {
    for job_id in model.reservations.iter().flat_map(BTreeMap::keys) {
        let job = &model.jobs[job_id];
        assert_eq!(job.state, JobState::Queued, "{job_id} has a reservation");
        assert!(
            model.may_be_starving(job) || model.preemptions.is_preemptor(*job_id),
            "{job_id} has a reservation too early"
        );
    }

    let admissible_job = find_admissible_job(model, |_, _| true);
    assert_eq!(
        admissible_job.map(|job| job.record.id()),
        None,
        "guarantee 6: an admissible job is pending"
    );
}
