//! Converts an [`Error`] to a gRPC status with `google.rpc` details, or to a batch item's `Refusal`.
//!
//! Clients drop a response whose trailers exceed 8 KiB, so text is truncated and only the first
//! violations are listed. `ErrorInfo` has their total count.

use std::{collections::HashMap, time::Duration};

use tonic::{Code, Status, metadata::MetadataMap};
use tonic_types::{ErrorDetails, FieldViolation, StatusExt};

use crate::{
    error::{Error, truncate_for_message},
    gateway::operations::classify_error,
    pb::{Refusal, Violation, size::truncate_to_bytes},
};

const DOMAIN: &str = "schedgate";
/// The delay that gRPC's built-in retries apply.
const RETRY_PUSHBACK: &str = "grpc-retry-pushback-ms";
const UNAVAILABLE_RETRY_DELAY: Duration = Duration::from_millis(250);
/// A message is sent twice, percent-encoded and in base64, and that of a quota failure a third
/// time. See [`truncate_message`] for how its size is counted.
const MAX_MESSAGE_BYTES: usize = 1200;
const MAX_VIOLATIONS_BYTES: usize = 3000;
/// The tags and lengths around the three strings of one violation.
const VIOLATION_OVERHEAD_BYTES: usize = 12;
/// Small enough for 1,000 rejected items in one response.
const MAX_ITEM_MESSAGE_BYTES: usize = 500;

impl From<Error> for Status {
    fn from(error: Error) -> Self {
        let class = classify_error(&error);
        let message = to_client_message(&error);
        let mut details = ErrorDetails::new();
        let mut metadata = HashMap::<String, String>::new();
        let mut trailers = MetadataMap::new();

        match error {
            Error::Invalid(violations) => {
                metadata.insert("violations".into(), violations.len().to_string());
                details.set_bad_request(build_field_violations(&violations));
            }
            Error::NotFound { kind, name } => {
                metadata.insert("kind".into(), kind.into());
                metadata.insert("name".into(), truncate_for_message(&name).into());
            }
            Error::RequestIdReused { job, .. } => {
                metadata.insert("job".into(), truncate_for_message(&job).into());
            }
            Error::Exhausted {
                subject,
                retry_after,
                ..
            } => {
                details.add_quota_failure_violation(truncate_for_message(&subject), &message);
                details.set_retry_info(Some(retry_after));
                let delay_ms = i32::try_from(retry_after.as_micros().div_ceil(1000));
                trailers.insert(RETRY_PUSHBACK, delay_ms.unwrap_or(i32::MAX).into());
            }
            Error::Unavailable(_) => {
                // A pushback would replace the client's backoff, and exhaust its attempts before a failover
                // ends.
                details.set_retry_info(Some(UNAVAILABLE_RETRY_DELAY));
            }
            Error::Internal(_)
            | Error::StaleEtag(_)
            | Error::Precondition { .. }
            | Error::CursorExpired
            | Error::Unauthenticated(_)
            | Error::Denied(_) => {}
        }

        details.set_error_info(class.reason, DOMAIN, metadata);
        Status::with_error_details_and_metadata(class.code, message, details, trailers)
    }
}

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        let class = classify_error(&error);
        let mut message = to_client_message(&error);
        message.truncate(message.floor_char_boundary(MAX_ITEM_MESSAGE_BYTES));

        let mut violations = error.into_violations();
        truncate_to_bytes(&mut violations, MAX_VIOLATIONS_BYTES);

        Self {
            code: class.code.into(),
            reason: class.reason.into(),
            message,
            violations,
        }
    }
}

/// Builds the status of a protocol error, which has no [`Error`] variant.
pub fn build_protocol_status(code: Code, reason: &str, message: &str) -> Status {
    let details = ErrorDetails::with_error_info(reason, DOMAIN, HashMap::new());
    Status::with_error_details(code, truncate_message(message), details)
}

/// The cause of an internal error is logged, and never returned to the client.
fn to_client_message(error: &Error) -> String {
    if let Error::Internal(cause) = error {
        tracing::error!(cause, "a call failed");
        return "internal error: see the gateway's log for the cause".into();
    }
    truncate_message(&error.to_string())
}

/// Converts as many leading `violations` as fit in [`MAX_VIOLATIONS_BYTES`].
fn build_field_violations(violations: &[Violation]) -> Vec<FieldViolation> {
    let mut field_violations = Vec::new();
    let mut total_bytes = 0;

    for violation in violations {
        let converted = FieldViolation {
            field: truncate_for_message(&violation.field).into(),
            description: truncate_message(&violation.message),
            reason: truncate_for_message(&violation.reason).into(),
            localized_message: None,
        };
        total_bytes += converted.field.len()
            + converted.description.len()
            + converted.reason.len()
            + VIOLATION_OVERHEAD_BYTES;
        if total_bytes > MAX_VIOLATIONS_BYTES {
            break;
        }
        field_violations.push(converted);
    }
    field_violations
}

/// Truncates `text` to [`MAX_MESSAGE_BYTES`], counting three for each byte that a header might
/// percent-encode.
fn truncate_message(text: &str) -> String {
    let mut encoded_bytes = 0;
    for (index, byte) in text.bytes().enumerate() {
        encoded_bytes += if byte.is_ascii_alphanumeric() { 1 } else { 3 };
        if encoded_bytes > MAX_MESSAGE_BYTES {
            return format!("{}...", &text[..text.floor_char_boundary(index)]);
        }
    }
    text.into()
}
