//! Measures the time that each dispatched job has spent in a condition that has a timeout.
//!
//! The timers are not stored, and a failed poll resets them, so no timeout includes a time in which
//! the cluster was unreachable.

use std::time::{Duration, Instant};

/// The timeout for a watch to deliver an event that has certainly occurred.
pub const MAX_WATCH_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct JobTimers {
    /// The Job watch has not delivered the Job.
    pub uncached: Timer,
    /// The Job awaits the creation of a pod.
    pub without_pod: Timer,
    /// No pod runs, and the cluster has not started one that it could.
    pub blocked: Timer,
    /// The Job has finished or was deleted, and the pod watch has not delivered all its pods.
    pub awaiting_pod_events: Timer,
}

#[derive(Default)]
pub struct Timer {
    started_at: Option<Instant>,
}

impl Timer {
    /// Starts the timer unless it is running, and returns the time since it started.
    pub fn measure_elapsed(&mut self, now: Instant) -> Duration {
        now.saturating_duration_since(*self.started_at.get_or_insert(now))
    }

    pub fn reset(&mut self) {
        self.started_at = None;
    }
}
