//! Converts a YAML job to JSON, and resolves its merge keys.
//!
//! The message's descriptor determines the type of a scalar, so the label `1.10` remains a string.

use std::fmt;

use anyhow::Context;
use prost_reflect::{FieldDescriptor, Kind, MessageDescriptor};
use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, IgnoredAny, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use crate::error::truncate_for_message;

const MERGE_KEY: &str = "<<";

/// Converts each document of `text`. The caller must stop at the first error.
pub fn convert_yaml_documents(
    text: &str,
    descriptor: MessageDescriptor,
) -> impl Iterator<Item = anyhow::Result<Value>> {
    let schema = Schema::Message(descriptor);
    let split_documents = || serde_norway::Deserializer::from_str(text);

    // The first pass distinguishes a syntax error from a value of the wrong type.
    let passes = split_documents().zip(split_documents());
    passes.map(move |(first_pass, second_pass)| {
        IgnoredAny::deserialize(first_pass).context("invalid YAML")?;
        Ok(schema.deserialize(second_pass)?)
    })
}

pub fn find_field(descriptor: &MessageDescriptor, key: &str) -> Option<FieldDescriptor> {
    descriptor
        .get_field_by_name(key)
        .or_else(|| descriptor.get_field_by_json_name(key))
}

/// The expected type of a node.
#[derive(Clone)]
enum Schema {
    Text,
    /// A number, a boolean or an enum.
    Scalar,
    Message(MessageDescriptor),
    Map(Box<Schema>),
    List(Box<Schema>),
    /// The value of an unknown field, which the caller reports.
    Unknown,
}

impl Schema {
    fn from_field(field: &FieldDescriptor) -> Self {
        let item = match field.kind() {
            Kind::Message(entry) if field.is_map() => {
                return Self::Map(Self::from_field(&entry.map_entry_value_field()).into());
            }
            Kind::Message(message) if message.name() == "Duration" => Self::Text,
            Kind::Message(message) => Self::Message(message),
            Kind::String | Kind::Bytes => Self::Text,
            _ => Self::Scalar,
        };
        if field.is_list() {
            Self::List(item.into())
        } else {
            item
        }
    }

    fn get_entry_schema(&self, key: &str) -> Self {
        match self {
            Self::Message(descriptor) => {
                find_field(descriptor, key).map_or(Self::Unknown, |field| Self::from_field(&field))
            }
            Self::Map(value) => (**value).clone(),
            _ => Self::Unknown,
        }
    }
}

impl<'de> DeserializeSeed<'de> for &Schema {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_option(self)
    }
}

impl<'de> Visitor<'de> for &Schema {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Schema::List(_) => "a list",
            _ => "a mapping",
        })
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_some<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        match self {
            Schema::Text => String::deserialize(deserializer).map(Value::String),
            Schema::Scalar => Value::deserialize(deserializer),
            Schema::Unknown => IgnoredAny::deserialize(deserializer).map(|_| Value::Null),
            Schema::List(_) => deserializer.deserialize_seq(self),
            Schema::Message(_) | Schema::Map(_) => deserializer.deserialize_any(self),
        }
    }

    /// The caller has a more specific error for a string where a mapping is expected.
    fn visit_str<E>(self, text: &str) -> Result<Value, E> {
        Ok(text.into())
    }

    /// Where a mapping is expected, a list is valid only as the value of a merge key.
    fn visit_seq<A: SeqAccess<'de>>(self, mut sequence: A) -> Result<Value, A::Error> {
        let item_schema = match self {
            Schema::List(item_schema) => item_schema,
            _ => self,
        };
        let mut items = Vec::new();
        while let Some(item) = sequence.next_element_seed(item_schema)? {
            items.push(item);
        }
        Ok(Value::Array(items))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut mapping: A) -> Result<Value, A::Error> {
        let mut entries = Map::new();
        while let Some(key) = mapping.next_key::<String>()? {
            if entries.contains_key(&key) {
                let key = truncate_for_message(&key);
                return Err(de::Error::custom(format!("duplicate key {key:?}")));
            }
            let value = if key == MERGE_KEY {
                mapping.next_value_seed(self)?
            } else {
                mapping.next_value_seed(&self.get_entry_schema(&key))?
            };
            entries.insert(key, value);
        }

        apply_merge_key(&mut entries).map_err(de::Error::custom)?;
        Ok(Value::Object(entries))
    }
}

/// A mapping's own keys take precedence, and then those of the earlier merged mappings.
fn apply_merge_key(entries: &mut Map<String, Value>) -> Result<(), &'static str> {
    let sources = match entries.shift_remove(MERGE_KEY) {
        Some(Value::Array(sources)) => sources,
        source => Vec::from_iter(source),
    };
    for source in sources {
        let Value::Object(source_entries) = source else {
            return Err("the value of << must be a mapping or a list of mappings");
        };
        for (key, value) in source_entries {
            entries.entry(key).or_insert(value);
        }
    }
    Ok(())
}
