//! Auto-created queues on a leader, on a follower and after a restart, and the values that depend on the fleet's
//! capacity.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use prost::Message;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    Accepted, ClusterReport, QueueUpdate, Scheduler, SchedulerTime, SchedulingState, Submission,
    idle_queues::MAX_EXPIRATIONS_PER_TICK,
    records::{AUTO_CREATED_LIST, AUTO_CREATED_PREFIX, AutoCreatedListRecord},
};
use crate::{
    error::Result,
    job::Job,
    pb::{self, ClusterKind},
    resources::Resources,
    test_support::{build_queue_files, build_task},
};

const FLEXIBLE_QUEUES: &str = "root.queues=p root.p.capacity=1w root.p.auto-queue-creation-v2.enabled=true \
    root.p.auto-queue-creation-v2.max-queues=5000 maximum-applications=10000000";

type Records = BTreeMap<String, Option<Vec<u8>>>;

fn create_scheduler() -> Scheduler {
    Scheduler::new(Arc::default(), StdRng::seed_from_u64(1))
}

fn restore_records(scheduler: &mut Scheduler, records: &Records) {
    for (name, body) in records {
        scheduler.restore_record(name, body.as_deref()).unwrap();
    }
}

fn list_queues(scheduler: &Scheduler) -> Vec<pb::Queue> {
    let queues = scheduler.state().iter_queues_from(None).unwrap();
    queues
        .map(|queue_ref| queue_ref.capacities.queue_to_proto(queue_ref.queue))
        .collect()
}

/// A leader, a follower that replays its records, and their store.
struct Replicas {
    leader: Scheduler,
    follower: Scheduler,
    stored_records: Records,
}

impl Replicas {
    fn new(properties: &str) -> Self {
        let mut replicas = Self {
            leader: create_scheduler(),
            follower: create_scheduler(),
            stored_records: Records::new(),
        };
        replicas.leader.begin_leadership();
        replicas.publish_queues(properties);
        replicas.report_capacity(100);
        replicas.commit_changes();
        replicas
    }

    fn publish_queues(&mut self, properties: &str) {
        let pairs: Vec<_> = properties
            .split(' ')
            .filter_map(|pair| pair.split_once('='))
            .collect();
        let files = build_queue_files(&pairs);
        let update =
            QueueUpdate::from_files(self.leader.state(), files, pb::QueueRevisionKind::Start)
                .unwrap();
        self.leader.publish_queues(update).unwrap();
    }

    fn report_capacity(&mut self, gibibytes: i64) {
        let report = ClusterReport {
            capacity: [(String::new(), Resources::new(gibibytes * 1024, gibibytes))].into(),
            ..ClusterReport::default()
        };
        self.leader
            .report_cluster("east", ClusterKind::Lease, report)
            .unwrap();
    }

    fn submit_job(&mut self, user: &str, queue: &str) -> Result<Arc<Job>> {
        let mut submission = Submission {
            definition: build_task(user, "memory=1024,vcores=1"),
            ..Submission::default()
        };
        submission.definition.queue = queue.into();

        let (Accepted::New(job_id) | Accepted::Existing(job_id)) =
            self.leader.submit_job(&submission, "")?;
        Ok(self.leader.find_job(job_id).unwrap())
    }

    /// Submits a job to `queue`, and cancels it.
    fn submit_and_cancel_job(&mut self, queue: &str) {
        let job = self.submit_job("ann", queue).unwrap();
        self.leader.cancel_job(job, "", "");
    }

    fn advance_clock(&mut self, seconds: u32) {
        let time = self.leader.time();
        self.leader.set_time(SchedulerTime {
            unix_time_ms: time.unix_time_ms + i64::from(seconds) * 1000,
            leader_uptime: time.leader_uptime + Duration::from_secs(seconds.into()),
        });
        self.leader.tick();
    }

    /// Returns the number of auto-created queues that the commit stored or deleted.
    fn commit_changes(&mut self) -> usize {
        let records = self.leader.take_changes().records;
        let changed_count = records
            .keys()
            .filter(|name| name.starts_with(AUTO_CREATED_PREFIX))
            .count();

        restore_records(&mut self.follower, &records);
        self.stored_records.extend(records);
        self.stored_records.retain(|_, body| body.is_some());
        changed_count
    }

    fn load_scheduler(&self) -> Scheduler {
        let mut scheduler = create_scheduler();
        restore_records(&mut scheduler, &self.stored_records);
        scheduler
    }

    fn restart_leader(&mut self) {
        self.leader = self.load_scheduler();
        self.leader.begin_leadership();
    }

    fn list_auto_created(&self) -> Vec<&str> {
        let queues = self.leader.state().queues.config().iter_auto_created();
        queues.map(|queue| &*queue.path).collect()
    }

    #[track_caller]
    fn assert_consistent(&self) {
        let expected = list_queues(&self.leader);
        assert_eq!(list_queues(&self.follower), expected);
        assert_eq!(list_queues(&self.load_scheduler()), expected);
    }
}

