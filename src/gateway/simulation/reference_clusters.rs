//! Whether a cluster would start a job, computed from its report and the model's allocations.

use super::{
    environment::{PARTITIONS, get_cluster_kind},
    model::{Allocation, Model, ModelJob, is_in_subtree, sum_usage},
    reference_limits::iter_ancestors,
    reference_usage::ReferenceUsage,
};
use crate::{
    pb::ClusterKind,
    resources::{GPU, Resources},
    scheduler::ClusterReport,
};

/// One cluster's unused capacity.
pub struct ReferenceCluster<'a> {
    pub id: &'a str,
    report: &'a ClusterReport,
    counts_vcores: bool,
    /// One for each of `PARTITIONS`.
    capacity: [Resources; 2],
    available: [Resources; 2],
}

impl<'a> ReferenceCluster<'a> {
    pub fn new(model: &'a Model, id: &'a str, usage: &ReferenceUsage) -> Self {
        let report = &model.environment.clusters[id];
        let calculator = model.environment.get_current_config().calculator();
        let get_capacity = |name: &str| report.capacity.get(name).cloned().unwrap_or_default();

        Self {
            id,
            report,
            counts_vcores: get_cluster_kind(id) == ClusterKind::Lease
                || report.counts_vcores.unwrap_or(calculator.counts_vcores()),
            capacity: PARTITIONS.map(get_capacity),
            available: PARTITIONS
                .map(|name| &get_capacity(name) - &usage.get_cluster_usage(id, name)),
        }
    }

    /// An inexpensive check that excludes most jobs on a full cluster.
    pub fn may_have_capacity(&self, job: &ModelJob) -> bool {
        let available_mb = self.available.iter().map(|free| free.memory_mb.max(0));
        job.total_request.memory_mb <= available_mb.sum()
            || self.report.queue_limits.contains_key(&job.queue)
    }

    pub fn fits_available_capacity(&self, job: &ModelJob) -> bool {
        self.fits_in(job, &self.available)
    }

    pub fn fits_total_capacity(&self, job: &ModelJob) -> bool {
        self.fits_in(job, &self.capacity)
    }

    pub fn has_partitions(&self, job: &ModelJob) -> bool {
        job.iter_requests()
            .all(|request| self.report.capacity.contains_key(request.partition))
    }

    /// Whether, with the job, its queue's usage is within the guarantee that this cluster has for it.
    pub fn is_guaranteed(&self, job: &ModelJob, usage: &ReferenceUsage) -> bool {
        let is_within_guarantee = job.iter_requests().all(|request| {
            let limits = self.report.queue_limits.get(&job.queue);
            let Some(limits) = limits.and_then(|limits| limits.partitions.get(request.partition))
            else {
                return false;
            };
            let used = sum_usage(&usage.allocations, request.partition, |allocation| {
                allocation.cluster == self.id && allocation.queue == job.queue
            });
            self.is_within_queue_limit(&(&used + request.total_request), &limits.guarantee)
        });
        is_within_guarantee && self.fits_total_capacity(job)
    }

    /// Whether the job passes `max-parallel-apps` and the ApplicationMaster limits of this cluster.
    pub fn passes_queue_limits(&self, job: &ModelJob, usage: &ReferenceUsage) -> bool {
        let is_below_max_jobs = |path: &str| {
            let limits = self.report.queue_limits.get(path);
            let max_jobs = limits.and_then(|limits| limits.max_parallel_apps);
            let applications = usage.allocations.iter().filter(|allocation| {
                allocation.is_active_job
                    && allocation.cluster == self.id
                    && is_in_subtree(allocation.queue, path)
            });
            max_jobs.is_none_or(|max_jobs| (applications.count() as i64) < max_jobs)
        };
        iter_ancestors(&job.queue).all(is_below_max_jobs) && self.passes_master_limits(job, usage)
    }

    fn passes_master_limits(&self, job: &ModelJob, usage: &ReferenceUsage) -> bool {
        let master = &job.record.requirements.master_container;
        let partition = job.record.requirements.get_first_stage_partition();
        let limits = self.report.queue_limits.get(&job.queue);
        let Some(limits) = limits.and_then(|limits| limits.partitions.get(partition)) else {
            return true;
        };

        let sum_masters = |allocations: &[Allocation], user: Option<&str>| -> Resources {
            let in_queue = allocations.iter().filter(|allocation| {
                allocation.cluster == self.id
                    && allocation.queue == job.queue
                    && allocation.partition == partition
                    && user.is_none_or(|user| allocation.user == user)
            });
            in_queue.map(|allocation| &allocation.master).sum()
        };
        let queue_masters = sum_masters(&usage.allocations, None);
        let user_masters = sum_masters(&usage.allocations, Some(&job.record.user));
        let with_reservation = master + &sum_masters(&usage.reservations, None);
        let passes = |amounts: &Resources, limit: &Option<Resources>| {
            let limit = limit.as_ref();
            limit.is_none_or(|limit| self.is_within_queue_limit(amounts, limit))
        };

        master.is_zero()
            || queue_masters.is_zero()
            || (passes(&(&queue_masters + &with_reservation), &limits.master_limit)
                && passes(&with_reservation, &limits.user_master_limit)
                && passes(&(&user_masters + master), &limits.user_master_limit))
    }

    /// Unlabelled work may also use the nodes of a non-exclusive label.
    fn fits_in(&self, job: &ModelJob, [unlabelled, labelled]: &[Resources; 2]) -> bool {
        let [unlabelled_request, labelled_request] = PARTITIONS.map(|name| job.get_request(name));
        if !self.is_within_capacity(&labelled_request, labelled) {
            return false;
        }
        if self.report.non_exclusive_partitions.is_empty() {
            self.is_within_capacity(&unlabelled_request, unlabelled)
        } else {
            self.is_within_capacity(&job.total_request, &(unlabelled + labelled))
        }
    }

    fn is_within_capacity(&self, request: &Resources, available: &Resources) -> bool {
        let gpu_count = request.get_custom(GPU);
        request.is_zero()
            || (request.memory_mb <= available.memory_mb
                && (!self.counts_vcores || request.millicores <= available.millicores)
                && (gpu_count == 0 || gpu_count <= available.get_custom(GPU)))
    }

    fn is_within_queue_limit(&self, amounts: &Resources, limit: &Resources) -> bool {
        amounts.memory_mb <= limit.memory_mb
            && (self.report.counts_vcores != Some(true) || amounts.millicores <= limit.millicores)
    }
}
