//! Control characters in the CLI's JSON output and in the log.

use serde_json::{Value, json};

use super::client::{CORDON_CLUSTER, Client};
use crate::{
    access::credentials::TestCredentials,
    harness::{TestGateway, build_lease_cluster_settings, build_task},
};

const CONTROL_CHARACTERS: &str =
    "\u{7f}\u{85}\u{9b}\u{61c}\u{200e}\u{200f}\u{2028}\u{202e}\u{2066}";

fn assert_escaped(output: &str) {
    assert!(
        !output.contains(|character| CONTROL_CHARACTERS.contains(character)),
        "{output:?}"
    );
}

#[tokio::test]
async fn json_output_escapes_control_characters_and_preserves_the_value() {
    let gateway =
        TestGateway::start(&build_lease_cluster_settings("east", "memory=4Gi,vcores=4")).await;
    let mut definition = build_task("alice", "memory=1Gi,vcores=1");
    let Some(schedgate::pb::job_definition::Launch::Task(launch)) = &mut definition.launch else {
        panic!("expected a task launch");
    };
    launch.command.push(CONTROL_CHARACTERS.into());
    let job = gateway.submit_job(definition).await;

    let output = gateway
        .build_cli_command()
        .args(["jobs", &job.id, "-o", "json"])
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let stdout = String::from_utf8(output.stdout).unwrap();
    assert_escaped(&stdout);
    assert!(
        serde_json::from_str::<Value>(&stdout)
            .unwrap()
            .to_string()
            .contains(CONTROL_CHARACTERS)
    );

    let credentials = TestCredentials::new();
    credentials.run_command(&["issue", "alice\u{202e}"]);
    assert!(
        credentials
            .run_command(&["list", "-o", "json"])
            .contains(r#""alice\u202e""#)
    );
}

#[tokio::test]
async fn log_escapes_control_characters_in_each_format() {
    for log_format in ["text", "json"] {
        let settings = format!(
            "auth.trusted_proxy.addresses = ['127.0.0.1']\ntelemetry.log_format = '{log_format}'"
        );
        let gateway = TestGateway::start(&settings).await;
        let client = Client::new(gateway.address.parse().unwrap());

        let request = client
            .build_http_request(http::Method::POST, CORDON_CLUSTER)
            .json(&json!({"id": "east"}));
        let response = request
            .header("x-forwarded-user", "alice\u{202e}".as_bytes())
            .send()
            .await
            .unwrap();
        assert_eq!(response.status(), 403);

        let log = gateway.stop().await;
        assert_escaped(&log);
        assert!(log.contains("202e"), "{log}");
    }
}
