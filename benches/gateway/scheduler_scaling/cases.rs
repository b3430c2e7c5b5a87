//! The backlog scenarios. In each, the numbers of jobs, users and queues are proportional to `scale`.

use std::time::Duration;

use rand::{RngExt, SeedableRng, seq::IndexedRandom};
use rand_pcg::Pcg64;
use schedgate::pb;

use super::backlog::{Backlog, build_resources, build_stage};
use crate::load::LoadConfig;

const GIBIBYTE_MB: u64 = 1024;
const CLUSTER: &str = "c0";
/// The number of jobs that one measurement finishes. The backlog must be larger.
const FINISH_COUNT: u32 = 100;
const POLL_INTERVAL: Duration = Duration::from_millis(200);

#[derive(Clone, Copy)]
pub enum Case {
    UsersAtLimit,
    ClusterSubsets,
    DistinctSizes,
    NewCapacity,
    NewCapacityAndFinish,
    Cordon,
    Explain,
    Preemption,
}

impl Case {
    pub const ALL: [Self; 8] = [
        Self::UsersAtLimit,
        Self::ClusterSubsets,
        Self::DistinctSizes,
        Self::NewCapacity,
        Self::NewCapacityAndFinish,
        Self::Cordon,
        Self::Explain,
        Self::Preemption,
    ];

    /// The numbers in each name are those of a `scale` of 100.
    pub fn get_name(self) -> &'static str {
        match self {
            Self::UsersAtLimit => "An assignment from a backlog of 400 users at their limits",
            Self::ClusterSubsets => "A finish, with 100 queues that each have 5 of 20 clusters",
            Self::DistinctSizes => {
                "A finish, with 5,000 jobs of distinct sizes, half waiting for a GPU"
            }
            Self::NewCapacity => "A heartbeat with a new capacity, with 5,000 jobs in 500 queues",
            Self::NewCapacityAndFinish => "That heartbeat and then a finish",
            Self::Cordon => "A cordon and an uncordon, with that backlog",
            Self::Explain => "ExplainJob, with 3,000 users",
            Self::Preemption => "A preemption, with 5,000 jobs in 10 queues",
        }
    }

    pub async fn measure_cpu_us(self, config: LoadConfig, scale: u64) -> f64 {
        match self {
            Self::UsersAtLimit => measure_users_at_limit(4 * scale).await,
            Self::ClusterSubsets => measure_cluster_subsets(scale).await,
            Self::DistinctSizes => measure_distinct_sizes(scale).await,
            Self::NewCapacity => {
                let backlog = start_full_fleet(scale).await;
                let send_heartbeat =
                    async |sequence_number| report_new_capacity(&backlog, sequence_number).await;
                backlog.measure_cpu_us(config, send_heartbeat).await
            }
            Self::NewCapacityAndFinish => {
                let backlog = start_full_fleet(scale).await;
                measure_finishes(&backlog, async |index| {
                    report_new_capacity(&backlog, index).await;
                    backlog.finish_job(CLUSTER).await;
                })
                .await
            }
            Self::Cordon => measure_cordon(config, scale).await,
            Self::Explain => measure_explain(config, 30 * scale).await,
            Self::Preemption => measure_preemption(scale).await,
        }
    }
}

fn build_small_stage(_: u64) -> pb::Stage {
    build_stage(1, build_resources(GIBIBYTE_MB, 1, 0))
}

