//! The cost of a job that auto-creates its queue, at different numbers of queues.

use std::{fs, time::Instant};

use futures_util::{StreamExt, stream};
use schedgate::pb;

use crate::{
    deployment::create_working_directory,
    h2_client::{H2Client, connect_clients},
    load::{
        DEFAULT_CONCURRENCY, LoadConfig, LoadGenerator, RequestCounter, allocate_sequence_number,
    },
    server::{Server, Store},
    statistics::Samples,
    workload::{Workload, build_submit_request},
};

const WORKLOAD: Workload = Workload::SMALL;
const QUEUES_PER_RUN: usize = 250;
const QUEUE_CONFIG: &str = "\
yarn.scheduler.capacity.maximum-applications=2000000000
yarn.scheduler.capacity.queue-mappings=u:%user:root.users.%user
yarn.scheduler.capacity.root.queues=users
yarn.scheduler.capacity.root.users.capacity=1w
yarn.scheduler.capacity.root.users.auto-queue-creation-v2.enabled=true
yarn.scheduler.capacity.root.users.auto-queue-creation-v2.max-queues=40000
";

/// Measures SubmitJob for new users, each with an auto-created queue. The last run ends with `queue_count` queues.
pub async fn measure_queue_creation(config: LoadConfig, queue_count: usize) -> Samples {
    let directory = create_working_directory(&WORKLOAD, &WORKLOAD.build_cluster_settings());
    fs::write(directory.path().join("queues.xml"), QUEUE_CONFIG).unwrap();
    let server = Server::start_gateway(directory.path(), Store::default());
    let clients = connect_clients(server.address(), None).await;

    let run_count_with_warm_up = config.run_count + 1;
    let initial_count = queue_count - run_count_with_warm_up * QUEUES_PER_RUN;
    create_queues(&clients, initial_count, &RequestCounter::default()).await;

    let generator = LoadGenerator {
        server: &server,
        clients: &clients,
        config,
    };
    generator
        .collect_samples(async |_, counter| create_queues(&clients, QUEUES_PER_RUN, counter).await)
        .await
}

async fn create_queues(clients: &[H2Client], queue_count: usize, counter: &RequestCounter) {
    let submit_for_new_user = async |index: usize| {
        let sequence_number = allocate_sequence_number();
        let job = pb::JobDefinition {
            user: format!("user{sequence_number}"),
            queue: String::new(),
            ..WORKLOAD.build_job(sequence_number)
        };
        let request = build_submit_request(job, sequence_number);

        let start_time = Instant::now();
        let client = &clients[index % clients.len()];
        client.send_rpc("JobService/SubmitJob", &request).await;
        counter.record_request(1, start_time);
    };
    stream::iter(0..queue_count)
        .for_each_concurrent(DEFAULT_CONCURRENCY, submit_for_new_user)
        .await;
}
