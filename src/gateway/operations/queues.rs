//! Reads one queue or user limit, and pauses and resumes queues.
//!
//! A queue is borrowed from a snapshot or from a temporary what-if state, so the ingress passes a
//! function that converts it.

use super::{
    admission::CallContext,
    arguments::{MAX_REASON_BYTES, validate_single_line},
    audit_details::Change,
    authorization::authorize_queue_update,
    operation::Operation,
    state_query::query_state,
};
use crate::{
    error::{Error, Result},
    gateway::{Batch, Gateway},
    pb,
    scheduler::{QueueRef, SchedulingState},
};

pub type ConvertQueue<T> = fn(&SchedulingState, QueueRef) -> T;
pub type ConvertUserLimit<T> = fn(&SchedulingState, QueueUser) -> T;

/// The scope of a user limit.
#[derive(Clone, Copy)]
pub struct QueueUser<'a> {
    pub leaf: QueueRef<'a>,
    pub partition: &'a str,
    pub user: &'a str,
}

pub async fn get_queue<T: Send + 'static>(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::GetQueueRequest,
    convert: ConvertQueue<T>,
) -> Result<T> {
    context.require_operation(Operation::GetQueue)?;

    let query =
        move |state: &SchedulingState| Ok(convert(state, state.resolve_queue(&request.path)?));
    query_state(gateway, context, request.assume, query).await
}

/// An empty `request.user` means the caller.
pub async fn get_user_limit<T: Send + 'static>(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::GetUserLimitRequest,
    convert: ConvertUserLimit<T>,
) -> Result<T> {
    context.require_operation(Operation::GetUserLimit)?;

    let user = if request.user.is_empty() {
        context.caller().user().map(str::to_owned)
    } else {
        Some(context.caller().map_user_name(&request.user).into_owned())
    };
    let query = move |state: &SchedulingState| {
        let Some(user) = &user else {
            let message = "user is required when the caller is not authenticated";
            return Err(Error::invalid("user", "REQUIRED", message));
        };

        let leaf = state.resolve_leaf("queue", &request.queue)?;
        let partition = &request.partition;
        if !partition.is_empty() && !state.clusters.has_partition(partition) {
            return Err(Error::not_found("partition", partition));
        }
        Ok(convert(
            state,
            QueueUser {
                leaf,
                partition,
                user,
            },
        ))
    };
    query_state(gateway, context, request.assume, query).await
}

pub async fn pause_queue<T>(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::PauseQueueRequest,
    convert: ConvertQueue<T>,
) -> Result<T> {
    context.require_operation(Operation::PauseQueue)?;
    validate_single_line("reason", &request.reason, MAX_REASON_BYTES)?;

    set_pause(
        gateway,
        context,
        request.path,
        Some(request.reason),
        convert,
    )
    .await
}

pub async fn resume_queue<T>(
    gateway: &Gateway,
    context: &CallContext,
    queue_name: String,
    convert: ConvertQueue<T>,
) -> Result<T> {
    context.require_operation(Operation::ResumeQueue)?;
    set_pause(gateway, context, queue_name, None, convert).await
}

/// A `reason` of `None` resumes the queue.
async fn set_pause<T>(
    gateway: &Gateway,
    context: &CallContext,
    queue_name: String,
    reason: Option<String>,
    convert: ConvertQueue<T>,
) -> Result<T> {
    let change = Change::Queue {
        name: queue_name.clone(),
        reason: reason.clone(),
    };

    let caller = context.caller().clone();
    let command = move |batch: &mut Batch| {
        let state = batch.scheduler.state();
        let queue = state.resolve_queue(&queue_name)?.queue;
        authorize_queue_update(&caller, &queue.path, state)?;
        batch.scheduler.set_pause(&queue_name, reason)
    };
    let (queue_path, committed) = gateway.run_command(command).await?;
    context.record_change(change);

    let state = &committed.snapshot.state;
    Ok(convert(state, state.resolve_queue(&queue_path)?))
}
