//! Reads the jobs that a policy preview replays. Entry point: [`list_routed_jobs`].

use std::ops::Range;

use prost::Message;

use super::{
    compression::decompress_bytes,
    connection::{Connection, Transaction, run_in_transaction},
    job_index::{find_candidates, find_row_scan},
    job_query::JobQuery,
    query::split_columns,
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::{
        Value::{self, Int},
        decode_message,
    },
};
use crate::{
    error::Result,
    job::{JobId, RoutedJob},
    pb::JobState,
    queue_path::is_within,
};

/// Limits the number of rounds if `max_jobs` is small and few candidates match.
const MIN_ROUND_SIZE: usize = 100;
const NON_PENDING_STATES: [JobState; 7] = [
    JobState::Assigned,
    JobState::Submitted,
    JobState::Running,
    JobState::Succeeded,
    JobState::Failed,
    JobState::Cancelled,
    JobState::Lost,
];

const CANDIDATE_COLUMNS: &str = "id, queue, state, record";

declare_statement!(
    SELECT_CANDIDATE = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &[CANDIDATE_COLUMNS],
        }],
        key_columns: &["id"],
    }
);

/// The first field of a [`super::packed_job::PackedJob`]. Decoding it skips the others.
#[derive(Clone, PartialEq, Message)]
struct RoutedJobField {
    #[prost(message, required, tag = "1")]
    job: RoutedJob,
}

/// Returns the newest `max_jobs` jobs within `queue` that are no longer pending. An empty `queue` matches every job.
pub fn list_routed_jobs(
    connection: &mut dyn Connection,
    queue: &str,
    max_jobs: usize,
) -> Result<Vec<RoutedJob>> {
    let mut query = JobQuery {
        queue: queue.to_owned(),
        ..JobQuery::default()
    };
    let mut id_range = query.compute_id_range(0);
    let round_size = max_jobs.max(MIN_ROUND_SIZE);

    let mut jobs = Vec::with_capacity(max_jobs);
    while jobs.len() < max_jobs && !id_range.is_empty() {
        let add_if_matching = |[_, job_queue, state, record]: &[Value; 4]| {
            let is_match = state.as_int()? != JobState::Queued as i64
                && (queue.is_empty() || is_within(job_queue.as_text()?, queue));
            if is_match && jobs.len() < max_jobs {
                let bytes = decompress_bytes(record.as_bytes()?)?;
                jobs.push(decode_message::<RoutedJobField>(bytes.as_slice())?.job);
            }
            Ok(())
        };
        id_range.end = run_in_transaction(connection, Transaction::Snapshot, |connection| {
            visit_candidates(connection, &query, &id_range, round_size, add_if_matching)
        })?;

        // A second round means that the queue has pending jobs, so the index by state may be more selective.
        query.states = NON_PENDING_STATES.into();
    }
    Ok(jobs)
}

/// Visits the [`CANDIDATE_COLUMNS`] of up to `max_jobs` candidates. Returns the id before which the search continues.
fn visit_candidates(
    connection: &mut dyn Connection,
    query: &JobQuery,
    id_range: &Range<JobId>,
    max_jobs: usize,
    mut visit_row: impl FnMut(&[Value; 4]) -> Result<()>,
) -> Result<JobId> {
    if let Some(scan) = find_row_scan(connection, query)? {
        return scan.visit_rows(connection, CANDIDATE_COLUMNS, id_range, max_jobs, visit_row);
    }

    let candidates = find_candidates(connection, query, id_range, max_jobs)?;
    let id_rows = candidates.job_ids.iter().map(|job_id| vec![Int(job_id.0)]);
    let statement = BatchStatement::new(&SELECT_CANDIDATE, id_rows);
    connection.query_each(&statement, &mut |_, row| visit_row(split_columns(row)?))?;
    Ok(candidates.start_id)
}
