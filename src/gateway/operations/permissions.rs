//! Reports the caller's identity and permissions, from the checks that authorize each action.

use super::{
    admission::{CallContext, check_role},
    authorization::{
        authorize_job_update, authorize_queue_update, get_caller_groups, resolve_effective_user,
    },
    operation::Operation,
    redaction::authorize_private_text,
};
use crate::{
    error::{Error, Result},
    gateway::{Caller, Gateway},
    job::{self, Job},
    pb::{self, Action, JobState},
    scheduler::SchedulingState,
    store::StoredJob,
};

/// The actions for which the role in the operation's policy is the only requirement.
const ROLE_ACTIONS: [(Action, Operation); 4] = [
    (Action::CordonCluster, Operation::CordonCluster),
    (Action::RollBackPolicy, Operation::RollbackPolicy),
    (Action::RollBackQueues, Operation::RollbackQueues),
    (Action::ListQueueRevisions, Operation::ListQueueRevisions),
];

pub async fn get_caller(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::GetCallerRequest,
) -> Result<pb::GetCallerResponse> {
    context.require_operation(Operation::GetCaller)?;
    let caller = context.caller();
    let state = &gateway.get_snapshot().state;

    let mut permissions = Vec::new();
    for (action, operation) in ROLE_ACTIONS {
        permissions.push(build_permission(action, check_role(caller, operation)));
    }
    if !request.queue.is_empty() {
        let path = &state.resolve_queue(&request.queue)?.queue.path;
        permissions.extend(list_queue_permissions(caller, path, state));
    }
    if !request.job_id.is_empty() {
        let stored = gateway.get_stored_job(request.job_id.parse()?).await?;
        permissions.extend(list_job_permissions(caller, &stored, state));
    }

    Ok(pb::GetCallerResponse {
        user: caller.actor().to_owned(),
        groups: get_caller_groups(caller, state).to_vec(),
        administrator: caller.is_administrator(),
        service: caller.can_impersonate(),
        permissions,
    })
}

fn build_permission(action: Action, result: Result<()>) -> pb::Permission {
    pb::Permission {
        action: action.into(),
        allowed: result.is_ok(),
        reason: result.err().map_or_default(|error| error.to_string()),
    }
}

fn list_queue_permissions(
    caller: &Caller,
    path: &str,
    state: &SchedulingState,
) -> [pb::Permission; 2] {
    let authorization = authorize_queue_update(caller, path, state);
    let (pause_result, resume_result) = if state.pauses.contains_key(path) {
        let message = format!("{path} is already paused");
        (Err(Error::Denied(message)), authorization)
    } else {
        let message = format!("{path} is not paused itself");
        (authorization, Err(Error::Denied(message)))
    };

    [
        build_permission(Action::PauseQueue, pause_result),
        build_permission(Action::ResumeQueue, resume_result),
    ]
}

fn list_job_permissions(
    caller: &Caller,
    stored: &StoredJob,
    state: &SchedulingState,
) -> [pb::Permission; 4] {
    let job = &stored.job;
    [
        (Action::CancelJob, check_cancellation(caller, job, state)),
        (
            Action::SetJobPriority,
            check_priority_update(caller, job, state),
        ),
        (
            Action::ResubmitJob,
            check_resubmission(caller, stored, state),
        ),
        (Action::ReadJobOutput, authorize_private_text(caller, job)),
    ]
    .map(|(action, result)| build_permission(action, result))
}

fn check_cancellation(caller: &Caller, job: &Job, state: &SchedulingState) -> Result<()> {
    if !job.may_still_run() {
        return Err(Error::Denied(format!("job {} has finished", job.id())));
    }
    authorize_job_update(caller, job, state)
}

fn check_priority_update(caller: &Caller, job: &Job, state: &SchedulingState) -> Result<()> {
    if job.state() != JobState::Queued {
        return Err(Error::Denied(format!("job {} is not pending", job.id())));
    }
    authorize_job_update(caller, job, state)
}

/// The caller must be able to read the whole definition, and to submit as its user.
fn check_resubmission(caller: &Caller, stored: &StoredJob, state: &SchedulingState) -> Result<()> {
    let definition = &stored.submission.definition;
    job::validate_resubmission(&job::to_public_proto(&stored.job), definition)
        .map_err(Error::Denied)?;
    authorize_private_text(caller, &stored.job)?;
    resolve_effective_user(caller, &mut definition.user.clone(), state)?;
    Ok(())
}
