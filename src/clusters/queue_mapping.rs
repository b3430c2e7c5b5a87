//! Maps between global queue paths and one cluster's queue names, by its `queue_names` setting.
//!
//! The mapping of a parent queue also applies to its descendants.

use std::collections::BTreeMap;

use anyhow::ensure;

use crate::queue_path::{get_short_name, iter_ancestors};

pub struct QueueMapping {
    /// The cluster's full path or short name, by global path.
    cluster_names: BTreeMap<String, String>,
    /// The inverse of `cluster_names`.
    global_paths: BTreeMap<String, Vec<String>>,
}

impl QueueMapping {
    pub fn new(queue_names: &BTreeMap<String, String>) -> anyhow::Result<Self> {
        let mut global_paths = BTreeMap::<_, Vec<_>>::new();
        for (global_path, cluster_name) in queue_names {
            ensure!(
                global_path.starts_with("root."),
                "{global_path:?} in queue_names is not a full path, such as root.etl"
            );
            let is_short_name = !cluster_name.is_empty() && !cluster_name.contains('.');
            ensure!(
                cluster_name.starts_with("root.") || is_short_name,
                "{cluster_name:?} in queue_names is neither a full path nor a leaf's short name"
            );

            global_paths
                .entry(cluster_name.clone())
                .or_default()
                .push(global_path.clone());
        }

        Ok(Self {
            cluster_names: queue_names.clone(),
            global_paths,
        })
    }

    /// Returns the cluster's name for the queue at `global_path`.
    pub fn to_cluster_queue(&self, global_path: &str) -> String {
        rename_queue(&self.cluster_names, global_path)
    }

    /// Returns the global queues that map to the cluster's queue at `cluster_path`.
    ///
    /// External usage of that queue counts against the first. Queues that `queue_names` maps sort first,
    /// and among them the one whose path equals `cluster_path`.
    pub fn to_global_queues(&self, cluster_path: &str) -> Vec<String> {
        let short_name = get_short_name(cluster_path);

        let mut queues = Vec::new();
        for (name, suffix) in split_at_ancestors(cluster_path).chain([(short_name, "")]) {
            for global_path in self.global_paths.get(name).into_iter().flatten() {
                queues.push(format!("{global_path}{suffix}"));
            }
        }

        queues.sort_by_key(|global_path| global_path != cluster_path);
        if queues.first().is_none_or(|first| first != cluster_path) {
            queues.push(cluster_path.to_owned());
        }

        queues.retain(|global_path| {
            let cluster_name = self.to_cluster_queue(global_path);
            cluster_name == cluster_path || cluster_name == short_name
        });
        queues
    }
}

/// Applies the entry of `queue_names` for `global_path`, or for its nearest ancestor that has one.
pub fn rename_queue(queue_names: &BTreeMap<String, String>, global_path: &str) -> String {
    for (ancestor, suffix) in split_at_ancestors(global_path) {
        if let Some(cluster_name) = queue_names.get(ancestor) {
            return format!("{cluster_name}{suffix}");
        }
    }
    global_path.to_owned()
}

/// Yields `path` and each of its ancestors, nearest first, with the remaining suffix of `path`.
fn split_at_ancestors(path: &str) -> impl Iterator<Item = (&str, &str)> {
    iter_ancestors(path).map(|ancestor| path.split_at(ancestor.len()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_mapping() -> QueueMapping {
        let entries = [
            ("root.etl", "root.batch"),
            ("root.org", "root.teams"),
            ("root.org.ml", "gpu"),
            ("root.adhoc", "root.default"),
            ("root.default", "root.default"),
        ];
        let queue_names = entries.map(|(path, name)| (path.to_owned(), name.to_owned()));
        QueueMapping::new(&queue_names.into()).unwrap()
    }

    #[test]
    fn to_cluster_queue_applies_the_nearest_mapped_ancestor() {
        let mapping = build_mapping();

        for (global_path, expected) in [
            ("root.org.web", "root.teams.web"),
            ("root.org.ml", "gpu"),
            ("root.organ", "root.organ"),
        ] {
            assert_eq!(mapping.to_cluster_queue(global_path), expected);
        }
    }

    #[test]
    fn to_global_queues_returns_every_queue_that_maps_to_the_path() {
        let mapping = build_mapping();

        for (cluster_path, expected) in [
            ("root.batch", &["root.etl", "root.batch"][..]),
            ("root.default", &["root.default", "root.adhoc"]),
            ("root.teams.ml", &["root.teams.ml"]),
            ("root.big.gpu", &["root.org.ml", "root.big.gpu"]),
            ("root.etl", &[]),
        ] {
            assert_eq!(
                mapping.to_global_queues(cluster_path),
                expected,
                "{cluster_path}"
            );
        }
    }
}
