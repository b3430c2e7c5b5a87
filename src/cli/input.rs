//! Reads the input files of commands, and parses the values of flags.

use std::{
    collections::BTreeMap,
    fs::File,
    io::{self, Read},
    path::Path,
    time::{Duration, SystemTime},
};

use anyhow::{Context, bail, ensure};
use encoding_rs::UTF_8;
use humantime::DurationError;
use prost_types::Timestamp;

use super::usage_error::UsageError;
use crate::{error::truncate_for_message, job::MAX_RUNTIME, text::decode_text};

const MAX_FILE_BYTES: u64 = 32 << 20;

/// Formats `path` for an error message.
pub fn format_path(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

/// Reads the file at `path`, or standard input for `-`. Fails above [`MAX_FILE_BYTES`].
pub fn read_bytes(path: &Path) -> anyhow::Result<Vec<u8>> {
    let result = if path == "-" {
        read_bounded(io::stdin())
    } else {
        File::open(path).and_then(read_bounded)
    };
    let bytes = result.with_context(|| format!("cannot read {}", format_path(path)))?;

    ensure!(
        bytes.len() as u64 <= MAX_FILE_BYTES,
        "{} exceeds the size limit of {} MiB",
        format_path(path),
        MAX_FILE_BYTES >> 20
    );
    Ok(bytes)
}

/// Reads at most one byte more than [`MAX_FILE_BYTES`], which suffices to detect an oversized input.
fn read_bounded(reader: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    reader.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// Reads `path` as [`read_bytes`] does, and decodes it as UTF-8 or as its byte order mark specifies.
pub fn read_text(path: &Path) -> anyhow::Result<String> {
    let bytes = read_bytes(path)?;
    let decoded = decode_text(&bytes, UTF_8);

    if let Some(line_number) = decoded.find_malformed_lines().first() {
        bail!(
            "{} has an invalid byte sequence on line {line_number}: save it as UTF-8",
            format_path(path)
        );
    }
    ensure!(
        !decoded.as_str().contains('\0'),
        "{} contains a NUL character: save it as UTF-8 text",
        format_path(path)
    );
    Ok(decoded.as_str().to_owned())
}

/// Parses `KEY=VALUE`. The error omits `text`, which may contain a secret.
pub fn parse_key_value(text: &str) -> Result<(String, String), String> {
    match text.split_once('=') {
        Some((key, value)) if !key.trim().is_empty() => Ok((key.trim().into(), value.into())),
        _ => Err("expected KEY=VALUE".into()),
    }
}

/// Collects the `pairs` of the repeated flag `flag`. Fails on a duplicate key.
pub fn collect_unique_pairs<V>(
    flag: &str,
    pairs: Vec<(String, V)>,
) -> Result<BTreeMap<String, V>, UsageError> {
    let mut value_by_key = BTreeMap::new();
    for (key, value) in pairs {
        if value_by_key.contains_key(&key) {
            return Err(UsageError(format!("{flag} sets the key {key:?} twice")));
        }
        value_by_key.insert(key, value);
    }
    Ok(value_by_key)
}

/// Parses a duration of at most [`MAX_RUNTIME`], such as `90s` or `1h 30m`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let result = humantime::parse_duration(text);
    let text = truncate_for_message(text);
    match result {
        Ok(duration) if duration <= MAX_RUNTIME => Ok(duration),
        Ok(_) | Err(DurationError::NumberOverflow) => Err(format!(
            "{text:?} is out of range: a duration must be at most 100 years"
        )),
        Err(_) if text.parse::<u32>().is_ok() => Err(format!(
            "{text:?} is not a duration: add a unit, such as {text}s"
        )),
        Err(_) => Err(format!(
            "{text:?} is not a duration, such as 90s, 5m or 30d"
        )),
    }
}

/// Parses a duration for a field of a request.
pub fn parse_proto_duration(text: &str) -> Result<prost_types::Duration, String> {
    prost_types::Duration::try_from(parse_duration(text)?).map_err(|error| error.to_string())
}

/// Parses a timestamp: an age, such as `2h`, or an RFC 3339 date or time.
pub fn parse_timestamp(text: &str) -> Result<Timestamp, String> {
    if let Ok(age) = parse_duration(text)
        && let Some(time) = SystemTime::now().checked_sub(age)
    {
        return Ok(time.into());
    }

    text.parse().map_err(|_| {
        "expected an age, such as 2h, or a time, such as 2027-01-31 or 2027-01-31T08:00:00Z".into()
    })
}
