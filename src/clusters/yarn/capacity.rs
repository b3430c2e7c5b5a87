//! Reads the capacity and exclusivity of each partition. Entry point: [`CapacityReader`].
//!
//! Only the Capacity Scheduler of a recent release reports partition totals. Any other cluster's are
//! summed from its node list, which is long, and is therefore cached.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use http::Method;

use super::{
    connection::ActiveConnection,
    node_types::{NodeLabelsResponse, NodeListResponse},
    rest::build_request,
    rest_types::ClusterMetrics,
    scheduler_profile::SchedulerKind,
};
use crate::{
    clusters::runtime::{DriverError, DriverResult, ErrorKind},
    resources::Resources,
};

/// Relabelling a node may change no metric, so the cache also expires: after this multiple of the
/// duration of its read, within `MIN_EXPIRY` and `MAX_EXPIRY`.
const EXPIRY_FACTOR: u32 = 100;
const MIN_EXPIRY: Duration = Duration::from_secs(5);
const MAX_EXPIRY: Duration = Duration::from_secs(30);
/// Even if the metrics change, the cache is valid for this multiple of that duration, until it expires.
const MIN_AGE_FACTOR: u32 = 10;

#[derive(Clone, Debug, Default)]
pub struct ClusterCapacity {
    /// By node label. It always contains the default partition.
    pub totals: BTreeMap<String, Resources>,
    pub non_exclusive_partitions: Vec<String>,
}

impl ClusterCapacity {
    pub fn is_zero(&self) -> bool {
        self.totals.values().all(Resources::is_zero)
    }

    fn from_labels(response: &NodeLabelsResponse) -> Self {
        let mut capacity = Self::default();
        capacity.totals.insert(String::new(), Resources::ZERO);

        for label in response.labels() {
            let partition = label.partition().to_owned();
            if !label.is_exclusive() {
                capacity.non_exclusive_partitions.push(partition.clone());
            }
            capacity.totals.insert(partition, label.get_total());
        }
        capacity.non_exclusive_partitions.sort();
        capacity
    }
}

/// The metrics that change when a node is added, removed or resized.
#[derive(PartialEq)]
struct CacheKey {
    active_node_count: i64,
    total: Resources,
}

struct CacheEntry {
    key: Option<CacheKey>,
    capacity: ClusterCapacity,
    read_at: Instant,
    read_duration: Duration,
}

impl CacheEntry {
    fn is_valid(&self, key: Option<&CacheKey>) -> bool {
        let age = self.read_at.elapsed();
        let expiry = (self.read_duration * EXPIRY_FACTOR).clamp(MIN_EXPIRY, MAX_EXPIRY);

        age < expiry && (self.key.as_ref() == key || age < self.read_duration * MIN_AGE_FACTOR)
    }
}

#[derive(Default)]
pub struct CapacityReader {
    cache: Option<CacheEntry>,
}

impl CapacityReader {
    /// `metrics` must have been read just before. They are `None` if a proxy does not serve them.
    pub async fn read_capacity(
        &mut self,
        connection: &mut ActiveConnection,
        scheduler_kind: SchedulerKind,
        metrics: Option<&ClusterMetrics>,
    ) -> DriverResult<ClusterCapacity> {
        if scheduler_kind == SchedulerKind::Capacity
            && connection.release().reports_partition_capacity()
            && let Some(labels) = get_labels(connection, "get-rm-node-labels").await?
        {
            // Zero is confirmed with the nodes, since the scheduler's kind may only be assumed.
            let capacity = ClusterCapacity::from_labels(&labels);
            if !capacity.is_zero() {
                self.cache = None;
                return Ok(capacity);
            }
        }

        let key = metrics.map(|metrics| CacheKey {
            active_node_count: metrics.count_active_nodes(),
            total: metrics.get_total(),
        });
        if let Some(entry) = &self.cache
            && entry.is_valid(key.as_ref())
        {
            return Ok(entry.capacity.clone());
        }

        let started_at = Instant::now();
        let capacity = sum_node_capacity(connection, scheduler_kind, metrics).await?;
        self.cache = Some(CacheEntry {
            key,
            capacity: capacity.clone(),
            read_at: started_at,
            read_duration: started_at.elapsed(),
        });
        Ok(capacity)
    }
}

/// Reads the capacity for a caller that does not poll.
pub async fn read_capacity_once(
    connection: &mut ActiveConnection,
    scheduler_kind: SchedulerKind,
) -> DriverResult<ClusterCapacity> {
    let metrics = connection.get_metrics().await?;
    CapacityReader::default()
        .read_capacity(connection, scheduler_kind, metrics.as_ref())
        .await
}

async fn get_labels(
    connection: &mut ActiveConnection,
    path: &str,
) -> DriverResult<Option<NodeLabelsResponse>> {
    let request = build_request(Method::GET, &[path]);
    Ok(connection.get_optional_json(request).await?.flatten())
}

async fn sum_node_capacity(
    connection: &mut ActiveConnection,
    scheduler_kind: SchedulerKind,
    metrics: Option<&ClusterMetrics>,
) -> DriverResult<ClusterCapacity> {
    // The other schedulers ignore node labels.
    let has_partitions = scheduler_kind == SchedulerKind::Capacity;
    let mut labels = NodeLabelsResponse::default();
    if has_partitions {
        labels = get_labels(connection, "get-node-labels")
            .await?
            .unwrap_or_default();
    }
    let mut capacity = ClusterCapacity::from_labels(&labels);
    for total in capacity.totals.values_mut() {
        *total = Resources::ZERO;
    }

    // A decommissioning node still runs containers, and YARN shrinks its capacity to their size.
    let request =
        build_request(Method::GET, &["nodes"]).with_query("states", "RUNNING,DECOMMISSIONING");
    let node_list: Option<NodeListResponse> = connection.get_optional_json(request).await?;

    match (node_list, metrics) {
        (Some(node_list), _) => {
            for node in node_list.nodes() {
                let partition = if has_partitions { node.partition() } else { "" };
                *capacity.totals.entry(partition.to_owned()).or_default() += &node.get_total();
            }
        }
        (None, Some(metrics)) => {
            capacity.totals.insert(String::new(), metrics.get_total());
        }
        (None, None) => {
            let message = format!(
                "cannot read the cluster's capacity: {} serves neither /nodes nor /metrics",
                connection.base_url()
            );
            return Err(DriverError::new(ErrorKind::Rejected, message));
        }
    }
    Ok(capacity)
}

/// Explains a capacity of zero.
pub fn describe_zero_capacity(metrics: Option<&ClusterMetrics>) -> String {
    let active_count = metrics.map_or(0, ClusterMetrics::count_active_nodes);
    let unhealthy_count = metrics.map_or(0, ClusterMetrics::count_unhealthy_nodes);

    let cause = if active_count > 0 {
        format!("no resources on its active nodes ({active_count})")
    } else if unhealthy_count > 0 {
        format!("only unhealthy nodes ({unhealthy_count})")
    } else {
        "no active nodes: the cluster is scaled to zero, or they have not registered yet".to_owned()
    };
    format!("the ResourceManager reports {cause}")
}
