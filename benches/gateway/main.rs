//! Benchmarks the gateway binary over real sockets, with a no-op tonic service as the baseline, and prints Markdown
//! tables.
//!
//! `cargo bench` runs only this program. `benches/run` first measures Hadoop, and adds the comparison with it.

mod agent;
mod cli_latency;
mod comparison;
mod dedicated_queue;
mod deployment;
mod h2_client;
#[allow(dead_code, reason = "the tests use the other items")]
#[path = "../../src/api/tests/hadoop_client.rs"]
mod hadoop_client;
mod json_rpcs;
mod load;
mod operations;
mod paired;
mod paired_rows;
mod queue_creation;
mod queue_write_rpcs;
mod read_rpcs;
mod report_rpcs;
mod rpcs;
mod sample_jobs;
mod scenarios;
mod scheduler_scaling;
mod server;
#[path = "../../tests/it/harness/serving_line.rs"]
mod serving_line;
mod statistics;
mod storage;
mod store_scaling;
mod suite;
mod ui_latency;
mod usage;
mod watch_rpcs;
mod workload;
mod write_rpcs;
mod writer_cycles;
mod yarn_api;

use std::{collections::BTreeMap, path::PathBuf};

use clap::Parser;
// `hadoop_client` imports it from its parent module.
use schedgate::testing::hadoop;

use crate::{
    comparison::{HadoopResults, SUMMARY_ROWS},
    deployment::Deployment,
    load::LoadConfig,
    paired::WorkerRole,
    paired_rows::PairedOptions,
    sample_jobs::run_sample_jobs,
    server::Store,
    statistics::{Measurement, Samples, format_significant},
    ui_latency::{UiLatency, measure_ui_latency},
    workload::Workload,
    writer_cycles::format_cycle_row,
    yarn_api::{measure_yarn_api, remove_stored_yarn_cluster},
};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Args {
    /// Measures only the RPCs whose row name contains this string. `Usage` and `Storage` select those sections
    #[arg(default_value = "")]
    name_filter: String,
    /// Smoke test: short runs and a fraction of the jobs
    #[arg(long)]
    quick: bool,
    /// Skips the large deployment, which takes minutes to populate
    #[arg(long)]
    small: bool,
    /// Makes the large deployment a million pending jobs of 10,000 users in 1,000 queues, on two clusters
    #[arg(long)]
    deep: bool,
    /// For profiling: retains the large deployment's store in this directory (an absolute path), and populates it once
    #[arg(long)]
    store_directory: Option<PathBuf>,
    /// The file of Hadoop measurements that benches/compare.py writes
    #[arg(long)]
    hadoop: Option<PathBuf>,
    /// The URL of an idle ResourceManager with the leaf queues root.p0.q0 to root.p1.q4
    #[arg(long)]
    yarn: Vec<String>,
    /// The RPC address of each ResourceManager of `--yarn`, in the same order
    #[arg(long)]
    yarn_rpc: Vec<String>,
    /// The URL of an empty PostgreSQL database
    #[arg(long)]
    postgres: Option<String>,
    /// The URL of a second empty database, for the `Storage` section or for `--baseline`
    #[arg(long)]
    storage_postgres: Option<String>,
    /// Adds rows with an fsync of 2 ms, which require `strace`
    #[arg(long)]
    slow_disk: bool,
    /// The path of benches/pages.py. The `python` on PATH must have its dependencies
    #[arg(long)]
    ui_script: Option<PathBuf>,
    /// Compares this build with another binary (an absolute path), in alternating runs
    #[arg(long)]
    baseline: Option<PathBuf>,
    #[arg(long, hide = true)]
    worker_role: Option<WorkerRole>,
    #[arg(long, hide = true)]
    serve_noop: bool,
    /// Cargo passes this flag.
    #[arg(long, hide = true)]
    bench: bool,
}

impl Args {
    fn select_load_config(&self) -> LoadConfig {
        if self.quick {
            LoadConfig::QUICK
        } else {
            LoadConfig::FULL
        }
    }

    fn select_large_workload(&self) -> Workload {
        if self.quick {
            Workload::LARGE_QUICK
        } else {
            Workload::LARGE
        }
    }

    fn is_row_selected(&self, name: &str) -> bool {
        name.contains(&self.name_filter)
    }

