//! The first argument of every operation after `gateway`, and the proof that a call was admitted.

use std::sync::Arc;

use crate::{
    error::{Error, Result},
    gateway::{
        Caller,
        operations::{
            audit_details::{AuditDetails, Change, Denials},
            limiter::{BlockingPool, CallerUsage},
            operation::Operation,
        },
    },
};

/// A caller that was authorized and admitted for one operation. Cheap to clone.
#[derive(Clone)]
pub struct CallContext(Arc<CallState>);

struct CallState {
    operation: Operation,
    caller: Caller,
    usage: Arc<CallerUsage>,
    blocking_pool: Arc<BlockingPool>,
    traceparent: String,
    audit_details: AuditDetails,
}

impl CallContext {
    pub(super) fn new(
        operation: Operation,
        caller: Caller,
        usage: Arc<CallerUsage>,
        blocking_pool: Arc<BlockingPool>,
        traceparent: String,
    ) -> Self {
        Self(Arc::new(CallState {
            operation,
            caller,
            usage,
            blocking_pool,
            traceparent,
            audit_details: AuditDetails::default(),
        }))
    }

    pub fn caller(&self) -> &Caller {
        &self.0.caller
    }

    /// The caller's use of the server's limits, by which they are shared fairly.
    pub fn usage(&self) -> &Arc<CallerUsage> {
        &self.0.usage
    }

    pub fn blocking_pool(&self) -> &BlockingPool {
        &self.0.blocking_pool
    }

    pub fn traceparent(&self) -> &str {
        &self.0.traceparent
    }

    pub(super) fn audit_details(&self) -> &AuditDetails {
        &self.0.audit_details
    }

    /// Fails unless the call was admitted for `operation`. Every operation calls this first, so
    /// admission for a read cannot be used for a write.
    pub fn require_operation(&self, operation: Operation) -> Result<()> {
        if self.0.operation == operation {
            return Ok(());
        }
        Err(Error::Internal(format!(
            "a call that was admitted for {} reached {}",
            self.0.operation.name(),
            operation.name()
        )))
    }

    /// Records that the leader at `leader_address` served the call.
    pub fn record_forwarding(&self, leader_address: &str) {
        if self.0.operation.policy().is_audited {
            self.record_change(Change::Forwarded {
                leader_address: leader_address.to_owned(),
            });
        }
    }

    pub(in crate::gateway::operations) fn record_change(&self, change: Change) {
        self.0.audit_details.change.get_or_init(|| Box::new(change));
    }

    pub(in crate::gateway::operations) fn record_denials(&self, denials: Option<Denials>) {
        if let Some(denials) = denials {
            self.0.audit_details.denials.get_or_init(|| denials);
        }
    }
}
