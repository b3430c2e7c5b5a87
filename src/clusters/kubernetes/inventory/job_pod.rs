//! The state of one pod that has the label of a job.

use super::{
    pod_object::{ContainerStatus, PodObject, PodPhase, Reason, Termination, find_condition},
    pod_usage::compute_current_usage,
};
use crate::{
    clusters::{
        kubernetes::labels::{ASSIGNMENT_ID_LABEL, JOB_ID_LABEL, SPARK_ROLE_LABEL},
        runtime::truncate_diagnostics,
    },
    job::JobId,
    resources::Resources,
};

/// Unlike its owner reference, this remains on a pod whose Job is deleted without propagation.
const CONTROLLER_UID_LABEL: &str = "batch.kubernetes.io/controller-uid";

/// Any client that creates pods can copy a label, so check `namespace` and `owner_uid` too.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct JobPod {
    pub job_id: JobId,
    pub namespace: String,
    pub name: String,
    pub uid: String,
    pub assignment_id: Option<i64>,
    /// `driver` or `executor`, if Spark created the pod.
    pub spark_role: Option<String>,
    /// The UID of its controller: a Job, even a deleted one, or the driver of a Spark executor.
    pub owner_uid: Option<String>,
    pub node_name: Option<String>,
    pub phase: PodPhase,
    /// Its deletion has been requested.
    pub is_terminating: bool,
    /// Its deletion does not wait for the kubelet.
    pub is_force_deleted: bool,
    /// The object was deleted, and the other fields have its last known state.
    pub is_deleted: bool,
    /// It was observed in a terminal phase before any request for its deletion.
    pub has_terminated_before_deletion: bool,
    /// A container or an init container has been observed running or terminated.
    pub has_started: bool,
    pub usage: Resources,
    /// The reason for which the kubelet rejected or stopped the pod, such as `Evicted`.
    pub status_reason: Option<Reason>,
    /// The scheduler's reason for finding no node.
    pub unschedulable: Option<Reason>,
    /// The reason for which the cluster is stopping the pod, such as `PreemptionByScheduler`.
    pub disruption: Option<Reason>,
    pub containers: Vec<ContainerState>,
    pub init_containers: Vec<ContainerState>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct ContainerState {
    pub name: String,
    pub waiting: Option<Reason>,
    pub is_running: bool,
    pub terminated: Option<Termination>,
}

impl JobPod {
    /// Returns `None` unless `pod` has a valid job id in its label.
    pub fn from_object(pod: &PodObject) -> Option<Self> {
        let PodObject {
            metadata,
            spec,
            status,
        } = pod;
        let job_id = metadata.labels.get(JOB_ID_LABEL)?.parse().ok()?;

        let assignment_label = metadata.labels.get(ASSIGNMENT_ID_LABEL);
        let controller_uid = metadata.find_controller().map(|owner| &owner.uid);
        let find_reason = |condition_type, condition_status| {
            find_condition(&status.conditions, condition_type, condition_status)
                .map(|condition| build_reason(&condition.reason, &condition.message))
        };
        let mut statuses = status
            .container_statuses
            .iter()
            .chain(&status.init_container_statuses);

        Some(Self {
            job_id,
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            uid: metadata.uid.clone(),
            assignment_id: assignment_label.and_then(|value| value.parse().ok()),
            spark_role: metadata.labels.get(SPARK_ROLE_LABEL).cloned(),
            owner_uid: controller_uid
                .or(metadata.labels.get(CONTROLLER_UID_LABEL))
                .cloned(),
            node_name: (!spec.node_name.is_empty()).then(|| spec.node_name.clone()),
            phase: status.phase,
            is_terminating: metadata.deletion_timestamp.is_some(),
            is_force_deleted: metadata.deletion_grace_period_seconds == Some(0),
            is_deleted: false,
            has_terminated_before_deletion: status.phase.is_terminal()
                && metadata.deletion_timestamp.is_none(),
            has_started: statuses
                .any(|entry| entry.state.running.is_some() || entry.state.terminated.is_some()),
            usage: compute_current_usage(spec, status),
            status_reason: (!status.reason.is_empty())
                .then(|| build_reason(&status.reason, &status.message)),
            unschedulable: find_reason("PodScheduled", "False"),
            disruption: find_reason("DisruptionTarget", "True"),
            containers: status
                .container_statuses
                .iter()
                .map(to_container_state)
                .collect(),
            init_containers: status
                .init_container_statuses
                .iter()
                .map(to_container_state)
                .collect(),
        })
    }

    /// Whether the pod runs, or may still start.
    pub fn is_live(&self) -> bool {
        !self.is_deleted && !self.phase.is_terminal()
    }
}

fn to_container_state(status: &ContainerStatus) -> ContainerState {
    let state = &status.state;
    let waiting = state.waiting.as_ref();
    ContainerState {
        name: status.name.clone(),
        waiting: waiting.map(|waiting| build_reason(&waiting.reason, &waiting.message)),
        is_running: state.running.is_some(),
        terminated: state.terminated.as_ref().map(|termination| Termination {
            message: truncate_diagnostics(&termination.message),
            ..termination.clone()
        }),
    }
}

fn build_reason(reason: &str, message: &str) -> Reason {
    Reason {
        reason: reason.to_owned(),
        message: truncate_diagnostics(message),
    }
}
