//! Ambari's `key=value` text.
//!
//! It is not a Java properties file: a space after `=` is part of the value, and in an ACL it separates users from
//! groups.

use super::source::SourceFile;
use crate::{pb::Finding, queues::property::Property, text::LineCounter};

pub fn parse_properties(
    source: &SourceFile,
    properties: &mut Vec<Property>,
) -> Result<(), Box<Finding>> {
    let mut line_counter = LineCounter::new(source.text());
    for line in source.text().split(['\r', '\n']).map(str::trim_start) {
        if line.is_empty() || line.starts_with(['#', '!']) {
            continue;
        }

        let line_number = line_counter.get_line_of(line);
        let pair = line
            .split_once('=')
            .filter(|(key, _)| !key.trim_end().contains([' ', '\t', ':']));
        let Some((key, mut value)) = pair else {
            return Err(
                source.build_unknown_format_error(line_number, "the line is not a key=value pair")
            );
        };

        // In `key = value`, both spaces belong to the separator.
        if key.ends_with([' ', '\t']) {
            value = value.strip_prefix(' ').unwrap_or(value);
        }
        properties.push(source.build_property(line_number, key, value.into()));
    }
    Ok(())
}
