//! `getNewApplication` and `submitApplication`: ids, repeated submissions, limits and quota usage.

use prost::Message;
use schedgate::{
    pb::{self as api, JobState},
    testing::hadoop::{ApplicationId, pb},
};

use super::fixture::{
    DIRECT_ID, YARN_EXCEPTION, build_context, build_fixture, get_job_id, pause_root_queue,
    resume_root_queue, start_fixture, submit_application, submit_context, wait_until_running,
};
use crate::{
    clusters::yarn::fixture::{Transport, YarnFixture},
    harness::{
        HadoopClient, RemoteException, TestGateway, build_submit_request, calls, wait_until,
    },
};

async fn create_application_id(client: &mut HadoopClient) -> ApplicationId {
    let response: pb::GetNewApplicationResponse =
        client.call("getNewApplication", &()).await.unwrap();
    response.application_id.unwrap().into()
}

async fn try_submit_context(
    client: &mut HadoopClient,
    id: ApplicationId,
    mut context: pb::ApplicationSubmissionContext,
) -> Result<(), RemoteException> {
    context.application_id = Some(id.into());
    let request = pb::SubmitApplicationRequest {
        context: Some(context),
    };
    client.call("submitApplication", &request).await
}

/// Kills and restarts the gateway, and connects as `alice` once it is the leader again.
async fn restart_and_connect(gateway: &mut TestGateway) -> HadoopClient {
    gateway.restart().await;
    let mut client = gateway.connect_hadoop("alice").await;
    wait_until("the gateway to become the leader", async || {
        client.call_raw("getNewApplication", &[]).await.ok()
    })
    .await;
    client
}

#[track_caller]
fn assert_rejected(result: Result<(), RemoteException>, expected_text: &str) {
    let exception = result.expect_err(expected_text);
    assert_eq!(exception.class_name, YARN_EXCEPTION, "{exception:?}");
    assert!(
        exception.message.contains(expected_text),
        "{expected_text}: {exception:?}"
    );
}

async fn list_jobs(gateway: &TestGateway) -> Vec<api::Job> {
    let request = api::ListJobsRequest::default();
    let response = gateway.job_client().list_jobs(request).await.unwrap();
    response.into_inner().jobs
}

async fn submit_and_get_job(
    fixture: &YarnFixture,
    context: pb::ApplicationSubmissionContext,
) -> api::Job {
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = submit_context(&mut client, context).await;
    fixture
        .gateway
        .get_job(&get_job_id(&mut client, id).await)
        .await
}

fn build_sized_context(size_tag: &str) -> pb::ApplicationSubmissionContext {
    pb::ApplicationSubmissionContext {
        tags: vec![size_tag.into()],
        ..build_context("report")
    }
}

