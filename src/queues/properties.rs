//! Indexes properties by queue path, and parses their values as Java parses numbers and booleans.
//!
//! The index is built once, so that building a queue reads only the properties of that queue.

use foldhash::{HashMap, HashSet};
use smallvec::SmallVec;

use super::{
    acl::{ADMINISTER_ACL, SUBMIT_ACL},
    diagnostics::Diagnostics,
    priority_acl::PRIORITY_ACL,
    property::{CAPACITY_SCHEDULER_PREFIX, Property},
};

pub const V1_TEMPLATE_PREFIX: &str = "leaf-queue-template.";
pub const V2_TEMPLATE_PREFIX: &str = "auto-queue-creation-v2.template.";
pub const V2_LEAF_TEMPLATE_PREFIX: &str = "auto-queue-creation-v2.leaf-template.";
pub const V2_PARENT_TEMPLATE_PREFIX: &str = "auto-queue-creation-v2.parent-template.";
pub const NODE_LABELS_PREFIX: &str = "accessible-node-labels.";
pub const USER_SETTINGS_PREFIX: &str = "user-settings.";

/// The first segments of the queue property names that contain dots. Such a segment ends the queue path in a key.
const PROPERTY_NAMESPACES: [&str; 8] = [
    "accessible-node-labels",
    "auto-create-child-queue",
    "auto-queue-creation-v2",
    "intra-queue-preemption",
    "leaf-queue-template",
    "multi-node-sorting",
    "ordering-policy",
    "user-settings",
];

/// The queue properties that have no field in `pb::Queue`, and so are compared as text: ACLs and auto-creation.
const TEXT_PROPERTY_PREFIXES: [&str; 5] = [
    SUBMIT_ACL,
    ADMINISTER_ACL,
    PRIORITY_ACL,
    "auto-",
    V1_TEMPLATE_PREFIX,
];

/// Every effective property. Each list is sorted by key.
#[derive(Debug, Default)]
pub struct PropertyIndex {
    global: Vec<Property>,
    by_queue: HashMap<String, Vec<Property>>,
    /// Few queues have such a property, so a comparison need not read the keys of the others.
    paths_with_text_properties: HashSet<String>,
}

impl PropertyIndex {
    pub fn new(properties: Vec<Property>) -> Self {
        let mut index = Self::default();
        for property in properties {
            match extract_queue_path(&property.key) {
                Some(path) => {
                    if is_text_property(&property.key[compute_name_offset(path)..]) {
                        index.paths_with_text_properties.insert(path.into());
                    }
                    index
                        .by_queue
                        .entry(path.into())
                        .or_default()
                        .push(property);
                }
                None => index.global.push(property),
            }
        }

        for list in index.by_queue.values_mut().chain([&mut index.global]) {
            list.sort_unstable_by(|left, right| left.key.cmp(&right.key));
        }
        index
    }

    /// Returns the properties that belong to no queue, named by their full keys.
    pub fn view_global(&self) -> PropertyView<'_> {
        PropertyView::new(&self.global, 0)
    }

    /// Returns the properties of the queue at `path`, named by the part of the key after the path.
    pub fn view_queue(&self, path: &str) -> PropertyView<'_> {
        let properties = self.by_queue.get(path).map_or(&[][..], Vec::as_slice);
        PropertyView::new(properties, compute_name_offset(path))
    }

    /// Iterates over the names and properties of the queue at `path` that match [`TEXT_PROPERTY_PREFIXES`].
    pub fn iter_text_properties(
        &self,
        path: &str,
    ) -> impl Iterator<Item = (&str, &Property)> + use<'_> {
        let mut properties = &[][..];
        if self.paths_with_text_properties.contains(path) {
            properties = &self.by_queue[path];
        }

        let name_offset = compute_name_offset(path);
        properties
            .iter()
            .map(move |property: &Property| (&property.key[name_offset..], property))
            .filter(|(name, _)| is_text_property(name))
    }

    /// Iterates over the paths that have properties, whether or not a queue exists at each.
    pub fn iter_paths(&self) -> impl Iterator<Item = &str> {
        self.by_queue.keys().map(String::as_str)
    }
}

/// Returns the index at which the property's name starts in a key of the queue at `path`.
fn compute_name_offset(path: &str) -> usize {
    CAPACITY_SCHEDULER_PREFIX.len() + path.len() + 1
}

fn is_text_property(name: &str) -> bool {
    TEXT_PROPERTY_PREFIXES
        .iter()
        .any(|prefix| name.starts_with(prefix))
}

fn extract_queue_path(key: &str) -> Option<&str> {
    let suffix = key.strip_prefix(CAPACITY_SCHEDULER_PREFIX)?;
    if !suffix.starts_with("root.") {
        return None;
    }

    let mut path_length = "root".len();
    while let Some((segment, _)) = suffix[path_length + 1..].split_once('.')
        && !PROPERTY_NAMESPACES.contains(&segment)
    {
        path_length += segment.len() + 1;
    }
    Some(&suffix[..path_length])
}

/// Properties that are sorted by key, and whose keys share their first `prefix_length` bytes.
#[derive(Clone, Copy)]
struct Layer<'a> {
    properties: &'a [Property],
    prefix_length: usize,
}

