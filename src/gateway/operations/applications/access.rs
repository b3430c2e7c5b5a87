//! The access rules for applications, in addition to those for jobs and those of the clusters.

use crate::{
    error::{Error, Result},
    gateway::{
        Caller, Gateway,
        operations::{
            CallContext, Operation,
            authorization::{authorize_queue_update, resolve_effective_user},
            redaction::can_read_private_text,
        },
    },
    hadoop::pb::{ApplicationReport, QueueUserAcls, queue_user_acls::Acl},
    job::{Job, JobId},
};

/// Fails for an unverified caller, unless `job` has an unverified user too, or its cluster accepts unverified users.
pub(super) fn require_sufficient_identity(
    gateway: &Gateway,
    caller: &Caller,
    job: &Job,
) -> Result<()> {
    let is_on_open_cluster = || {
        let settings = gateway.find_cluster_settings(job.cluster());
        settings.is_some_and(|settings| !settings.is_secure())
    };
    if !caller.is_unverified() || job.requirements.has_unverified_user || is_on_open_cluster() {
        return Ok(());
    }
    Err(Error::Denied(format!(
        "job {} requires Kerberos authentication, and {} connected with SIMPLE",
        job.id(),
        caller.name()
    )))
}

pub(super) fn can_read_job_text(gateway: &Gateway, caller: &Caller, job: &Job) -> bool {
    can_read_private_text(caller, &job.user, &job.submitted_by)
        && require_sufficient_identity(gateway, caller, job).is_ok()
}

/// Whether `caller` may also read the diagnostics in the gateway's record of `job`. Those of a submitter's job include
/// its command's, which no cluster has, so a cluster that accepts unverified users does not expose them.
pub(super) fn can_read_stored_text(gateway: &Gateway, caller: &Caller, job: &Job) -> bool {
    let has_command_text = job.requirements.launch().is_submitter();
    can_read_job_text(gateway, caller, job) && !(has_command_text && caller.is_unverified())
}

/// For an application whose job is not known. Only the cluster's ACLs apply to one without a job tag.
pub(super) fn can_read_report_text(caller: &Caller, report: &ApplicationReport) -> bool {
    let has_job_tag = report.tags.iter().any(|tag| JobId::from_tag(tag).is_some());
    !has_job_tag || can_read_private_text(caller, report.user(), "")
}

/// Returns the caller's rights in each queue.
pub fn list_queue_acls(gateway: &Gateway, context: &CallContext) -> Result<Vec<QueueUserAcls>> {
    context.require_operation(Operation::ListQueues)?;

    let caller = context.caller();
    let state = &gateway.get_snapshot().state;
    let mut user = String::new();
    let groups = resolve_effective_user(caller, &mut user, state)?;

    let config = state.queues.config();
    let mut queue_acls = Vec::new();
    for queue in config.iter_queues() {
        let mut entry = QueueUserAcls {
            queue_name: Some(queue.path.to_string()),
            acls: Vec::new(),
        };
        if config.allows_submission(queue, &user, &groups) {
            entry.push_acls(Acl::SubmitApplications);
        }
        if authorize_queue_update(caller, &queue.path, state).is_ok() {
            entry.push_acls(Acl::AdministerQueue);
        }
        queue_acls.push(entry);
    }
    Ok(queue_acls)
}
