//! One Hadoop configuration property and its source location.

use std::sync::Arc;

/// The prefix of the Capacity Scheduler's property keys.
pub const CAPACITY_SCHEDULER_PREFIX: &str = "yarn.scheduler.capacity.";

#[derive(Clone, Debug)]
pub struct Property {
    pub file: Arc<str>,
    pub line: i32,
    pub key: String,
    pub value: String,
    /// Whether later properties with this key are ignored.
    pub is_final: bool,
    /// Whether the key or the value had bytes that are invalid in the file's encoding.
    pub has_decoding_error: bool,
}
