//! The epoch fences a replaced leader, on either database.

use std::{collections::BTreeMap, sync::Arc};

use rand::{SeedableRng, rngs::StdRng};

use super::fixture::{TestDatabase, TestJob};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    job::JobId,
    pb::JobState,
    scheduler::{Changes, Scheduler},
    store::{CommitBatch, Leadership, Store},
};

/// Commits an empty scheduler record.
fn commit_record(store: &mut Store, leadership: &mut Leadership, record_name: &str) -> Result<()> {
    let changes = Changes {
        records: [(record_name.to_owned(), Some(Vec::new()))].into(),
        ..Changes::default()
    };
    let batch = CommitBatch::new(&changes, BTreeMap::new());
    store.commit_batch(leadership, &batch)
}

#[test]
fn recovery_holds_pending_jobs_once_and_replaces_the_leader() {
    let database = TestDatabase::new();
    let mut store = database.open_store();
    let initial = store.get_leadership().unwrap();
    let observed = store
        .acquire_leadership(&initial, "first:1")
        .unwrap()
        .unwrap();
    let job_id = JobId(1);
    database.insert_jobs(&[TestJob {
        raw_id: job_id.0,
        state: JobState::Queued,
        ..TestJob::default()
    }]);
    let lost_epoch = observed.epoch + 5;
    let unix_time_ms = get_unix_time_ms();

    let held_job_count = store.recover_lost_commits(&observed, lost_epoch, unix_time_ms);
    assert_eq!(held_job_count, Ok(Some(1)));
    let recovered = store.get_leadership().unwrap();
    assert!(recovered.epoch > lost_epoch);
    assert_eq!(recovered.recovery_time_ms, unix_time_ms);
    let journal = store.read_journal(observed.commit_count, recovered.commit_count);
    assert_eq!(journal, Ok(None));
    assert!(store.send_heartbeat(&observed).is_err());

    let repeated_result = store.recover_lost_commits(&observed, lost_epoch, unix_time_ms + 1);
    assert_eq!(repeated_result, Ok(None));
    assert_eq!(store.get_leadership().unwrap(), recovered);
    let stored = store.find_job(job_id).unwrap().unwrap();
    assert!(stored.job.awaits_confirmation());
}

#[test]
fn commit_succeeds_only_for_the_latest_leader() {
    let database = TestDatabase::new();
    let mut first_store = database.open_store();
    let mut second_store = database.open_store();
    let replaced_error = Err(Error::Unavailable("another replica has taken over".into()));

    let observed = first_store.get_leadership().unwrap();
    let mut first_leader = first_store
        .acquire_leadership(&observed, "first:1")
        .unwrap()
        .unwrap();
    assert_eq!(
        second_store.acquire_leadership(&observed, "second:1"),
        Ok(None),
        "only one takeover from the same state succeeds"
    );

    let observed = second_store.get_leadership().unwrap();
    let before_commit = first_leader.clone();
    commit_record(&mut first_store, &mut first_leader, "pauses").unwrap();
    assert_eq!(
        second_store.acquire_leadership(&observed, "second:1"),
        Ok(None),
        "the observed state precedes the last commit"
    );
    assert_eq!(
        first_store.send_heartbeat(&before_commit),
        replaced_error,
        "the commit count differs from the store's"
    );

    let observed = second_store.get_leadership().unwrap();
    first_store.renew_lease(first_leader.epoch).unwrap();
    assert_eq!(
        second_store.acquire_leadership(&observed, "second:1"),
        Ok(None),
        "the lease has been renewed"
    );

    let observed = second_store.get_leadership().unwrap();
    let second_leader = second_store
        .acquire_leadership(&observed, "second:1")
        .unwrap()
        .unwrap();
    assert_eq!(
        commit_record(&mut first_store, &mut first_leader, "unknown"),
        replaced_error
    );
    assert_eq!(first_store.send_heartbeat(&first_leader), replaced_error);
    assert_eq!(first_store.renew_lease(first_leader.epoch), replaced_error);
    assert_eq!(
        first_store.release_leadership(&first_leader),
        replaced_error
    );
    assert_eq!(second_store.get_leadership().unwrap(), second_leader);
    second_store.release_leadership(&second_leader).unwrap();

    // Loading would fail on the unknown record, if the replaced leader had stored it.
    let mut scheduler = Scheduler::new(Arc::default(), StdRng::seed_from_u64(0));
    second_store.load_scheduler(&mut scheduler).unwrap();
}
