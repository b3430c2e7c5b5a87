//! [`StoredJob`]: a job with its submission, as the store returns it.

use super::{packed_job::PackedJob, value::Value};
use crate::{error::Result, job::Job, pb};

/// The data of a job's submission, stored in the `origin` column. The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct SubmissionRecord {
    #[prost(message, required, tag = "1")]
    pub definition: pb::JobDefinition,
    /// The owner's groups at the time of submission.
    #[prost(string, repeated, tag = "2")]
    pub groups: Vec<String>,
    #[prost(string, tag = "3")]
    pub traceparent: String,
}

pub struct StoredJob {
    pub job: Job,
    pub submission: SubmissionRecord,
    /// Empty if the submission had none.
    pub request_id: String,
}

impl StoredJob {
    pub(super) fn from_columns(
        record: &PackedJob,
        origin: &Value,
        request_id: &Value,
    ) -> Result<Self> {
        Ok(Self {
            job: record.decode_job()?,
            submission: origin.decode()?,
            request_id: request_id.as_optional_text()?.unwrap_or_default().into(),
        })
    }
}
