//! A client's timeout header, and the statuses of a call that ends at its deadline or at shutdown.

use std::{
    future::pending,
    time::{Duration, Instant},
};

use http::HeaderMap;
use tokio::time::sleep_until;
use tokio_util::sync::CancellationToken;
use tonic::{Code, Status};

use crate::{
    api::grpc::status::build_protocol_status,
    error::{Error, Result, truncate_for_message},
};

const GRPC_TIMEOUT_HEADER: &str = "grpc-timeout";
const CONNECT_TIMEOUT_HEADER: &str = "connect-timeout-ms";

pub fn parse_timeout_header(headers: &HeaderMap) -> Result<Option<Duration>> {
    let (name, value, timeout) = if let Some(value) = headers.get(GRPC_TIMEOUT_HEADER) {
        let value = value.to_str().unwrap_or_default();
        (GRPC_TIMEOUT_HEADER, value, parse_grpc_timeout(value))
    } else if let Some(value) = headers.get(CONNECT_TIMEOUT_HEADER) {
        let value = value.to_str().unwrap_or_default();
        (
            CONNECT_TIMEOUT_HEADER,
            value,
            value.parse().ok().map(Duration::from_millis),
        )
    } else {
        return Ok(None);
    };

    if timeout.is_none() {
        let message = format!("invalid timeout {:?}", truncate_for_message(value));
        return Err(Error::invalid(name, "MALFORMED_HEADER", message));
    }
    Ok(timeout)
}

fn parse_grpc_timeout(text: &str) -> Option<Duration> {
    let (amount, unit) = text.split_at_checked(text.len().checked_sub(1)?)?;
    let unit = match unit {
        "H" => Duration::from_hours(1),
        "M" => Duration::from_mins(1),
        "S" => Duration::from_secs(1),
        "m" => Duration::from_millis(1),
        "u" => Duration::from_micros(1),
        "n" => Duration::from_nanos(1),
        _ => return None,
    };
    unit.checked_mul(amount.parse().ok()?)
}

/// Returns the status with which an open stream must end, at its `deadline` or at `shutdown`.
pub async fn wait_for_stream_end(deadline: Option<Instant>, shutdown: CancellationToken) -> Status {
    let wait_for_deadline = async {
        match deadline {
            Some(deadline) => sleep_until(deadline.into()).await,
            None => pending().await,
        }
    };

    match shutdown.run_until_cancelled(wait_for_deadline).await {
        Some(()) => build_deadline_error(),
        None => build_shutdown_error(),
    }
}

pub fn build_shutdown_error() -> Status {
    Error::Unavailable("this server is shutting down".into()).into()
}

pub fn build_deadline_error() -> Status {
    let message = "the deadline was exceeded; a change may still take effect";
    build_protocol_status(Code::DeadlineExceeded, "DEADLINE_EXCEEDED", message)
}
