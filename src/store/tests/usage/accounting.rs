//! A scheduler and its store run random jobs and external work, through restarts that lose uncommitted changes and
//! interrupt flushes. The reports must equal a sum that the test computes as the clock advances.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};

use super::model::{
    CLUSTERS, GPU, USERS, UsageModel, build_user_query, flush_whole_log, generate_allocation,
    generate_external_key, list_all_rows,
};
use crate::{
    job::{Job, JobId, JobUpdate, Outcome, StatusChange, compute_usage},
    pb::{self, ClusterKind, JobState},
    resources::{ResourceTime, Resources},
    scheduler::{
        Accepted, ClusterReport, ExternalApplication, ExternalUsage, Scheduler, SchedulerTime,
        Submission, UsageKey,
    },
    store::{
        CommitBatch, Dimensions, HOUR_MS, Leadership, NewJob, Store, UsageFlush, UsageQuery,
        tests::fixture::TestDatabase,
    },
    test_support::build_task,
};

const START_TIME_MS: i64 = 1_800_000_000_000;
const STEP_COUNT: usize = 120;

struct Simulation {
    rng: StdRng,
    store: Store,
    leadership: Leadership,
    scheduler: Scheduler,
    flush: Option<UsageFlush>,
    time: SchedulerTime,
    /// The committed jobs.
    jobs: BTreeMap<JobId, Arc<Job>>,
    /// Each cluster's next report, which lists every application that the cluster has ever had.
    reports: BTreeMap<String, ClusterReport>,
    model: UsageModel,
    /// The expected usage of each job that has started.
    usage_by_job: BTreeMap<JobId, ResourceTime>,
}

impl Simulation {
    fn new(database: &TestDatabase, seed: u64) -> Self {
        let mut capacity = Resources::new(1 << 20, 1000);
        capacity.set_custom(GPU, 1000);
        let report = ClusterReport {
            capacity: [(String::new(), capacity)].into(),
            ..ClusterReport::default()
        };
        let mut simulation = Self {
            rng: StdRng::seed_from_u64(seed),
            store: database.open_store(),
            leadership: Leadership::default(),
            scheduler: create_scheduler(),
            flush: None,
            time: SchedulerTime {
                unix_time_ms: START_TIME_MS,
                leader_uptime: Duration::ZERO,
            },
            jobs: BTreeMap::new(),
            reports: CLUSTERS.map(|id| (id.into(), report.clone())).into(),
            model: UsageModel::default(),
            usage_by_job: BTreeMap::new(),
        };
        simulation.restart_scheduler();
        simulation.send_reports();
        simulation.commit_changes();
        simulation
    }

    fn run_step(&mut self) {
        match self.rng.random_range(0..12) {
            0 => self.submit_job(),
            1..=3 => self.update_random_job(),
            4 => self.change_external_usage(),
            5 => self.change_applications(),
            6 => self.send_reports(),
            7 => self.scheduler.write_usage_checkpoint(),
            8 => self.run_flush_slices(),
            9 => {
                // None of this is committed.
                self.update_random_job();
                self.send_reports();
                self.scheduler.write_usage_checkpoint();
                self.restart_scheduler();
            }
            _ => {
                let max_seconds = *[5, 100, 20_000].choose(&mut self.rng).unwrap();
                let seconds = self.rng.random_range(1..max_seconds);
                self.advance_clock(seconds);
            }
        }
        self.commit_changes();
    }

    fn restart_scheduler(&mut self) {
        self.scheduler = create_scheduler();
        self.leadership = self.store.load_scheduler(&mut self.scheduler).unwrap();
        self.flush = None;
        self.time.leader_uptime = Duration::ZERO;
        self.scheduler.begin_leadership();
        self.scheduler.set_time(self.time);
    }

    fn commit_changes(&mut self) {
        self.scheduler.run_cycle();
        let changes = self.scheduler.take_changes();
        let new_job = NewJob::default();
        let new_ids = changes.jobs.keys().filter(|id| !self.jobs.contains_key(id));
        let batch = CommitBatch::new(
            &changes,
            new_ids.map(|job_id| (*job_id, &new_job)).collect(),
        );
        if !changes.is_empty() {
            self.store
                .commit_batch(&mut self.leadership, &batch)
                .unwrap();
        }

        for (job_id, change) in changes.jobs {
            if change.job.state() == JobState::Running && !self.usage_by_job.contains_key(&job_id) {
                self.usage_by_job.insert(job_id, ResourceTime::default());
                self.model
                    .count_job(&UsageKey::from_job(&change.job), self.time.unix_time_ms);
            }
            self.jobs.insert(job_id, change.job);
        }
    }

