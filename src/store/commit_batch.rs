//! [`CommitBatch`]: the contents of one commit.

use std::{borrow::Cow, collections::BTreeMap};

use super::packed_records::PackedRecords;
use crate::{job::JobId, scheduler::Changes};

/// The data that is stored once, when a job is accepted.
#[derive(Default)]
pub struct NewJob {
    pub request_id: String,
    pub fingerprint: [u8; 16],
    /// An encoded [`super::SubmissionRecord`].
    pub encoded_submission: Vec<u8>,
    /// See [`super::to_indexed_labels`].
    pub labels: BTreeMap<String, String>,
}

/// Replaces the [`super::SubmissionRecord`] of a stored job.
pub struct SubmissionUpdate {
    pub job_id: JobId,
    pub encoded_submission: Vec<u8>,
}

pub struct CommitBatch<'a> {
    pub changes: &'a Changes,
    /// The jobs of `changes` that are not stored yet.
    pub new_jobs: BTreeMap<JobId, &'a NewJob>,
    /// The records of `new_jobs`.
    pub new_records: Cow<'a, PackedRecords>,
    pub submission_updates: &'a [SubmissionUpdate],
}

impl<'a> CommitBatch<'a> {
    /// Returns a batch without `submission_updates`.
    pub fn new(changes: &'a Changes, new_jobs: BTreeMap<JobId, &'a NewJob>) -> Self {
        Self {
            changes,
            new_records: Cow::Owned(PackedRecords::for_new_jobs(
                changes,
                new_jobs.keys().copied(),
            )),
            new_jobs,
            submission_updates: &[],
        }
    }
}
