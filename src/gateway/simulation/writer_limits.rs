//! A cycle's cost is bounded, and the remaining work is deferred to later cycles.

use std::{
    pin::pin,
    time::{Duration, Instant},
};

use futures_util::FutureExt;

use super::{
    fixture::{START_TIME_MS, WriterFixture},
    pipelined_commit::{count_published_pending_jobs, submit_batch},
};
use crate::{
    gateway::{BATCH_SIZE, Batch, CycleTime, writer::CycleBudget},
    job::JobId,
    store::{JobQuery, Store},
};

const SMALL_BUDGET: CycleBudget = CycleBudget {
    max_cost: 100,
    max_events: 100,
    deadline: None,
};
const AFTER_RETENTION_MS: i64 = START_TIME_MS + 2 * 365 * 24 * 3_600_000;

fn run_cycle(fixture: &mut WriterFixture, budget: CycleBudget) {
    let time = CycleTime {
        unix_time_ms: START_TIME_MS,
        elapsed: Duration::ZERO,
    };
    fixture.writer.run_cycle_with_budget(time, budget).unwrap();
}

/// Commits a full batch of pending jobs.
fn create_jobs(fixture: &mut WriterFixture) -> Vec<JobId> {
    let response = submit_batch(fixture, 0);
    fixture.run_cycles(2);
    response.now_or_never().unwrap().unwrap()
}

fn cancel_jobs(batch: &mut Batch, job_ids: Vec<JobId>) -> crate::error::Result<Vec<JobId>> {
    for job_id in &job_ids {
        let job = batch.get_job(*job_id)?;
        batch.scheduler.cancel_job(job, "", "");
    }
    Ok(job_ids)
}

#[test]
fn large_submission_is_committed_in_slices_and_acknowledged_once() {
    let mut fixture = WriterFixture::new();
    let mut response = submit_batch(&fixture, 0);

    for cycle_number in 1..=BATCH_SIZE / 100 {
        assert!((&mut response).now_or_never().is_none());
        run_cycle(&mut fixture, SMALL_BUDGET);
        assert_eq!(count_published_pending_jobs(&fixture), 100 * cycle_number);
    }

    let job_ids = response.now_or_never().unwrap().unwrap();
    assert_eq!(job_ids.len(), BATCH_SIZE);
    assert!(job_ids.is_sorted());
}

#[test]
fn commands_that_change_many_jobs_end_the_batch() {
    let mut fixture = WriterFixture::new();
    let job_ids = create_jobs(&mut fixture);
    let response = fixture
        .gateway
        .run_sliced_command(job_ids.clone(), |_| 1, cancel_jobs);
    let budget = CycleBudget {
        max_cost: BATCH_SIZE,
        ..SMALL_BUDGET
    };

    for cycle_number in 1..=BATCH_SIZE / 100 {
        run_cycle(&mut fixture, budget);
        assert_eq!(
            count_published_pending_jobs(&fixture),
            BATCH_SIZE - 100 * cycle_number
        );
    }
    assert_eq!(response.now_or_never(), Some(Ok(job_ids)));
}

#[test]
fn cycle_past_its_deadline_applies_one_command() {
    let mut fixture = WriterFixture::new();
    let budget = CycleBudget {
        deadline: Some(Instant::now()),
        ..SMALL_BUDGET
    };
    let first_response = fixture.gateway.run_command(|_| Ok(()));
    let mut second_response = pin!(fixture.gateway.run_command(|_| Ok(())));

    run_cycle(&mut fixture, budget);
    assert!(matches!(first_response.now_or_never(), Some(Ok(_))));
    assert!((&mut second_response).now_or_never().is_none());

    run_cycle(&mut fixture, budget);
    assert!(matches!(second_response.now_or_never(), Some(Ok(_))));
}

#[test]
fn retention_deletes_one_slice_in_every_cycle_until_its_backlog_is_empty() {
    let mut fixture = WriterFixture::new();
    let job_ids = create_jobs(&mut fixture);
    let _response = fixture
        .gateway
        .run_sliced_command(job_ids, |_| 1, cancel_jobs);
    fixture.run_cycles(2);
    let mut store = Store::open_reader(&*fixture.database).unwrap();

    // Only the first cycle is a second after the previous sweep.
    let mut elapsed = Duration::from_secs(1);
    for cycle_number in 1..=BATCH_SIZE / 100 {
        let time = CycleTime {
            unix_time_ms: AFTER_RETENTION_MS,
            elapsed: std::mem::take(&mut elapsed),
        };
        fixture
            .writer
            .run_cycle_with_budget(time, SMALL_BUDGET)
            .unwrap();

        let page = store
            .list_jobs(&JobQuery::default(), 0, BATCH_SIZE)
            .unwrap();
        assert_eq!(page.jobs.len(), BATCH_SIZE - 100 * cycle_number);
    }
}
