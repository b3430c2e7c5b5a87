//! Evaluates external applications in observed queues against the queue and user limits. Entry point:
//! [`evaluate_applications`].
//!
//! An application declares no total request. So it is evaluated as a job of its current allocation,
//! and again whenever that reaches a new maximum, until a limit would have blocked it.

use super::{entry::UsageKey, external_applications::ExternalApplication};
use crate::{
    job::JobRequirements,
    pb::{self, Verdict, WaitReason},
    resources::Resources,
    scheduler::{
        application_limits::check_new_application,
        limits::{CapacityBasis, QuotaRequest, evaluate_queue_limits},
        state::{SchedulingState, UsageDelta},
    },
};

/// An application that finished more than this many milliseconds ago is not evaluated, since usage
/// has changed.
const MAX_FINISH_AGE_MS: i64 = 60_000;

/// The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct Evaluation {
    /// When the application was first evaluated.
    #[prost(int64, tag = "1")]
    time_ms: i64,
    /// The largest amounts that have been evaluated.
    #[prost(message, required, tag = "2")]
    max_request: Resources,
    #[prost(enumeration = "Verdict", tag = "3")]
    verdict: i32,
    #[prost(enumeration = "WaitReason", tag = "4")]
    reason: i32,
}

/// The result for one application. It replaces an earlier one with the same time, cluster and id.
#[derive(Clone)]
pub struct ExternalObservation {
    pub time_ms: i64,
    pub cluster: String,
    pub application_id: String,
    pub observation: pb::Observation,
}

impl Evaluation {
    pub(super) fn time_ms(&self) -> i64 {
        self.time_ms
    }

    pub(super) fn to_observation(
        &self,
        application: &ExternalApplication,
        cluster: &str,
    ) -> ExternalObservation {
        let key = UsageKey::new_external(&application.user, &application.queue, cluster);
        ExternalObservation {
            time_ms: self.time_ms,
            cluster: key.cluster,
            application_id: application.id.clone(),
            observation: pb::Observation {
                queue: key.queue,
                user: key.user,
                verdict: self.verdict,
                reason: self.reason,
                jobs: 1,
                external: true,
            },
        }
    }
}

/// Returns the new evaluations. `state` must include the allocations of `applications`.
pub fn evaluate_applications<'a, 'e>(
    applications: &'a [ExternalApplication],
    find_evaluation: impl Fn(&str) -> Option<&'e Evaluation>,
    state: &SchedulingState,
    now_ms: i64,
) -> Vec<(&'a ExternalApplication, Evaluation)> {
    if !state.has_observed_queues() {
        return Vec::new();
    }
    let mut requests = Vec::new();
    for application in applications {
        let previous = find_evaluation(&application.id);
        if let Some(request) = find_new_request(application, previous, state, now_ms) {
            requests.push((application, previous, request));
        }
    }
    if requests.is_empty() {
        return Vec::new();
    }

    // The applications are added in the order of their start, so that none is blocked by a later one.
    let mut state = state.clone();
    for application in applications {
        add_application(&mut state, application, 1, Resources::ZERO);
    }
    for (application, ..) in &requests {
        let allocation = application.allocation.multiply_by(-1);
        add_application(&mut state, application, -1, allocation);
    }
    requests.sort_by_key(|(application, ..)| application.start_time_ms);

    let mut evaluations = Vec::new();
    for (application, previous, request) in requests {
        let (verdict, reason) = evaluate_request(&state, application, &request);
        add_application(&mut state, application, 1, application.allocation.clone());

        let previous_request = previous.map_or(&request, |previous| &previous.max_request);
        let evaluation = Evaluation {
            time_ms: previous.map_or(now_ms, Evaluation::time_ms),
            max_request: request.componentwise_max(previous_request),
            verdict: verdict.into(),
            reason: reason.into(),
        };
        evaluations.push((application, evaluation));
    }
    evaluations
}

/// Returns the amounts to evaluate, unless `application` needs no new evaluation.
fn find_new_request(
    application: &ExternalApplication,
    previous: Option<&Evaluation>,
    state: &SchedulingState,
    now_ms: i64,
) -> Option<Resources> {
    let allocation = &application.allocation;
    let request = match previous {
        Some(previous)
            if previous.verdict() != Verdict::Now || allocation.fits_in(&previous.max_request) =>
        {
            return None;
        }
        None if application.is_finished() => {
            if now_ms - application.finish_time_ms > MAX_FINISH_AGE_MS {
                return None;
            }
            let duration_ms = application.finish_time_ms - application.start_time_ms;
            application.usage.to_mean_allocation(duration_ms)
        }
        _ => allocation.clone(),
    };

    let queue = &application.queue;
    let is_observed = state.is_observed(queue) && state.queues.find_leaf(queue).is_some();
    (is_observed && !request.is_zero()).then_some(request)
}

/// An external application otherwise counts against no limit on the number of jobs.
fn add_application(
    state: &mut SchedulingState,
    application: &ExternalApplication,
    active_count: i32,
    used: Resources,
) {
    if application.allocation.is_zero() || !application.queue.starts_with("root.") {
        return;
    }
    let delta = UsageDelta {
        queue: &application.queue,
        user: &application.user,
        partition: &application.partition,
        active_count,
        used,
        ..UsageDelta::default()
    };
    state.usage.apply_delta(&delta, &state.queues);
}

/// No cluster's capacity is checked, because a cluster has already allocated `total_request`.
fn evaluate_request(
    state: &SchedulingState,
    application: &ExternalApplication,
    total_request: &Resources,
) -> (Verdict, WaitReason) {
    let container_count = application.container_count.max(1);
    let requirements = JobRequirements {
        total_request: total_request.clone(),
        last_container: total_request
            .zip_with(&Resources::ZERO, |amount, _| amount / container_count),
        partition: application.partition.clone(),
        ..JobRequirements::default()
    };
    let request = QuotaRequest {
        job_id: None,
        user: &application.user,
        queue: &application.queue,
        priority: 0,
        requirements: &requirements,
    };
    let find_exceeded_limit = |basis| {
        let mut checks = evaluate_queue_limits(state, &request, basis).into_iter();
        let check = checks.find(|check| check.is_exceeded && !check.is_partition_total)?;
        Some(WaitReason::from(check.kind))
    };

    if let Some(reason) = find_exceeded_limit(CapacityBasis::Peak) {
        return (Verdict::Never, reason);
    }
    if check_new_application(state, request.queue, request.user).is_err() {
        return (Verdict::Never, WaitReason::Unspecified);
    }
    match find_exceeded_limit(CapacityBasis::Available) {
        Some(reason) => (Verdict::Later, reason),
        None => (Verdict::Now, WaitReason::Unspecified),
    }
}
