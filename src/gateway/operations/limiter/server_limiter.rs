//! All limits of one server, and the usage of its active callers.

use std::{
    borrow::Borrow,
    hash::Hash,
    net::IpAddr,
    num::NonZeroU32,
    sync::Arc,
    time::{Duration, Instant},
};

use foldhash::HashMap;
use governor::Quota;
use parking_lot::RwLock;

use super::{
    blocking_pool::BlockingPool,
    caller_usage::{CallerUsage, LimitKind},
    concurrency_limit::{ConcurrencyLimit, Permit},
};
use crate::{
    error::{Error, Result},
    gateway::operations::operation::Operation,
};

const MAX_PROBES: usize = 4096;
/// A user's rate of polls, relative to that of other calls. A Hadoop client polls up to ten times a second.
const POLL_RATE_FACTOR: u32 = 10;
const MIN_RETRY_DELAY: Duration = Duration::from_millis(10);

pub struct LimiterConfig {
    pub max_connections: usize,
    pub max_calls: usize,
    pub max_streams: usize,
    pub max_message_bytes: usize,
    /// The rate and the burst size for each user. Zero disables the rate limit.
    pub calls_per_second: u32,
}

pub struct ServerLimiter {
    connections: Arc<ConcurrencyLimit>,
    calls: Arc<ConcurrencyLimit>,
    streams: Arc<ConcurrencyLimit>,
    probes: Arc<ConcurrencyLimit>,
    message_bytes: Arc<ConcurrencyLimit>,
    blocking_pool: Arc<BlockingPool>,
    usage_by_user: UsageMap<String>,
    /// Separate, so that the polls of a user's waiting clients never cause the rejection of a submission.
    poll_usage_by_user: UsageMap<String>,
    usage_by_address: UsageMap<IpAddr>,
    user_quota: Option<Quota>,
    poll_quota: Option<Quota>,
    start_time: Instant,
}

impl ServerLimiter {
    pub fn new(config: &LimiterConfig) -> Self {
        let polls_per_second = config.calls_per_second.saturating_mul(POLL_RATE_FACTOR);
        Self {
            connections: ConcurrencyLimit::new(LimitKind::Connections, config.max_connections),
            calls: ConcurrencyLimit::new(LimitKind::Calls, config.max_calls),
            streams: ConcurrencyLimit::new(LimitKind::Streams, config.max_streams),
            probes: ConcurrencyLimit::new(LimitKind::Probes, MAX_PROBES),
            message_bytes: ConcurrencyLimit::new(LimitKind::MessageBytes, config.max_message_bytes),
            blocking_pool: Arc::default(),
            usage_by_user: UsageMap(RwLock::default()),
            poll_usage_by_user: UsageMap(RwLock::default()),
            usage_by_address: UsageMap(RwLock::default()),
            user_quota: NonZeroU32::new(config.calls_per_second).map(Quota::per_second),
            poll_quota: NonZeroU32::new(polls_per_second).map(Quota::per_second),
            start_time: Instant::now(),
        }
    }

    pub fn blocking_pool(&self) -> &Arc<BlockingPool> {
        &self.blocking_pool
    }

    pub fn list_limits(&self) -> [&ConcurrencyLimit; 6] {
        [
            &self.connections,
            &self.calls,
            &self.streams,
            &self.probes,
            &self.message_bytes,
            self.blocking_pool.call_limit(),
        ]
    }

    pub fn get_connection_count(&self) -> usize {
        self.connections.used()
    }

    pub fn acquire_connection_permit(&self, address: IpAddr) -> Result<Permit> {
        self.connections
            .acquire_permit(self.usage_by_address.get_or_create(&address), 1)
    }

    pub fn acquire_probe_permit(&self, address: IpAddr) -> Result<Permit> {
        self.probes
            .acquire_permit(self.usage_by_address.get_or_create(&address), 1)
    }

    /// Also fails if the caller's messages already use its share of the memory.
    pub fn acquire_call_permit(
        &self,
        operation: Operation,
        usage: Arc<CallerUsage>,
    ) -> Result<Permit> {
        let limit = if operation.policy().is_long_lived {
            &self.streams
        } else {
            &self.calls
        };

        let permit = limit.acquire_permit(usage, 1)?;
        self.message_bytes.check_usage(permit.usage())?;
        Ok(permit)
    }

    /// Reserves memory for a request.
    pub fn reserve_memory(&self, usage: &Arc<CallerUsage>, bytes: usize) -> Result<Permit> {
        self.message_bytes.acquire_permit(usage.clone(), bytes)
    }

    /// Counts the memory of a response, which is already allocated.
    pub fn track_memory(&self, usage: &Arc<CallerUsage>, bytes: usize) -> Permit {
        self.message_bytes
            .force_acquire_permit(usage.clone(), bytes)
    }

    /// Counts a call against the rate limit of `user`, and returns that user's usage.
    pub fn check_rate_limit(
        &self,
        operation: Operation,
        user: &str,
        now: Instant,
    ) -> Result<Arc<CallerUsage>> {
        let (usage, quota) = if operation.policy().is_polled {
            (self.poll_usage_by_user.get_or_create(user), self.poll_quota)
        } else {
            (self.usage_by_user.get_or_create(user), self.user_quota)
        };
        let Some(quota) = quota else {
            return Ok(usage);
        };

        match usage.check_rate_limit(quota, now.duration_since(self.start_time)) {
            Ok(()) => Ok(usage),
            Err(delay) => Err(Error::Exhausted {
                reason: "RATE_LIMITED",
                subject: format!("user:{user}"),
                message: format!(
                    "user {user:?} exceeded the rate limit of {} calls per second",
                    quota.burst_size()
                ),
                retry_after: delay.max(MIN_RETRY_DELAY),
            }),
        }
    }

    pub fn evict_idle_callers(&self) {
        let uptime = self.start_time.elapsed();
        self.usage_by_user.evict_idle(uptime);
        self.poll_usage_by_user.evict_idle(uptime);
        self.usage_by_address.evict_idle(uptime);
    }
}

struct UsageMap<K>(RwLock<HashMap<K, Arc<CallerUsage>>>);

impl<K: Eq + Hash> UsageMap<K> {
    fn get_or_create<Q>(&self, key: &Q) -> Arc<CallerUsage>
    where
        K: Borrow<Q>,
        Q: Eq + Hash + ToOwned<Owned = K> + ?Sized,
    {
        if let Some(usage) = self.0.read().get(key) {
            return usage.clone();
        }
        self.0.write().entry(key.to_owned()).or_default().clone()
    }

    fn evict_idle(&self, uptime: Duration) {
        self.0
            .write()
            .retain(|_, usage| Arc::strong_count(usage) > 1 || usage.has_recent_calls(uptime));
    }
}
