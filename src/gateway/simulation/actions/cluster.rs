//! The reports that clusters send.

use std::collections::BTreeMap;

use rand::RngExt;

use crate::gateway::simulation::{
    environment::{
        CLUSTERS, choose_random_element, generate_capacity, generate_external_usage,
        generate_queue_limits, get_cluster_kind,
    },
    runner::Simulation,
};
use crate::resources::Resources;

/// The field that differs from the cluster's previous report.
#[derive(Clone, Copy, PartialEq)]
pub enum ReportChange {
    None,
    Capacity,
    ExternalUsage,
}

pub fn send_report(simulation: &mut Simulation, id: &'static str, change: ReportChange) {
    let rng = &mut simulation.rng;
    let previous_report = simulation.checker.model.environment.clusters.get(id);
    let mut report = previous_report.cloned().unwrap_or_default();

    if change == ReportChange::Capacity || report.capacity.is_empty() {
        report.capacity = generate_capacity(rng);
        if previous_report.is_some() && rng.random_bool(0.1) {
            for capacity in report.capacity.values_mut() {
                *capacity = Resources::ZERO;
            }
        }
        let is_non_exclusive = report.capacity.contains_key("ssd") && rng.random_bool(0.3);
        report.non_exclusive_partitions = Vec::from_iter(is_non_exclusive.then(|| "ssd".into()));
        report.labels = BTreeMap::from([(
            "zone".into(),
            choose_random_element(rng, &["1", "2"]).into(),
        )]);
    }
    if change != ReportChange::None && id == "yarn" && rng.random_bool(0.7) {
        report.counts_vcores = choose_random_element(rng, &[None, Some(false), Some(true)]);
        report.queue_limits = generate_queue_limits(rng);
    }
    if change == ReportChange::ExternalUsage {
        report.external_usage = generate_external_usage(rng);
    }

    let description = if previous_report == Some(&report) {
        format!("heartbeat of {id}")
    } else {
        format!("{id} reports {report:?}")
    };
    let sent_report = report.clone();
    simulation.change_environment(
        description,
        move |batch| {
            batch
                .scheduler
                .report_cluster(id, get_cluster_kind(id), sent_report)
        },
        move |environment| {
            let replaced = environment.clusters.insert(id, report.clone());
            if replaced.is_none_or(|replaced| replaced != report) {
                environment.recompute_capacities();
            }
        },
    );
}

pub fn send_heartbeats(simulation: &mut Simulation) {
    for id in CLUSTERS {
        if !simulation.unresponsive_clusters.contains(id) {
            send_report(simulation, id, ReportChange::None);
        }
    }
}
