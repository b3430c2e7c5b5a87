//! [`JobRow`]: the columns of a job before they are decoded.
//!
//! A decoded job has dozens of allocations, which are slow to free on another thread. So a list is passed between
//! threads as rows.

use super::{
    compression::read_decompressed_length,
    packed_job::decode_packed_job,
    stored_job::StoredJob,
    value::{Value, decode_message},
};
use crate::{error::Result, job::Job};

pub struct JobRow {
    record: Vec<u8>,
    origin: Vec<u8>,
    request_id: String,
    decoded_byte_count: usize,
}

impl JobRow {
    pub(super) fn from_columns(record: &Value, origin: &Value, request_id: &Value) -> Result<Self> {
        let record = record.as_bytes()?;
        let origin = origin.as_bytes()?;
        Ok(Self {
            record: record.to_vec(),
            origin: origin.to_vec(),
            request_id: request_id.as_optional_text()?.unwrap_or_default().into(),
            decoded_byte_count: read_decompressed_length(record)? + origin.len(),
        })
    }

    /// An upper bound on the encoded size of the job and its submission.
    pub fn decoded_byte_count(&self) -> usize {
        self.decoded_byte_count
    }

    pub fn decode_job(&self) -> Result<Job> {
        decode_packed_job(&self.record)
    }

    pub fn into_stored_job(self) -> Result<StoredJob> {
        Ok(StoredJob {
            job: self.decode_job()?,
            submission: decode_message(self.origin.as_slice())?,
            request_id: self.request_id,
        })
    }
}
