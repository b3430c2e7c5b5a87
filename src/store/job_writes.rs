//! The statements that store the changed jobs of a commit, and their events. Entry point: [`build_job_statements`].

use std::collections::BTreeMap;

use super::{
    commit_batch::{CommitBatch, NewJob},
    connection::Connection,
    observations::VERDICT_MULTIPLIER,
    packed_job::PackedJob,
    packed_records::PackedRecords,
    query::split_columns,
    request_key::IdempotencyKey,
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::Value::{self, Int, Null, Text},
};
use crate::{
    error::Result,
    job::{Job, JobId},
    scheduler::JobChange,
};

declare_statement!(
    SELECT_STORED_ROW = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &["record", "cluster", "queue"],
        }],
        key_columns: &["id"],
    }
);
declare_statement!(
    INSERT_JOB = StatementKind::InsertColumns {
        table: "jobs",
        columns: &[
            "id",
            "state",
            "ended_at",
            "record",
            "cluster",
            "queue",
            "owner",
            "submitted_at",
            "observed",
            "origin",
            "request_id",
            "request_key",
            "fingerprint",
        ],
    }
);
// Setting a column rewrites its index entry even if the value is unchanged, so there are three updates.
declare_statement!(
    UPDATE_STATUS = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["state", "ended_at", "record"],
    }
);
declare_statement!(
    UPDATE_STATUS_AND_CLUSTER = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["state", "ended_at", "record", "cluster"],
    }
);
declare_statement!(
    UPDATE_STATUS_AND_QUEUE = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["state", "ended_at", "record", "cluster", "queue"],
    }
);
declare_statement!(pub INSERT_EVENT = StatementKind::Insert {
    table: "events",
    column_count: 3,
});
declare_statement!(
    INSERT_EVENT_INDEX = StatementKind::Insert {
        table: "event_index",
        column_count: 2,
    }
);

/// The indexed columns that an update changes, in addition to the status.
#[derive(Clone, Copy, PartialEq)]
enum UpdateKind {
    Status,
    Cluster,
    Queue,
}

struct JobUpdates<'a> {
    jobs: Vec<(UpdateKind, &'a Job)>,
    records: PackedRecords,
}

/// Reads the stored rows of the updated jobs, which cannot change before the commit unless its fence fails.
pub fn build_job_statements<'a>(
    connection: &mut dyn Connection,
    batch: &'a CommitBatch,
) -> Result<[BatchStatement<'a>; 6]> {
    let updates = load_job_updates(connection, batch)?;
    let [event_inserts, event_index_inserts] = build_event_statements(batch, &updates.records);
    Ok([
        build_job_inserts(batch),
        build_job_updates(&updates, UpdateKind::Status),
        build_job_updates(&updates, UpdateKind::Cluster),
        build_job_updates(&updates, UpdateKind::Queue),
        event_inserts,
        event_index_inserts,
    ])
}

fn load_job_updates<'a>(
    connection: &mut dyn Connection,
    batch: &'a CommitBatch,
) -> Result<JobUpdates<'a>> {
    let changed_jobs = batch.changes.jobs.values().map(|change| &*change.job);
    let updated_jobs: Vec<_> = changed_jobs
        .filter(|job| !batch.new_jobs.contains_key(&job.id()))
        .collect();

    let mut jobs = Vec::with_capacity(updated_jobs.len());
    let mut records = BTreeMap::new();
    let id_rows = updated_jobs.iter().map(|job| vec![Int(job.raw_id)]);
    let statement = BatchStatement::new(&SELECT_STORED_ROW, id_rows);
    connection.query_each(&statement, &mut |index, row| {
        let [record, cluster, queue] = split_columns(row)?;
        let job = updated_jobs[index];
        let kind = if *queue != Text(&job.queue) {
            UpdateKind::Queue
        } else if *cluster != Value::from_non_empty_text(job.cluster()) {
            UpdateKind::Cluster
        } else {
            UpdateKind::Status
        };
        jobs.push((kind, job));
        records.insert(job.id(), PackedJob::from_column(record)?);
        Ok(())
    })?;

    Ok(JobUpdates {
        jobs,
        records: PackedRecords::from_stored_records(batch.changes, records),
    })
}

