//! Computes a job's resource usage over time. Entry points: [`update_meter`] and [`compute_usage`].
//!
//! A running job has an *open interval*, in which its allocation is constant. Its record does not
//! change as time passes: each *checkpoint* of the scheduler accounts all open intervals up to the
//! checkpoint's time, and the transition that closes an interval accounts the remainder.

use super::record::Job;
use crate::{
    pb::{EndReason, JobState},
    resources::{ResourceTime, Resources},
};

/// A cluster's measurement of one attempt's usage.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Measurement {
    /// While the job runs, its quota usage is accounted.
    #[default]
    Absent,
    /// The reported usage is the job's exact allocation, even if that is less than its request.
    Allocation,
    /// The usage of the whole attempt, which has ended. It replaces the attempt's accounted usage.
    Total(ResourceTime),
}

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct UsageMeter {
    /// The usage of all attempts, apart from the open interval.
    #[prost(message, required, tag = "1")]
    closed_usage: ResourceTime,
    /// The part of `closed_usage` that belongs to earlier attempts.
    #[prost(message, optional, tag = "2")]
    earlier_usage: Option<ResourceTime>,
    /// The start of the open interval; 0 if there is none.
    #[prost(int64, tag = "3")]
    interval_start_ms: i64,
    /// When the current attempt was dispatched.
    #[prost(int64, tag = "4")]
    dispatch_time_ms: i64,
    /// A closed interval has counted the job in `job_count`.
    #[prost(bool, tag = "5")]
    is_counted: bool,
    /// See [`Measurement::Allocation`].
    #[prost(bool, tag = "6")]
    has_exact_allocation: bool,
}

/// Usage that is distributed evenly from `start_time_ms` to `end_time_ms`.
#[derive(Clone, PartialEq, prost::Message)]
pub struct UsageInterval {
    #[prost(int64, tag = "1")]
    pub start_time_ms: i64,
    #[prost(int64, tag = "2")]
    pub end_time_ms: i64,
    #[prost(message, required, tag = "3")]
    pub usage: ResourceTime,
    /// The number of jobs that first started at `start_time_ms`.
    #[prost(int64, tag = "4")]
    pub job_count: i64,
}

impl UsageInterval {
    /// Returns the interval that cancels this one.
    pub fn to_negation(&self) -> Self {
        Self {
            usage: self.usage.multiply_by(-1.0),
            job_count: -self.job_count,
            ..*self
        }
    }
}

/// The time since the last checkpoint, which no checkpoint has accounted yet.
#[derive(Clone, Copy)]
pub struct AccountingWindow {
    pub checkpoint_time_ms: i64,
    /// Never before `checkpoint_time_ms`.
    pub now_ms: i64,
}

impl AccountingWindow {
    /// Returns the part of this window in which `allocation` has been in use since `start_time_ms`.
    pub fn build_interval(self, start_time_ms: i64, allocation: &Resources) -> UsageInterval {
        let start_time_ms = start_time_ms.max(self.checkpoint_time_ms);
        let end_time_ms = start_time_ms.max(self.now_ms);
        UsageInterval {
            start_time_ms,
            end_time_ms,
            usage: ResourceTime::from_allocation(allocation, end_time_ms - start_time_ms),
            job_count: 0,
        }
    }
}

impl UsageMeter {
    /// A job that an earlier release dispatched has no meter.
    fn from_job(job: &Job) -> Self {
        if let Some(meter) = &job.usage_meter {
            return Self::clone(meter);
        }
        match &job.assignment {
            Some(assignment) if job.may_have_started() => Self {
                interval_start_ms: get_running_start_ms(job).unwrap_or(0),
                dispatch_time_ms: assignment.assign_time_ms,
                ..Self::default()
            },
            _ => Self::default(),
        }
    }

    fn is_open(&self) -> bool {
        self.interval_start_ms != 0
    }

    fn get_allocation(&self, job: &Job) -> Resources {
        match &job.assignment {
            Some(assignment) if self.has_exact_allocation => assignment.reported_usage.clone(),
            _ => job.get_quota_usage(),
        }
    }

    fn get_closed_attempt_usage(&self) -> ResourceTime {
        match &self.earlier_usage {
            Some(earlier_usage) => &self.closed_usage - earlier_usage,
            None => self.closed_usage.clone(),
        }
    }

    /// Returns the part of the open interval that is in `window`.
    fn build_open_interval(&self, job: &Job, window: AccountingWindow) -> UsageInterval {
        let is_first_part = self.interval_start_ms >= window.checkpoint_time_ms;
        UsageInterval {
            job_count: (is_first_part && !self.is_counted).into(),
            ..window.build_interval(self.interval_start_ms, &self.get_allocation(job))
        }
    }

    /// Returns the part that no checkpoint has accounted.
    fn close_interval(&mut self, job: &Job, window: AccountingWindow) -> UsageInterval {
        let interval = self.build_open_interval(job, window);
        let duration_ms = interval.end_time_ms - self.interval_start_ms;

        self.closed_usage += &ResourceTime::from_allocation(&self.get_allocation(job), duration_ms);
        self.interval_start_ms = 0;
        self.is_counted = true;
        interval
    }

