//! Adapts one async function to a tower layer.

use std::{
    sync::Arc,
    task::{Context, Poll},
};

use futures_util::future::BoxFuture;
use http::Response;
use tonic::{Status, body::Body};
use tower::{Layer, Service, layer::layer_fn};

use super::request_context::RequestContext;

/// A response, or the status of a call that failed before its first message.
pub type CallResult = Result<Response<Body>, Status>;

/// The service that a layer wraps. It is always ready: an overloaded server rejects calls, and does not
/// apply backpressure.
pub trait InnerService:
    Service<
        Box<RequestContext>,
        Response = Response<Body>,
        Error = Status,
        Future = BoxFuture<'static, CallResult>,
    > + Clone
    + Send
    + Sync
    + 'static
{
}

pub trait Middleware: Send + Sync + 'static {
    fn handle_call(
        &self,
        call: Box<RequestContext>,
        inner: impl InnerService,
    ) -> impl Future<Output = CallResult> + Send;
}

pub fn into_layer<M, S>(middleware: M) -> impl Layer<S, Service = MiddlewareService<M, S>> {
    let middleware = Arc::new(middleware);
    layer_fn(move |inner| {
        MiddlewareService(Arc::new(ServiceParts {
            middleware: middleware.clone(),
            inner,
        }))
    })
}

pub struct MiddlewareService<M, S>(Arc<ServiceParts<M, S>>);

struct ServiceParts<M, S> {
    middleware: Arc<M>,
    inner: S,
}

impl<M, S> Clone for MiddlewareService<M, S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<M: Middleware, S: InnerService> InnerService for MiddlewareService<M, S> {}

impl<M: Middleware, S: InnerService> Service<Box<RequestContext>> for MiddlewareService<M, S> {
    type Response = Response<Body>;
    type Error = Status;
    type Future = BoxFuture<'static, CallResult>;

    fn poll_ready(&mut self, _: &mut Context) -> Poll<Result<(), Status>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, call: Box<RequestContext>) -> Self::Future {
        let parts = self.0.clone();
        Box::pin(async move {
            parts
                .middleware
                .handle_call(call, parts.inner.clone())
                .await
        })
    }
}
