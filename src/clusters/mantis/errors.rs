//! Converts a master's error responses, and determines what an error proves about a submission.

use std::time::{Duration, SystemTime};

use http::{StatusCode, header};
use serde_json::Value;

use crate::clusters::{
    http::{Response, is_gateway_auth_error},
    runtime::{DriverError, ErrorKind},
};

/// The prefixes of the errors that a master returns with status 500 before it creates a job.
const VALIDATION_ERROR_PREFIXES: [&str; 16] = [
    "No Job SLA provided",
    "Invalid null duration type",
    "No stages defined in scheduling info",
    "No definition for stage ",
    "Number of instance for stage ",
    "cpuCores must be ",
    "memory must be ",
    "disk must be ",
    "numPorts must be ",
    "custom port configuration ",
    "Must provide user in request",
    // Two scheduling attributes have the same key.
    "Duplicate key ",
    // A part of the definition, a label, a label's name or a scheduling attribute's value is null.
    "Cannot invoke \"io.mantisrx.runtime.",
    "Cannot invoke \"io.mantisrx.common.Label.",
    "Cannot invoke \"java.lang.CharSequence.length()\"",
    "caught exception: java.lang.NullPointerException: Cannot invoke \"String.isEmpty()\"",
];

/// Determines what an error response to a submission of `user` proves.
pub fn classify_submit_error(response: &Response, user: &str) -> ErrorKind {
    let error_text = get_error_text(response);

    match response.status {
        // A proxy can return 503 after it forwarded the request, so only the master's own 503 is `NotSent`.
        StatusCode::SERVICE_UNAVAILABLE if error_text.contains("awaiting to be ready") => {
            ErrorKind::NotSent
        }
        StatusCode::TOO_MANY_REQUESTS => ErrorKind::NotSent,
        StatusCode::INTERNAL_SERVER_ERROR if is_definite_rejection(&error_text) => {
            ErrorKind::Rejected
        }
        status if is_gateway_auth_error(status, &error_text, user) => ErrorKind::Unauthorized,
        // A master reads the new job before it responds, and also returns a 404 from that read.
        StatusCode::NOT_FOUND if !is_missing_job_cluster(&error_text) => ErrorKind::Indeterminate,
        StatusCode::REQUEST_TIMEOUT => ErrorKind::Indeterminate,
        status if status.is_client_error() => ErrorKind::Rejected,
        _ => ErrorKind::Indeterminate,
    }
}

/// Converts an error response. Its body may quote the request, so it becomes the diagnostics.
pub fn build_error(kind: ErrorKind, response: &Response) -> DriverError {
    let error_text = get_error_text(response);
    let cause = if is_missing_job_cluster(&error_text) {
        ": the job cluster does not exist"
    } else if error_text.trim_end().ends_with("in disabled State") {
        ": the job cluster is disabled"
    } else {
        ""
    };

    DriverError::new(kind, format!("Mantis returned {}{cause}", response.status))
        .with_diagnostics(&error_text)
        .with_retry_delay(parse_retry_after(response).unwrap_or_default())
}

/// Converts the response to a GET request that concerns no single job. The cause of a 4xx or 5xx is
/// public. The body of any other status may list jobs, and remains private.
pub fn build_read_error(kind: ErrorKind, response: &Response) -> DriverError {
    let error = build_error(kind, response);
    if response.has_error_status() {
        error.with_public_cause()
    } else {
        error
    }
}

/// Whether the text of a 500 proves that no job runs. Any unknown text may follow a submission that
/// succeeded, as the master's `AskTimeoutException` and a proxy's errors do.
fn is_definite_rejection(error_text: &str) -> bool {
    let mut prefixes = VALIDATION_ERROR_PREFIXES.iter();
    let has_failed_validation = prefixes.any(|prefix| error_text.starts_with(prefix));
    let has_failed_initialization =
        error_text.starts_with("Job ") && error_text.trim_end().ends_with(" submission failed");

    has_failed_validation || has_failed_initialization
}

/// Returns the text of an error response, whose body is JSON or plain text.
fn get_error_text(response: &Response) -> String {
    let body: Value = response.parse_json().unwrap_or_default();

    match body.get("error") {
        Some(Value::String(text)) => text.clone(),
        Some(Value::Null) => "the master's response states no cause".to_owned(),
        _ => String::from_utf8_lossy(&response.body).into_owned(),
    }
}

/// The master returns the first text for a submission, and the second for a read of the job cluster.
fn is_missing_job_cluster(error_text: &str) -> bool {
    (error_text.starts_with("Job Cluster ") && error_text.ends_with("doesn't exist"))
        || error_text.starts_with("No such Job cluster ")
}

/// Parses `Retry-After`, which is a number of seconds or a date.
fn parse_retry_after(response: &Response) -> Option<Duration> {
    let text = response.headers.get(header::RETRY_AFTER)?.to_str().ok()?;
    if let Ok(seconds) = text.parse() {
        return Some(Duration::from_secs(seconds));
    }

    let retry_time = httpdate::parse_http_date(text).ok()?;
    retry_time.duration_since(SystemTime::now()).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_delay_is_read_from_seconds_or_date_and_is_limited() {
        for (retry_after, expected_seconds) in [
            ("7", 7),
            ("18446744073709551615", 300),
            ("Fri, 31 Dec 9999 23:59:59 GMT", 300),
            ("Sun, 06 Nov 1994 08:49:37 GMT", 0),
            ("-1", 0),
        ] {
            let response = Response {
                status: StatusCode::TOO_MANY_REQUESTS,
                headers: FromIterator::from_iter([(
                    header::RETRY_AFTER,
                    retry_after.parse().unwrap(),
                )]),
                body: bytes::Bytes::new(),
                base_url: "http://127.0.0.1".parse().unwrap(),
            };

            let error = build_read_error(ErrorKind::Rejected, &response);
            assert_eq!(
                error.retry_delay().as_secs(),
                expected_seconds,
                "{retry_after}"
            );
        }
    }
}
