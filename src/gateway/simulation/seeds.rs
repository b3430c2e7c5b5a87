//! Runs the simulation for a range of seeds.

use std::{
    collections::BTreeMap,
    panic::{AssertUnwindSafe, catch_unwind},
    time::Duration,
};

use rand::RngExt;

use super::{
    actions::{self, cluster, job, operator, user},
    database::CommitFault,
    environment::{CLUSTERS, choose_random_element},
    profile::{Backlog, Profile},
    runner::{SECOND, Simulation},
};

const STEP_COUNT: usize = 100;
/// The initial job count of a deep backlog, and its increment in every tenth step.
const INITIAL_BACKLOG_SIZE: usize = 2000;
const BACKLOG_INCREMENT: usize = 100;
/// The jobs of the burst in every tenth step.
const BURST_SIZE: usize = 12;
const MAX_DRAIN_STEPS: usize = 1000;
const HOUR_MS: i64 = 3_600_000;
/// The number of trace lines that a failure prints.
const TRACE_TAIL_LINES: usize = 60;

fn read_integer_variable(variable: &str, default: u64) -> u64 {
    std::env::var(variable).map_or(default, |text| text.parse().unwrap())
}

#[test]
fn guarantees_hold_for_every_seed() {
    run_seeds(
        Backlog::Shallow,
        read_integer_variable("SIMULATION_SEEDS", 24),
    );
}

#[test]
fn guarantees_hold_with_thousands_of_pending_jobs() {
    run_seeds(
        Backlog::Deep,
        read_integer_variable("SIMULATION_BACKLOG_SEEDS", 4),
    );
}

#[test]
fn guarantees_hold_while_queues_preempt_each_other() {
    let seed_count = read_integer_variable("SIMULATION_BURST_SEEDS", 6);
    let victim_count = run_seeds(Backlog::Bursts, seed_count);
    assert!(
        victim_count >= seed_count,
        "only {victim_count} jobs were preempted in {seed_count} seeds"
    );
}

/// In this seed, a cycle of postponed work makes a reservation and changes no job.
#[test]
fn reservation_of_a_cycle_without_changes_is_published() {
    let seed = 35;
    run_simulation(&mut Simulation::new(
        seed,
        &Profile::new(Backlog::Bursts, seed),
    ));
}

/// Returns the number of jobs that were preempted.
fn run_seeds(backlog: Backlog, seed_count: u64) -> u64 {
    let first_seed = read_integer_variable("SIMULATION_FIRST", 0);
    let mut assignment_count = 0;
    let mut ordered_count = 0;
    let mut retry_count = 0;
    let mut victim_count = 0;
    let mut event_stream = String::new();

    for seed in first_seed..first_seed + seed_count {
        let mut simulation = Simulation::new(seed, &Profile::new(backlog, seed));
        if catch_unwind(AssertUnwindSafe(|| run_simulation(&mut simulation))).is_err() {
            let trace = &simulation.checker.trace;
            let tail = trace[trace.len().saturating_sub(TRACE_TAIL_LINES)..].join("\n");
            panic!("{tail}\nseed {seed} failed: repeat it with SIMULATION_FIRST={seed}");
        }

        assignment_count += simulation.checker.assignment_count;
        ordered_count += simulation.checker.ordered_count;
        retry_count += simulation.checker.retry_count;
        victim_count += simulation.checker.model.preemptions.victim_count;
        for event in &simulation.checker.event_stream {
            event_stream += &format!("{seed} {event}\n");
        }
    }

    println!("{assignment_count} assignments, {retry_count} retries, {victim_count} victims");
    if let Some(path) = std::env::var_os("SIMULATION_EVENTS")
        && backlog == Backlog::Shallow
    {
        std::fs::write(path, event_stream).unwrap();
    }
    assert!(
        assignment_count > seed_count * 5,
        "only {assignment_count} jobs were assigned in {seed_count} seeds"
    );
    assert!(
        retry_count >= seed_count / 4,
        "only {retry_count} jobs were retried in {seed_count} seeds"
    );
    assert!(
        ordered_count > assignment_count / 4,
        "the order of only {ordered_count} of {assignment_count} assignments was checked"
    );
    victim_count
}

fn run_simulation(simulation: &mut Simulation) {
    operator::publish_queues(simulation, operator::PublishMode::Start);
    for id in CLUSTERS {
        cluster::send_report(simulation, id, cluster::ReportChange::Capacity);
    }
    simulation.run_cycle(SECOND, None);

    for step in 0..STEP_COUNT {
        if simulation.backlog == Backlog::Deep && step.is_multiple_of(10) {
            let job_count = if step == 0 {
                INITIAL_BACKLOG_SIZE
            } else {
                BACKLOG_INCREMENT
            };
            user::submit_backlog(simulation, job_count);
            simulation.run_cycle(Duration::ZERO, None);
        }
        if simulation.backlog == Backlog::Bursts && step.is_multiple_of(10) {
            user::submit_burst(simulation, BURST_SIZE);
            job::lease_jobs(simulation);
            simulation.run_cycle(SECOND, None);
        }
        run_random_step(simulation, step);
    }

    if simulation.backlog != Backlog::Deep {
        run_until_quiescent(simulation);
    }
    simulation.restart_gateway();
    simulation.run_cycle(SECOND, None);
}

fn run_random_step(simulation: &mut Simulation, step: usize) {
    match simulation.rng.random_range(0..100) {
        0..2 => simulation.restart_gateway(),
        2..4 => simulation.unix_time_ms += simulation.rng.random_range(-30..30) * HOUR_MS,
        _ => {}
    }
    if step.is_multiple_of(3) {
        cluster::send_heartbeats(simulation);
    }
    actions::apply_random_actions(simulation);

    let rng = &mut simulation.rng;
    let mut commit_fault = None;
    if rng.random_bool(0.03) {
        commit_fault = Some(choose_random_element(
            rng,
            &[CommitFault::BeforeCommit, CommitFault::AfterCommit],
        ));
    }
    let elapsed_ms = choose_random_element(rng, &[0, 200, 1000, 1000, 1000, 3_600_000]);
    simulation.run_cycle(Duration::from_millis(elapsed_ms), commit_fault);
}

/// Guarantee 4: once submissions stop and running jobs finish, every feasible job is assigned.
fn run_until_quiescent(simulation: &mut Simulation) {
    simulation.unresponsive_clusters.clear();
    operator::clear_restrictions(simulation);

    for _ in 0..MAX_DRAIN_STEPS {
        // The clock may have been stepped backward since a retry delay began.
        let pending_jobs = simulation.checker.model.iter_pending_jobs();
        let retry_times_ms = pending_jobs.filter_map(|job| job.record.get_retry_time_ms());
        simulation.unix_time_ms = retry_times_ms.fold(simulation.unix_time_ms, i64::max);

        cluster::send_heartbeats(simulation);
        let finished_count = job::finish_active_jobs(simulation);
        simulation.run_cycle(SECOND, None);

        // With no job and no reservation on the fleet, the check of work conservation verifies the guarantee.
        let model = &simulation.checker.model;
        let mut jobs = model.jobs.values();
        if finished_count == 0
            && jobs.all(|job| job.active_cluster.is_none())
            && model.reservations.as_ref().is_some_and(BTreeMap::is_empty)
        {
            return;
        }
    }
    panic!("guarantee 4: the fleet is not idle after {MAX_DRAIN_STEPS} steps");
}