impl<'a> Layer<'a> {
    fn get_name(self, property: &Property) -> &str {
        &property.key[self.prefix_length..]
    }

    fn get(self, name: &str) -> Option<&'a Property> {
        let index = self
            .properties
            .binary_search_by(|property| self.get_name(property).cmp(name))
            .ok()?;
        Some(&self.properties[index])
    }

    fn select_prefix(self, prefix: &str) -> Self {
        let start = self
            .properties
            .partition_point(|property| self.get_name(property) < prefix);
        let candidates = &self.properties[start..];
        let count =
            candidates.partition_point(|property| self.get_name(property).starts_with(prefix));

        Self {
            properties: &candidates[..count],
            prefix_length: self.prefix_length + prefix.len(),
        }
    }
}

/// A view of properties by name, which is the key without a common prefix. Earlier layers take precedence.
#[derive(Clone, Default)]
pub struct PropertyView<'a> {
    layers: SmallVec<Layer<'a>, 1>,
}

impl<'a> PropertyView<'a> {
    fn new(properties: &'a [Property], prefix_length: usize) -> Self {
        Self {
            layers: [Layer {
                properties,
                prefix_length,
            }]
            .into(),
        }
    }

    /// Adds the properties of `fallback`, with lower precedence.
    pub fn with_fallback(mut self, fallback: Self) -> Self {
        self.layers.extend(
            fallback
                .layers
                .into_iter()
                .filter(|layer| !layer.properties.is_empty()),
        );
        self
    }

    /// Returns the properties whose names start with `prefix`, named by the remainder.
    pub fn select_prefix(&self, prefix: &str) -> Self {
        Self {
            layers: self
                .layers
                .iter()
                .map(|layer| layer.select_prefix(prefix))
                .collect(),
        }
    }

    /// Iterates over names and properties, layer by layer.
    pub fn iter(&self) -> impl Iterator<Item = (&'a str, &'a Property)> {
        self.layers.iter().flat_map(|&layer| {
            layer
                .properties
                .iter()
                .map(move |property| (layer.get_name(property), property))
        })
    }

    pub fn get(&self, name: &str) -> Option<&'a Property> {
        self.layers.iter().find_map(|layer| layer.get(name))
    }

    pub fn get_float(&self, name: &str, diagnostics: &mut Diagnostics) -> Option<f32> {
        parse_float_property(self.get(name)?, diagnostics)
    }

    /// Parses a Java `int`. A value that exceeds 32 bits is reported as an error, and is still returned.
    pub fn get_int(&self, name: &str, diagnostics: &mut Diagnostics) -> Option<i64> {
        let property = self.get(name)?;
        let number = parse_long_property(property, diagnostics)?;

        if i32::try_from(number).is_err() {
            let message = format!("the value must be a 32-bit integer, at most {}", i32::MAX);
            diagnostics.add_error(property, "BAD_NUMBER", message);
        }
        Some(number)
    }

    /// Hadoop treats any value other than `true` and `false` as unset.
    pub fn get_bool(&self, name: &str, diagnostics: &mut Diagnostics) -> Option<bool> {
        let property = self.get(name)?;
        let value = property.value.trim().to_ascii_lowercase().parse().ok();

        if value.is_none() {
            let message =
                "the value is neither true nor false, so the property is treated as unset";
            diagnostics.add_warning(property, "IGNORED_KEY", message);
        }
        value
    }

    /// Whether these properties of a queue set its `state` to `STOPPED`.
    pub fn is_stopped(&self) -> bool {
        self.get("state")
            .is_some_and(|state| state.value.trim().eq_ignore_ascii_case("STOPPED"))
    }
}

pub fn parse_float_property(property: &Property, diagnostics: &mut Diagnostics) -> Option<f32> {
    let number = parse_java_float(&property.value);
    if number.is_none() {
        let message = "the value must be a number such as 25 or 12.5, with no % and no comma";
        diagnostics.add_error(property, "BAD_NUMBER", message);
    }
    number
}

/// Parses a Java `long`: decimal, or hexadecimal after `0x`.
pub fn parse_long_property(property: &Property, diagnostics: &mut Diagnostics) -> Option<i64> {
    let text = property.value.trim();
    let number = match text.split_once(['x', 'X']) {
        Some(("0", digits)) => i64::from_str_radix(digits, 16).ok(),
        Some(("-0", digits)) => i64::from_str_radix(digits, 16)
            .ok()
            .and_then(i64::checked_neg),
        _ => text.parse().ok(),
    };

    if number.is_none() {
        diagnostics.add_error(property, "BAD_NUMBER", "the value must be an integer");
    }
    number
}

/// Parses a finite number in Java's notation, which allows `2.5e1` and `50f`.
pub fn parse_java_float(text: &str) -> Option<f32> {
    let text = text.trim();
    let digits = text.strip_suffix(['f', 'F', 'd', 'D']).unwrap_or(text);
    digits
        .parse()
        .ok()
        .filter(|number: &f32| number.is_finite())
}

/// Splits a list at commas and newlines, and omits empty items.
pub fn split_list(text: &str) -> impl Iterator<Item = &str> {
    text.split([',', '\n'])
        .map(str::trim)
        .filter(|item| !item.is_empty())
}
