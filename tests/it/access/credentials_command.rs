//! The `schedgate credentials` command and the files that it writes.

use std::{os::unix::fs::PermissionsExt, thread};

use super::credentials::TestCredentials;

#[test]
fn secret_files_are_private_and_token_is_not_stored() {
    let credentials = TestCredentials::new();

    let token = credentials.run_command(&["issue", "alice", "--administrator"]);

    let secret = token.strip_prefix("sgt_").unwrap();
    assert!(!credentials.read_file("tokens.toml").contains(secret));
    for name in ["ca.key", "server.pem", "tokens.toml"] {
        let permissions = credentials.get_path(name).metadata().unwrap().permissions();
        assert_eq!(permissions.mode() & 0o777, 0o600, "{name}");
    }

    let listing = credentials.run_command(&["list"]);
    assert!(listing.contains("alice"), "{listing}");
    assert!(listing.contains("administrator"), "{listing}");
}

#[test]
fn concurrent_issue_commands_store_every_token() {
    const COMMAND_COUNT: usize = 6;
    let credentials = TestCredentials::new();

    thread::scope(|scope| {
        for _ in 0..COMMAND_COUNT {
            scope.spawn(|| credentials.run_command(&["issue", "alice"]));
        }
    });

    let revoked_listing = credentials.run_command(&["revoke", "--user", "alice"]);
    assert_eq!(revoked_listing.matches("alice").count(), COMMAND_COUNT);
    assert!(!credentials.run_command(&["list"]).contains("alice"));
}

#[test]
fn invalid_arguments_are_rejected_with_cause() {
    let credentials = TestCredentials::new();
    let cases: [(&[&str], &str); 6] = [
        (&["init"], "exists already"),
        (&["renew"], "--host"),
        (
            &["renew", "--host", "https://gate:7733"],
            "no scheme or port",
        ),
        (&["issue", " alice"], "not a valid user name"),
        (
            &["issue", "alice", "--valid-for", "99999999y"],
            "at most ten years",
        ),
        (&["revoke", "--user", "nobody"], "no such token"),
    ];

    for (arguments, expected) in cases {
        let stderr = credentials.try_run_command(arguments).unwrap_err();
        assert!(stderr.contains(expected), "{arguments:?}: {stderr}");
    }
}
