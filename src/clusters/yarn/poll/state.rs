//! The data that passes between the phases of a poll, and from one poll to the next.

use std::{
    collections::{HashMap, HashSet},
    time::Instant,
};

use url::Url;

use super::{app_cache::ApplicationCache, queue_cache::QueueCache};
use crate::clusters::yarn::{
    capacity::{CapacityReader, ClusterCapacity},
    connection::ActiveConnection,
    rpc::ManagerLocator,
    visibility::Visibility,
};

#[derive(Default)]
pub struct PollState {
    /// Polls have their own connection, so that tasks cannot delay them.
    pub connection: Option<ActiveConnection>,
    pub cluster_timestamp: i64,
    pub rpc_locator: ManagerLocator,
    pub capacity_reader: CapacityReader,
    pub app_cache: ApplicationCache,
    /// The latest finish time that was processed, by the ResourceManager's clock.
    pub latest_finish_time_ms: i64,
    /// The next list of finished applications starts this long before `latest_finish_time_ms`. It is zero if no
    /// application has finished since, so that an idle cluster does not return the same ones in every poll.
    pub finish_overlap_ms: i64,
    pub queue_cache: QueueCache,
    /// `None` makes the next poll read the queues.
    pub queues_read_at: Option<Instant>,
    pub has_failed_queue_read: bool,
    /// The short names that matched no leaf in the last poll. Each causes one early read of the queues.
    pub unresolved_queue_names: HashSet<String>,
    /// Applications whose tags match no job on this cluster. The store is read once for each.
    /// The value is whether a job has accounted the application nevertheless.
    pub external_app_ids: HashMap<String, bool>,
    /// The last poll listed an external application whose totals do not determine its ApplicationMaster's size.
    pub needs_master_sizes: bool,
    /// The number of consecutive polls from which usage was hidden.
    pub hidden_poll_count: usize,
    pub has_logged_acl_warning: bool,
}

impl PollState {
    /// A read of the queues that failed together with its poll is retried in the next one.
    pub fn record_poll_failure(&mut self) {
        if self.has_failed_queue_read {
            self.queues_read_at = None;
        }
    }
}

/// The state of the cluster, as one poll read it.
pub struct PollResult {
    pub started_at: Instant,
    pub manager_url: Url,
    pub capacity: ClusterCapacity,
    /// Set if the capacity is zero.
    pub zero_capacity_message: Option<String>,
    /// The error that prevents dispatch by RPC, on a cluster with `rpc_addresses`.
    pub rpc_failure: Option<String>,
    pub app_cache: ApplicationCache,
    pub latest_finish_time_ms: i64,
    pub visibility: Visibility,
}
