//! The YARN driver on each Hadoop release, and with each scheduler.

use schedgate::pb::{self, JobState};

use super::fixture::{YarnFixture, build_direct_submission, build_shell_job, format_app_id};
use crate::{
    fakes::resource_manager::{InjectedFault, Release, Scheduler, YarnState},
    harness::{calls, wait_until},
};

const NESTED_QUEUES: &[(&str, &str)] = &[
    ("root.queues", "default,users"),
    ("root.default.capacity", "50"),
    ("root.users.capacity", "50"),
    ("root.users.queues", "bob"),
    ("root.users.bob.capacity", "100"),
];

async fn start_fixture(release: Release, scheduler: Scheduler) -> YarnFixture {
    let builder = YarnFixture::builder().with_queues(NESTED_QUEUES);
    builder.with_flavor(release, scheduler).start().await
}

async fn wait_for_cluster(
    fixture: &YarnFixture,
    predicate: impl Fn(&pb::Cluster) -> bool,
) -> pb::Cluster {
    let poll = async || Some(calls::get_cluster(&fixture.gateway, "east").await).filter(&predicate);
    wait_until("the expected cluster report", poll).await
}

fn get_memory_mb(resources: Option<&pb::Resources>) -> i64 {
    resources.map_or(0, |resources| resources.memory_mb)
}

fn sum_capacity_mb(cluster: &pb::Cluster) -> i64 {
    let partitions = cluster.partitions.iter();
    partitions
        .map(|partition| get_memory_mb(partition.capacity.as_ref()))
        .sum()
}

fn list_flavors() -> Vec<(Release, Scheduler)> {
    let mut flavors = Release::ALL
        .map(|release| (release, Scheduler::Capacity))
        .to_vec();
    flavors.extend([
        (Release::V2_10, Scheduler::Fair),
        (Release::V3_4, Scheduler::Fair),
        (Release::V3_4, Scheduler::Fifo),
    ]);
    flavors
}

#[tokio::test]
async fn jobs_run_and_are_cancelled_on_every_release_and_scheduler() {
    for (release, scheduler) in list_flavors() {
        let fixture = start_fixture(release, scheduler).await;

        let cancelled_job = fixture.start_shell_job().await;
        let succeeding_job = fixture.start_shell_job().await;
        fixture.gateway.cancel_job(&cancelled_job.id).await;
        fixture
            .wait_for_state(&cancelled_job.id, JobState::Cancelled)
            .await;
        fixture.east().with_state(YarnState::exit_all_commands);

        fixture
            .wait_for_state(&succeeding_job.id, JobState::Succeeded)
            .await;
        let cluster = calls::get_cluster(&fixture.gateway, "east").await;
        assert_eq!(sum_capacity_mb(&cluster), 8192, "{release:?} {scheduler:?}");
    }
}

#[tokio::test]
async fn lease_has_a_queue_name_that_the_cluster_accepts() {
    for (release, scheduler, expected_queue) in [
        (Release::V3_1, Scheduler::Capacity, "default"),
        (Release::V3_1, Scheduler::Fair, "root.default"),
        (Release::V3_3, Scheduler::Capacity, "root.default"),
    ] {
        let fixture = start_fixture(release, scheduler).await;
        let (job_id, lease) = fixture
            .lease_submitter_job(pb::SubmitterLaunch::default())
            .await;

        let submission = build_direct_submission(1, &lease.cluster_queue, 512, &lease.tag);
        fixture
            .east()
            .with_state(|state| state.submit_app("alice", submission));

        assert_eq!(lease.cluster_queue, expected_queue);
        let job = fixture
            .wait_for_job(&job_id, |job| job.external_id == format_app_id(1))
            .await;
        assert!(!job.message.contains("was placed"), "{job:?}");
    }
}

#[tokio::test]
async fn external_usage_of_a_new_queue_is_resolved_from_its_short_name() {
    for release in Release::ALL {
        let fixture = start_fixture(release, Scheduler::Capacity).await;

        fixture.east().with_state(|state| {
            state.user_queues.push("bob");
            state.submit_app("bob", build_direct_submission(1, "bob", 512, "external"));
        });
        fixture.east().wait_for_polls(4).await;

        let usage_mb = fixture.get_user_usage_mb("bob", "root.users.bob").await;
        assert_eq!(usage_mb, 512, "{release:?}");
    }
}

#[tokio::test]
async fn each_partition_has_its_capacity_exclusivity_and_usage() {
    for release in Release::ALL {
        let fixture = start_fixture(release, Scheduler::Capacity).await;

        fixture.east().with_state(|state| {
            state.node_labels = vec!["CORE", "empty", "gpu"];
            state.non_exclusive_labels = vec!["CORE"];
            state.nodes = vec!["CORE", "CORE", "gpu"];

            let mut submission = build_direct_submission(1, "default", 512, "external");
            submission["node-label"] = "CORE".into();
            state.submit_app("bob", submission);
        });

        let cluster =
            wait_for_cluster(&fixture, |cluster| sum_capacity_mb(cluster) == 3 * 8192).await;
        let partitions: Vec<_> = cluster
            .partitions
            .iter()
            .map(|partition| {
                let capacity_mb = get_memory_mb(partition.capacity.as_ref());
                let usage_mb = get_memory_mb(partition.outside_use.as_ref());
                (
                    partition.partition.as_str(),
                    capacity_mb,
                    usage_mb,
                    partition.non_exclusive,
                )
            })
            .collect();
        let expected = [
            ("", 0, 0, false),
            ("CORE", 16384, 512, true),
            ("empty", 0, 0, false),
            ("gpu", 8192, 0, false),
        ];
        assert_eq!(partitions, expected, "{release:?}");
    }
}

