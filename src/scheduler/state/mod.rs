//! The data that scheduling decisions read. Entry point: [`SchedulingState`].

mod applications;
mod cluster;
mod cluster_mask;
mod cluster_queue_usage;
mod cluster_record;
mod cluster_set;
mod filter_reason;
mod job_counts;
mod partition;
mod queue_set;
mod queue_usage;
mod reservations;
mod route_cache;
mod scheduling_state;
mod share_sum;
mod starting_jobs;
mod usage;
mod user_usage;

pub use cluster::Cluster;
pub use cluster_mask::{ClusterIndex, ClusterMask};
pub use cluster_record::ClusterRecord;
pub use cluster_set::ClusterSet;
pub use filter_reason::FilterReason;
pub use partition::{PartitionAmounts, ignore_unreported_resources};
pub use queue_set::{QueueFiles, QueueRef, QueueSet, diagnostics_to_error, load_queues};
pub use reservations::{Reservation, Reservations};
pub use route_cache::{AllowedClusters, Route};
pub use scheduling_state::SchedulingState;
pub use starting_jobs::StartingJobs;
pub use usage::UsageTracker;
pub use user_usage::{UsageDelta, UserUsage};
