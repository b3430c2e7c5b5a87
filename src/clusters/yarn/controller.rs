//! Connects the YARN driver to the runtime.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use super::{
    client::ResourceManagerClient, cluster::YarnCluster, dispatch, master::CommandLauncher, poll,
    reconcile, submitter,
};
use crate::{
    clusters::{
        queue_mapping::QueueMapping,
        runtime::{
            AssignedJob, CallForwarder, Controller, Driver, DriverContext, DriverRegistration,
            DriverResult, RuntimeLimits, build_driver,
        },
        settings::{ClusterSettings, Kind},
    },
    job::LaunchKind,
    scheduler::{ClusterCapabilities, DispatchMode},
};

pub const REGISTRATION: DriverRegistration = DriverRegistration {
    kind: Kind::Yarn,
    capabilities: ClusterCapabilities {
        launch_kinds: &[
            LaunchKind::Yarn,
            LaunchKind::Submitter,
            LaunchKind::YarnSubmitter,
            LaunchKind::HadoopRpc,
        ],
        dispatch_mode: DispatchMode::Push,
        tracks_submitted_apps: true,
        requires_hadoop_user: true,
        has_queue_limits: true,
        enforces_vcores: false,
        allows_preemption: false,
    },
    setting_keys: &[
        "urls",
        "ca_file",
        "proxy_user",
        "kerberos_principal",
        "basic_auth_file",
        "bearer_token_file",
        "master_binary",
        "rpc_addresses",
        "scheduler_addresses",
        "resource_manager_principal",
    ],
    create_driver,
};

fn create_driver(settings: &ClusterSettings) -> anyhow::Result<Arc<dyn Driver>> {
    let client = Arc::new(ResourceManagerClient::new(settings)?);
    let queue_mapping = Arc::new(QueueMapping::new(&settings.queue_names)?);
    let command_launcher = CommandLauncher::from_settings(&settings.yarn)?;

    let forwarder = client.rpc().map(|rpc| rpc.clone() as _);

    let runtime_driver = build_driver(settings, move |runtime| YarnController {
        cluster: YarnCluster::new(
            runtime,
            client.clone(),
            queue_mapping.clone(),
            command_launcher.clone(),
        ),
    });
    Ok(Arc::new(YarnDriver {
        runtime_driver,
        forwarder,
    }))
}

struct YarnDriver {
    runtime_driver: Arc<dyn Driver>,
    forwarder: Option<Arc<dyn CallForwarder>>,
}

#[async_trait]
impl Driver for YarnDriver {
    async fn run(&self, context: Arc<dyn DriverContext>) {
        self.runtime_driver.run(context).await;
    }

    fn get_forwarder(&self) -> Option<Arc<dyn CallForwarder>> {
        self.forwarder.clone()
    }
}

struct YarnController {
    cluster: YarnCluster,
}

impl Drop for YarnController {
    /// The RPC client outlives a run, and must not forward calls without polls.
    fn drop(&mut self) {
        self.cluster.deactivate_connections();
    }
}

impl Controller for YarnController {
    const LIMITS: RuntimeLimits = RuntimeLimits {
        // Concurrent dispatches share commits, so this exceeds the number of connections.
        max_concurrent_dispatches: 256,
        max_dispatch_backoff: Duration::from_secs(30),
        max_poll_backoff: Duration::from_secs(5),
        max_slow_poll_delay: Duration::from_secs(5),
    };

    type PollState = poll::PollState;

    async fn poll_cluster(&self, state: &mut Self::PollState) -> DriverResult<()> {
        match poll::read_cluster(&self.cluster, state).await {
            Ok(result) => poll::process_poll(&self.cluster, state, result).await,
            Err(error) => {
                self.cluster.deactivate_connections();
                state.record_poll_failure();
                Err(error)
            }
        }
    }

    fn needs_reconcile(&self, AssignedJob { job, assignment }: AssignedJob<'_>) -> bool {
        if assignment.dispatched {
            return true;
        }

        // A submitter's job is dispatched through its lease.
        job.requirements.launch().is_yarn_application()
            && !job.restore_hold
            && assignment.stop_request.is_none()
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
        self.cluster.pool.is_active()
    }
}
