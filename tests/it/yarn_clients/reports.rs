//! The reports on one application, its attempts and its containers.

use schedgate::{
    pb::{JobReport, JobState},
    testing::hadoop::{
        ApplicationId,
        pb::{self, ApplicationState, FinalStatus},
    },
};
use serde_json::json;

use super::fixture::*;
use crate::{
    clusters::yarn::fixture::{build_direct_submission, format_app_id},
    fakes::resource_manager::{HaState, InjectedFault, YarnState},
    harness::{HadoopClient, build_report, calls, wait_until},
};

fn build_attempt_request(id: ApplicationId) -> pb::GetApplicationAttemptReportRequest {
    pb::GetApplicationAttemptReportRequest {
        application_attempt_id: Some(pb::ApplicationAttemptId {
            application_id: Some(id.into()),
            attempt_id: Some(1),
        }),
    }
}

async fn list_containers(client: &mut HadoopClient, id: ApplicationId) -> pb::ContainerReports {
    let request = build_attempt_request(id);
    client.call("getContainers", &request).await.unwrap()
}

#[tokio::test]
async fn pending_job_is_reported_as_accepted_with_its_reason_and_tracking_url() {
    let fixture = start_fixture().await;
    pause_root_queue(&fixture.gateway).await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = submit_application(&mut client, "report").await;
    let job_id = get_job_id(&mut client, id).await;

    let report = get_report(&mut client, id).await;

    assert_eq!(report.state(), ApplicationState::Accepted);
    assert!(report.diagnostics().contains("maintenance"), "{report:?}");
    let expected_url = format!("http://{}/#/job?id={job_id}", fixture.gateway.address);
    assert_eq!(report.tracking_url(), expected_url);
    assert_eq!(report.original_tracking_url(), expected_url);
    let attributes = [report.user(), report.queue(), report.name(), report.host()];
    assert_eq!(attributes, ["alice", "root.default", "report", "N/A"]);

    assert_eq!(list_containers(&mut client, id).await.reports, []);
    let request = build_attempt_request(id);
    let result: Result<(), _> = client.call("getApplicationAttemptReport", &request).await;
    let class_name = result.unwrap_err().class_name;
    assert!(class_name.ends_with(".ApplicationAttemptNotFoundException"));
    assert!(list_calling_users(fixture.east(), "getApplicationReport").is_empty());
}

#[tokio::test]
async fn cluster_is_called_as_each_caller_and_only_the_owner_reads_private_text() {
    let fixture = start_fixture().await;
    let mut owner = fixture.gateway.connect_hadoop("alice").await;
    let mut other_user = fixture.gateway.connect_hadoop("bob").await;
    let id = submit_application(&mut owner, "report").await;
    let job = wait_until_running(&fixture, &mut owner, id).await;
    let cluster = fixture.get_cluster(&job.cluster);
    cluster.with_state(|state| state.finish_app(&id.to_string(), "FAILED", "FAILED", "secret"));
    fixture.wait_for_state(&job.id, JobState::Failed).await;
    let container = pb::ContainerReport {
        diagnostics: Some("secret".into()),
        log_url: Some("http://node/secret".into()),
        ..Default::default()
    };
    let containers = pb::ContainerReports {
        reports: vec![container],
    };
    set_response(cluster, "getContainers", &containers);

    assert_eq!(get_report(&mut owner, id).await.diagnostics(), "secret");
    assert_eq!(list_containers(&mut owner, id).await, containers);
    let report = get_report(&mut other_user, id).await;
    assert_eq!(report.state(), ApplicationState::Failed);
    assert!(!report.diagnostics().contains("secret"), "{report:?}");
    let redacted_containers = list_containers(&mut other_user, id).await.reports;
    assert_eq!(redacted_containers, [pb::ContainerReport::default()]);
    let users = list_calling_users(cluster, "getContainers");
    assert_eq!(users, ["alice", "bob"]);

    cluster.with_state(YarnState::evict_finished_apps);
    let report = get_report(&mut owner, id).await;
    assert_eq!(report.final_status(), FinalStatus::Failed);
    assert!(report.diagnostics().ends_with("\nsecret"), "{report:?}");
    let report = get_report(&mut other_user, id).await;
    assert!(!report.diagnostics().contains("secret"), "{report:?}");
}

#[tokio::test]
async fn job_is_running_while_its_cluster_is_paused_or_down() {
    let fixture = start_fixture().await;
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = submit_application(&mut client, "report").await;
    let job = wait_until_running(&fixture, &mut client, id).await;
    let cluster = fixture.get_cluster(&job.cluster);

    cluster.with_state(|state| state.is_paused = true);
    let paused_report = get_report(&mut client, id).await;
    stop_cluster(cluster);
    let down_report = get_report(&mut client, id).await;

    assert_eq!(paused_report.state(), ApplicationState::Running);
    assert_eq!(down_report.state(), ApplicationState::Running);
    assert_eq!(list_containers(&mut client, id).await.reports, []);
}

