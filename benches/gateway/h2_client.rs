//! A minimal HTTP/2 client, which uses little CPU so that the server is the bottleneck. It panics on any error status.

use std::{path::Path, sync::Arc};

use bytes::{BufMut, Bytes, BytesMut};
use futures_util::future::join_all;
use h2::{RecvStream, client::SendRequest};
use http::{HeaderValue, Method, header};
use prost::Message;
use rustls::pki_types::{CertificateDer, pem::PemObject};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

pub const CONNECTION_COUNT: usize = 4;
/// The compression flag and the message length.
const GRPC_PREFIX_BYTES: usize = 5;

/// Must be called before any rustls or reqwest client is built.
#[allow(
    deprecated,
    reason = "the only other provider, aws-lc, needs cmake to build"
)]
pub fn install_crypto_provider() {
    rustls::crypto::ring::default_provider()
        .install_default()
        .expect("no provider is installed yet");
}

#[derive(Clone, Copy)]
pub struct Credentials<'a> {
    pub ca_file: &'a Path,
    pub token: &'a str,
}

/// Opens `CONNECTION_COUNT` connections, which use TLS if there are `credentials`.
pub async fn connect_clients(address: &str, credentials: Option<Credentials<'_>>) -> Vec<H2Client> {
    join_all((0..CONNECTION_COUNT).map(|_| H2Client::connect(address, credentials))).await
}

/// One connection. A `method` parameter has the format `Service/Method`.
pub struct H2Client {
    sender: SendRequest<Bytes>,
    authority: http::uri::Authority,
    authorization: Option<HeaderValue>,
}

impl H2Client {
    pub async fn connect(address: &str, credentials: Option<Credentials<'_>>) -> Self {
        let tcp_stream = TcpStream::connect(address).await.unwrap();
        tcp_stream.set_nodelay(true).unwrap();

        let sender = match credentials {
            None => perform_handshake(tcp_stream).await,
            Some(Credentials { ca_file, .. }) => {
                let server_name = "localhost".try_into().unwrap();
                let tls_stream = build_tls_connector(ca_file)
                    .connect(server_name, tcp_stream)
                    .await
                    .unwrap();
                perform_handshake(tls_stream).await
            }
        };
        let authorization =
            credentials.map(|Credentials { token, .. }| format!("Bearer {token}").parse().unwrap());

        Self {
            sender,
            authority: address.parse().unwrap(),
            authorization,
        }
    }

    /// Starts a gRPC call, and returns its response body.
    pub async fn open_stream(&self, method: &str, request: &impl Message) -> RecvStream {
        let mut frame = BytesMut::with_capacity(GRPC_PREFIX_BYTES + request.encoded_len());
        frame.put_u8(0);
        frame.put_u32(request.encoded_len() as u32);
        request.encode(&mut frame).unwrap();

        let path = format_rpc_path(method);
        let response = self
            .send_request(Method::POST, path, "application/grpc", frame.freeze())
            .await;
        let headers = response.headers();
        assert!(
            !headers.contains_key("grpc-status"),
            "{method}: {headers:?}"
        );
        response.into_body()
    }

    pub async fn call_rpc<Response: Message + Default>(
        &self,
        method: &str,
        request: &impl Message,
    ) -> Response {
        let mut body = self.open_stream(method, request).await;
        let frame = read_body(&mut body).await;

        let trailers = body.trailers().await.unwrap().unwrap();
        assert_eq!(trailers["grpc-status"], "0", "{method}: {trailers:?}");
        Response::decode(&frame[GRPC_PREFIX_BYTES..]).unwrap()
    }

    /// Like `call_rpc`, but skips the fields of the response.
    pub async fn send_rpc(&self, method: &str, request: &impl Message) {
        self.call_rpc::<()>(method, request).await;
    }

    /// Calls an RPC with a JSON `request`, and returns the response body.
    pub async fn call_json(&self, method: &str, request: String) -> String {
        self.call_http(Method::POST, format_rpc_path(method), request)
            .await
    }

    /// Sends a JSON `body`, which may be empty, and returns the response body. Panics unless the status is 200.
    pub async fn call_http(&self, http_method: Method, path: String, body: String) -> String {
        let response = self
            .send_request(http_method, path.clone(), "application/json", body.into())
            .await;
        let status = response.status();
        let body = String::from_utf8(read_body(&mut response.into_body()).await).unwrap();
        assert_eq!(status, 200, "{path}: {body}");
        body
    }

    async fn send_request(
        &self,
        http_method: Method,
        path: String,
        content_type: &'static str,
        body: Bytes,
    ) -> http::Response<RecvStream> {
        let uri = http::Uri::builder()
            .scheme("http")
            .authority(self.authority.clone())
            .path_and_query(path)
            .build()
            .unwrap();
        let mut request = http::Request::builder()
            .method(http_method)
            .uri(uri)
            .header(header::CONTENT_TYPE, HeaderValue::from_static(content_type))
            .body(())
            .unwrap();
        if let Some(authorization) = &self.authorization {
            request
                .headers_mut()
                .insert(header::AUTHORIZATION, authorization.clone());
        }

        let mut sender = self.sender.clone().ready().await.unwrap();
        let (response, mut request_stream) = sender.send_request(request, false).unwrap();
        request_stream.send_data(body, true).unwrap();
        response.await.unwrap()
    }
}

fn format_rpc_path(method: &str) -> String {
    format!("/schedgate.v1.{method}")
}

fn build_tls_connector(ca_file: &Path) -> tokio_rustls::TlsConnector {
    let mut roots = rustls::RootCertStore::empty();
    roots
        .add(CertificateDer::from_pem_file(ca_file).unwrap())
        .unwrap();

    let provider = rustls::crypto::CryptoProvider::get_default().unwrap();
    let mut config = rustls::ClientConfig::builder_with_provider(provider.clone())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    Arc::new(config).into()
}

async fn perform_handshake(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
) -> SendRequest<Bytes> {
    let (sender, connection) = h2::client::Builder::new()
        .initial_window_size(8 << 20)
        .initial_connection_window_size(64 << 20)
        .handshake(stream)
        .await
        .unwrap();
    tokio::spawn(connection);
    sender
}

/// Returns the next chunk of `body`, or `None` at the end of the stream.
pub async fn read_chunk(body: &mut RecvStream) -> Option<Bytes> {
    let chunk = body.data().await?.ok()?;
    body.flow_control().release_capacity(chunk.len()).ok()?;
    Some(chunk)
}

/// Returns the next message of a gRPC stream. Panics if its last chunk also has a part of a later message.
pub async fn read_message<Response: Message + Default>(body: &mut RecvStream) -> Response {
    let mut frame = Vec::new();
    loop {
        frame.extend_from_slice(&read_chunk(body).await.expect("the stream ended"));
        if let Some((&[_, length @ ..], message)) = frame.split_first_chunk::<GRPC_PREFIX_BYTES>() {
            let length = u32::from_be_bytes(length) as usize;
            if message.len() >= length {
                assert_eq!(message.len(), length, "a chunk has a second message");
                return Response::decode(message).unwrap();
            }
        }
    }
}

async fn read_body(body: &mut RecvStream) -> Vec<u8> {
    let mut bytes = Vec::new();
    while let Some(chunk) = read_chunk(body).await {
        bytes.extend_from_slice(&chunk);
    }
    bytes
}
