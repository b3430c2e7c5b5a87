//! [`PackedJob`]: the `record` column of `jobs`, which holds a job with its decision and its first events.
//!
//! They repeat each other's strings, so they are compressed together. An event in this column also needs no index entry
//! by job.

use bytes::Bytes;
use prost::Message;

use super::{
    compression::{compress_bytes, decompress_bytes},
    connection::Connection,
    query::split_columns,
    statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
    value::{Value, build_decode_error, decode_message},
};
use crate::{
    error::Result,
    job::{Job, JobId},
    pb,
};

/// Every change of a job rewrites its row, so the events that exceed this size are rows of `events` instead.
pub const MAX_PACKED_EVENT_BYTES: usize = 1024;

declare_statement!(
    SELECT_RECORD = StatementKind::Select {
        sources: &[SelectSource {
            table: "jobs",
            columns: &["record"],
        }],
        key_columns: &["id"],
    }
);

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, Message)]
pub struct PackedJob {
    /// An encoded [`Job`].
    #[prost(bytes = "bytes", tag = "1")]
    job: Bytes,
    /// The encoded [`pb::Decision`] of the job's latest assignment.
    #[prost(bytes = "bytes", optional, tag = "2")]
    decision: Option<Bytes>,
    /// Length-delimited [`PackedEvent`]s, oldest first.
    #[prost(bytes = "vec", tag = "3")]
    events: Vec<u8>,
}

/// The first field of a [`PackedJob`]. Decoding it skips the others.
#[derive(Clone, PartialEq, Message)]
struct JobField {
    #[prost(message, required, tag = "1")]
    job: Job,
}

#[derive(Clone, PartialEq, Message)]
struct PackedEvent {
    /// The event's time, relative to that in the job's id.
    #[prost(sint64, tag = "1")]
    time_offset_ms: i64,
    /// Without `time`, and without the fields that are constant for a job: `job_id`, `user` and `submitted_by`.
    #[prost(message, required, tag = "2")]
    event: pb::JobEvent,
}

impl PackedJob {
    pub fn from_column(column: &Value) -> Result<Self> {
        decode_message(Bytes::from(decompress_bytes(column.as_bytes()?)?))
    }

    pub fn to_column(&self) -> Value<'static> {
        Value::Blob(compress_bytes(&self.encode_to_vec()).into())
    }

    pub fn decode_job(&self) -> Result<Job> {
        decode_message(self.job.as_ref())
    }

    pub fn encoded_job(&self) -> &[u8] {
        &self.job
    }

    pub fn set_job(&mut self, job: &Job) {
        self.job = job.encode_to_vec().into();
    }

    pub fn decode_decision(&self) -> Result<Option<pb::Decision>> {
        self.decision.as_deref().map(decode_message).transpose()
    }

    pub fn set_decision(&mut self, encoded_decision: &[u8]) {
        self.decision = Some(Bytes::copy_from_slice(encoded_decision));
    }

    /// Returns the packed events, oldest first. Others may precede, separate or follow them.
    pub fn decode_events(&self) -> Result<Vec<pb::JobEvent>> {
        self.decode_job_events(&self.decode_job()?)
    }

    /// Like [`Self::decode_events`], for a caller that has decoded the job.
    pub fn decode_job_events(&self, job: &Job) -> Result<Vec<pb::JobEvent>> {
        let base_time_ms = job.id().to_unix_time_ms();

        let mut events = Vec::new();
        let mut remaining = self.events.as_slice();
        while !remaining.is_empty() {
            let packed = PackedEvent::decode_length_delimited(&mut remaining)
                .map_err(build_decode_error::<PackedEvent>)?;
            events.push(pb::JobEvent {
                job_id: job.id().to_string(),
                time: pb::to_timestamp(base_time_ms.saturating_add(packed.time_offset_ms)),
                user: job.user.clone(),
                submitted_by: job.submitted_by.clone(),
                ..packed.event
            });
        }
        Ok(events)
    }

    /// Appends an event of the job `job_id`, unless that would exceed [`MAX_PACKED_EVENT_BYTES`]. Returns whether it did.
    pub fn try_append_event(&mut self, job_id: JobId, event: &pb::JobEvent) -> bool {
        let time_ms = event
            .time
            .map_or(0, |time| pb::to_millis(time.seconds, time.nanos));
        let packed = PackedEvent {
            time_offset_ms: time_ms - job_id.to_unix_time_ms(),
            event: pb::JobEvent {
                job_id: String::new(),
                time: None,
                user: String::new(),
                submitted_by: String::new(),
                // With `..event.clone()`, the fields above would be copied too.
                cursor: event.cursor,
                state: event.state,
                message: event.message.clone(),
                queue: event.queue.clone(),
                cluster: event.cluster.clone(),
                actor: event.actor.clone(),
                diagnostics: event.diagnostics.clone(),
                attempt: event.attempt,
                end_reason: event.end_reason,
                exit_code: event.exit_code,
                labels: event.labels.clone(),
                log_url: event.log_url.clone(),
            },
        };

        let byte_count = packed.encoded_len();
        if self.events.len() + byte_count > MAX_PACKED_EVENT_BYTES {
            return false;
        }

        self.events
            .reserve(prost::length_delimiter_len(byte_count) + byte_count);
        packed.encode_length_delimited(&mut self.events).is_ok()
    }
}

/// Decodes only the job of a `record` column.
pub fn decode_packed_job(record: &[u8]) -> Result<Job> {
    let field: JobField = decode_message(decompress_bytes(record)?.as_slice())?;
    Ok(field.job)
}

/// Visits the records of those of `job_ids` that exist, in the same order.
pub fn visit_packed_jobs(
    connection: &mut dyn Connection,
    job_ids: &[JobId],
    mut visit_record: impl FnMut(PackedJob) -> Result<()>,
) -> Result<()> {
    let rows = job_ids.iter().map(|job_id| vec![Value::Int(job_id.0)]);
    connection.query_each(&BatchStatement::new(&SELECT_RECORD, rows), &mut |_, row| {
        let [record] = split_columns(row)?;
        visit_record(PackedJob::from_column(record)?)
    })
}