#[tokio::test]
async fn job_that_one_cluster_rejects_is_never_reported_as_failed() {
    let fixture = start_fixture().await;
    calls::cordon_cluster(&fixture.gateway, "west", "later").await;
    fixture.inject_faults(&[InjectedFault::Rejected("unknown queue")]);
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let id = submit_application(&mut client, "report").await;
    let job_id = get_job_id(&mut client, id).await;
    let is_rejected = |state: &YarnState| state.find_app(&id.to_string()).is_some();
    fixture.east().wait_until(is_rejected).await;

    let poll_until_pending = async || {
        let state = get_report(&mut client, id).await.state();
        assert_eq!(state, ApplicationState::Accepted);
        (fixture.get_job_state(&job_id).await == JobState::Queued).then_some(())
    };
    wait_until("the job to be pending again", poll_until_pending).await;
    calls::uncordon_cluster(&fixture.gateway, "west").await;

    let job = fixture.wait_for_state(&job_id, JobState::Running).await;
    assert_eq!(job.cluster, "west");
    let report = get_report(&mut client, id).await;
    assert_eq!(report.final_status(), FinalStatus::Undefined);
}

#[tokio::test]
async fn fencing_application_is_not_reported_as_the_job() {
    let fixture = start_fixture().await;
    calls::cordon_cluster(&fixture.gateway, "west", "unused").await;
    fixture.inject_faults(&[InjectedFault::DelayedThenUnresponsive]);
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    pause_root_queue(&fixture.gateway).await;
    let id = submit_application(&mut client, "report").await;
    let job_id = get_job_id(&mut client, id).await;
    resume_root_queue(&fixture.gateway).await;
    let east = fixture.east();
    east.wait_until(|state| state.is_unresponsive).await;

    fixture.gateway.cancel_job(&job_id).await;
    east.with_state(|state| state.restart(&[HaState::Active]));
    fixture.wait_for_state(&job_id, JobState::Cancelled).await;

    assert_eq!(east.get_app_state(&id.to_string()), "FAILED");
    let report = get_report(&mut client, id).await;
    assert_eq!(report.state(), ApplicationState::Killed);
    assert_eq!(report.name(), "report");
}

#[tokio::test]
async fn application_of_a_grpc_job_is_reported_while_cluster_rpc_is_down() {
    let fixture = start_fixture().await;
    let job = fixture.start_shell_job().await;
    let id = job.external_id.parse().unwrap();
    let cluster = fixture.get_cluster(&job.cluster);
    let mut client = fixture.gateway.connect_hadoop("alice").await;

    cluster.with_state(|state| state.is_rpc_down = true);
    let report = get_report(&mut client, id).await;
    assert_eq!(report.state(), ApplicationState::Running);
    assert_eq!(report.name(), job.definition.unwrap().name);

    cluster.with_state(YarnState::exit_all_commands);
    fixture.wait_for_state(&job.id, JobState::Succeeded).await;
    let report = get_report(&mut client, id).await;
    assert_eq!(report.final_status(), FinalStatus::Succeeded);
}

#[tokio::test]
async fn simple_auth_caller_cannot_read_the_diagnostics_of_a_submitters_command() {
    let fixture = start_fixture().await;
    let (job_id, lease) = fixture.lease_submitter_job(Default::default()).await;
    let cluster = fixture.get_cluster(&fixture.gateway.get_job(&job_id).await.cluster);
    let submission = build_direct_submission(1, "default", 1024, &lease.tag);
    cluster.with_state(|state| state.submit_app("alice", submission));
    let app_id = format_app_id(1);
    fixture
        .wait_for_job(&job_id, |job| job.external_id == app_id)
        .await;

    let command_report = JobReport {
        message: "secret".into(),
        ..build_report(&lease, JobState::Succeeded)
    };
    calls::send_report(&fixture.gateway, command_report).await;
    fixture
        .wait_for_job(&job_id, |job| job.diagnostics.contains("secret"))
        .await;

    cluster.with_state(|state| state.is_rpc_down = true);
    let mut client = fixture.gateway.connect_hadoop("alice").await;
    let report = get_report(&mut client, app_id.parse().unwrap()).await;

    let diagnostics = report.diagnostics();
    assert!(diagnostics.contains(&job_id), "{diagnostics}");
    assert!(!diagnostics.contains("secret"), "{diagnostics}");
}

#[tokio::test]
async fn other_applications_are_searched_on_every_cluster() {
    let fixture = start_fixture().await;
    let mut client = fixture.gateway.connect_hadoop("bob").await;
    let fencing_id = "application_1_0008";
    let submission = json!({ "application-id": fencing_id, "application-type": "schedgate-spent" });
    let west = fixture.get_cluster("west");
    west.with_state(|state| state.submit_app("alice", submission));

    for id in [DIRECT_ID, fencing_id.parse().unwrap()] {
        let exception = try_get_report(&mut client, id).await.unwrap_err();
        let is_not_found = exception
            .class_name
            .ends_with(".ApplicationNotFoundException");
        assert!(is_not_found, "{exception:?}");
    }

    stop_cluster(fixture.east());
    let exception = try_get_report(&mut client, DIRECT_ID).await.unwrap_err();
    assert_eq!(exception.class_name, YARN_EXCEPTION);
    assert!(exception.message.ends_with("east"), "{exception:?}");

    submit_direct_application(west);
    assert_eq!(get_report(&mut client, DIRECT_ID).await.user(), "carol");
}
