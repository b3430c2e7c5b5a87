//! The guarantees and limits of a YARN cluster's own queues, and jobs that are pending inside a cluster.

use schedgate::pb::{self, JobState, WaitReason};
use serde_json::{Value, json};

use super::fixture::{
    TWO_QUEUES, YarnFixture, build_direct_submission, build_shell_job, format_app_id,
};
use crate::{
    fakes::resource_manager::{InjectedFault, YarnState},
    harness::calls,
};

/// Returns the fields of a queue that is guaranteed 8,192 MiB, and that no application has used yet.
fn build_master_limits(queue_limit_mb: i64, user_limit_mb: i64) -> Value {
    let queue_limit = json!({ "memory": queue_limit_mb, "vCores": 1 });
    let capacity = json!({
        "partitionName": "",
        "absoluteCapacity": 100.0,
        "maxAMLimitPercentage": 100.0 * user_limit_mb as f64 / 8192.0,
        "effectiveMinResource": { "memory": 8192, "vCores": 1 },
    });
    json!({
        "userLimitFactor": 1.0,
        "capacities": { "queueCapacitiesByPartition": [capacity] },
        "resources": { "resourceUsagesByPartition": [{ "partitionName": "", "amLimit": queue_limit }] },
        "userAMResourceLimit": queue_limit,
    })
}

async fn explain_job(fixture: &YarnFixture, job_id: &str) -> pb::ExplainJobResponse {
    let request = pb::ExplainJobRequest { id: job_id.into() };
    let response = fixture.gateway.job_client().explain_job(request).await;
    response.unwrap().into_inner()
}

/// Submits a shell job, asserts that it remains queued for `expected_reason`, and returns its id.
async fn submit_blocked_job(fixture: &YarnFixture, expected_reason: WaitReason) -> String {
    let job_id = fixture.submit_job(build_shell_job()).await;
    fixture.east().wait_for_complete_poll().await;

    let explanation = explain_job(fixture, &job_id).await;
    assert_eq!(explanation.state(), JobState::Queued);
    assert!(explanation.summary.contains("on east"), "{explanation:?}");
    assert_eq!(explanation.decision.unwrap().reason(), expected_reason);
    job_id
}

#[tokio::test]
async fn job_above_a_cluster_limit_remains_queued_until_an_application_finishes() {
    type SetLimit = fn(&mut YarnState);
    let cases: [(SetLimit, WaitReason); 3] = [
        (
            |state| state.extra_queue_fields = build_master_limits(2048, 3072),
            WaitReason::ClusterQueueMasters,
        ),
        (
            // The user's limit is rounded up to two minimum allocations.
            |state| state.extra_queue_fields = build_master_limits(4096, 1600),
            WaitReason::ClusterUserMasters,
        ),
        (
            |state| state.extra_queue_fields = json!({ "maxParallelApps": 2 }),
            WaitReason::ClusterParallelJobs,
        ),
    ];
    for (setup, expected_reason) in cases {
        let fixture = YarnFixture::builder().with_setup(setup).start().await;
        let first_job = fixture.start_shell_job().await;
        fixture.start_shell_job().await;
        let job_id = submit_blocked_job(&fixture, expected_reason).await;

        fixture
            .east()
            .with_state(|state| state.exit_command(&first_job.external_id, 0));

        fixture.wait_for_state(&job_id, JobState::Running).await;
    }
}

#[tokio::test]
async fn external_master_counts_with_its_own_size() {
    let fixture = YarnFixture::builder()
        .with_setup(|state| {
            state.extra_queue_fields = build_master_limits(3072, 3072);
            let mut submission = build_direct_submission(1, "default", 4096, "external");
            submission["containers"] = 8.into();
            submission["master"] = json!({ "memory": 2048, "vCores": 1 });
            state.submit_app("carol", submission);
        })
        .start()
        .await;
    fixture.east().wait_for_complete_poll().await;
    fixture.start_shell_job().await;
    let job_id = submit_blocked_job(&fixture, WaitReason::ClusterQueueMasters).await;

    fixture
        .east()
        .with_state(|state| state.exit_command(&format_app_id(1), 0));

    fixture.wait_for_state(&job_id, JobState::Running).await;
}

