//! Checks each property for an unknown key or queue path. Entry point: [`lint_properties`].

use super::{
    gateway_keys::lint_gateway_key,
    ineffective::{lint_ignored_properties, lint_submit_acl},
    known_keys::{
        CLUSTER_ONLY_KEYS, LABEL_KEYS, QUEUE_KEYS, SUPPORTED_KEYS, is_cluster_only_key,
        is_supported_global_key, suggest_name,
    },
};
use crate::{
    error::truncate_for_message,
    queues::{
        acl::{ADMINISTER_ACL, SUBMIT_ACL},
        diagnostics::Diagnostics,
        gateway_properties::{GATEWAY_PREFIX, GATEWAY_PROPERTY_NAMES, is_gateway_key},
        global_config::{SCHEDULER_CLASS_KEY, is_yarn_site_key},
        hierarchy::QueueHierarchy,
        properties::{
            NODE_LABELS_PREFIX, PropertyView, USER_SETTINGS_PREFIX, V1_TEMPLATE_PREFIX,
            V2_LEAF_TEMPLATE_PREFIX, V2_PARENT_TEMPLATE_PREFIX, V2_TEMPLATE_PREFIX,
            parse_float_property, parse_long_property,
        },
        property::{CAPACITY_SCHEDULER_PREFIX, Property},
        queue::Queue,
        tree::QueueTree,
    },
};

/// Computing a suggestion is expensive, so at most this number of warnings include one.
const MAX_SUGGESTIONS: usize = 200;
/// The maximum number of sibling queues that a misspelled queue name is compared with.
const MAX_SIBLING_CANDIDATES: usize = 1000;
const AM_PERCENT_KEY: &str = "maximum-am-resource-percent";
const TEMPLATE_PREFIXES: [&str; 4] = [
    V1_TEMPLATE_PREFIX,
    V2_TEMPLATE_PREFIX,
    V2_LEAF_TEMPLATE_PREFIX,
    V2_PARENT_TEMPLATE_PREFIX,
];

pub fn lint_properties(hierarchy: &QueueHierarchy, diagnostics: &mut Diagnostics) {
    let tree = &hierarchy.tree;
    for (_, property) in hierarchy.properties.view_global().iter() {
        lint_global_property(tree, property, diagnostics);
    }

    let mut paths: Vec<_> = hierarchy.properties.iter_paths().collect();
    paths.sort_unstable();
    for path in paths {
        let properties = hierarchy.properties.view_queue(path);
        if let Some(queue) = tree.get(path) {
            lint_ignored_properties(hierarchy, queue, diagnostics);
            lint_submit_acl(hierarchy, queue, diagnostics);
        } else if !is_auto_creation_path(tree, path) {
            report_unknown_queue(tree, path, &properties, diagnostics);
            continue;
        }

        for (name, property) in properties.iter() {
            lint_queue_property(name, property, diagnostics);
        }
    }
}

fn lint_global_property(tree: &QueueTree, property: &Property, diagnostics: &mut Diagnostics) {
    let key = &property.key;
    if key == SCHEDULER_CLASS_KEY {
        lint_scheduler_class(property, diagnostics);
        return;
    }
    if is_gateway_key(key) {
        lint_gateway_key(tree, property, diagnostics);
        return;
    }
    if is_yarn_site_key(key) {
        lint_allocation_key(property, diagnostics);
        return;
    }
    let Some(name) = key.strip_prefix(CAPACITY_SCHEDULER_PREFIX) else {
        // The prefix is misspelled.
        report_unknown_key(property, diagnostics, || {
            Some(format!(
                "{CAPACITY_SCHEDULER_PREFIX}{}",
                &key[key.find("root.")?..]
            ))
        });
        return;
    };

    if name == AM_PERCENT_KEY {
        lint_am_percent(property, diagnostics);
    }
    if !is_supported_global_key(name) && !is_cluster_only_key(name) {
        report_unknown_key(property, diagnostics, || suggest_global_key(tree, name));
    }
}

fn lint_scheduler_class(property: &Property, diagnostics: &mut Diagnostics) {
    let class_name = property.value.trim();
    if class_name.ends_with("CapacityScheduler") {
        return;
    }

    let mut message = String::from(
        "the cluster does not run the Capacity Scheduler, so it ignores capacity-scheduler.xml, and only the gateway \
         enforces these queues",
    );
    if class_name.ends_with("FairScheduler") {
        message += ". To enforce the Fair Scheduler's queues, convert fair-scheduler.xml with `yarn fs2cs`";
    }
    diagnostics.add_warning(property, "OTHER_SCHEDULER", message);
}

fn lint_allocation_key(property: &Property, diagnostics: &mut Diagnostics) {
    const SUFFIXES: [&str; 2] = ["mb", "vcores"];

    if let Some(name) = property.key.strip_prefix("yarn.scheduler.")
        && let Some((bound, suffix)) = name.split_once("-allocation-")
        && !SUFFIXES.contains(&suffix)
    {
        report_unknown_key(property, diagnostics, || {
            let suggestion = suggest_name(suffix, SUFFIXES.into_iter())?;
            Some(format!("yarn.scheduler.{bound}-allocation-{suggestion}"))
        });
    }
}

