//! The Prometheus counters of waits, preemptions and finished attempts. Only the leader commits, so each is counted on
//! one replica.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use arc_swap::ArcSwap;
use foldhash::HashMap;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeLabelSet, EncodeMetric, NoLabelSet},
    metrics::{MetricType, counter::ConstCounter},
};

use super::{gauges::MAX_QUEUES, snapshot::Snapshot};
use crate::{
    pb::{EndReason, JobState},
    queue_path::iter_ancestors,
    queues::QueueConfig,
    scheduler::{Changes, JobChange},
};

const WAIT_BUCKETS_SECONDS: [f64; 7] = [1.0, 10.0, 60.0, 300.0, 1800.0, 14_400.0, f64::INFINITY];
/// The label of the queues beyond the first [`MAX_QUEUES`].
const OTHER_QUEUES: &str = "other";

#[derive(Clone, Copy, Debug, Default)]
struct QueueCounts {
    /// By bucket, and not cumulative.
    wait_counts: [u64; WAIT_BUCKETS_SECONDS.len()],
    wait_sum_seconds: f64,
    preemption_count: u64,
}

#[derive(Clone, Debug, Default)]
struct JobTotals {
    by_queue: HashMap<Arc<str>, QueueCounts>,
    /// By the job's resulting state, which is `QUEUED` for a retry.
    ended_attempts: BTreeMap<(JobState, EndReason), u64>,
}

impl JobTotals {
    /// Auto-created queues are counted under their declared ancestor, because their cardinality is unbounded.
    fn get_queue_counts(&mut self, path: &str, queues: &QueueConfig) -> &mut QueueCounts {
        let declared = iter_ancestors(path)
            .filter_map(|ancestor| queues.get_queue(ancestor))
            .find(|queue| !queue.is_auto_created);
        let has_series =
            |path: &Arc<str>| self.by_queue.len() < MAX_QUEUES || self.by_queue.contains_key(path);

        let label = declared
            .map(|queue| queue.path.clone())
            .filter(has_series)
            .unwrap_or_else(|| OTHER_QUEUES.into());
        self.by_queue.entry(label).or_default()
    }
}

/// Clones share their counts.
#[derive(Clone, Debug)]
pub struct JobMetrics {
    counts: Arc<Mutex<JobTotals>>,
}

impl Default for JobMetrics {
    /// The expected series start at 0, because `rate` omits the increment that creates a series.
    fn default() -> Self {
        let mut counts = JobTotals::default();
        for reason in (1..).map_while(|number| EndReason::try_from(number).ok()) {
            let states: &[JobState] = match reason {
                EndReason::Cancelled => &[JobState::Cancelled],
                EndReason::Lost => &[JobState::Lost],
                EndReason::MaxWait => &[JobState::Failed],
                EndReason::Exited => &[JobState::Succeeded, JobState::Failed, JobState::Queued],
                _ => &[JobState::Failed, JobState::Queued],
            };
            let series = states.iter().map(|state| ((*state, reason), 0));
            counts.ended_attempts.extend(series);
        }
        Self {
            counts: Arc::new(counts.into()),
        }
    }
}

impl JobMetrics {
    /// `queues` are those after `changes`.
    pub fn record_changes(&self, changes: &Changes, queues: &QueueConfig) {
        let mut counts = self.lock_counts();

        for change in changes.jobs.values() {
            if let Some(wait_seconds) = compute_first_wait_seconds(change) {
                let queue_counts = counts.get_queue_counts(&change.job.queue, queues);
                let bucket_index =
                    WAIT_BUCKETS_SECONDS.partition_point(|bound| *bound < wait_seconds);
                queue_counts.wait_counts[bucket_index] += 1;
                queue_counts.wait_sum_seconds += wait_seconds;
            }
        }
        for job_id in &changes.preempted_jobs {
            if let Some(change) = changes.jobs.get(job_id) {
                let queue_counts = counts.get_queue_counts(&change.job.queue, queues);
                queue_counts.preemption_count += 1;
            }
        }
        for event in &changes.events {
            if event.end_reason() != EndReason::Unspecified {
                let key = (event.state(), event.end_reason());
                *counts.ended_attempts.entry(key).or_default() += 1;
            }
        }
    }

