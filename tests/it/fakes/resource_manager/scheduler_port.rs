//! The port on which a ResourceManager serves one ApplicationMaster, with DIGEST-MD5 authentication.

use base64::{Engine, engine::general_purpose::STANDARD};
use bytes::Bytes;
use md5::{Digest, Md5};
use prost::Message;
use schedgate::testing::hadoop::pb::{self, rpc_sasl::State as SaslState};
use tokio::{
    io::{self, AsyncReadExt},
    net::{TcpListener, TcpStream},
};

use super::{
    rpc_server::{read_frame, write_response},
    state::RpcResponse,
};
use crate::fakes::shared_state::SharedState;

const SERVER_COUNT: usize = 2;
const CHALLENGE: &str =
    r#"realm="default",nonce="nonce",qop="auth",charset=utf-8,algorithm=md5-sess"#;

#[derive(Clone, Debug, Default)]
pub struct SchedulerState {
    /// The index of the server that accepts connections.
    pub active_index: Option<usize>,
    /// Each increment closes all connections.
    pub restart_count: usize,
    /// Only the token of this key is valid.
    pub key_id: u8,
    /// Each heartbeat's response has the token of this key.
    pub next_key_id: Option<u8>,
    pub is_attempt_ended: bool,
    /// The next registration takes effect, but its connection closes without a response.
    pub drops_registration_response: bool,
    /// `None` while the master is not registered.
    pub response_id: Option<i32>,
    pub connection_count: usize,
    pub result: Option<pb::FinishApplicationMasterRequest>,
}

impl SchedulerState {
    /// Restarts the ResourceManagers, which lose the registration and activate the next key.
    pub fn restart(&mut self, active_index: Option<usize>) {
        self.active_index = active_index;
        self.restart_count += 1;
        self.response_id = None;
        self.key_id = self.next_key_id.take().unwrap_or(self.key_id);
    }

    fn handle_call(&mut self, method: &str, request: Bytes) -> RpcResponse {
        if self.is_attempt_ended {
            return build_exception("ApplicationAttemptNotFoundException", "no such attempt");
        }

        match (method, self.response_id) {
            ("registerApplicationMaster", None) => {
                self.response_id = Some(0);
                Ok(Vec::new())
            }
            ("registerApplicationMaster", Some(_)) => build_exception(
                "InvalidApplicationMasterRequestException",
                "Application Master is already registered : application_1_0001",
            ),
            (_, None) => build_exception("ApplicationMasterNotRegisteredException", ""),
            ("allocate", Some(response_id)) => {
                let request = pb::AllocateRequest::decode_length_delimited(request).unwrap();
                assert_eq!(request.response_id(), response_id);
                self.response_id = Some(response_id + 1);

                let response = pb::AllocateResponse {
                    response_id: self.response_id,
                    am_rm_token: self.next_key_id.map(build_token),
                    ..Default::default()
                };
                Ok(response.encode_to_vec())
            }
            ("finishApplicationMaster", Some(_)) => {
                // The first response precedes the write to the state store.
                let request = Message::decode_length_delimited(request).unwrap();
                let is_unregistered = Some(self.result.replace(request).is_some());
                Ok(pb::FinishApplicationMasterResponse { is_unregistered }.encode_to_vec())
            }
            _ => panic!("unknown method {method}"),
        }
    }
}

fn build_exception(class_name: &str, message: &str) -> RpcResponse {
    let class_name = format!("org.apache.hadoop.yarn.exceptions.{class_name}");
    Err((class_name, message.to_owned()))
}

fn build_token(key_id: u8) -> pb::Token {
    pb::Token {
        identifier: vec![key_id].into(),
        password: vec![key_id; 20].into(),
        kind: "YARN_AM_RM_TOKEN".into(),
        service: String::new(),
    }
}

/// The scheduler ports of an HA pair, of which the first is initially active.
pub struct FakeScheduler {
    pub addresses: Vec<String>,
    state: SharedState<SchedulerState>,
}

impl FakeScheduler {
    pub async fn start() -> Self {
        let state = SharedState::new(SchedulerState {
            active_index: Some(0),
            ..Default::default()
        });

        let mut addresses = Vec::new();
        for index in 0..SERVER_COUNT {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            addresses.push(listener.local_addr().unwrap().to_string());
            tokio::spawn(accept_connections(listener, index, state.clone()));
        }
        Self { addresses, state }
    }

    /// Returns the token that a container receives at its launch.
    pub fn get_initial_token(&self) -> pb::Token {
        build_token(0)
    }