#[test]
fn follower_and_store_have_the_queues_of_the_leader() {
    for seed in 0..8 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let properties = format!(
            "{FLEXIBLE_QUEUES} legacy-queue-mode.enabled={}",
            seed % 2 == 0
        );
        let mut replicas = Replicas::new(&properties);

        for step in 0..150 {
            let (name, parent) = (rng.random_range(0..5), rng.random_range(0..3));
            match rng.random_range(0..20) {
                0 => replicas.publish_queues(&format!("{properties} user-limit-factor={step}")),
                1..6 => replicas.advance_clock(rng.random_range(1..200)),
                6..10 => replicas.submit_and_cancel_job(&format!("root.p.q{name}")),
                _ => replicas.submit_and_cancel_job(&format!("root.p.g{parent}.q{name}")),
            }
            if rng.random_bool(0.3) {
                replicas.commit_changes();
                replicas.assert_consistent();
                if rng.random_bool(0.1) {
                    replicas.restart_leader();
                }
            }
        }
    }
}

#[test]
fn queue_is_removed_five_minutes_after_its_last_job() {
    let mut replicas = Replicas::new(FLEXIBLE_QUEUES);
    replicas.submit_job("ann", "root.p.busy").unwrap();
    replicas.submit_and_cancel_job("root.p.team.once");
    replicas.submit_and_cancel_job("root.p.twice");
    replicas.advance_clock(1);
    replicas.submit_and_cancel_job("root.p.twice");

    replicas.advance_clock(299);
    assert_eq!(replicas.list_auto_created().len(), 4);
    replicas.advance_clock(1);
    assert_eq!(
        replicas.list_auto_created(),
        ["root.p.busy", "root.p.twice"]
    );
    replicas.advance_clock(299);
    assert_eq!(replicas.list_auto_created(), ["root.p.busy"]);
}

#[test]
fn creation_stores_one_queue_and_removal_is_batched() {
    let mut replicas = Replicas::new(FLEXIBLE_QUEUES);
    for index in 0..MAX_EXPIRATIONS_PER_TICK + 3 {
        replicas.submit_and_cancel_job(&format!("root.p.q{index}"));
        assert_eq!(replicas.commit_changes(), 1);
    }

    replicas.restart_leader();
    replicas.advance_clock(300);
    assert_eq!(replicas.commit_changes(), MAX_EXPIRATIONS_PER_TICK);
    replicas.advance_clock(1);
    assert_eq!(replicas.commit_changes(), 3);
    assert!(replicas.list_auto_created().is_empty());
}

#[test]
fn new_leader_replaces_the_list_of_an_earlier_release() {
    let mut replicas = Replicas::new(FLEXIBLE_QUEUES);
    let list = AutoCreatedListRecord {
        paths: vec!["root.p.team.b".into(), "root.p.a".into()],
    };
    let list_record = Records::from([(AUTO_CREATED_LIST.into(), Some(list.encode_to_vec()))]);
    restore_records(&mut replicas.follower, &list_record);
    replicas.stored_records.extend(list_record);

    replicas.restart_leader();
    replicas.submit_and_cancel_job("root.p.c");
    replicas.commit_changes();

    assert_eq!(
        replicas.list_auto_created(),
        ["root.p.team", "root.p.team.b", "root.p.a", "root.p.c"]
    );
    assert!(!replicas.stored_records.contains_key(AUTO_CREATED_LIST));
    replicas.assert_consistent();
}

#[test]
fn each_snapshot_has_the_share_sum_of_its_own_capacity_and_usage() {
    let assert_exact = |state: &SchedulingState| {
        let used_mb = state.usage.get_queue("root.p.q").get_used("").memory_mb;
        let total_mb = state.queues.capacities().get_total("").memory_mb;
        let actual = state.get_user_limit_inputs("root.p.q", "").consumed_ratio;
        assert_eq!(actual, used_mb as f32 / total_mb as f32);
    };
    let rng = &mut StdRng::seed_from_u64(1);
    let mut replicas = Replicas::new(FLEXIBLE_QUEUES);
    let mut snapshots = Vec::new();
    let mut job_ids = Vec::new();

    for _ in 0..300 {
        match rng.random_range(0..4) {
            0 => replicas.report_capacity(rng.random_range(500..504)),
            1 if !job_ids.is_empty() => {
                let job_id = job_ids.swap_remove(rng.random_range(0..job_ids.len()));
                let job = replicas.leader.find_job(job_id).unwrap();
                replicas.leader.cancel_job(job, "", "");
            }
            _ => {
                let user = format!("user{}", rng.random_range(0..9));
                job_ids.push(replicas.submit_job(&user, "root.p.q").unwrap().id());
            }
        }
        replicas.leader.run_cycle();

        snapshots.push(replicas.leader.state().clone());
        assert_exact(&snapshots[snapshots.len().saturating_sub(rng.random_range(1..5))]);
    }

    assert!(
        replicas
            .leader
            .state()
            .usage
            .get_queue("root")
            .active_count()
            > 10
    );
    for snapshot in &snapshots {
        assert_exact(snapshot);
    }
}

#[test]
fn maximum_applications_is_not_lowered_by_a_loss_of_capacity() {
    let mut replicas = Replicas::new(
        "legacy-queue-mode.enabled=false maximum-applications=8 user-limit-factor=-1 root.queues=fixed,rest \
         root.fixed.capacity=[memory=51200,vcores=50] root.rest.capacity=1w",
    );
    // The absolute queue now has the fleet's total capacity.
    replicas.report_capacity(10);

    for _ in 0..4 {
        replicas.submit_job("ann", "rest").unwrap();
    }
    let error = format!("{:?}", replicas.submit_job("ann", "rest").err());
    assert!(error.contains("QUEUE_TOO_MANY_APPLICATIONS"), "{error}");
}
