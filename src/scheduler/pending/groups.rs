//! The job groups: the pending jobs of one queue that have the same routing and a similar size.

use std::{
    collections::BTreeSet,
    ops::{Index, IndexMut},
    sync::Arc,
};

use foldhash::HashMap;
use slab::Slab;

use super::{
    demand::Demand,
    demand_set::DemandSet,
    ids::{GroupId, NodeId, SubqueueId},
    order::LeafSortKey,
    summary_tree::SummaryTree,
};
use crate::{
    job::{Job, JobRequirements},
    resources::Resources,
    scheduler::{
        routing,
        state::{ClusterMask, SchedulingState},
    },
};

/// Subqueues are sorted by their first job. With separate groups for very different sizes, a search
/// does not read every user who has an old blocked job and a newer one that fits.
#[derive(PartialEq, Eq, Hash)]
struct SizeClass {
    /// Logarithms to the base 4.
    memory: Option<u32>,
    vcores: Option<u32>,
    custom_names: Vec<String>,
}

impl SizeClass {
    fn from_request(request: &Resources) -> Self {
        Self {
            memory: request.memory_mb.checked_ilog(4),
            vcores: request.ceil_vcores().checked_ilog(4),
            custom_names: request.custom.keys().cloned().collect(),
        }
    }
}

/// The attributes that the jobs of one group share.
#[derive(PartialEq, Eq, Hash)]
pub struct SchedulingKey {
    pub queue: String,
    /// See [`routing::to_routing_key`].
    pub routing_key: JobRequirements,
    size_class: SizeClass,
    /// See [`Job::is_gated`].
    pub is_gated: bool,
}

impl SchedulingKey {
    pub fn from_job(job: &Job, state: &SchedulingState) -> Self {
        Self {
            queue: job.queue.clone(),
            routing_key: routing::to_routing_key(state, &job.requirements),
            size_class: SizeClass::from_request(&job.requirements.total_request),
            is_gated: job.is_gated(),
        }
    }
}

pub struct JobGroup {
    pub key: Arc<SchedulingKey>,
    pub leaf: NodeId,
    /// Includes the subqueues that are not listed yet.
    pub subqueue_count: usize,
    pub subqueues: SummaryTree<(LeafSortKey, SubqueueId)>,
    /// See [`routing::find_allowed_clusters`].
    pub clusters: ClusterMask,
    /// The key under which its leaf lists it.
    pub listed_key: Option<LeafSortKey>,
    /// While this fits an idle fleet, every subqueue that was found feasible still is.
    pub largest_feasible: Option<Box<Demand>>,
    /// While none of these fits an idle fleet, every subqueue that was found infeasible still is.
    pub smallest_infeasible: DemandSet,
}

#[derive(Default)]
pub struct JobGroups {
    groups: Slab<JobGroup>,
    id_by_key: HashMap<Arc<SchedulingKey>, GroupId>,
    /// Those whose entry in their leaf must be recomputed.
    dirty_ids: BTreeSet<GroupId>,
    /// Those whose clusters must be recomputed.
    unrouted_ids: BTreeSet<GroupId>,
    /// Those whose policy selects other clusters when one is cordoned or unreachable.
    health_dependent_ids: BTreeSet<GroupId>,
}

impl JobGroups {
    pub fn find_by_key(&self, key: &SchedulingKey) -> Option<GroupId> {
        self.id_by_key.get(key).copied()
    }

    pub fn iter_ids(&self) -> impl Iterator<Item = GroupId> {
        self.groups
            .iter()
            .map(|(index, _)| GroupId::from_index(index))
    }

    pub fn add_group(&mut self, key: SchedulingKey, leaf: NodeId) -> GroupId {
        let key = Arc::new(key);
        let group = JobGroup {
            key: key.clone(),
            leaf,
            subqueue_count: 0,
            subqueues: SummaryTree::default(),
            clusters: ClusterMask::EMPTY,
            listed_key: None,
            largest_feasible: None,
            smallest_infeasible: DemandSet::default(),
        };

        let id = GroupId::from_index(self.groups.insert(group));
        self.id_by_key.insert(key, id);
        self.unrouted_ids.insert(id);
        id
    }

    pub fn remove_group(&mut self, id: GroupId) -> JobGroup {
        let group = self.groups.remove(id.to_index());
        self.id_by_key.remove(&group.key);
        self.dirty_ids.remove(&id);
        self.unrouted_ids.remove(&id);
        self.health_dependent_ids.remove(&id);
        group
    }

    pub fn mark_dirty(&mut self, id: GroupId) {
        self.dirty_ids.insert(id);
    }

    pub fn mark_unrouted(&mut self, ids: impl IntoIterator<Item = GroupId>) {
        self.unrouted_ids.extend(ids);
    }

    pub fn mark_health_dependent_unrouted(&mut self) {
        self.unrouted_ids.extend(&self.health_dependent_ids);
    }

    pub fn pop_dirty_group(&mut self) -> Option<GroupId> {
        self.dirty_ids.pop_first()
    }

    /// Recomputes the clusters of every group that needs it, and returns those that changed.
    pub fn route_groups(&mut self, state: &SchedulingState) -> Vec<GroupId> {
        let mut changed_ids = Vec::new();

        while let Some(id) = self.unrouted_ids.pop_first() {
            let group = &mut self.groups[id.to_index()];
            if group.key.is_gated {
                continue;
            }
            let allowed =
                routing::find_allowed_clusters(state, &group.key.queue, &group.key.routing_key);

            if allowed.depends_on_health {
                self.health_dependent_ids.insert(id);
            } else {
                self.health_dependent_ids.remove(&id);
            }
            if group.clusters != allowed.clusters {
                group.clusters = allowed.clusters;
                self.dirty_ids.insert(id);
                changed_ids.push(id);
            }
        }
        changed_ids
    }
}

impl Index<GroupId> for JobGroups {
    type Output = JobGroup;

    fn index(&self, id: GroupId) -> &JobGroup {
        &self.groups[id.to_index()]
    }
}

impl IndexMut<GroupId> for JobGroups {
    fn index_mut(&mut self, id: GroupId) -> &mut JobGroup {
        &mut self.groups[id.to_index()]
    }
}
