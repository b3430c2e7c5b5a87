//! [`UsageRecorder`]: accounts the usage that accrues between state changes, in periodic checkpoints.

use std::{collections::BTreeMap, time::Duration};

use foldhash::HashMap;

use super::{
    entry::UsageKey,
    external_applications::{ApplicationRecord, ApplicationTracker, ExternalApplication},
};
use crate::{
    job::{AccountingWindow, Job, UsageInterval, build_checkpoint_interval},
    scheduler::{
        change_log::ChangeLog,
        jobs::JobTable,
        records::{USAGE_CHECKPOINT, UsageCheckpointRecord},
        state::{ClusterRecord, SchedulingState},
        time::SchedulerTime,
    },
};

pub const CHECKPOINT_INTERVAL: Duration = Duration::from_mins(5);
/// For each job or entry of a checkpoint, the next one is skipped for this long. That bounds the writer's
/// share of time in checkpoints, however often usage is listed.
const MIN_INTERVAL_PER_ITEM: Duration = Duration::from_millis(1);
/// If the clock is set back by at most this, as by a failover between replicas, accounting pauses until it has
/// reached the last accounted time again. After a larger step, accounting resumes at the new time.
const MAX_CLOCK_REGRESSION_MS: i64 = 60_000;

#[derive(Default)]
pub struct UsageRecorder {
    checkpoint_time_ms: i64,
    /// The leader's uptime at its last checkpoint.
    checkpoint_uptime: Duration,
    /// Checkpoints are skipped for this long after `checkpoint_uptime`.
    min_interval: Duration,
    /// By cluster.
    application_trackers: BTreeMap<String, ApplicationTracker>,
}

impl UsageRecorder {
    pub fn restore_checkpoint(&mut self, record: &UsageCheckpointRecord) {
        self.checkpoint_time_ms = record.time_ms;
    }

    /// A `record` of `None` was deleted.
    pub fn restore_application(
        &mut self,
        cluster: &str,
        application_id: &str,
        record: Option<ApplicationRecord>,
    ) {
        self.get_tracker(cluster)
            .restore_record(application_id, record);
    }

    /// The window is empty while the clock is before the last checkpoint.
    pub fn get_window(&self, time: SchedulerTime) -> AccountingWindow {
        AccountingWindow {
            checkpoint_time_ms: self.checkpoint_time_ms,
            now_ms: time.unix_time_ms.max(self.checkpoint_time_ms),
        }
    }

    pub fn is_checkpoint_due(&self, time: SchedulerTime) -> bool {
        time.leader_uptime >= self.checkpoint_uptime + CHECKPOINT_INTERVAL
            || exceeds_max_regression(self.checkpoint_time_ms, time.unix_time_ms)
    }

    /// If the last checkpoint is more than `MAX_CLOCK_REGRESSION_MS` after `time`, moves it to `time`, and negates
    /// the running jobs' usage in that interval, because later checkpoints account it again.
    pub(super) fn rewind_checkpoint(
        &mut self,
        jobs: &JobTable,
        change_log: &mut ChangeLog,
        time: SchedulerTime,
    ) {
        if !exceeds_max_regression(self.checkpoint_time_ms, time.unix_time_ms) {
            return;
        }
        let repeated_window = AccountingWindow {
            checkpoint_time_ms: time.unix_time_ms,
            now_ms: self.checkpoint_time_ms,
        };
        visit_running_usage(jobs, repeated_window, |key, interval| {
            change_log.record_usage(key, interval.to_negation());
        });
        self.persist_checkpoint(time.unix_time_ms, change_log);
    }

    /// Accounts all running jobs and external usage up to `time`, unless the last checkpoint is within
    /// `min_interval`. It changes no job's record.
    pub fn write_checkpoint(
        &mut self,
        jobs: &JobTable,
        state: &SchedulingState,
        change_log: &mut ChangeLog,
        time: SchedulerTime,
    ) {
        if time.leader_uptime < self.checkpoint_uptime + self.min_interval {
            return;
        }
        let window = self.get_window(time);
        let initial_entry_count = change_log.count_usage_entries();

        let running_job_count = visit_running_usage(jobs, window, |key, interval| {
            change_log.record_usage(key, interval);
        });
        for cluster in state.clusters.iter() {
            record_unmeasured_usage(cluster.record(), window, change_log);
        }
        for tracker in self.application_trackers.values_mut() {
            tracker.account_running_applications(change_log);
        }

        let entry_count = change_log.count_usage_entries() - initial_entry_count;
        self.checkpoint_uptime = time.leader_uptime;
        let item_count = entry_count.max(running_job_count) as u32;
        self.min_interval = CHECKPOINT_INTERVAL.min(MIN_INTERVAL_PER_ITEM * item_count);
        if entry_count > 0 {
            self.persist_checkpoint(window.now_ms, change_log);
        }
    }

