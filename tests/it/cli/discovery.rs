//! `init --from` and `check --live`, with fake ResourceManagers.

use std::fs;

use serde_json::{Value, json};

use super::*;
use crate::{
    fakes::resource_manager::{FakeResourceManager, HaState, YarnState},
    harness::build_command,
};

const DEFAULT_PROPERTIES: &[(&str, &str)] = &[
    ("yarn.acl.enable", "true"),
    ("yarn.am.liveness-monitor.expiry-interval-ms", "600000"),
    ("yarn.resourcemanager.recovery.enabled", "false"),
    ("yarn.resourcemanager.scheduler.monitor.enable", "FALSE"),
    ("yarn.scheduler.minimum-allocation-mb", "1024"),
];

/// Starts a cluster with the leaves `default` and `etl`, which both have `queue_fields`.
async fn start_cluster(queue_fields: Value) -> FakeResourceManager {
    let cluster = FakeResourceManager::start(&[HaState::Active]).await;
    cluster.with_state(|state: &mut YarnState| {
        state.add_queue("etl", "RUNNING");
        state.extra_queue_fields = queue_fields;
        state.site_properties = DEFAULT_PROPERTIES.to_vec();
    });
    cluster
}

fn build_acls(submit_acl: &str, administer_acl: &str) -> Value {
    json!({ "queueAcl": [
        { "accessType": "SUBMIT_APP", "accessControlList": submit_acl },
        { "accessType": "ADMINISTER_QUEUE", "accessControlList": administer_acl },
    ] })
}

fn build_custom_fields() -> Value {
    let user = json!({
        "username": "bob",
        "userWeight": 2.0,
        "userResourceLimit": { "memory": 4096, "vCores": 4 },
    });
    json!({
        "maxParallelApps": 6,
        "orderingPolicyInfo": "FairOrderingPolicy",
        "queueAcls": build_acls("ana eng", "ops,root "),
        "users": { "user": [user] },
    })
}

/// The fake clusters run on the test's runtime, so the command must not block it.
async fn run_in_directory(directory: &GatewayDirectory, arguments: &str) -> CommandOutput {
    let mut command = add_arguments(build_command(), arguments);
    command.current_dir(directory.path());
    let task = tokio::task::spawn_blocking(move || CommandOutput::from_command(&mut command));
    task.await.unwrap()
}

/// Runs `init --from`, and returns the directory that has its output in `new`.
async fn run_init(clusters: &[(&str, &FakeResourceManager)]) -> GatewayDirectory {
    let directory = GatewayDirectory::new("");
    let mut arguments = "init new --from".to_owned();
    for (id, cluster) in clusters {
        arguments += &format!(" {id}={}", cluster.urls[0]);
    }
    run_in_directory(&directory, &arguments)
        .await
        .expect_success();
    directory
}

fn assert_has_properties(directory: &GatewayDirectory, properties: &[(&str, &str)]) {
    let xml =
        fs::read_to_string(directory.path().join("new/hadoop/capacity-scheduler.xml")).unwrap();
    for (name, value) in properties {
        let expected = format!("capacity.{name}</name><value>{value}</value>");
        assert!(xml.contains(&expected), "{expected} is not in {xml}");
    }
}

/// Returns the message of each diagnostic of `check --live` that has `reason`.
async fn list_messages(directory: &GatewayDirectory, reason: &str) -> Vec<String> {
    let output = run_in_directory(
        directory,
        "check --live --config new/schedgate.toml -o json",
    )
    .await;
    let report = output.expect_json();

    let diagnostics = report["findings"].as_array().into_iter().flatten();
    diagnostics
        .filter(|diagnostic| diagnostic["reason"] == reason)
        .map(|diagnostic| diagnostic["message"].as_str().unwrap().to_owned())
        .collect()
}

#[tokio::test]
async fn init_imports_every_reported_setting() {
    let east = start_cluster(build_custom_fields()).await;

    let directory = run_init(&[("east", &east)]).await;

    let calculator = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
    assert_has_properties(
        &directory,
        &[
            ("resource-calculator", calculator),
            ("root.etl.max-parallel-apps", "6"),
            ("root.etl.ordering-policy", "fair"),
            ("root.etl.acl_submit_applications", "ana eng"),
            ("root.etl.acl_administer_queue", "ops,root "),
            ("root.etl.user-settings.bob.weight", "2"),
        ],
    );
    assert_eq!(
        list_messages(&directory, "CALCULATOR_DIFFERS").await,
        [""; 0]
    );
    let differences = list_messages(&directory, "QUEUE_DIFFERS").await;
    assert!(
        !differences.concat().contains("root.etl"),
        "{differences:?}"
    );
}

