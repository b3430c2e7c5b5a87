//! The arguments of `agent`, its startup, and its signal handling.

use std::{convert::Infallible, future, path::PathBuf, time::Duration};

use anyhow::{Context, ensure};
use tokio::{join, select, time::sleep};
use tokio_util::sync::CancellationToken;

use super::{
    accounts::{Account, AccountPolicy, UserFlags},
    capacity::Capacity,
    cgroup::CgroupRoot,
    gpus::GpuPool,
    heartbeat::Heartbeat,
    lease_loop::LeaseLoop,
    lease_record::RecordDirectory,
    machine::Machine,
    recovery::{WATCHDOG_SUBCOMMAND, WatchdogConfig, recover_records},
    reporter::Reporter,
};
use crate::{
    cli::{
        client::Client,
        input, output,
        process::{self, SignalListener, TERMINATION_SIGNALS, Watchdog},
    },
    pb,
    resources::Resources,
};

#[derive(clap::Args)]
#[command(after_help = "Examples:
  schedgate agent laptop
  schedgate agent gpu1 --capacity memory=200g,vcores=48,gpu=4 --label region=us-east")]
pub struct Args {
    /// The id of this machine's cluster
    cluster: String,
    /// The resources to offer, such as memory=16g,vcores=8,gpu=1. Omitted memory and vcores are detected [default: the whole machine]
    #[arg(long, env = "SCHEDGATE_CAPACITY", value_name = "RESOURCES")]
    capacity: Option<Resources>,
    /// A label of the cluster, for the selectors of jobs
    #[arg(short, long, value_name = "KEY=VALUE", value_parser = input::parse_key_value)]
    label: Vec<(String, String)>,
    #[command(flatten)]
    users: UserFlags,
    /// The grace period between SIGTERM and SIGKILL when a job is stopped
    #[arg(long, env = "SCHEDGATE_GRACE", value_name = "TIME", default_value = "10s", value_parser = input::parse_duration)]
    grace: Duration,
    /// How long jobs may still run after the agent receives SIGTERM [default: until they finish]
    #[arg(long, value_name = "TIME", value_parser = input::parse_duration)]
    drain_timeout: Option<Duration>,
    /// The directory of the state from which jobs are reported after a crash [default: schedgate-agent in the user's data directory]
    #[arg(long, env = "SCHEDGATE_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
}

pub async fn run(client: &Client, args: Args) -> anyhow::Result<()> {
    let connection = &client.connection;
    process::hide_process_memory()?;
    let mut signals = SignalListener::default();
    signals.register(&TERMINATION_SIGNALS)?;

    let accounts = AccountPolicy::new(args.users, Account::from_current_user(), connection)?;
    let capacity = Capacity::detect_resources(args.capacity)?;
    let records = open_records(args.state_dir, client, &args.cluster)?;
    let cluster = build_cluster(args.cluster, args.label, &capacity.resources)?;

    // Each loop has its own client, because concurrent failures on one client would skip replicas.
    let heartbeat = Heartbeat::new(Client::new(connection.clone())?, cluster);
    let reporter = Reporter::new(Client::new(connection.clone())?);
    let cluster = select! {
        result = heartbeat.report_cluster() => result?,
        _ = signals.wait_for_termination() => return Ok(()),
    };

    let cgroup_root = acquire_cgroup_root();
    let earlier_request_ids = records.list_request_ids()?;
    let watchdog_config = WatchdogConfig {
        connection: connection.clone(),
        records: records.clone(),
    };
    print_registration(&cluster, &capacity.resources, &accounts);
    let gpus = GpuPool::new(capacity.gpu_devices);
    let machine = Machine::new(accounts, gpus, cgroup_root, args.grace)?;
    let watchdog = Watchdog::spawn(WATCHDOG_SUBCOMMAND, &watchdog_config)
        .context("cannot start the watchdog process")?;

    let (drain_token, abort_token) = (CancellationToken::new(), CancellationToken::new());
    let lease_loop = LeaseLoop {
        client,
        machine: &machine,
        reporter: &reporter,
        records: &records,
        drain_token: &drain_token,
        abort_token: &abort_token,
    };
    let recovery = recover_records(connection, &reporter, &records, earlier_request_ids);
    let run_until_drained = async {
        join!(
            lease_loop.run_until_drained(),
            heartbeat.send_until_draining(&drain_token),
            drain_token.run_until_cancelled(recovery)
        )
    };
    let unreported_count = select! {
        (count, ..) = run_until_drained => count,
        never = reporter.deliver_reports() => match never {},
        never = handle_signals(signals, args.drain_timeout, &drain_token, &abort_token) => match never {},
    };

    watchdog.kill();
    ensure!(
        unreported_count == 0,
        "no gateway has acknowledged {}: the agent's next start reports them",
        output::format_count(unreported_count as i64, "job result")
    );
    Ok(())
}

fn open_records(
    state_directory: Option<PathBuf>,
    client: &Client,
    cluster_id: &str,
) -> anyhow::Result<RecordDirectory> {
    let state_directory = state_directory
        .or_else(|| Some(dirs::data_dir()?.join("schedgate-agent")))
        .context("the current user has no data directory: set --state-dir")?;

    RecordDirectory::create(&state_directory, &client.connection, cluster_id)
        .context("the state directory (--state-dir) is not usable")
}

fn build_cluster(
    id: String,
    labels: Vec<(String, String)>,
    capacity: &Resources,
) -> anyhow::Result<pb::Cluster> {
    let partition = pb::ClusterPartition {
        capacity: Some(capacity.into()),
        ..Default::default()
    };

    Ok(pb::Cluster {
        id,
        labels: input::collect_unique_pairs("--label", labels)?,
        partitions: vec![partition],
        ..Default::default()
    })
}

/// Prints a warning unless memory limits can be enforced.
fn acquire_cgroup_root() -> Option<CgroupRoot> {
    let (cgroup_root, cause) = match CgroupRoot::from_own_cgroup() {
        Ok(root) if root.has_memory_controller() => return Some(root),
        Ok(root) => (Some(root), "its cgroup has no memory controller".into()),
        Err(error) => (None, format!("{error:#}")),
    };

    output::print_warning(&format!(
        "memory limits are not enforced, because that requires a delegated cgroup v2: {cause}"
    ));
    cgroup_root
}

fn print_registration(cluster: &pb::Cluster, capacity: &Resources, accounts: &AccountPolicy) {
    output::print_note(&format!(
        "cluster {} is {}, and offers {} to {}",
        cluster.id,
        output::format_enum(cluster.state()).to_lowercase(),
        capacity.format_human_readable(", "),
        accounts.describe_users()
    ));
}

/// The first termination signal starts the drain. The second, or `drain_timeout`, stops the remaining jobs.
async fn handle_signals(
    mut signals: SignalListener,
    drain_timeout: Option<Duration>,
    drain_token: &CancellationToken,
    abort_token: &CancellationToken,
) -> Infallible {
    let signal = signals.wait_for_termination().await;
    output::print_note(&format!(
        "draining after {signal}: running jobs may finish, and a second signal stops them"
    ));
    drain_token.cancel();

    select! {
        _ = signals.wait_for_termination() => {}
        () = sleep(drain_timeout.unwrap_or(Duration::MAX)) => {}
    }
    output::print_note("stopping the running jobs");
    abort_token.cancel();

    future::pending().await
}
