//! Gets, lists and explains jobs.

use super::{
    admission::CallContext,
    arguments::to_unix_time_ms,
    job_filter::build_job_query,
    operation::Operation,
    pagination::Page,
    redaction::{JobView, redact_events},
};
use crate::{
    error::{Error, Result},
    gateway::{
        Gateway,
        event_labels::{add_derived_fields, estimate_label_bytes},
    },
    hadoop::ApplicationId,
    job::JobId,
    pb::{self, JobState},
    scheduler::{Explanation, explain::explain_pending_job},
    store::{JobListPage, JobRow, Store},
};

/// The limit on the copies of a job's labels in its history.
const MAX_HISTORY_LABEL_BYTES: usize = 1 << 20;

/// A larger page is converted by the thread that reads the store, so that it delays no other call. A smaller one is
/// converted by the thread that encodes and frees it, which is faster.
const MAX_INLINE_JOBS: usize = 100;
const MAX_INLINE_BYTES: usize = 256 << 10;

/// The result of the thread that reads the store.
enum PageReadResult<T, Converter> {
    Unconverted(JobListPage<JobRow>, Converter),
    Converted(JobListPage<T>),
}

pub struct JobWithHistory {
    pub job: JobView,
    pub events: Vec<pb::JobEvent>,
}

pub struct JobPage<T> {
    pub jobs: Vec<T>,
    pub next_page_token: String,
    /// The cursor from which a watch continues this list.
    pub cursor: i64,
}

pub enum JobExplanation {
    Pending(Explanation),
    NotPending {
        job: Box<JobView>,
        /// The stored decision, if the job was assigned.
        decision: Option<pb::Decision>,
        has_outcome: bool,
    },
}

pub async fn get_job(
    gateway: &Gateway,
    context: &CallContext,
    job_id: JobId,
) -> Result<JobWithHistory> {
    context.require_operation(Operation::GetJob)?;

    let (stored, mut events) = gateway
        .read_store(move |store| store.get_job_with_history(job_id))
        .await?;

    let mut labels = &stored.submission.definition.labels;
    let no_labels = Default::default();
    if estimate_label_bytes(labels) * events.len() > MAX_HISTORY_LABEL_BYTES {
        labels = &no_labels;
    }
    for event in &mut events {
        add_derived_fields(event, labels);
    }

    let caller = context.caller();
    Ok(JobWithHistory {
        job: JobView::from_stored_job(stored, caller, &gateway.get_snapshot().state),
        events: redact_events(events, caller),
    })
}

pub async fn list_jobs<T: Send + 'static>(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ListJobsRequest,
    convert: fn(JobView) -> T,
) -> Result<JobPage<T>> {
    context.require_operation(Operation::ListJobs)?;

    let snapshot = gateway.get_snapshot();
    let filter = pb::JobFilter {
        queue: request.queue,
        user: request.user,
        states: request.states,
        cluster: request.cluster,
        labels: request.labels,
        submitted_after: request.submitted_after,
        submitted_before: request.submitted_before,
        with_reappeared: request.with_reappeared,
        name: request.name,
    };
    let page = Page::with_filter("jobs", &filter, request.page_size, &request.page_token)?;
    let query = build_job_query(filter, context.caller(), &page, &snapshot.state)?;

    let max_id_skew_ms = snapshot.counters.max_id_skew_ms;
    let cursor = snapshot.counters.last_event_cursor;
    let page_size = page.size();
    let caller = context.caller().clone();
    let convert_rows = move |rows: JobListPage<JobRow>| {
        rows.decode_rows(|row| {
            let view = JobView::from_stored_job(row.into_stored_job()?, &caller, &snapshot.state);
            Ok(convert(view))
        })
    };

    let read_page = move |store: &mut Store| {
        let rows = store.list_job_rows(&query, max_id_skew_ms, page_size)?;
        let byte_count: usize = rows.jobs.iter().map(JobRow::decoded_byte_count).sum();
        if rows.jobs.len() <= MAX_INLINE_JOBS && byte_count <= MAX_INLINE_BYTES {
            Ok(PageReadResult::Unconverted(rows, convert_rows))
        } else {
            Ok(PageReadResult::Converted(convert_rows(rows)?))
        }
    };
    let converted = match gateway.read_store(read_page).await? {
        PageReadResult::Unconverted(rows, convert_rows) => convert_rows(rows)?,
        PageReadResult::Converted(converted) => converted,
    };

    Ok(JobPage {
        jobs: converted.jobs,
        next_page_token: converted
            .next_before_id
            .map_or_default(|job_id| page.encode_token(job_id.0)),
        cursor,
    })
}

/// Parses a job's id, or looks up the application id of a job that was submitted over Hadoop RPC.
pub async fn resolve_job_id(gateway: &Gateway, context: &CallContext, id: &str) -> Result<JobId> {
    context.require_operation(Operation::GetJob)?;

    let Ok(application_id) = id.parse::<ApplicationId>() else {
        return id.parse();
    };
    let application_id = application_id.to_string();
    match gateway.find_application_job(&application_id).await? {
        Some(job) => Ok(job.id()),
        None => Err(Error::not_found("job", application_id)),
    }
}

pub async fn explain_job(
    gateway: &Gateway,
    context: &CallContext,
    job_id: JobId,
) -> Result<JobExplanation> {
    context.require_operation(Operation::ExplainJob)?;

    // Only the writer has the scheduling order. The other fields originate from the snapshot and the store.
    match gateway
        .run_command(move |batch| Ok(batch.scheduler.explain_job(job_id)))
        .await
    {
        Ok((Some(explanation), _)) => return Ok(JobExplanation::Pending(explanation)),
        Ok((None, _)) | Err(Error::Unavailable(_)) => {}
        Err(error) => return Err(error),
    }

    let (job, decision) = gateway
        .read_store(move |store| store.get_job_with_decision(job_id))
        .await?;
    let state = &gateway.get_snapshot().state;
    if job.state() == JobState::Queued {
        return Ok(JobExplanation::Pending(explain_pending_job(state, &job)));
    }

    Ok(JobExplanation::NotPending {
        job: Box::new(JobView::from_job(&job, context.caller(), state)),
        decision: if job.assignment.is_some() {
            decision
        } else {
            None
        },
        has_outcome: job.outcome.is_some(),
    })
}

pub async fn report_observations(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ReportObservationsRequest,
) -> Result<Vec<pb::Observation>> {
    context.require_operation(Operation::ReportObservations)?;

    let start_time_ms = request.submitted_after.map_or(0, to_unix_time_ms);
    gateway
        .read_store(move |store| store.list_observations(start_time_ms))
        .await
}