fn suggest_global_key(tree: &QueueTree, name: &str) -> Option<String> {
    // The key may be a queue property with the queue's short name instead of its full path.
    if let Some((queue_name, suffix)) = name.split_once('.')
        && QUEUE_KEYS.contains(&suffix.rsplit('.').next().unwrap_or(suffix))
        && let Some(queue) = tree.find_queue(queue_name)
    {
        return Some(format!(
            "{CAPACITY_SCHEDULER_PREFIX}{}.{suffix}",
            queue.path
        ));
    }

    let suggestion = suggest_name(
        name,
        SUPPORTED_KEYS.iter().chain(CLUSTER_ONLY_KEYS).copied(),
    )?;
    Some(format!("{CAPACITY_SCHEDULER_PREFIX}{suggestion}"))
}

fn lint_queue_property(name: &str, property: &Property, diagnostics: &mut Diagnostics) {
    let (name, valid_names) = strip_scope(name);
    if !valid_names.contains(&name) {
        let key_prefix = &property.key[..property.key.len() - name.len()];
        report_unknown_key(property, diagnostics, || {
            let candidates = valid_names.iter().copied().chain(GATEWAY_PROPERTY_NAMES);
            let suggestion = suggest_name(name, candidates)?;
            let key = format!("{key_prefix}{suggestion}");
            if GATEWAY_PROPERTY_NAMES.contains(&suggestion) {
                return Some(key.replacen(CAPACITY_SCHEDULER_PREFIX, GATEWAY_PREFIX, 1));
            }
            Some(key)
        });
    } else if name == AM_PERCENT_KEY {
        lint_am_percent(property, diagnostics);
    } else if matches!(name, "priority" | "default-application-priority")
        || name.ends_with("-lifetime")
    {
        // Only a cluster uses these numbers, but it fails to start with an invalid one.
        parse_long_property(property, diagnostics);
    } else if matches!(name, SUBMIT_ACL | ADMINISTER_ACL)
        && let Some((users, _)) = property.value.split_once(' ')
        && users.ends_with(',')
    {
        let message = "the first space ends the list of users, so the names after it are groups";
        diagnostics.add_warning(property, "ACL_SPACE", message);
    }
}

/// Removes the template, label or user prefix from `name`. Returns the remainder and the names that are valid there.
fn strip_scope(name: &str) -> (&str, &'static [&'static str]) {
    let name = TEMPLATE_PREFIXES
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);

    if let Some(suffix) = name.strip_prefix(NODE_LABELS_PREFIX)
        && let Some((_, label_key)) = suffix.split_once('.')
    {
        (label_key, LABEL_KEYS)
    } else if let Some(suffix) = name.strip_prefix(USER_SETTINGS_PREFIX)
        && let Some((_, user_key)) = suffix.rsplit_once('.')
    {
        (user_key, &["weight"])
    } else {
        (name, QUEUE_KEYS)
    }
}

fn lint_am_percent(property: &Property, diagnostics: &mut Diagnostics) {
    if let Some(value) = parse_float_property(property, diagnostics)
        && value > 1.0
    {
        let message = format!(
            "despite the key's name the value is a fraction, so ApplicationMasters can use the whole queue: {value}% is {}",
            value / 100.0
        );
        diagnostics.add_warning(property, "AM_PERCENT_ABOVE_ONE", message);
    }
}

/// Whether `path` is a wildcard pattern for templates, or the path of a queue that may be auto-created.
fn is_auto_creation_path(tree: &QueueTree, path: &str) -> bool {
    path.ends_with(".*")
        || tree
            .find_nearest_ancestor(path)
            .is_some_and(Queue::can_auto_create)
}

fn report_unknown_key(
    property: &Property,
    diagnostics: &mut Diagnostics,
    suggest_key: impl FnOnce() -> Option<String>,
) {
    let hint = format_hint(diagnostics, || {
        Some(truncate_for_message(&suggest_key()?).into())
    });
    diagnostics.add_warning(
        property,
        "UNKNOWN_KEY",
        format!("unknown property, which Hadoop ignores{hint}"),
    );
}

fn report_unknown_queue(
    tree: &QueueTree,
    path: &str,
    properties: &PropertyView,
    diagnostics: &mut Diagnostics,
) {
    let property_count = properties.iter().count();
    // A queue that a refresh removes retains only the property `state=STOPPED`.
    if property_count == 1 && properties.is_stopped() {
        return;
    }

    let parent = tree.find_nearest_ancestor(path).unwrap_or(tree.get_root());
    let name = path[parent.path.len()..]
        .split('.')
        .nth(1)
        .unwrap_or_default();
    let hint = format_hint(diagnostics, || {
        let sibling_names = tree
            .iter_children(parent)
            .map(Queue::get_short_name)
            .take(MAX_SIBLING_CANDIDATES);
        Some(format!(
            "{}.{}",
            parent.path,
            suggest_name(name, sibling_names)?
        ))
    });
    let consequence = match property_count {
        1 => "the property is ignored".into(),
        count => format!("its {count} properties are ignored"),
    };

    let first_property = properties
        .iter()
        .map(|(_, property)| property)
        .min_by_key(|property| property.line);
    let message = format!(
        "{}.queues does not list {:?}, so {consequence}{hint}",
        parent.path,
        truncate_for_message(name)
    );
    diagnostics.add_warning(first_property, "UNKNOWN_QUEUE", message);
}

/// Returns the suffix of a warning that contains a suggestion, or an empty string.
fn format_hint(
    diagnostics: &Diagnostics,
    find_suggestion: impl FnOnce() -> Option<String>,
) -> String {
    if diagnostics.warning_count() < MAX_SUGGESTIONS
        && let Some(suggestion) = find_suggestion()
    {
        format!("; did you mean {suggestion}?")
    } else {
        String::new()
    }
}
