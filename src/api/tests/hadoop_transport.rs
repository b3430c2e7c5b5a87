//! Hadoop RPC's handshake, calls and errors, and the restrictions on SIMPLE authentication.

use prost::Message;
use tokio::io::AsyncReadExt;

use super::{
    hadoop_client::{
        CLIENT_ID, HadoopClient, SASL_PREAMBLE, SIMPLE_PREAMBLE, encode_call, encode_context,
        encode_request_frame,
    },
    hadoop_handler::{read_fatal_response, start_hadoop_server},
    stub_server::bind_server,
};
use crate::hadoop::{
    CLIENT_PROTOCOL, MASTER_PROTOCOL,
    frame::{PING_CALL_ID, SASL_CALL_ID},
    pb::{
        self,
        rpc_response_header::{ErrorCode, Status},
        rpc_sasl::State,
    },
};

fn encode_sasl_frame(state: State) -> Vec<u8> {
    let request = pb::SaslRequest {
        state: state.into(),
        ..Default::default()
    };
    encode_request_frame(SASL_CALL_ID, &[&request.encode_to_vec()]).into()
}

#[tokio::test]
async fn calls_on_one_connection_run_concurrently() {
    let (server, address) = start_hadoop_server("").await;
    let mut client = HadoopClient::connect(address, "alice").await;

    let blocked_call_id = client.send_call("block", b"").await;
    client
        .send_bytes(&encode_request_frame(PING_CALL_ID, &[]))
        .await;
    assert_eq!(client.call_raw("echo", b"text").await, Ok("text".into()));

    server.hadoop_handler.unblock_calls();
    let (header, _) = client.read_frame().await.unwrap();
    assert_eq!(header.call_id, blocked_call_id);
    assert_eq!(header.client_id(), CLIENT_ID);
    assert_eq!(header.retry_count, Some(0));
}

#[tokio::test]
async fn exception_does_not_close_the_connection() {
    let (_server, address) = start_hadoop_server("").await;
    let mut client = HadoopClient::connect(address, "alice").await;

    for (protocol, expected_code) in [
        (CLIENT_PROTOCOL, ErrorCode::ErrorNoSuchMethod),
        (MASTER_PROTOCOL, ErrorCode::ErrorNoSuchProtocol),
    ] {
        client
            .send_bytes(&encode_call(7, protocol, "allocate", b""))
            .await;
        let (header, _) = client.read_frame().await.unwrap();
        assert_eq!(
            (header.call_id, header.status(), header.error_code()),
            (7, Status::Error, expected_code)
        );
    }
    assert_eq!(client.call_raw("echo", b"").await, Ok("".into()));
}

#[tokio::test]
async fn client_that_negotiates_sasl_continues_with_simple() {
    let (_server, address) = start_hadoop_server("").await;
    let mut client = HadoopClient::open(address).await;
    client.send_bytes(SASL_PREAMBLE).await;
    client
        .send_bytes(&encode_sasl_frame(State::Negotiate))
        .await;

    let (header, message) = client.read_frame().await.unwrap();
    assert_eq!(header.call_id, 0xFFFF_FFDF);
    assert_eq!(
        pb::RpcSasl::decode(message).unwrap().state(),
        State::Success
    );

    client.send_bytes(&encode_context("alice")).await;
    let response = client.call_raw("getUser", b"").await;
    assert_eq!(response, Ok("alice unverified=true".into()));
}

#[tokio::test]
async fn simple_caller_is_mapped_but_is_never_an_administrator() {
    let (_server, address) = start_hadoop_server(
        "[auth]
        lowercase_users = true
        administrators = ['alice']
        trusted_proxy.addresses = ['127.0.0.1']",
    )
    .await;
    let mut client = HadoopClient::connect(address, "Alice").await;

    let response = client.call_raw("getUser", b"").await;
    assert_eq!(response, Ok("alice unverified=true".into()));
    let exception = client.call_raw("reloadQueues", b"").await.unwrap_err();
    assert!(
        exception.message.contains("requires an administrator"),
        "{exception:?}"
    );
}

