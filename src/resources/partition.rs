//! Comparison and lookup of partition names, optimized for the default partition's empty name.
//!
//! Comparing empty strings calls `memcmp` on a dangling pointer. With AVX-512, glibc's masked load
//! then triggers a microcode assist that costs more than all other work of a cluster fit check. These
//! functions therefore never compare the bytes of an empty name.

use std::collections::BTreeMap;

/// YARN's name for the partition of unlabelled nodes, where an empty name would mean "unset".
pub const DEFAULT_PARTITION_LABEL: &str = "<DEFAULT_PARTITION>";

/// Equivalent to `left == right`.
pub fn is_same_partition(left: &str, right: &str) -> bool {
    left.len() == right.len() && (left.is_empty() || left == right)
}

/// Equivalent to `by_partition.get(partition)`.
pub fn get_by_partition<'a, V>(
    by_partition: &'a BTreeMap<String, V>,
    partition: &str,
) -> Option<&'a V> {
    if !partition.is_empty() {
        return by_partition.get(partition);
    }

    // The empty name sorts first.
    match by_partition.first_key_value() {
        Some((first_key, value)) if first_key.is_empty() => Some(value),
        _ => None,
    }
}
