//! The calls that kill or change an application.

use std::time::UNIX_EPOCH;

use bytes::Bytes;

use super::{
    applications::{decode_attempt_request, decode_container_request, find_application},
    responses::{encode_response, record_outcome},
};
use crate::{
    api::hadoop_rpc::{RpcCall, RpcException, RpcResult},
    error::truncate_for_message,
    gateway::{
        Gateway,
        operations::{self, Application, ApplicationUpdate, Operation},
    },
    hadoop::pb,
};

pub async fn kill_application(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let request: pb::KillApplicationRequest = call.decode_request()?;
    let application = find_application(gateway, call, request.application_id).await?;
    if application.job_id().is_none() {
        return forward_update(gateway, call, &application, ApplicationUpdate::Kill).await;
    }

    let admitted_call = call.admit_operation(Operation::CancelJob)?;
    let (context, reason) = (admitted_call.context(), request.diagnostics());
    let result = operations::cancel_application_job(gateway, context, &application, reason).await;
    let has_stopped = record_outcome(admitted_call, result.map_err(Into::into))?;
    encode_response(&pb::KillApplicationResponse {
        is_kill_completed: Some(has_stopped),
    })
}

pub async fn update_priority(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let request: pb::UpdateApplicationPriorityRequest = call.decode_request()?;
    let priority = request.priority.priority();
    let application = find_application(gateway, call, Some(request.application_id)).await?;
    if application.is_on_cluster() {
        let update = ApplicationUpdate::SetPriority(priority);
        return forward_update(gateway, call, &application, update).await;
    }

    let admitted_call = call.admit_operation(Operation::UpdateJob)?;
    let context = admitted_call.context();
    let result = operations::set_job_priority(gateway, context, &application, priority).await;
    record_outcome(admitted_call, result.map_err(Into::into))?;
    encode_response(&pb::UpdateApplicationPriorityResponse {
        priority: Some(request.priority),
    })
}

pub async fn update_timeouts(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let request: pb::UpdateApplicationTimeoutsRequest = call.decode_request()?;
    let mut unix_time_ms = 0;
    for timeout in &request.timeouts {
        let expiry_ms = parse_expire_time(timeout.expire_time()).ok_or_else(|| {
            RpcException::Yarn(format!(
                "expire_time {:?} is not a time such as 2030-01-31T12:00:00.000+0000",
                truncate_for_message(timeout.expire_time())
            ))
        })?;
        unix_time_ms = unix_time_ms.max(expiry_ms);
    }

    let application = find_application(gateway, call, request.application_id).await?;
    let update = ApplicationUpdate::SetExpiry { unix_time_ms };
    forward_update(gateway, call, &application, update).await
}

pub async fn fail_attempt(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let application = find_application(gateway, call, decode_attempt_request(call)?).await?;
    forward_update(gateway, call, &application, ApplicationUpdate::FailAttempt).await
}

pub async fn signal_container(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let application = find_application(gateway, call, decode_container_request(call)?).await?;
    let update = ApplicationUpdate::SignalContainer;
    forward_update(gateway, call, &application, update).await
}

async fn forward_update(
    gateway: &Gateway,
    call: &RpcCall,
    application: &Application,
    update: ApplicationUpdate,
) -> RpcResult<Bytes> {
    let admitted_call = call.admit_operation(Operation::UpdateApplication)?;
    let (context, request) = (admitted_call.context(), call.request());
    let result =
        operations::forward_application_update(gateway, context, application, update, request)
            .await;
    record_outcome(admitted_call, result)
}

/// Parses Hadoop's format, which is RFC 3339 with no colon in the offset, to Unix time in milliseconds.
fn parse_expire_time(text: &str) -> Option<i64> {
    let (local_time, offset) = text.split_at_checked(text.rfind(['+', '-'])?)?;
    let offset_hhmm = i64::from(offset.parse::<i16>().ok()?);
    let offset_minutes = offset_hhmm / 100 * 60 + offset_hhmm % 100;

    let time = humantime::parse_rfc3339(&format!("{local_time}Z")).ok()?;
    let local_time_ms = i64::try_from(time.duration_since(UNIX_EPOCH).ok()?.as_millis()).ok()?;
    Some(local_time_ms - offset_minutes * 60_000)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn expire_time_is_converted_to_utc() {
        for (text, expected_ms) in [
            ("1970-01-02T00:00:00.250+0000", Some(86_400_250)),
            ("1970-01-02T05:30:00.000+0530", Some(86_400_000)),
            ("1970-01-01T20:30:00.000-0330", Some(86_400_000)),
            ("1970-01-02T00:00:00.000", None),
            ("UNLIMITED", None),
            ("", None),
        ] {
            assert_eq!(parse_expire_time(text), expected_ms, "{text}");
        }
    }
}
