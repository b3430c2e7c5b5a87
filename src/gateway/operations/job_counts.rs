//! Counts the jobs that match a filter, by state.

use super::{
    admission::CallContext, arguments::parse_count, job_filter::parse_job_filter,
    operation::Operation,
};
use crate::{
    error::Result,
    gateway::{Gateway, snapshot::Snapshot},
    pb::{self, JobState},
    store::{JobQuery, StateCounts, Store},
};

/// The limit on the jobs that one call reads: twice the size of the largest array.
const MAX_EXAMINED_JOBS: usize = 200_000;

pub async fn count_jobs(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::CountJobsRequest,
) -> Result<pb::CountJobsResponse> {
    context.require_operation(Operation::CountJobs)?;

    let max_examined_jobs = parse_count(
        "max_examined_jobs",
        request.max_examined_jobs,
        MAX_EXAMINED_JOBS,
        MAX_EXAMINED_JOBS,
    )?;
    let snapshot = gateway.get_snapshot();
    let filter = request.filter.unwrap_or_default();
    let query = parse_job_filter(filter, context.caller(), &snapshot.state)?;

    let read_counts = move |store: &mut Store| {
        if query.selects_only_states() {
            read_totals(store, &query, &snapshot)
        } else {
            store.count_jobs(&query, snapshot.counters.max_id_skew_ms, max_examined_jobs)
        }
    };
    let result = gateway.read_store(read_counts).await?;

    let counts = result.count_by_state.into_iter();
    Ok(pb::CountJobsResponse {
        counts: counts
            .map(|(state, count)| pb::JobStateCount { state, count })
            .collect(),
        truncated: result.is_truncated,
    })
}

/// Reads no job, so its cost does not depend on their number.
fn read_totals(store: &mut Store, query: &JobQuery, snapshot: &Snapshot) -> Result<StateCounts> {
    let mut count_by_state = snapshot.counters.finished_job_totals.clone();
    for (state, offset) in store.list_count_offsets()? {
        *count_by_state.entry(state).or_default() += offset;
    }
    let unfinished = &snapshot.state.job_counts;
    count_by_state.extend([
        (JobState::Queued.into(), unfinished.queued),
        (JobState::Assigned.into(), unfinished.assigned),
        (JobState::Submitted.into(), unfinished.submitted),
        (JobState::Running.into(), unfinished.running),
    ]);

    if !query.states.is_empty() {
        count_by_state
            .retain(|&number, _| query.states.iter().any(|&state| state as i32 == number));
        if query.with_reappeared {
            let lost_count = count_by_state.entry(JobState::Lost.into());
            lost_count.or_insert(unfinished.reappeared);
        }
    }
    count_by_state.retain(|_, count| *count > 0);
    Ok(StateCounts {
        count_by_state,
        is_truncated: false,
    })
}
