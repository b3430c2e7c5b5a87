//! A server's lifecycle: bind, accept connections, and drain.

use std::{io, net::SocketAddr, num::NonZeroUsize, sync::Arc, thread, time::Duration};

use anyhow::Context;
use futures_util::future::{OptionFuture, join_all};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_util::sync::CancellationToken;

use super::{
    backend::Backend,
    file_limit::{ConnectionCounts, raise_file_limit},
    health::add_builtin_routes,
    router::RequestRouter,
    settings::{LimitSettings, ServerSettings},
    state::ServerState,
    worker::Worker,
};
use crate::{
    api::{
        auth::Authenticator,
        grpc::forward_token::NonceCache,
        hadoop_rpc::{HadoopConfig, HadoopMetrics, HadoopServer},
        telemetry::Metrics,
    },
    gateway::operations::{
        AdmissionConfig, AdmissionController, LimiterConfig, log_suppressed_count,
    },
    tls::install_crypto_provider,
};

const LISTEN_BACKLOG: u32 = 4096;
const ACCEPT_RETRY_DELAY: Duration = Duration::from_millis(100);

/// Listening sockets with validated settings.
pub struct Server {
    listener: TcpListener,
    address: SocketAddr,
    authenticator: Authenticator,
    admission: AdmissionController,
    limits: LimitSettings,
    hadoop: Option<HadoopListener>,
}

struct HadoopListener {
    listener: TcpListener,
    address: SocketAddr,
    config: HadoopConfig,
}

impl Server {
    /// Rejects settings that would expose the gateway. Connections wait until [`Self::serve`].
    pub async fn bind(address: SocketAddr, settings: ServerSettings) -> anyhow::Result<Self> {
        settings.validate(address)?;
        install_crypto_provider();

        let hadoop_settings = &settings.hadoop_rpc;
        let connection_counts = raise_file_limit(ConnectionCounts {
            http: settings.limits.connections,
            hadoop_rpc: hadoop_settings
                .listen
                .map_or(0, |_| hadoop_settings.connections),
        })?;
        let hadoop = bind_hadoop_listener(&settings, connection_counts.hadoop_rpc)?;

        let limits = settings.limits;
        let authenticator = Authenticator::new(&settings.tls, settings.auth)?;
        let admission = AdmissionController::new(AdmissionConfig {
            limits: LimiterConfig {
                max_connections: connection_counts.http,
                max_calls: limits.calls,
                max_streams: limits.streams,
                max_message_bytes: limits.message_memory_mb << 20,
                calls_per_second: limits.calls_per_second,
            },
            max_call_duration: limits.call_time,
            public_metrics: settings.telemetry.public_metrics,
            user_mapping: authenticator.get_user_mapping(),
        });

        let listener =
            bind_listener(address).with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self {
            address: listener.local_addr()?,
            listener,
            authenticator,
            admission,
            limits,
            hadoop,
        })
    }

    pub fn local_addr(&self) -> SocketAddr {
        self.address
    }

    pub fn hadoop_rpc_address(&self) -> Option<SocketAddr> {
        self.hadoop.as_ref().map(|hadoop| hadoop.address)
    }

    /// Serves until `shutdown` is cancelled, and then drains: it accepts no new call, ends watches
    /// and long polls with `UNAVAILABLE`, and waits up to `limits.drain_time` for other calls to
    /// finish. Tasks that handlers have spawned are dropped.
    pub async fn serve(self, backend: Backend, shutdown: CancellationToken) -> anyhow::Result<()> {
        let mut metrics = Metrics::new(backend.metrics);
        self.admission
            .limiter()
            .blocking_pool()
            .register_metrics(metrics.get_registry_mut());
        let hadoop = self
            .hadoop
            .map(|hadoop| (hadoop, HadoopMetrics::register(metrics.get_registry_mut())));
        let state = Arc::new(ServerState {
            authenticator: self.authenticator,
            admission: self.admission,
            metrics,
            leader_locator: backend.leader_locator,
            nonce_cache: NonceCache::default(),
            shutdown,
        });
        let routes = add_builtin_routes(backend.routes, &state);

        let thread_count = self.limits.threads.or(thread::available_parallelism().ok());
        let mut workers = Vec::new();
        for _ in 0..thread_count.map_or(1, NonZeroUsize::get) {
            let router = RequestRouter::new(&state, routes.clone(), backend.static_files.clone());
            workers.push(Worker::start(router).context("cannot start a worker thread")?);
        }

        let hadoop_loops = hadoop.map(|(hadoop, metrics)| {
            let server = HadoopServer {
                config: hadoop.config,
                shared: state.clone(),
                handler: backend.hadoop_handler,
                metrics,
            };
            run_hadoop_loops(hadoop.listener, server, &workers)
        });
        let server_loops = async {
            tokio::join!(
                run_accept_loop(self.listener, &workers, Worker::spawn_connection),
                OptionFuture::from(hadoop_loops),
                run_maintenance_loop(&state),
                state.authenticator.run_jwks_refresh()
            );
        };
        state.shutdown.run_until_cancelled(server_loops).await;

        let drain = join_all(workers.iter().map(Worker::wait_for_drain));
        if tokio::time::timeout(self.limits.drain_time, drain)
            .await
            .is_err()
        {
            let connections = state.admission.limiter().get_connection_count();
            tracing::warn!(
                connections,
                "closing the connections that did not finish within limits.drain_time"
            );
        }

        join_all(workers.into_iter().map(Worker::stop)).await;
        log_suppressed_count();
        Ok(())
    }
}

