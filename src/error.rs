//! The errors that a call can return. The `api` module maps each to a gRPC status.

use std::time::Duration;

use crate::pb::Violation;

const MAX_QUOTED_BYTES: usize = 200;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Error {
    /// The request is invalid. Contains every violation that was found, and at least one.
    #[error("{}", format_violations(.0))]
    Invalid(Vec<Violation>),
    #[error("{kind} {name:?} was not found")]
    NotFound {
        /// One lower-case noun, such as `policy`. Clients read it as `ErrorInfo.metadata["kind"]`.
        kind: &'static str,
        name: String,
    },
    #[error("request id {request_id:?} was already used for job {job}, with a different request")]
    RequestIdReused { request_id: String, job: String },
    #[error("{0}")]
    StaleEtag(String),
    /// The request is well formed, but the current state does not allow it.
    #[error("{message}")]
    Precondition {
        reason: &'static str,
        message: String,
    },
    /// A quota or a server limit is temporarily exhausted.
    #[error("{message}")]
    Exhausted {
        reason: &'static str,
        subject: String,
        message: String,
        retry_after: Duration,
    },
    #[error(
        "the cursor is older than the retained events, or ahead of this store: list again, and watch from the returned cursor"
    )]
    CursorExpired,
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Denied(String),
    /// A transient failure. The caller should retry with the same request id.
    #[error("{0}")]
    Unavailable(String),
    /// A failure of the gateway itself. The message is logged, and never sent to the caller.
    #[error("{0}")]
    Internal(String),
}

impl Error {
    pub fn invalid(field: impl Into<String>, reason: &str, message: impl Into<String>) -> Self {
        Self::Invalid(vec![Violation::new(field, reason, message)])
    }

    pub fn not_found(kind: &'static str, name: impl ToString) -> Self {
        Self::NotFound {
            kind,
            name: truncate_for_message(&name.to_string()).into(),
        }
    }

    /// Returns the violations of [`Self::Invalid`], and an empty list for any other error.
    pub fn into_violations(self) -> Vec<Violation> {
        if let Self::Invalid(violations) = self {
            violations
        } else {
            Vec::new()
        }
    }

    pub fn precondition(reason: &'static str, message: impl Into<String>) -> Self {
        Self::Precondition {
            reason,
            message: message.into(),
        }
    }
}

fn format_violations(violations: &[Violation]) -> String {
    violations
        .iter()
        .map(|violation| format!("{}: {}", violation.field, violation.message))
        .collect::<Vec<_>>()
        .join("; ")
}

/// Returns the prefix of `text`, of at most `MAX_QUOTED_BYTES`, that an error message may quote.
pub fn truncate_for_message(text: &str) -> &str {
    &text[..text.floor_char_boundary(MAX_QUOTED_BYTES)]
}

/// Returns `name` up to and including its first `=`. The remainder is probably a variable's value,
/// which may be secret, so an error message must not quote it.
pub fn strip_value(name: &str) -> &str {
    name.split_inclusive('=').next().unwrap_or_default()
}
