//! Dry runs and submissions.

use std::{collections::BTreeMap, sync::Arc};

use super::{
    admission::CallContext,
    arguments::{
        MAX_BATCH_ITEMS, MAX_REQUEST_ID_BYTES, parse_duration_ms, validate_max_count,
        validate_single_line,
    },
    audit_details::Denials,
    authorization::resolve_effective_user,
    limiter::Workload,
    operation::Operation,
    redaction::JobView,
    state_query::query_state,
};
use crate::{
    error::{Error, Result},
    gateway::{CommitSequence, Gateway, PreparedSubmission},
    job::{self, JobId, JobSource},
    pb::{self, submit_job_request, validate_job_request},
    scheduler::{Accepted, Admission, DryRun, SchedulingState, Submission, what_if::has_overrides},
};

const MAX_ASSUMED_GROUPS: usize = 1024;
const MAX_GROUP_BYTES: usize = 256;
/// The limit over all jobs of a call. Each label is an index row.
const MAX_LABELS_PER_CALL: usize = 20_000;

/// Determines where the jobs of a request are parsed.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequestSize {
    /// Parsed inline.
    Small,
    /// Parsed in the blocking pool, so that the other calls of the thread are not delayed.
    Large,
}

/// The result of [`validate_job`].
#[expect(
    clippy::large_enum_variant,
    reason = "the large variant is the common one"
)]
pub enum Validation {
    /// The request contains no definition that could be evaluated.
    Unparsable(Vec<pb::Violation>),
    Evaluated(DryRun),
}

#[derive(Clone, Copy, PartialEq)]
enum JobDetail {
    /// Includes the definition and the pending reason.
    Full,
    Summary,
}

pub async fn validate_job(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ValidateJobRequest,
    request_size: RequestSize,
) -> Result<Validation> {
    context.require_operation(Operation::ValidateJob)?;
    let assumed_groups = parse_assumed_groups(request.assume.as_ref())?;
    let source = match request.source {
        None => JobSource::Missing,
        Some(validate_job_request::Source::Job(definition)) => JobSource::Definition(definition),
        Some(validate_job_request::Source::MantisJson(json)) => JobSource::MantisJson(json),
    };

    let task_context = context.clone();
    let job_cluster = request.job_cluster;
    let evaluate_job = move |state: &SchedulingState| {
        let parsed = job::parse_submission(source, &job_cluster);
        let Some(mut definition) = parsed.definition else {
            return Ok(Validation::Unparsable(parsed.violations));
        };

        let mut groups =
            resolve_effective_user(task_context.caller(), &mut definition.user, state)?;
        if !assumed_groups.is_empty() {
            groups = assumed_groups;
        }

        let admission = Admission::evaluate(state, &definition, &groups, parsed.violations);
        Ok(Validation::Evaluated(admission.into_dry_run()))
    };

    let is_what_if = request.assume.as_ref().is_some_and(has_overrides);
    if request_size == RequestSize::Large && !is_what_if {
        let snapshot = gateway.get_snapshot();
        return run_parsing_task(context, move || evaluate_job(&snapshot.state)).await?;
    }
    query_state(gateway, context, request.assume, evaluate_job).await
}

pub async fn submit_job(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::SubmitJobRequest,
    request_size: RequestSize,
) -> Result<JobView> {
    context.require_operation(Operation::SubmitJob)?;

    let mut results = submit_batch(
        gateway,
        context,
        vec![request],
        request_size,
        JobDetail::Full,
    )
    .await?;
    let Some(result) = results.pop() else {
        return Err(Error::Internal("a submission has no result".into()));
    };

    if let Err(error) = &result {
        context.record_denials(Denials::from_acl_violation(error, "a new job"));
    }
    result
}

/// Submits the jobs in order, and returns a result for each.
pub async fn submit_jobs(
    gateway: &Gateway,
    context: &CallContext,
    requests: Vec<pb::SubmitJobRequest>,
    request_size: RequestSize,
) -> Result<Vec<Result<JobView>>> {
    context.require_operation(Operation::SubmitJobs)?;
    validate_max_count("requests", requests.len(), MAX_BATCH_ITEMS)?;

    let results =
        submit_batch(gateway, context, requests, request_size, JobDetail::Summary).await?;
    context.record_denials(Denials::from_results(&results));
    Ok(results)
}

fn parse_assumed_groups(overrides: Option<&pb::Assumptions>) -> Result<Vec<String>> {
    let Some(pb::Assumptions { groups, .. }) = overrides else {
        return Ok(Vec::new());
    };

    validate_max_count("assume.groups", groups.len(), MAX_ASSUMED_GROUPS)?;
    for group in groups {
        validate_single_line("assume.groups", group, MAX_GROUP_BYTES)?;
    }
    Ok(groups.clone())
}

/// The future is boxed, so that it does not enlarge the future of every small request.
fn run_parsing_task<T: Send + 'static>(
    context: &CallContext,
    task: impl FnOnce() -> T + Send + 'static,
) -> impl Future<Output = Result<T>> {
    Box::pin(
        context
            .blocking_pool()
            .run_one_per_caller(Workload::Parsing, context.usage(), task),
    )
}

