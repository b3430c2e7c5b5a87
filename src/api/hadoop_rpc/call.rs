//! A call as the transport passes it to the protocol's handler.

use std::{net::SocketAddr, sync::Arc, time::Instant};

use bytes::Bytes;
use prost::Message;

use super::exception::{RpcException, RpcResult};
use crate::{
    api::server::state::ServerState,
    error::Result,
    gateway::{
        Caller,
        operations::{
            AdmittedCall, CallContext, CallRequest, CallerUsage, Operation, classify_error,
        },
    },
};

#[async_trait::async_trait]
pub trait CallHandler: Send + Sync + 'static {
    /// Returns the response message, without a length prefix.
    async fn handle_call(&self, call: &RpcCall) -> RpcResult<Bytes>;
}

/// The client end of a connection, after authentication.
pub(super) struct RpcPeer {
    pub server: Arc<ServerState>,
    pub address: SocketAddr,
    pub caller: Caller,
    pub usage: Arc<CallerUsage>,
}

pub struct RpcCall {
    peer: Arc<RpcPeer>,
    method: String,
    request: Bytes,
    start_time: Instant,
}

impl RpcCall {
    pub(super) fn new(peer: Arc<RpcPeer>, method: String, request: Bytes) -> Self {
        Self {
            peer,
            method,
            request,
            start_time: Instant::now(),
        }
    }

    pub fn method(&self) -> &str {
        &self.method
    }

    /// The request message as the client encoded it, without a length prefix.
    pub fn request(&self) -> &Bytes {
        &self.request
    }

    /// Always has a user.
    #[cfg(test)]
    pub fn caller(&self) -> &Caller {
        &self.peer.caller
    }

    pub fn decode_request<M: Message + Default>(&self) -> RpcResult<M> {
        M::decode(self.request.clone()).map_err(|error| {
            RpcException::Yarn(format!(
                "the request of {} is malformed: {error}",
                self.method
            ))
        })
    }

    /// Checks the caller's role and limits for `operation`, and starts the audit record.
    pub fn admit_operation(&self, operation: Operation) -> Result<AdmittedCall> {
        self.peer.server.admission.admit_call(CallRequest {
            operation,
            caller: Ok(self.peer.caller.clone()),
            client_address: self.peer.address,
            connection_usage: &self.peer.usage,
            start_time: self.start_time,
            traceparent: String::new(),
        })
    }

    /// Admits the call for `operation`, runs `body`, and records its outcome for the audit.
    pub async fn run_operation<T>(
        &self,
        operation: Operation,
        body: impl AsyncFnOnce(&CallContext) -> Result<T>,
    ) -> Result<T> {
        let mut admitted_call = self.admit_operation(operation)?;
        let result = body(admitted_call.context()).await;
        match &result {
            Ok(_) => admitted_call.record_success(),
            Err(error) => {
                admitted_call.record_failure(classify_error(error).code, &error.to_string());
            }
        }
        result
    }
}
