//! The one function that admits a call, and the guard that an ingress holds while the call runs.

use std::{
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use tonic::Code;

use super::call_context::CallContext;
use crate::{
    error::{Error, Result},
    gateway::{
        Caller, UserMapping,
        operations::{
            audit::AuditRecord,
            limiter::{CallerUsage, LimiterConfig, Permit, ServerLimiter},
            operation::{Operation, RequiredRole},
        },
    },
};

pub struct AdmissionConfig {
    pub limits: LimiterConfig,
    pub max_call_duration: Duration,
    /// Whether [`Operation::GetMetrics`] needs no credential.
    pub public_metrics: bool,
    pub user_mapping: Arc<UserMapping>,
}

/// The metadata of a call that is available to an ingress before it reads the request message.
pub struct CallRequest<'a> {
    pub operation: Operation,
    /// The result of authentication. An error is audited and returned.
    pub caller: Result<Caller>,
    /// For a forwarded call, the address of the original client.
    pub client_address: SocketAddr,
    /// The usage that the call counts against if authentication is disabled.
    pub connection_usage: &'a Arc<CallerUsage>,
    pub start_time: Instant,
    /// The W3C trace context for later work on the call's jobs, or an empty string.
    pub traceparent: String,
}

/// Shared by all ingresses of a server.
pub struct AdmissionController {
    limiter: ServerLimiter,
    max_call_duration: Duration,
    public_metrics: bool,
    user_mapping: Arc<UserMapping>,
}

impl AdmissionController {
    pub fn new(config: AdmissionConfig) -> Self {
        Self {
            limiter: ServerLimiter::new(&config.limits),
            max_call_duration: config.max_call_duration,
            public_metrics: config.public_metrics,
            user_mapping: config.user_mapping,
        }
    }

    pub fn limiter(&self) -> &ServerLimiter {
        &self.limiter
    }

    /// Whether `operation` needs no credential.
    pub fn is_public(&self, operation: Operation) -> bool {
        operation.policy().required_role == RequiredRole::Anyone
            || (self.public_metrics && operation == Operation::GetMetrics)
    }

    /// Returns the time by which a call must have its response, or have opened its stream.
    pub fn compute_deadline(
        &self,
        start_time: Instant,
        client_deadline: Option<Instant>,
    ) -> Instant {
        let server_deadline = start_time + self.max_call_duration;
        client_deadline.map_or(server_deadline, |deadline| deadline.min(server_deadline))
    }

    /// Checks the caller's role, rate limit and concurrency limits. A rejection is audited here.
    pub fn admit_call(&self, request: CallRequest) -> Result<AdmittedCall> {
        let caller = request.caller.as_ref().ok();
        let audited_caller = caller.filter(|caller| caller.has_user_role()).cloned();
        let mut audit_record =
            AuditRecord::new(request.operation, request.client_address, audited_caller);

        match self.authorize_and_acquire_permit(request) {
            Ok((context, permit)) => Ok(AdmittedCall {
                context,
                audit_record,
                _permit: permit,
            }),
            Err(error) => {
                audit_record.log_error(&error);
                Err(error)
            }
        }
    }

    fn authorize_and_acquire_permit(&self, request: CallRequest) -> Result<(CallContext, Permit)> {
        let operation = request.operation;
        let caller = request.caller?;

        let permit = if self.is_public(operation) {
            // Any client can open more connections, so clients without a credential are limited by IP address.
            self.limiter
                .acquire_probe_permit(request.client_address.ip())?
        } else {
            check_role(&caller, operation)?;
            let usage = match caller.user() {
                Some(user) => self
                    .limiter
                    .check_rate_limit(operation, user, request.start_time)?,
                None => request.connection_usage.clone(),
            };
            self.limiter.acquire_call_permit(operation, usage)?
        };

        let context = CallContext::new(
            operation,
            caller.with_user_mapping(self.user_mapping.clone()),
            permit.usage().clone(),
            self.limiter.blocking_pool().clone(),
            request.traceparent,
        );
        Ok((context, permit))
    }
}

pub fn check_role(caller: &Caller, operation: Operation) -> Result<()> {
    if !caller.has_user_role() {
        let message = format!("{} requires a credential", operation.name());
        return Err(Error::Unauthenticated(message));
    }

    let missing_role = match operation.policy().required_role {
        RequiredRole::Administrator if !caller.is_administrator() => "an administrator",
        RequiredRole::Agent if !caller.is_agent() => "the agent of a cluster",
        RequiredRole::Anyone
        | RequiredRole::User
        | RequiredRole::Agent
        | RequiredRole::Administrator => return Ok(()),
    };
    Err(Error::Denied(format!(
        "{} requires {missing_role}, and {:?} is not one",
        operation.name(),
        caller.name()
    )))
}

/// Holds a call's concurrency permit and audit record. The ingress records the outcome, and retains this value until
/// the call or its stream has ended.
pub struct AdmittedCall {
    context: CallContext,
    audit_record: AuditRecord,
    _permit: Permit,
}

impl AdmittedCall {
    pub fn context(&self) -> &CallContext {
        &self.context
    }

    pub fn record_success(&mut self) {
        self.audit_record.log_success(self.context.audit_details());
    }

    pub fn record_failure(&mut self, code: Code, message: &str) {
        let denials = self.context.audit_details().denials.get();
        self.audit_record.log_failure(code, message, denials);
    }
}
