//! The stored record of a job, apart from its definition. The field tags are part of the store's format.

use std::collections::BTreeMap;

use super::{
    application::ApplicationRecord, id::JobId, retry::RetryState, usage_meter::UsageMeter,
};
use crate::{
    pb::{EndReason, JobState},
    resources::{Resources, is_same_partition},
};

/// The upper bound on one job's counted usage of a resource, which for memory is 1 EiB. The sum
/// over eight million active jobs then fits 64 bits.
const MAX_REPORTED_USAGE: i64 = 1 << 40;

/// How a job is started, which determines the clusters that accept it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, prost::Enumeration)]
#[repr(i32)]
pub enum LaunchKind {
    /// Only in a dry run, which every cluster accepts.
    Unspecified = 0,
    Yarn = 1,
    Mantis = 2,
    Task = 3,
    Submitter = 4,
    /// A submitter that needs a YARN cluster.
    YarnSubmitter = 5,
    Container = 6,
    /// A submitter that needs a Kubernetes cluster.
    KubernetesSubmitter = 7,
    /// An application that a Hadoop client submitted.
    HadoopRpc = 8,
}

impl LaunchKind {
    pub const ALL: &[Self] = &[
        Self::Yarn,
        Self::Mantis,
        Self::Task,
        Self::Submitter,
        Self::YarnSubmitter,
        Self::Container,
        Self::KubernetesSubmitter,
        Self::HadoopRpc,
    ];

    pub fn is_submitter(self) -> bool {
        matches!(
            self,
            Self::Submitter | Self::YarnSubmitter | Self::KubernetesSubmitter
        )
    }

    /// Whether the job is one YARN application, which the driver submits.
    pub fn is_yarn_application(self) -> bool {
        matches!(self, Self::Yarn | Self::HadoopRpc)
    }

    /// Whether the holder of a lease starts the job, and not a driver.
    pub fn is_leased(self) -> bool {
        self == Self::Task || self.is_submitter()
    }

    /// Whether each instance of a stage is a pod, and so must fit one node.
    pub fn runs_in_pods(self) -> bool {
        matches!(self, Self::Container | Self::KubernetesSubmitter)
    }

    /// The field of the job's definition that selects this launch.
    pub fn get_field_name(self) -> &'static str {
        match self {
            Self::Unspecified => "job.launch",
            Self::Yarn => "job.yarn",
            Self::Mantis => "job.mantis",
            Self::Task => "job.task",
            Self::Container => "job.container",
            Self::Submitter => "job.submitter",
            Self::YarnSubmitter => "job.submitter.needs_yarn",
            Self::KubernetesSubmitter => "job.submitter.needs_kubernetes",
            Self::HadoopRpc => "job.hadoop_rpc",
        }
    }
}

/// A job's resource request and placement constraints.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct JobRequirements {
    /// The sum over its stages. Zero until a Mantis job's resources are read from its job cluster.
    #[prost(message, required, tag = "1")]
    pub total_request: Resources,
    /// The size of the container that would be allocated last, which the user limit excludes.
    #[prost(message, required, tag = "2")]
    pub last_container: Resources,
    #[prost(enumeration = "LaunchKind", tag = "3")]
    pub launch: i32,
    /// The partition of the stage with the highest number, to which `last_container` belongs.
    #[prost(string, tag = "4")]
    pub partition: String,
    #[prost(btree_map = "string, string", tag = "5")]
    pub selector: BTreeMap<String, String>,
    #[prost(string, tag = "6")]
    pub preferred_cluster: String,
    #[prost(string, tag = "7")]
    pub pinned_cluster: String,
    /// The queue as the caller named it, which the hash policy reads.
    #[prost(string, tag = "8")]
    pub submitted_queue: String,
    /// The clusters that have rejected the job.
    #[prost(string, repeated, tag = "9")]
    pub rejected_by: Vec<String>,
    /// For a shell command on YARN, the runtime that the cluster must allow, which may be
    /// [`Self::UNLIMITED_RUNTIME_MS`]; otherwise 0.
    #[prost(int64, tag = "10")]
    pub shell_command_runtime_ms: i64,
    /// Empty if all stages are in `partition`. Read it with [`Self::iter_partition_requests`].
    #[prost(message, repeated, tag = "11")]
    pub partition_requests: Vec<PartitionRequest>,
    /// The size of its ApplicationMaster on YARN, which is in the partition of its first stage. Zero
    /// if it has none, or if the size is unknown.
    #[prost(message, required, tag = "12")]
    pub master_container: Resources,
    /// The distinct sizes of its instances, if it runs in pods; otherwise empty.
    #[prost(message, repeated, tag = "13")]
    pub pod_sizes: Vec<PodSize>,
    /// Its user is unverified, because its Hadoop client used SIMPLE authentication.
    #[prost(bool, tag = "14")]
    pub has_unverified_user: bool,
}

