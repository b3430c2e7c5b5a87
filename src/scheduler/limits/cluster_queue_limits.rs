//! The guarantees and limits of a cluster's own queues, as Hadoop's Capacity Scheduler applies them
//! in `activateApplications` and `CSMaxRunningAppsEnforcer`.
//!
//! Every check is monotone: if a request passes, so does every componentwise smaller one.

use std::collections::BTreeSet;

use super::check_result::{JobCountLimit, LimitCheck, LimitKind};
use crate::{
    job::JobRequirements,
    queue_path::iter_ancestors,
    resources::{Calculator, Resources},
    scheduler::{cluster_report::ExternalUsage, state::Cluster},
};

/// A job's ApplicationMaster. A `size` of zero passes the checks of the ApplicationMaster share.
#[derive(Clone, Copy)]
pub struct MasterRequest<'a> {
    pub partition: &'a str,
    pub size: &'a Resources,
}

impl<'a> MasterRequest<'a> {
    pub fn from_requirements(requirements: &'a JobRequirements) -> Self {
        Self {
            partition: requirements.get_first_stage_partition(),
            size: &requirements.master_container,
        }
    }
}

/// Whether `leaf` would remain within its guarantee on `cluster` with `request` added.
pub fn is_within_guarantee(
    cluster: &Cluster,
    leaf: &str,
    partition: &str,
    request: &Resources,
) -> bool {
    let Some(limits) = cluster.find_partition_limits(leaf, partition) else {
        return false;
    };
    let used = cluster.queue_usage().get_queue(leaf).get_total(partition);
    get_calculator(cluster).fits_in(&(used + request), &limits.guarantee)
}

/// Returns the limit of the queue at `path` for which `cluster` would not start one more
/// application. The limits of that queue's ancestors are not checked.
pub fn check_cluster_queue<'a>(
    cluster: &'a Cluster,
    path: &'a str,
    master: MasterRequest,
) -> Option<LimitCheck<&'a str>> {
    check_parallel_apps(cluster, path).or_else(|| check_queue_masters(cluster, path, master))
}

/// Returns the limit for which `cluster` would not start one more application of `user` in `leaf`.
/// A user who has no ApplicationMaster there passes: [`check_cluster_queue`] covers that case.
pub fn check_cluster_user<'a>(
    cluster: &'a Cluster,
    leaf: &str,
    user: &'a str,
    master: MasterRequest,
) -> Option<LimitCheck<&'a str>> {
    let limits = cluster.find_partition_limits(leaf, master.partition)?;
    let usage = cluster.queue_usage().get_user(leaf, user);
    let used = usage.get_masters(master.partition);
    if used.is_zero() {
        return None;
    }

    let kind = LimitKind::ClusterUserMasters;
    let limit = limits.user_master_limit.as_ref()?;
    check_master_limit(cluster, kind, user, limit, used, master.size)
}

/// The paths of the queues for which a check of this module can have a different result on `new`
/// than on `old`, with the same jobs. `None` is a cluster that does not exist.
pub fn list_changed_queues(old: Option<&Cluster>, new: Option<&Cluster>) -> Vec<String> {
    let has_same_calculator = old.map(get_calculator) == new.map(get_calculator);
    let mut paths = BTreeSet::new();

    for (cluster, other) in [(old, new), (new, old)] {
        let Some(cluster) = cluster.filter(|cluster| cluster.has_queue_limits()) else {
            continue;
        };
        for (path, limits) in cluster.iter_queue_limits() {
            let other_limits = other.and_then(|other| other.find_queue_limits(path));
            if !has_same_calculator || other_limits != Some(limits) {
                paths.insert(path);
            }
        }

        let other_usage: foldhash::HashSet<&ExternalUsage> = other
            .into_iter()
            .flat_map(Cluster::get_external_usage)
            .collect();
        for usage in cluster.get_external_usage() {
            if !usage.queue.is_empty() && !other_usage.contains(usage) {
                paths.extend(iter_ancestors(&usage.queue));
            }
        }
    }
    paths.into_iter().map(str::to_owned).collect()
}

fn check_parallel_apps<'a>(cluster: &'a Cluster, path: &'a str) -> Option<LimitCheck<&'a str>> {
    let job_count = JobCountLimit {
        max_jobs: cluster.find_queue_limits(path)?.max_parallel_apps?,
        active_jobs: cluster.queue_usage().get_queue(path).application_count(),
    };
    let check = LimitCheck {
        cluster: Some(cluster.id()),
        ..LimitCheck::from_job_count(LimitKind::ClusterParallelJobs, path, job_count)
    };
    check.is_exceeded.then_some(check)
}

fn check_queue_masters<'a>(
    cluster: &'a Cluster,
    path: &'a str,
    master: MasterRequest,
) -> Option<LimitCheck<&'a str>> {
    let limits = cluster.find_partition_limits(path, master.partition)?;
    let usage = cluster.queue_usage().get_queue(path);
    let used = usage.get_masters(master.partition);
    // Hadoop exempts the queue's first ApplicationMaster from both limits, but not a user's first.
    if used.is_zero() {
        return None;
    }

    let check_limit = |kind, limit: &Option<Resources>, used| {
        check_master_limit(cluster, kind, path, limit.as_ref()?, used, master.size)
    };
    let no_usage = Resources::ZERO;
    check_limit(LimitKind::ClusterQueueMasters, &limits.master_limit, used).or_else(|| {
        let kind = LimitKind::ClusterUserMasters;
        check_limit(kind, &limits.user_master_limit, &no_usage)
    })
}

/// Returns the check only if `limit` is exceeded.
fn check_master_limit<'a>(
    cluster: &'a Cluster,
    kind: LimitKind,
    subject: &'a str,
    limit: &Resources,
    used: &Resources,
    requested: &Resources,
) -> Option<LimitCheck<&'a str>> {
    let calculator = get_calculator(cluster);
    if requested.is_zero() || calculator.fits_in(&(used + requested), limit) {
        return None;
    }

    Some(LimitCheck {
        kind,
        subject,
        cluster: Some(cluster.id()),
        partition: None,
        is_exceeded: true,
        limit: limit.clone(),
        used: used.clone(),
        requested: requested.clone(),
        job_count: None,
        user_limit_rule: None,
        is_partition_total: false,
        counts_vcores: calculator.counts_vcores(),
    })
}

/// The cluster's own calculator, or Hadoop's default if that is unknown.
fn get_calculator(cluster: &Cluster) -> Calculator {
    let report = cluster.record().report.as_ref();
    match report.and_then(|report| report.counts_vcores) {
        Some(true) => Calculator::AllResources,
        Some(false) | None => Calculator::Memory,
    }
}

#[cfg(test)]
mod tests;
