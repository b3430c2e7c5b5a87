//! Operations that several benchmarks share.

use futures_util::future::join_all;
use schedgate::pb::{self, JobState, lease_jobs_request::Target, submit_result::Outcome};

use crate::{
    h2_client::H2Client,
    load::allocate_sequence_number,
    workload::{Workload, build_submit_request},
};

const JOBS_PER_LEASE: i32 = 16;

/// Submits one job, and returns the item count, 1.
pub async fn submit_job(workload: &Workload, client: &H2Client, sequence_number: u64) -> usize {
    let request = build_submit_request(workload.build_job(sequence_number), sequence_number);
    client.send_rpc("JobService/SubmitJob", &request).await;
    1
}

/// Submits `job_count` jobs in one request, and returns their ids.
pub async fn submit_batch(workload: &Workload, client: &H2Client, job_count: u64) -> Vec<String> {
    submit_custom_batch(client, job_count, |sequence_number| {
        workload.build_job(sequence_number)
    })
    .await
}

/// Like `submit_batch`. `build_job` takes a sequence number.
pub async fn submit_custom_batch(
    client: &H2Client,
    job_count: u64,
    build_job: impl Fn(u64) -> pb::JobDefinition,
) -> Vec<String> {
    let build_request = |_| {
        let sequence_number = allocate_sequence_number();
        build_submit_request(build_job(sequence_number), sequence_number)
    };
    let request = pb::SubmitJobsRequest {
        requests: (0..job_count).map(build_request).collect(),
    };
    let response: pb::SubmitJobsResponse = client.call_rpc("JobService/SubmitJobs", &request).await;

    let get_job_id = |result: pb::SubmitResult| match result.outcome {
        Some(Outcome::Job(job)) => job.id,
        outcome => panic!("SubmitJobs rejected a job: {outcome:?}"),
    };
    response.results.into_iter().map(get_job_id).collect()
}

/// Submits `JOBS_PER_LEASE` jobs individually, leases up to that many from one cluster, and reports them as succeeded.
/// Returns the number of jobs that it finished.
pub async fn run_job_lifecycle(
    workload: &Workload,
    client: &H2Client,
    sequence_number: u64,
) -> usize {
    let submissions =
        (0..JOBS_PER_LEASE).map(|_| submit_job(workload, client, allocate_sequence_number()));
    join_all(submissions).await;

    let cluster = workload.select_lease_cluster(sequence_number);
    finish_jobs(client, &cluster, sequence_number).await
}

/// Leases up to `JOBS_PER_LEASE` jobs from `cluster`, reports them as succeeded, and returns their number.
pub async fn finish_jobs(client: &H2Client, cluster: &str, sequence_number: u64) -> usize {
    let leases = lease_jobs(client, cluster, sequence_number).await;
    let reports = leases.into_iter().map(build_success_report).collect();
    report_jobs(client, reports, JobState::Succeeded).await
}

/// Leases up to `JOBS_PER_LEASE` jobs from `cluster`.
pub async fn lease_jobs(client: &H2Client, cluster: &str, sequence_number: u64) -> Vec<pb::Lease> {
    let request = pb::LeaseJobsRequest {
        target: Some(Target::Cluster(cluster.into())),
        request_id: sequence_number.to_string(),
        max_jobs: JOBS_PER_LEASE,
        ..Default::default()
    };
    let response: pb::LeaseJobsResponse = client.call_rpc("LeaseService/LeaseJobs", &request).await;
    response.leases
}

/// Returns the number of reports. Panics unless each job is then in `expected_state`.
pub async fn report_jobs(
    client: &H2Client,
    reports: Vec<pb::JobReport>,
    expected_state: JobState,
) -> usize {
    let request = pb::ReportJobsRequest { reports };
    let response: pb::ReportJobsResponse =
        client.call_rpc("LeaseService/ReportJobs", &request).await;

    for result in &response.results {
        assert_eq!(result.state(), expected_state, "{result:?}");
    }
    response.results.len()
}

pub fn build_success_report(lease: pb::Lease) -> pb::JobReport {
    pb::JobReport {
        job_id: lease.job.unwrap().id,
        token: lease.token,
        state: JobState::Succeeded.into(),
        ..Default::default()
    }
}

/// Whether any job is in one of `states`. An empty `states` matches every job.
pub async fn has_jobs(client: &H2Client, states: &[JobState]) -> bool {
    let request = pb::ListJobsRequest {
        states: states.iter().map(|&state| state.into()).collect(),
        page_size: 1,
        ..Default::default()
    };
    let response: pb::ListJobsResponse = client.call_rpc("JobService/ListJobs", &request).await;
    !response.jobs.is_empty()
}

/// Cancels the unfinished jobs that have `name`, and returns their number.
pub async fn cancel_jobs_by_name(client: &H2Client, name: &str) -> usize {
    let filter = pb::JobFilter {
        name: name.into(),
        ..Default::default()
    };
    cancel_jobs(client, filter).await
}

/// Cancels the unfinished jobs that match `filter`, and returns their number.
pub async fn cancel_jobs(client: &H2Client, filter: pb::JobFilter) -> usize {
    let mut request = pb::CancelJobsRequest {
        filter: Some(filter),
        ..Default::default()
    };
    let mut job_count = 0;
    loop {
        let response: pb::CancelJobsResponse =
            client.call_rpc("JobService/CancelJobs", &request).await;
        job_count += response.ids.len();
        if response.next_page_token.is_empty() {
            return job_count;
        }
        request.page_token = response.next_page_token;
    }
}

pub async fn pause_queue(client: &H2Client, path: &str) {
    let request = pb::PauseQueueRequest {
        path: path.into(),
        reason: String::new(),
    };
    client.send_rpc("QueueService/PauseQueue", &request).await;
}

pub async fn resume_queue(client: &H2Client, path: &str) {
    let request = pb::ResumeQueueRequest { path: path.into() };
    client.send_rpc("QueueService/ResumeQueue", &request).await;
}

pub async fn report_cluster(client: &H2Client, cluster: pb::Cluster) {
    let request = pb::ReportClusterRequest {
        cluster: Some(cluster),
    };
    client
        .send_rpc("ClusterService/ReportCluster", &request)
        .await;
}

pub async fn remove_cluster(client: &H2Client, id: &str) {
    let request = pb::RemoveClusterRequest { id: id.into() };
    client
        .send_rpc("ClusterService/RemoveCluster", &request)
        .await;
}

/// Panics if the update changes nothing.
pub async fn update_queues(client: &H2Client, request: pb::UpdateQueuesRequest) {
    let response: pb::UpdateQueuesResponse =
        client.call_rpc("QueueService/UpdateQueues", &request).await;
    assert!(!response.changes.is_empty(), "{request:?}: {response:?}");
}
