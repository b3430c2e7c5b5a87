//! Forwarding to the leader, and the verification of forward tokens.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use parking_lot::Mutex;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use super::{
    client::{CORDON_CLUSTER, GET_CLUSTER, LEASE_JOBS, build_cluster_frame, get_error_reason},
    credentials::TestCredentials,
    stub_backend::fetch_identity,
    stub_server::StubServer,
};
use crate::{
    api::leader_locator::{Leader, LeaderLocator},
    gateway::Identity,
};

const PROXY_SETTINGS: &str =
    "auth = { administrators = ['root'], trusted_proxy.addresses = ['127.0.0.1'] }";
const TOKEN_HEADER: &str = "schedgate-forwarded";
const UNCORDON_CLUSTER: &str = "/schedgate.v1.ClusterService/UncordonCluster";
const SHARED_SECRET: [u8; 32] = [1; 32];
const OTHER_SECRET: [u8; 32] = [2; 32];

struct StubLocator {
    leader: Mutex<Leader>,
    secret: [u8; 32],
    sync_count: AtomicUsize,
}

#[async_trait::async_trait]
impl LeaderLocator for StubLocator {
    fn get_leader(&self) -> Leader {
        self.leader.lock().clone()
    }

    fn get_shared_secret(&self) -> Vec<u8> {
        self.secret.to_vec()
    }

    async fn wait_for_sync(&self) {
        self.sync_count.fetch_add(1, Relaxed);
    }
}

async fn start_replica(
    settings: &str,
    leader: Leader,
    secret: [u8; 32],
) -> (StubServer, Arc<StubLocator>) {
    let locator = Arc::new(StubLocator {
        leader: Mutex::new(leader),
        secret,
        sync_count: AtomicUsize::new(0),
    });
    let server = StubServer::start_replica(settings, Some(locator.clone())).await;
    (server, locator)
}

fn to_leader(server: &StubServer) -> Leader {
    Leader::Remote(server.address.to_string())
}

