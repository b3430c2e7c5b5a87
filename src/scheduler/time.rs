//! The time as the scheduler receives it. The scheduler reads no clock.

use std::time::Duration;

#[derive(Clone, Copy, Debug, Default)]
pub struct SchedulerTime {
    /// The wall clock, for records and for callers' deadlines. It is not monotonic.
    pub unix_time_ms: i64,
    /// How long the leader has been able to write. Lease, claim and heartbeat timeouts are
    /// measured in it, so an outage of the gateway expires none of them.
    pub leader_uptime: Duration,
}