#[tokio::test]
async fn limits_are_read_again_when_the_capacity_changes() {
    let fixture = YarnFixture::builder()
        .with_setup(|state| state.extra_queue_fields = build_master_limits(1024, 1024))
        .start()
        .await;
    fixture.start_shell_job().await;
    submit_blocked_job(&fixture, WaitReason::ClusterQueueMasters).await;

    let read_count = fixture.east().with_state(|state| {
        state.nodes.push("");
        state.extra_queue_fields = build_master_limits(2048, 2048);
        state.count_requests("GET scheduler")
    });

    fixture
        .east()
        .wait_until(|state| state.launched_apps.len() == 2)
        .await;
    let final_count = fixture
        .east()
        .with_state(|state| state.count_requests("GET scheduler"));
    assert_eq!(final_count, read_count + 1);
}

#[tokio::test]
async fn full_cluster_receives_jobs_only_up_to_the_guarantee() {
    let fixture = YarnFixture::builder()
        .with_queues(TWO_QUEUES)
        .with_setup(|state| {
            state.add_queue("etl", "RUNNING");
            state.submit_app("carol", build_direct_submission(1, "etl", 8192, "external"));
        })
        .start()
        .await;

    for _ in 0..4 {
        fixture.start_shell_job().await;
    }
    let job_id = fixture.submit_job(build_shell_job()).await;
    fixture.east().wait_for_complete_poll().await;

    assert_eq!(fixture.get_job_state(&job_id).await, JobState::Queued);
}

#[tokio::test]
async fn job_that_is_pending_in_yarn_is_counted_as_starting_and_shows_the_reason() {
    const DIAGNOSTICS: &str = "Application is added to the scheduler and is not yet activated. \
                               User's AM resource limit exceeded.  Details : private";
    let fixture = YarnFixture::start().await;
    fixture.start_shell_job().await;
    fixture.inject_faults(&[InjectedFault::Pending(DIAGNOSTICS)]);

    let job_id = fixture.submit_job(build_shell_job()).await;
    let job = fixture
        .wait_for_job(&job_id, |job| job.diagnostics == DIAGNOSTICS)
        .await;

    let cause = "the user's ApplicationMaster share is exhausted";
    assert!(job.message.ends_with(cause), "{job:?}");
    let explanation = explain_job(&fixture, &job_id).await;
    assert!(explanation.summary.contains(cause), "{explanation:?}");
    assert_eq!(explanation.diagnostics, DIAGNOSTICS);

    let request = pb::GetQueueRequest {
        path: "root".into(),
        assume: None,
    };
    let response = fixture.gateway.queue_client().get_queue(request).await;
    let root = response.unwrap().into_inner().queue.unwrap();
    assert_eq!((root.running_jobs, root.starting_jobs), (2, 1));
    let cluster = calls::get_cluster(&fixture.gateway, "east").await;
    assert_eq!((cluster.jobs, cluster.starting_jobs), (2, 1));

    fixture.gateway.cancel_job(&job_id).await;
    fixture.wait_until_finished(&job_id).await;
    assert_eq!(
        calls::get_cluster(&fixture.gateway, "east")
            .await
            .starting_jobs,
        0
    );
}

#[tokio::test]
async fn submitter_job_shows_the_reason_only_while_its_application_is_pending() {
    let fixture = YarnFixture::start().await;
    let (job_id, lease) = fixture
        .lease_submitter_job(pb::SubmitterLaunch::default())
        .await;
    fixture.report_command(&lease, JobState::Running).await;
    let submission = build_direct_submission(1, "default", 1024, &format!("schedgate-{job_id}"));
    let fault = InjectedFault::Pending("Queue's AM resource limit exceeded. ");

    fixture
        .east()
        .with_state(|state| state.submit_app_with_fault("alice", submission, Some(fault)));
    fixture
        .wait_for_job(&job_id, |job| job.message.ends_with("share is exhausted"))
        .await;

    fixture
        .east()
        .with_state(|state| state.apps[0].is_launched = true);
    let job = fixture
        .wait_for_job(&job_id, |job| job.message == "running")
        .await;
    assert_eq!(job.diagnostics, "");
}
