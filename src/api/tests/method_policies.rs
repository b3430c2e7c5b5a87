//! Checks the policy of every method in the descriptor set.

use prost_reflect::MethodDescriptor;
use prost_types::method_options::IdempotencyLevel;
use tonic::Code;

use super::{credentials::TestCredentials, stub_server::StubServer};
use crate::{
    api::grpc::methods::{MAX_REQUEST_BYTES, METHODS, MethodType, find_method_index},
    gateway::Identity,
    pb,
};

/// This repeats the policy table, so that relaxing a policy requires two edits.
const ADMINISTRATOR_METHODS: [&str; 13] = [
    "ReloadQueues",
    "UpdateQueues",
    "ListQueueRevisions",
    "RollbackQueues",
    "ExportQueues",
    "SetPolicy",
    "SetPolicies",
    "DeletePolicy",
    "RollbackPolicy",
    "GeneratePolicies",
    "CordonCluster",
    "UncordonCluster",
    "RemoveCluster",
];
const UNAUDITED_WRITES: [&str; 5] = [
    "SubmitJob",
    "SubmitJobs",
    "LeaseJobs",
    "ReportJobs",
    "ReportCluster",
];

fn list_descriptors() -> Vec<MethodDescriptor> {
    let mut descriptors = Vec::new();
    for service in pb::POOL.services() {
        descriptors.extend(service.methods());
    }
    descriptors
}

fn format_path(descriptor: &MethodDescriptor) -> String {
    format!(
        "/{}/{}",
        descriptor.parent_service().full_name(),
        descriptor.name()
    )
}

#[test]
fn every_method_has_a_policy_that_matches_its_descriptor() {
    let descriptors = list_descriptors();

    for descriptor in &descriptors {
        let path = format_path(descriptor);
        let method = &METHODS[find_method_index(&path).expect(&path)];
        let policy = method.operation.policy();

        let options = descriptor
            .method_descriptor_proto()
            .options
            .clone()
            .unwrap_or_default();
        let is_write = options.idempotency_level() != IdempotencyLevel::NoSideEffects;
        let is_audited = is_write && !UNAUDITED_WRITES.contains(&descriptor.name());
        let needs_leader = is_write
            || ["ExplainJob", "ListUsage", "CountPendingReasons"].contains(&descriptor.name());
        let has_files = ["assume", "files"]
            .iter()
            .any(|name| descriptor.input().get_field_by_name(name).is_some());

        assert!(!descriptor.is_client_streaming(), "{path}");
        assert_eq!(
            method.method_type == MethodType::ServerStream,
            descriptor.is_server_streaming(),
            "{path}"
        );
        assert_eq!(policy.is_write, is_write, "{path}");
        assert_eq!(policy.needs_leader, needs_leader, "{path}");
        assert_eq!(policy.is_audited, is_audited, "{path}");
        assert_eq!(
            policy.is_long_lived,
            method.method_type != MethodType::Unary,
            "{path}"
        );
        assert_eq!(
            method.max_request_bytes == MAX_REQUEST_BYTES,
            has_files,
            "{path}"
        );
    }

    let api_methods = METHODS
        .iter()
        .filter(|method| method.format_path().starts_with("/schedgate."));
    assert_eq!(api_methods.count(), descriptors.len());
}

#[tokio::test]
async fn every_method_requires_its_role_over_grpc_and_json() {
    let mut credentials = TestCredentials::new();
    let tokens = ["user", "service", "agent", "administrator"].map(|role| {
        let identity = Identity {
            user: role.into(),
            ..Identity::default()
        };
        (role, credentials.issue_token(identity))
    });
    let roles =
        "administrators = ['administrator']\nservices = ['service']\nagents.east = ['agent']";
    let server = StubServer::start(&(credentials.format_settings() + roles)).await;

    let create_client = || credentials.create_client(server.address);
    let mut clients = vec![("unauthenticated", create_client())];
    clients.extend(tokens.map(|(role, token)| (role, create_client().with_token(&token))));

    for descriptor in list_descriptors() {
        let path = format_path(&descriptor);
        let required_role = match descriptor.name() {
            "ReportCluster" => Some("agent"),
            name if ADMINISTRATOR_METHODS.contains(&name) => Some("administrator"),
            _ => None,
        };

        for (role, client) in &clients {
            let (expected_code, expected_http_status) = match required_role {
                _ if *role == "unauthenticated" => (Code::Unauthenticated, 401),
                Some(required_role) if required_role != *role => (Code::PermissionDenied, 403),
                _ => (Code::Ok, 200),
            };
            assert_eq!(
                client.get_status_code(&path).await,
                expected_code,
                "{role}: {path}"
            );
            if !descriptor.is_server_streaming() {
                let (http_status, _) = client.post_json(&path, "{}").await;
                assert_eq!(http_status, expected_http_status, "{role}: {path}");
            }
        }
    }

    for version in ["v1", "v1alpha"] {
        let path = format!("/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo");
        assert_eq!(
            create_client().get_status_code(&path).await,
            Code::Unauthenticated
        );
    }
}
