//! The membership and liveness of clusters: registration, heartbeats, cordons and removal.

use std::{collections::BTreeMap, time::Duration};

use super::{
    capabilities::DispatchMode,
    cluster_report::ClusterReport,
    cluster_updates::{replace_cluster, write_cluster},
    config::{MAX_CLUSTERS, MAX_MISSED_HEARTBEATS},
    context::SchedulerContext,
    jobs::JobTable,
    records::CLUSTER_PREFIX,
    state::{Cluster, ClusterRecord},
};
use crate::{
    error::{Error, Result},
    pb::ClusterKind,
};

/// An unchanged report is still stored at this interval.
const REPORT_REFRESH_INTERVAL_MS: i64 = 60_000;
const MAX_MISSED_POLLS: u32 = 2;

#[derive(Default)]
pub struct ClusterRegistry {
    /// The leader's uptime at each cluster's last report. Without an entry, it counts as 0.
    last_heartbeats: BTreeMap<String, Duration>,
}

impl ClusterRegistry {
    /// Applies a report, which is also a heartbeat. An unknown cluster registers by its first one.
    pub fn report_cluster(
        &mut self,
        jobs: &mut JobTable,
        context: &mut SchedulerContext,
        id: &str,
        kind: ClusterKind,
        mut report: ClusterReport,
    ) -> Result<()> {
        let clusters = &context.state.clusters;
        let existing = clusters.get(id);
        if existing.is_some_and(|cluster| cluster.kind() != kind) {
            let message = format!(
                "{id} is not a lease cluster: the gateway polls it, and accepts no reports for it"
            );
            return Err(Error::precondition("NOT_A_LEASE_CLUSTER", message));
        }
        if existing.is_none() && clusters.len() >= MAX_CLUSTERS {
            let message = format!("a fleet has at most {MAX_CLUSTERS} clusters");
            return Err(Error::precondition("TOO_MANY_CLUSTERS", message));
        }

        let applications = std::mem::take(&mut report.external_applications);
        let now_ms = context.time.unix_time_ms;
        let old_record = existing.map(Cluster::record);
        let mut record = old_record
            .cloned()
            .unwrap_or_else(|| ClusterRecord::new(id, kind));
        record.set_kind(kind);
        record.apply_report(report, now_ms);

        if old_record != Some(&record)
            || (now_ms - record.report_time_ms).abs() >= REPORT_REFRESH_INTERVAL_MS
        {
            record.report_time_ms = now_ms;
            write_cluster(jobs, context, record);
        }
        let SchedulerContext {
            usage_recorder,
            state,
            change_log,
            time,
            ..
        } = context;
        usage_recorder.report_applications(id, applications, state, change_log, *time);
        self.last_heartbeats
            .insert(id.to_owned(), context.time.leader_uptime);
        Ok(())
    }

    /// Marks as unreachable each cluster whose last report is older than its timeout.
    pub fn expire_heartbeats(&self, jobs: &mut JobTable, context: &mut SchedulerContext) {
        let mut expired_records = Vec::new();

        for cluster in context.state.clusters.iter() {
            let record = cluster.record();
            if record.report.is_none() || record.unreachable_reason.is_some() {
                continue;
            }
            let timeout =
                compute_heartbeat_timeout(cluster, context.state.config.heartbeat_interval);
            let last_heartbeat = self
                .last_heartbeats
                .get(cluster.id())
                .copied()
                .unwrap_or_default();

            if context.time.leader_uptime.saturating_sub(last_heartbeat) > timeout {
                let unreachable_reason = Some(format_heartbeat_timeout(cluster, timeout));
                expired_records.push(ClusterRecord {
                    unreachable_reason,
                    ..record.clone()
                });
            }
        }

        for record in expired_records {
            write_cluster(jobs, context, record);
        }
    }

