//! Which subqueues are feasible: they have a job that would fit an active cluster if the fleet were idle.
//!
//! Only those make their user active. An active user lowers the limit of the others, and one whose
//! jobs cannot start would cause that capacity to be unused.

use super::{
    demand::Demand,
    demand_set::DemandSet,
    filter::DemandFilter,
    groups::JobGroup,
    ids::{GroupId, SubqueueId},
    order::JobSortKey,
    pending_jobs::PendingJobs,
    queue_filter::FilterContext,
    user_state::UserState,
};
use crate::scheduler::{
    limits::{CapacityBasis, Requester},
    state::{ClusterMask, SchedulingState},
};

/// Recomputes whether the subqueue is feasible, and widens its group's bounds to include it.
pub fn refresh_feasibility(pending: &mut PendingJobs, id: SubqueueId, state: &mut SchedulingState) {
    let subqueue = &pending.subqueues[id];
    let feasible_job = subqueue
        .feasible_job
        .and_then(|job_id| pending.jobs.get(&job_id));
    if feasible_job.is_some_and(|job| job.subqueue_id == id) {
        return;
    }

    let is_feasible = evaluate_subqueue(pending, id, state);
    let subqueue = &mut pending.subqueues[id];
    if subqueue.is_feasible != is_feasible {
        subqueue.is_feasible = is_feasible;
        pending.add_counts(id, 0, if is_feasible { 1 } else { -1 }, state);
    }
}

/// After a change to capacities or to the group's clusters: marks its subqueues stale, unless its
/// bounds show that none has changed its feasibility.
pub fn recheck_group(pending: &mut PendingJobs, id: GroupId, state: &SchedulingState) {
    let group = &pending.groups[id];
    let is_unchanged = {
        let filter = build_idle_filter(group, state);
        let is_feasible =
            |demand: &Demand| filter.admits_demand(demand, get_clusters(group, state));

        group.largest_feasible.as_deref().is_none_or(is_feasible)
            && !group.smallest_infeasible.iter().any(is_feasible)
    };
    if is_unchanged {
        return;
    }

    let group = &mut pending.groups[id];
    group.largest_feasible = None;
    group.smallest_infeasible = DemandSet::default();
    let subqueue_ids = group.subqueues.iter_keys().map(|(_, id)| id);
    pending.subqueues.mark_stale(subqueue_ids);
}

/// Returns whether the subqueue is feasible. Updates its `feasible_job` and its group's bounds.
fn evaluate_subqueue(pending: &mut PendingJobs, id: SubqueueId, state: &SchedulingState) -> bool {
    let subqueue = &pending.subqueues[id];
    let group = &pending.groups[subqueue.group];
    let user = UserState::new(state, &pending.tree[group.leaf], &subqueue.owner.user);

    let feasible_job = {
        let filter = build_idle_filter(group, state);
        let is_match = |demands: &DemandSet| {
            filter.admits_any(
                &user.convert_idle_demands(demands),
                get_clusters(group, state),
            )
        };
        let mut feasible_jobs = subqueue.jobs.iter_matching(is_match);
        feasible_jobs.next().map(JobSortKey::job_id)
    };

    let group = &mut pending.groups[subqueue.group];
    if let Some(job_id) = feasible_job {
        let shape = &pending.jobs[&job_id].shape;
        let demands = user.convert_idle_demands(shape.get_demands(subqueue.user_limit_rule));
        for demand in demands.iter() {
            match &mut group.largest_feasible {
                Some(largest) => largest.raise_to(demand),
                None => group.largest_feasible = Some(Box::new(demand.clone())),
            }
        }
    } else {
        let demands = user.convert_idle_demands(&subqueue.jobs.get_summary());
        group.smallest_infeasible.merge(&demands);
    }

    pending.subqueues[id].feasible_job = feasible_job;
    feasible_job.is_some()
}

/// The group's active clusters. An outage of the whole fleet changes no subqueue, since no job is
/// assigned during it.
fn get_clusters(group: &JobGroup, state: &SchedulingState) -> ClusterMask {
    let active_clusters = state.clusters.active();
    if active_clusters.is_empty() {
        group.clusters
    } else {
        group.clusters & active_clusters
    }
}

fn build_idle_filter<'a>(group: &'a JobGroup, state: &'a SchedulingState) -> DemandFilter<'a> {
    let queue = &group.key.queue;
    let context = FilterContext {
        state,
        partition: &group.key.routing_key.partition,
        basis: CapacityBasis::Total,
        requester: Requester::from_queue(queue),
    };
    DemandFilter::new(context).with_queues(queue, CapacityBasis::Total, None)
}
