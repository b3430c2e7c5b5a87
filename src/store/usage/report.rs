//! Reads one page of a usage report. Entry point: [`list_usage`].
//!
//! It reads the smallest rollup that has the query's dimensions: the daily totals of whole days, and the hourly totals
//! of partial days. In each period it reads only the keys between the page's first and last rows, to the extent that
//! the grouping follows the order of that rollup's keys.

use std::{collections::BTreeMap, ops::Range};

use super::totals::{
    Dimensions, HOUR_MS, HOURS_PER_DAY, MAX_HOUR, Resolution, SEPARATOR, Series, UsageTotal,
    build_range, split_key,
};
use crate::{error::Result, pb, queue_path::is_within, store::connection::Connection};

/// A long read would prevent SQLite from reusing its log. This many rows fill a page of the maximum size.
const ROWS_PER_QUERY: usize = 1024;
/// The length of the hour and its separator at the start of a group's key.
const TIME_FIELD_BYTES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TimeGrouping {
    Whole,
    Hour,
    Day,
}

#[derive(Clone, Debug)]
pub struct UsageQuery {
    /// In hours since the Unix epoch.
    pub hours: Range<i64>,
    /// A full path, which selects its descendants too. Empty selects all usage.
    pub queue: String,
    /// Any of these users. Empty selects every user.
    pub users: Vec<String>,
    /// Empty selects every cluster.
    pub cluster: String,
    pub dimensions: Dimensions,
    pub time_grouping: TimeGrouping,
    /// The `key` of the previous page's last row; empty for the first page.
    pub after_key: String,
    pub max_rows: usize,
}

#[derive(Clone, PartialEq, prost::Message)]
pub struct UsageReportRow {
    /// Rows are in ascending order of this.
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, required, tag = "2")]
    pub row: pb::UsageRow,
}

pub fn list_usage(
    connection: &mut dyn Connection,
    query: &UsageQuery,
) -> Result<Vec<UsageReportRow>> {
    let mut page = PageBuilder::new(query);
    for (resolution, mut hours) in list_segments(query) {
        let series = Series {
            rollup: page.rollup,
            resolution,
        };
        hours.start = hours.start.max(page.get_first_hour());

        while let Some(hour) = series.find_first_period(connection, hours.clone())? {
            if page.is_complete_before(hour) {
                break;
            }
            page.add_period(connection, series, hour)?;
            hours.start = hour + resolution.count_hours();
        }
    }
    Ok(page.into_rows())
}

/// Divides the query's hours into ranges of one resolution, in order.
fn list_segments(query: &UsageQuery) -> Vec<(Resolution, Range<i64>)> {
    let start = query.hours.start.clamp(0, MAX_HOUR);
    let end = query.hours.end.clamp(0, MAX_HOUR);
    let days =
        Resolution::Day.round_down(start + HOURS_PER_DAY - 1)..Resolution::Day.round_down(end);

    if days.is_empty() || query.time_grouping == TimeGrouping::Hour {
        return vec![(Resolution::Hour, start..end)];
    }
    vec![
        (Resolution::Hour, start..days.start),
        (Resolution::Day, days.clone()),
        (Resolution::Hour, days.end..end),
    ]
}

/// The first `max_rows` groups after `after_key`, among the totals that have been read.
struct PageBuilder<'a> {
    query: &'a UsageQuery,
    rollup: Dimensions,
    /// The number of leading fields that a total's key shares with its group's key.
    shared_field_count: usize,
    /// A group's key is its first hour, or 0 if time is not grouped, followed by its dimensions.
    groups: BTreeMap<String, UsageTotal>,
}

impl<'a> PageBuilder<'a> {
    fn new(query: &'a UsageQuery) -> Self {
        let grouped = query.dimensions;
        let required = Dimensions {
            has_user: grouped.has_user || !query.users.is_empty(),
            has_queue: grouped.has_queue || !query.queue.is_empty(),
            has_cluster: grouped.has_cluster || !query.cluster.is_empty(),
        };
        let rollup = required.select_rollup();
        let pairs = grouped.to_mask().into_iter().zip(rollup.to_mask());

        Self {
            query,
            rollup,
            shared_field_count: pairs.take_while(|(left, right)| left == right).count(),
            groups: BTreeMap::new(),
        }
    }

    /// No earlier hour belongs to a group of this page.
    fn get_first_hour(&self) -> i64 {
        parse_hour(&self.query.after_key)
    }

    /// Returns the key of the page's last group, once the page is full.
    fn get_last_key(&self) -> Option<&str> {
        let (key, _) = self.groups.last_key_value()?;
        (self.groups.len() >= self.query.max_rows).then_some(key)
    }

