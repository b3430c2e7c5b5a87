//! A cluster's nodes and pods, from one watch on each. Entry point: [`Inventory`].
//!
//! ```text
//! Watch (nodes) ──► NodeIndex ─────────────────┐
//! Watch (pods)  ──► PodIndex ──► NodeUsage ────┴──► ClusterReport
//!                            └─► JobPods ─────────► the pods of the gateway's jobs
//! ```
//!
//! An event updates running sums in constant time, and only the fields in use are deserialized.

mod cluster_inventory;
mod job_pod;
mod job_pods;
mod node_index;
mod node_object;
mod node_usage;
mod pod_index;
mod pod_object;
mod pod_usage;
mod quantity;
mod report;
mod resource_list;
mod settings;
#[cfg(test)]
mod tests;
mod watch;

pub use cluster_inventory::Inventory;
pub use job_pod::{ContainerState, JobPod};
pub use pod_object::{PodObject, PodPhase, Reason, Termination};
pub use pod_usage::compute_pod_usage;
pub use quantity::parse_quantity;
pub use resource_list::to_quantities;
pub use settings::{InventorySettings, PodPlacement};
pub use watch::{ObjectList, Watch, WatchHandler};
