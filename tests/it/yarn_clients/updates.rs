//! The calls that kill or change an application, and those that the gateway rejects.

use schedgate::{
    pb::JobState,
    testing::hadoop::{
        ApplicationId,
        pb::{self, ApplicationState, update_application_timeouts_request::Timeout},
    },
};

use super::fixture::*;
use crate::harness::{HADOOP_RPC_SETTINGS, HadoopClient, RemoteException, TestGateway, wait_until};

async fn set_priority(
    client: &mut HadoopClient,
    id: ApplicationId,
    priority: i32,
) -> Result<(), RemoteException> {
    let request = pb::UpdateApplicationPriorityRequest {
        application_id: id.into(),
        priority: pb::Priority {
            priority: Some(priority),
        },
    };
    client.call("updateApplicationPriority", &request).await
}

#[tokio::test]
async fn only_the_owner_kills_a_pending_job() {
    let fixture = start_fixture().await;
    pause_root_queue(&fixture.gateway).await;
    let mut owner = fixture.gateway.connect_hadoop("alice").await;
    let mut other_user = fixture.gateway.connect_hadoop("bob").await;
    let id = submit_application(&mut owner, "kill").await;

    let exception = kill_application(&mut other_user, id).await.unwrap_err();
    assert_eq!(exception.class_name, YARN_EXCEPTION);
    let gateway = &fixture.gateway;
    gateway.wait_for_log("bob neither owns job").await;
    assert_eq!(kill_application(&mut owner, id).await, Ok(true));
    assert_eq!(kill_application(&mut owner, id).await, Ok(true));

    let report = get_report(&mut owner, id).await;
    assert_eq!(report.state(), ApplicationState::Killed);
    let diagnostics = report.diagnostics();
    assert!(diagnostics.ends_with("no longer needed"), "{diagnostics}");
}