    fn lock_counts(&self) -> MutexGuard<'_, JobTotals> {
        self.counts.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct JobMetricsCollector {
    metrics: JobMetrics,
    snapshot: Arc<ArcSwap<Snapshot>>,
}

impl JobMetricsCollector {
    pub fn new(metrics: JobMetrics, snapshot: Arc<ArcSwap<Snapshot>>) -> Self {
        Self { metrics, snapshot }
    }
}

impl fmt::Debug for JobMetricsCollector {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("JobMetricsCollector")
    }
}

impl Collector for JobMetricsCollector {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        // A copy, so that a commit does not wait for the encoding.
        let mut counts = self.metrics.lock_counts().clone();

        // Without a series at 0, `rate` would miss a queue's first preemptions after a restart or a failover.
        let snapshot = self.snapshot.load_full();
        let queues = snapshot.state.queues.config();
        for queue in queues.iter_queues().take(MAX_QUEUES) {
            if queue.gateway.is_preemptible {
                counts.get_queue_counts(&queue.path, queues);
            }
        }

        encode_ended_attempts(&mut encoder, &counts)?;
        encode_waits(&mut encoder, &counts)?;

        let series = counts
            .by_queue
            .iter()
            .map(|(queue, counts)| ([("queue", &**queue)], counts.preemption_count));
        let help = "Jobs of a queue that the gateway preempted";
        encode_counter_family(&mut encoder, "schedgate_queue_preemptions", help, series)
    }
}

/// Returns the time since the job's submission, if `change` assigns its first attempt.
pub fn compute_first_wait_seconds(change: &JobChange) -> Option<f64> {
    // Only the commit that assigns a job has a decision.
    if change.decision.is_none() || change.job.get_attempt_number() != 1 {
        return None;
    }
    let wait_ms = change.job.assignment.as_ref()?.assign_time_ms - change.job.submit_time_ms;
    Some(wait_ms.max(0) as f64 / 1000.0)
}

fn encode_ended_attempts(encoder: &mut DescriptorEncoder, counts: &JobTotals) -> fmt::Result {
    let to_label = |name: &str, prefix: &str| name.trim_start_matches(prefix).to_lowercase();
    let mut finished_series = Vec::new();
    let mut retry_series = Vec::new();

    for (&(state, reason), &count) in &counts.ended_attempts {
        let reason_label = ("reason", to_label(reason.as_str_name(), "END_REASON_"));
        if state == JobState::Queued {
            retry_series.push(([reason_label], count));
        } else {
            let state_label = ("state", to_label(state.as_str_name(), "JOB_STATE_"));
            finished_series.push(([state_label, reason_label], count));
        }
    }

    let help = "Jobs that finished, by final state and end reason";
    encode_counter_family(encoder, "schedgate_jobs_finished", help, finished_series)?;
    let help = "Failed attempts that were retried, by end reason";
    encode_counter_family(encoder, "schedgate_job_retries", help, retry_series)
}

fn encode_waits(encoder: &mut DescriptorEncoder, counts: &JobTotals) -> fmt::Result {
    let help = "Time from a job's submission to its assignment, by queue";
    let name = "schedgate_queue_wait_seconds";
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Histogram)?;

    for (queue, counts) in &counts.by_queue {
        let buckets: [_; WAIT_BUCKETS_SECONDS.len()] =
            std::array::from_fn(|index| (WAIT_BUCKETS_SECONDS[index], counts.wait_counts[index]));
        let wait_count = counts.wait_counts.iter().sum();
        metric
            .encode_family(&[("queue", &**queue)])?
            .encode_histogram::<NoLabelSet>(counts.wait_sum_seconds, wait_count, &buckets, None)?;
    }
    Ok(())
}

/// Each item of `series` is a label set and its value.
fn encode_counter_family<L: EncodeLabelSet>(
    encoder: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = (L, u64)>,
) -> fmt::Result {
    let mut metric = encoder.encode_descriptor(name, help, None, MetricType::Counter)?;
    for (labels, value) in series {
        ConstCounter::new(value).encode(metric.encode_family(&labels)?)?;
    }
    Ok(())
}
