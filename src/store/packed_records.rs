//! [`PackedRecords`]: the `record` columns that one commit writes.

use std::collections::BTreeMap;

use super::{packed_job::PackedJob, value::Value};
use crate::{job::JobId, scheduler::Changes};

#[derive(Clone)]
pub struct PackedRecords {
    column_by_job: BTreeMap<JobId, Value<'static>>,
    /// For each event of the commit, whether it is in one of these records.
    is_event_packed: Vec<bool>,
}

impl PackedRecords {
    /// Reads nothing from the store, so it can run during the previous commit.
    pub fn for_new_jobs(changes: &Changes, job_ids: impl Iterator<Item = JobId>) -> Self {
        let records = job_ids.map(|job_id| (job_id, PackedJob::default()));
        Self::from_stored_records(changes, records.collect())
    }

    /// Applies `changes` to `records`. An event is packed if its job is among them, and the event fits.
    pub(super) fn from_stored_records(
        changes: &Changes,
        mut records: BTreeMap<JobId, PackedJob>,
    ) -> Self {
        let mut is_event_packed = vec![false; changes.events.len()];
        if !records.is_empty() {
            for (event, is_packed) in changes.events.iter().zip(&mut is_event_packed) {
                let job_id = event.job_id.parse().unwrap_or_default();
                let record = records.get_mut(&job_id);
                *is_packed = record.is_some_and(|record| record.try_append_event(job_id, event));
            }
        }

        let encode_record = |(job_id, mut record): (JobId, PackedJob)| {
            let change = &changes.jobs[&job_id];
            record.set_job(&change.job);
            if let Some(decision) = &change.decision {
                record.set_decision(decision);
            }
            (job_id, record.to_column())
        };
        Self {
            column_by_job: records.into_iter().map(encode_record).collect(),
            is_event_packed,
        }
    }

    /// Panics unless the job is among these records.
    pub(super) fn get_column(&self, job_id: JobId) -> &Value<'static> {
        &self.column_by_job[&job_id]
    }

    pub(super) fn is_event_packed(&self, event_index: usize) -> bool {
        self.is_event_packed[event_index]
    }
}
