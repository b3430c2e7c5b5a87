//! Leases, through which agents and submitters acquire their jobs. Each attempt is leased only once.

use std::sync::Arc;

use prost::Message;
use rand::RngExt;

use super::{lifecycle::transition_job, table::JobTable};
use crate::{
    error::{Error, Result},
    job::{Job, JobId, JobUpdate, OutputTail, Transition},
    scheduler::{capabilities::DispatchMode, context::SchedulerContext},
};

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum LeaseTarget {
    /// The tasks that are assigned to this cluster.
    Cluster(String),
    /// One job that its submitter starts.
    Job(JobId),
}

pub struct LeaseRequest<'a> {
    pub target: &'a LeaseTarget,
    /// A repeated id returns the unfinished jobs that the first call leased.
    pub request_id: &'a str,
    pub max_jobs: usize,
    /// The limit on the total size of the jobs with their definitions. A lease in a response that no
    /// client can receive would be lost.
    pub max_definition_bytes: usize,
}

/// An update from the holder of a lease. The token identifies the assignment.
pub struct LeaseReport {
    pub token: String,
    pub update: JobUpdate,
    /// Replaces the attempt's stored output.
    pub output: Option<OutputTail>,
}

pub fn lease_jobs(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    request: &LeaseRequest,
    actor: &str,
) -> Result<Vec<Arc<Job>>> {
    let selected_jobs = match request.target {
        LeaseTarget::Cluster(cluster) => select_tasks(jobs, context, cluster, request)?,
        LeaseTarget::Job(job_id) => Vec::from_iter(select_submitter_job(
            jobs,
            context,
            *job_id,
            request.request_id,
        )?),
    };

    let mut leased_jobs = Vec::with_capacity(selected_jobs.len());
    for job in selected_jobs {
        if job.may_have_started() {
            // The request is a retry, and this job was leased by its first call.
            jobs.record_report(job.id(), context.time.leader_uptime);
            leased_jobs.push(job);
        } else {
            let token = format!("{:032x}", context.rng.random::<u128>());
            let transition = Transition::GrantLease {
                token,
                request_id: request.request_id.to_owned(),
            };
            leased_jobs.extend(transition_job(jobs, context, job, transition, actor));
        }
    }
    Ok(leased_jobs)
}

fn select_tasks(
    jobs: &JobTable,
    context: &SchedulerContext,
    cluster: &str,
    request: &LeaseRequest,
) -> Result<Vec<Arc<Job>>> {
    if context
        .state
        .get_cluster(cluster)?
        .capabilities()
        .dispatch_mode
        != DispatchMode::Pull
    {
        let message = format!("{cluster} is not a lease cluster: the gateway dispatches its jobs");
        return Err(Error::precondition("NOT_A_LEASE_CLUSTER", message));
    }
    if let Some(leased_tasks) = jobs.active().find_leased_tasks(cluster, request.request_id) {
        return Ok(leased_tasks);
    }

    let mut tasks = Vec::new();
    let mut total_bytes = 0;
    for task in jobs
        .active()
        .iter_unleased_tasks(cluster)
        .take(request.max_jobs)
    {
        // A lease repeats the queue as `cluster_queue`.
        total_bytes += task.definition_bytes as usize + task.encoded_len() + task.queue.len();
        if total_bytes > request.max_definition_bytes {
            break;
        }
        tasks.push(task.clone());
    }
    Ok(tasks)
}

/// Returns `None` while the job is pending.
fn select_submitter_job(
    jobs: &JobTable,
    context: &SchedulerContext,
    job_id: JobId,
    request_id: &str,
) -> Result<Option<Arc<Job>>> {
    let Some(job) = jobs
        .find_job(job_id, context)
        .filter(|job| job.outcome.is_none())
    else {
        return Err(Error::precondition(
            "JOB_ENDED",
            format!("job {job_id} has finished"),
        ));
    };
    if !job.requirements.launch().is_submitter() {
        let message = format!("job {job_id} does not have a submitter launch");
        return Err(Error::precondition("NOT_A_SUBMITTER_JOB", message));
    }
    let Some(assignment) = &job.assignment else {
        return Ok(None);
    };

    if job.may_have_started() && assignment.lease_request_id != request_id {
        let message = format!("job {job_id} was leased by a call with another request_id");
        return Err(Error::precondition("ALREADY_LEASED", message));
    }
    Ok(Some(job))
}

/// Applies a report on `job`, and renews its lease. A report on an attempt that has ended changes nothing.
pub fn apply_lease_report(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: Arc<Job>,
    LeaseReport {
        token,
        mut update,
        output,
    }: LeaseReport,
    actor: &str,
) -> Result<Arc<Job>> {
    if job.is_ended_lease(&token) {
        return Ok(job);
    }
    match &job.assignment {
        Some(assignment) if !token.is_empty() && assignment.lease_token == token => {
            update.assignment_id = assignment.id;
        }
        _ => {
            return Err(Error::Denied(format!(
                "the token is not the lease token of job {}",
                job.id()
            )));
        }
    }

    // A delayed report must not replace the output of the final one.
    if let Some(output) = output
        && job.may_still_run()
    {
        context.change_log.record_output(&job, output);
    }
    let updated_job = transition_job(
        jobs,
        context,
        job.clone(),
        Transition::LeaseReport(update),
        actor,
    );
    Ok(updated_job.unwrap_or(job))
}