#[tokio::test]
async fn simple_auth_caller_is_not_a_queue_administrator() {
    let queues = &[
        ("yarn.acl.enable", "true"),
        ("root.queues", "default"),
        ("root.acl_submit_applications", "alice"),
        ("root.acl_administer_queue", "operator"),
        ("root.default.capacity", "100"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    pause_root_queue(&fixture.gateway).await;
    let mut owner = fixture.gateway.connect_hadoop("alice").await;
    let mut operator = fixture.gateway.connect_hadoop("operator").await;
    let id = submit_application(&mut owner, "administered").await;

    let exception = kill_application(&mut operator, id).await.unwrap_err();

    assert!(exception.message.contains("administers"), "{exception:?}");
    let report = get_report(&mut owner, id).await;
    assert_eq!(report.state(), ApplicationState::Accepted);
}

#[tokio::test]
async fn kill_cancels_the_job_of_a_grpc_client() {
    let fixture = start_fixture().await;
    let job = fixture.start_shell_job().await;
    let id = job.external_id.parse().unwrap();
    let mut client = fixture.gateway.connect_hadoop("alice").await;

    let kill = async || {
        kill_application(&mut client, id)
            .await
            .unwrap()
            .then_some(())
    };
    wait_until("the kill to complete", kill).await;

    assert_eq!(fixture.get_job_state(&job.id).await, JobState::Cancelled);
    let cluster = fixture.get_cluster(&job.cluster);
    assert_eq!(cluster.get_app_state(&job.external_id), "KILLED");
}

#[tokio::test]
async fn cluster_authorizes_the_kill_of_another_application() {
    let fixture = start_fixture().await;
    let west = fixture.get_cluster("west");
    submit_direct_application(west);
    let mut owner = fixture.gateway.connect_hadoop("carol").await;
    let mut other_user = fixture.gateway.connect_hadoop("bob").await;

    let result = kill_application(&mut other_user, DIRECT_ID).await;
    assert!(result.unwrap_err().message.contains("MODIFY_APP"));
    kill_application(&mut owner, DIRECT_ID).await.unwrap();

    assert_eq!(west.get_app_state(&DIRECT_ID.to_string()), "KILLED");
    let users = list_calling_users(west, "forceKillApplication");
    assert_eq!(users, ["bob", "carol"]);
    let audit_detail = format!("forceKillApplication of {DIRECT_ID} on west");
    fixture.gateway.wait_for_log(&audit_detail).await;
}

#[tokio::test]
async fn priority_is_limited_before_and_after_dispatch() {
    let queues = &[
        ("root.queues", "default"),
        ("root.default.capacity", "100"),
        ("schedgate.root.default.max-priority", "5"),
    ];
    let fixture = build_fixture().with_queues(queues).start().await;
    pause_root_queue(&fixture.gateway).await;
    let mut owner = fixture.gateway.connect_hadoop("alice").await;
    let mut other_user = fixture.gateway.connect_hadoop("bob").await;
    let id = submit_application(&mut owner, "priority").await;

    set_priority(&mut owner, id, 3).await.unwrap();
    let exception = set_priority(&mut owner, id, 6).await.unwrap_err();
    assert!(exception.message.contains("max-priority"), "{exception:?}");
    let report = get_report(&mut owner, id).await;
    assert_eq!(report.priority.unwrap().priority(), 3);

    resume_root_queue(&fixture.gateway).await;
    let job = wait_until_running(&fixture, &mut owner, id).await;
    let cluster = fixture.get_cluster(&job.cluster);
    set_response(cluster, "updateApplicationPriority", &());
    set_priority(&mut owner, id, 6).await.unwrap_err();
    set_priority(&mut other_user, id, 4).await.unwrap_err();
    set_priority(&mut owner, id, 4).await.unwrap();
    let users = list_calling_users(cluster, "updateApplicationPriority");
    assert_eq!(users, ["alice"]);
}

#[tokio::test]
async fn lifetime_can_be_shortened_but_not_extended_past_max_runtime() {
    let fixture = start_fixture().await;
    let job = fixture.start_shell_job().await;
    let id: ApplicationId = job.external_id.parse().unwrap();
    let method = "updateApplicationTimeouts";
    set_response(fixture.get_cluster(&job.cluster), method, &());
    let mut client = fixture.gateway.connect_hadoop("alice").await;

    for (year, expected_cause) in [(2000, None), (9000, Some("max_runtime"))] {
        let request = pb::UpdateApplicationTimeoutsRequest {
            application_id: Some(id.into()),
            timeouts: vec![Timeout {
                expire_time: Some(format!("{year}-01-01T00:00:00.000+0000")),
            }],
        };

        let result: Result<(), _> = client.call(method, &request).await;

        match expected_cause {
            Some(cause) => assert!(result.unwrap_err().message.contains(cause)),
            None => result.unwrap(),
        }
    }
}

#[tokio::test]
async fn unsupported_method_fails_with_the_exception_that_clients_expect() {
    let gateway = TestGateway::start(HADOOP_RPC_SETTINGS).await;
    let mut client = gateway.connect_hadoop("alice").await;

    for (method, expected_class, expected_cause) in [
        ("moveApplicationAcrossQueues", ".YarnException", "bypass"),
        ("submitReservation", ".YarnException", "bypass"),
        ("getDelegationToken", ".YarnException", "Kerberos"),
        (
            "getResourceProfiles",
            ".YARNFeatureNotEnabledException",
            "profiles",
        ),
        (
            "getApplicationReport",
            ".YarnException",
            "no application id",
        ),
        (
            "formatDisks",
            ".ipc.RpcNoSuchMethodException",
            "formatDisks",
        ),
    ] {
        let result: Result<(), _> = client.call(method, &()).await;

        let exception = result.unwrap_err();
        assert!(
            exception.class_name.ends_with(expected_class),
            "{exception:?}"
        );
        assert!(exception.message.contains(expected_cause), "{exception:?}");
    }
}
