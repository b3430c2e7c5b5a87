//! The checks of a cluster's own queues, on a cluster whose leaf `root.p.x` has a guarantee of 8 GiB,
//! an ApplicationMaster limit of 4 GiB and one of 2 GiB for each user.

use super::*;
use crate::{
    job::{Assignment, Job},
    pb::ClusterKind,
    scheduler::{
        ClusterCapabilities, ClusterReport, SchedulerConfig,
        cluster_report::{ClusterQueueLimits, PartitionLimits},
        state::{ClusterRecord, ClusterSet},
    },
};

const LEAF: &str = "root.p.x";

fn to_resources(gibibytes: i64) -> Resources {
    Resources::new(gibibytes * 1024, gibibytes)
}

fn build_report() -> ClusterReport {
    let partition_limits = PartitionLimits {
        guarantee: Resources::new(8192, 1),
        master_limit: Some(Resources::new(4096, 1)),
        user_master_limit: Some(Resources::new(2048, 1)),
    };
    let leaf = ClusterQueueLimits {
        partitions: [(String::new(), partition_limits)].into(),
        max_parallel_apps: None,
    };
    let parent = ClusterQueueLimits {
        max_parallel_apps: Some(3),
        ..ClusterQueueLimits::default()
    };
    ClusterReport {
        queue_limits: [(LEAF.to_owned(), leaf), ("root.p".to_owned(), parent)].into(),
        ..ClusterReport::default()
    }
}

fn build_cluster(report: ClusterReport) -> Cluster {
    let capabilities = ClusterCapabilities {
        has_queue_limits: true,
        ..ClusterCapabilities::LEASE
    };
    let config = SchedulerConfig {
        driver_capabilities: [(ClusterKind::Yarn, capabilities)].into(),
        ..SchedulerConfig::default()
    };
    let mut record = ClusterRecord::new("east", ClusterKind::Yarn);
    record.report = Some(report);
    Cluster::new(record, None, &config)
}

/// A job on `east` whose only container is its ApplicationMaster.
fn build_job(queue: &str, user: &str, gibibytes: i64) -> Job {
    Job {
        queue: queue.into(),
        user: user.into(),
        requirements: JobRequirements {
            total_request: to_resources(gibibytes),
            master_container: to_resources(gibibytes),
            ..JobRequirements::default()
        },
        assignment: Some(Box::new(Assignment {
            cluster: "east".into(),
            ..Assignment::default()
        })),
        ..Job::default()
    }
}

fn build_clusters(report: ClusterReport, jobs: &[(&str, &str, i64)]) -> ClusterSet {
    let mut clusters = ClusterSet::default();
    clusters.insert(build_cluster(report));
    for (queue, user, gibibytes) in jobs {
        clusters.add_job(&build_job(queue, user, *gibibytes), 1);
    }
    clusters
}

fn build_external_usage(user: &str, gibibytes: i64) -> ExternalUsage {
    ExternalUsage {
        queue: LEAF.into(),
        user: user.into(),
        used: to_resources(gibibytes),
        masters: to_resources(gibibytes),
        application_count: 1,
        ..ExternalUsage::default()
    }
}

fn find_exceeded_limit(clusters: &ClusterSet, user: &str, gibibytes: i64) -> Option<LimitKind> {
    let cluster = clusters.get("east").unwrap();
    let master = MasterRequest {
        partition: "",
        size: &to_resources(gibibytes),
    };
    iter_ancestors(LEAF)
        .find_map(|path| check_cluster_queue(cluster, path, master))
        .or_else(|| check_cluster_user(cluster, LEAF, user, master))
        .map(|check| check.kind)
}

