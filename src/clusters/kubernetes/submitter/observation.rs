//! The observed pods of one submitter's job, and the updates that are derived from them. It sends no request.

use std::sync::Arc;

use prost::Message;

use super::driver_state::SubmitterState;
use crate::{
    clusters::{
        kubernetes::{
            cluster::KubernetesCluster,
            inventory::{JobPod, PodPhase},
            pod_status::{describe_pending_pod, to_pod_outcome},
            settings::KubernetesSettings,
        },
        runtime::AssignedJob,
    },
    job::{JobUpdate, Outcome, StatusChange},
    pb::{self, EndReason, JobState},
    resources::Resources,
};

const DRIVER_ROLE: &str = "driver";
const EXECUTOR_ROLE: &str = "executor";

/// Whether `pod`, which has the id of a submitter's job in its label, is part of that job.
pub fn is_submitter_pod(
    pod: &JobPod,
    assigned: AssignedJob,
    settings: &KubernetesSettings,
) -> bool {
    let state = SubmitterState::from_assignment(assigned.assignment);
    is_owned_pod(pod, assigned, find_namespace(&state, assigned, settings))
}

pub struct PodObservation<'a> {
    assigned: AssignedJob<'a>,
    namespace: String,
    /// The stored state, updated from `pods`.
    state: SubmitterState,
    /// The job's pods, including finished and deleted ones.
    pods: Vec<Arc<JobPod>>,
}

impl<'a> PodObservation<'a> {
    pub fn from_watch(cluster: &KubernetesCluster, assigned: AssignedJob<'a>) -> Self {
        let state = SubmitterState::from_assignment(assigned.assignment);
        let mut observation = Self {
            assigned,
            namespace: find_namespace(&state, assigned, &cluster.settings).to_owned(),
            state,
            pods: Vec::new(),
        };
        observation.set_pods(cluster.inventory.list_job_pods(assigned.job.id()));
        observation
    }

    /// Replaces the pods with those of a list that was requested after [`Self::from_watch`]. Unlike the watch, which
    /// may lag, it proves that an absent pod was deleted.
    pub fn apply_list(&mut self, pods: Vec<Arc<JobPod>>) {
        self.set_pods(pods);

        if self.is_driver_missing() {
            let message = "its driver pod was deleted before its result was read";
            self.state.driver_outcome =
                Some(Outcome::new_failure(EndReason::KilledOnCluster, message));
        }
    }

    pub fn namespace(&self) -> &str {
        &self.namespace
    }

    pub fn find_driver(&self) -> Option<&JobPod> {
        let mut pods = self.pods.iter().map(Arc::as_ref);
        pods.find(|pod| pod.uid == self.state.driver_uid)
    }

    pub fn has_driver_outcome(&self) -> bool {
        self.state.driver_outcome.is_some()
    }

    pub fn has_live_pod(&self) -> bool {
        self.iter_live_pods().next().is_some()
    }

    /// Iterates over the live pods whose deletion has not been requested.
    pub fn iter_active_pods(&self) -> impl Iterator<Item = &JobPod> {
        self.iter_live_pods().filter(|pod| !pod.is_terminating)
    }

    /// Whether the job needs a request: to delete a pod, or to confirm that none is live.
    pub fn needs_task(&self) -> bool {
        self.can_finish() || self.is_driver_missing() || !self.list_pods_to_delete().is_empty()
    }

    /// Whether no pod is live, and the submitter will create no other.
    pub fn can_finish(&self) -> bool {
        // While its lease is renewed, `spark-submit` may be about to exit, and would be stopped if the job finished.
        // But it waits indefinitely for a driver that was deleted before its watch started.
        let is_driver_final = self.state.driver_outcome.as_ref().is_some_and(|outcome| {
            self.assigned.assignment.lease_expired
                || outcome.end_reason() == EndReason::KilledOnCluster
        });
        !self.has_live_pod() && (self.assigned.is_submitter_done() || is_driver_final)
    }

    pub fn list_pods_to_delete(&self) -> Vec<&JobPod> {
        let assignment = self.assigned.assignment;
        let has_driver_exited = match self.state.driver_uid.as_str() {
            "" => assignment.command_outcome.is_some(),
            _ => self.has_driver_outcome(),
        };

        // A running executor exits when its driver disconnects, but one that cannot start would remain.
        let is_unused = |pod: &JobPod| {
            has_driver_exited && has_role(pod, EXECUTOR_ROLE) && pod.phase == PodPhase::Pending
        };
        self.iter_active_pods()
            .filter(|pod| assignment.stop_request.is_some() || is_unused(pod))
            .collect()
    }

    /// Returns `None` if no pod is active and nothing has changed, because an update counts as a report that the job
    /// still runs. So a job whose last pod remains terminating on an unreachable node becomes lost.
    pub fn build_update(&self) -> Option<JobUpdate> {
        let assignment = self.assigned.assignment;
        let mut update = self.build_status_update(StatusChange::Unchanged);

        let has_changed = update.driver_state.as_ref() != Some(&assignment.driver_state)
            || update.used.as_ref() != Some(&assignment.reported_usage);
        if !has_changed && self.iter_active_pods().next().is_none() {
            return None;
        }

        // A command that exits immediately may never be reported as running.
        let is_starting = matches!(
            self.assigned.job.state(),
            JobState::Assigned | JobState::Submitted
        );
        if is_starting && self.pods.iter().any(|pod| pod.has_started) {
            update.status = StatusChange::Running;
        }
        Some(update)
    }

