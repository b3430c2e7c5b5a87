//! A job's retry policy: its validation, and its stored form with the retry count.

use super::violations::Violations;
use crate::pb::{self, EndReason, job_definition::Launch};

const MAX_ATTEMPTS: i32 = 100;
/// 7 days.
const MAX_DELAY_SECONDS: i64 = 7 * 24 * 3600;
const NANOS_PER_SECOND: i32 = 1_000_000_000;

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct RetryState {
    #[prost(int32, tag = "1")]
    max_attempts: i32,
    #[prost(int64, tag = "2")]
    delay_ms: i64,
    /// Empty for the default reasons.
    #[prost(enumeration = "EndReason", repeated, tag = "3")]
    reasons: Vec<i32>,
    /// The `max_wait` of each attempt; 0 for no limit.
    #[prost(int64, tag = "4")]
    max_wait_ms: i64,
    #[prost(int32, tag = "5")]
    retry_count: i32,
    /// Unix time in milliseconds; 0 unless the current attempt is waiting for the delay.
    #[prost(int64, tag = "6")]
    delay_end_ms: i64,
    /// The tokens of the earlier attempts' leases, whose holders may repeat their last report.
    #[prost(string, repeated, tag = "7")]
    ended_lease_tokens: Vec<String>,
}

impl RetryState {
    /// Returns `None` if the validated `definition` allows only one attempt.
    pub fn from_definition(definition: &pb::JobDefinition, max_wait_ms: i64) -> Option<Box<Self>> {
        let policy = definition.retry.as_ref()?;
        if policy.max_attempts <= 1 {
            return None;
        }

        let mut reasons = policy.reasons.clone();
        reasons.sort_unstable();
        reasons.dedup();
        let delay = policy.delay.unwrap_or_default();
        Some(Box::new(Self {
            max_attempts: policy.max_attempts,
            delay_ms: pb::to_millis(delay.seconds, delay.nanos + 999_999),
            reasons,
            max_wait_ms,
            ..Self::default()
        }))
    }

    pub fn max_attempts(&self) -> i32 {
        self.max_attempts
    }

    /// The number of the current attempt, from 1.
    pub fn get_attempt_number(&self) -> i32 {
        self.retry_count + 1
    }

    /// When the current attempt may be assigned; `None` unless it is waiting for the delay.
    pub fn get_delay_end_ms(&self) -> Option<i64> {
        (self.delay_end_ms != 0).then_some(self.delay_end_ms)
    }

    pub fn is_ended_lease(&self, token: &str) -> bool {
        self.ended_lease_tokens.iter().any(|ended| ended == token)
    }

    /// Whether another attempt follows if the current one fails for `reason`.
    pub(super) fn allows_retry(&self, reason: EndReason) -> bool {
        let is_selected = if self.reasons.is_empty() {
            reason != EndReason::MaxWait
        } else {
            self.reasons.contains(&reason.into())
        };
        is_selected && is_retryable(reason) && self.get_attempt_number() < self.max_attempts
    }

    /// Ends the current attempt, whose `lease_token` is empty if it had no lease, and starts the
    /// delay. Returns the end of the next attempt's `max_wait`, or 0 for no limit.
    pub(super) fn start_next_attempt(&mut self, lease_token: String, unix_time_ms: i64) -> i64 {
        self.retry_count += 1;
        if !lease_token.is_empty() {
            self.ended_lease_tokens.push(lease_token);
        }

        let delay_end_ms = unix_time_ms + self.delay_ms;
        if self.delay_ms > 0 {
            self.delay_end_ms = delay_end_ms;
        }
        if self.max_wait_ms == 0 {
            return 0;
        }
        delay_end_ms.saturating_add(self.max_wait_ms)
    }

    pub(super) fn end_delay(&mut self) {
        self.delay_end_ms = 0;
    }
}

/// A lost job may still be running, and a cancelled one must not run.
fn is_retryable(reason: EndReason) -> bool {
    !matches!(
        reason,
        EndReason::Unspecified | EndReason::Cancelled | EndReason::Lost
    )
}

pub(super) fn validate_retry_policy(definition: &pb::JobDefinition, violations: &mut Violations) {
    let Some(policy) = &definition.retry else {
        return;
    };

    validate_max_attempts(policy.max_attempts, definition, violations);
    if let Some(delay) = policy.delay {
        validate_delay(delay, violations);
    }
    for (index, &number) in policy.reasons.iter().enumerate() {
        if violations.is_full() {
            break;
        }
        if !EndReason::try_from(number).is_ok_and(is_retryable) {
            violations.add_with_value(
                format_args!("job.retry.reasons[{index}]"),
                "REASON_NOT_RETRYABLE",
                "reasons must be end reasons other than CANCELLED and LOST, which are never retried",
                number,
            );
        }
    }
}

fn validate_max_attempts(
    max_attempts: i32,
    definition: &pb::JobDefinition,
    violations: &mut Violations,
) {
    let field = "job.retry.max_attempts";
    if !(0..=MAX_ATTEMPTS).contains(&max_attempts) {
        let message =
            format_args!("max_attempts must be from 1 to {MAX_ATTEMPTS}, but is {max_attempts}");
        violations.add_with_limit(
            field,
            "ATTEMPTS_INVALID",
            message,
            max_attempts,
            MAX_ATTEMPTS,
        );
    } else if max_attempts > 1 && matches!(definition.launch, Some(Launch::Submitter(_))) {
        let message = "max_attempts must be 1 for a submitter launch, because only its submitter \
                       can run the command again";
        violations.add_with_limit(field, "ATTEMPTS_INVALID", message, max_attempts, 1);
    }
}

fn validate_delay(delay: prost_types::Duration, violations: &mut Violations) {
    let is_well_formed = delay.seconds >= 0 && (0..NANOS_PER_SECOND).contains(&delay.nanos);
    if is_well_formed && (delay.seconds, delay.nanos) <= (MAX_DELAY_SECONDS, 0) {
        return;
    }

    let seconds = delay.seconds as f64 + f64::from(delay.nanos) / f64::from(NANOS_PER_SECOND);
    violations.add_with_limit(
        "job.retry.delay",
        "DURATION_INVALID",
        "delay must be from zero to 7 days",
        format_args!("{seconds}s"),
        format_args!("{MAX_DELAY_SECONDS}s"),
    );
}
