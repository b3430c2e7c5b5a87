//! A temporary queue with a dedicated cluster, in which a job is assigned immediately even if the deployment is full.
//!
//! The queue is in observe mode and allows one active job, so its other jobs have shadow results.

use std::collections::BTreeMap;

use schedgate::pb;

use crate::{
    deployment::Deployment,
    h2_client::H2Client,
    operations::{report_cluster, update_queues},
};

pub const DEDICATED_QUEUE: &str = "root.dedicated";
pub const DEDICATED_CLUSTER: &str = "dedicated";

const CAPACITY_IN_JOBS: i64 = 1000;

/// Creates the queue and its policy, but not its cluster.
pub async fn create_dedicated_queue(deployment: &Deployment) {
    let client = deployment.get_client();
    let request = pb::UpdateQueuesRequest {
        properties: build_properties(deployment),
        ..Default::default()
    };
    update_queues(client, request).await;

    let weights = pb::PolicyWeights {
        router: [(DEDICATED_CLUSTER.into(), 1.0)].into(),
        ..Default::default()
    };
    let policy = pb::Policy {
        queue: DEDICATED_QUEUE.into(),
        r#type: "weighted-home".into(),
        weights: Some(weights),
        ..Default::default()
    };
    let request = pb::SetPolicyRequest {
        policy: Some(policy),
        ..Default::default()
    };
    client.send_rpc("PolicyService/SetPolicy", &request).await;
}

/// Removes the queue and its policy, but not its cluster.
pub async fn remove_dedicated_queue(deployment: &Deployment) {
    let client = deployment.get_client();
    let request = pb::DeletePolicyRequest {
        queue: DEDICATED_QUEUE.into(),
        ..Default::default()
    };
    client
        .send_rpc("PolicyService/DeletePolicy", &request)
        .await;

    // Only a stopped queue may be removed.
    let state_key = format!("{DEDICATED_QUEUE}.state");
    let request = pb::UpdateQueuesRequest {
        properties: [(state_key.clone(), "STOPPED".into())].into(),
        ..Default::default()
    };
    update_queues(client, request).await;

    let request = pb::UpdateQueuesRequest {
        remove_properties: build_properties(deployment)
            .into_keys()
            .chain([state_key])
            .collect(),
        ..Default::default()
    };
    update_queues(client, request).await;
}

pub async fn register_dedicated_cluster(client: &H2Client) {
    let capacity = pb::Resources {
        memory_mb: CAPACITY_IN_JOBS * 1024,
        vcores: CAPACITY_IN_JOBS as f64,
        ..Default::default()
    };
    let partition = pb::ClusterPartition {
        capacity: Some(capacity),
        ..Default::default()
    };
    let cluster = pb::Cluster {
        id: DEDICATED_CLUSTER.into(),
        partitions: vec![partition],
        ..Default::default()
    };
    report_cluster(client, cluster).await;
}

fn build_properties(deployment: &Deployment) -> BTreeMap<String, String> {
    let mut child_names: Vec<_> = (0..deployment.workload.parent_count)
        .map(|index| format!("p{index}"))
        .collect();
    child_names.push(DEDICATED_QUEUE.trim_start_matches("root.").into());

    BTreeMap::from([
        ("root.queues".into(), child_names.join(",")),
        (format!("{DEDICATED_QUEUE}.capacity"), "0".into()),
        (
            format!("{DEDICATED_QUEUE}.maximum-applications"),
            CAPACITY_IN_JOBS.to_string(),
        ),
        (format!("{DEDICATED_QUEUE}.max-parallel-apps"), "1".into()),
        (
            format!("schedgate.{DEDICATED_QUEUE}.mode"),
            "observe".into(),
        ),
    ])
}
