//! What `master_binary` changes in validation, routing and submission.

use std::fs;

use schedgate::pb::{self, JobState, yarn_launch::Program};

use super::container::{MasterFixture, WAIT_FOR_RELEASE};
use crate::{
    clusters::yarn::fixture::{YarnFixture, build_program_job, build_shell_job},
    harness::{GatewayDirectory, build_submit_request, calls},
};

const LOCALIZED_MASTER: &str = "scheduler_addresses = ['127.0.0.1:1']
master_binary = { url = 'hdfs:///apps/schedgate', size = 5, timestamp = 7 }";

fn build_unlimited_job(cluster_id: &str) -> pb::JobDefinition {
    pb::JobDefinition {
        max_runtime: None,
        cluster: cluster_id.into(),
        ..build_shell_job()
    }
}

async fn expect_rejection(fixture: &YarnFixture, job: pb::JobDefinition) -> String {
    let result = calls::try_submit_job(&fixture.gateway, build_submit_request(job, "")).await;
    result.unwrap_err().message().to_owned()
}

async fn restart_with_settings(fixture: &mut YarnFixture, edit: impl FnOnce(String) -> String) {
    let path = fixture.gateway.get_path("schedgate.toml");
    fs::write(&path, edit(fs::read_to_string(&path).unwrap())).unwrap();
    fixture.restart_gateway(|_| {}).await;
}

#[tokio::test]
async fn command_without_max_runtime_runs_only_on_a_cluster_with_the_master() {
    let mut fixture = YarnFixture::builder().with_two_clusters().start().await;
    let message = expect_rejection(&fixture, build_unlimited_job("")).await;
    assert!(
        message.contains("no cluster has master_binary"),
        "{message}"
    );

    // The last table is that of `west`.
    restart_with_settings(&mut fixture, |settings| settings + LOCALIZED_MASTER).await;

    let message = expect_rejection(&fixture, build_unlimited_job("east")).await;
    assert!(message.contains("cluster's master_binary"), "{message}");
    for _ in 0..4 {
        let job_id = fixture.submit_job(build_unlimited_job("")).await;
        let job = fixture.wait_for_state(&job_id, JobState::Running).await;
        assert_eq!(job.cluster, "west");
    }
}

#[tokio::test]
async fn binary_is_localized_for_a_command_but_not_for_a_master_command() {
    let builder = YarnFixture::builder().with_cluster_settings(LOCALIZED_MASTER);
    let fixture = builder.start().await;

    for (program, expected_url) in [
        (Program::Command("a".into()), Some("hdfs:///apps/schedgate")),
        (Program::MasterCommand("a".into()), None),
    ] {
        let job_id = fixture.submit_job(build_program_job(program)).await;
        let job = fixture.wait_for_state(&job_id, JobState::Running).await;

        let app = fixture
            .east()
            .with_state(|state| state.find_app(&job.external_id).cloned().unwrap());
        let entry = &app.submission["am-container-spec"]["local-resources"]["entry"][0];
        assert_eq!(entry["value"]["resource"].as_str(), expected_url);
    }
}

#[tokio::test]
async fn running_job_records_its_result_and_output_after_the_setting_is_removed() {
    let mut fixture = MasterFixture::start().await;
    let command = format!("{WAIT_FOR_RELEASE}; echo finished; exit 3");
    let mut container = fixture.start_container(&command).await;

    restart_with_settings(&mut fixture.yarn, |settings| {
        settings.replace("master_binary", "# master_binary")
    })
    .await;
    container.release_command();
    let job = fixture.finish_container(&mut container).await;

    assert_eq!((job.state(), job.exit_code), (JobState::Failed, Some(3)));
    assert_eq!(fixture.get_output(&job).await.output, "finished\n");
}

#[test]
fn incomplete_settings_are_rejected() {
    for (kind_keys, expected_cause) in [
        (
            "kind = 'yarn'\nurls = ['http://127.0.0.1:1']",
            "master_binary needs scheduler_addresses",
        ),
        ("", "master_binary has no meaning for a lease cluster"),
    ] {
        let settings = format!("[[clusters]]\nid = 'east'\nmaster_binary = '/a'\n{kind_keys}");

        let error = GatewayDirectory::new(&settings).expect_startup_error();

        assert!(error.contains(expected_cause), "{error}");
    }
}
