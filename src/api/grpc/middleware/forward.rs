//! Forwards a call that needs the leader to it, with the caller's identity.
//!
//! The response is delayed until this replica is in sync, so a caller reads its own writes. A
//! forwarded call is never forwarded again.

use std::{sync::Arc, time::Duration};

use http::{HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Full};
use parking_lot::Mutex;
use tonic::{
    Code, Status,
    body::Body,
    transport::{self, Channel, ClientTlsConfig, Endpoint},
};
use tower::ServiceExt;

use super::{
    framing::UnaryResponse,
    layer::{CallResult, InnerService, Middleware},
    request_context::RequestContext,
};
use crate::{
    api::{
        auth::Tls,
        grpc::{
            forward_token::{FORWARD_TOKEN_HEADER, ForwardToken},
            methods::MethodType,
        },
        leader_locator::{Leader, LeaderLocator},
        server::state::ServerState,
    },
    error::{Error, Result},
    gateway::operations::CallContext,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);
const KEEP_ALIVE_INTERVAL: Duration = Duration::from_secs(5);
/// How often a forwarded call checks for a new leader. A suspended leader would never respond.
const LEADER_CHECK_INTERVAL: Duration = Duration::from_millis(200);
/// A connection supports about 1,000 concurrent calls, and there may be many more long polls.
const LONG_POLL_CONNECTION_COUNT: usize = 8;

pub struct ForwardLayer {
    server: Arc<ServerState>,
    channels: Mutex<Option<LeaderChannels>>,
}

impl Middleware for ForwardLayer {
    async fn handle_call(
        &self,
        call: Box<RequestContext>,
        mut inner: impl InnerService,
    ) -> CallResult {
        let policy = call.method.operation.policy();
        let locator = match &self.server.leader_locator {
            Some(locator) if policy.needs_leader => &**locator,
            _ => return inner.call(call).await,
        };

        match locator.get_leader() {
            Leader::Local => inner.call(call).await,
            Leader::Remote(address) if call.forward_token.is_none() => {
                Box::pin(self.forward_request(*call, locator, address)).await
            }
            Leader::Unknown if !policy.is_write => inner.call(call).await,
            Leader::Remote(_) | Leader::Unknown => Err(build_no_leader_error()),
        }
    }
}

impl ForwardLayer {
    pub fn new(server: Arc<ServerState>) -> Self {
        Self {
            server,
            channels: Mutex::default(),
        }
    }

    async fn forward_request(
        &self,
        call: RequestContext,
        locator: &dyn LeaderLocator,
        address: String,
    ) -> CallResult {
        let context = call.get_call_context()?.clone();
        let channel = self.get_channel(&address, call.method.method_type)?;
        let request = build_leader_request(call, &context, &locator.get_shared_secret()).await?;

        let result = tokio::select! {
            biased;
            result = send_request(channel, request, &address) => result,
            () = wait_for_leader_change(locator, &address) => Err(build_no_leader_error()),
        };

        // A rejection such as a stale etag also reveals a write, which the caller may read next.
        let is_unavailable = result
            .as_ref()
            .is_err_and(|status| status.code() == Code::Unavailable);
        if !is_unavailable {
            locator.wait_for_sync().await;
        }

        context.record_forwarding(&address);
        result
    }

    fn get_channel(&self, address: &str, method_type: MethodType) -> Result<Channel> {
        let tls = self.server.authenticator.get_tls();

        match &mut *self.channels.lock() {
            Some(channels) if channels.is_current(address, tls.as_ref()) => {
                Ok(channels.select_channel(method_type))
            }
            slot => Ok(slot
                .insert(LeaderChannels::new(address, tls)?)
                .select_channel(method_type)),
        }
    }
}

/// One worker thread's connections to the leader. Each is opened on first use.
struct LeaderChannels {
    address: String,
    tls: Option<Arc<Tls>>,
    unary_channel: Channel,
    long_poll_channels: [Channel; LONG_POLL_CONNECTION_COUNT],
}

impl LeaderChannels {
    fn new(address: &str, tls: Option<Arc<Tls>>) -> Result<Self> {
        let endpoint = build_endpoint(address, tls.as_deref())
            .map_err(|error| build_unreachable_error(address, error))?;
        Ok(Self {
            address: address.into(),
            tls,
            unary_channel: endpoint.connect_lazy(),
            long_poll_channels: std::array::from_fn(|_| endpoint.connect_lazy()),
        })
    }

    fn is_current(&self, address: &str, tls: Option<&Arc<Tls>>) -> bool {
        self.address == address && self.tls.as_ref().map(Arc::as_ptr) == tls.map(Arc::as_ptr)
    }

    fn select_channel(&mut self, method_type: MethodType) -> Channel {
        if method_type != MethodType::LongPoll {
            return self.unary_channel.clone();
        }
        self.long_poll_channels.rotate_left(1);
        self.long_poll_channels[0].clone()
    }
}

fn build_endpoint(address: &str, tls: Option<&Tls>) -> Result<Endpoint, transport::Error> {
    let scheme = if tls.is_some() { "https" } else { "http" };
    let endpoint = Endpoint::from_shared(format!("{scheme}://{address}"))?
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(KEEP_ALIVE_INTERVAL);
    let Some(tls) = tls else {
        return Ok(endpoint);
    };

    let config = ClientTlsConfig::new().timeout(CONNECT_TIMEOUT);
    endpoint.tls_config(match &tls.replica_ca {
        Some(root_store) => config.trust_anchors(root_store.roots.clone()),
        None => config.with_native_roots(),
    })
}

/// The request has none of the client's headers, and therefore not its credential.
async fn build_leader_request(
    call: RequestContext,
    context: &CallContext,
    secret: &[u8],
) -> Result<Request<Body>, Status> {
    let message = call.request.into_body().collect().await?.to_bytes();
    let identity = context.caller().identity().cloned();
    let token = ForwardToken::new(identity, call.peer.address, call.method.name(), &message);

    let mut builder = Request::post(call.method.format_path())
        .header(
            header::CONTENT_TYPE,
            HeaderValue::from_static("application/grpc"),
        )
        .header(header::TE, HeaderValue::from_static("trailers"))
        .header(FORWARD_TOKEN_HEADER, token.to_header(secret)?);
    if !context.traceparent().is_empty() {
        builder = builder.header("traceparent", context.traceparent());
    }

    let request = builder.body(Body::new(Full::new(message)));
    request.map_err(|error| Error::Internal(error.to_string()).into())
}

async fn send_request(channel: Channel, request: Request<Body>, address: &str) -> CallResult {
    let response = channel
        .oneshot(request)
        .await
        .map_err(|error| build_unreachable_error(address, error))?;
    if let Some(status) = Status::from_header_map(response.headers()) {
        return Err(status);
    }

    let (head, body) = response.into_parts();
    let body = UnaryResponse::from_body(body).await?;
    Ok(Response::from_parts(head, Body::new(body)))
}

async fn wait_for_leader_change(locator: &dyn LeaderLocator, address: &str) {
    while matches!(locator.get_leader(), Leader::Remote(leader) if leader == address) {
        tokio::time::sleep(LEADER_CHECK_INTERVAL).await;
    }
}

fn build_no_leader_error() -> Status {
    let message = "the replicas are electing a leader, or this replica cannot reach the database";
    Error::Unavailable(message.into()).into()
}

fn build_unreachable_error(address: &str, error: transport::Error) -> Error {
    let error = anyhow::Error::from(error);
    Error::Unavailable(format!(
        "the leader at {address} cannot be reached: {}",
        error.root_cause()
    ))
}
