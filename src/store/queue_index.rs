//! Finds the newest jobs of a queue and its descendants. Entry point: [`scan_subtree`].
//!
//! The index by queue orders the jobs of each leaf, but no index orders those of a subtree.

use std::ops::Range;

use foldhash::HashSet;

use super::{
    connection::Connection,
    index_scan::{Candidates, IndexKeys},
    query::Query,
    value::Value::{Int, Text},
};
use crate::{error::Result, job::JobId};

/// The number of the newest jobs that are filtered by queue before the index is used.
const RECENT_JOB_COUNT: usize = 3000;
/// Each queue needs a statement, so the index is used for at most this many, or one for each [`JOBS_PER_QUEUE_SEEK`]
/// jobs that the scan may return.
const BASE_QUEUE_LIMIT: usize = 128;
/// Seeking to one queue in its index costs about as much as reading this many jobs.
const JOBS_PER_QUEUE_SEEK: usize = 8;

/// The exclusive bounds of the paths of a queue's descendants.
struct DescendantRange {
    lower_bound: String,
    upper_bound: String,
}

impl DescendantRange {
    fn new(queue: &str) -> Self {
        // A slash sorts immediately after a dot.
        Self {
            lower_bound: format!("{queue}."),
            upper_bound: format!("{queue}/"),
        }
    }

    fn has_jobs(&self, connection: &mut dyn Connection) -> Result<bool> {
        let sql = "SELECT min(queue) FROM jobs WHERE queue > $1";
        Query::new(sql, &[Text(&self.lower_bound)]).fetch_one(connection, |[path]| {
            let path = path.as_optional_text()?;
            Ok(path.is_some_and(|path| path < self.upper_bound.as_str()))
        })
    }

    /// Returns the queues that have jobs, or `None` if there are more than `max_queues`.
    ///
    /// A set has a random order. In the order of their newest jobs, a scan would read its maximum from every queue.
    fn list_queues(
        &self,
        connection: &mut dyn Connection,
        max_queues: usize,
    ) -> Result<Option<HashSet<String>>> {
        let sql = "WITH RECURSIVE subtree (path) AS (
                       SELECT min(queue) FROM jobs WHERE queue > $1
                       UNION ALL SELECT (SELECT min(queue) FROM jobs WHERE queue > path) FROM subtree WHERE path < $2)
                   SELECT path FROM subtree WHERE path < $2 LIMIT $3";
        let parameters = [
            Text(&self.lower_bound),
            Text(&self.upper_bound),
            Int(max_queues as i64 + 1),
        ];

        let queues = Query::new(sql, &parameters)
            .fetch_all(connection, |[path]| Ok(path.as_text()?.to_owned()))?;
        Ok((queues.len() <= max_queues).then(|| queues.into_iter().collect()))
    }
}

/// Returns the key of `queue` in its index, unless a descendant has jobs.
pub fn find_leaf_key<'a>(
    connection: &mut dyn Connection,
    queue: &'a str,
) -> Result<Option<IndexKeys<'a>>> {
    let is_leaf = !DescendantRange::new(queue).has_jobs(connection)?;
    Ok(is_leaf.then(|| IndexKeys::for_column("queue", [Text(queue)])))
}

/// Returns up to `max_jobs` of the newest jobs in `id_range` that are in `queue` or a descendant.
pub fn scan_subtree(
    connection: &mut dyn Connection,
    queue: &str,
    id_range: &Range<JobId>,
    max_jobs: usize,
) -> Result<Candidates> {
    if let Some(leaf_key) = find_leaf_key(connection, queue)? {
        return leaf_key.scan_index(connection, id_range, max_jobs);
    }

    let descendants = DescendantRange::new(queue);
    let window_size = RECENT_JOB_COUNT.max(max_jobs);
    let sql = "SELECT id FROM (SELECT id, queue FROM jobs WHERE id >= $1 AND id < $2 ORDER BY id DESC LIMIT $3) AS recent
               WHERE queue = $4 OR (queue > $5 AND queue < $6) ORDER BY id DESC LIMIT $7";
    let parameters = [
        Int(id_range.start.0),
        Int(id_range.end.0),
        Int(window_size as i64),
        Text(queue),
        Text(&descendants.lower_bound),
        Text(&descendants.upper_bound),
        Int(max_jobs as i64),
    ];
    let job_ids = Query::new(sql, &parameters)
        .with_custom_plan()
        .fetch_all(connection, |[id]| Ok(JobId(id.as_int()?)))?;
    if job_ids.len() == max_jobs {
        let start_id = job_ids[max_jobs - 1];
        return Ok(Candidates { job_ids, start_id });
    }

    let max_queues = BASE_QUEUE_LIMIT.max(max_jobs / JOBS_PER_QUEUE_SEEK);
    match descendants.list_queues(connection, max_queues)? {
        Some(queues) => {
            let paths = queues.iter().map(String::as_str).chain([queue]);
            IndexKeys::for_column("queue", paths.map(Text))
                .scan_index(connection, id_range, max_jobs)
        }
        None => {
            let window = IndexKeys::for_all_jobs().scan_index(connection, id_range, window_size)?;
            Ok(Candidates {
                job_ids,
                start_id: window.start_id,
            })
        }
    }
}
