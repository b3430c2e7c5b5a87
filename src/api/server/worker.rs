//! A thread that serves connections on its own single-threaded runtime.

use std::{
    io,
    net::SocketAddr,
    sync::{Arc, mpsc},
    thread,
};

use tokio::{net::TcpStream, runtime, sync::watch};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{connection::serve_connection, router::RequestRouter};
use crate::api::hadoop_rpc::HadoopServer;

/// Dropping it stops the thread.
pub struct Worker {
    runtime: runtime::Handle,
    router: Arc<RequestRouter>,
    /// Each open connection holds a receiver.
    connection_tracker: watch::Sender<()>,
    stop_guard: DropGuard,
    thread: thread::JoinHandle<()>,
}

impl Worker {
    pub fn start(router: RequestRouter) -> io::Result<Self> {
        let (handle_sender, handle_receiver) = mpsc::sync_channel(1);
        let stop_token = CancellationToken::new();
        let stop_guard = stop_token.clone().drop_guard();

        let thread = thread::Builder::new().name("serve".into()).spawn(move || {
            match runtime::Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    handle_sender.send(Ok(runtime.handle().clone())).ok();
                    runtime.block_on(stop_token.cancelled());
                    runtime.shutdown_background();
                }
                Err(error) => {
                    handle_sender.send(Err(error)).ok();
                }
            }
        })?;

        Ok(Self {
            runtime: handle_receiver.recv().map_err(io::Error::other)??,
            router: Arc::new(router),
            connection_tracker: watch::Sender::new(()),
            stop_guard,
            thread,
        })
    }

    pub fn get_connection_count(&self) -> usize {
        self.connection_tracker.receiver_count()
    }

    /// Serves `stream` on this worker, or closes it if `address` has too many connections.
    pub fn spawn_connection(&self, stream: TcpStream, address: SocketAddr) {
        let limiter = self.router.server().admission.limiter();
        let Ok(permit) = limiter.acquire_connection_permit(address.ip()) else {
            tracing::debug!(%address, "too many connections");
            return;
        };

        let router = self.router.clone();
        self.spawn_task(stream, address, move |stream| async move {
            let _permit = permit;
            serve_connection(stream, address, &router).await
        });
    }

    /// Like [`Self::spawn_connection`], for a Hadoop client.
    pub fn spawn_hadoop_connection(
        &self,
        server: &Arc<HadoopServer>,
        stream: TcpStream,
        address: SocketAddr,
    ) {
        let Some(permit) = server.acquire_connection_permit(address.ip()) else {
            tracing::debug!(%address, "too many connections");
            return;
        };

        let server = server.clone();
        self.spawn_task(stream, address, move |stream| async move {
            server.serve_connection(stream, address, permit).await
        });
    }

    fn spawn_task<F: Future<Output = io::Result<()>> + Send>(
        &self,
        stream: TcpStream,
        address: SocketAddr,
        serve: impl FnOnce(TcpStream) -> F + Send + 'static,
    ) {
        // The stream must be registered again, with this worker's runtime.
        let std_stream = stream.into_std();
        let tracker = self.connection_tracker.subscribe();
        self.runtime.spawn(async move {
            let _tracker = tracker;
            let result = match std_stream.and_then(TcpStream::from_std) {
                Ok(stream) => serve(stream).await,
                Err(error) => Err(error),
            };
            if let Err(error) = result {
                tracing::debug!(%address, %error, "a connection failed");
            }
        });
    }

    /// Returns once every connection has closed.
    pub async fn wait_for_drain(&self) {
        self.connection_tracker.closed().await;
    }

    /// Drops the thread's remaining tasks, and joins it.
    pub async fn stop(self) {
        drop(self.stop_guard);

        let result = tokio::task::spawn_blocking(|| self.thread.join()).await;
        if !matches!(result, Ok(Ok(()))) {
            tracing::error!("a worker thread panicked");
        }
    }
}
