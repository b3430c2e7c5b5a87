//! Routes each HTTP request to a method or a static file, and formats errors in its protocol.

use std::sync::Arc;

use futures_util::{
    FutureExt, TryFutureExt,
    future::{BoxFuture, ready},
};
use http::{Request, Response, StatusCode, header};
use hyper::body::Incoming;
use tonic::{Code, Status, body::Body, service::Routes};
use tower::{Service, ServiceExt};

use super::{peer::Peer, state::ServerState};
use crate::{
    api::{
        grpc::{
            connect,
            methods::{METHODS, Method, MethodType, find_method_index},
            middleware::{MiddlewareStack, RequestContext, build_stack},
            protocol::Protocol,
            status::build_protocol_status,
        },
        yarn_rest,
    },
    error::{Error, Result, truncate_for_message},
    gateway::operations::log_denial,
};

/// Each worker thread has its own.
pub struct RequestRouter {
    server: Arc<ServerState>,
    stack: MiddlewareStack,
    static_files: axum::Router,
}

/// The reason that a request is not a call of any method.
struct RoutingError {
    http_status: StatusCode,
    message: String,
}

impl RequestRouter {
    pub fn new(server: &Arc<ServerState>, routes: Routes, static_files: axum::Router) -> Self {
        Self {
            server: server.clone(),
            stack: build_stack(server, routes),
            static_files,
        }
    }

    pub fn server(&self) -> &ServerState {
        &self.server
    }

    pub fn route_request(
        &self,
        request: Request<Incoming>,
        peer: Arc<Peer>,
    ) -> BoxFuture<'static, Response<Body>> {
        let protocol = Protocol::from_content_type(request.headers().get(header::CONTENT_TYPE));
        let method_index = find_method_index(request.uri().path());
        let method = method_index.map(|index| &METHODS[index]);

        if let Err(error) = self.validate_client(&request, &peer, method) {
            log_denial(
                method.map_or("page", Method::name),
                peer.address,
                None,
                &error,
            );
            return ready(build_error_response(protocol, error.into())).boxed();
        }

        if request.uri().path().starts_with(yarn_rest::PATH_PREFIX) {
            let request = request.map(Body::new);
            return yarn_rest::serve_request(self.stack.clone(), request, peer).boxed();
        }
        let Some(method_index) = method_index else {
            return self.route_unknown_path(request, protocol);
        };
        if let Err(error) = validate_protocol(
            METHODS[method_index].method_type,
            protocol,
            request.method(),
        ) {
            return ready(build_routing_error_response(protocol, &error)).boxed();
        }

        let call = RequestContext::new(method_index, protocol, request.map(Body::new), peer);
        let response = self.stack.clone().call(Box::new(call));
        response
            .unwrap_or_else(move |status| build_error_response(protocol, status))
            .boxed()
    }

    /// Rejects other local users and cross-origin requests. `method` is `None` for a static file or an
    /// unknown path.
    fn validate_client(
        &self,
        request: &Request<Incoming>,
        peer: &Peer,
        method: Option<&Method>,
    ) -> Result<()> {
        if let Some(message) = &peer.local_user_denial {
            let is_public =
                method.is_some_and(|method| self.server.admission.is_public(method.operation));
            if !is_public {
                return Err(Error::Denied(message.clone()));
            }
        }
        self.server.authenticator.validate_origin(request)
    }

    fn route_unknown_path(
        &self,
        request: Request<Incoming>,
        protocol: Protocol,
    ) -> BoxFuture<'static, Response<Body>> {
        if is_get_or_head(request.method()) {
            let response = self.static_files.clone().oneshot(request);
            return response.map(|Ok(response)| response.map(Body::new)).boxed();
        }

        let error = RoutingError {
            http_status: StatusCode::NOT_FOUND,
            message: format!(
                "there is no method {:?}",
                truncate_for_message(request.uri().path())
            ),
        };
        ready(build_routing_error_response(protocol, &error)).boxed()
    }
}

fn validate_protocol(
    method_type: MethodType,
    protocol: Protocol,
    http_method: &http::Method,
) -> Result<(), RoutingError> {
    let (http_status, message) = match (method_type, protocol) {
        (MethodType::HttpGet, Protocol::PlainHttp) if is_get_or_head(http_method) => return Ok(()),
        (MethodType::HttpGet, _) => (
            StatusCode::METHOD_NOT_ALLOWED,
            "this path requires GET, with no content type",
        ),
        _ if http_method != http::Method::POST => {
            (StatusCode::METHOD_NOT_ALLOWED, "a call requires POST")
        }
        (_, Protocol::Grpc) => return Ok(()),
        _ if method_type.is_stream() => (
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "a streaming method requires gRPC",
        ),
        (_, Protocol::Connect(_)) => return Ok(()),
        // A browser sends these types to another origin only after a CORS preflight, which this
        // server never grants.
        (_, Protocol::PlainHttp) => (
            StatusCode::UNSUPPORTED_MEDIA_TYPE,
            "the content type must be application/json, application/proto or application/grpc",
        ),
    };
    Err(RoutingError {
        http_status,
        message: message.into(),
    })
}

fn is_get_or_head(http_method: &http::Method) -> bool {
    matches!(*http_method, http::Method::GET | http::Method::HEAD)
}

fn build_error_response(protocol: Protocol, status: Status) -> Response<Body> {
    match protocol {
        Protocol::Grpc => status.into_http(),
        Protocol::Connect(_) | Protocol::PlainHttp => connect::build_error_response(&status),
    }
}

fn build_routing_error_response(protocol: Protocol, error: &RoutingError) -> Response<Body> {
    let status = build_protocol_status(Code::Unimplemented, "NO_SUCH_CALL", &error.message);
    let mut response = build_error_response(protocol, status);
    if protocol != Protocol::Grpc {
        *response.status_mut() = error.http_status;
    }
    response
}
