//! Describes the waiting reason or the termination state of a pod.
//!
//! The cluster's text can quote the image, a variable or the log, so it is only ever diagnostics.

use super::{
    inventory::{ContainerState, JobPod, PodPhase, Reason, Termination},
    labels::MAIN_CONTAINER,
};
use crate::{
    clusters::runtime::truncate_diagnostics,
    job::{Outcome, append_reason, describe_cause},
    pb::{EndReason, JobState},
};

pub struct PendingReason {
    /// Composed by the gateway.
    pub message: &'static str,
    pub diagnostics: String,
}

/// Returns the container that runs the job's command. A webhook may have added others.
pub fn find_main_container(pod: &JobPod) -> Option<&ContainerState> {
    let mut containers = pod.containers.iter();
    let named_container = containers.find(|container| container.name == MAIN_CONTAINER);
    named_container.or(pod.containers.first())
}

/// Returns the termination state of the main container. The kubelet also reports an exit code for a container that it
/// cannot find, or never created.
pub fn find_termination(pod: &JobPod) -> Option<&Termination> {
    let termination = find_main_container(pod)?.terminated.as_ref()?;
    (termination.reason != "ContainerStatusUnknown").then_some(termination)
}

/// Whether the pod's deletion was requested before it terminated.
pub fn is_deletion_requested(pod: &JobPod) -> bool {
    (pod.is_terminating || pod.is_deleted) && !pod.has_terminated_before_deletion
}

/// Whether the control plane removed or failed the pod without a report from its kubelet, after a forced
/// deletion or the deletion of its Node. Its process may still run.
pub fn is_stop_unconfirmed(pod: &JobPod) -> bool {
    let disruption = pod.disruption.as_ref();
    let is_node_deleted = disruption.is_some_and(|cause| cause.reason == "DeletionByPodGC");

    pod.node_name.is_some()
        && find_termination(pod).is_none()
        && (is_node_deleted || (pod.is_force_deleted && !pod.phase.is_terminal()))
}

pub fn describe_pending_pod(pod: &JobPod) -> PendingReason {
    let mut containers = pod.init_containers.iter().chain(&pod.containers);
    let waiting = containers.find_map(|container| container.waiting.as_ref());

    let (message, reason) = match (&pod.unschedulable, waiting) {
        (Some(reason), _) => ("its pod cannot be scheduled", Some(reason)),
        (None, Some(waiting)) if waiting.reason.contains("Image") => {
            ("its image cannot be pulled", Some(waiting))
        }
        (None, waiting) => ("its pod has not started yet", waiting),
    };
    PendingReason {
        message,
        diagnostics: reason.map_or_default(format_reason),
    }
}

/// Returns the outcome of a pod that is not live.
pub fn to_pod_outcome(pod: &JobPod) -> Outcome {
    let termination = find_termination(pod);
    let exit_code = termination.map(|termination| termination.exit_code);
    // A command can exit with 0 on SIGTERM, so a deleted pod has not succeeded.
    if pod.phase == PodPhase::Succeeded && !is_deletion_requested(pod) {
        return build_success();
    }

    let end_reason = get_end_reason(pod);
    let message = match (describe_cause(end_reason), exit_code) {
        (Some(cause), _) => cause.to_owned(),
        (None, Some(exit_code)) => format!("its command exited with code {exit_code}"),
        (None, None) => "its pod failed".to_owned(),
    };

    let reasons = pod.disruption.iter().chain(&pod.status_reason);
    let mut lines = vec![format!("pod {}", pod.name)];
    lines.extend(reasons.map(format_reason));
    lines.extend(
        termination.map(|termination| join_reason(&termination.reason, &termination.message)),
    );
    Outcome {
        exit_code: exit_code.filter(|exit_code| *exit_code != 0),
        diagnostics: truncate_diagnostics(&lines.join("\n")),
        ..Outcome::new_failure(end_reason, message)
    }
}

pub fn build_success() -> Outcome {
    Outcome {
        exit_code: Some(0),
        ..Outcome::new(JobState::Succeeded, "its command exited with code 0")
    }
}

fn get_end_reason(pod: &JobPod) -> EndReason {
    let disruption = pod.disruption.as_ref().map(|cause| cause.reason.as_str());
    let status_reason = pod
        .status_reason
        .as_ref()
        .map(|cause| cause.reason.as_str());
    let container_reason = find_termination(pod).map(|termination| termination.reason.as_str());

    match (disruption, status_reason, container_reason) {
        (_, _, Some("OOMKilled")) => EndReason::OutOfMemory,
        (Some("PreemptionByScheduler"), ..) | (_, Some("Preempting"), _) => EndReason::Preempted,
        (Some("DeletionByTaintManager" | "DeletionByPodGC" | "TerminationByKubelet"), ..)
        | (_, Some("NodeLost" | "NodeShutdown" | "Shutdown" | "Terminated"), _) => {
            EndReason::NodeFailure
        }
        (Some(_), ..) | (_, Some("Evicted" | "DeadlineExceeded"), _) => EndReason::KilledOnCluster,
        (_, _, Some("StartError" | "ContainerCannotRun")) => EndReason::StartFailed,
        _ if is_deletion_requested(pod) => EndReason::KilledOnCluster,
        (_, _, Some(_)) => EndReason::Exited,
        // The kubelet rejected the pod, or an init container failed.
        (_, Some(_), None) => EndReason::StartFailed,
        _ if find_main_container(pod).is_none_or(|container| container.terminated.is_none()) => {
            EndReason::StartFailed
        }
        _ => EndReason::NodeFailure,
    }
}

fn format_reason(cause: &Reason) -> String {
    join_reason(&cause.reason, &cause.message)
}

pub fn join_reason(reason: &str, message: &str) -> String {
    truncate_diagnostics(&append_reason(reason, message))
}
