//! The English text of pending reasons. It is here, and not in an adapter, because job histories
//! and errors quote it too. No code branches on it.

use std::fmt::{self, Display, Formatter};

use super::{
    amounts::{format_fractions, format_selected},
    exclusions::ClusterExclusions,
    pending_reason::PendingReason,
};
use crate::{
    job::JobId,
    pb,
    queues::UserLimitRule,
    resources::Resources,
    scheduler::limits::{LimitCheck, LimitKind},
};

/// A clause that can follow "because".
impl Display for PendingReason {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        match self {
            Self::RestoreHold => formatter.write_str("it may have run before a restore or a database failover; confirm that it has not, or cancel it"),
            Self::RetryDelay { attempt_number, end_time_ms } => {
                let end_time = pb::to_timestamp(*end_time_ms).unwrap_or_default();
                write!(formatter, "the retry delay before attempt {attempt_number} ends at {end_time}")
            }
            Self::ResourcesUnresolved => {
                formatter.write_str("its resources have not been read from its Mantis job cluster yet")
            }
            Self::BehindEarlierJobs => formatter.write_str("earlier jobs are assigned first"),
            Self::BehindStarvingJob { user, job_id } => {
                write!(formatter, "{user}'s earlier job {job_id} is starving, and is assigned first")
            }
            Self::Paused { queue, reason } if reason.is_empty() => {
                write!(formatter, "queue {queue} is paused; resume that queue")
            }
            Self::Paused { queue, reason } => {
                write!(formatter, "queue {queue} is paused ({reason}); resume that queue")
            }
            Self::PolicyUnroutable { policy_queue, cause } => write!(
                formatter,
                "the policy of {policy_queue:?} is not routable ({cause}); set a routable policy"
            ),
            Self::PolicyRejectsAll { queue } => write!(formatter, "the policy of {queue} rejects every job"),
            Self::NoClusters => formatter.write_str("no cluster has registered yet"),
            Self::NoEligibleCluster(exclusions) => write!(formatter, "no cluster is eligible ({exclusions})"),
            Self::UnknownCluster(id) => write!(formatter, "it is pinned to {id:?}, and no cluster has that id"),
            Self::ExcludedCluster { cluster, exclusion, candidates } => {
                write!(formatter, "it fits {cluster}, but {exclusion}; among the other clusters, {candidates}")
            }
            Self::LimitExceeded { queue, check, reserved_for } => {
                write_exceeded(formatter, queue, check, *reserved_for)
            }
            Self::Infeasible { queue, check } => {
                write!(formatter, "{}; it becomes schedulable if that limit grows", format_infeasible(queue, check))
            }
        }
    }
}

impl Display for ClusterExclusions {
    fn fmt(&self, formatter: &mut Formatter) -> fmt::Result {
        for (index, (cluster, reason)) in self.listed.iter().enumerate() {
            let separator = if index == 0 { "" } else { "; " };
            write!(formatter, "{separator}{cluster}: {reason}")?;
        }
        if self.unlisted_count > 0 {
            write!(formatter, "; and {} more", self.unlisted_count)?;
        }
        Ok(())
    }
}

fn format_amounts(check: &LimitCheck, amounts: &Resources) -> String {
    check
        .retain_counted(amounts.clone())
        .format_human_readable(" + ")
}

/// Qualifies the request in the check of a user limit.
fn describe_counted_part(check: &LimitCheck) -> &'static str {
    match check.user_limit_rule.unwrap_or_default() {
        UserLimitRule::BeforeLastContainer => "before its last container",
        UserLimitRule::WholeJob => "in total (strict-user-limit)",
    }
}

fn format_subject(check: &LimitCheck) -> String {
    let mut subject = check.subject.clone();
    if let Some(cluster) = &check.cluster {
        subject += &format!(" on {cluster}");
    }
    if let Some(partition) = check.partition.as_ref().filter(|name| !name.is_empty()) {
        subject += &format!(" (label {partition})");
    }
    subject
}

