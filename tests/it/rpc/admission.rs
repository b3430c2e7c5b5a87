//! Admission decisions: dry runs, explanations of pending jobs, and observe mode.

use schedgate::pb::{self, JobState, Verdict, WaitReason, validate_job_request::Source};

use super::support::{
    ONE_GIB, TWO_QUEUES, build_cluster_settings, build_task_in_queue, count_jobs, explain_job,
    get_memory_mb, start_with_capacity, start_with_two_clusters, submit_task,
};
use crate::harness::{TestGateway, build_task};

#[tokio::test]
async fn dry_run_returns_verdict_and_stores_nothing() {
    let gateway = start_with_capacity(2).await;
    submit_task(&gateway, "alice").await;

    for (resources, expected_verdict, expected_reason) in [
        (ONE_GIB, Verdict::Now, WaitReason::Unspecified),
        (
            "memory=2g,vcores=1",
            Verdict::Later,
            WaitReason::ClusterRoom,
        ),
        (
            "memory=3g,vcores=1",
            Verdict::Never,
            WaitReason::ClusterRoom,
        ),
    ] {
        let request = pb::ValidateJobRequest {
            source: Some(Source::Job(build_task("bob", resources))),
            ..Default::default()
        };
        let response = gateway.job_client().validate_job(request).await;
        let response = response.unwrap().into_inner();

        let decision = response.decision.unwrap();
        assert_eq!(
            response.valid,
            expected_verdict != Verdict::Never,
            "{resources}"
        );
        assert_eq!(decision.verdict(), expected_verdict, "{resources}");
        assert_eq!(decision.reason(), expected_reason, "{resources}");
        assert_eq!(decision.queue, "root.default");
    }

    assert_eq!(count_jobs(&gateway).await, 1);
}

#[tokio::test]
async fn user_limit_spans_clusters_and_is_explained() {
    let mut queue_properties = TWO_QUEUES.to_vec();
    queue_properties.push(("root.etl.user-limit-factor", "0.5"));
    let gateway = start_with_two_clusters(4, &queue_properties).await;

    let mut jobs = Vec::new();
    for cluster_id in ["east", "west", "east", "west", "east"] {
        let definition = pb::JobDefinition {
            cluster: cluster_id.into(),
            ..build_task_in_queue("alice", "etl")
        };
        jobs.push(gateway.submit_job(definition).await);
    }
    // The limit is 2 GiB. As in YARN, a job that starts within it may raise the usage above it.
    let assigned_clusters: Vec<_> = jobs.iter().map(|job| &job.cluster).collect();
    assert_eq!(assigned_clusters, ["east", "west", "east", "", ""]);

    let explanation = explain_job(&gateway, &jobs[4].id).await;
    let decision = explanation.decision.unwrap();
    let blocking_limit = decision.limits.iter().find(|limit| limit.binds).unwrap();
    assert_eq!(decision.reason(), WaitReason::UserLimit);
    assert_eq!(get_memory_mb(&blocking_limit.limit), 2048);
    assert_eq!(get_memory_mb(&blocking_limit.used), 3072);
    assert_eq!(get_memory_mb(&blocking_limit.shortfall), 1024);
    assert_eq!(explanation.place_in_line, 2);
    assert_eq!(
        explanation.summary,
        gateway.get_job(&jobs[4].id).await.message
    );

    let request = pb::ListUserLimitsRequest::default();
    let response = gateway.queue_client().list_user_limits(request).await;
    let user_limits = response.unwrap().into_inner().limits;
    assert_eq!(user_limits.len(), 1);
    assert_eq!(user_limits[0].user, "alice");
    assert_eq!(get_memory_mb(&user_limits[0].used), 3072);
    assert_eq!(user_limits[0].waiting_jobs, 2);

    gateway.cancel_job(&jobs[0].id).await;
    let explanation = explain_job(&gateway, &jobs[3].id).await;
    assert_eq!(explanation.state(), JobState::Assigned);
    assert_eq!(explanation.decision.unwrap().clusters[0].cluster, "west");
}

#[tokio::test]
async fn observe_mode_assigns_every_job_and_reports_enforced_verdicts() {
    let cluster_settings = build_cluster_settings("east", 2);
    let settings = format!("queue_modes = {{ root = 'observe' }}\n{cluster_settings}");
    let gateway = TestGateway::start(&settings).await;

    for resources in [ONE_GIB, ONE_GIB, ONE_GIB, "memory=3g,vcores=1"] {
        let job = gateway.submit_job(build_task("alice", resources)).await;
        assert_eq!(job.state(), JobState::Assigned);
    }

    let request = pb::ReportObservationsRequest::default();
    let response = gateway.job_client().report_observations(request).await;
    let observations = response.unwrap().into_inner().observations;
    let job_counts: Vec<_> = observations
        .iter()
        .map(|observation| (observation.verdict(), observation.jobs))
        .collect();
    assert_eq!(
        job_counts,
        [(Verdict::Now, 2), (Verdict::Later, 1), (Verdict::Never, 1)]
    );
}
