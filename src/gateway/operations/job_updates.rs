//! Cancels and updates jobs.

use std::sync::Arc;

use super::{
    admission::CallContext,
    arguments::{MAX_BATCH_ITEMS, MAX_REASON_BYTES, validate_single_line},
    audit_details::{Change, Denials},
    authorization::authorize_job_update,
    job_filter::build_job_query,
    operation::Operation,
    pagination::Page,
    redaction::JobView,
};
use crate::{
    error::{Error, Result, truncate_for_message},
    gateway::{Batch, Caller, Gateway},
    job::{Job, JobId},
    pb::{self, JobState},
    queues::MAX_PATH_BYTES,
    scheduler::{PendingJobUpdate, QueueMove, SchedulingState},
    store::{JobQuery, Store, SubmissionRecord},
};

const UNFINISHED_STATES: [JobState; 4] = [
    JobState::Queued,
    JobState::Assigned,
    JobState::Submitted,
    JobState::Running,
];

/// A job as `CancelJobs` read it from the store.
struct ListedJob {
    job_id: JobId,
    queue: String,
    may_still_run: bool,
}

impl From<Job> for ListedJob {
    fn from(job: Job) -> Self {
        Self {
            job_id: job.id(),
            may_still_run: job.may_still_run(),
            queue: job.queue,
        }
    }
}

pub async fn cancel_job(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::CancelJobRequest,
) -> Result<JobView> {
    context.require_operation(Operation::CancelJob)?;
    validate_single_line("reason", &request.reason, MAX_REASON_BYTES)?;
    let job_id = request.id.parse()?;

    let caller = context.caller().clone();
    let command = move |batch: &mut Batch| {
        let job = batch.get_job(job_id)?;
        authorize_job_update(&caller, &job, batch.scheduler.state())?;
        batch
            .scheduler
            .cancel_job(job, &request.reason, caller.actor());
        Ok(())
    };
    gateway.run_command(command).await?;

    let job = read_job(gateway, context.caller(), job_id).await?;
    context.record_change(Change::JobCancelled {
        job_id: job_id.to_string(),
        user: job.proto().user.clone(),
    });
    Ok(job)
}

/// Cancels one page of matching jobs. A job that the caller may not cancel is skipped, and reported
/// in the response and in the audit record.
pub async fn cancel_jobs(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::CancelJobsRequest,
) -> Result<pb::CancelJobsResponse> {
    context.require_operation(Operation::CancelJobs)?;
    validate_single_line("reason", &request.reason, MAX_REASON_BYTES)?;

    let snapshot = gateway.get_snapshot();
    let filter = request.filter.unwrap_or_default();
    let page = Page::with_filter(
        "cancel",
        &filter,
        MAX_BATCH_ITEMS as i32,
        &request.page_token,
    )?;
    let query = build_cancel_query(filter.clone(), context.caller(), &page, &snapshot.state)?;

    let store_query = query.clone();
    let max_id_skew_ms = snapshot.counters.max_id_skew_ms;
    let list_jobs = move |store: &mut Store| {
        let page = store.list_job_rows(&store_query, max_id_skew_ms, MAX_BATCH_ITEMS)?;
        page.decode_rows(|row| Ok(ListedJob::from(row.decode_job()?)))
    };
    let stored_page = gateway.read_store(list_jobs).await?;
    let next_page_token = stored_page
        .next_before_id
        .map_or_default(|job_id| page.encode_token(job_id.0));

    let caller = context.caller().clone();
    let validate_only = request.validate_only;
    let cancel_slice = move |batch: &mut Batch, listed_jobs: Vec<ListedJob>| {
        let mut authorizations = Vec::new();
        for job in find_cancellable_jobs(batch, &listed_jobs, &query)? {
            let authorization = authorize_job_update(&caller, &job, batch.scheduler.state());
            let is_cancelled = authorization.is_ok() && !validate_only;
            authorizations.push((job.id(), authorization));
            if is_cancelled {
                batch
                    .scheduler
                    .cancel_job(job, &request.reason, caller.actor());
            }
        }
        Ok(authorizations)
    };
    let results = gateway
        .run_sliced_command(stored_page.jobs, |_| 1, cancel_slice)
        .await?;

    let mut response = pb::CancelJobsResponse {
        next_page_token,
        ..Default::default()
    };
    let mut authorizations = Vec::new();
    for (job_id, authorization) in results {
        if authorization.is_ok() {
            response.ids.push(job_id.to_string());
        } else {
            response.denied_ids.push(job_id.to_string());
        }
        authorizations.push(authorization);
    }

    context.record_change(Change::JobsCancelled {
        job_count: response.ids.len(),
        filter,
        validate_only,
    });
    context.record_denials(Denials::from_results(&authorizations));
    Ok(response)
}

