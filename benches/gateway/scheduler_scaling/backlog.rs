//! A gateway with lease clusters, and the calls that build and change its backlog.

use std::{fs, ops::Range};

use schedgate::pb::{self, lease_jobs_request::Target, stage::Size, submit_result::Outcome};

use crate::{
    deployment::{BATCH_SIZE, Deployment, create_working_directory},
    h2_client::{H2Client, connect_clients},
    load::{LoadConfig, allocate_sequence_number},
    operations::build_success_report,
    server::{Server, Store},
    workload::{Workload, append_property, build_submit_request},
};

/// The clusters must not time out while a backlog is built.
const SETTINGS: &str = "heartbeat_interval = '1h'\nlease = '1h'\nlost_after = '2h'\n";
const LEAVES_PER_PARENT: u64 = 10;

pub struct Backlog {
    deployment: Deployment,
}

impl Backlog {
    /// Starts a gateway with at least one and at most `leaf_count` leaves, and with the additional queue `properties`.
    pub async fn start_gateway(
        leaf_count: u64,
        user_count: u64,
        properties: &[(&str, String)],
    ) -> Self {
        let workload = Workload {
            parent_count: (leaf_count / LEAVES_PER_PARENT).max(1),
            leaves_per_parent: leaf_count.min(LEAVES_PER_PARENT),
            user_count,
            ..Workload::SMALL
        };
        let mut extra_xml = String::new();
        for (name, value) in properties {
            append_property(&mut extra_xml, name, value);
        }
        let queue_config = workload
            .build_queue_config(0)
            .replace("</configuration>", &(extra_xml + "</configuration>"));

        let directory = create_working_directory(&workload, SETTINGS);
        fs::write(directory.path().join("queues.xml"), queue_config).unwrap();
        let server = Server::start_gateway(directory.path(), Store::default());
        let deployment = Deployment {
            workload,
            clients: connect_clients(server.address(), None).await,
            server,
            job_ids: Vec::new(),
            directory,
        };
        Self { deployment }
    }

    pub fn get_client(&self) -> &H2Client {
        self.deployment.get_client()
    }

    pub fn server(&self) -> &Server {
        &self.deployment.server
    }

    pub fn list_leaves(&self) -> Vec<String> {
        let workload = &self.deployment.workload;
        let format_leaf = |index| {
            let leaf_count = workload.leaves_per_parent;
            format!("root.p{}.q{}", index / leaf_count, index % leaf_count)
        };
        let indexes = 0..workload.parent_count * workload.leaves_per_parent;
        indexes.map(format_leaf).collect()
    }

    /// Returns the median CPU time of `operation`, which takes a sequence number, with one call in flight.
    pub async fn measure_cpu_us(&self, config: LoadConfig, operation: impl AsyncFn(u64)) -> f64 {
        let generator = self.deployment.create_load_generator(config.to_short());
        let run_operation = async |_: &H2Client, sequence_number| {
            operation(sequence_number).await;
            1
        };
        let samples = generator.run_closed_loop(1, run_operation).await;
        samples.compute_median().cpu_us
    }

    pub async fn report_capacity(&self, id: &str, capacity: pb::Resources) {
        let partition = pb::ClusterPartition {
            capacity: Some(capacity),
            ..Default::default()
        };
        let cluster = pb::Cluster {
            id: id.into(),
            partitions: vec![partition],
            ..Default::default()
        };
        let request = pb::ReportClusterRequest {
            cluster: Some(cluster),
        };
        let client = self.get_client();
        client
            .send_rpc("ClusterService/ReportCluster", &request)
            .await;
    }

    /// Submits one job of a pseudorandom user and leaf for each index, and returns their ids.
    pub async fn submit_jobs(
        &self,
        indexes: Range<u64>,
        build_stage: impl Fn(u64) -> pb::Stage,
    ) -> Vec<String> {
        let build_request = |index| {
            let job = pb::JobDefinition {
                stages: vec![build_stage(index)],
                ..self.deployment.workload.build_job(index)
            };
            build_submit_request(job, allocate_sequence_number())
        };

        let mut job_ids = Vec::new();
        for start in indexes.clone().step_by(BATCH_SIZE as usize) {
            let batch = start..indexes.end.min(start + BATCH_SIZE);
            let request = pb::SubmitJobsRequest {
                requests: batch.map(build_request).collect(),
            };
            let response: pb::SubmitJobsResponse = self
                .get_client()
                .call_rpc("JobService/SubmitJobs", &request)
                .await;

            job_ids.extend(
                response
                    .results
                    .into_iter()
                    .map(|result| match result.outcome {
                        Some(Outcome::Job(job)) => job.id,
                        outcome => panic!("SubmitJobs rejected a job: {outcome:?}"),
                    }),
            );
        }
        job_ids
    }

    /// Leases one job of `cluster` and reports its success, which frees capacity for another.
    pub async fn finish_job(&self, cluster: &str) {
        let request = pb::LeaseJobsRequest {
            target: Some(Target::Cluster(cluster.into())),
            request_id: allocate_sequence_number().to_string(),
            max_jobs: 1,
            ..Default::default()
        };
        let client = self.get_client();
        let response: pb::LeaseJobsResponse =
            client.call_rpc("LeaseService/LeaseJobs", &request).await;
        assert_eq!(response.leases.len(), 1, "{cluster} has no assigned job");

        let leases = response.leases.into_iter();
        let request = pb::ReportJobsRequest {
            reports: leases.map(build_success_report).collect(),
        };
        client.send_rpc("LeaseService/ReportJobs", &request).await;
    }

    pub async fn pause_queue(&self, queue: &str) {
        let request = pb::PauseQueueRequest {
            path: queue.into(),
            reason: String::new(),
        };
        let client = self.get_client();
        client.send_rpc("QueueService/PauseQueue", &request).await;
    }

    pub async fn resume_queue(&self, queue: &str) {
        let request = pb::ResumeQueueRequest { path: queue.into() };
        let client = self.get_client();
        client.send_rpc("QueueService/ResumeQueue", &request).await;
    }

    pub async fn count_active_jobs(&self, queue: &str) -> i64 {
        let request = pb::GetQueueRequest {
            path: queue.into(),
            ..Default::default()
        };
        let response: pb::GetQueueResponse = self
            .get_client()
            .call_rpc("QueueService/GetQueue", &request)
            .await;
        response.queue.unwrap().running_jobs
    }
}

pub fn build_resources(memory_mb: u64, vcores: u64, gpu_count: u64) -> pb::Resources {
    let gpus = (gpu_count > 0).then(|| ("yarn.io/gpu".to_owned(), gpu_count as i64));
    pb::Resources {
        memory_mb: memory_mb as i64,
        vcores: vcores as f64,
        custom: gpus.into_iter().collect(),
        ..Default::default()
    }
}

pub fn build_stage(instance_count: u64, size: pb::Resources) -> pb::Stage {
    pb::Stage {
        instances: instance_count as i32,
        size: Some(Size::Resources(size)),
        ..Default::default()
    }
}
