//! The result of checking one job against one limit.

use crate::{queues::UserLimitRule, resources::Resources};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LimitKind {
    UserLimit,
    QueueMaximum,
    /// `max-parallel-apps` of a queue.
    QueueParallelJobs,
    /// `max-parallel-apps` of a user.
    UserParallelJobs,
    ClusterCapacity,
    /// `max-parallel-apps` of a cluster's own queue.
    ClusterParallelJobs,
    /// The ApplicationMaster share of a cluster's own queue.
    ClusterQueueMasters,
    /// One user's part of that share. The subject is the queue if no user could start the job.
    ClusterUserMasters,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct JobCountLimit {
    pub max_jobs: i64,
    pub active_jobs: i64,
}

/// A limit on resources is exceeded unless `used` plus `requested` is within `limit`.
///
/// `Subject` is `&str` during a scheduling cycle, which then allocates nothing for a check.
#[derive(Clone, Debug, PartialEq)]
pub struct LimitCheck<Subject = String> {
    pub kind: LimitKind,
    /// The name of the user, queue or cluster that has the limit.
    pub subject: Subject,
    /// Set if the limit is that of a queue or user on this one cluster.
    pub cluster: Option<Subject>,
    /// Set if the limit is on the resources of one partition.
    pub partition: Option<Subject>,
    pub is_exceeded: bool,
    pub limit: Resources,
    pub used: Resources,
    pub requested: Resources,
    /// Set for a limit on the number of jobs, whose three amounts are zero.
    pub job_count: Option<JobCountLimit>,
    /// Set for a user limit: the part of the job that `requested` is.
    pub user_limit_rule: Option<UserLimitRule>,
    /// The limit is a queue maximum that covers the whole partition. The check of cluster capacity
    /// is then more informative.
    pub is_partition_total: bool,
    /// The resource calculator compares vcores and custom resources, and not only memory.
    pub counts_vcores: bool,
}

impl<Subject> LimitCheck<Subject> {
    pub(super) fn from_job_count(
        kind: LimitKind,
        subject: Subject,
        job_count: JobCountLimit,
    ) -> Self {
        Self {
            kind,
            subject,
            cluster: None,
            partition: None,
            is_exceeded: job_count.active_jobs >= job_count.max_jobs,
            limit: Resources::ZERO,
            used: Resources::ZERO,
            requested: Resources::ZERO,
            job_count: Some(job_count),
            user_limit_rule: None,
            is_partition_total: false,
            counts_vcores: false,
        }
    }

    /// The amounts that must be freed for the check to pass, in the resources that it counts.
    pub fn compute_shortfall(&self) -> Resources {
        if !self.is_exceeded {
            return Resources::ZERO;
        }
        let mut shortfall = (&self.used + &self.requested).excess_over(&self.limit);
        if self.kind == LimitKind::ClusterCapacity {
            // A cluster that is overcommitted in one resource still admits a job that requests none.
            shortfall = shortfall.zip_with(&self.requested, |amount, requested| {
                amount * i64::from(requested > 0)
            });
        }
        self.retain_counted(shortfall)
    }

    /// Returns `amounts` without the resources that this check ignores.
    pub fn retain_counted(&self, mut amounts: Resources) -> Resources {
        if self.limit.disk_mb <= 0 {
            amounts.disk_mb = 0;
        }
        if self.limit.network_mbps <= 0 {
            amounts.network_mbps = 0;
        }
        if !self.counts_vcores {
            amounts.millicores = 0;
            if self.kind != LimitKind::ClusterCapacity {
                amounts.custom.clear();
            }
        }
        amounts
    }

    pub fn into_owned(self) -> LimitCheck
    where
        Subject: Into<String>,
    {
        LimitCheck {
            kind: self.kind,
            subject: self.subject.into(),
            cluster: self.cluster.map(Into::into),
            partition: self.partition.map(Into::into),
            is_exceeded: self.is_exceeded,
            limit: self.limit,
            used: self.used,
            requested: self.requested,
            job_count: self.job_count,
            user_limit_rule: self.user_limit_rule,
            is_partition_total: self.is_partition_total,
            counts_vcores: self.counts_vcores,
        }
    }
}
