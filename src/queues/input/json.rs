//! Properties in the JSON formats of Ambari, EMR and the ResourceManager.
//!
//! These tools nest their properties differently, but use only two representations: the members of an object, or
//! objects with a `name` and a `value`. One recursive traversal therefore reads all of them.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

use super::source::SourceFile;
use crate::{pb::Finding, queues::property::Property, text::LineCounter};

const MAX_DEPTH: usize = 16;
/// The EMR classifications whose properties the ResourceManager reads.
const CLASSIFICATIONS: [&str; 4] = [
    "core-site",
    "yarn-site",
    "resource-types",
    "capacity-scheduler",
];

pub fn parse_properties(
    source: &SourceFile,
    properties: &mut Vec<Property>,
) -> Result<(), Box<Finding>> {
    let document = serde_json::from_str(source.text())
        .map_err(|error| source.build_json_error(error.line(), &error))?;

    let mut collector = PropertyCollector {
        source,
        line_counter: LineCounter::new(source.text()),
        properties,
    };
    collector
        .visit_value(document, 0)
        .map_err(|error| source.build_json_error(0, &error))
}

struct PropertyCollector<'a> {
    source: &'a SourceFile<'a>,
    line_counter: LineCounter<'a>,
    properties: &'a mut Vec<Property>,
}

impl PropertyCollector<'_> {
    fn visit_value(&mut self, value: &RawValue, depth: usize) -> serde_json::Result<()> {
        if depth >= MAX_DEPTH {
            return Ok(());
        }

        let text = value.get();
        if text.starts_with('[') {
            for item in serde_json::from_str::<Vec<&RawValue>>(text)? {
                self.visit_value(item, depth + 1)?;
            }
        } else if text.starts_with('{') {
            self.visit_object(&serde_json::from_str(text)?, depth)?;
        }
        Ok(())
    }

    fn visit_object(&mut self, members: &ObjectMembers, depth: usize) -> serde_json::Result<()> {
        let classification = members.get("classification").and_then(parse_scalar);
        if classification.is_some_and(|name| !CLASSIFICATIONS.contains(&&*name)) {
            return Ok(());
        }

        if let Some(name) = members.get("name")
            && let Some(value) = members.get("value").and_then(parse_scalar)
        {
            self.add_property(name, &parse_scalar(name).unwrap_or_default(), value.into());
            return Ok(());
        }

        for (key, value) in &members.0 {
            // Ambari repeats the keys under `properties_attributes`, with flags as their values.
            if key == "properties_attributes" {
                continue;
            }
            match parse_scalar(value) {
                Some(text) => self.add_property(value, key, text.into()),
                None => self.visit_value(value, depth + 1)?,
            }
        }
        Ok(())
    }

    /// The property's line is the one on which `location` starts.
    fn add_property(&mut self, location: &RawValue, key: &str, value: String) {
        let line = self.line_counter.get_line_of(location.get());
        self.properties
            .push(self.source.build_property(line, key, value));
    }
}

/// Returns the content of a string, or the source text of a number or a boolean.
fn parse_scalar(value: &RawValue) -> Option<Cow<'_, str>> {
    match value.get().as_bytes().first()? {
        b'"' => serde_json::from_str(value.get()).ok().map(Cow::Owned),
        b'{' | b'[' | b'n' => None,
        _ => Some(value.get().into()),
    }
}

/// The members of an object, in order. A map would drop duplicate keys.
struct ObjectMembers<'a>(Vec<(String, &'a RawValue)>);

impl<'a> ObjectMembers<'a> {
    /// Returns the first member whose key is `name`, ignoring case.
    fn get(&self, name: &str) -> Option<&'a RawValue> {
        self.0
            .iter()
            .find(|(key, _)| key.eq_ignore_ascii_case(name))
            .map(|(_, value)| *value)
    }
}

impl<'de> Deserialize<'de> for ObjectMembers<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for ObjectMembers<'de> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        while let Some(member) = map.next_entry()? {
            self.0.push(member);
        }
        Ok(self)
    }
}