    /// Sets the usage of the current attempt, which ended at `end_time_ms`, to `total`. `closed` is
    /// the interval that the same transition has closed. Returns the interval to account instead of it.
    fn replace_attempt_usage(
        &mut self,
        total: &ResourceTime,
        closed: Option<UsageInterval>,
        running_start_ms: Option<i64>,
        end_time_ms: i64,
    ) -> UsageInterval {
        let correction = total - &self.get_closed_attempt_usage();
        self.closed_usage += &correction;

        let mut interval = closed.unwrap_or_else(|| UsageInterval {
            start_time_ms: self.dispatch_time_ms,
            end_time_ms,
            ..UsageInterval::default()
        });
        interval.usage += &correction;
        // The excess was accounted earlier in the attempt, but not while it was pending on its cluster.
        if interval.usage.has_negative_amount() {
            interval.start_time_ms = running_start_ms.unwrap_or(self.dispatch_time_ms);
        }
        if !self.is_counted && !total.is_zero() {
            self.is_counted = true;
            interval.job_count = 1;
        }
        interval
    }

    fn begin_next_attempt(&mut self) {
        self.earlier_usage = Some(self.closed_usage.clone());
        self.has_exact_allocation = false;
    }
}

/// `None` unless the job has started and uses quota.
fn get_running_start_ms(job: &Job) -> Option<i64> {
    let start_time_ms = job.assignment.as_ref()?.start_time_ms;
    (job.uses_quota() && start_time_ms != 0).then_some(start_time_ms)
}

/// Updates the meter of `new_job`, which a transition has derived from `old_job`. `end_reason` is set
/// if that ended an attempt. Returns the usage that must be accounted in the same commit.
pub fn update_meter(
    old_job: &Job,
    new_job: &mut Job,
    measurement: &Measurement,
    end_reason: Option<EndReason>,
    window: AccountingWindow,
) -> Option<UsageInterval> {
    if !old_job.may_have_started() && !new_job.may_have_started() && end_reason.is_none() {
        return None;
    }
    old_job.assignment.as_ref()?;

    let mut meter = UsageMeter::from_job(old_job);
    if !old_job.may_have_started() {
        meter.dispatch_time_ms = window.now_ms;
    }

    let is_running = get_running_start_ms(new_job).is_some();
    let becomes_exact = *measurement == Measurement::Allocation && !meter.has_exact_allocation;
    let mut interval = None;
    if meter.is_open() {
        if !is_running
            || becomes_exact
            || meter.get_allocation(old_job) != meter.get_allocation(new_job)
        {
            interval = Some(meter.close_interval(old_job, window));
        }
    } else if old_job.uses_quota()
        && matches!(end_reason, Some(EndReason::Exited | EndReason::OutOfMemory))
    {
        // It ran between two reports, so no checkpoint has accounted any of it.
        meter.interval_start_ms = meter.dispatch_time_ms;
        let whole_window = AccountingWindow {
            checkpoint_time_ms: 0,
            ..window
        };
        interval = Some(meter.close_interval(old_job, whole_window));
    }

    if let Measurement::Total(total) = measurement {
        let end_time_ms = match &old_job.outcome {
            Some(outcome) if old_job.state() != JobState::Lost => outcome.end_time_ms,
            _ => window.now_ms,
        };
        let running_start_ms = get_running_start_ms(old_job);
        interval =
            Some(meter.replace_attempt_usage(total, interval, running_start_ms, end_time_ms));
    }

    meter.has_exact_allocation |= becomes_exact;
    if is_running && !meter.is_open() {
        let closed_until_ms = interval.as_ref().map(|closed| closed.end_time_ms);
        meter.interval_start_ms = closed_until_ms.unwrap_or(window.now_ms);
    }
    if new_job.assignment.is_none() {
        meter.begin_next_attempt();
    }
    new_job.usage_meter = Some(Box::new(meter));
    interval
}

/// Returns the interval that a checkpoint at the end of `window` must account for `job`.
pub fn build_checkpoint_interval(job: &Job, window: AccountingWindow) -> Option<UsageInterval> {
    let meter = UsageMeter::from_job(job);
    (meter.is_open() && meter.interval_start_ms < window.now_ms)
        .then(|| meter.build_open_interval(job, window))
}

/// If the open interval of `job` starts after `now_ms`, returns a copy in which it starts at `now_ms`.
pub fn rewind_open_interval(job: &Job, now_ms: i64) -> Option<Job> {
    let mut meter = UsageMeter::from_job(job);
    if meter.interval_start_ms <= now_ms {
        return None;
    }
    meter.interval_start_ms = now_ms;
    Some(Job {
        usage_meter: Some(Box::new(meter)),
        ..job.clone()
    })
}

/// Returns the usage of all attempts up to `now_ms`; `None` if none has run.
pub fn compute_usage(job: &Job, now_ms: i64) -> Option<ResourceTime> {
    let mut meter = UsageMeter::from_job(job);
    if meter.is_open() {
        let window = AccountingWindow {
            checkpoint_time_ms: 0,
            now_ms,
        };
        meter.close_interval(job, window);
    }
    meter.is_counted.then_some(meter.closed_usage)
}

/// Returns the usage of the last attempt of a finished job.
pub fn get_last_attempt_usage(job: &Job) -> ResourceTime {
    UsageMeter::from_job(job).get_closed_attempt_usage()
}
