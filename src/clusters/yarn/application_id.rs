//! Generates application ids in the gateway, which saves one request for each job.

use std::sync::atomic::{AtomicU32, Ordering};

use crate::{clock::get_unix_time_ms, hadoop::ApplicationId};

/// A ResourceManager numbers its own applications from 1, and never reaches this number.
const MIN_SEQUENCE_NUMBER: u32 = 1 << 30;

/// Two gateways collide only if they reach the same one of 2^30 sequence numbers in the same
/// millisecond, and the job's tag would reveal that.
pub struct ApplicationIdGenerator {
    counter: AtomicU32,
}

impl ApplicationIdGenerator {
    pub fn new() -> Self {
        Self {
            counter: AtomicU32::new(rand::random()),
        }
    }

    /// Returns a new id that YARN sorts after `earlier_id`, which may be empty.
    pub fn generate_id_after(&self, earlier_id: &str) -> ApplicationId {
        let min_timestamp = earlier_id.parse().map_or(0, |id: ApplicationId| {
            id.cluster_timestamp.saturating_add(1)
        });
        self.generate_id_at(get_unix_time_ms().max(min_timestamp))
    }

    pub fn generate_id_at(&self, cluster_timestamp: i64) -> ApplicationId {
        let offset = self.counter.fetch_add(1, Ordering::Relaxed) % MIN_SEQUENCE_NUMBER;
        ApplicationId {
            cluster_timestamp,
            sequence_number: (MIN_SEQUENCE_NUMBER + offset).cast_signed(),
        }
    }
}
