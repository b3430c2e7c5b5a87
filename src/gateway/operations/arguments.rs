//! Validation of the request fields that several operations have.

use std::time::Duration;

use crate::{
    error::{Error, Result},
    job, pb,
};

/// The limit on the reason that a caller specifies for a change.
pub const MAX_REASON_BYTES: usize = 1024;
pub const MAX_REQUEST_ID_BYTES: usize = 256;
/// The limit on the items of one batch call.
pub const MAX_BATCH_ITEMS: usize = 1000;
pub const MAX_LONG_POLL: Duration = Duration::from_secs(60);

/// Rejects `text` if it is longer than `max_bytes` or contains a control character.
pub fn validate_single_line(field: &str, text: &str, max_bytes: usize) -> Result<()> {
    match job::validate_single_line(field, text, max_bytes) {
        Some(violation) => Err(Error::Invalid(vec![violation])),
        None => Ok(()),
    }
}

pub fn validate_max_count(field: &str, count: usize, max_count: usize) -> Result<()> {
    if count > max_count {
        let message = format!("one call may have at most {max_count} items, not {count}");
        return Err(Error::invalid(field, "TOO_MANY", message));
    }
    Ok(())
}

/// Returns `count` capped at `max_count`, or `default_count` if it is zero.
pub fn parse_count(
    field: &str,
    count: i32,
    default_count: usize,
    max_count: usize,
) -> Result<usize> {
    match usize::try_from(count) {
        Ok(0) => Ok(default_count),
        Ok(count) => Ok(count.min(max_count)),
        Err(_) => Err(build_negative_error(field)),
    }
}

/// Returns `duration` in milliseconds, rounded up, or 0 if it is unset.
pub fn parse_duration_ms(field: &str, duration: Option<prost_types::Duration>) -> Result<i64> {
    let duration = duration.unwrap_or_default();
    if duration.seconds < 0 || duration.nanos < 0 {
        return Err(build_negative_error(field));
    }
    Ok(round_up_to_ms(duration.seconds, duration.nanos))
}

/// Returns `timestamp` as Unix time in milliseconds, rounded up.
pub fn to_unix_time_ms(timestamp: prost_types::Timestamp) -> i64 {
    round_up_to_ms(timestamp.seconds, timestamp.nanos)
}

fn round_up_to_ms(seconds: i64, nanos: i32) -> i64 {
    pb::to_millis(seconds, nanos.saturating_add(999_999))
}

fn build_negative_error(field: &str) -> Error {
    Error::invalid(field, "NEGATIVE", format!("{field} must not be negative"))
}
