//! Formats the API's values for tables and messages. An unset value is formatted as the empty string.

use std::{
    collections::BTreeMap,
    fmt::{Debug, Display},
    time::{Duration, SystemTime},
};

use prost_types::Timestamp;

use crate::{pb, resources::Resources, text::escape_control_chars};

const MAX_CELL_CHARS: usize = 60;

/// Truncates `text` for a column of a list, in which one long value would widen every row.
pub fn truncate_cell(text: &str) -> String {
    let escaped = escape_control_chars(text);
    if escaped.chars().count() <= MAX_CELL_CHARS {
        return escaped;
    }
    escaped
        .chars()
        .take(MAX_CELL_CHARS - 1)
        .chain(['…'])
        .collect()
}

/// Formats a one-word value of an API enum, such as `RUNNING`.
pub fn format_enum(value: impl Debug) -> String {
    format!("{value:?}").to_uppercase()
}

/// Formats `count` with the singular or plural of `noun`, such as `1 job` or `2 jobs`.
pub fn format_count(count: i64, noun: &str) -> String {
    let suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{suffix}")
}

pub fn format_optional(value: Option<impl Display>) -> String {
    value.map_or_else(String::new, |value| value.to_string())
}

/// Formats a map, such as `east=3,west=1`.
pub fn format_pairs(map: &BTreeMap<String, impl Display>) -> String {
    let pairs: Vec<_> = map
        .iter()
        .map(|(key, value)| format!("{key}={value}"))
        .collect();
    pairs.join(",")
}

/// Formats `value` with at most `max_decimals` decimals and no trailing zeros.
pub fn format_decimal(value: f64, max_decimals: i32) -> String {
    let scale = 10_f64.powi(max_decimals);
    let rounded_value = (value * scale).round() / scale;
    rounded_value.to_string()
}

/// Formats a fraction of 1 as a percentage, such as `33.3%`.
pub fn format_percent(fraction: impl Into<f64>) -> String {
    format!("{}%", format_decimal(fraction.into() * 100.0, 1))
}

/// Formats resources, such as `4 GiB, 2 vcores`.
pub fn format_resources(resources: &Option<pb::Resources>) -> String {
    match resources {
        Some(resources) => Resources::from(resources).format_human_readable(", "),
        None => String::new(),
    }
}

/// Formats `time` in UTC, truncated to the second.
pub fn format_time(time: Option<Timestamp>) -> String {
    format_optional(time.map(|time| Timestamp { nanos: 0, ..time }))
}

/// Formats the time elapsed since `time` in its two largest units, such as `3h5m`.
pub fn format_age(time: Option<Timestamp>) -> String {
    let Some(Ok(time)) = time.map(SystemTime::try_from) else {
        return String::new();
    };

    let age_seconds = time.elapsed().unwrap_or_default().as_secs();
    let age = humantime::format_duration(Duration::from_secs(age_seconds)).to_string();
    age.split(' ').take(2).collect()
}
