//! `schedgate serve`: starts the store, the writer thread and the server, and handles signals.

use std::{
    io,
    net::SocketAddr,
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::anyhow;
use tokio::{
    runtime,
    signal::unix::{Signal, SignalKind, signal},
    sync::oneshot,
};
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::settings::{self, Settings};
use crate::{
    api::{Backend, Server, telemetry},
    gateway::{
        Gateway, Writer, create_gateway,
        operations::{self, QueueSource},
    },
    store::Sqlite,
};

/// The threads that run the cluster drivers. Connections are served by other threads.
const DRIVER_THREAD_COUNT: usize = 2;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate serve
  schedgate serve --hadoop-conf /etc/hadoop/conf
  schedgate serve --database-url postgres://schedgate@db.example.com/schedgate
  schedgate serve --config /etc/schedgate/schedgate.toml")]
pub struct Args {
    #[command(flatten)]
    flags: Settings,
}

pub fn run(args: Args) -> anyhow::Result<()> {
    // Huge pages would save about 3% of the CPU time, and add megabytes of memory per thread. The allocator's own
    // option for them would be inherited by the commands that `run` starts.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_thp_disable(true).ok();

    let settings = Settings::load(args.flags)?;
    let runtime = runtime::Builder::new_multi_thread()
        .worker_threads(DRIVER_THREAD_COUNT)
        .thread_name("drivers")
        .enable_all()
        .build()?;

    let result = runtime.block_on(run_gateway(settings));
    runtime.shutdown_background();
    result
}

async fn run_gateway(settings: Settings) -> anyhow::Result<()> {
    let _telemetry = telemetry::init_telemetry(&settings.telemetry)?;
    let signals = ServerSignals::register()?;
    // A write beyond the file size limit must fail as it does on a full disk, and not terminate the process.
    let _file_size_signal = signal(SignalKind::from_raw(nix::libc::SIGXFSZ))?;

    let queue_source = if settings.hadoop_conf.is_empty() {
        None
    } else {
        Some(QueueSource::read(&settings.hadoop_conf)?)
    };
    let listen_address = settings::resolve_listen_address(&settings)?;
    let server = Server::bind(listen_address, settings.to_server_settings()).await?;
    let address = server.local_addr();

    // The settings are validated first, so that invalid ones never create or lock a store.
    let validated_settings = settings::ValidatedSettings::new(&settings, address)?;
    let store = settings::open_store(&settings, Sqlite::open_with_lock)?;
    let config = validated_settings.into_gateway_config(store.database);

    let (gateway, writer) = create_gateway(config, rand::make_rng());
    let writer_thread = start_writer(writer, &store.location).await?;
    if let Some(hadoop_rpc_address) = server.hadoop_rpc_address() {
        info!(%hadoop_rpc_address, "listening for Hadoop RPC");
    }
    info!(%address, store = store.location, "serving");
    log_grpcurl_hint(&settings, address);

    operations::publish_initial_queues(&gateway, queue_source).await?;
    operations::start_boost_expiry(gateway.clone()).await;
    tokio::spawn(operations::run_generator_loop(gateway.clone()));
    let abandonment_timeout = settings
        .abandoned_after
        .unwrap_or(operations::DEFAULT_ABANDONMENT_TIMEOUT);
    tokio::spawn(operations::run_abandonment_loop(
        gateway.clone(),
        abandonment_timeout,
    ));
    let shutdown = CancellationToken::new();
    tokio::spawn(handle_signals(signals, gateway.clone(), shutdown.clone()));

    let result = server
        .serve(Backend::from_gateway(&gateway), shutdown)
        .await;

    gateway.stop_writer();
    tokio::task::spawn_blocking(|| writer_thread.join())
        .await?
        .ok();
    result
}

/// Spawns the writer's thread, and waits until it has loaded the store at `store_location`.
async fn start_writer(mut writer: Writer, store_location: &str) -> anyhow::Result<JoinHandle<()>> {
    let runtime = runtime::Handle::current();
    let (start_sender, start_receiver) = oneshot::channel();

    let writer_thread = thread::Builder::new()
        .name("writer".into())
        .spawn(move || {
            let _runtime_guard = runtime.enter();
            let result = writer.load_initial_state();
            let has_started = result.is_ok();

            let is_delivered = start_sender.send(result).is_ok();
            if has_started && is_delivered {
                writer.run_event_loop();
            }
        })?;

    start_receiver
        .await?
        .map_err(|error| anyhow!("{store_location}: {error}"))?;
    Ok(writer_thread)
}

fn log_grpcurl_hint(settings: &Settings, address: SocketAddr) {
    let transport_flag = if settings.tls.certificate.is_some() {
        "-cacert CA_FILE"
    } else {
        "-plaintext"
    };
    info!("try: grpcurl {transport_flag} {address} list");
}

/// Registered before startup, so that a signal during startup is handled once the gateway serves.
struct ServerSignals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Signal,
}

impl ServerSignals {
    fn register() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hangup: signal(SignalKind::hangup())?,
        })
    }
}

/// Reloads the queues on each SIGHUP, and cancels `shutdown` on SIGTERM or SIGINT.
async fn handle_signals(
    mut signals: ServerSignals,
    gateway: Arc<Gateway>,
    shutdown: CancellationToken,
) {
    loop {
        tokio::select! {
            _ = signals.hangup.recv() => {
                tokio::spawn(operations::reload_queues_on_signal(gateway.clone()));
            }
            _ = signals.terminate.recv() => break,
            _ = signals.interrupt.recv() => break,
        }
    }

    info!("stopping");
    // Another replica can become the leader immediately, and handle the calls that arrive during the drain.
    if gateway.config.database.is_shared() {
        gateway.stop_writer();
    }
    shutdown.cancel();
}
