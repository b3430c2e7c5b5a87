//! The table `usage_totals`: the sum of the usage in each hour and in each day, for each of the [`ROLLUPS`].
//!
//! A row's name is its [`Series`], the first hour of its period, and its key: a user, a queue, a cluster and whether
//! the usage is external. A tab ends each field and precedes every other character in them, so names sort as their
//! fields do. The names and the field tags are part of the store's format.

use std::{collections::BTreeMap, ops};

use crate::{
    error::{Error, Result},
    resources::ResourceTime,
    scheduler::UsageKey,
    store::{
        connection::Connection,
        leader::Leadership,
        name_range::NameRange,
        query::split_columns,
        statement::{BatchStatement, SelectSource, StatementKind, declare_statement},
        value::Value::{self, Text},
    },
};

pub const HOUR_MS: i64 = 3_600_000;
pub const HOURS_PER_DAY: i64 = 24;
/// The last hour that a name can contain, which is in the year 3110.
pub const MAX_HOUR: i64 = 9_999_999;
pub const SEPARATOR: char = '\t';
const TABLE: &str = "usage_totals";

/// The sets of dimensions that have totals, smallest first.
const ROLLUPS: [Dimensions; 4] = [
    Dimensions {
        has_cluster: true,
        ..Dimensions::NONE
    },
    Dimensions {
        has_user: false,
        ..Dimensions::ALL
    },
    Dimensions {
        has_user: true,
        ..Dimensions::NONE
    },
    Dimensions::ALL,
];

declare_statement!(
    SELECT_TOTAL = StatementKind::Select {
        sources: &[SelectSource {
            table: TABLE,
            columns: &["body"],
        }],
        key_columns: &["name"],
    }
);
declare_statement!(
    UPSERT_TOTAL = StatementKind::Upsert {
        table: TABLE,
        key_column: "name",
        value_column: "body",
    }
);

#[derive(Clone, PartialEq, prost::Message)]
pub struct UsageTotal {
    #[prost(message, required, tag = "1")]
    pub usage: ResourceTime,
    #[prost(int64, tag = "2")]
    pub job_count: i64,
}

impl ops::AddAssign<&Self> for UsageTotal {
    fn add_assign(&mut self, other: &Self) {
        self.usage += &other.usage;
        self.job_count += other.job_count;
    }
}

/// The fields of a key that are distinguished. The others are empty. External usage is always distinguished.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Dimensions {
    pub has_user: bool,
    pub has_queue: bool,
    pub has_cluster: bool,
}

/// The user, the queue, the cluster, and `1` if the usage is external.
pub type KeyFields<'a> = [&'a str; 4];

impl Dimensions {
    pub const NONE: Self = Self {
        has_user: false,
        has_queue: false,
        has_cluster: false,
    };
    pub const ALL: Self = Self {
        has_user: true,
        has_queue: true,
        has_cluster: true,
    };

    /// Returns whether each of the [`KeyFields`] is distinguished.
    pub(super) fn to_mask(self) -> [bool; 4] {
        [self.has_user, self.has_queue, self.has_cluster, true]
    }

    /// Returns the smallest rollup that has these dimensions.
    pub(super) fn select_rollup(self) -> Self {
        let has_dimensions = |rollup: &Self| {
            let mut pairs = self.to_mask().into_iter().zip(rollup.to_mask());
            pairs.all(|(is_required, is_present)| is_present || !is_required)
        };
        let rollup = ROLLUPS.into_iter().find(has_dimensions);
        rollup.unwrap_or(Self::ALL)
    }

    /// Appends to `text` the key that has only these dimensions of `fields`.
    pub(super) fn append_key(self, fields: KeyFields, text: &mut String) {
        for (field, is_distinguished) in fields.into_iter().zip(self.to_mask()) {
            if is_distinguished {
                text.push_str(field);
            }
            text.push(SEPARATOR);
        }
    }
}

/// Splits a key that [`Dimensions::append_key`] has written.
pub fn split_key(key: &str) -> KeyFields<'_> {
    let mut fields = key.split(SEPARATOR);
    std::array::from_fn(|_| fields.next().unwrap_or_default())
}

#[derive(Clone, Copy, PartialEq)]
pub enum Resolution {
    Hour,
    Day,
}

