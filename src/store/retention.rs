//! Retention: deletes finished jobs and old policy revisions, in batches of bounded size.

use std::collections::BTreeMap;

use super::{
    connection::Connection,
    counts::build_offset_update,
    jobs::estimate_job_cost,
    labels::to_indexed_labels,
    leader::{Leadership, build_fence, commit_fenced},
    outputs::DELETE_JOB_OUTPUTS,
    packed_job::PackedJob,
    query::{Query, split_columns},
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    stored_job::SubmissionRecord,
    value::Value::{Int, Text},
};
use crate::error::Result;

/// This many revisions of each queue's policy are retained regardless of their age.
const MIN_RETAINED_REVISIONS: i64 = 100;

declare_statement!(
    SELECT_EXPIRED_JOB = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &["origin", "record"],
        }],
        key_columns: &["id"],
    }
);
declare_statement!(
    DELETE_EVENT_INDEX = StatementKind::Delete {
        table: "event_index",
        key_columns: &["cursor"],
    }
);
declare_statement!(
    DELETE_LABEL = StatementKind::Delete {
        table: "labels",
        key_columns: &["name", "value", "job"],
    }
);
declare_statement!(
    DELETE_JOB_ALIASES = StatementKind::Delete {
        table: "aliases",
        key_columns: &["job"],
    }
);
declare_statement!(
    DELETE_JOB_EVENTS = StatementKind::Delete {
        table: "events",
        key_columns: &["job"],
    }
);
declare_statement!(
    DELETE_JOB = StatementKind::Delete {
        table: "jobs",
        key_columns: &["id"],
    }
);
declare_statement!(
    DELETE_POLICY_REVISION = StatementKind::Delete {
        table: "policies",
        key_columns: &["revision"],
    }
);

struct ExpiredJob {
    raw_id: i64,
    /// The size of its submission and its output.
    byte_count: usize,
    labels: BTreeMap<String, String>,
    /// The last of its rows in `events`.
    last_event_cursor: Option<i64>,
    packed_event_cursors: Vec<i64>,
}

/// Deletes one batch of the jobs that finished before `cutoff_time_ms`, with their events, labels, output and request
/// ids. The batch ends with the job at which its total cost reaches `max_cost`. Returns whether more jobs may have
/// expired.
pub fn expire_jobs(
    connection: &mut dyn Connection,
    leadership: &Leadership,
    cutoff_time_ms: i64,
    max_cost: usize,
) -> Result<bool> {
    let mut jobs = list_expired_jobs(connection, cutoff_time_ms, max_cost)?;
    if jobs.is_empty() {
        return Ok(false);
    }

    // The first truncation bounds the bytes that are read for the labels.
    let has_more = truncate_to_cost(&mut jobs, max_cost);
    load_index_keys(connection, &mut jobs)?;
    let has_more = truncate_to_cost(&mut jobs, max_cost) || has_more;

    let packed_cursors = jobs
        .iter()
        .flat_map(|job| job.packed_event_cursors.iter().copied());
    let expired_cursor = jobs
        .iter()
        .filter_map(|job| job.last_event_cursor)
        .chain(packed_cursors.clone())
        .max()
        .unwrap_or(0);
    let build_id_rows = || jobs.iter().map(|job| vec![Int(job.raw_id)]);
    let mut label_rows = Vec::new();
    for job in &jobs {
        for (name, value) in &job.labels {
            label_rows.push(vec![Text(name), Text(value), Int(job.raw_id)]);
        }
    }

    let statements = [
        build_fence(leadership, leadership.commit_count),
        BatchStatement::from_sql(
            "UPDATE leader SET expired_through = $1 WHERE expired_through < $1",
            vec![Int(expired_cursor)],
        ),
        build_offset_update(connection, build_id_rows())?,
        BatchStatement::new(&DELETE_LABEL, label_rows),
        BatchStatement::new(&DELETE_JOB_ALIASES, build_id_rows()),
        BatchStatement::new(&DELETE_JOB_EVENTS, build_id_rows()),
        BatchStatement::new(
            &DELETE_EVENT_INDEX,
            packed_cursors.map(|cursor| vec![Int(cursor)]),
        ),
        BatchStatement::new(&DELETE_JOB_OUTPUTS, build_id_rows()),
        BatchStatement::new(&DELETE_JOB, build_id_rows()),
    ];
    commit_fenced(connection, &statements)?;
    Ok(has_more)
}

