//! The calls that read applications, their attempts and their containers.

use std::sync::Arc;

use bytes::Bytes;

use super::responses::encode_response;
use crate::{
    api::hadoop_rpc::{RpcCall, RpcException, RpcResult},
    error::Error,
    gateway::{
        Gateway,
        operations::{self, Application, ApplicationDetails, CallContext, Operation},
    },
    hadoop::pb::{self, ApplicationId, AttemptReports, ContainerReports},
};

pub async fn get_application_report(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let request: pb::GetApplicationReportRequest = call.decode_request()?;
    let application = find_application(gateway, call, request.application_id).await?;
    encode_response(&pb::GetApplicationReportResponse {
        report: Some(application.into_report()),
    })
}

pub async fn get_applications(gateway: &Arc<Gateway>, call: &RpcCall) -> RpcResult<Bytes> {
    let applications = list_reports(gateway, call, call.decode_request()?).await?;
    encode_response(&pb::GetApplicationsResponse { applications })
}

pub async fn list_reports(
    gateway: &Arc<Gateway>,
    call: &RpcCall,
    request: pb::GetApplicationsRequest,
) -> RpcResult<Vec<pb::ApplicationReport>> {
    let admitted_call = call.admit_operation(Operation::ListApplications)?;
    Ok(operations::list_applications(gateway, admitted_call.context(), request).await?)
}

pub async fn get_attempts(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let request: pb::GetApplicationAttemptsRequest = call.decode_request()?;
    let attempts = read_details::<AttemptReports>(gateway, call, request.application_id).await?;
    encode_response(&attempts.unwrap_or_default())
}

pub async fn get_attempt_report(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    match read_details::<AttemptReports>(gateway, call, decode_attempt_request(call)?).await? {
        Some(attempt) => encode_response(&attempt),
        None => Err(RpcException::ApplicationAttemptNotFound(
            "no cluster reports an attempt of the application; its diagnostics have its status"
                .into(),
        )),
    }
}

pub async fn get_containers(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    let id = decode_attempt_request(call)?;
    let containers = read_details::<ContainerReports>(gateway, call, id).await?;
    encode_response(&containers.unwrap_or_default())
}

pub async fn get_container_report(gateway: &Gateway, call: &RpcCall) -> RpcResult<Bytes> {
    match read_details::<ContainerReports>(gateway, call, decode_container_request(call)?).await? {
        Some(container) => encode_response(&container),
        None => Err(RpcException::ContainerNotFound(
            "no cluster reports a container of the application; its diagnostics have its status"
                .into(),
        )),
    }
}

/// Returns the application of any request whose first field is an attempt id.
pub fn decode_attempt_request(call: &RpcCall) -> RpcResult<Option<ApplicationId>> {
    let request: pb::GetApplicationAttemptReportRequest = call.decode_request()?;
    let attempt_id = request.application_attempt_id.unwrap_or_default();
    Ok(attempt_id.application_id)
}

/// Returns the application of any request whose first field is a container id.
pub fn decode_container_request(call: &RpcCall) -> RpcResult<Option<ApplicationId>> {
    let request: pb::GetContainerReportRequest = call.decode_request()?;
    let container_id = request.container_id.unwrap_or_default();
    let attempt_id = container_id.application_attempt_id.unwrap_or_default();
    Ok(attempt_id.application_id)
}

pub async fn find_application(
    gateway: &Gateway,
    call: &RpcCall,
    id: Option<ApplicationId>,
) -> RpcResult<Application> {
    let admitted_call = call.admit_operation(Operation::GetApplication)?;
    get_application(gateway, admitted_call.context(), id).await
}

async fn get_application(
    gateway: &Gateway,
    context: &CallContext,
    id: Option<ApplicationId>,
) -> RpcResult<Application> {
    let id = id.ok_or_else(|| RpcException::Yarn("the request has no application id".into()))?;

    match operations::get_application(gateway, context, id.into()).await {
        Err(error @ Error::NotFound { .. }) => {
            Err(RpcException::ApplicationNotFound(error.to_string()))
        }
        result => Ok(result?),
    }
}

async fn read_details<M: ApplicationDetails>(
    gateway: &Gateway,
    call: &RpcCall,
    id: Option<ApplicationId>,
) -> RpcResult<Option<M>> {
    let admitted_call = call.admit_operation(Operation::GetApplication)?;
    let context = admitted_call.context();
    let application = get_application(gateway, context, id).await?;

    let (method, request) = (call.method(), call.request());
    Ok(
        operations::read_application_details(gateway, context, &application, method, request)
            .await?,
    )
}
