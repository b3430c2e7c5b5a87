//! Applications from Hadoop clients: the clusters that they are assigned to, their index, and the deletion of their
//! requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use proptest::{prelude::*, test_runner::RngSeed};
use rand::{SeedableRng, rngs::StdRng};

use crate::{
    error::Result,
    job::{Job, JobId, JobUpdate, LaunchKind, Outcome, StatusChange},
    pb::{self, ClusterKind, JobState, job_definition::Launch},
    resources::Resources,
    scheduler::{
        Accepted, ClusterCapabilities, ClusterReport, ConfiguredCluster, DispatchMode,
        PendingJobUpdate, Scheduler, SchedulerConfig, SchedulerTime, Submission,
    },
    test_support::build_task,
};

/// `rest` has no `rpc_addresses`.
const CLUSTER_IDS: [&str; 3] = ["simple", "secure", "rest"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Authentication {
    Simple,
    Kerberos,
}

struct ApplicationFixture {
    scheduler: Scheduler,
    jobs: BTreeMap<JobId, Arc<Job>>,
    definitions: BTreeMap<JobId, pb::JobDefinition>,
    /// The jobs whose requests the store has.
    stored_requests: BTreeSet<JobId>,
}

impl ApplicationFixture {
    /// The clusters have not reported yet.
    fn new(cluster_ids: &[&str]) -> Self {
        let clusters = cluster_ids.iter().map(|id| ConfiguredCluster {
            id: id.to_string(),
            kind: ClusterKind::Yarn,
            uses_hadoop_rpc: *id != "rest",
            is_secure: *id == "secure",
            ..ConfiguredCluster::default()
        });
        let capabilities = ClusterCapabilities {
            launch_kinds: &[LaunchKind::HadoopRpc],
            dispatch_mode: DispatchMode::Push,
            ..ClusterCapabilities::LEASE
        };
        let config = SchedulerConfig {
            clusters: clusters.collect(),
            driver_capabilities: [(ClusterKind::Yarn, capabilities)].into(),
            ..SchedulerConfig::default()
        };

        let mut scheduler = Scheduler::new(Arc::new(config), StdRng::seed_from_u64(1));
        scheduler.begin_leadership();
        scheduler.set_time(SchedulerTime {
            unix_time_ms: 1_800_000_000_000,
            ..SchedulerTime::default()
        });
        Self {
            scheduler,
            jobs: BTreeMap::new(),
            definitions: BTreeMap::new(),
            stored_requests: BTreeSet::new(),
        }
    }

    /// Each cluster has capacity for two jobs.
    fn with_reports(mut self) -> Self {
        for id in CLUSTER_IDS {
            let report = ClusterReport {
                capacity: [(String::new(), Resources::new(2048, 2))].into(),
                ..ClusterReport::default()
            };
            self.scheduler
                .report_cluster(id, ClusterKind::Yarn, report)
                .unwrap();
        }
        self
    }

    fn submit_application(&mut self, authentication: Authentication) -> Result<JobId> {
        let launch = pb::HadoopRpcLaunch {
            application_id: format!("application_1_{}", self.definitions.len()),
            kerberos_authenticated: authentication == Authentication::Kerberos,
            ..pb::HadoopRpcLaunch::default()
        };
        let submission = Submission {
            definition: pb::JobDefinition {
                launch: Some(Launch::HadoopRpc(launch)),
                ..build_task("alice", "memory=1g, vcores=1")
            },
            has_highest_priority: true,
            ..Submission::default()
        };

        let (Accepted::New(job_id) | Accepted::Existing(job_id)) =
            self.scheduler.submit_job(&submission, "")?;
        self.scheduler
            .record_application_request(job_id, "request".into());
        self.definitions.insert(job_id, submission.definition);
        Ok(job_id)
    }

    fn pin_job(&mut self, job_id: JobId, cluster_id: &str) -> Result<()> {
        let definition = pb::JobDefinition {
            cluster: cluster_id.into(),
            ..self.definitions[&job_id].clone()
        };
        let update = PendingJobUpdate {
            priority: None,
            queue_move: None,
            cluster_pin: Some(&definition),
            reason: "",
        };
        self.scheduler.update_pending_job(job_id, &update, "")
    }

    /// A step that is invalid for its job changes nothing.
    fn apply_step(&mut self, step: Step, job_index: usize) {
        let job = self.jobs.values().nth(job_index % self.jobs.len().max(1));
        match (step, job.cloned()) {
            (Step::Submit(authentication), _) => {
                self.submit_application(authentication).unwrap();
            }
            (_, None) => {}
            (Step::Cancel, Some(job)) => self.scheduler.cancel_job(job, "", ""),
            (Step::Pin(cluster_id), Some(job)) => {
                self.pin_job(job.id(), cluster_id).ok();
            }
            (Step::Report(status), Some(job)) => {
                // A driver never reports a job that has started as rejected or requeued.
                let implies_not_started = matches!(
                    status,
                    StatusChange::Rejected(_) | StatusChange::Requeued(_)
                );
                if let Some(assignment) = &job.assignment
                    && !(implies_not_started && assignment.start_time_ms != 0)
                {
                    let update = JobUpdate {
                        job_id: job.id(),
                        assignment_id: assignment.id,
                        status,
                        ..JobUpdate::default()
                    };
                    self.scheduler.apply_driver_update(update, Some(job));
                }
            }
        }
    }

    fn commit_cycle(&mut self) {
        self.scheduler.run_cycle();
        let changes = self.scheduler.take_changes();

        for (job_id, change) in changes.jobs {
            self.jobs.insert(job_id, change.job);
        }
        for (job_id, request) in changes.application_requests {
            match request {
                Some(_) => self.stored_requests.insert(job_id),
                None => self.stored_requests.remove(&job_id),
            };
        }
    }
}

#[derive(Clone, Debug)]
enum Step {
    Submit(Authentication),
    Cancel,
    Pin(&'static str),
    Report(StatusChange),
}

fn generate_step() -> impl Strategy<Value = Step> {
    let mut steps = vec![
        Step::Submit(Authentication::Simple),
        Step::Submit(Authentication::Kerberos),
        Step::Cancel,
    ];
    steps.extend(CLUSTER_IDS.map(Step::Pin));
    let statuses = [
        StatusChange::Dispatching,
        StatusChange::Submitted,
        StatusChange::Running,
        StatusChange::Rejected(String::new()),
        StatusChange::Requeued(String::new()),
        StatusChange::Finished(Outcome::new(JobState::Failed, "")),
        StatusChange::Finished(Outcome::new(JobState::Lost, "")),
    ];
    steps.extend(statuses.map(Step::Report));
    prop::sample::select(steps)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::with_cases(100) })]

    #[test]
    fn invariants_hold_after_every_commit(steps in prop::collection::vec((generate_step(), 0..100_usize), 1..80)) {
        let mut fixture = ApplicationFixture::new(&CLUSTER_IDS).with_reports();
        for (step, job_index) in steps {
            fixture.apply_step(step, job_index);
            fixture.commit_cycle();

            for job in fixture.jobs.values() {
                let may_be_sent = matches!(job.state(), JobState::Queued | JobState::Assigned | JobState::Submitted);
                prop_assert_eq!(fixture.stored_requests.contains(&job.id()), may_be_sent, "{:?}", job);

                let application_id = &job.application.as_ref().unwrap().id;
                let indexed_job = fixture.scheduler.state().applications.get(application_id);
                prop_assert_eq!(indexed_job, job.is_unfinished().then_some(job));

                prop_assert_ne!(job.cluster(), "rest");
                prop_assert!(!(job.cluster() == "secure" && job.requirements.has_unverified_user), "{:?}", job);
            }
        }
    }
}