    fn persist_checkpoint(&mut self, time_ms: i64, change_log: &mut ChangeLog) {
        self.checkpoint_time_ms = time_ms;
        change_log.persist_record(USAGE_CHECKPOINT, &UsageCheckpointRecord { time_ms });
    }

    /// Accounts the external usage in `old_record`, which `new_record` replaces, and starts accounting
    /// that of `new_record`. An unreachable cluster's external usage is unknown, and is not accounted.
    pub fn replace_cluster_record(
        &self,
        old_record: Option<&ClusterRecord>,
        new_record: Option<&mut ClusterRecord>,
        change_log: &mut ChangeLog,
        time: SchedulerTime,
    ) {
        let window = self.get_window(time);
        let mut start_time_ms = window.now_ms;
        if let Some(record) = old_record {
            record_unmeasured_usage(record, window, change_log);
            if !exceeds_max_regression(record.usage_start_time_ms, window.now_ms) {
                start_time_ms = start_time_ms.max(record.usage_start_time_ms);
            }
        }
        if let Some(record) = new_record {
            let is_reachable = record.unreachable_reason.is_none();
            record.usage_start_time_ms = if is_reachable { start_time_ms } else { 0 };
        }
    }

    /// `state` must include the report of `cluster` that lists `applications`.
    pub fn report_applications(
        &mut self,
        cluster: &str,
        applications: Vec<ExternalApplication>,
        state: &SchedulingState,
        change_log: &mut ChangeLog,
        time: SchedulerTime,
    ) {
        if !applications.is_empty() || self.application_trackers.contains_key(cluster) {
            let now_ms = self.get_window(time).now_ms;
            self.get_tracker(cluster)
                .apply_report(applications, state, change_log, now_ms);
        }
    }

    fn get_tracker(&mut self, cluster: &str) -> &mut ApplicationTracker {
        self.application_trackers
            .entry(cluster.to_owned())
            .or_insert_with(|| ApplicationTracker::new(cluster))
    }
}

fn exceeds_max_regression(accounted_time_ms: i64, now_ms: i64) -> bool {
    accounted_time_ms - now_ms > MAX_CLOCK_REGRESSION_MS
}

/// Visits one sum for all jobs with the same key and start time. Returns the number of running jobs.
fn visit_running_usage(
    jobs: &JobTable,
    window: AccountingWindow,
    mut visit_sum: impl FnMut(UsageKey, UsageInterval),
) -> usize {
    let mut running_job_count = 0;
    let mut groups = HashMap::<_, (&Job, UsageInterval)>::default();
    for job in jobs.active().iter() {
        let Some(interval) = build_checkpoint_interval(job, window) else {
            continue;
        };
        running_job_count += 1;
        groups
            .entry((&job.user, &job.queue, job.cluster(), interval.start_time_ms))
            .and_modify(|(_, sum)| {
                sum.usage += &interval.usage;
                sum.job_count += interval.job_count;
            })
            .or_insert((job, interval));
    }

    for (job, interval) in groups.into_values() {
        visit_sum(UsageKey::from_job(job), interval);
    }
    running_job_count
}

/// Accounts the external usage that no listed application measures, as constant during `window`.
fn record_unmeasured_usage(
    record: &ClusterRecord,
    window: AccountingWindow,
    change_log: &mut ChangeLog,
) {
    if record.usage_start_time_ms == 0 {
        return;
    }

    let usages = record
        .report
        .iter()
        .flat_map(|report| &report.external_usage);
    for usage in usages.filter(|usage| !usage.is_measured) {
        let interval = window.build_interval(record.usage_start_time_ms, &usage.used);
        let key = UsageKey::new_external(&usage.user, &usage.queue, &record.id);
        change_log.record_usage(key, interval);
    }
}