#[test]
fn an_application_is_blocked_exactly_where_hadoop_would_not_start_it() {
    use LimitKind::{ClusterParallelJobs, ClusterQueueMasters, ClusterUserMasters};

    let in_sibling = ("root.p.y", "bob", 1);
    #[rustfmt::skip]
    let cases: [(&str, &[_], i64, Option<LimitKind>); 9] = [
        ("the queue's first is exempt", &[], 9, None),
        ("fills the user's limit", &[(LEAF, "ana", 1)], 1, None),
        ("above the user's limit", &[(LEAF, "ana", 2)], 1, Some(ClusterUserMasters)),
        ("a user's first is not exempt", &[(LEAF, "bob", 1)], 3, Some(ClusterUserMasters)),
        ("fills the queue's limit", &[(LEAF, "bob", 2)], 2, None),
        ("above the queue's limit", &[(LEAF, "bob", 3)], 2, Some(ClusterQueueMasters)),
        ("no master", &[(LEAF, "ana", 9)], 0, None),
        ("fills the parent's count", &[in_sibling; 2], 1, None),
        ("above the parent's count", &[in_sibling; 3], 0, Some(ClusterParallelJobs)),
    ];
    for (case, jobs, gibibytes, expected) in cases {
        let clusters = build_clusters(build_report(), jobs);
        let exceeded = find_exceeded_limit(&clusters, "ana", gibibytes);
        assert_eq!(exceeded, expected, "{case}");
    }
}

#[test]
fn vcores_count_only_under_the_dominant_resource_calculator() {
    for (counts_vcores, expected) in [
        (None, None),
        (Some(false), None),
        (Some(true), Some(LimitKind::ClusterQueueMasters)),
    ] {
        let report = ClusterReport {
            counts_vcores,
            ..build_report()
        };
        let clusters = build_clusters(report, &[(LEAF, "bob", 1)]);
        assert_eq!(find_exceeded_limit(&clusters, "ana", 1), expected);
    }
}

#[test]
fn the_guarantee_covers_jobs_and_external_usage_in_one_partition() {
    let mut report = build_report();
    report.external_usage = vec![build_external_usage("bob", 3)];
    let clusters = build_clusters(report, &[(LEAF, "ana", 2), ("root.p.y", "ana", 9)]);
    let cluster = clusters.get("east").unwrap();

    assert!(is_within_guarantee(cluster, LEAF, "", &to_resources(3)));
    assert!(!is_within_guarantee(cluster, LEAF, "", &to_resources(4)));
    assert!(!is_within_guarantee(cluster, LEAF, "gpu", &to_resources(1)));
}

#[test]
fn a_new_report_replaces_external_usage_and_retains_the_jobs() {
    let mut report = build_report();
    report.external_usage = vec![build_external_usage("bob", 3)];
    let mut clusters = build_clusters(report, &[(LEAF, "ana", 1)]);
    let list_users = |clusters: &ClusterSet| -> Vec<String> {
        let usage = clusters.get("east").unwrap().queue_usage();
        usage.iter_users(LEAF).map(str::to_owned).collect()
    };
    assert_eq!(list_users(&clusters), ["ana", "bob"]);

    let old = clusters.insert(build_cluster(build_report()));
    assert_eq!(list_users(&clusters), ["ana"]);
    assert_eq!(
        list_changed_queues(old.as_deref(), clusters.get("east")),
        ["root", "root.p", LEAF]
    );

    clusters.add_job(&build_job(LEAF, "ana", 1), -1);
    let usage = clusters.get("east").unwrap().queue_usage();
    assert_eq!(*usage, Default::default());
}

#[test]
fn only_a_queue_whose_limits_differ_is_listed_as_changed() {
    let old = build_cluster(build_report());
    assert!(list_changed_queues(Some(&old), Some(&old)).is_empty());
    assert_eq!(list_changed_queues(None, Some(&old)), ["root.p", LEAF]);

    let mut report = build_report();
    report.queue_limits.remove("root.p");
    let new = build_cluster(report);
    assert_eq!(list_changed_queues(Some(&old), Some(&new)), ["root.p"]);
}
