//! The actions of agents and drivers on assigned jobs: leasing, dispatching and reporting.

use rand::RngExt;

use crate::{
    gateway::simulation::{
        environment::{CLUSTERS, choose_random_element},
        runner::Simulation,
    },
    job::{JobId, JobUpdate, Outcome, StatusChange},
    pb::JobState::{Assigned, Failed, Lost, Running, Submitted, Succeeded},
    resources::Resources,
    scheduler::{LeaseReport, LeaseRequest, LeaseTarget},
};

#[derive(Clone, Copy, PartialEq)]
pub enum UpdateKind {
    /// The next lifecycle state of the job on its cluster.
    Status,
    /// The running job reports a different usage.
    Usage,
}

/// Request ids are often reused, as after a lost response.
pub fn lease_jobs(simulation: &mut Simulation) {
    let mut job_id = None;
    if simulation.rng.random_bool(0.3) {
        job_id = simulation.choose_job(&[Assigned, Submitted]);
    }
    let target = match job_id {
        Some(job_id) => LeaseTarget::Job(job_id),
        None => {
            LeaseTarget::Cluster(choose_random_element(&mut simulation.rng, &CLUSTERS[..2]).into())
        }
    };
    let request_id = simulation.rng.random_range(0..12).to_string();

    simulation.send_command(
        move |batch| {
            let request = LeaseRequest {
                target: &target,
                request_id: &request_id,
                max_jobs: 3,
                max_definition_bytes: 1 << 20,
            };
            batch.scheduler.lease_jobs(&request, "")
        },
        |checker, leased_jobs| {
            for job in &leased_jobs {
                checker.record_dispatch(job);
            }
        },
    );
}

/// Sends an update on one assigned job, as its cluster could.
pub fn advance_job(simulation: &mut Simulation, kind: UpdateKind) {
    let mut states = vec![Assigned, Submitted, Running];
    if simulation.rng.random_bool(0.2) {
        states.push(Lost);
    }
    let Some(job_id) = simulation.choose_job(&states) else {
        return;
    };

    let job = simulation.checker.model.jobs.get_mut(&job_id).unwrap();
    let assignment = job.record.assignment.as_ref().unwrap();
    let assignment_id = assignment.id;
    let is_leased = job.record.requirements.launch().is_leased();
    let finished = StatusChange::Finished(Outcome::new(
        choose_random_element(&mut simulation.rng, &[Succeeded, Failed]),
        "",
    ));

    let status = match (
        job.assignment_on_cluster,
        simulation.rng.random_range(0..10),
    ) {
        (None, _) if kind == UpdateKind::Usage => return,
        (None, _) if job.has_run => finished,
        (None, _) if is_leased => return lease_jobs(simulation),
        (None, 0..7) if !assignment.dispatched => StatusChange::Dispatching,
        (None, _) => StatusChange::Requeued("not sent".into()),
        (Some(_), _) if kind == UpdateKind::Usage => StatusChange::Running,
        (Some(_), 0) if !job.has_run && !is_leased => StatusChange::Rejected("invalid".into()),
        (Some(_), 1) => StatusChange::Submitted,
        (Some(_), 2..4) => StatusChange::Running,
        (Some(_), _) => finished,
    };

    if matches!(status, StatusChange::Running | StatusChange::Finished(_)) {
        job.has_run = true;
    }
    if matches!(
        status,
        StatusChange::Finished(_) | StatusChange::Rejected(_) | StatusChange::Requeued(_)
    ) {
        job.assignment_on_cluster = None;
        job.completed_assignments.insert(assignment_id);
    }

    let mut update = JobUpdate {
        job_id,
        assignment_id,
        status,
        ..JobUpdate::default()
    };
    simulation.sent_updates.push(update.clone());
    if kind == UpdateKind::Usage {
        update.used = Some(Resources::new(1024 * simulation.rng.random_range(0..8), 1));
    }
    send_update(simulation, update);
}

/// Delivers an earlier update again, mostly for an unfinished job, where it could corrupt state.
pub fn replay_stale_update(simulation: &mut Simulation) {
    let includes_finished = simulation.rng.random_bool(0.2);
    let jobs = &simulation.checker.model.jobs;
    let updates: Vec<_> = simulation
        .sent_updates
        .iter()
        .filter(|update| includes_finished || jobs[&update.job_id].record.is_unfinished())
        .collect();
    if updates.is_empty() {
        return;
    }

    let update = choose_random_element(&mut simulation.rng, &updates).clone();
    if simulation.modified_job_ids.insert(update.job_id) {
        send_update(simulation, update);
    }
}

/// Sends `update` as a lease report if its assignment had a lease, and otherwise as a driver's update.
fn send_update(simulation: &mut Simulation, update: JobUpdate) {
    let JobUpdate {
        job_id,
        assignment_id,
        status,
        ..
    } = &update;
    simulation.checker.trace.push(format!(
        "update on {job_id}, assignment {assignment_id}: {status:?}"
    ));

    let is_dispatch = *status == StatusChange::Dispatching;
    let lease_tokens = &simulation.checker.model.jobs[job_id].lease_tokens;
    let token = lease_tokens.get(assignment_id).cloned().unwrap_or_default();

    simulation.send_command(
        move |batch| {
            let job = batch.get_job(update.job_id)?;
            if token.is_empty() {
                return Ok(batch.scheduler.apply_driver_update(update, Some(job)));
            }
            batch
                .scheduler
                .apply_lease_report(
                    job,
                    LeaseReport {
                        token,
                        update,
                        output: None,
                    },
                    "",
                )
                .map(Some)
        },
        move |checker, updated_job| {
            if let Some(job) = updated_job
                && is_dispatch
            {
                checker.record_dispatch(&job);
            }
        },
    );
}

/// Finishes one job that uses quota, if there is one.
pub fn finish_job(simulation: &mut Simulation) {
    if let Some(job_id) = simulation.choose_job(&[Assigned, Submitted, Running]) {
        send_success(simulation, job_id);
    }
}

/// Finishes every job that uses quota. Returns their count.
pub fn finish_active_jobs(simulation: &mut Simulation) -> usize {
    let jobs = simulation.checker.model.jobs.iter();
    let job_ids: Vec<_> = jobs
        .filter(|(_, job)| job.active_cluster.is_some())
        .map(|(job_id, _)| *job_id)
        .collect();

    for job_id in &job_ids {
        send_success(simulation, *job_id);
    }
    job_ids.len()
}

fn send_success(simulation: &mut Simulation, job_id: JobId) {
    let job = simulation.checker.model.jobs.get_mut(&job_id).unwrap();
    let assignment_id = job.record.assignment.as_ref().unwrap().id;
    job.assignment_on_cluster = None;
    job.completed_assignments.insert(assignment_id);

    let update = JobUpdate {
        job_id,
        assignment_id,
        status: StatusChange::Finished(Outcome::new(Succeeded, "")),
        ..JobUpdate::default()
    };
    simulation.send_command(
        move |batch| Ok(batch.scheduler.apply_driver_update(update, None)),
        |_, _| {},
    );
}
