//! A job filter, and the check of candidate jobs against it.

use std::{collections::BTreeMap, ops::Range};

use super::{
    connection::Connection,
    index_scan::RowScan,
    job_row::JobRow,
    query::split_columns,
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::Value::{self, Int, Text},
};
use crate::{error::Result, job::JobId, pb::JobState, queue_path::is_within};

/// The columns that [`JobQuery::matches_columns`] checks.
const FILTER_COLUMNS: &str = "queue, owner, state, cluster, submitted_at, ended_at";
const FILTER_COLUMN_COUNT: usize = 6;
/// The columns that [`JobMatch::from_columns`] converts. They include the row of a small job, which saves a second
/// lookup. Neither database reads a blob to compute its length.
const MATCH_COLUMNS: &str = "id, CAST(length(record) + length(origin) AS BIGINT), \
                             CASE WHEN length(record) <= 1024 THEN record END AS small_record, \
                             CASE WHEN length(origin) <= 1024 THEN origin END AS small_origin, request_id";
const MATCH_COLUMN_COUNT: usize = 5;

declare_statement!(
    SELECT_FILTER_COLUMNS = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &[FILTER_COLUMNS],
        }],
        key_columns: &["id"],
    }
);
declare_statement!(
    SELECT_CANDIDATE = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &[FILTER_COLUMNS, MATCH_COLUMNS],
        }],
        key_columns: &["id"],
    }
);

/// Selects jobs. An empty field matches every job.
#[derive(Clone, Debug, Default)]
pub struct JobQuery {
    /// Matches this path and every path below it, whether or not they are queues in the current configuration.
    pub queue: String,
    /// Matches the jobs of any of these users.
    pub users: Vec<String>,
    pub states: Vec<JobState>,
    /// Adds the lost jobs that have reappeared to `states`.
    pub with_reappeared: bool,
    pub cluster: String,
    pub labels: BTreeMap<String, String>,
    /// The inclusive start of the submission time, as Unix time.
    pub start_time_ms: Option<i64>,
    /// The exclusive end of the submission time, as Unix time.
    pub end_time_ms: Option<i64>,
    /// The exclusive upper bound of the job id.
    pub before_id: Option<JobId>,
}

/// A job that matches a [`JobQuery`].
pub struct JobMatch {
    pub job_id: JobId,
    /// The stored size of its record and its submission.
    pub byte_count: usize,
    /// `None` if the job is large, so that its row has not been read.
    pub row: Option<JobRow>,
}

impl JobMatch {
    fn from_columns(
        [id, byte_count, record, origin, request_id]: &[Value; MATCH_COLUMN_COUNT],
    ) -> Result<Self> {
        let is_small = *record != Value::Null && *origin != Value::Null;
        let row = is_small.then(|| JobRow::from_columns(record, origin, request_id));
        Ok(Self {
            job_id: JobId(id.as_int()?),
            byte_count: byte_count.as_int()? as usize,
            row: row.transpose()?,
        })
    }
}

impl JobQuery {
    /// Whether a job's state alone determines whether it matches.
    pub fn selects_only_states(&self) -> bool {
        let Self {
            queue,
            users,
            cluster,
            labels,
            start_time_ms,
            end_time_ms,
            before_id,
            states: _,
            with_reappeared: _,
        } = self;

        matches!(queue.as_str(), "" | "root")
            && users.is_empty()
            && cluster.is_empty()
            && labels.is_empty()
            && start_time_ms.is_none()
            && end_time_ms.is_none()
            && before_id.is_none()
    }

    /// Returns the range of the ids that may match. An id encodes its job's submission time, plus at most
    /// `max_id_skew_ms`; see [`crate::scheduler::Counters::max_id_skew_ms`].
    pub(super) fn compute_id_range(&self, max_id_skew_ms: i64) -> Range<JobId> {
        let time_range = self.get_time_range();
        let end_id = JobId::min_at_time(time_range.end.saturating_add(max_id_skew_ms));
        JobId::min_at_time(time_range.start)..self.before_id.map_or(end_id, |id| id.min(end_id))
    }

