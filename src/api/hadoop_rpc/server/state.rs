//! The shared state of Hadoop clients' connections, and the lifecycle of one connection.

use std::{
    collections::BTreeMap,
    io,
    net::{IpAddr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use anyhow::Context;
use tokio::{
    net::TcpStream,
    sync::{OwnedSemaphorePermit, Semaphore},
    time::timeout,
};

use super::{
    call_loop::serve_calls,
    channel::Channel,
    connection_error::{ConnectionError, ConnectionResult},
    handshake::authenticate_client,
    metrics::HadoopMetrics,
};
use crate::{
    api::{
        hadoop_rpc::{
            CallHandler, HadoopRpcSettings,
            auth::{KerberosAuth, SimpleAuth},
            call::RpcPeer,
        },
        server::state::ServerState,
    },
    gateway::operations::{CallerUsage, LimiterConfig, Permit, ServerLimiter, log_denial},
};

pub(super) const MAX_FRAME_BYTES: usize = 2 << 20;
const EVICTION_INTERVAL: Duration = Duration::from_secs(5);

/// Validated settings.
pub struct HadoopConfig {
    pub(super) simple_auth: SimpleAuth,
    pub(super) kerberos_auth: Option<KerberosAuth>,
    pub(super) idle_time: Duration,
    handshake_time: Duration,
    /// Limits the connections and their memory separately from gRPC's, so that neither starves the
    /// other. Calls count against the limits that all ingresses share.
    limiter: ServerLimiter,
    file_permits: Arc<Semaphore>,
}

impl HadoopConfig {
    /// `file_count` is the number of file descriptors that these connections may use.
    pub fn new(
        settings: &HadoopRpcSettings,
        listen_address: SocketAddr,
        groups_by_user: &BTreeMap<String, Vec<String>>,
        file_count: usize,
    ) -> anyhow::Result<Self> {
        let kerberos_settings = settings.kerberos.as_ref();
        Ok(Self {
            simple_auth: SimpleAuth::new(settings, listen_address)?,
            kerberos_auth: kerberos_settings
                .map(|settings| KerberosAuth::new(settings, groups_by_user))
                .transpose()
                .context("hadoop_rpc.kerberos")?,
            idle_time: settings.idle_time,
            handshake_time: settings.handshake_time,
            limiter: ServerLimiter::new(&LimiterConfig {
                max_connections: settings.connections,
                max_message_bytes: settings.message_memory_mb << 20,
                max_calls: 0,
                max_streams: 0,
                calls_per_second: 0,
            }),
            file_permits: Arc::new(Semaphore::new(file_count)),
        })
    }
}

pub struct ConnectionPermit {
    address_permit: Permit,
    _file_permit: OwnedSemaphorePermit,
}

pub(in crate::api) struct HadoopServer {
    pub config: HadoopConfig,
    pub shared: Arc<ServerState>,
    pub handler: Arc<dyn CallHandler>,
    pub metrics: HadoopMetrics,
}

impl HadoopServer {
    /// Returns `None` if `address` has its share of the connections, or no file descriptor is available.
    pub fn acquire_connection_permit(&self, address: IpAddr) -> Option<ConnectionPermit> {
        let address_permit = self.config.limiter.acquire_connection_permit(address);
        let file_permit = self.config.file_permits.clone().try_acquire_owned();
        let (Ok(address_permit), Ok(file_permit)) = (address_permit, file_permit) else {
            self.metrics.record_connection_error("too_many_connections");
            return None;
        };

        Some(ConnectionPermit {
            address_permit,
            _file_permit: file_permit,
        })
    }

    /// Periodically evicts the usage records of addresses without a connection. Never returns.
    pub async fn run_eviction_loop(&self) {
        loop {
            tokio::time::sleep(EVICTION_INTERVAL).await;
            self.config.limiter.evict_idle_callers();
        }
    }

    pub async fn serve_connection(
        &self,
        stream: TcpStream,
        address: SocketAddr,
        permit: ConnectionPermit,
    ) -> io::Result<()> {
        let _connection_guard = self.metrics.track_connection();
        stream.set_nodelay(true)?;
        let usage = permit.address_permit.usage();
        let mut channel = Channel::new(stream, &self.config.limiter, usage.clone());

        let Err(error) = self.serve_channel(&mut channel, address, usage).await else {
            return Ok(());
        };
        if let ConnectionError::Unauthorized(denial) = &error {
            log_denial("hadoop_rpc_handshake", address, None, denial);
        }
        if let Some(reason) = error.get_reason() {
            self.metrics.record_connection_error(reason);
            tracing::debug!(%address, %error, "closing a Hadoop client's connection");
        }
        Box::pin(channel.close_with_error(&error)).await;
        Ok(())
    }

    async fn serve_channel(
        &self,
        channel: &mut Channel<'_>,
        address: SocketAddr,
        usage: &Arc<CallerUsage>,
    ) -> ConnectionResult<()> {
        let handshake = timeout(
            self.config.handshake_time,
            authenticate_client(self, channel, address),
        );
        // Boxed, so that its state is not part of the connection's task for the whole connection.
        let handshake = Box::pin(self.shared.shutdown.run_until_cancelled(handshake));
        let Some(result) = handshake.await else {
            return Ok(());
        };

        let peer = RpcPeer {
            server: self.shared.clone(),
            address,
            caller: result.map_err(|_| ConnectionError::HandshakeTimeout)??,
            usage: usage.clone(),
        };
        serve_calls(self, channel, Arc::new(peer)).await
    }
}
