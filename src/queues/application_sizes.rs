//! The properties `application-size` and `application-size-TYPE`: the minimum quota usage of an application from a
//! Hadoop client. Its submission specifies only the size of its ApplicationMaster.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::{diagnostics::Diagnostics, property::Property};
use crate::{queue_path::iter_ancestors, resources::Resources};

pub const APPLICATION_SIZE: &str = "application-size";

#[derive(Debug, Default)]
pub struct ApplicationSizes {
    /// By the full path on which they are set, and then by property name.
    sizes: HashMap<String, BTreeMap<String, Resources>>,
}

impl ApplicationSizes {
    /// [`is_application_size_name`] must be true of `name`.
    pub fn add_property(
        &mut self,
        path: String,
        name: &str,
        property: &Property,
        diagnostics: &mut Diagnostics,
    ) {
        if let Some(application_type) = strip_name_prefix(name)
            && let expected_name = format_property_name(application_type)
            && expected_name != name
        {
            let message = format!("no application type matches this key: name it {expected_name}");
            diagnostics.add_error(property, "UNKNOWN_KEY", message);
            return;
        }

        match property.value.trim().parse() {
            Ok(size) => {
                let sizes = self.sizes.entry(path).or_default();
                sizes.insert(name.to_owned(), size);
            }
            Err(error) => diagnostics.add_error(property, "BAD_VALUE", error.to_string()),
        }
    }

    /// Returns the sizes that apply at `path`, by property name. A size for all types overrides its ancestors' sizes.
    pub fn resolve_sizes(&self, path: &str) -> BTreeMap<&str, &Resources> {
        let mut resolved = BTreeMap::new();
        for sizes in iter_ancestors(path).filter_map(|ancestor| self.sizes.get(ancestor)) {
            for (name, size) in sizes {
                resolved.entry(name.as_str()).or_insert(size);
            }
            if sizes.contains_key(APPLICATION_SIZE) {
                break;
            }
        }
        resolved
    }

    pub fn find_size(&self, path: &str, application_type: &str) -> Option<&Resources> {
        let sizes = self.resolve_sizes(path);
        let type_size = sizes.get(format_property_name(application_type).as_str());
        type_size.or(sizes.get(APPLICATION_SIZE)).copied()
    }
}

pub fn is_application_size_name(name: &str) -> bool {
    name == APPLICATION_SIZE || strip_name_prefix(name).is_some()
}

/// Returns the `TYPE` of `application-size-TYPE`.
fn strip_name_prefix(name: &str) -> Option<&str> {
    let application_type = name.strip_prefix(APPLICATION_SIZE)?.strip_prefix('-')?;
    (!application_type.is_empty()).then_some(application_type)
}

/// The type `Apache Flink` has the property `application-size-apache-flink`.
fn format_property_name(application_type: &str) -> String {
    let suffix = application_type
        .to_ascii_lowercase()
        .replace(|character: char| !character.is_ascii_alphanumeric(), "-");
    format!("{APPLICATION_SIZE}-{suffix}")
}
