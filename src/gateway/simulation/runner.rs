//! One simulated gateway: it sends commands to the real writer, runs its cycles, and checks the results.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures_util::FutureExt;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{
    checker::Checker,
    database::{CommitFault, FaultInjectingDatabase},
    environment::{CLUSTERS, Environment, LEAVES, USERS, choose_random_element},
    fixture::{START_TIME_MS, create_simulated_gateway},
    invariants,
    preemptions::check_stored_preemptors,
    profile::{Backlog, Profile},
};
use crate::{
    error::{Error, Result},
    gateway::{Batch, CycleTime, Gateway, Writer},
    job::{JobId, JobUpdate},
    pb::{ClusterKind, ClusterState, JobState},
    queues::EnforcementMode,
    scheduler::{ConfiguredCluster, SchedulerConfig, SchedulingState},
};

pub const SECOND: Duration = Duration::from_secs(1);
/// The writer adds at most this duration to its uptime between two cycles.
const MAX_CYCLE_GAP: Duration = Duration::from_secs(2);
const MAX_CYCLES_PER_STEP: usize = 10_000;

/// Runs after the current step's cycle, and receives the fault that was injected into it.
pub type DeferredCheck = Box<dyn FnOnce(&mut Checker, Option<CommitFault>)>;

pub struct Simulation {
    pub rng: StdRng,
    pub gateway: Arc<Gateway>,
    writer: Writer,
    database: Arc<FaultInjectingDatabase>,
    pub checker: Checker,
    pub unix_time_ms: i64,
    /// The queues that this seed submits to. With fewer, there is more contention.
    pub target_queues: Vec<&'static str>,
    pub target_users: &'static [&'static str],
    pub backlog: Backlog,
    /// The clusters that have stopped sending heartbeats.
    pub unresponsive_clusters: BTreeSet<&'static str>,
    /// Every update that a driver has sent. Any of them may be delivered again.
    pub sent_updates: Vec<JobUpdate>,
    /// The jobs that this step's commands modify.
    pub modified_job_ids: BTreeSet<JobId>,
    /// These run before the step's events are read.
    environment_updates: Vec<DeferredCheck>,
    /// These run after the step's events are read.
    pub response_checks: Vec<DeferredCheck>,
}

fn generate_config(rng: &mut StdRng, profile: &Profile) -> SchedulerConfig {
    let mut queue_modes = BTreeMap::new();
    if rng.random_bool(0.1) && profile.backlog == Backlog::Shallow {
        queue_modes.insert("root.b".into(), EnforcementMode::Observe);
    }

    SchedulerConfig {
        clusters: vec![ConfiguredCluster {
            id: "yarn".into(),
            kind: ClusterKind::Yarn,
            ..Default::default()
        }],
        driver_capabilities: crate::clusters::list_capabilities(),
        queue_modes,
        backfill_window: SECOND * choose_random_element(rng, &[2, 8, 1000]),
        reservation_timeout: SECOND * 15,
        preemption_timeout: SECOND * 6,
        lost_timeout: SECOND * 25,
        lease_duration: SECOND * 8,
        claim_timeout: SECOND * 10,
        heartbeat_interval: SECOND * 3,
        budgets: profile.budgets.clone(),
        ..SchedulerConfig::default()
    }
}

fn list_reachable_clusters(state: &SchedulingState) -> Vec<&'static str> {
    let is_active = |id: &&str| {
        state
            .clusters
            .get(id)
            .is_some_and(|cluster| cluster.state() == ClusterState::Active)
    };
    CLUSTERS.into_iter().filter(is_active).collect()
}

fn list_reservations(state: &SchedulingState) -> BTreeMap<JobId, String> {
    let reservations = state.reservations.iter();
    reservations
        .map(|reservation| (reservation.job_id, reservation.cluster.clone()))
        .collect()
}

impl Simulation {
    pub fn new(seed: u64, profile: &Profile) -> Self {
        let mut rng = StdRng::seed_from_u64(seed);
        let config = Arc::new(generate_config(&mut rng, profile));
        let database = Arc::new(FaultInjectingDatabase::new());
        let checker = Checker::new(config.clone(), &*database);
        let (gateway, writer) = create_simulated_gateway(config, database.clone(), &mut rng);
        let target_queues = (0..rng.random_range(1..8))
            .map(|_| choose_random_element(&mut rng, &LEAVES))
            .collect();

        let target_users = &USERS[..rng.random_range(2..=USERS.len())];

        Self {
            rng,
            gateway,
            writer,
            database,
            checker,
            unix_time_ms: START_TIME_MS,
            target_queues,
            target_users,
            backlog: profile.backlog,
            unresponsive_clusters: BTreeSet::new(),
            sent_updates: Vec::new(),
            modified_job_ids: BTreeSet::new(),
            environment_updates: Vec::new(),
            response_checks: Vec::new(),
        }
    }

    pub fn restart_gateway(&mut self) {
        self.checker.trace.push("restart".into());
        let config = self.checker.model.config.clone();
        (self.gateway, self.writer) =
            create_simulated_gateway(config, self.database.clone(), &mut self.rng);

        self.checker.model.restart_timeouts();
        self.modified_job_ids.extend(self.checker.model.jobs.keys());
    }

