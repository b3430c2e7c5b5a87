//! The stores and settings that `serve` rejects, and the files that it creates.

use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, thread};

use super::fixture::{assert_failure, expect_success, submit_job};
use crate::harness::{GatewayDirectory, build_command};

const PASSWORD: &str = "hunter2";

#[tokio::test]
async fn store_from_a_newer_release_is_rejected() {
    let mut gateway = GatewayDirectory::new("").start().await;
    gateway.kill();
    let directory = &gateway.directory;
    directory.execute_sql("INSERT INTO format VALUES (1000)");

    let expected = "a newer release wrote this store: its format is 1000";
    let startup_error = directory.expect_startup_error();
    assert!(startup_error.contains(expected), "{startup_error}");
    assert_failure(directory.run_store_command("backup", "backup"), expected);
}

#[tokio::test]
async fn data_directory_is_locked_and_readable_only_by_its_owner() {
    let mut gateway = GatewayDirectory::new("").start().await;
    let data_directory = gateway.get_path("sqlite");
    let build_serve_command = || {
        let mut command = build_command();
        command.args(["serve", "--listen", "127.0.0.1:0", "--data-dir"]);
        command.arg(&data_directory);
        command
    };
    gateway.restart_as(build_serve_command()).await;
    submit_job(&gateway, "ana", "default", "first").await;

    assert_failure(
        build_serve_command().output().unwrap(),
        "another schedgate is using the data directory",
    );

    let paths: Vec<_> = fs::read_dir(&data_directory)
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .collect();
    assert!(
        paths.iter().any(|path| path.ends_with("schedgate.db-wal")),
        "{paths:?}"
    );
    for path in paths.iter().chain([&data_directory]) {
        let mode = fs::metadata(path).unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{path:?}");
    }
}

/// Returns the address of a server that closes every connection.
fn start_closing_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    thread::spawn(move || {
        for connection in listener.incoming() {
            drop(connection);
        }
    });
    address.to_string()
}

fn build_url(address: &str) -> String {
    format!("postgres://ana:{PASSWORD}@{address}/gate")
}

#[track_caller]
fn assert_serve_fails(arguments: &[&str], expected_exit_code: i32, expected_message: &str) {
    let directory = GatewayDirectory::new("");
    let output = build_command()
        .current_dir(directory.path())
        .args(["serve", "--listen", "127.0.0.1:0"])
        .args(arguments)
        .output()
        .unwrap();

    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains(expected_message), "{arguments:?}: {stderr}");
    assert!(!stderr.contains(PASSWORD), "{arguments:?}: {stderr}");
    assert_eq!(output.status.code(), Some(expected_exit_code), "{stderr}");
}

#[test]
fn invalid_database_url_is_reported_without_the_password() {
    let address = start_closing_server();
    let url = build_url(&address);
    let connection_error = format!("postgres://{address}/gate: the store failed");
    assert_serve_fails(&["--database-url", &url], 1, &connection_error);

    for (invalid_url, expected) in [
        (
            format!("mysql://ana:{PASSWORD}@{address}"),
            "format must be postgres://",
        ),
        (
            format!("postgres://ana:p@{PASSWORD}@{address}"),
            "encode @ as %40",
        ),
        (format!("password='{PASSWORD}"), "no closing quote"),
    ] {
        assert_serve_fails(&["--database-url", &invalid_url], 1, expected);
    }

    for (query, expected) in [
        ("sslmode=verify", "sslmode must be"),
        (
            "sslmode=require&sslrootcert=system",
            "requires sslmode=verify-full",
        ),
        ("sslrootcert=missing.pem", "sslrootcert missing.pem"),
        ("sslrootcert=schedgate.toml", "no PEM certificate"),
        (
            "sslcert=client.pem",
            "sslcert and sslkey must be set together",
        ),
        (&format!("pasword={PASSWORD}"), "unknown option `pasword`"),
    ] {
        assert_serve_fails(&["--database-url", &format!("{url}?{query}")], 1, expected);
    }
}

#[test]
fn misused_data_dir_is_a_usage_error_without_the_password() {
    let url = build_url(&start_closing_server());

    assert_serve_fails(
        &["--database-url", &url, "--data-dir", "data"],
        2,
        "set only one",
    );
    assert_serve_fails(&["--data-dir", &url], 2, "pass a URL with --database-url");
}

#[test]
fn invalid_advertised_address_is_rejected() {
    let url = build_url(&start_closing_server());

    for (address, expected) in [
        ("0.0.0.0:7733", "cannot reach this one at 0.0.0.0:7733"),
        ("[::]:7733", "with --advertise"),
        ("http://gate:7733", "is not a valid address"),
        ("gate:77333", "is not a valid address"),
    ] {
        assert_serve_fails(
            &["--database-url", &url, "--advertise", address],
            1,
            expected,
        );
    }
}

#[test]
fn help_omits_the_value_of_the_database_url_variable() {
    let url = build_url(&start_closing_server());

    for subcommand in ["serve", "backup", "restore"] {
        let mut command = build_command();
        command
            .args([subcommand, "--help"])
            .env("SCHEDGATE_DATABASE_URL", &url);

        let help = expect_success(command.output().unwrap());
        assert!(help.contains("SCHEDGATE_DATABASE_URL"), "{help}");
        assert!(!help.contains(PASSWORD), "{help}");
    }
}
