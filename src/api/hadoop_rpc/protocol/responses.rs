//! Converts the results of operations to responses and exceptions.

use bytes::Bytes;
use prost::Message;
use tonic::Code;

use crate::{
    api::hadoop_rpc::{RpcException, RpcResult},
    clusters::ForwardError,
    gateway::operations::{AdmittedCall, ApplicationError, ApplicationResult, classify_error},
};

/// A ResourceManager wraps this exception in a `YarnException`.
const ACCESS_EXCEPTION_NAME: &str = "AccessControlException";

pub fn encode_response(message: &impl Message) -> RpcResult<Bytes> {
    Ok(message.encode_to_vec().into())
}

impl From<ApplicationError> for RpcException {
    fn from(error: ApplicationError) -> Self {
        match error {
            ApplicationError::Gateway(error) => error.into(),
            ApplicationError::Cluster(ForwardError::Unavailable(message)) => {
                Self::Retriable(message)
            }
            ApplicationError::Cluster(ForwardError::Exception {
                class_name,
                message,
            }) => Self::Relayed {
                class_name,
                message,
            },
        }
    }
}

/// Writes the audit record of a change. It omits a cluster's message, which is private text.
pub fn record_outcome<T>(
    mut admitted_call: AdmittedCall,
    result: ApplicationResult<T>,
) -> RpcResult<T> {
    match &result {
        Ok(_) => admitted_call.record_success(),
        Err(ApplicationError::Gateway(error)) => {
            admitted_call.record_failure(classify_error(error).code, &error.to_string());
        }
        Err(ApplicationError::Cluster(error)) => {
            admitted_call.record_failure(classify_cluster_error(error), &error.to_string());
        }
    }
    Ok(result?)
}

fn classify_cluster_error(error: &ForwardError) -> Code {
    match error {
        ForwardError::Unavailable(_) => Code::Unavailable,
        ForwardError::Exception {
            class_name,
            message,
        } => {
            if class_name.ends_with(ACCESS_EXCEPTION_NAME)
                || message.contains(ACCESS_EXCEPTION_NAME)
            {
                Code::PermissionDenied
            } else {
                Code::FailedPrecondition
            }
        }
    }
}