/// An event that is not packed into its job's record is a row of `events`. `event_index` has the job of each run of
/// consecutive packed events, under the cursor of the last.
fn build_event_statements(
    batch: &CommitBatch,
    updated_records: &PackedRecords,
) -> [BatchStatement<'static>; 2] {
    let mut event_rows = Vec::new();
    let mut index_rows = Vec::new();

    for (index, event) in batch.changes.events.iter().enumerate() {
        let job_id: JobId = event.job_id.parse().unwrap_or_default();
        if !batch.new_records.is_event_packed(index) && !updated_records.is_event_packed(index) {
            let body = Value::from_message(event);
            event_rows.push(vec![Int(event.cursor), Int(job_id.0), body]);
            continue;
        }

        index_rows.pop_if(|row: &mut Vec<_>| *row == [Int(event.cursor - 1), Int(job_id.0)]);
        index_rows.push(vec![Int(event.cursor), Int(job_id.0)]);
    }

    [
        BatchStatement::new(&INSERT_EVENT, event_rows),
        BatchStatement::new(&INSERT_EVENT_INDEX, index_rows),
    ]
}

fn build_job_inserts<'a>(batch: &'a CommitBatch) -> BatchStatement<'a> {
    let rows = batch.new_jobs.iter().map(|(job_id, new_job)| {
        let change = &batch.changes.jobs[job_id];
        let job = &*change.job;
        let status = build_status_columns(job, &batch.new_records).into_iter();
        let placement = [Value::from_non_empty_text(job.cluster()), Text(&job.queue)];
        let submission = build_submission_columns(change, new_job);
        status.chain(placement).chain(submission).collect()
    });
    BatchStatement::new(&INSERT_JOB, rows)
}

fn build_job_updates<'a>(updates: &JobUpdates<'a>, kind: UpdateKind) -> BatchStatement<'a> {
    let statement = match kind {
        UpdateKind::Status => &UPDATE_STATUS,
        UpdateKind::Cluster => &UPDATE_STATUS_AND_CLUSTER,
        UpdateKind::Queue => &UPDATE_STATUS_AND_QUEUE,
    };

    let jobs = updates.jobs.iter().filter(|(other, _)| *other == kind);
    let rows = jobs.map(|&(_, job)| {
        let status = build_status_columns(job, &updates.records).into_iter();
        let cluster = Value::from_non_empty_text(job.cluster());
        match kind {
            UpdateKind::Status => status.collect(),
            UpdateKind::Cluster => status.chain([cluster]).collect(),
            UpdateKind::Queue => status.chain([cluster, Text(&job.queue)]).collect(),
        }
    });
    BatchStatement::new(statement, rows)
}

/// Returns the columns from `id` to `record`.
fn build_status_columns<'a>(job: &Job, records: &PackedRecords) -> [Value<'a>; 4] {
    let ended_at = match &job.outcome {
        Some(outcome) if !job.is_unfinished() => Int(outcome.end_time_ms),
        _ => Null,
    };
    [
        Int(job.raw_id),
        Int(job.state.into()),
        ended_at,
        records.get_column(job.id()).clone(),
    ]
}

/// Returns the columns from `owner` to `fingerprint`.
fn build_submission_columns<'a>(change: &'a JobChange, new_job: &'a NewJob) -> [Value<'a>; 7] {
    let job = &*change.job;
    let observed = change.shadow_result.map_or(Null, |result| {
        Int(result.verdict as i64 * VERDICT_MULTIPLIER + result.reason as i64)
    });

    let key = IdempotencyKey {
        user: &job.user,
        request_id: &new_job.request_id,
    };
    let [request_id, request_key, fingerprint] = if key.request_id.is_empty() {
        [Null, Null, Null]
    } else {
        let fingerprint = Value::from_bytes(&new_job.fingerprint);
        [Text(key.request_id), key.to_column(), fingerprint]
    };

    [
        Text(&job.user),
        Int(job.submit_time_ms),
        observed,
        Value::from_bytes(&new_job.encoded_submission),
        request_id,
        request_key,
        fingerprint,
    ]
}
