//! Accepts a new job. Entry point: [`submit_job`].

use std::sync::Arc;

use prost::Message;

use super::{
    admission::Admission,
    application_limits::{build_exhausted_error, check_pending_count},
    auto_created_queues::apply_auto_created_queues,
    changes::ShadowResult,
    context::SchedulerContext,
    cycle::{assign_new_job, plan_uncontended_assignment, run_scheduling_cycle},
    decision::PendingReason,
    jobs::JobTable,
    pending::JobSortKey,
};
use crate::{
    error::Result,
    job::{ApplicationRecord, Job, JobId, RetryState},
    pb::{self, JobState, Verdict, Violation, WaitReason},
};

/// A parsed job, with the violations that parsing found.
#[derive(Clone, Default)]
pub struct Submission {
    pub definition: pb::JobDefinition,
    /// The groups of the job's user.
    pub groups: Vec<String>,
    /// The users that an earlier attempt of this submission may have, if the user mapping has changed since.
    pub former_users: Vec<String>,
    pub violations: Vec<Violation>,
    /// See [`Job::unique_tag`].
    pub unique_tag: String,
    /// Rejects the job unless it can be assigned immediately.
    pub fail_if_pending: bool,
    /// No job of the same request has a higher priority, so this one may be assigned before the others are read.
    pub has_highest_priority: bool,
    /// 0 for no limit.
    pub max_wait_ms: i64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Accepted {
    New(JobId),
    /// An earlier submission created this job, and no new one was created.
    Existing(JobId),
}

pub fn submit_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    submission: &Submission,
    actor: &str,
) -> Result<Accepted> {
    let definition = &submission.definition;
    // A shadow result and `fail_if_pending` must include the usage of the earlier commands in the batch.
    if submission.fail_if_pending || context.state.has_observed_queues() {
        run_scheduling_cycle(jobs, context);
    }

    let mut admission = Admission::evaluate(
        &context.state,
        definition,
        &submission.groups,
        submission.violations.clone(),
    );
    admission.require_launch();
    admission.check_valid()?;
    for user in std::iter::once(&definition.user).chain(&submission.former_users) {
        if let Some(job_id) = jobs.find_by_unique_tag(user, &submission.unique_tag) {
            return Ok(Accepted::Existing(job_id));
        }
    }

    let mut message = format!("accepted in {}", admission.get_queue());
    let mut shadow_result = None;
    if context.state.is_observed(admission.get_queue()) {
        let (result, description) = evaluate_shadow_result(&admission);
        message += &format!("; with limits enforced, it would be {description}");
        shadow_result = Some(result);
    } else if let Some(rejection) = admission.find_limit_rejection() {
        return Err(rejection.error);
    }
    if submission.fail_if_pending {
        require_immediate_assignment(jobs, context, &admission, definition)?;
    }
    check_pending_count(&context.state)?;

    let admitted = admission.into_admitted()?;
    if let Some(queues) = admitted.new_queues {
        apply_auto_created_queues(jobs, context, queues);
    }

    let now_ms = context.time.unix_time_ms;
    let job_id = context.change_log.allocate_job_id(now_ms);
    let job = Job {
        raw_id: job_id.0,
        user: definition.user.clone(),
        queue: admitted.queue.to_string(),
        priority: definition.priority,
        state: JobState::Queued.into(),
        requirements: admitted.requirements,
        submit_time_ms: now_ms,
        wait_deadline_ms: if submission.max_wait_ms > 0 {
            now_ms.saturating_add(submission.max_wait_ms)
        } else {
            0
        },
        max_runtime_ms: admitted.max_runtime_ms,
        definition_bytes: definition.encoded_len() as u32,
        unique_tag: submission.unique_tag.clone(),
        submitted_by: if actor == definition.user {
            String::new()
        } else {
            actor.to_owned()
        },
        retry: RetryState::from_definition(definition, submission.max_wait_ms),
        application: ApplicationRecord::from_definition(definition),
        ..Job::default()
    };
    let job = Arc::new(job);
    let change_log = &mut context.change_log;
    change_log.record_event(&job, message.into(), actor, now_ms);
    change_log.record_job(job.clone()).shadow_result = shadow_result;

    add_new_job(jobs, context, job, submission);
    Ok(Accepted::New(job_id))
}

/// Adds the job to the table: as assigned if it is uncontended or may not be pending, and otherwise
/// as pending.
fn add_new_job(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    job: Arc<Job>,
    submission: &Submission,
) {
    if submission.has_highest_priority
        && let Some(plan) = plan_uncontended_assignment(jobs, context, &job)
    {
        plan.apply_assignment(jobs, context, job);
        return;
    }

    jobs.apply_job_change(&job, context);
    if submission.fail_if_pending {
        assign_new_job(jobs, context, job.id());
    }
}

/// Returns the job's result with limits enforced, and its description for the job's history.
fn evaluate_shadow_result(admission: &Admission) -> (ShadowResult, String) {
    if let Some(rejection) = admission.find_limit_rejection() {
        let reason = rejection
            .kind
            .map_or(WaitReason::Unspecified, WaitReason::from);
        return (
            ShadowResult {
                verdict: Verdict::Never,
                reason,
            },
            format!("rejected: {}", rejection.error),
        );
    }

    match admission.evaluate_decision().pending_reason {
        Some(reason) => {
            let result = ShadowResult {
                verdict: Verdict::Later,
                reason: WaitReason::from(&reason),
            };
            (result, format!("pending because {reason}"))
        }
        None => {
            let result = ShadowResult {
                verdict: Verdict::Now,
                reason: WaitReason::Unspecified,
            };
            (result, "assigned immediately".to_owned())
        }
    }
}

fn require_immediate_assignment(
    jobs: &JobTable,
    context: &SchedulerContext,
    admission: &Admission,
    definition: &pb::JobDefinition,
) -> Result<()> {
    let queue = admission.get_queue();
    let is_observed = context.state.is_observed(queue);
    let find_starving_job = || {
        let sort_key = JobSortKey::new(definition.priority, JobId(i64::MAX));
        let job_id =
            jobs.pending()
                .find_job_ahead(&context.state, &admission.get_request(), sort_key)?;
        Some(PendingReason::BehindStarvingJob {
            user: definition.user.clone(),
            job_id,
        })
    };

    let pending_reason = admission.evaluate_decision().pending_reason;
    let enforced_reason = pending_reason.filter(|reason| !(is_observed && reason.is_limit()));
    // Earlier jobs that the cycle's budget has postponed may need the same capacity.
    let has_postponed_jobs = !is_observed && jobs.pending().has_postponed_work();
    let postponed_reason = has_postponed_jobs.then_some(PendingReason::BehindEarlierJobs);

    match enforced_reason
        .or_else(find_starving_job)
        .or(postponed_reason)
    {
        None => Ok(()),
        Some(reason) => {
            let message =
                format!("refuse_if_waiting is set, and the job would be pending because {reason}");
            Err(build_exhausted_error("CANNOT_GO_NOW", queue, message))
        }
    }
}
