//! The state that the polls and tasks of one run of the YARN driver share.

use std::sync::Arc;

use parking_lot::RwLock;
use tokio::sync::watch;

use super::{
    application::Application, application_id::ApplicationIdGenerator,
    client::ResourceManagerClient, connection::ActiveConnection, dispatch_probe::DispatchProbe,
    master::CommandLauncher, pool::ConnectionPool, queue_resolver::QueueResolver, release::Release,
    scheduler_profile::SchedulerProfile, sentinel::RetentionSentinel, visibility::Visibility,
};
use crate::clusters::{
    queue_mapping::QueueMapping,
    runtime::{AssignedJob, DriverError, DriverResult, RuntimeHandle},
};

pub struct YarnCluster {
    pub runtime: Arc<RuntimeHandle>,
    pub client: Arc<ResourceManagerClient>,
    pub pool: ConnectionPool,
    pub queue_mapping: Arc<QueueMapping>,
    pub command_launcher: CommandLauncher,
    /// A poll replaces it before it activates the pool.
    queue_resolver: RwLock<Arc<QueueResolver>>,
    pub dispatch_probe: DispatchProbe,
    pub id_generator: ApplicationIdGenerator,
    pub sentinel: RetentionSentinel,
    /// The applications and usage that were hidden from the last successful poll.
    pub visibility: watch::Sender<Option<Visibility>>,
}

impl YarnCluster {
    pub fn new(
        runtime: Arc<RuntimeHandle>,
        client: Arc<ResourceManagerClient>,
        queue_mapping: Arc<QueueMapping>,
        command_launcher: CommandLauncher,
    ) -> Self {
        let queue_resolver = QueueResolver::new(
            queue_mapping.clone(),
            Release::LATEST,
            SchedulerProfile::default(),
        );
        Self {
            runtime,
            pool: ConnectionPool::new(client.clone()),
            client,
            queue_mapping,
            command_launcher,
            queue_resolver: RwLock::new(Arc::new(queue_resolver)),
            dispatch_probe: DispatchProbe::default(),
            id_generator: ApplicationIdGenerator::new(),
            sentinel: RetentionSentinel::default(),
            visibility: watch::Sender::new(None),
        }
    }

    /// Makes tasks and forwarded calls fail immediately, until a poll succeeds.
    pub fn deactivate_connections(&self) {
        self.pool.deactivate();
        if let Some(rpc_client) = self.client.rpc() {
            rpc_client.deactivate();
        }
    }

    pub fn get_queue_resolver(&self) -> Arc<QueueResolver> {
        self.queue_resolver.read().clone()
    }

    pub fn replace_queue_resolver(&self, release: Release, profile: SchedulerProfile) {
        let resolver = QueueResolver::new(self.queue_mapping.clone(), release, profile);
        *self.queue_resolver.write() = Arc::new(resolver);
    }

    /// Requests that `app` be killed. If the cluster rejects that, the response is stored in the job.
    pub async fn kill_job_application(
        &self,
        connection: &mut ActiveConnection,
        app: &Application,
        assigned: AssignedJob<'_>,
        reason: &str,
    ) -> DriverResult<()> {
        let result = connection.kill_application(app, reason).await;
        if let Err(error) = &result
            && error.is_rejection()
        {
            self.runtime
                .update_job(error.to_message_update(assigned))
                .await?;
        }
        result
    }

    /// Stores `error` in a job that remains assigned after a failed submission. The update changes only
    /// its message and diagnostics, so at-most-once dispatch does not depend on it.
    pub async fn report_submission_retry(
        &self,
        assigned: AssignedJob<'_>,
        error: &DriverError,
    ) -> DriverResult<()> {
        let context = "the submission will be retried unless YARN has accepted it";
        let update = error
            .clone()
            .with_context(context)
            .to_message_update(assigned);
        self.runtime.update_job(update).await?;
        Ok(())
    }
}