#[tokio::test]
async fn write_is_forwarded_over_tls_with_the_callers_identity() {
    let mut credentials = TestCredentials::new();
    let token = credentials.issue_token(Identity {
        user: "alice".into(),
        groups: vec!["ops".into()],
        administrator: true,
        ..Identity::default()
    });
    let settings = credentials.format_settings();
    let (leader, _) = start_replica(&settings, Leader::Local, SHARED_SECRET).await;
    let (follower, locator) = start_replica(&settings, to_leader(&leader), SHARED_SECRET).await;
    let alice = credentials
        .create_client(follower.address)
        .with_token(&token);
    let get_counts = || {
        [
            leader.backend.get_call_count(),
            follower.backend.get_call_count(),
            locator.sync_count.load(Relaxed),
        ]
    };

    let cluster = alice
        .call_cluster_method(CORDON_CLUSTER, "east")
        .await
        .unwrap();
    let identity_at_leader: Identity = serde_json::from_str(&cluster.message).unwrap();
    assert_eq!(get_counts(), [1, 0, 1]);
    assert_eq!(identity_at_leader, fetch_identity(&alice).await.unwrap());
    assert_eq!(get_counts(), [1, 1, 1], "a read is not forwarded");

    let (_, response) = alice.post_json(CORDON_CLUSTER, r#"{"id": "west"}"#).await;
    assert_eq!(response["cluster"]["id"], "west");
    let status = alice
        .call_cluster_method(CORDON_CLUSTER, "missing")
        .await
        .unwrap_err();
    assert_eq!(get_error_reason(&status), "NOT_FOUND");
    assert_eq!(get_counts(), [3, 1, 3]);

    assert_eq!(alice.get_status_code(LEASE_JOBS).await, Code::Ok);
}

#[tokio::test]
async fn without_a_leader_writes_are_unavailable_and_reads_succeed() {
    let (first, first_locator) = start_replica("", Leader::Unknown, SHARED_SECRET).await;
    let (second, _) = start_replica("", to_leader(&first), SHARED_SECRET).await;

    for (case, leader) in [
        ("unknown", Leader::Unknown),
        ("forwarding cycle", to_leader(&second)),
    ] {
        *first_locator.leader.lock() = leader;
        let client = first.create_client();
        let status = client
            .call_cluster_method(CORDON_CLUSTER, "east")
            .await
            .unwrap_err();
        assert_eq!(status.code(), Code::Unavailable, "{case}");
        assert!(status.get_details_retry_info().is_some(), "{case}");
        assert_eq!(
            client.get_status_code(GET_CLUSTER).await,
            Code::Ok,
            "{case}"
        );
    }

    *first_locator.leader.lock() = Leader::Local;
    let client = second.create_client();
    assert_eq!(client.get_status_code(CORDON_CLUSTER).await, Code::Ok);

    first.shutdown.cancel();
    first.serve_task.await.unwrap().unwrap();
    assert_eq!(
        client.get_status_code(CORDON_CLUSTER).await,
        Code::Unavailable
    );
}

#[tokio::test]
async fn forwarded_call_is_unavailable_after_the_leader_changes() {
    let (old_leader, _) = start_replica("", Leader::Local, SHARED_SECRET).await;
    let (follower, locator) = start_replica("", to_leader(&old_leader), SHARED_SECRET).await;
    let client = follower.create_client();
    let call =
        tokio::spawn(async move { client.call_cluster_method(CORDON_CLUSTER, "block").await });
    old_leader.wait_for_in_flight(1).await;

    *locator.leader.lock() = Leader::Local;
    assert_eq!(call.await.unwrap().unwrap_err().code(), Code::Unavailable);
}

/// Returns the token with which a follower forwards root's call to cordon `east`.
async fn capture_forward_token(secret: [u8; 32]) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let leader = Leader::Remote(listener.local_addr().unwrap().to_string());
    let echo_token = async |headers: http::HeaderMap| {
        assert!(!headers.contains_key("x-forwarded-user"));
        Status::aborted(headers[TOKEN_HEADER].to_str().unwrap()).into_http::<axum::body::Body>()
    };
    tokio::spawn(axum::serve(listener, axum::Router::new().fallback(echo_token)).into_future());

    let (follower, _) = start_replica(PROXY_SETTINGS, leader, secret).await;
    let root = follower
        .create_client()
        .with_header("x-forwarded-user", "root");
    let status = root
        .call_cluster_method(CORDON_CLUSTER, "east")
        .await
        .unwrap_err();
    status.message().into()
}

#[tokio::test]
async fn forward_token_is_valid_once_for_one_method_and_body() {
    let (leader, _) = start_replica(PROXY_SETTINGS, Leader::Local, SHARED_SECRET).await;
    let send_with_token = async |token: &str, path: &str, id: &str| {
        let client = leader.create_client().with_header(TOKEN_HEADER, token);
        let response = client.send_raw_grpc(path, build_cluster_frame(id)).await;
        Status::from_header_map(response.headers()).map(|status| status.code())
    };

    let used_token = capture_forward_token(SHARED_SECRET).await;
    assert_eq!(
        send_with_token(&used_token, CORDON_CLUSTER, "east").await,
        None
    );

    for (case, token, path, id) in [
        ("replayed", used_token, CORDON_CLUSTER, "east"),
        (
            "other body",
            capture_forward_token(SHARED_SECRET).await,
            CORDON_CLUSTER,
            "west",
        ),
        (
            "other method",
            capture_forward_token(SHARED_SECRET).await,
            UNCORDON_CLUSTER,
            "east",
        ),
        (
            "other secret",
            capture_forward_token(OTHER_SECRET).await,
            CORDON_CLUSTER,
            "east",
        ),
        ("unsigned", "root".into(), CORDON_CLUSTER, "east"),
    ] {
        let code = send_with_token(&token, path, id).await;
        assert_eq!(code, Some(Code::Unauthenticated), "{case}");
    }
    assert_eq!(leader.backend.get_call_count(), 1);
}

#[tokio::test]
async fn leader_with_authentication_rejects_a_follower_without_it() {
    let (leader, _) = start_replica(PROXY_SETTINGS, Leader::Local, SHARED_SECRET).await;
    let (follower, _) = start_replica("", to_leader(&leader), SHARED_SECRET).await;

    let code = follower
        .create_client()
        .get_status_code(CORDON_CLUSTER)
        .await;
    assert_eq!(code, Code::Unauthenticated);
}
