//! Counts jobs by state, at a bounded cost.
//!
//! The scheduler's counters have the totals of the finished states. They exclude the jobs that finished before the counters
//! existed, and retention does not change them, so `count_offsets` has the difference.

use std::collections::BTreeMap;

use super::{
    connection::{Connection, Transaction, run_in_transaction},
    job_index::find_candidates,
    job_query::JobQuery,
    query::{Query, split_columns},
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::Value::{self, Int},
};
use crate::{error::Result, pb::JobState};

/// Each round has its own snapshot, because a long read would delay SQLite's writer.
const CANDIDATES_PER_ROUND: usize = 4000;
const FINISHED_STATES: [JobState; 4] = [
    JobState::Succeeded,
    JobState::Failed,
    JobState::Cancelled,
    JobState::Lost,
];

declare_statement!(
    SELECT_STATE = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &["state"],
        }],
        key_columns: &["id"],
    }
);

pub struct StateCounts {
    /// By the number of a `JobState`. A state without jobs has no entry.
    pub count_by_state: BTreeMap<i32, i64>,
    /// Older jobs may match too.
    pub is_truncated: bool,
}

/// Examines up to `max_candidates` jobs, newest first. Rounds divide the jobs by id, so a job that changes during the
/// call is counted at most once. For `max_id_skew_ms`, see [`crate::scheduler::Counters::max_id_skew_ms`].
pub fn count_jobs(
    connection: &mut dyn Connection,
    query: &JobQuery,
    max_id_skew_ms: i64,
    max_candidates: usize,
) -> Result<StateCounts> {
    let mut id_range = query.compute_id_range(max_id_skew_ms);
    let mut remaining_candidates = max_candidates;
    let mut count_by_state = BTreeMap::new();

    while remaining_candidates > 0 && !id_range.is_empty() {
        let round_size = remaining_candidates.min(CANDIDATES_PER_ROUND);
        remaining_candidates -= round_size;

        let states = run_in_transaction(connection, Transaction::Snapshot, |connection| {
            let candidates = find_candidates(connection, query, &id_range, round_size)?;
            id_range.end = candidates.start_id;
            query.select_match_states(connection, &candidates.job_ids)
        })?;
        for state in states {
            *count_by_state.entry(state).or_default() += 1;
        }
    }

    Ok(StateCounts {
        count_by_state,
        is_truncated: !id_range.is_empty(),
    })
}

/// Returns the offsets by the number of a `JobState`.
pub fn list_count_offsets(connection: &mut dyn Connection) -> Result<Vec<(i32, i64)>> {
    Query::new("SELECT state, job_count FROM count_offsets", &[])
        .fetch_all(connection, |[state, job_count]| {
            Ok((state.as_int()? as i32, job_count.as_int()?))
        })
}

/// Returns the statement that subtracts the finished jobs that are about to be deleted. Each row is one job's id.
pub fn build_offset_update<'a>(
    connection: &mut dyn Connection,
    id_rows: impl Iterator<Item = Vec<Value<'a>>>,
) -> Result<BatchStatement<'a>> {
    let mut states = Vec::new();
    connection.query_each(
        &BatchStatement::new(&SELECT_STATE, id_rows),
        &mut |_, row| {
            let [state] = split_columns(row)?;
            states.push(state.as_int()?);
            Ok(())
        },
    )?;

    let mut parameters = Vec::new();
    for state in FINISHED_STATES.map(|state| state as i64) {
        let job_count = states.iter().filter(|other| **other == state).count();
        parameters.extend([Int(state), Int(-(job_count as i64))]);
    }
    let sql = "INSERT INTO count_offsets VALUES ($1, $2), ($3, $4), ($5, $6), ($7, $8)
               ON CONFLICT (state) DO UPDATE SET job_count = count_offsets.job_count + excluded.job_count";
    Ok(BatchStatement::from_sql(sql, parameters))
}
