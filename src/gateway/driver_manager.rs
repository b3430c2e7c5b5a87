//! Runs the cluster drivers while this replica is the leader, and publishes committed jobs to them.

use std::{collections::BTreeMap, panic::AssertUnwindSafe, sync::Arc, time::Duration};

use foldhash::{HashMap, HashSet};
use futures_util::FutureExt;
use tokio::task::JoinSet;

use super::{
    driver_context::{ClusterContext, ClusterJobCache},
    handle::Gateway,
};
use crate::{
    clusters::{self, Driver},
    job::{Job, JobId, LaunchKind},
    scheduler::{Changes, Scheduler},
};

const RESTART_DELAY: Duration = Duration::from_secs(1);

/// Dropping it stops every driver.
#[derive(Default)]
pub struct DriverManager {
    /// By cluster id.
    clusters: BTreeMap<String, ManagedCluster>,
    /// The cache that contains each active job.
    cache_by_job: HashMap<JobId, Arc<ClusterJobCache>>,
    unresolved_job_ids: HashSet<JobId>,
    driver_tasks: JoinSet<()>,
}

struct ManagedCluster {
    cache: Arc<ClusterJobCache>,
    /// From the capabilities of the cluster's kind.
    launch_kinds: &'static [LaunchKind],
}

impl DriverManager {
    /// Starts the driver of each configured cluster that has one, with the jobs of `scheduler`.
    pub fn start(gateway: &Arc<Gateway>, scheduler: &Scheduler) -> Self {
        let capabilities = clusters::list_capabilities();
        let mut manager = Self::default();
        let mut driver_futures = Vec::new();

        for (settings, driver) in &gateway.config.clusters {
            let kind = settings.kind.into();
            let (Some(driver), Some(capabilities)) = (driver, capabilities.get(&kind)) else {
                continue;
            };

            let cache = Arc::new(ClusterJobCache::default());
            let context =
                ClusterContext::new(gateway.clone(), settings.id.clone(), kind, cache.clone());
            driver_futures.push(supervise_driver(driver.clone(), Arc::new(context)));

            let launch_kinds = capabilities.launch_kinds;
            manager.clusters.insert(
                settings.id.clone(),
                ManagedCluster {
                    cache,
                    launch_kinds,
                },
            );
        }

        // The caches are populated first, so that no driver reads an incomplete list of jobs.
        if !manager.clusters.is_empty() {
            for job in scheduler.iter_driver_jobs() {
                manager.publish_job(&job);
            }
        }
        manager.driver_tasks.extend(driver_futures);
        manager
    }

    /// Publishes the jobs of a commit. Call it before the commit's callers receive their responses.
    pub fn apply_changes(&mut self, changes: &Changes) {
        if self.clusters.is_empty() {
            return;
        }

        for change in changes.jobs.values() {
            self.publish_job(&change.job);
        }
    }

    fn publish_job(&mut self, job: &Arc<Job>) {
        self.update_active_jobs(job);
        self.update_unresolved_jobs(job);
    }

    /// Stores `job` in the cache of the cluster on which it uses quota, and in no other.
    fn update_active_jobs(&mut self, job: &Arc<Job>) {
        let job_id = job.id();
        let cache = match self.clusters.get(job.cluster()) {
            Some(cluster) if job.uses_quota() => &cluster.cache,
            _ => {
                if let Some(previous_cache) = self.cache_by_job.remove(&job_id) {
                    previous_cache.remove_active_job(job_id);
                }
                return;
            }
        };

        if let Some(previous_cache) = self.cache_by_job.insert(job_id, cache.clone())
            && !Arc::ptr_eq(&previous_cache, cache)
        {
            previous_cache.remove_active_job(job_id);
        }
        cache.insert_active_job(job.clone());
    }

    /// While the resources of `job` are unresolved, stores it in the cache of each cluster that
    /// accepts its launch.
    fn update_unresolved_jobs(&mut self, job: &Arc<Job>) {
        let job_id = job.id();

        if job.is_unfinished() && job.requirements.total_request.is_zero() {
            self.unresolved_job_ids.insert(job_id);
            for cluster in self.clusters.values() {
                if cluster.launch_kinds.contains(&job.requirements.launch()) {
                    cluster.cache.insert_unresolved_job(job.clone());
                }
            }
        } else if self.unresolved_job_ids.remove(&job_id) {
            for cluster in self.clusters.values() {
                cluster.cache.remove_unresolved_job(job_id);
            }
        }
    }
}

/// Runs `driver`, and restarts it after a panic.
async fn supervise_driver(driver: Arc<dyn Driver>, context: Arc<ClusterContext>) {
    loop {
        AssertUnwindSafe(driver.run(context.clone()))
            .catch_unwind()
            .await
            .ok();
        tracing::error!(
            cluster = context.cluster_id(),
            "the cluster's driver stopped, and will be restarted"
        );
        tokio::time::sleep(RESTART_DELAY).await;
    }
}
