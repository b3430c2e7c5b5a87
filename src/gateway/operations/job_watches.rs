//! Waits for changes to jobs: a stream of events, or the end of one job.

use std::{collections::BTreeSet, time::Duration};

use futures_util::{Stream, StreamExt, stream};

use super::{
    admission::CallContext,
    arguments::{MAX_BATCH_ITEMS, MAX_LONG_POLL, parse_duration_ms, validate_max_count},
    job_filter::{resolve_queue_filter, validate_label_filter},
    operation::Operation,
    redaction::{JobView, redact_events},
};
use crate::{
    error::Result,
    gateway::{Caller, Gateway, event_labels::Labels},
    job::JobId,
    pb,
    queue_path::is_within,
    scheduler::SchedulingState,
};

/// After this many events without a match, a watch returns an empty response, so that the client's
/// cursor does not expire.
const BOOKMARK_EVENT_COUNT: i64 = 10_000;

/// Returns the job once it has finished, or its current state at the request's timeout.
pub async fn wait_for_job(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::WaitJobRequest,
) -> Result<JobView> {
    context.require_operation(Operation::WaitJob)?;
    let timeout = match request.timeout {
        Some(_) => Duration::from_millis(parse_duration_ms("timeout", request.timeout)? as u64),
        None => MAX_LONG_POLL,
    };

    let stored = gateway
        .poll_for_job_completion(request.id.parse()?, timeout.min(MAX_LONG_POLL))
        .await?;
    let state = &gateway.get_snapshot().state;
    Ok(JobView::from_stored_job(stored, context.caller(), state))
}

/// The first item of the stream has no events, and contains the initial cursor.
pub async fn watch_jobs(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::WatchJobsRequest,
) -> Result<impl Stream<Item = Result<pb::WatchJobsResponse>> + use<>> {
    context.require_operation(Operation::WatchJobs)?;

    let start_cursor = request.cursor;
    let filter = EventFilter::new(request, context.caller(), &gateway.get_snapshot().state)?;
    let watch = gateway.watch_events(start_cursor).await?;

    let first_response = pb::WatchJobsResponse {
        events: Vec::new(),
        cursor: watch.cursor(),
    };
    let later_responses = stream::try_unfold(
        (watch, filter, context.clone()),
        async |(mut watch, filter, context)| {
            let bookmark_cursor = watch.cursor() + BOOKMARK_EVENT_COUNT;
            let mut events = Vec::new();
            while events.is_empty() && watch.cursor() < bookmark_cursor {
                events = watch
                    .receive_events(&filter.users, |event| filter.matches(event), &filter.labels)
                    .await?;
            }

            let response = pb::WatchJobsResponse {
                events: redact_events(events, context.caller()),
                cursor: watch.cursor(),
            };
            Ok(Some((response, (watch, filter, context))))
        },
    );
    Ok(stream::iter([Ok(first_response)]).chain(later_responses))
}

/// An empty field matches every event.
struct EventFilter {
    job_ids: BTreeSet<String>,
    queue_path: String,
    users: Vec<String>,
    cluster: String,
    /// The watch compares these, because a stored event has no labels.
    labels: Labels,
}

impl EventFilter {
    fn new(
        request: pb::WatchJobsRequest,
        caller: &Caller,
        state: &SchedulingState,
    ) -> Result<Self> {
        validate_max_count("job_ids", request.job_ids.len(), MAX_BATCH_ITEMS)?;
        validate_label_filter(&request.labels)?;
        let mut job_ids = BTreeSet::new();
        for job_id in &request.job_ids {
            job_ids.insert(job_id.parse::<JobId>()?.to_string());
        }

        Ok(Self {
            job_ids,
            queue_path: resolve_queue_filter(state, &request.queue)?,
            users: caller.resolve_user_filter(&request.user),
            cluster: request.cluster,
            labels: request.labels,
        })
    }

    fn matches(&self, event: &pb::JobEvent) -> bool {
        (self.job_ids.is_empty() || self.job_ids.contains(&event.job_id))
            && (self.queue_path.is_empty() || is_within(&event.queue, &self.queue_path))
            && (self.users.is_empty() || self.users.contains(&event.user))
            && (self.cluster.is_empty() || self.cluster == event.cluster)
    }
}
