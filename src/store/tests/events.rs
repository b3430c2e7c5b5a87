//! Events are read back complete and in order, whether they are packed in their job's record or have their own rows.

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64;

use super::fixture::TestDatabase;
use crate::{
    job::{Job, JobId, Outcome},
    pb::{self, EndReason, JobState},
    scheduler::{Changes, JobChange},
    store::{
        CommitBatch, JobQuery, Leadership, MAX_PAGE_BYTES, NewJob, Store, events::ROWS_PER_PAGE,
        query::Query,
    },
};

const START_TIME_MS: i64 = 1_800_000_000_000;

/// Writes random changes, and retains a copy of them.
struct HistoryWriter {
    database: TestDatabase,
    store: Store,
    leadership: Leadership,
    rng: Pcg64,
    jobs: Vec<Job>,
    events: Vec<pb::JobEvent>,
}

impl HistoryWriter {
    fn new(seed: u64) -> Self {
        let database = TestDatabase::new();
        let mut store = database.open_store();
        Self {
            leadership: store.get_leadership().unwrap(),
            database,
            store,
            rng: Pcg64::seed_from_u64(seed),
            jobs: Vec::new(),
            events: Vec::new(),
        }
    }

    /// Jobs with an odd index are finished.
    fn add_job(&mut self) -> JobId {
        let index = self.jobs.len() as i64;
        let outcome = Outcome {
            end_time_ms: START_TIME_MS,
            ..Outcome::new(JobState::Succeeded, "")
        };
        let (state, outcome) = match index % 2 {
            0 => (JobState::Queued, None),
            _ => (JobState::Succeeded, Some(outcome.into())),
        };

        let job_id = JobId::min_at_time(START_TIME_MS + index);
        self.jobs.push(Job {
            raw_id: job_id.0,
            user: format!("user{index}"),
            submitted_by: format!("service{}", index % 3),
            state: state.into(),
            outcome,
            ..Job::default()
        });
        job_id
    }

    fn add_event(&mut self, changes: &mut Changes, job_index: usize) {
        let job = &self.jobs[job_index];
        let diagnostics_bytes = match self.rng.random_range(0..20) {
            0 => 4096,
            1..4 => 300,
            _ => 0,
        };
        let event = pb::JobEvent {
            cursor: self.events.len() as i64 + 1,
            job_id: job.id().to_string(),
            time: pb::to_timestamp(START_TIME_MS + self.rng.random_range(-5000..5000)),
            user: job.user.clone(),
            submitted_by: job.submitted_by.clone(),
            diagnostics: "x".repeat(diagnostics_bytes),
            attempt: self.rng.random_range(1..4),
            end_reason: self.rng.random_range(0..2),
            ..pb::JobEvent::default()
        };
        self.events.push(event.clone());
        changes.events.push(event);
    }

    fn record_job(&self, changes: &mut Changes, job_index: usize) {
        let change = JobChange {
            job: Arc::new(self.jobs[job_index].clone()),
            ..JobChange::default()
        };
        changes.jobs.insert(change.job.id(), change);
    }

    /// The first job has a long history, and some events change no job.
    fn commit_random_batch(&mut self) {
        let mut changes = Changes::default();
        let new_job = NewJob::default();
        let mut new_jobs = BTreeMap::new();

        for _ in 0..self.rng.random_range(1..150) {
            let job_index = if self.jobs.is_empty() || self.rng.random_bool(0.15) {
                new_jobs.insert(self.add_job(), &new_job);
                self.record_job(&mut changes, self.jobs.len() - 1);
                self.jobs.len() - 1
            } else if self.rng.random_bool(0.1) {
                0
            } else {
                self.rng.random_range(0..self.jobs.len())
            };

            if self.rng.random_bool(0.9) {
                self.record_job(&mut changes, job_index);
            }
            for _ in 0..self.rng.random_range(1..3) {
                self.add_event(&mut changes, job_index);
            }
        }
        self.commit_changes(&changes, new_jobs);
    }

