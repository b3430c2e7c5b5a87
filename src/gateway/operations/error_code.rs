//! Maps an [`Error`] to its canonical `google.rpc` code, which audit records and every ingress use.

use tonic::Code;

use crate::error::Error;

pub struct ErrorClass {
    pub code: Code,
    /// The stable value of `ErrorInfo.reason`.
    pub reason: &'static str,
}

pub fn classify_error(error: &Error) -> ErrorClass {
    let (code, reason) = match error {
        Error::Invalid(_) => (Code::InvalidArgument, "INVALID_REQUEST"),
        Error::NotFound { .. } => (Code::NotFound, "NOT_FOUND"),
        Error::RequestIdReused { .. } => (Code::AlreadyExists, "REQUEST_ID_REUSED"),
        Error::StaleEtag(_) => (Code::Aborted, "STALE_ETAG"),
        Error::Precondition { reason, .. } => (Code::FailedPrecondition, *reason),
        Error::Exhausted { reason, .. } => (Code::ResourceExhausted, *reason),
        Error::CursorExpired => (Code::OutOfRange, "CURSOR_EXPIRED"),
        Error::Unauthenticated(_) => (Code::Unauthenticated, "UNAUTHENTICATED"),
        Error::Denied(_) => (Code::PermissionDenied, "PERMISSION_DENIED"),
        Error::Unavailable(_) => (Code::Unavailable, "UNAVAILABLE"),
        Error::Internal(_) => (Code::Internal, "INTERNAL"),
    };
    ErrorClass { code, reason }
}
