//! The benchmarks of the RPCs that change jobs, policies and clusters. Entry point: [`measure_writes`].

use schedgate::pb::{self, JobState};

use crate::{
    h2_client::H2Client,
    load::{DEFAULT_CONCURRENCY, allocate_sequence_number},
    operations::{
        build_success_report, cancel_jobs_by_name, lease_jobs, pause_queue, remove_cluster,
        report_cluster, report_jobs, resume_queue, run_job_lifecycle, submit_batch,
        submit_custom_batch, submit_job,
    },
    suite::{FULL_LOAD, Load, SERIAL_LOAD, SHORT_LOAD, Suite},
};

pub async fn measure_writes(suite: &mut Suite<'_>) {
    measure_summary_writes(suite).await;
    measure_job_writes(suite).await;
    measure_bulk_cancellation(suite).await;
    measure_lease_renewal(suite).await;
    measure_policy_changes(suite).await;
    measure_policy_batch(suite).await;
    measure_cluster_writes(suite).await;
}

async fn measure_summary_writes(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let operation = async |client: &H2Client, sequence_number: u64| {
        submit_job(workload, client, sequence_number).await
    };
    suite
        .measure_operation("SubmitJob", Load::Full(DEFAULT_CONCURRENCY * 4), operation)
        .await;

    let operation = async |client: &H2Client, _| submit_batch(workload, client, 500).await.len();
    suite
        .measure_operation("SubmitJobs of 500, each job", Load::Full(8), operation)
        .await;

    let operation = async |client: &H2Client, sequence_number: u64| {
        run_job_lifecycle(workload, client, sequence_number).await
    };
    suite
        .measure_operation("Submit, lease and finish", Load::Full(16), operation)
        .await;

    let build_request = |sequence_number| pb::SetPolicyRequest {
        policy: Some(workload.build_policy(sequence_number)),
        ..Default::default()
    };
    suite
        .measure_rpc(
            "SetPolicy",
            "PolicyService/SetPolicy",
            FULL_LOAD,
            build_request,
        )
        .await;
}

async fn measure_job_writes(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;
    let setup_client = suite.deployment().get_client();

    let operation = async |client: &H2Client, sequence_number: u64| {
        submit_job(workload, client, sequence_number).await
    };
    suite
        .measure_operation("SubmitJob, alone", SERIAL_LOAD, operation)
        .await;

    let submit_and_cancel = async |client: &H2Client, _| {
        let id = submit_batch(workload, client, 1).await.remove(0);
        let request = pb::CancelJobRequest {
            id,
            reason: String::new(),
        };
        client.send_rpc("JobService/CancelJob", &request).await;
        1
    };
    suite
        .measure_operation("Submit and cancel, alone", SERIAL_LOAD, submit_and_cancel)
        .await;

    // Only pending jobs can be updated.
    pause_queue(setup_client, "root").await;
    let pending_ids = submit_batch(workload, setup_client, 100).await;
    let build_request = |sequence_number: u64| pb::UpdateJobRequest {
        id: pending_ids[sequence_number as usize % pending_ids.len()].clone(),
        priority: Some((sequence_number % 7) as i32),
        ..Default::default()
    };
    suite
        .measure_rpc(
            "UpdateJob",
            "JobService/UpdateJob",
            SHORT_LOAD,
            build_request,
        )
        .await;
    resume_queue(setup_client, "root").await;
}

async fn measure_bulk_cancellation(suite: &mut Suite<'_>) {
    const JOB_COUNT: usize = 100;
    let workload = &suite.deployment().workload;

    let submit_and_cancel = async |client: &H2Client, sequence_number: u64| {
        let name = format!("array-{sequence_number}");
        let build_job = |sequence_number| pb::JobDefinition {
            name: name.clone(),
            ..workload.build_job(sequence_number)
        };
        submit_custom_batch(client, JOB_COUNT as u64, build_job).await;
        assert_eq!(cancel_jobs_by_name(client, &name).await, JOB_COUNT);
        JOB_COUNT
    };
    suite
        .measure_operation(
            "SubmitJobs and CancelJobs of 100, each job",
            SERIAL_LOAD,
            submit_and_cancel,
        )
        .await;
}

