//! The result types of handlers, and access to what the middleware attached to a request.

use futures_util::stream::BoxStream;
use tonic::{Request, Response, Status};

use crate::{
    error::{Error, Result},
    gateway::operations::{CallContext, RequestSize},
};

pub type RpcResult<T> = Result<Response<T>, Status>;
pub type ResponseStream<T> = BoxStream<'static, Result<T, Status>>;

/// Returns the context with which `request` was admitted, and its message.
pub fn split_request<T>(mut request: Request<T>) -> Result<(CallContext, T)> {
    match request.extensions_mut().remove() {
        Some(context) => Ok((context, request.into_inner())),
        None => Err(Error::Internal(
            "a request reached its handler without admission".into(),
        )),
    }
}

pub fn get_request_size<T>(request: &Request<T>) -> RequestSize {
    request
        .extensions()
        .get()
        .copied()
        .unwrap_or(RequestSize::Small)
}
