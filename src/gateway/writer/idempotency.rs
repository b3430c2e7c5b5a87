//! Deduplicates submissions by request id, with one store lookup for a whole batch.

use foldhash::{HashMap, HashMapExt};

use super::submission::{PreparedSubmission, RequestKey};
use crate::{
    error::{Error, Result},
    job::JobId,
    store::{IdempotencyRecord, Store},
};

/// The request ids of one batch that have already been used.
pub struct IdempotencyIndex {
    records: HashMap<RequestKey, IdempotencyRecord>,
}

impl IdempotencyIndex {
    /// Looks up the request ids of `submissions` in `store`, and in the index of the previous batch if that batch is
    /// not committed yet.
    pub fn load_records<'a>(
        submissions: impl Iterator<Item = &'a PreparedSubmission>,
        uncommitted_index: Option<&Self>,
        store: &mut Store,
    ) -> Result<Self> {
        let keys: Vec<_> = submissions
            .flat_map(PreparedSubmission::iter_lookup_keys)
            .collect();
        let stored_records =
            store.find_idempotency_records(keys.iter().map(|key| key.as_idempotency_key()))?;

        let mut records = HashMap::with_capacity(keys.len());
        for (key, stored_record) in keys.into_iter().zip(stored_records) {
            let record = stored_record.or_else(|| uncommitted_index?.records.get(key).copied());
            if let Some(record) = record {
                records.insert(key.clone(), record);
            }
        }
        Ok(Self { records })
    }

    /// Returns the job of the earlier request that `submission` retries. Fails if the request id was used for a
    /// different request.
    pub fn find_original_job(&self, submission: &PreparedSubmission) -> Result<Option<JobId>> {
        let new_job = submission.new_job();
        let mut conflicting_job_id = None;

        for key in submission.iter_lookup_keys() {
            match self.records.get(key) {
                Some(record) if record.fingerprint == new_job.fingerprint => {
                    return Ok(Some(record.job_id));
                }
                Some(record) => conflicting_job_id = Some(record.job_id),
                None => {}
            }
        }

        match conflicting_job_id {
            Some(job_id) => Err(Error::RequestIdReused {
                request_id: new_job.request_id.clone(),
                job: job_id.to_string(),
            }),
            None => Ok(None),
        }
    }

    pub fn record_request(&mut self, submission: &PreparedSubmission, job_id: JobId) {
        if let Some(key) = submission.request_key() {
            let fingerprint = submission.new_job().fingerprint;
            self.records.insert(
                key.clone(),
                IdempotencyRecord {
                    job_id,
                    fingerprint,
                },
            );
        }
    }
}
