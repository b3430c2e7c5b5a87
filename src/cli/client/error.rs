//! The errors of a call to the gateway, their messages, and their classification for retries.

use std::{error::Error as _, io};

use tonic::{Code, Status};
use tonic_types::StatusExt;

/// The error of a call that returned no response message.
#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// No connection was established, so no gateway received the request.
    #[error(
        "{0}\nIs a gateway running there? Start one with `schedgate serve`, or select another with --server."
    )]
    Unreachable(String),
    /// The request was sent, and may or may not have been applied.
    #[error("{0}")]
    Indeterminate(String),
    /// The gateway responded with an error status.
    #[error("{}", format_status(.0))]
    Rejected(Box<Status>),
}

/// Returns whether `error` is a gateway's error status with the code `code`.
pub fn is_rejected_with(error: &anyhow::Error, code: Code) -> bool {
    matches!(error.downcast_ref(), Some(CallError::Rejected(status)) if status.code() == code)
}

/// Returns whether `error` is a status that lists only some of the request's violations.
pub fn has_omitted_violations(error: &anyhow::Error) -> bool {
    let Some(CallError::Rejected(status)) = error.downcast_ref() else {
        return false;
    };
    let listed_count = status
        .get_details_bad_request()
        .map_or(0, |details| details.field_violations.len());
    get_violation_count(status).is_some_and(|count| count > listed_count)
}

/// Returns the total count: a status lists only the violations that fit in its trailers.
fn get_violation_count(status: &Status) -> Option<usize> {
    let info = status.get_details_error_info()?;
    info.metadata.get("violations")?.parse().ok()
}

fn format_status(status: &Status) -> String {
    let mut violations = Vec::new();
    if let Some(details) = status.get_details_bad_request() {
        for violation in details.field_violations {
            violations.push(format!("{}: {}", violation.field, violation.description));
        }
    }

    let violation_count = get_violation_count(status).unwrap_or(violations.len());
    if violation_count > violations.len() && !violations.is_empty() {
        violations.push(format!("and {} more", violation_count - violations.len()));
    }

    let message = match violations.as_slice() {
        [] if status.message().is_empty() => status.code().description().to_owned(),
        [] => status.message().to_owned(),
        [violation] => violation.clone(),
        _ => format!(
            "the request has {violation_count} violations\n{}",
            violations.join("\n")
        ),
    };
    let hint = match status.code() {
        Code::Unauthenticated => "\nPass a valid credential with --token-file or --cert-file.",
        Code::Unimplemented => "\nThe server is an older version of schedgate, or another program.",
        Code::Internal => "\nThe gateway's log has the cause.",
        _ => "",
    };
    message + hint
}

/// Returns whether a retry, on this replica or another, may succeed.
pub fn is_transient(status: &Status) -> bool {
    is_transport_error(status)
        || matches!(
            status.code(),
            Code::Unavailable | Code::DeadlineExceeded | Code::Cancelled
        )
}

/// Returns whether this process created `status` from a broken connection. Only such a status has a source.
pub fn is_transport_error(status: &Status) -> bool {
    status.source().is_some()
}

/// Returns whether the gateway rejected the call because of its load, before processing the request.
pub fn is_load_shed(status: &Status) -> bool {
    status
        .get_details_error_info()
        .is_some_and(|info| matches!(info.reason.as_str(), "OVERLOADED" | "RATE_LIMITED"))
}

/// Returns whether a connection failed on a certificate or protocol error, which a retry cannot fix.
pub fn is_tls_error(error: &anyhow::Error) -> bool {
    error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<io::Error>())
        .any(|cause| cause.kind() == io::ErrorKind::InvalidData)
}
