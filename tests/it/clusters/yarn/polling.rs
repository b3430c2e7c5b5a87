//! What the YARN driver's polls report about a cluster, and how many requests they make.

use schedgate::pb::{self, JobState};
use serde_json::json;

use super::fixture::{
    TWO_QUEUES, YarnFixture, build_direct_submission, build_shell_job, format_app_id,
};
use crate::{fakes::resource_manager::YarnState, harness::calls};

fn submit_external_app(state: &mut YarnState, app_number: usize, memory_mb: i64) {
    let submission = build_direct_submission(app_number, "default", memory_mb, "external");
    state.submit_app("carol", submission);
}

fn build_resources(memory_mb: i64, vcores: f64, gpu_count: i64) -> Option<pb::Resources> {
    let mut resources = pb::Resources {
        memory_mb,
        vcores,
        ..Default::default()
    };
    if gpu_count > 0 {
        resources.custom.insert("yarn.io/gpu".into(), gpu_count);
    }
    Some(resources)
}

fn add_external_workload(state: &mut YarnState) {
    state.add_queue("batch", "RUNNING");
    state.add_queue("old", "STOPPED");
    state.add_labelled_node("gpu");

    let unknown_job_tag = "schedgate-0000000000001";
    state.submit_app(
        "carol",
        build_direct_submission(1, "batch", 1024, "external"),
    );
    state.submit_app(
        "carol",
        build_direct_submission(2, "batch", 512, unknown_job_tag),
    );

    let mut gpu_submission = build_direct_submission(3, "default", 256, "external");
    gpu_submission["app-node-label-expression"] = "gpu".into();
    gpu_submission["gpus"] = 1.into();
    state.submit_app("dave", gpu_submission);

    let pending_submission = json!({ "application-id": format_app_id(4), "unmanaged-AM": true });
    state.submit_app("dave", pending_submission);
}

#[tokio::test]
async fn poll_reports_external_usage_and_makes_only_get_requests() {
    let fixture = YarnFixture::builder()
        .with_queues(TWO_QUEUES)
        .with_cluster_settings("queue_names = { 'root.etl' = 'batch' }")
        .with_setup(add_external_workload)
        .start()
        .await;

    fixture.east().wait_for_complete_poll().await;

    let cluster = calls::get_cluster(&fixture.gateway, "east").await;
    let [default_partition, gpu_partition] = &cluster.partitions[..] else {
        panic!("expected 2 partitions: {cluster:?}");
    };
    assert_eq!(default_partition.capacity, build_resources(8192, 64.0, 0));
    assert_eq!(default_partition.outside_use, build_resources(1536, 2.0, 0));
    assert_eq!(gpu_partition.capacity, build_resources(8192, 64.0, 2));
    assert_eq!(gpu_partition.outside_use, build_resources(256, 1.0, 1));
    assert_eq!(
        cluster.queues,
        ["root.batch", "root.default", "root.etl", "root.users.*"]
    );
    assert_eq!(cluster.pending_applications, 1);
    assert_eq!(fixture.get_user_usage_mb("carol", "root.etl").await, 1536);

    for request in fixture.east().with_state(|state| state.requests.clone()) {
        assert!(request.starts_with("GET "), "{request}");
    }
}

#[tokio::test]
async fn poll_request_count_is_independent_of_job_count() {
    let fixture = YarnFixture::start().await;
    let east = fixture.east();
    for job_id in calls::submit_copies(&fixture.gateway, build_shell_job(), 6).await {
        fixture.wait_for_state(&job_id, JobState::Running).await;
    }

    east.with_state(|state| state.requests.clear());
    east.wait_for_requests(5, "GET info").await;

    east.with_state(|state| {
        let requests = &state.requests;
        let max_list_count = 2 * (state.count_requests("GET info") + 1);
        assert!(
            state.count_requests("GET apps") <= max_list_count,
            "{requests:?}"
        );
        assert_eq!(state.count_requests("GET apps/"), 0, "{requests:?}");
        assert!(state.count_requests("GET scheduler") <= 1, "{requests:?}");
    });
}

#[tokio::test]
async fn large_list_is_resynced_in_pages_and_new_or_finished_apps_apply_immediately() {
    const APP_COUNT: usize = 2200;
    let builder = YarnFixture::builder().with_setup(|state| {
        for app_number in 0..APP_COUNT {
            submit_external_app(state, app_number, 1);
        }
    });
    let fixture = builder.start().await;
    let east = fixture.east();
    let job = fixture.start_shell_job().await;
    let remaining_app_count = APP_COUNT as i64 - 1;

    east.with_state(|state| {
        state.exit_command(&job.external_id, 0);
        state.exit_command(&format_app_id(7), 0);
        submit_external_app(state, APP_COUNT, 100);
    });
    fixture.wait_for_state(&job.id, JobState::Succeeded).await;
    east.wait_for_complete_poll().await;
    assert_eq!(
        fixture.get_external_usage_mb("east").await,
        remaining_app_count + 100
    );

    // Only its resync page shows that an older application's usage has increased, or that it was removed.
    let removed_app_id = format_app_id(1500);
    east.with_state(|state| {
        state.apps.retain(|app| app.id != removed_app_id);
        for app in state.apps.iter_mut().filter(|app| app.is_unfinished()) {
            app.submission["resource"]["memory"] = 2.into();
        }
        state.list_sizes.clear();
    });
    east.wait_for_polls(8).await;

    assert_eq!(
        fixture.get_external_usage_mb("east").await,
        2 * remaining_app_count
    );
    let list_sizes = east.with_state(|state| state.list_sizes.clone());
    assert!(
        list_sizes.iter().all(|size| *size <= 1000),
        "{list_sizes:?}"
    );
}

/// Removes all applications but the first and the latest batch, and submits a new batch.
fn replace_app_batch(state: &mut YarnState) {
    const BATCH_SIZE: usize = 600;

    let latest_batch_start = state.apps.len().saturating_sub(BATCH_SIZE).max(1);
    state.apps.drain(1..latest_batch_start);

    let first_app_number = state.launched_apps.len();
    for app_number in first_app_number..first_app_number + BATCH_SIZE {
        submit_external_app(state, app_number, 0);
    }
}

#[tokio::test]
async fn old_application_is_resynced_when_new_ones_arrive_faster_than_resync() {
    let builder = YarnFixture::builder().with_setup(|state| {
        submit_external_app(state, 0, 1);
        state.poll_hook = Some(replace_app_batch);
    });
    let fixture = builder.start().await;
    let east = fixture.east();
    east.wait_for_polls(4).await;

    east.with_state(|state| state.apps[0].submission["resource"]["memory"] = 77.into());
    east.wait_for_polls(10).await;

    assert_eq!(fixture.get_external_usage_mb("east").await, 77);
}

#[tokio::test]
async fn configured_yarn_cluster_cannot_be_removed() {
    let fixture = YarnFixture::start().await;

    let mut command = fixture.gateway.build_cli_command();
    let output = command
        .args(["clusters", "remove", "east"])
        .output()
        .unwrap();

    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("east is in the settings"), "{stderr}");
}
