//! gRPC, Connect, health, reflection, static files and metrics on one port.

use base64::{Engine, engine::general_purpose::STANDARD_NO_PAD};
use http::Method;
use prost::Message;
use serde_json::json;
use tonic::{Code, codec::CompressionEncoding::Gzip};
use tonic_health::pb::{
    HealthCheckRequest, HealthCheckResponse, health_check_response::ServingStatus,
};
use tonic_reflection::pb::v1::{
    ServerReflectionRequest, ServerReflectionResponse, server_reflection_request::MessageRequest,
    server_reflection_response::MessageResponse,
};

use super::{
    client::{GET_CLUSTER, HEALTH, REPORT_CLUSTER, WATCH_JOBS, get_error_reason},
    stub_server::StubServer,
};
use crate::pb::{self, cluster_service_client::ClusterServiceClient};

#[tokio::test]
async fn json_response_is_canonical_proto_json() {
    let client = StubServer::start("").await.create_client();
    let cluster = json!({ "id": "east", "message": "null", "reportTime": "1970-01-01T00:00:01.500Z", "jobs": "7" });

    for body in [r#"{"id": "east"}"#, "\u{feff}{\r\n\"id\": \"east\"}\r\n"] {
        assert_eq!(
            client.post_json(GET_CLUSTER, body).await,
            (200, json!({ "cluster": cluster }))
        );
    }
    assert_eq!(
        client.post_json(HEALTH, "").await,
        (200, json!({ "status": "SERVING" }))
    );

    let (_, large) = client.post_json(GET_CLUSTER, r#"{"id": "large"}"#).await;
    assert_eq!(large["cluster"]["message"].as_str().unwrap().len(), 3 << 20);
}

#[tokio::test]
async fn connect_accepts_binary_messages() {
    let client = StubServer::start("").await.create_client();
    let request = client
        .build_http_request(Method::POST, GET_CLUSTER)
        .header("content-type", "application/proto")
        .body(pb::GetClusterRequest { id: "east".into() }.encode_to_vec());

    let body = request.send().await.unwrap().bytes().await.unwrap();
    let response = pb::GetClusterResponse::decode(body).unwrap();
    assert_eq!(response.cluster.unwrap().id, "east");
}

#[tokio::test]
async fn json_errors_have_the_details_of_grpc_errors() {
    let client = StubServer::start("").await.create_client();
    let status = client
        .call_cluster_method(GET_CLUSTER, "missing")
        .await
        .unwrap_err();
    let (http_status, error) = client.post_json(GET_CLUSTER, r#"{"id": "missing"}"#).await;
    assert_eq!(http_status, 404);
    assert_eq!(error["code"], "not_found");
    assert_eq!(error["message"], status.message());

    let detail = &error["details"][0];
    assert_eq!(detail["type"], "google.rpc.ErrorInfo");
    assert_eq!(detail["debug"]["reason"], get_error_reason(&status));

    let value = STANDARD_NO_PAD
        .decode(detail["value"].as_str().unwrap())
        .unwrap();
    let error_info = tonic_types::pb::ErrorInfo::decode(&value[..]).unwrap();
    assert_eq!(error_info.metadata["name"], "missing");
}

#[tokio::test]
async fn malformed_json_is_rejected_with_its_location() {
    let client = StubServer::start("").await.create_client();
    let deeply_nested = format!(r#"{{"cluster": {}"#, "[".repeat(100_000));

    for (body, expected) in [
        (
            r#"{"cluster": {"partitions": [{}, {"capacity": {"memoryMb": "invalid"}}]}}"#,
            "cluster.partitions[1].capacity.memoryMb",
        ),
        (r#"{"clutser": {}}"#, "clutser"),
        (r#"{"cluster": {}} {}"#, "trailing characters at line 1"),
        (r#"{"cluster": "#, "EOF"),
        (&deeply_nested, "invalid type"),
    ] {
        let (status, error) = client.post_json(REPORT_CLUSTER, body.to_owned()).await;
        assert_eq!(
            (status, &error["code"]),
            (400, &json!("invalid_argument")),
            "{error}"
        );
        assert!(
            error["message"].as_str().unwrap().contains(expected),
            "{error}"
        );
    }
}

#[tokio::test]
async fn unknown_path_or_wrong_protocol_is_rejected() {
    let client = StubServer::start("").await.create_client();
    assert_eq!(
        client
            .get_status_code("/schedgate.v1.JobService/NotInTheTable")
            .await,
        Code::Unimplemented
    );
    assert_eq!(
        client
            .post_json("/schedgate.v1.JobService/NotInTheTable", "{}")
            .await
            .0,
        404
    );
    assert_eq!(client.post_json(WATCH_JOBS, "{}").await.0, 415);
    assert_eq!(client.get_page(GET_CLUSTER).await.0, 405);
    assert_eq!(client.get_page("/unknown").await.0, 404);
    assert_eq!(client.get_page("/").await, (200, "the page".into()));
}

#[tokio::test]
async fn response_is_compressed_only_if_the_request_is() {
    let channel = StubServer::start("").await.create_client().get_channel();
    let accepting_client = ClusterServiceClient::new(channel).accept_compressed(Gzip);

    for (mut client, expect_compressed) in [
        (accepting_client.clone(), false),
        (accepting_client.send_compressed(Gzip), true),
    ] {
        let response = client
            .get_cluster(pb::GetClusterRequest {
                id: "e".repeat(100_000),
            })
            .await
            .unwrap();
        assert_eq!(
            response.metadata().contains_key("grpc-encoding"),
            expect_compressed
        );
        assert_eq!(response.into_inner().cluster.unwrap().id.len(), 100_000);
    }
}

#[tokio::test]
async fn handler_panic_fails_only_its_call() {
    let client = StubServer::start("").await.create_client();

    let status = client
        .call_cluster_method(GET_CLUSTER, "panic")
        .await
        .unwrap_err();
    assert_eq!(get_error_reason(&status), "INTERNAL");
    assert_eq!(client.get_status_code(GET_CLUSTER).await, Code::Ok);
}

#[tokio::test]
async fn health_and_reflection_cover_every_service() {
    let client = StubServer::start("").await.create_client();

    for service in pb::POOL.services() {
        let name = service.full_name().to_owned();
        let health: HealthCheckResponse = client
            .call_unary(
                HEALTH,
                HealthCheckRequest {
                    service: name.clone(),
                },
            )
            .await
            .unwrap();
        assert_eq!(health.status(), ServingStatus::Serving);
        for version in ["v1", "v1alpha"] {
            let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
            let message_request = Some(MessageRequest::FileContainingSymbol(name.clone()));
            let request = ServerReflectionRequest {
                message_request,
                ..Default::default()
            };
            let response: ServerReflectionResponse =
                client.call_unary(&path, request).await.unwrap();
            assert!(
                matches!(
                    response.message_response,
                    Some(MessageResponse::FileDescriptorResponse(_))
                ),
                "{response:?}"
            );
        }
    }

    let status = client
        .call_unary::<()>(
            HEALTH,
            HealthCheckRequest {
                service: "other".into(),
            },
        )
        .await
        .unwrap_err();
    assert_eq!(get_error_reason(&status), "NOT_FOUND");
}

#[tokio::test]
async fn metrics_count_calls_under_bounded_labels() {
    let client = StubServer::start("").await.create_client();
    client
        .call_cluster_method(GET_CLUSTER, "east")
        .await
        .unwrap();
    client.post_json(GET_CLUSTER, "{}").await;
    client
        .call_cluster_method(GET_CLUSTER, "missing")
        .await
        .unwrap_err();
    client.get_status_code("/unknown.Service/Method").await;
    let (_, page) = client.get_page("/metrics").await;

    for line in [
        r#"schedgate_calls_total{rpc="ClusterService/GetCluster",code="ok"} 2"#,
        r#"schedgate_calls_total{rpc="ClusterService/GetCluster",code="not_found"} 1"#,
        r#"schedgate_call_seconds_count{rpc="ClusterService/GetCluster"} 3"#,
        r#"schedgate_server_limit{limit="calls"} 8192"#,
        "# EOF",
    ] {
        assert!(
            page.lines().any(|actual| actual == line),
            "{line} is not in {page}"
        );
    }
    assert!(!page.contains("unknown.Service"));
}