fn bind_listener(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = match address {
        SocketAddr::V4(_) => TcpSocket::new_v4()?,
        SocketAddr::V6(_) => TcpSocket::new_v6()?,
    };
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(LISTEN_BACKLOG)
}

/// Returns `None` unless `hadoop_rpc.listen` is set.
fn bind_hadoop_listener(
    settings: &ServerSettings,
    file_count: usize,
) -> anyhow::Result<Option<HadoopListener>> {
    let Some(address) = settings.hadoop_rpc.listen else {
        return Ok(None);
    };
    let config = HadoopConfig::new(&settings.hadoop_rpc, address, &settings.groups, file_count)?;
    if file_count < settings.hadoop_rpc.connections {
        tracing::warn!(
            connections = file_count,
            "the hard limit on open files allows fewer connections than hadoop_rpc.connections"
        );
    }

    let listener = bind_listener(address)
        .with_context(|| format!("hadoop_rpc.listen: cannot listen on {address}"))?;
    Ok(Some(HadoopListener {
        address: listener.local_addr()?,
        listener,
        config,
    }))
}

/// Calls `spawn_connection` for each connection, with the worker that has the fewest.
async fn run_accept_loop(
    listener: TcpListener,
    workers: &[Worker],
    spawn_connection: impl Fn(&Worker, TcpStream, SocketAddr),
) {
    loop {
        match listener.accept().await {
            Ok((stream, address)) => {
                if let Some(worker) = workers
                    .iter()
                    .min_by_key(|worker| worker.get_connection_count())
                {
                    spawn_connection(worker, stream, address);
                }
            }
            Err(error) => {
                tracing::warn!(%error, "cannot accept a connection");
                tokio::time::sleep(ACCEPT_RETRY_DELAY).await;
            }
        }
    }
}

async fn run_hadoop_loops(listener: TcpListener, server: HadoopServer, workers: &[Worker]) {
    let server = Arc::new(server);
    let accept_loop = run_accept_loop(listener, workers, |worker, stream, address| {
        worker.spawn_hadoop_connection(&server, stream, address);
    });
    tokio::join!(accept_loop, server.run_eviction_loop());
}

async fn run_maintenance_loop(state: &Arc<ServerState>) {
    loop {
        tokio::time::sleep(state.authenticator.reload_interval()).await;
        state.admission.limiter().evict_idle_callers();
        log_suppressed_count();

        let state = state.clone();
        let reload = tokio::task::spawn_blocking(move || state.authenticator.reload_files());
        if let Err(error) = reload.await {
            tracing::error!(%error, "credentials were not reloaded");
        }
    }
}
