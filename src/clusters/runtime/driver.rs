//! Combines a controller with the runtime's loops into a [`Driver`], which the gateway runs.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use tokio::sync::Notify;

use super::{
    context::DriverContext, controller_trait::Controller, dispatch_backoff::DispatchBackoff,
    event_loop::run_event_loop, forwarder::CallForwarder, handle::RuntimeHandle,
    poll_loop::run_poll_loop, work_queue::WorkQueue, workers::Workers,
};
use crate::{
    clusters::settings::{ClusterSettings, Kind},
    scheduler::ClusterCapabilities,
};

/// The driver of one configured cluster. Create it with `build_driver`.
#[async_trait]
pub trait Driver: Send + Sync {
    /// Runs until the future is dropped. Each call starts from the committed jobs in `context`.
    async fn run(&self, context: Arc<dyn DriverContext>);

    /// Returns `None` unless the driver can relay clients' calls to the cluster.
    fn get_forwarder(&self) -> Option<Arc<dyn CallForwarder>> {
        None
    }
}

/// The capabilities, settings keys and driver constructor of one kind of cluster.
pub struct DriverRegistration {
    pub kind: Kind,
    pub capabilities: ClusterCapabilities,
    /// The kind-specific keys of a `[[clusters]]` table that the driver supports.
    pub setting_keys: &'static [&'static str],
    /// Validates the settings and creates the driver, without contacting the cluster.
    pub create_driver: fn(&ClusterSettings) -> anyhow::Result<Arc<dyn Driver>>,
}

/// Returns a driver that calls `create_controller` at the start of each run.
pub fn build_driver<C: Controller>(
    settings: &ClusterSettings,
    create_controller: impl Fn(Arc<RuntimeHandle>) -> C + Send + Sync + 'static,
) -> Arc<dyn Driver> {
    Arc::new(ControllerDriver {
        cluster_id: settings.id.clone(),
        poll_interval: settings.poll_interval,
        create_controller: Box::new(create_controller),
    })
}

struct ControllerDriver<C> {
    cluster_id: String,
    poll_interval: Duration,
    create_controller: Box<dyn Fn(Arc<RuntimeHandle>) -> C + Send + Sync>,
}

#[async_trait]
impl<C: Controller> Driver for ControllerDriver<C> {
    async fn run(&self, context: Arc<dyn DriverContext>) {
        let (work_queue, receivers) = WorkQueue::new(self.poll_interval);
        let runtime = Arc::new(RuntimeHandle {
            cluster_id: self.cluster_id.clone(),
            poll_interval: self.poll_interval,
            context,
            work_queue,
            dispatch_backoff: DispatchBackoff::new(
                self.poll_interval,
                C::LIMITS.max_dispatch_backoff,
            ),
        });
        let controller = Arc::new((self.create_controller)(runtime.clone()));
        let workers = Workers::new(runtime.clone(), controller.clone());
        let poll_finished = Notify::new();

        tokio::join!(
            run_poll_loop(&runtime, &*controller, &poll_finished),
            run_event_loop(&runtime, &*controller, &poll_finished),
            workers.run_dispatch_loop(receivers.undispatched),
            workers.run_reconcile_loop(receivers.dispatched),
            controller.run_background_task(),
        );
    }
}
