//! `GetLoadSummary`, `CountPendingReasons`, and the lists that are ordered by usage.

use schedgate::pb::{self, WaitReason};
use tonic::Code;

use super::support::{assert_code, build_cluster_settings, build_task_in_queue};
use crate::harness::{GatewayDirectory, TestGateway, calls};

/// Of 20 GiB, `full` is guaranteed 2 and may use 3, `above` 4 and 20, and `paused` 14 and 20.
const QUEUES: [(&str, &str); 9] = [
    ("root.queues", "paused,team"),
    ("root.paused.capacity", "70"),
    ("root.team.capacity", "30"),
    ("root.team.queues", "full,above"),
    ("root.team.full.capacity", "1w"),
    ("root.team.full.maximum-capacity", "15"),
    ("root.team.above.capacity", "2w"),
    ("user-limit-factor", "10"),
    ("maximum-applications", "100000"),
];

/// Submits jobs of 1 GiB. The two jobs of `dave` and all jobs in `paused` remain pending.
async fn start_loaded_gateway() -> TestGateway {
    let directory = GatewayDirectory::new(&build_cluster_settings("east", 20));
    let gateway = directory.with_queues(&QUEUES).start().await;
    let pause = pb::PauseQueueRequest {
        path: "paused".into(),
        ..Default::default()
    };
    gateway.queue_client().pause_queue(pause).await.unwrap();

    for (user, queue, job_count) in [
        ("alice", "above", 1),
        ("bob", "above", 1),
        ("zoe", "above", 4),
        ("bob", "full", 3),
        ("dave", "full", 2),
        ("bob", "paused", 1),
        ("carol", "paused", 2),
    ] {
        for _ in 0..job_count {
            gateway.submit_job(build_task_in_queue(user, queue)).await;
        }
    }
    gateway
}

#[tokio::test]
async fn summary_ranks_leaves_and_sums_users_over_queues() {
    let gateway = start_loaded_gateway().await;
    let mut client = gateway.queue_client();
    let mut request = pb::GetLoadSummaryRequest {
        max_items: 2,
        metric: None,
    };
    let summary = client
        .get_load_summary(request.clone())
        .await
        .unwrap()
        .into_inner();

    let fullest: Vec<_> = summary
        .fullest_leaves
        .iter()
        .map(|leaf| &*leaf.queue)
        .collect();
    assert_eq!(
        fullest,
        ["root.team.full", "root.team.above"],
        "{summary:?}"
    );
    let starved: Vec<_> = summary
        .starved_leaves
        .iter()
        .map(|leaf| (&*leaf.queue, leaf.waiting_jobs, leaf.paused))
        .collect();
    assert_eq!(starved, [("root.paused", 3, true)]);
    let users: Vec<_> = summary
        .top_users
        .iter()
        .map(|load| {
            (
                &*load.user,
                load.used.as_ref().unwrap().memory_mb,
                load.running_jobs,
            )
        })
        .collect();
    assert_eq!(users, [("bob", 4096, 4), ("zoe", 4096, 4)]);
    assert_eq!(
        summary.leaf_counts,
        Some(pb::LeafCounts {
            above_guarantee: 2,
            near_maximum: 1,
            starved: 1
        })
    );

    request.metric = Some(pb::LoadMetric {
        partition: "gpu".into(),
        resource: "vcores".into(),
    });
    let summary = client
        .get_load_summary(request.clone())
        .await
        .unwrap()
        .into_inner();
    assert_eq!(
        (summary.fullest_leaves, summary.top_users),
        (vec![], vec![])
    );

    request.max_items = -1;
    assert_code(
        client.get_load_summary(request).await,
        Code::InvalidArgument,
    );
}

#[tokio::test]
async fn pending_reasons_are_exact_up_to_the_sample_size() {
    let gateway = start_loaded_gateway().await;
    let count_reasons = async || {
        let request = pb::CountPendingReasonsRequest {};
        gateway
            .queue_client()
            .count_pending_reasons(request)
            .await
            .unwrap()
            .into_inner()
    };

    let response = count_reasons().await;
    let counts: Vec<_> = response
        .counts
        .iter()
        .map(|entry| (entry.reason(), entry.count))
        .collect();
    assert_eq!(
        counts,
        [(WaitReason::Paused, 3), (WaitReason::QueueMaximum, 2)]
    );
    assert_eq!((response.waiting_jobs, response.sampled_jobs), (5, 5));
    assert_eq!(
        gateway
            .get_job(&response.counts[0].example_job_id)
            .await
            .user,
        "bob"
    );

    calls::submit_copies(&gateway, build_task_in_queue("carol", "paused"), 1000).await;
    let response = count_reasons().await;
    assert_eq!((response.waiting_jobs, response.sampled_jobs), (1005, 1000));
}

#[tokio::test]
async fn queues_are_ordered_by_usage_across_pages_with_leaf_counts() {
    let gateway = start_loaded_gateway().await;
    let mut request = pb::ListQueuesRequest {
        metric: Some(pb::LoadMetric::default()),
        order_by_usage: true,
        page_size: 2,
        ..Default::default()
    };

    let mut rows = Vec::new();
    loop {
        let page = gateway
            .queue_client()
            .list_queues(request.clone())
            .await
            .unwrap()
            .into_inner();
        for queue in page.queues {
            let counts = queue.leaf_counts.unwrap_or_default();
            rows.push(format!(
                "{} {} {}",
                queue.path, counts.near_maximum, counts.starved
            ));
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!(
        rows,
        [
            "root 1 1",
            "root.team 1 0",
            "root.team.above 0 0",
            "root.team.full 0 0",
            "root.paused 0 0"
        ]
    );
}

async fn list_users(gateway: &TestGateway, mut request: pb::ListUserLimitsRequest) -> String {
    let mut items = Vec::new();
    loop {
        let page = gateway
            .queue_client()
            .list_user_limits(request.clone())
            .await
            .unwrap()
            .into_inner();
        for limit in page.limits {
            items.push(format!(
                "{}@{}",
                limit.user,
                limit.queue.rsplit('.').next().unwrap()
            ));
        }
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return items.join(" ");
        }
    }
}

#[tokio::test]
async fn user_limits_are_filtered_and_ordered_by_usage_at_any_page_size() {
    let gateway = start_loaded_gateway().await;

    for (queue, user, order_by_usage, expected) in [
        (
            "",
            "",
            true,
            "zoe@above bob@full alice@above bob@above bob@paused carol@paused dave@full",
        ),
        ("above", "", true, "zoe@above alice@above bob@above"),
        ("above", "", false, "alice@above bob@above zoe@above"),
        ("", "bob", true, "bob@full bob@above bob@paused"),
        ("full", "dave", false, "dave@full"),
        ("", "nobody", true, ""),
    ] {
        for page_size in [1, 2, 100] {
            let request = pb::ListUserLimitsRequest {
                queue: queue.into(),
                user: user.into(),
                order_by_usage,
                page_size,
                ..Default::default()
            };
            assert_eq!(
                list_users(&gateway, request.clone()).await,
                expected,
                "{request:?}"
            );
        }
    }

    let request = pb::ListUserLimitsRequest {
        user: "bob".into(),
        page_size: 1,
        ..Default::default()
    };
    let items = list_users(&gateway, request).await;
    assert_eq!(items.split(' ').count(), 3, "{items}");
}