fn list_unlimited_user_properties() -> [(&'static str, String); 1] {
    [("user-limit-factor", "-1".into())]
}

/// Returns the mean CPU time of `finish_job`, which takes an index.
async fn measure_finishes(backlog: &Backlog, finish_job: impl AsyncFn(u64)) -> f64 {
    finish_job(0).await;
    let initial_cpu_time = backlog.server().read_cpu_time();
    for index in 1..=FINISH_COUNT {
        finish_job(index.into()).await;
    }

    let cpu_time = backlog.server().read_cpu_time() - initial_cpu_time;
    (cpu_time / FINISH_COUNT).as_secs_f64() * 1e6
}

/// Each user has about five jobs of two to four containers, and an equal share of the cluster.
async fn measure_users_at_limit(user_count: u64) -> f64 {
    let user_percent = (100.0 / user_count as f64).to_string();
    let properties = [("root.p0.q0.minimum-user-limit-percent", user_percent)];
    let backlog = Backlog::start_gateway(1, user_count, &properties).await;
    let capacity = build_resources(6 * GIBIBYTE_MB * user_count, 6 * user_count, 0);
    backlog.report_capacity(CLUSTER, capacity).await;

    backlog.pause_queue("root").await;
    let build_job_stage = |index| build_stage(2 + index % 3, build_resources(GIBIBYTE_MB, 1, 0));
    backlog
        .submit_jobs(0..5 * user_count, build_job_stage)
        .await;

    let initial_cpu_time = backlog.server().read_cpu_time();
    backlog.resume_queue("root").await;
    let mut assigned_count = 0;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let active_count = backlog.count_active_jobs("root").await;
        if std::mem::replace(&mut assigned_count, active_count) == active_count {
            break;
        }
    }

    assert!(assigned_count > 0, "no job was assigned");
    let cpu_time = backlog.server().read_cpu_time() - initial_cpu_time;
    cpu_time.as_secs_f64() * 1e6 / assigned_count as f64
}

/// The clusters have no free vcores, but have free memory.
async fn measure_cluster_subsets(leaf_count: u64) -> f64 {
    let backlog = Backlog::start_gateway(leaf_count, 50, &list_unlimited_user_properties()).await;
    let clusters: Vec<_> = (0..20).map(|index| format!("c{index}")).collect();
    for id in &clusters {
        let capacity = build_resources(500 * GIBIBYTE_MB, 10, 0);
        backlog.report_capacity(id, capacity).await;
    }

    let mut rng = Pcg64::seed_from_u64(1);
    let build_policy = |queue| pb::Policy {
        queue,
        weights: Some(pb::PolicyWeights {
            router: clusters
                .sample(&mut rng, 5)
                .map(|id| (id.clone(), 1.0))
                .collect(),
            ..Default::default()
        }),
        ..Default::default()
    };
    let request = pb::SetPoliciesRequest {
        policies: backlog
            .list_leaves()
            .into_iter()
            .map(build_policy)
            .collect(),
        ..Default::default()
    };
    let client = backlog.get_client();
    client.send_rpc("PolicyService/SetPolicies", &request).await;
    backlog
        .submit_jobs(0..1000 + 20 * leaf_count, build_small_stage)
        .await;

    // The first leaf's first cluster has assigned jobs at every `scale`.
    let mut cluster_ids = request.policies[0]
        .weights
        .iter()
        .flat_map(|weights| weights.router.keys());
    let cluster = cluster_ids.next().unwrap();
    measure_finishes(&backlog, async |_| backlog.finish_job(cluster).await).await
}

async fn measure_distinct_sizes(scale: u64) -> f64 {
    let backlog = Backlog::start_gateway(10, 10 * scale, &list_unlimited_user_properties()).await;
    // The GPU jobs are admitted under the peak capacity, and then never fit.
    for gpu_count in [3, 0] {
        let capacity = build_resources(100 * GIBIBYTE_MB, 100, gpu_count);
        backlog.report_capacity(CLUSTER, capacity).await;
    }

    let build_job_stage = |index| {
        let mut rng = Pcg64::seed_from_u64(index);
        let size = build_resources(
            rng.random_range(256..8192),
            rng.random_range(1..=8),
            index % 2,
        );
        build_stage(rng.random_range(1..=3), size)
    };
    backlog.submit_jobs(0..50 * scale, build_job_stage).await;
    measure_finishes(&backlog, async |_| backlog.finish_job(CLUSTER).await).await
}

