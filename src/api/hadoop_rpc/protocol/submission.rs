//! The calls `getNewApplication` and `submitApplication`.

use super::submission_context::parse_submission_context;
use crate::{
    api::hadoop_rpc::{RpcCall, RpcException, RpcResult},
    error::Error,
    gateway::{
        Gateway,
        operations::{self, Operation},
    },
    hadoop::pb,
};

/// The limit on an encoded `SubmitApplicationRequest`. A typical one is on the order of kilobytes.
const MAX_SUBMISSION_BYTES: usize = 1 << 20;

pub async fn get_new_application(
    gateway: &Gateway,
    call: &RpcCall,
) -> RpcResult<pb::GetNewApplicationResponse> {
    let application = call
        .run_operation(Operation::CreateApplicationId, async |context| {
            operations::create_application_id(gateway, context)
        })
        .await?;

    let snapshot = gateway.get_snapshot();
    let resource_types = snapshot.state.queues.resource_types();
    let maximum = pb::Resource::from_resources(&application.max_container_size);
    Ok(pb::GetNewApplicationResponse {
        application_id: Some(application.id.into()),
        maximum_capability: Some(maximum.with_declarations(resource_types)),
    })
}

pub async fn submit_application(gateway: &Gateway, call: &RpcCall) -> RpcResult<()> {
    let result = call
        .run_operation(Operation::SubmitJob, async |context| {
            let request = call.request().clone();
            if request.len() > MAX_SUBMISSION_BYTES {
                let message = format!(
                    "the submission is {} bytes, but at most {MAX_SUBMISSION_BYTES} are allowed",
                    request.len()
                );
                return Err(Error::invalid("request", "TOO_LONG", message));
            }

            let queues = gateway.get_snapshot().state.queues.clone();
            let application = parse_submission_context(request, queues.resource_types())?;
            operations::submit_application(gateway, context, application).await
        })
        .await;
    result.map_err(to_rejection)
}

/// A client prints only the exception's message, so that names its source and each invalid value.
fn to_rejection(error: Error) -> RpcException {
    let exception = match error {
        Error::Invalid(mut violations) => {
            for violation in &mut violations {
                if !violation.message.contains(&violation.value) {
                    violation.message += &format!(" (the value is {})", violation.value);
                }
            }
            Error::Invalid(violations).into()
        }
        other => other.into(),
    };

    match exception {
        RpcException::Yarn(message) => {
            RpcException::Yarn(format!("schedgate rejected the application: {message}"))
        }
        other => other,
    }
}
