//! The state machine as a table: the result of every transition in every phase of a job.

use super::{ClusterLookup, Transition, TransitionContext, TransitionResult, apply_transition};
use crate::{
    job::{
        record::{Job, LaunchKind, Outcome, StopRequest},
        retry::RetryState,
        update::{JobUpdate, StatusChange},
    },
    pb::{self, EndReason, JobState},
};

const ASSIGNMENT_ID: i64 = 7;

/// The clusters `east`, whose driver tracks submitted applications, and `west`.
struct TwoClusters;

impl ClusterLookup for TwoClusters {
    fn has_compatible_cluster(&self, job: &Job) -> bool {
        job.requirements.rejected_by.len() < 2
    }

    fn tracks_submitted_apps(&self, cluster: &str) -> bool {
        cluster == "east"
    }
}

fn try_transition(job: &Job, transition: Transition) -> TransitionResult {
    let context = TransitionContext {
        unix_time_ms: 1000,
        clusters: &TwoClusters,
    };
    apply_transition(job, transition, context)
}

fn build_update(status: StatusChange) -> JobUpdate {
    JobUpdate {
        assignment_id: ASSIGNMENT_ID,
        status,
        ..JobUpdate::default()
    }
}

fn build_transition(name: &str) -> Transition {
    let message = String::new();
    let build_finished = |state| StatusChange::Finished(Outcome::new(state, ""));
    let from_driver = |status| Transition::DriverUpdate(build_update(status));

    match name {
        "assign" => Transition::Assign {
            cluster: "east".into(),
            assignment_id: ASSIGNMENT_ID,
        },
        "lease" => Transition::GrantLease {
            token: "token".into(),
            request_id: "request".into(),
        },
        "renew" => Transition::LeaseReport(build_update(StatusChange::Unchanged)),
        "exit" => Transition::LeaseReport(build_update(build_finished(JobState::Succeeded))),
        "expire" => Transition::ExpireLease { message },
        "dispatching" => from_driver(StatusChange::Dispatching),
        "submitted" => from_driver(StatusChange::Submitted),
        "running" => from_driver(StatusChange::Running),
        "succeeded" => from_driver(build_finished(JobState::Succeeded)),
        "failed" => from_driver(build_finished(JobState::Failed)),
        "rejected" => from_driver(StatusChange::Rejected(message)),
        "requeued" => from_driver(StatusChange::Requeued(message)),
        "stale" => Transition::DriverUpdate(JobUpdate {
            assignment_id: ASSIGNMENT_ID - 1,
            ..build_update(StatusChange::Running)
        }),
        "cancel" => Transition::Stop(StopRequest::new(EndReason::Cancelled, message)),
        "max_runtime" => Transition::Stop(StopRequest::new(EndReason::MaxRuntime, message)),
        "max_wait" => Transition::Stop(StopRequest::new(EndReason::MaxWait, message)),
        "preempted" => from_driver(StatusChange::Finished(Outcome::new_failure(
            EndReason::Preempted,
            message,
        ))),
        "end_delay" => Transition::EndRetryDelay,
        "lose" => Transition::Finish(Outcome::new(JobState::Lost, message)),
        "requeue" => Transition::Requeue { message },
        "reject" => Transition::Reject {
            cluster: "west".into(),
            diagnostics: message,
        },
        "confirm" => Transition::ClearRestoreHold { message },
        _ => panic!("unknown transition {name}"),
    }
}

/// Applies the space-separated transitions to a pending `job`. Each must change it.
fn apply_history(mut job: Job, history: &str) -> Job {
    for name in history.split_whitespace() {
        job = match try_transition(&job, build_transition(name)) {
            TransitionResult::Changed { job, .. } => job,
            result => panic!("{name} in {history:?} returned {result:?}"),
        };
    }
    job
}

fn build_pending_job(launch: LaunchKind) -> Job {
    let mut job = Job::default();
    job.set_state(JobState::Queued);
    job.requirements.set_launch(launch);
    job
}

