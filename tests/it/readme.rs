//! Runs the README's `console` blocks against the gateways and the agent that it starts.
//!
//! grpcurl and curl need not be installed: their calls are sent from here, as JSON. `interop/` runs the real programs.

use std::{fs, path::Path, process::Command};

use schedgate::pb::{self, validate_job_request::Source};

use crate::{
    cli::start_agent,
    harness::{GatewayDirectory, TestGateway},
};

const README: &str = include_str!("../../README.md");
/// The examples before this line use an agent, and those after it the example settings.
const EXAMPLE_SERVE_COMMAND: &str = "schedgate serve --config examples/schedgate.toml";
const REPOSITORY_ROOT: &str = env!("CARGO_MANIFEST_DIR");

struct Example {
    command_line: &'static str,
    expected_output: &'static str,
}

fn parse_examples(markdown: &'static str) -> Vec<Example> {
    let mut examples = Vec::new();
    for remainder in markdown.split("```console").skip(1) {
        let (block, _) = remainder.split_once("```").unwrap();
        for example in block.split("\n$ ").skip(1) {
            let (command_line, expected_output) = example.split_once('\n').unwrap();
            examples.push(Example {
                command_line,
                expected_output,
            });
        }
    }
    examples
}

/// Ignores whitespace. In `pattern`, `…` matches any text.
fn matches_pattern(pattern: &str, output: &str) -> bool {
    let pattern: String = pattern.split_whitespace().collect();
    let output: String = output.split_whitespace().collect();
    let segments: Vec<_> = pattern.split('…').collect();

    let Some(mut remainder) = output.strip_prefix(segments[0]) else {
        return false;
    };
    for segment in &segments[1..] {
        let Some((_, suffix)) = remainder.split_once(segment) else {
            return false;
        };
        remainder = suffix;
    }
    output.ends_with(segments.last().unwrap())
}

async fn run_example(gateway: &TestGateway, command_line: &str) -> String {
    let arguments = shlex::split(command_line).unwrap();
    if ["grpcurl", "curl"].contains(&arguments[0].as_str()) {
        let method = arguments
            .last()
            .unwrap()
            .trim_start_matches("127.0.0.1:7733/");
        post_json(gateway, method, arguments[3].clone()).await
    } else {
        run_shell_command(gateway, command_line)
    }
}

async fn post_json(gateway: &TestGateway, method: &str, body: String) -> String {
    schedgate::testing::install_crypto_provider();
    let client = reqwest::Client::builder().no_proxy().build().unwrap();
    let request = client
        .post(format!("http://{}/{method}", gateway.address))
        .header("content-type", "application/json")
        .body(body);

    request.send().await.unwrap().text().await.unwrap()
}

/// Returns the command's standard output and standard error, interleaved.
fn run_shell_command(gateway: &TestGateway, command_line: &str) -> String {
    let binary_directory = Path::new(env!("CARGO_BIN_EXE_schedgate")).parent().unwrap();
    let output = Command::new("sh")
        .args(["-c", &format!("exec 2>&1; {command_line}")])
        .current_dir(REPOSITORY_ROOT)
        .env("SCHEDGATE_SERVER", &gateway.address)
        .env(
            "PATH",
            format!("{}:{}", binary_directory.display(), env!("PATH")),
        )
        .output()
        .unwrap();

    String::from_utf8(output.stdout).unwrap()
}

async fn check_examples(gateway: &TestGateway, markdown: &'static str) {
    let examples = parse_examples(markdown);
    assert!(examples.len() >= 4);

    for example in examples {
        let output = run_example(gateway, example.command_line).await;
        assert!(
            matches_pattern(example.expected_output, &output),
            "$ {}\n{output}",
            example.command_line
        );
    }
}

#[tokio::test]
async fn agent_examples_print_the_documented_output() {
    let (markdown, _) = README.split_once(EXAMPLE_SERVE_COMMAND).unwrap();
    let gateway = TestGateway::start("").await;
    let _agent = start_agent(&gateway).await;

    check_examples(&gateway, markdown).await;
}

#[tokio::test]
async fn routing_examples_print_the_documented_output() {
    let (_, markdown) = README.split_once(EXAMPLE_SERVE_COMMAND).unwrap();
    let (_, config_file) = EXAMPLE_SERVE_COMMAND.rsplit_once(' ').unwrap();
    let mut gateway = TestGateway::start("").await;
    let mut command = gateway.directory.build_serve_command(&gateway.address);
    command
        .arg("--config")
        .arg(Path::new(REPOSITORY_ROOT).join(config_file));
    gateway.restart_as(command).await;

    check_examples(&gateway, markdown).await;
}

#[tokio::test]
async fn mantis_example_is_valid_under_the_example_queues() {
    let gateway = GatewayDirectory::new("")
        .with_file(
            "capacity-scheduler.xml",
            include_str!("../../examples/capacity-scheduler.xml"),
        )
        .start()
        .await;
    let request = pb::ValidateJobRequest {
        source: Some(Source::MantisJson(
            include_str!("../../examples/jobs/mantis.json").into(),
        )),
        ..Default::default()
    };

    let response = gateway
        .job_client()
        .validate_job(request)
        .await
        .unwrap()
        .into_inner();

    assert_eq!(response.violations, []);
    assert_eq!(response.decision.unwrap().charge.unwrap().vcores, 2.0);
}

#[test]
fn every_relative_link_in_the_manual_names_an_existing_file() {
    let root = Path::new(REPOSITORY_ROOT);
    for directory in [root.to_owned(), root.join("docs")] {
        for entry in fs::read_dir(&directory).unwrap() {
            let page_path = entry.unwrap().path();
            if page_path
                .extension()
                .is_none_or(|extension| extension != "md")
            {
                continue;
            }

            let markdown = fs::read_to_string(&page_path).unwrap();
            for remainder in markdown.split("](").skip(1) {
                let target = remainder.split([')', '#']).next().unwrap();
                let is_valid = target.contains("://") || directory.join(target).exists();
                assert!(is_valid, "{}: {target}", page_path.display());
            }
        }
    }
}
