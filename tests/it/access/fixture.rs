//! A gateway with queue ACLs and a JSON log, and a client for each role.

use serde_json::{Value, json};

use super::credentials::TestCredentials;
use crate::{
    harness::{GatewayDirectory, TestGateway},
    server::client::{Client, build_task_json},
};

const LOG_SETTINGS: &str = "telemetry.log_format = 'json'\ntelemetry.log_level = 'debug'\n";

/// `alice` and `bob` may submit to `etl`, which the group `ops` administers. `web` has no ACL entries.
const QUEUES: [(&str, &str); 7] = [
    ("root.queues", "etl,web"),
    ("root.etl.capacity", "50"),
    ("root.web.capacity", "50"),
    ("root.acl_administer_queue", " "),
    ("root.acl_submit_applications", " "),
    ("root.etl.acl_administer_queue", " ops"),
    ("root.etl.acl_submit_applications", "alice,bob"),
];

pub struct AccessFixture {
    pub gateway: TestGateway,
    pub credentials: TestCredentials,
    pub alice: Client,
    pub bob: Client,
    /// The user `olga`, in the group `ops`.
    pub queue_administrator: Client,
    /// The user `root`.
    pub administrator: Client,
    /// The user `portal`, which may submit for other users.
    pub service: Client,
    pub east_agent: Client,
    pub west_agent: Client,
    pub unauthenticated: Client,
}

impl AccessFixture {
    pub async fn start() -> Self {
        let credentials = TestCredentials::new();
        let tokens = [
            "issue alice",
            "issue bob",
            "issue olga --group ops",
            "issue root --administrator",
            "issue portal --service",
            "issue east-agent --agent-of east",
            "issue west-agent --agent-of west",
        ]
        .map(|command| credentials.run_command(&Vec::from_iter(command.split(' '))));

        let settings = format!("{LOG_SETTINGS}{}", credentials.settings);
        let gateway = GatewayDirectory::new(&settings)
            .with_queues(&QUEUES)
            .start()
            .await;

        let [
            alice,
            bob,
            queue_administrator,
            administrator,
            service,
            east_agent,
            west_agent,
        ] = tokens.map(|token| credentials.connect_to(&gateway).with_token(&token));
        Self {
            unauthenticated: credentials.connect_to(&gateway),
            gateway,
            credentials,
            alice,
            bob,
            queue_administrator,
            administrator,
            service,
            east_agent,
            west_agent,
        }
    }

    /// Submits a task of `alice` to `etl`, and returns its id.
    pub async fn submit_alice_task(&self) -> Value {
        submit_json(&self.alice, build_task_json("", "etl"))
            .await
            .unwrap()["id"]
            .take()
    }
}

/// Submits `definition` as JSON. Returns the job, or the error code.
pub async fn submit_json(client: &Client, definition: Value) -> Result<Value, String> {
    let mut response = client
        .call_json("JobService/SubmitJob", json!({"job": definition}))
        .await?;
    Ok(response["job"].take())
}

/// Stops the gateway of an [`AccessFixture`], and returns its parsed log lines.
pub async fn stop_and_parse_log(gateway: TestGateway) -> Vec<Value> {
    let log = gateway.stop().await;
    log.lines()
        .map(|line| serde_json::from_str(line).expect(line))
        .collect()
}

/// Returns an array that has, for each of `log_lines`, an array of the values of `fields`.
pub fn select_fields(log_lines: &[Value], fields: &[&str]) -> Value {
    log_lines
        .iter()
        .map(|line| Value::from_iter(fields.iter().map(|field| line[field].clone())))
        .collect()
}
