//! The output of a batch of commands, which the store commits in one transaction.

use std::{collections::BTreeMap, sync::Arc};

use bytes::Bytes;

use super::accounting::{ExternalObservation, UsageEntry};
use crate::{
    federation,
    job::{Job, JobId, OutputTail},
    pb::{self, Verdict, WaitReason},
};

#[derive(Clone, Default)]
pub struct Changes {
    /// The final value of each changed job.
    pub jobs: BTreeMap<JobId, JobChange>,
    pub events: Vec<pb::JobEvent>,
    /// All other records, by name. `None` deletes the record.
    pub records: BTreeMap<String, Option<Vec<u8>>>,
    pub policies: Vec<federation::PolicyRecord>,
    pub aliases: Vec<RequestIdAlias>,
    /// By job and attempt number. Only the store retains them: they are not in the journal.
    pub outputs: BTreeMap<(JobId, i32), OutputTail>,
    /// The requests of Hadoop clients, which contain credentials. `None` deletes one. They are not in the journal.
    pub application_requests: BTreeMap<JobId, Option<Bytes>>,
    /// Like `outputs`, these two are not in the journal.
    pub usage_entries: Vec<UsageEntry>,
    pub observations: Vec<ExternalObservation>,
    /// The jobs whose reservation expired. For alerts; not stored.
    pub expired_reservations: Vec<JobId>,
    /// The jobs that became lost. For alerts; not stored.
    pub lost_jobs: Vec<JobId>,
    /// The jobs that were stopped or requeued for another queue's guarantee. For metrics; not stored.
    pub preempted_jobs: Vec<JobId>,
}

impl Changes {
    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
            && self.events.is_empty()
            && self.records.is_empty()
            && self.policies.is_empty()
            && self.aliases.is_empty()
            && self.outputs.is_empty()
            && self.application_requests.is_empty()
            && self.usage_entries.is_empty()
            && self.observations.is_empty()
    }
}

#[derive(Clone, Default)]
pub struct JobChange {
    pub job: Arc<Job>,
    /// If the job was just assigned, the encoded [`pb::Decision`] that assigned it.
    pub decision: Option<Vec<u8>>,
    /// Set for a new job in a queue in observe mode.
    pub shadow_result: Option<ShadowResult>,
}

/// The admission result that a job would have had if its queue enforced limits.
#[derive(Clone, Copy)]
pub struct ShadowResult {
    pub verdict: Verdict,
    pub reason: WaitReason,
}

/// A request that returned the job of an earlier request, and must return it again on a retry.
#[derive(Clone)]
pub struct RequestIdAlias {
    pub user: String,
    pub request_id: String,
    pub fingerprint: [u8; 16],
    pub job_id: JobId,
}
