//! Connects the Kubernetes driver to the runtime.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use super::{
    cleanup, cluster::KubernetesCluster, dispatch, kubeconfig::load_config,
    manifest::ManifestBuilder, poll, reconcile, submitter,
};
use crate::{
    clusters::{
        runtime::{
            AssignedJob, Controller, Driver, DriverRegistration, DriverResult, RuntimeLimits,
            build_driver,
        },
        settings::{ClusterSettings, Kind},
    },
    job::LaunchKind,
    scheduler::{ClusterCapabilities, DispatchMode},
};

pub const REGISTRATION: DriverRegistration = DriverRegistration {
    kind: Kind::Kubernetes,
    capabilities: ClusterCapabilities {
        launch_kinds: &[LaunchKind::Container, LaunchKind::KubernetesSubmitter],
        dispatch_mode: DispatchMode::Push,
        tracks_submitted_apps: true,
        requires_hadoop_user: false,
        has_queue_limits: false,
        enforces_vcores: true,
        allows_preemption: true,
    },
    setting_keys: &[
        "kubeconfig",
        "namespaces",
        "pod_settings",
        "partition_labels",
        "largest_node",
        "largest_nodes",
        "start_timeout",
        "finished_job_ttl",
        "max_jobs_without_pods",
    ],
    create_driver,
};

fn create_driver(settings: &ClusterSettings) -> anyhow::Result<Arc<dyn Driver>> {
    settings.kubernetes.validate_values()?;
    let manifest_builder = Arc::new(ManifestBuilder::load(settings)?);
    load_config(settings.kubernetes.kubeconfig.as_deref())?;

    let cluster_settings = settings.clone();
    Ok(build_driver(settings, move |runtime| {
        KubernetesController {
            cluster: KubernetesCluster::new(runtime, &cluster_settings, manifest_builder.clone()),
            is_reachable: AtomicBool::new(false),
        }
    }))
}

struct KubernetesController {
    cluster: KubernetesCluster,
    is_reachable: AtomicBool,
}

impl Controller for KubernetesController {
    const LIMITS: RuntimeLimits = RuntimeLimits {
        // Concurrent dispatches share commits, so this exceeds the number of connections.
        max_concurrent_dispatches: 128,
        max_dispatch_backoff: Duration::from_secs(10),
        max_poll_backoff: Duration::from_secs(5),
        max_slow_poll_delay: Duration::ZERO,
    };

    type PollState = ();

    async fn poll_cluster(&self, _state: &mut ()) -> DriverResult<()> {
        let mut result = self.cluster.client.check_reachable().await;
        self.is_reachable.store(result.is_ok(), Ordering::Relaxed);

        if result.is_ok() {
            result = poll::poll_cluster(&self.cluster).await;
        }
        result.inspect_err(|_| self.cluster.reset_timers())
    }

    fn needs_reconcile(&self, AssignedJob { job, assignment }: AssignedJob<'_>) -> bool {
        // A submitter's job is dispatched through its lease.
        if job.requirements.launch().is_submitter() {
            return assignment.dispatched;
        }
        assignment.dispatched
            || (job.is_undispatched() && self.cluster.backlog.admits_job(job.id()))
    }

    async fn reconcile_job(&self, assigned: AssignedJob<'_>) -> DriverResult<()> {
        if assigned.job.requirements.launch().is_submitter() {
            submitter::reconcile_submitter_job(&self.cluster, assigned).await
        } else if assigned.assignment.dispatched {
            reconcile::reconcile_dispatched_job(&self.cluster, assigned).await
        } else {
            dispatch::dispatch_job(&self.cluster, assigned).await
        }
    }

    fn is_reachable(&self) -> bool {
        self.is_reachable.load(Ordering::Relaxed)
    }

    async fn run_background_task(&self) {
        let cluster = &self.cluster;
        let poll_interval = cluster.runtime.poll_interval;

        let on_finished_job = |job_id| reconcile::enqueue_finished_job(cluster, job_id);
        tokio::join!(
            cluster.inventory.run_watches(),
            cluster.job_cache.run_watches(&on_finished_job),
            cluster
                .create_failures
                .run_list_loop(&cluster.client, poll_interval),
            cleanup::run_cleanup_loop(cluster),
            submitter::run_orphan_loop(cluster),
        );
    }
}
