//! The calls that read queues. They describe the gateway's queues, whose capacity is that of all clusters.

use std::sync::Arc;

use bytes::Bytes;

use super::{applications::list_reports, responses::encode_response};
use crate::{
    api::hadoop_rpc::{RpcCall, RpcResult},
    error::Error,
    gateway::{
        Gateway,
        operations::{self, Operation},
    },
    hadoop::pb::{self as hadoop_pb, ApplicationState, QueueInfo, queue_info::State},
    pb,
    scheduler::{QueueRef, SchedulingState},
};

/// The `yarn` command selects the columns that it prints by this value.
const SCHEDULER_TYPE: &str = "CapacityScheduler";
/// Hadoop's value for a queue whose capacity is not a weight.
const NO_WEIGHT: f32 = -1.0;

pub async fn get_queue_info(gateway: &Arc<Gateway>, call: &RpcCall) -> RpcResult<Bytes> {
    let request: hadoop_pb::GetQueueInfoRequest = call.decode_request()?;
    let mut queue_info = find_queue_info(gateway, call, &request).await?;

    if let Some(queue_info) = &mut queue_info
        && request.include_applications()
    {
        let list_request = hadoop_pb::GetApplicationsRequest {
            queues: vec![queue_info.path().to_owned()],
            states: vec![
                ApplicationState::Accepted.into(),
                ApplicationState::Running.into(),
            ],
            ..Default::default()
        };
        queue_info.applications = list_reports(gateway, call, list_request).await?;
    }
    encode_response(&hadoop_pb::GetQueueInfoResponse { queue_info })
}

pub fn get_queue_user_acls(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let admitted_call = call.admit_operation(Operation::ListQueues)?;
    let queues = operations::list_queue_acls(gateway, admitted_call.context())?;
    encode_response(&hadoop_pb::GetQueueUserAclsResponse { queues })
}

/// Clients expect an empty response for an unknown queue.
async fn find_queue_info(
    gateway: &Gateway,
    call: &RpcCall,
    request: &hadoop_pb::GetQueueInfoRequest,
) -> RpcResult<Option<QueueInfo>> {
    let convert: fn(&SchedulingState, QueueRef) -> QueueInfo =
        match (request.include_child_queues(), request.recursive()) {
            (false, _) => |state, queue| build_queue_tree(state, queue, 0),
            (true, false) => |state, queue| build_queue_tree(state, queue, 1),
            (true, true) => |state, queue| build_queue_tree(state, queue, usize::MAX),
        };
    let queue_request = pb::GetQueueRequest {
        path: request.queue_name().to_owned(),
        assume: None,
    };

    let admitted_call = call.admit_operation(Operation::GetQueue)?;
    match operations::get_queue(gateway, admitted_call.context(), queue_request, convert).await {
        Err(Error::NotFound { .. }) => Ok(None),
        result => Ok(Some(result?)),
    }
}

/// Includes `max_depth` levels of descendants.
fn build_queue_tree(state: &SchedulingState, queue_ref: QueueRef, max_depth: usize) -> QueueInfo {
    let mut queue_info = build_queue_info(state, queue_ref);
    if max_depth > 0 {
        let capacities = queue_ref.capacities;
        for queue in capacities.config().iter_children(queue_ref.queue) {
            let child = build_queue_tree(state, QueueRef { queue, capacities }, max_depth - 1);
            queue_info.children.push(child);
        }
    }
    queue_info
}

/// As in Hadoop, the capacities are fractions of the parent's, in the default partition.
fn build_queue_info(
    state: &SchedulingState,
    QueueRef { queue, capacities }: QueueRef,
) -> QueueInfo {
    let proto = capacities.queue_to_proto(queue);
    let parent = capacities.config().get_parent(queue).unwrap_or(queue);
    let fractions = capacities.get_capacity(queue, "").fractions();
    let parent_fractions = capacities.get_capacity(parent, "").fractions();

    let used = state.usage.get_queue(&queue.path).get_used("");
    let guarantee = &capacities.get_capacity(queue, "").min;
    let used_share = state
        .get_calculator()
        .compute_dominant_share(used, guarantee);

    let queue_state = if !state.queues.is_current(capacities) {
        State::Draining
    } else if queue.is_stopped {
        State::Stopped
    } else {
        State::Running
    };
    let max_parallel_apps = queue.max_parallel_apps.unwrap_or(i64::MAX);

    QueueInfo {
        name: Some(queue.get_short_name().to_owned()),
        path: Some(proto.path),
        state: Some(queue_state.into()),
        capacity: Some(replace_non_finite(fractions.min / parent_fractions.min)),
        maximum_capacity: Some(replace_non_finite(fractions.max / parent_fractions.max)),
        current_capacity: Some(replace_non_finite(used_share as f32)),
        weight: Some(NO_WEIGHT),
        accessible_node_labels: proto.accessible_partitions,
        default_node_label_expression: Some(proto.default_partition)
            .filter(|partition| !partition.is_empty()),
        preemption_disabled: Some(!proto.preemptible),
        intra_queue_preemption_disabled: Some(true),
        max_parallel_apps: Some(max_parallel_apps.try_into().unwrap_or(i32::MAX)),
        scheduler_type: Some(SCHEDULER_TYPE.to_owned()),
        children: Vec::new(),
        applications: Vec::new(),
    }
}

/// A fraction of an empty capacity is zero.
fn replace_non_finite(fraction: f32) -> f32 {
    if fraction.is_finite() { fraction } else { 0.0 }
}
