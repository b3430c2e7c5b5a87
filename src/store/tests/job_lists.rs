//! Lists return exactly the matching jobs, with a bounded number of candidates for each page.

use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::fixture::{TestDatabase, TestJob};
use crate::{
    job::JobId,
    pb::JobState,
    store::{JobQuery, MAX_PAGE_BYTES, Store, list::MAX_EXTRA_CANDIDATES},
};

const PAGE_SIZE: usize = 10;
const JOB_COUNT: i64 = 3 * MAX_EXTRA_CANDIDATES as i64;
const STATES: [JobState; 4] = [
    JobState::Queued,
    JobState::Running,
    JobState::Failed,
    JobState::Lost,
];

/// Returns the ids of each page.
fn list_pages(store: &mut Store, query: &JobQuery, page_size: usize) -> Vec<Vec<i64>> {
    let mut query = query.clone();
    let mut pages = Vec::new();
    loop {
        let page = store.list_jobs(&query, 0, page_size).unwrap();
        assert!(page.jobs.len() <= page_size);
        pages.push(page.jobs.iter().map(|stored| stored.job.raw_id).collect());

        query.before_id = page.next_before_id;
        if query.before_id.is_none() {
            return pages;
        }
    }
}

fn build_labels(name: &str, value: impl ToString) -> BTreeMap<String, String> {
    [(name.to_owned(), value.to_string())].into()
}

/// Each number is half as frequent as the previous one, so that filters range from low to high selectivity.
fn sample_skewed_number(rng: &mut StdRng) -> u32 {
    rng.random::<u32>().trailing_zeros()
}

fn generate_job(raw_id: i64, rng: &mut StdRng) -> TestJob {
    let parent_number = sample_skewed_number(rng);
    // The subtree of `root.p1` has too many queues to use their index.
    let leaf_number = rng.random_range(0..if parent_number == 1 { 600 } else { 3 });
    let mut labels = build_labels("first", sample_skewed_number(rng));
    labels.extend(build_labels("second", sample_skewed_number(rng)));

    TestJob {
        raw_id,
        queue: match leaf_number {
            0 => format!("root.p{parent_number}"),
            _ => format!("root.p{parent_number}.q{leaf_number}"),
        },
        user: format!("u{}", sample_skewed_number(rng)),
        state: STATES[sample_skewed_number(rng) as usize % STATES.len()],
        cluster: format!("c{}", sample_skewed_number(rng)),
        end_time_ms: rng.random_bool(0.5).then_some(1),
        labels,
        ..TestJob::default()
    }
}

fn generate_query(rng: &mut StdRng) -> JobQuery {
    let mut query = JobQuery::default();
    for _ in 0..rng.random_range(0..5) {
        let number = sample_skewed_number(rng) * 2 + rng.random_range(0..2);
        match rng.random_range(0..7) {
            0 => query.queue = format!("root.p{number}"),
            1 => query.users.push(format!("u{number}")),
            2 => query.states.push(STATES[number as usize % STATES.len()]),
            3 => query.cluster = format!("c{number}"),
            4 => query.labels.extend(build_labels("first", number)),
            5 => query.labels.extend(build_labels("second", number)),
            _ => query.with_reappeared = true,
        }
    }
    query
}

fn is_match(query: &JobQuery, job: &TestJob) -> bool {
    let has_reappeared = job.state == JobState::Lost && job.end_time_ms.is_none();
    let matches_state = query.states.is_empty()
        || query.states.contains(&job.state)
        || query.with_reappeared && has_reappeared;
    let matches_queue = query.queue.is_empty()
        || (job.queue.clone() + ".").starts_with(&(query.queue.clone() + "."));

    matches_state
        && matches_queue
        && (query.users.is_empty() || query.users.contains(&job.user))
        && (query.cluster.is_empty() || query.cluster == job.cluster)
        && query
            .labels
            .iter()
            .all(|(name, value)| job.labels[name] == *value)
}

#[test]
fn pages_of_random_filters_contain_exactly_the_matching_jobs() {
    let mut rng = StdRng::seed_from_u64(1);
    let jobs: Vec<_> = (1..=JOB_COUNT)
        .map(|raw_id| generate_job(raw_id, &mut rng))
        .collect();
    let database = TestDatabase::new();
    let mut store = database.open_store();
    database.insert_jobs(&jobs);

    for _ in 0..100 {
        let query = generate_query(&mut rng);
        let expected_ids: Vec<_> = jobs
            .iter()
            .rev()
            .filter(|job| is_match(&query, job))
            .map(|job| job.raw_id)
            .collect();

        let page_size = rng.random_range(1..=10) + expected_ids.len() / 5;
        let listed_ids = list_pages(&mut store, &query, page_size).concat();
        assert_eq!(listed_ids, expected_ids, "{query:?}, {page_size}");
    }
}

/// Even and odd jobs differ in every field, except for job 1, which is odd and has the even user. Job 3 is rare in
/// every field.
fn create_interleaved_store() -> (TestDatabase, Store) {
    let build_job = |raw_id: i64| {
        let (name, state) = match raw_id {
            3 => ("rare", JobState::Failed),
            _ if raw_id % 2 == 0 => ("even", JobState::Queued),
            _ => ("odd", JobState::Running),
        };
        TestJob {
            raw_id,
            queue: format!("root.{name}.leaf"),
            user: if raw_id == 1 { "even" } else { name }.into(),
            state,
            cluster: name.into(),
            labels: build_labels("kind", name),
            ..TestJob::default()
        }
    };

    let database = TestDatabase::new();
    let store = database.open_store();
    database.insert_jobs(&(1..=2 * JOB_COUNT).map(build_job).collect::<Vec<_>>());
    (database, store)
}

