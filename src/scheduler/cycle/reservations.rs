//! Creates and reconciles reservations, which prevent backfill from starving a large job.
//!
//! A reservation holds capacity on one cluster and in the job's queue. One that makes no progress
//! expires, because the jobs that occupy the cluster may be streams that never finish.

use super::assign::{assign_job, choose_cluster};
use crate::{
    job::JobId,
    scheduler::{
        context::SchedulerContext,
        jobs::JobTable,
        limits::{
            CapacityBasis, ClusterFit, LimitKind, QuotaRequest, evaluate_queue_limits,
            find_blocking_limit,
        },
        pending::PendingJobs,
        state::{ClusterIndex, Reservation, SchedulingState},
    },
};

enum ReservationStatus {
    /// The job is admissible now.
    Satisfied,
    /// The job is still blocked. A lower `shortfall` is closer to being satisfied.
    Waiting {
        shortfall: i64,
        cluster_fraction: f64,
    },
    /// The job would not fit the cluster even if that were idle. Its capacity may increase again.
    Infeasible,
    /// The job may no longer use the cluster.
    Obsolete,
}

/// Tries to reserve capacity for the oldest starving jobs, if a review was requested. A newer one
/// reserves when it is next bypassed. Returns whether any job has reserved.
pub fn review_starving_jobs(jobs: &mut JobTable, context: &mut SchedulerContext) -> bool {
    if !jobs.pending_mut().take_review_request() {
        return false;
    }
    let starving_ids = jobs.pending().starvation().iter_starving_jobs();
    let max_count = context.state.config.budgets.starving_jobs;

    let mut has_reserved = false;
    for job_id in starving_ids.take(max_count).collect::<Vec<_>>() {
        has_reserved |= try_reserve_capacity(jobs, context, job_id);
    }
    has_reserved
}

/// Reserves capacity for a pending job, if it is starving and a reservation could unblock it. The
/// reservation replaces one on that cluster that [`may_replace_reservation`] allows. Returns whether it
/// was made.
pub fn try_reserve_capacity(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job_id: JobId,
) -> bool {
    let state = &mut context.state;
    let Some(cluster) = find_cluster_to_reserve(jobs.pending(), state, job_id) else {
        return false;
    };
    let cluster = state.clusters[cluster].id().to_owned();
    let mut age_key = job_id;
    if let Some(replaced) = state.reservations.find_starving_by_cluster(&cluster) {
        age_key = age_key.min(replaced.age_key);
        jobs.remove_reservation(replaced.job_id, state);
    }

    let request = jobs.pending().get_request(job_id);
    let reservation = Reservation {
        job_id,
        cluster,
        queue: request.queue.to_owned(),
        user: request.user.to_owned(),
        priority: request.priority,
        preemption_id: None,
        requirements: request.requirements.clone(),
        cluster_fraction: compute_cluster_fraction(state, &request),
        age_key,
        min_shortfall: i64::MAX,
        last_progress_time: context.time.leader_uptime,
        infeasible_since: None,
    };
    jobs.add_reservation(reservation, state);
    true
}

/// An older job replaces a reservation, and so does one that overrides it by priority. The latter
/// inherits its `age_key`, so that jobs cannot replace each other in a cycle.
fn may_replace_reservation(
    reservation: &Reservation,
    job_id: JobId,
    request: &QuotaRequest,
) -> bool {
    job_id < reservation.age_key
        || (request.queue == reservation.queue && request.priority > reservation.priority)
}

/// See [`Reservation::cluster_fraction`].
fn compute_cluster_fraction(state: &SchedulingState, request: &QuotaRequest) -> f64 {
    let mut blocked_fraction = 0.0_f64;
    for check in evaluate_queue_limits(state, request, CapacityBasis::Available) {
        if check.kind == LimitKind::QueueMaximum && !check.is_partition_total {
            let shortfall = check.compute_shortfall();
            let fraction = state
                .get_calculator()
                .compute_dominant_share(&shortfall, &check.requested);
            blocked_fraction = blocked_fraction.max(fraction);
        }
    }
    (1.0 - blocked_fraction).max(0.0)
}

/// The closest fit among the job's candidates that it may reserve. An unreserved cluster
/// is preferred.
fn find_cluster_to_reserve(
    pending: &PendingJobs,
    state: &SchedulingState,
    job_id: JobId,
) -> Option<ClusterIndex> {
    let reservations = &state.reservations;
    if !pending.starvation().is_starving(job_id) || reservations.find_by_job(job_id).is_some() {
        return None;
    }
    let request = pending.get_request(job_id);
    let candidates = pending.find_candidates(state, job_id)?;

    let check = find_blocking_limit(state, &request, &candidates, CapacityBasis::Available)?;
    let needs_capacity = matches!(
        check.kind,
        LimitKind::ClusterCapacity | LimitKind::QueueMaximum | LimitKind::ClusterQueueMasters
    );
    if !needs_capacity
        || state.is_observed(request.queue)
        || find_blocking_limit(state, &request, &candidates, CapacityBasis::Total).is_some()
    {
        return None;
    }

    let total_capacity_fit = ClusterFit::new(state, &request, CapacityBasis::Total);
    let current_fit = ClusterFit::new(state, &request, CapacityBasis::Available);
    let find_reservation =
        |index: ClusterIndex| reservations.find_starving_by_cluster(state.clusters[index].id());
    let reservable_clusters = candidates.iter().copied().filter(|index| {
        total_capacity_fit.fits_on_cluster(*index)
            && find_reservation(*index)
                .is_none_or(|reservation| may_replace_reservation(reservation, job_id, &request))
    });
    reservable_clusters.min_by_key(|index| {
        (
            find_reservation(*index).is_some(),
            current_fit.compute_shortfall_ppm(*index),
        )
    })
}

