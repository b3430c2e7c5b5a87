//! The reasons for which a cluster is excluded from a job's candidates.

use std::fmt;

use crate::job::LaunchKind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FilterReason {
    PinnedToOtherCluster,
    UnsupportedLaunch(LaunchKind),
    /// An application that was submitted by Hadoop RPC can be sent only by Hadoop RPC.
    RpcAddressesMissing,
    /// The gateway's credentials on a secure cluster would let an unauthenticated caller act as any user.
    UnverifiedUser,
    SelectorMismatch,
    /// The cluster would kill the job's shell command before its `max_runtime`.
    CommandRuntimeTooLong,
    RejectedJob,
    PartitionMissing,
    QueueMissing,
    NamespaceMissing,
    PodTooLarge,
    Cordoned,
    Unreachable,
    NotReported,
    DispatchForbidden,
    UnlabelledNodesMissing,
    /// The queue's policy excludes the cluster, for this reason.
    ExcludedByPolicy(&'static str),
    PolicyUnroutable,
    InsufficientCapacity,
    /// A limit of the cluster's own queue would block the job there.
    ClusterQueueLimit,
    /// The cluster is eligible, but the policy gives it a share of zero.
    PolicyPrefersOther,
}

impl fmt::Display for FilterReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let text = match self {
            Self::UnsupportedLaunch(launch) => {
                let launch = launch.get_field_name();
                return write!(
                    formatter,
                    "the cluster's kind does not support the launch {launch}"
                );
            }
            Self::PinnedToOtherCluster => "the job is pinned to another cluster",
            Self::RpcAddressesMissing => {
                "the cluster has no rpc_addresses in the gateway's settings"
            }
            Self::UnverifiedUser => {
                "the cluster is secure, and the application was submitted with SIMPLE authentication instead of Kerberos"
            }
            Self::SelectorMismatch => {
                "the cluster's labels do not match the job's cluster_selector"
            }
            Self::CommandRuntimeTooLong => {
                "the cluster would kill the shell command before its max_runtime: set max_runtime below the \
                 cluster's master_expiry, set the cluster's master_binary, or use master_command"
            }
            Self::RejectedJob => "the cluster rejected the job",
            Self::PartitionMissing => "the cluster has no nodes in the job's partition",
            Self::QueueMissing => "the cluster does not have the job's queue",
            Self::NamespaceMissing => "the cluster has no namespace for the job's queue",
            Self::PodTooLarge => {
                "the job's largest pod does not fit on any single node that is ready and accepts its queue's pods"
            }
            Self::Cordoned => "the cluster is cordoned",
            Self::Unreachable => "the cluster is unreachable",
            Self::NotReported => "the cluster has not reported yet",
            Self::DispatchForbidden => {
                "the cluster currently accepts no submission from the gateway: `schedgate clusters` shows the cause"
            }
            Self::UnlabelledNodesMissing => {
                "the cluster has no unlabelled node, and YARN starts an unlabelled ApplicationMaster on no other"
            }
            Self::ExcludedByPolicy(reason) => reason,
            Self::PolicyUnroutable => "the queue's policy is not routable",
            Self::InsufficientCapacity => "the cluster has insufficient capacity for the job",
            Self::ClusterQueueLimit => {
                "the job's queue is at its ApplicationMaster limit or max-parallel-apps on the cluster"
            }
            Self::PolicyPrefersOther => "the policy prefers another cluster",
        };
        formatter.write_str(text)
    }
}
