//! Parses `labels` and `parameters`, and validates the entries that a master interprets.

use std::collections::{BTreeMap, BTreeSet};

use super::node::JsonNode;
use crate::job::violations::Violations;

const RESOURCE_CLUSTER_LABEL: &str = "_mantis.resourceCluster";
/// In lower case. A master matches it anywhere in a label's name, in any case.
const SCHEDULING_ATTRIBUTE_PREFIX: &str = "_mantis.schedulingattribute.";
const WORKER_TIMEOUT_PARAMETER: &str = "mantis.job.worker.timeout.secs";
/// A master starts an Akka timer with this period, and Akka rejects a longer one.
const MAX_WORKER_TIMEOUT_SECONDS: i32 = 21_474_835;

struct Entry<'a> {
    node: JsonNode<'a>,
    name: String,
    value: Option<String>,
}

/// Returns the labels of the request `root`. The last entry of a repeated name is used.
pub fn parse_labels(root: &JsonNode, violations: &mut Violations) -> BTreeMap<String, String> {
    let list = root.get_field("labels");
    let labels_by_name: BTreeMap<_, _> = parse_entries(&list, violations)
        .into_iter()
        .map(|label| (label.name.clone(), label))
        .collect();

    if let Some(label) = labels_by_name.get(RESOURCE_CLUSTER_LABEL) {
        validate_resource_cluster(label, root, violations);
    }
    validate_scheduling_attributes(labels_by_name.values(), violations);

    labels_by_name
        .into_iter()
        .map(|(name, label)| (name, label.value.unwrap_or_default()))
        .collect()
}

/// A parameter's value is private, so a violation does not quote it.
pub fn validate_parameters(list: &JsonNode, violations: &mut Violations) {
    // A master uses the first value, and ignores it unless it is a 32-bit integer.
    for parameter in parse_entries(list, violations) {
        if parameter.name == WORKER_TIMEOUT_PARAMETER
            && let Some(value) = parameter.value
        {
            let limit = MAX_WORKER_TIMEOUT_SECONDS;
            if value.parse().is_ok_and(|seconds: i32| seconds > limit) {
                let field = parameter.node.get_field("value");
                let message = format_args!("{WORKER_TIMEOUT_PARAMETER} must be at most {limit}");
                violations.add_with_limit(field, "PARAMETER_INVALID", message, "", limit);
            }
            return;
        }
    }
}

fn parse_entries<'a>(list: &'a JsonNode, violations: &mut Violations) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for node in list.iter_elements(violations) {
        if violations.is_full() {
            break;
        }
        // A null entry is reported below, as an entry without a name.
        if !node.check_object(violations) && !node.is_null() {
            continue;
        }

        let value = node.get_field("value").read_string(violations);
        let name_node = node.get_field("name");
        let name = name_node.read_string(violations).unwrap_or_default();
        if name.trim().is_empty() {
            violations.add(name_node, "NAME_MISSING", "each entry requires a name");
        } else {
            entries.push(Entry { node, name, value });
        }
    }
    entries
}

fn validate_resource_cluster(label: &Entry, root: &JsonNode, violations: &mut Violations) {
    // This field overwrites the label. Its type is checked by `validate_deployment_strategy`.
    let override_id = root
        .get_field("deploymentStrategy")
        .get_field("resourceClusterId")
        .read_string(&mut Violations::default());

    let mut ids = override_id.iter().chain(&label.value);
    if ids.all(String::is_empty) {
        let message = format_args!(
            "{RESOURCE_CLUSTER_LABEL} must name a resource cluster: omit the label to use the job cluster's"
        );
        violations.add(label.node.get_field("value"), "LABEL_INVALID", message);
    }
}

fn validate_scheduling_attributes<'a>(
    labels: impl Iterator<Item = &'a Entry<'a>>,
    violations: &mut Violations,
) {
    let mut seen_keys = BTreeSet::new();

    for label in labels {
        let Some(key) = find_attribute_key(&label.name) else {
            continue;
        };

        if label.value.is_none() {
            let message = "a scheduling attribute requires a value";
            violations.add(label.node.get_field("value"), "LABEL_INVALID", message);
        }
        if !seen_keys.insert(key) {
            let message = "another label sets the same scheduling attribute";
            violations.add_with_value(label.node.get_field("name"), "LABEL_INVALID", message, key);
        }
    }
}

fn find_attribute_key(label_name: &str) -> Option<&str> {
    let prefix_index = label_name
        .to_ascii_lowercase()
        .find(SCHEDULING_ATTRIBUTE_PREFIX)?;
    let key = &label_name[prefix_index + SCHEDULING_ATTRIBUTE_PREFIX.len()..];
    Some(key).filter(|key| !key.is_empty())
}
