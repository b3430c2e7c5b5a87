//! Caches which clusters accept each kind of job, because computing that reads every cluster.
//!
//! A route depends only on the policy, the job's routing key and the clusters' attributes. The
//! first two are the cache key, and `ClusterSet` replaces the cache when an attribute changes, so
//! no entry is ever stale.

use std::sync::Arc;

use foldhash::HashMap;
use parking_lot::RwLock;

use super::{
    cluster_mask::{ClusterIndex, ClusterMask},
    filter_reason::FilterReason,
};

/// The limit on filter results, summed over all cached routes.
const MAX_FILTER_RESULTS: usize = 500_000;
const MAX_ROUTES: usize = 10_000;
/// A job with a longer key, because of its selector, is rare enough to be routed uncached.
const MAX_KEY_BYTES: usize = 1024;

/// The clusters that are candidates whenever they are active.
#[derive(Clone, Copy, Debug, Default)]
pub struct AllowedClusters {
    pub clusters: ClusterMask,
    /// The policy selects among the active clusters, so `clusters` is valid only until one changes state.
    pub depends_on_health: bool,
}

#[derive(Debug)]
pub struct Route {
    /// For each cluster, whether the policy may choose it. Capacity is ignored.
    pub filter_results: Vec<Result<(), FilterReason>>,
    /// The clusters that passed the filters, in ascending order.
    pub candidates: Arc<[ClusterIndex]>,
    pub allowed: AllowedClusters,
}

impl Route {
    pub fn new(
        filter_results: Vec<Result<(), FilterReason>>,
        allowed: AllowedClusters,
    ) -> Arc<Self> {
        let candidates = (0..filter_results.len())
            .filter(|index| filter_results[*index].is_ok())
            .map(ClusterIndex)
            .collect();
        Arc::new(Self {
            filter_results,
            candidates,
            allowed,
        })
    }
}

#[derive(Debug, Default)]
pub struct RouteCache {
    routes: RwLock<HashMap<Vec<u8>, Arc<Route>>>,
}

impl RouteCache {
    pub fn get_or_insert_with(
        &self,
        key: Vec<u8>,
        compute_route: impl FnOnce() -> Arc<Route>,
    ) -> Arc<Route> {
        if let Some(cached) = self.routes.read().get(&key) {
            return cached.clone();
        }

        let route = compute_route();
        if key.len() <= MAX_KEY_BYTES {
            let mut routes = self.routes.write();
            let result_count = routes.len() * route.filter_results.len();
            if routes.len() >= MAX_ROUTES || result_count >= MAX_FILTER_RESULTS {
                routes.clear();
            }
            routes.insert(key, route.clone());
        }
        route
    }
}
