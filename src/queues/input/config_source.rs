//! [`ConfigSource`]: base files and the overrides of their properties, which together determine a configuration.

use std::collections::BTreeMap;

use super::{
    overrides::{is_queue_related_key, resolve_properties},
    parser::parse_request_files,
};
use crate::{
    error::truncate_for_message,
    pb::{ConfigFile, Finding},
    queues::{
        diagnostics::Diagnostics,
        gateway_properties::GATEWAY_PREFIX,
        property::{CAPACITY_SCHEDULER_PREFIX, Property},
    },
};

/// The file name in the diagnostics of an override.
const OVERRIDES_FILE_NAME: &str = "overrides";
/// The built-in queue, as closely as Hadoop's properties express it.
const BUILTIN_PROPERTIES: [(&str, &str); 4] = [
    ("root.queues", "default"),
    ("root.default.capacity", "100"),
    ("root.default.user-limit-factor", "-1"),
    (
        "resource-calculator",
        "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator",
    ),
];

/// Values by full key. An empty value removes the property of the files.
pub type Overrides = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub struct ConfigSource<'a> {
    /// `None` selects the built-in queue.
    files: Option<&'a [ConfigFile]>,
    overrides: &'a Overrides,
}

static NO_OVERRIDES: Overrides = Overrides::new();

impl<'a> ConfigSource<'a> {
    /// Empty `files` select the built-in queue.
    pub fn new(files: &'a [ConfigFile], overrides: &'a Overrides) -> Self {
        Self {
            files: Some(files).filter(|files| !files.is_empty()),
            overrides,
        }
    }

    pub(in crate::queues) fn from_files(files: &'a [ConfigFile]) -> Self {
        Self {
            files: Some(files),
            overrides: &NO_OVERRIDES,
        }
    }

    /// Whether neither a file nor an override sets a Hadoop property.
    pub(in crate::queues) fn is_builtin(self) -> bool {
        let mut keys = self.overrides.keys();
        self.files.is_none() && keys.all(|key| key.starts_with(GATEWAY_PREFIX))
    }

    /// Returns the effective value of each key.
    pub fn collect_values(self) -> Result<BTreeMap<String, String>, Vec<Finding>> {
        let mut diagnostics = Diagnostics::default();
        let properties = self.parse_properties(&mut diagnostics).into_iter();
        diagnostics.ensure_no_errors()?;

        Ok(properties
            .map(|property| (property.key, property.value))
            .collect())
    }

    /// Returns the effective properties that affect queues, in file order and with variables substituted. It reads
    /// neither the disk nor the environment.
    pub(in crate::queues) fn parse_properties(
        self,
        diagnostics: &mut Diagnostics,
    ) -> Vec<Property> {
        let mut properties = match self.files {
            Some(files) => parse_request_files(files, diagnostics),
            None => BUILTIN_PROPERTIES
                .iter()
                .map(|(name, value)| build_property("", &expand_key(name), value))
                .collect(),
        };
        self.apply_overrides(&mut properties, diagnostics);

        let is_effective = resolve_properties(&mut properties, &|_| None, diagnostics);
        properties
            .into_iter()
            .zip(is_effective)
            .filter(|(_, is_effective)| *is_effective)
            .map(|(property, _)| property)
            .collect()
    }

    fn apply_overrides(self, properties: &mut Vec<Property>, diagnostics: &mut Diagnostics) {
        for property in properties.iter().filter(|property| property.is_final) {
            if let Some(value) = self.overrides.get(&property.key)
                && *value != property.value
            {
                let message = format!(
                    "the property is final, so it cannot be overridden with {:?}",
                    truncate_for_message(value)
                );
                diagnostics.add_error(property, "FINAL_KEY", message);
            }
        }

        properties.retain(|property| !self.overrides.contains_key(&property.key));
        for (key, value) in self.overrides {
            properties.push(build_property(OVERRIDES_FILE_NAME, key, value));
        }
    }
}

/// Returns the full key of an override, or `None` if that key does not affect queues.
pub fn resolve_override_key(key: &str) -> Option<String> {
    Some(expand_key(key)).filter(|full_key| is_queue_related_key(full_key))
}

/// Adds the Capacity Scheduler's prefix, unless `key` is a full key already.
fn expand_key(key: &str) -> String {
    let name = key.strip_prefix(CAPACITY_SCHEDULER_PREFIX).unwrap_or(key);
    if name.starts_with("yarn.") || name.starts_with(GATEWAY_PREFIX) {
        name.into()
    } else {
        format!("{CAPACITY_SCHEDULER_PREFIX}{name}")
    }
}

fn build_property(file: &str, key: &str, value: &str) -> Property {
    Property {
        file: file.into(),
        line: 0,
        key: key.into(),
        value: value.into(),
        is_final: false,
        has_decoding_error: false,
    }
}