    fn build_paired_options(&self, role: WorkerRole) -> PairedOptions<'_> {
        let postgres_url = match role {
            WorkerRole::Baseline => &self.storage_postgres,
            WorkerRole::Current => &self.postgres,
        };
        let store_directory = self.store_directory.as_ref();
        PairedOptions {
            name_filter: &self.name_filter,
            large_workload: (!self.small).then(|| self.select_large_workload()),
            large_store_directory: store_directory.map(|parent| parent.join(role.get_name())),
            postgres_url: postgres_url.as_deref(),
        }
    }

    async fn measure_storage(&self) {
        let job_count = if self.quick { 4000 } else { 100_000 };
        storage::measure_storage(job_count, self.storage_postgres.as_deref()).await;
    }

    async fn measure_ui_latency(&self, deployment: &Deployment) -> Vec<UiLatency> {
        let script_args: &[&str] = if self.quick { &["--quick"] } else { &[] };
        measure_ui_latency(deployment, self.ui_script.as_deref(), script_args).await
    }
}

/// The first table. Rows are printed as they are added, and retained for the comparison with Hadoop.
struct ThroughputTable {
    samples_by_name: BTreeMap<&'static str, Samples>,
}

impl ThroughputTable {
    fn print_header() -> Self {
        println!(
            "| Operation | Per second (range) | p50 ms | p99 ms | CPU µs |\n|---|---|---|---|---|"
        );
        Self {
            samples_by_name: BTreeMap::new(),
        }
    }

    fn add_row(&mut self, name: &'static str, samples: Samples) {
        println!("| {name} | {samples} |");
        self.samples_by_name.insert(name, samples);
    }
}

/// The small deployment's results, which are the baseline for the large deployment's.
struct Baseline {
    ui_latencies: Vec<UiLatency>,
    measurements: Vec<Measurement>,
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let args = Args::parse();
    if args.serve_noop {
        return server::serve_noop().await;
    }
    h2_client::install_crypto_provider();
    if let Some(role) = args.worker_role {
        return paired::run_worker(args.build_paired_options(role)).await;
    }
    if let Some(baseline_path) = &args.baseline {
        return paired::compare_builds(baseline_path.as_os_str());
    }

    let usage_divisor = if args.quick { 50 } else { 1 };
    if args.name_filter == usage::SECTION_NAME {
        return usage::measure_usage(usage_divisor).await;
    }
    if args.name_filter == storage::SECTION_NAME {
        return args.measure_storage().await;
    }
    let hadoop = args.hadoop.as_deref().map(HadoopResults::from_file);

    let mut table = ThroughputTable::print_header();
    if let Some(hadoop) = &hadoop {
        for Measurement { name, samples } in hadoop.list_measurements() {
            table.add_row(name, samples);
        }
    }
    table.add_row(
        "No-op tonic",
        scenarios::measure_noop(args.select_load_config()).await,
    );

    let baseline = measure_small_deployment(&args).await;
    for Measurement { name, samples } in &baseline.measurements {
        if args.small || SUMMARY_ROWS.contains(name) {
            table.add_row(name, samples.clone());
        }
    }

    measure_scenarios(&args, hadoop.as_ref(), &mut table).await;
    if let Some(hadoop) = &hadoop {
        hadoop.print_comparison(&table.samples_by_name, scenarios::measure_startup());
    }
    if args.name_filter.is_empty() {
        let job_count = if args.quick { 1000 } else { 20_000 };
        store_scaling::measure_store_scaling(args.select_load_config(), job_count).await;
        usage::measure_usage(usage_divisor).await;
        args.measure_storage().await;
    }
    let scale = if args.quick { 10 } else { 100 };
    scheduler_scaling::measure_scheduler_scaling(
        args.select_load_config(),
        scale,
        &args.name_filter,
    )
    .await;
    if !args.small {
        measure_large_deployment(&args, &baseline).await;
    }
}

async fn measure_small_deployment(args: &Args) -> Baseline {
    let deployment = Deployment::start_populated(Workload::SMALL, Store::default()).await;
    run_sample_jobs(&deployment).await;
    let ui_latencies = args.measure_ui_latency(&deployment).await;
    let config = args.select_load_config();
    let mut measurements =
        rpcs::measure_rpcs(&deployment, config, &|name| args.is_row_selected(name)).await;
    measurements
        .extend(measure_yarn_api(deployment, Store::default(), config, &args.name_filter).await);
    Baseline {
        ui_latencies,
        measurements,
    }
}

