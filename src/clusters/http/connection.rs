//! One HTTP/1.1 connection, and the classification of its failures.

use std::time::Duration;

use anyhow::anyhow;
use bytes::Bytes;
use http_body_util::{BodyExt, Full, Limited};
use hyper::client::conn::http1::{self, SendRequest};
use hyper_util::rt::TokioIo;
use rustls::pki_types::ServerName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    task::JoinSet,
};
use tokio_rustls::TlsConnector;
use url::{Host, Url};

use super::message::{Request, Response};
use crate::clusters::runtime::{DriverError, DriverResult, ErrorKind};

/// Sufficient for a list of about 50,000 unfinished YARN applications.
const MAX_RESPONSE_BYTES: usize = 256 << 20;

/// All responses on a connection originate from the same server process. Dropping it closes the socket.
pub struct Connection {
    sender: SendRequest<Full<Bytes>>,
    base_url: Url,
    timeout: Duration,
    _connection_task: JoinSet<hyper::Result<()>>,
}

impl Connection {
    /// Connects to `base_url`. `timeout` applies to connecting, and to each later request.
    pub async fn open(base_url: &Url, tls: &TlsConnector, timeout: Duration) -> DriverResult<Self> {
        let connect = async {
            let host = match base_url.host() {
                // Unlike `host_str`, this has no brackets.
                Some(Host::Ipv6(address)) => address.to_string(),
                _ => base_url.host_str().unwrap_or_default().to_owned(),
            };
            let port = base_url.port_or_known_default().unwrap_or_default();
            let stream = TcpStream::connect((host.as_str(), port)).await?;
            stream.set_nodelay(true)?;

            if base_url.scheme() == "https" {
                let tls_stream = tls.connect(ServerName::try_from(host)?, stream).await?;
                Self::from_stream(tls_stream, base_url, timeout).await
            } else {
                Self::from_stream(stream, base_url, timeout).await
            }
        };

        with_timeout(timeout, connect).await.map_err(|error| {
            DriverError::new(
                ErrorKind::NotSent,
                format!("cannot connect to {base_url}: {error:#}"),
            )
        })
    }

    async fn from_stream(
        stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
        base_url: &Url,
        timeout: Duration,
    ) -> anyhow::Result<Self> {
        let (sender, connection_task) = http1::handshake(TokioIo::new(stream)).await?;
        Ok(Self {
            sender,
            base_url: base_url.clone(),
            timeout,
            _connection_task: JoinSet::from_iter([connection_task]),
        })
    }

    pub fn base_url(&self) -> &Url {
        &self.base_url
    }

    pub fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }

    /// Sends one request, and follows no redirect. After an error, the connection is unusable.
    pub async fn send_request(&mut self, request: &Request) -> DriverResult<Response> {
        let base_url = &self.base_url;

        let prepare = async {
            self.sender.ready().await?;
            Ok(request.to_http_request(base_url)?)
        };
        let http_request = with_timeout(self.timeout, prepare).await.map_err(|error| {
            DriverError::new(
                ErrorKind::NotSent,
                format!("cannot send to {base_url}: {error:#}"),
            )
        })?;

        // From here on, any part of the request may have reached the server.
        let exchange = async {
            let (head, body) = self.sender.send_request(http_request).await?.into_parts();
            let body = Limited::new(body, MAX_RESPONSE_BYTES)
                .collect()
                .await
                .map_err(|error| anyhow!(error))?;
            Ok(Response {
                status: head.status,
                headers: head.headers,
                body: body.to_bytes(),
                base_url: base_url.clone(),
            })
        };
        with_timeout(self.timeout, exchange).await.map_err(|error| {
            let message = format!("no response from {base_url}: {error:#}");
            DriverError::new(ErrorKind::Indeterminate, message)
        })
    }
}

async fn with_timeout<T>(
    timeout: Duration,
    operation: impl Future<Output = anyhow::Result<T>>,
) -> anyhow::Result<T> {
    match tokio::time::timeout(timeout, operation).await {
        Ok(result) => result,
        Err(_) => Err(anyhow!(
            "timed out after {}",
            humantime::format_duration(timeout)
        )),
    }
}
