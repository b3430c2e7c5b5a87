//! A request as it passes through the middleware.

use std::{sync::Arc, time::Instant};

use http::Request;
use tonic::body::Body;

use crate::{
    api::{
        grpc::{
            forward_token::ForwardToken,
            methods::{METHODS, Method},
            protocol::Protocol,
        },
        server::peer::Peer,
    },
    error::{Error, Result},
    gateway::operations::CallContext,
};

pub struct RequestContext {
    /// The index of `method` in [`METHODS`].
    pub method_index: usize,
    pub method: &'static Method,
    pub protocol: Protocol,
    pub request: Request<Body>,
    pub peer: Arc<Peer>,
    pub start_time: Instant,
    /// Whether the call has a tracing span.
    pub is_traced: bool,
    /// Set if another replica forwarded the call.
    pub forward_token: Option<Box<ForwardToken>>,
}

impl RequestContext {
    pub fn new(
        method_index: usize,
        protocol: Protocol,
        request: Request<Body>,
        peer: Arc<Peer>,
    ) -> Self {
        Self {
            method_index,
            method: &METHODS[method_index],
            protocol,
            request,
            peer,
            start_time: Instant::now(),
            is_traced: false,
            forward_token: None,
        }
    }

    /// Fails above the admission layer.
    pub fn get_call_context(&self) -> Result<&CallContext> {
        let context = self.request.extensions().get();
        context.ok_or_else(|| Error::Internal("a request bypassed admission".into()))
    }
}
