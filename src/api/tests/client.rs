//! A client that can call any path, over gRPC or JSON, with any headers.
//!
//! The integration tests include this file too, so it uses only `pb` of the library.

use std::{net::SocketAddr, sync::OnceLock};

use http::{HeaderMap, HeaderName};
use http_body_util::Full;
use prost::Message;
use serde_json::{Value, json};
use tonic::{
    Code, Request, Status, Streaming,
    body::Body,
    client::Grpc,
    metadata::MetadataMap,
    transport::{self, Certificate, Channel, ClientTlsConfig, Endpoint},
};
use tonic_prost::ProstCodec;
use tonic_types::StatusExt;
use tower::ServiceExt;

use super::pb;

pub const GET_CLUSTER: &str = "/schedgate.v1.ClusterService/GetCluster";
pub const CORDON_CLUSTER: &str = "/schedgate.v1.ClusterService/CordonCluster";
pub const REPORT_CLUSTER: &str = "/schedgate.v1.ClusterService/ReportCluster";
pub const WATCH_JOBS: &str = "/schedgate.v1.JobService/WatchJobs";
pub const LEASE_JOBS: &str = "/schedgate.v1.LeaseService/LeaseJobs";
pub const HEALTH: &str = "/grpc.health.v1.Health/Check";

/// Appears in the command and the environment of [`build_task_json`].
pub const SECRET: &str = "hunter2";

/// A clone that is made after the first gRPC call shares the connection.
#[derive(Clone)]
pub struct Client {
    address: SocketAddr,
    ca_pem: Option<String>,
    identity_pem: Option<String>,
    headers: HeaderMap,
    channel: OnceLock<Channel>,
}

impl Client {
    pub fn new(address: SocketAddr) -> Self {
        #[allow(deprecated, reason = "the gateway uses this provider too")]
        let provider = rustls::crypto::ring::default_provider();
        provider.install_default().ok();

        Self {
            address,
            ca_pem: None,
            identity_pem: None,
            headers: HeaderMap::new(),
            channel: OnceLock::new(),
        }
    }

    pub fn with_ca(self, pem: &str) -> Self {
        Self {
            ca_pem: Some(pem.into()),
            ..self
        }
    }

    /// `pem` contains the client certificate and its key.
    pub fn with_certificate(self, pem: &str) -> Self {
        Self {
            identity_pem: Some(pem.into()),
            ..self
        }
    }

    pub fn with_header(mut self, name: &'static str, value: &str) -> Self {
        self.headers
            .append(HeaderName::from_static(name), value.parse().unwrap());
        self
    }

    pub fn with_token(self, token: &str) -> Self {
        self.with_header("authorization", &format!("Bearer {token}"))
    }

    fn format_url(&self) -> String {
        let scheme = if self.ca_pem.is_some() {
            "https"
        } else {
            "http"
        };
        format!("{scheme}://{}", self.address)
    }

    pub fn get_channel(&self) -> Channel {
        self.channel
            .get_or_init(|| self.build_endpoint().connect_lazy())
            .clone()
    }

