//! Lists the jobs that match a [`JobQuery`], newest first, at a bounded cost per page.

use super::{
    connection::{Connection, Transaction, run_in_transaction},
    job_index::{find_candidates, find_row_scan},
    job_query::{JobMatch, JobQuery},
    job_row::JobRow,
    jobs::find_job_rows,
    query::count_rows_in_page,
};
use crate::{error::Result, job::JobId};

/// A page examines at most this many candidates more than its size.
pub const MAX_EXTRA_CANDIDATES: usize = 2000;
/// Each round of a search examines this many times the candidates of the previous one.
const ROUND_GROWTH_FACTOR: usize = 4;

/// One page of a list. It may be short, or empty, although more jobs match.
pub struct JobListPage<T> {
    pub jobs: Vec<T>,
    /// The [`JobQuery::before_id`] of the next page, unless this is the last.
    pub next_before_id: Option<JobId>,
}

impl JobListPage<JobMatch> {
    /// `max_jobs` must be positive, unless the page is empty.
    fn truncate(&mut self, max_jobs: usize) {
        if self.jobs.len() > max_jobs {
            self.jobs.truncate(max_jobs);
            self.next_before_id = self.jobs.last().map(|job| job.job_id);
        }
    }

    fn list_large_job_ids(&self) -> Vec<JobId> {
        let large_jobs = self.jobs.iter().filter(|job| job.row.is_none());
        large_jobs.map(|job| job.job_id).collect()
    }
}

impl JobListPage<JobRow> {
    pub fn decode_rows<T>(self, decode: impl Fn(JobRow) -> Result<T>) -> Result<JobListPage<T>> {
        let mut jobs = Vec::with_capacity(self.jobs.len());
        for row in self.jobs {
            jobs.push(decode(row)?);
        }
        Ok(JobListPage {
            jobs,
            next_before_id: self.next_before_id,
        })
    }
}

/// Returns up to `max_jobs` jobs. For `max_id_skew_ms`, see [`crate::scheduler::Counters::max_id_skew_ms`].
pub fn list_job_rows(
    connection: &mut dyn Connection,
    query: &JobQuery,
    max_id_skew_ms: i64,
    max_jobs: usize,
) -> Result<JobListPage<JobRow>> {
    // Without a snapshot, a job that moves from one index key to another could be missed under both.
    run_in_transaction(connection, Transaction::Snapshot, |connection| {
        let mut page = search_jobs(connection, query, max_id_skew_ms, max_jobs)?;
        page.truncate(count_rows_in_page(
            page.jobs.iter().map(|job| job.byte_count),
        ));

        let mut large_rows = find_job_rows(connection, &page.list_large_job_ids())?.into_iter();
        let take_row = |job: &mut JobMatch| job.row.take().or_else(|| large_rows.next());
        let mut rows: Vec<_> = page.jobs.iter_mut().filter_map(take_row).collect();

        // `byte_count` is that of a compressed record.
        rows.truncate(count_rows_in_page(
            rows.iter().map(JobRow::decoded_byte_count),
        ));
        page.truncate(rows.len());
        Ok(JobListPage {
            jobs: rows,
            next_before_id: page.next_before_id,
        })
    })
}

/// Searches in rounds of increasing size, so that a page whose matches are near its start reads few rows.
fn search_jobs(
    connection: &mut dyn Connection,
    query: &JobQuery,
    max_id_skew_ms: i64,
    max_jobs: usize,
) -> Result<JobListPage<JobMatch>> {
    let mut id_range = query.compute_id_range(max_id_skew_ms);
    let mut remaining_candidates = max_jobs + MAX_EXTRA_CANDIDATES;
    // One extra match indicates that there is another page.
    let mut round_size = max_jobs + 1;
    let mut matches = Vec::with_capacity(round_size);
    let row_scan = find_row_scan(connection, query)?;

    while matches.len() <= max_jobs && round_size > 0 && !id_range.is_empty() {
        if let Some(scan) = &row_scan {
            id_range.end =
                query.scan_matches(connection, scan, &id_range, round_size, &mut matches)?;
        } else {
            let candidates = find_candidates(connection, query, &id_range, round_size)?;
            id_range.end = candidates.start_id;
            matches.extend(query.select_matches(connection, &candidates.job_ids)?);
        }

        remaining_candidates -= round_size;
        round_size = remaining_candidates.min(round_size * ROUND_GROWTH_FACTOR);
    }

    let mut page = JobListPage {
        jobs: matches,
        next_before_id: (!id_range.is_empty()).then_some(id_range.end),
    };
    page.truncate(max_jobs);
    Ok(page)
}
