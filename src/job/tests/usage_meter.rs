//! The cases of metering in which a job's usage is not its quota usage multiplied by its time running.

use crate::{
    job::{
        AccountingWindow, Assignment, Job, Measurement, Outcome, UsageInterval, compute_usage,
        update_meter,
    },
    pb::{EndReason, JobState},
    resources::{ResourceTime, Resources},
};

const REQUEST: Resources = Resources::new(1024, 1);
const DISPATCH_TIME_MS: i64 = 10_000;

fn build_usage(duration_ms: i64) -> ResourceTime {
    ResourceTime::from_allocation(&REQUEST, duration_ms)
}

fn build_interval(
    start_time_ms: i64,
    end_time_ms: i64,
    duration_ms: i64,
    job_count: i64,
) -> UsageInterval {
    UsageInterval {
        start_time_ms,
        end_time_ms,
        usage: build_usage(duration_ms),
        job_count,
    }
}

fn build_window(checkpoint_time_ms: i64, now_ms: i64) -> AccountingWindow {
    AccountingWindow {
        checkpoint_time_ms,
        now_ms,
    }
}

/// With `JobState::Running`, the job also starts at its dispatch.
fn build_dispatched_job(state: JobState) -> Job {
    let mut assigned_job = Job {
        state: JobState::Assigned.into(),
        assignment: Some(Box::default()),
        ..Job::default()
    };
    assigned_job.requirements.total_request = REQUEST;

    let mut job = Job {
        state: state.into(),
        assignment: Some(Box::new(Assignment {
            dispatched: true,
            start_time_ms: if state == JobState::Running {
                DISPATCH_TIME_MS
            } else {
                0
            },
            ..Assignment::default()
        })),
        ..assigned_job.clone()
    };
    let window = build_window(0, DISPATCH_TIME_MS);
    assert_eq!(
        update_meter(&assigned_job, &mut job, &Measurement::Absent, None, window),
        None
    );
    job
}

fn finish_job(
    job: &mut Job,
    end_reason: EndReason,
    measurement: &Measurement,
    window: AccountingWindow,
) -> Option<UsageInterval> {
    let old_job = job.clone();
    job.set_state(JobState::Failed);
    job.outcome = Some(Box::new(Outcome {
        end_time_ms: window.now_ms,
        ..Outcome::new_failure(end_reason, "")
    }));
    update_meter(&old_job, job, measurement, Some(end_reason), window)
}

#[test]
fn job_never_reported_as_running_is_accounted_from_its_dispatch_only_if_it_ran() {
    for (end_reason, expected) in [
        (
            EndReason::Exited,
            Some(build_interval(10_000, 13_000, 3000, 1)),
        ),
        (EndReason::StartFailed, None),
        (EndReason::Cancelled, None),
    ] {
        let mut job = build_dispatched_job(JobState::Submitted);
        let window = build_window(12_000, 13_000);

        let interval = finish_job(&mut job, end_reason, &Measurement::Absent, window);

        assert_eq!(interval, expected, "{end_reason:?}");
        assert_eq!(
            compute_usage(&job, 99_000),
            expected.map(|interval| interval.usage)
        );
    }
}

#[test]
fn measured_total_replaces_usage_accounted_by_a_checkpoint() {
    // The checkpoint at 20 s has accounted 10 s.
    for (measured_ms, expected) in [
        (14_000, build_interval(20_000, 30_000, 4000, 0)),
        (6000, build_interval(10_000, 30_000, -4000, 0)),
    ] {
        let mut job = build_dispatched_job(JobState::Running);
        let measurement = Measurement::Total(build_usage(measured_ms));

        let interval = finish_job(
            &mut job,
            EndReason::Exited,
            &measurement,
            build_window(20_000, 30_000),
        );

        assert_eq!(interval, Some(expected));
        assert_eq!(compute_usage(&job, 99_000), Some(build_usage(measured_ms)));
    }
}

#[test]
fn negative_correction_excludes_the_time_pending_on_the_cluster() {
    let pending_job = build_dispatched_job(JobState::Submitted);
    let mut job = pending_job.clone();
    job.set_state(JobState::Running);
    job.assignment.as_mut().unwrap().start_time_ms = 18_000;
    let window = build_window(0, 18_000);
    update_meter(&pending_job, &mut job, &Measurement::Absent, None, window);

    // The checkpoint at 20 s has accounted 2 s.
    let measurement = Measurement::Total(build_usage(500));
    let window = build_window(20_000, 30_000);
    let interval = finish_job(&mut job, EndReason::Exited, &measurement, window);

    assert_eq!(interval, Some(build_interval(18_000, 30_000, -1500, 0)));
}

#[test]
fn running_job_of_an_earlier_release_is_accounted_from_its_start() {
    let mut job = Job {
        usage_meter: None,
        ..build_dispatched_job(JobState::Running)
    };
    assert_eq!(compute_usage(&job, 11_000), Some(build_usage(1000)));

    let interval = finish_job(
        &mut job,
        EndReason::Exited,
        &Measurement::Absent,
        build_window(0, 15_000),
    );

    assert_eq!(interval, Some(build_interval(10_000, 15_000, 5000, 1)));
}

#[test]
fn exact_allocation_replaces_the_request() {
    let old_job = build_dispatched_job(JobState::Running);
    let mut job = old_job.clone();
    job.assignment.as_mut().unwrap().reported_usage = Resources::new(512, 0);

    update_meter(
        &old_job,
        &mut job,
        &Measurement::Allocation,
        None,
        build_window(0, 11_000),
    );

    let expected = ResourceTime::from_resource_seconds(&Resources::new(1024 + 2 * 512, 1));
    assert_eq!(compute_usage(&job, 13_000), Some(expected));
}
