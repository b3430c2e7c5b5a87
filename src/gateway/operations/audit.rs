//! The audit log: one line, with the target `audit`, for each change and each denial.

use std::{
    net::SocketAddr,
    num::NonZeroU32,
    sync::{
        LazyLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use governor::{DefaultDirectRateLimiter, Quota, RateLimiter};
use tonic::Code;

use super::{
    audit_details::{AuditDetails, Denials},
    error_code::classify_error,
    operation::Operation,
};
use crate::{error::Error, gateway::Caller};

const MAX_ERROR_MESSAGE_BYTES: usize = 1200;
/// Any client can cause a denial without a credential, so those lines are rate limited.
const UNAUTHENTICATED_LINES_PER_MINUTE: NonZeroU32 = NonZeroU32::new(100).unwrap();

/// Global, because the log is.
static UNAUTHENTICATED_LOG_LIMITER: LazyLock<DefaultDirectRateLimiter> =
    LazyLock::new(|| RateLimiter::direct(Quota::per_minute(UNAUTHENTICATED_LINES_PER_MINUTE)));
static SUPPRESSED_LINE_COUNT: AtomicU64 = AtomicU64::new(0);

/// Logs the number of lines that the rate limit has suppressed since the previous call.
pub fn log_suppressed_count() {
    let suppressed_count = SUPPRESSED_LINE_COUNT.swap(0, Relaxed);
    if suppressed_count > 0 {
        tracing::info!(
            target: "audit",
            left_out = suppressed_count,
            "more calls without a valid credential were denied"
        );
    }
}

/// Logs `error` if it is a denial, for an event outside admission: a TLS handshake, a request from
/// a forbidden origin, or an open stream whose credential is no longer valid.
pub fn log_denial(
    name: &'static str,
    client_address: SocketAddr,
    caller: Option<Caller>,
    error: &Error,
) {
    let mut record = AuditRecord {
        name,
        client_address,
        caller,
        is_line_required: false,
    };
    record.log_error(error);
}

#[derive(Clone, Copy)]
enum AuditOutcome {
    Succeeded,
    Denied,
    Rejected,
    /// The call ended while its change could still be committed.
    Unknown,
}

impl AuditOutcome {
    /// The documented value of the `outcome` field.
    fn as_str(self) -> &'static str {
        match self {
            Self::Succeeded => "done",
            Self::Denied => "denied",
            Self::Rejected => "refused",
            Self::Unknown => "unknown",
        }
    }
}

/// The audit record of one call. If it is dropped without an outcome, the call's change may still
/// be committed, and it logs that the outcome is unknown.
pub struct AuditRecord {
    name: &'static str,
    client_address: SocketAddr,
    caller: Option<Caller>,
    /// Whether a line must still be written, regardless of the outcome.
    is_line_required: bool,
}

impl AuditRecord {
    /// `caller` is `None` if authentication failed.
    pub fn new(operation: Operation, client_address: SocketAddr, caller: Option<Caller>) -> Self {
        Self {
            name: operation.name(),
            client_address,
            caller,
            is_line_required: operation.policy().is_audited,
        }
    }

    pub fn log_success(&mut self, details: &AuditDetails) {
        if self.is_line_required {
            let change = details.change.get().map(ToString::to_string);
            self.write_line(AuditOutcome::Succeeded, Code::Ok, change.as_deref(), None);
        }

        if let Some(denials) = details.denials.get() {
            self.log_denials(Code::PermissionDenied, denials);
        }
    }

    pub fn log_error(&mut self, error: &Error) {
        let mut message = error.to_string();
        message.truncate(message.floor_char_boundary(MAX_ERROR_MESSAGE_BYTES));
        self.log_failure(classify_error(error).code, &message, None);
    }

    pub fn log_failure(&mut self, code: Code, message: &str, denials: Option<&Denials>) {
        match (code, denials) {
            (Code::InvalidArgument, Some(denials)) => self.log_denials(code, denials),
            (Code::Unauthenticated | Code::PermissionDenied, _) => {
                self.write_line(AuditOutcome::Denied, code, Some(message), None);
            }
            _ if !self.is_line_required => {}
            (Code::DeadlineExceeded | Code::Unavailable | Code::Internal, _) => {
                self.write_line(AuditOutcome::Unknown, code, None, None);
            }
            // The message of any other error may quote the request.
            _ => self.write_line(AuditOutcome::Rejected, code, None, None),
        }
    }

    fn log_denials(&mut self, code: Code, denials: &Denials) {
        self.write_line(
            AuditOutcome::Denied,
            code,
            Some(&denials.first_message),
            Some(denials.count),
        );
    }

    fn write_line(
        &mut self,
        outcome: AuditOutcome,
        code: Code,
        detail: Option<&str>,
        item_count: Option<usize>,
    ) {
        self.is_line_required = false;

        let user = self.caller.as_ref().map(Caller::name);
        if user.is_none() && UNAUTHENTICATED_LOG_LIMITER.check().is_err() {
            SUPPRESSED_LINE_COUNT.fetch_add(1, Relaxed);
            return;
        }

        tracing::info!(
            target: "audit",
            rpc = self.name,
            user,
            from = %self.client_address,
            outcome = outcome.as_str(),
            ?code,
            items = item_count,
            detail
        );
    }
}

impl Drop for AuditRecord {
    fn drop(&mut self) {
        if self.is_line_required {
            self.write_line(AuditOutcome::Unknown, Code::Cancelled, None, None);
        }
    }
}
