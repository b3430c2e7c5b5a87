//! What the YARN driver submits, and how it handles a ResourceManager's error responses.

use base64::{Engine, engine::general_purpose::STANDARD};
use schedgate::pb::{self, JobState, job_definition::Launch, stage::Size, yarn_launch::Program};
use serde_json::json;

use super::fixture::{
    TWO_QUEUES, Transport, YarnFixture, build_job, build_pinned_job, build_shell_job,
    test_each_transport,
};
use crate::{
    fakes::resource_manager::{
        InjectedFault::{Delayed, HttpError, Rejected},
        YarnState,
    },
    harness::calls,
};

test_each_transport!(
    submission_contains_every_field_of_definition,
    rejected_job_moves_to_another_cluster_and_retains_diagnostics,
    indeterminate_response_does_not_requeue_job,
);

fn build_job_with_every_field() -> pb::JobDefinition {
    let archive = pb::LocalResource {
        name: "tools".into(),
        url: "hdfs:///tools.zip".into(),
        archive: true,
        size: 6,
        timestamp: 17,
        visibility: pb::LocalResourceVisibility::Public.into(),
    };
    let launch = pb::YarnLaunch {
        program: Some(Program::Command("echo \"a b\" {{X}}".into())),
        environment: [("A".into(), "it's $(b)".into())].into(),
        local_resources: vec![archive],
        tags: vec!["nightly".into()],
    };
    let stage = pb::Stage {
        instances: 1,
        size: Some(Size::ResourcesText("memory=2g, vcores=1.5".into())),
        ..Default::default()
    };

    pb::JobDefinition {
        user: "bob&doAs=root".into(),
        queue: "etl".into(),
        priority: 3,
        stages: vec![stage],
        ..build_job(Launch::Yarn(launch))
    }
}

async fn submission_contains_every_field_of_definition(transport: Transport) {
    let fixture = YarnFixture::builder()
        .with_transport(transport)
        .with_queues(TWO_QUEUES)
        .with_cluster_settings("queue_names = { 'root.etl' = 'root.batch' }")
        .with_setup(|state| state.add_queue("batch", "RUNNING"))
        .start()
        .await;

    let job_id = fixture.submit_job(build_job_with_every_field()).await;
    let job = fixture.wait_for_state(&job_id, JobState::Running).await;

    let east = fixture.east();
    let app = east.with_state(|state| state.launched_apps[0].clone());
    assert_eq!(app.user, "bob&doAs=root");
    assert_eq!(app.queue, "root.batch");
    assert_eq!(job.link, format!("{}/cluster/app/{}", east.urls[0], app.id));
    assert_eq!(
        app.list_tags(),
        ["schedgate", &format!("schedgate-{job_id}"), "nightly"]
    );
    assert_eq!(
        app.submission["resource"],
        json!({ "memory": 2048, "vCores": 2 })
    );
    assert_eq!(app.submission["priority"], 3);
    assert_eq!(app.submission["max-app-attempts"], 1);

    let container_spec = &app.submission["am-container-spec"];
    let expected_archive = json!({
        "resource": "hdfs:///tools.zip",
        "type": "ARCHIVE",
        "visibility": "PUBLIC",
        "size": 6,
        "timestamp": 17,
    });
    assert_eq!(
        container_spec["local-resources"]["entry"],
        json!([{ "key": "tools", "value": expected_archive }])
    );

    let command = container_spec["commands"]["command"][0].as_str().unwrap();
    let encoded_script = command.split(' ').nth(1).unwrap();
    let script = STANDARD.decode(encoded_script).unwrap();
    let expected_suffix = b"export A='it'\\''s $(b)'\necho \"a b\" {{X}}";
    assert!(
        script.ends_with(expected_suffix),
        "{}",
        script.escape_ascii()
    );
}

