//! Startup, shutdown, and the parsing and precedence of settings.

use nix::sys::signal::Signal;
use schedgate::pb;
use tonic::Code;

use super::support::{assert_code, submit_task, try_submit_task};
use crate::harness::{GatewayDirectory, TestGateway};

/// The content of `schedgate.toml`, and text that the startup error must contain.
const INVALID_SETTINGS: &[(&str, &str)] = &[
    (
        "\nretension = '1d'",
        "schedgate.toml: line 2: retension: unknown key `retension`; did you mean `retention`?",
    ),
    (
        "[[clusters]]\nid = 'a'\ncapasity = 'memory=1g'",
        "line 3: clusters[0].capasity: unknown key `capasity`; did you mean `capacity`?",
    ),
    (
        "[[clusters]]\nid = 'a'\ncapacity = 'memory=1x'",
        "line 3: clusters[0].capacity: unknown unit \"x\"",
    ),
    (
        "lost_after = 'soon'",
        "line 1: lost_after: \"soon\" is not a duration",
    ),
    ("lease = '0s'", "line 1: lease: \"0s\" is out of range"),
    ("lease = 60", "line 1: lease: expected a quoted duration"),
    ("zzz = 1", "unknown field `zzz`, expected one of"),
    (
        "[[clusters]]\nid = 'a'\nretention = '1d'",
        "`retention` belongs at the top of the file",
    ),
    (
        "[queue_modes]\nroot.etl = 'observe'",
        "a name with a dot needs quotes",
    ),
    (
        "[job_limits.queues.root.ml]",
        "a name with a dot needs quotes",
    ),
    (
        "[clusters]\nid = 'a'",
        "start each cluster with [[clusters]]",
    ),
    (
        "[[clusters]]\nid = 'a '",
        "clusters[0].id: a cluster needs an id",
    ),
    ("listen = ", "line 1: "),
    (
        "[[clusters]]\nid = 'a'\n[[clusters]]\nid = 'a'",
        "two clusters have the id \"a\"",
    ),
    (
        "[[clusters]]\nkind = 'lease'",
        "clusters[0].id: a cluster needs an id",
    ),
    (
        "[[clusters]]\nid = 'a'\nkind = 'yarn'\nurls = ['http://127.0.0.1:1']\nproxy_user = 'gateway'",
        "cluster a has credentials",
    ),
    (
        "[[clusters]]\nid = 'a'\nurls = ['http://127.0.0.1:1']",
        "cluster a: urls has no meaning for a lease cluster",
    ),
    (
        "auth.trusted_proxy.addresses = ['127.0.0.1']\n[[clusters]]\nid = 'a'\nkind = 'mantis'\nkerberos_principal = 'a'",
        "kerberos_principal has no meaning for a mantis cluster",
    ),
    (
        "queue_modes = { etl = 'observe' }",
        "write it as \"root.etl\"",
    ),
    ("hadoop_conf = 'missing.xml'", "missing.xml"),
];

#[test]
fn invalid_setting_is_reported_with_file_and_line() {
    for (settings, expected_text) in INVALID_SETTINGS {
        let stderr = GatewayDirectory::new(settings).expect_startup_error();
        assert!(stderr.contains(expected_text), "{settings}: {stderr}");
    }
}

#[test]
fn invalid_queue_property_is_reported_with_file_and_line() {
    let properties = [("root.queues", "a"), ("root.a.capacity", "50%")];
    let directory = GatewayDirectory::new("").with_queues(&properties);

    let stderr = directory.expect_startup_error();

    for expected_text in ["capacity-scheduler.xml:3", "root.a.capacity", "50%"] {
        assert!(stderr.contains(expected_text), "{stderr}");
    }
}

#[tokio::test]
async fn flag_overrides_environment_variable_which_overrides_utf16_file() {
    let settings = "\u{feff}# café\r\nmax_waiting_jobs = 1\r\n";
    let utf16_bytes: Vec<u8> = settings.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let directory = GatewayDirectory::new("").with_file("schedgate.toml", utf16_bytes);
    let mut gateway = directory.start().await;

    // Each case raises the effective limit by one, so exactly one more job is accepted.
    for (environment_value, flag) in [
        (None, None),
        (Some("2"), None),
        (Some("2"), Some("--max-waiting-jobs=3")),
    ] {
        let mut command = gateway.directory.build_serve_command(&gateway.address);
        if let Some(value) = environment_value {
            command.env("SCHEDGATE_MAX_WAITING_JOBS", value);
        }
        command.args(flag);
        gateway.restart_as(command).await;

        submit_task(&gateway, "alice").await;
        let result = try_submit_task(&gateway, "alice", "").await;
        assert_code(result, Code::ResourceExhausted);
    }
}

#[tokio::test]
async fn unknown_queue_or_cluster_in_settings_logs_warning() {
    let settings =
        "queue_modes = { 'root.typo' = 'observe' }\ngenerator = { blacklist = ['eats'] }";

    let gateway = TestGateway::start(settings).await;

    gateway.wait_for_log("root.typo").await;
    gateway.wait_for_log("eats").await;
}

#[tokio::test]
async fn sigterm_closes_watches_and_exits_successfully() {
    let mut gateway = TestGateway::start("").await;
    let log = gateway.get_log();
    assert!(log.contains(&gateway.address), "{log}");
    assert!(log.contains("store=\"data\""), "{log}");

    let request = pb::WatchJobsRequest::default();
    let response = gateway.job_client().watch_jobs(request).await.unwrap();
    let mut stream = response.into_inner();
    stream.message().await.unwrap();

    gateway.send_signal(Signal::SIGTERM);

    assert_eq!(
        stream.message().await.unwrap_err().code(),
        Code::Unavailable
    );
    let exit_status = tokio::task::spawn_blocking(move || gateway.wait_for_exit()).await;
    assert!(exit_status.unwrap().success());
}