/// The resources of one pod, which must fit one node of `partition`.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct PodSize {
    /// Empty for unlabelled nodes.
    #[prost(string, tag = "1")]
    pub partition: String,
    #[prost(message, required, tag = "2")]
    pub resources: Resources,
}

/// The part of a job's request that is in one partition.
#[derive(Clone, PartialEq, Eq, Hash, prost::Message)]
pub struct PartitionRequest {
    /// Empty for unlabelled nodes.
    #[prost(string, tag = "1")]
    pub partition: String,
    /// The sum over the stages in this partition.
    #[prost(message, required, tag = "2")]
    pub total_request: Resources,
    /// One instance of the stage with the highest number in this partition.
    #[prost(message, required, tag = "3")]
    pub last_container: Resources,
}

/// A borrowed [`PartitionRequest`].
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct PartitionRequestRef<'a> {
    pub partition: &'a str,
    pub total_request: &'a Resources,
    pub last_container: &'a Resources,
}

impl JobRequirements {
    /// The `shell_command_runtime_ms` of a command without `max_runtime`.
    pub const UNLIMITED_RUNTIME_MS: i64 = i64::MAX;

    /// Iterates over the job's request in each of its partitions, starting with that of its first
    /// stage. There is at least one, and their sum is `total_request`.
    pub fn iter_partition_requests(&self) -> impl Iterator<Item = PartitionRequestRef<'_>> + Clone {
        let whole_request = PartitionRequestRef {
            partition: &self.partition,
            total_request: &self.total_request,
            last_container: &self.last_container,
        };
        let split_requests = self
            .partition_requests
            .iter()
            .map(|request| PartitionRequestRef {
                partition: &request.partition,
                total_request: &request.total_request,
                last_container: &request.last_container,
            });

        let is_split = !self.partition_requests.is_empty();
        split_requests.chain((!is_split).then_some(whole_request))
    }

    pub fn get_first_stage_partition(&self) -> &str {
        let first_request = self.iter_partition_requests().next();
        first_request.map_or("", |request| request.partition)
    }
}

/// A job's current state. Only `job::transition` changes `state`. Times are Unix milliseconds, with 0
/// for unset or unlimited.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Job {
    /// Read it with [`Self::id`].
    #[prost(int64, tag = "1")]
    pub raw_id: i64,
    #[prost(string, tag = "2")]
    pub user: String,
    /// The full path.
    #[prost(string, tag = "3")]
    pub queue: String,
    #[prost(int32, tag = "4")]
    pub priority: i32,
    #[prost(enumeration = "JobState", tag = "5")]
    pub state: i32,
    #[prost(message, required, tag = "6")]
    pub requirements: JobRequirements,
    #[prost(int64, tag = "7")]
    pub submit_time_ms: i64,
    /// The end of the current attempt's `max_wait`.
    #[prost(int64, tag = "8")]
    pub wait_deadline_ms: i64,
    #[prost(int64, tag = "9")]
    pub max_runtime_ms: i64,
    /// The size of its encoded definition.
    #[prost(uint32, tag = "10")]
    pub definition_bytes: u32,
    /// Set once it is assigned to a cluster.
    #[prost(message, optional, boxed, tag = "11")]
    pub assignment: Option<Box<Assignment>>,
    /// Set once it is finished or lost.
    #[prost(message, optional, boxed, tag = "12")]
    pub outcome: Option<Box<Outcome>>,
    /// A restore or a database failover may have lost its latest changes. It may have run, so it is
    /// not dispatched until an operator confirms that it has not.
    #[prost(bool, tag = "13")]
    pub restore_hold: bool,
    /// A Mantis caller's `userProvidedType` with the job's name. While the job is unfinished, its
    /// user's submissions with the same tag return it.
    #[prost(string, tag = "14")]
    pub unique_tag: String,
    /// The service that submitted it for `user`; empty if `user` did.
    #[prost(string, tag = "15")]
    pub submitted_by: String,
    /// Set if it may have several attempts. The assignment and the outcome are the current attempt's.
    #[prost(message, optional, boxed, tag = "16")]
    pub retry: Option<Box<RetryState>>,
    /// Set once it has been dispatched. Only `job::usage_meter` reads and changes it.
    #[prost(message, optional, boxed, tag = "18")]
    pub usage_meter: Option<Box<UsageMeter>>,
    /// Set while it is pending, and waits for capacity that preemption frees.
    #[prost(message, optional, boxed, tag = "17")]
    pub preemption: Option<Box<Preemption>>,
    /// Set if a Hadoop client submitted it.
    #[prost(message, optional, boxed, tag = "19")]
    pub application: Option<Box<ApplicationRecord>>,
}