/// Returns one query for each kind of filter, added to `base`.
fn add_each_filter(base: &JobQuery, name: &str, state: JobState) -> [JobQuery; 4] {
    let mut queries = std::array::repeat(base.clone());
    let [by_queue, by_state, by_cluster, by_label] = &mut queries;
    by_queue.queue = format!("root.{name}");
    by_state.states = vec![state];
    by_cluster.cluster = name.into();
    by_label.labels = build_labels("kind", name);
    queries
}

#[test]
fn page_is_partial_only_if_no_filter_is_selective() {
    let (_database, mut store) = create_interleaved_store();
    let by_user = |user: &str| JobQuery {
        users: vec![user.into()],
        ..JobQuery::default()
    };

    for query in add_each_filter(&by_user("even"), "odd", JobState::Running) {
        let page = store.list_jobs(&query, 0, PAGE_SIZE).unwrap();
        // One job in two is a candidate.
        let max_id_distance = 2 * (MAX_EXTRA_CANDIDATES + PAGE_SIZE) as i64;
        assert!(page.next_before_id >= Some(JobId(2 * JOB_COUNT - max_id_distance)));
        let pages = list_pages(&mut store, &query, PAGE_SIZE);
        assert_eq!(pages, [vec![], vec![], vec![1]], "{query:?}");
    }

    let rare_filters = add_each_filter(&by_user("even"), "rare", JobState::Failed);
    let rare_users = add_each_filter(&by_user("rare"), "even", JobState::Queued);
    for query in rare_filters.iter().chain(&rare_users) {
        let pages = list_pages(&mut store, query, PAGE_SIZE);
        assert_eq!(pages, [Vec::<i64>::new()], "{query:?}");
    }
}

#[test]
fn small_and_large_jobs_are_listed_in_order_within_the_page_size() {
    let get_padding_bytes = |raw_id: i64| [0, 2000, 0, MAX_PAGE_BYTES / 3][raw_id as usize % 4];
    let build_job = |raw_id: i64| TestJob {
        raw_id,
        labels: build_labels("kind", "any"),
        padding_bytes: get_padding_bytes(raw_id),
        ..TestJob::default()
    };
    let database = TestDatabase::new();
    let mut store = database.open_store();
    database.insert_jobs(&(1..=12).map(build_job).collect::<Vec<_>>());

    let by_label = JobQuery {
        labels: build_labels("kind", "any"),
        ..JobQuery::default()
    };
    let by_label_and_state = JobQuery {
        states: vec![TestJob::default().state],
        ..by_label.clone()
    };
    for query in [JobQuery::default(), by_label, by_label_and_state] {
        let pages = list_pages(&mut store, &query, 100);
        assert_eq!(pages, [vec![12, 11, 10, 9, 8, 7, 6, 5, 4], vec![3, 2, 1]]);

        for stored in store.list_jobs(&query, 0, 100).unwrap().jobs {
            let name_bytes = stored.submission.definition.name.len();
            assert_eq!(name_bytes, get_padding_bytes(stored.job.raw_id));
        }
    }
}

#[test]
fn parent_queue_lists_jobs_that_precede_the_recent_ones() {
    // `root.narrow` has few enough leaves for their index, and `root.wide` does not.
    let build_job = |raw_id: i64| TestJob {
        raw_id,
        queue: match raw_id {
            1..=600 => format!("root.wide.q{raw_id}"),
            601..=620 => format!("root.narrow.q{}", raw_id % 3),
            _ => "root.other".to_owned(),
        },
        ..TestJob::default()
    };
    let database = TestDatabase::new();
    let mut store = database.open_store();
    database.insert_jobs(&(1..=JOB_COUNT).map(build_job).collect::<Vec<_>>());

    for (queue, expected_ids) in [("root.wide", 1..=600), ("root.narrow", 601..=620)] {
        let query = JobQuery {
            queue: queue.into(),
            ..JobQuery::default()
        };
        let listed_ids = list_pages(&mut store, &query, 100).concat();
        assert_eq!(listed_ids, expected_ids.rev().collect::<Vec<_>>());
    }
}

#[test]
fn list_of_routed_jobs_continues_after_empty_rounds() {
    let build_job = |raw_id: i64| {
        let (queue, state) = match raw_id {
            1 => ("root.etl", JobState::Running),
            _ if raw_id % 2 == 0 => ("root.etl", JobState::Queued),
            _ => ("root.web", JobState::Running),
        };
        TestJob {
            raw_id,
            queue: queue.into(),
            state,
            ..TestJob::default()
        }
    };
    let database = TestDatabase::new();
    let mut store = database.open_store();
    database.insert_jobs(&(1..=JOB_COUNT).map(build_job).collect::<Vec<_>>());

    let jobs = store.list_routed_jobs("root.etl", PAGE_SIZE).unwrap();

    assert_eq!(jobs.iter().map(|job| job.raw_id).collect::<Vec<_>>(), [1]);
}
