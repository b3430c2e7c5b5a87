//! One batch of deletions is bounded by its cost, regardless of the size of the jobs.

use super::fixture::{TestDatabase, TestJob};
use crate::store::{JobQuery, query::Query};

const JOB_COUNT: usize = 30;
const MAX_COST: usize = 20;

#[test]
fn batch_has_fewer_jobs_if_they_are_large_or_have_many_labels() {
    for (case, label_count, padding_bytes, expected_batch_size) in [
        ("small", 0, 0, 20),
        ("many labels", 36, 0, 2),
        ("large", 0, 6500, 5),
        ("above the limit", 0, 100_000, 1),
    ] {
        let build_job = |index| TestJob {
            raw_id: index as i64,
            end_time_ms: Some(1),
            labels: (0..label_count)
                .map(|name| (name.to_string(), String::new()))
                .collect(),
            padding_bytes,
            ..TestJob::default()
        };
        let database = TestDatabase::new();
        let mut store = database.open_store();
        database.insert_jobs(&(0..JOB_COUNT).map(build_job).collect::<Vec<_>>());
        let leadership = store.get_leadership().unwrap();

        assert_eq!(
            store.expire_jobs(&leadership, 2, MAX_COST),
            Ok(true),
            "{case}"
        );
        let page = store.list_jobs(&JobQuery::default(), 0, JOB_COUNT).unwrap();
        assert_eq!(page.jobs.len(), JOB_COUNT - expected_batch_size, "{case}");

        while store.expire_jobs(&leadership, 2, MAX_COST).unwrap() {}
        let select_rows = Query::new("SELECT id FROM jobs UNION ALL SELECT job FROM labels", &[]);
        assert_eq!(
            select_rows.has_rows(&mut *database.connect()),
            Ok(false),
            "{case}"
        );
    }
}