/// A full cluster, a second one that is too small for any job, and a backlog in every leaf.
async fn start_full_fleet(scale: u64) -> Backlog {
    let backlog =
        Backlog::start_gateway(5 * scale, 10 * scale, &list_unlimited_user_properties()).await;
    let capacity = build_resources(100 * GIBIBYTE_MB, 100, 0);
    backlog.report_capacity(CLUSTER, capacity).await;
    report_new_capacity(&backlog, 0).await;
    backlog.submit_jobs(0..50 * scale, build_small_stage).await;
    backlog
}

async fn report_new_capacity(backlog: &Backlog, sequence_number: u64) {
    let capacity = build_resources(1 + sequence_number % 1000, 1, 0);
    backlog.report_capacity("spare", capacity).await;
}

async fn measure_cordon(config: LoadConfig, scale: u64) -> f64 {
    let backlog = start_full_fleet(scale).await;
    let cordon_and_uncordon = async |_| {
        let request = pb::CordonClusterRequest {
            id: "spare".into(),
            reason: String::new(),
        };
        let client = backlog.get_client();
        client
            .send_rpc("ClusterService/CordonCluster", &request)
            .await;
        let request = pb::UncordonClusterRequest { id: request.id };
        client
            .send_rpc("ClusterService/UncordonCluster", &request)
            .await;
    };
    backlog.measure_cpu_us(config, cordon_and_uncordon).await
}

async fn measure_explain(config: LoadConfig, user_count: u64) -> f64 {
    let backlog = Backlog::start_gateway(1, user_count, &[]).await;
    let capacity = build_resources(GIBIBYTE_MB, 1, 0);
    backlog.report_capacity(CLUSTER, capacity).await;
    let job_ids = backlog
        .submit_jobs(0..2 * user_count, build_small_stage)
        .await;

    let request = pb::ExplainJobRequest {
        id: job_ids[5].clone(),
    };
    let client = backlog.get_client();
    let explain_job = async |_| {
        client.send_rpc("JobService/ExplainJob", &request).await;
    };
    backlog.measure_cpu_us(config, explain_job).await
}

/// The first leaf has borrowed the whole cluster, and the other nine reclaim their guarantees. Its jobs are not
/// leased, so the time includes each victim's requeue and each preemptor's assignment.
async fn measure_preemption(scale: u64) -> f64 {
    const ACTIVE_COUNT: i64 = 100;
    let [unlimited_users] = list_unlimited_user_properties();
    let properties = [
        unlimited_users,
        ("schedgate.root.preemptible", "true".into()),
    ];
    let backlog = Backlog::start_gateway(10, 10 * scale, &properties).await;
    let capacity = build_resources(100 * GIBIBYTE_MB, 100, 0);
    backlog.report_capacity(CLUSTER, capacity).await;

    let mut leaves = backlog.list_leaves();
    let borrower = leaves.remove(0);
    for leaf in &leaves {
        backlog.pause_queue(leaf).await;
    }
    let job_count = (50 * scale).max(2000);
    backlog.submit_jobs(0..job_count, build_small_stage).await;
    let mut borrower_count = backlog.count_active_jobs(&borrower).await;
    assert_eq!(borrower_count, ACTIVE_COUNT);

    let initial_cpu_time = backlog.server().read_cpu_time();
    for leaf in &leaves {
        backlog.resume_queue(leaf).await;
    }
    // After rounding, each leaf's guarantee may be one job less than a tenth of the cluster.
    while borrower_count > ACTIVE_COUNT / 5 {
        tokio::time::sleep(POLL_INTERVAL).await;
        borrower_count = backlog.count_active_jobs(&borrower).await;
    }

    let cpu_time = backlog.server().read_cpu_time() - initial_cpu_time;
    cpu_time.as_secs_f64() * 1e6 / (ACTIVE_COUNT - borrower_count) as f64
}
