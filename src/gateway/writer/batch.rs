//! [`Batch`]: the state that a command can read and modify while the writer applies it.

use std::{collections::BTreeMap, sync::Arc};

use prost::Message;

use super::{idempotency::IdempotencyIndex, submission::PreparedSubmission};
use crate::{
    error::{Error, Result},
    federation::ChangeMetadata,
    gateway::caller::Caller,
    job::{Job, JobId},
    scheduler::{Accepted, RequestIdAlias, Scheduler},
    store::{Store, StoredJob, SubmissionRecord, SubmissionUpdate},
};

/// Provides the writer's store, which may be in use for the commit of the previous batch.
pub trait StoreProvider {
    /// Waits for that commit, and fails if it has failed.
    fn wait_for_store(&mut self) -> Result<&mut Store>;
}

/// The data that a batch stores in addition to the scheduler's changes.
#[derive(Default)]
pub struct SubmissionWrites {
    pub new_jobs: BTreeMap<JobId, Arc<PreparedSubmission>>,
    pub updates: Vec<SubmissionUpdate>,
}

/// The context of the commands that share one commit.
pub struct Batch<'a> {
    pub scheduler: &'a mut Scheduler,
    store_provider: &'a mut dyn StoreProvider,
    idempotency_index: &'a mut IdempotencyIndex,
    submission_writes: SubmissionWrites,
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        scheduler: &'a mut Scheduler,
        store_provider: &'a mut dyn StoreProvider,
        idempotency_index: &'a mut IdempotencyIndex,
    ) -> Self {
        Self {
            scheduler,
            store_provider,
            idempotency_index,
            submission_writes: SubmissionWrites::default(),
        }
    }

    /// Returns a job from the scheduler, or from the store if it has finished.
    pub fn get_job(&mut self, job_id: JobId) -> Result<Arc<Job>> {
        match self.scheduler.find_job(job_id) {
            Some(job) => Ok(job),
            None => Ok(Arc::new(self.get_stored_job(job_id)?.job)),
        }
    }

    /// Returns the submission record of a job that an earlier batch created.
    pub fn get_submission(&mut self, job_id: JobId) -> Result<SubmissionRecord> {
        Ok(self.get_stored_job(job_id)?.submission)
    }

    /// Replaces the submission record of a job that an earlier batch created.
    pub fn update_submission(&mut self, job_id: JobId, submission: &SubmissionRecord) {
        self.submission_writes.updates.push(SubmissionUpdate {
            job_id,
            encoded_submission: submission.encode_to_vec(),
        });
    }

    fn get_stored_job(&mut self, job_id: JobId) -> Result<StoredJob> {
        let store = self.store_provider.wait_for_store()?;
        store
            .find_job(job_id)?
            .ok_or_else(|| Error::not_found("job", job_id))
    }

    pub fn build_change_metadata(&self, caller: &Caller) -> ChangeMetadata {
        ChangeMetadata {
            author: caller.name().to_owned(),
            time_ms: self.scheduler.time().unix_time_ms,
        }
    }

    /// `prepared` must be among its command's submissions, whose request ids were looked up for this batch.
    pub(in crate::gateway) fn submit_job(
        &mut self,
        prepared: &Arc<PreparedSubmission>,
        actor: &str,
    ) -> Result<Accepted> {
        if let Some(job_id) = self.idempotency_index.find_original_job(prepared)? {
            return Ok(Accepted::Existing(job_id));
        }

        let accepted = self.scheduler.submit_job(prepared.submission(), actor)?;
        let job_id = match accepted {
            Accepted::New(job_id) => {
                self.submission_writes
                    .new_jobs
                    .insert(job_id, prepared.clone());
                job_id
            }
            Accepted::Existing(job_id) => {
                self.record_alias(prepared, job_id);
                job_id
            }
        };
        self.idempotency_index.record_request(prepared, job_id);
        Ok(accepted)
    }

    /// Stores the request id of a submission that matched an existing job.
    fn record_alias(&mut self, prepared: &PreparedSubmission, job_id: JobId) {
        if prepared.request_key().is_none() {
            return;
        }

        self.scheduler.record_alias(RequestIdAlias {
            user: prepared.submission().definition.user.clone(),
            request_id: prepared.new_job().request_id.clone(),
            fingerprint: prepared.new_job().fingerprint,
            job_id,
        });
    }

    pub(super) fn into_submission_writes(self) -> SubmissionWrites {
        self.submission_writes
    }
}
