//! The gateway's use cases, independent of the transport. Entry point:
//! [`AdmissionController::admit_call`].
//!
//! An ingress authenticates a client, and has its call admitted for one [`Operation`]. That checks
//! the required role and the limits, starts the audit record, and is the only source of a
//! [`CallContext`]. Each operation is a function that rejects a context admitted for another
//! operation, validates its request, applies the rules that depend on the request, and redacts its
//! result. The ingress then converts the result and reports the outcome to the [`AdmittedCall`].

mod abandonment;
mod admission;
mod application_submit;
mod applications;
mod arguments;
mod audit;
mod audit_details;
mod authorization;
mod clusters;
mod error_code;
mod job_counts;
mod job_filter;
mod job_output;
mod job_queries;
mod job_updates;
mod job_watches;
mod lease_reports;
mod leases;
mod limiter;
mod load;
mod operation;
mod pagination;
mod permissions;
mod policy_generator;
mod policy_queries;
mod policy_updates;
mod queue_expiry;
mod queue_history;
mod queue_lists;
mod queue_reload;
mod queue_updates;
mod queues;
mod redaction;
mod settings_reload;
mod state_query;
mod submit;
mod usage;

pub use abandonment::{DEFAULT_ABANDONMENT_TIMEOUT, run_abandonment_loop};
pub use admission::{AdmissionConfig, AdmissionController, AdmittedCall, CallContext, CallRequest};
pub use application_submit::{ApplicationSubmission, create_application_id, submit_application};
pub use applications::{
    Application, ApplicationDetails, ApplicationError, ApplicationResult, ApplicationUpdate,
    cancel_application_job, forward_application_update, get_application, list_applications,
    list_queue_acls, query_clusters, read_application_details, set_job_priority,
};
pub use audit::{log_denial, log_suppressed_count};
pub use clusters::{
    cordon_cluster, get_cluster, list_clusters, remove_cluster, report_cluster, uncordon_cluster,
};
pub use error_code::classify_error;
pub use job_counts::count_jobs;
pub use job_output::get_job_output;
pub use job_queries::{
    JobExplanation, explain_job, get_job, list_jobs, report_observations, resolve_job_id,
};
pub use job_updates::{cancel_job, cancel_jobs, update_job};
pub use job_watches::{wait_for_job, watch_jobs};
pub use lease_reports::{ReportOutcome, report_jobs};
pub use leases::{JobLease, lease_jobs};
pub use limiter::{CallerUsage, LimiterConfig, Permit, ServerLimiter, Workload};
pub use load::{count_pending_reasons, get_load_summary};
pub use operation::{Operation, RequiredRole};
pub use pagination::Page;
pub use permissions::get_caller;
pub use policy_generator::{generate_policies, run_generator_loop};
pub use policy_queries::{
    get_policy, list_policies, list_policy_revisions, preview_policy, watch_policies,
};
pub use policy_updates::{delete_policy, rollback_policy, set_policies, set_policy};
pub use queue_expiry::start_boost_expiry;
pub use queue_history::{export_queues, list_queue_revisions};
pub use queue_lists::{list_queues, list_user_limits};
pub use queue_reload::{
    QueueSource, publish_initial_queues, reload_queues, reload_queues_on_signal,
};
pub use queue_updates::{rollback_queues, update_queues};
pub use queues::{QueueUser, get_queue, get_user_limit, pause_queue, resume_queue};
pub use redaction::JobView;
pub use submit::{RequestSize, Validation, submit_job, submit_jobs, validate_job};
pub use usage::list_usage;
