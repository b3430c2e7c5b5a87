//! Registers the cluster, sends its heartbeats, and reports that the agent is draining.

use std::time::Duration;

use anyhow::Context;
use tokio_util::sync::CancellationToken;

use super::retry::retry_until_success;
use crate::{
    cli::{client::Client, output},
    pb,
};

/// Short enough for a gateway whose `heartbeat_interval` is one second. An unchanged report is not stored.
const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(2);

pub struct Heartbeat {
    client: Client,
    cluster: pb::Cluster,
}

impl Heartbeat {
    pub fn new(client: Client, cluster: pb::Cluster) -> Self {
        Self { client, cluster }
    }

    /// Waits for a gateway with no timeout, and returns the stored cluster. Fails if the gateway rejects the
    /// report.
    pub async fn report_cluster(&self) -> anyhow::Result<pb::Cluster> {
        let request = pb::ReportClusterRequest {
            cluster: Some(self.cluster.clone()),
        };
        let response = self.client.call_with_retry(&request, Duration::MAX).await?;
        response
            .cluster
            .context("the ReportCluster response has no cluster")
    }

    pub async fn send_until_draining(&self, drain_token: &CancellationToken) {
        let send_heartbeats = async {
            loop {
                tokio::time::sleep(HEARTBEAT_INTERVAL).await;
                retry_until_success("send a heartbeat", async || self.report_cluster().await).await;
            }
        };
        drain_token.run_until_cancelled(send_heartbeats).await;

        // One attempt suffices: without heartbeats the cluster is marked unreachable regardless.
        let request = pb::ReportClusterRequest {
            cluster: Some(pb::Cluster {
                draining: true,
                ..self.cluster.clone()
            }),
        };
        if let Err(error) = self.client.call_with_retry(&request, Duration::ZERO).await {
            output::print_warning(&format!("cannot announce the drain: {error:#}"));
        }
    }
}
