//! Finds the candidates for a [`JobQuery`] in the indexes. Entry point: [`find_candidates`].
//!
//! Each condition of a query has an index that is ordered by job id within one key. Reading the same number of entries
//! from each determines which condition is the most selective, without statistics.

use std::{cmp::Reverse, ops::Range};

use super::{
    connection::Connection,
    index_scan::{Candidates, IndexKeys, RowScan},
    job_query::JobQuery,
    labels::select_labelled_jobs,
    queue_index::{find_leaf_key, scan_subtree},
    value::Value::{Int, Text},
};
use crate::{error::Result, job::JobId, pb::JobState};

enum Condition<'a> {
    Column(IndexKeys<'a>),
    Label { name: &'a str, value: &'a str },
    Subtree(&'a str),
}

impl Condition<'_> {
    fn scan_index(
        &self,
        connection: &mut dyn Connection,
        id_range: &Range<JobId>,
        max_jobs: usize,
    ) -> Result<Candidates> {
        match self {
            Self::Column(keys) => keys.scan_index(connection, id_range, max_jobs),
            Self::Label { name, value } => {
                IndexKeys::for_label(name, value).scan_index(connection, id_range, max_jobs)
            }
            Self::Subtree(queue) => scan_subtree(connection, queue, id_range, max_jobs),
        }
    }
}

/// Returns up to `max_jobs` candidates, from the index whose first `max_jobs` entries span the most of `id_range`.
/// Each has all the labels of `query`. `max_jobs` must be positive.
pub fn find_candidates(
    connection: &mut dyn Connection,
    query: &JobQuery,
    id_range: &Range<JobId>,
    max_jobs: usize,
) -> Result<Candidates> {
    let conditions = list_conditions(query);

    let mut scans = Vec::new();
    for (index, condition) in conditions.iter().enumerate() {
        let scan = condition.scan_index(connection, id_range, max_jobs)?;
        let is_complete = scan.start_id == id_range.start;
        scans.push((index, scan));
        if is_complete {
            break;
        }
    }

    scans.sort_by_key(|(_, scan)| Reverse(scan.start_id));
    let Some((selected_index, mut candidates)) = scans.pop() else {
        return IndexKeys::for_all_jobs().scan_index(connection, id_range, max_jobs);
    };
    candidates
        .job_ids
        .retain(|job_id| !scans.iter().any(|(_, scan)| scan.excludes_job(*job_id)));

    for (index, condition) in conditions.iter().enumerate() {
        if let Condition::Label { name, value } = condition
            && index != selected_index
        {
            candidates.job_ids =
                select_labelled_jobs(connection, &candidates.job_ids, name, value)?;
        }
    }
    Ok(candidates)
}

/// Returns the scan that satisfies every condition of `query` but its time range, if there is one.
pub fn find_row_scan<'a>(
    connection: &mut dyn Connection,
    query: &'a JobQuery,
) -> Result<Option<RowScan<'a>>> {
    let mut conditions = list_conditions(query);
    if conditions.len() > 1 {
        return Ok(None);
    }

    let keys = match conditions.pop() {
        None => Some(IndexKeys::for_all_jobs()),
        Some(Condition::Column(keys)) => Some(keys),
        Some(Condition::Subtree(queue)) => find_leaf_key(connection, queue)?,
        Some(Condition::Label { name, value }) => Some(IndexKeys::for_label(name, value)),
    };
    Ok(keys.and_then(IndexKeys::into_row_scan))
}

fn list_conditions(query: &JobQuery) -> Vec<Condition<'_>> {
    let mut conditions = Vec::new();

    if !query.users.is_empty() {
        let users = query.users.iter().map(|user| Text(user));
        conditions.push(Condition::Column(IndexKeys::for_column("owner", users)));
    }
    for (name, value) in &query.labels {
        conditions.push(Condition::Label { name, value });
    }
    if !matches!(query.queue.as_str(), "" | "root") {
        conditions.push(Condition::Subtree(&query.queue));
    }
    if !query.cluster.is_empty() {
        let keys = IndexKeys::for_column("cluster", [Text(&query.cluster)]);
        conditions.push(Condition::Column(keys));
    }
    if !query.states.is_empty() {
        let lost_state = query.with_reappeared.then_some(&JobState::Lost);
        let states = query.states.iter().chain(lost_state);
        let numbers = states.map(|state| Int(*state as i64));
        conditions.push(Condition::Column(IndexKeys::for_column("state", numbers)));
    }
    conditions
}
