//! Accumulates the changes of the current batch, and issues job ids and event cursors.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;

use super::{
    accounting::{ExternalObservation, UsageEntry, UsageKey},
    changes::{Changes, JobChange, RequestIdAlias},
    records::{COUNTERS, Counters},
};
use crate::{
    federation,
    job::{EventText, Job, JobId, OutputTail, UsageInterval},
    pb::{self, JobState},
};

#[derive(Default)]
pub struct ChangeLog {
    changes: Changes,
    counters: Counters,
}

impl ChangeLog {
    pub fn counters(&self) -> &Counters {
        &self.counters
    }

    pub fn restore_counters(&mut self, counters: Counters) {
        self.counters = counters;
    }

    /// Returns the changes since the previous call.
    pub fn take_changes(&mut self) -> Changes {
        // A counter changes only together with an event.
        if !self.changes.events.is_empty() {
            self.changes
                .records
                .insert(COUNTERS.into(), Some(self.counters.encode_to_vec()));
        }
        std::mem::take(&mut self.changes)
    }

    /// The latest value of a job that changed in this batch.
    pub fn find_changed_job(&self, job_id: JobId) -> Option<&Arc<Job>> {
        self.changes.jobs.get(&job_id).map(|change| &change.job)
    }

    /// The newest event of this batch.
    pub fn get_last_event(&self) -> Option<&pb::JobEvent> {
        self.changes.events.last()
    }

    pub fn allocate_job_id(&mut self, unix_time_ms: i64) -> JobId {
        let job_id = JobId(self.counters.last_job_id).generate_next(unix_time_ms);
        self.counters.last_job_id = job_id.0;
        self.counters.max_id_skew_ms = self
            .counters
            .max_id_skew_ms
            .max(job_id.to_unix_time_ms() - unix_time_ms);
        job_id
    }

    /// Counts a job's change of state, which must have an event.
    pub fn record_state_change(&mut self, old_state: JobState, new_state: JobState) {
        for (state, delta) in [(old_state, -1), (new_state, 1)] {
            if state >= JobState::Succeeded {
                let totals = &mut self.counters.finished_job_totals;
                *totals.entry(state.into()).or_default() += delta;
            }
        }
    }

    /// Returns the job's entry, which accumulates all of its changes in this batch.
    pub fn record_job(&mut self, job: Arc<Job>) -> &mut JobChange {
        let change = self
            .changes
            .jobs
            .entry(job.id())
            .or_insert_with(|| JobChange {
                job: job.clone(),
                decision: None,
                shadow_result: None,
            });
        change.job = job;
        change
    }

    /// Appends an event to the history of `job`. `actor` is empty for the gateway itself. The job's
    /// labels are not stored with it, but added when it is read.
    pub fn record_event(&mut self, job: &Job, text: EventText, actor: &str, unix_time_ms: i64) {
        self.counters.last_event_cursor += 1;
        let mut event = pb::JobEvent {
            cursor: self.counters.last_event_cursor,
            job_id: job.id().to_string(),
            state: job.state,
            time: pb::to_timestamp(unix_time_ms),
            message: text.message,
            diagnostics: text.diagnostics,
            queue: job.queue.clone(),
            user: job.user.clone(),
            cluster: job.cluster().to_owned(),
            actor: actor.to_owned(),
            submitted_by: job.submitted_by.clone(),
            attempt: job.get_attempt_number(),
            ..pb::JobEvent::default()
        };

        if let Some(attempt) = text.ended_attempt {
            event.attempt = attempt.number;
            event.end_reason = attempt.end_reason.into();
            event.exit_code = attempt.exit_code;
            event.cluster = attempt.cluster;
            event.log_url = attempt.log_url;
        }
        self.changes.events.push(event);
    }

    pub fn persist_record(&mut self, name: impl Into<String>, record: &impl Message) {
        self.changes
            .records
            .insert(name.into(), Some(record.encode_to_vec()));
    }

    pub fn delete_record(&mut self, name: String) {
        self.changes.records.insert(name, None);
    }

    pub fn record_policies(&mut self, records: &[federation::PolicyRecord]) {
        self.changes.policies.extend_from_slice(records);
    }

    pub fn record_alias(&mut self, alias: RequestIdAlias) {
        self.changes.aliases.push(alias);
    }

    pub fn record_output(&mut self, job: &Job, output: OutputTail) {
        let key = (job.id(), job.get_attempt_number());
        self.changes.outputs.insert(key, output);
    }

    pub fn record_application_request(&mut self, job_id: JobId, request: Bytes) {
        self.changes
            .application_requests
            .insert(job_id, Some(request));
    }

    pub fn delete_application_request(&mut self, job_id: JobId) {
        self.changes.application_requests.insert(job_id, None);
    }

    /// Ignores an `interval` that has neither usage nor a job.
    pub fn record_usage(&mut self, key: UsageKey, interval: UsageInterval) {
        if interval.job_count != 0 || !interval.usage.is_zero() {
            self.changes
                .usage_entries
                .push(UsageEntry { key, interval });
        }
    }

    pub fn count_usage_entries(&self) -> usize {
        self.changes.usage_entries.len()
    }

    pub fn record_observation(&mut self, observation: ExternalObservation) {
        self.changes.observations.push(observation);
    }

    pub fn record_expired_reservation(&mut self, job_id: JobId) {
        self.changes.expired_reservations.push(job_id);
    }

    pub fn record_preempted_job(&mut self, job_id: JobId) {
        self.changes.preempted_jobs.push(job_id);
    }

    pub fn record_lost_job(&mut self, job_id: JobId) {
        self.changes.lost_jobs.push(job_id);
    }
}