#[tokio::test]
async fn fair_scheduler_has_one_partition_regardless_of_node_labels() {
    let builder = YarnFixture::builder().with_flavor(Release::V3_4, Scheduler::Fair);
    let builder = builder.with_setup(|state| state.add_labelled_node("gpu"));

    let fixture = builder.start().await;

    let cluster = calls::get_cluster(&fixture.gateway, "east").await;
    assert_eq!(cluster.partitions.len(), 1);
    assert_eq!(sum_capacity_mb(&cluster), 16384);
}

#[tokio::test]
async fn cluster_without_nodes_has_a_message_until_one_registers() {
    for release in [Release::V2_10, Release::V3_4] {
        let builder = YarnFixture::builder().with_flavor(release, Scheduler::Capacity);
        let fixture = builder
            .with_setup(|state| state.nodes.clear())
            .start()
            .await;

        let cluster = calls::get_cluster(&fixture.gateway, "east").await;
        assert!(cluster.message.contains("no active nodes"), "{cluster:?}");

        fixture.east().with_state(|state| state.nodes.push(""));
        let cluster = wait_for_cluster(&fixture, |cluster| sum_capacity_mb(cluster) == 8192).await;
        assert_eq!(cluster.message, "");
    }
}

#[tokio::test]
async fn scheduler_is_detected_as_soon_as_the_cluster_recovers() {
    let mut fixture = start_fixture(Release::V2_10, Scheduler::Fair).await;
    fixture
        .restart_gateway(|state| state.forbidden_user = Some("schedgate"))
        .await;
    fixture
        .gateway
        .wait_for_log("cannot poll the cluster")
        .await;

    fixture
        .east()
        .with_state(|state| state.forbidden_user = None);
    fixture.east().wait_for_complete_poll().await;

    let (_, lease) = fixture
        .lease_submitter_job(pb::SubmitterLaunch::default())
        .await;
    assert_eq!(lease.cluster_queue, "root.default");
}

#[tokio::test]
async fn node_list_is_not_read_in_every_poll() {
    let fixture = start_fixture(Release::V3_3, Scheduler::Capacity).await;

    fixture.east().wait_for_polls(5).await;

    let request_count = fixture
        .east()
        .with_state(|state| state.count_requests("GET nodes"));
    assert!(request_count < 5, "{request_count}");
}

#[tokio::test]
async fn fencing_creates_no_queue_in_the_fair_scheduler() {
    for release in [Release::V2_10, Release::V3_3] {
        let fixture = start_fixture(release, Scheduler::Fair).await;
        fixture.inject_faults(&[InjectedFault::Delayed; 5]);

        let job_id = fixture.submit_job(build_shell_job()).await;
        fixture.wait_for_state(&job_id, JobState::Failed).await;

        fixture.east().with_state(|state| {
            state.deliver_delayed_submissions();
            assert_eq!(state.apps.len(), 2, "the sentinel and the job's id");
            for app in &state.apps {
                assert!(!state.has_requested_queue(&app.submission), "{app:?}");
                assert_eq!(app.user, "alice");
            }
        });
    }
}

#[tokio::test]
async fn job_without_a_priority_has_the_default_priority_of_its_queue() {
    let builder = YarnFixture::builder().with_setup(|state| state.default_priority = 5);
    let fixture = builder.start().await;

    for (priority, expected) in [(0, 5), (2, 2), (-1, -1)] {
        let job_id = fixture
            .submit_job(pb::JobDefinition {
                priority,
                ..build_shell_job()
            })
            .await;
        let job = fixture.wait_for_state(&job_id, JobState::Running).await;

        let app = fixture
            .east()
            .with_state(|state| state.find_app(&job.external_id).cloned());
        assert_eq!(app.unwrap().submission["priority"], expected);
    }
}

#[tokio::test]
async fn unlabelled_master_waits_for_an_unlabelled_node() {
    let builder = YarnFixture::builder().with_setup(|state| {
        state.node_labels = vec!["SPOT"];
        state.non_exclusive_labels = vec!["SPOT"];
        state.nodes = vec!["SPOT"];
    });
    let fixture = builder.start().await;

    let job_id = fixture.submit_job(build_shell_job()).await;
    assert_eq!(fixture.get_job_state(&job_id).await, JobState::Queued);

    fixture.east().with_state(|state| state.nodes.push(""));
    fixture.wait_for_state(&job_id, JobState::Running).await;
}
