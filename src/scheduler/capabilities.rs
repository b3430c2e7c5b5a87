//! The capabilities of each kind of cluster. The scheduler reads these declarations and never tests a
//! cluster's kind, so a new kind of cluster needs no change to the scheduler.

use crate::job::LaunchKind;

/// How an assigned job is dispatched to its cluster.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum DispatchMode {
    /// The gateway's driver sends the job, and polls the cluster for its status.
    Push,
    /// The cluster's agent leases the job, and reports its status.
    Pull,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ClusterCapabilities {
    /// The launches that the cluster accepts.
    pub launch_kinds: &'static [LaunchKind],
    pub dispatch_mode: DispatchMode,
    /// The driver tracks the applications that a submitter's command starts. They can outlive the
    /// command, so the job finishes only when the driver reports it.
    pub tracks_submitted_apps: bool,
    /// The cluster reads a user name as a Kerberos principal, so it would run a job of
    /// `name@domain` as `name`.
    pub requires_hadoop_user: bool,
    /// The cluster has queues of its own, whose guarantees and limits it reports.
    pub has_queue_limits: bool,
    /// The cluster's vcores limit its jobs if it has any, regardless of the queues' calculator.
    pub enforces_vcores: bool,
    /// The gateway may stop jobs there to restore a queue's guarantee. The cluster must report when a
    /// job has stopped, and must have no queues of its own.
    pub allows_preemption: bool,
}

impl ClusterCapabilities {
    /// A cluster that uses the scheduler's own lease protocol, and so has no driver.
    pub const LEASE: Self = Self {
        launch_kinds: &[LaunchKind::Task, LaunchKind::Submitter],
        dispatch_mode: DispatchMode::Pull,
        tracks_submitted_apps: false,
        requires_hadoop_user: false,
        has_queue_limits: false,
        enforces_vcores: true,
        allows_preemption: true,
    };

    /// A what-if cluster whose kind is unspecified.
    pub const UNRESTRICTED: Self = Self {
        launch_kinds: LaunchKind::ALL,
        enforces_vcores: false,
        ..Self::LEASE
    };

    /// A dry run without a launch is supported by every cluster.
    pub fn supports_launch(&self, launch: LaunchKind) -> bool {
        launch == LaunchKind::Unspecified || self.launch_kinds.contains(&launch)
    }
}
