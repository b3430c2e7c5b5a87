//! The observed state of one dispatched job, and the selection of its next action. It sends no request.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use prost::Message;

use super::{
    driver_state::{DriverState, StopCause},
    inventory::{JobPod, PodPhase},
    job_view::JobView,
    outcome::{
        has_unobserved_failure, to_deleted_job_status, to_finished_job_status,
        to_unstarted_job_status,
    },
    pod_status::{PendingReason, describe_pending_pod, is_stop_unconfirmed},
    timers::{JobTimers, MAX_WATCH_LAG},
};
use crate::{
    clusters::runtime::AssignedJob,
    job::{JobUpdate, Outcome, StatusChange},
    pb::JobState,
    resources::Resources,
};

#[allow(clippy::large_enum_variant, reason = "it is only ever a return value")]
pub enum Action<'a> {
    /// Store the update. No request is needed.
    Report(JobUpdate),
    Start,
    /// Store the update, which has the cause of the stop, before stopping the Job.
    RecordStopCause(JobUpdate),
    Stop(&'a JobView),
    /// Delete the live pods of a Job that no longer exists.
    DeletePods,
    /// Store the update, which ends the assignment, with the job's output.
    Finish(JobUpdate),
}

pub struct Observation<'a> {
    pub assigned: AssignedJob<'a>,
    pub state: &'a DriverState,
    /// `None` if a request has confirmed that the Job no longer exists.
    pub view: Option<&'a JobView>,
    /// The Job's pods, including finished and deleted ones.
    pub pods: Vec<Arc<JobPod>>,
    /// The message of the Job's latest `FailedCreate` event.
    pub create_failure: Option<String>,
    /// The gateway may not list the events of the namespace, so `create_failure` is always `None`.
    pub are_events_forbidden: bool,
    pub start_timeout: Duration,
}

impl<'a> Observation<'a> {
    pub fn choose_action(&self, timers: &mut JobTimers, now: Instant) -> Action<'a> {
        // The Job may never have a final condition after a forced deletion.
        if !self.has_live_pod() && self.pods.iter().any(|pod| is_stop_unconfirmed(pod)) {
            return self.finish_as_lost(
                "its node or its pod was deleted before the pod stopped, so it may still run",
            );
        }

