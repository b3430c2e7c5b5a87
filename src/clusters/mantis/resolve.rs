//! Resolves the resources of pending jobs that specify no stages, from their job clusters.

use std::collections::HashMap;

use tokio::time::timeout;
use tracing::warn;

use super::client::MantisClient;
use crate::{
    clusters::runtime::{DriverResult, ErrorKind, RuntimeHandle},
    job::get_mantis_version,
};

/// The delay after a failure, as a multiple of `poll_interval`.
const RETRY_DELAY_FACTOR: u32 = 5;

pub async fn run_resolve_loop(runtime: &RuntimeHandle, client: &MantisClient) {
    loop {
        let delay = match resolve_pending_jobs(runtime, client).await {
            Ok(()) => runtime.poll_interval,
            Err(error) => {
                warn!(cluster = runtime.cluster_id, %error, "cannot read a job cluster");
                runtime.poll_interval.saturating_mul(RETRY_DELAY_FACTOR)
            }
        };

        // A new policy can make this cluster a candidate for a job without any change to the job.
        timeout(delay, runtime.context.wait_for_unresolved_job())
            .await
            .ok();
    }
}

/// Requests each job cluster once. Fails if any job remains unresolved.
async fn resolve_pending_jobs(runtime: &RuntimeHandle, client: &MantisClient) -> DriverResult<()> {
    let context = &runtime.context;
    let mut results_by_name = HashMap::new();
    let mut overall_result = Ok(());

    for job_id in context.list_unresolved_jobs() {
        let definition = context.get_definition(job_id).await?.definition;

        if !results_by_name.contains_key(&definition.name) {
            let result = client.get_job_cluster(&definition.name).await;
            if result
                .as_ref()
                .is_err_and(|error| error.kind() != ErrorKind::Rejected)
            {
                // Continue with the other job clusters only if the master itself is available.
                client.check_ready().await?;
            }
            results_by_name.insert(definition.name.clone(), result);
        }

        match &results_by_name[&definition.name] {
            Ok(job_cluster) => {
                let version = get_mantis_version(&definition);
                let scheduling_info = job_cluster.get_scheduling_info(version.as_deref());
                context
                    .resolve_job_resources(job_id, Ok(scheduling_info))
                    .await?;
            }
            Err(error) if error.kind() == ErrorKind::Rejected => {
                context.resolve_job_resources(job_id, Err(error)).await?;
            }
            Err(error) => overall_result = Err(error.clone()),
        }
    }
    overall_result
}
