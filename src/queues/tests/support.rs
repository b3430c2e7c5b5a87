//! Builders of configuration files, shared by the tests.

use std::{collections::BTreeMap, sync::Arc};

use crate::{
    pb::{ConfigFile, Finding},
    queues::{CAPACITY_SCHEDULER_PREFIX, EffectiveCapacities, QueueConfig},
    resources::Resources,
};

pub const DOMINANT_CALCULATOR: &str =
    "resource-calculator=org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
pub const TWO_LEAVES: &str = "root.queues=a,b;root.a.capacity=40;root.b.capacity=60";

pub fn build_file(name: &str, content: impl Into<Vec<u8>>) -> ConfigFile {
    ConfigFile {
        name: name.into(),
        content: content.into().into(),
    }
}

/// Converts semicolon-separated `key=value` pairs to Ambari's text format. A key that does not start with `yarn.`
/// or `schedgat` is prefixed with [`CAPACITY_SCHEDULER_PREFIX`].
pub fn format_properties(properties: &str) -> String {
    let mut text = String::new();
    for pair in properties.split(';').map(str::trim_start) {
        if !pair.starts_with("yarn.") && !pair.starts_with("schedgat") {
            text.push_str(CAPACITY_SCHEDULER_PREFIX);
        }
        text.push_str(pair);
        text.push('\n');
    }
    text
}

/// A key that starts with `root.` is prefixed with [`CAPACITY_SCHEDULER_PREFIX`].
pub fn format_xml_property(key: &str, value: &str) -> String {
    let prefix = if key.starts_with("root.") {
        CAPACITY_SCHEDULER_PREFIX
    } else {
        ""
    };
    let value = value.replace('&', "&amp;").replace('<', "&lt;");
    format!("<property><name>{prefix}{key}</name><value>{value}</value></property>\n")
}

pub fn format_xml_document(body: &str) -> String {
    format!(
        "<configuration xmlns:xi=\"http://www.w3.org/2001/XInclude\">\n{body}</configuration>\n"
    )
}

pub fn load_config(properties: &str) -> Result<QueueConfig, Vec<Finding>> {
    QueueConfig::load(&[build_file("queues.txt", format_properties(properties))])
}

/// Returns the totals of a fleet that has only the default partition.
pub fn parse_totals(total: &str) -> BTreeMap<String, Resources> {
    BTreeMap::from([(String::new(), total.parse().unwrap())])
}

pub fn build_capacities(properties: &str, total: &str) -> EffectiveCapacities {
    EffectiveCapacities::new(
        Arc::new(load_config(properties).unwrap()),
        &parse_totals(total),
    )
}

pub fn collect_reasons(diagnostics: &[Finding]) -> Vec<&str> {
    diagnostics
        .iter()
        .map(|diagnostic| diagnostic.reason.as_str())
        .collect()
}

pub fn collect_paths(config: &QueueConfig) -> Vec<&str> {
    config.iter_queues().map(|queue| &*queue.path).collect()
}