async fn submit_batch(
    gateway: &Gateway,
    context: &CallContext,
    requests: Vec<pb::SubmitJobRequest>,
    request_size: RequestSize,
    detail: JobDetail,
) -> Result<Vec<Result<JobView>>> {
    let snapshot = gateway.get_snapshot();
    let prepare_all = move |context: &CallContext| -> Vec<_> {
        let max_priority = requests.iter().map(get_priority).max().unwrap_or(0);
        let prepare_one =
            |request| prepare_submission(context, request, max_priority, &snapshot.state);
        requests.into_iter().map(prepare_one).collect()
    };
    let prepared_results = match request_size {
        RequestSize::Small => prepare_all(context),
        RequestSize::Large => {
            let task_context = context.clone();
            run_parsing_task(context, move || prepare_all(&task_context)).await?
        }
    };

    let submissions: Vec<_> = prepared_results.iter().flatten().cloned().collect();
    validate_label_count(&submissions)?;

    let cost = submissions
        .iter()
        .map(|prepared| prepared.estimate_cost())
        .sum();
    let write_permits = context.usage().acquire_write_permits(cost).await;
    let actor = context.caller().actor().to_owned();
    let (outcomes, committed) = gateway.submit_jobs(submissions, actor).await?;
    drop(write_permits);

    let existing_jobs = read_existing_jobs(gateway, context, &outcomes, &committed, detail).await?;

    // There is one outcome for each submission that was prepared.
    let mut outcomes = outcomes.into_iter();
    let build_result = |prepared: Result<Arc<PreparedSubmission>>| {
        let prepared = prepared?;
        let view = match outcomes.next().transpose()? {
            Some(Accepted::Existing(job_id)) => existing_jobs.get(&job_id).cloned(),
            Some(Accepted::New(job_id)) => committed.find_job(job_id).map(|job| match detail {
                JobDetail::Full => {
                    JobView::from_submission(job, &prepared, &committed.get_last_snapshot().state)
                }
                JobDetail::Summary => {
                    JobView::from_summary(job, prepared.new_job().request_id.clone())
                }
            }),
            None => None,
        };
        view.ok_or_else(|| {
            Error::Unavailable("retention has just removed the job that had this request_id".into())
        })
    };
    Ok(prepared_results.into_iter().map(build_result).collect())
}

/// A Mantis request has no priority, and so uses the default.
fn get_priority(request: &pb::SubmitJobRequest) -> i32 {
    match &request.source {
        Some(submit_job_request::Source::Job(definition)) => definition.priority,
        Some(submit_job_request::Source::MantisJson(_)) | None => 0,
    }
}

fn validate_label_count(submissions: &[Arc<PreparedSubmission>]) -> Result<()> {
    let label_count = submissions
        .iter()
        .filter(|prepared| prepared.submission().violations.is_empty())
        .map(|prepared| prepared.submission().definition.labels.len())
        .sum();
    validate_max_count("requests.job.labels", label_count, MAX_LABELS_PER_CALL)
}

/// Reads the jobs that an earlier call created with the same request id or unique tag.
async fn read_existing_jobs(
    gateway: &Gateway,
    context: &CallContext,
    outcomes: &[Result<Accepted>],
    committed: &CommitSequence,
    detail: JobDetail,
) -> Result<BTreeMap<JobId, JobView>> {
    let mut job_ids = Vec::new();
    for outcome in outcomes {
        if let Ok(Accepted::Existing(job_id)) = outcome {
            job_ids.push(*job_id);
        }
    }

    let mut views = BTreeMap::new();
    if job_ids.is_empty() {
        return Ok(views);
    }

    let stored_jobs = gateway
        .read_store(move |store| store.find_jobs(&job_ids))
        .await?;
    for stored in stored_jobs {
        let job_id = stored.job.id();
        let mut view = JobView::from_stored_job(
            stored,
            context.caller(),
            &committed.get_last_snapshot().state,
        );
        if detail == JobDetail::Summary {
            view.remove_definition();
        }
        views.insert(job_id, view);
    }
    Ok(views)
}

/// Performs the steps of a submission that do not require the writer. The job's violations are not an
/// error yet, because a repeated request id overrides them. `max_priority` is the highest in the call.
fn prepare_submission(
    context: &CallContext,
    request: pb::SubmitJobRequest,
    max_priority: i32,
    state: &SchedulingState,
) -> Result<Arc<PreparedSubmission>> {
    validate_single_line("request_id", &request.request_id, MAX_REQUEST_ID_BYTES)?;
    let max_wait_ms = parse_duration_ms("max_wait", request.max_wait)?;
    let fingerprint = if request.request_id.is_empty() {
        [0; 16]
    } else {
        job::compute_fingerprint(&request)
    };

    let source = match request.source {
        None => JobSource::Missing,
        Some(submit_job_request::Source::Job(definition)) => JobSource::Definition(definition),
        Some(submit_job_request::Source::MantisJson(json)) => JobSource::MantisJson(json),
    };
    let parsed = job::parse_submission(source, &request.job_cluster);
    let mut violations = parsed.violations;
    let Some(mut definition) = parsed.definition else {
        return Err(Error::Invalid(violations));
    };

    if request.max_wait.is_some() && max_wait_ms == 0 {
        let message = "max_wait must be above zero: leave it unset for no limit, \
                       or set refuse_if_waiting to not wait";
        violations.push(pb::Violation::new("max_wait", "DURATION_INVALID", message));
    }

    let former_users = context.caller().list_former_user_names(&definition.user);
    let groups = resolve_effective_user(context.caller(), &mut definition.user, state)?;
    let submission = Submission {
        has_highest_priority: definition.priority >= max_priority,
        definition,
        groups,
        former_users,
        violations,
        unique_tag: parsed.unique_tag,
        fail_if_pending: request.refuse_if_waiting,
        max_wait_ms,
    };
    let traceparent = context.traceparent().to_owned();
    Ok(PreparedSubmission::new(
        submission,
        request.request_id,
        fingerprint,
        traceparent,
    ))
}
