//! The operations, and the policy of each. An operation does not compile without a policy.
//!
//! A policy has the rules that depend only on the operation. A comment in the table names each
//! further check that the operation makes on its request.

use self::RequiredRole::{Administrator, Agent, Anyone, User};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Operation {
    ValidateJob,
    SubmitJob,
    SubmitJobs,
    CreateApplicationId,
    GetJob,
    WaitJob,
    GetJobOutput,
    CountJobs,
    ListJobs,
    WatchJobs,
    ExplainJob,
    ReportObservations,
    CancelJob,
    CancelJobs,
    UpdateJob,
    GetApplication,
    ListApplications,
    UpdateApplication,
    GetQueue,
    ListQueues,
    GetUserLimit,
    ListUserLimits,
    ListUsage,
    GetLoadSummary,
    CountPendingReasons,
    ReloadQueues,
    UpdateQueues,
    ListQueueRevisions,
    RollbackQueues,
    ExportQueues,
    PauseQueue,
    ResumeQueue,
    GetPolicy,
    ListPolicies,
    ListPolicyRevisions,
    WatchPolicies,
    PreviewPolicy,
    SetPolicy,
    SetPolicies,
    DeletePolicy,
    RollbackPolicy,
    GeneratePolicies,
    GetCluster,
    ListClusters,
    CordonCluster,
    UncordonCluster,
    RemoveCluster,
    ReportCluster,
    LeaseJobs,
    ReportJobs,
    GetCaller,
    CheckHealth,
    ListHealth,
    WatchHealth,
    ReflectV1,
    ReflectV1Alpha,
    GetHealthPage,
    GetMetrics,
}

