//! Parses the durations and path lists of the settings, from a flag or from the file.

use std::{path::PathBuf, time::Duration};

use serde::{Deserialize, Deserializer, de::Error};

use crate::cli::input;

#[derive(Deserialize)]
#[serde(untagged, expecting = "expected a quoted path, or a list of them")]
enum OneOrManyPaths {
    One(PathBuf),
    Many(Vec<PathBuf>),
}

pub fn parse_positive_duration(text: &str) -> Result<Duration, String> {
    let duration = input::parse_duration(text)?;
    if duration.is_zero() {
        return Err(format!(
            "{text:?} is out of range: the duration must be greater than 0"
        ));
    }
    Ok(duration)
}

pub fn deserialize_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    deserialize_duration_with(deserializer, input::parse_duration)
}

pub fn deserialize_positive_duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    deserialize_duration_with(deserializer, parse_positive_duration)
}

fn deserialize_duration_with<'de, D: Deserializer<'de>>(
    deserializer: D,
    parse: fn(&str) -> Result<Duration, String>,
) -> Result<Option<Duration>, D::Error> {
    let text = String::deserialize(deserializer)
        .map_err(|_| D::Error::custom("expected a quoted duration with a unit, such as \"90s\""))?;

    parse(&text).map(Some).map_err(D::Error::custom)
}

/// Deserializes one path, or a list of paths.
pub fn deserialize_paths<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Vec<PathBuf>, D::Error> {
    match OneOrManyPaths::deserialize(deserializer)? {
        OneOrManyPaths::One(path) => Ok(vec![path]),
        OneOrManyPaths::Many(paths) => Ok(paths),
    }
}