async fn measure_scenarios(
    args: &Args,
    hadoop: Option<&HadoopResults>,
    table: &mut ThroughputTable,
) {
    let config = args.select_load_config();

    if args.name_filter.is_empty() {
        let samples = scenarios::measure_with_tls(config).await;
        table.add_row(scenarios::TLS_ROW, samples);

        let samples = scenarios::measure_with_watchers(config).await;
        table.add_row(scenarios::WATCHERS_ROW, samples);

        let request_rate = hadoop.map_or(
            scenarios::DEFAULT_OPEN_LOOP_RATE,
            HadoopResults::get_max_submit_rate,
        );
        let samples = scenarios::measure_open_loop(config, request_rate).await;
        table.add_row(scenarios::OPEN_LOOP_ROW, samples);

        let samples = scenarios::measure_large_reload(config, args.select_large_workload()).await;
        table.add_row(scenarios::RELOAD_ROW, samples);
    }

    for (name, queue_count) in [
        ("SubmitJob that creates a queue, among 2,000 queues", 2000),
        (
            "SubmitJob that creates a queue, among 20,000 queues",
            20_000,
        ),
    ] {
        if name.contains(&args.name_filter) {
            let samples = queue_creation::measure_queue_creation(config, queue_count).await;
            table.add_row(name, samples);
        }
    }

    if agent::THROUGHPUT_ROW.contains(&args.name_filter) {
        let samples = agent::measure_throughput(config).await;
        table.add_row(agent::THROUGHPUT_ROW, samples);
    }
    if agent::START_LATENCY_ROW.contains(&args.name_filter) {
        let samples = agent::measure_start_latency(config).await;
        table.add_row(agent::START_LATENCY_ROW, samples);
    }

    if args.slow_disk {
        let samples = scenarios::measure_submissions(config, Store::SqliteOnSlowDisk).await;
        table.add_row("SubmitJob, with an fsync of 2 ms", samples);

        let samples = scenarios::measure_lifecycles(config, Store::SqliteOnSlowDisk).await;
        table.add_row("Submit, lease and finish, with an fsync of 2 ms", samples);
    }

    if let Some(database_url) = &args.postgres {
        let samples = scenarios::measure_lifecycles(config, Store::Postgres(database_url)).await;
        table.add_row(scenarios::POSTGRES_ROW, samples);
    }

    if !args.yarn.is_empty() {
        let burst_size = if args.quick { 100 } else { 5000 };
        let samples =
            scenarios::measure_on_yarn(config, &args.yarn, &args.yarn_rpc, burst_size).await;
        table.add_row("Submitted until ACCEPTED on YARN", samples);
    }
}

async fn measure_large_deployment(args: &Args, baseline: &Baseline) {
    let workload = if args.deep {
        Workload::DEEP_BACKLOG
    } else {
        args.select_large_workload()
    };
    let store = args
        .store_directory
        .as_deref()
        .map_or_else(Store::default, Store::Sqlite);

    let deployment = Deployment::start_populated(workload, store).await;
    let populated_peak_mib = deployment.server.read_peak_rss_mib();
    let population_row = format_cycle_row("Large, while it is populated", &deployment.server).await;
    remove_stored_yarn_cluster(deployment.get_client()).await;
    run_sample_jobs(&deployment).await;
    let deployment = deployment.kill_and_restart(store).await;
    println!(
        "\nLarge: peak RSS {} MiB during population; ready {} s after kill -9, at {} MiB.",
        format_significant(populated_peak_mib),
        format_significant(deployment.server.startup_time().as_secs_f64()),
        format_significant(deployment.server.read_peak_rss_mib())
    );

    println!("\n| Command or page | Small, ms | Large, ms |\n|---|---|---|");
    let ui_latencies = args.measure_ui_latency(&deployment).await;
    for (small, large) in baseline.ui_latencies.iter().zip(ui_latencies) {
        println!(
            "| {} | {} | {} |",
            small.name,
            format_significant(small.median_ms),
            format_significant(large.median_ms)
        );
    }

    println!(
        "\n| Call | Small, CPU µs | Large, CPU µs | Ratio | Large, per second |\n|---|---|---|---|---|"
    );
    let config = args.select_load_config();
    let mut measurements =
        rpcs::measure_rpcs(&deployment, config, &|name| args.is_row_selected(name)).await;
    let calls_row = format_cycle_row("Large, during the calls", &deployment.server).await;
    measurements.extend(measure_yarn_api(deployment, store, config, &args.name_filter).await);
    for (small, large) in baseline.measurements.iter().zip(measurements) {
        let small_median = small.samples.compute_median();
        let large_median = large.samples.compute_median();
        println!(
            "| {} | {} | {} | {:.1} | {} |",
            small.name,
            format_significant(small_median.cpu_us),
            format_significant(large_median.cpu_us),
            large_median.cpu_us / small_median.cpu_us,
            format_significant(large_median.items_per_second)
        );
    }

    println!(
        "\n| Writer | Cycles | Maximum duration (upper bound), ms | Above 100 ms |\n|---|---|---|---|"
    );
    println!("{population_row}\n{calls_row}");
}
