//! The error type of all drivers. It separates the gateway's message from the cluster's private text.

use std::{fmt, time::Duration};

use super::assigned_job::AssignedJob;
use crate::job::{JobUpdate, StatusChange};

/// Below the limit of the stored diagnostics, so that storing them does not remove their end.
const MAX_DIAGNOSTICS_BYTES: usize = 4000;
const MAX_PUBLIC_CAUSE_BYTES: usize = 1024;
const MAX_RETRY_DELAY: Duration = Duration::from_mins(5);
const ELLIPSIS: &str = " [...] ";

pub type DriverResult<T> = Result<T, DriverError>;

/// What an error proves about the one request that failed. It proves nothing about earlier requests.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ErrorKind {
    /// The request had no effect and never will. It may succeed if it is retried.
    NotSent,
    /// The request may have had an effect, or may still have one.
    Indeterminate,
    /// The cluster rejected the request. A submission has this kind only if it did not start the job.
    Rejected,
    /// The cluster rejected the gateway's identity, host or HTTP method, regardless of the job.
    Unauthorized,
    /// A store operation failed. A write may have been committed.
    Store,
}

/// `Display` and `Debug` omit the diagnostics, so the error is safe to log and to show to any user.
#[derive(Clone, thiserror::Error)]
#[error("{message}")]
pub struct DriverError {
    kind: ErrorKind,
    message: String,
    diagnostics: String,
    retry_delay: Duration,
}

impl DriverError {
    /// `message` must be composed by the gateway.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self {
            kind,
            message: message.into(),
            diagnostics: String::new(),
            retry_delay: Duration::ZERO,
        }
    }

    /// Describes a response from `url` that cannot be parsed. The text of `error` may quote the response.
    pub fn from_json_error(url: &url::Url, error: &serde_json::Error) -> Self {
        let message = format!(
            "the response of {url} is not the expected JSON at line {}, column {}",
            error.line(),
            error.column()
        );
        Self::new(ErrorKind::Indeterminate, message).with_diagnostics(&error.to_string())
    }

    /// Attaches text from the cluster or the job, which may contain secrets.
    pub fn with_diagnostics(self, diagnostics: &str) -> Self {
        Self {
            diagnostics: truncate_diagnostics(diagnostics),
            ..self
        }
    }

    /// Moves the diagnostics into the message, on one line. Call it only for an error response to a
    /// request that contained no private text, since the message is logged and shown to every user.
    pub fn with_public_cause(self) -> Self {
        let tokens: Vec<_> = self.diagnostics.split_whitespace().collect();
        let mut cause = tokens.join(" ");
        if cause.is_empty() {
            return self;
        }

        cause.truncate(cause.floor_char_boundary(MAX_PUBLIC_CAUSE_BYTES));
        Self::new(self.kind, format!("{}: {cause}", self.message))
            .with_retry_delay(self.retry_delay)
    }

    /// Attaches the delay that the cluster requests before a retry, up to `MAX_RETRY_DELAY`.
    pub fn with_retry_delay(self, retry_delay: Duration) -> Self {
        Self {
            retry_delay: retry_delay.min(MAX_RETRY_DELAY),
            ..self
        }
    }

    pub fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Prefixes the message with `context`.
    pub fn with_context(self, context: &str) -> Self {
        Self {
            message: format!("{context}: {}", self.message),
            ..self
        }
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Zero if the cluster requested no delay.
    pub fn retry_delay(&self) -> Duration {
        self.retry_delay
    }

    /// Whether the cluster rejected either the request or the gateway's identity.
    pub fn is_rejection(&self) -> bool {
        matches!(self.kind, ErrorKind::Rejected | ErrorKind::Unauthorized)
    }

    /// Returns the message followed by the cluster's text, so it belongs only in a job's diagnostics.
    pub fn format_with_diagnostics(&self) -> String {
        truncate_diagnostics(&format!("{}: {}", self.message, self.diagnostics))
    }

    /// Returns the update for a job that certainly never ran, and that this cluster rejects.
    pub fn to_rejected_update(&self, assigned: AssignedJob) -> JobUpdate {
        JobUpdate {
            diagnostics: self.diagnostics.clone(),
            ..assigned.build_update(StatusChange::Rejected(self.message.clone()))
        }
    }

    /// Returns the update for a job that certainly never ran, and may be assigned here again.
    pub fn to_requeued_update(&self, assigned: AssignedJob) -> JobUpdate {
        JobUpdate {
            diagnostics: self.diagnostics.clone(),
            ..assigned.build_update(StatusChange::Requeued(self.message.clone()))
        }
    }

    /// Returns an update that stores the error and preserves the job's state. The diagnostics repeat the
    /// message, because a job with a stop request shows the stop reason as its message.
    pub fn to_message_update(&self, assigned: AssignedJob) -> JobUpdate {
        JobUpdate {
            message: self.message.clone(),
            diagnostics: self.format_with_diagnostics(),
            ..assigned.build_update(StatusChange::Unchanged)
        }
    }
}

impl fmt::Debug for DriverError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{:?}: {}", self.kind, self.message)
    }
}

impl From<crate::error::Error> for DriverError {
    fn from(error: crate::error::Error) -> Self {
        Self::new(ErrorKind::Store, error.to_string())
    }
}

/// Limits `text` to `MAX_DIAGNOSTICS_BYTES` by removing its middle: clusters state the cause at either end.
pub fn truncate_diagnostics(text: &str) -> String {
    let text = text.trim();
    if text.len() <= MAX_DIAGNOSTICS_BYTES {
        return text.to_owned();
    }

    let half_length = (MAX_DIAGNOSTICS_BYTES - ELLIPSIS.len()) / 2;
    let head = &text[..text.floor_char_boundary(half_length)];
    let tail = &text[text.ceil_char_boundary(text.len() - half_length)..];
    format!("{head}{ELLIPSIS}{tail}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn formatting_omits_the_diagnostics() {
        let url = "http://127.0.0.1".parse().unwrap();
        let json_error = serde_json::from_str::<i64>("\"hunter2\"").unwrap_err();
        let error = DriverError::from_json_error(&url, &json_error);

        assert!(error.format_with_diagnostics().contains("hunter2"));
        assert!(!format!("{error} {error:?}").contains("hunter2"));
    }

    #[test]
    fn public_cause_is_one_line_of_limited_length() {
        let cause = format!("first\n  second {}", "é".repeat(1500));
        let error = DriverError::new(ErrorKind::Rejected, "403").with_diagnostics(&cause);

        let message = error.with_public_cause().to_string();

        assert!(message.starts_with("403: first second é"));
        assert!(message.len() <= "403: ".len() + MAX_PUBLIC_CAUSE_BYTES);
    }

    #[test]
    fn truncate_diagnostics_retains_both_ends() {
        let truncated = truncate_diagnostics(&format!("start{}end", "é".repeat(5000)));

        assert!(truncated.len() <= MAX_DIAGNOSTICS_BYTES);
        assert!(truncated.starts_with("start"));
        assert!(truncated.ends_with("end"));
    }
}
