//! The `[job_limits]` table of the settings file: the maximum size of a stage, globally and per queue.
//! It also has the fixed limits that several checks share.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    queue_path::{is_within, iter_ancestors},
    resources::Resources,
};

pub(super) const MAX_DEFINITION_BYTES: usize = 1 << 20;
/// The maximum length of a name in a definition, such as a user, a cluster or a label's key.
pub(super) const MAX_NAME_BYTES: usize = 256;
/// The maximum amount of a standard resource in one job. The sum over the maximum number of pending
/// jobs still fits in an `i64`.
pub(super) const MAX_AMOUNT: i64 = 1_000_000_000_000;

/// The limits that a Mantis master checks at submission. An unset limit has Mantis's default value.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct LimitSettings {
    pub max_vcores: Option<i64>,
    pub max_memory_mb: Option<i64>,
    pub max_network_mbps: Option<i64>,
    pub max_instances: Option<i64>,
    /// The resources of the worker that Mantis adds to an autoscaling job that has no stage 0.
    pub mantis_added_worker: Resources,
    /// Overrides by full queue path. An entry also applies to the queue's descendants, and the entry
    /// of the nearest ancestor takes precedence.
    pub queues: BTreeMap<String, QueueLimits>,
}

impl Default for LimitSettings {
    fn default() -> Self {
        Self {
            max_vcores: None,
            max_memory_mb: None,
            max_network_mbps: None,
            max_instances: None,
            mantis_added_worker: Resources {
                network_mbps: 128,
                disk_mb: 100,
                ..Resources::new(4096, 2)
            },
            queues: BTreeMap::new(),
        }
    }
}

impl LimitSettings {
    /// Fails with a message that names the first invalid setting.
    pub fn validate_values(&self) -> Result<(), String> {
        self.get_global_limits().validate_values("")?;

        for (path, limits) in &self.queues {
            if !is_within(path, "root") || path.split('.').any(str::is_empty) {
                return Err(format!(
                    "queues.{path:?}: the key must be a queue's full path, such as \"root.etl\""
                ));
            }
            limits.validate_values(&format!("queues.{path:?}."))?;
        }
        Ok(())
    }

    /// Returns the limits that are configured for the queue `full_path`, including inherited ones.
    pub(super) fn resolve_for_queue(&self, full_path: &str) -> QueueLimits {
        let mut limits = QueueLimits::default();
        for path in iter_ancestors(full_path) {
            if let Some(overrides) = self.queues.get(path) {
                limits = limits.with_defaults(*overrides);
            }
        }
        limits.with_defaults(self.get_global_limits())
    }

    fn get_global_limits(&self) -> QueueLimits {
        QueueLimits {
            max_vcores: self.max_vcores,
            max_memory_mb: self.max_memory_mb,
            max_network_mbps: self.max_network_mbps,
            max_instances: self.max_instances,
        }
    }
}

/// The limits of one queue. An unset limit is inherited.
#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct QueueLimits {
    pub max_vcores: Option<i64>,
    pub max_memory_mb: Option<i64>,
    pub max_network_mbps: Option<i64>,
    pub max_instances: Option<i64>,
}

impl QueueLimits {
    /// Fills each unset limit from `defaults`.
    fn with_defaults(self, defaults: Self) -> Self {
        Self {
            max_vcores: self.max_vcores.or(defaults.max_vcores),
            max_memory_mb: self.max_memory_mb.or(defaults.max_memory_mb),
            max_network_mbps: self.max_network_mbps.or(defaults.max_network_mbps),
            max_instances: self.max_instances.or(defaults.max_instances),
        }
    }

    /// `key_prefix` precedes the setting's key in the error message.
    fn validate_values(&self, key_prefix: &str) -> Result<(), String> {
        for (key, limit) in [
            ("max_vcores", self.max_vcores),
            ("max_memory_mb", self.max_memory_mb),
            ("max_network_mbps", self.max_network_mbps),
            ("max_instances", self.max_instances),
        ] {
            if let Some(limit) = limit
                && limit < 1
            {
                return Err(format!(
                    "{key_prefix}{key} must be 1 or more, but is {limit}"
                ));
            }
        }
        Ok(())
    }
}
