//! The keys under which a queue's policy is looked up.

use std::iter::once;

use crate::queue_path::{get_parent, get_short_name, iter_ancestors};

/// The key of the default policy, which applies to every queue that has no other.
pub const DEFAULT_POLICY_KEY: &str = "*";

/// Iterates over the policy keys of a queue in order of precedence: its full path, its short name,
/// the paths of its ancestors, and `*`.
pub fn iter_lookup_keys(full_path: &str) -> impl Iterator<Item = &str> {
    // The short name of `root` is the same as its full path.
    let short_name = get_parent(full_path).map(|_| get_short_name(full_path));
    let ancestor_paths = iter_ancestors(full_path).skip(1);

    once(full_path)
        .chain(short_name)
        .chain(ancestor_paths)
        .chain(once(DEFAULT_POLICY_KEY))
}