#[tokio::test]
async fn invalid_handshake_receives_a_fatal_response() {
    let (_server, address) = start_hadoop_server("").await;
    let call = encode_call(0, CLIENT_PROTOCOL, "echo", b"");
    let context = encode_context("alice");

    let cases: [(&[&[u8]], _); 8] = [
        (&[b"hrpc\x08\x00\x00"], "uses version 8"),
        (&[b"hrpc\x09\x00\x01"], "unknown authentication protocol"),
        (&[SIMPLE_PREAMBLE, &call], "context must precede"),
        (&[SIMPLE_PREAMBLE, b"\0\0\0\x02\x7f\0"], "ends before"),
        (&[SIMPLE_PREAMBLE, &encode_context("")], "not a valid user"),
        (
            &[SIMPLE_PREAMBLE, &encode_context("a\nb")],
            "not a valid user",
        ),
        (&[SIMPLE_PREAMBLE, &context, &context], "authenticate twice"),
        (
            &[SASL_PREAMBLE, &encode_sasl_frame(State::Wrap)],
            "out of order",
        ),
    ];
    for (input, expected) in cases {
        let mut client = HadoopClient::open(address).await;
        client.send_bytes(&input.concat()).await;
        let header = read_fatal_response(&mut client).await;
        assert!(header.error_message().contains(expected), "{header:?}");
    }
}

#[tokio::test]
async fn http_request_receives_400_with_the_cause() {
    let (_server, address) = start_hadoop_server("").await;
    let mut client = HadoopClient::open(address).await;
    client.send_bytes(b"GET / HTTP/1.1\r\n\r\n").await;

    let mut response = String::new();
    client.stream.read_to_string(&mut response).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 400 "), "{response}");
    assert!(response.contains("only Hadoop RPC"), "{response}");
}

#[tokio::test]
async fn drain_finishes_running_calls_and_closes_idle_connections() {
    let (server, address) = start_hadoop_server("[limits]\ndrain_time = '5m'").await;
    let mut idle_client = HadoopClient::connect(address, "alice").await;
    idle_client.call_raw("echo", b"").await.unwrap();
    let mut client = HadoopClient::connect(address, "alice").await;
    client.send_call("block", b"").await;
    server.hadoop_handler.wait_for_blocked_calls(1).await;

    server.shutdown.cancel();
    assert_eq!(idle_client.read_frame().await, None);
    server.hadoop_handler.unblock_calls();

    let (header, _) = client.read_frame().await.unwrap();
    assert_eq!(header.status(), Status::Success);
    assert_eq!(client.read_frame().await, None);
    server.serve_task.await.unwrap().unwrap();
}

#[tokio::test]
async fn unsafe_or_invalid_settings_are_rejected() {
    let without_key = if cfg!(feature = "kerberos") {
        "KRB5_KTNAME must name a keytab"
    } else {
        "--features kerberos"
    };

    for (settings, expected) in [
        ("trusted_networks = ['0.0.0.0/0']", "is too large"),
        ("trusted_networks = ['128.0.0.0/1']", "is too large"),
        ("trusted_networks = ['2000::/8']", "is too large"),
        ("trusted_networks = ['edge']", "neither an IP address"),
        ("connections = 0", "hadoop_rpc.connections must be"),
        ("idle_time = '0s'", "hadoop_rpc.idle_time must be"),
        ("kerberos.principal = 'gateway@A'", "SERVICE/HOST@REALM"),
        ("kerberos.principal = 'gateway/_HOST@A'", "instead of _HOST"),
        ("kerberos.principal = 'gateway/host@A'", without_key),
        (
            "kerberos = { principal = 'gateway/host@A', protection = [] }",
            "at least one of",
        ),
        (
            "kerberos = { principal = 'gateway/host@A', auth_to_local = ['RULE:[1:$2]'] }",
            "auth_to_local",
        ),
    ] {
        let settings = format!("[hadoop_rpc]\nlisten = '127.0.0.1:0'\n{settings}");
        let error = bind_server(&settings).await.err().expect(&settings);
        assert!(format!("{error:#}").contains(expected), "{error:#}");
    }
}
