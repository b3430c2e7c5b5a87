//! Capacity, external usage and routing that are derived from the watches on nodes and pods.

use http::Method;
use schedgate::pb::{self, ClusterState, JobState, stage::Size};
use serde_json::{Value, json};

use super::fixture::{
    CLUSTER_ID, build_cluster_settings, build_directory, build_job, start_gateway, start_server,
    start_server_and_gateway, wait_for_usage,
};
use crate::{
    fakes::api_server::{FakeApiServer, Fault, FaultRule, Resource, build_node},
    harness::{TestGateway, calls, wait_until},
};

const HALVED_QUEUES: [(&str, &str); 4] = [
    ("root.queues", "etl,default"),
    ("root.etl.capacity", "50"),
    ("root.etl.maximum-capacity", "50"),
    ("root.default.capacity", "50"),
];

fn build_external_pod(namespace: &str, name: &str, memory: &str) -> Value {
    let container = json!({"name": "main", "resources": {"requests": {"memory": memory}}});
    json!({
        "metadata": {"namespace": namespace, "name": name},
        "spec": {"nodeName": "node-1", "containers": [container]},
        "status": {"phase": "Running"},
    })
}

fn build_sized_job(queue: &str, resources_text: &str) -> pb::JobDefinition {
    let mut job = build_job();
    job.queue = queue.into();
    job.stages[0].size = Some(Size::ResourcesText(resources_text.into()));
    job
}

fn put_node(server: &FakeApiServer, name: &str, memory: &str, cpu: &str) {
    let mut node = build_node(name, memory);
    node["status"]["allocatable"]["cpu"] = json!(cpu);
    server.put_object(Resource::Nodes, node);
}

fn remove_object(server: &FakeApiServer, resource: Resource, object: &Value) {
    server.with_state(|state| state.store.remove_object(resource, object));
}

async fn wait_for_capacity(gateway: &TestGateway, expected_memory_mb: i64) {
    let poll = async || {
        let partitions = calls::get_cluster(gateway, CLUSTER_ID).await.partitions;
        let capacities = partitions
            .into_iter()
            .filter_map(|partition| partition.capacity);
        let memory_mb: i64 = capacities.map(|capacity| capacity.memory_mb).sum();
        (memory_mb == expected_memory_mb).then_some(())
    };
    wait_until(&format!("a capacity of {expected_memory_mb} MiB"), poll).await;
}

/// Submits `job`, asserts that it is pending with `expected` in its explanation, and returns its id.
async fn submit_blocked_job(
    gateway: &TestGateway,
    job: pb::JobDefinition,
    expected: &str,
) -> String {
    let job_id = gateway.submit_job(job).await.id;
    let request = pb::ExplainJobRequest { id: job_id.clone() };
    let response = gateway.job_client().explain_job(request).await;

    let explanation = response.unwrap().into_inner();
    assert_eq!(explanation.state(), JobState::Queued, "{explanation:?}");
    assert!(explanation.summary.contains(expected), "{explanation:?}");
    job_id
}

#[tokio::test]
async fn capacity_is_updated_for_added_cordoned_and_deleted_nodes() {
    let (server, gateway) = start_server_and_gateway("").await;
    let mut node = server.put_object(Resource::Nodes, build_node("node-2", "1Gi"));
    wait_for_capacity(&gateway, 65 << 10).await;

    node["spec"]["unschedulable"] = json!(true);
    server.put_object(Resource::Nodes, node);
    wait_for_capacity(&gateway, 64 << 10).await;

    remove_object(&server, Resource::Nodes, &build_node("node-1", "64Gi"));
    wait_for_capacity(&gateway, 0).await;
    let cluster = calls::get_cluster(&gateway, CLUSTER_ID).await;
    assert!(cluster.message.contains("no node accepts"), "{cluster:?}");
}

#[tokio::test]
async fn job_waits_until_one_node_fits_its_pod() {
    let server = FakeApiServer::start().await;
    put_node(&server, "memory", "16Gi", "2");
    put_node(&server, "cpu", "2Gi", "16");
    let gateway = start_gateway(build_directory(&server, "")).await;

    let job = build_sized_job("", "memory=4g, vcores=4");
    submit_blocked_job(&gateway, job, "does not fit on any single node").await;

    put_node(&server, "balanced", "4Gi", "4");
    server.wait_for_objects(Resource::Pods, 1).await;
}

