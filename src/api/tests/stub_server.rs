//! A real server with a [`StubBackend`].

use std::{net::SocketAddr, sync::Arc, time::Duration};

use axum::routing::get;
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use super::{
    client::Client,
    hadoop_handler::StubHandler,
    stub_backend::{StubBackend, build_stub_routes},
};
use crate::api::{Backend, Server, ServerSettings, leader_locator::LeaderLocator};

const TEST_TIMEOUT: Duration = Duration::from_mins(1);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

pub struct StubServer {
    pub address: SocketAddr,
    pub backend: Arc<StubBackend>,
    pub hadoop_rpc_address: Option<SocketAddr>,
    pub hadoop_handler: Arc<StubHandler>,
    pub shutdown: CancellationToken,
    pub serve_task: JoinHandle<anyhow::Result<()>>,
}

impl StubServer {
    /// `settings` is TOML.
    pub async fn start(settings: &str) -> Self {
        Self::start_replica(settings, None).await
    }

    pub async fn start_replica(
        settings: &str,
        leader_locator: Option<Arc<dyn LeaderLocator>>,
    ) -> Self {
        let server = bind_server(settings).await.unwrap();
        let stub_backend = Arc::<StubBackend>::default();
        let hadoop_handler = Arc::<StubHandler>::default();
        let backend = Backend {
            hadoop_handler: hadoop_handler.clone(),
            routes: build_stub_routes(stub_backend.clone()),
            static_files: axum::Router::new().route("/", get("the page")),
            metrics: Default::default(),
            leader_locator,
        };

        let shutdown = CancellationToken::new();
        Self {
            address: server.local_addr(),
            backend: stub_backend,
            hadoop_rpc_address: server.hadoop_rpc_address(),
            hadoop_handler,
            serve_task: tokio::spawn(server.serve(backend, shutdown.clone())),
            shutdown,
        }
    }

    pub fn create_client(&self) -> Client {
        Client::new(self.address)
    }

    /// Waits until exactly `expected_count` calls are in the backend.
    pub async fn wait_for_in_flight(&self, expected_count: usize) {
        let has_count = async || self.backend.get_in_flight_count() == expected_count;
        wait_until("the number of calls in flight", has_count).await;
    }
}

pub async fn bind_server(settings: &str) -> anyhow::Result<Server> {
    let mut settings: ServerSettings = toml::from_str(settings)?;
    settings.auth.reload_every = Duration::from_millis(10);
    Server::bind(([127, 0, 0, 1], 0).into(), settings).await
}

/// Polls `condition` until it is true. Panics after [`TEST_TIMEOUT`].
pub async fn wait_until(description: &str, mut condition: impl AsyncFnMut() -> bool) {
    let mut interval = tokio::time::interval(POLL_INTERVAL);
    let poll_loop = async {
        while !condition().await {
            interval.tick().await;
        }
    };

    let result = tokio::time::timeout(TEST_TIMEOUT, poll_loop).await;
    assert!(result.is_ok(), "timed out waiting for {description}");
}
