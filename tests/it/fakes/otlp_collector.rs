//! A fake OTLP collector, which records the export requests that it receives over gRPC.

use axum::{Router, body::Body};
use bytes::Bytes;
use tokio::{net::TcpListener, task::JoinSet};

use super::shared_state::SharedState;

pub struct FakeOtlpCollector {
    pub url: String,
    request_bodies: SharedState<Vec<Bytes>>,
    _server: JoinSet<std::io::Result<()>>,
}

impl FakeOtlpCollector {
    pub async fn start() -> Self {
        let request_bodies = SharedState::new(Vec::new());
        let recorder = request_bodies.clone();
        let handler = async move |body: Bytes| {
            recorder.with_lock(|bodies| bodies.push(body));
            tonic::Status::ok("").into_http::<Body>()
        };

        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server = axum::serve(listener, Router::new().fallback(handler));

        Self {
            url,
            request_bodies,
            _server: JoinSet::from_iter([server.into_future()]),
        }
    }

    /// Returns the body of each export request so far: one uncompressed gRPC frame.
    pub fn get_request_bodies(&self) -> Vec<Bytes> {
        self.request_bodies.with_lock(|bodies| bodies.clone())
    }
}