    /// Runs the writer over the commands sent so far until it is idle, and checks its results.
    pub fn run_cycle(&mut self, elapsed: Duration, commit_fault: Option<CommitFault>) {
        self.checker.model.uptime += elapsed.min(MAX_CYCLE_GAP);
        self.unix_time_ms += elapsed.as_millis() as i64;
        self.checker.trace.push(format!(
            "cycle at {:?} with {commit_fault:?}",
            self.checker.model.uptime
        ));

        self.database.set_fault(commit_fault);
        let previously_reachable = list_reachable_clusters(&self.gateway.get_snapshot().state);
        let result = self.run_until_idle(elapsed);
        match &result {
            Ok(()) => {}
            Err(Error::Unavailable(_)) if commit_fault.is_some() => {}
            Err(error) => panic!("the cycle failed: {error:?}"),
        }

        let state = &self.gateway.get_snapshot().state;
        for update in self.environment_updates.drain(..) {
            update(&mut self.checker, commit_fault);
        }
        let mut always_reachable = list_reachable_clusters(state);
        always_reachable.retain(|id| result.is_ok() && previously_reachable.contains(id));
        self.checker.model.reachable_clusters = always_reachable;

        self.checker
            .read_new_events(std::mem::take(&mut self.modified_job_ids));
        for check in self.response_checks.drain(..) {
            check(&mut self.checker, commit_fault);
        }

        let model = &mut self.checker.model;
        if result.is_err() {
            model.restart_timeouts();
            return;
        }
        model.reachable_clusters = list_reachable_clusters(state);
        invariants::check_snapshot(model, state);
        check_stored_preemptors(model, state);
        model.reservations = Some(list_reservations(state));
        invariants::check_work_conservation(model);
    }

    /// Also sets the model's reservations for the step.
    fn run_until_idle(&mut self, mut elapsed: Duration) -> Result<()> {
        let reservations = list_reservations(&self.gateway.get_snapshot().state);
        let mut has_same_reservations = true;
        self.checker.model.reservations = None;

        for _ in 0..MAX_CYCLES_PER_STEP {
            self.writer.run_cycle(CycleTime {
                unix_time_ms: self.unix_time_ms,
                elapsed: std::mem::take(&mut elapsed),
            })?;
            let state = &self.gateway.get_snapshot().state;
            has_same_reservations &= list_reservations(state) == reservations;

            if !self.writer.is_busy() {
                self.checker.model.reservations = has_same_reservations.then_some(reservations);
                return Ok(());
            }
        }
        panic!("the writer is still busy after {MAX_CYCLES_PER_STEP} cycles");
    }

    /// Sends a command that changes the environment. The model applies `update_model` if the command
    /// is accepted and its commit is stored.
    pub fn change_environment(
        &mut self,
        description: String,
        command: impl FnOnce(&mut Batch) -> Result<()> + Send + 'static,
        update_model: impl FnOnce(&mut Environment) + 'static,
    ) {
        self.checker.trace.push(description);
        let was_accepted = Arc::new(AtomicBool::new(false));
        let accepted_flag = was_accepted.clone();
        let response = self.gateway.run_command(move |batch| {
            command(batch)?;
            accepted_flag.store(true, Ordering::Relaxed);
            Ok(())
        });

        self.environment_updates
            .push(Box::new(move |checker, commit_fault| {
                let is_acknowledged = response.now_or_never().unwrap().is_ok();
                let is_stored_despite_error = was_accepted.load(Ordering::Relaxed)
                    && commit_fault == Some(CommitFault::AfterCommit);
                if is_acknowledged || is_stored_despite_error {
                    update_model(&mut checker.model.environment);
                }
            }));
    }

    /// Sends a command. One response in ten is dropped, and `check_response` is then not called.
    pub fn send_command<T: Send + 'static>(
        &mut self,
        command: impl FnOnce(&mut Batch) -> Result<T> + Send + 'static,
        check_response: impl FnOnce(&mut Checker, T) + 'static,
    ) {
        let response = self.gateway.run_command(command);
        let is_delivered = self.rng.random_bool(0.9);

        self.response_checks.push(Box::new(move |checker, _| {
            match response.now_or_never().unwrap() {
                Ok((value, _)) if is_delivered => check_response(checker, value),
                Err(Error::Internal(cause)) => panic!("{cause}"),
                _ => {}
            }
        }));
    }

    /// A random job in one of `states` that no command of this step has modified yet.
    pub fn choose_job(&mut self, states: &[JobState]) -> Option<JobId> {
        let jobs = self.checker.model.jobs.iter();
        let job_ids: Vec<_> = jobs
            .filter(|(job_id, job)| {
                states.contains(&job.state) && !self.modified_job_ids.contains(job_id)
            })
            .map(|(job_id, _)| *job_id)
            .collect();
        if job_ids.is_empty() {
            return None;
        }

        let job_id = choose_random_element(&mut self.rng, &job_ids);
        self.modified_job_ids.insert(job_id);
        Some(job_id)
    }
}
