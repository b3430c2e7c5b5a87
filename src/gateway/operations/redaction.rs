//! Determines which callers may read a job's private text: its commands, environment, diagnostics and output.
//!
//! No operation returns a job record. It returns a [`JobView`], which starts from the public fields,
//! and to which only this file adds private ones.

use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::{Caller, PreparedSubmission},
    job::{self, Job, to_public_proto},
    pb::{self, JobState},
    scheduler::{PendingReason, SchedulingState, explain},
    store::StoredJob,
};

/// The part of a job that one caller may read.
#[derive(Clone)]
pub struct JobView {
    proto: pb::Job,
    /// Set if the job is pending or has a restore hold, unless the view is a summary.
    pending_reason: Option<PendingReason>,
}

impl JobView {
    fn from_public_fields(job: &Job, state: &SchedulingState) -> Self {
        let proto = build_public_proto(job);
        let is_pending =
            job.state() == JobState::Queued || (job.awaits_confirmation() && !proto.stopping);
        let pending_reason = is_pending.then(|| explain::get_pending_reason(state, job));
        Self {
            proto,
            pending_reason,
        }
    }

    /// The job without its definition.
    pub(super) fn from_job(job: &Job, caller: &Caller, state: &SchedulingState) -> Self {
        let mut view = Self::from_public_fields(job, state);
        if can_read_private_text(caller, &job.user, &job.submitted_by) {
            job.get_diagnostics()
                .clone_into(&mut view.proto.diagnostics);
            job.get_log_url().clone_into(&mut view.proto.log_url);
        }
        view
    }

    pub(super) fn from_stored_job(
        stored: StoredJob,
        caller: &Caller,
        state: &SchedulingState,
    ) -> Self {
        let mut definition = stored.submission.definition;
        if !can_read_private_text(caller, &stored.job.user, &stored.job.submitted_by) {
            job::redact_definition(&mut definition);
        }

        let mut view = Self::from_job(&stored.job, caller, state);
        view.proto.definition = Some(definition);
        view.proto.request_id = stored.request_id;
        view
    }

    /// A job for the holder of its lease.
    pub(super) fn from_leased_job(
        stored: StoredJob,
        caller: &Caller,
        state: &SchedulingState,
    ) -> Self {
        // Any service may lease a `submitter` job, which grants no access to its private text.
        if stored.job.requirements.launch().is_submitter() {
            return Self::from_stored_job(stored, caller, state);
        }

        // An agent needs the command.
        let mut view = Self::from_summary(&stored.job, stored.request_id);
        view.proto.definition = Some(stored.submission.definition);
        view
    }

    /// A new job for the caller that has just sent its definition.
    pub(super) fn from_submission(
        job: &Job,
        prepared: &PreparedSubmission,
        state: &SchedulingState,
    ) -> Self {
        let mut view = Self::from_public_fields(job, state);
        view.proto.definition = Some(prepared.submission().definition.clone());
        view.proto
            .request_id
            .clone_from(&prepared.new_job().request_id);
        view
    }

    /// The public fields, without the definition or the pending reason.
    pub(super) fn from_summary(job: &Job, request_id: String) -> Self {
        Self {
            proto: pb::Job {
                request_id,
                ..build_public_proto(job)
            },
            pending_reason: None,
        }
    }

    pub(super) fn remove_definition(&mut self) {
        self.proto.definition = None;
    }

    pub fn proto(&self) -> &pb::Job {
        &self.proto
    }

    pub fn pending_reason(&self) -> Option<&PendingReason> {
        self.pending_reason.as_ref()
    }

    pub fn into_proto(self) -> pb::Job {
        self.proto
    }
}

fn build_public_proto(job: &Job) -> pb::Job {
    let usage = job::compute_usage(job, get_unix_time_ms());
    pb::Job {
        usage: usage.as_ref().map(pb::JobUsage::from),
        ..to_public_proto(job)
    }
}

/// Removes from `events` the private text that `caller` may not read.
pub fn redact_events(mut events: Vec<pb::JobEvent>, caller: &Caller) -> Vec<pb::JobEvent> {
    for event in &mut events {
        if !can_read_private_text(caller, &event.user, &event.submitted_by) {
            event.diagnostics.clear();
            event.log_url.clear();
        }
    }
    events
}

pub fn authorize_private_text(caller: &Caller, job: &Job) -> Result<()> {
    if can_read_private_text(caller, &job.user, &job.submitted_by) {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "{} may not read the output of job {}: only its owner, the service that submitted it and \
         administrators may",
        caller.name(),
        job.id()
    )))
}

/// `owner` is the job's user, and `submitted_by` the caller that submitted it.
pub(super) fn can_read_private_text(caller: &Caller, owner: &str, submitted_by: &str) -> bool {
    let is_submitting_service = caller.can_impersonate() && caller.is_user(submitted_by);
    caller.is_administrator() || caller.is_user(owner) || is_submitting_service
}
