//! The protobuf form of a decision, in which the store retains the one that assigned each job.
//! It has no `summary`: the API adds that.

use super::{
    outcome::{ClusterChoice, Decision},
    pending_reason::PendingReason,
};
use crate::{
    pb::{self, Verdict, WaitReason},
    queues::UserLimitRule,
    resources::Resources,
    scheduler::limits::{LimitCheck, LimitKind},
};

impl From<Decision> for pb::Decision {
    fn from(decision: Decision) -> Self {
        let (verdict, reason) = match &decision.pending_reason {
            None => (Verdict::Now, WaitReason::Unspecified),
            Some(reason) => (Verdict::Later, reason.into()),
        };
        let policy = decision.policy.unwrap_or_default();

        Self {
            queue: decision.queue,
            partition: decision.partition,
            charge: Some((&decision.total_request).into()),
            verdict: verdict.into(),
            reason: reason.into(),
            limits: decision.limits.into_iter().map(Into::into).collect(),
            clusters: decision.clusters.into_iter().map(Into::into).collect(),
            policy_queue: policy.queue,
            policy_revision: policy.revision,
            ..Self::default()
        }
    }
}

impl From<ClusterChoice> for pb::ClusterChoice {
    fn from(choice: ClusterChoice) -> Self {
        Self {
            cluster: choice.cluster,
            share: choice.share.unwrap_or(0.0),
            passed_over: choice
                .share
                .err()
                .map_or_default(|reason| reason.to_string()),
        }
    }
}

impl From<LimitCheck> for pb::LimitCheck {
    fn from(check: LimitCheck) -> Self {
        let mut proto = Self {
            kind: WaitReason::from(check.kind).into(),
            binds: check.is_exceeded,
            ..Self::default()
        };

        if let Some(job_count) = check.job_count {
            proto.max_jobs = job_count.max_jobs;
            proto.jobs = job_count.active_jobs;
        } else {
            let to_proto = |amounts: &Resources| Some(amounts.into());
            proto.limit = to_proto(&check.limit);
            proto.used = to_proto(&check.used);
            proto.asked = to_proto(&check.requested);
            if check.is_exceeded {
                proto.shortfall = to_proto(&check.compute_shortfall());
            }
        }
        if let Some(rule) = check.user_limit_rule {
            proto.uses_ceiling = check.used.is_zero();
            proto.excludes_last_container = matches!(rule, UserLimitRule::BeforeLastContainer);
        }
        proto.subject = check.subject;
        proto.partition = check.partition.unwrap_or_default();
        proto.cluster = check.cluster.unwrap_or_default();
        proto
    }
}

impl From<LimitKind> for WaitReason {
    fn from(kind: LimitKind) -> Self {
        match kind {
            LimitKind::UserLimit => Self::UserLimit,
            LimitKind::QueueMaximum => Self::QueueMaximum,
            LimitKind::QueueParallelJobs => Self::QueueParallelJobs,
            LimitKind::UserParallelJobs => Self::UserParallelJobs,
            LimitKind::ClusterCapacity => Self::ClusterRoom,
            LimitKind::ClusterParallelJobs => Self::ClusterParallelJobs,
            LimitKind::ClusterQueueMasters => Self::ClusterQueueMasters,
            LimitKind::ClusterUserMasters => Self::ClusterUserMasters,
        }
    }
}

impl From<&PendingReason> for WaitReason {
    fn from(reason: &PendingReason) -> Self {
        match reason {
            PendingReason::RestoreHold => Self::Restored,
            PendingReason::RetryDelay { .. } => Self::RetryDelay,
            PendingReason::ResourcesUnresolved => Self::SizesUnknown,
            PendingReason::BehindEarlierJobs | PendingReason::BehindStarvingJob { .. } => {
                Self::BehindEarlierJob
            }
            PendingReason::Paused { .. } => Self::Paused,
            PendingReason::PolicyUnroutable { .. } | PendingReason::PolicyRejectsAll { .. } => {
                Self::Policy
            }
            PendingReason::NoClusters
            | PendingReason::UnknownCluster(_)
            | PendingReason::NoEligibleCluster(_) => Self::NoCluster,
            PendingReason::ExcludedCluster { candidates, .. } => Self::from(&**candidates),
            PendingReason::LimitExceeded { check, .. }
            | PendingReason::Infeasible { check, .. } => check.kind.into(),
        }
    }
}
