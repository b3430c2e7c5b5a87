//! Load shedding, draining, metrics and traces of the real gateway.

use futures_util::future::join_all;
use prost::Message;
use serde_json::{Value, json};
use tonic::Code;

use super::client::{
    Client, HEALTH, SECRET, WATCH_JOBS, build_report_json, build_task_json, get_error_reason,
};
use crate::{fakes::otlp_collector::FakeOtlpCollector, harness::TestGateway};

const DEBUG_LOGGING: &str = "telemetry.log_format = 'json'\ntelemetry.log_level = 'debug'\n";

fn create_client(gateway: &TestGateway) -> Client {
    Client::new(gateway.address.parse().unwrap())
}

async fn report_cluster(client: &Client) {
    client
        .call_json("ClusterService/ReportCluster", build_report_json("east"))
        .await
        .unwrap();
}

async fn submit_job(client: &Client, user: &str) -> Value {
    let request = json!({ "job": build_task_json(user, "default") });
    client
        .call_json("JobService/SubmitJob", request)
        .await
        .unwrap()
}

async fn lease_jobs(client: &Client) -> Result<Value, String> {
    let request = json!({ "cluster": "east", "requestId": "1", "wait": "60s" });
    client.call_json("LeaseService/LeaseJobs", request).await
}

#[tokio::test]
async fn sigterm_ends_watches_and_exits_cleanly() {
    let gateway = TestGateway::start(DEBUG_LOGGING).await;
    let client = create_client(&gateway);
    let mut watch = client.open_stream::<()>(WATCH_JOBS, ()).await.unwrap();

    for line in gateway.stop().await.lines() {
        let entry: Value = serde_json::from_str(line).expect(line);
        assert_ne!(entry["level"], "WARN", "{line}");
        assert_ne!(entry["level"], "ERROR", "{line}");
    }

    let status = loop {
        match watch.message().await {
            Ok(message) => assert!(message.is_some(), "the watch ended without an error"),
            Err(status) => break status,
        }
    };
    assert_eq!(status.code(), Code::Unavailable);
    assert_eq!(get_error_reason(&status), "UNAVAILABLE");
}

#[tokio::test]
async fn stream_limit_sheds_one_caller_and_admits_others() {
    let auth = "auth = { agents.east = ['agent', 'bob'], trusted_proxy.addresses = ['127.0.0.1'] }";
    let gateway = TestGateway::start(&format!("limits.streams = 20\n{auth}")).await;
    let [alice, bob, agent] = ["alice", "bob", "agent"]
        .map(|user| create_client(&gateway).with_header("x-forwarded-user", user));
    report_cluster(&agent).await;

    let watches = join_all((0..200).map(|_| bob.open_stream::<()>(WATCH_JOBS, ()))).await;
    let errors = watches.iter().filter_map(|watch| watch.as_ref().err());
    let shed_count = errors
        .filter(|status| get_error_reason(status) == "OVERLOADED")
        .count();
    assert_eq!(shed_count, 190);
    assert_eq!(bob.get_status_code(HEALTH).await, Code::Ok);

    let submitted = submit_job(&alice, "").await;
    assert_eq!(lease_jobs(&bob).await, Err("resource_exhausted".into()));
    let leased = lease_jobs(&agent).await.unwrap();
    assert_eq!(leased["leases"][0]["job"]["id"], submitted["job"]["id"]);
}

#[tokio::test]
async fn metrics_report_one_blocking_pool_for_all_workloads() {
    let gateway = TestGateway::start("").await;
    let client = create_client(&gateway);
    let request = json!({ "job": build_task_json("alice", ""), "assume": { "idle": true } });
    client
        .call_json("JobService/ValidateJob", request)
        .await
        .unwrap();

    let (_, metrics) = client.get_page("/metrics").await;
    let thread_count = std::thread::available_parallelism()
        .unwrap()
        .get()
        .div_ceil(2);
    for expected in [
        &format!("schedgate_blocking_pool_threads {thread_count}\n"),
        "schedgate_blocking_pool_tasks{workload=\"assumptions\"} 0\n",
        "schedgate_blocking_pool_tasks{workload=\"metrics\"} 1\n",
        "schedgate_blocking_pool_busy_seconds_total{workload=\"assumptions\"}",
        "schedgate_server_limit{limit=\"heavy_calls\"} 128\n",
    ] {
        assert!(metrics.contains(expected), "{expected} is not in {metrics}");
    }
}

/// The fields of OTLP's export request that contain its spans.
#[derive(Message)]
struct ExportRequest {
    #[prost(message, repeated, tag = "1")]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = "2")]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = "2")]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes = "vec", tag = "1")]
    trace_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "2")]
    span_id: Vec<u8>,
    #[prost(bytes = "vec", tag = "4")]
    parent_span_id: Vec<u8>,
    #[prost(string, tag = "5")]
    name: String,
}

#[tokio::test]
async fn callers_trace_continues_to_the_dispatch_span() {
    let collector = FakeOtlpCollector::start().await;
    let settings = format!(
        "{DEBUG_LOGGING}telemetry.otlp_endpoint = '{}'",
        collector.url
    );
    let gateway = TestGateway::start(&settings).await;
    let client = create_client(&gateway);
    report_cluster(&client).await;

    let traceparent = format!("00-{}-{}-01", "11".repeat(16), "22".repeat(8));
    submit_job(
        &client.clone().with_header("traceparent", &traceparent),
        "alice",
    )
    .await;
    assert!(lease_jobs(&client).await.unwrap()["leases"][0].is_object());
    gateway.stop().await;

    let mut spans = Vec::new();
    for body in collector.get_request_bodies() {
        assert!(!String::from_utf8_lossy(&body).contains(SECRET));
        for resource in ExportRequest::decode(&body[5..]).unwrap().resources {
            spans.extend(resource.scopes.into_iter().flat_map(|scope| scope.spans));
        }
    }
    spans.retain(|span| span.trace_id == [0x11; 16]);

    let find_child = |parent_id: &[u8]| {
        let child = spans.iter().find(|span| span.parent_span_id == parent_id);
        child.unwrap_or_else(|| panic!("{spans:?}"))
    };
    let call_span = find_child(&[0x22; 8]);
    assert_eq!(call_span.name, "JobService/SubmitJob");
    assert_eq!(find_child(&call_span.span_id).name, "hand_over");
}
