//! Detects policy values that are valid but probably unintended.

use super::lookup::DEFAULT_POLICY_KEY;
use crate::{error::truncate_for_message, pb::PolicyWeights};

/// The maximum number of cluster ids that one warning lists.
const MAX_LISTED_IDS: usize = 10;

/// Returns a warning if `key` cannot match any queue.
pub fn check_policy_key(key: &str) -> Option<String> {
    if key != DEFAULT_POLICY_KEY && key.contains('*') {
        let warning = "the queue name is not a pattern; a parent queue's policy already applies to its descendants";
        return Some(warning.into());
    }

    let is_relative_path = key.contains('.') && !key.starts_with("root.");
    if is_relative_path || key.trim() != key {
        let warning = "the queue name is neither a full path from \"root\" nor a short name, so no job will use it";
        return Some(warning.into());
    }
    None
}

/// Returns warnings about weights that have no effect on routing.
pub fn check_weights(
    weights: &PolicyWeights,
    is_known_cluster: impl Fn(&str) -> bool,
) -> Vec<String> {
    let mut warnings = Vec::new();

    let amrm_only_ids = weights
        .amrm
        .keys()
        .filter(|cluster_id| !weights.router.contains_key(*cluster_id));
    let unknown_ids = weights
        .router
        .keys()
        .chain(amrm_only_ids)
        .filter(|cluster_id| !is_known_cluster(cluster_id));
    if let Some(id_list) = format_id_list(unknown_ids) {
        warnings.push(format!("it has weights for unknown clusters: {id_list}"));
    }

    let ignored_ids = weights
        .router
        .iter()
        .filter(|(_, weight)| weight.is_nan() || **weight < 0.0)
        .map(|(cluster_id, _)| cluster_id);
    if let Some(id_list) = format_id_list(ignored_ids) {
        warnings.push(format!(
            "weights that are negative or NaN count as 0: {id_list}"
        ));
    }

    let has_usable_cluster = weights
        .router
        .iter()
        .any(|(cluster_id, weight)| *weight > 0.0 && is_known_cluster(cluster_id));
    if !has_usable_cluster {
        warnings.push(
            "its jobs will remain pending, because no known cluster has a positive weight".into(),
        );
    }
    warnings
}

/// Quotes the first [`MAX_LISTED_IDS`] ids and counts the others. Returns `None` if there are no ids.
fn format_id_list<'a>(mut cluster_ids: impl Iterator<Item = &'a String>) -> Option<String> {
    let quoted_ids: Vec<_> = cluster_ids
        .by_ref()
        .take(MAX_LISTED_IDS)
        .map(|cluster_id| format!("{:?}", truncate_for_message(cluster_id)))
        .collect();
    if quoted_ids.is_empty() {
        return None;
    }

    let id_list = quoted_ids.join(", ");
    match cluster_ids.count() {
        0 => Some(id_list),
        omitted_count => Some(format!("{id_list} and {omitted_count} more")),
    }
}
