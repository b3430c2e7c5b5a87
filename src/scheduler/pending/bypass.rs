//! Finds the earlier jobs that compete with a job which is about to be assigned.
//!
//! Their number is unbounded, so only the first `WorkBudgets::bypassed_jobs` are listed for each
//! limit. The next ones are listed after those have been assigned.

use std::ops::ControlFlow;

use super::{
    ids::NodeId,
    order::{JobSortKey, LeafSortKey},
    pending_jobs::PendingJobs,
    search::{JobVisitor, Search},
    user_state::UserState,
};
use crate::{
    job::JobId,
    queue_path::iter_ancestors,
    scheduler::{
        limits::{CapacityBasis, QueueMaximum, QuotaRequest, Requester, exceeds_user_limit},
        state::{Cluster, ClusterIndex, ClusterMask, SchedulingState},
    },
};

/// The jobs that precede the pending job `job_id`, and need `cluster` or a limited queue that it is in.
pub fn list_bypassed_jobs(
    pending: &PendingJobs,
    state: &SchedulingState,
    job_id: JobId,
    cluster: ClusterIndex,
) -> Vec<JobId> {
    let job = &pending.jobs[&job_id];
    let owner = &pending.subqueues[job.subqueue_id].owner;
    let user = UserState::new(state, &pending.tree[owner.leaf], &owner.user);
    let mut visitor = EarlierJobs {
        leaf: owner.leaf,
        key: user.build_sort_key(job.get_sort_key(job_id)),
        remaining_count: 0,
        job_ids: Vec::new(),
    };

    let request = pending.get_request(job_id);
    visitor.collect_in_partition(
        pending,
        state,
        &request,
        &request.requirements.partition,
        cluster,
    );

    // Partitions have no common order, so only age shows that a job of another one is bypassed.
    let own_count = visitor.job_ids.len();
    let cluster_state = &state.clusters[cluster];
    for (name, tree) in pending.tree.iter_partitions() {
        let may_share_nodes = tree.has_mixed_jobs
            || cluster_state.has_non_exclusive_partitions()
            || request
                .list_requests()
                .iter()
                .any(|part| part.partition == name);
        if may_share_nodes && name != request.requirements.partition {
            visitor.collect_in_partition(pending, state, &request, name, cluster);
        }
    }
    let other_ids = visitor.job_ids.split_off(own_count);
    visitor
        .job_ids
        .extend(other_ids.into_iter().filter(|other_id| {
            *other_id < job_id
                && shares_nodes(cluster_state, &request, &pending.get_request(*other_id))
        }));

    // The user's starving job competes with this job for the user limit.
    let starving_job = pending.find_first_starving_job(state, owner);
    let earlier_job = starving_job.filter(|earlier| *earlier < job.get_sort_key(job_id));
    visitor.job_ids.extend(earlier_job.map(JobSortKey::job_id));
    visitor.job_ids
}

/// The first jobs of the same user, queue and partition as `request` that sort before `sort_key`, have no timer,
/// and exceed the user limit.
pub fn list_jobs_over_user_limit(
    pending: &PendingJobs,
    state: &SchedulingState,
    request: &QuotaRequest,
    sort_key: JobSortKey,
) -> Vec<JobId> {
    let partition = &request.requirements.partition;
    let Some(leaf) = pending.tree.find_node(request.queue, partition) else {
        return Vec::new();
    };
    let subqueue_ids = pending.subqueues.iter_by_user(request.user, leaf);

    subqueue_ids
        .flat_map(|id| {
            let jobs = pending.subqueues[id].jobs.iter_keys();
            jobs.take(state.config.budgets.bypassed_jobs)
                .take_while(|job| *job < sort_key)
        })
        .map(JobSortKey::job_id)
        .filter(|job_id| pending.starvation.get_deadline(*job_id).is_none())
        .filter(|job_id| exceeds_user_limit(state, &pending.get_request(*job_id)))
        .collect()
}

fn shares_nodes(cluster: &Cluster, request: &QuotaRequest, other: &QuotaRequest) -> bool {
    let other_parts = other.list_requests();
    request.list_requests().iter().any(|part| {
        other_parts.iter().any(|other_part| {
            cluster.uses_nodes_of(part.partition, other_part.partition)
                || cluster.uses_nodes_of(other_part.partition, part.partition)
        })
    })
}

fn has_own_maximum(state: &SchedulingState, path: &str, partition: &str) -> bool {
    state.queues.find_queue(path).is_some_and(|queue| {
        let maximum = QueueMaximum::new(
            state,
            Requester::ANY,
            queue,
            partition,
            CapacityBasis::Total,
        );
        !maximum.is_partition_total()
    })
}

/// Collects the jobs before the one at `key` in `leaf`.
struct EarlierJobs {
    leaf: NodeId,
    key: LeafSortKey,
    remaining_count: usize,
    job_ids: Vec<JobId>,
}

impl EarlierJobs {
    /// Collects the jobs of one partition's tree that compete with `request` for each of its limits.
    fn collect_in_partition(
        &mut self,
        pending: &PendingJobs,
        state: &SchedulingState,
        request: &QuotaRequest,
        partition: &str,
        cluster: ClusterIndex,
    ) {
        for path in iter_ancestors(request.queue) {
            let Some(id) = pending.tree.find_node(path, partition) else {
                continue;
            };
            let mut search = Search {
                pending,
                state,
                clusters: state.clusters.active(),
                cluster_basis: CapacityBasis::Total,
                ignored_queue: Some(path),
            };

            let mut parts = request.requirements.iter_partition_requests();
            if (path == request.queue && state.clusters[cluster].has_queue_limits())
                || parts.any(|part| has_own_maximum(state, path, part.partition))
            {
                self.collect_jobs(&search, id);
            }
            if pending.tree[id].parent.is_none() {
                search.clusters = ClusterMask::from_index(cluster);
                search.ignored_queue = None;
                self.collect_jobs(&search, id);
            }
        }
    }

    fn collect_jobs(&mut self, search: &Search, start: NodeId) {
        self.remaining_count = search.state.config.budgets.bypassed_jobs;
        let _ = search.visit_node(start, self);
    }
}

impl JobVisitor for EarlierJobs {
    fn get_end_key(&self, leaf: NodeId) -> Option<LeafSortKey> {
        if self.remaining_count == 0 {
            return Some(LeafSortKey::from_priority(i32::MAX));
        }
        (leaf == self.leaf).then_some(self.key)
    }

    fn visit_job(&mut self, _: NodeId, key: LeafSortKey) {
        self.remaining_count -= 1;
        if !self.job_ids.contains(&key.job_id()) {
            self.job_ids.push(key.job_id());
        }
    }

    fn finish_leaf(&mut self, leaf: NodeId) -> ControlFlow<()> {
        if leaf == self.leaf || self.remaining_count == 0 {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        }
    }
}