    pub fn build_status_update(&self, status: StatusChange) -> JobUpdate {
        let mut update = self.assigned.build_update(status);

        // The job is running as soon as its command is, so only its message can show a pending pod.
        let pending_pod = self
            .iter_active_pods()
            .find(|pod| pod.phase == PodPhase::Pending);
        if let Some(pod) = pending_pod {
            let reason = describe_pending_pod(pod);
            update.message = reason.message.into();
            update.diagnostics = reason.diagnostics;
        } else if self.state.has_pending_pod {
            update.message = "running".into();
        }

        let state = SubmitterState {
            has_pending_pod: pending_pod.is_some(),
            ..self.state.clone()
        };
        update.driver_state = Some(state.encode_to_vec());

        let mut used = Resources::ZERO;
        for pod in self.iter_live_pods() {
            used += &pod.usage;
        }
        update.used = Some(used);

        if self.assigned.assignment.external_id.is_empty()
            && let Some(pod) = self.find_driver().or(self.iter_live_pods().next())
        {
            update.external_id = format!("{}/{}", pod.namespace, pod.name);
        }
        update
    }

    /// Returns the outcome of a job that [can finish](Self::can_finish).
    pub fn compute_outcome(&self, launch: &pb::SubmitterLaunch) -> Outcome {
        let assignment = self.assigned.assignment;
        let outcome = match (&self.state.driver_outcome, &assignment.command_outcome) {
            (Some(driver_outcome), _) if launch.starts_driver_pod => driver_outcome.clone(),
            (_, None) => Outcome::new(JobState::Lost, "its submitter never reported"),
            (_, Some(outcome))
                if launch.starts_driver_pod && outcome.state() == JobState::Succeeded =>
            {
                let message = format!(
                    "the command succeeded, but the namespace {} has no driver pod with the job's labels",
                    self.namespace
                );
                Outcome::new(JobState::Failed, message)
            }
            (_, Some(command_outcome)) => command_outcome.clone(),
        };

        match &assignment.stop_request {
            Some(stop_request) if outcome.state() != JobState::Succeeded => Outcome {
                exit_code: outcome.exit_code,
                ..stop_request.to_outcome()
            },
            _ => outcome,
        }
    }

    fn set_pods(&mut self, mut pods: Vec<Arc<JobPod>>) {
        pods.retain(|pod| is_owned_pod(pod, self.assigned, &self.namespace));
        self.pods = pods;
        if !self.pods.is_empty() {
            self.state.namespace.clone_from(&self.namespace);
        }

        if self.state.driver_uid.is_empty()
            && let Some(driver) = self.pods.iter().find(|pod| is_driver(pod))
        {
            self.state.driver_uid.clone_from(&driver.uid);
        }
        if !self.has_driver_outcome() {
            let terminated_driver = self.find_driver().filter(|driver| !driver.is_live());
            self.state.driver_outcome = terminated_driver.map(to_driver_outcome);
        }
    }

    pub fn is_driver_missing(&self) -> bool {
        !self.state.driver_uid.is_empty()
            && !self.has_driver_outcome()
            && self.find_driver().is_none()
    }

    fn iter_live_pods(&self) -> impl Iterator<Item = &JobPod> {
        self.pods
            .iter()
            .map(Arc::as_ref)
            .filter(|pod| pod.is_live())
    }
}

pub(super) fn is_driver(pod: &JobPod) -> bool {
    has_role(pod, DRIVER_ROLE)
}

fn has_role(pod: &JobPod, role: &str) -> bool {
    pod.spark_role.as_deref() == Some(role)
}

/// Empty if the job has had no pod, and its queue has no namespace.
fn find_namespace<'a>(
    state: &'a SubmitterState,
    assigned: AssignedJob,
    settings: &'a KubernetesSettings,
) -> &'a str {
    match state.namespace.as_str() {
        "" => settings
            .find_namespace(&assigned.job.queue)
            .unwrap_or_default(),
        namespace => namespace,
    }
}

fn is_owned_pod(
    pod: &JobPod,
    AssignedJob { assignment, .. }: AssignedJob,
    namespace: &str,
) -> bool {
    assignment.dispatched && pod.namespace == namespace && pod.assignment_id == Some(assignment.id)
}

/// A pod template can add containers and rename Spark's, so the exit code is that of the first container that failed.
fn to_driver_outcome(driver: &JobPod) -> Outcome {
    let mut driver = driver.clone();
    let failed_container = driver.containers.iter().find(|container| {
        let termination = container.terminated.as_ref();
        termination.is_some_and(|termination| termination.exit_code != 0)
    });
    if let Some(container) = failed_container {
        driver.containers = vec![container.clone()];
    }

    let mut outcome = to_pod_outcome(&driver);
    outcome.message = format!("its driver pod has ended: {}", outcome.message);
    outcome
}