fn build_cancel_query(
    filter: pb::JobFilter,
    caller: &Caller,
    page: &Page,
    state: &SchedulingState,
) -> Result<JobQuery> {
    let mut query = build_job_query(filter, caller, page, state)?;

    if query.queue.is_empty()
        && query.users.is_empty()
        && query.cluster.is_empty()
        && query.labels.is_empty()
    {
        let message =
            "specify a queue, user, cluster, name or label; the queue root selects every job";
        return Err(Error::invalid("filter", "REQUIRED", message));
    }

    if query.states.is_empty() {
        query.states = UNFINISHED_STATES.into();
        query.with_reappeared = true;
    }
    Ok(query)
}

/// Returns the current version of each listed job that still matches `query`. A job may have
/// changed its state or queue since the list was read.
fn find_cancellable_jobs(
    batch: &mut Batch,
    listed_jobs: &[ListedJob],
    query: &JobQuery,
) -> Result<Vec<Arc<Job>>> {
    let mut jobs = Vec::new();

    for listed_job in listed_jobs {
        if !listed_job.may_still_run {
            continue;
        }
        let job = match batch.get_job(listed_job.job_id) {
            Ok(job) => job,
            Err(Error::NotFound { .. }) => continue,
            Err(error) => return Err(error),
        };

        let has_reappeared = job.state() == JobState::Lost && job.is_unfinished();
        let state_matches =
            query.states.contains(&job.state()) || (query.with_reappeared && has_reappeared);
        if state_matches && job.may_still_run() && job.queue == listed_job.queue {
            jobs.push(job);
        }
    }
    Ok(jobs)
}

pub async fn update_job(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::UpdateJobRequest,
) -> Result<JobView> {
    context.require_operation(Operation::UpdateJob)?;
    validate_update(&request, context.caller())?;
    let job_id: JobId = request.id.parse()?;
    let audit_subject = format!(
        "job {} to queue {:?}",
        truncate_for_message(&request.id),
        truncate_for_message(&request.queue)
    );

    let caller = context.caller().clone();
    let command = move |batch: &mut Batch| {
        apply_update(batch, &caller, job_id, &request)?;

        // Other calls share the batch, so the event must be read before the next command runs.
        let event = batch.scheduler.get_last_event();
        Ok(event.map_or_default(|event| event.message.clone()))
    };
    let run_update = async {
        let result = gateway.run_command(command).await;
        if let Err(error) = &result {
            context.record_denials(Denials::from_acl_violation(error, audit_subject));
        }
        let (event_message, committed) = result?;

        context.record_change(Change::JobUpdated {
            job_id: job_id.to_string(),
            event_message,
        });
        Result::<_>::Ok(committed)
    };
    // The definition is read during the commit, which does not change it. A failed read is repeated below.
    let read_stored_job = async { Ok(gateway.get_stored_job(job_id).await) };
    let (committed, stored) = tokio::try_join!(run_update, read_stored_job)?;

    match (stored, committed.find_job(job_id)) {
        (Ok(mut stored), Some(job)) => {
            stored.job = Job::clone(job);
            let state = &committed.snapshot.state;
            Ok(JobView::from_stored_job(stored, context.caller(), state))
        }
        _ => read_job(gateway, context.caller(), job_id).await,
    }
}

