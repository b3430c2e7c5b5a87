//! The trait that a kind of cluster implements.

use std::time::Duration;

use super::{assigned_job::AssignedJob, error::DriverResult};

/// The concurrency and delays with which the runtime calls a controller. Every backoff starts at
/// the cluster's `poll_interval`.
pub struct RuntimeLimits {
    /// Limits the concurrent calls of `reconcile_job` for jobs that are not dispatched yet.
    pub max_concurrent_dispatches: usize,
    /// Limits the time for which `DispatchBackoff::start_delay` suspends all dispatches.
    pub max_dispatch_backoff: Duration,
    /// Limits the delay after a failed poll.
    pub max_poll_backoff: Duration,
    /// A poll that takes longer than `poll_interval` is followed by an equally long delay, up to
    /// this limit, to reduce the load on the cluster.
    pub max_slow_poll_delay: Duration,
}

/// The part of a driver that is specific to one kind of cluster.
///
/// A controller runs only on the leader. Its futures are dropped, at any await, when leadership
/// ends or the state is reloaded, and the next run creates a new controller. The state that at-most-once
/// dispatch depends on must therefore be in the job's stored assignment before the request is sent.
pub trait Controller: Send + Sync + 'static {
    const LIMITS: RuntimeLimits;

    /// The state that one poll passes to the next.
    type PollState: Default + Send;

    /// Reads the cluster, stores the job updates and the cluster report, and enqueues the jobs that
    /// need `reconcile_job`. Any error but `ErrorKind::Store` marks the cluster as unreachable.
    fn poll_cluster(
        &self,
        state: &mut Self::PollState,
    ) -> impl Future<Output = DriverResult<()>> + Send;

    /// Whether to call `reconcile_job` without waiting for a poll. The runtime checks this for a
    /// job that is not dispatched, has a new stop request, or has a new command outcome.
    fn needs_reconcile(&self, assigned: AssignedJob<'_>) -> bool;

    /// Makes the requests that reconcile the cluster with the job's desired state. After an error, the
    /// job can be enqueued again once its backoff has elapsed.
    fn reconcile_job(
        &self,
        assigned: AssignedJob<'_>,
    ) -> impl Future<Output = DriverResult<()>> + Send;

    /// While this is false, changed jobs are not enqueued and failed tasks are not logged.
    fn is_reachable(&self) -> bool {
        true
    }

    /// Runs work that belongs to neither a poll nor an assignment, for the duration of the run.
    fn run_background_task(&self) -> impl Future<Output = ()> + Send {
        async {}
    }
}