/// `-` for ignored, `=` for unchanged, or the new state with `+` if it uses quota although lost.
fn format_result(result: &TransitionResult) -> String {
    match result {
        TransitionResult::Ignored => "-".into(),
        TransitionResult::Unchanged => "=".into(),
        TransitionResult::Changed { job, .. }
            if job.state() == JobState::Lost && job.uses_quota() =>
        {
            "Lost+".into()
        }
        TransitionResult::Changed { job, .. } => format!("{:?}", job.state()),
    }
}

#[test]
fn every_transition_has_the_expected_result_in_every_phase() {
    let phases = [
        ("pending", ""),
        ("assigned", "assign"),
        ("dispatched", "assign dispatching"),
        ("running", "assign running"),
        ("stopping", "assign running cancel"),
        ("lost", "assign running lose"),
        ("reappeared", "assign running lose running"),
        ("finished", "assign running succeeded"),
    ];
    let table = "
        transition   pending    assigned   dispatched running    stopping   lost       reappeared finished
        assign       Assigned   -          -          -          -          -          -          -
        lease        -          Submitted  -          -          -          -          -          -
        renew        -          Assigned   Assigned   =          =          Lost+      Lost+      -
        expire       -          Assigned   Assigned   Running    Running    -          Lost+      -
        dispatching  -          Assigned   -          -          -          -          -          -
        submitted    -          Submitted  Submitted  =          =          Lost+      =          -
        running      -          Running    Running    =          =          Lost+      =          -
        succeeded    -          Succeeded  Succeeded  Succeeded  Succeeded  Succeeded  Succeeded  -
        failed       -          Failed     Failed     Failed     Cancelled  Failed     Failed     -
        rejected     -          Queued     Queued     Queued     Cancelled  =          Lost       -
        requeued     -          Queued     Queued     Queued     Cancelled  =          Lost       -
        stale        -          -          -          -          -          -          -          -
        cancel       Cancelled  Cancelled  Assigned   Running    =          Lost       Lost+      -
        lose         Lost       Lost       Lost       Lost       Lost       -          Lost       -
        requeue      -          Queued     -          -          -          -          -          -
        reject       Queued     -          -          -          -          -          -          -
        confirm      -          -          -          -          -          -          -          -";

    let mut rows = table
        .trim()
        .lines()
        .map(|row| row.split_whitespace().collect::<Vec<_>>());
    assert_eq!(rows.next().unwrap()[1..], phases.map(|(phase, _)| phase));
    for row in rows {
        let actual = phases.map(|(_, history)| {
            let job = apply_history(build_pending_job(LaunchKind::Task), history);
            format_result(&try_transition(&job, build_transition(row[0])))
        });
        assert_eq!(actual, row[1..], "transition {}", row[0]);
    }
}

#[test]
fn job_fails_when_its_last_compatible_cluster_rejects_it() {
    let job = apply_history(
        build_pending_job(LaunchKind::Yarn),
        "reject assign rejected",
    );

    assert_eq!(job.state(), JobState::Failed);
    assert_eq!(job.requirements.rejected_by, ["west", "east"]);
}

#[test]
fn submitter_job_uses_quota_after_its_command_until_the_driver_finishes_it() {
    let task = apply_history(build_pending_job(LaunchKind::Task), "assign lease exit");
    assert_eq!(task.state(), JobState::Succeeded);

    let job = apply_history(
        build_pending_job(LaunchKind::Submitter),
        "assign lease exit",
    );
    assert!(job.uses_quota());
    assert_eq!(
        try_transition(&job, build_transition("exit")),
        TransitionResult::Unchanged
    );
    assert_eq!(apply_history(job, "failed").state(), JobState::Failed);
}

#[test]
fn late_exit_status_does_not_make_a_lost_job_succeed_without_its_application() {
    let report_exit = |launch| {
        let job = apply_history(build_pending_job(launch), "assign lease lose");
        format_result(&try_transition(&job, build_transition("exit")))
    };

    assert_eq!(report_exit(LaunchKind::YarnSubmitter), "=");
    assert_eq!(report_exit(LaunchKind::Submitter), "Succeeded");
}

