//! Reads jobs by id and by request id.

use super::{
    connection::{Connection, Transaction, run_in_transaction},
    events::list_job_history,
    job_row::JobRow,
    packed_job::PackedJob,
    query::{Query, split_columns},
    request_key::IdempotencyKey,
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    stored_job::StoredJob,
    value::Value,
};
use crate::{
    error::{Error, Result},
    job::{Job, JobId},
    pb,
};

/// The number of labels, each of which is an index row, whose write cost equals that of one job.
const LABELS_PER_COST_UNIT: usize = 4;
const BYTES_PER_COST_UNIT: usize = 2048;

/// The columns that [`StoredJob::from_columns`] converts.
const STORED_JOB_COLUMNS: [&str; 3] = ["record", "origin", "request_id"];

declare_statement!(
    SELECT_JOB = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &STORED_JOB_COLUMNS,
        }],
        key_columns: &["id"],
    }
);
declare_statement!(
    SELECT_IDEMPOTENCY_RECORD = StatementKind::Select {
        sources: &[
            SelectSource {
                table: "jobs",
                columns: &["id", "fingerprint"],
            },
            SelectSource {
                table: "aliases",
                columns: &["job", "fingerprint"],
            },
        ],
        key_columns: &["request_key"],
    }
);

/// The result of the first request with a given [`IdempotencyKey`].
#[derive(Clone, Copy)]
pub struct IdempotencyRecord {
    /// The job that the request created or matched.
    pub job_id: JobId,
    pub fingerprint: [u8; 16],
}

/// Estimates the work of inserting or deleting a job, in units of one small job.
pub fn estimate_job_cost(label_count: usize, byte_count: usize) -> usize {
    1 + label_count / LABELS_PER_COST_UNIT + byte_count / BYTES_PER_COST_UNIT
}

/// Returns the rows of the jobs that exist, in the order of `job_ids`.
pub fn find_job_rows(connection: &mut dyn Connection, job_ids: &[JobId]) -> Result<Vec<JobRow>> {
    let id_rows = job_ids.iter().map(|job_id| vec![Value::Int(job_id.0)]);
    let mut rows = Vec::with_capacity(job_ids.len());
    connection.query_each(&BatchStatement::new(&SELECT_JOB, id_rows), &mut |_, row| {
        let [record, origin, request_id] = split_columns(row)?;
        rows.push(JobRow::from_columns(record, origin, request_id)?);
        Ok(())
    })?;
    Ok(rows)
}

/// Like [`find_job_rows`], but decodes them.
pub fn find_jobs(connection: &mut dyn Connection, job_ids: &[JobId]) -> Result<Vec<StoredJob>> {
    let rows = find_job_rows(connection, job_ids)?;
    rows.into_iter().map(JobRow::into_stored_job).collect()
}

/// Returns a job and its latest events, oldest first, from one snapshot.
pub fn get_job_with_history(
    connection: &mut dyn Connection,
    job_id: JobId,
) -> Result<(StoredJob, Vec<pb::JobEvent>)> {
    run_in_transaction(connection, Transaction::Snapshot, |connection| {
        let (job, record) = Query::new(SELECT_JOB.sql(), &[Value::Int(job_id.0)])
            .fetch_optional(connection, |[record, origin, request_id]| {
                let record = PackedJob::from_column(record)?;
                Ok((
                    StoredJob::from_columns(&record, origin, request_id)?,
                    record,
                ))
            })?
            .ok_or_else(|| Error::not_found("job", job_id))?;
        let events = list_job_history(connection, &job.job, &record)?;
        Ok((job, events))
    })
}

/// Returns a job and the decision of its latest assignment.
pub fn get_job_with_decision(
    connection: &mut dyn Connection,
    job_id: JobId,
) -> Result<(Job, Option<pb::Decision>)> {
    let sql = "SELECT record FROM jobs WHERE id = $1";
    Query::new(sql, &[Value::Int(job_id.0)])
        .fetch_optional(connection, |[record]| {
            let record = PackedJob::from_column(record)?;
            Ok((record.decode_job()?, record.decode_decision()?))
        })?
        .ok_or_else(|| Error::not_found("job", job_id))
}

/// Returns one entry for each of `keys`, in the same order.
pub fn find_idempotency_records<'a>(
    connection: &mut dyn Connection,
    keys: impl Iterator<Item = IdempotencyKey<'a>>,
) -> Result<Vec<Option<IdempotencyRecord>>> {
    let rows = keys.map(|key| vec![key.to_column()]);
    let batch = BatchStatement::new(&SELECT_IDEMPOTENCY_RECORD, rows);
    let mut records = vec![None; batch.rows().len()];
    connection.query_each(&batch, &mut |key_index, row| {
        let [job_id, fingerprint] = split_columns(row)?;
        let job_id = JobId(job_id.as_int()?);
        let fingerprint = fingerprint.as_bytes()?.try_into().map_err(|_| {
            Error::Internal(format!(
                "the stored request fingerprint of job {job_id} is not 16 bytes long"
            ))
        })?;
        records[key_index] = Some(IdempotencyRecord {
            job_id,
            fingerprint,
        });
        Ok(())
    })?;
    Ok(records)
}
