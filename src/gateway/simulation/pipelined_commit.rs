//! A large batch is committed while the next one is applied. Neither may take effect before its own
//! commit, or miss the other's changes.

use std::time::Duration;

use futures_util::{FutureExt, future::BoxFuture};

use super::{database::CommitFault, fixture::WriterFixture};
use crate::{
    error::{Error, Result},
    gateway::{BATCH_SIZE, PreparedSubmission},
    job::JobId,
    pb::JobState,
    scheduler::{Accepted, Submission},
    store::{JobQuery, Store},
    test_support::build_task,
};

/// Submits a full batch, whose request ids increase from `first_request_id`.
pub fn submit_batch(
    fixture: &WriterFixture,
    first_request_id: usize,
) -> BoxFuture<'static, Result<Vec<JobId>>> {
    let submissions = (first_request_id..first_request_id + BATCH_SIZE).map(|request_id| {
        let submission = Submission {
            definition: build_task("alice", "memory=1g,vcores=1"),
            ..Submission::default()
        };
        PreparedSubmission::new(submission, request_id.to_string(), [0; 16], String::new())
    });
    let response = fixture
        .gateway
        .submit_jobs(submissions.collect(), String::new());

    async {
        let (results, _) = response.await?;
        let to_job_id = |(Accepted::New(job_id) | Accepted::Existing(job_id))| job_id;
        results
            .into_iter()
            .map(|result| result.map(to_job_id))
            .collect()
    }
    .boxed()
}

pub fn count_published_pending_jobs(fixture: &WriterFixture) -> usize {
    fixture.gateway.get_snapshot().state.job_counts.queued as usize
}

fn count_stored_pending_jobs(fixture: &WriterFixture) -> usize {
    let mut store = Store::open_reader(&*fixture.database).unwrap();
    let page = store
        .list_jobs(&JobQuery::default(), 0, 10 * BATCH_SIZE)
        .unwrap();
    page.jobs
        .iter()
        .filter(|stored| stored.job.state() == JobState::Queued)
        .count()
}

#[track_caller]
fn assert_pending_count(fixture: &WriterFixture, expected: usize) {
    assert_eq!(count_published_pending_jobs(fixture), expected);
    assert_eq!(count_stored_pending_jobs(fixture), expected);
}

#[test]
fn batch_is_visible_only_after_its_commit_but_its_request_ids_apply_immediately() {
    let mut fixture = WriterFixture::new();
    let mut first_response = submit_batch(&fixture, 0);
    let mut second_response = submit_batch(&fixture, BATCH_SIZE / 2);

    fixture.run_cycles(1);
    assert!((&mut first_response).now_or_never().is_none());
    assert_pending_count(&fixture, 0);

    fixture.run_cycles(1);
    let first_ids = first_response.now_or_never().unwrap().unwrap();
    assert!((&mut second_response).now_or_never().is_none());
    assert_pending_count(&fixture, BATCH_SIZE);

    fixture.run_cycles(1);
    let second_ids = second_response.now_or_never().unwrap().unwrap();
    assert_eq!(second_ids[..BATCH_SIZE / 2], first_ids[BATCH_SIZE / 2..]);
    assert_pending_count(&fixture, BATCH_SIZE * 3 / 2);
}

#[test]
fn command_reads_a_cancellation_in_the_uncommitted_batch() {
    let mut fixture = WriterFixture::new();
    let response = submit_batch(&fixture, 0);
    fixture.run_cycles(2);
    let job_ids = response.now_or_never().unwrap().unwrap();
    let last_id = job_ids[BATCH_SIZE - 1];

    let _cancel_response = fixture.gateway.run_command(move |batch| {
        for job_id in job_ids {
            let job = batch.get_job(job_id)?;
            batch.scheduler.cancel_job(job, "", "");
        }
        Ok(())
    });
    fixture.run_cycles(1);
    assert_pending_count(&fixture, BATCH_SIZE);

    let read_response = fixture
        .gateway
        .run_command(move |batch| batch.get_job(last_id));
    fixture.run_cycles(1);
    let (job, _) = read_response.now_or_never().unwrap().unwrap();
    assert_eq!(job.state(), JobState::Cancelled);
}

#[test]
fn failed_commit_fails_the_next_batch_and_retries_create_each_job_once() {
    for (commit_fault, stored_count) in [
        (CommitFault::BeforeCommit, 0),
        (CommitFault::AfterCommit, BATCH_SIZE),
    ] {
        let mut fixture = WriterFixture::new();
        let responses = [
            submit_batch(&fixture, 0),
            submit_batch(&fixture, BATCH_SIZE),
        ];
        fixture.run_cycles(1);

        fixture.database.set_fault(Some(commit_fault));
        assert!(fixture.try_run_cycle(Duration::ZERO).is_err());
        for response in responses {
            assert!(
                matches!(response.now_or_never(), Some(Err(Error::Unavailable(_)))),
                "{commit_fault:?}"
            );
        }
        assert_eq!(count_published_pending_jobs(&fixture), 0);
        assert_eq!(count_stored_pending_jobs(&fixture), stored_count);

        let retries = [
            submit_batch(&fixture, 0),
            submit_batch(&fixture, BATCH_SIZE),
        ];
        fixture.run_cycles(3);
        for retry in retries {
            assert!(
                matches!(retry.now_or_never(), Some(Ok(_))),
                "{commit_fault:?}"
            );
        }
        assert_pending_count(&fixture, 2 * BATCH_SIZE);
    }
}

#[test]
fn stopping_writer_commits_every_batch() {
    let fixture = WriterFixture::new();
    let responses = [
        submit_batch(&fixture, 0),
        submit_batch(&fixture, BATCH_SIZE),
    ];

    fixture.gateway.stop_writer();
    fixture.writer.run_event_loop();
    for response in responses {
        assert!(matches!(response.now_or_never(), Some(Ok(_))));
    }
}
