//! A lower bound on the resources that a set of pending jobs need in order to be assigned.
//!
//! Every limit is monotone in a [`Demand`]: if a demand passes, so does each one that covers it.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::{
    job::JobRequirements,
    queues::UserLimitRule,
    resources::Resources,
    scheduler::{
        limits::{MasterRequest, PartitionRequests},
        state::{ClusterMask, PartitionAmounts},
    },
};

/// The checks that do not apply to a demand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Exemption {
    None,
    /// It is within its queue's guarantee on its clusters.
    ClusterCapacity,
    /// Only a search of its leaf can determine whether one of its jobs is admissible.
    AllLimits,
}

#[derive(Clone, Debug, PartialEq)]
pub struct PartitionDemand {
    pub partition: Arc<str>,
    pub amounts: Resources,
}

/// The inputs of one check of the user limit.
#[derive(Clone, Debug, PartialEq)]
pub struct UserDemand {
    pub partition: Arc<str>,
    pub used: Resources,
    pub weight: f32,
    /// The range of the requests that the `UserLimitRule` counts. Both bounds are needed, because those
    /// containers raise the limit as well as the usage.
    pub min_earlier: Resources,
    pub max_earlier: Resources,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Demand {
    /// The first is the partition of the ApplicationMaster.
    pub requests: SmallVec<PartitionDemand, 1>,
    pub master: Resources,
    /// All must pass. Empty above the leaf, which has applied them.
    pub user_checks: SmallVec<UserDemand, 1>,
    /// The clusters that the jobs may use.
    pub clusters: ClusterMask,
    pub exemption: Exemption,
}

impl Demand {
    /// The demand of one job, for a user of weight 1 who has no usage.
    pub fn from_requirements(requirements: &JobRequirements, rule: UserLimitRule) -> Self {
        let mut demand = Self {
            master: requirements.master_container.clone(),
            exemption: Exemption::None,
            ..Self::new_unlimited(ClusterMask::ALL)
        };

        for request in requirements.iter_partition_requests() {
            let partition = Arc::<str>::from(request.partition);
            let earlier =
                rule.compute_counted_request(request.total_request, request.last_container);
            demand.user_checks.push(UserDemand {
                partition: partition.clone(),
                used: Resources::ZERO,
                weight: 1.0,
                min_earlier: earlier.clone(),
                max_earlier: earlier,
            });
            demand.requests.push(PartitionDemand {
                partition,
                amounts: request.total_request.clone(),
            });
        }
        demand
    }

    pub fn new_unlimited(clusters: ClusterMask) -> Self {
        Self {
            requests: SmallVec::new(),
            master: Resources::ZERO,
            user_checks: SmallVec::new(),
            clusters,
            exemption: Exemption::AllLimits,
        }
    }

    /// A copy for `clusters`, without the checks of the user limit.
    pub fn to_queue_demand(&self, clusters: ClusterMask) -> Self {
        Self {
            requests: self.requests.clone(),
            master: self.master.clone(),
            user_checks: SmallVec::new(),
            clusters,
            exemption: self.exemption,
        }
    }

    pub fn list_requests(&self) -> PartitionRequests<'_> {
        let requests = self.requests.iter().map(|request| PartitionAmounts {
            partition: &request.partition,
            amounts: &request.amounts,
        });
        requests.collect()
    }

    pub fn get_master(&self) -> MasterRequest<'_> {
        MasterRequest {
            partition: self.requests.first().map_or("", |first| &first.partition),
            size: &self.master,
        }
    }

    /// Whether both are checked against the same limits, and so can be compared and merged.
    pub fn is_comparable(&self, other: &Self) -> bool {
        let mut requests = self.requests.iter().zip(&other.requests);
        let mut user_checks = self.user_checks.iter().zip(&other.user_checks);

        self.exemption == other.exemption
            && self.requests.len() == other.requests.len()
            && self.user_checks.len() == other.user_checks.len()
            && requests.all(|(left, right)| left.partition == right.partition)
            && user_checks.all(|(left, right)| {
                left.partition == right.partition && left.used.is_zero() == right.used.is_zero()
            })
    }

    /// Whether `self` passes every limit that `other` passes. The clusters are ignored.
    pub fn covers(&self, other: &Self) -> bool {
        let mut requests = self.requests.iter().zip(&other.requests);
        let mut user_checks = self.user_checks.iter().zip(&other.user_checks);

        requests.all(|(left, right)| left.amounts.fits_in(&right.amounts))
            && self.master.fits_in(&other.master)
            && user_checks.all(|(left, right)| {
                left.used.fits_in(&right.used)
                    && left.weight >= right.weight
                    && left.min_earlier.fits_in(&right.min_earlier)
                    && right.max_earlier.fits_in(&left.max_earlier)
            })
            && self.is_comparable(other)
    }

    /// Makes `self` cover the comparable demand `other` too, on the clusters of both.
    pub fn lower_to(&mut self, other: &Self) {
        for (own, other) in self.requests.iter_mut().zip(&other.requests) {
            own.amounts = own.amounts.componentwise_min(&other.amounts);
        }
        for (own, other) in self.user_checks.iter_mut().zip(&other.user_checks) {
            own.used = own.used.componentwise_min(&other.used);
            own.weight = own.weight.max(other.weight);
            own.min_earlier = own.min_earlier.componentwise_min(&other.min_earlier);
            own.max_earlier = own.max_earlier.componentwise_max(&other.max_earlier);
        }
        self.master = self.master.componentwise_min(&other.master);
        self.clusters |= other.clusters;
    }

    /// Makes `self` fit an idle fleet only if the comparable demand `other` does too.
    pub fn raise_to(&mut self, other: &Self) {
        for (own, other) in self.requests.iter_mut().zip(&other.requests) {
            own.amounts = own.amounts.componentwise_max(&other.amounts);
        }
        for (own, other) in self.user_checks.iter_mut().zip(&other.user_checks) {
            own.weight = own.weight.min(other.weight);
            own.min_earlier = own.min_earlier.componentwise_max(&other.min_earlier);
            own.max_earlier = own.min_earlier.clone();
        }
    }

    /// How much precision [`Self::lower_to`] would lose, as a sum of relative differences.
    pub fn compute_distance(&self, other: &Self) -> f64 {
        let mut distance = 0.0;
        for (left, right) in self.requests.iter().zip(&other.requests) {
            distance += sum_relative_differences(&left.amounts, &right.amounts);
        }
        for (left, right) in self.user_checks.iter().zip(&other.user_checks) {
            distance += sum_relative_differences(&left.used, &right.used);
        }
        distance
    }
}

fn sum_relative_differences(left: &Resources, right: &Resources) -> f64 {
    let compute_difference =
        |left: i64, right: i64| left.abs_diff(right) as f64 / left.max(right).max(1) as f64;

    let mut sum = compute_difference(left.memory_mb, right.memory_mb)
        + compute_difference(left.millicores, right.millicores);
    for name in left.custom.keys().chain(right.custom.keys()) {
        sum += compute_difference(left.get_custom(name), right.get_custom(name));
    }
    sum
}