#[test]
fn only_kerberos_application_uses_secure_cluster() {
    let mut fixture = ApplicationFixture::new(&CLUSTER_IDS).with_reports();
    let mut job_ids = Vec::new();
    for authentication in [Authentication::Simple; 3]
        .into_iter()
        .chain([Authentication::Kerberos])
    {
        job_ids.push(fixture.submit_application(authentication).unwrap());
        fixture.commit_cycle();
    }

    let clusters: Vec<_> = fixture.jobs.values().map(|job| job.cluster()).collect();
    assert_eq!(clusters, ["simple", "simple", "", "secure"]);
    let error = fixture.pin_job(job_ids[2], "secure").unwrap_err();
    assert!(error.to_string().contains("SIMPLE"), "{error}");
}

#[test]
fn application_that_no_cluster_admits_is_rejected_before_any_report() {
    for (cluster_ids, expected) in [
        (&["rest"][..], "rpc_addresses"),
        (&["rest", "secure"], "SIMPLE"),
        (&[], "no cluster"),
    ] {
        let mut fixture = ApplicationFixture::new(cluster_ids);
        let error = fixture
            .submit_application(Authentication::Simple)
            .unwrap_err();
        assert!(
            error.to_string().contains(expected),
            "{cluster_ids:?}: {error}"
        );
    }

    let mut fixture = ApplicationFixture::new(&["rest", "secure"]);
    fixture
        .submit_application(Authentication::Kerberos)
        .unwrap();
}
