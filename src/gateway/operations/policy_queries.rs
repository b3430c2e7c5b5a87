//! Gets, lists, watches and previews routing policies.

use std::sync::Arc;

use futures_util::{Stream, StreamExt, stream};

use super::{
    admission::CallContext,
    arguments::{parse_count, validate_single_line},
    job_filter::resolve_queue_filter,
    operation::Operation,
    pagination::{Page, PageItems},
    state_query::query_state,
};
use crate::{
    error::{Error, Result},
    federation::{MAX_QUEUE_BYTES, Policy, PolicyRecord, PolicySet},
    gateway::Gateway,
    job::RoutedJob,
    pb,
    scheduler::{
        SchedulingState,
        policy_preview::{self, PolicyPreview},
    },
    store::Store,
};

/// The value of `replay_jobs` that disables the replay.
const NO_REPLAY: i32 = -1;
const DEFAULT_REPLAY_JOBS: usize = 1000;
const MAX_REPLAY_JOBS: usize = 10_000;

pub fn get_policy(
    gateway: &Gateway,
    context: &CallContext,
    request: &pb::GetPolicyRequest,
) -> Result<pb::Policy> {
    context.require_operation(Operation::GetPolicy)?;

    let state = &gateway.get_snapshot().state;
    let queue = request.queue.as_str();
    let policy = if request.effective {
        let full_path = state
            .resolve_queue(queue)
            .map_or(queue, |resolved| &resolved.queue.path);
        state.policies.find_effective(full_path)
    } else {
        state.policies.get(queue)
    };

    let policy = policy.ok_or_else(|| Error::not_found("policy", queue))?;
    Ok(policy.to_proto())
}

pub fn list_policies(
    gateway: &Gateway,
    context: &CallContext,
    request: &pb::ListPoliciesRequest,
) -> Result<pb::ListPoliciesResponse> {
    context.require_operation(Operation::ListPolicies)?;
    let policy_set = &gateway.get_snapshot().state.policies;
    if request.deleted {
        return list_deleted_policies(policy_set, request);
    }

    let page = Page::new("policies", request.page_size, &request.page_token)?;
    let policies = policy_set
        .iter_after(page.start_after())
        .map(|policy| policy.to_proto());
    let policy_page = page.collect_items(policies, |policy| policy.queue.clone());

    Ok(pb::ListPoliciesResponse {
        policies: policy_page.items,
        next_page_token: policy_page.next_page_token,
        revision: policy_set.revision(),
        total_count: policy_set.count_policies() as i64,
    })
}

fn list_deleted_policies(
    policy_set: &PolicySet,
    request: &pb::ListPoliciesRequest,
) -> Result<pb::ListPoliciesResponse> {
    let page = Page::new("deletions", request.page_size, &request.page_token)?;
    let before_revision = page.parse_numeric_key()?.unwrap_or(i64::MAX);

    let deletions = policy_set.deletions();
    let policies = deletions
        .iter_before(before_revision)
        .cloned()
        .map(convert_record);
    let policy_page = page.collect_items(policies, |policy| policy.revision.to_string());

    Ok(pb::ListPoliciesResponse {
        policies: policy_page.items,
        next_page_token: policy_page.next_page_token,
        revision: policy_set.revision(),
        total_count: deletions.count_records() as i64,
    })
}

/// Lists the revisions of one policy, newest first.
pub async fn list_policy_revisions(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ListPolicyRevisionsRequest,
) -> Result<PageItems<pb::Policy>> {
    context.require_operation(Operation::ListPolicyRevisions)?;
    validate_single_line("queue", &request.queue, MAX_QUEUE_BYTES)?;
    let page = Page::with_filter(
        "revisions",
        &request.queue,
        request.page_size,
        &request.page_token,
    )?;

    let before_revision = page.parse_numeric_key()?.unwrap_or(i64::MAX);
    let page_size = page.size();
    let read_revisions = move |store: &mut Store| {
        store.list_policy_revisions(&request.queue, before_revision, page_size)
    };
    let stored_page = gateway.read_store(read_revisions).await?;

    let policies = stored_page.rows.into_iter().map(convert_record);
    let mut revisions = page.collect_items(policies, |policy| policy.revision.to_string());
    if stored_page.has_more
        && let Some(last) = revisions.items.last()
    {
        revisions.next_page_token = page.encode_token(last.revision);
    }
    Ok(revisions)
}

