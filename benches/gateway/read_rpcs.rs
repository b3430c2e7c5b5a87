//! The benchmarks of the RPCs that read jobs, queues, policies and clusters. Entry point: [`measure_reads`].

use schedgate::pb::{self, JobState};

use crate::{
    h2_client::H2Client,
    sample_jobs::{OUTPUT_BYTES, list_sample_job_ids},
    suite::{FULL_LOAD, SERIAL_LOAD, SHORT_LOAD, Suite},
};

pub async fn measure_reads(suite: &mut Suite<'_>) {
    measure_summary_reads(suite).await;
    measure_job_reads(suite).await;
    measure_job_output(suite).await;
    measure_caller(suite).await;
    measure_job_lists(suite).await;
    measure_queue_reads(suite).await;
    measure_queue_history(suite).await;
    measure_policy_reads(suite).await;
    measure_cluster_reads(suite).await;
    measure_dry_runs(suite).await;
}

async fn measure_summary_reads(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let build_request = |sequence_number| pb::GetUserLimitRequest {
        queue: workload.select_queue(sequence_number),
        user: workload.select_user(sequence_number),
        ..Default::default()
    };
    suite
        .measure_rpc(
            "GetUserLimit",
            "QueueService/GetUserLimit",
            FULL_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::GetQueueRequest {
        path: workload.select_queue(sequence_number),
        assume: None,
    };
    suite
        .measure_rpc(
            "GetQueue",
            "QueueService/GetQueue",
            FULL_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::GetPolicyRequest {
        queue: workload.select_policy_queue(sequence_number),
        effective: false,
    };
    suite
        .measure_rpc(
            "GetPolicy",
            "PolicyService/GetPolicy",
            FULL_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| workload.build_validate_request(sequence_number);
    suite
        .measure_rpc(
            "ValidateJob",
            "JobService/ValidateJob",
            FULL_LOAD,
            build_request,
        )
        .await;
}

async fn measure_job_reads(suite: &mut Suite<'_>) {
    let deployment = suite.deployment();

    let build_request = |sequence_number| pb::GetJobRequest {
        id: deployment.select_job_id(sequence_number),
    };
    suite
        .measure_rpc("GetJob", "JobService/GetJob", SHORT_LOAD, build_request)
        .await;

    let build_request = |sequence_number| pb::GetJobOutputRequest {
        id: deployment.select_job_id(sequence_number),
        attempt: 0,
    };
    suite
        .measure_rpc(
            "GetJobOutput",
            "JobService/GetJobOutput",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::WaitJobRequest {
        id: deployment.select_job_id(sequence_number),
        timeout: Some(Default::default()),
    };
    suite
        .measure_rpc("WaitJob", "JobService/WaitJob", SHORT_LOAD, build_request)
        .await;

    let build_request = |_| pb::CountJobsRequest::default();
    suite
        .measure_rpc(
            "CountJobs",
            "JobService/CountJobs",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::ExplainJobRequest {
        id: deployment.select_job_id(sequence_number),
    };
    suite
        .measure_rpc(
            "ExplainJob",
            "JobService/ExplainJob",
            SHORT_LOAD,
            build_request,
        )
        .await;
}

async fn measure_job_output(suite: &mut Suite<'_>) {
    const NAME: &str = "GetJobOutput, 16 KiB";
    if !suite.is_selected(NAME) {
        return;
    }
    let job_ids = list_sample_job_ids(suite.deployment().get_client()).await;

    let build_request = |sequence_number: u64| pb::GetJobOutputRequest {
        id: job_ids[sequence_number as usize % job_ids.len()].clone(),
        attempt: 0,
    };
    let has_data = |response: &pb::GetJobOutputResponse| response.output.len() == OUTPUT_BYTES;
    suite
        .measure_query(NAME, "JobService/GetJobOutput", build_request, has_data)
        .await;
}

async fn measure_caller(suite: &mut Suite<'_>) {
    let deployment = suite.deployment();

    let build_request = |sequence_number| pb::GetCallerRequest {
        job_id: deployment.select_job_id(sequence_number),
        queue: deployment.workload.select_queue(sequence_number),
    };
    let has_data = |response: &pb::GetCallerResponse| !response.permissions.is_empty();
    suite
        .measure_query(
            "GetCaller, with a job and a queue",
            "CallerService/GetCaller",
            build_request,
            has_data,
        )
        .await;
}

async fn measure_job_lists(suite: &mut Suite<'_>) {
    let deployment = suite.deployment();
    let workload = &deployment.workload;
    let request = pb::GetJobRequest {
        id: deployment.job_ids[0].clone(),
    };
    let response: pb::GetJobResponse = deployment
        .get_client()
        .call_rpc("JobService/GetJob", &request)
        .await;
    let cutoff_time = response.job.unwrap().submit_time;

    measure_job_list(suite, "ListJobs, 10", |_, _| {}).await;
    measure_job_list(suite, "ListJobs, 10 by user", |request, sequence_number| {
        request.user = workload.select_user(sequence_number);
    })
    .await;
    measure_job_list(
        suite,
        "ListJobs, 10 by leaf queue",
        |request, sequence_number| {
            request.queue = workload.select_queue(sequence_number);
        },
    )
    .await;
    measure_job_list(
        suite,
        "ListJobs, 10 by parent queue",
        |request, sequence_number| {
            request.queue = format!("p{}", sequence_number % workload.parent_count);
        },
    )
    .await;
    measure_job_list(
        suite,
        "ListJobs, by a parent queue without any",
        |request, _| {
            request.queue = "root.absent".into();
        },
    )
    .await;
    measure_job_list(suite, "ListJobs, 10 by states", |request, _| {
        request.states = vec![JobState::Assigned.into(), JobState::Running.into()];
    })
    .await;
    measure_job_list(
        suite,
        "ListJobs, 10 by cluster",
        |request, sequence_number| {
            request.cluster = workload.select_cluster(sequence_number);
        },
    )
    .await;
    measure_job_list(
        suite,
        "ListJobs, 10 by label",
        |request, sequence_number| {
            request.labels = [("pipeline".into(), format!("p{}", sequence_number % 10))].into();
        },
    )
    .await;
    measure_job_list(suite, "ListJobs, 10 by time", |request, _| {
        request.submitted_before = cutoff_time;
    })
    .await;
}

/// Measures ListJobs with a page size of 10. `set_filter` takes the request and a sequence number.
async fn measure_job_list(
    suite: &mut Suite<'_>,
    name: &'static str,
    set_filter: impl Fn(&mut pb::ListJobsRequest, u64),
) {
    let build_request = |sequence_number| {
        let mut request = pb::ListJobsRequest {
            page_size: 10,
            ..Default::default()
        };
        set_filter(&mut request, sequence_number);
        request
    };
    suite
        .measure_rpc(name, "JobService/ListJobs", SHORT_LOAD, build_request)
        .await;
}

async fn measure_queue_reads(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let build_request = |_| pb::ListQueuesRequest {
        page_size: 10,
        ..Default::default()
    };
    suite
        .measure_rpc(
            "ListQueues, 10",
            "QueueService/ListQueues",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::ListUserLimitsRequest {
        queue: workload.select_queue(sequence_number),
        page_size: 10,
        ..Default::default()
    };
    suite
        .measure_rpc(
            "ListUserLimits, 10",
            "QueueService/ListUserLimits",
            SHORT_LOAD,
            build_request,
        )
        .await;
}

async fn measure_queue_history(suite: &mut Suite<'_>) {
    let queue_count = suite.deployment().workload.count_queues();

    let build_request = |_| pb::ListQueueRevisionsRequest {
        page_size: 3,
        ..Default::default()
    };
    let has_data = |response: &pb::ListQueueRevisionsResponse| response.revisions.len() == 3;
    suite
        .measure_query(
            "ListQueueRevisions, 3",
            "QueueService/ListQueueRevisions",
            build_request,
            has_data,
        )
        .await;

    let export_queues = async |client: &H2Client, _| {
        let request = pb::ExportQueuesRequest::default();
        let response: pb::ExportQueuesResponse =
            client.call_rpc("QueueService/ExportQueues", &request).await;
        assert!(
            response.xml.contains("</configuration>"),
            "the export has a second page"
        );
        queue_count
    };
    suite
        .measure_operation("ExportQueues, each queue", SERIAL_LOAD, export_queues)
        .await;
}

async fn measure_policy_reads(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let build_request = |_| pb::ListPoliciesRequest {
        page_size: 10,
        ..Default::default()
    };
    suite
        .measure_rpc(
            "ListPolicies, 10",
            "PolicyService/ListPolicies",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::ListPolicyRevisionsRequest {
        queue: workload.select_policy_queue(sequence_number),
        ..Default::default()
    };
    suite
        .measure_rpc(
            "ListPolicyRevisions",
            "PolicyService/ListPolicyRevisions",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |sequence_number| pb::PreviewPolicyRequest {
        policy: Some(workload.build_leaf_policy(sequence_number)),
        ..Default::default()
    };
    suite
        .measure_rpc(
            "PreviewPolicy",
            "PolicyService/PreviewPolicy",
            SHORT_LOAD,
            build_request,
        )
        .await;
}

async fn measure_cluster_reads(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let build_request = |sequence_number| pb::GetClusterRequest {
        id: workload.select_cluster(sequence_number),
    };
    suite
        .measure_rpc(
            "GetCluster",
            "ClusterService/GetCluster",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let build_request = |_| pb::ListClustersRequest {
        page_size: 2,
        ..Default::default()
    };
    suite
        .measure_rpc(
            "ListClusters, 2",
            "ClusterService/ListClusters",
            SHORT_LOAD,
            build_request,
        )
        .await;
}

async fn measure_dry_runs(suite: &mut Suite<'_>) {
    let workload = &suite.deployment().workload;

    let build_request = |sequence_number| pb::CancelJobsRequest {
        filter: Some(pb::JobFilter {
            user: workload.select_user(sequence_number),
            ..Default::default()
        }),
        validate_only: true,
        ..Default::default()
    };
    suite
        .measure_rpc(
            "CancelJobs, a user's, dry",
            "JobService/CancelJobs",
            SHORT_LOAD,
            build_request,
        )
        .await;

    let generate_policies = async |client: &H2Client, _| {
        let request = pb::GeneratePoliciesRequest {
            validate_only: true,
            rule: pb::GeneratorRule::Uniform.into(),
        };
        client
            .send_rpc("PolicyService/GeneratePolicies", &request)
            .await;
        workload.count_leaves()
    };
    suite
        .measure_operation(
            "GeneratePolicies, dry, each queue",
            SHORT_LOAD,
            generate_policies,
        )
        .await;
}
