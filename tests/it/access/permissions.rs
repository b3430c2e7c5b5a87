//! `GetCaller`: the caller's identity, and permissions that agree with each action's own RPC.

use serde_json::{Value, json};

use super::fixture::{AccessFixture, submit_json};
use crate::server::client::{Client, build_task_json};

const GET_CALLER: &str = "CallerService/GetCaller";

async fn is_allowed(client: &Client, action: &str, request: &Value) -> bool {
    let response = client.call_json(GET_CALLER, request.clone()).await.unwrap();
    let mut permissions = response["permissions"].as_array().unwrap().iter();
    let permission = permissions
        .find(|permission| permission["action"] == format!("ACTION_{action}"))
        .expect(action);

    let is_allowed = permission["allowed"] == true;
    assert_eq!(permission["reason"].is_null(), is_allowed, "{permission}");
    is_allowed
}

fn list_clients(fixture: &AccessFixture) -> [&Client; 5] {
    [
        &fixture.alice,
        &fixture.bob,
        &fixture.queue_administrator,
        &fixture.administrator,
        &fixture.service,
    ]
}

#[tokio::test]
async fn caller_has_the_user_groups_and_roles_of_its_credential() {
    let fixture = AccessFixture::start().await;

    for (client, expected) in [
        (&fixture.alice, json!({"user": "alice"})),
        (
            &fixture.queue_administrator,
            json!({"user": "olga", "groups": ["ops"]}),
        ),
        (
            &fixture.administrator,
            json!({"user": "root", "administrator": true}),
        ),
        (&fixture.service, json!({"user": "portal", "service": true})),
    ] {
        let mut response = client.call_json(GET_CALLER, json!({})).await.unwrap();
        response.as_object_mut().unwrap().remove("permissions");
        assert_eq!(response, expected);
    }
}

#[tokio::test]
async fn action_is_allowed_if_and_only_if_its_rpc_is_not_denied() {
    let fixture = AccessFixture::start().await;

    for (index, client) in list_clients(&fixture).into_iter().enumerate() {
        let id = fixture.submit_alice_task().await;
        let subjects = json!({"jobId": id, "queue": "etl"});

        for (action, method, request) in [
            ("CORDON_CLUSTER", "ClusterService/CordonCluster", json!({})),
            (
                "ROLL_BACK_POLICY",
                "PolicyService/RollbackPolicy",
                json!({}),
            ),
            ("ROLL_BACK_QUEUES", "QueueService/RollbackQueues", json!({})),
            (
                "LIST_QUEUE_REVISIONS",
                "QueueService/ListQueueRevisions",
                json!({}),
            ),
            (
                "PAUSE_QUEUE",
                "QueueService/PauseQueue",
                json!({"path": "etl"}),
            ),
            (
                "RESUME_QUEUE",
                "QueueService/ResumeQueue",
                json!({"path": "etl"}),
            ),
            (
                "READ_JOB_OUTPUT",
                "JobService/GetJobOutput",
                json!({"id": id}),
            ),
            (
                "SET_JOB_PRIORITY",
                "JobService/UpdateJob",
                json!({"id": id, "priority": 0}),
            ),
            ("CANCEL_JOB", "JobService/CancelJob", json!({"id": id})),
        ] {
            let is_allowed = is_allowed(client, action, &subjects).await;
            let result = client.call_json(method, request).await;
            let is_denied = result == Err("permission_denied".into());
            assert_ne!(is_allowed, is_denied, "client {index}: {action}");
        }
    }
}

#[tokio::test]
async fn only_finished_job_with_a_command_can_be_resubmitted_and_only_by_its_owner() {
    let fixture = AccessFixture::start().await;
    let alice = &fixture.alice;
    let mut submitter_definition = build_task_json("", "etl");
    submitter_definition.as_object_mut().unwrap().remove("task");
    submitter_definition["submitter"] = json!({});

    for (definition, expected) in [
        (
            build_task_json("", "etl"),
            [true, false, false, false, false],
        ),
        (submitter_definition, [false; 5]),
    ] {
        let id = submit_json(alice, definition).await.unwrap()["id"].take();
        let subjects = json!({"jobId": id});
        assert!(!is_allowed(alice, "RESUBMIT_JOB", &subjects).await);

        let cancellation = alice.call_json("JobService/CancelJob", json!({"id": id}));
        cancellation.await.unwrap();

        let mut actual = Vec::new();
        for client in list_clients(&fixture) {
            actual.push(is_allowed(client, "RESUBMIT_JOB", &subjects).await);
        }
        assert_eq!(actual, expected);
        assert!(!is_allowed(alice, "CANCEL_JOB", &subjects).await);
        assert!(!is_allowed(alice, "SET_JOB_PRIORITY", &subjects).await);
    }
}
