//! A gateway under test, with its working directory, client connections and initial data.

use std::{fs, time::Instant};

use futures_util::{StreamExt, stream};
use schedgate::pb;
use tempfile::TempDir;

use crate::{
    h2_client::{H2Client, connect_clients},
    load::{LoadConfig, LoadGenerator, RequestCounter, allocate_sequence_number},
    operations::{cancel_jobs, has_jobs, submit_batch},
    server::{Server, Store},
    statistics::Samples,
    workload::Workload,
};

/// The size of a SubmitJobs request.
pub const BATCH_SIZE: u64 = 1000;
const DEFAULT_PAGE_SIZE: u64 = 100;
const CONCURRENT_BATCHES: usize = 4;
/// The number of assigned jobs in a workload that has no backlog.
const DEFAULT_ASSIGNED_JOB_COUNT: u64 = 20_000;

/// Creates a gateway's working directory, with `settings` as its schedgate.toml.
pub fn create_working_directory(workload: &Workload, settings: &str) -> TempDir {
    let directory = TempDir::new().unwrap();
    fs::write(
        directory.path().join("queues.xml"),
        workload.build_queue_config(0),
    )
    .unwrap();
    fs::write(directory.path().join("schedgate.toml"), settings).unwrap();
    directory
}

pub struct Deployment {
    pub workload: Workload,
    pub server: Server,
    pub clients: Vec<H2Client>,
    /// The ids of some unfinished jobs: pending if the workload has a backlog, and otherwise assigned.
    pub job_ids: Vec<String>,
    pub directory: TempDir,
}

impl Deployment {
    pub async fn start_empty(workload: Workload, settings: &str, store: Store<'_>) -> Self {
        let directory = create_working_directory(&workload, settings);
        let server = Server::start_gateway(directory.path(), store);
        let clients = connect_clients(server.address(), None).await;
        Self {
            workload,
            server,
            clients,
            job_ids: Vec::new(),
            directory,
        }
    }

    /// Starts a gateway, and creates the workload's policies and jobs unless `store` already has jobs.
    pub async fn start_populated(workload: Workload, store: Store<'_>) -> Self {
        let mut deployment =
            Self::start_empty(workload, &workload.build_cluster_settings(), store).await;
        if !has_jobs(deployment.get_client(), &[]).await {
            deployment.create_policies().await;
            deployment.create_finished_jobs().await;
            deployment.create_unfinished_jobs().await;
        }

        deployment.job_ids = submit_batch(&workload, deployment.get_client(), BATCH_SIZE).await;
        deployment
    }

    /// Fills the first page of a job list with the workload's jobs again, after a benchmark has added others.
    pub async fn submit_first_page(&self) {
        submit_batch(&self.workload, self.get_client(), DEFAULT_PAGE_SIZE).await;
    }

    pub async fn kill_and_restart(self, store: Store<'_>) -> Self {
        drop(self.server);

        let server = Server::start_gateway(self.directory.path(), store);
        let clients = connect_clients(server.address(), None).await;
        Self {
            server,
            clients,
            ..self
        }
    }

    /// Returns the client for requests that are not part of a load loop.
    pub fn get_client(&self) -> &H2Client {
        &self.clients[0]
    }

    pub fn select_job_id(&self, sequence_number: u64) -> String {
        self.job_ids[sequence_number as usize % self.job_ids.len()].clone()
    }

    pub fn create_load_generator(&self, config: LoadConfig) -> LoadGenerator<'_> {
        LoadGenerator {
            server: &self.server,
            clients: &self.clients,
            config,
        }
    }

    /// Measures one ReloadQueues per run, each of a modified queue file. A call counts as `item_count` items.
    pub async fn measure_reload(&self, config: LoadConfig, item_count: usize) -> Samples {
        let reload_queues = async |_, counter: &RequestCounter| {
            let queue_config = self
                .workload
                .build_queue_config(1 + allocate_sequence_number() % 1000);
            fs::write(self.directory.path().join("queues.xml"), queue_config).unwrap();

            let start_time = Instant::now();
            let request = pb::ReloadQueuesRequest::default();
            self.get_client()
                .send_rpc("QueueService/ReloadQueues", &request)
                .await;
            counter.record_request(item_count, start_time);
        };
        self.create_load_generator(config)
            .collect_samples(reload_queues)
            .await
    }

    /// Uses two requests, because the largest workload's policies alone fill one.
    async fn create_policies(&self) {
        let workload = &self.workload;
        let first_batch = (1..workload.policy_count)
            .map(|index| workload.build_policy(index))
            .collect();
        let second_batch = vec![workload.build_policy(0), workload.build_default_policy()];

        for policies in [first_batch, second_batch] {
            let request = pb::SetPoliciesRequest {
                policies,
                ..Default::default()
            };
            self.get_client()
                .send_rpc("PolicyService/SetPolicies", &request)
                .await;
        }
    }

    async fn create_finished_jobs(&self) {
        self.submit_jobs(self.workload.finished_job_count).await;
        self.cancel_all_jobs().await;
    }

    pub async fn cancel_all_jobs(&self) {
        let filter = pb::JobFilter {
            queue: "root".into(),
            ..Default::default()
        };
        cancel_jobs(self.get_client(), filter).await;
    }

    async fn create_unfinished_jobs(&self) {
        let workload = &self.workload;
        let assigned_job_count = if workload.pending_job_count > 0 {
            workload.cluster_count * workload.jobs_per_cluster
        } else {
            DEFAULT_ASSIGNED_JOB_COUNT
        };
        self.submit_jobs(assigned_job_count + workload.pending_job_count)
            .await;
    }

    async fn submit_jobs(&self, job_count: u64) {
        stream::iter(0..job_count / BATCH_SIZE)
            .for_each_concurrent(CONCURRENT_BATCHES, async |_| {
                submit_batch(&self.workload, self.get_client(), BATCH_SIZE).await;
            })
            .await;
    }
}