    fn build_endpoint(&self) -> Endpoint {
        let endpoint = Endpoint::from_shared(self.format_url()).unwrap();
        let Some(ca_pem) = &self.ca_pem else {
            return endpoint;
        };

        let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(ca_pem));
        if let Some(pem) = &self.identity_pem {
            tls = tls.identity(transport::Identity::from_pem(pem, pem));
        }
        endpoint.tls_config(tls).unwrap()
    }

    /// Also works for a unary method, whose response is a stream of one message.
    pub async fn open_stream<R: Message + Default + 'static>(
        &self,
        path: &str,
        message: impl Message + 'static,
    ) -> Result<Streaming<R>, Status> {
        let mut grpc = Grpc::new(self.get_channel());
        grpc.ready().await.unwrap();

        let mut request = Request::new(message);
        *request.metadata_mut() = MetadataMap::from_headers(self.headers.clone());
        let response = grpc
            .server_streaming(request, path.parse().unwrap(), ProstCodec::default())
            .await?;
        Ok(response.into_inner())
    }

    pub async fn call_unary<R: Message + Default + 'static>(
        &self,
        path: &str,
        message: impl Message + 'static,
    ) -> Result<R, Status> {
        let mut responses = self.open_stream(path, message).await?;
        Ok(responses.message().await?.expect("a response"))
    }

    /// Returns the status code in the response headers of a call with an empty request.
    pub async fn get_status_code(&self, path: &str) -> Code {
        match self.open_stream::<()>(path, ()).await {
            Ok(_) => Code::Ok,
            Err(status) => status.code(),
        }
    }

    /// Calls a method whose request starts with an id, and whose response starts with a cluster.
    pub async fn call_cluster_method(&self, path: &str, id: &str) -> Result<pb::Cluster, Status> {
        let request = pb::GetClusterRequest { id: id.into() };
        let response: pb::GetClusterResponse = self.call_unary(path, request).await?;
        Ok(response.cluster.unwrap())
    }

    pub fn build_http_request(&self, method: http::Method, path: &str) -> reqwest::RequestBuilder {
        let roots = self
            .ca_pem
            .iter()
            .map(|pem| reqwest::Certificate::from_pem(pem.as_bytes()).unwrap());
        let mut builder = reqwest::Client::builder().no_proxy().tls_certs_only(roots);
        if let Some(pem) = &self.identity_pem {
            builder = builder.identity(reqwest::Identity::from_pem(pem.as_bytes()).unwrap());
        }

        let client = builder.build().unwrap();
        client
            .request(method, self.format_url() + path)
            .headers(self.headers.clone())
    }

    /// Returns the HTTP status and the body.
    pub async fn get_page(&self, path: &str) -> (u16, String) {
        let request = self.build_http_request(http::Method::GET, path);
        let response = request.send().await.unwrap();
        (response.status().as_u16(), response.text().await.unwrap())
    }

    /// Returns the HTTP status and the body.
    pub async fn post_json(&self, path: &str, body: impl Into<reqwest::Body>) -> (u16, Value) {
        let request = self
            .build_http_request(http::Method::POST, path)
            .header("content-type", "application/json");
        let response = request.body(body).send().await.unwrap();
        (response.status().as_u16(), response.json().await.unwrap())
    }

    /// Calls `Service/Method` in JSON. The error is the name of the status code.
    pub async fn call_json(&self, method_name: &str, request: Value) -> Result<Value, String> {
        let path = format!("/schedgate.v1.{method_name}");
        let (http_status, body) = self.post_json(&path, request.to_string()).await;
        if http_status == 200 {
            return Ok(body);
        }

        assert!(!body.to_string().contains(SECRET), "{body}");
        Err(body["code"].as_str().unwrap().into())
    }

    /// Sends exactly `body` as a gRPC request.
    pub async fn send_raw_grpc(&self, path: &str, body: Vec<u8>) -> http::Response<Body> {
        let body = Body::new(Full::new(bytes::Bytes::from(body)));
        let mut request = http::Request::post(path)
            .header("content-type", "application/grpc")
            .body(body)
            .unwrap();
        request.headers_mut().extend(self.headers.clone());
        self.get_channel().oneshot(request).await.unwrap()
    }
}

pub fn build_task_json(user: &str, queue: &str) -> Value {
    let stage = json!({ "instances": 1, "resourcesText": "memory=1g,vcores=1" });
    let task = json!({ "command": ["login", SECRET], "environment": { "PASSWORD": SECRET } });
    json!({ "name": "report", "user": user, "queue": queue, "stages": [stage], "task": task })
}

/// Builds a `ReportCluster` request.
pub fn build_report_json(cluster_id: &str) -> Value {
    let partition = json!({ "capacity": { "memoryMb": 65536, "vcores": 64 } });
    json!({ "cluster": { "id": cluster_id, "partitions": [partition] } })
}

pub fn build_frame(message: &[u8]) -> Vec<u8> {
    [&[0][..], &(message.len() as u32).to_be_bytes(), message].concat()
}

/// Builds the framed form of the request that [`Client::call_cluster_method`] sends.
pub fn build_cluster_frame(id: &str) -> Vec<u8> {
    build_frame(&pb::GetClusterRequest { id: id.into() }.encode_to_vec())
}

/// Returns the reason of the first violation, or else that of `ErrorInfo`, which every error has.
pub fn get_error_reason(status: &Status) -> String {
    let Some(error_info) = status.get_details_error_info() else {
        panic!("no ErrorInfo in {status:?}");
    };
    match status.get_details_bad_request() {
        Some(bad_request) => bad_request.field_violations[0].reason.clone(),
        None => error_info.reason,
    }
}
