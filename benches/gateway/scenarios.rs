//! Benchmarks that each need a separate deployment.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use futures_util::{StreamExt, future::join_all, stream};
use schedgate::pb::{self, JobState, job_definition::Launch, stage::Size, yarn_launch::Program};

use crate::{
    deployment::{Deployment, create_working_directory},
    h2_client::{CONNECTION_COUNT, Credentials, H2Client, connect_clients, read_chunk},
    load::{
        DEFAULT_CONCURRENCY, LoadConfig, LoadGenerator, RequestCounter, allocate_sequence_number,
    },
    operations::{has_jobs, run_job_lifecycle, submit_job},
    server::{Server, Store, build_cli_command, run_checked},
    statistics::Samples,
    workload::{Workload, build_submit_request},
};

pub const TLS_ROW: &str = "GetUserLimit over TLS, with a token";
pub const WATCHERS_ROW: &str = "SubmitJob with 1,000 watchers";
pub const OPEN_LOOP_ROW: &str = "SubmitJob, open loop";
pub const RELOAD_ROW: &str = "ReloadQueues, 5,000 leaves";
pub const POSTGRES_ROW: &str = "Submit, lease and finish on PostgreSQL";

/// The open-loop request rate when there is no measured Router rate to match.
pub const DEFAULT_OPEN_LOOP_RATE: f64 = 1500.0;

const WORKLOAD: Workload = Workload::SMALL;
const STARTUP_RUN_COUNT: usize = 5;
const WATCHER_COUNT: u64 = 1000;
const WATCH_CONNECTION_COUNT: usize = 10;
const WAIT_TIMEOUT: Duration = Duration::from_secs(120);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

#[derive(Clone, Copy)]
pub struct StartupResult {
    pub startup_ms: f64,
    pub idle_rss_mib: f64,
}

async fn start_small_deployment(store: Store<'_>) -> Deployment {
    Deployment::start_empty(WORKLOAD, &WORKLOAD.build_cluster_settings(), store).await
}

pub async fn measure_noop(config: LoadConfig) -> Samples {
    let server = Server::start_noop();
    let clients = connect_clients(server.address(), None).await;

    let validate_job = async |client: &H2Client, sequence_number| {
        let request = WORKLOAD.build_validate_request(sequence_number);
        client.send_rpc("JobService/ValidateJob", &request).await;
        1
    };
    let generator = LoadGenerator {
        server: &server,
        clients: &clients,
        config,
    };
    generator
        .run_closed_loop(DEFAULT_CONCURRENCY, validate_job)
        .await
}

/// Starts a gateway repeatedly on one store, and returns the run with the median startup time.
pub fn measure_startup() -> StartupResult {
    let directory = create_working_directory(&WORKLOAD, &WORKLOAD.build_cluster_settings());

    let mut results = Vec::new();
    for _ in 0..STARTUP_RUN_COUNT {
        let server = Server::start_gateway(directory.path(), Store::default());
        results.push(StartupResult {
            startup_ms: server.startup_time().as_secs_f64() * 1e3,
            idle_rss_mib: server.read_rss_mib(),
        });
    }

    results.sort_by(|left, right| left.startup_ms.total_cmp(&right.startup_ms));
    results[STARTUP_RUN_COUNT / 2]
}

pub async fn measure_open_loop(config: LoadConfig, request_rate: f64) -> Samples {
    let deployment = start_small_deployment(Store::default()).await;
    let operation = async |client: &H2Client, sequence_number| {
        submit_job(&WORKLOAD, client, sequence_number).await
    };
    deployment
        .create_load_generator(config)
        .run_open_loop(request_rate, operation)
        .await
}

/// Measures ReloadQueues with the queue tree of `workload`, on the small deployment's clusters and without jobs.
pub async fn measure_large_reload(config: LoadConfig, workload: Workload) -> Samples {
    let settings = WORKLOAD.build_cluster_settings();
    let deployment = Deployment::start_empty(workload, &settings, Store::default()).await;
    deployment.measure_reload(config, 1).await
}

pub async fn measure_submissions(config: LoadConfig, store: Store<'_>) -> Samples {
    let deployment = start_small_deployment(store).await;
    run_submission_load(&deployment, config).await
}

async fn run_submission_load(deployment: &Deployment, config: LoadConfig) -> Samples {
    let operation = async |client: &H2Client, sequence_number| {
        submit_job(&WORKLOAD, client, sequence_number).await
    };
    deployment
        .create_load_generator(config)
        .run_closed_loop(DEFAULT_CONCURRENCY * 4, operation)
        .await
}

pub async fn measure_lifecycles(config: LoadConfig, store: Store<'_>) -> Samples {
    let deployment = start_small_deployment(store).await;
    let operation = async |client: &H2Client, sequence_number| {
        run_job_lifecycle(&WORKLOAD, client, sequence_number).await
    };
    deployment
        .create_load_generator(config)
        .run_closed_loop(16, operation)
        .await
}

/// Measures SubmitJob while each of `WATCHER_COUNT` streams watches the jobs of one user.
pub async fn measure_with_watchers(config: LoadConfig) -> Samples {
    let deployment = start_small_deployment(Store::default()).await;
    let address = deployment.server.address();
    let watch_clients =
        join_all((0..WATCH_CONNECTION_COUNT).map(|_| H2Client::connect(address, None))).await;

    for index in 0..WATCHER_COUNT {
        let client = &watch_clients[index as usize % WATCH_CONNECTION_COUNT];
        let request = pb::WatchJobsRequest {
            user: WORKLOAD.select_user(index),
            ..Default::default()
        };
        let mut events = client.open_stream("JobService/WatchJobs", &request).await;
        tokio::spawn(async move { while read_chunk(&mut events).await.is_some() {} });
    }

    run_submission_load(&deployment, config).await
}

