//! Hadoop's Capacity Scheduler queues: configuration files, effective capacities, the user limit and job placement.
//!
//! [`read_config_paths`] is the only I/O. [`QueueConfig::load`] parses its result into an immutable queue tree, or
//! returns every diagnostic. [`EffectiveCapacities`] evaluates that tree against the total resources of one fleet. Its
//! arithmetic matches Hadoop's, including 32-bit floats and truncation, so each value equals the ResourceManager's.

mod acl;
mod application_sizes;
mod auto_creation;
mod capacity;
mod children;
mod config;
mod diagnostics;
mod effective;
mod gateway_properties;
mod global_config;
mod hierarchy;
mod input;
mod label_capacity;
mod limits;
mod lint;
mod mapping_rules;
mod mapping_variables;
mod persistent_map;
mod placement;
mod priority_acl;
mod properties;
mod property;
mod queue;
mod queue_builder;
mod repeated_sum;
mod short_names;
#[cfg(test)]
mod tests;
mod tree;
mod tree_builder;
mod user_weights;
mod validate;

pub use acl::{ADMINISTER_ACL, Acl, SUBMIT_ACL};
pub use auto_creation::StoredQueue;
pub use config::QueueConfig;
pub use effective::{
    ApplicationLimits, EffectiveCapacities, UserLimit, UserLimitInputs, UserUsageEntry,
};

pub use gateway_properties::{
    EnforcementMode, GATEWAY_PREFIX, UserLimitRule, is_gateway_property_name,
};
pub use input::{
    ConfigSource, Overrides, read_config_paths, resolve_override_key, resolve_request_files,
};
pub use limits::MAX_PATH_BYTES;
pub use mapping_variables::PlacementRequest;
pub use persistent_map::PersistentMap;
#[cfg(test)]
pub use placement::PlacementError;
pub use placement::{Placement, QUEUE_ACCESS_DENIED};
pub use property::CAPACITY_SCHEDULER_PREFIX;
pub use queue::{Queue, QueueId};