/// The first item of the stream has no policies, and contains the initial revision.
pub async fn watch_policies(
    gateway: &Arc<Gateway>,
    context: &CallContext,
    after_revision: Option<i64>,
) -> Result<impl Stream<Item = Result<pb::WatchPoliciesResponse>> + use<>> {
    context.require_operation(Operation::WatchPolicies)?;

    let latest_revision = gateway.get_snapshot().state.policies.revision();
    let start_revision = after_revision.unwrap_or(latest_revision);
    gateway
        .validate_position("after_revision", start_revision, |snapshot| {
            snapshot.state.policies.revision()
        })
        .await?;

    // Revision 0 requests every retained revision, so earlier deletions are not a gap.
    let allow_gaps_until = if start_revision == 0 {
        latest_revision
    } else {
        0
    };

    let first_response = pb::WatchPoliciesResponse {
        policies: Vec::new(),
        revision: start_revision,
    };
    let later_responses = stream::try_unfold(
        (gateway.clone(), start_revision),
        move |(gateway, revision)| async move {
            let records = gateway
                .wait_for_policies(revision, allow_gaps_until)
                .await?;

            let largest_page = Page::new("watch", i32::MAX, "")?;
            let policies = records.into_iter().map(convert_record);
            let policies = largest_page
                .collect_items(policies, |_| String::new())
                .items;

            let revision = policies.last().map_or(revision, |policy| policy.revision);
            let response = pb::WatchPoliciesResponse { policies, revision };
            Ok(Some((response, (gateway, revision))))
        },
    );
    Ok(stream::iter([Ok(first_response)]).chain(later_responses))
}

pub async fn preview_policy(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::PreviewPolicyRequest,
) -> Result<PolicyPreview> {
    context.require_operation(Operation::PreviewPolicy)?;
    let snapshot = gateway.get_snapshot();

    // A policy with only `queue` set means the effective policy of the queue with that name.
    let mut proto = request.policy.unwrap_or_default();
    let queue_only = pb::Policy {
        queue: proto.queue.clone(),
        ..Default::default()
    };
    if proto == queue_only
        && let Ok(resolved) = snapshot.state.resolve_queue(&proto.queue)
    {
        proto.queue = resolved.queue.path.to_string();
    }
    let policy = snapshot
        .state
        .policies
        .resolve_preview_policy(proto, gateway.config.params_encoding)?;

    let recent_jobs = if request.replay_jobs == NO_REPLAY {
        Vec::new()
    } else {
        let max_jobs = parse_count(
            "replay_jobs",
            request.replay_jobs,
            DEFAULT_REPLAY_JOBS,
            MAX_REPLAY_JOBS,
        )?;
        let policy_queue = policy.record.queue.clone();
        let read_jobs = move |store: &mut Store| {
            list_replay_jobs(store, &snapshot.state, &policy_queue, max_jobs)
        };
        gateway.read_store(read_jobs).await?
    };

    let query = move |state: &SchedulingState| {
        Ok(policy_preview::preview_policy(state, &policy, &recent_jobs))
    };
    query_state(gateway, context, request.assume, query).await
}

/// Returns the most recent assigned jobs that a policy for `policy_queue` would have routed.
fn list_replay_jobs(
    store: &mut Store,
    state: &SchedulingState,
    policy_queue: &str,
    max_jobs: usize,
) -> Result<Vec<RoutedJob>> {
    let queue = resolve_queue_filter(state, policy_queue).unwrap_or_default();
    let mut jobs = store.list_routed_jobs(&queue, max_jobs)?;
    jobs.retain(|job| {
        job.get_cluster().is_some()
            && job.requirements.pinned_cluster.is_empty()
            && state.policies.applies_to_queue(policy_queue, &job.queue)
    });
    Ok(jobs)
}

fn convert_record(record: PolicyRecord) -> pb::Policy {
    Policy::new(record).to_proto()
}