    fn is_complete_before(&self, hour: i64) -> bool {
        let last_hour = self.get_last_key().map(parse_hour);
        last_hour.is_some_and(|last_hour| last_hour < self.get_group_hour(hour))
    }

    fn get_group_hour(&self, hour: i64) -> i64 {
        match self.query.time_grouping {
            TimeGrouping::Whole => 0,
            TimeGrouping::Hour => hour,
            TimeGrouping::Day => Resolution::Day.round_down(hour),
        }
    }

    /// Returns the prefix that the totals of `group_key` have, if that group has the time `time_field`.
    fn find_shared_prefix(&self, group_key: &str, time_field: &str) -> Option<String> {
        let fields = group_key
            .strip_prefix(time_field)?
            .split_inclusive(SEPARATOR);
        Some(fields.take(self.shared_field_count).collect())
    }

    /// Every total that the query selects has a key with one of these prefixes.
    fn list_key_prefixes(&self) -> Vec<String> {
        let UsageQuery { users, queue, .. } = self.query;
        if !users.is_empty() {
            users
                .iter()
                .map(|user| format!("{user}{SEPARATOR}"))
                .collect()
        } else if !queue.is_empty() && !self.rollup.has_user {
            vec![
                format!("{SEPARATOR}{queue}{SEPARATOR}"),
                format!("{SEPARATOR}{queue}."),
            ]
        } else {
            vec![String::new()]
        }
    }

    fn add_period(
        &mut self,
        connection: &mut dyn Connection,
        series: Series,
        hour: i64,
    ) -> Result<()> {
        let period_prefix = series.format_prefix(hour);
        let time_field = format!("{:07}{SEPARATOR}", self.get_group_hour(hour));
        let query = self.query;
        let first_prefix = self.find_shared_prefix(&query.after_key, &time_field);
        let first_name = format!("{period_prefix}{}", first_prefix.unwrap_or_default());

        for key_prefix in self.list_key_prefixes() {
            let prefix = format!("{period_prefix}{key_prefix}");
            let end = format_prefix_end(&prefix);
            let mut range = build_range(prefix.max(first_name.clone()), end);
            let mut has_more = true;
            while has_more {
                if let Some(last_key) = self.get_last_key()
                    && let Some(last_prefix) = self.find_shared_prefix(last_key, &time_field)
                {
                    let page_end = format_prefix_end(&format!("{period_prefix}{last_prefix}"));
                    range.end = page_end.min(range.end);
                }
                has_more = range.visit_next_rows(connection, ROWS_PER_QUERY, |name, body| {
                    let key = name.strip_prefix(&period_prefix).unwrap_or_default();
                    self.add_total(&time_field, key, &body.decode()?);
                    Ok(())
                })?;
            }
        }
        Ok(())
    }

    fn add_total(&mut self, time_field: &str, key: &str, total: &UsageTotal) {
        let fields @ [_, queue, cluster, _] = split_key(key);
        if !self.query.cluster.is_empty() && cluster != self.query.cluster {
            return;
        }
        if !self.query.queue.is_empty() && !is_within(queue, &self.query.queue) {
            return;
        }

        let mut group_key = String::with_capacity(time_field.len() + key.len());
        group_key.push_str(time_field);
        self.query.dimensions.append_key(fields, &mut group_key);
        if group_key > self.query.after_key {
            *self.groups.entry(group_key).or_default() += total;
        }
        if self.groups.len() > self.query.max_rows {
            self.groups.pop_last();
        }
    }

    fn into_rows(self) -> Vec<UsageReportRow> {
        let mut rows = Vec::new();
        for (key, total) in self.groups {
            let [user, queue, cluster, external] = split_key(&key[TIME_FIELD_BYTES..]);
            let usage = pb::JobUsage::from(&total.usage);
            let row = pb::UsageRow {
                user: user.to_owned(),
                queue: queue.to_owned(),
                cluster: cluster.to_owned(),
                start_time: pb::to_timestamp(parse_hour(&key) * HOUR_MS),
                job_count: total.job_count,
                memory_mb_seconds: usage.memory_mb_seconds,
                vcore_seconds: usage.vcore_seconds,
                custom_seconds: usage.custom_seconds,
                external: !external.is_empty(),
            };
            rows.push(UsageReportRow { key, row });
        }
        rows
    }
}

/// Returns the hour at the start of `group_key`, or 0 if it has none.
fn parse_hour(group_key: &str) -> i64 {
    let digits = group_key.get(..TIME_FIELD_BYTES - 1);
    digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
}

/// Returns the smallest name after those that start with `prefix`, which ends with a separator or a dot.
fn format_prefix_end(prefix: &str) -> String {
    match prefix.strip_suffix('.') {
        Some(stem) => format!("{stem}/"),
        None => format!("{}\n", prefix.strip_suffix(SEPARATOR).unwrap_or(prefix)),
    }
}
