//! The part of a submission's work that is done before it is sent to the writer.

use std::sync::Arc;

use prost::Message;

use crate::{
    scheduler::Submission,
    store::{IdempotencyKey, NewJob, SubmissionRecord, estimate_job_cost, to_indexed_labels},
};

/// The user under which application ids are stored as request ids, since they are unique among all users. A real
/// user's name has no control character. It is part of the store's format.
pub const APPLICATION_ID_OWNER: &str = "\u{1f}application";

/// A user name and a request id in one allocation, separated by NUL.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct RequestKey(Arc<str>);

impl RequestKey {
    /// Returns `None` if `request_id` is empty, or if `user` contains NUL: such a name cannot be stored, so it has no jobs.
    fn new(user: &str, request_id: &str) -> Option<Self> {
        if request_id.is_empty() || user.contains('\0') {
            return None;
        }
        Some(Self([user, "\0", request_id].concat().into()))
    }

    pub fn as_idempotency_key(&self) -> IdempotencyKey<'_> {
        let (user, request_id) = self
            .0
            .split_once('\0')
            .expect("`new` inserts the separator");
        IdempotencyKey { user, request_id }
    }
}

/// A submission with its encoded form for the store.
pub struct PreparedSubmission {
    submission: Submission,
    new_job: NewJob,
    request_key: Option<RequestKey>,
    /// The keys of the same request id under `Submission::former_users`.
    former_request_keys: Vec<RequestKey>,
}

impl PreparedSubmission {
    pub fn new(
        submission: Submission,
        request_id: String,
        fingerprint: [u8; 16],
        traceparent: String,
    ) -> Arc<Self> {
        Arc::new(Self::encode_submission(
            submission,
            request_id,
            fingerprint,
            traceparent,
        ))
    }

    /// Like [`Self::new`], for a job whose request id is its application id, under [`APPLICATION_ID_OWNER`]. The caller
    /// must store that as an alias of the new job.
    pub fn from_application(
        submission: Submission,
        application_id: &str,
        fingerprint: [u8; 16],
        traceparent: String,
    ) -> Arc<Self> {
        Arc::new(Self {
            request_key: RequestKey::new(APPLICATION_ID_OWNER, application_id),
            ..Self::encode_submission(submission, String::new(), fingerprint, traceparent)
        })
    }

    fn encode_submission(
        mut submission: Submission,
        request_id: String,
        fingerprint: [u8; 16],
        traceparent: String,
    ) -> Self {
        let request_key = RequestKey::new(&submission.definition.user, &request_id);
        let former_request_keys = submission
            .former_users
            .iter()
            .filter_map(|user| RequestKey::new(user, &request_id))
            .collect();

        // The definition and the groups are moved into the record and back, to encode them without a copy.
        let record = SubmissionRecord {
            definition: submission.definition,
            groups: submission.groups,
            traceparent,
        };
        let new_job = NewJob {
            request_id,
            fingerprint,
            encoded_submission: record.encode_to_vec(),
            labels: to_indexed_labels(
                record.definition.labels.clone(),
                record.definition.name.clone(),
            ),
        };
        submission.definition = record.definition;
        submission.groups = record.groups;

        Self {
            submission,
            new_job,
            request_key,
            former_request_keys,
        }
    }

    pub fn submission(&self) -> &Submission {
        &self.submission
    }

    pub fn new_job(&self) -> &NewJob {
        &self.new_job
    }

    pub(super) fn request_key(&self) -> Option<&RequestKey> {
        self.request_key.as_ref()
    }

    /// Returns every key under which an earlier attempt of this request may be stored.
    pub(super) fn iter_lookup_keys(&self) -> impl Iterator<Item = &RequestKey> {
        self.request_key.iter().chain(&self.former_request_keys)
    }

    /// Estimates the writer's work, in units of one small job.
    pub fn estimate_cost(&self) -> usize {
        estimate_job_cost(
            self.new_job.labels.len(),
            self.new_job.encoded_submission.len(),
        )
    }
}