impl Resolution {
    /// Returns the first hour of the period that contains `hour`.
    pub fn round_down(self, hour: i64) -> i64 {
        hour - hour.rem_euclid(self.count_hours())
    }

    pub fn count_hours(self) -> i64 {
        match self {
            Self::Hour => 1,
            Self::Day => HOURS_PER_DAY,
        }
    }
}

/// The totals of one rollup at one resolution.
#[derive(Clone, Copy)]
pub struct Series {
    pub rollup: Dimensions,
    pub resolution: Resolution,
}

impl Series {
    fn iter_all() -> impl Iterator<Item = Self> {
        ROLLUPS.into_iter().flat_map(|rollup| {
            [Resolution::Hour, Resolution::Day].map(|resolution| Self { rollup, resolution })
        })
    }

    /// Returns the prefix of the key in the names of the period that starts at `hour`.
    pub fn format_prefix(self, hour: i64) -> String {
        let [user, queue, cluster, _] = self.rollup.to_mask().map(u8::from);
        let resolution = match self.resolution {
            Resolution::Hour => 'h',
            Resolution::Day => 'd',
        };
        let hour = hour.clamp(0, MAX_HOUR);
        format!("{resolution}{user}{queue}{cluster}{SEPARATOR}{hour:07}{SEPARATOR}")
    }

    /// Returns the first hour of the first period that starts in `hours` and has a row.
    pub fn find_first_period(
        self,
        connection: &mut dyn Connection,
        hours: ops::Range<i64>,
    ) -> Result<Option<i64>> {
        let mut first_hour = None;
        let mut range = self.build_period_range(hours);
        range.visit_next_rows(connection, 1, |name, _| {
            let hour = name.split(SEPARATOR).nth(1).unwrap_or_default();
            let build_error = |_| Error::Internal(format!("the usage total {name:?} is corrupt"));
            first_hour = Some(hour.parse().map_err(build_error)?);
            Ok(())
        })?;
        Ok(first_hour)
    }

    fn build_period_range(self, hours: ops::Range<i64>) -> NameRange {
        build_range(
            self.format_prefix(hours.start),
            self.format_prefix(hours.end),
        )
    }
}

pub fn build_range(start: String, end: String) -> NameRange {
    NameRange {
        table: TABLE,
        start,
        end,
    }
}

/// The new values of some totals, by name.
#[derive(Default)]
pub struct TotalUpdates(BTreeMap<String, UsageTotal>);

impl TotalUpdates {
    /// Adds `increment` to each total that includes `key` in `hour`.
    pub fn add_increment(&mut self, hour: i64, key: &UsageKey, increment: &UsageTotal) {
        let external = if key.is_external { "1" } else { "" };
        let fields = [&*key.user, &*key.queue, &*key.cluster, external];

        for series in Series::iter_all() {
            let mut name = series.format_prefix(series.resolution.round_down(hour));
            series.rollup.append_key(fields, &mut name);
            *self.0.entry(name).or_default() += increment;
        }
    }

    /// Adds the stored values. Returns the statement that stores the sums.
    pub fn build_upserts(&self, connection: &mut dyn Connection) -> Result<BatchStatement<'_>> {
        let mut sums: Vec<_> = self.0.values().cloned().collect();
        let names = self.0.keys().map(|name| vec![Text(name)]);
        connection.query_each(
            &BatchStatement::new(&SELECT_TOTAL, names),
            &mut |index, row| {
                let [body] = split_columns(row)?;
                sums[index] += &body.decode()?;
                Ok(())
            },
        )?;

        let rows = self.0.keys().zip(&sums);
        let rows = rows.map(|(name, sum)| vec![Text(name), Value::from_message(sum)]);
        Ok(BatchStatement::new(&UPSERT_TOTAL, rows))
    }
}

/// Deletes one batch of the totals of the days that ended before `cutoff_time_ms`. Returns whether more may have expired.
pub fn expire_totals(
    connection: &mut dyn Connection,
    leadership: &Leadership,
    cutoff_time_ms: i64,
    max_rows: usize,
) -> Result<bool> {
    let cutoff_hour = Resolution::Day.round_down(cutoff_time_ms / HOUR_MS);
    for series in Series::iter_all() {
        let range = series.build_period_range(0..cutoff_hour);
        if range.delete_first_rows(connection, leadership, max_rows)? {
            return Ok(true);
        }
    }
    Ok(false)
}
