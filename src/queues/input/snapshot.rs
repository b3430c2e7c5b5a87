//! The self-contained format in which files are stored as a revision. It preserves line numbers.

use serde::Deserialize;
use serde_json::json;

use super::{
    overrides::{is_queue_related_key, report_decoding_errors},
    source::SourceFile,
};
use crate::{
    pb::{ConfigFile, Finding},
    queues::{diagnostics::Diagnostics, property::Property},
};

#[derive(Deserialize)]
struct Snapshot {
    /// Each row is the line, the key, the value and whether the property is final.
    schedgate_settings: Vec<(i32, String, String, bool)>,
}

pub fn is_snapshot(text: &str) -> bool {
    text.starts_with(r#"{"schedgate_settings":"#)
}

/// Serializes those of the resolved `properties` that affect queues, as one snapshot for each of their files.
pub fn build_snapshots(
    mut properties: Vec<Property>,
    is_effective: &[bool],
) -> Result<Vec<ConfigFile>, Vec<Finding>> {
    // A variable or a rule file may have inserted undecodable text, which a snapshot cannot mark as such.
    let mut diagnostics = Diagnostics::default();
    report_decoding_errors(&properties, is_effective, &mut diagnostics);
    diagnostics.ensure_no_errors()?;

    // Overridden properties are retained, so that loading reports the duplicates again.
    properties.retain(|property| is_queue_related_key(&property.key));
    let chunks = properties.chunk_by(|left, right| left.file == right.file);
    Ok(chunks
        .map(|chunk| serialize_properties(&chunk[0].file, chunk))
        .collect())
}

/// Serializes `properties`, which all originate from the file `file_name`.
fn serialize_properties(file_name: &str, properties: &[Property]) -> ConfigFile {
    let rows: Vec<_> = properties
        .iter()
        .map(|property| {
            (
                property.line,
                &property.key,
                &property.value,
                property.is_final,
            )
        })
        .collect();
    ConfigFile {
        name: file_name.into(),
        content: json!({ "schedgate_settings": rows }).to_string().into(),
    }
}

pub fn parse_properties(
    source: &SourceFile,
    properties: &mut Vec<Property>,
) -> Result<(), Box<Finding>> {
    let snapshot: Snapshot = serde_json::from_str(source.text())
        .map_err(|error| source.build_json_error(error.line(), &error))?;

    for (line, key, value, is_final) in snapshot.schedgate_settings {
        properties.push(Property {
            is_final,
            ..source.build_property(line, &key, value)
        });
    }
    Ok(())
}
