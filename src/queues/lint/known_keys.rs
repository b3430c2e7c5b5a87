//! The names of Hadoop's properties, and suggestions for misspelled names.

use crate::error::truncate_for_message;

/// The minimum normalized Levenshtein similarity of a suggestion.
const MIN_SIMILARITY: f64 = 0.5;

/// Scheduler-wide properties that the gateway implements.
pub const SUPPORTED_KEYS: &[&str] = &[
    "auto-queue-creation-v2.maximum-queue-depth",
    "global-queue-max-application",
    "legacy-queue-mode.enabled",
    "mapping-rule-format",
    "mapping-rule-json",
    "mapping-rule-json-file",
    "max-parallel-apps",
    "maximum-applications",
    "minimum-user-limit-percent",
    "queue-mappings",
    "queue-mappings-override.enable",
    "resource-calculator",
    "user-limit-factor",
    "user.max-parallel-apps",
];

/// Scheduler-wide properties that only a cluster implements.
pub const CLUSTER_ONLY_KEYS: &[&str] = &[
    "application.fail-fast",
    "auto-queue-creation-v2.queue-expiration-time",
    "lazy-preemption-enabled",
    "maximum-am-resource-percent",
    "multi-node-placement-enabled",
    "multi-node-sorting.policy",
    "node-locality-delay",
    "per-node-heartbeat.maximum-container-assignments",
    "per-node-heartbeat.maximum-offswitch-assignments",
    "per-node-heartbeat.multiple-assignments-enabled",
    "queue.auto.refresh.monitoring-interval",
    "rack-locality-additional-delay",
    "rack-locality-full-reset",
    "reservations-continue-look-all-nodes",
    "schedule-asynchronously.enable",
    "schedule-asynchronously.maximum-pending-backlogs",
    "schedule-asynchronously.maximum-threads",
    "schedule-asynchronously.scheduling-interval-ms",
    "skip-allocate-on-nodes-with-reserved-containers",
    "user-metrics.enable",
    "workflow-priority-mappings",
    "workflow-priority-mappings-override.enable",
];

/// Prefixes of cluster-only properties whose names contain a user-defined segment.
pub const CLUSTER_ONLY_PREFIXES: [&str; 2] = [
    "multi-node-sorting.policy.",
    "ordering-policy.priority-utilization.",
];

/// Every property of a queue. The most common are first, because each key is searched for linearly.
pub const QUEUE_KEYS: &[&str] = &[
    "capacity",
    "maximum-capacity",
    "queues",
    "state",
    "user-limit-factor",
    "minimum-user-limit-percent",
    "acl_submit_applications",
    "acl_administer_queue",
    "maximum-am-resource-percent",
    "maximum-applications",
    "ordering-policy",
    "accessible-node-labels",
    "default-node-label-expression",
    "max-parallel-apps",
    "maximum-allocation",
    "maximum-allocation-mb",
    "maximum-allocation-vcores",
    "priority",
    "default-application-priority",
    "acl_application_max_priority",
    "maximum-application-lifetime",
    "default-application-lifetime",
    "disable_preemption",
    "intra-queue-preemption.disable_preemption",
    "allow-zero-capacity-sum",
    "multi-node-sorting.policy",
    "ordering-policy.fair.enable-size-based-weight",
    "ordering-policy.exclusive-enforced-partitions",
    "auto-create-child-queue.enabled",
    "auto-create-child-queue.max-queues",
    "auto-create-child-queue.management-policy",
    "auto-create-child-queue.fail-on-exceeding-parent-capacity",
    "auto-queue-creation-v2.enabled",
    "auto-queue-creation-v2.max-queues",
    "auto-queue-creation-v2.maximum-queue-depth",
    "auto-queue-creation-v2.queue-auto-removal.enable",
    "reservable",
    "average-capacity",
    "instantaneous-max-capacity",
    "reservation-agent",
    "reservation-enforcement-window",
    "reservation-move-on-expiry",
    "reservation-planner",
    "reservation-policy",
    "reservation-window",
    "show-reservations-as-queues",
    "acl_administer_reservations",
    "acl_list_reservations",
    "acl_submit_reservations",
];

/// The properties of a queue that can be set per node label.
pub const LABEL_KEYS: &[&str] = &[
    "capacity",
    "maximum-capacity",
    "maximum-am-resource-percent",
];

pub fn is_supported_global_key(name: &str) -> bool {
    SUPPORTED_KEYS.contains(&name)
        || (name.starts_with("user.") && name.ends_with(".max-parallel-apps"))
}

pub fn is_cluster_only_key(name: &str) -> bool {
    CLUSTER_ONLY_KEYS.contains(&name)
        || CLUSTER_ONLY_PREFIXES
            .iter()
            .any(|prefix| name.starts_with(prefix))
}

/// Returns the candidate that is most similar to `name`, ignoring case.
pub fn suggest_name<'a>(name: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    let name = truncate_for_message(name).to_lowercase();
    let compute_similarity = |candidate: &str| {
        strsim::normalized_levenshtein(&name, &truncate_for_message(candidate).to_lowercase())
    };

    // Reservation properties are rare, and their names resemble those of common properties.
    candidates
        .filter(|candidate| !candidate.contains("reservation") || name.contains("reserv"))
        .map(|candidate| (compute_similarity(candidate), candidate))
        .filter(|(similarity, _)| *similarity >= MIN_SIMILARITY)
        .max_by(|(left, _), (right, _)| left.total_cmp(right))
        .map(|(_, candidate)| candidate)
}
