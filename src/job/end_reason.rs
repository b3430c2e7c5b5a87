//! The end reason of a finished job, including one that an earlier version stored without it.

use super::record::{Job, Outcome, get_default_end_reason};
use crate::pb::{EndReason, JobState};

/// Returns `Unspecified` while `job` is unfinished.
pub(super) fn get_end_reason(job: &Job) -> EndReason {
    match &job.outcome {
        Some(outcome) if !job.is_unfinished() => match outcome.end_reason() {
            EndReason::Unspecified => infer_end_reason(job, outcome),
            end_reason => end_reason,
        },
        _ => EndReason::Unspecified,
    }
}

/// Describes a failure whose cause was on the cluster; `None` for any other end reason.
pub fn describe_cause(end_reason: EndReason) -> Option<&'static str> {
    match end_reason {
        EndReason::Preempted => Some("it was preempted"),
        EndReason::NodeFailure => Some("its node failed or was shut down"),
        EndReason::OutOfMemory => Some("it exceeded its memory limit"),
        EndReason::StartFailed => Some("its command could not be started"),
        EndReason::RejectedByCluster => Some("its cluster rejected it"),
        EndReason::KilledOnCluster => Some("it was killed on its cluster"),
        _ => None,
    }
}

/// The record identifies every failure that the gateway caused, but not the cause of a failure on a cluster.
fn infer_end_reason(job: &Job, outcome: &Outcome) -> EndReason {
    if outcome.state() != JobState::Failed {
        return get_default_end_reason(outcome.state());
    }
    let rejected_by = &job.requirements.rejected_by;

    let Some(assignment) = &job.assignment else {
        return if job.wait_deadline_ms != 0 && outcome.end_time_ms >= job.wait_deadline_ms {
            EndReason::MaxWait
        } else if rejected_by.is_empty() {
            EndReason::StartFailed
        } else {
            EndReason::RejectedByCluster
        };
    };

    if let Some(request) = &assignment.stop_request {
        request.get_end_reason()
    } else if rejected_by.contains(&assignment.cluster) {
        EndReason::RejectedByCluster
    } else if assignment.dispatched {
        EndReason::Exited
    } else {
        EndReason::StartFailed
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::job::record::{Assignment, StopRequest};

    fn build_old_job(state: JobState, assignment: Option<Assignment>) -> Job {
        let outcome = Outcome {
            state: state.into(),
            end_time_ms: 2000,
            ..Outcome::default()
        };
        Job {
            state: state.into(),
            assignment: assignment.map(Box::new),
            outcome: Some(Box::new(outcome)),
            ..Job::default()
        }
    }

    #[test]
    fn end_reason_is_inferred_for_a_record_without_one() {
        use EndReason as Reason;

        let assigned = Assignment {
            cluster: "east".into(),
            ..Assignment::default()
        };
        let dispatched = Assignment {
            dispatched: true,
            ..assigned.clone()
        };
        let stop_request = StopRequest {
            is_failure: true,
            ..StopRequest::default()
        };
        let stopped = Assignment {
            stop_request: Some(stop_request),
            ..dispatched.clone()
        };
        let build_finished = |state| build_old_job(state, Some(dispatched.clone()));
        let build_failed = |assignment| build_old_job(JobState::Failed, assignment);
        let add_rejection = |mut job: Job| {
            job.requirements.rejected_by.push("east".into());
            job
        };
        let timed_out = Job {
            wait_deadline_ms: 1500,
            ..add_rejection(build_failed(None))
        };

        for (job, expected) in [
            (build_finished(JobState::Succeeded), Reason::Exited),
            (build_finished(JobState::Failed), Reason::Exited),
            (build_finished(JobState::Cancelled), Reason::Cancelled),
            (build_finished(JobState::Lost), Reason::Lost),
            (build_failed(Some(stopped)), Reason::MaxRuntime),
            (build_failed(Some(assigned)), Reason::StartFailed),
            (build_failed(None), Reason::StartFailed),
            (timed_out, Reason::MaxWait),
            (add_rejection(build_failed(None)), Reason::RejectedByCluster),
            (
                add_rejection(build_finished(JobState::Failed)),
                Reason::RejectedByCluster,
            ),
        ] {
            assert_eq!(get_end_reason(&job), expected, "{job:?}");
        }
    }
}