    pub fn with_state<T>(&self, operation: impl FnOnce(&mut SchedulerState) -> T) -> T {
        self.state.with_lock(operation)
    }

    pub async fn wait_until(&self, predicate: impl FnMut(&SchedulerState) -> bool) {
        let is_satisfied = self.state.wait_with_timeout(predicate).await;
        assert!(is_satisfied, "{:?}", self.with_state(|state| state.clone()));
    }
}

async fn accept_connections(
    listener: TcpListener,
    index: usize,
    state: SharedState<SchedulerState>,
) {
    while let Ok((stream, _)) = listener.accept().await {
        let restart_count = state.with_lock(|state| {
            state.connection_count += 1;
            state.restart_count
        });
        let is_closed = move |state: &SchedulerState| {
            state.active_index != Some(index) || state.restart_count != restart_count
        };

        let state = state.clone();
        tokio::spawn(async move {
            tokio::select! {
                biased;
                () = state.wait_for(is_closed) => {}
                _ = serve_calls(stream, &state) => {}
            }
        });
    }
}

async fn serve_calls(mut stream: TcpStream, state: &SharedState<SchedulerState>) -> io::Result<()> {
    let mut preamble = [0; 7];
    stream.read_exact(&mut preamble).await?;
    assert_eq!(&preamble, b"hrpc\x09\0\xdf");

    let token = build_token(state.with_lock(|state| state.key_id));
    authenticate_client(&mut stream, &token).await?;
    let _context = read_frame(&mut stream).await?;

    loop {
        let (call_id, mut frame) = read_frame(&mut stream).await?;
        let header = pb::RequestHeader::decode_length_delimited(&mut frame).unwrap();
        let response = state.with_lock(|state| state.handle_call(&header.method_name, frame));

        if state.with_lock(|state| std::mem::take(&mut state.drops_registration_response)) {
            return Ok(());
        }
        write_response(&mut stream, call_id, response).await?;
    }
}

async fn authenticate_client(stream: &mut TcpStream, token: &pb::Token) -> io::Result<()> {
    let (call_id, _) = read_frame(stream).await?;
    let offer = pb::RpcSasl {
        state: SaslState::Negotiate.into(),
        token: None,
        auths: vec![pb::SaslAuth {
            method: "TOKEN".into(),
            mechanism: "DIGEST-MD5".into(),
            protocol: Some(String::new()),
            server_id: Some("default".into()),
            challenge: Some(CHALLENGE.into()),
        }],
    };
    write_response(stream, call_id, Ok(offer.encode_to_vec())).await?;

    let (_, frame) = read_frame(stream).await?;
    let initiation = pb::RpcSasl::decode_length_delimited(frame).unwrap();
    let directives = str::from_utf8(initiation.token()).unwrap();
    let (_, suffix) = directives.split_once("cnonce=\"").unwrap();
    let (client_nonce, _) = suffix.split_once('"').unwrap();

    if !directives.contains(&compute_digest(token, client_nonce, "AUTHENTICATE")) {
        let class_name = "org.apache.hadoop.security.token.SecretManager$InvalidToken";
        let exception = Err((class_name.to_owned(), "Invalid AMRMToken".to_owned()));
        write_response(stream, call_id, exception).await?;
        return Err(io::ErrorKind::PermissionDenied.into());
    }

    let server_proof = format!("rspauth={}", compute_digest(token, client_nonce, ""));
    let success = pb::RpcSasl {
        state: SaslState::Success.into(),
        token: Some(server_proof.into()),
        auths: Vec::new(),
    };
    write_response(stream, call_id, Ok(success.encode_to_vec())).await
}

/// Computes the `response-value` of RFC 2831, section 2.1.2.1.
fn compute_digest(token: &pb::Token, client_nonce: &str, method: &str) -> String {
    let user = STANDARD.encode(&token.identifier);
    let password = STANDARD.encode(&token.password);
    let secret = Md5::digest(format!("{user}:default:{password}"));

    let a1 = hash_to_hex(&[&secret[..], b":nonce:", client_nonce.as_bytes()].concat());
    let a2 = hash_to_hex(format!("{method}:/default").as_bytes());
    hash_to_hex(format!("{a1}:nonce:00000001:{client_nonce}:auth:{a2}").as_bytes())
}

fn hash_to_hex(bytes: &[u8]) -> String {
    format!("{:032x}", u128::from_be_bytes(Md5::digest(bytes).into()))
}