#[tokio::test]
async fn autoscaled_cluster_admits_a_pod_up_to_its_largest_node() {
    let server = FakeApiServer::start().await;
    let settings = "capacity = 'memory=100g, vcores=100'\nlargest_node = 'memory=8g, vcores=4'";
    let gateway = start_gateway(build_directory(&server, settings)).await;

    let job = build_sized_job("", "memory=9g, vcores=4");
    submit_blocked_job(&gateway, job, "does not fit on any single node").await;

    gateway
        .submit_job(build_sized_job("", "memory=8g, vcores=4"))
        .await;
    server.wait_for_objects(Resource::Pods, 1).await;
}

#[tokio::test]
async fn gpu_job_uses_the_nvidia_gpus_of_a_node() {
    let server = FakeApiServer::start().await;
    let mut node = build_node("node-1", "64Gi");
    node["status"]["allocatable"]["nvidia.com/gpu"] = json!("2");
    server.put_object(Resource::Nodes, node);
    let gateway = start_gateway(build_directory(&server, "")).await;

    let job = build_sized_job("", "memory=1g, vcores=0.5, gpu=2");
    gateway.submit_job(job.clone()).await;

    let pod = server.wait_for_objects(Resource::Pods, 1).await.remove(0);
    assert_eq!(
        pod["spec"]["containers"][0]["resources"]["limits"]["nvidia.com/gpu"],
        "2"
    );
    submit_blocked_job(&gateway, job, "2 of 2 GPUs").await;
}

#[tokio::test]
async fn queue_without_a_namespace_cannot_use_the_cluster() {
    let server = start_server().await;
    let directory = build_directory(&server, "namespaces = { 'root.etl' = 'etl' }");
    let gateway = start_gateway(directory.with_queues(&HALVED_QUEUES)).await;

    submit_blocked_job(&gateway, build_job(), "no namespace for the job's queue").await;
}

#[tokio::test]
async fn external_pod_uses_the_quota_of_the_queue_of_its_namespace() {
    let server = start_server().await;
    let pod = server.put_object(Resource::Pods, build_external_pod("etl", "bypass", "32Gi"));
    let directory = build_directory(&server, "namespaces = { 'root.etl' = 'etl' }");
    let gateway = start_gateway(directory.with_queues(&HALVED_QUEUES)).await;

    let job = build_sized_job("etl", "memory=1g, vcores=1");
    submit_blocked_job(&gateway, job, "root.etl").await;

    remove_object(&server, Resource::Pods, &pod);
    wait_for_usage(&gateway, 1024, 0).await;
}

#[tokio::test]
async fn expired_watch_is_replaced_by_a_list_of_several_pages() {
    let server = start_server().await;
    let pod = server.put_object(Resource::Pods, build_external_pod("web", "old", "1Gi"));
    let gateway = start_gateway(build_directory(&server, "")).await;
    wait_for_usage(&gateway, 0, 1024).await;

    server.with_state(|state| {
        state.are_watches_paused = true;
        state.store.remove_object(Resource::Pods, &pod);
        for index in 0..501 {
            let pod = build_external_pod("web", &index.to_string(), "1Mi");
            state.store.put_object(Resource::Pods, pod);
        }
    });
    server.expire_watches();

    wait_for_usage(&gateway, 0, 501).await;
}

#[tokio::test]
async fn cluster_is_unreachable_while_its_pods_cannot_be_watched() {
    let server = start_server().await;
    // The time until a cluster is unreachable is a multiple of these two settings.
    let cluster_settings = build_cluster_settings(CLUSTER_ID, "").replace("'60s'", "'3s'");
    let settings = format!("heartbeat_interval = '100ms'\n{cluster_settings}");
    let directory = build_directory(&server, "").with_file("schedgate.toml", settings);
    let gateway = start_gateway(directory).await;

    let rejection = Fault::Reject(403, "pods is forbidden");
    server.add_fault(FaultRule::for_each_request(
        Method::GET,
        "/api/v1/pods",
        rejection,
    ));
    server.expire_watches();
    calls::wait_for_cluster_state(&gateway, CLUSTER_ID, ClusterState::Unreachable).await;
    let has_cause = async || {
        let cluster = calls::get_cluster(&gateway, CLUSTER_ID).await;
        cluster.message.contains("pods is forbidden").then_some(())
    };
    wait_until("the API server's message", has_cause).await;

    server.put_object(Resource::Pods, build_external_pod("web", "new", "1Gi"));
    server.clear_faults();
    calls::wait_for_cluster_state(&gateway, CLUSTER_ID, ClusterState::Active).await;
    wait_for_usage(&gateway, 0, 1024).await;
}
