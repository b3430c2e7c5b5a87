//! The rows of a paired run: those that version 0.1.0 also supports. Entry point: [`measure_paired_rows`].

use std::path::PathBuf;

use schedgate::pb;

use crate::{
    cli_latency::measure_common_command_runs,
    deployment::{Deployment, create_working_directory},
    load::LoadConfig,
    rpcs::measure_rpcs,
    scenarios,
    server::{Server, Store},
    statistics::{Sample, Samples},
    suite::{SHORT_LOAD, Suite},
    workload::Workload,
};

/// These rows use RPCs or fields that version 0.1.0 does not have, or need the sample jobs, which do.
const UNSUPPORTED_ROWS: [&str; 18] = [
    "GetJobOutput",
    "GetJobOutput, 16 KiB",
    "WaitJob",
    "CountJobs",
    "GetCaller, with a job and a queue",
    "ListQueueRevisions, 3",
    "ExportQueues, each queue",
    "GetLoadSummary",
    "ListQueues, 10 by usage",
    "ListQueues, 10 by path",
    "ListUserLimits, 10 by usage",
    "ListUsage, 10 by user",
    "ReportObservations",
    "CountPendingReasons",
    "SubmitJobs and CancelJobs of 100, each job",
    "ReportJobs, a renewal with 1 KiB of output",
    "UpdateQueues, set and unset a leaf's property",
    "Boost a leaf, and RollbackQueues",
];

pub struct PairedOptions<'a> {
    pub name_filter: &'a str,
    /// `None` skips the large deployment.
    pub large_workload: Option<Workload>,
    /// Retains the large deployment's store, which is then populated only once.
    pub large_store_directory: Option<PathBuf>,
    pub postgres_url: Option<&'a str>,
}

/// Passes each row's name and samples to `report_row`.
pub async fn measure_paired_rows(
    config: LoadConfig,
    options: PairedOptions<'_>,
    report_row: impl Fn(String, Samples),
) {
    let name_filter = options.name_filter;
    let deployment = Deployment::start_populated(Workload::SMALL, Store::default()).await;
    measure_deployment(&deployment, config, name_filter, &report_row).await;
    drop(deployment);

    measure_scenarios(config, &options, &report_row).await;

    if let Some(workload) = options.large_workload {
        let report_large_row = |name, samples| report_row(format!("Large: {name}"), samples);
        let store_directory = options.large_store_directory.as_deref();
        let store = store_directory.map_or_else(Store::default, Store::Sqlite);
        let mut deployment = Deployment::start_populated(workload, store).await;

        let mut restarts = Vec::new();
        for _ in 0..config.short_run_count.min(3) {
            (config.before_run)();
            deployment = deployment.kill_and_restart(store).await;
            restarts.push(build_startup_sample(&deployment.server));
        }
        report_large_row("Ready after `kill -9`".into(), Samples::new(restarts));

        measure_deployment(&deployment, config, name_filter, &report_large_row).await;
    }
}

async fn measure_deployment(
    deployment: &Deployment,
    config: LoadConfig,
    name_filter: &str,
    report_row: &impl Fn(String, Samples),
) {
    let is_selected = |name: &str| name.contains(name_filter) && !UNSUPPORTED_ROWS.contains(&name);
    for (name, samples) in measure_common_command_runs(deployment, config, &is_selected).await {
        report_row(name, samples);
    }

    let mut suite = Suite::new(deployment, config, &is_selected);
    suite
        .measure_rpc(
            "ReportObservations, without any",
            "JobService/ReportObservations",
            SHORT_LOAD,
            |_| pb::ReportObservationsRequest::default(),
        )
        .await;

    let mut measurements = suite.into_measurements();
    measurements.extend(measure_rpcs(deployment, config, &is_selected).await);
    for measurement in measurements {
        report_row(measurement.name.into(), measurement.samples);
    }
}

async fn measure_scenarios(
    config: LoadConfig,
    options: &PairedOptions<'_>,
    report_row: &impl Fn(String, Samples),
) {
    let is_selected = |name: &&str| name.contains(options.name_filter);

    if let Some(name) = Some("Start to ready").filter(is_selected) {
        report_row(name.into(), measure_startups(config));
    }
    if let Some(name) = Some(scenarios::TLS_ROW).filter(is_selected) {
        report_row(name.into(), scenarios::measure_with_tls(config).await);
    }
    if let Some(name) = Some(scenarios::WATCHERS_ROW).filter(is_selected) {
        report_row(name.into(), scenarios::measure_with_watchers(config).await);
    }
    if let Some(name) = Some(scenarios::OPEN_LOOP_ROW).filter(is_selected) {
        let samples = scenarios::measure_open_loop(config, scenarios::DEFAULT_OPEN_LOOP_RATE).await;
        report_row(name.into(), samples);
    }
    if let Some(name) = Some(scenarios::RELOAD_ROW).filter(is_selected) {
        let samples = scenarios::measure_large_reload(config, Workload::LARGE).await;
        report_row(name.into(), samples);
    }
    if let Some(url) = options.postgres_url {
        let samples = scenarios::measure_lifecycles(config, Store::Postgres(url)).await;
        report_row(scenarios::POSTGRES_ROW.into(), samples);
    }
}

fn measure_startups(config: LoadConfig) -> Samples {
    let settings = Workload::SMALL.build_cluster_settings();
    let directory = create_working_directory(&Workload::SMALL, &settings);

    let mut samples = Vec::new();
    for _ in 0..config.run_count {
        (config.before_run)();
        let server = Server::start_gateway(directory.path(), Store::default());
        samples.push(build_startup_sample(&server));
    }
    Samples::new(samples)
}

fn build_startup_sample(server: &Server) -> Sample {
    let seconds = server.startup_time().as_secs_f64();
    Sample {
        items_per_second: seconds.recip(),
        p50_ms: seconds * 1e3,
        p99_ms: seconds * 1e3,
        cpu_us: server.read_cpu_time().as_secs_f64() * 1e6,
    }
}