    fn run_flush_slices(&mut self) {
        if self.flush.is_none() {
            self.flush = self.store.start_usage_flush().unwrap();
        }
        for _ in 0..self.rng.random_range(1..6) {
            if let Some(flush) = self.flush.take() {
                self.flush = self.store.flush_usage(&self.leadership, flush, 3).unwrap();
            }
        }
    }

    fn advance_clock(&mut self, seconds: u32) {
        let duration_ms = i64::from(seconds) * 1000;
        let times_ms = self.time.unix_time_ms..self.time.unix_time_ms + duration_ms;

        for job in self
            .jobs
            .values()
            .filter(|job| job.state() == JobState::Running)
        {
            let allocation = job.get_quota_usage();
            self.model
                .add_allocation(&UsageKey::from_job(job), &allocation, times_ms.clone());
            *self.usage_by_job.get_mut(&job.id()).unwrap() +=
                &ResourceTime::from_allocation(&allocation, duration_ms);
        }
        for (cluster, report) in &mut self.reports {
            for usage in &report.external_usage {
                let key = UsageKey::new_external(&usage.user, &usage.queue, cluster);
                self.model
                    .add_allocation(&key, &usage.used, times_ms.clone());
            }
            let applications = report.external_applications.iter_mut();
            for application in applications.filter(|application| !application.is_finished()) {
                let key = UsageKey::new_external(&application.user, &application.queue, cluster);
                if application.usage.is_zero() {
                    self.model.count_job(&key, times_ms.start);
                }
                let allocation = &application.allocation;
                self.model
                    .add_allocation(&key, allocation, times_ms.clone());
                application.usage += &ResourceTime::from_allocation(allocation, duration_ms);
            }
        }

        self.time.unix_time_ms = times_ms.end;
        self.time.leader_uptime += Duration::from_secs(seconds.into());
        self.scheduler.set_time(self.time);
    }

    /// Steps the wall clock without advancing `leader_uptime`, then runs a tick and sends the cluster reports.
    fn step_clock(&mut self, step_ms: i64) {
        self.time.unix_time_ms += step_ms;
        self.scheduler.set_time(self.time);
        self.scheduler.tick();
        self.send_reports();
        self.commit_changes();
    }

    /// Submits a job and starts it with its requested resources.
    fn start_job(&mut self) {
        self.submit_job();
        self.commit_changes();
        let mut jobs = self.jobs.values();
        let job = jobs.find(|job| job.state() == JobState::Assigned).unwrap();
        let update = JobUpdate {
            job_id: job.id(),
            assignment_id: job.assignment.as_ref().unwrap().id,
            status: StatusChange::Running,
            ..JobUpdate::default()
        };
        self.scheduler.apply_driver_update(update, None).unwrap();
        self.commit_changes();
    }

    fn submit_job(&mut self) {
        let definition = pb::JobDefinition {
            retry: Some(pb::RetryPolicy {
                max_attempts: 3,
                ..Default::default()
            }),
            ..build_task(USERS[self.rng.random_range(0..2) * 2], "memory=2g,vcores=2")
        };
        let submission = Submission {
            definition,
            ..Submission::default()
        };
        let accepted = self.scheduler.submit_job(&submission, "").unwrap();
        assert!(matches!(accepted, Accepted::New(_)));
    }

    /// Starts an assigned job. Changes the usage of a running one, or ends its attempt.
    fn update_random_job(&mut self) {
        let active_jobs: Vec<_> = self.jobs.values().filter(|job| job.uses_quota()).collect();
        let Some(job) = active_jobs.choose(&mut self.rng) else {
            return;
        };
        let status = match (job.state(), self.rng.random_range(0..5)) {
            (JobState::Running, 0) => StatusChange::Finished(Outcome::new(JobState::Succeeded, "")),
            (JobState::Running, 1 | 2) => {
                StatusChange::Finished(Outcome::new(JobState::Failed, ""))
            }
            _ => StatusChange::Running,
        };
        let update = JobUpdate {
            job_id: job.id(),
            assignment_id: job.assignment.as_ref().unwrap().id,
            status,
            used: Some(generate_allocation(&mut self.rng)),
            ..JobUpdate::default()
        };
        self.scheduler.apply_driver_update(update, None).unwrap();
    }

