//! Listing, auto-creating and pausing queues, and user limits under what-if overrides.

use schedgate::pb::{self, JobState};

use super::support::{
    TWO_QUEUES, build_cluster_settings, build_task_in_queue, collect_queue_paths, get_job_state,
    get_memory_mb, get_queue, list_queue_pages, start_with_two_queues, submit_task,
};
use crate::harness::{GatewayDirectory, build_queue_xml};

#[tokio::test]
async fn list_queues_filters_by_parent_and_path_substring() {
    let mut properties = TWO_QUEUES.to_vec();
    properties.extend([
        ("root.etl.queues", "Daily,hourly.v2"),
        ("root.etl.Daily.capacity", "50"),
        ("root.etl.hourly.v2.capacity", "50"),
    ]);
    let directory = GatewayDirectory::new("").with_queues(&properties);
    let gateway = directory.start().await;

    for (parent, path_contains, expected_paths) in [
        ("root", "", &["root.default", "root.etl"][..]),
        ("etl", "", &["root.etl.Daily", "root.etl.hourly.v2"]),
        ("", "dAI", &["root.etl.Daily"]),
        ("root", "etl", &["root.etl"]),
        ("root.default", "", &[]),
    ] {
        let request = pb::ListQueuesRequest {
            parent: parent.into(),
            path_contains: path_contains.into(),
            page_size: 1,
            ..Default::default()
        };
        let pages = list_queue_pages(&gateway, request).await;

        for page in &pages {
            assert_eq!(page.queue_count, 5);
        }
        assert_eq!(collect_queue_paths(pages), expected_paths);
    }
}

#[tokio::test]
async fn first_job_auto_creates_queue_of_configured_primary_group() {
    let properties = [
        ("root.queues", "teams"),
        ("root.teams.capacity", "1w"),
        ("root.teams.auto-queue-creation-v2.enabled", "true"),
        ("queue-mappings", "u:%user:root.teams.%primary_group"),
    ];
    let cluster_settings = build_cluster_settings("east", 1);
    let settings = format!("groups = {{ alice = ['ml', 'staff'] }}\n{cluster_settings}");
    let directory = GatewayDirectory::new(&settings).with_queues(&properties);
    let mut gateway = directory.start().await;

    let job = submit_task(&gateway, "alice").await;
    assert_eq!(job.queue, "root.teams.ml");
    assert_eq!(job.state(), JobState::Assigned);

    gateway.restart().await;
    let queue = get_queue(&gateway, "ml").await;
    assert!(queue.created);
    assert_eq!(queue.running_jobs, 1);
}

#[tokio::test]
async fn pause_applies_to_descendants_and_persists_across_restart() {
    let mut gateway = start_with_two_queues().await;
    let request = pb::PauseQueueRequest {
        path: "root".into(),
        reason: "incident".into(),
    };
    gateway.queue_client().pause_queue(request).await.unwrap();

    gateway.restart().await;
    let job = gateway
        .submit_job(build_task_in_queue("alice", "etl"))
        .await;
    assert_eq!(job.state(), JobState::Queued);
    assert!(
        job.message.contains("queue root is paused (incident)"),
        "{job:?}"
    );
    assert!(get_queue(&gateway, "etl").await.paused);

    let request = pb::ResumeQueueRequest {
        path: "root".into(),
    };
    gateway.queue_client().resume_queue(request).await.unwrap();
    assert_eq!(get_job_state(&gateway, &job.id).await, JobState::Assigned);
}

/// Builds `memory_gib` of memory, and one vcore for each GiB.
fn build_resources(memory_gib: i64) -> Option<pb::Resources> {
    Some(pb::Resources {
        memory_mb: memory_gib * 1024,
        vcores: memory_gib as f64,
        ..Default::default()
    })
}

/// Replaces the fleet with one cluster of 64 GiB.
fn build_cluster_overrides() -> pb::Assumptions {
    let partition = pb::ClusterPartition {
        capacity: build_resources(64),
        ..Default::default()
    };
    let cluster = pb::Cluster {
        id: "big".into(),
        partitions: vec![partition],
        ..Default::default()
    };
    pb::Assumptions {
        clusters: vec![cluster],
        ..Default::default()
    }
}

/// Like [`build_cluster_overrides`], with two active users who use 2 GiB each and may each have half of `etl`.
fn build_full_overrides() -> pb::Assumptions {
    let mut properties = TWO_QUEUES.to_vec();
    properties.push(("root.etl.minimum-user-limit-percent", "50"));
    let file = pb::ConfigFile {
        name: "new.xml".into(),
        content: build_queue_xml(&properties).into(),
    };
    let usage = ["alice", "bob"].map(|user| pb::AssumedUsage {
        queue: "etl".into(),
        user: user.into(),
        used: build_resources(2),
        active: true,
        ..Default::default()
    });

    pb::Assumptions {
        files: vec![file],
        usage: usage.into(),
        ..build_cluster_overrides()
    }
}

#[tokio::test]
async fn what_if_overrides_replace_files_clusters_and_usage_without_side_effects() {
    let gateway = start_with_two_queues().await;
    gateway
        .submit_job(build_task_in_queue("alice", "etl"))
        .await;
    let idle_overrides = pb::Assumptions {
        idle: true,
        ..Default::default()
    };

    for (overrides, expected_limit_gib, expected_usage_gib) in [
        (build_cluster_overrides(), 32, 1),
        (build_full_overrides(), 16, 2),
        (idle_overrides, 1, 0),
        (pb::Assumptions::default(), 1, 1),
    ] {
        let request = pb::GetUserLimitRequest {
            queue: "etl".into(),
            user: "alice".into(),
            assume: Some(overrides),
            ..Default::default()
        };
        let response = gateway.queue_client().get_user_limit(request).await;
        let user_limit = response.unwrap().into_inner();

        assert_eq!(get_memory_mb(&user_limit.limit), expected_limit_gib * 1024);
        assert_eq!(get_memory_mb(&user_limit.used), expected_usage_gib * 1024);
    }
}