/// A pending job's claim to the capacity that stopping jobs will free.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Preemption {
    /// The cluster on which the capacity is reserved.
    #[prost(string, tag = "1")]
    pub cluster: String,
    /// Increases with time. Freed capacity is assigned to the lowest id first.
    #[prost(int64, tag = "2")]
    pub id: i64,
    /// The jobs that were stopped for it.
    #[prost(int64, repeated, tag = "3")]
    pub victim_ids: Vec<i64>,
}

/// One assignment of a job to one cluster.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Assignment {
    #[prost(string, tag = "1")]
    pub cluster: String,
    /// Differs between the assignments of one job, so that a late update on an earlier one is ignored.
    #[prost(int64, tag = "2")]
    pub id: i64,
    #[prost(int64, tag = "3")]
    pub assign_time_ms: i64,
    #[prost(int64, tag = "4")]
    pub start_time_ms: i64,
    /// The cluster may have the job: a lease was granted, or the driver stored its intent to send.
    #[prost(bool, tag = "5")]
    pub dispatched: bool,
    /// The driver's checkpoint, which only that driver decodes.
    #[prost(bytes = "vec", tag = "6")]
    pub driver_state: Vec<u8>,
    #[prost(string, tag = "7")]
    pub external_id: String,
    #[prost(string, tag = "8")]
    pub tracking_url: String,
    #[prost(string, tag = "9")]
    pub lease_token: String,
    /// The `request_id` of the call that leased it.
    #[prost(string, tag = "10")]
    pub lease_request_id: String,
    /// The usage that the cluster last reported.
    #[prost(message, required, tag = "11")]
    pub reported_usage: Resources,
    #[prost(message, optional, tag = "12")]
    pub stop_request: Option<StopRequest>,
    /// The outcome of a submitter's command, whose applications may still be running.
    #[prost(message, optional, tag = "13")]
    pub command_outcome: Option<Outcome>,
    /// The job was lost, and then reported as running.
    #[prost(bool, tag = "14")]
    pub reappeared: bool,
    /// The gateway's description of the latest update. Public.
    #[prost(string, tag = "15")]
    pub message: String,
    /// The lease of a lost job is being renewed again, so its holder will report the outcome.
    #[prost(bool, tag = "16")]
    pub lease_resumed: bool,
    /// The text from the job or its cluster in the latest update. Private.
    #[prost(string, tag = "17")]
    pub diagnostics: String,
    /// The lease was not renewed within its duration, and no update has arrived since.
    #[prost(bool, tag = "18")]
    pub lease_expired: bool,
    /// The URL of the whole log. Private.
    #[prost(string, tag = "19")]
    pub log_url: String,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct StopRequest {
    #[prost(string, tag = "1")]
    pub reason: String,
    /// The job will be `FAILED`, as after a deadline, and not `CANCELLED`.
    #[prost(bool, tag = "2")]
    pub is_failure: bool,
    /// Read it with [`Self::get_end_reason`].
    #[prost(enumeration = "EndReason", tag = "3")]
    pub end_reason: i32,
}