    fn get_time_range(&self) -> Range<i64> {
        self.start_time_ms.unwrap_or(0)..self.end_time_ms.unwrap_or(i64::MAX)
    }

    /// Returns those of `candidate_ids` that match, in the same order. Labels are not checked.
    pub(super) fn select_matches(
        &self,
        connection: &mut dyn Connection,
        candidate_ids: &[JobId],
    ) -> Result<Vec<JobMatch>> {
        let rows = candidate_ids.iter().map(|job_id| vec![Int(job_id.0)]);
        let batch = BatchStatement::new(&SELECT_CANDIDATE, rows);

        let mut matches = Vec::with_capacity(candidate_ids.len());
        connection.query_each(&batch, &mut |_, row| {
            let (filter_columns, match_columns) =
                split_columns::<{ FILTER_COLUMN_COUNT + MATCH_COLUMN_COUNT }>(row)?
                    .split_at(FILTER_COLUMN_COUNT);
            if self.matches_columns(split_columns(filter_columns)?)? {
                matches.push(JobMatch::from_columns(split_columns(match_columns)?)?);
            }
            Ok(())
        })?;
        Ok(matches)
    }

    /// Appends to `matches` those of the newest `max_jobs` jobs of `scan` that are in the time range. Returns the id
    /// before which the scan continues.
    pub(super) fn scan_matches(
        &self,
        connection: &mut dyn Connection,
        scan: &RowScan,
        id_range: &Range<JobId>,
        max_jobs: usize,
        matches: &mut Vec<JobMatch>,
    ) -> Result<JobId> {
        let select_list = format!("{MATCH_COLUMNS}, submitted_at");
        let visit_row = |row: &[Value; MATCH_COLUMN_COUNT + 1]| {
            let [match_columns @ .., submitted_at] = row;
            if self.get_time_range().contains(&submitted_at.as_int()?) {
                matches.push(JobMatch::from_columns(match_columns)?);
            }
            Ok(())
        };
        scan.visit_rows(connection, &select_list, id_range, max_jobs, visit_row)
    }

    /// Like [`Self::select_matches`], but returns only the number of each match's `JobState`.
    pub(super) fn select_match_states(
        &self,
        connection: &mut dyn Connection,
        candidate_ids: &[JobId],
    ) -> Result<Vec<i32>> {
        let rows = candidate_ids.iter().map(|job_id| vec![Int(job_id.0)]);
        let batch = BatchStatement::new(&SELECT_FILTER_COLUMNS, rows);

        let mut states = Vec::new();
        connection.query_each(&batch, &mut |_, row| {
            let columns @ [_, _, state, ..] = split_columns::<FILTER_COLUMN_COUNT>(row)?;
            if self.matches_columns(columns)? {
                states.push(state.as_int()? as i32);
            }
            Ok(())
        })?;
        Ok(states)
    }

    fn matches_columns(&self, columns: &[Value; FILTER_COLUMN_COUNT]) -> Result<bool> {
        let [queue, owner, state, cluster, submitted_at, ended_at] = columns;
        let owner = owner.as_text()?;
        let state = state.as_int()?;

        let has_reappeared = state == JobState::Lost as i64 && *ended_at == Value::Null;
        let matches_state = self.states.is_empty()
            || self.states.iter().any(|expected| *expected as i64 == state)
            || (self.with_reappeared && has_reappeared);

        Ok(matches_state
            && (self.queue.is_empty() || is_within(queue.as_text()?, &self.queue))
            && (self.users.is_empty() || self.users.iter().any(|user| user == owner))
            && (self.cluster.is_empty() || *cluster == Text(&self.cluster))
            && self.get_time_range().contains(&submitted_at.as_int()?))
    }
}