/// Returns the jobs without their labels and packed events.
fn list_expired_jobs(
    connection: &mut dyn Connection,
    cutoff_time_ms: i64,
    max_jobs: usize,
) -> Result<Vec<ExpiredJob>> {
    let sql = "SELECT id, length(origin) + (SELECT coalesce(sum(length(output)), 0) FROM outputs WHERE job = id),
                   (SELECT max(cursor) FROM events WHERE job = id)
               FROM jobs WHERE ended_at < $1 ORDER BY ended_at LIMIT $2";
    Query::new(sql, &[Int(cutoff_time_ms), Int(max_jobs as i64)])
        .with_custom_plan()
        .fetch_all(connection, |[id, byte_count, last_event_cursor]| {
            Ok(ExpiredJob {
                raw_id: id.as_int()?,
                byte_count: byte_count.as_int()? as usize,
                labels: BTreeMap::new(),
                last_event_cursor: last_event_cursor.as_optional_int()?,
                packed_event_cursors: Vec::new(),
            })
        })
}

fn load_index_keys(connection: &mut dyn Connection, jobs: &mut [ExpiredJob]) -> Result<()> {
    let rows = jobs.iter().map(|job| vec![Int(job.raw_id)]);
    let batch = BatchStatement::new(&SELECT_EXPIRED_JOB, rows);
    connection.query_each(&batch, &mut |index, row| {
        let [origin, record] = split_columns(row)?;
        let definition = origin.decode::<SubmissionRecord>()?.definition;
        jobs[index].labels = to_indexed_labels(definition.labels, definition.name);

        let events = PackedJob::from_column(record)?.decode_events()?;
        jobs[index].packed_event_cursors = events.iter().map(|event| event.cursor).collect();
        Ok(())
    })
}

/// Returns whether the total cost of `jobs` reaches `max_cost`.
fn truncate_to_cost(jobs: &mut Vec<ExpiredJob>, max_cost: usize) -> bool {
    let mut total_cost = 0;
    let last_index = jobs.iter().position(|job| {
        total_cost += estimate_job_cost(job.labels.len(), job.byte_count);
        total_cost >= max_cost
    });
    if let Some(last_index) = last_index {
        jobs.truncate(last_index + 1);
    }
    last_index.is_some()
}

/// Scans one batch of the revisions after `after_revision`. Deletes those that were written before `cutoff_time_ms`
/// and are not among the latest of their queue. Returns the revision after which to resume, or `None` if the batch had
/// no revision before `cutoff_time_ms`.
pub fn expire_policies(
    connection: &mut dyn Connection,
    leadership: &Leadership,
    cutoff_time_ms: i64,
    after_revision: i64,
    max_revisions: usize,
) -> Result<Option<i64>> {
    let sql = "SELECT revision, written_at, (
                   SELECT revision FROM policies WHERE queue = scanned.queue ORDER BY revision DESC LIMIT 1 OFFSET $3
               ) AS max_deletable FROM policies AS scanned WHERE revision > $1 ORDER BY revision LIMIT $2";
    let parameters = [
        Int(after_revision),
        Int(max_revisions as i64),
        Int(MIN_RETAINED_REVISIONS),
    ];

    let mut resume_revision = None;
    let mut deleted_rows = Vec::new();
    let query = Query::new(sql, &parameters).with_custom_plan();
    query.visit_rows(connection, |[revision, written_at, max_deletable]| {
        if written_at.as_int()? >= cutoff_time_ms {
            return Ok(());
        }

        let revision = revision.as_int()?;
        resume_revision = Some(revision);
        if max_deletable
            .as_optional_int()?
            .is_some_and(|max_deletable| revision <= max_deletable)
        {
            deleted_rows.push(vec![Int(revision)]);
        }
        Ok(())
    })?;

    if !deleted_rows.is_empty() {
        let statements = [
            build_fence(leadership, leadership.commit_count),
            BatchStatement::new(&DELETE_POLICY_REVISION, deleted_rows),
        ];
        commit_fenced(connection, &statements)?;
    }
    Ok(resume_revision)
}
