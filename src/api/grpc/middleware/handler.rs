//! The innermost service. It calls the handler, and converts every failure to a status with details.

use std::{
    panic::AssertUnwindSafe,
    task::{Context, Poll},
};

use futures_util::{FutureExt, future::BoxFuture};
use http::Response;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::Service;

use super::{
    layer::{CallResult, InnerService},
    request_context::RequestContext,
};
use crate::{
    api::{grpc::status::build_protocol_status, telemetry::get_code_name},
    error::Error,
};

#[derive(Clone)]
pub struct HandlerService(Routes);

impl HandlerService {
    pub fn new(routes: Routes) -> Self {
        Self(routes.prepare())
    }
}

impl InnerService for HandlerService {}

impl Service<Box<RequestContext>> for HandlerService {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, CallResult>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Box<RequestContext>) -> Self::Future {
        let RequestContext {
            method, request, ..
        } = *call;
        let response = AssertUnwindSafe(self.0.call(request)).catch_unwind();

        Box::pin(response.map(|result| match result {
            Ok(Ok(response)) => match Status::from_header_map(response.headers()) {
                Some(status) => Err(add_error_details(status)),
                None => Ok(response),
            },
            Err(_) => {
                Err(Error::Internal(format!("the handler of {} panicked", method.name())).into())
            }
        }))
    }
}

/// Every status of the gateway has details. One without them originates from tonic, whose only internal
/// error before the response starts is a request that it cannot decode.
fn add_error_details(status: Status) -> Status {
    if !status.details().is_empty() {
        return status;
    }

    match status.code() {
        Code::Internal => Error::invalid("request", "MALFORMED_MESSAGE", status.message()).into(),
        code => build_protocol_status(code, &get_code_name(code).to_uppercase(), status.message()),
    }
}
