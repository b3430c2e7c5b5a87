//! The command `init`. `interop/test_init_and_drift.py` tests `--from` with real clusters.

use std::fs;

use super::*;
use crate::harness::build_command;

fn run_init(directory: &GatewayDirectory, arguments: &str) -> CommandOutput {
    let mut command = add_arguments(build_command(), &format!("init {arguments}"));
    CommandOutput::from_command(command.current_dir(directory.path()))
}

#[test]
fn init_writes_nothing_when_file_exists_or_cluster_is_unreadable() {
    let directory = GatewayDirectory::new("retention = \"1d\"");

    run_init(&directory, "").assert_failure(1, "exists already");
    run_init(&directory, "--from rm.example.com:8088").assert_failure(2, "http://");

    let (_socket, unreachable_address) = bind_refusing_socket();
    let expected_error = format!("cannot read http://{unreachable_address}: ");
    for url_suffix in ["", "/cluster/", "/cluster?user.name=ana#apps"] {
        let arguments = format!("new --from 'http://{unreachable_address}{url_suffix}'");
        run_init(&directory, &arguments).assert_failure(1, &expected_error);
    }
    assert!(!directory.path().join("new").exists());
}

#[tokio::test]
async fn settings_template_is_valid_as_written_and_uncommented() {
    let directory = GatewayDirectory::new("");
    run_init(&directory, "new/nested").assert_stdout_contains(&["wrote new/nested/schedgate.toml"]);
    let template = fs::read_to_string(directory.path().join("new/nested/schedgate.toml")).unwrap();

    let gateway = TestGateway::start(&template).await;
    run_cli(&gateway, "queues").assert_stdout_contains(&["default RUNNING"]);

    // The duplicate id is detected after every other setting is parsed, and before any cluster is contacted.
    let uncommented = template.replace("\n# ", "\n") + "[[clusters]]\nid = \"local\"";
    let startup_error = create_directory("")
        .with_file("schedgate.toml", uncommented)
        .expect_startup_error();
    assert!(
        startup_error.contains("two clusters have the id \"local\""),
        "{startup_error}"
    );
}

#[test]
fn init_reports_kubeconfig_error_without_the_token() {
    let (_socket, address) = bind_refusing_socket();
    let valid = format!(
        "current-context: main\n\
         contexts: [{{name: main, context: {{cluster: east, user: gate}}}}]\n\
         clusters: [{{name: east, cluster: {{server: 'https://{address}', insecure-skip-tls-verify: true}}}}]\n\
         users: [{{name: gate, user: {{token: hunter2}}}}]\n"
    );

    for (content, options, exit_code, expected_error) in [
        (String::new(), "", 1, "context"),
        (
            valid.replace("hunter2}", "[hunter2"),
            "",
            1,
            "not valid YAML",
        ),
        (
            valid.replace("context: main", "context: other"),
            "",
            1,
            "other",
        ),
        (valid.replace("https", "ftp"), "", 1, "not a URL"),
        (valid.clone(), "", 1, "cannot reach the API server"),
        (valid.clone(), "--namespace Batch", 2, "\"Batch\""),
        (valid.clone(), "--namespace etl=etl", 2, "not a full path"),
        (valid.clone(), "--namespace a --namespace b", 2, "twice"),
    ] {
        let directory = GatewayDirectory::new("").with_file("east.yaml", content);

        let output = run_init(
            &directory,
            &format!("new --from-kubeconfig east.yaml {options}"),
        );

        assert!(!output.stderr.contains("hunter2"), "{}", output.stderr);
        output.assert_failure(exit_code, expected_error);
        assert!(!directory.path().join("new").exists());
    }

    let directory = GatewayDirectory::new("");
    run_init(&directory, "new --from-kubeconfig missing")
        .assert_failure(1, "missing: No such file");
}
