//! Issues ids to Hadoop clients, and submits their applications as jobs.

use bytes::Bytes;

use super::{
    admission::CallContext, audit_details::Denials, authorization::resolve_effective_user,
    operation::Operation,
};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::{
        Batch, Caller, Gateway, PreparedSubmission, Role, application_ids::IdOwner,
        writer::APPLICATION_ID_OWNER,
    },
    hadoop::ApplicationId,
    job::{self, JobSource},
    pb::{self, job_definition::Launch},
    resources::Resources,
    scheduler::{Accepted, RequestIdAlias, Submission, compute_max_container_size},
    store::estimate_job_cost,
};

pub struct NewApplication {
    pub id: ApplicationId,
    pub max_container_size: Resources,
}

/// The submission of a Hadoop client.
pub struct ApplicationSubmission {
    pub id: ApplicationId,
    /// Without a user and a launch.
    pub definition: pb::JobDefinition,
    /// The operation sets `application_id` and `kerberos_authenticated`.
    pub launch: pb::HadoopRpcLaunch,
    /// The client's encoded `SubmitApplicationRequest`, which contains credentials.
    pub request: Bytes,
}

/// Returns an id under which only the caller can submit. It stores nothing.
pub fn create_application_id(gateway: &Gateway, context: &CallContext) -> Result<NewApplication> {
    context.require_operation(Operation::CreateApplicationId)?;
    let snapshot = gateway.get_snapshot();
    // A follower has the leader's epoch, so their ids could be equal.
    if snapshot.role != Role::Leader {
        return Err(Error::Unavailable("this replica is not the leader".into()));
    }

    let issuer = &gateway.application_id_issuer;
    let owner = IdOwner {
        user: &format_principal(context.caller()),
        secret: &snapshot.secret,
    };
    Ok(NewApplication {
        id: issuer.issue_id(owner, snapshot.epoch, get_unix_time_ms()),
        max_container_size: compute_max_container_size(&snapshot.state),
    })
}

/// Returns once the application's job is committed, whether this call or an earlier one has created it.
pub async fn submit_application(
    gateway: &Gateway,
    context: &CallContext,
    application: ApplicationSubmission,
) -> Result<()> {
    context.require_operation(Operation::SubmitJob)?;
    let application_id = application.id.to_string();
    let request = application.request.clone();
    let submission = parse_application(gateway, context, application)?;

    let fingerprint = job::compute_application_fingerprint(&format_principal(context.caller()));
    let traceparent = context.traceparent().to_owned();
    let prepared =
        PreparedSubmission::from_application(submission, &application_id, fingerprint, traceparent);
    let submissions = vec![prepared.clone()];
    let cost = prepared
        .estimate_cost()
        .max(estimate_job_cost(0, request.len()));

    let actor = context.caller().actor().to_owned();
    let request_id = application_id.clone();
    let command = move |batch: &mut Batch| {
        if let Accepted::New(job_id) = batch.submit_job(&prepared, &actor)? {
            batch.scheduler.record_application_request(job_id, request);
            batch.scheduler.record_alias(RequestIdAlias {
                user: APPLICATION_ID_OWNER.to_owned(),
                request_id,
                fingerprint,
                job_id,
            });
        }
        Ok(())
    };

    let _write_permits = context.usage().acquire_write_permits(cost).await;
    match gateway.send_command(submissions, cost, command).await {
        Ok(_) => Ok(()),
        Err(Error::RequestIdReused { .. }) => Err(Error::Denied(format!(
            "{application_id} belongs to another user"
        ))),
        Err(error) => {
            context.record_denials(Denials::from_acl_violation(&error, application_id));
            Err(error)
        }
    }
}

/// Returns the principal that owns an id. An unverified caller does not own the ids of the authenticated user.
fn format_principal(caller: &Caller) -> String {
    if caller.is_unverified() {
        format!("{} (SIMPLE)", caller.name())
    } else {
        caller.name().to_owned()
    }
}

/// The violations are not an error yet, because a repeated submission overrides them.
fn parse_application(
    gateway: &Gateway,
    context: &CallContext,
    application: ApplicationSubmission,
) -> Result<Submission> {
    let caller = context.caller();
    let launch = pb::HadoopRpcLaunch {
        application_id: application.id.to_string(),
        kerberos_authenticated: !caller.is_unverified(),
        ..application.launch
    };
    let definition = pb::JobDefinition {
        launch: Some(Launch::HadoopRpc(launch)),
        ..application.definition
    };

    let parsed = job::parse_submission(JobSource::HadoopRpc(definition), "");
    let mut violations = parsed.violations;
    let Some(mut definition) = parsed.definition else {
        return Err(Error::Invalid(violations));
    };

    let snapshot = gateway.get_snapshot();
    let owner = IdOwner {
        user: &format_principal(caller),
        secret: &snapshot.secret,
    };
    violations.extend(validate_id(gateway, owner, application.id));
    Ok(Submission {
        groups: resolve_effective_user(caller, &mut definition.user, &snapshot.state)?,
        definition,
        violations,
        has_highest_priority: true,
        ..Submission::default()
    })
}

/// A cluster may have an application under any other id, which would collide with the job's.
fn validate_id(gateway: &Gateway, owner: IdOwner, id: ApplicationId) -> Option<pb::Violation> {
    let retention = gateway.config.retention;
    let age_ms = get_unix_time_ms().saturating_sub(id.cluster_timestamp);

    let message = if !owner.owns_id(id) {
        format!(
            "this gateway did not issue the id to {}: call getNewApplication as that user",
            owner.user
        )
    } else if u128::try_from(age_ms).is_ok_and(|age_ms| age_ms >= retention.as_millis()) {
        format!(
            "the id is older than the retention of {}, so its job may have run and been deleted",
            humantime::format_duration(retention)
        )
    } else {
        return None;
    };
    let field = "job.hadoop_rpc.application_id";
    Some(pb::Violation::new(field, "APPLICATION_ID_INVALID", message))
}