    /// A lease cluster that is configured in the settings is not removed, but its reports are deleted.
    pub fn remove_cluster(
        &mut self,
        jobs: &mut JobTable,
        context: &mut SchedulerContext,
        id: &str,
    ) -> Result<()> {
        let cluster = context.state.get_cluster(id)?;
        let is_configured = cluster.configured().is_some();
        if is_configured && has_driver(cluster) {
            let message = format!(
                "{id} is in the settings: delete it there, restart the gateway, and then remove it"
            );
            return Err(Error::precondition("CLUSTER_CONFIGURED", message));
        }
        if cluster.job_count() > 0 {
            let message = format!(
                "{id} has {} unfinished jobs: cordon it and wait for them, cancel them, or declare them lost",
                cluster.job_count()
            );
            return Err(Error::precondition("CLUSTER_HAS_JOBS", message));
        }

        self.last_heartbeats.remove(id);
        if is_configured {
            let mut record = ClusterRecord::new(id, cluster.record().kind());
            record
                .cordon_reason
                .clone_from(&cluster.record().cordon_reason);
            write_cluster(jobs, context, record);
        } else {
            let record = cluster.record().clone();
            context.usage_recorder.replace_cluster_record(
                Some(&record),
                None,
                &mut context.change_log,
                context.time,
            );
            context
                .change_log
                .delete_record(format!("{CLUSTER_PREFIX}{id}"));
            replace_cluster(jobs, &mut context.state, id, None);
        }
        Ok(())
    }
}

/// Stores why a driver could not poll cluster `id`, unless that cluster still counts as reachable.
pub fn record_poll_failure(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    id: &str,
    reason: &str,
) {
    let Some(record) = context.state.clusters.get(id).map(Cluster::record) else {
        return;
    };
    let is_reachable = record.report.is_some() && record.unreachable_reason.is_none();
    if is_reachable || record.unreachable_reason.as_deref() == Some(reason) {
        return;
    }

    let record = ClusterRecord {
        unreachable_reason: Some(reason.to_owned()),
        ..record.clone()
    };
    write_cluster(jobs, context, record);
}

/// Cordons cluster `id`; with no `reason`, uncordons it.
pub fn set_cordon(
    jobs: &mut JobTable,
    context: &mut SchedulerContext,
    id: &str,
    reason: Option<String>,
) -> Result<()> {
    let record = ClusterRecord {
        cordon_reason: reason,
        ..context.state.get_cluster(id)?.record().clone()
    };
    write_cluster(jobs, context, record);
    Ok(())
}

/// Stores each configured cluster that has never reported, so that its jobs still have a cluster if
/// it is later deleted from the settings.
pub fn persist_unreported_clusters(context: &mut SchedulerContext) {
    for record in context.state.clusters.iter().map(Cluster::record) {
        if record.report.is_none() {
            context
                .change_log
                .persist_record(format!("{CLUSTER_PREFIX}{}", record.id), record);
        }
    }
}

fn has_driver(cluster: &Cluster) -> bool {
    cluster.capabilities().dispatch_mode == DispatchMode::Push
}

fn compute_heartbeat_timeout(cluster: &Cluster, heartbeat_interval: Duration) -> Duration {
    let timeout = heartbeat_interval * MAX_MISSED_HEARTBEATS;
    match cluster.configured() {
        Some(configured) if has_driver(cluster) => timeout.max(
            configured
                .max_poll_duration
                .saturating_mul(MAX_MISSED_POLLS),
        ),
        _ => timeout,
    }
}

fn format_heartbeat_timeout(cluster: &Cluster, timeout: Duration) -> String {
    let mut message = format!("no heartbeat for {}", humantime::format_duration(timeout));

    let has_configured_capacity = cluster
        .configured()
        .is_some_and(|configured| !configured.capacity.is_empty());
    if has_configured_capacity && !has_driver(cluster) {
        message += &format!(
            "; to use it without an agent, run `schedgate clusters remove {}`",
            cluster.id()
        );
    }
    message
}
