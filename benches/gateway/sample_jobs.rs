//! The sample jobs: succeeded jobs with output, usage and shadow results, which are the same in every deployment.

use schedgate::pb::{self, JobState};

use crate::{
    dedicated_queue::{
        DEDICATED_CLUSTER, DEDICATED_QUEUE, create_dedicated_queue, register_dedicated_cluster,
        remove_dedicated_queue,
    },
    deployment::Deployment,
    h2_client::H2Client,
    load::allocate_sequence_number,
    operations::{
        build_success_report, lease_jobs, remove_cluster, report_jobs, submit_custom_batch,
    },
};

pub const OUTPUT_BYTES: usize = 16 << 10;

const JOB_NAME: &str = "sample";
const JOB_COUNT: usize = 100;
const USER_COUNT: u64 = 20;

/// Also adds three revisions to the history of the queues.
pub async fn run_sample_jobs(deployment: &Deployment) {
    let client = deployment.get_client();
    register_dedicated_cluster(client).await;
    create_dedicated_queue(deployment).await;

    let build_job = |sequence_number| pb::JobDefinition {
        name: JOB_NAME.into(),
        user: format!("user{}", sequence_number % USER_COUNT),
        queue: DEDICATED_QUEUE.into(),
        ..deployment.workload.build_job(sequence_number)
    };
    submit_custom_batch(client, JOB_COUNT as u64, build_job).await;

    let build_report = |lease| pb::JobReport {
        output: vec![b'.'; OUTPUT_BYTES].into(),
        ..build_success_report(lease)
    };
    let mut finished_count = 0;
    while finished_count < JOB_COUNT {
        let leases = lease_jobs(client, DEDICATED_CLUSTER, allocate_sequence_number()).await;
        assert!(
            !leases.is_empty(),
            "only {finished_count} of {JOB_COUNT} sample jobs were assigned"
        );
        let reports = leases.into_iter().map(build_report).collect();
        finished_count += report_jobs(client, reports, JobState::Succeeded).await;
    }

    remove_dedicated_queue(deployment).await;
    remove_cluster(client, DEDICATED_CLUSTER).await;
    deployment.submit_first_page().await;
}

pub async fn list_sample_job_ids(client: &H2Client) -> Vec<String> {
    let request = pb::ListJobsRequest {
        name: JOB_NAME.into(),
        page_size: JOB_COUNT as i32,
        ..Default::default()
    };
    let response: pb::ListJobsResponse = client.call_rpc("JobService/ListJobs", &request).await;
    assert_eq!(response.jobs.len(), JOB_COUNT);
    response.jobs.into_iter().map(|job| job.id).collect()
}
