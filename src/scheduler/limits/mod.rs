//! Checks one job against every limit. Assignment, dry runs, explanations and admission all use
//! these functions, so their results are consistent. Entry point: [`find_blocking_limit`].

mod check_job;
mod check_result;
mod cluster_admission;
mod cluster_fit;
mod cluster_queue_limits;
mod queue_limits;
mod request;
mod user_limit;

pub use check_job::{
    QueueChecks, evaluate_queue_limits, find_blocking_limit, select_blocking_limit,
};
pub use check_result::{LimitCheck, LimitKind};
pub use cluster_admission::{
    check_best_cluster, check_queue_on_cluster, find_cluster_limit, is_guaranteed,
};
pub use cluster_fit::ClusterFit;
pub use cluster_queue_limits::{MasterRequest, check_cluster_user, list_changed_queues};
pub use queue_limits::{QueueMaximum, check_queue_parallel_jobs};
pub use request::{CapacityBasis, PartitionRequests, QuotaRequest, Requester};
pub use user_limit::{
    UserRequest, check_user_parallel_jobs, compute_applicable_limit, count_user_jobs,
    exceeds_user_limit, is_within_user_limit,
};
