//! The result of a finished or deleted Job, and the proof that it never ran.

use std::sync::Arc;

use super::{
    driver_state::{DriverState, StopCause},
    inventory::{JobPod, PodPhase},
    job_view::JobView,
    kueue::format_kueue_rejection,
    pod_status::{
        build_success, find_termination, is_deletion_requested, join_reason, to_pod_outcome,
    },
};
use crate::{
    job::{Assignment, Outcome, StatusChange},
    pb::{EndReason, JobState},
};

/// The generation after the gateway's start and stop, with no change by another client.
const GENERATION_AFTER_STOP: i64 = 3;

/// For a Job that was stopped before its start.
pub fn to_unstarted_job_status(state: &DriverState) -> StatusChange {
    match state.stop_cause() {
        StopCause::ManagedByKueue => {
            StatusChange::Rejected(format_kueue_rejection(&state.namespace))
        }
        _ => StatusChange::Requeued("it was stopped before its start".into()),
    }
}

/// For a Job that has a final condition, and no live pod.
pub fn to_finished_job_status(
    assignment: &Assignment,
    state: &DriverState,
    view: &JobView,
    pods: &[Arc<JobPod>],
) -> StatusChange {
    if view.has_succeeded() {
        return StatusChange::Finished(build_success());
    }

    let (end_reason, message) = match state.stop_cause() {
        StopCause::Unspecified => {
            return StatusChange::Finished(describe_failure(assignment, view, pods));
        }
        StopCause::Suspended => {
            let message = "its Job was suspended on the cluster";
            return StatusChange::Finished(Outcome::new_failure(
                EndReason::KilledOnCluster,
                message,
            ));
        }
        StopCause::StartTimeout => (EndReason::StartFailed, assignment.message.clone()),
        StopCause::ManagedByKueue => (
            EndReason::KilledOnCluster,
            format_kueue_rejection(&state.namespace),
        ),
    };

    // A job that was lost is never assigned again, and after a rejection it would have no result.
    if has_never_run(view, pods) && !assignment.reappeared {
        return StatusChange::Rejected(message);
    }
    StatusChange::Finished(Outcome {
        diagnostics: assignment.diagnostics.clone(),
        ..Outcome::new_failure(end_reason, message)
    })
}

/// Whether the Job in `view` counts a failed pod, and none of `pods` was observed to fail or to be stopped.
pub fn has_unobserved_failure(view: &JobView, pods: &[Arc<JobPod>]) -> bool {
    let is_observed_failure = |pod: &JobPod| match pod.phase {
        PodPhase::Failed => true,
        PodPhase::Succeeded => is_deletion_requested(pod),
        _ => pod.is_terminating && pod.node_name.is_none(),
    };
    !view.has_succeeded()
        && view.failed_count > 0
        && !pods.iter().any(|pod| is_observed_failure(pod))
}

/// For a Job that another client deleted, and that has no live pod. The result is known only if every
/// instance was observed to exit.
pub fn to_deleted_job_status(state: &DriverState, pods: &[Arc<JobPod>]) -> StatusChange {
    let have_all_exited = pods.len() >= state.instance_count as usize
        && pods.iter().all(|pod| find_termination(pod).is_some());
    let outcome = find_decisive_pod(pods)
        .filter(|_| have_all_exited)
        .map(to_pod_outcome)
        // A pod that exits with 0 during its deletion may or may not have completed its work.
        .filter(|outcome| outcome.exit_code.is_some());

    let message = "its Job was deleted on the cluster, so its result is unknown";
    StatusChange::Finished(outcome.unwrap_or_else(|| Outcome::new(JobState::Lost, message)))
}

/// Returns the pod whose failure ended the Job, or else the first pod. Its log is the job's output.
///
/// After a failure, the Job controller deletes the other pods, which then fail too.
pub fn find_decisive_pod(pods: &[Arc<JobPod>]) -> Option<&JobPod> {
    pods.iter().map(Arc::as_ref).min_by_key(|&pod| {
        let is_deleted = is_deletion_requested(pod);
        let has_succeeded = pod.phase == PodPhase::Succeeded && !is_deleted;
        let failure_time = find_termination(pod)
            .filter(|_| !has_succeeded)
            .map(|termination| &termination.finished_at);
        (
            has_succeeded,
            is_deleted,
            pod.disruption.is_none(),
            !pod.has_started,
            failure_time,
            &pod.name,
        )
    })
}

fn describe_failure(assignment: &Assignment, view: &JobView, pods: &[Arc<JobPod>]) -> Outcome {
    let pod_outcome = find_decisive_pod(pods).map(to_pod_outcome);
    if let Some(outcome) = pod_outcome.filter(|outcome| outcome.state() == JobState::Failed) {
        return outcome;
    }

    // A pod whose command fails is not deleted, so the pod that failed was deleted, or never existed.
    let condition = view.final_condition.as_ref();
    let condition = condition.filter(|_| assignment.stop_request.is_none());
    Outcome {
        diagnostics: condition
            .map_or_default(|condition| join_reason(&condition.reason, &condition.message)),
        ..Outcome::new_failure(EndReason::KilledOnCluster, "it was killed on its cluster")
    }
}

/// Whether no pod of a failed Job was ever bound to a node.
///
/// The Job counts every pod that it created, unless it was suspended. A pod cannot be bound once its
/// deletion is requested. A bound pod proves nothing, since its status may be stale.
fn has_never_run(view: &JobView, pods: &[Arc<JobPod>]) -> bool {
    view.generation <= GENERATION_AFTER_STOP
        && view.succeeded_count == 0
        && view.failed_count <= pods.len()
        && pods
            .iter()
            .all(|pod| pod.is_terminating && pod.node_name.is_none())
}