#[tokio::test]
async fn maximum_capability_is_the_maximum_allocation() {
    let queues = &[
        ("root.queues", "default"),
        ("root.default.capacity", "100"),
        ("yarn.scheduler.maximum-allocation-mb", "6144"),
        ("yarn.scheduler.maximum-allocation-vcores", "3"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;

    let response: pb::GetNewApplicationResponse =
        client.call("getNewApplication", &()).await.unwrap();

    let capability = response.maximum_capability.unwrap();
    assert_eq!(
        (capability.memory_mb(), capability.virtual_cores()),
        (6144, 3)
    );
}

#[tokio::test]
async fn repeated_submission_is_one_job_before_and_after_it_has_run() {
    let mut fixture = start_fixture().await;
    pause_root_queue(&fixture.gateway).await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = create_application_id(&mut client).await;

    // The id was issued in an earlier term, and the two submissions may share a commit.
    let mut client = restart_and_connect(&mut fixture.gateway).await;
    let mut second_client = fixture.gateway.connect_hadoop("alice").await;
    let results = tokio::join!(
        try_submit_context(&mut client, id, build_context("report")),
        try_submit_context(&mut second_client, id, build_context("report")),
    );
    assert_eq!(results, (Ok(()), Ok(())));

    let mut client = restart_and_connect(&mut fixture.gateway).await;
    try_submit_context(&mut client, id, build_context("report"))
        .await
        .unwrap();
    resume_root_queue(&fixture.gateway).await;
    let job = wait_until_running(&fixture, &mut client, id).await;
    fixture.gateway.cancel_job(&job.id).await;
    fixture.wait_until_finished(&job.id).await;

    let mut client = restart_and_connect(&mut fixture.gateway).await;
    try_submit_context(&mut client, id, build_context("report"))
        .await
        .unwrap();
    assert_eq!(list_jobs(&fixture.gateway).await.len(), 1);
    assert_eq!(fixture.list_launched_job_ids(), [job.id]);
}

#[tokio::test]
async fn id_is_valid_only_for_the_user_who_received_it() {
    let fixture = start_fixture().await;
    let mut alice = fixture.gateway.connect_hadoop("alice").await;
    let mut bob = fixture.gateway.connect_hadoop("bob").await;
    let submitted_id = submit_application(&mut alice, "report").await;
    let unused_id = create_application_id(&mut alice).await;

    let result = try_submit_context(&mut bob, submitted_id, build_context("report")).await;
    assert_rejected(result, "belongs to another user");
    let result = try_submit_context(&mut bob, DIRECT_ID, build_context("report")).await;
    assert_rejected(result, "did not issue the id to bob");

    // One id in 65,536 is also valid for another user, and the store's secret is random.
    let second_unused_id = create_application_id(&mut alice).await;
    let result = match try_submit_context(&mut bob, unused_id, build_context("report")).await {
        Ok(()) => try_submit_context(&mut bob, second_unused_id, build_context("report")).await,
        rejection => rejection,
    };
    assert_rejected(result, "did not issue the id to bob");
}

#[tokio::test]
async fn attributes_of_the_submission_become_those_of_the_job() {
    let queues = &[
        ("root.queues", "default,etl"),
        ("root.default.capacity", "50"),
        ("root.etl.capacity", "50"),
        ("queue-mappings", "u:alice:etl"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    pause_root_queue(&fixture.gateway).await;
    let context = pb::ApplicationSubmissionContext {
        priority: Some(pb::Priority { priority: Some(3) }),
        timeouts: vec![pb::ApplicationTimeout {
            r#type: None,
            seconds: Some(600),
        }],
        ..build_context("two\nlines")
    };

    let job = submit_and_get_job(&fixture, context).await;

    assert_eq!(
        (&*job.user, &*job.queue, job.priority),
        ("alice", "root.etl", 3)
    );
    let definition = job.definition.unwrap();
    assert_eq!(definition.name, "two lines");
    assert_eq!(definition.max_runtime.unwrap().seconds, 600);
}

#[tokio::test]
async fn rejection_names_its_cause_and_does_not_consume_the_id() {
    type Change = fn(&mut pb::ApplicationSubmissionContext);

    let queues = &[
        ("root.queues", "default,private"),
        ("root.default.capacity", "50"),
        ("root.private.capacity", "50"),
        ("root.acl_submit_applications", " "),
        ("root.acl_administer_queue", " "),
        ("root.default.acl_submit_applications", "*"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = create_application_id(&mut client).await;

    let cases: [(Change, &str); 8] = [
        (|context| context.unmanaged_am = Some(true), "unmanaged"),
        (
            |context| context.reservation_id = Some("".into()),
            "reservation",
        ),
        (|context| context.queue = Some("missing".into()), "missing"),
        (
            |context| context.queue = Some("private".into()),
            "root.private",
        ),
        (
            |context| context.node_label_expression = Some("gpu".into()),
            "partition",
        ),
        (
            |context| context.tags = vec!["schedgate.size:large".into()],
            "schedgate.size:large",
        ),
        (
            |context| context.tags = vec!["schedgate.size:memory=1024g".into()],
            "job.stages",
        ),
        (
            |context| context.name = Some("x".repeat(1 << 20)),
            "at most 1048576",
        ),
    ];
    for (change, expected_text) in cases {
        let mut context = build_context("report");
        change(&mut context);
        assert_rejected(
            try_submit_context(&mut client, id, context).await,
            expected_text,
        );
    }
    let mut truncated_request = build_context("report").encode_to_vec();
    truncated_request.pop();
    let result = client
        .call_raw("submitApplication", &truncated_request)
        .await;
    assert_rejected(result.map(drop), "request");

    assert_eq!(list_jobs(&fixture.gateway).await, []);
    try_submit_context(&mut client, id, build_context("report"))
        .await
        .unwrap();
}

#[tokio::test]
async fn application_is_rejected_if_no_cluster_has_rpc_addresses() {
    let fixture = build_fixture()
        .with_transport(Transport::Rest)
        .start()
        .await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = create_application_id(&mut client).await;

    let result = try_submit_context(&mut client, id, build_context("report")).await;

    assert_rejected(result, "no rpc_addresses");
}

#[tokio::test]
async fn quota_usage_includes_default_size_declared_size_and_reported_usage() {
    let queues = &[
        ("root.queues", "default"),
        ("root.default.capacity", "100"),
        ("schedgate.root.application-size-spark", "memory=2g"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    let get_memory_mb = |job: &api::Job| job.charge.as_ref().unwrap().memory_mb;

    let job = submit_and_get_job(&fixture, build_context("report")).await;
    assert_eq!(get_memory_mb(&job), 2048);
    let job = submit_and_get_job(
        &fixture,
        build_sized_context("Schedgate.Size:memory=3G+vcores=2"),
    )
    .await;
    assert_eq!(get_memory_mb(&job), 3072);

    let job = fixture.wait_for_state(&job.id, JobState::Running).await;
    fixture.get_cluster(&job.cluster).with_state(|state| {
        let app = state.apps.iter_mut().find(|app| app.id == job.external_id);
        app.unwrap().submission["resource"]["memory"] = 5120.into();
    });
    fixture
        .wait_for_job(&job.id, |job| get_memory_mb(job) == 5120)
        .await;
}

#[tokio::test]
async fn user_limit_spans_the_clusters_unless_the_queue_is_observed() {
    // Each cluster has 8 GiB, so the user limit is 4 GiB.
    let queues = &[
        ("root.queues", "default,shadow"),
        ("root.default.capacity", "50"),
        ("root.shadow.capacity", "50"),
        ("root.default.user-limit-factor", "0.5"),
        ("root.shadow.user-limit-factor", "0.5"),
        ("schedgate.root.shadow.mode", "observe"),
    ];
    let fixture = build_fixture()
        .with_queues(queues)
        .with_setup(|state| state.add_queue("shadow", "RUNNING"))
        .start()
        .await;
    let build_queue_context = |queue: &str| pb::ApplicationSubmissionContext {
        queue: Some(queue.into()),
        ..build_sized_context("schedgate.size:memory=3g")
    };

    let first_job = submit_and_get_job(&fixture, build_queue_context("default")).await;
    let pending_job = submit_and_get_job(&fixture, build_queue_context("default")).await;
    assert_eq!(pending_job.state(), JobState::Queued, "{pending_job:?}");
    fixture.gateway.cancel_job(&first_job.id).await;
    fixture
        .wait_for_state(&pending_job.id, JobState::Running)
        .await;

    submit_and_get_job(&fixture, build_queue_context("shadow")).await;
    let observed_job = submit_and_get_job(&fixture, build_queue_context("shadow")).await;
    fixture
        .wait_for_state(&observed_job.id, JobState::Running)
        .await;
    let messages = fixture.get_event_messages(&observed_job.id).await;
    assert!(messages.contains("it would be pending"), "{messages}");
}

#[tokio::test]
async fn job_cannot_be_submitted_again_through_the_api() {
    let fixture = start_fixture().await;
    pause_root_queue(&fixture.gateway).await;
    let job = submit_and_get_job(&fixture, build_context("report")).await;
    fixture.gateway.cancel_job(&job.id).await;

    let request = build_submit_request(job.definition.unwrap(), "");
    let status = calls::try_submit_job(&fixture.gateway, request)
        .await
        .unwrap_err();
    assert!(status.message().contains("output only"), "{status}");

    let mut command = fixture.gateway.build_cli_command();
    let output = command.args(["resubmit", &job.id]).output().unwrap();
    assert!(
        String::from_utf8_lossy(&output.stderr).contains("Hadoop client"),
        "{output:?}"
    );
    assert_eq!(list_jobs(&fixture.gateway).await.len(), 1);
}
