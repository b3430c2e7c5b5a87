//! Serves one connection: TLS, HTTP/1.1 or HTTP/2, the idle timeout, and graceful shutdown.

use std::{
    convert::Infallible,
    io,
    net::SocketAddr,
    pin::pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use futures_util::FutureExt;
use hyper::service::service_fn;
use hyper_util::{
    rt::{TokioExecutor, TokioIo, TokioTimer},
    server::conn::auto,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;

use super::{coalescing::CoalescingStream, peer::Peer, router::RequestRouter};
use crate::{api::auth::ClientCertificate, error::Error, gateway::operations::log_denial};

const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);
/// A connection that starts no call for this long is shut down gracefully: open streams continue.
const IDLE_TIMEOUT: Duration = Duration::from_secs(300);
const PING_INTERVAL: Duration = Duration::from_secs(30);
/// The timeout for a client without a call in progress to acknowledge GOAWAY. Many clients do not read
/// an idle connection.
const GOAWAY_GRACE_PERIOD: Duration = Duration::from_millis(100);
const MAX_CALLS_PER_CONNECTION: u32 = 1024;
const MAX_HEADER_BYTES: u32 = 32 << 10;

pub async fn serve_connection(
    stream: TcpStream,
    address: SocketAddr,
    router: &RequestRouter,
) -> io::Result<()> {
    let server = router.server();
    stream.set_nodelay(true)?;
    let mut peer = Peer {
        address,
        certificate: None,
        local_user_denial: server.authenticator.check_local_user(&stream).err(),
        usage: Arc::default(),
    };

    let Some(tls) = server.authenticator.get_tls() else {
        return serve_http(stream, peer, router).await;
    };

    let handshake = timeout(
        HANDSHAKE_TIMEOUT,
        TlsAcceptor::from(tls.config.clone()).accept(stream),
    );
    let Some(handshake_result) = server.shutdown.run_until_cancelled(handshake).await else {
        return Ok(());
    };
    let stream = match handshake_result? {
        Ok(stream) => stream,
        Err(error) => {
            audit_handshake_error(&error, address);
            return Err(error);
        }
    };

    let (_, tls_session) = stream.get_ref();
    peer.certificate = tls_session.peer_certificates().map(ClientCertificate::new);
    serve_http(stream, peer, router).await
}

fn audit_handshake_error(error: &io::Error, address: SocketAddr) {
    let tls_error = error.get_ref().and_then(|source| source.downcast_ref());
    if let Some(tls_error @ rustls::Error::InvalidCertificate(_)) = tls_error {
        log_denial(
            "handshake",
            address,
            None,
            &Error::Unauthenticated(tls_error.to_string()),
        );
    }
}

async fn serve_http(
    stream: impl AsyncRead + AsyncWrite + Unpin + Send + 'static,
    peer: Peer,
    router: &RequestRouter,
) -> io::Result<()> {
    let peer = Arc::new(peer);
    let has_recent_call = AtomicBool::new(false);
    let service = service_fn(|request| {
        has_recent_call.store(true, Relaxed);
        router
            .route_request(request, peer.clone())
            .map(Ok::<_, Infallible>)
    });

    let http = configure_http();
    let mut connection =
        pin!(http.serve_connection(TokioIo::new(CoalescingStream(stream)), service));

    let shutdown = router.server().shutdown.child_token();
    let idle_or_shutdown = shutdown.run_until_cancelled(wait_for_idle_timeout(&has_recent_call));
    tokio::select! {
        biased;
        result = &mut connection => return result.map_err(io::Error::other),
        _ = idle_or_shutdown => connection.as_mut().graceful_shutdown(),
    }

    tokio::select! {
        result = connection => result.map_err(io::Error::other),
        () = wait_for_calls_to_end(&peer) => Ok(()),
    }
}

fn configure_http() -> auto::Builder<TokioExecutor> {
    let mut http = auto::Builder::new(TokioExecutor::new());
    http.http1()
        .timer(TokioTimer::new())
        .max_buf_size(2 * MAX_HEADER_BYTES as usize);
    http.http2()
        .timer(TokioTimer::new())
        .auto_date_header(false)
        .keep_alive_interval(PING_INTERVAL)
        .keep_alive_timeout(IDLE_TIMEOUT)
        .max_concurrent_streams(MAX_CALLS_PER_CONNECTION)
        .max_header_list_size(MAX_HEADER_BYTES);
    http
}

async fn wait_for_idle_timeout(has_recent_call: &AtomicBool) {
    sleep(IDLE_TIMEOUT).await;
    while has_recent_call.swap(false, Relaxed) {
        sleep(IDLE_TIMEOUT).await;
    }
}

/// Returns once no call holds `peer` at the start or at the end of a grace period.
async fn wait_for_calls_to_end(peer: &Arc<Peer>) {
    loop {
        let had_no_calls = Arc::strong_count(peer) == 1;
        sleep(GOAWAY_GRACE_PERIOD).await;
        if had_no_calls && Arc::strong_count(peer) == 1 {
            return;
        }
    }
}
