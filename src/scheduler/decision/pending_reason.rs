//! Why a job is not assigned to a cluster now.

use super::exclusions::ClusterExclusions;
use crate::{
    job::JobId,
    scheduler::{limits::LimitCheck, state::FilterReason},
};

#[derive(Clone, Debug, PartialEq)]
pub enum PendingReason {
    /// The store lost the job's latest changes, so it may have run already.
    RestoreHold,
    /// The previous attempt failed, and the retry policy's delay ends at this Unix time.
    RetryDelay {
        attempt_number: i32,
        end_time_ms: i64,
    },
    /// A Mantis job without stages, whose resources its cluster has not supplied yet.
    ResourcesUnresolved,
    BehindEarlierJobs,
    /// An earlier job of the same user is starving, and blocks that user's later jobs.
    BehindStarvingJob {
        user: String,
        job_id: JobId,
    },
    Paused {
        queue: String,
        reason: String,
    },
    /// The effective policy, which is that of `policy_queue`, has no router.
    PolicyUnroutable {
        policy_queue: String,
        cause: String,
    },
    PolicyRejectsAll {
        queue: String,
    },
    NoClusters,
    /// The job is pinned to this id, which no cluster has.
    UnknownCluster(String),
    NoEligibleCluster(ClusterExclusions),
    /// The limit is exceeded with the current usage. `queue` is the job's.
    LimitExceeded {
        queue: String,
        check: Box<LimitCheck>,
        /// A job whose reservation counts in the check's usage.
        reserved_for: Option<JobId>,
    },
    /// The job fits `cluster`, which is not a candidate. `candidates` is the pending reason on the candidates.
    ExcludedCluster {
        cluster: String,
        exclusion: FilterReason,
        candidates: Box<Self>,
    },
    /// The limit would be exceeded even on an idle fleet. `queue` is the job's.
    Infeasible {
        queue: String,
        check: Box<LimitCheck>,
    },
}

impl PendingReason {
    /// Whether the cause is a limit, which a queue in observe mode does not enforce.
    pub fn is_limit(&self) -> bool {
        self.get_check().is_some()
    }

    /// The limit that blocks the job, if one does.
    pub fn get_check(&self) -> Option<&LimitCheck> {
        match self {
            Self::LimitExceeded { check, .. } | Self::Infeasible { check, .. } => Some(check),
            Self::ExcludedCluster { candidates, .. } => candidates.get_check(),
            _ => None,
        }
    }
}
