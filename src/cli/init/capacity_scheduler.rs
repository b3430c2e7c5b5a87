//! Generates the `capacity-scheduler.xml` of a merged queue tree. Entry point: [`build_xml`].
//!
//! A queue's guarantee and maximum are the sums of those on the clusters. Where the clusters' user limits differ the
//! highest is used, so that the gateway blocks no job that a cluster would have run.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    merge::{MergedQueue, MergedTree},
    site,
    source::SourceCluster,
};
use crate::{
    cli::output,
    pb::{self, QueueState},
    queue_path,
    queues::{ADMINISTER_ACL, Acl, CAPACITY_SCHEDULER_PREFIX, SUBMIT_ACL},
    text::PropertyList,
};

const FILE_COMMENT: &str = "The fleet's queues: each capacity is the sum over the clusters. Add what a ResourceManager \
                            does not report: mapping rules, per-user max-parallel-apps, the weights of idle users \
                            and, before Hadoop 3.3, ACLs.";
const DOMINANT_CALCULATOR: &str = "org.apache.hadoop.yarn.util.resource.DominantResourceCalculator";
const CAPACITY_DECIMAL_PLACES: i32 = 5;

pub fn build_xml(tree: &MergedTree, clusters: &[SourceCluster]) -> Vec<u8> {
    let mut labels = tree.list_labels();
    let has_node_labels = labels.len() > 1;
    // The capacities under the root must sum to 100 for every label that has any property.
    labels.retain(|label| label.is_empty() || tree.has_guarantees(label));

    let mut properties = PropertyList::default();
    if site::counts_vcores(clusters) {
        let name = format!("{CAPACITY_SCHEDULER_PREFIX}resource-calculator");
        properties.add_property(name, DOMINANT_CALCULATOR.into());
    }

    for (path, queue) in tree.iter() {
        let mut writer = QueueWriter {
            path,
            queue,
            properties: &mut properties,
        };
        writer.write_children_and_state();
        writer.write_acls();
        writer.write_application_limits();

        if let Some(parent) = tree.get_parent(path) {
            for label in &labels {
                writer.write_capacity(tree, parent, label);
            }
            if has_node_labels {
                writer.write_accessible_labels();
            }
        } else {
            for label in labels.iter().filter(|label| !label.is_empty()) {
                writer.set_label_property(label, "capacity", "100");
            }
        }

        if queue.is_leaf() {
            writer.write_user_limits();
            writer.write_user_weights();
            writer.write_maximum_allocation(tree);
            writer.write_ordering_and_default_label();
        }
    }

    properties.to_xml(FILE_COMMENT)
}

/// Appends the properties of one queue.
struct QueueWriter<'a> {
    path: &'a str,
    queue: &'a MergedQueue<'a>,
    properties: &'a mut PropertyList,
}

