//! All clusters, with the values that are derived from the whole set.

use std::{collections::BTreeMap, ops::Index, sync::Arc};

use super::{
    cluster::Cluster,
    cluster_mask::{ClusterIndex, ClusterMask},
    partition::Partition,
    route_cache::RouteCache,
};
use crate::{job::Job, resources::Resources};

/// Sorted by cluster id. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct ClusterSet {
    clusters: Arc<Vec<Arc<Cluster>>>,
    is_capacity_known: bool,
    has_queue_filters: bool,
    active: ClusterMask,
    with_queue_limits: ClusterMask,
    route_cache: Arc<RouteCache>,
}

impl ClusterSet {
    pub fn len(&self) -> usize {
        self.clusters.len()
    }

    pub fn is_empty(&self) -> bool {
        self.clusters.is_empty()
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Cluster> + Clone {
        self.clusters.iter().map(Arc::as_ref)
    }

    pub fn iter_indexes(&self) -> impl Iterator<Item = ClusterIndex> + use<> {
        (0..self.len()).map(ClusterIndex)
    }

    pub fn find_index(&self, id: &str) -> Option<ClusterIndex> {
        self.search_id(id).ok().map(ClusterIndex)
    }

    pub fn get(&self, id: &str) -> Option<&Cluster> {
        self.find_index(id).map(|index| &self[index])
    }

    pub fn has_partition(&self, name: &str) -> bool {
        self.iter()
            .any(|cluster| cluster.partitions().contains_key(name))
    }

    /// Whether every configured cluster has a capacity, so that a job can be rejected as infeasible.
    pub fn is_capacity_known(&self) -> bool {
        self.is_capacity_known
    }

    /// Whether any cluster accepts only some queues, so that a route depends on the job's queue.
    pub fn has_queue_filters(&self) -> bool {
        self.has_queue_filters
    }

    /// The clusters that accept jobs now.
    pub fn active(&self) -> ClusterMask {
        self.active
    }

    /// The clusters that have queues of their own.
    pub fn with_queue_limits(&self) -> ClusterMask {
        self.with_queue_limits
    }

    pub fn route_cache(&self) -> &RouteCache {
        &self.route_cache
    }

    /// Adds a cluster, or replaces one while retaining its jobs. Returns the replaced cluster.
    pub fn insert(&mut self, mut cluster: Cluster) -> Option<Arc<Cluster>> {
        let position = self.search_id(cluster.id());
        let clusters = Arc::make_mut(&mut self.clusters);

        let (replaced, is_routing_unchanged) = match position {
            Ok(index) => {
                cluster.inherit_jobs(&clusters[index]);
                cluster.inherit_queue_usage(&clusters[index]);
                let is_routing_unchanged = clusters[index].has_same_filters(&cluster)
                    && clusters[index].state() == cluster.state();
                let replaced = std::mem::replace(&mut clusters[index], Arc::new(cluster));
                (Some(replaced), is_routing_unchanged)
            }
            Err(index) => {
                clusters.insert(index, Arc::new(cluster));
                (None, false)
            }
        };

        self.refresh_capacity_flag();
        if !is_routing_unchanged {
            self.invalidate_routes();
        }
        replaced
    }

    pub fn remove(&mut self, id: &str) -> Option<Arc<Cluster>> {
        let index = self.find_index(id)?;
        let removed = Arc::make_mut(&mut self.clusters).remove(index.0);

        self.refresh_capacity_flag();
        self.invalidate_routes();
        Some(removed)
    }

    /// Adds the usage of an active job to its cluster. A `sign` of -1 subtracts it.
    pub fn add_job(&mut self, job: &Job, sign: i64) {
        let Some(index) = self.find_index(job.cluster()) else {
            return;
        };
        let cluster = Arc::make_mut(&mut Arc::make_mut(&mut self.clusters)[index.0]);
        let partition_count = cluster.partitions().len();

        cluster.add_job(job, sign);
        if cluster.partitions().len() != partition_count {
            self.invalidate_routes();
        }
    }

    /// The fleet's capacity, by partition.
    pub fn sum_capacity(&self) -> BTreeMap<String, Resources> {
        self.sum_by_partition(|partition| &partition.capacity)
    }

    /// The sum of each cluster's peak capacity, by partition.
    pub fn sum_peak_capacity(&self) -> BTreeMap<String, Resources> {
        self.sum_by_partition(|partition| &partition.peak_capacity)
    }

    /// Disk and network count only if every cluster of the partition has an amount for them.
    fn sum_by_partition(
        &self,
        selector: impl Fn(&Partition) -> &Resources,
    ) -> BTreeMap<String, Resources> {
        let mut totals = BTreeMap::<String, Resources>::new();

        for (name, partition) in self.iter().flat_map(Cluster::iter_usable_partitions) {
            let amounts = selector(partition);
            if amounts.is_zero() {
                continue;
            }
            let Some(total) = totals.get_mut(name) else {
                totals.insert(name.to_owned(), amounts.clone());
                continue;
            };

            let counts_disk = total.disk_mb > 0 && amounts.disk_mb > 0;
            let counts_network = total.network_mbps > 0 && amounts.network_mbps > 0;
            *total += amounts;
            if !counts_disk {
                total.disk_mb = 0;
            }
            if !counts_network {
                total.network_mbps = 0;
            }
        }
        totals
    }

    fn search_id(&self, id: &str) -> Result<usize, usize> {
        self.clusters
            .binary_search_by(|cluster| cluster.id().cmp(id))
    }

    fn refresh_capacity_flag(&mut self) {
        let has_capacity = |cluster: &Cluster| !cluster.has_unknown_capacity();
        let is_configured = |cluster: &&Cluster| cluster.configured().is_some();

        let is_capacity_known =
            self.iter().any(has_capacity) && self.iter().filter(is_configured).all(has_capacity);
        self.is_capacity_known = is_capacity_known;
    }

    fn invalidate_routes(&mut self) {
        let has_queue_filters = self.iter().any(Cluster::has_queue_filters);
        self.has_queue_filters = has_queue_filters;
        self.active = self.select_clusters(|cluster| cluster.check_active().is_ok());
        self.with_queue_limits = self.select_clusters(Cluster::has_queue_limits);
        self.route_cache = Arc::default();
    }

    fn select_clusters(&self, is_selected: impl Fn(&Cluster) -> bool) -> ClusterMask {
        let indexes = self.iter_indexes();
        indexes.filter(|index| is_selected(&self[*index])).collect()
    }
}

impl Index<ClusterIndex> for ClusterSet {
    type Output = Cluster;

    fn index(&self, index: ClusterIndex) -> &Cluster {
        &self.clusters[index.0]
    }
}
