//! Decides when each job is assigned, and to which cluster. Entry point: [`Scheduler`].
//!
//! It does no I/O, reads no clock and has no randomness of its own: the same commands, times and
//! seed produce the same [`Changes`]. Its caller applies commands, calls [`Scheduler::run_cycle`],
//! commits the changes, and only then publishes the new [`SchedulingState`].
//!
//! | To find | Read |
//! |---|---|
//! | The data that decisions read | `state` |
//! | Where a limit is checked | `limits` |
//! | Which clusters a job may use | `routing` |
//! | The handling of a submission | `submit`, `admission` |
//! | Which pending job is next | `pending`, `cycle` |
//! | Which jobs are stopped for a guarantee | `preemption` |
//! | Where a job changes state | `jobs::lifecycle`, which runs `job::apply_transition` |
//! | How usage is accounted over time | `accounting` |
//! | The capabilities of a kind of cluster | `capabilities` |

mod accounting;
mod admission;
mod application_limits;
mod auto_created_queues;
#[cfg(test)]
mod auto_created_tests;
mod capabilities;
mod change_log;
mod changes;
mod cluster_registry;
mod cluster_report;
mod cluster_updates;
mod commands;
mod config;
mod context;
mod cycle;
mod decision;
pub mod explain;
mod idle_queues;
mod jobs;
mod limits;
mod load;
mod max_pod_sizes;
mod pending;
mod pending_updates;
pub mod policy_preview;
mod preemption;
mod queue_history;
mod reconfigure;
mod records;
mod restore;
pub mod routing;
mod state;
mod submit;
#[cfg(test)]
mod tests;
mod time;
mod validation;
pub mod what_if;

pub use accounting::{
    CHECKPOINT_INTERVAL, ExternalApplication, ExternalObservation, UsageEntry, UsageKey,
};
pub use admission::{Admission, DryRun};
pub use capabilities::{ClusterCapabilities, DispatchMode};
pub use changes::{Changes, JobChange, RequestIdAlias};
pub use cluster_report::{
    ClusterQueueLimits, ClusterReport, EMR_MASTER_PARTITION, ExternalUsage, PartitionLimits,
    parse_amounts,
};
pub use commands::Scheduler;
#[cfg(test)]
pub use config::WorkBudgets;
pub use config::{ConfiguredCluster, MAX_CLUSTERS, SchedulerConfig};
pub use decision::{Decision, Explanation, PendingReason};
pub use jobs::leases::{LeaseReport, LeaseRequest, LeaseTarget};
pub use load::{LoadMetric, select_first};
pub use max_pod_sizes::MaxPodSizes;
pub use pending_updates::{PendingJobUpdate, QueueMove};
pub use queue_history::{
    FileSet, QueueDraft, QueueEdit, QueueHistory, QueueRevision, QueueUpdate, RevisionMetadata,
    format_load_error,
};
pub use reconfigure::QueueUpdateResult;
pub use records::Counters;
pub use state::{Cluster, QueueRef, SchedulingState, diagnostics_to_error, load_queues};
pub use submit::{Accepted, Submission};
pub use time::SchedulerTime;
pub use validation::compute_max_container_size;