#[tokio::test]
async fn init_merges_different_settings_and_check_names_them() {
    let east = start_cluster(build_custom_fields()).await;
    let west_fields =
        json!({ "orderingPolicyInfo": "fifo", "queueAcls": build_acls("bob ", "ops ") });
    let west = start_cluster(west_fields).await;

    let directory = run_init(&[("east", &east), ("west", &west)]).await;

    assert_has_properties(
        &directory,
        &[
            ("root.etl.acl_submit_applications", "ana,bob eng"),
            ("root.etl.acl_administer_queue", "ops "),
        ],
    );
    let differences = list_messages(&directory, "QUEUE_DIFFERS").await.concat();
    for expected in [
        "max-parallel-apps is 6 on the cluster, and unlimited in the files",
        "ordering-policy is fifo on the cluster, and fair in the files",
        r#"acl_submit_applications is "bob " on the cluster, and "ana,bob eng" in the files"#,
    ] {
        assert!(differences.contains(expected), "{differences}");
    }
}

#[tokio::test]
async fn check_reports_settings_that_weaken_a_guarantee() {
    let east = start_cluster(Value::Null).await;
    let directory = run_init(&[("east", &east)]).await;
    let reasons = [
        "RECOVERY_DISABLED",
        "PREEMPTION_DISABLED",
        "MASTER_EXPIRY_DIFFERS",
    ];

    for reason in reasons {
        assert_eq!(list_messages(&directory, reason).await.len(), 1, "{reason}");
    }

    east.with_state(|state| {
        state.site_properties = vec![
            ("yarn.am.liveness-monitor.expiry-interval-ms", "900000"),
            ("yarn.resourcemanager.recovery.enabled", "true"),
            ("yarn.resourcemanager.scheduler.monitor.enable", "true"),
        ];
    });
    for reason in reasons {
        assert_eq!(list_messages(&directory, reason).await, [""; 0], "{reason}");
    }

    east.with_state(|state| state.extra_queue_fields = json!({ "preemptionDisabled": true }));
    let messages = list_messages(&directory, "PREEMPTION_DISABLED").await;
    assert!(
        messages[0].contains("in root.default, root.etl,"),
        "{messages:?}"
    );
}

#[tokio::test]
async fn init_enables_rpc_addresses_that_respond_and_check_verifies_them() {
    let east = start_cluster(Value::Null).await;
    let rpc_address = east.rpc_addresses[0].clone();
    east.with_state(|state| {
        state.site_properties.extend([
            ("yarn.resourcemanager.address", &*rpc_address.clone().leak()),
            ("yarn.resourcemanager.scheduler.address", "0.0.0.0:18030"),
        ]);
    });
    let read_settings = |directory: &GatewayDirectory| {
        fs::read_to_string(directory.path().join("new/schedgate.toml")).unwrap()
    };

    let directory = run_init(&[("east", &east)]).await;
    let settings = read_settings(&directory);
    let expected_lines = format!(
        "\nrpc_addresses = [{rpc_address:?}]\nscheduler_addresses = [\"127.0.0.1:18030\"]\n"
    );
    assert!(settings.contains(&expected_lines), "{settings}");
    for reason in ["RPC_UNREACHABLE", "SCHEDULER_ADDRESS_DIFFERS"] {
        assert_eq!(list_messages(&directory, reason).await, [""; 0], "{reason}");
    }

    let wrong_settings = settings.replace("127.0.0.1:18030", "127.0.0.1:1");
    fs::write(directory.path().join("new/schedgate.toml"), wrong_settings).unwrap();
    let messages = list_messages(&directory, "SCHEDULER_ADDRESS_DIFFERS").await;
    assert!(messages[0].contains("is 127.0.0.1:18030"), "{messages:?}");

    east.with_state(|state| state.is_rpc_down = true);
    let output = run_in_directory(&directory, "check --live --config new/schedgate.toml").await;
    assert!(
        format!("{output:?}").contains("no RPC connection to"),
        "{output:?}"
    );
    let settings = read_settings(&run_init(&[("east", &east)]).await);
    assert!(settings.contains("\n# rpc_addresses = ["), "{settings}");
}

#[tokio::test]
async fn optional_request_that_closes_its_connection_fails_neither_command() {
    let east = start_cluster(Value::Null).await;
    east.with_state(|state| state.site_properties.clear());

    let directory = run_init(&[("east", &east)]).await;

    assert_eq!(
        list_messages(&directory, "SETTINGS_NOT_READ").await.len(),
        1
    );
}

#[tokio::test]
async fn init_writes_a_valid_file_if_no_queue_has_capacity_on_a_label() {
    let cluster = start_cluster(json!({})).await;
    cluster.with_state(|state| state.add_labelled_node("gpu"));

    let directory = run_init(&[("east", &cluster)]).await;

    run_in_directory(&directory, "check new/hadoop")
        .await
        .expect_success();
}