/// States how a job in `queue` exceeds a limit now, and the condition under which it becomes
/// schedulable.
fn write_exceeded(
    formatter: &mut Formatter,
    queue: &str,
    check: &LimitCheck,
    reserved_for: Option<JobId>,
) -> fmt::Result {
    let subject = format_subject(check);
    if let Some(job_count) = check.job_count {
        let excess_count = job_count.active_jobs - job_count.max_jobs + 1;
        return write!(
            formatter,
            "max-parallel-apps of {subject} is {}, and its number of active jobs is {}; it becomes schedulable when that falls by {excess_count}",
            job_count.max_jobs, job_count.active_jobs
        );
    }

    let limit = format_amounts(check, &check.limit);
    let used = format_amounts(check, &check.used);
    let requested = format_amounts(check, &check.requested);
    let shortfall = format_amounts(check, &check.compute_shortfall());

    match check.kind {
        LimitKind::UserLimit => {
            write!(formatter, "{subject} uses {used} in {queue}")?;
            if !check.requested.is_zero() {
                write!(
                    formatter,
                    ", the job requests {requested} {},",
                    describe_counted_part(check)
                )?;
            }
            write!(
                formatter,
                " and the user limit is {limit}; it becomes schedulable when {subject} frees {shortfall} or the limit grows"
            )
        }
        LimitKind::ClusterUserMasters if check.used.is_zero() => write!(
            formatter,
            "the job's ApplicationMaster needs {requested}, and {subject} allows each user {limit} of \
             ApplicationMasters (maximum-am-resource-percent); it becomes schedulable when no other \
             ApplicationMaster runs there"
        ),
        LimitKind::ClusterQueueMasters | LimitKind::ClusterUserMasters => write!(
            formatter,
            "the ApplicationMasters of {subject} use {used} of the {limit} that maximum-am-resource-percent allows, \
             and the job's needs {requested}; it becomes schedulable when enough of them finish"
        ),
        LimitKind::ClusterCapacity
        | LimitKind::QueueMaximum
        | LimitKind::QueueParallelJobs
        | LimitKind::UserParallelJobs
        | LimitKind::ClusterParallelJobs => write_shortage(formatter, check, reserved_for),
    }
}

/// Names only the resources that have a shortfall, in a cluster or under a queue's maximum.
fn write_shortage(
    formatter: &mut Formatter,
    check: &LimitCheck,
    reserved_for: Option<JobId>,
) -> fmt::Result {
    let subject = format_subject(check);
    let shortfall = check.compute_shortfall();
    let requested = format_selected(&check.requested, &shortfall);
    // A reservation may exceed the unused capacity.
    let used = match reserved_for {
        Some(_) => check.used.componentwise_min(&check.limit),
        None => check.used.clone(),
    };
    let used = format_fractions(&used, &check.limit, &shortfall);

    if check.kind == LimitKind::ClusterCapacity {
        write!(
            formatter,
            "it fits no cluster now: the closest, {subject}, has {used} in use"
        )?;
    } else {
        write!(
            formatter,
            "it exceeds the maximum of {subject}, which has {used} in use"
        )?;
    }
    if let Some(job_id) = reserved_for {
        write!(formatter, " or reserved for job {job_id}")?;
    }
    write!(
        formatter,
        ", and the job requests {requested}; it becomes schedulable with {} more available there",
        format_selected(&shortfall, &shortfall)
    )
}

/// States how a job in `queue` exceeds a limit even on an idle fleet.
pub fn format_infeasible(queue: &str, check: &LimitCheck) -> String {
    let subject = format_subject(check);
    if let Some(job_count) = check.job_count {
        return format!("max-parallel-apps of {subject} is {}", job_count.max_jobs);
    }

    // The user limit compares dominant shares, so the shortfall is not that of a single resource.
    let (limit, requested) = if check.kind == LimitKind::UserLimit {
        (
            format_amounts(check, &check.limit),
            format_amounts(check, &check.requested),
        )
    } else {
        let shortfall = check.compute_shortfall();
        (
            format_selected(&check.limit, &shortfall),
            format_selected(&check.requested, &shortfall),
        )
    };

    match check.kind {
        LimitKind::UserLimit => format!(
            "the job requests {requested} {}, and the maximum user limit of {subject} in {queue} is {limit}",
            describe_counted_part(check)
        ),
        LimitKind::ClusterCapacity => format!(
            "the job requests {requested} on one cluster, and the closest, {subject}, has {limit} in total"
        ),
        LimitKind::QueueMaximum
        | LimitKind::QueueParallelJobs
        | LimitKind::UserParallelJobs
        | LimitKind::ClusterParallelJobs
        | LimitKind::ClusterQueueMasters
        | LimitKind::ClusterUserMasters => {
            format!("the job requests {requested}, and the maximum of {subject} is {limit}")
        }
    }
}
