//! The registry of custom resource types, and the validation of their names.

use std::collections::BTreeMap;

use super::names::{STANDARD_NAMES, find_built_in_name, find_standard_name};
use crate::error::truncate_for_message;

const MAX_NAME_BYTES: usize = 128;
/// The maximum number of known names that an error message lists.
const MAX_LISTED_NAMES: usize = 20;

/// The custom resources that a job may request, each with its unit. GPUs and FPGAs are built in.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResourceTypes {
    by_lowercase_name: BTreeMap<String, Declaration>,
}

#[derive(Clone, Debug, PartialEq)]
struct Declaration {
    name: String,
    unit: String,
}

impl ResourceTypes {
    /// Registers the resource `name`. A later declaration of the same name is ignored.
    pub fn declare_resource(&mut self, name: &str, unit: &str) {
        self.by_lowercase_name
            .entry(name.to_lowercase())
            .or_insert_with(|| Declaration {
                name: name.to_owned(),
                unit: unit.to_owned(),
            });
    }

    /// Returns the canonical name and the unit of the custom resource `name`, ignoring case.
    pub fn find_resource(&self, name: &str) -> Option<(&str, &str)> {
        let built_in_name = find_built_in_name(name);
        let key = built_in_name.unwrap_or(name).to_lowercase();

        match self.by_lowercase_name.get(&key) {
            Some(declaration) => Some((&declaration.name, &declaration.unit)),
            None => Some((built_in_name?, "")),
        }
    }

    fn format_known_names(&self) -> String {
        let declared_names = self
            .by_lowercase_name
            .values()
            .map(|declaration| declaration.name.as_str())
            .filter(|name| find_built_in_name(name).is_none());

        let known_names: Vec<_> = STANDARD_NAMES
            .into_iter()
            .chain(["gpu", "fpga"])
            .chain(declared_names)
            .take(MAX_LISTED_NAMES)
            .collect();
        known_names.join(", ")
    }
}

/// Returns the canonical name of the custom resource `name`, or an error message.
///
/// If `resource_types` is `None`, every syntactically valid name is accepted.
pub(super) fn resolve_custom_name<'a>(
    name: &'a str,
    resource_types: Option<&'a ResourceTypes>,
) -> Result<&'a str, String> {
    let quoted_name = truncate_for_message(name);
    if find_standard_name(name).is_some() {
        return Err(format!(
            "{quoted_name:?} is a standard resource: set its dedicated field instead"
        ));
    }

    match resource_types {
        None if is_valid_name(name) => Ok(find_built_in_name(name).unwrap_or(name)),
        None => Err(format!(
            "{quoted_name:?} is not a valid resource name: \
             use at most {MAX_NAME_BYTES} letters, digits and ._-/"
        )),
        Some(resource_types) => match resource_types.find_resource(name) {
            Some((canonical_name, _)) => Ok(canonical_name),
            None => Err(format!(
                "unknown resource {quoted_name:?}: \
                 no file declares it and no cluster reports it (known: {})",
                resource_types.format_known_names()
            )),
        },
    }
}

fn is_valid_name(name: &str) -> bool {
    let is_allowed =
        |character: char| character.is_ascii_alphanumeric() || "._-/".contains(character);

    name.len() <= MAX_NAME_BYTES
        && name.starts_with(|first: char| first.is_ascii_alphanumeric())
        && name.chars().all(is_allowed)
}
