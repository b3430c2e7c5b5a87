//! Load shedding, fairness, deadlines and draining.

use futures_util::{StreamExt, stream::FuturesUnordered};
use tokio::{io::AsyncReadExt, net::TcpStream, task::JoinHandle};
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{
    client::{
        Client, GET_CLUSTER, HEALTH, LEASE_JOBS, WATCH_JOBS, build_cluster_frame, get_error_reason,
    },
    stub_backend::fetch_identity,
    stub_server::{StubServer, wait_until},
};
use crate::pb;

type Calls = FuturesUnordered<JoinHandle<Result<pb::Cluster, Status>>>;

async fn start_with_users(limits: &str) -> StubServer {
    StubServer::start(&format!(
        "auth.trusted_proxy.addresses = ['127.0.0.1']\n{limits}"
    ))
    .await
}

/// Returns a client whose clones share one connection.
fn connect_as(server: &StubServer, user: &str) -> Client {
    let client = server.create_client().with_header("x-forwarded-user", user);
    client.get_channel();
    client
}

fn spawn_calls(client: &Client, id: &'static str, count: usize) -> Calls {
    let spawn_call = |client: Client| {
        tokio::spawn(async move { client.call_cluster_method(GET_CLUSTER, id).await })
    };
    std::iter::repeat_n(client.clone(), count)
        .map(spawn_call)
        .collect()
}

async fn expect_shed(calls: &mut Calls, count: usize) {
    for _ in 0..count {
        let status = calls.next().await.unwrap().unwrap().unwrap_err();
        assert_eq!(status.code(), Code::ResourceExhausted, "{status:?}");
        assert!(status.get_details_retry_info().is_some());
        assert!(status.metadata().contains_key("grpc-retry-pushback-ms"));
        assert!(status.get_details_quota_failure().is_some());
    }
}

async fn expect_success(mut calls: Calls) {
    while let Some(call) = calls.next().await {
        call.unwrap().unwrap();
    }
}

async fn wait_until_admitted(client: &Client, path: &str) {
    wait_until("an admitted call", async || {
        client.get_status_code(path).await == Code::Ok
    })
    .await;
}

#[tokio::test]
async fn call_limit_sheds_one_user_and_admits_another() {
    let server = start_with_users("limits = { calls = 100, threads = 1 }").await;
    let mut calls = spawn_calls(&connect_as(&server, "alice"), "block", 3000);
    expect_shed(&mut calls, 2950).await;
    server.wait_for_in_flight(50).await;

    let alice = connect_as(&server, "alice");
    let request = alice.build_http_request(http::Method::POST, GET_CLUSTER);
    let response = request.json(&serde_json::json!({})).send().await.unwrap();
    assert_eq!(response.status(), 429);
    assert_eq!(response.headers()["retry-after"], "1");

    let bob = connect_as(&server, "bob");
    assert_eq!(bob.get_status_code(GET_CLUSTER).await, Code::Ok);

    server.backend.unblock_calls();
    expect_success(calls).await;
    assert_eq!(alice.get_status_code(GET_CLUSTER).await, Code::Ok);
}

#[tokio::test]
async fn health_check_succeeds_at_the_call_limit() {
    let server = StubServer::start("limits.calls = 1").await;
    let _blocked_call = spawn_calls(&server.create_client(), "block", 1);
    server.wait_for_in_flight(1).await;

    let client = server.create_client();
    assert_eq!(
        client.get_status_code(GET_CLUSTER).await,
        Code::ResourceExhausted
    );
    assert_eq!(client.get_status_code(HEALTH).await, Code::Ok);
    assert_eq!(client.get_page("/healthz").await.0, 200);
}

#[tokio::test]
async fn blocking_pool_sheds_tasks_and_blocks_no_other_call() {
    let server = start_with_users("limits.threads = 1").await;
    let alice = connect_as(&server, "alice");
    let mut alice_calls = spawn_calls(&alice, "compute", 100);
    expect_shed(&mut alice_calls, 36).await;
    assert_eq!(alice.get_status_code(GET_CLUSTER).await, Code::Ok);

    let bob_calls = spawn_calls(&connect_as(&server, "bob"), "compute", 1);
    server.wait_for_in_flight(65).await;

    server.backend.unblock_calls();
    expect_success(alice_calls).await;
    expect_success(bob_calls).await;
}

#[tokio::test]
async fn rate_limit_applies_per_user_and_not_without_authentication() {
    let server = start_with_users("limits.calls_per_second = 2").await;
    let alice = connect_as(&server, "alice");
    assert_eq!(alice.get_status_code(GET_CLUSTER).await, Code::Ok);

    wait_until("a rate limit error", async || {
        let result = fetch_identity(&alice).await;
        result.is_err_and(|status| get_error_reason(&status) == "RATE_LIMITED")
    })
    .await;
    let bob = connect_as(&server, "bob");
    assert_eq!(bob.get_status_code(GET_CLUSTER).await, Code::Ok);
    wait_until_admitted(&alice, GET_CLUSTER).await;

    let no_auth_server = StubServer::start("limits.calls_per_second = 2").await;
    expect_success(spawn_calls(&no_auth_server.create_client(), "east", 20)).await;
}

