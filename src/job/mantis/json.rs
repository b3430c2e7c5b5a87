//! Parses Mantis JSON into a `Value`, with a depth limit. The last value of a duplicate key is used,
//! as on a master.

use std::fmt;

use encoding_rs::UTF_8;
use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value, value::RawValue};

use crate::{
    job::limits::MAX_DEFINITION_BYTES,
    pb::{self, job_definition::Launch},
    text::{DecodedText, decode_text},
};

const MAX_DEPTH: usize = 32;
/// Every integer of a smaller magnitude is exact in an `f64`.
const EXACT_INTEGER_BOUND: f64 = 1e15;
/// The fields that a master parses as strings, and whose values the gateway reads or serializes again.
const STRING_FIELDS: [&str; 6] = [
    "name",
    "user",
    "version",
    "value",
    "userProvidedType",
    "resourceClusterId",
];

/// The members of an object in which a number becomes a string with its source text, as on a master:
/// the version `1.10` differs from the version `1.1`.
#[derive(Clone, Copy, PartialEq)]
enum StringMembers {
    None,
    /// Those in [`STRING_FIELDS`].
    Known,
    All,
}

/// Returns the JSON of `definition`, if it has a Mantis launch and the JSON is not empty.
pub fn get_launch_json(definition: &pb::JobDefinition) -> Option<&str> {
    match &definition.launch {
        Some(Launch::Mantis(launch)) if !launch.json.is_empty() => Some(&launch.json),
        _ => None,
    }
}

/// Removes the byte order mark that remains when a caller copies a file into a string field.
pub fn decode_json_text(text: &str) -> DecodedText<'_> {
    decode_text(text.as_bytes(), UTF_8)
}

/// Parses `text`. Fails if it is nested deeper than [`MAX_DEPTH`] or a string contains NUL.
pub fn parse_json(text: &str) -> serde_json::Result<Value> {
    parse_with_string_members(text, StringMembers::Known)
}

fn parse_with_string_members(
    text: &str,
    string_members: StringMembers,
) -> serde_json::Result<Value> {
    let decoded = decode_json_text(text);
    let mut deserializer = serde_json::Deserializer::from_str(decoded.as_str());

    let value = DepthLimitedSeed {
        remaining_depth: MAX_DEPTH,
        string_members,
    }
    .deserialize(&mut deserializer)?;
    deserializer.end()?;
    Ok(value)
}

/// Serializes `text` with sorted keys and no whitespace. Returns `None` if it is invalid or too large.
pub fn canonicalize_json(text: &str) -> Option<String> {
    if text.len() > MAX_DEFINITION_BYTES {
        return None;
    }

    // Stored fingerprints depend on this form, in which every number is normalized.
    let mut value = parse_with_string_members(text, StringMembers::None).ok()?;
    value.sort_all_objects();
    Some(value.to_string())
}

/// Deserializes a `Value` that is nested at most `remaining_depth` levels deep.
///
/// `Value`'s own `Deserialize` is unsuitable for this input. When it finds the reserved key of `RawValue`,
/// it parses a string as JSON again. That resets the depth limit, and yields a value that differs
/// from what the master parses.
#[derive(Clone, Copy)]
struct DepthLimitedSeed {
    remaining_depth: usize,
    string_members: StringMembers,
}

impl DepthLimitedSeed {
    fn enter_container<E: de::Error>(self) -> Result<Self, E> {
        match self.remaining_depth.checked_sub(1) {
            Some(remaining_depth) => Ok(Self {
                remaining_depth,
                ..self
            }),
            None => Err(E::custom(format!(
                "values are nested deeper than {MAX_DEPTH} levels"
            ))),
        }
    }

    /// Deserializes the value of the member `key`.
    fn read_member<'de, A: MapAccess<'de>>(
        self,
        key: &str,
        access: &mut A,
    ) -> Result<Value, A::Error> {
        let is_string = match self.string_members {
            StringMembers::None => false,
            StringMembers::Known if key == "containerAttributes" => {
                return access.next_value_seed(Self {
                    string_members: StringMembers::All,
                    ..self
                });
            }
            StringMembers::Known => STRING_FIELDS.contains(&key),
            StringMembers::All => true,
        };
        if !is_string {
            return access.next_value_seed(self);
        }

        let raw_value: &RawValue = access.next_value()?;
        let seed = Self {
            string_members: StringMembers::None,
            ..self
        };
        match seed.deserialize(raw_value).map_err(de::Error::custom)? {
            Value::Number(_) => Ok(raw_value.get().into()),
            value => Ok(value),
        }
    }
}

impl<'de> DeserializeSeed<'de> for DepthLimitedSeed {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for DepthLimitedSeed {
    type Value = Value;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("JSON")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    /// Normalizes `2.0` to `2`, because JSON libraries write either for the same number.
    fn visit_f64<E>(self, value: f64) -> Result<Value, E> {
        if value.fract() == 0.0 && value.abs() < EXACT_INTEGER_BOUND {
            return Ok(Value::from(value as i64));
        }
        Ok(value.into())
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        reject_nul(value)?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let element_seed = self.enter_container()?;

        let mut elements = Vec::new();
        while let Some(element) = access.next_element_seed(element_seed)? {
            elements.push(element);
        }
        Ok(Value::Array(elements))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut access: A) -> Result<Value, A::Error> {
        let value_seed = self.enter_container()?;

        let mut members = Map::new();
        while let Some(key) = access.next_key::<String>()? {
            reject_nul(&key)?;
            let value = value_seed.read_member(&key, &mut access)?;
            members.insert(key, value);
        }
        Ok(Value::Object(members))
    }
}

fn reject_nul<E: de::Error>(text: &str) -> Result<(), E> {
    if text.contains('\0') {
        return Err(E::custom("a string contains a NUL character"));
    }
    Ok(())
}
