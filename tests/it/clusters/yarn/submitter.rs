//! Submitter jobs: a client holds a lease, and submits tagged applications to YARN itself.

use std::process::Stdio;

use schedgate::pb::{self, JobState, SubmitterLaunch};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{ChildStderr, Command},
};

use super::fixture::{YarnFixture, build_direct_submission, format_app_id};
use crate::{
    fakes::resource_manager::{HaState, YarnState},
    harness::{calls, with_timeout},
};

const JOB_ID_LENGTH: usize = 13;

#[tokio::test]
async fn submitter_job_uses_quota_until_command_and_applications_finish() {
    let fixture = YarnFixture::start().await;
    let east = fixture.east();
    // A final status of `None` means that the application is evicted before the gateway observes its result.
    let cases = [
        (JobState::Succeeded, Some("SUCCEEDED"), JobState::Succeeded),
        (JobState::Succeeded, Some("FAILED"), JobState::Failed),
        (JobState::Failed, Some("SUCCEEDED"), JobState::Failed),
        (JobState::Succeeded, None, JobState::Lost),
    ];

    for (app_number, (command_state, final_status, expected_state)) in (1..).zip(cases) {
        let (job_id, lease) = fixture
            .lease_submitter_job(SubmitterLaunch::default())
            .await;
        let app_id = format_app_id(app_number);
        let submission = build_direct_submission(app_number, "default", 3072, &lease.tag);
        east.with_state(|state| state.submit_app("alice", submission));
        fixture
            .wait_for_job(&job_id, |job| job.external_id == app_id)
            .await;

        fixture.report_command(&lease, command_state).await;
        east.wait_for_complete_poll().await;
        assert_eq!(fixture.get_quota_usage_mb("east").await, 3072);
        assert_eq!(fixture.get_external_usage_mb("east").await, 0);

        east.with_state(|state| {
            state.finish_app(&app_id, "FINISHED", final_status.unwrap_or("SUCCEEDED"), "");
            if final_status.is_none() {
                state.evict_finished_apps();
            }
        });
        fixture.wait_for_state(&job_id, expected_state).await;
    }

    assert_eq!(fixture.get_quota_usage_mb("east").await, 0);
    assert_eq!(east.with_state(|state| state.count_requests("POST")), 0);
}

#[tokio::test]
async fn failed_application_fails_submitter_job_after_eviction() {
    let fixture = YarnFixture::start().await;
    let east = fixture.east();
    let (job_id, lease) = fixture
        .lease_submitter_job(SubmitterLaunch::default())
        .await;
    east.with_state(|state| {
        state.submit_app(
            "alice",
            build_direct_submission(1, "default", 1024, &lease.tag),
        );
        state.finish_app(&format_app_id(1), "FINISHED", "FAILED", "out of memory");
    });
    east.wait_for_complete_poll().await;

    east.with_state(YarnState::evict_finished_apps);
    fixture.report_command(&lease, JobState::Succeeded).await;

    let job = fixture.wait_for_state(&job_id, JobState::Failed).await;
    assert!(job.diagnostics.contains("out of memory"), "{job:?}");
}

#[tokio::test]
async fn cancel_kills_only_applications_of_same_user_on_assigned_cluster() {
    let builder = YarnFixture::builder().with_setup(|state| state.add_queue("other", "RUNNING"));
    let fixture = builder.with_two_clusters().start().await;
    let (job_id, lease) = fixture
        .lease_submitter_job(SubmitterLaunch::default())
        .await;
    let assigned_cluster_id = fixture.gateway.get_job(&job_id).await.cluster;
    let other_cluster_id = if assigned_cluster_id == "east" {
        "west"
    } else {
        "east"
    };
    let assigned_cluster = fixture.get_cluster(&assigned_cluster_id);
    let other_cluster = fixture.get_cluster(other_cluster_id);

    let own_app = build_direct_submission(1, "other", 1024, &lease.tag);
    let other_user_app = build_direct_submission(2, "default", 512, &lease.tag);
    let other_cluster_app = build_direct_submission(3, "default", 256, &lease.tag);
    assigned_cluster.with_state(|state| state.submit_app("alice", own_app));
    assigned_cluster.with_state(|state| state.submit_app("mallory", other_user_app));
    other_cluster.with_state(|state| state.submit_app("alice", other_cluster_app));
    fixture
        .wait_for_job(&job_id, |job| {
            job.message.contains("was placed in the queue root.other")
        })
        .await;

    fixture.gateway.cancel_job(&job_id).await;
    let own_app_id = format_app_id(1);
    assigned_cluster
        .wait_until(|state| state.find_app(&own_app_id).unwrap().state == "KILLED")
        .await;
    assigned_cluster.wait_for_complete_poll().await;
    other_cluster.wait_for_complete_poll().await;
    let job = fixture.gateway.get_job(&job_id).await;
    assert!(job.stopping, "its command has not finished");

    fixture.report_command(&lease, JobState::Succeeded).await;
    fixture.wait_for_state(&job_id, JobState::Cancelled).await;
    assert_eq!(
        fixture.get_external_usage_mb(&assigned_cluster_id).await,
        512
    );
    assert_eq!(fixture.get_external_usage_mb(other_cluster_id).await, 256);
}