#[test]
fn restore_hold_prevents_dispatch_until_it_is_cleared() {
    let assigned = apply_history(build_pending_job(LaunchKind::Task), "assign");
    let restored = Job {
        restore_hold: true,
        ..assigned
    };

    for name in ["lease", "dispatching", "requeue"] {
        assert_eq!(
            try_transition(&restored, build_transition(name)),
            TransitionResult::Ignored,
            "{name}"
        );
    }
    assert_eq!(
        apply_history(restored, "confirm assign lease").state(),
        JobState::Submitted
    );
}

/// Builds a pending job with two attempts, a delay of 5 s and a `max_wait` of 60 s.
fn build_job_with_retry(reasons: &[EndReason]) -> Job {
    let policy = pb::RetryPolicy {
        max_attempts: 2,
        delay: Some(prost_types::Duration {
            seconds: 5,
            nanos: 0,
        }),
        reasons: reasons.iter().map(|reason| *reason as i32).collect(),
    };
    let definition = pb::JobDefinition {
        retry: Some(policy),
        ..Default::default()
    };
    Job {
        retry: RetryState::from_definition(&definition, 60_000),
        ..build_pending_job(LaunchKind::Task)
    }
}

#[test]
fn only_a_selected_failure_of_a_stopped_attempt_is_retried() {
    use EndReason::{MaxWait, Preempted};
    use JobState::{Cancelled, Failed, Lost, Queued, Running, Succeeded};

    let cases: [(&[EndReason], &str, JobState, i32); 16] = [
        (&[], "assign running failed", Queued, 2),
        (&[], "assign running succeeded", Succeeded, 1),
        (&[], "assign failed end_delay assign failed", Failed, 2),
        (&[], "assign requeued assign rejected", Queued, 1),
        (&[], "reject assign rejected", Queued, 2),
        (&[], "assign running max_runtime", Running, 1),
        (&[], "assign running max_runtime failed", Queued, 2),
        (
            &[],
            "assign running max_runtime cancel failed",
            Cancelled,
            1,
        ),
        (&[], "assign running cancel failed", Cancelled, 1),
        (&[], "assign running failed cancel", Cancelled, 2),
        (&[], "assign running lose", Lost, 1),
        (&[], "assign running lose running failed", Failed, 1),
        (&[], "max_wait", Failed, 1),
        (&[MaxWait], "max_wait", Queued, 2),
        (&[Preempted], "assign running preempted", Queued, 2),
        (&[Preempted], "assign running failed", Failed, 1),
    ];
    for (reasons, history, expected_state, expected_attempt) in cases {
        let job = apply_history(build_job_with_retry(reasons), history);

        assert_eq!(
            (job.state(), job.get_attempt_number()),
            (expected_state, expected_attempt),
            "{history} with {reasons:?}"
        );
    }
}

#[test]
fn next_attempt_waits_for_the_delay_and_then_has_its_own_max_wait() {
    let job = apply_history(build_job_with_retry(&[]), "reject assign lease failed");
    assert_eq!(job.get_deadline_ms(), Some(1000 + 5000));
    assert!(job.requirements.rejected_by.is_empty());
    assert!(job.is_ended_lease("token"));

    let job = apply_history(job, "end_delay");
    assert_eq!(job.get_retry_time_ms(), None);
    assert_eq!(job.get_deadline_ms(), Some(1000 + 5000 + 60_000));
}

#[test]
fn retry_of_a_restored_job_awaits_confirmation() {
    let restored = Job {
        restore_hold: true,
        ..apply_history(build_job_with_retry(&[]), "assign running")
    };

    let job = apply_history(restored, "failed end_delay");

    assert_eq!(job.get_attempt_number(), 2);
    assert!(job.awaits_confirmation());
}
