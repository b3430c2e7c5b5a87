//! The bytes that a job makes the gateway write and store. Entry point: [`measure_storage`].

use futures_util::future::join_all;

use crate::{
    deployment::Deployment,
    load::allocate_sequence_number,
    operations::{finish_jobs, run_job_lifecycle, submit_batch},
    server::Store,
    statistics::format_significant,
    workload::Workload,
};

pub const SECTION_NAME: &str = "Storage";

const WORKLOAD: Workload = Workload::SMALL;
/// These are the loads of the rows "SubmitJobs of 500" and "Submit, lease and finish".
const BATCH_SIZE: u64 = 500;
const CONCURRENT_BATCHES: u64 = 8;
const CONCURRENT_LIFECYCLES: u64 = 16;

/// Each measurement uses `job_count` jobs in an empty store. `postgres_url` is that of an empty database.
pub async fn measure_storage(job_count: u64, postgres_url: Option<&str>) {
    println!("\n| For each of {job_count} jobs | Bytes |\n|---|---|");
    let print_row = |name: &str, byte_count: u64, job_count: u64| {
        let bytes_per_job = format_significant(byte_count as f64 / job_count as f64);
        println!("| {name} | {bytes_per_job} |");
    };

    let deployment = start_deployment(Store::default()).await;
    let submitted_count = submit_in_batches(&deployment, job_count).await;
    let written_bytes = deployment.server.read_written_bytes();
    print_row("Written by SubmitJobs", written_bytes, submitted_count);
    drop(deployment);

    let deployment = start_deployment(Store::default()).await;
    let finished_count = run_lifecycles(&deployment, job_count).await;
    let written_bytes = deployment.server.read_written_bytes();
    print_row("Written until finished", written_bytes, finished_count);
    print_row(
        "Stored in SQLite",
        read_sqlite_bytes(&deployment),
        finished_count,
    );
    drop(deployment);

    if let Some(url) = postgres_url {
        let deployment = start_deployment(Store::Postgres(url)).await;
        let finished_count = run_lifecycles(&deployment, job_count).await;
        drop(deployment);
        print_row(
            "Stored in PostgreSQL",
            read_postgres_bytes(url).await,
            finished_count,
        );
    }
}

async fn start_deployment(store: Store<'_>) -> Deployment {
    Deployment::start_empty(WORKLOAD, &WORKLOAD.build_cluster_settings(), store).await
}

/// Returns the number of submitted jobs, which is at least `job_count`.
async fn submit_in_batches(deployment: &Deployment, job_count: u64) -> u64 {
    let round_count = job_count.div_ceil(BATCH_SIZE * CONCURRENT_BATCHES);
    let submit_batches = async |_| {
        for _ in 0..round_count {
            submit_batch(&WORKLOAD, deployment.get_client(), BATCH_SIZE).await;
        }
    };
    join_all((0..CONCURRENT_BATCHES).map(submit_batches)).await;
    round_count * BATCH_SIZE * CONCURRENT_BATCHES
}

/// Finishes every job that it submits. Returns the number of finished jobs, which is at least `job_count`.
async fn run_lifecycles(deployment: &Deployment, job_count: u64) -> u64 {
    let client = deployment.get_client();
    let run_worker = async |_| {
        let mut finished_count = 0;
        while finished_count < job_count.div_ceil(CONCURRENT_LIFECYCLES) {
            let sequence_number = allocate_sequence_number();
            finished_count += run_job_lifecycle(&WORKLOAD, client, sequence_number).await as u64;
        }
        finished_count
    };
    let worker_counts = join_all((0..CONCURRENT_LIFECYCLES).map(run_worker)).await;

    let mut finished_count = worker_counts.into_iter().sum();
    for index in 0..WORKLOAD.cluster_count {
        let cluster = WORKLOAD.select_cluster(index);
        while let count @ 1.. = finish_jobs(client, &cluster, allocate_sequence_number()).await {
            finished_count += count as u64;
        }
    }
    finished_count
}

/// The journal and the usage log are excluded on both stores, because their size does not grow with the history.
fn read_sqlite_bytes(deployment: &Deployment) -> u64 {
    let path = deployment.directory.path().join("data/schedgate.db");
    let sql = "SELECT sum(pgsize) FROM dbstat WHERE name NOT IN ('journal', 'usage_log')";
    let connection = rusqlite::Connection::open(path).unwrap();
    let byte_count: i64 = connection.query_row(sql, [], |row| row.get(0)).unwrap();
    byte_count as u64
}

/// The tables are rewritten first, because the space of dead rows depends on when autovacuum last ran.
async fn read_postgres_bytes(url: &str) -> u64 {
    let (client, connection) = tokio_postgres::connect(url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);

    client.batch_execute("VACUUM FULL").await.unwrap();
    let sql = "SELECT sum(pg_total_relation_size(relid))::bigint FROM pg_stat_user_tables
               WHERE relname NOT IN ('journal', 'usage_log')";
    let byte_count: i64 = client.query_one(sql, &[]).await.unwrap().get(0);
    byte_count as u64
}
