//! Runs `schedgate check` as a subprocess.

use std::{fs, process::Command};

use serde_json::Value;

const TWO_LEAVES: &str = "root.queues=a,b;root.a.capacity=40;root.b.capacity=60";

struct CheckOutput {
    exit_code: i32,
    /// Each run of spaces is collapsed to one.
    stdout: String,
}

/// Converts semicolon-separated `key=value` pairs to Ambari's text format.
fn format_properties(properties: &str) -> String {
    properties
        .split(';')
        .map(|pair| format!("yarn.scheduler.capacity.{pair}\n"))
        .collect()
}

/// Runs the command in a directory where `new.txt` has `properties` and `old.txt` has [`TWO_LEAVES`].
fn run_check(properties: &str, arguments: &str) -> CheckOutput {
    let directory = tempfile::tempdir().unwrap();
    fs::write(
        directory.path().join("new.txt"),
        format_properties(properties),
    )
    .unwrap();
    fs::write(
        directory.path().join("old.txt"),
        format_properties(TWO_LEAVES),
    )
    .unwrap();

    let output = Command::new(env!("CARGO_BIN_EXE_schedgate"))
        .current_dir(&directory)
        .arg("check")
        .args(arguments.split(' '))
        .output()
        .unwrap();

    let stdout = String::from_utf8(output.stdout).unwrap();
    let tokens: Vec<_> = stdout
        .split(' ')
        .filter(|token| !token.is_empty())
        .collect();
    CheckOutput {
        exit_code: output.status.code().unwrap(),
        stdout: tokens.join(" "),
    }
}

#[track_caller]
fn assert_check(properties: &str, arguments: &str, expected_exit_code: i32, expected_text: &str) {
    let output = run_check(properties, arguments);
    assert_eq!(
        output.exit_code, expected_exit_code,
        "{arguments}:\n{}",
        output.stdout
    );
    assert!(
        output.stdout.contains(expected_text),
        "{arguments}:\n{}",
        output.stdout
    );
}

fn with_user_limit_factor(factor: i32) -> String {
    format!("{TWO_LEAVES};root.a.user-limit-factor={factor}")
}

#[test]
fn check_without_capacity_prints_percentages() {
    assert_check(
        TWO_LEAVES,
        "new.txt",
        0,
        "root.a - RUNNING 40% 40% 100% 40% 4000 4000\n",
    );

    for (factor, expected_row) in [
        (2, "root.a - RUNNING 40% 40% 100% 80% 4000 4000\n"),
        (9, "root.a - RUNNING 40% 40% 100% 100% 4000 4000\n"),
        (-1, "root.a - RUNNING 40% 40% 100% 100% 4000 4000\n"),
        (-2, "root.a - RUNNING 40% 40% 100% 0% 4000 0\n"),
    ] {
        assert_check(&with_user_limit_factor(factor), "new.txt", 0, expected_row);
    }
}

#[test]
fn check_with_capacity_prints_resources() {
    assert_check(
        &with_user_limit_factor(2),
        "new.txt --capacity memory=60g,vcores=6 --capacity memory=40g,vcores=4",
        0,
        "root.a - RUNNING 40% 40 GiB, 4 vcores 100 GiB, 10 vcores 80 GiB 4000 4000\n",
    );
    assert_check(
        TWO_LEAVES,
        "new.txt --capacity fast:memory=8g",
        0,
        "root.a fast RUNNING - 0 0 0 4000 4000\n",
    );
}

#[test]
fn check_against_baseline_prints_changes() {
    let arguments = "new.txt --against old.txt";

    assert_check(
        &with_user_limit_factor(-2),
        arguments,
        0,
        "root.a - max_applications_per_user 4000 0\n",
    );
    assert_check(
        &with_user_limit_factor(2),
        arguments,
        0,
        "root.a - user_limit_factor 1 2\n",
    );
    assert_check(TWO_LEAVES, arguments, 0, "Nothing changes.");
    assert_check(
        "root.queues=a;root.a.capacity=100",
        arguments,
        1,
        "to remove root.b, set",
    );
}

#[test]
fn check_escapes_control_characters_in_keys() {
    assert_check(
        &format!("{TWO_LEAVES};root.a.\u{1b}[2J=1"),
        "new.txt",
        0,
        "new.txt:4: warning: yarn.scheduler.capacity.root.a.\\u{1b}[2J",
    );
}

#[test]
fn check_exits_with_1_for_invalid_or_missing_file() {
    assert_check(
        "root.queues=a;root.a.capacity=90",
        "new.txt",
        1,
        "add up to 90, not 100 [CAPACITY_SUM]\nRejected: 1 error, 0 warnings.",
    );
    assert_check(
        TWO_LEAVES,
        "absent.txt",
        1,
        "absent.txt: error: cannot read the file",
    );
}

#[test]
fn check_exits_with_2_for_invalid_argument() {
    let output = run_check(TWO_LEAVES, "new.txt --capacity lots");

    assert_eq!(output.exit_code, 2);
    assert_eq!(output.stdout, "");
}

#[test]
fn check_prints_json_for_valid_and_invalid_files() {
    let run_with_json = |properties| -> Value {
        let output = run_check(properties, "new.txt --capacity memory=10g -o json");
        serde_json::from_str(&output.stdout).unwrap()
    };

    let valid = run_with_json(TWO_LEAVES);
    assert_eq!(
        valid["queues"][1]["partitions"][0]["effectiveMin"]["memoryMb"],
        "4096"
    );

    let invalid = run_with_json("root.queues=a;root.a.capacity=x");
    assert_eq!(invalid["findings"][0]["severity"], "SEVERITY_ERROR");
}
