//! The expected usage as a plain list, and the comparison of random reports with sums over that list.

use std::{collections::BTreeMap, ops::Range};

use rand::{RngExt, rngs::StdRng, seq::IndexedRandom};

use crate::{
    pb,
    queue_path::is_within,
    resources::Resources,
    scheduler::UsageKey,
    store::{Dimensions, HOUR_MS, Leadership, Store, TimeGrouping, UsageQuery},
};

/// Some names are prefixes of others.
pub const USERS: [&str; 4] = ["ann", "ann b", "anna", "zoë"];
pub const QUEUES: [&str; 5] = ["", "root.a.x", "root.a.y", "root.ab", "root.default"];
pub const CLUSTERS: [&str; 2] = ["east", "east-2"];
pub const GPU: &str = "yarn.io/gpu";
const QUEUE_FILTERS: [&str; 5] = ["", "", "root.a", "root.ab", "root.default"];

/// The usage of one job or application within one hour.
struct Sample {
    hour: i64,
    key: UsageKey,
    resource_seconds: Resources,
    job_count: i64,
}

#[derive(Default)]
pub struct UsageModel {
    samples: Vec<Sample>,
}

impl UsageModel {
    /// `times_ms` must be whole seconds.
    pub fn add_allocation(&mut self, key: &UsageKey, allocation: &Resources, times_ms: Range<i64>) {
        let mut time_ms = times_ms.start;
        while time_ms < times_ms.end {
            let hour = time_ms / HOUR_MS;
            let end_time_ms = times_ms.end.min((hour + 1) * HOUR_MS);
            self.samples.push(Sample {
                hour,
                key: key.clone(),
                resource_seconds: allocation.multiply_by((end_time_ms - time_ms) / 1000),
                job_count: 0,
            });
            time_ms = end_time_ms;
        }
    }

    pub fn count_job(&mut self, key: &UsageKey, start_time_ms: i64) {
        self.samples.push(Sample {
            hour: start_time_ms / HOUR_MS,
            key: key.clone(),
            resource_seconds: Resources::ZERO,
            job_count: 1,
        });
    }

    /// Compares `query_count` random reports within `hours`, each read in pages of a random size.
    pub fn assert_random_reports(
        &self,
        store: &mut Store,
        hours: &Range<i64>,
        query_count: usize,
        rng: &mut StdRng,
    ) {
        for _ in 0..query_count {
            let query = generate_query(hours, rng);
            let actual = list_all_rows(store, query.clone());
            assert_eq!(actual, self.compute_rows(&query), "{query:?}");
        }
    }

    pub fn compute_rows(&self, query: &UsageQuery) -> Vec<pb::UsageRow> {
        let mut groups = BTreeMap::<_, (Resources, i64)>::new();
        for sample in self.samples.iter().filter(|sample| is_match(sample, query)) {
            let hour = match query.time_grouping {
                TimeGrouping::Whole => 0,
                TimeGrouping::Hour => sample.hour,
                TimeGrouping::Day => sample.hour / 24 * 24,
            };
            let select = |is_grouped, text: &String| {
                if is_grouped {
                    text.clone()
                } else {
                    String::new()
                }
            };
            let key = UsageKey {
                user: select(query.dimensions.has_user, &sample.key.user),
                queue: select(query.dimensions.has_queue, &sample.key.queue),
                cluster: select(query.dimensions.has_cluster, &sample.key.cluster),
                is_external: sample.key.is_external,
            };
            let (resource_seconds, job_count) = groups.entry((hour, key)).or_default();
            *resource_seconds += &sample.resource_seconds;
            *job_count += sample.job_count;
        }

        let mut rows = Vec::new();
        for ((hour, key), (resource_seconds, job_count)) in groups {
            let custom_amounts = resource_seconds.custom.iter();
            rows.push(pb::UsageRow {
                user: key.user,
                queue: key.queue,
                cluster: key.cluster,
                start_time: pb::to_timestamp(hour * HOUR_MS),
                job_count,
                memory_mb_seconds: resource_seconds.memory_mb as f64,
                vcore_seconds: resource_seconds.vcores(),
                custom_seconds: custom_amounts
                    .map(|(name, amount)| (name.clone(), *amount as f64))
                    .collect(),
                external: key.is_external,
            });
        }
        rows
    }
}

fn is_match(sample: &Sample, query: &UsageQuery) -> bool {
    query.hours.contains(&sample.hour)
        && (query.queue.is_empty() || is_within(&sample.key.queue, &query.queue))
        && (query.cluster.is_empty() || sample.key.cluster == query.cluster)
        && (query.users.is_empty() || query.users.contains(&sample.key.user))
}

/// Returns the query for every user's total in `hours`.
pub fn build_user_query(hours: Range<i64>) -> UsageQuery {
    UsageQuery {
        hours,
        queue: String::new(),
        users: Vec::new(),
        cluster: String::new(),
        dimensions: Dimensions {
            has_user: true,
            ..Dimensions::NONE
        },
        time_grouping: TimeGrouping::Whole,
        after_key: String::new(),
        max_rows: 1000,
    }
}

fn generate_query(hours: &Range<i64>, rng: &mut StdRng) -> UsageQuery {
    let mut hours = hours.clone();
    if rng.random_bool(0.7) {
        hours.start = rng.random_range(hours.clone());
        hours.end = rng.random_range(hours.start..=hours.end);
    }
    let user_count = *[0, 0, 1, 2].choose(rng).unwrap();
    let groupings = [TimeGrouping::Whole, TimeGrouping::Hour, TimeGrouping::Day];

    UsageQuery {
        hours,
        queue: QUEUE_FILTERS.choose(rng).unwrap().to_string(),
        users: USERS
            .sample(rng, user_count)
            .map(ToString::to_string)
            .collect(),
        cluster: ["", "", CLUSTERS[0]].choose(rng).unwrap().to_string(),
        dimensions: Dimensions {
            has_user: rng.random(),
            has_queue: rng.random(),
            has_cluster: rng.random(),
        },
        time_grouping: *groupings.choose(rng).unwrap(),
        after_key: String::new(),
        max_rows: *[1, 3, 20, 1000].choose(rng).unwrap(),
    }
}

pub fn generate_allocation(rng: &mut StdRng) -> Resources {
    let mut allocation = Resources::new(rng.random_range(1..=8) * 1024, rng.random_range(1..=4));
    allocation.set_custom(GPU, rng.random_range(0..=1));
    allocation
}

pub fn generate_external_key(rng: &mut StdRng) -> UsageKey {
    UsageKey::new_external(
        USERS.choose(rng).unwrap(),
        QUEUES.choose(rng).unwrap(),
        CLUSTERS.choose(rng).unwrap(),
    )
}

pub fn list_all_rows(store: &mut Store, mut query: UsageQuery) -> Vec<pb::UsageRow> {
    let mut rows = Vec::new();
    loop {
        let page = store.list_usage(&query).unwrap();
        assert!(page.len() <= query.max_rows, "{query:?}");
        let Some(last_row) = page.last() else {
            return rows;
        };
        query.after_key.clone_from(&last_row.key);
        rows.extend(page.into_iter().map(|row| row.row));
    }
}

pub fn flush_whole_log(store: &mut Store, leadership: &Leadership) {
    let mut flush = store.start_usage_flush().unwrap();
    while let Some(current) = flush {
        flush = store.flush_usage(leadership, current, 500).unwrap();
    }
    assert!(store.start_usage_flush().unwrap().is_none());
}
