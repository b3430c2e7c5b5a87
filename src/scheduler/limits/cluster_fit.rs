//! Whether a job fits the capacity of a cluster, and which cluster is closest to fitting it.

use super::{
    check_result::{LimitCheck, LimitKind},
    request::{CapacityBasis, PartitionRequests, QuotaRequest, Requester},
};
use crate::{
    resources::Resources,
    scheduler::state::{Cluster, ClusterIndex, PartitionAmounts, SchedulingState},
};

const PARTS_PER_MILLION: i64 = 1_000_000;

/// Compares one request with clusters, under one capacity basis.
#[derive(Clone)]
pub struct ClusterFit<'a> {
    state: &'a SchedulingState,
    requester: Requester<'a>,
    /// Not empty, unless the request is exempt from every check.
    requests: PartitionRequests<'a>,
    basis: CapacityBasis,
}

/// One partition of one cluster, compared with the request.
struct PartitionFit<'a> {
    partition: &'a str,
    requested: Resources,
    available: Resources,
    /// Zero if the request fits.
    shortfall: Resources,
    counts_vcores: bool,
}

/// Lower is closer to fitting.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct FitScore {
    exceeds_total_capacity: bool,
    shortfall_ppm: i64,
}

impl<'a> ClusterFit<'a> {
    pub fn new(
        state: &'a SchedulingState,
        request: &QuotaRequest<'a>,
        basis: CapacityBasis,
    ) -> Self {
        Self::from_amounts(
            state,
            request.to_requester(),
            request.list_requests(),
            basis,
        )
    }

    pub fn from_amounts(
        state: &'a SchedulingState,
        requester: Requester<'a>,
        requests: PartitionRequests<'a>,
        basis: CapacityBasis,
    ) -> Self {
        Self {
            state,
            requester,
            requests,
            basis,
        }
    }

