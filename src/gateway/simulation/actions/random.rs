//! Chooses the actions of one step.

use rand::RngExt;

use super::{
    cluster::{self, ReportChange},
    job::{self, UpdateKind},
    operator::{self, PAUSABLE_QUEUES, PublishMode},
    user,
};
use crate::gateway::simulation::{
    environment::{CLUSTERS, choose_random_element},
    profile::Backlog,
    runner::Simulation,
};

const MAX_PENDING_JOBS: usize = 20;

/// A change to the environment is first in its batch, so that the model can determine under which
/// configuration each job was assigned.
pub fn apply_random_actions(simulation: &mut Simulation) {
    let id = choose_random_element(&mut simulation.rng, &CLUSTERS);
    match simulation.rng.random_range(0..100) {
        0..3 => operator::publish_queues(simulation, PublishMode::Start),
        3..5 => operator::publish_queues(simulation, PublishMode::Refresh),
        5 => operator::load_invalid_queues(),
        6..9 => operator::write_policy(simulation),
        9..12 => {
            let queue = choose_random_element(&mut simulation.rng, &PAUSABLE_QUEUES);
            let reason = simulation.rng.random_bool(0.3).then(String::new);
            operator::set_pause(simulation, queue, reason);
        }
        12..15 => {
            let reason = simulation.rng.random_bool(0.3).then(String::new);
            operator::set_cordon(simulation, id, reason);
        }
        15..18 => cluster::send_report(simulation, id, ReportChange::Capacity),
        18..23 => cluster::send_report(simulation, id, ReportChange::ExternalUsage),
        23..25 => {
            simulation.unresponsive_clusters.insert(id);
        }
        25..29 => simulation.unresponsive_clusters.clear(),
        29..32 => operator::remove_cluster(simulation, id),
        // Reported usage has no event, so it is the only action in its batch.
        32..36 => return job::advance_job(simulation, UpdateKind::Usage),
        _ => {}
    }

    if simulation.backlog == Backlog::Deep {
        for _ in 0..simulation.rng.random_range(0..4) {
            job::finish_job(simulation);
        }
    }
    for _ in 0..simulation.rng.random_range(0..5) {
        let pending_count = simulation.checker.model.iter_pending_jobs().count();
        match simulation.rng.random_range(0..100) {
            0..30 if pending_count < MAX_PENDING_JOBS || simulation.backlog == Backlog::Deep => {
                user::submit_job(simulation);
            }
            0..72 => job::advance_job(simulation, UpdateKind::Status),
            72..82 => job::lease_jobs(simulation),
            82..88 => job::replay_stale_update(simulation),
            88..93 => user::cancel_job(simulation),
            93..98 => user::update_pending_job(simulation),
            _ => user::declare_lost(simulation),
        }
    }
}