    fn commit_changes(&mut self, changes: &Changes, new_jobs: BTreeMap<JobId, &NewJob>) {
        let batch = CommitBatch::new(changes, new_jobs);
        let result = self.store.commit_batch(&mut self.leadership, &batch);
        assert_eq!(result, Ok(()));
    }

    fn assert_stream_after(&mut self, start_cursor: i64) {
        let mut events: Vec<pb::JobEvent> = Vec::new();
        loop {
            let cursor = events.last().map_or(start_cursor, |event| event.cursor);
            let page = self.store.list_events_after(cursor).unwrap();
            assert!(page.len() <= ROWS_PER_PAGE);
            if page.is_empty() {
                break;
            }
            events.extend(page);
        }

        let expected = self
            .events
            .iter()
            .filter(|event| event.cursor > start_cursor);
        assert!(events.iter().eq(expected), "after cursor {start_cursor}");
    }

    fn assert_job_history(&mut self, job_id: JobId) {
        let id_text = job_id.to_string();
        let events = Vec::from_iter(self.events.iter().filter(|event| event.job_id == id_text));

        let (_, history) = self.store.get_job_with_history(job_id).unwrap();
        let latest_events = &events[events.len().saturating_sub(100)..];
        assert_eq!(Vec::from_iter(&history), latest_events);

        let expected_end = events
            .into_iter()
            .rfind(|event| event.attempt == 2 && event.end_reason() != EndReason::Unspecified);
        let end = self.store.find_attempt_end(job_id, 2).unwrap();
        assert_eq!(end.as_ref(), expected_end);
    }

    fn count_rows(&self, table: &str) -> usize {
        Query::new(&format!("SELECT count(*) FROM {table}"), &[])
            .fetch_one(&mut *self.database.connect(), |[count]| count.as_int())
            .unwrap() as usize
    }
}

#[test]
fn histories_and_the_stream_have_every_event_until_its_job_expires() {
    for seed in 0..2 {
        let mut writer = HistoryWriter::new(seed);
        while writer.events.len() < 4 * ROWS_PER_PAGE {
            writer.commit_random_batch();
        }
        assert!(writer.count_rows("event_index") > ROWS_PER_PAGE);
        assert!(writer.count_rows("events") > ROWS_PER_PAGE / 2);

        for job_index in (0..writer.jobs.len()).step_by(7) {
            writer.assert_job_history(writer.jobs[job_index].id());
        }
        let last_cursor = writer.events.len() as i64;
        for cursor in [0, 1, 2].into_iter().chain(last_cursor - 20..=last_cursor) {
            writer.assert_stream_after(cursor);
        }

        let HistoryWriter {
            store, leadership, ..
        } = &mut writer;
        while store.expire_jobs(leadership, i64::MAX, 100).unwrap() {}
        let is_expired = |event: &mut pb::JobEvent| {
            let job_id: JobId = event.job_id.parse().unwrap();
            job_id.to_unix_time_ms() % 2 == 1
        };
        let last_expired = writer.events.extract_if(.., is_expired).last().unwrap();

        assert_eq!(writer.store.get_expired_cursor(), Ok(last_expired.cursor));
        assert_eq!(
            writer.count_rows("event_index WHERE job NOT IN (SELECT id FROM jobs)"),
            0
        );
        writer.assert_stream_after(0);
    }
}

#[test]
fn job_list_is_limited_by_the_uncompressed_size() {
    let mut writer = HistoryWriter::new(0);
    let mut changes = Changes::default();
    let new_job = NewJob::default();
    let mut new_jobs = BTreeMap::new();
    for job_index in 0..10 {
        new_jobs.insert(writer.add_job(), &new_job);
        writer.jobs[job_index].unique_tag = "x".repeat(MAX_PAGE_BYTES / 4);
        writer.record_job(&mut changes, job_index);
    }
    writer.commit_changes(&changes, new_jobs);

    let page = writer.store.list_jobs(&JobQuery::default(), 0, 10).unwrap();

    assert_eq!(page.jobs.len(), 3);
    assert_eq!(page.next_before_id, Some(writer.jobs[7].id()));
}
