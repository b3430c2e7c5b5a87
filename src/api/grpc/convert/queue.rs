//! Converts queues, user limits and queue updates to API messages.

use super::size_limit::{limit_diagnostics, limit_queue};
use crate::{
    gateway::operations::QueueUser,
    pb::{self, size::truncate_to_bytes},
    scheduler::{QueueRef, QueueUpdateResult, SchedulingState},
    store::MAX_PAGE_BYTES,
};

const MAX_LISTED_CHANGES: usize = 10_000;

pub fn build_queue(state: &SchedulingState, QueueRef { queue, capacities }: QueueRef) -> pb::Queue {
    let usage = state.usage.get_queue(&queue.path);
    let mut proto = capacities.queue_to_proto(queue);

    for partition in &mut proto.partitions {
        partition.used = Some(usage.get_used(&partition.partition).into());
    }
    if !state.queues.is_current(capacities) {
        proto.set_state(pb::QueueState::Draining);
    }
    if let Some((_, reason)) = state.find_pause(&queue.path) {
        proto.paused = true;
        proto.pause_reason.clone_from(reason);
    }

    proto.observe = state.is_observed(&queue.path);
    proto.waiting_jobs = usage.pending_count();
    proto.running_jobs = usage.active_count();
    proto.starting_jobs = state.starting_jobs.count_in_queue(&queue.path);
    limit_queue(&mut proto);
    proto
}

pub fn build_user_limit(
    state: &SchedulingState,
    QueueUser {
        leaf,
        partition,
        user,
    }: QueueUser,
) -> pb::GetUserLimitResponse {
    let usage = state.usage.get_queue(&leaf.queue.path).get_user(user);
    let user_limit = state.compute_user_limit(leaf, partition, user);

    pb::GetUserLimitResponse {
        queue: leaf.queue.path.to_string(),
        max_applications: state
            .queues
            .compute_application_limits(leaf)
            .map(|limits| limits.per_user),
        applications: usage.count_unfinished_jobs(),
        waiting_jobs: usage.pending_count().into(),
        starting_jobs: state.starting_jobs.count_of_user(&leaf.queue.path, user),
        ..user_limit.to_proto(usage.get_used(partition))
    }
}

pub fn build_user_limit_item(state: &SchedulingState, queue_user: QueueUser) -> pb::UserLimit {
    let user_limit = build_user_limit(state, queue_user);

    pb::UserLimit {
        queue: user_limit.queue,
        user: queue_user.user.to_owned(),
        partition: queue_user.partition.to_owned(),
        limit: user_limit.limit,
        ceiling: user_limit.ceiling,
        used: user_limit.used,
        headroom: user_limit.headroom,
        applications: user_limit.applications,
        waiting_jobs: user_limit.waiting_jobs,
        starting_jobs: user_limit.starting_jobs,
    }
}

pub fn build_reload_response(result: QueueUpdateResult) -> pb::ReloadQueuesResponse {
    let response = build_update_response(result);
    pb::ReloadQueuesResponse {
        revision: response.revision,
        changes: response.changes,
        findings: response.findings,
    }
}

pub fn build_rollback_response(result: QueueUpdateResult) -> pb::RollbackQueuesResponse {
    let response = build_update_response(result);
    pb::RollbackQueuesResponse {
        revision: response.revision,
        etag: response.etag,
        changes: response.changes,
        findings: response.findings,
    }
}

/// Limits the changes to `MAX_LISTED_CHANGES` and `MAX_PAGE_BYTES`. A warning counts the omitted ones.
pub fn build_update_response(result: QueueUpdateResult) -> pb::UpdateQueuesResponse {
    let mut changes = result.changes;
    let mut diagnostics = result.diagnostics;

    limit_diagnostics(&mut diagnostics);

    let change_count = changes.len();
    changes.truncate(MAX_LISTED_CHANGES);
    truncate_to_bytes(&mut changes, MAX_PAGE_BYTES);
    let omitted_count = change_count - changes.len();
    if omitted_count > 0 {
        diagnostics.push(pb::Finding {
            severity: pb::Severity::Warning.into(),
            reason: "TOO_MANY_CHANGES".into(),
            message: format!("{omitted_count} more changes are not listed"),
            ..Default::default()
        });
    }
    pb::UpdateQueuesResponse {
        revision: result.revision,
        etag: result.etag,
        expire_time: result.summary.expire_time,
        changes,
        findings: diagnostics,
        violations: Vec::new(),
    }
}

pub fn build_invalid_update_response(
    mut violations: Vec<pb::Violation>,
) -> pb::UpdateQueuesResponse {
    truncate_to_bytes(&mut violations, MAX_PAGE_BYTES);
    pb::UpdateQueuesResponse {
        violations,
        ..Default::default()
    }
}