async fn rejected_job_moves_to_another_cluster_and_retains_diagnostics(transport: Transport) {
    let acl_error = HttpError(400, "User alice does not have permission");
    let impersonation_error = HttpError(403, "is not allowed to impersonate alice");
    let server_error = HttpError(503, "NullPointerException");
    let cases = [
        (vec![acl_error], "does not have permission"),
        (vec![impersonation_error], "impersonate alice"),
        (
            vec![Rejected("Queue root.default is STOPPED")],
            "is STOPPED",
        ),
        (vec![Delayed, acl_error], "does not have permission"),
        (vec![server_error; 5], "NullPointerException"),
    ];

    for (faults, expected_text) in cases {
        let fixture = YarnFixture::builder()
            .with_transport(transport)
            .with_two_clusters()
            .start()
            .await;
        let east = fixture.east();
        fixture.inject_faults(&faults);
        calls::cordon_cluster(&fixture.gateway, "west", "").await;
        let job_id = fixture.submit_job(build_shell_job()).await;
        east.wait_until(|state| state.injected_faults.is_empty())
            .await;
        calls::uncordon_cluster(&fixture.gateway, "west").await;

        let job = fixture.wait_for_state(&job_id, JobState::Running).await;
        assert_eq!(job.cluster, "west", "{faults:?}");
        let events = calls::get_job_events(&fixture.gateway, &job_id).await;
        let has_diagnostics = |event: &pb::JobEvent| event.diagnostics.contains(expected_text);
        assert!(events.iter().any(has_diagnostics), "{faults:?}");

        east.with_state(YarnState::deliver_delayed_submissions);
        fixture.assert_jobs_succeed_once(&[job_id]).await;

        // A pinned job has no other cluster, so it fails.
        fixture.inject_faults(&faults);
        let pinned_job_id = fixture.submit_job(build_pinned_job("east")).await;
        let pinned_job = fixture
            .wait_for_state(&pinned_job_id, JobState::Failed)
            .await;
        assert!(pinned_job.diagnostics.contains(expected_text), "{faults:?}");
    }
}

#[tokio::test]
async fn gateway_authentication_error_fails_no_job() {
    let fixture = YarnFixture::start().await;
    let host_error = HttpError(
        403,
        "Unauthorized connection for super-user: alice from IP 127.0.0.1",
    );
    let cases = [
        [HttpError(401, "Authentication required"); 2],
        // "malice" contains the user's name, but does not refer to the user.
        [host_error, HttpError(403, "no malice meant")],
        [Delayed, host_error],
    ];

    let mut job_ids = Vec::new();
    for faults in cases {
        fixture.inject_faults(&faults);
        job_ids.push(fixture.start_shell_job().await.id);
    }

    let messages = fixture.get_event_messages(&job_ids[0]).await;
    assert_eq!(
        messages.matches("requeued from east").count(),
        2,
        "{messages}"
    );
    fixture
        .east()
        .with_state(YarnState::deliver_delayed_submissions);
    fixture.assert_jobs_succeed_once(&job_ids).await;
}

async fn indeterminate_response_does_not_requeue_job(transport: Transport) {
    let duplicate_error = HttpError(400, "it is already present! No.");
    for fault in [Delayed, HttpError(503, "unavailable"), duplicate_error] {
        let fixture = YarnFixture::start_with(transport).await;
        fixture.inject_faults(&[fault]);

        let job_id = fixture.start_shell_job().await.id;

        let messages = fixture.get_event_messages(&job_id).await;
        assert!(!messages.contains("requeued"), "{fault:?}: {messages}");
        fixture
            .east()
            .with_state(YarnState::deliver_delayed_submissions);
        fixture.assert_jobs_succeed_once(&[job_id]).await;
    }
}

#[tokio::test]
async fn user_limit_applies_across_clusters() {
    // An eighth of the fleet is 2,048 MiB, and the last container may exceed that.
    let queue_properties = &[
        ("root.queues", "default"),
        ("root.default.capacity", "100"),
        ("root.default.user-limit-factor", "0.125"),
    ];
    let builder = YarnFixture::builder().with_two_clusters();
    let fixture = builder.with_queues(queue_properties).start().await;

    let mut job_ids = Vec::new();
    for cluster_id in ["east", "west"].repeat(3) {
        job_ids.push(fixture.submit_job(build_pinned_job(cluster_id)).await);
    }
    let other_user_job = pb::JobDefinition {
        user: "bob".into(),
        ..build_shell_job()
    };
    job_ids.push(fixture.submit_job(other_user_job).await);

    for job_id in [&job_ids[0], &job_ids[1], &job_ids[2], &job_ids[6]] {
        fixture.wait_for_state(job_id, JobState::Running).await;
    }
    for job_id in &job_ids[3..6] {
        assert_eq!(fixture.get_job_state(job_id).await, JobState::Queued);
    }
    assert_eq!(fixture.list_launched_job_ids().len(), 4);
    fixture.assert_jobs_succeed_once(&job_ids).await;
}
