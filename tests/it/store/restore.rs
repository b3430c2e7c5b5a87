//! A restored gateway runs no job twice, and reuses no cursor or etag.

use schedgate::pb;
use serde_json::json;

use super::fixture::{
    call_json, collect_strings, create_backup, create_directory, expect_success, get_string,
    lease_jobs, lease_one_job, populate_store, report_job, set_policy, start_from_backup,
    submit_job, try_call_json,
};
use crate::{harness::TestGateway, server::client::get_error_reason};

async fn lease_job_ids(gateway: &TestGateway, request_id: &str) -> Vec<String> {
    collect_strings(&lease_jobs(gateway, request_id, 9).await, "/job/id")
}

#[tokio::test]
async fn jobs_that_may_have_run_are_on_restore_hold_until_confirmed() {
    let gateway = create_directory("").start().await;
    let sample = populate_store(&gateway).await;
    let job_ids = &sample.job_ids;
    let backup_path = create_backup(&gateway);
    let lease_after_backup = lease_one_job(&gateway, "after-backup").await;
    let mut restored = start_from_backup(&backup_path).await;
    restored.restart().await;

    let result = report_job(&restored, &lease_after_backup, "SUCCEEDED").await;
    assert_eq!(
        result["refusal"]["code"],
        tonic::Code::PermissionDenied as i32
    );
    let result = report_job(&restored, &sample.running_lease, "SUCCEEDED").await;
    assert_eq!(result["state"], "JOB_STATE_SUCCEEDED");

    assert_eq!(lease_job_ids(&restored, "on-hold").await, [""; 0]);
    let pending_job = restored.get_job(&job_ids[4]).await;
    assert_eq!(
        pending_job.state(),
        pb::JobState::Queued,
        "a job on restore hold remains pending although capacity is available"
    );
    let new_job_id = submit_job(&restored, "cy", "etl", "new").await;
    assert_eq!(lease_job_ids(&restored, "new").await, [new_job_id]);

    let run_confirm = |arguments: &[&str]| {
        let mut command = restored.build_cli_command();
        command.arg("confirm-not-run").args(arguments);
        command.output().unwrap()
    };
    assert_eq!(run_confirm(&[]).status.code(), Some(2));
    let stdout = expect_success(run_confirm(&["--queue", "root", "--dry-run"]));
    assert_eq!(stdout.lines().collect::<Vec<_>>(), job_ids[2..]);
    let stdout = expect_success(run_confirm(&["--user", "ana"]));
    assert_eq!(
        stdout.lines().collect::<Vec<_>>(),
        [&job_ids[2], &job_ids[4]]
    );

    let leases = lease_jobs(&restored, "confirmed", 9).await;
    assert_eq!(collect_strings(&leases, "/job/id"), [job_ids[2].as_str()]);
    assert_ne!(leases[0]["token"], lease_after_backup["token"]);
    assert!(restored.get_job(&job_ids[3]).await.awaits_confirmation);
}

struct WatchPosition {
    cursor: i64,
    policy_revision: String,
}

/// Writes a job and a policy, and returns the position after them.
async fn advance_position(gateway: &TestGateway) -> WatchPosition {
    submit_job(gateway, "ana", "etl", "").await;
    let job_list = call_json(gateway, "JobService/ListJobs", json!({})).await;
    let policy = set_policy(gateway, "root.etl", "hash").await;
    WatchPosition {
        cursor: get_string(&job_list["cursor"]).parse().unwrap(),
        policy_revision: get_string(&policy["revision"]),
    }
}

/// Returns the error reason, or `None` if the watch starts.
async fn try_watch_jobs(gateway: &TestGateway, position: &WatchPosition) -> Option<String> {
    let request = pb::WatchJobsRequest {
        cursor: Some(position.cursor),
        ..Default::default()
    };
    let result = gateway.job_client().watch_jobs(request).await;
    result.err().map(|status| get_error_reason(&status))
}

/// Returns the error reason, or `None` if the watch delivers a later revision.
async fn try_watch_policies(gateway: &TestGateway, position: &WatchPosition) -> Option<String> {
    let request = pb::WatchPoliciesRequest {
        after_revision: position.policy_revision.parse().ok(),
    };
    let response = gateway.policy_client().watch_policies(request).await;
    let mut stream = response.unwrap().into_inner();
    // The first message contains only the revision.
    stream.message().await.unwrap();
    stream
        .message()
        .await
        .err()
        .map(|status| get_error_reason(&status))
}

#[tokio::test]
async fn cursor_and_etag_from_another_history_are_rejected() {
    let original = create_directory("").start().await;
    populate_store(&original).await;
    let backup_path = create_backup(&original);
    let sibling = start_from_backup(&backup_path).await;
    let restored = start_from_backup(&backup_path).await;

    let cases = [
        (advance_position(&original).await, Some("CURSOR_EXPIRED")),
        (advance_position(&sibling).await, Some("CURSOR_EXPIRED")),
        (advance_position(&restored).await, None),
    ];
    advance_position(&restored).await;

    for (position, expected_reason) in cases {
        let job_watch_reason = try_watch_jobs(&restored, &position).await;
        assert_eq!(job_watch_reason.as_deref(), expected_reason);
        let policy_watch_reason = try_watch_policies(&restored, &position).await;
        assert_eq!(policy_watch_reason.as_deref(), expected_reason);

        let policy =
            json!({ "queue": "root.etl", "type": "uniform", "etag": position.policy_revision });
        let result = try_call_json(
            &restored,
            "PolicyService/SetPolicy",
            json!({ "policy": policy }),
        )
        .await;
        assert_eq!(result.unwrap_err(), "aborted");
    }

    let job_id = submit_job(&restored, "ana", "etl", "").await;
    restored.wait_for_state(&job_id, pb::JobState::Queued).await;
}
