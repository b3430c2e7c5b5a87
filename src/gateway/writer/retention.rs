//! [`RetentionSweeper`]: deletes expired jobs, policy revisions and usage and releases their space, one slice in each cycle.

use std::time::Duration;

use tracing::warn;

use super::{cycle::Cycle, replica::ReplicaState, timer::IntervalTimer};
use crate::{error::Result, gateway::config::GatewayConfig};

const JOB_SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const POLICY_SWEEP_INTERVAL: Duration = Duration::from_hours(1);
const USAGE_SWEEP_INTERVAL: Duration = Duration::from_mins(1);
/// More pages than a slice of deletions frees, so that free pages do not accumulate.
const PAGES_PER_COST_UNIT: usize = 2;

pub struct RetentionSweeper {
    retention_ms: i64,
    usage_retention_ms: i64,
    job_timer: IntervalTimer,
    policy_timer: IntervalTimer,
    usage_timer: IntervalTimer,
    /// More totals or external observations may have expired.
    has_more_usage: bool,
    /// The last revision that the current sweep of policies has scanned.
    policy_revision: Option<i64>,
    has_backlog: bool,
}

impl RetentionSweeper {
    pub fn new(config: &GatewayConfig) -> Self {
        let to_millis =
            |duration: Duration| i64::try_from(duration.as_millis()).unwrap_or(i64::MAX);
        Self {
            retention_ms: to_millis(config.retention),
            usage_retention_ms: to_millis(config.usage_retention),
            usage_timer: IntervalTimer::new(USAGE_SWEEP_INTERVAL, Duration::ZERO),
            has_more_usage: false,
            job_timer: IntervalTimer::new(JOB_SWEEP_INTERVAL, Duration::ZERO),
            policy_timer: IntervalTimer::new(POLICY_SWEEP_INTERVAL, JOB_SWEEP_INTERVAL),
            policy_revision: None,
            has_backlog: false,
        }
    }

    /// Whether the last slice deferred work to the next cycle.
    pub fn has_backlog(&self) -> bool {
        self.has_backlog
    }

    /// Returns whether the caller must run [`Self::sweep_slice`] in this cycle.
    pub fn poll_due(&mut self, uptime: Duration) -> bool {
        self.job_timer.poll_expiry(uptime) || self.has_backlog
    }

    /// A slice is as large as the cycle's batch may be, so the deletion rate can match any submission rate.
    ///
    /// Every applied batch must be committed. Otherwise this could delete a lost job that has just reappeared.
    pub fn sweep_slice(&mut self, replica: &mut ReplicaState, cycle: Cycle) -> Result<()> {
        let cutoff_time_ms = cycle.unix_time_ms.saturating_sub(self.retention_ms);
        let max_cost = cycle.budget.max_cost;
        if self.policy_revision.is_none() && self.policy_timer.poll_expiry(replica.elapsed()) {
            self.policy_revision = Some(0);
        }
        self.has_more_usage |= self.usage_timer.poll_expiry(replica.elapsed());

        let ReplicaState {
            store, leadership, ..
        } = replica;
        let has_more_jobs = store.expire_jobs(leadership, cutoff_time_ms, max_cost)?;
        if let Some(after_revision) = self.policy_revision {
            self.policy_revision =
                store.expire_policies(leadership, cutoff_time_ms, after_revision, max_cost)?;
        }
        if self.has_more_usage {
            let usage_cutoff_time_ms = cycle.unix_time_ms.saturating_sub(self.usage_retention_ms);
            self.has_more_usage = store.expire_usage(leadership, usage_cutoff_time_ms, max_cost)?
                || store.expire_observations(leadership, cutoff_time_ms, max_cost)?;
        }

        // This changes no row, so its failure leaves the scheduler's state valid.
        let has_more_pages = store
            .release_free_space(max_cost * PAGES_PER_COST_UNIT)
            .inspect_err(|error| warn!(%error, "cannot return free space to the file system"))
            .unwrap_or(false);

        self.has_backlog = has_more_jobs
            || self.has_more_usage
            || has_more_pages
            || self.policy_revision.is_some();
        Ok(())
    }
}
