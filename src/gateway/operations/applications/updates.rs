//! Kills and changes applications. A change of a job passes the gateway's checks before its cluster's.

use std::time::Duration;

use bytes::Bytes;

use super::{
    access::require_sufficient_identity,
    error::{ApplicationResult, is_application_not_found},
    forwarding::ClusterClient,
    lookup::Application,
};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::{
        Batch, Caller, Gateway,
        operations::{
            CallContext, Operation,
            arguments::{MAX_REASON_BYTES, validate_single_line},
            audit_details::Change,
            authorization::authorize_job_update,
            job_updates::{cancel_job, check_priority, update_job},
        },
    },
    job::Job,
    pb,
};

/// The timeout of a kill that waits for its job to stop. The client repeats the call until the job stops, and each call
/// is audited.
const MAX_KILL_WAIT: Duration = Duration::from_secs(3);
const DEFAULT_KILL_REASON: &str = "killed by a YARN client";

/// An update that a cluster applies.
#[derive(Clone, Copy)]
pub enum ApplicationUpdate {
    Kill,
    SetPriority(i32),
    SetExpiry { unix_time_ms: i64 },
    FailAttempt,
    SignalContainer,
}

impl ApplicationUpdate {
    fn get_method_name(self) -> &'static str {
        match self {
            Self::Kill => "forceKillApplication",
            Self::SetPriority(_) => "updateApplicationPriority",
            Self::SetExpiry { .. } => "updateApplicationTimeouts",
            Self::FailAttempt => "failApplicationAttempt",
            Self::SignalContainer => "signalToContainer",
        }
    }
}

/// Cancels the job of `application`, and returns whether it has stopped.
pub async fn cancel_application_job(
    gateway: &Gateway,
    context: &CallContext,
    application: &Application,
    reason: &str,
) -> Result<bool> {
    let job = get_job(gateway, context.caller(), application)?;

    // YARN accepts any text as the reason, so an invalid one must not prevent the kill.
    let reason = reason.lines().next().unwrap_or_default();
    let is_usable =
        !reason.is_empty() && validate_single_line("reason", reason, MAX_REASON_BYTES).is_ok();
    let request = pb::CancelJobRequest {
        id: job.id().to_string(),
        reason: if is_usable {
            reason
        } else {
            DEFAULT_KILL_REASON
        }
        .to_owned(),
    };
    cancel_job(gateway, context, request).await?;

    let stored = gateway
        .poll_for_job_completion(job.id(), MAX_KILL_WAIT)
        .await?;
    Ok(!stored.job.is_unfinished())
}

/// Sets the priority of an application that has not been dispatched yet.
pub async fn set_job_priority(
    gateway: &Gateway,
    context: &CallContext,
    application: &Application,
    priority: i32,
) -> Result<()> {
    let job = get_job(gateway, context.caller(), application)?;
    let request = pb::UpdateJobRequest {
        id: job.id().to_string(),
        priority: Some(priority),
        ..pb::UpdateJobRequest::default()
    };
    update_job(gateway, context, request).await?;
    Ok(())
}

fn get_job<'a>(
    gateway: &Gateway,
    caller: &Caller,
    application: &'a Application,
) -> Result<&'a Job> {
    let job = application.job.as_deref();
    let job = job.ok_or_else(|| Error::not_found("job", application.id))?;
    require_sufficient_identity(gateway, caller, job)?;
    Ok(job)
}

/// Forwards `request`, which must encode `update` of `application`, and returns the cluster's response.
pub async fn forward_application_update(
    gateway: &Gateway,
    context: &CallContext,
    application: &Application,
    update: ApplicationUpdate,
    request: &[u8],
) -> ApplicationResult<Bytes> {
    context.require_operation(Operation::UpdateApplication)?;
    let caller = context.caller();
    let method = update.get_method_name();
    if application.job.is_some() {
        let job = get_job(gateway, caller, application)?;
        authorize_update(gateway, caller, job, update).await?;
    }

    let build_absence_error = || {
        let message = format!(
            "{method} requires a cluster that runs {}, but it is pending, has ended, or its cluster does not respond",
            application.id
        );
        Error::precondition("NOT_ON_CLUSTER", message)
    };
    let cluster_id = application.cluster_id.as_deref().unwrap_or_default();
    let client =
        ClusterClient::find_cluster(gateway, caller, cluster_id).ok_or_else(build_absence_error)?;

    let response = match client.send_write(method, request).await {
        Err(error) if application.job.is_some() && is_application_not_found(&error) => {
            return Err(build_absence_error().into());
        }
        result => result?,
    };
    context.record_change(Change::ApplicationUpdated {
        method,
        application_id: application.id,
        cluster_id: cluster_id.to_owned(),
    });
    Ok(response)
}

async fn authorize_update(
    gateway: &Gateway,
    caller: &Caller,
    job: &Job,
    update: ApplicationUpdate,
) -> Result<()> {
    authorize_job_update(caller, job, &gateway.get_snapshot().state)?;

    match update {
        ApplicationUpdate::SetPriority(priority) => {
            let (caller, job) = (caller.clone(), job.clone());
            let check = move |batch: &mut Batch| check_priority(batch, &caller, &job, priority);
            gateway.run_command(check).await?;
            Ok(())
        }
        ApplicationUpdate::SetExpiry { unix_time_ms } => check_expiry(job, unix_time_ms),
        ApplicationUpdate::Kill
        | ApplicationUpdate::FailAttempt
        | ApplicationUpdate::SignalContainer => Ok(()),
    }
}

/// The gateway stops a job after its `max_runtime`, regardless of the application's lifetime on its cluster.
fn check_expiry(job: &Job, expiry_ms: i64) -> Result<()> {
    let earliest_deadline_ms = get_unix_time_ms().saturating_add(job.max_runtime_ms);
    let deadline_ms = job.get_deadline_ms().unwrap_or(earliest_deadline_ms);
    if job.max_runtime_ms == 0 || job.assignment.is_none() || expiry_ms <= deadline_ms {
        return Ok(());
    }

    let max_runtime = Duration::from_millis(job.max_runtime_ms.unsigned_abs());
    let message = format!(
        "the new lifetime exceeds {}, the max_runtime of job {}, which cannot be extended",
        humantime::format_duration(max_runtime),
        job.id()
    );
    Err(Error::precondition("RUNTIME_ABOVE_MAXIMUM", message))
}
