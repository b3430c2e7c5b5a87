//! A job's limit checks and cluster choices, as evaluated at one moment.

use std::sync::Arc;

use super::{holders::Holders, pending_reason::PendingReason};
use crate::{
    job::Job,
    resources::Resources,
    scheduler::{limits::LimitCheck, state::FilterReason},
};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Decision {
    pub queue: String,
    pub partition: String,
    pub total_request: Resources,
    /// `None` if no policy applies to the queue, so that routing is uniform.
    pub policy: Option<PolicyRevision>,
    pub limits: Vec<LimitCheck>,
    pub clusters: Vec<ClusterChoice>,
    /// `None` if the job can be assigned now.
    pub pending_reason: Option<PendingReason>,
    /// The job's `preferred_cluster`, if no cluster has that id.
    pub unknown_preferred_cluster: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct PolicyRevision {
    /// The name under which the policy is stored.
    pub queue: String,
    pub revision: i64,
}

#[derive(Clone, Debug, PartialEq)]
pub struct ClusterChoice {
    pub cluster: String,
    /// The probability that the cluster is chosen, or the reason for which it cannot be.
    pub share: Result<f64, FilterReason>,
}

/// Why a pending job is pending.
#[derive(Clone, Debug, PartialEq)]
pub struct Explanation {
    /// Its `pending_reason` is always set.
    pub decision: Decision,
    /// From 1, among the pending jobs of the queue. Set only on the leader.
    pub queue_position: Option<usize>,
    pub reserved_cluster: Option<String>,
    /// Set only on the leader, if a cluster's capacity or a queue's maximum blocks the job.
    pub holders: Option<Holders>,
    /// The jobs that are stopping for it, or else those that it would preempt. Set only on the leader.
    pub victims: Vec<Arc<Job>>,
}
