//! Determines which of several properties with one key is effective. Entry point: [`resolve_properties`].

use std::collections::hash_map::Entry;

use foldhash::{HashMap, HashMapExt};

use super::variables::{Environment, VariableExpander};
use crate::{
    error::truncate_for_message,
    queues::{
        diagnostics::Diagnostics,
        gateway_properties::is_gateway_key,
        global_config::is_yarn_site_key,
        property::{CAPACITY_SCHEDULER_PREFIX, Property},
    },
};

/// The maximum edit distance at which a key's prefix is treated as a typo for [`CAPACITY_SCHEDULER_PREFIX`].
const MAX_PREFIX_DISTANCE: usize = 3;

/// The property that is effective for one key.
struct EffectiveEntry {
    index: usize,
    /// Whether any processed property with the key is final.
    is_final: bool,
}

/// Whether `key` affects queues, or is a typo for a key that does. No other property is stored or displayed.
pub fn is_queue_related_key(key: &str) -> bool {
    if key.starts_with(CAPACITY_SCHEDULER_PREFIX) || is_yarn_site_key(key) || is_gateway_key(key) {
        return true;
    }
    key.split_once("root.").is_some_and(|(prefix, _)| {
        prefix.len() < 32
            && strsim::levenshtein(prefix, CAPACITY_SCHEDULER_PREFIX) <= MAX_PREFIX_DISTANCE
    })
}

/// Returns, for each property, whether it is effective and affects queues, and substitutes the variables in those.
pub fn resolve_properties(
    properties: &mut [Property],
    environment: &Environment,
    diagnostics: &mut Diagnostics,
) -> Vec<bool> {
    let effective_by_key = resolve_overrides(properties, diagnostics);
    let mut is_effective = vec![false; properties.len()];
    for entry in effective_by_key.values() {
        let property = &properties[entry.index];
        is_effective[entry.index] =
            is_queue_related_key(&property.key) && !property.value.is_empty();
    }
    report_decoding_errors(properties, &is_effective, diagnostics);

    let find_property = |key: &str| {
        let property = &properties[effective_by_key.get(key)?.index];
        Some(property).filter(|property| !property.value.is_empty())
    };
    let mut expander = VariableExpander::new(&find_property, environment);
    let mut expanded_properties = Vec::new();
    for (index, property) in properties.iter().enumerate() {
        if is_effective[index]
            && let Some(expanded) = expander.expand_property(property, diagnostics)
        {
            expanded_properties.push((index, expanded));
        }
    }

    for (index, expanded) in expanded_properties {
        properties[index] = expanded;
    }
    is_effective
}

/// Reports invalid bytes in effective properties. Elsewhere in a file, such as in a comment, they have no effect.
pub fn report_decoding_errors(
    properties: &[Property],
    is_effective: &[bool],
    diagnostics: &mut Diagnostics,
) {
    for (property, &is_effective) in properties.iter().zip(is_effective) {
        if is_effective && property.has_decoding_error {
            let message = "the property has bytes that are invalid in the file's encoding: save the file as UTF-8";
            diagnostics.add_error(property, "MALFORMED_FILE", message);
        }
    }
}

/// The last non-empty property with a key is effective, unless an earlier one is final.
fn resolve_overrides<'a>(
    properties: &'a [Property],
    diagnostics: &mut Diagnostics,
) -> HashMap<&'a str, EffectiveEntry> {
    let mut effective_by_key = HashMap::with_capacity(properties.len());
    for (index, property) in properties.iter().enumerate() {
        let effective = match effective_by_key.entry(property.key.as_str()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(EffectiveEntry {
                    index,
                    is_final: property.is_final,
                });
                continue;
            }
        };

        let previous = &properties[effective.index];
        let is_conflict = !property.value.is_empty() && property.value != previous.value;
        if is_conflict && is_queue_related_key(&property.key) {
            let description = format!(
                "{:?} at {}:{}",
                truncate_for_message(&previous.value),
                previous.file,
                previous.line
            );
            if effective.is_final {
                diagnostics.add_warning(
                    property,
                    "FINAL_KEY",
                    format!("the property is ignored, because {description} is final"),
                );
            } else if !previous.value.is_empty() {
                diagnostics.add_warning(
                    property,
                    "DUPLICATE_KEY",
                    format!("the property overrides {description}"),
                );
            }
        }

        if !effective.is_final && !property.value.is_empty() {
            effective.index = index;
        }
        effective.is_final |= property.is_final;
    }
    effective_by_key
}