impl StopRequest {
    pub fn new(end_reason: EndReason, reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
            is_failure: end_reason != EndReason::Cancelled,
            end_reason: end_reason.into(),
        }
    }

    /// Version 0.1.0 stored no end reason, and its only stored failure was that of `max_runtime`.
    pub fn get_end_reason(&self) -> EndReason {
        match self.end_reason() {
            EndReason::Unspecified if self.is_failure => EndReason::MaxRuntime,
            EndReason::Unspecified => EndReason::Cancelled,
            end_reason => end_reason,
        }
    }

    /// The outcome of a job that has stopped because of this request.
    pub fn to_outcome(&self) -> Outcome {
        if self.is_failure {
            Outcome::new_failure(self.get_end_reason(), &self.reason)
        } else {
            Outcome::new(JobState::Cancelled, &self.reason)
        }
    }
}

/// The result of a job, or of a submitter's command.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Outcome {
    #[prost(enumeration = "JobState", tag = "1")]
    pub state: i32,
    /// Composed by the gateway. Public.
    #[prost(string, tag = "2")]
    pub message: String,
    #[prost(int32, optional, tag = "3")]
    pub exit_code: Option<i32>,
    /// Set by the state machine.
    #[prost(int64, tag = "4")]
    pub end_time_ms: i64,
    /// Text from the job or its cluster. Private.
    #[prost(string, tag = "5")]
    pub diagnostics: String,
    /// Version 0.1.0 did not store it.
    #[prost(enumeration = "EndReason", tag = "6")]
    pub end_reason: i32,
}

impl Outcome {
    /// The end reason of a success or a failure is `Exited`.
    pub fn new(state: JobState, message: impl Into<String>) -> Self {
        Self {
            state: state.into(),
            message: message.into(),
            end_reason: get_default_end_reason(state).into(),
            ..Self::default()
        }
    }

    pub fn new_failure(end_reason: EndReason, message: impl Into<String>) -> Self {
        Self {
            end_reason: end_reason.into(),
            ..Self::new(JobState::Failed, message)
        }
    }
}

impl Job {
    pub fn id(&self) -> JobId {
        JobId(self.raw_id)
    }

    /// The assigned cluster; empty if there is none.
    pub fn cluster(&self) -> &str {
        self.assignment
            .as_ref()
            .map_or("", |assignment| &assignment.cluster)
    }

    /// The id of its YARN application: a Hadoop client's, or the latest that the YARN driver has stored.
    pub fn get_application_id(&self) -> Option<&str> {
        if let Some(application) = &self.application {
            return Some(&application.id);
        }
        // The holder of a lease can set any `external_id`, but no `tracking_url`.
        let assignment = self.assignment.as_ref()?;
        let id = assignment.external_id.as_str();
        (id.starts_with("application_") && assignment.tracking_url.ends_with(id)).then_some(id)
    }

    pub fn get_stop_request(&self) -> Option<&StopRequest> {
        self.assignment.as_ref()?.stop_request.as_ref()
    }

    /// The number of the current attempt, from 1.
    pub fn get_attempt_number(&self) -> i32 {
        self.retry
            .as_ref()
            .map_or(1, |retry| retry.get_attempt_number())
    }

    /// When the retry delay of a pending job ends; `None` if it is not waiting for one.
    pub fn get_retry_time_ms(&self) -> Option<i64> {
        self.retry.as_ref()?.get_delay_end_ms()
    }

    /// Whether `token` is that of an earlier attempt's lease.
    pub fn is_ended_lease(&self, token: &str) -> bool {
        self.retry
            .as_ref()
            .is_some_and(|retry| retry.is_ended_lease(token))
    }

    /// Whether a pending job is not eligible for any cluster yet: it has a restore hold, a retry
    /// delay, or unresolved resources.
    pub fn is_gated(&self) -> bool {
        self.restore_hold
            || self.get_retry_time_ms().is_some()
            || self.requirements.total_request.is_zero()
    }