/// Assigns each job whose reservation is satisfied, ahead of the normal order, and removes the
/// reservations that are obsolete or have timed out. Returns whether any reservation has ended.
pub fn reconcile_reservations(jobs: &mut JobTable, context: &mut SchedulerContext) -> bool {
    let reservations = context.state.reservations.clone();
    for reservation in reservations.iter() {
        if reservation.is_preemption() {
            assign_if_admissible(jobs, context, reservation.job_id);
        } else {
            reconcile_reservation(jobs, context, reservation);
        }
    }
    context.state.reservations.iter().count() < reservations.iter().count()
}

/// For a preemptor, whose reservation `PreemptionController` removes if it is obsolete.
fn assign_if_admissible(jobs: &mut JobTable, context: &mut SchedulerContext, job_id: JobId) {
    let state = &context.state;
    let Some(candidates) = jobs.pending().find_candidates(state, job_id) else {
        return;
    };
    let request = jobs.pending().get_request(job_id);

    if find_blocking_limit(state, &request, &candidates, CapacityBasis::Available).is_none()
        && let Some(choice) = choose_cluster(jobs, context, job_id)
    {
        assign_job(jobs, context, job_id, choice, &[]);
    }
}

fn reconcile_reservation(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    reservation: &Reservation,
) {
    let job_id = reservation.job_id;
    let uptime = context.time.leader_uptime;
    let state = &mut context.state;

    match evaluate_reservation(jobs.pending(), state, reservation) {
        ReservationStatus::Satisfied => {
            if let Some(choice) = choose_cluster(jobs, context, job_id) {
                assign_job(jobs, context, job_id, choice, &[]);
            }
        }
        ReservationStatus::Obsolete => {
            jobs.remove_reservation(job_id, state);
        }
        ReservationStatus::Infeasible => {
            let start_time = reservation.infeasible_since.unwrap_or(uptime);
            if uptime >= start_time + state.config.get_capacity_loss_timeout() {
                jobs.remove_reservation(job_id, state);
            } else if reservation.infeasible_since.is_none() {
                state
                    .reservations
                    .update_reservation(job_id, |reservation| {
                        reservation.infeasible_since = Some(uptime);
                    });
            }
        }
        ReservationStatus::Waiting {
            shortfall,
            cluster_fraction,
        } => {
            let has_progress = shortfall < reservation.min_shortfall;
            let deadline = reservation.last_progress_time + state.config.reservation_timeout;
            if !has_progress && uptime >= deadline {
                expire_reservation(jobs, context, reservation);
                return;
            }

            if cluster_fraction != reservation.cluster_fraction {
                jobs.invalidate()
                    .record_reservation_change(&reservation.queue);
            }
            state
                .reservations
                .update_reservation(job_id, |reservation| {
                    reservation.infeasible_since = None;
                    reservation.cluster_fraction = cluster_fraction;
                    if has_progress {
                        reservation.min_shortfall = shortfall;
                        reservation.last_progress_time = uptime;
                    }
                });
        }
    }
}

/// A job that its user's limits block retains its reservation, because it must be assigned first when
/// one of that user's jobs ends.
fn evaluate_reservation(
    pending: &PendingJobs,
    state: &SchedulingState,
    reservation: &Reservation,
) -> ReservationStatus {
    let job_id = reservation.job_id;
    let candidates = pending.find_candidates(state, job_id).unwrap_or_default();
    let cluster = state.clusters.find_index(&reservation.cluster);
    let Some(cluster) = cluster.filter(|cluster| candidates.contains(cluster)) else {
        return ReservationStatus::Obsolete;
    };

    let request = pending.get_request(job_id);
    if find_blocking_limit(state, &request, &candidates, CapacityBasis::Available).is_none() {
        return ReservationStatus::Satisfied;
    }
    if find_blocking_limit(state, &request, &[cluster], CapacityBasis::Total).is_some() {
        return ReservationStatus::Infeasible;
    }

    let cluster_shortfall =
        ClusterFit::new(state, &request, CapacityBasis::Available).compute_shortfall_ppm(cluster);
    let queue_shortfall = evaluate_queue_limits(state, &request, CapacityBasis::Available)
        .iter()
        .filter(|check| !check.is_partition_total)
        .map(|check| check.compute_shortfall().memory_mb)
        .max();
    ReservationStatus::Waiting {
        shortfall: cluster_shortfall.saturating_add(queue_shortfall.unwrap_or(0)),
        cluster_fraction: compute_cluster_fraction(state, &request),
    }
}

/// The job may reserve again after another `reservation_timeout`.
fn expire_reservation(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    reservation: &Reservation,
) {
    let Some(job) = jobs.pending().get_job(reservation.job_id) else {
        return;
    };
    let timeout = context.state.config.reservation_timeout;

    jobs.remove_reservation(job.id(), &mut context.state);
    jobs.pending_mut()
        .set_starvation_deadline(job.id(), context.time.leader_uptime + timeout);

    let timeout = humantime::format_duration(timeout);
    let message = format!(
        "no capacity was freed for it on {} in {timeout}, so its reservation has expired for {timeout}",
        reservation.cluster
    );
    context.change_log.record_expired_reservation(job.id());
    context
        .change_log
        .record_event(&job, message.into(), "", context.time.unix_time_ms);
}
