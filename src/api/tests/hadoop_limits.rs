//! Hadoop RPC's limits on frames, connections, calls, memory and time.

use std::net::SocketAddr;

use tokio::io::AsyncWriteExt;

use super::{
    hadoop_client::{HadoopClient, SIMPLE_PREAMBLE, encode_call, encode_context},
    hadoop_handler::{read_fatal_response, start_hadoop_server},
    stub_server::{StubServer, wait_until},
};
use crate::hadoop::{CLIENT_PROTOCOL, pb::rpc_response_header::Status};

/// Waits until `/metrics` has `line`, after the prefix of Hadoop RPC's metrics.
async fn wait_for_metric(server: &StubServer, line: &str) {
    let expected = format!("\nschedgate_hadoop_rpc_{line}\n");
    wait_until(&expected, async || {
        let response = reqwest::get(format!("http://{}/metrics", server.address)).await;
        let text = response.unwrap().text().await.unwrap();
        text.contains(&expected)
    })
    .await;
}

async fn wait_for_connection_error(server: &StubServer, reason: &str) {
    let line = format!("connection_errors_total{{reason=\"{reason}\"}} 1");
    wait_for_metric(server, &line).await;
}

/// Sends the handshake and `input` in one write, so that the connection is not idle in between.
async fn connect_with_input(address: SocketAddr, input: &[u8]) -> HadoopClient {
    let mut client = HadoopClient::open(address).await;
    let bytes = [SIMPLE_PREAMBLE, &encode_context("alice"), input].concat();
    client.send_bytes(&bytes).await;
    client
}

#[tokio::test]
async fn oversized_frame_is_rejected_by_its_length() {
    let (_server, address) = start_hadoop_server("").await;

    let mut client = HadoopClient::open(address).await;
    client.send_bytes(SIMPLE_PREAMBLE).await;
    client.send_bytes(&131_073_u32.to_be_bytes()).await;
    let header = read_fatal_response(&mut client).await;
    assert_eq!(
        header.error_message(),
        "a frame of 131073 bytes exceeds the limit of 131072 bytes"
    );

    let mut client = HadoopClient::connect(address, "alice").await;
    let request = vec![7; 2_000_000];
    assert!(client.call_raw("echo", &request).await == Ok(request.into()));
    client.send_bytes(&u32::MAX.to_be_bytes()).await;
    let header = read_fatal_response(&mut client).await;
    assert!(
        header.error_message().ends_with("limit of 2097152 bytes"),
        "{header:?}"
    );
}

#[tokio::test]
async fn address_is_limited_to_half_of_the_connections_and_http_is_unaffected() {
    let (server, address) = start_hadoop_server("connections = 4").await;
    let mut clients = Vec::new();
    for _ in 0..2 {
        let mut client = HadoopClient::connect(address, "alice").await;
        client.call_raw("echo", b"").await.unwrap();
        clients.push(client);
    }

    assert_eq!(HadoopClient::open(address).await.read_frame().await, None);
    wait_for_connection_error(&server, "too_many_connections").await;
    wait_for_metric(&server, "connections 2").await;

    clients.clear();
    wait_for_metric(&server, "connections 0").await;
}

#[tokio::test]
async fn calls_beyond_the_connections_limit_wait() {
    let (server, address) = start_hadoop_server("").await;
    let mut client = HadoopClient::connect(address, "alice").await;
    let calls: Vec<_> = (0..300)
        .map(|call_id| encode_call(call_id, CLIENT_PROTOCOL, "block", b""))
        .collect();
    client.send_bytes(&calls.concat()).await;
    server.hadoop_handler.wait_for_blocked_calls(256).await;

    let mut other_client = HadoopClient::connect(address, "alice").await;
    other_client.call_raw("echo", b"").await.unwrap();
    assert_eq!(server.hadoop_handler.get_started_block_count(), 256);

    server.hadoop_handler.unblock_calls();
    for _ in 0..300 {
        let (header, _) = client.read_frame().await.unwrap();
        assert_eq!(header.status(), Status::Success);
    }
    wait_for_metric(&server, "calls_total{method=\"other\",outcome=\"ok\"} 301").await;
}

#[tokio::test]
async fn call_that_exceeds_the_call_time_is_retriable() {
    let (_server, address) = start_hadoop_server("[limits]\ncall_time = '10ms'").await;
    let mut client = HadoopClient::connect(address, "alice").await;

    let exception = client.call_raw("block", b"").await.unwrap_err();
    assert_eq!(
        exception.class_name,
        "org.apache.hadoop.ipc.RetriableException"
    );
}

#[tokio::test]
async fn unfinished_handshake_times_out() {
    let (server, address) = start_hadoop_server("handshake_time = '10ms'").await;
    let mut client = HadoopClient::open(address).await;

    assert_eq!(client.read_frame().await, None);
    wait_for_connection_error(&server, "handshake_timeout").await;
}

#[tokio::test]
async fn partial_frame_times_out_but_a_running_call_does_not() {
    let (server, address) = start_hadoop_server("idle_time = '50ms'").await;
    let mut busy_client =
        connect_with_input(address, &encode_call(0, CLIENT_PROTOCOL, "block", b"")).await;
    server.hadoop_handler.wait_for_blocked_calls(1).await;

    let mut client = connect_with_input(address, b"\0\0\x01\0partial").await;
    assert_eq!(client.read_frame().await, None);
    wait_for_connection_error(&server, "idle_timeout").await;

    server.hadoop_handler.unblock_calls();
    assert!(busy_client.read_frame().await.is_some());
}

#[tokio::test]
async fn client_that_does_not_read_is_disconnected() {
    let calls = encode_call(0, CLIENT_PROTOCOL, "getMegabyte", b"").repeat(64);

    for (settings, reason) in [
        ("idle_time = '50ms'", "idle_timeout"),
        ("message_memory_mb = 8", "overloaded"),
    ] {
        let (server, address) = start_hadoop_server(settings).await;
        let _client = connect_with_input(address, &calls).await;
        wait_for_connection_error(&server, reason).await;
    }
}

#[tokio::test]
async fn buffered_input_counts_against_the_memory_limit() {
    let (server, address) = start_hadoop_server("message_memory_mb = 1").await;
    let mut client = HadoopClient::connect(address, "alice").await;
    let call = encode_call(0, CLIENT_PROTOCOL, "echo", &vec![0; 1_500_000]);
    // The server may close the connection before the write ends.
    client.stream.write_all(&call[..1_400_000]).await.ok();

    wait_for_connection_error(&server, "overloaded").await;
    drop(client);
    wait_for_metric(&server, "connections 0").await;
    let mut client = HadoopClient::connect(address, "alice").await;
    client.call_raw("echo", &vec![0; 100_000]).await.unwrap();
}
