//! [`UsageFlush`]: moves the log's entries to the totals, in slices of bounded size.
//!
//! The totals plus the log always equal the accounted usage. A slice that adds sums to the totals therefore adds their
//! negation to the log, in the same commit, and the last slice deletes both from the log. So a flush can be aborted
//! after any slice.

use std::collections::BTreeMap;

use super::{
    log::{build_log_delete, build_log_prepend, find_last_number, visit_entries},
    totals::{HOUR_MS, TotalUpdates, UsageTotal},
};
use crate::{
    error::Result,
    job::UsageInterval,
    resources::ResourceTime,
    scheduler::{UsageEntry, UsageKey},
    store::{
        connection::Connection,
        leader::{Leadership, build_fence, commit_fenced},
    },
};

/// The approximate ratio of the cost of storing a sum to that of adding an entry in memory.
const ENTRIES_PER_SUM: usize = 20;
/// A longer interval, which only a wrong clock causes, is distributed over this time before its end.
const MAX_INTERVAL_MS: i64 = 400 * 24 * HOUR_MS;

/// Only the leader may use it, and only during one term.
pub struct UsageFlush {
    /// The number of the last row of the log that has been read.
    read_number: i64,
    /// The number of the log's last row when the flush started.
    last_number: i64,
    /// By hour and key: the usage that has been read, and has not been added to the totals.
    sums: BTreeMap<(i64, UsageKey), UsageTotal>,
}

impl UsageFlush {
    /// Returns `None` if the log is empty.
    pub(in crate::store) fn start_flush(connection: &mut dyn Connection) -> Result<Option<Self>> {
        let flush = find_last_number(connection)?.map(|last_number| Self {
            read_number: i64::MIN,
            last_number,
            sums: BTreeMap::new(),
        });
        Ok(flush)
    }

    /// Stores at most `max_sums` sums. Returns `None` once the flush is complete.
    pub(in crate::store) fn flush_slice(
        mut self,
        connection: &mut dyn Connection,
        leadership: &Leadership,
        max_sums: usize,
    ) -> Result<Option<Self>> {
        if self.read_number < self.last_number {
            let max_entries = max_sums * ENTRIES_PER_SUM;
            let read_number = visit_entries(connection, self.read_number, max_entries, |entry| {
                self.add_entry(entry);
            })?;
            self.read_number = read_number.unwrap_or(self.last_number);
            return Ok(Some(self));
        }

        let mut updates = TotalUpdates::default();
        let mut negated_entries = Vec::new();
        for ((hour, key), sum) in std::iter::from_fn(|| self.sums.pop_first()).take(max_sums) {
            if sum != UsageTotal::default() {
                updates.add_increment(hour, &key, &sum);
                negated_entries.push(build_negated_entry(hour, key, &sum));
            }
        }

        let is_complete = self.sums.is_empty();
        if is_complete || !negated_entries.is_empty() {
            let log_statement = if is_complete {
                build_log_delete(self.read_number)
            } else {
                build_log_prepend(&negated_entries)
            };
            let statements = [
                build_fence(leadership, leadership.commit_count),
                updates.build_upserts(connection)?,
                log_statement,
            ];
            commit_fenced(connection, &statements)?;
        }
        Ok((!is_complete).then_some(self))
    }

    /// Splits the entry between its hours, so that the parts sum to it exactly.
    fn add_entry(&mut self, UsageEntry { key, interval }: UsageEntry) {
        let end_time_ms = interval.end_time_ms.max(0);
        let min_start_time_ms = (end_time_ms - MAX_INTERVAL_MS).max(0);
        let start_time_ms = interval.start_time_ms.clamp(min_start_time_ms, end_time_ms);

        let mut hour = start_time_ms / HOUR_MS;
        let mut job_count = interval.job_count;
        let mut earlier_usage = ResourceTime::default();
        while (hour + 1) * HOUR_MS < end_time_ms {
            let elapsed_ms = (hour + 1) * HOUR_MS - start_time_ms;
            let fraction = elapsed_ms as f64 / (end_time_ms - start_time_ms) as f64;
            let elapsed_usage = interval.usage.multiply_by(fraction);

            *self.sums.entry((hour, key.clone())).or_default() += &UsageTotal {
                usage: &elapsed_usage - &earlier_usage,
                job_count: std::mem::take(&mut job_count),
            };
            earlier_usage = elapsed_usage;
            hour += 1;
        }

        *self.sums.entry((hour, key)).or_default() += &UsageTotal {
            usage: &interval.usage - &earlier_usage,
            job_count,
        };
    }
}

fn build_negated_entry(hour: i64, key: UsageKey, sum: &UsageTotal) -> UsageEntry {
    let interval = UsageInterval {
        start_time_ms: hour * HOUR_MS,
        end_time_ms: hour * HOUR_MS,
        usage: sum.usage.multiply_by(-1.0),
        job_count: -sum.job_count,
    };
    UsageEntry { key, interval }
}
