//! The minimal demands of a set of jobs: if none passes the limits, no job of the set is admissible.
//!
//! The set omits a demand on the clusters where another covers it, so it has one element for jobs
//! that differ only in memory. Above its maximum length it merges the closest demands. That can make
//! a search read more entries, but never makes it skip an admissible job.

use std::sync::Arc;

use smallvec::SmallVec;

use super::demand::Demand;

/// Cheap to clone. Equal sets often share their allocation, which makes comparing them cheap too.
#[derive(Clone, Debug, Default)]
pub struct DemandSet(Option<Arc<Elements>>);

#[derive(Clone, Debug, PartialEq)]
struct Elements {
    demands: SmallVec<Demand, 1>,
    /// Demands that are not comparable are never merged, and may exceed this.
    max_length: usize,
}

impl DemandSet {
    pub fn from_demands(demands: impl IntoIterator<Item = Demand>, max_length: usize) -> Self {
        let mut elements = Elements {
            demands: SmallVec::new(),
            max_length,
        };
        for demand in demands {
            elements.insert(demand);
        }

        let is_empty = elements.demands.is_empty();
        Self((!is_empty).then(|| Arc::new(elements)))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_none()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Demand> {
        self.0.iter().flat_map(|elements| &elements.demands)
    }

    /// Whether both have the same allocation, and so are certainly equal.
    pub fn ptr_eq(&self, other: &Self) -> bool {
        self.0.as_ref().map(Arc::as_ptr) == other.0.as_ref().map(Arc::as_ptr)
    }

    /// The set of the results of `convert`.
    pub fn map(&self, convert: impl Fn(&Demand) -> Demand) -> Self {
        match &self.0 {
            Some(elements) => Self::from_demands(self.iter().map(convert), elements.max_length),
            None => Self::default(),
        }
    }

    pub fn merge(&mut self, other: &Self) {
        if self.ptr_eq(other) {
            return;
        }
        let (Some(own), Some(added)) = (&mut self.0, &other.0) else {
            self.0 = self.0.take().or_else(|| other.0.clone());
            return;
        };

        if own.covers_all(added) {
            return;
        }
        if added.covers_all(own) {
            *own = added.clone();
            return;
        }
        let own = Arc::make_mut(own);
        for demand in &added.demands {
            if !own.covers_demand(demand) {
                own.insert(demand.clone());
            }
        }
    }
}

impl PartialEq for DemandSet {
    fn eq(&self, other: &Self) -> bool {
        self.ptr_eq(other) || self.0 == other.0
    }
}

impl Elements {
    fn covers_all(&self, other: &Self) -> bool {
        let mut demands = other.demands.iter();
        demands.all(|demand| self.covers_demand(demand))
    }

    fn covers_demand(&self, demand: &Demand) -> bool {
        let mut uncovered_clusters = demand.clusters;
        for existing in &self.demands {
            if existing.covers(demand) {
                uncovered_clusters -= existing.clusters;
                if uncovered_clusters.is_empty() {
                    break;
                }
            }
        }
        uncovered_clusters.is_empty()
    }

    fn insert(&mut self, mut added: Demand) {
        for existing in &mut self.demands {
            match (existing.covers(&added), added.covers(existing)) {
                (true, true) => {
                    added.clusters |= existing.clusters;
                    existing.clusters -= added.clusters;
                }
                (true, false) => added.clusters -= existing.clusters,
                (false, true) => existing.clusters -= added.clusters,
                (false, false) => {}
            }
        }
        self.demands.retain(|demand| !demand.clusters.is_empty());
        if added.clusters.is_empty() {
            return;
        }

        if self.demands.len() >= self.max_length
            && let Some(closest) = self.find_closest_mut(&added)
        {
            closest.lower_to(&added);
        } else {
            self.demands.push(added);
        }
    }

    fn find_closest_mut(&mut self, demand: &Demand) -> Option<&mut Demand> {
        // Non-negative floats have the same order as their bit patterns.
        self.demands
            .iter_mut()
            .filter(|existing| existing.is_comparable(demand))
            .min_by_key(|existing| existing.compute_distance(demand).to_bits())
    }
}