    /// When the retry delay, `max_wait` or `max_runtime` of an unfinished job ends.
    pub fn get_deadline_ms(&self) -> Option<i64> {
        let Some(assignment) = &self.assignment else {
            let wait_deadline_ms = (self.wait_deadline_ms != 0).then_some(self.wait_deadline_ms);
            return self.get_retry_time_ms().or(wait_deadline_ms);
        };
        if assignment.start_time_ms == 0
            || assignment.stop_request.is_some()
            || self.max_runtime_ms == 0
        {
            return None;
        }
        Some(assignment.start_time_ms.saturating_add(self.max_runtime_ms))
    }

    pub fn uses_quota(&self) -> bool {
        matches!(
            self.state(),
            JobState::Assigned | JobState::Submitted | JobState::Running
        ) || self
            .assignment
            .as_ref()
            .is_some_and(|assignment| assignment.reappeared)
    }

    /// Whether it is pending or uses quota, so that the scheduler has it in memory.
    pub fn is_unfinished(&self) -> bool {
        self.state() == JobState::Queued || self.uses_quota()
    }

    /// Whether its cluster may have it, so that only that cluster can confirm that it has stopped.
    pub fn may_have_started(&self) -> bool {
        self.assignment
            .as_ref()
            .is_some_and(|assignment| assignment.dispatched || self.restore_hold)
    }

    /// Whether it is assigned to a cluster that certainly does not have it.
    pub fn is_undispatched(&self) -> bool {
        self.state() == JobState::Assigned && !self.may_have_started()
    }

    /// Whether a Hadoop client submitted it, and that request may still be sent to a cluster. A
    /// ResourceManager can lose an application that it has only acknowledged.
    pub fn needs_application_request(&self) -> bool {
        self.application.is_some()
            && matches!(
                self.state(),
                JobState::Queued | JobState::Assigned | JobState::Submitted
            )
    }

    /// Whether a cancellation has any effect: it is unfinished, or lost on a cluster that may have it.
    pub fn may_still_run(&self) -> bool {
        self.is_unfinished() || (self.state() == JobState::Lost && self.may_have_started())
    }

    /// Whether it has a restore hold and no recorded dispatch, so that no cluster can resolve it.
    pub fn awaits_confirmation(&self) -> bool {
        let is_dispatched = self
            .assignment
            .as_ref()
            .is_some_and(|assignment| assignment.dispatched);
        self.restore_hold && self.is_unfinished() && !is_dispatched
    }

    /// For each resource, the larger of the requested amount and the reported usage.
    pub fn get_quota_usage(&self) -> Resources {
        let total_request = &self.requirements.total_request;
        let Some(assignment) = &self.assignment else {
            return total_request.clone();
        };
        total_request.zip_with(&assignment.reported_usage, |requested, reported| {
            requested.max(reported.min(MAX_REPORTED_USAGE))
        })
    }

    /// The quota usage in each of the job's partitions. Usage above the request counts in that of its
    /// last stage.
    pub fn iter_quota_usage(&self) -> impl Iterator<Item = (&str, Resources)> {
        let requirements = &self.requirements;
        let excess = &self.get_quota_usage() - &requirements.total_request;

        requirements.iter_partition_requests().map(move |request| {
            let mut usage = request.total_request.clone();
            if is_same_partition(request.partition, &requirements.partition) {
                usage += &excess;
            }
            (request.partition, usage)
        })
    }

    /// The private text of the outcome or, while the job uses quota, of its assignment.
    pub fn get_diagnostics(&self) -> &str {
        if let Some(assignment) = &self.assignment
            && self.uses_quota()
        {
            if let Some(command_outcome) = &assignment.command_outcome
                && !command_outcome.diagnostics.is_empty()
            {
                return &command_outcome.diagnostics;
            }
            if !assignment.diagnostics.is_empty() {
                return &assignment.diagnostics;
            }
        }
        self.outcome
            .as_ref()
            .map_or("", |outcome| &outcome.diagnostics)
    }

    /// The private URL of the current attempt's log; empty if there is none.
    pub fn get_log_url(&self) -> &str {
        self.assignment
            .as_ref()
            .map_or("", |assignment| &assignment.log_url)
    }
}

/// The end reason that `state` implies if no other is recorded.
pub(super) fn get_default_end_reason(state: JobState) -> EndReason {
    match state {
        JobState::Cancelled => EndReason::Cancelled,
        JobState::Lost => EndReason::Lost,
        _ => EndReason::Exited,
    }
}
