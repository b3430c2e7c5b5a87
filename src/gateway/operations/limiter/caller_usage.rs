//! One caller's use of each of the server's limits.

use std::{
    sync::{
        OnceLock,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter, clock::Clock};
use tokio::sync::{Mutex, MutexGuard, Semaphore, SemaphorePermit};

use crate::gateway::BATCH_SIZE;

/// The maximum cost of one caller's pending writes. It saturates the writer, and bounds the queueing delay of other
/// callers.
const MAX_PENDING_WRITE_COST: usize = 4 * BATCH_SIZE;

#[derive(Clone, Copy, Debug)]
pub enum LimitKind {
    Connections,
    Calls,
    Streams,
    /// Health checks have their own limit, so that they succeed under any load.
    Probes,
    MessageBytes,
    BlockingCalls,
}

impl LimitKind {
    const COUNT: usize = Self::BlockingCalls as usize + 1;

    /// The name in metrics and in `QuotaFailure` details.
    pub fn name(self) -> &'static str {
        match self {
            Self::Connections => "connections",
            Self::Calls => "calls",
            Self::Streams => "streams",
            Self::Probes => "health_checks",
            Self::MessageBytes => "message_bytes",
            Self::BlockingCalls => "heavy_calls",
        }
    }
}

/// The usage of one user, one IP address, or one connection without a user.
pub struct CallerUsage {
    counters: [AtomicUsize; LimitKind::COUNT],
    /// Only a user has one.
    rate_limiter: OnceLock<DefaultDirectRateLimiter>,
    /// The server's uptime at which the rate limiter will allow a full burst again, at the latest.
    rate_limit_expiry_ms: AtomicU64,
    write_permits: Semaphore,
    /// Held while one of the caller's tasks is waiting or running in the blocking pool.
    blocking_task_lock: Mutex<()>,
}

impl Default for CallerUsage {
    fn default() -> Self {
        Self {
            counters: Default::default(),
            rate_limiter: OnceLock::new(),
            rate_limit_expiry_ms: AtomicU64::new(0),
            write_permits: Semaphore::new(MAX_PENDING_WRITE_COST),
            blocking_task_lock: Mutex::default(),
        }
    }
}

impl CallerUsage {
    pub(super) fn get_counter(&self, kind: LimitKind) -> &AtomicUsize {
        &self.counters[kind as usize]
    }

    /// Counts one call against `quota`. The error is the delay until a call would be allowed.
    pub(super) fn check_rate_limit(&self, quota: Quota, uptime: Duration) -> Result<(), Duration> {
        let expiry = uptime + quota.burst_size_replenished_in();
        self.rate_limit_expiry_ms
            .store(expiry.as_millis() as u64, Relaxed);

        let limiter = self.rate_limiter.get_or_init(|| RateLimiter::direct(quota));
        limiter
            .check()
            .map_err(|not_until| not_until.wait_time_from(limiter.clock().now()))
    }

    /// Whether evicting this value at `uptime` could reset a partly used rate limit.
    pub(super) fn has_recent_calls(&self, uptime: Duration) -> bool {
        u128::from(self.rate_limit_expiry_ms.load(Relaxed)) > uptime.as_millis()
    }

    /// Waits until the caller may add writes of `cost` to the writer's FIFO queue.
    pub async fn acquire_write_permits(&self, cost: usize) -> SemaphorePermit<'_> {
        let permit_count = cost.clamp(1, MAX_PENDING_WRITE_COST) as u32;
        let permits = self.write_permits.acquire_many(permit_count).await;
        permits.expect("the semaphore is never closed")
    }

    pub(super) async fn lock_blocking_task(&self) -> MutexGuard<'_, ()> {
        self.blocking_task_lock.lock().await
    }
}
