//! Authenticates the caller, admits the call through the operations layer, enforces its deadline, and
//! reports its outcome for the audit record.

use std::{sync::Arc, time::Instant};

use futures_util::future::BoxFuture;
use http::HeaderMap;
use tokio::time::timeout_at;
use tonic::Status;

use super::{
    deadline::{
        build_deadline_error, build_shutdown_error, parse_timeout_header, wait_for_stream_end,
    },
    framing::make_cancellable,
    layer::{CallResult, InnerService, Middleware},
    request_context::RequestContext,
};
use crate::{
    api::{
        grpc::{
            forward_token::{FORWARD_TOKEN_HEADER, ForwardToken, build_invalid_token_error},
            methods::MethodType,
        },
        server::{peer::Peer, state::ServerState},
        telemetry::get_current_traceparent,
    },
    error::{Error, Result},
    gateway::{
        Caller,
        operations::{AdmittedCall, CallRequest, log_denial},
    },
};

pub struct AdmissionLayer(pub Arc<ServerState>);

impl Middleware for AdmissionLayer {
    async fn handle_call(
        &self,
        mut call: Box<RequestContext>,
        inner: impl InnerService,
    ) -> CallResult {
        let caller = self.authenticate_call(&mut call).await;
        let credential_expiry = self.watch_stream_credential(&call, &caller);
        let mut admitted_call = self.admit_call(&mut call, caller)?;

        let client_deadline = match parse_timeout_header(call.request.headers()) {
            Ok(timeout) => timeout.and_then(|timeout| call.start_time.checked_add(timeout)),
            Err(error) => return Err(record_failure(&mut admitted_call, error.into())),
        };

        // The connection remains open during a drain for as long as a call holds its peer.
        let peer = call.peer.clone();
        let is_stream = call.method.method_type.is_stream();
        let mut response = match self.call_with_deadline(call, inner, client_deadline).await {
            Ok(response) => response,
            Err(status) => return Err(record_failure(&mut admitted_call, status)),
        };
        admitted_call.record_success();

        if is_stream {
            let shutdown = self.0.shutdown.child_token();
            let stream_end = Box::pin(async move {
                let _guards = (admitted_call, peer);
                wait_for_stream_end(client_deadline, shutdown).await
            });
            response = response.map(|body| make_cancellable(body, stream_end));
        }
        if let Some(credential_expiry) = credential_expiry {
            response = response.map(|body| make_cancellable(body, credential_expiry));
        }
        Ok(response)
    }
}

impl AdmissionLayer {
    async fn authenticate_call(&self, call: &mut RequestContext) -> Result<Caller> {
        let server = &*self.0;
        if server.admission.is_public(call.method.operation) {
            return Ok(Caller::unauthenticated());
        }

        if call.request.headers().contains_key(FORWARD_TOKEN_HEADER) {
            let mut token = self.verify_forward_token(call)?;
            let identity = token.identity.take();
            if identity.is_none() && !server.authenticator.is_disabled() {
                return Err(build_invalid_token_error());
            }

            call.forward_token = Some(Box::new(token));
            if let Some(identity) = identity {
                return Ok(identity.into());
            }
        }
        authenticate_peer(server, &call.peer, call.request.headers()).await
    }

    fn verify_forward_token(&self, call: &RequestContext) -> Result<ForwardToken> {
        match &self.0.leader_locator {
            Some(locator) if call.method.operation.policy().needs_leader => {
                ForwardToken::from_header(
                    &call.request.headers()[FORWARD_TOKEN_HEADER],
                    &locator.get_shared_secret(),
                    call.method.name(),
                    &self.0.nonce_cache,
                )
            }
            _ => Err(build_invalid_token_error()),
        }
    }

    /// Adds the call's context to the request's extensions, from which the handler reads it.
    fn admit_call(
        &self,
        call: &mut RequestContext,
        caller: Result<Caller>,
    ) -> Result<AdmittedCall> {
        let forward_token = call.forward_token.as_ref();
        let admitted_call = self.0.admission.admit_call(CallRequest {
            operation: call.method.operation,
            caller,
            client_address: forward_token.map_or(call.peer.address, |token| token.client_address),
            connection_usage: &call.peer.usage,
            start_time: call.start_time,
            traceparent: if call.is_traced {
                get_current_traceparent()
            } else {
                String::new()
            },
        })?;

        call.request
            .extensions_mut()
            .insert(admitted_call.context().clone());
        Ok(admitted_call)
    }

    /// A long poll also ends at shutdown.
    async fn call_with_deadline(
        &self,
        call: Box<RequestContext>,
        mut inner: impl InnerService,
        client_deadline: Option<Instant>,
    ) -> CallResult {
        let deadline = self
            .0
            .admission
            .compute_deadline(call.start_time, client_deadline);
        let is_long_poll = call.method.method_type == MethodType::LongPoll;

        let response = timeout_at(deadline.into(), inner.call(call));
        let result = if is_long_poll {
            let result = Box::pin(self.0.shutdown.run_until_cancelled(response)).await;
            result.ok_or_else(build_shutdown_error)?
        } else {
            response.await
        };
        result.map_err(|_| build_deadline_error())?
    }

    /// For an authenticated stream, returns a future that completes when its credential has
    /// expired, has been revoked, or grants different roles.
    fn watch_stream_credential(
        &self,
        call: &RequestContext,
        caller: &Result<Caller>,
    ) -> Option<BoxFuture<'static, Status>> {
        let caller = caller.as_ref().ok()?;
        if call.method.method_type != MethodType::ServerStream || caller.user().is_none() {
            return None;
        }

        let server = self.0.clone();
        let peer = call.peer.clone();
        let headers = call.request.headers().clone();
        let method_name = call.method.name();
        let caller = caller.clone();
        Some(Box::pin(async move {
            let error = wait_for_credential_expiry(&server, &peer, &headers, &caller).await;
            log_denial(method_name, peer.address, Some(caller), &error);
            error.into()
        }))
    }
}

fn record_failure(admitted_call: &mut AdmittedCall, status: Status) -> Status {
    admitted_call.record_failure(status.code(), status.message());
    status
}

fn authenticate_peer(
    server: &ServerState,
    peer: &Peer,
    headers: &HeaderMap,
) -> impl Future<Output = Result<Caller>> {
    server
        .authenticator
        .authenticate_request(peer.address, peer.certificate.as_ref(), headers)
}

async fn wait_for_credential_expiry(
    server: &ServerState,
    peer: &Peer,
    headers: &HeaderMap,
    caller: &Caller,
) -> Error {
    loop {
        tokio::time::sleep(server.authenticator.reload_interval()).await;

        match authenticate_peer(server, peer, headers).await {
            Ok(current_caller) if current_caller == *caller => {}
            Ok(_) => {
                return Error::Unavailable(
                    "the caller's roles have changed: open the stream again".into(),
                );
            }
            Err(error) => return error,
        }
    }
}
