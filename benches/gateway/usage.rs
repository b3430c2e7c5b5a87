//! The duration of a usage report in stores of two sizes, and the cost of adding usage to the totals. Entry point:
//! [`measure_usage`].
//!
//! The stores have no jobs: the usage of that many jobs is committed directly, and flushed as the gateway would.

use std::{collections::BTreeMap, path::Path, time::Instant};

use futures_util::future::join_all;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use schedgate::{
    pb,
    testing::{
        self, Changes, CommitBatch, ResourceTime, Resources, Sqlite, UsageEntry, UsageInterval,
        UsageKey,
    },
};
use tempfile::TempDir;

use crate::{
    deployment::Deployment, h2_client::H2Client, load::allocate_sequence_number,
    operations::run_job_lifecycle, server::Store, statistics::format_significant,
    workload::Workload,
};

pub const SECTION_NAME: &str = "Usage";

const HOUR_MS: i64 = 3_600_000;
const DAY_COUNT: i64 = 30;
const JOB_DURATION_MS: i64 = 60_000;
const QUEUE_COUNT: u32 = 1000;
const CLUSTER_COUNT: u32 = 2;
const SUMS_PER_SLICE: usize = 50_000;
const RUN_COUNT: usize = 7;
const CONCURRENT_LIFECYCLES: usize = 16;

/// The jobs of the smaller store, and the users of both, are those of a full run divided by `divisor`.
pub async fn measure_usage(divisor: u32) {
    let user_count = 10_000 / divisor;
    // Starting at noon, a report has the most hours that are not part of a whole day.
    let today = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs() as i64 / 86_400;
    let start_hour = (today - DAY_COUNT - 1) * 24 + 12;

    println!(
        "\n| Usage of 30 days by {user_count} users | Whole report, ms | Ratio |\n|---|---|---|"
    );
    let mut baseline_ms = None;
    for job_count in [1_000_000 / divisor, 10_000_000 / divisor] {
        let directory = TempDir::new().unwrap();
        generate_totals(directory.path(), start_hour, job_count, user_count);
        let deployment =
            Deployment::start_empty(Workload::SMALL, "", Store::Sqlite(directory.path())).await;

        let duration_ms = measure_report(deployment.get_client(), start_hour, job_count).await;
        let ratio = duration_ms / *baseline_ms.get_or_insert(duration_ms);
        println!(
            "| {job_count} jobs | {} | {ratio:.2} |",
            format_significant(duration_ms)
        );
    }
    measure_flush_cost(50_000 / divisor as usize).await;
}

/// Each user has one queue, and each job a random user, cluster and hour. A report reads no hourly total of a whole day,
/// so the jobs of each such day are all in its first hour, which makes generating them ten times faster.
fn generate_totals(directory: &Path, start_hour: i64, job_count: u32, user_count: u32) {
    let whole_days = start_hour / 24 + 1..start_hour / 24 + DAY_COUNT;
    let mut rng = StdRng::seed_from_u64(1);
    let mut job_counts = BTreeMap::<_, i64>::new();
    for _ in 0..job_count {
        let mut hour = start_hour + rng.random_range(0..DAY_COUNT * 24);
        if whole_days.contains(&(hour / 24)) {
            hour -= hour % 24;
        }
        let key = (
            hour,
            rng.random_range(0..user_count),
            rng.random_range(0..CLUSTER_COUNT),
        );
        *job_counts.entry(key).or_default() += 1;
    }

    let mut changes = Changes::default();
    for ((hour, user, cluster), job_count) in job_counts {
        let key = UsageKey {
            user: format!("user{user}"),
            queue: format!("root.q{}", user % QUEUE_COUNT),
            cluster: format!("c{cluster}"),
            is_external: false,
        };
        let interval = UsageInterval {
            start_time_ms: hour * HOUR_MS,
            end_time_ms: hour * HOUR_MS + JOB_DURATION_MS,
            usage: ResourceTime::from_allocation(
                &Resources::new(1024, 1),
                job_count * JOB_DURATION_MS,
            ),
            job_count,
        };
        changes.usage_entries.push(UsageEntry { key, interval });
    }
    commit_and_flush(directory, &changes);
}

fn commit_and_flush(directory: &Path, changes: &Changes) {
    let database = Sqlite::open_with_lock(directory).unwrap();
    let mut store = testing::Store::open(&database).unwrap();
    let mut leadership = store.get_leadership().unwrap();
    let batch = CommitBatch::new(changes, Default::default());
    store.commit_batch(&mut leadership, &batch).unwrap();

    let mut flush = store.start_usage_flush().unwrap();
    while let Some(current) = flush {
        flush = store
            .flush_usage(&leadership, current, SUMS_PER_SLICE)
            .unwrap();
    }
}

/// Returns the median duration of reading all pages, in milliseconds.
async fn measure_report(client: &H2Client, start_hour: i64, expected_job_count: u32) -> f64 {
    let request = pb::ListUsageRequest {
        start_time: pb::to_timestamp(start_hour * HOUR_MS),
        end_time: pb::to_timestamp((start_hour + DAY_COUNT * 24) * HOUR_MS),
        group_by: vec![pb::UsageDimension::User.into()],
        page_size: 1000,
        ..Default::default()
    };

    let mut durations = Vec::new();
    for _ in 0..RUN_COUNT {
        let start_time = Instant::now();
        let job_count = count_reported_jobs(client, request.clone()).await;
        durations.push(start_time.elapsed());
        assert_eq!(job_count, i64::from(expected_job_count));
    }
    durations.sort();
    durations[RUN_COUNT / 2].as_secs_f64() * 1000.0
}

async fn count_reported_jobs(client: &H2Client, mut request: pb::ListUsageRequest) -> i64 {
    let mut job_count = 0;
    loop {
        let page: pb::ListUsageResponse = client.call_rpc("QueueService/ListUsage", &request).await;
        job_count += page.rows.iter().map(|row| row.job_count).sum::<i64>();
        if page.next_page_token.is_empty() {
            return job_count;
        }
        request.page_token = page.next_page_token;
    }
}

/// Runs at least `min_job_count` jobs, and prints the CPU time of the report that flushes their usage.
async fn measure_flush_cost(min_job_count: usize) {
    let workload = Workload::SMALL;
    let settings = workload.build_cluster_settings();
    let deployment = Deployment::start_empty(workload, &settings, Store::default()).await;
    let client = deployment.get_client();

    let initial_cpu_time = deployment.server.read_cpu_time();
    let mut job_count = 0;
    while job_count < min_job_count {
        let lifecycles = (0..CONCURRENT_LIFECYCLES)
            .map(|_| run_job_lifecycle(&workload, client, allocate_sequence_number()));
        job_count += join_all(lifecycles).await.into_iter().sum::<usize>();
    }
    let job_cpu_time = deployment.server.read_cpu_time() - initial_cpu_time;

    let reported_count = count_reported_jobs(client, pb::ListUsageRequest::default()).await;
    let flush_cpu_time = deployment.server.read_cpu_time() - initial_cpu_time - job_cpu_time;
    assert_eq!(reported_count, job_count as i64);
    println!(
        "\nAdding the usage of {job_count} jobs to the totals takes {}% of the CPU time of running them.",
        format_significant(100.0 * flush_cpu_time.div_duration_f64(job_cpu_time))
    );
}