impl QueueWriter<'_> {
    fn write_children_and_state(&mut self) {
        let child_names: Vec<_> = self
            .queue
            .child_paths()
            .iter()
            .map(|path| queue_path::get_short_name(path))
            .collect();
        if !child_names.is_empty() {
            self.set_property("queues", child_names.join(","));
        }

        if self.queue.auto_creates_children() {
            self.set_property("auto-queue-creation-v2.enabled", "true");
        }

        let is_running_on_any_cluster = self
            .queue
            .iter_cluster_queues()
            .any(|queue| queue.state() == QueueState::Running);
        if !is_running_on_any_cluster {
            self.set_property("state", "STOPPED");
        }
    }

    /// Writes `capacity` and `maximum-capacity` for `label`, unless it is a node label that the queue cannot use.
    fn write_capacity(&mut self, tree: &MergedTree, parent: &MergedQueue, label: &str) {
        let bounds = self.queue.sum_bounds(label);
        let can_use_label = label.is_empty() || bounds.maximum_mb > 0.0;
        if !can_use_label {
            return;
        }

        let share = compute_fraction(
            bounds.guarantee_mb,
            tree.sum_child_guarantees(parent, label),
        );
        let max_share = compute_fraction(bounds.maximum_mb, parent.sum_bounds(label).maximum_mb);

        // A parent that auto-creates queues accepts only weights, and assigns each new queue a weight of 1.
        let capacity = if parent.auto_creates_children() {
            let weight = share * parent.child_paths().len() as f64;
            output::format_decimal(weight, CAPACITY_DECIMAL_PLACES) + "w"
        } else {
            output::format_decimal(share * 100.0, CAPACITY_DECIMAL_PLACES)
        };
        let max_capacity =
            output::format_decimal(max_share.max(share) * 100.0, CAPACITY_DECIMAL_PLACES);

        self.set_label_property(label, "capacity", &capacity);
        self.set_label_property(label, "maximum-capacity", &max_capacity);
    }

    fn write_accessible_labels(&mut self) {
        let labels: BTreeSet<&str> = self
            .queue
            .iter_cluster_queues()
            .flat_map(|queue| &queue.accessible_partitions)
            .map(String::as_str)
            .filter(|label| !label.is_empty())
            .collect();

        let value = if labels.contains("*") {
            "*".to_owned()
        } else if labels.is_empty() {
            // Hadoop reads one space as no label, and an empty value as the parent's labels.
            " ".to_owned()
        } else {
            Vec::from_iter(labels).join(",")
        };
        self.set_property("accessible-node-labels", value);
    }

    /// A user may submit if any cluster allows it, and is an administrator only if all clusters do.
    fn write_acls(&mut self) {
        let parse_acl = |text: &Option<String>| text.as_deref().map(Acl::parse);
        let submit_acl = self
            .queue
            .iter_details()
            .filter_map(|details| parse_acl(&details.submit_acl))
            .reduce(Acl::union);
        let administer_acl = self
            .queue
            .iter_details()
            .filter_map(|details| parse_acl(&details.administer_acl))
            .reduce(Acl::intersection);

        for (name, acl) in [(SUBMIT_ACL, submit_acl), (ADMINISTER_ACL, administer_acl)] {
            if let Some(acl) = acl
                && acl != Acl::default_for(self.path)
            {
                self.set_property(name, acl);
            }
        }
    }

    /// Writes each user's highest weight, up to the maximum that `minimum-user-limit-percent` allows.
    fn write_user_weights(&mut self) {
        let min_user_limit_percent = self.find_max(|queue| queue.minimum_user_limit_percent);
        let max_weight = f64::from(100.0 / min_user_limit_percent.min(100.0));

        let mut weight_by_user = BTreeMap::<&str, f64>::new();
        for (user, details) in self.queue.iter_details().flat_map(|details| &details.users) {
            let weight = weight_by_user.entry(user).or_default();
            *weight = weight.max(details.weight).min(max_weight);
        }
        for (user, weight) in weight_by_user {
            if weight != 1.0 {
                self.set_property(&format!("user-settings.{user}.weight"), weight as f32);
            }
        }
    }

    /// Writes the amounts of the maximum allocation that are below the root's.
    fn write_maximum_allocation(&mut self, tree: &MergedTree) {
        let Some((_, root)) = tree.iter().next() else {
            return;
        };
        let mut write_amount = |name: &str, get_amount: fn(&pb::Resources) -> i64| {
            // The amount is 0 for a Hadoop version that does not report it.
            let find_maximum = |queue: &MergedQueue| {
                let maximums = queue
                    .iter_cluster_queues()
                    .flat_map(|queue| &queue.maximum_allocation);
                let amounts: Vec<_> = maximums.map(get_amount).collect();
                amounts
                    .iter()
                    .copied()
                    .max()
                    .filter(|_| !amounts.contains(&0))
            };
            if let Some(amount) = find_maximum(self.queue)
                && Some(amount) < find_maximum(root)
            {
                self.set_property(name, amount);
            }
        };
        write_amount("maximum-allocation-mb", |maximum| maximum.memory_mb);
        write_amount("maximum-allocation-vcores", |maximum| maximum.vcores as i64);
    }

    fn write_user_limits(&mut self) {
        let min_user_limit_percent = self.find_max(|queue| queue.minimum_user_limit_percent);
        self.set_property("minimum-user-limit-percent", min_user_limit_percent);

        let is_uncapped = self
            .queue
            .iter_cluster_queues()
            .any(|queue| queue.user_limit_factor < 0.0);
        let user_limit_factor = if is_uncapped {
            -1.0
        } else {
            self.find_max(|queue| queue.user_limit_factor)
        };
        self.set_property("user-limit-factor", user_limit_factor);
    }

    fn write_application_limits(&mut self) {
        if let Some(limit) = self.sum_limits(|queue| queue.max_applications) {
            self.set_property("maximum-applications", limit);
        }
        if let Some(limit) = self.sum_limits(|queue| queue.max_parallel_apps) {
            self.set_property("max-parallel-apps", limit);
        }
    }

    fn write_ordering_and_default_label(&mut self) {
        // FIFO is the default, so only `fair` is a deliberate choice.
        let is_fair_on_any_cluster = self
            .queue
            .iter_cluster_queues()
            .any(|queue| queue.ordering_policy == "fair");
        if is_fair_on_any_cluster {
            self.set_property("ordering-policy", "fair");
        }

        let default_label = self
            .queue
            .iter_cluster_queues()
            .map(|queue| &queue.default_partition)
            .find(|label| !label.is_empty());
        if let Some(label) = default_label {
            self.set_property("default-node-label-expression", label);
        }
    }

    /// Returns the maximum of `get_value` over the clusters, and at least 0.
    fn find_max(&self, get_value: fn(&pb::Queue) -> f32) -> f32 {
        let values = self.queue.iter_cluster_queues().map(get_value);
        values.fold(0.0, f32::max)
    }

    /// Sums `get_limit` over the clusters, up to Hadoop's maximum of `i32::MAX`. Returns `None` if a cluster has no
    /// limit, or if the sum is not positive.
    fn sum_limits(&self, get_limit: fn(&pb::Queue) -> Option<i64>) -> Option<i64> {
        let mut total = 0_i64;
        for queue in self.queue.iter_cluster_queues() {
            total = total.saturating_add(get_limit(queue)?);
        }

        if total > 0 {
            Some(total.min(i32::MAX.into()))
        } else {
            None
        }
    }

    fn set_label_property(&mut self, label: &str, name: &str, value: &str) {
        if label.is_empty() {
            self.set_property(name, value);
        } else {
            self.set_property(&format!("accessible-node-labels.{label}.{name}"), value);
        }
    }

    fn set_property(&mut self, name: &str, value: impl ToString) {
        let full_name = format!("{CAPACITY_SCHEDULER_PREFIX}{}.{name}", self.path);
        self.properties.add_property(full_name, value.to_string());
    }
}

/// Returns `amount / total`, capped at 1, or 0 if `total` is not positive.
fn compute_fraction(amount: f64, total: f64) -> f64 {
    if total > 0.0 {
        (amount / total).min(1.0)
    } else {
        0.0
    }
}
