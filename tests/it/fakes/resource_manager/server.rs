//! The listeners and HTTP servers of the fake YARN cluster, and the handle through which a test controls it.

use axum::{
    Router,
    body::Bytes,
    extract::Query,
    http::{HeaderMap, Method, Uri, header},
    response::Response,
};
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{
    rest_api::{RestRequest, route_request},
    rpc_server::serve_rpc_connection,
    state::{HaState, YarnState},
};
use crate::fakes::shared_state::SharedState;

/// One cluster, with a web port and an RPC port for each of its ResourceManagers.
pub struct FakeResourceManager {
    pub urls: Vec<String>,
    pub rpc_addresses: Vec<String>,
    state: SharedState<YarnState>,
    _servers: JoinSet<()>,
}

impl FakeResourceManager {
    pub async fn start(ha_states: &[HaState]) -> Self {
        let state = SharedState::new(YarnState::new(ha_states));

        let mut urls = Vec::new();
        let mut rpc_addresses = Vec::new();
        let mut servers = JoinSet::new();
        for server_index in 0..ha_states.len() {
            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            urls.push(format!("http://{}", listener.local_addr().unwrap()));
            servers.spawn(accept_connections(
                listener,
                server_index,
                state.clone(),
                serve_connection,
            ));

            let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
            rpc_addresses.push(listener.local_addr().unwrap().to_string());
            servers.spawn(accept_connections(
                listener,
                server_index,
                state.clone(),
                serve_rpc_connection,
            ));
        }

        Self {
            urls,
            rpc_addresses,
            state,
            _servers: servers,
        }
    }

    /// Reads or modifies the cluster's state atomically.
    pub fn with_state<T>(&self, operation: impl FnOnce(&mut YarnState) -> T) -> T {
        self.state.with_lock(operation)
    }

    /// Returns the YARN state of an application that must exist.
    pub fn get_app_state(&self, app_id: &str) -> &'static str {
        self.with_state(|state| state.find_app(app_id).unwrap().state)
    }

    pub async fn wait_until(&self, predicate: impl Fn(&YarnState) -> bool) {
        let is_satisfied = self.state.wait_with_timeout(predicate).await;
        assert!(
            is_satisfied,
            "timed out waiting for the fake ResourceManager, whose applications are {:?}",
            self.with_state(|state| state.apps.clone())
        );
    }

    /// Waits for `request_count` more requests that start with `prefix`.
    pub async fn wait_for_requests(&self, request_count: usize, prefix: &str) {
        let target_count = self.with_state(|state| state.count_requests(prefix)) + request_count;
        self.wait_until(|state| state.count_requests(prefix) >= target_count)
            .await;
    }

    /// Waits until the gateway has started `poll_count` more polls.
    pub async fn wait_for_polls(&self, poll_count: usize) {
        self.wait_for_requests(poll_count, "GET metrics").await;
    }

    /// Waits until the gateway has processed at least one complete poll that started after this call.
    pub async fn wait_for_complete_poll(&self) {
        self.wait_for_polls(3).await;
    }
}

/// A connection to one ResourceManager, which a restart closes.
#[derive(Clone, Copy)]
pub(super) struct Connection {
    /// The index in [`YarnState::ha_states`].
    pub server_index: usize,
    cluster_timestamp: i64,
}

impl Connection {
    pub fn is_closed(self, state: &YarnState) -> bool {
        state.cluster_timestamp != self.cluster_timestamp
            || state.ha_states[self.server_index] == HaState::Down
    }
}

async fn accept_connections<F: Future<Output = ()> + Send + 'static>(
    listener: TcpListener,
    server_index: usize,
    state: SharedState<YarnState>,
    serve: fn(TcpStream, Connection, SharedState<YarnState>) -> F,
) {
    let mut connection_tasks = JoinSet::new();
    loop {
        let (stream, _) = listener.accept().await.unwrap();
        let connection = Connection {
            server_index,
            cluster_timestamp: state.with_lock(|state| state.cluster_timestamp),
        };
        connection_tasks.spawn(serve(stream, connection, state.clone()));
    }
}

async fn serve_connection(
    stream: TcpStream,
    connection: Connection,
    state: SharedState<YarnState>,
) {
    let handler_state = state.clone();
    let handler = move |method: Method, uri: Uri, Query(query), headers: HeaderMap, body: Bytes| async move {
        let prefix = handler_state.with_lock(|state| state.proxy.get_api_prefix());
        let path = uri.path().trim_start_matches(&prefix).to_owned();
        let authorization = headers
            .get(header::AUTHORIZATION)
            .map_or("", |value| value.to_str().unwrap());
        handler_state.with_lock(|state| state.requests.push(format!("{method} {path}")));

        // The request runs in its own task, so that it takes effect even if the caller disconnects.
        let request = RestRequest {
            method,
            path,
            query,
            authorization: authorization.to_owned(),
            body,
        };
        let task = tokio::spawn(serve_request(request, connection, handler_state));
        match task.await.unwrap() {
            Some(response) => response,
            None => std::future::pending().await,
        }
    };

    let service = TowerToHyperService::new(Router::new().fallback(handler));
    tokio::select! {
        _ = http1::Builder::new().serve_connection(TokioIo::new(stream), service) => {}
        () = state.wait_for(|state| connection.is_closed(state)) => {}
    }
}

async fn serve_request(
    mut request: RestRequest,
    connection: Connection,
    state: SharedState<YarnState>,
) -> Option<Response> {
    state.wait_for(|state| !state.is_paused).await;

    state.with_lock(|state| {
        if state.is_unresponsive || connection.is_closed(state) {
            return None;
        }
        if let Some(response) = state.proxy.filter_request(&mut request) {
            return Some(response);
        }
        let ha_state = state.ha_states[connection.server_index];
        route_request(state, ha_state, &request)
    })
}
