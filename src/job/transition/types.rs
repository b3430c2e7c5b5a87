//! The inputs and outputs of the job state machine.

use crate::{
    job::{
        record::{Job, Outcome, StopRequest},
        update::JobUpdate,
    },
    pb::EndReason,
};

#[derive(Clone, Debug)]
pub enum Transition {
    /// The scheduler has chosen a cluster for a pending job.
    Assign { cluster: String, assignment_id: i64 },
    /// An agent or the submitter leases an assigned job.
    GrantLease { token: String, request_id: String },
    /// The lease was not renewed in time. The job continues to use quota.
    ExpireLease { message: String },
    /// The driver of the job's cluster has an update.
    DriverUpdate(JobUpdate),
    /// The holder of the lease has an update, which also renews the lease.
    LeaseReport(JobUpdate),
    /// A cancellation, a deadline or a preemption. It finishes the job only if no cluster can have it.
    Stop(StopRequest),
    /// The gateway ends the job without a report from its cluster.
    Finish(Outcome),
    /// The job was assigned but not dispatched, and its cluster no longer has capacity for it.
    Requeue { message: String },
    /// A cluster rejected the pending job before any assignment.
    Reject {
        cluster: String,
        diagnostics: String,
    },
    /// An operator confirms that a job with a restore hold has not run.
    ClearRestoreHold { message: String },
    /// The delay before a pending job's next attempt has elapsed.
    EndRetryDelay,
}

/// The properties of clusters that a transition may depend on.
pub trait ClusterLookup {
    /// Whether any cluster that has not rejected `job` could ever run it.
    fn has_compatible_cluster(&self, job: &Job) -> bool;

    /// Whether the driver of `cluster` tracks the applications that a submitter's command starts.
    fn tracks_submitted_apps(&self, cluster: &str) -> bool;
}

#[derive(Clone, Copy)]
pub struct TransitionContext<'a> {
    pub unix_time_ms: i64,
    pub clusters: &'a dyn ClusterLookup,
}

/// The text of an event in a job's history.
#[derive(Debug, Default, PartialEq)]
pub struct EventText {
    /// Composed by the gateway, and public.
    pub message: String,
    /// Produced by the job or its cluster, and private.
    pub diagnostics: String,
    /// Set if the event ends an attempt.
    pub ended_attempt: Option<EndedAttempt>,
}

impl EventText {
    pub(super) fn new(message: String, diagnostics: String) -> Self {
        Self {
            message,
            diagnostics,
            ended_attempt: None,
        }
    }
}

impl From<String> for EventText {
    fn from(message: String) -> Self {
        Self::new(message, String::new())
    }
}

/// The fields of an attempt that only its last event retains if the job is retried.
#[derive(Debug, PartialEq)]
pub struct EndedAttempt {
    pub number: i32,
    pub end_reason: EndReason,
    pub exit_code: Option<i32>,
    pub cluster: String,
    /// Private.
    pub log_url: String,
}

#[derive(Debug, PartialEq)]
#[allow(clippy::large_enum_variant, reason = "it is only ever a return value")]
pub enum TransitionResult {
    /// The transition is not valid for the job's state, or concerns an earlier assignment.
    Ignored,
    /// The transition is valid, and does not change the job.
    Unchanged,
    Changed {
        job: Job,
        event: Option<EventText>,
    },
}

impl TransitionResult {
    pub(super) fn with_event(job: Job, event: impl Into<EventText>) -> Self {
        Self::Changed {
            job,
            event: Some(event.into()),
        }
    }
}
