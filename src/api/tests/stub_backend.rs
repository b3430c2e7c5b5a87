//! A backend that reports the requests that it receives, and whose behavior a request's `id` selects.

use std::{
    convert::Infallible,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{body::Body, extract};
use futures_util::{StreamExt, stream};
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use tokio_util::sync::CancellationToken;
use tonic::{Request, Response, Status, codec::CompressionEncoding, service::Routes};

use super::client::{Client, GET_CLUSTER, build_frame};
use crate::{
    api::grpc::{
        methods::MAX_REQUEST_BYTES,
        services::{RpcResult, split_request},
    },
    error::Error,
    gateway::{
        Identity,
        operations::{CallContext, Workload},
    },
    pb::{
        self,
        cluster_service_server::{ClusterService, ClusterServiceServer},
    },
};

pub fn build_stub_routes(backend: Arc<StubBackend>) -> Routes {
    let cluster_service = ClusterServiceServer::from_arc(backend)
        .max_decoding_message_size(MAX_REQUEST_BYTES)
        .send_compressed(CompressionEncoding::Gzip);
    Routes::from(axum::Router::new().fallback(handle_other_method)).add_service(cluster_service)
}

/// Returns the identity with which the calls of `client` reach the backend.
pub async fn fetch_identity(client: &Client) -> Result<Identity, Status> {
    let cluster = client.call_cluster_method(GET_CLUSTER, "east").await?;
    Ok(serde_json::from_str(&cluster.message).unwrap())
}

/// Responds with an empty message. A watch then remains open, and `LeaseJobs` with the header `x-wait`
/// never responds. With the header `x-echo`, the response is the last 64 bytes of the request and
/// its length.
async fn handle_other_method(request: extract::Request) -> axum::response::Response {
    let path = request.uri().path();
    if path.ends_with("LeaseJobs") && request.headers().contains_key("x-wait") {
        return std::future::pending().await;
    }

    let last_frames = if path.contains("Watch") {
        stream::pending().boxed()
    } else {
        let trailers = [(Status::GRPC_STATUS, 0.into())].into_iter().collect();
        stream::iter([Frame::trailers(trailers)]).boxed()
    };

    let mut message = Vec::new();
    if request.headers().contains_key("x-echo") {
        let body = axum::body::to_bytes(request.into_body(), usize::MAX)
            .await
            .unwrap();
        let echo = Echo {
            length: body.len() as u64,
            suffix: body[body.len().saturating_sub(64)..].to_vec(),
        };
        message = echo.encode_to_vec();
    }

    let first_frame = Frame::data(bytes::Bytes::from(build_frame(&message)));
    let frames = stream::iter([first_frame])
        .chain(last_frames)
        .map(Ok::<_, Infallible>);
    let builder = http::Response::builder().header("content-type", "application/grpc");
    builder.body(Body::new(StreamBody::new(frames))).unwrap()
}

#[derive(Message, PartialEq)]
pub struct Echo {
    #[prost(uint64, tag = "1")]
    pub length: u64,
    #[prost(bytes = "vec", tag = "2")]
    pub suffix: Vec<u8>,
}

#[derive(Default)]
pub struct StubBackend {
    call_count: AtomicUsize,
    in_flight_count: AtomicUsize,
    unblock: CancellationToken,
}

struct InFlightGuard<'a>(&'a AtomicUsize);

impl Drop for InFlightGuard<'_> {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

impl StubBackend {
    pub fn get_call_count(&self) -> usize {
        self.call_count.load(Relaxed)
    }

    pub fn get_in_flight_count(&self) -> usize {
        self.in_flight_count.load(Relaxed)
    }

    /// Unblocks the calls with the ids `block` and `compute`.
    pub fn unblock_calls(&self) {
        self.unblock.cancel();
    }

    /// Returns a cluster whose `message` is the caller's identity.
    async fn build_cluster(&self, context: &CallContext, id: &str) -> Result<pb::Cluster, Error> {
        self.call_count.fetch_add(1, Relaxed);
        self.in_flight_count.fetch_add(1, Relaxed);
        let _guard = InFlightGuard(&self.in_flight_count);

        let mut message = serde_json::to_string(&context.caller().identity()).unwrap();
        match id {
            "block" => self.unblock.cancelled().await,
            "compute" => {
                let unblock = self.unblock.clone();
                let task = move || tokio::runtime::Handle::current().block_on(unblock.cancelled());
                context
                    .blocking_pool()
                    .run_or_reject(Workload::Assumptions, context.usage(), task)
                    .await?;
            }
            "missing" => return Err(Error::not_found("cluster", id)),
            "panic" => panic!("the test requested a panic"),
            "large" => message = "x".repeat(3 << 20),
            _ => {}
        }
        Ok(pb::Cluster {
            id: id.into(),
            message,
            report_time: pb::to_timestamp(1500),
            jobs: 7,
            ..Default::default()
        })
    }
}

#[tonic::async_trait]
impl ClusterService for StubBackend {
    async fn get_cluster(
        &self,
        request: Request<pb::GetClusterRequest>,
    ) -> RpcResult<pb::GetClusterResponse> {
        let (context, request) = split_request(request)?;
        let cluster = Some(self.build_cluster(&context, &request.id).await?);
        Ok(Response::new(pb::GetClusterResponse { cluster }))
    }

    async fn cordon_cluster(
        &self,
        request: Request<pb::CordonClusterRequest>,
    ) -> RpcResult<pb::CordonClusterResponse> {
        let (context, request) = split_request(request)?;
        let cluster = Some(self.build_cluster(&context, &request.id).await?);
        Ok(Response::new(pb::CordonClusterResponse { cluster }))
    }

    async fn report_cluster(
        &self,
        _: Request<pb::ReportClusterRequest>,
    ) -> RpcResult<pb::ReportClusterResponse> {
        Ok(Response::new(Default::default()))
    }

    async fn list_clusters(
        &self,
        _: Request<pb::ListClustersRequest>,
    ) -> RpcResult<pb::ListClustersResponse> {
        Ok(Response::new(Default::default()))
    }

    async fn uncordon_cluster(
        &self,
        _: Request<pb::UncordonClusterRequest>,
    ) -> RpcResult<pb::UncordonClusterResponse> {
        Ok(Response::new(Default::default()))
    }

    async fn remove_cluster(
        &self,
        _: Request<pb::RemoveClusterRequest>,
    ) -> RpcResult<pb::RemoveClusterResponse> {
        Ok(Response::new(Default::default()))
    }
}
