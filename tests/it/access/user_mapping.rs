//! The mapping from a credential's name to a user, and the user names that are invalid for YARN.

use serde_json::json;

use super::{
    calls::{connect_plaintext, get_authenticated_user, is_administrator},
    credentials::TestCredentials,
    fixture::submit_json,
};
use crate::{
    harness::{GatewayDirectory, TestGateway, build_lease_cluster_settings},
    server::client::{Client, build_task_json},
};

const MAPPING: &str = "strip_domains = ['corp.example']\nlowercase_users = true\n";
const PROXY: &str = "trusted_proxy.addresses = ['127.0.0.1']\n";

/// Returns a client that acts as the trusted proxy for the user `name`.
fn connect_as(gateway: &TestGateway, name: &str) -> Client {
    connect_plaintext(gateway).with_header("x-forwarded-user", name)
}

#[tokio::test]
async fn credentials_are_mapped_before_roles_are_assigned() {
    let credentials = TestCredentials::new();
    let settings = format!("{MAPPING}{PROXY}administrators = ['alice']");

    for (name, expected_user, expects_administrator) in [
        ("Alice@CORP.example", "alice", true),
        ("alice@partner.example", "alice@partner.example", false),
    ] {
        let token = credentials.run_command(&["issue", name]);
        let certificate = credentials.run_command(&["certify", name]);
        let gateway = credentials.start_gateway(&settings).await;

        for client in [
            credentials.connect_to(&gateway).with_token(&token),
            credentials
                .connect_to(&gateway)
                .with_certificate(&certificate),
            credentials
                .connect_to(&gateway)
                .with_header("x-forwarded-user", name),
        ] {
            assert_eq!(
                get_authenticated_user(&client).await.unwrap(),
                expected_user
            );
            assert_eq!(is_administrator(&client).await, expects_administrator);
        }
    }
}

#[tokio::test]
async fn user_in_job_definition_is_mapped() {
    let cluster = build_lease_cluster_settings("east", "memory=64Gi,vcores=64");
    let gateway = TestGateway::start(&format!(
        "{cluster}[auth]\n{MAPPING}{PROXY}services = ['airflow']"
    ))
    .await;

    for (credential_name, job_user, expected) in [
        ("Alice@corp.example", "", Some("alice")),
        ("Alice@corp.example", "Alice@corp.example", Some("alice")),
        ("airflow@corp.example", "Bob@corp.example", Some("bob")),
        (
            "airflow@corp.example",
            "@corp.example",
            Some("@corp.example"),
        ),
        ("airflow@partner.example", "bob", None),
        ("alice@partner.example", "alice", None),
    ] {
        let client = connect_as(&gateway, credential_name);
        let result = submit_json(&client, build_task_json(job_user, "")).await;

        let user = match &result {
            Ok(job) => job["user"].as_str(),
            Err(error_code) => {
                assert_eq!(error_code, "permission_denied");
                None
            }
        };
        assert_eq!(user, expected, "{credential_name} for {job_user:?}");
    }
}

#[tokio::test]
async fn owner_can_access_job_stored_before_mapping_was_configured() {
    let settings = format!(
        "{}[auth]\n{PROXY}",
        build_lease_cluster_settings("east", "memory=64Gi,vcores=64")
    );
    let mut gateway = TestGateway::start(&settings).await;
    let job = submit_json(
        &connect_as(&gateway, "Alice@corp.example"),
        build_task_json("", ""),
    )
    .await
    .unwrap();
    assert_eq!(job["user"], "Alice@corp.example");

    std::fs::write(gateway.get_path("schedgate.toml"), settings + MAPPING).unwrap();
    gateway.restart().await;

    let request = json!({"id": job["id"]});
    let owner = connect_as(&gateway, "Alice@corp.example");
    let response = owner
        .call_json("JobService/GetJob", request.clone())
        .await
        .unwrap();
    assert_eq!(response["job"]["definition"], job["definition"]);
    owner
        .call_json("JobService/CancelJob", request)
        .await
        .unwrap();
}

#[test]
fn settings_that_can_never_match_are_rejected() {
    for (settings, expected) in [
        (
            format!("{MAPPING}administrators = ['Al@corp.example']"),
            r#"auth.administrators: replace "Al@corp.example" with "al""#,
        ),
        (
            format!("{MAPPING}services = ['@Web', 'Airflow']"),
            r#"auth.services: replace "Airflow""#,
        ),
        (
            format!("{MAPPING}agents.east = ['Agent']"),
            r#"auth.agents: replace "Agent""#,
        ),
        (
            format!("{MAPPING}[groups]\nAlice = ['etl']"),
            r#"groups: replace "Alice""#,
        ),
        (
            "strip_domains = ['@corp.example']".into(),
            "auth.strip_domains",
        ),
        ("strip_domains = ['*']".into(), "auth.strip_domains"),
    ] {
        let stderr =
            GatewayDirectory::new(&format!("[auth]\n{PROXY}{settings}")).expect_startup_error();
        assert!(stderr.contains(expected), "{stderr}");
    }
}

#[tokio::test]
async fn principal_names_are_rejected_only_for_jobs_that_can_run_on_yarn() {
    // The listener never responds, so the YARN cluster remains pending.
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let yarn = format!(
        "[[clusters]]\nid = 'hadoop'\nkind = 'yarn'\nurls = ['http://{}']\n",
        listener.local_addr().unwrap()
    );
    let lease = build_lease_cluster_settings("east", "memory=64Gi,vcores=64");
    let gateway = TestGateway::start(&format!("{yarn}{lease}[auth]\n{MAPPING}{PROXY}")).await;

    for (mut job, can_run_on_yarn) in [
        (json!({"yarn": {"command": "true"}}), true),
        (json!({"submitter": {"needsYarn": true}}), true),
        (json!({"submitter": {}}), true),
        (json!({"submitter": {}, "cluster": "east"}), false),
        (json!({"task": {"command": ["true"]}}), false),
    ] {
        job["name"] = json!("job");
        job["stages"] = json!([{"instances": 1, "resourcesText": "memory=1Gi,vcores=1"}]);

        for (name, is_principal) in [
            ("hdfs@partner.example", true),
            ("hdfs/host@corp.example", true),
            ("alice@corp.example", false),
        ] {
            let client = connect_as(&gateway, name);
            let response = client
                .call_json("JobService/ValidateJob", json!({"job": job}))
                .await
                .unwrap();

            let violations = response["violations"].to_string();
            let is_rejected = violations.contains("USER_INVALID_FOR_YARN")
                && violations.contains("auth.strip_domains");
            assert_eq!(
                is_rejected,
                is_principal && can_run_on_yarn,
                "{name}, {job}: {violations}"
            );
        }
    }
}