fn validate_update(request: &pb::UpdateJobRequest, caller: &Caller) -> Result<()> {
    validate_single_line("reason", &request.reason, MAX_REASON_BYTES)?;
    validate_single_line("queue", &request.queue, MAX_PATH_BYTES)?;

    let changes_scheduling =
        request.priority.is_some() || !request.queue.is_empty() || request.cluster.is_some();
    let changes = [
        changes_scheduling,
        request.declare_lost,
        request.confirm_not_run,
    ];
    let change_count = changes
        .into_iter()
        .filter(|&is_requested| is_requested)
        .count();
    if change_count != 1 {
        let message =
            "set exactly one of: priority, queue or cluster; declare_lost; confirm_not_run";
        return Err(Error::invalid("priority", "ONE_CHANGE", message));
    }

    if !changes_scheduling && !caller.is_administrator() {
        let message = "only an administrator may set declare_lost or confirm_not_run";
        return Err(Error::Denied(message.into()));
    }
    Ok(())
}

fn apply_update(
    batch: &mut Batch,
    caller: &Caller,
    job_id: JobId,
    request: &pb::UpdateJobRequest,
) -> Result<()> {
    let job = batch.get_job(job_id)?;
    authorize_job_update(caller, &job, batch.scheduler.state())?;

    let reason = &request.reason;
    if request.declare_lost {
        return batch.scheduler.declare_lost(job_id, reason, caller.actor());
    }
    if request.confirm_not_run {
        return batch
            .scheduler
            .clear_restore_hold(job_id, reason, caller.actor());
    }

    update_scheduling(batch, caller, &job, request)
}

/// Changes the job's priority, queue or cluster. The stored definition is not modified.
fn update_scheduling(
    batch: &mut Batch,
    caller: &Caller,
    job: &Job,
    request: &pb::UpdateJobRequest,
) -> Result<()> {
    let mut submission = SubmissionRecord::default();
    if !request.queue.is_empty() || request.cluster.is_some() {
        submission = batch.get_submission(job.id())?;
        let cluster = request.cluster.as_ref();
        submission.definition.cluster = cluster.unwrap_or(&job.requirements.pinned_cluster).clone();
        submission.definition.queue.clone_from(&request.queue);
        submission.definition.priority = request.priority.unwrap_or(job.priority);
    }
    // A move checks the priority in the new queue instead.
    if let Some(priority) = request.priority
        && request.queue.is_empty()
        && (job.state() == JobState::Queued || request.cluster.is_some())
    {
        check_priority(batch, caller, job, priority)?;
    }

    let definition = &submission.definition;
    let update = PendingJobUpdate {
        priority: request.priority,
        queue_move: (!request.queue.is_empty()).then_some(QueueMove {
            definition,
            groups: &submission.groups,
        }),
        cluster_pin: request.cluster.is_some().then_some(definition),
        reason: &request.reason,
    };
    batch
        .scheduler
        .update_pending_job(job.id(), &update, caller.actor())
}

/// Fails unless the job's queue allows `priority` to the caller, whom Hadoop checks, or to the job's user.
pub(super) fn check_priority(
    batch: &mut Batch,
    caller: &Caller,
    job: &Job,
    priority: i32,
) -> Result<()> {
    let queues = batch.scheduler.state().queues.clone();
    let Some(leaf) = queues.find_leaf(&job.queue).map(|leaf| leaf.queue) else {
        return Ok(());
    };
    let find_violation = |user: &str, groups: &[String]| {
        leaf.find_priority_violation("priority", priority, user, groups)
    };
    if caller
        .user()
        .is_some_and(|user| find_violation(user, caller.groups()).is_none())
    {
        return Ok(());
    }

    let mut groups = Vec::new();
    if leaf.has_priority_acl() {
        groups = batch.get_submission(job.id())?.groups;
    }
    match find_violation(&job.user, &groups) {
        Some(violation) => Err(Error::Invalid(vec![violation])),
        None => Ok(()),
    }
}

async fn read_job(gateway: &Gateway, caller: &Caller, job_id: JobId) -> Result<JobView> {
    let stored = gateway.get_stored_job(job_id).await?;
    let state = &gateway.get_snapshot().state;
    Ok(JobView::from_stored_job(stored, caller, state))
}