    pub fn requests(&self) -> &PartitionRequests<'a> {
        &self.requests
    }

    pub fn fits_on_cluster(&self, index: ClusterIndex) -> bool {
        self.find_memory_shortfall_mb(index).is_none()
            && self.iter_fits(index).all(|fit| fit.shortfall.is_zero())
    }

    /// The memory that is available to the request in `partition`. It may be negative.
    pub fn get_available_memory_mb(&self, index: ClusterIndex, partition: &str) -> i64 {
        let cluster = &self.state.clusters[index];
        self.get_available(cluster, partition).memory_mb
    }

    /// Each partition that the request uses, with its shortfall there.
    pub fn iter_shortfalls(
        &self,
        index: ClusterIndex,
    ) -> impl Iterator<Item = (&'a str, Resources)> {
        self.iter_fits(index)
            .map(|fit| (fit.partition, fit.shortfall))
    }

    /// The largest shortfall of any resource, in parts per million of the requested amount.
    pub fn compute_shortfall_ppm(&self, index: ClusterIndex) -> i64 {
        let fits = self.iter_fits(index);
        fits.map(|fit| fit.compute_shortfall_ppm())
            .max()
            .unwrap_or(0)
    }

    /// The check of the first of `clusters` that fits the job, or else of the closest one.
    pub fn check_clusters(&self, clusters: &[ClusterIndex]) -> Option<LimitCheck<&'a str>> {
        match clusters.iter().find(|index| self.fits_on_cluster(**index)) {
            Some(index) => self.check_cluster(*index),
            None => self.check_closest_cluster(clusters),
        }
    }

    /// The failed check of the closest of `clusters`, none of which fits the job.
    pub(super) fn check_closest_cluster(
        &self,
        clusters: &[ClusterIndex],
    ) -> Option<LimitCheck<&'a str>> {
        self.check_cluster(self.find_closest_fit(clusters)?)
    }

    /// A lower bound on [`Self::compute_shortfall_ppm`] that is much cheaper to compute. It suffices to
    /// exclude most full clusters.
    fn estimate_shortfall_ppm(&self, index: ClusterIndex) -> i64 {
        self.find_memory_shortfall_mb(index)
            .map_or(0, |shortfall_mb| {
                to_parts_per_million(shortfall_mb, self.requests[0].amounts.memory_mb)
            })
    }

    /// The current memory shortfall of a request in one partition, ignoring reservations. `None` if there is none.
    fn find_memory_shortfall_mb(&self, index: ClusterIndex) -> Option<i64> {
        let [request] = self.requests[..] else {
            return None;
        };
        let requested_mb = request.amounts.memory_mb;
        if self.basis != CapacityBasis::Available || requested_mb <= 0 {
            return None;
        }

        let partition = self.state.clusters[index].get_partition(request.partition);
        let available_mb = partition.map_or(0, |partition| partition.get_available_memory_mb());
        (available_mb < requested_mb).then(|| requested_mb.saturating_sub(available_mb))
    }

    fn iter_fits(&self, index: ClusterIndex) -> impl Iterator<Item = PartitionFit<'a>> {
        let cluster = &self.state.clusters[index];
        let names = self.requests.iter().map(|request| request.partition);

        // Work on a non-exclusive label also reduces the capacity for unlabelled work.
        let uses_unlabelled_pool = cluster.has_non_exclusive_partitions()
            && names.clone().all(|name| !name.is_empty())
            && names.clone().any(|name| cluster.is_non_exclusive(name));
        names
            .chain(uses_unlabelled_pool.then_some(""))
            .map(move |name| self.fit_partition(cluster, name))
    }

    fn fit_partition(&self, cluster: &Cluster, name: &'a str) -> PartitionFit<'a> {
        let requested = cluster.sum_amounts(name, self.requests.iter().copied());
        let available = self.get_available(cluster, name);
        let counts_vcores = cluster.counts_vcores(name, self.state.get_calculator());

        let mut shortfall = requested.clone();
        if let Some(partition) = cluster.get_partition(name) {
            shortfall = partition.compute_shortfall(&requested, &available);
            if !counts_vcores {
                shortfall.millicores = 0;
            }
        }
        PartitionFit {
            partition: name,
            requested,
            available,
            shortfall,
            counts_vcores,
        }
    }

    fn get_capacity(&self, cluster: &Cluster, name: &str) -> Resources {
        match cluster.get_partition(name) {
            Some(partition) if self.basis == CapacityBasis::Peak => partition.peak_capacity.clone(),
            Some(partition) => partition.capacity.clone(),
            None => Resources::ZERO,
        }
    }

    fn get_available(&self, cluster: &Cluster, name: &str) -> Resources {
        let partition = cluster.get_partition(name);
        let Some(partition) = partition.filter(|_| self.basis == CapacityBasis::Available) else {
            return self.get_capacity(cluster, name);
        };

        let mut available = partition.get_available();
        let reservations = &self.state.reservations;
        for reservation in self
            .requester
            .iter_cluster_reservations(reservations, cluster.id())
        {
            let reserved = PartitionAmounts::iter_requests(&reservation.requirements);
            available -= &reservation.scale_to_cluster(&cluster.sum_amounts(name, reserved));
        }
        available
    }

    /// The cluster with the smallest shortfall, among those with enough total capacity if any has.
    fn find_closest_fit(&self, clusters: &[ClusterIndex]) -> Option<ClusterIndex> {
        let total_capacity_fit = Self {
            basis: CapacityBasis::Total,
            ..self.clone()
        };
        let mut best: Option<(FitScore, ClusterIndex)> = None;

        for &index in clusters {
            let lower_bound = FitScore {
                exceeds_total_capacity: false,
                shortfall_ppm: self.estimate_shortfall_ppm(index),
            };
            if best.is_some_and(|(best_score, _)| lower_bound >= best_score) {
                continue;
            }

            let score = FitScore {
                exceeds_total_capacity: self.basis == CapacityBasis::Available
                    && !total_capacity_fit.fits_on_cluster(index),
                shortfall_ppm: self.compute_shortfall_ppm(index),
            };
            if best.is_none_or(|best| (score, index) < best) {
                best = Some((score, index));
            }
        }
        best.map(|(_, index)| index)
    }

    /// The check of the cluster's partition that has the largest shortfall.
    fn check_cluster(&self, index: ClusterIndex) -> Option<LimitCheck<&'a str>> {
        let cluster = &self.state.clusters[index];
        let fit = self
            .iter_fits(index)
            .max_by_key(PartitionFit::compute_shortfall_ppm)?;
        let limit = self.get_capacity(cluster, fit.partition);

        Some(LimitCheck {
            kind: LimitKind::ClusterCapacity,
            subject: cluster.id(),
            cluster: None,
            partition: Some(fit.partition),
            is_exceeded: !fit.shortfall.is_zero(),
            used: &limit - &fit.available,
            limit,
            requested: fit.requested,
            job_count: None,
            user_limit_rule: None,
            is_partition_total: false,
            counts_vcores: fit.counts_vcores,
        })
    }
}

impl PartitionFit<'_> {
    fn compute_shortfall_ppm(&self) -> i64 {
        let ratios = self
            .shortfall
            .zip_with(&self.requested, to_parts_per_million);
        let standard_ratios = [
            ratios.memory_mb,
            ratios.millicores,
            ratios.disk_mb,
            ratios.network_mbps,
        ];
        let all_ratios = ratios.custom.values().copied().chain(standard_ratios);
        all_ratios.max().unwrap_or(0)
    }
}

/// `part` divided by `whole`, rounded up.
fn to_parts_per_million(part: i64, whole: i64) -> i64 {
    let whole = whole.max(1);
    part.saturating_mul(PARTS_PER_MILLION)
        .saturating_add(whole - 1)
        / whole
}
