//! `schedgate clusters drain`: cordons a cluster, and waits until it has no unfinished job.

use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

use super::{client::Client, input, output};
use crate::pb::{self, ClusterState};

const POLL_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Args {
    id: String,
    /// Shown with the cluster
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// Fail if the cluster still has jobs after this long. It remains cordoned [default: no limit]
    #[arg(long, value_name = "TIME", value_parser = input::parse_duration)]
    max_wait: Option<Duration>,
}

/// Returns the cluster once it is empty. The cordon makes the gateway reroute the jobs that it has not dispatched.
pub async fn drain_cluster(client: &Client, args: Args) -> anyhow::Result<pb::Cluster> {
    let start_time = Instant::now();
    let max_wait = args.max_wait.unwrap_or(Duration::MAX);
    let id = args.id;

    let cordon_request = pb::CordonClusterRequest {
        id: id.clone(),
        reason: args.reason.unwrap_or_default(),
    };
    let response = client.call(&cordon_request).await?;
    let mut cluster = response.cluster.context("the response has no cluster")?;
    if cluster.jobs > 0 {
        let job_count = output::format_count(cluster.jobs, "job");
        output::print_note(&format!(
            "cluster {id} is cordoned; waiting for {job_count} to finish"
        ));
    }

    let initial_job_count = cluster.jobs as u64;
    let bar = output::create_progress_bar(initial_job_count);
    let get_request = pb::GetClusterRequest { id: id.clone() };
    while cluster.jobs > 0 {
        let remaining_time = max_wait.saturating_sub(start_time.elapsed());
        ensure!(
            !remaining_time.is_zero(),
            "cluster {id} still has {} after --max-wait, and remains cordoned: see `schedgate jobs --state unfinished --cluster {id}`",
            output::format_count(cluster.jobs, "job")
        );
        tokio::time::sleep(POLL_INTERVAL).await;

        let response = client.call_with_retry(&get_request, remaining_time).await?;
        cluster = response.cluster.context("the response has no cluster")?;
        ensure!(
            cluster.state() == ClusterState::Cordoned,
            "cluster {id} was uncordoned during the drain"
        );
        bar.set_position(initial_job_count.saturating_sub(cluster.jobs as u64));
    }
    Ok(cluster)
}
