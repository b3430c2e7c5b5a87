//! Converts a message to canonical proto JSON in which the keys of each map are sorted.

use anyhow::Context;
use prost_reflect::{DynamicMessage, FieldDescriptor, Kind, MessageDescriptor};
use serde_json::Value;

use crate::pb;

/// Fields are in declaration order.
pub fn to_json<M: prost::Name>(message: &M) -> anyhow::Result<Value> {
    let descriptor = get_descriptor::<M>()?;
    let dynamic = DynamicMessage::decode(descriptor.clone(), message.encode_to_vec().as_slice())?;

    let mut json = serde_json::to_value(dynamic)?;
    normalize_message(&mut json, &descriptor);
    Ok(json)
}

pub fn get_descriptor<M: prost::Name>() -> anyhow::Result<MessageDescriptor> {
    pb::POOL
        .get_message_by_name(&M::full_name())
        .with_context(|| format!("the API has no message type {}", M::NAME))
}

fn normalize_message(json: &mut Value, descriptor: &MessageDescriptor) {
    for (key, value) in json.as_object_mut().into_iter().flatten() {
        if let Some(field) = descriptor.get_field_by_json_name(key) {
            normalize_field(value, &field);
        }
    }
}

fn normalize_field(json: &mut Value, field: &FieldDescriptor) {
    match (field.kind(), &mut *json) {
        (_, Value::Array(items)) => {
            for item in items {
                normalize_field(item, field);
            }
        }
        (Kind::Message(entry), Value::Object(entries)) if field.is_map() => {
            entries.sort_keys();
            for value in entries.values_mut() {
                normalize_field(value, &entry.map_entry_value_field());
            }
        }
        (Kind::Message(descriptor), _) => normalize_message(json, &descriptor),
        // A `Value` widens a float to 64 bits, which would print 0.1 as 0.10000000149011612.
        (Kind::Float, Value::Number(number)) => {
            let shortest_text = number.as_f64().map(|wide| (wide as f32).to_string());
            if let Some(Ok(shortest)) = shortest_text.map(|text| text.parse::<f64>()) {
                *json = shortest.into();
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn map_keys_are_sorted_and_floats_have_shortest_representation() {
        let weights = pb::PolicyWeights {
            router: ('a'..='f').map(|id| (id.to_string(), 0.1)).collect(),
            ..Default::default()
        };
        let policy = pb::Policy {
            queue: "root".into(),
            etag: "1".into(),
            weights: Some(weights),
            ..Default::default()
        };
        let response = pb::ListPoliciesResponse {
            policies: vec![policy],
            ..Default::default()
        };

        assert_eq!(
            to_json(&response).unwrap().to_string(),
            r#"{"policies":[{"queue":"root","etag":"1","weights":{"router":{"a":0.1,"b":0.1,"c":0.1,"d":0.1,"e":0.1,"f":0.1}}}]}"#
        );
    }
}
