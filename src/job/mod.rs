//! A job: the validation of its definition, its stored record, and its state machine.
//!
//! [`parse_submission`] performs the checks that do not depend on a queue. After queue placement,
//! [`validate_job`] checks the queue's limits and computes the job's total resource request.
//! [`apply_transition`] is the state machine.

mod application;
mod context;
mod effective_limits;
mod end_reason;
mod fingerprint;
mod id;
mod instance_resources;
mod launch;
mod limits;
mod mantis;
mod max_runtime;
mod metadata;
mod output;
mod parse;
mod partitions;
mod public_proto;
mod record;
mod redact;
mod resubmission;
mod retry;
mod routed_job;
mod stages;
#[cfg(test)]
mod tests;
mod total_request;
mod transition;
mod update;
mod url;
mod usage_meter;
mod validate;
mod violations;

pub use application::{ApplicationRecord, find_hadoop_rpc_launch};
pub use context::ValidationContext;
pub use effective_limits::compute_max_container_size;
pub use end_reason::describe_cause;
pub use fingerprint::{compute_application_fingerprint, compute_fingerprint};
pub use id::JobId;
pub use limits::LimitSettings;
pub use mantis::{MANTIS_ATTEMPT_LABEL, MANTIS_LABEL, build_mantis_body, get_mantis_version};
pub use max_runtime::MAX_RUNTIME;
pub use metadata::MAX_JOB_NAME_BYTES;
pub use output::OutputTail;
pub use parse::{JobSource, ParsedSubmission, apply_scheduling_info, parse_submission};
pub use public_proto::{strip_state_prefix, to_public_proto};
pub use record::{
    Assignment, Job, JobRequirements, LaunchKind, Outcome, PartitionRequestRef, PodSize,
    Preemption, StopRequest,
};
pub use redact::redact_definition;
pub use resubmission::validate_resubmission;
pub use retry::RetryState;
pub use routed_job::RoutedJob;
pub use transition::{
    ClusterLookup, EventText, Transition, TransitionContext, TransitionResult, append_reason,
    apply_transition, to_pending_job,
};
pub use update::{JobUpdate, StatusChange};
pub use url::has_scheme;
pub use usage_meter::{
    AccountingWindow, Measurement, UsageInterval, build_checkpoint_interval, compute_usage,
    get_last_attempt_usage, rewind_open_interval, update_meter,
};
pub use validate::{ValidatedJob, validate_hadoop_user, validate_job};
pub use violations::validate_single_line;
