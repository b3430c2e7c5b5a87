//! Recomputes the entry under which a subqueue, a group or a queue is listed in its parent.

use smallvec::SmallVec;

use super::{
    demand::{Demand, Exemption},
    demand_set::DemandSet,
    ids::{GroupId, NodeId, SubqueueId},
    order::{JobSortKey, LeafSortKey, QueueSortKey, UsageRatio},
    pending_jobs::PendingJobs,
    queue_filter::{FilterContext, QueueFilter, QueueRole},
    queue_tree::QueueNode,
    subqueues::Subqueue,
    user_state::UserState,
};
use crate::scheduler::{
    limits::{CapacityBasis, Requester, check_user_parallel_jobs, is_guaranteed},
    state::{ClusterMask, SchedulingState},
};

type Demands = SmallVec<Demand, 2>;

pub fn refresh_subqueue_entry(pending: &mut PendingJobs, id: SubqueueId, state: &SchedulingState) {
    let subqueue = &pending.subqueues[id];
    let Some(first_job) = subqueue.jobs.get_first_key() else {
        return;
    };
    let leaf = &pending.tree[subqueue.owner.leaf];
    let user = UserState::new(state, leaf, &subqueue.owner.user);
    let key = user.build_sort_key(first_job);
    let demands = compute_subqueue_demands(pending, subqueue, first_job, &user, state);

    if demands
        .iter()
        .any(|demand| demand.clusters != ClusterMask::ALL)
    {
        pending.subqueues.mark_restricted(id);
    }
    let subqueue = &mut pending.subqueues[id];
    let old_entry = subqueue.listed_key.replace(key).map(|key| (key, id));
    let group = &mut pending.groups[subqueue.group];
    group.subqueues.replace(old_entry, Some((key, id)), demands);
    pending.groups.mark_dirty(subqueue.group);
}

fn compute_subqueue_demands(
    pending: &PendingJobs,
    subqueue: &Subqueue,
    first_job: JobSortKey,
    user: &UserState,
    state: &SchedulingState,
) -> DemandSet {
    let owner = &subqueue.owner;
    let parallel_jobs =
        check_user_parallel_jobs(state, Requester::ANY, &owner.user, CapacityBasis::Available);
    if parallel_jobs.is_some_and(|check| check.is_exceeded)
        && !state.is_observed(&pending.tree[owner.leaf].queue)
    {
        return DemandSet::default();
    }

    // The jobs that sort after a starving job pass only if that job passes its user limit too.
    let demands = user.convert_demands(&subqueue.jobs.get_summary());
    let starving_job = pending.find_first_starving_job(state, owner);
    let Some(starving_job) = starving_job.filter(|starving_job| *starving_job <= first_job) else {
        return demands;
    };
    let starving_demands = pending.jobs[&starving_job.job_id()]
        .shape
        .get_demands(subqueue.user_limit_rule);
    demands.map(|demand| {
        let mut demand = demand.clone();
        for check in starving_demands.iter().flat_map(|other| &other.user_checks) {
            demand.user_checks.push(user.convert_user_check(check));
        }
        demand
    })
}

pub fn refresh_group_entry(pending: &mut PendingJobs, id: GroupId) {
    let group = &mut pending.groups[id];
    let demands = group.subqueues.get_summary().map(|demand| Demand {
        clusters: demand.clusters & group.clusters,
        ..demand.clone()
    });
    let first_key = group.subqueues.get_first_key().map(|(key, _)| key);
    let new_key = first_key.filter(|_| !demands.is_empty());
    let old_key = std::mem::replace(&mut group.listed_key, new_key);

    let to_entry = |key| (key, id);
    let groups = &mut pending.tree[group.leaf].groups;
    groups.replace(old_key.map(to_entry), new_key.map(to_entry), demands);
    pending.tree.mark_dirty(group.leaf);
}

