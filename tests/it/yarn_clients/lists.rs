//! `getApplications`, over pending jobs and all clusters.

use schedgate::testing::hadoop::{
    ApplicationId,
    pb::{self, ApplicationState, GetApplicationsRequest, get_applications_request::Scope},
};

use super::fixture::*;
use crate::{
    clusters::yarn::fixture::{TWO_QUEUES, YarnFixture},
    harness::HadoopClient,
};

type SetFilter = fn(&mut GetApplicationsRequest);

/// One application of each origin and state.
struct Applications {
    running: ApplicationId,
    by_grpc: ApplicationId,
    /// Of the user `bob`, in `root.etl`.
    pending: ApplicationId,
    cancelled: ApplicationId,
}

async fn create_applications(fixture: &YarnFixture) -> Applications {
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let running = submit_application(&mut client, "running").await;
    wait_until_running(fixture, &mut client, running).await;
    let by_grpc = fixture.start_shell_job().await.external_id.parse().unwrap();
    submit_direct_application(fixture.get_cluster("west"));

    pause_root_queue(&fixture.gateway).await;
    let cancelled = submit_application(&mut client, "cancelled").await;
    assert_eq!(kill_application(&mut client, cancelled).await, Ok(true));
    let context = pb::ApplicationSubmissionContext {
        queue: Some("etl".into()),
        ..build_context("pending")
    };
    let pending = submit_context(&mut fixture.gateway.connect_hadoop("bob").await, context).await;

    Applications {
        running,
        by_grpc,
        pending,
        cancelled,
    }
}

async fn list_sorted_ids(
    client: &mut HadoopClient,
    request: &GetApplicationsRequest,
) -> Vec<ApplicationId> {
    let response: pb::GetApplicationsResponse =
        client.call("getApplications", request).await.unwrap();
    let reports = response.applications.into_iter();
    let mut ids: Vec<_> = reports
        .map(|report| report.application_id.unwrap().into())
        .collect();
    ids.sort();
    ids
}

#[tokio::test]
async fn each_filter_applies_to_jobs_and_to_other_applications() {
    let fixture = build_fixture().with_queues(TWO_QUEUES).start().await;
    let Applications {
        running,
        by_grpc,
        pending,
        cancelled,
    } = create_applications(&fixture).await;
    let mut client = fixture.gateway.connect_hadoop("bob").await;

    let cases: [(SetFilter, &[_]); 11] = [
        (|_| {}, &[running, by_grpc, pending, cancelled, DIRECT_ID]),
        (
            |request| request.push_states(ApplicationState::Killed),
            &[cancelled],
        ),
        (
            |request| request.application_types.push("tez".into()),
            &[DIRECT_ID],
        ),
        (
            |request| request.users.push("alice".into()),
            &[running, by_grpc, cancelled],
        ),
        (|request| request.queues.push("etl".into()), &[pending]),
        (
            |request| request.tags.push("Nightly".into()),
            &[running, pending, cancelled],
        ),
        (|request| request.name = Some("running".into()), &[running]),
        (|request| request.set_scope(Scope::Own), &[pending]),
        // The clock of a fake cluster starts at zero.
        (
            |request| request.start_begin = Some(1 << 40),
            &[pending, cancelled],
        ),
        (|request| request.finish_begin = Some(1), &[cancelled]),
        (|request| request.limit = Some(1), &[pending]),
    ];
    for (set_filter, expected_ids) in cases {
        let mut request = GetApplicationsRequest::default();
        set_filter(&mut request);
        let mut expected_ids = expected_ids.to_vec();
        expected_ids.sort();

        let ids = list_sorted_ids(&mut client, &request).await;

        assert_eq!(ids, expected_ids, "{request:?}");
    }
}

#[tokio::test]
async fn jobs_are_listed_while_their_clusters_are_down() {
    let fixture = build_fixture().with_queues(TWO_QUEUES).start().await;
    let jobs = create_applications(&fixture).await;
    let mut client = fixture.gateway.connect_hadoop("bob").await;
    let mut job_ids = vec![jobs.running, jobs.by_grpc, jobs.pending, jobs.cancelled];
    job_ids.sort();
    let request = GetApplicationsRequest::default();

    stop_cluster(fixture.east());
    let ids = list_sorted_ids(&mut client, &request).await;
    assert_eq!(ids, [&[DIRECT_ID], &job_ids[..]].concat());

    stop_cluster(fixture.get_cluster("west"));
    assert_eq!(list_sorted_ids(&mut client, &request).await, job_ids);
}

#[tokio::test]
async fn list_omits_the_private_text_of_other_users() {
    let fixture = start_fixture().await;
    let job = fixture.start_shell_job().await;
    let cluster = fixture.get_cluster(&job.cluster);
    cluster.with_state(|state| state.finish_app(&job.external_id, "FAILED", "FAILED", "secret"));
    fixture.wait_until_finished(&job.id).await;

    for (user, is_readable) in [("alice", true), ("bob", false)] {
        let mut client = fixture.gateway.connect_hadoop(user).await;
        let response: pb::GetApplicationsResponse =
            client.call("getApplications", &()).await.unwrap();

        let [report] = &response.applications[..] else {
            panic!("{response:?}");
        };
        assert_eq!(report.diagnostics().contains("secret"), is_readable);
    }
}
