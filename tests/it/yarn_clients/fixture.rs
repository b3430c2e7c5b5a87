//! A gateway with two fake clusters that it calls by RPC, and the calls of a YARN client.

use schedgate::{
    pb::{self as api, JobState},
    testing::hadoop::{ApplicationId, pb},
};
use serde_json::{Value, json};

use crate::{
    clusters::yarn::fixture::{Transport, YarnFixture, YarnFixtureBuilder},
    fakes::resource_manager::{FakeResourceManager, HaState},
    harness::{HADOOP_RPC_SETTINGS, HadoopClient, RemoteException, TestGateway},
};

pub const YARN_EXCEPTION: &str = "org.apache.hadoop.yarn.exceptions.YarnException";
/// The id of the application that [`submit_direct_application`] creates.
pub const DIRECT_ID: ApplicationId = ApplicationId {
    cluster_timestamp: 1,
    sequence_number: 7,
};

pub fn build_fixture() -> YarnFixtureBuilder {
    YarnFixture::builder()
        .with_transport(Transport::Rpc)
        .with_two_clusters()
        .with_gateway_settings(HADOOP_RPC_SETTINGS)
}

pub async fn start_fixture() -> YarnFixture {
    build_fixture().start().await
}

/// Every job then remains pending.
pub async fn pause_root_queue(gateway: &TestGateway) {
    let request = api::PauseQueueRequest {
        path: "root".into(),
        reason: "maintenance".into(),
    };
    gateway.queue_client().pause_queue(request).await.unwrap();
}

pub async fn resume_root_queue(gateway: &TestGateway) {
    let request = api::ResumeQueueRequest {
        path: "root".into(),
    };
    gateway.queue_client().resume_queue(request).await.unwrap();
}

/// Creates an application of the user `carol` that bypasses the gateway.
pub fn submit_direct_application(cluster: &FakeResourceManager) {
    let submission = json!({ "application-id": DIRECT_ID.to_string(), "application-type": "TEZ" });
    cluster.with_state(|state| state.submit_app("carol", submission));
}

pub fn stop_cluster(cluster: &FakeResourceManager) {
    cluster.with_state(|state| state.restart(&[HaState::Down]));
}

/// Returns the user of each call of `method` that `cluster` has received.
pub fn list_calling_users(cluster: &FakeResourceManager, method: &str) -> Vec<String> {
    let calls = cluster.with_state(|state| state.rpc_calls.clone());
    let matching_calls = calls.into_iter().filter(|call| call.method == method);
    matching_calls.map(|call| call.user).collect()
}

pub fn set_response(cluster: &FakeResourceManager, method: &str, response: &impl prost::Message) {
    let response = Ok(response.encode_to_vec());
    cluster.with_state(|state| state.rpc_responses.insert(method.into(), response));
}

/// Submits an application of the type `SPARK`, with the tag `nightly`.
pub async fn submit_application(client: &mut HadoopClient, name: &str) -> ApplicationId {
    submit_context(client, build_context(name)).await
}

pub fn build_context(name: &str) -> pb::ApplicationSubmissionContext {
    pb::ApplicationSubmissionContext {
        name: Some(name.into()),
        application_type: Some("SPARK".into()),
        tags: vec!["nightly".into()],
        resource: Some(pb::Resource {
            memory_mb: Some(1024),
            virtual_cores: Some(1),
            values: Vec::new(),
        }),
        am_container_spec: Some(pb::ContainerLaunchContext {
            command: vec!["master".into()],
            ..Default::default()
        }),
        ..Default::default()
    }
}

pub async fn submit_context(
    client: &mut HadoopClient,
    mut context: pb::ApplicationSubmissionContext,
) -> ApplicationId {
    let response: pb::GetNewApplicationResponse =
        client.call("getNewApplication", &()).await.unwrap();
    context.application_id = response.application_id;

    let request = pb::SubmitApplicationRequest {
        context: Some(context),
    };
    let () = client.call("submitApplication", &request).await.unwrap();
    response.application_id.unwrap().into()
}

pub async fn try_get_report(
    client: &mut HadoopClient,
    id: ApplicationId,
) -> Result<pb::ApplicationReport, RemoteException> {
    let request = pb::GetApplicationReportRequest {
        application_id: Some(id.into()),
    };
    let response: pb::GetApplicationReportResponse =
        client.call("getApplicationReport", &request).await?;
    Ok(response.report.unwrap())
}

pub async fn get_report(client: &mut HadoopClient, id: ApplicationId) -> pb::ApplicationReport {
    try_get_report(client, id).await.unwrap()
}

pub async fn get_job_id(client: &mut HadoopClient, id: ApplicationId) -> String {
    let tags = get_report(client, id).await.tags;
    let job_id = tags.iter().find_map(|tag| tag.strip_prefix("schedgate-"));
    job_id.unwrap().to_owned()
}

pub async fn wait_until_running(
    fixture: &YarnFixture,
    client: &mut HadoopClient,
    id: ApplicationId,
) -> api::Job {
    let job_id = get_job_id(client, id).await;
    fixture.wait_for_state(&job_id, JobState::Running).await
}

/// Returns `is_kill_completed`.
pub async fn kill_application(
    client: &mut HadoopClient,
    id: ApplicationId,
) -> Result<bool, RemoteException> {
    let request = pb::KillApplicationRequest {
        application_id: Some(id.into()),
        diagnostics: Some("no longer needed\nsecond line".into()),
    };
    let response: pb::KillApplicationResponse =
        client.call("forceKillApplication", &request).await?;
    Ok(response.is_kill_completed())
}

pub fn build_http_request(
    gateway: &TestGateway,
    method: reqwest::Method,
    path: &str,
) -> reqwest::RequestBuilder {
    schedgate::testing::install_crypto_provider();
    let builder = reqwest::Client::builder().no_proxy().tls_certs_only([]);
    let url = format!("http://{}{path}", gateway.address);
    builder.build().unwrap().request(method, url)
}

pub fn build_rest_read(gateway: &TestGateway, id: ApplicationId) -> reqwest::RequestBuilder {
    let path = format!("/ws/v1/cluster/apps/{id}");
    build_http_request(gateway, reqwest::Method::GET, &path)
}

pub fn build_rest_kill(gateway: &TestGateway, id: ApplicationId) -> reqwest::RequestBuilder {
    let path = format!("/ws/v1/cluster/apps/{id}/state");
    build_http_request(gateway, reqwest::Method::PUT, &path).json(&json!({ "state": "KILLED" }))
}

/// Returns the HTTP status and the JSON body.
pub async fn send_request(request: reqwest::RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), response.json().await.unwrap())
}