/// Measures GetUserLimit over TLS with a token. One user sends every request, so the rate limit is disabled.
pub async fn measure_with_tls(config: LoadConfig) -> Samples {
    let directory = create_working_directory(&WORKLOAD, "");
    let security_settings = run_cli(directory.path(), "credentials init --host localhost");
    let cluster_settings = WORKLOAD.build_cluster_settings();
    let settings =
        format!("{security_settings}\n[limits]\ncalls_per_second = 0\n{cluster_settings}");
    fs::write(directory.path().join("schedgate.toml"), settings).unwrap();

    let token = run_cli(directory.path(), "credentials issue alice");
    let ca_file = directory.path().join("credentials/ca.pem");
    let credentials = Credentials {
        ca_file: &ca_file,
        token: token.trim(),
    };
    let server = Server::start_gateway(directory.path(), Store::default());
    let clients = connect_clients(server.address(), Some(credentials)).await;

    let get_user_limit = async |client: &H2Client, sequence_number| {
        let request = pb::GetUserLimitRequest {
            queue: WORKLOAD.select_queue(sequence_number),
            ..Default::default()
        };
        client.send_rpc("QueueService/GetUserLimit", &request).await;
        1
    };
    let generator = LoadGenerator {
        server: &server,
        clients: &clients,
        config,
    };
    generator
        .run_closed_loop(DEFAULT_CONCURRENCY, get_user_limit)
        .await
}

/// Runs `schedgate` with space-separated `arguments`, and returns its stdout.
fn run_cli(working_directory: &Path, arguments: &str) -> String {
    let mut command = build_cli_command(working_directory);
    command.args(arguments.split(' '));
    String::from_utf8(run_checked(&mut command)).unwrap()
}

/// Each run submits `burst_size` jobs, and lasts until the ResourceManagers at `urls` report all of them as ACCEPTED,
/// as in the Router's benchmark. The gateway's polling of one burst overlaps the next.
pub async fn measure_on_yarn(
    config: LoadConfig,
    urls: &[String],
    rpc_addresses: &[String],
    burst_size: u64,
) -> Samples {
    assert_eq!(
        urls.len(),
        rpc_addresses.len(),
        "each --yarn requires one --yarn-rpc"
    );
    let settings: String = urls
        .iter()
        .zip(rpc_addresses)
        .enumerate()
        .map(|(index, (url, rpc_address))| {
            format!(
                "[[clusters]]\nid = 'c{index}'\nkind = 'yarn'\nurls = ['{url}']\nrpc_addresses = ['{rpc_address}']\n"
            )
        })
        .collect();
    let deployment = Deployment::start_empty(WORKLOAD, &settings, Store::default()).await;
    let http_client = reqwest::Client::builder().no_proxy().build().unwrap();

    let run_burst = async |_, counter: &RequestCounter| {
        let expected_count = count_accepted_applications(&http_client, urls).await + burst_size;
        let submit_yarn_job = async |_| {
            let sequence_number = allocate_sequence_number();
            let start_time = Instant::now();
            let client = &deployment.clients[sequence_number as usize % CONNECTION_COUNT];
            let request = build_submit_request(build_yarn_job(sequence_number), sequence_number);
            client.send_rpc("JobService/SubmitJob", &request).await;
            counter.record_request(1, start_time);
        };
        stream::iter(0..burst_size)
            .for_each_concurrent(DEFAULT_CONCURRENCY, submit_yarn_job)
            .await;

        wait_until("the ResourceManagers to accept every job", async || {
            count_accepted_applications(&http_client, urls).await >= expected_count
        })
        .await;
    };

    // The first bursts warm up the ResourceManagers' JIT compilers.
    let warm_up_count = config.run_count * 2;
    let extended_config = LoadConfig {
        run_count: warm_up_count + config.run_count,
        ..config
    };
    let mut samples = deployment
        .create_load_generator(extended_config)
        .collect_samples(run_burst)
        .await;
    samples.discard_first(warm_up_count);

    let unaccepted_states = [
        JobState::Queued,
        JobState::Assigned,
        JobState::Failed,
        JobState::Lost,
    ];
    wait_until("the gateway to report every job as accepted", async || {
        !has_jobs(deployment.get_client(), &unaccepted_states).await
    })
    .await;
    samples
}

fn build_yarn_job(sequence_number: u64) -> pb::JobDefinition {
    let stage = pb::Stage {
        instances: 1,
        size: Some(Size::ResourcesText("memory=128,vcores=1".into())),
        ..Default::default()
    };
    let launch = pb::YarnLaunch {
        program: Some(Program::MasterCommand("true".into())),
        ..Default::default()
    };
    pb::JobDefinition {
        stages: vec![stage],
        launch: Some(Launch::Yarn(launch)),
        ..WORKLOAD.build_job(sequence_number)
    }
}

/// Returns the total number of applications in state ACCEPTED on the ResourceManagers at `urls`.
async fn count_accepted_applications(http_client: &reqwest::Client, urls: &[String]) -> u64 {
    let fetch_count = async |url| {
        let request = http_client
            .get(format!("{url}/ws/v1/cluster/metrics"))
            .header("accept", "application/json");
        let metrics: serde_json::Value = request.send().await.unwrap().json().await.unwrap();
        metrics["clusterMetrics"]["appsPending"].as_u64().unwrap()
    };
    join_all(urls.iter().map(fetch_count))
        .await
        .into_iter()
        .sum()
}

async fn wait_until(description: &str, condition: impl AsyncFn() -> bool) {
    let start_time = Instant::now();
    while !condition().await {
        assert!(
            start_time.elapsed() < WAIT_TIMEOUT,
            "timed out after {WAIT_TIMEOUT:?} waiting for {description}"
        );
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}