async fn measure_lease_renewal(suite: &mut Suite<'_>) {
    const NAME: &str = "ReportJobs, a renewal with 1 KiB of output";
    if !suite.is_selected(NAME) {
        return;
    }
    let setup_client = suite.deployment().get_client();
    let leases = lease_jobs(setup_client, "c0", allocate_sequence_number()).await;
    assert!(!leases.is_empty(), "c0 has no job to lease");
    let final_reports: Vec<_> = leases.into_iter().map(build_success_report).collect();

    let renew_lease = async |client: &H2Client, sequence_number: u64| {
        let report = pb::JobReport {
            state: JobState::Running.into(),
            output: format!("{sequence_number:1024}").into(),
            ..final_reports[sequence_number as usize % final_reports.len()].clone()
        };
        report_jobs(client, vec![report], JobState::Running).await
    };
    suite.measure_operation(NAME, SHORT_LOAD, renew_lease).await;
    report_jobs(setup_client, final_reports, JobState::Succeeded).await;
}

async fn measure_policy_changes(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let change_policy = async |client: &H2Client, sequence_number: u64| {
        let queue = workload.select_queue(sequence_number);
        let set_request = pb::SetPolicyRequest {
            policy: Some(workload.build_leaf_policy(sequence_number)),
            ..Default::default()
        };
        let response: pb::SetPolicyResponse = client
            .call_rpc("PolicyService/SetPolicy", &set_request)
            .await;

        let delete_request = pb::DeletePolicyRequest {
            queue: queue.clone(),
            ..Default::default()
        };
        let rollback_request = pb::RollbackPolicyRequest {
            queue,
            revision: response.policy.unwrap().revision,
            ..Default::default()
        };
        client
            .send_rpc("PolicyService/DeletePolicy", &delete_request)
            .await;
        client
            .send_rpc("PolicyService/RollbackPolicy", &rollback_request)
            .await;
        client
            .send_rpc("PolicyService/DeletePolicy", &delete_request)
            .await;
        1
    };
    suite
        .measure_operation(
            "Set, delete and roll back a policy",
            SERIAL_LOAD,
            change_policy,
        )
        .await;
}

async fn measure_policy_batch(suite: &mut Suite<'_>) {
    const POLICY_COUNT: u64 = 100;
    let workload = &suite.deployment().workload;

    let set_policies = async |client: &H2Client, sequence_number: u64| {
        let policies = (0..POLICY_COUNT)
            .map(|index| workload.build_policy(sequence_number * POLICY_COUNT + index))
            .collect();
        let request = pb::SetPoliciesRequest {
            policies,
            ..Default::default()
        };
        let response: pb::SetPoliciesResponse =
            client.call_rpc("PolicyService/SetPolicies", &request).await;
        response.policies.len()
    };
    suite
        .measure_operation("SetPolicies of 100, each policy", SERIAL_LOAD, set_policies)
        .await;
}

async fn measure_cluster_writes(suite: &mut Suite<'_>) {
    report_cluster(suite.deployment().get_client(), build_cluster("spare", 1)).await;

    let report_backlog = async |client: &H2Client, sequence_number: u64| {
        let cluster = pb::Cluster {
            pending_applications: sequence_number as i64,
            ..build_cluster("spare", 1)
        };
        report_cluster(client, cluster).await;
        1
    };
    suite
        .measure_operation("ReportCluster", SHORT_LOAD, report_backlog)
        .await;

    let report_capacity = async |client: &H2Client, sequence_number: u64| {
        report_cluster(client, build_cluster("spare", 1 + sequence_number % 100)).await;
        1
    };
    suite
        .measure_operation(
            "ReportCluster, a new capacity",
            SERIAL_LOAD,
            report_capacity,
        )
        .await;

    let add_and_remove = async |client: &H2Client, _| {
        report_cluster(client, build_cluster("temporary", 1)).await;
        remove_cluster(client, "temporary").await;
        1
    };
    suite
        .measure_operation("Add and remove a cluster", SERIAL_LOAD, add_and_remove)
        .await;

    let cordon_and_uncordon = async |client: &H2Client, _| {
        let request = pb::CordonClusterRequest {
            id: "spare".into(),
            reason: String::new(),
        };
        client
            .send_rpc("ClusterService/CordonCluster", &request)
            .await;
        let request = pb::UncordonClusterRequest { id: "spare".into() };
        client
            .send_rpc("ClusterService/UncordonCluster", &request)
            .await;
        1
    };
    suite
        .measure_operation("Cordon and uncordon", SERIAL_LOAD, cordon_and_uncordon)
        .await;
}

fn build_cluster(id: &str, memory_mb: u64) -> pb::Cluster {
    let capacity = pb::Resources {
        memory_mb: memory_mb as i64,
        ..Default::default()
    };
    let partition = pb::ClusterPartition {
        capacity: Some(capacity),
        ..Default::default()
    };
    pb::Cluster {
        id: id.into(),
        partitions: vec![partition],
        ..Default::default()
    }
}
