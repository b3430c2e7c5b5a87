//! Accounts the external applications that a cluster measures. Entry point: [`ApplicationTracker`].
//!
//! A cluster reports each application's cumulative usage, and a stored record has the part that has
//! been accounted. So a report may be repeated or lost, and most reports store nothing.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    entry::{UsageKey, sanitize_name},
    observations::{Evaluation, evaluate_applications},
};
use crate::{
    job::UsageInterval,
    resources::{ResourceTime, Resources},
    scheduler::{change_log::ChangeLog, records::format_application_name, state::SchedulingState},
};

/// An application that finished this long before the latest finish time has been reported already.
/// Its record is deleted, and further reports on it are ignored.
const FINISH_OVERLAP_MS: i64 = 60_000;
/// How long the record of an application is retained after reports stop listing it, if it has not
/// finished.
const MISSING_RETENTION_MS: i64 = 24 * 3_600_000;
const MAX_APPLICATION_ID_BYTES: usize = 256;

/// An application that bypassed the gateway. Its times are by the cluster's clock.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ExternalApplication {
    #[prost(string, tag = "1")]
    pub id: String,
    #[prost(string, tag = "2")]
    pub user: String,
    /// The global queue name; empty if it is unknown.
    #[prost(string, tag = "3")]
    pub queue: String,
    /// The partition in which it has the most memory.
    #[prost(string, tag = "4")]
    pub partition: String,
    /// Its current allocation in `partition`, which is part of the report's external usage.
    #[prost(message, required, tag = "5")]
    pub allocation: Resources,
    #[prost(int64, tag = "6")]
    pub container_count: i64,
    /// Cumulative. It may also decrease, if the cluster corrects it.
    #[prost(message, required, tag = "7")]
    pub usage: ResourceTime,
    #[prost(int64, tag = "8")]
    pub start_time_ms: i64,
    /// 0 while it is unfinished.
    #[prost(int64, tag = "9")]
    pub finish_time_ms: i64,
    /// It may belong to a job that has expired, so it is accounted only if it was reported as unfinished.
    #[prost(bool, tag = "10")]
    pub has_job_tag: bool,
}

impl ExternalApplication {
    pub fn is_finished(&self) -> bool {
        self.finish_time_ms != 0
    }
}

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct ApplicationRecord {
    #[prost(message, required, tag = "1")]
    accounted_usage: ResourceTime,
    /// The time up to which its usage has been accounted; 0 before the first entry.
    #[prost(int64, tag = "2")]
    accounted_time_ms: i64,
    #[prost(int64, tag = "3")]
    finish_time_ms: i64,
    /// Set once it has been evaluated in an observed queue.
    #[prost(message, optional, tag = "4")]
    evaluation: Option<Evaluation>,
}

impl ApplicationRecord {
    fn is_expired(&self, min_finish_time_ms: i64, now_ms: i64) -> bool {
        if self.finish_time_ms != 0 {
            return self.finish_time_ms < min_finish_time_ms;
        }
        let evaluation_time_ms = self.evaluation.as_ref().map_or(0, Evaluation::time_ms);
        now_ms - self.accounted_time_ms.max(evaluation_time_ms) > MISSING_RETENTION_MS
    }
}

/// The external applications of one cluster.
pub struct ApplicationTracker {
    cluster: String,
    /// By application id.
    records: BTreeMap<String, ApplicationRecord>,
    /// The unfinished applications of the last report.
    running_applications: Vec<ExternalApplication>,
    report_time_ms: i64,
}

impl ApplicationTracker {
    pub fn new(cluster: &str) -> Self {
        Self {
            cluster: cluster.to_owned(),
            records: BTreeMap::new(),
            running_applications: Vec::new(),
            report_time_ms: 0,
        }
    }

    pub fn restore_record(&mut self, application_id: &str, record: Option<ApplicationRecord>) {
        match record {
            Some(record) => self.records.insert(application_id.to_owned(), record),
            None => self.records.remove(application_id),
        };
    }