pub fn refresh_queue_entry(pending: &mut PendingJobs, id: NodeId, state: &SchedulingState) {
    let node = &pending.tree[id];
    let partition = node.partition.clone();
    let mut admitted = Demands::new();
    if !state.pauses.contains_key(&*node.queue) {
        add_admitted_leaf_demands(node, state, &mut admitted);
        add_admitted_child_demands(node, state, &mut admitted);
    }
    let demands = DemandSet::from_demands(admitted, state.config.budgets.demands);
    let new_key = compute_queue_key(node, state).filter(|_| !demands.is_empty());

    let leaf_demands = node.groups.get_summary();
    let has_job_limit = has_job_limit(node, state);
    let tree = pending.tree.get_partition_mut(&partition);
    tree.all_demands
        .merge(&leaf_demands.map(|demand| demand.to_queue_demand(demand.clusters)));
    let has_mixed_jobs = tree.has_mixed_jobs;

    let node = &mut pending.tree[id];
    node.depends_on_other_partitions = has_job_limit || has_mixed_jobs;
    let Some(parent) = node.parent else {
        pending.tree.get_partition_mut(&partition).admitted_demands = demands;
        pending.tree.mark_partition_unsearched(&partition);
        return;
    };

    let old_key = std::mem::replace(&mut node.listed_key, new_key);
    let to_entry = |key| (key, id);
    let children = &mut pending.tree[parent].children;
    children.replace(old_key.map(to_entry), new_key.map(to_entry), demands);
    pending.tree.mark_dirty(parent);
}

fn add_admitted_leaf_demands(node: &QueueNode, state: &SchedulingState, admitted: &mut Demands) {
    let Some((first_key, _)) = node.groups.get_first_key() else {
        return;
    };
    let demands = node.groups.get_summary();

    let mut reserved_priorities = state.reservations.iter_priorities(&node.queue);
    if state.is_observed(&node.queue)
        || reserved_priorities.any(|priority| first_key < LeafSortKey::from_priority(priority))
    {
        let clusters = demands.iter().map(|demand| demand.clusters);
        admitted.extend(clusters.map(Demand::new_unlimited));
        return;
    }

    let filter = build_queue_filter(node, state, QueueRole::Leaf);
    for demand in demands.iter() {
        let demand = apply_queue_filter(filter.as_ref(), demand);

        let mut guaranteed_clusters = ClusterMask::EMPTY;
        for index in (demand.clusters & state.clusters.with_queue_limits()).iter() {
            if is_guaranteed(state, index, &node.queue, &demand.list_requests()) {
                guaranteed_clusters.insert(index);
            }
        }
        if !guaranteed_clusters.is_empty() {
            admitted.push(Demand {
                exemption: Exemption::ClusterCapacity,
                ..demand.to_queue_demand(guaranteed_clusters)
            });
        }
        admitted.push(demand);
    }
}

fn add_admitted_child_demands(node: &QueueNode, state: &SchedulingState, admitted: &mut Demands) {
    if node.children.is_empty() {
        return;
    }
    let filter = build_queue_filter(node, state, QueueRole::Parent);
    for demand in node.children.get_summary().iter() {
        admitted.push(apply_queue_filter(filter.as_ref(), demand));
    }
}

/// The result has no clusters if the filter blocks `demand`.
fn apply_queue_filter(filter: Option<&QueueFilter>, demand: &Demand) -> Demand {
    let clusters = filter.map_or(demand.clusters, |filter| {
        filter.filter_clusters(demand, demand.clusters)
    });
    demand.to_queue_demand(clusters)
}

fn build_queue_filter<'a>(
    node: &'a QueueNode,
    state: &'a SchedulingState,
    role: QueueRole,
) -> Option<QueueFilter<'a>> {
    let requester = match role {
        QueueRole::Leaf => Requester::from_queue(&node.queue),
        QueueRole::Parent => Requester::ANY,
    };
    let context = FilterContext {
        state,
        partition: &node.partition,
        basis: CapacityBasis::Available,
        requester,
    };
    QueueFilter::new(context, &node.queue, role)
}

fn compute_queue_key(node: &QueueNode, state: &SchedulingState) -> Option<QueueSortKey> {
    node.parent?;
    let job_id = match node.groups.get_first_key() {
        Some((key, _)) => key.job_id().max(node.last_assigned_job),
        None => node.children.get_first_key()?.0.job_id,
    };
    Some(QueueSortKey {
        usage: UsageRatio::compute(state, &node.queue, &node.partition),
        job_id,
    })
}

/// Whether a limit on the number of jobs, which spans partitions, may apply to the node's queue.
fn has_job_limit(node: &QueueNode, state: &SchedulingState) -> bool {
    let versions = [
        state.queues.find_queue(&node.queue),
        state.queues.find_leaf(&node.queue),
    ];
    let mut queues = versions.into_iter().flatten();

    queues.any(|version| version.queue.max_parallel_apps.is_some())
        || !state.clusters.with_queue_limits().is_empty()
}
