//! Classifies the applications that no active job owns: each belongs to a lost or finished job, or
//! is external.

use std::{sync::Arc, time::Instant};

use super::state::PollState;
use crate::{
    clusters::{
        runtime::{AssignedJob, DriverResult},
        yarn::{
            application::Application,
            cluster::YarnCluster,
            status::{is_job_application, to_job_update},
            submitter::is_submitter_application,
        },
    },
    job::{Job, JobUpdate, Measurement, StatusChange, StopRequest, get_last_attempt_usage},
    pb::{EndReason, JobState},
};

#[derive(Default)]
pub struct UnownedApps<'a> {
    /// The updates on lost jobs, and the revised measurements of finished ones.
    pub job_updates: Vec<JobUpdate>,
    /// The unfinished applications that count as external usage.
    pub external_apps: Vec<&'a Application>,
    /// The unfinished and finished applications whose usage no job accounts.
    pub unaccounted_apps: Vec<&'a Application>,
}

/// Whether `app`, which has the tag of `job`, belongs to it.
pub fn is_owned_by(app: &Application, job: &Job) -> bool {
    AssignedJob::from_job(job).is_some_and(|assigned| match job.requirements.launch() {
        launch if launch.is_yarn_application() => is_job_application(app, assigned),
        _ => is_submitter_application(app, assigned),
    })
}

/// Also enqueues a kill for each application that the gateway submitted for a finished job.
pub async fn classify_unowned_apps<'a>(
    cluster: &YarnCluster,
    state: &mut PollState,
    apps: &[&'a Application],
    observed_at: Instant,
) -> DriverResult<UnownedApps<'a>> {
    let known_external_ids = std::mem::take(&mut state.external_app_ids);
    let mut unowned = UnownedApps::default();

    for &app in apps {
        let tagged_job_id = app.iter_tagged_job_ids().next();
        let cached_is_accounted = known_external_ids.get(&app.id).copied();
        let tagged_job = match tagged_job_id {
            Some(job_id) if cached_is_accounted.is_none() => {
                cluster.runtime.context.find_stored_job(job_id).await?
            }
            _ => None,
        };
        let is_accounted = cached_is_accounted.unwrap_or_else(|| {
            tagged_job
                .as_ref()
                .is_some_and(|job| is_accounted_by(app, job))
        });
        let owner = tagged_job
            .filter(|job| job.cluster() == cluster.runtime.cluster_id && is_owned_by(app, job));

        match owner {
            Some(job) if job.state() == JobState::Lost => {
                unowned.job_updates.extend(build_lost_job_update(app, &job));
            }
            // The job changed after the list of active jobs was read.
            Some(job) if job.is_unfinished() => {}
            Some(job) if !app.is_unfinished() && is_accounted => {
                unowned
                    .job_updates
                    .extend(build_usage_correction(app, &job));
            }
            Some(job) if job.requirements.launch().is_yarn_application() => {
                enqueue_kill(cluster, job, observed_at);
            }
            _ => {
                if tagged_job_id.is_some() {
                    state.external_app_ids.insert(app.id.clone(), is_accounted);
                }
                if app.is_unfinished() {
                    unowned.external_apps.push(app);
                }
                if !is_accounted {
                    unowned.unaccounted_apps.push(app);
                }
            }
        }
    }
    Ok(unowned)
}

/// Whether the usage of `job` includes `app`, which has its tag. The attempt may have ended since `app` was listed.
fn is_accounted_by(app: &Application, job: &Job) -> bool {
    if job.requirements.launch().is_yarn_application() {
        return is_owned_by(app, job) || (app.user == job.user && job.get_attempt_number() > 1);
    }
    let outcome = job.outcome.as_ref();
    is_owned_by(app, job) && outcome.is_none_or(|outcome| app.started_time <= outcome.end_time_ms)
}

/// The ResourceManager may release an application's last containers after it has listed it as finished.
fn build_usage_correction(app: &Application, job: &Job) -> Option<JobUpdate> {
    let usage = app.get_measured_usage()?;
    if !job.requirements.launch().is_yarn_application() || usage == get_last_attempt_usage(job) {
        return None;
    }
    Some(JobUpdate {
        measurement: Measurement::Total(usage),
        ..AssignedJob::from_job(job)?.build_update(StatusChange::Unchanged)
    })
}

fn build_lost_job_update(app: &Application, job: &Job) -> Option<JobUpdate> {
    let assigned = AssignedJob::from_job(job)?;

    if !app.is_unfinished() {
        // The outcome of a submitter's job depends on its command, and not on one application.
        let is_application = job.requirements.launch().is_yarn_application();
        return is_application.then(|| to_job_update(app, assigned));
    }
    if app.is_stale {
        return None;
    }

    Some(JobUpdate {
        used: Some(app.compute_total_usage()),
        ..assigned.build_update(StatusChange::Running)
    })
}

/// Kills the application of a finished job. Its submission was delayed until the ResourceManager
/// had evicted the fencing application. The stop request exists only in the task's copy of `job`.
fn enqueue_kill(cluster: &YarnCluster, mut job: Job, observed_at: Instant) {
    if let Some(assignment) = &mut job.assignment {
        assignment.stop_request = Some(StopRequest::new(
            EndReason::Cancelled,
            "the job has already finished",
        ));
    }
    cluster
        .runtime
        .work_queue
        .enqueue_job(&Arc::new(job), observed_at);
}