        match self.view {
            Some(view) if view.is_finished() => self.choose_for_finished_job(view, timers, now),
            Some(view) if !view.is_terminating => self.choose_for_existing_job(view, timers, now),
            _ => self.choose_for_deleted_job(timers, now),
        }
    }

    /// Whether the job can continue only when the Job controller creates a pod.
    pub fn awaits_pod_creation(&self) -> bool {
        self.view.is_some_and(|view| !view.is_finished())
            && !self.is_stopping()
            && !self.has_live_pod()
            && self.pods.len() < self.state.instance_count as usize
    }

    fn is_stopping(&self) -> bool {
        self.assigned.assignment.stop_request.is_some()
            || self.state.stop_cause() != StopCause::Unspecified
    }

    fn has_live_pod(&self) -> bool {
        self.pods.iter().any(|pod| pod.is_live())
    }

    fn count_running_pods(&self) -> usize {
        let live_pods = self.pods.iter().filter(|pod| pod.is_live());
        live_pods
            .filter(|pod| pod.phase != PodPhase::Pending)
            .count()
    }

    fn choose_for_existing_job(
        &self,
        view: &'a JobView,
        timers: &mut JobTimers,
        now: Instant,
    ) -> Action<'a> {
        if self.is_stopping() {
            return if view.is_stopped && view.has_never_started() {
                Action::Finish(
                    self.assigned
                        .build_update(to_unstarted_job_status(self.state)),
                )
            } else if view.is_stopped && !view.is_suspended {
                Action::Report(self.build_usage_update())
            } else {
                Action::Stop(view)
            };
        }
        if view.was_suspended_after_start {
            let update = JobUpdate {
                message: "its Job was suspended on the cluster, so it is being stopped".into(),
                ..self.build_usage_update()
            };
            return self.record_stop_cause(StopCause::Suspended, update);
        }
        // In a later state, a suspended view is only older than the start.
        if view.has_never_started() && self.assigned.job.state() == JobState::Assigned {
            return Action::Start;
        }

        let pending_reason = self.find_pending_reason();
        let is_blocked = pending_reason.is_some() && self.count_running_pods() == 0;
        let update = self.build_progress_update(pending_reason);
        if !is_blocked {
            timers.blocked.reset();
        } else if timers.blocked.measure_elapsed(now) >= self.start_timeout {
            let duration = humantime::format_duration(self.start_timeout);
            let message = format!("it did not start within {duration}: {}", update.message);
            return self
                .record_stop_cause(StopCause::StartTimeout, JobUpdate { message, ..update });
        }
        Action::Report(update)
    }

    /// The pod watch may lag the Job watch, and only the pods have the exit code.
    fn choose_for_finished_job(
        &self,
        view: &JobView,
        timers: &mut JobTimers,
        now: Instant,
    ) -> Action<'a> {
        let has_missing_pods = self.pods.len() < view.succeeded_count + view.failed_count;
        if self.has_live_pod()
            || (has_missing_pods && timers.awaiting_pod_events.measure_elapsed(now) < MAX_WATCH_LAG)
        {
            return Action::Report(self.build_usage_update());
        }

        if !self.is_stopping() && has_unobserved_failure(view, &self.pods) {
            return self.finish_as_lost(
                "its pod was deleted while the gateway was not watching, so it may still run",
            );
        }

        let status = to_finished_job_status(self.assigned.assignment, self.state, view, &self.pods);
        let diagnostics = match status {
            StatusChange::Rejected(_) => self.assigned.assignment.diagnostics.clone(),
            _ => String::new(),
        };
        Action::Finish(JobUpdate {
            diagnostics,
            ..self.assigned.build_update(status)
        })
    }

    /// Pods can outlive their Job, and the Job controller can even create one just after the deletion.
    fn choose_for_deleted_job(&self, timers: &mut JobTimers, now: Instant) -> Action<'a> {
        if self.has_live_pod() {
            timers.awaiting_pod_events.reset();
            let has_undeleted_pod = self
                .pods
                .iter()
                .any(|pod| pod.is_live() && !pod.is_terminating);
            if self.is_stopping() && has_undeleted_pod {
                return Action::DeletePods;
            }
            return Action::Report(JobUpdate {
                message:
                    "its Job was deleted on the cluster; it uses quota until its pods have ended"
                        .into(),
                ..self.build_usage_update()
            });
        }

        let has_missing_pods = self.pods.len() < self.state.instance_count as usize;
        if has_missing_pods && timers.awaiting_pod_events.measure_elapsed(now) < MAX_WATCH_LAG {
            return Action::Report(self.build_usage_update());
        }
        let status = to_deleted_job_status(self.state, &self.pods);
        Action::Finish(self.assigned.build_update(status))
    }

    /// A failure could be retried, and the next attempt could then overlap with this one.
    fn finish_as_lost(&self, message: &str) -> Action<'a> {
        let state = DriverState {
            is_loss_final: true,
            ..self.state.clone()
        };
        let status = StatusChange::Finished(Outcome::new(JobState::Lost, message));
        Action::Finish(JobUpdate {
            driver_state: Some(state.encode_to_vec()),
            ..self.assigned.build_update(status)
        })
    }

    /// A Job that the Job controller has not processed yet has no reason. Only events distinguish it
    /// from a Job whose pod is rejected.
    fn find_pending_reason(&self) -> Option<PendingReason> {
        let live_pods = self.pods.iter().filter(|pod| pod.is_live());
        let pending_pods = live_pods.filter(|pod| pod.phase == PodPhase::Pending);
        if let Some(pod) = pending_pods.min_by_key(|pod| &pod.name) {
            return Some(describe_pending_pod(pod));
        }

        let (message, diagnostics) = match &self.create_failure {
            Some(failure) => ("the cluster rejects its pod", failure.clone()),
            None if self.are_events_forbidden => (
                "its pod has not been created, and the gateway may not list the events that report the cause",
                String::new(),
            ),
            None => return None,
        };
        self.awaits_pod_creation().then_some(PendingReason {
            message,
            diagnostics,
        })
    }

    fn record_stop_cause(&self, cause: StopCause, update: JobUpdate) -> Action<'a> {
        let state = DriverState {
            stop_cause: cause.into(),
            ..self.state.clone()
        };
        Action::RecordStopCause(JobUpdate {
            driver_state: Some(state.encode_to_vec()),
            ..update
        })
    }

    /// A LimitRange, a RuntimeClass or a webhook can make a pod larger than the job's request.
    fn build_usage_update(&self) -> JobUpdate {
        let mut used = Resources::ZERO;
        for pod in self.pods.iter().filter(|pod| pod.is_live()) {
            used += &pod.usage;
        }

        let status = match self.count_running_pods() {
            0 => StatusChange::Unchanged,
            _ => StatusChange::Running,
        };
        JobUpdate {
            used: Some(used),
            ..self.assigned.build_update(status)
        }
    }

    fn build_progress_update(&self, pending_reason: Option<PendingReason>) -> JobUpdate {
        let mut update = self.build_usage_update();
        // Repeating `Submitted` would make a job reappear that has just been declared lost.
        let is_start_unreported = self.assigned.job.state() == JobState::Assigned;
        if is_start_unreported && update.status == StatusChange::Unchanged {
            update.status = StatusChange::Submitted;
        }

        let running_count = self.count_running_pods();
        update.message = match (&pending_reason, running_count, self.state.instance_count) {
            (Some(reason), 0, _) => reason.message.to_owned(),
            (None, 0, _) if self.pods.is_empty() => "its pod has not been created yet".to_owned(),
            // Its pods have ended, and the Job's final condition will follow.
            (None, 0, _) => String::new(),
            (_, _, 1) => "its pod is running".to_owned(),
            (_, _, instance_count) => {
                format!("{running_count} of {instance_count} pods are running")
            }
        };
        update.diagnostics = pending_reason.map_or_default(|reason| reason.diagnostics);
        update
    }
}
