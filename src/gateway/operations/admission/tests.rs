//! Admission without a transport.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use super::{AdmissionConfig, AdmissionController, AdmittedCall, CallRequest};
use crate::{
    error::{Error, Result},
    gateway::{
        Caller, Identity,
        operations::{LimiterConfig, Operation},
    },
};

fn build_controller(calls_per_second: u32) -> AdmissionController {
    AdmissionController::new(AdmissionConfig {
        limits: LimiterConfig {
            max_connections: 100,
            max_calls: 100,
            max_streams: 100,
            max_message_bytes: 1 << 20,
            calls_per_second,
        },
        max_call_duration: Duration::from_mins(1),
        public_metrics: false,
        user_mapping: Arc::default(),
    })
}

fn build_user(user: &str) -> Caller {
    Caller::from(Identity {
        user: user.into(),
        ..Identity::default()
    })
}

fn admit_call(
    controller: &AdmissionController,
    operation: Operation,
    caller: Caller,
) -> Result<AdmittedCall> {
    controller.admit_call(CallRequest {
        operation,
        caller: Ok(caller),
        client_address: ([127, 0, 0, 1], 1).into(),
        connection_usage: &Arc::default(),
        start_time: Instant::now(),
        traceparent: String::new(),
    })
}

#[test]
fn caller_without_credential_is_admitted_only_for_public_operations() {
    let controller = build_controller(0);

    for caller in [Caller::unauthenticated(), Caller::system("generator")] {
        assert!(admit_call(&controller, Operation::CheckHealth, caller.clone()).is_ok());
        for operation in [
            Operation::GetJob,
            Operation::GetMetrics,
            Operation::SetPolicy,
        ] {
            let result = admit_call(&controller, operation, caller.clone());
            assert!(
                matches!(result, Err(Error::Unauthenticated(_))),
                "{operation:?}"
            );
        }
    }
}

#[test]
fn context_is_valid_only_for_its_operation() {
    let controller = build_controller(0);
    let call = admit_call(&controller, Operation::GetPolicy, build_user("alice")).unwrap();

    assert_eq!(
        call.context().require_operation(Operation::GetPolicy),
        Ok(())
    );
    let result = call.context().require_operation(Operation::SetPolicy);
    assert!(matches!(result, Err(Error::Internal(_))));
}

#[test]
fn rate_limit_allows_a_burst_and_is_not_reset_by_eviction() {
    const CALLS_PER_SECOND: u32 = 4;
    let controller = build_controller(CALLS_PER_SECOND);
    let try_call = || admit_call(&controller, Operation::GetJob, build_user("alice")).map(drop);

    for _ in 0..CALLS_PER_SECOND {
        try_call().unwrap();
    }
    let error = (0..1000)
        .find_map(|_| {
            controller.limiter().evict_idle_callers();
            try_call().err()
        })
        .expect("a rate limit error");

    let Error::Exhausted {
        reason,
        subject,
        retry_after,
        ..
    } = error
    else {
        panic!("{error:?}");
    };
    assert_eq!(reason, "RATE_LIMITED");
    assert_eq!(subject, "user:alice");
    let expected_range = Duration::from_millis(10)..=Duration::from_secs(1) / CALLS_PER_SECOND;
    assert!(expected_range.contains(&retry_after), "{retry_after:?}");
}

#[test]
fn polls_have_their_own_rate_limit() {
    let controller = build_controller(1);
    let is_admitted = |operation| admit_call(&controller, operation, build_user("alice")).is_ok();

    let poll_count = (0..10_000)
        .take_while(|_| is_admitted(Operation::GetApplication))
        .count();

    assert!((10..10_000).contains(&poll_count), "{poll_count}");
    assert!(is_admitted(Operation::SubmitJob));
}