impl Operation {
    /// The name in audit records, metrics and traces.
    pub const fn name(self) -> &'static str {
        self.policy().name
    }

    pub const fn policy(self) -> OperationPolicy {
        match self {
            // Only a service may name another user.
            Self::ValidateJob => read("JobService/ValidateJob"),
            Self::SubmitJob => unaudited_write("JobService/SubmitJob", User),
            Self::SubmitJobs => unaudited_write("JobService/SubmitJobs", User),
            Self::CreateApplicationId => read("hadoop/getNewApplication").on_leader(),
            // Private text is redacted depending on the caller.
            Self::GetJob => read("JobService/GetJob"),
            Self::WaitJob => read("JobService/WaitJob").long_lived(),
            Self::GetJobOutput => read("JobService/GetJobOutput"),
            Self::CountJobs => read("JobService/CountJobs"),
            Self::ListJobs => read("JobService/ListJobs"),
            Self::WatchJobs => read("JobService/WatchJobs").long_lived(),
            Self::ExplainJob => read("JobService/ExplainJob").on_leader(),
            Self::ReportObservations => read("JobService/ReportObservations"),
            // The job's owner, a service, or an administrator of the job's queue.
            Self::CancelJob => audited_write("JobService/CancelJob", User),
            Self::CancelJobs => audited_write("JobService/CancelJobs", User),
            Self::UpdateJob => audited_write("JobService/UpdateJob", User),

            // A cluster applies its own ACLs. A job's private text and changes follow the rules above.
            Self::GetApplication => read("Yarn/GetApplication").polled(),
            Self::ListApplications => read("Yarn/ListApplications"),
            Self::UpdateApplication => audited_write("Yarn/UpdateApplication", User),

            Self::GetQueue => read("QueueService/GetQueue"),
            Self::ListQueues => read("QueueService/ListQueues"),
            Self::GetUserLimit => read("QueueService/GetUserLimit"),
            Self::ListUserLimits => read("QueueService/ListUserLimits"),
            Self::ListUsage => read("QueueService/ListUsage").on_leader(),
            Self::GetLoadSummary => read("QueueService/GetLoadSummary"),
            Self::CountPendingReasons => read("QueueService/CountPendingReasons").on_leader(),
            Self::ReloadQueues => audited_write("QueueService/ReloadQueues", Administrator),
            Self::UpdateQueues => audited_write("QueueService/UpdateQueues", Administrator),
            Self::ListQueueRevisions => administrator_read("QueueService/ListQueueRevisions"),
            Self::RollbackQueues => audited_write("QueueService/RollbackQueues", Administrator),
            Self::ExportQueues => administrator_read("QueueService/ExportQueues"),
            // An administrator of the queue.
            Self::PauseQueue => audited_write("QueueService/PauseQueue", User),
            Self::ResumeQueue => audited_write("QueueService/ResumeQueue", User),

            Self::GetPolicy => read("PolicyService/GetPolicy"),
            Self::ListPolicies => read("PolicyService/ListPolicies"),
            Self::ListPolicyRevisions => read("PolicyService/ListPolicyRevisions"),
            Self::WatchPolicies => read("PolicyService/WatchPolicies").long_lived(),
            Self::PreviewPolicy => read("PolicyService/PreviewPolicy"),
            Self::SetPolicy => audited_write("PolicyService/SetPolicy", Administrator),
            Self::SetPolicies => audited_write("PolicyService/SetPolicies", Administrator),
            Self::DeletePolicy => audited_write("PolicyService/DeletePolicy", Administrator),
            Self::RollbackPolicy => audited_write("PolicyService/RollbackPolicy", Administrator),
            Self::GeneratePolicies => {
                audited_write("PolicyService/GeneratePolicies", Administrator)
            }

            Self::GetCluster => read("ClusterService/GetCluster"),
            Self::ListClusters => read("ClusterService/ListClusters"),
            Self::CordonCluster => audited_write("ClusterService/CordonCluster", Administrator),
            Self::UncordonCluster => audited_write("ClusterService/UncordonCluster", Administrator),
            Self::RemoveCluster => audited_write("ClusterService/RemoveCluster", Administrator),
            // An agent of that cluster; for a `submitter` job, its owner or a service.
            Self::ReportCluster => unaudited_write("ClusterService/ReportCluster", Agent),
            Self::LeaseJobs => unaudited_write("LeaseService/LeaseJobs", User).long_lived(),
            Self::ReportJobs => unaudited_write("LeaseService/ReportJobs", User),

            Self::GetCaller => read("CallerService/GetCaller"),

            Self::CheckHealth => public_read("grpc.health.v1.Health/Check"),
            Self::ListHealth => public_read("grpc.health.v1.Health/List"),
            Self::WatchHealth => public_read("grpc.health.v1.Health/Watch").long_lived(),
            Self::ReflectV1 => {
                read("grpc.reflection.v1.ServerReflection/ServerReflectionInfo").long_lived()
            }
            Self::ReflectV1Alpha => {
                read("grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo").long_lived()
            }
            Self::GetHealthPage => public_read("healthz"),
            Self::GetMetrics => read("metrics"),
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RequiredRole {
    /// Needs no credential.
    Anyone,
    User,
    /// An agent of at least one cluster.
    Agent,
    Administrator,
}

#[derive(Clone, Copy, Debug)]
pub struct OperationPolicy {
    name: &'static str,
    pub required_role: RequiredRole,
    /// Whether every call is audited. Denials always are.
    pub is_audited: bool,
    pub needs_leader: bool,
    /// While there is no leader, any replica serves an operation that is not a write.
    pub is_write: bool,
    /// Whether a call counts against `limits.streams` instead of `limits.calls`.
    pub is_long_lived: bool,
    /// Whether clients poll this operation. Such calls have a separate rate limit.
    pub is_polled: bool,
}

impl OperationPolicy {
    const fn on_leader(self) -> Self {
        Self {
            needs_leader: true,
            ..self
        }
    }

    const fn polled(self) -> Self {
        Self {
            is_polled: true,
            ..self
        }
    }

    const fn long_lived(self) -> Self {
        Self {
            is_long_lived: true,
            ..self
        }
    }
}

const fn read(name: &'static str) -> OperationPolicy {
    OperationPolicy {
        name,
        required_role: User,
        is_audited: false,
        needs_leader: false,
        is_write: false,
        is_long_lived: false,
        is_polled: false,
    }
}

const fn public_read(name: &'static str) -> OperationPolicy {
    OperationPolicy {
        required_role: Anyone,
        ..read(name)
    }
}

const fn administrator_read(name: &'static str) -> OperationPolicy {
    OperationPolicy {
        required_role: Administrator,
        ..read(name)
    }
}

/// A write that is too frequent for an audit line. A job's stored history records its actor.
const fn unaudited_write(name: &'static str, required_role: RequiredRole) -> OperationPolicy {
    OperationPolicy {
        required_role,
        is_write: true,
        ..read(name).on_leader()
    }
}

const fn audited_write(name: &'static str, required_role: RequiredRole) -> OperationPolicy {
    OperationPolicy {
        is_audited: true,
        ..unaudited_write(name, required_role)
    }
}
