//! Tests the connection, the pool and discovery against a minimal fake ResourceManager.

use std::sync::{
    Arc,
    atomic::{AtomicI64, Ordering},
};

use axum::{
    Json, Router,
    routing::{get, post},
};
use http::StatusCode;
use serde_json::{Value, json};
use tokio::net::{TcpListener, TcpSocket};

use super::{client::ResourceManagerClient, describe_cluster, pool::ConnectionPool};
use crate::{
    clusters::{ClusterSettings, runtime::ErrorKind},
    pb::QueueState,
    resources::Resources,
};

struct FakeResourceManager {
    url: String,
    cluster_timestamp: Arc<AtomicI64>,
}

async fn start_resource_manager(ha_state: &'static str) -> FakeResourceManager {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let manager = FakeResourceManager {
        url: format!("http://{}", listener.local_addr().unwrap()),
        cluster_timestamp: Arc::new(AtomicI64::new(1)),
    };

    let timestamp = manager.cluster_timestamp.clone();
    let get_info = async move || {
        let id = timestamp.load(Ordering::Relaxed);
        Json(json!({ "clusterInfo": { "id": id, "haState": ha_state } }))
    };
    let metrics = json!({ "clusterMetrics": { "totalMB": 8192, "totalVirtualCores": 64 } });
    let routes = Router::new()
        .route("/ws/v1/cluster/info", get(get_info))
        .route("/ws/v1/cluster/metrics", get(async move || Json(metrics)))
        .route(
            "/ws/v1/cluster/scheduler",
            get(async || Json(build_queue_tree())),
        )
        .route("/ws/v1/cluster/apps", post(async || StatusCode::ACCEPTED));
    tokio::spawn(axum::serve(listener, routes).into_future());
    manager
}

fn build_queue_tree() -> Value {
    let capacity = json!({ "capacity": 50, "absoluteCapacity": "50.0", "weight": -1 });
    let children = json!([
        { "queueName": "default", "state": "RUNNING", "maxApplications": 5000 },
        {
            "queueName": "old",
            "state": "STOPPED",
            "maxApplications": 5000,
            "userLimitFactor": 2,
            "capacities": { "queueCapacitiesByPartition": [capacity] },
        },
        { "queueName": "users", "state": "RUNNING", "autoCreationEligibility": "flexible" },
    ]);
    json!({ "scheduler": { "schedulerInfo": { "queueName": "root", "queues": { "queue": children } } } })
}

fn build_settings(urls: &[&str]) -> ClusterSettings {
    ClusterSettings {
        urls: urls.iter().map(|url| (*url).to_owned()).collect(),
        ..ClusterSettings::default()
    }
}

async fn create_active_pool(manager: &FakeResourceManager) -> ConnectionPool {
    let client = Arc::new(ResourceManagerClient::new(&build_settings(&[&manager.url])).unwrap());
    let pool = ConnectionPool::new(client.clone());
    pool.activate(&client.connect_to_active().await.unwrap());
    pool
}

/// A job that was stored by an earlier version can have such a user.
#[tokio::test]
async fn submit_application_rejects_a_user_that_hadoop_would_truncate() {
    let manager = start_resource_manager("ACTIVE").await;
    let pool = create_active_pool(&manager).await;
    let mut connection = pool.acquire_connection().await.unwrap();

    for user in ["hdfs@partner.example", "hdfs/host"] {
        let error = connection
            .submit_application("{}".into(), Some(user))
            .await
            .unwrap_err();

        assert_eq!(error.kind(), ErrorKind::Rejected);
        assert!(error.to_string().contains("auth.strip_domains"), "{error}");
    }
    connection
        .submit_application("{}".into(), Some("hdfs"))
        .await
        .unwrap();
}

#[tokio::test]
async fn pool_opens_no_connection_to_a_restarted_resource_manager() {
    let manager = start_resource_manager("ACTIVE").await;
    let pool = create_active_pool(&manager).await;

    manager.cluster_timestamp.store(2, Ordering::Relaxed);
    let error = pool.acquire_connection().await.err().unwrap();

    assert_eq!(error.kind(), ErrorKind::NotSent);
    assert!(error.to_string().contains("has restarted"), "{error}");
    assert!(!pool.is_active());
}

#[tokio::test]
async fn pool_reuses_no_idle_connection_after_a_request_failed() {
    let manager = start_resource_manager("ACTIVE").await;
    let pool = create_active_pool(&manager).await;
    let mut failing_connection = pool.acquire_connection().await.unwrap();
    drop(pool.acquire_connection().await.unwrap());

    manager.cluster_timestamp.store(2, Ordering::Relaxed);
    failing_connection.verify_active().await.unwrap_err();
    drop(failing_connection);
    let error = pool.acquire_connection().await.err().unwrap();

    assert!(error.to_string().contains("is unreachable"), "{error}");
}

#[tokio::test]
async fn describe_cluster_reads_the_active_resource_manager() {
    let closed_socket = TcpSocket::new_v4().unwrap();
    closed_socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let closed_url = format!("http://{}", closed_socket.local_addr().unwrap());
    let standby = start_resource_manager("STANDBY").await;
    let active = start_resource_manager("ACTIVE").await;

    let settings = build_settings(&[&closed_url, &standby.url, &active.url]);
    let description = describe_cluster(&settings).await.unwrap();

    assert_eq!(
        description.capacity,
        [(String::new(), Resources::new(8192, 64))].into()
    );
    let queues: Vec<_> = description
        .queues
        .iter()
        .map(|queue| (queue.path.as_str(), queue.leaf))
        .collect();
    assert_eq!(
        queues,
        [
            ("root", false),
            ("root.default", true),
            ("root.old", true),
            ("root.users", false)
        ]
    );
    let stopped_queue = &description.queues[2];
    assert_eq!(stopped_queue.state(), QueueState::Stopped);
    assert_eq!(stopped_queue.max_applications, Some(5000));
    assert_eq!(stopped_queue.user_limit_factor, 2.0);
    assert_eq!(stopped_queue.partitions[0].absolute_capacity, 0.5);
    assert_eq!(stopped_queue.partitions[0].configured_min, "50%");
    assert_eq!(description.auto_creating_parents, ["root.users"]);
    assert_eq!(description.configuration, None);

    let settings = build_settings(&[&closed_url, &standby.url]);
    let message = describe_cluster(&settings).await.unwrap_err().to_string();

    assert!(
        message.contains("no ResourceManager is active"),
        "{message}"
    );
    assert!(message.contains("is STANDBY"), "{message}");
}