#[tokio::test]
async fn lost_submitter_job_uses_quota_while_lease_is_renewed() {
    let fixture = YarnFixture::start().await;
    let (job_id, lease) = fixture
        .lease_submitter_job(SubmitterLaunch::default())
        .await;
    calls::declare_lost(&fixture.gateway, &job_id).await;

    for _ in 0..2 {
        fixture.report_command(&lease, JobState::Unspecified).await;
        fixture.east().wait_for_complete_poll().await;
        assert_eq!(fixture.get_quota_usage_mb("east").await, 1024);
    }

    fixture.report_command(&lease, JobState::Succeeded).await;
    fixture.wait_for_state(&job_id, JobState::Succeeded).await;
    let messages = fixture.get_event_messages(&job_id).await;
    assert_eq!(messages.matches("reappeared").count(), 1, "{messages}");
}

#[tokio::test]
async fn reappeared_submitter_job_is_lost_again_when_lease_expires() {
    let builder = YarnFixture::builder().with_gateway_settings("lease = '1s'");
    let fixture = builder.start().await;
    let (job_id, lease) = fixture
        .lease_submitter_job(SubmitterLaunch::default())
        .await;
    calls::declare_lost(&fixture.gateway, &job_id).await;

    fixture.report_command(&lease, JobState::Unspecified).await;

    fixture
        .wait_for_job(&job_id, |job| {
            !job.reappeared && job.message.contains("never reported")
        })
        .await;
}

#[tokio::test]
async fn run_explains_wait_for_unreachable_cluster_and_exits_with_command_exit_code() {
    let builder = YarnFixture::builder().with_gateway_settings("heartbeat_interval = '1h'");
    let fixture = builder.start().await;
    fixture
        .east()
        .with_state(|state| state.restart(&[HaState::Down]));

    let mut command = Command::from(fixture.gateway.build_cli_command());
    command.args(["run", "-r", "memory=1g,vcores=1", "true"]);
    command.stdout(Stdio::null()).stderr(Stdio::piped());
    // `run` retries while the gateway is down, so it would outlive a failed test.
    let mut process = command.kill_on_drop(true).spawn().unwrap();
    let mut lines = BufReader::new(process.stderr.take().unwrap()).lines();

    let mut line = read_line(&mut lines).await;
    let job_id = &line.split_once("job ").unwrap().1[..JOB_ID_LENGTH].to_owned();
    while !line.contains("waiting for the ResourceManager of east") {
        line = read_line(&mut lines).await;
    }

    calls::declare_lost(&fixture.gateway, job_id).await;
    let job = fixture.gateway.get_job(job_id).await;
    assert_eq!(job.exit_code, Some(0));
    assert_eq!(
        job.message,
        "declared lost; its command had finished (exit code 0)"
    );
    let exit_status = with_timeout("`run` to exit", process.wait()).await;
    assert_eq!(exit_status.unwrap().code(), Some(0));
}

async fn read_line(lines: &mut Lines<BufReader<ChildStderr>>) -> String {
    let line = with_timeout("a line of stderr", lines.next_line()).await;
    line.unwrap().expect("stderr is still open")
}

fn build_yarn_launch() -> SubmitterLaunch {
    SubmitterLaunch {
        needs_yarn: true,
        ..SubmitterLaunch::default()
    }
}

#[tokio::test]
async fn reported_external_id_is_no_evidence_of_an_application() {
    let fixture = YarnFixture::start().await;
    let (job_id, lease) = fixture.lease_submitter_job(build_yarn_launch()).await;
    let report = pb::JobReport {
        job_id: job_id.clone(),
        token: lease.token,
        state: JobState::Succeeded.into(),
        external_id: format_app_id(1),
        ..Default::default()
    };
    let request = pb::ReportJobsRequest {
        reports: vec![report],
    };

    let mut client = fixture.gateway.lease_client();
    client.report_jobs(request).await.unwrap();

    let job = fixture.wait_until_finished(&job_id).await;
    assert_eq!(job.state(), JobState::Failed, "{job:?}");
    assert!(job.message.contains("no application"), "{job:?}");
}

#[tokio::test]
async fn observed_success_persists_across_eviction_and_gateway_restart() {
    let mut fixture = YarnFixture::start().await;
    let (job_id, lease) = fixture.lease_submitter_job(build_yarn_launch()).await;
    let app_id = format_app_id(1);
    let submission = build_direct_submission(1, "default", 1024, &lease.tag);
    fixture.east().with_state(|state| {
        state.submit_app("alice", submission);
        state.finish_app(&app_id, "FINISHED", "SUCCEEDED", "");
    });
    fixture
        .wait_for_job(&job_id, |job| job.external_id == app_id)
        .await;

    fixture
        .restart_gateway(YarnState::evict_finished_apps)
        .await;
    fixture.report_command(&lease, JobState::Succeeded).await;

    let job = fixture.wait_until_finished(&job_id).await;
    assert_eq!(job.state(), JobState::Succeeded, "{job:?}");
}
