//! Which timeout applies to an active job that has no new status report.

use std::time::Duration;

use crate::{job::Job, scheduler::config::SchedulerConfig};

#[derive(Clone, Copy)]
pub enum TimeoutKind {
    /// The submitter has not acquired the lease.
    Claim,
    /// The lease has not been renewed.
    Lease,
    /// There has been no report for `lost_timeout`, so the job is marked lost.
    Lost,
}

#[derive(Clone, Copy)]
pub struct LivenessTimeout {
    pub kind: TimeoutKind,
    /// Measured from the job's assignment, or from its last report.
    pub duration: Duration,
}

/// Returns `None` for a job that waits for a driver or an agent, which has no timeout.
pub fn get_next_timeout(job: &Job, config: &SchedulerConfig) -> Option<LivenessTimeout> {
    let launch = job.requirements.launch();
    if !job.may_have_started() {
        let timeout = LivenessTimeout {
            kind: TimeoutKind::Claim,
            duration: config.claim_timeout,
        };
        return launch.is_submitter().then_some(timeout);
    }

    let expects_renewal = launch.is_leased()
        && job.assignment.as_ref().is_some_and(|assignment| {
            assignment.dispatched
                && assignment.command_outcome.is_none()
                && !assignment.lease_expired
        });
    if expects_renewal && config.lease_duration < config.lost_timeout {
        Some(LivenessTimeout {
            kind: TimeoutKind::Lease,
            duration: config.lease_duration,
        })
    } else {
        Some(LivenessTimeout {
            kind: TimeoutKind::Lost,
            duration: config.lost_timeout,
        })
    }
}
