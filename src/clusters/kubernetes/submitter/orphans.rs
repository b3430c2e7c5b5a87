//! Handles the Spark pods of jobs that no longer use quota.
//!
//! A lost job that has pods is tracked again. A pod whose creation was delayed until after its job had failed or been
//! cancelled is deleted. A pod whose job is not in the store may be another gateway's, and is left unchanged.

use std::collections::HashSet;

use tokio::time::sleep;

use super::{observation::PodObservation, reconcile::delete_pods};
use crate::{
    clusters::{
        kubernetes::cluster::KubernetesCluster,
        runtime::{AssignedJob, DriverResult},
    },
    job::{JobId, LaunchKind, StatusChange},
    pb::JobState,
};

const POLLS_PER_SCAN: u32 = 5;

/// Finished driver pods remain indefinitely, so a job is read again only if it has a pod with a new key.
#[derive(PartialEq, Eq, Hash)]
struct PodKey {
    uid: String,
    is_live: bool,
}

/// Never returns.
pub async fn run_orphan_loop(cluster: &KubernetesCluster) {
    let mut checked_keys = HashSet::new();
    loop {
        sleep(cluster.runtime.poll_interval.saturating_mul(POLLS_PER_SCAN)).await;
        if cluster.inventory.check_synchronized().is_ok() {
            checked_keys = scan_jobs(cluster, &checked_keys).await;
        }
    }
}

/// Returns the keys of the pods that have been checked, now or earlier.
async fn scan_jobs(
    cluster: &KubernetesCluster,
    previous_keys: &HashSet<PodKey>,
) -> HashSet<PodKey> {
    let mut checked_keys = HashSet::new();
    for job_id in cluster.inventory.list_job_ids() {
        if cluster.runtime.context.find_active_job(job_id).is_some() {
            continue;
        }

        let keys = list_pod_keys(cluster, job_id);
        if keys.iter().any(|key| !previous_keys.contains(key))
            && let Err(error) = check_job(cluster, job_id).await
        {
            let cluster = &cluster.runtime.cluster_id;
            tracing::warn!(cluster, job = %job_id, %error, "cannot check the pods of an inactive job, and will retry");
            continue;
        }
        checked_keys.extend(keys);
    }
    checked_keys
}

fn list_pod_keys(cluster: &KubernetesCluster, job_id: JobId) -> Vec<PodKey> {
    let pods = cluster.inventory.list_job_pods(job_id);
    pods.iter()
        .filter(|pod| pod.spark_role.is_some())
        .map(|pod| PodKey {
            uid: pod.uid.clone(),
            is_live: pod.is_live(),
        })
        .collect()
}

async fn check_job(cluster: &KubernetesCluster, job_id: JobId) -> DriverResult<()> {
    let stored_job = cluster.runtime.context.find_stored_job(job_id).await?;
    let job = stored_job.filter(|job| {
        job.requirements.launch() == LaunchKind::KubernetesSubmitter
            && job.cluster() == cluster.runtime.cluster_id
    });
    let Some(assigned) = job.as_ref().and_then(AssignedJob::from_job) else {
        return Ok(());
    };

    let observation = PodObservation::from_watch(cluster, assigned);
    let active_pods: Vec<_> = observation.iter_active_pods().collect();
    let has_result = observation.has_driver_outcome() && !observation.has_live_pod();
    match assigned.job.state() {
        JobState::Lost if !active_pods.is_empty() || has_result => {
            let update = observation.build_status_update(StatusChange::Running);
            cluster.runtime.update_job(update).await?;
            Ok(())
        }
        JobState::Failed | JobState::Cancelled => delete_pods(&cluster.client, active_pods).await,
        _ => Ok(()),
    }
}
