//! Authentication with the gateway's own bearer tokens.

use serde_json::Value;
use tonic::Code;

use super::{
    calls::{
        LIST_CLUSTERS, get_authenticated_user, is_administrator, is_agent_of, submit_task,
        wait_for_code,
    },
    credentials::TestCredentials,
};
use crate::{harness::with_timeout, server::client::WATCH_JOBS};

#[tokio::test]
async fn token_is_valid_from_issue_to_revocation_without_restart() {
    let credentials = TestCredentials::new();
    let gateway = credentials
        .start_gateway("services = ['@web']\nagents.north = ['@etl']")
        .await;

    let token =
        credentials.run_command(&["issue", "alice", "--group", "web,etl", "--agent-of", "east"]);
    let client = credentials.connect_to(&gateway).with_token(&token);
    wait_for_code(&client, Code::Ok).await;

    assert_eq!(get_authenticated_user(&client).await.unwrap(), "alice");
    assert_eq!(submit_task(&client, "bob", "").await.unwrap().user, "bob");
    assert!(!is_administrator(&client).await);
    assert!(is_agent_of(&client, "east").await);
    assert!(is_agent_of(&client, "north").await);
    assert!(!is_agent_of(&client, "west").await);

    let mut watch = client.open_stream::<()>(WATCH_JOBS, ()).await.unwrap();
    let listing: Value =
        serde_json::from_str(&credentials.run_command(&["list", "-o", "json"])).unwrap();
    credentials.run_command(&["revoke", listing["tokens"][0]["id"].as_str().unwrap()]);

    let status = with_timeout("the watch to fail", async {
        loop {
            match watch.message().await {
                Ok(message) => assert!(message.is_some(), "the watch ended without an error"),
                Err(status) => return status,
            }
        }
    })
    .await;
    assert_eq!(status.code(), Code::Unauthenticated);
    assert_eq!(
        client.get_status_code(LIST_CLUSTERS).await,
        Code::Unauthenticated
    );
}

#[tokio::test]
async fn invalid_token_is_rejected_with_cause_and_never_falls_back_to_certificate() {
    let credentials = TestCredentials::new();
    let valid_token = credentials.run_command(&["issue", "alice"]);
    let expired_token = credentials.run_command(&["issue", "bob", "--valid-for", "1ns"]);
    let other_gateway_token = TestCredentials::new().run_command(&["issue", "alice"]);
    let certificate = credentials.run_command(&["certify", "carol"]);
    let gateway = credentials.start_gateway("").await;

    for (authorization, expected_cause) in [
        (format!("Bearer {expired_token}"), "has expired"),
        (format!("Bearer {valid_token}x"), "unknown or revoked"),
        (
            format!("Bearer {other_gateway_token}"),
            "unknown or revoked",
        ),
        (format!("Basic {valid_token}"), "format \"Bearer TOKEN\""),
        (valid_token.clone(), "format \"Bearer TOKEN\""),
    ] {
        let client = credentials
            .connect_to(&gateway)
            .with_certificate(&certificate)
            .with_header("authorization", &authorization);

        let status = get_authenticated_user(&client).await.unwrap_err();

        assert_eq!(status.code(), Code::Unauthenticated);
        assert!(status.message().contains(expected_cause), "{status:?}");
        assert!(!status.message().contains("sgt_"), "{status:?}");
    }
}

#[tokio::test]
async fn bearer_scheme_is_case_insensitive() {
    let credentials = TestCredentials::new();
    let token = credentials.run_command(&["issue", "alice"]);
    let gateway = credentials.start_gateway("").await;

    let client = credentials
        .connect_to(&gateway)
        .with_header("authorization", &format!("bearer  {token}"));

    assert_eq!(get_authenticated_user(&client).await.unwrap(), "alice");
}
