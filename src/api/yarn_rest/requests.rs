//! Translates a REST request to calls of methods, so that it has their authentication, limits and audit.

use std::{sync::Arc, time::Duration};

use http::{Method, Request, Response, StatusCode, header, request::Parts};
use http_body_util::{BodyExt, Full, Limited};
use prost::Message;
use tonic::{Code, Status, body::Body};
use tower::Service;

use super::routes::ApplicationSummary;
use crate::{
    api::{
        grpc::{
            connect::build_error_response,
            methods::find_method_index,
            middleware::{MiddlewareStack, RequestContext},
            protocol::{Codec, Protocol},
            status::build_protocol_status,
        },
        server::peer::Peer,
    },
    error::{Error, Result},
    job::JobId,
    pb,
};

const CANCEL_JOB_PATH: &str = "/schedgate.v1.JobService/CancelJob";
const KILL_REASON: &str = "killed through the YARN REST API";
const MAX_BODY_BYTES: usize = 4 << 10;
const BODY_TIMEOUT: Duration = Duration::from_secs(10);

/// The path of `request` must start with [`super::PATH_PREFIX`].
pub async fn serve_request(
    stack: MiddlewareStack,
    request: Request<Body>,
    peer: Arc<Peer>,
) -> Response<Body> {
    let (mut head, body) = request.into_parts();
    // These describe the client's body, which no method receives.
    for name in [header::CONTENT_LENGTH, header::CONTENT_ENCODING] {
        head.headers.remove(name);
    }
    let is_kill = head.method == Method::PUT && head.uri.path().ends_with("/state");
    let is_read = head.method == Method::GET;

    let mut client = MethodClient { stack, head, peer };
    let result = if is_read {
        client.read_application().await
    } else if is_kill {
        kill_application(&mut client, body).await
    } else {
        let message = "an application supports only GET, and PUT of its /state";
        let status = build_protocol_status(Code::Unimplemented, "NO_SUCH_CALL", message);
        let mut response = build_error_response(&status);
        *response.status_mut() = StatusCode::METHOD_NOT_ALLOWED;
        return response;
    };
    result.unwrap_or_else(|status| build_error_response(&status))
}

/// As a ResourceManager does, responds with the state, and with 202 until the application has stopped.
async fn kill_application(client: &mut MethodClient, body: Body) -> Result<Response<Body>, Status> {
    // This authenticates the client before its body is read.
    let summary = get_summary(&client.read_application().await?)?;
    validate_kill_body(body).await?;

    match summary.job_id {
        Some(job_id) => client.cancel_job(job_id).await?,
        None if summary.is_finished => {}
        None => {
            let message =
                "the application is not one of the gateway's jobs: kill it with the yarn command";
            return Err(Error::precondition("NOT_A_JOB", message).into());
        }
    }

    let mut response = client.read_application().await?;
    if !get_summary(&response)?.is_finished {
        *response.status_mut() = StatusCode::ACCEPTED;
    }
    Ok(response)
}

fn get_summary(response: &Response<Body>) -> Result<ApplicationSummary> {
    let summary = response.extensions().get().copied();
    summary.ok_or_else(|| Error::invalid("id", "INVALID_APPLICATION_ID", "the id is not UTF-8"))
}

async fn validate_kill_body(body: Body) -> Result<()> {
    let read = Limited::new(body, MAX_BODY_BYTES).collect();
    let Ok(Ok(content)) = tokio::time::timeout(BODY_TIMEOUT, read).await else {
        let message = format!(
            "the body must have at most {MAX_BODY_BYTES} bytes, and arrive within {BODY_TIMEOUT:?}"
        );
        return Err(Error::invalid("request", "TOO_LONG", message));
    };

    let request: serde_json::Value = serde_json::from_slice(&content.to_bytes())
        .map_err(|error| Error::invalid("request", "MALFORMED_JSON", error.to_string()))?;
    if request["state"] != "KILLED" {
        let message = r#"the body must be {"state": "KILLED"}"#;
        return Err(Error::invalid("state", "UNKNOWN_STATE", message));
    }
    Ok(())
}

/// Calls methods with the credential of one request.
struct MethodClient {
    stack: MiddlewareStack,
    head: Parts,
    peer: Arc<Peer>,
}

impl MethodClient {
    async fn read_application(&mut self) -> Result<Response<Body>, Status> {
        let mut request = Request::from_parts(self.head.clone(), Body::empty());
        *request.method_mut() = Method::GET;
        self.call_method(Protocol::PlainHttp, request).await
    }

    async fn cancel_job(&mut self, job_id: JobId) -> Result<(), Status> {
        let message = pb::CancelJobRequest {
            id: job_id.to_string(),
            reason: KILL_REASON.to_owned(),
        };
        let body = Body::new(Full::<bytes::Bytes>::from(message.encode_to_vec()));

        let mut request = Request::from_parts(self.head.clone(), body);
        *request.method_mut() = Method::POST;
        *request.uri_mut() = http::Uri::from_static(CANCEL_JOB_PATH);
        self.call_method(Protocol::Connect(Codec::Proto), request)
            .await?;
        Ok(())
    }

    async fn call_method(
        &mut self,
        protocol: Protocol,
        request: Request<Body>,
    ) -> Result<Response<Body>, Status> {
        let method_index = find_method_index(request.uri().path())
            .ok_or_else(|| Error::Internal("a REST request has no method".into()))?;
        let call = RequestContext::new(method_index, protocol, request, self.peer.clone());
        self.stack.call(Box::new(call)).await
    }
}
