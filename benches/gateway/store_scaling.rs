//! The cost of lists with two filters in stores of two sizes, and the rate of retention. Entry point:
//! [`measure_store_scaling`].

use std::{
    fs,
    time::{Duration, Instant},
};

use schedgate::pb::{self, JobState};

use crate::{
    deployment::{BATCH_SIZE, Deployment},
    load::{LoadConfig, allocate_sequence_number},
    operations::has_jobs,
    server::Store,
    statistics::{Measurement, format_significant},
    suite::{SHORT_LOAD, Suite},
    workload::{Workload, build_submit_request},
};

const WORKLOAD: Workload = Workload::SMALL;
const SIZE_RATIO: u64 = 10;
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Prints a table for `small_job_count` jobs and ten times as many, and the rate at which the larger store expires.
pub async fn measure_store_scaling(config: LoadConfig, small_job_count: u64) {
    let large_job_count = SIZE_RATIO * small_job_count;
    let settings = WORKLOAD.build_cluster_settings();
    let deployment = Deployment::start_empty(WORKLOAD, &settings, Store::default()).await;

    submit_interleaved_jobs(&deployment, small_job_count).await;
    let small_measurements = measure_lists(&deployment, config).await;
    submit_interleaved_jobs(&deployment, large_job_count - small_job_count).await;
    let large_measurements = measure_lists(&deployment, config).await;

    println!(
        "\n| ListJobs with two filters | {small_job_count} jobs, CPU µs | {large_job_count} jobs, CPU µs | Ratio |"
    );
    println!("|---|---|---|---|");
    for (small, large) in small_measurements.iter().zip(large_measurements) {
        let small_cpu_us = small.samples.compute_median().cpu_us;
        let large_cpu_us = large.samples.compute_median().cpu_us;
        println!(
            "| {} | {} | {} | {:.1} |",
            small.name,
            format_significant(small_cpu_us),
            format_significant(large_cpu_us),
            large_cpu_us / small_cpu_us
        );
    }

    let expiry_time = measure_expiry(deployment, &settings).await;
    let jobs_per_second = large_job_count as f64 / expiry_time.as_secs_f64();
    println!(
        "\nRetention deletes {} jobs a second.",
        format_significant(jobs_per_second)
    );
}

/// The jobs alternate between the users `even` and `odd`, each with its own queue and `parity` label.
async fn submit_interleaved_jobs(deployment: &Deployment, job_count: u64) {
    let build_request = |index: u64| {
        let sequence_number = allocate_sequence_number();
        let parity = ["even", "odd"][index as usize % 2];
        let job = pb::JobDefinition {
            user: parity.into(),
            queue: format!("root.p{}.q0", index % 2),
            labels: [("parity".into(), parity.into())].into(),
            ..WORKLOAD.build_job(sequence_number)
        };
        build_submit_request(job, sequence_number)
    };

    for _ in 0..job_count / BATCH_SIZE {
        let request = pb::SubmitJobsRequest {
            requests: (0..BATCH_SIZE).map(build_request).collect(),
        };
        deployment
            .get_client()
            .send_rpc("JobService/SubmitJobs", &request)
            .await;
    }
}

async fn measure_lists(deployment: &Deployment, config: LoadConfig) -> Vec<Measurement> {
    type SetFilter = fn(&mut pb::ListJobsRequest);
    let second_filters: [(_, SetFilter); 5] = [
        ("Both broad, with 10 matches", |request| {
            request.user = "even".into();
        }),
        ("A label, and a user without jobs", |request| {
            request.user = "absent".into();
        }),
        ("A label, and a state without jobs", |request| {
            request.states = vec![JobState::Failed.into()];
        }),
        ("A label and a user, both broad, with no match", |request| {
            request.user = "odd".into();
        }),
        (
            "A label and a parent queue, both broad, with no match",
            |request| request.queue = "p1".into(),
        ),
    ];

    let mut suite = Suite::new(deployment, config, &|_| true);
    for (name, set_filter) in second_filters {
        let mut request = pb::ListJobsRequest {
            labels: [("parity".into(), "even".into())].into(),
            page_size: 10,
            ..Default::default()
        };
        set_filter(&mut request);
        suite
            .measure_rpc(name, "JobService/ListJobs", SHORT_LOAD, |_| request.clone())
            .await;
    }
    suite.into_measurements()
}

/// Finishes every job, and returns the time from a restart with a short retention until the store is empty.
async fn measure_expiry(deployment: Deployment, cluster_settings: &str) -> Duration {
    deployment.cancel_all_jobs().await;
    let settings = format!("retention = '1ms'\n{cluster_settings}");
    fs::write(deployment.directory.path().join("schedgate.toml"), settings).unwrap();

    let start_time = Instant::now();
    let deployment = deployment.kill_and_restart(Store::default()).await;
    while has_jobs(deployment.get_client(), &[]).await {
        tokio::time::sleep(POLL_INTERVAL).await;
    }
    start_time.elapsed()
}
