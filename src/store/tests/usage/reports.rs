//! Reports on entries that are committed directly, and the retention of their totals.

use std::ops::Range;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::model::{
    UsageModel, build_user_query, flush_whole_log, generate_allocation, generate_external_key,
    list_all_rows,
};
use crate::{
    job::UsageInterval,
    resources::{ResourceTime, Resources},
    scheduler::{Changes, UsageEntry, UsageKey},
    store::{CommitBatch, Dimensions, HOUR_MS, Store, UsageQuery, tests::fixture::TestDatabase},
};

/// The start of a day.
const FIRST_HOUR: i64 = 20_000 * 24;
const HOURS: Range<i64> = FIRST_HOUR..FIRST_HOUR + 5 * 24;

struct ReportFixture {
    store: Store,
    model: UsageModel,
    changes: Changes,
    _database: TestDatabase,
}

impl ReportFixture {
    fn new() -> Self {
        let database = TestDatabase::new();
        Self {
            store: database.open_store(),
            model: UsageModel::default(),
            changes: Changes::default(),
            _database: database,
        }
    }

    fn add_job(&mut self, key: UsageKey, allocation: &Resources, times_ms: Range<i64>) {
        self.model.count_job(&key, times_ms.start);
        self.model
            .add_allocation(&key, allocation, times_ms.clone());
        let interval = UsageInterval {
            start_time_ms: times_ms.start,
            end_time_ms: times_ms.end,
            usage: ResourceTime::from_allocation(allocation, times_ms.end - times_ms.start),
            job_count: 1,
        };
        self.changes
            .usage_entries
            .push(UsageEntry { key, interval });
    }

    fn add_random_jobs(&mut self, job_count: usize, rng: &mut StdRng) {
        for _ in 0..job_count {
            let key = UsageKey {
                is_external: rng.random(),
                ..generate_external_key(rng)
            };
            let start_time_ms = rng.random_range(HOURS.start * 3600..(HOURS.end - 3) * 3600) * 1000;
            let end_time_ms = start_time_ms + rng.random_range(0..3 * 3600) * 1000;
            self.add_job(key, &generate_allocation(rng), start_time_ms..end_time_ms);
        }
    }

    fn commit_and_flush(&mut self) {
        let mut leadership = self.store.get_leadership().unwrap();
        let changes = std::mem::take(&mut self.changes);
        let batch = CommitBatch::new(&changes, Default::default());
        self.store.commit_batch(&mut leadership, &batch).unwrap();
        flush_whole_log(&mut self.store, &leadership);
    }
}

#[test]
fn every_grouping_filter_and_page_size_equals_the_sum_of_the_entries() {
    let mut rng = StdRng::seed_from_u64(1);
    let mut fixture = ReportFixture::new();
    for _ in 0..2 {
        fixture.add_random_jobs(75, &mut rng);
        fixture.commit_and_flush();
    }

    fixture
        .model
        .assert_random_reports(&mut fixture.store, &HOURS, 120, &mut rng);
}

#[test]
fn period_with_more_rows_than_one_query_is_read_completely() {
    let mut fixture = ReportFixture::new();
    for index in 0..1500 {
        let key = UsageKey::new_external(&format!("user{index}"), "root.a", "east");
        let start_time_ms = (FIRST_HOUR + index % 2) * HOUR_MS;
        fixture.add_job(
            key,
            &Resources::new(index + 1, 1),
            start_time_ms..start_time_ms + 1000,
        );
    }
    fixture.commit_and_flush();

    for query in [
        build_user_query(HOURS),
        UsageQuery {
            queue: "root.a".into(),
            max_rows: 1100,
            ..build_user_query(HOURS)
        },
    ] {
        let rows = list_all_rows(&mut fixture.store, query.clone());
        assert_eq!(rows.len(), 1500);
        assert_eq!(rows, fixture.model.compute_rows(&query));
    }
}

#[test]
fn retention_deletes_the_whole_days_before_the_cutoff() {
    let mut rng = StdRng::seed_from_u64(2);
    let mut fixture = ReportFixture::new();
    fixture.add_random_jobs(40, &mut rng);
    fixture.commit_and_flush();
    let ReportFixture { store, model, .. } = &mut fixture;

    let leadership = store.get_leadership().unwrap();
    let cutoff_time_ms = (FIRST_HOUR + 60) * HOUR_MS;
    while store.expire_usage(&leadership, cutoff_time_ms, 20).unwrap() {}

    let retained_hours = FIRST_HOUR + 48..HOURS.end;
    model.assert_random_reports(store, &retained_hours, 20, &mut rng);
    for dimensions in [Dimensions::NONE, Dimensions::ALL] {
        let query = UsageQuery {
            dimensions,
            ..build_user_query(FIRST_HOUR + 1..retained_hours.start)
        };
        assert_ne!(model.compute_rows(&query), []);
        assert_eq!(list_all_rows(store, query), []);
    }
}
