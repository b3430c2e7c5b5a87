//! Decides whether a demand passes the limits of a queue and its ancestors, and fits a cluster.

use smallvec::SmallVec;

use super::{
    demand::{Demand, Exemption},
    demand_set::DemandSet,
    queue_filter::{FilterContext, QueueFilter, QueueRole},
};
use crate::{
    queue_path::iter_ancestors,
    scheduler::{
        limits::{CapacityBasis, ClusterFit, is_guaranteed},
        state::{ClusterIndex, ClusterMask},
    },
};

pub struct DemandFilter<'a> {
    /// Its basis is that of the clusters. The queues may have another.
    context: FilterContext<'a>,
    queues: SmallVec<QueueFilter<'a>, 4>,
    /// The demands are those of a leaf in observe mode.
    is_observed: bool,
}

impl<'a> DemandFilter<'a> {
    /// A filter that checks only the capacity of clusters, until queues are added.
    pub fn new(context: FilterContext<'a>) -> Self {
        let leaf = context.requester.queue;
        Self {
            context,
            queues: SmallVec::new(),
            is_observed: !leaf.is_empty() && context.state.is_observed(leaf),
        }
    }

    /// Adds the limits of `path` and its ancestors under `basis`. Of `ignored_queue`, only the user
    /// limit applies, and of its ancestors nothing.
    pub fn with_queues(
        mut self,
        path: &str,
        basis: CapacityBasis,
        ignored_queue: Option<&str>,
    ) -> Self {
        let context = FilterContext {
            basis,
            ..self.context
        };

        for ancestor in iter_ancestors(path) {
            let role = if ancestor == context.requester.queue {
                QueueRole::Leaf
            } else {
                QueueRole::Parent
            };
            let filter = QueueFilter::new(context, ancestor, role);

            if Some(ancestor) == ignored_queue {
                self.queues
                    .extend(filter.map(QueueFilter::into_user_limit_only));
                break;
            }
            self.queues.extend(filter);
        }
        self
    }

    pub fn admits_any(&self, demands: &DemandSet, clusters: ClusterMask) -> bool {
        let mut demands = demands.iter();
        demands.any(|demand| self.admits_demand(demand, clusters))
    }

    pub fn admits_demand(&self, demand: &Demand, clusters: ClusterMask) -> bool {
        self.iter_admitting_clusters(demand, clusters)
            .next()
            .is_some()
    }

    /// The subset of `clusters` that admit `demand`.
    pub fn iter_admitting_clusters<'d>(
        &'d self,
        demand: &'d Demand,
        clusters: ClusterMask,
    ) -> impl Iterator<Item = ClusterIndex> {
        let FilterContext {
            state,
            basis,
            requester,
            ..
        } = self.context;

        let mut clusters = clusters & demand.clusters;
        for queue in &self.queues {
            if !self.is_observed && !clusters.is_empty() {
                clusters = queue.filter_clusters(demand, clusters);
            }
        }

        let is_exempt = self.is_observed || demand.exemption != Exemption::None;
        let fit = ClusterFit::from_amounts(state, requester, demand.list_requests(), basis);
        clusters.iter().filter(move |index| {
            is_exempt
                || fit.fits_on_cluster(*index)
                || (basis == CapacityBasis::Available
                    && is_guaranteed(state, *index, requester.queue, fit.requests()))
        })
    }
}
