//! The calls that read queues, nodes, labels and resource types.

use prost::Message;
use schedgate::testing::hadoop::pb::{self, queue_user_acls::Acl};

use super::fixture::*;
use crate::{clusters::yarn::fixture::YarnFixture, harness::HadoopClient};

const QUEUES: &[(&str, &str)] = &[
    ("yarn.acl.enable", "true"),
    ("root.queues", "default,etl"),
    ("root.acl_submit_applications", " "),
    ("root.acl_administer_queue", " "),
    ("root.default.capacity", "20"),
    ("root.etl.capacity", "80"),
    ("root.etl.acl_submit_applications", "alice"),
    ("root.etl.queues", "daily,hourly"),
    ("root.etl.daily.capacity", "25"),
    ("root.etl.hourly.capacity", "75"),
];

/// Returns the gateway's response if the two clusters have `responses`.
async fn merge_responses<M: Message + Default>(
    fixture: &YarnFixture,
    method: &str,
    responses: [M; 2],
) -> M {
    for (cluster_id, response) in ["east", "west"].into_iter().zip(responses) {
        set_response(fixture.get_cluster(cluster_id), method, &response);
    }
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    client.call(method, &()).await.unwrap()
}

async fn get_queue_info(client: &mut HadoopClient, name: &str) -> Option<pb::QueueInfo> {
    let request = pb::GetQueueInfoRequest {
        queue_name: Some(name.into()),
        include_applications: Some(true),
        include_child_queues: Some(true),
        recursive: Some(name == "root"),
    };
    let response: pb::GetQueueInfoResponse = client.call("getQueueInfo", &request).await.unwrap();
    response.queue_info
}

#[tokio::test]
async fn nodes_are_those_of_the_clusters_that_respond() {
    let fixture = start_fixture().await;
    let build_nodes = |names: &[&'static str]| pb::GetClusterNodesResponse {
        node_reports: names.iter().map(|&name| name.into()).collect(),
    };
    let build_metrics = |total| pb::GetClusterMetricsResponse {
        metrics: Some(pb::ClusterMetrics {
            total: Some(total),
            ..Default::default()
        }),
    };
    let responses = || [build_nodes(&["a", "b"]), build_nodes(&["c"])];

    let metrics = merge_responses(&fixture, "getClusterMetrics", [2, 1].map(build_metrics)).await;
    assert_eq!(metrics.metrics.unwrap().total(), 3);
    let nodes = merge_responses(&fixture, "getClusterNodes", responses()).await;
    assert_eq!(nodes, build_nodes(&["a", "b", "c"]));

    stop_cluster(fixture.east());
    let nodes = merge_responses(&fixture, "getClusterNodes", responses()).await;
    assert_eq!(nodes, build_nodes(&["c"]));

    stop_cluster(fixture.get_cluster("west"));
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let result: Result<(), _> = client.call("getClusterNodes", &()).await;
    assert!(
        result
            .unwrap_err()
            .class_name
            .ends_with(".RetriableException")
    );
}

#[tokio::test]
async fn call_with_a_user_name_that_hadoop_would_truncate_fails_without_a_retry() {
    let fixture = start_fixture().await;
    let mut client = fixture.gateway.connect_hadoop("alice@example.com").await;

    let result: Result<(), _> = client.call("getClusterNodes", &()).await;

    let exception = result.unwrap_err();
    assert_eq!(exception.class_name, YARN_EXCEPTION);
    assert!(exception.message.contains("strip_domains"), "{exception:?}");
    assert!(list_calling_users(fixture.east(), "getClusterNodes").is_empty());
}

#[tokio::test]
async fn labels_and_resource_types_of_several_clusters_appear_once() {
    let fixture = start_fixture().await;
    let build_labels = |names: &[&str]| pb::GetClusterNodeLabelsResponse {
        node_labels: Vec::from_iter(names.iter().map(|&name| pb::NodeLabel {
            name: Some(name.into()),
            is_exclusive: None,
        })),
    };
    let build_label_nodes = |nodes: &[&'static str]| pb::RawMap {
        entries: vec![pb::RawMapEntry {
            key: Some("gpu".into()),
            values: nodes.iter().map(|&node| node.into()).collect(),
        }],
    };
    let build_types = |names: [&str; 2]| pb::GetResourceTypeInfoResponse {
        resource_types: Vec::from(names.map(|name| pb::ResourceTypeInfo {
            name: name.into(),
            ..Default::default()
        })),
    };

    let responses = [build_labels(&["gpu"]), build_labels(&["ssd", "gpu"])];
    let labels = merge_responses(&fixture, "getClusterNodeLabels", responses).await;
    assert_eq!(labels, build_labels(&["gpu", "ssd"]));

    let responses = [build_label_nodes(&["a"]), build_label_nodes(&["b"])];
    let label_nodes = merge_responses(&fixture, "getLabelsToNodes", responses).await;
    assert_eq!(label_nodes, build_label_nodes(&["a", "b"]));

    let responses = [["vcores", "fpga"], ["fpga", "gpu"]].map(build_types);
    let types = merge_responses(&fixture, "getResourceTypeInfo", responses).await;
    let names = Vec::from_iter(types.resource_types.iter().map(|info| &info.name));
    assert_eq!(names, ["memory-mb", "vcores", "fpga", "gpu"]);
}

#[tokio::test]
async fn queue_info_and_acls_describe_the_gateway_queues() {
    let fixture = build_fixture().with_queues(QUEUES).start().await;
    pause_root_queue(&fixture.gateway).await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let context = pb::ApplicationSubmissionContext {
        queue: Some("daily".into()),
        ..build_context("queued")
    };
    submit_context(&mut client, context).await;

    let root = get_queue_info(&mut client, "root").await.unwrap();
    let daily = &root.children[1].children[0];
    assert_eq!([daily.name(), daily.path()], ["daily", "root.etl.daily"]);
    assert!((daily.capacity() - 0.25).abs() < 0.01, "{daily:?}");
    for (name, expected_counts) in [("etl", (2, 1)), ("root.default", (0, 0))] {
        let queue = get_queue_info(&mut client, name).await.unwrap();
        let counts = (queue.children.len(), queue.applications.len());
        assert_eq!(counts, expected_counts, "{queue:?}");
    }
    assert_eq!(get_queue_info(&mut client, "missing").await, None);

    let acls: pb::GetQueueUserAclsResponse = client.call("getQueueUserAcls", &()).await.unwrap();
    for queue in &acls.queues {
        let can_submit = queue.queue_name().starts_with("root.etl");
        let expected_acls = can_submit.then_some(Acl::SubmitApplications);
        assert!(queue.acls().eq(expected_acls), "{queue:?}");
    }
    assert_eq!(acls.queues.len(), 5);
}
