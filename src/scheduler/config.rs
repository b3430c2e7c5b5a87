//! The scheduler's settings. Only `queue_modes` can change during its lifetime.

use std::{collections::BTreeMap, time::Duration};

use super::{capabilities::ClusterCapabilities, cluster_report::ClusterReport};
use crate::{
    error::Result,
    job::LimitSettings,
    pb::{self, ClusterKind},
    queues::EnforcementMode,
    resources::Resources,
};

pub const MAX_CLUSTERS: usize = 1000;
pub const MAX_MISSED_HEARTBEATS: u32 = 3;

#[derive(Clone, Debug)]
pub struct SchedulerConfig {
    pub limits: LimitSettings,
    pub clusters: Vec<ConfiguredCluster>,
    /// The capabilities that the driver of each kind of cluster declares.
    pub driver_capabilities: BTreeMap<ClusterKind, ClusterCapabilities>,
    /// Each user's groups, with the primary group first.
    pub groups: BTreeMap<String, Vec<String>>,
    /// By full path. See `SchedulingState::is_observed`.
    pub queue_modes: BTreeMap<String, EnforcementMode>,
    pub max_pending_jobs: i64,
    /// How long later jobs may be assigned ahead of a blocked job before it counts as starving.
    pub backfill_window: Duration,
    /// How long a reservation may make no progress. It then expires for the same duration.
    pub reservation_timeout: Duration,
    /// How long a preemption waits for a job to stop, before it selects other victims.
    pub preemption_timeout: Duration,
    /// How long a dispatched job may have no status report before it is marked lost.
    pub lost_timeout: Duration,
    pub lease_duration: Duration,
    /// How long an assigned job waits for its submitter to acquire the lease.
    pub claim_timeout: Duration,
    /// A cluster is unreachable after it has missed three heartbeats.
    pub heartbeat_interval: Duration,
    pub budgets: WorkBudgets,
}

/// Bounds on the scheduler's work. Each is at least 1. A smaller one postpones work or makes a search
/// slower, and never leaves an admissible job pending.
#[derive(Clone, Debug)]
pub struct WorkBudgets {
    /// In one cycle of the writer, beyond one for each job that the cycle submits or finishes.
    pub assignments: usize,
    /// The subqueues that one cycle indexes again after a change to the configuration or the capacity.
    pub stale_subqueues: usize,
    /// The jobs that one cycle handles for each kind of timeout.
    pub timeouts: usize,
    /// For each limit, the earlier jobs whose starvation timer one assignment starts.
    pub bypassed_jobs: usize,
    /// The starving jobs that may reserve without being bypassed again.
    pub starving_jobs: usize,
    /// The length of the summary that each entry of the pending index has of the jobs below it.
    pub demands: usize,
    /// The candidate victims that one tick reads, after which it processes no further queue.
    pub preemption_steps: usize,
}

impl Default for WorkBudgets {
    fn default() -> Self {
        Self {
            assignments: 500,
            stale_subqueues: 5000,
            timeouts: 1000,
            bypassed_jobs: 8,
            starving_jobs: 64,
            demands: 12,
            preemption_steps: 20_000,
        }
    }
}

impl Default for SchedulerConfig {
    fn default() -> Self {
        Self {
            limits: LimitSettings::default(),
            clusters: Vec::new(),
            driver_capabilities: BTreeMap::new(),
            groups: BTreeMap::new(),
            queue_modes: BTreeMap::new(),
            max_pending_jobs: 2_000_000,
            backfill_window: Duration::from_mins(5),
            reservation_timeout: Duration::from_hours(1),
            preemption_timeout: Duration::from_mins(10),
            lost_timeout: Duration::from_hours(1),
            lease_duration: Duration::from_secs(60),
            claim_timeout: Duration::from_secs(45),
            heartbeat_interval: Duration::from_secs(10),
            budgets: WorkBudgets::default(),
        }
    }
}

impl SchedulerConfig {
    /// How long a reservation is retained after a loss of the capacity that its job needs.
    pub fn get_capacity_loss_timeout(&self) -> Duration {
        self.backfill_window
            .min(self.heartbeat_interval * MAX_MISSED_HEARTBEATS)
    }

    pub fn find_cluster(&self, id: &str) -> Option<&ConfiguredCluster> {
        self.clusters.iter().find(|cluster| cluster.id == id)
    }

    pub fn get_capabilities(&self, kind: ClusterKind) -> ClusterCapabilities {
        if kind == ClusterKind::Unspecified {
            return ClusterCapabilities::UNRESTRICTED;
        }
        let declared = self.driver_capabilities.get(&kind);
        declared.copied().unwrap_or(ClusterCapabilities::LEASE)
    }

    /// The groups of a user whose credential lists none.
    pub fn get_groups(&self, user: &str) -> &[String] {
        self.groups.get(user).map_or(&[], Vec::as_slice)
    }
}

/// The part of a cluster's settings that the scheduler reads.
#[derive(Clone, Debug, Default)]
pub struct ConfiguredCluster {
    pub id: String,
    pub kind: ClusterKind,
    pub labels: BTreeMap<String, String>,
    /// By partition. It overrides the capacity that the cluster reports.
    pub capacity: BTreeMap<String, Resources>,
    /// They are non-exclusive in addition to those that the cluster reports as such.
    pub non_exclusive_partitions: Vec<String>,
    /// The cluster kills a shell command that runs this long. `None` if it has no such limit.
    pub max_command_runtime: Option<Duration>,
    /// For a polled cluster, the poll interval plus the request timeout.
    pub max_poll_duration: Duration,
    /// The driver sends jobs by Hadoop RPC.
    pub uses_hadoop_rpc: bool,
    /// The cluster authenticates its users, and relies on the gateway to have authenticated them.
    pub is_secure: bool,
}

impl ConfiguredCluster {
    /// Applies the limits of a cluster report to the settings at `field`.
    pub fn validate(&self, field: &str) -> Result<()> {
        let partitions = self
            .capacity
            .iter()
            .map(|(name, capacity)| pb::ClusterPartition {
                partition: name.clone(),
                capacity: Some(capacity.into()),
                ..Default::default()
            });
        let cluster = pb::Cluster {
            id: self.id.clone(),
            labels: self.labels.clone(),
            partitions: partitions.collect(),
            ..Default::default()
        };

        ClusterReport::from_proto(field, &cluster)?;
        Ok(())
    }
}
