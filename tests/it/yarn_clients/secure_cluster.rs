//! A cluster that trusts the gateway's user names, behind a gateway that authenticates its HTTP clients.

use reqwest::{Method, RequestBuilder};
use schedgate::testing::hadoop::{ApplicationId, pb};
use serde_json::json;

use super::fixture::*;
use crate::{
    fakes::resource_manager::{FakeResourceManager, HaState},
    harness::{GatewayDirectory, HADOOP_RPC_SETTINGS, TestGateway, wait_until},
};

const USER_HEADER: &str = "x-user";

fn set_user(request: RequestBuilder, user: &str) -> RequestBuilder {
    request.header(USER_HEADER, user)
}

/// Returns the id of a running application of the user `alice`.
async fn start_secure_application() -> (FakeResourceManager, TestGateway, ApplicationId) {
    let cluster = FakeResourceManager::start(&[HaState::Active]).await;
    let settings = format!(
        "{HADOOP_RPC_SETTINGS}
        [auth]
        trusted_proxy = {{ addresses = ['127.0.0.1'], user_header = '{USER_HEADER}' }}
        [[clusters]]
        id = 'east'
        kind = 'yarn'
        urls = {:?}
        rpc_addresses = {:?}
        poll_interval = '40ms'
        bearer_token_file = 'token'",
        cluster.urls, cluster.rpc_addresses
    );
    let directory = GatewayDirectory::new(&settings).with_file("token", "token");
    let gateway = directory.start().await;

    let job = json!({
        "name": "secure",
        "yarn": { "command": "work" },
        "stages": [{ "instances": 1, "resourcesText": "memory=1g, vcores=1" }],
        "maxRuntime": "600s",
    });
    let request = build_http_request(&gateway, Method::POST, "/schedgate.v1.JobService/SubmitJob");
    let (status, body) =
        send_request(set_user(request, "alice").json(&json!({ "job": job }))).await;
    assert_eq!(status, 200, "{body}");

    cluster
        .wait_until(|state| !state.launched_apps.is_empty())
        .await;
    let id = cluster.with_state(|state| state.launched_apps[0].id.parse().unwrap());
    (cluster, gateway, id)
}

#[tokio::test]
async fn simple_auth_caller_is_not_forwarded_to_the_cluster_or_authorized_as_the_owner() {
    let (cluster, gateway, id) = start_secure_application().await;
    let mut client = gateway.connect_hadoop("alice").await;

    let exception = kill_application(&mut client, id).await.unwrap_err();
    assert!(exception.message.contains("Kerberos"), "{exception:?}");
    cluster.with_state(|state| state.finish_app(&id.to_string(), "FAILED", "FAILED", "secret"));
    let poll = async || {
        let report = get_report(&mut client, id).await;
        (report.state() == pb::ApplicationState::Failed).then_some(report)
    };
    let report = wait_until("the job to fail", poll).await;
    let list: pb::GetApplicationsResponse = client.call("getApplications", &()).await.unwrap();
    let () = client.call("getClusterNodes", &()).await.unwrap();

    assert!(!report.diagnostics().contains("secret"), "{report:?}");
    assert_eq!(list.applications, [report]);
    for method in ["getApplicationReport", "getApplications", "getClusterNodes"] {
        assert!(list_calling_users(&cluster, method).is_empty(), "{method}");
    }
}

#[tokio::test]
async fn rest_calls_require_a_credential_and_only_the_owner_can_kill() {
    let (cluster, gateway, id) = start_secure_application().await;
    let (read, kill) = (
        || build_rest_read(&gateway, id),
        || build_rest_kill(&gateway, id),
    );

    assert_eq!(send_request(read()).await.0, 401);
    assert_eq!(send_request(kill()).await.0, 401);
    assert_eq!(send_request(set_user(read(), "bob")).await.0, 200);
    assert_eq!(send_request(set_user(kill(), "bob")).await.0, 403);
    assert_eq!(cluster.get_app_state(&id.to_string()), "ACCEPTED");

    let (status, body) = send_request(set_user(kill(), "alice")).await;
    assert!(matches!(status, 200 | 202), "{status}: {body}");
    let id = id.to_string();
    cluster
        .wait_until(|state| state.find_app(&id).unwrap().state == "KILLED")
        .await;
}
