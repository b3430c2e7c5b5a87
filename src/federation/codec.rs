//! Encodes and decodes the params of Hadoop's weighted policies (`WeightedPolicyInfo`).
//!
//! The params are JSON, with one encoding in Hadoop 3.4 and another in Hadoop 3.5.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::weights::{MAX_WEIGHT_COUNT, Weights};
use crate::{error::truncate_for_message, pb::PolicyWeights};

/// The Hadoop version whose encoding the gateway writes.
///
/// Neither Hadoop version decodes the other's params. The gateway decodes both.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
pub enum ParamsEncoding {
    #[default]
    #[serde(rename = "3.4")]
    Hadoop34,
    #[serde(rename = "3.5")]
    Hadoop35,
}

/// Encodes `weights`. The result is valid JSON only if they are all finite.
pub(super) fn encode_params(weights: &PolicyWeights, encoding: ParamsEncoding) -> String {
    let alpha = weights.headroom_alpha;
    let fields = match encoding {
        ParamsEncoding::Hadoop34 => {
            let router = encode_entry_list(&weights.router);
            let amrm = encode_entry_list(&weights.amrm);
            [
                format!(r#""routerPolicyWeights":{router}"#),
                format!(r#""amrmPolicyWeights":{amrm}"#),
                format!(r#""headroomAlpha":"{alpha:?}""#),
            ]
            .join(",")
        }
        ParamsEncoding::Hadoop35 => {
            let router = encode_map(&weights.router);
            let amrm = encode_map(&weights.amrm);
            // Hadoop 3.5 itself writes the AMRM weights under both keys.
            [
                format!(r#""amrmpolicyWeights":{amrm}"#),
                format!(r#""routerPolicyWeights":{router}"#),
                format!(r#""amrmPolicyWeights":{amrm}"#),
                format!(r#""headroomAlpha":{alpha:?}"#),
            ]
            .join(",")
        }
    };
    format!("{{{fields}}}")
}

/// Hadoop 3.4's encoding of a map. A single entry is not wrapped in an array.
fn encode_entry_list(weights: &Weights) -> String {
    let mut entries = Vec::with_capacity(weights.len());
    for (cluster_id, weight) in weights {
        let quoted_id = Value::from(cluster_id.as_str());
        entries.push(format!(
            r#"{{"key":{{"id":{quoted_id}}},"value":"{weight:?}"}}"#
        ));
    }

    match entries.as_slice() {
        [] => "null".into(),
        [entry] => format!(r#"{{"entry":{entry}}}"#),
        _ => format!(r#"{{"entry":[{}]}}"#, entries.join(",")),
    }
}

/// Hadoop 3.5's encoding of a map: a JSON object.
fn encode_map(weights: &Weights) -> String {
    let mut members = Vec::with_capacity(weights.len());
    for (cluster_id, weight) in weights {
        let quoted_id = Value::from(cluster_id.as_str());
        members.push(format!("{quoted_id}:{weight:?}"));
    }
    format!("{{{}}}", members.join(","))
}

/// The values remain unparsed, so that each number is rounded only once, directly to `f32`.
type RawObject<'a> = BTreeMap<String, &'a RawValue>;

#[derive(Deserialize)]
struct WeightEntry<'a> {
    key: SubClusterId,
    #[serde(borrow)]
    value: &'a RawValue,
}

#[derive(Deserialize)]
struct SubClusterId {
    id: String,
}

/// Decodes either encoding.
///
/// As in Hadoop, a weight may be negative or NaN, and the last entry of a repeated cluster id is used.
pub(super) fn decode_params(params: &[u8]) -> Result<PolicyWeights, String> {
    if params.is_empty() {
        return Err("the params are empty, but the policy type requires weights".into());
    }

    let mut fields: RawObject = serde_json::from_slice(params).map_err(|error| {
        format!(
            "the params are not a JSON object: {}",
            truncate_for_message(&error.to_string())
        )
    })?;
    fields.retain(|_, value| value.get() != "null");

    let amrm_key = if fields.contains_key("amrmPolicyWeights") {
        "amrmPolicyWeights"
    } else {
        "amrmpolicyWeights"
    };
    Ok(PolicyWeights {
        router: decode_field(&fields, "routerPolicyWeights", decode_weights)?,
        amrm: decode_field(&fields, amrm_key, decode_weights)?,
        headroom_alpha: decode_field(&fields, "headroomAlpha", decode_number)?,
    })
}

/// Decodes the field `name`, or returns the default value if it is absent.
fn decode_field<T: Default>(
    fields: &RawObject,
    name: &str,
    decode_value: fn(&RawValue) -> Result<T, String>,
) -> Result<T, String> {
    match fields.get(name) {
        Some(value) => decode_value(value).map_err(|error| format!("{name}: {error}")),
        None => Ok(T::default()),
    }
}

fn decode_weights(json: &RawValue) -> Result<Weights, String> {
    let entries = decode_entries(json)?;
    if entries.len() > MAX_WEIGHT_COUNT {
        return Err(format!(
            "{} weights exceed the limit of {MAX_WEIGHT_COUNT}",
            entries.len()
        ));
    }

    let mut weights = Weights::new();
    for WeightEntry { key, value } in entries {
        let weight = decode_number(value).map_err(|error| {
            format!("the weight of {:?}: {error}", truncate_for_message(&key.id))
        })?;
        weights.insert(key.id, weight);
    }
    Ok(weights)
}

fn decode_entries(json: &RawValue) -> Result<Vec<WeightEntry<'_>>, String> {
    let members: RawObject =
        serde_json::from_str(json.get()).map_err(|_| "must be a JSON object")?;

    // In the 3.5 encoding "entry" can be a cluster id, but its value is then a number.
    let entries = match members.get("entry").map(|entry| entry.get()) {
        Some("null") => Ok(Vec::new()),
        Some(array) if array.starts_with('[') => serde_json::from_str(array),
        Some(object) if object.starts_with('{') => {
            serde_json::from_str(object).map(|entry| vec![entry])
        }
        _ => {
            let to_entry = |(id, value)| WeightEntry {
                key: SubClusterId { id },
                value,
            };
            Ok(members.into_iter().map(to_entry).collect())
        }
    };
    entries.map_err(|_| {
        r#"each entry must have the format {"key":{"id":"east"},"value":"0.5"}"#.into()
    })
}

/// Decodes a quoted or unquoted number. Rust's parser accepts Java's `NaN`, `INF` and `Infinity`.
fn decode_number(json: &RawValue) -> Result<f32, String> {
    let text = json.get().trim_matches('"').trim();
    text.parse()
        .map_err(|_| format!("{:?} is not a number", truncate_for_message(text)))
}