    /// `applications` are all that are unfinished, and at least those that have finished since the
    /// previous report. Only the finished ones are accounted now.
    pub fn apply_report(
        &mut self,
        mut applications: Vec<ExternalApplication>,
        state: &SchedulingState,
        change_log: &mut ChangeLog,
        now_ms: i64,
    ) {
        for application in &mut applications {
            application.id = sanitize_name(&application.id, MAX_APPLICATION_ID_BYTES);
        }
        let listed_ids: BTreeSet<_> = applications.iter().map(|app| app.id.clone()).collect();
        let mut tagged_running_ids = BTreeSet::new();
        for application in std::mem::take(&mut self.running_applications) {
            if !listed_ids.contains(&application.id) {
                self.account_application(&application, change_log);
            } else if application.has_job_tag {
                tagged_running_ids.insert(application.id);
            }
        }

        let min_finish_time_ms = self.get_min_finish_time_ms();
        applications.retain(|application| {
            !application.is_finished()
                || self.records.contains_key(&application.id)
                || tagged_running_ids.contains(&application.id)
                || (application.finish_time_ms >= min_finish_time_ms && !application.has_job_tag)
        });
        self.report_time_ms = now_ms;
        self.record_evaluations(&applications, state, change_log);

        for application in applications {
            if application.is_finished() {
                self.account_application(&application, change_log);
            } else {
                self.running_applications.push(application);
            }
        }
        self.delete_expired_records(&listed_ids, change_log);
    }

    /// Accounts the unfinished applications up to the last report.
    pub fn account_running_applications(&mut self, change_log: &mut ChangeLog) {
        let applications = std::mem::take(&mut self.running_applications);
        for application in &applications {
            self.account_application(application, change_log);
        }
        self.running_applications = applications;
    }

    fn account_application(
        &mut self,
        application: &ExternalApplication,
        change_log: &mut ChangeLog,
    ) {
        let mut record = self
            .records
            .get(&application.id)
            .map_or_default(Clone::clone);
        let usage = &application.usage - &record.accounted_usage;
        if usage.is_zero() && record.finish_time_ms == application.finish_time_ms {
            return;
        }
        record.finish_time_ms = application.finish_time_ms;

        if !usage.is_zero() {
            let end_time_ms = if application.is_finished() {
                application.finish_time_ms.min(self.report_time_ms)
            } else {
                self.report_time_ms
            };
            // A negative correction applies to all usage that was accounted earlier.
            let is_first_entry = record.accounted_time_ms == 0;
            let start_time_ms = if is_first_entry || usage.has_negative_amount() {
                application.start_time_ms
            } else {
                record.accounted_time_ms
            };

            let key = UsageKey::new_external(&application.user, &application.queue, &self.cluster);
            let interval = UsageInterval {
                start_time_ms: start_time_ms.min(end_time_ms),
                end_time_ms,
                usage,
                job_count: is_first_entry.into(),
            };
            change_log.record_usage(key, interval);
            record.accounted_usage = application.usage.clone();
            record.accounted_time_ms = end_time_ms;
        }
        self.persist_record(&application.id, record, change_log);
    }

    fn record_evaluations(
        &mut self,
        applications: &[ExternalApplication],
        state: &SchedulingState,
        change_log: &mut ChangeLog,
    ) {
        let find_evaluation = |id: &str| self.records.get(id)?.evaluation.as_ref();
        let results =
            evaluate_applications(applications, find_evaluation, state, self.report_time_ms);

        for (application, evaluation) in results {
            change_log.record_observation(evaluation.to_observation(application, &self.cluster));
            let mut record = self
                .records
                .get(&application.id)
                .map_or_default(Clone::clone);
            record.evaluation = Some(evaluation);
            self.persist_record(&application.id, record, change_log);
        }
    }

    fn persist_record(
        &mut self,
        application_id: &str,
        record: ApplicationRecord,
        change_log: &mut ChangeLog,
    ) {
        let name = format_application_name(&self.cluster, application_id);
        change_log.persist_record(name, &record);
        self.records.insert(application_id.to_owned(), record);
    }

    /// The record of the application that finished last never expires, so this never decreases.
    fn get_min_finish_time_ms(&self) -> i64 {
        let finish_times = self.records.values().map(|record| record.finish_time_ms);
        finish_times.max().unwrap_or(0) - FINISH_OVERLAP_MS
    }

    fn delete_expired_records(
        &mut self,
        listed_ids: &BTreeSet<String>,
        change_log: &mut ChangeLog,
    ) {
        let min_finish_time_ms = self.get_min_finish_time_ms();
        self.records.retain(|id, record| {
            let is_running = record.finish_time_ms == 0 && listed_ids.contains(id);
            let is_expired =
                !is_running && record.is_expired(min_finish_time_ms, self.report_time_ms);
            if is_expired {
                change_log.delete_record(format_application_name(&self.cluster, id));
            }
            !is_expired
        });
    }
}