    fn change_external_usage(&mut self) {
        let key = generate_external_key(&mut self.rng);
        let usages = &mut self.reports.get_mut(&key.cluster).unwrap().external_usage;
        usages.retain(|_| self.rng.random());
        usages.push(ExternalUsage {
            user: key.user,
            queue: key.queue,
            used: generate_allocation(&mut self.rng),
            ..ExternalUsage::default()
        });
        self.send_reports();
    }

    /// Starts one application and finishes a random subset of the others, without sending a report.
    fn change_applications(&mut self) {
        let key = generate_external_key(&mut self.rng);
        let report = self.reports.get_mut(&key.cluster).unwrap();
        let applications = &mut report.external_applications;
        for application in applications.iter_mut() {
            if !application.is_finished() && self.rng.random() {
                application.finish_time_ms = self.time.unix_time_ms;
            }
        }
        applications.push(ExternalApplication {
            id: applications.len().to_string(),
            user: key.user,
            queue: key.queue,
            allocation: generate_allocation(&mut self.rng),
            start_time_ms: self.time.unix_time_ms,
            ..ExternalApplication::default()
        });
    }

    fn send_reports(&mut self) {
        for (cluster, report) in &self.reports {
            self.scheduler
                .report_cluster(cluster, ClusterKind::Lease, report.clone())
                .unwrap();
        }
    }

    fn flush_totals_after(&mut self, seconds: u32) {
        self.advance_clock(seconds);
        self.send_reports();
        self.scheduler.write_usage_checkpoint();
        self.commit_changes();
        flush_whole_log(&mut self.store, &self.leadership);
    }

    fn assert_totals(&mut self) {
        self.flush_totals_after(1);

        let now_ms = self.time.unix_time_ms;
        let hours = START_TIME_MS / HOUR_MS..now_ms / HOUR_MS + 1;
        self.model
            .assert_random_reports(&mut self.store, &hours, 12, &mut self.rng);
        for (job_id, job) in &self.jobs {
            let expected = self.usage_by_job.get(job_id);
            assert_eq!(compute_usage(job, now_ms).as_ref(), expected, "{job:?}");
        }
    }
}

fn create_scheduler() -> Scheduler {
    Scheduler::new(Arc::default(), StdRng::seed_from_u64(0))
}

#[test]
fn totals_equal_the_usage_over_time_through_restarts() {
    let mut retried_job_count = 0;
    for seed in 0..8 {
        println!("seed {seed}");
        let database = TestDatabase::new();
        let mut simulation = Simulation::new(&database, seed);
        for _ in 0..STEP_COUNT {
            simulation.run_step();
        }

        simulation.assert_totals();
        let jobs = simulation.jobs.values();
        retried_job_count += jobs.filter(|job| job.get_attempt_number() > 1).count();
    }
    assert!(retried_job_count > 0);
}

#[test]
fn accounting_resumes_after_a_wrong_clock_is_corrected() {
    let database = TestDatabase::new();
    let mut simulation = Simulation::new(&database, 0);
    let list_totals = |simulation: &mut Simulation, hours| {
        let query = UsageQuery {
            dimensions: Dimensions::NONE,
            ..build_user_query(hours)
        };
        let rows = list_all_rows(&mut simulation.store, query).into_iter();
        rows.map(|row| (row.external, row.job_count, row.vcore_seconds))
            .collect::<Vec<_>>()
    };

    // Each job has 2 vcores. The second job and the external usage start while the clock is wrong.
    simulation.start_job();
    simulation.step_clock(48 * HOUR_MS);
    simulation.start_job();
    let report = simulation.reports.get_mut(CLUSTERS[0]).unwrap();
    report.external_usage.push(ExternalUsage {
        used: Resources::new(1024, 1),
        ..ExternalUsage::default()
    });
    simulation.send_reports();
    simulation.flush_totals_after(1);

    simulation.step_clock(-48 * HOUR_MS);
    simulation.restart_scheduler();
    simulation.flush_totals_after(10);

    // The first job has run for 11 s, and the second job and the external usage for 10 s since the correction.
    let hour = START_TIME_MS / HOUR_MS;
    let actual = list_totals(&mut simulation, hour..hour + 1);
    assert_eq!(actual, [(false, 2, 42.0), (true, 0, 10.0)]);
    let actual = list_totals(&mut simulation, hour + 1..hour + 72);
    assert_eq!(actual[0], (false, 0, 0.0));
}