#[tokio::test]
async fn unread_response_counts_against_its_callers_memory() {
    let server = start_with_users("limits.message_memory_mb = 4").await;
    let first_connection = connect_as(&server, "alice");
    let unread_response = first_connection
        .send_raw_grpc(GET_CLUSTER, build_cluster_frame("large"))
        .await;

    let alice = connect_as(&server, "alice");
    assert_eq!(
        alice.get_status_code(GET_CLUSTER).await,
        Code::ResourceExhausted
    );

    let bob = connect_as(&server, "bob");
    assert_eq!(bob.get_status_code(GET_CLUSTER).await, Code::Ok);
    let large_id = "x".repeat(900_000);
    let status = bob
        .call_cluster_method(GET_CLUSTER, &large_id)
        .await
        .unwrap_err();
    assert_eq!(get_error_reason(&status), "OVERLOADED");

    drop((unread_response, first_connection));
    wait_until_admitted(&alice, GET_CLUSTER).await;
}

#[tokio::test]
async fn stream_limit_is_separate_from_call_limit() {
    let client = StubServer::start("limits.streams = 2")
        .await
        .create_client();
    let watch = client.open_stream::<()>(WATCH_JOBS, ()).await.unwrap();

    assert_eq!(
        client.get_status_code(WATCH_JOBS).await,
        Code::ResourceExhausted
    );
    assert_eq!(client.get_status_code(GET_CLUSTER).await, Code::Ok);

    drop(watch);
    wait_until_admitted(&client, WATCH_JOBS).await;
}

#[tokio::test]
async fn connection_over_the_limit_is_closed() {
    let server = StubServer::start("limits.connections = 2").await;
    let client = server.create_client();
    assert_eq!(client.get_status_code(GET_CLUSTER).await, Code::Ok);

    let mut second_connection = TcpStream::connect(server.address).await.unwrap();
    assert_eq!(second_connection.read(&mut [0]).await.unwrap(), 0);
    assert_eq!(client.get_status_code(GET_CLUSTER).await, Code::Ok);
}

#[tokio::test]
async fn deadline_cancels_the_handler() {
    let server = StubServer::start("").await;

    let client = server
        .create_client()
        .with_header("connect-timeout-ms", "20");
    let (http_status, error) = client.post_json(GET_CLUSTER, r#"{"id": "block"}"#).await;
    assert_eq!(http_status, 504);
    assert_eq!(error["code"], "deadline_exceeded");
    server.wait_for_in_flight(0).await;

    let client = server
        .create_client()
        .with_header("connect-timeout-ms", "invalid");
    assert_eq!(client.post_json(GET_CLUSTER, "{}").await.0, 400);

    let client = server.create_client().with_header("grpc-timeout", "1S");
    let mut watch = client.open_stream::<()>(WATCH_JOBS, ()).await.unwrap();
    watch.message().await.unwrap();
    assert_eq!(
        watch.message().await.unwrap_err().code(),
        Code::DeadlineExceeded
    );

    let client = StubServer::start("limits.call_time = '20ms'")
        .await
        .create_client();
    let status = client
        .call_cluster_method(GET_CLUSTER, "block")
        .await
        .unwrap_err();
    assert_eq!(get_error_reason(&status), "DEADLINE_EXCEEDED");
}

#[tokio::test]
async fn drain_finishes_calls_and_ends_watches_and_long_polls() {
    let server = StubServer::start("limits.drain_time = '1h'").await;
    let client = server.create_client();
    let mut watch = client.open_stream::<()>(WATCH_JOBS, ()).await.unwrap();
    watch.message().await.unwrap();

    let agent = client.clone().with_header("x-wait", "yes");
    let long_poll = tokio::spawn(async move { agent.get_status_code(LEASE_JOBS).await });
    wait_until("the long poll to start", async || {
        let (_, metrics) = client.get_page("/metrics").await;
        metrics.contains(r#"schedgate_server_in_use{limit="streams"} 2"#)
    })
    .await;

    let _idle_connection = TcpStream::connect(server.address).await.unwrap();
    let blocked_call = spawn_calls(&client, "block", 1);
    server.wait_for_in_flight(1).await;

    server.shutdown.cancel();
    assert_eq!(watch.message().await.unwrap_err().code(), Code::Unavailable);
    assert_eq!(long_poll.await.unwrap(), Code::Unavailable);
    assert!(!server.serve_task.is_finished());

    server.backend.unblock_calls();
    expect_success(blocked_call).await;
    server.serve_task.await.unwrap().unwrap();
}

#[tokio::test]
async fn drain_aborts_a_call_after_drain_time() {
    let server = StubServer::start("limits.drain_time = '10ms'").await;
    let mut blocked_call = spawn_calls(&server.create_client(), "block", 1);
    server.wait_for_in_flight(1).await;

    server.shutdown.cancel();
    server.serve_task.await.unwrap().unwrap();
    blocked_call.next().await.unwrap().unwrap().unwrap_err();
}
