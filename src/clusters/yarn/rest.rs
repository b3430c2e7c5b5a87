//! Builds requests for the ResourceManager's REST API, and converts its responses.

use std::time::Duration;

use http::{Method, StatusCode};
use serde::de::DeserializeOwned;
use url::Url;

use super::{knox::to_web_url, rest_types::ErrorResponse};
use crate::clusters::{
    http::{Request, Response, join_url},
    runtime::{Backoff, DriverError, DriverResult, ErrorKind},
};

/// The first path segment of the REST API.
pub const API_ROOT: &str = "ws";
/// The maximum number of times that a task checks whether a kill or a submission has taken effect. It
/// then fails, and the next task continues.
pub const MAX_STATUS_CHECKS: usize = 8;
/// The `deSelects` value for the fields of an application that the driver never reads.
pub const UNUSED_APP_FIELDS: &str =
    "resourceRequests,timeouts,appNodeLabelExpression,amNodeLabelExpression";
const MAX_QUOTED_BYTES: usize = 4096;
/// A longer response is parsed on a blocking thread.
const MAX_INLINE_PARSE_BYTES: usize = 256 << 10;

#[derive(Clone, Copy)]
pub enum UsageDetail {
    /// Only memory and vcores, summed over all partitions.
    Totals,
    /// Each partition and custom resource, which makes the response four times as large.
    ByPartition,
}

/// Returns the delays between the checks that `MAX_STATUS_CHECKS` counts.
pub fn create_status_check_backoff() -> Backoff {
    Backoff::new(Duration::from_millis(20), Duration::from_millis(500))
}

pub fn build_request(method: Method, path_segments: &[&str]) -> Request {
    Request::new(
        method,
        &[&[API_ROOT, "v1", "cluster"], path_segments].concat(),
    )
}

/// Returns a request that lists applications.
pub fn build_list_request(usage_detail: UsageDetail) -> Request {
    let omitted_fields = match usage_detail {
        UsageDetail::Totals => format!("{UNUSED_APP_FIELDS},resourceInfo"),
        UsageDetail::ByPartition => UNUSED_APP_FIELDS.to_owned(),
    };
    build_request(Method::GET, &["apps"]).with_query("deSelects", omitted_fields)
}

/// Returns the URL of the ResourceManager's web page for an application.
pub fn build_tracking_url(manager_url: &Url, application_id: &str) -> String {
    join_url(
        &to_web_url(manager_url),
        &["cluster", "app", application_id],
    )
    .into()
}

/// Parses the response to a GET request. Any status but 200 is an error.
pub async fn parse_response<T: DeserializeOwned + Send + 'static>(
    response: Response,
) -> DriverResult<T> {
    if response.status != StatusCode::OK {
        return Err(build_read_error(&response));
    }

    let result = if response.body.len() <= MAX_INLINE_PARSE_BYTES {
        response.parse_json()
    } else {
        tokio::task::spawn_blocking(move || response.parse_json())
            .await
            .map_err(|error| DriverError::new(ErrorKind::Indeterminate, error.to_string()))?
    };
    result.map_err(|error| error.with_context("invalid ResourceManager response"))
}

/// Converts an error response. Its body may quote a job, so it becomes the diagnostics.
pub fn build_error(kind: ErrorKind, response: &Response) -> DriverError {
    let message = format!("the ResourceManager returned {}", response.status);
    DriverError::new(kind, message).with_diagnostics(&get_error_text(response))
}

/// Whether a filter or proxy returns `status` for a write that it does not pass to the REST API.
pub fn is_method_forbidden(status: StatusCode) -> bool {
    matches!(
        status,
        StatusCode::NOT_FOUND
            | StatusCode::METHOD_NOT_ALLOWED
            | StatusCode::NOT_ACCEPTABLE
            | StatusCode::PROXY_AUTHENTICATION_REQUIRED
            | StatusCode::UNSUPPORTED_MEDIA_TYPE
            | StatusCode::NOT_IMPLEMENTED
    )
}

/// Converts a response whose status satisfies [`is_method_forbidden`].
pub fn build_method_error(kind: ErrorKind, method: &Method, response: &Response) -> DriverError {
    let message = format!(
        "the ResourceManager or its proxy forbids {method} ({}): allow POST and PUT, on Dataproc in \
         yarn.resourcemanager.webapp.methods-allowed",
        response.status
    );
    DriverError::new(kind, message).with_diagnostics(&get_error_text(response))
}

/// Converts the response to a GET request. That request has no private text, so the cause of a 4xx
/// or 5xx is public. The body of any other status may list applications, and remains private.
fn build_read_error(response: &Response) -> DriverError {
    let mut error = build_error(ErrorKind::Rejected, response);
    if !response.has_error_status() {
        return error;
    }

    if let Ok(body) = response.parse_json::<ErrorResponse>()
        && let Some(message) = body.remote_exception.message
    {
        let class_name = body.remote_exception.exception;
        error = error.with_diagnostics(&format!("{class_name}: {message}"));
    }
    error.with_public_cause()
}

/// Returns the text of an error response, which may quote a job.
pub fn get_error_text(response: &Response) -> String {
    match response.parse_json::<ErrorResponse>() {
        Ok(body) => body
            .remote_exception
            .message
            .unwrap_or(body.remote_exception.exception),
        Err(_) => String::from_utf8_lossy(&response.body).into_owned(),
    }
}

/// Limits `text`, which is part of a response, to `MAX_QUOTED_BYTES`.
pub fn truncate_response_text(text: &str) -> &str {
    text[..text.floor_char_boundary(MAX_QUOTED_BYTES)].trim()
}
