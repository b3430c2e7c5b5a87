//! String operations on full queue paths, such as `root.etl.nightly`.

/// Returns the path of the parent queue, or `None` for `root`.
pub fn get_parent(path: &str) -> Option<&str> {
    // On strings this short, searching for a `char` is several times slower than for a byte.
    let separator_index = path.bytes().rposition(|byte| byte == b'.')?;
    path.get(..separator_index)
}

/// Returns the last component of `path`.
pub fn get_short_name(path: &str) -> &str {
    path.rsplit_once('.').map_or(path, |(_, name)| name)
}

/// Iterates over `path` itself, then its parent's path, and so on up to `root`.
pub fn iter_ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| get_parent(path))
}

/// Whether `path` is `ancestor` or one of its descendants.
pub fn is_within(path: &str, ancestor: &str) -> bool {
    path.strip_prefix(ancestor)
        .is_some_and(|suffix| suffix.is_empty() || suffix.starts_with('.'))
}
