//! Cluster registration, heartbeat timeouts, cordons and removal.

use schedgate::pb::{self, ClusterState, JobState};
use tonic::{Code, Status};

use super::support::{
    TWO_QUEUES, assert_code, assert_error, build_cluster_settings, get_job_state, get_memory_mb,
    get_queue, lease_jobs, submit_task,
};
use crate::harness::{
    GatewayDirectory, TestGateway,
    calls::{self, get_cluster},
    wait_until,
};

/// Reports a capacity of `memory_mb`, and one vcore for each GiB.
async fn report_cluster(
    gateway: &TestGateway,
    cluster_id: &str,
    memory_mb: i64,
) -> Result<pb::Cluster, Status> {
    let capacity = pb::Resources {
        memory_mb,
        vcores: memory_mb as f64 / 1024.0,
        ..Default::default()
    };
    let partition = pb::ClusterPartition {
        capacity: Some(capacity),
        ..Default::default()
    };
    let cluster = pb::Cluster {
        id: cluster_id.into(),
        partitions: vec![partition],
        labels: [("zone".into(), cluster_id.into())].into(),
        ..Default::default()
    };

    let request = pb::ReportClusterRequest {
        cluster: Some(cluster),
    };
    let response = gateway.cluster_client().report_cluster(request).await?;
    Ok(response.into_inner().cluster.unwrap())
}

async fn remove_cluster(gateway: &TestGateway, cluster_id: &str) -> Result<(), Status> {
    let request = pb::RemoveClusterRequest {
        id: cluster_id.into(),
    };
    gateway.cluster_client().remove_cluster(request).await?;
    Ok(())
}

async fn list_clusters(
    gateway: &TestGateway,
    request: pb::ListClustersRequest,
) -> Vec<pb::Cluster> {
    let response = gateway.cluster_client().list_clusters(request).await;
    response.unwrap().into_inner().clusters
}

#[tokio::test]
async fn reports_update_queue_capacity_unless_cluster_capacity_is_configured() {
    let directory = GatewayDirectory::new(&build_cluster_settings("fixed", 2));
    let mut gateway = directory.with_queues(&TWO_QUEUES).start().await;

    for (cluster_id, reported_mb, expected_guarantee_mb) in [
        ("east", 4096, 3072),
        ("fixed", 1 << 20, 3072),
        ("east", 8192, 5120),
        ("east", 0, 1024),
        ("east", 8192, 5120),
    ] {
        report_cluster(&gateway, cluster_id, reported_mb)
            .await
            .unwrap();

        let queue = get_queue(&gateway, "etl").await;
        let guarantee_mb = get_memory_mb(&queue.partitions[0].effective_min);
        assert_eq!(
            guarantee_mb, expected_guarantee_mb,
            "{cluster_id} reports {reported_mb}"
        );
    }

    let cluster_before_restart = get_cluster(&gateway, "east").await;
    let queue_before_restart = get_queue(&gateway, "etl").await;
    gateway.restart().await;
    assert_eq!(get_cluster(&gateway, "east").await, cluster_before_restart);
    assert_eq!(get_queue(&gateway, "etl").await, queue_before_restart);

    for (cluster_id, memory_mb) in [("", 1), ("east", -1), ("a\nb", 1), ("east", i64::MAX)] {
        let result = report_cluster(&gateway, cluster_id, memory_mb).await;
        assert_code(result, Code::InvalidArgument);
    }
}

#[tokio::test]
async fn heartbeat_timeout_requeues_only_jobs_that_are_not_leased() {
    let mut gateway = TestGateway::start("").await;
    report_cluster(&gateway, "east", 4096).await.unwrap();
    let leased_job_id = submit_task(&gateway, "alice").await.id;
    lease_jobs(&gateway, "east", "one").await;
    let unleased_job_id = submit_task(&gateway, "alice").await.id;

    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command.env("SCHEDGATE_HEARTBEAT_INTERVAL", "10ms");
    gateway.restart_as(command).await;
    calls::wait_for_cluster_state(&gateway, "east", ClusterState::Unreachable).await;

    assert_eq!(
        get_job_state(&gateway, &leased_job_id).await,
        JobState::Submitted
    );
    let requeued_job = gateway.get_job(&unleased_job_id).await;
    assert_eq!(requeued_job.state(), JobState::Queued);
    let message = requeued_job.message;
    assert!(
        message.contains("east: the cluster is unreachable"),
        "{message}"
    );

    gateway.restart().await;
    report_cluster(&gateway, "east", 4096).await.unwrap();
    assert_eq!(
        get_job_state(&gateway, &unleased_job_id).await,
        JobState::Assigned
    );
}

#[tokio::test]
async fn cordon_persists_across_restart_and_only_idle_cluster_can_be_removed() {
    let mut gateway = TestGateway::start("").await;
    report_cluster(&gateway, "east", 4096).await.unwrap();
    calls::cordon_cluster(&gateway, "east", "upgrade").await;

    gateway.restart().await;
    let cluster = report_cluster(&gateway, "east", 4096).await.unwrap();
    assert_eq!(cluster.message, "upgrade");
    let job = submit_task(&gateway, "alice").await;
    assert_eq!(job.state(), JobState::Queued);

    calls::uncordon_cluster(&gateway, "east").await;
    let result = remove_cluster(&gateway, "east").await;
    assert_error(result, Code::FailedPrecondition, "CLUSTER_HAS_JOBS");

    gateway.cancel_job(&job.id).await;
    remove_cluster(&gateway, "east").await.unwrap();
    gateway.restart().await;
    assert_eq!(list_clusters(&gateway, Default::default()).await, []);
}

#[tokio::test]
async fn removing_configured_cluster_clears_heartbeat_timeout_of_its_former_agent() {
    let cluster_settings = build_cluster_settings("east", 2);
    let settings = format!("heartbeat_interval = '10ms'\n{cluster_settings}");
    let mut gateway = TestGateway::start(&settings).await;
    report_cluster(&gateway, "east", 4096).await.unwrap();
    let poll = async || {
        let cluster = get_cluster(&gateway, "east").await;
        cluster
            .message
            .contains("clusters remove east")
            .then_some(())
    };
    wait_until("the heartbeat timeout", poll).await;
    let job = submit_task(&gateway, "alice").await;
    assert_eq!(job.state(), JobState::Queued);

    remove_cluster(&gateway, "east").await.unwrap();

    assert_eq!(get_job_state(&gateway, &job.id).await, JobState::Assigned);
    gateway.restart().await;
    assert_eq!(
        get_cluster(&gateway, "east").await.state(),
        ClusterState::Active
    );
}

#[tokio::test]
async fn list_clusters_omits_queues_on_request() {
    let gateway = TestGateway::start("").await;
    let cluster = pb::Cluster {
        id: "east".into(),
        queues: vec!["root.default".into()],
        ..Default::default()
    };
    let request = pb::ReportClusterRequest {
        cluster: Some(cluster),
    };
    gateway
        .cluster_client()
        .report_cluster(request)
        .await
        .unwrap();

    for (without_queues, expected_queue_count) in [(false, 1), (true, 0)] {
        let request = pb::ListClustersRequest {
            without_queues,
            ..Default::default()
        };
        let clusters = list_clusters(&gateway, request).await;

        assert_eq!(clusters[0].id, "east");
        assert_eq!(clusters[0].queues.len(), expected_queue_count);
    }
}
