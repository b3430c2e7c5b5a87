//! A configuration together with the effective capacities of its queues in one fleet.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use super::{
    changes::{DiffInput, diff_configurations},
    queue_capacity::{QueueCapacity, ZERO_CAPACITY},
    table::{ApplicationLimits, CapacityTable, UnreportedPartition, compute_applications_per_user},
    user_limit::{UserLimit, UserLimitCalculator, UserLimitInputs, UserUsageEntry},
};
use crate::{
    pb::{self, Finding},
    queues::{
        config::QueueConfig,
        diagnostics::Diagnostics,
        gateway_properties::UserLimitRule,
        lint,
        queue::{Queue, QueueKind},
    },
    resources::{Resources, get_by_partition},
};

/// The application count that Hadoop divides among reservations, regardless of the global `maximum-applications`.
const RESERVATION_APPLICATIONS: f32 = 10_000.0;

/// Immutable: build a new one when the fleet's totals or the queues change. That is cheap, because each capacity is
/// computed when it is first read.
#[derive(Debug)]
pub struct EffectiveCapacities {
    config: Arc<QueueConfig>,
    totals: BTreeMap<String, Resources>,
    table: CapacityTable,
    /// By partition. Set only for the built-in configuration, where every queue has all of every partition.
    builtin_capacities: BTreeMap<String, QueueCapacity>,
}

impl EffectiveCapacities {
    /// `totals` is the combined capacity of all clusters, by partition.
    pub fn new(config: Arc<QueueConfig>, totals: &BTreeMap<String, Resources>) -> Self {
        let table = CapacityTable::new(config.hierarchy(), totals);

        let mut builtin_capacities = BTreeMap::new();
        if config.is_builtin() {
            let root_capacity = table.get_capacity(config.hierarchy().tree.get_root(), "");
            for (partition, total) in totals {
                builtin_capacities.insert(
                    partition.clone(),
                    QueueCapacity {
                        min: total.clone(),
                        max: total.clone(),
                        ..*root_capacity
                    },
                );
            }
        }
        Self {
            config,
            totals: totals.clone(),
            table,
            builtin_capacities,
        }
    }

    /// Returns the capacities of `config` for the same totals.
    pub fn with_config(&self, config: Arc<QueueConfig>) -> Self {
        Self::new(config, &self.totals)
    }

    pub fn config(&self) -> &Arc<QueueConfig> {
        &self.config
    }

    pub fn get_total(&self, partition: &str) -> &Resources {
        get_by_partition(&self.totals, partition).unwrap_or(&ZERO_CAPACITY.min)
    }

    /// Returns zero for a partition in which `queue` has no configured capacity.
    pub fn get_capacity(&self, queue: &Queue, partition: &str) -> &QueueCapacity {
        get_by_partition(&self.builtin_capacities, partition)
            .unwrap_or_else(|| self.table.get_capacity(queue, partition))
    }

    /// Returns the maximum number of unfinished jobs in a leaf, and of one user in it; `None` where no limit is
    /// enforced. A share that is unknown until the leaf's partition has reported is treated as 100%.
    pub fn compute_application_limits(&self, queue: &Queue) -> Option<ApplicationLimits> {
        self.compute_raw_limits(queue, UnreportedPartition::AssumeFullShare)
            .map(ApplicationLimits::clamp_to_zero)
    }

    /// Computes the limit of a user with the weight `weight`. Its cost is independent of the size of the tree.
    pub fn compute_user_limit(
        &self,
        leaf: &Queue,
        partition: &str,
        weight: f32,
        inputs: &UserLimitInputs,
    ) -> UserLimit {
        self.build_limit_calculator(leaf, partition)
            .compute_limit(weight, inputs)
    }

    /// Returns the `ceiling` of [`Self::compute_user_limit`] for a leaf without usage.
    pub fn compute_user_ceiling(&self, leaf: &Queue, partition: &str, weight: f32) -> Resources {
        self.build_limit_calculator(leaf, partition)
            .compute_ceiling(weight)
    }

    /// Returns the maximum limit of a user of weight 1, or the leaf's maximum capacity if that is less. Returns `None`
    /// for a parent.
    pub fn compute_max_user_limit(&self, queue: &Queue, partition: &str) -> Option<Resources> {
        if !queue.is_leaf {
            return None;
        }
        Some(
            self.build_limit_calculator(queue, partition)
                .compute_max_limit(),
        )
    }

    /// Aggregates `usages`. As in Hadoop, the sums are 32-bit floats in the given order, so each user must appear once.
    pub fn aggregate_usage(
        &self,
        leaf: &Queue,
        partition: &str,
        usages: &[UserUsageEntry],
    ) -> UserLimitInputs {
        let calculator = self.build_limit_calculator(leaf, partition);
        let mut inputs = UserLimitInputs::default();
        for usage in usages {
            inputs.consumed_ratio += calculator.compute_dominant_share(&usage.used);
            if usage.is_active {
                inputs.active_used += &usage.used;
                inputs.active_weight += leaf.get_user_weight(usage.user);
            }
        }
        inputs
    }

    /// Returns the configuration's diagnostics, with those that depend on the totals recomputed for this fleet.
    pub fn collect_diagnostics(&self) -> Vec<Finding> {
        let mut diagnostics = Diagnostics::default();
        for diagnostic in self.config.diagnostics() {
            if !lint::SIZE_DEPENDENT_REASONS.contains(&diagnostic.reason.as_str()) {
                diagnostics.push(diagnostic.clone());
            }
        }

        lint::lint_effective_values(self.config.hierarchy(), &self.table, &mut diagnostics);
        diagnostics.into_sorted_list()
    }

    /// Lists the added and removed queues, and each changed property or effective value, in the order of `new`.
    pub fn list_changes(old: &Self, new: &Self) -> Vec<pb::QueueChange> {
        diff_configurations(
            &DiffInput {
                hierarchy: old.config.hierarchy(),
                to_proto: &|queue| old.queue_to_proto(queue),
            },
            &DiffInput {
                hierarchy: new.config.hierarchy(),
                to_proto: &|queue| new.queue_to_proto(queue),
            },
        )
    }

    /// Converts `queue` to the API type, without its runtime state: pauses, usage and job counts.
    pub fn queue_to_proto(&self, queue: &Queue) -> pb::Queue {
        let attributes = &queue.attributes;
        let limits = self.compute_raw_limits(queue, UnreportedPartition::MatchHadoop);
        let state = if queue.is_stopped {
            pb::QueueState::Stopped
        } else {
            pb::QueueState::Running
        };
        let ordering_policy = if !queue.is_leaf {
            ""
        } else if queue.has_fair_ordering {
            "fair"
        } else {
            "fifo"
        };

        let maximum = queue.maximum_allocation();
        let maximum_allocation = pb::Resources {
            memory_mb: maximum.memory_mb.unwrap_or(0),
            vcores: maximum.vcores.unwrap_or(0) as f64,
            custom: maximum.custom.clone(),
            ..Default::default()
        };

        let mut labels: BTreeSet<_> = attributes
            .capacities
            .iter()
            .map(|capacity| &*capacity.label)
            .collect();
        labels.extend(
            self.totals
                .keys()
                .map(String::as_str)
                .filter(|label| queue.can_access_partition(label)),
        );

        pb::Queue {
            path: queue.path.to_string(),
            leaf: queue.is_leaf,
            state: state.into(),
            max_applications: limits.map(|limits| limits.per_queue),
            max_applications_per_user: limits.map(|limits| limits.per_user),
            minimum_user_limit_percent: attributes.user_limit_percent,
            user_limit_factor: attributes.user_limit_factor,
            per_reservation: self.compute_reservation_limits(queue),
            maximum_allocation: Some(maximum_allocation),
            partitions: labels
                .into_iter()
                .map(|label| self.partition_to_proto(queue, label))
                .collect(),
            created: queue.is_auto_created,
            ordering_policy: ordering_policy.into(),
            max_parallel_apps: queue.max_parallel_apps,
            accessible_partitions: attributes.accessible_labels.iter().cloned().collect(),
            default_partition: queue.default_partition.clone(),
            preemptible: queue.gateway.is_preemptible,
            strict_user_limit: queue.gateway.user_limit_rule == UserLimitRule::WholeJob,
            max_priority: queue.gateway.max_priority,
            application_sizes: self.config().list_application_sizes(&queue.path),
            ..Default::default()
        }
    }

    fn partition_to_proto(&self, queue: &Queue, label: &str) -> pb::QueuePartition {
        let effective = self.get_capacity(queue, label);
        let configured = queue.get_capacity(label);
        let nan_to_zero = |fraction: f32| if fraction.is_nan() { 0.0 } else { fraction };

        pb::QueuePartition {
            partition: label.into(),
            absolute_capacity: nan_to_zero(effective.fractions.min),
            absolute_max_capacity: nan_to_zero(effective.fractions.max),
            effective_min: Some((&effective.min).into()),
            effective_max: Some((&effective.max).into()),
            used: None,
            configured_min: configured.map_or_default(|capacity| capacity.min.to_string()),
            configured_max: configured.map_or_default(|capacity| capacity.max.to_string()),
            user_ceiling: self
                .compute_max_user_limit(queue, label)
                .as_ref()
                .map(Into::into),
        }
    }

    /// Returns `None` unless `queue` is reservable.
    fn compute_reservation_limits(&self, queue: &Queue) -> Option<pb::ReservationLimits> {
        if queue.kind != QueueKind::Plan {
            return None;
        }

        let fraction = self.get_capacity(queue, "").percent_fractions.min;
        let max_applications = queue
            .attributes
            .max_applications
            .unwrap_or((RESERVATION_APPLICATIONS * fraction) as i64);
        Some(pb::ReservationLimits {
            max_applications,
            max_applications_per_user: compute_applications_per_user(queue, max_applications),
            minimum_user_limit_percent: queue.attributes.user_limit_percent,
            user_limit_factor: queue.attributes.user_limit_factor,
        })
    }

    fn compute_raw_limits(
        &self,
        queue: &Queue,
        unreported: UnreportedPartition,
    ) -> Option<ApplicationLimits> {
        self.table.compute_application_limits(queue, unreported)
    }

    fn build_limit_calculator<'a>(
        &'a self,
        leaf: &'a Queue,
        partition: &str,
    ) -> UserLimitCalculator<'a> {
        UserLimitCalculator {
            global: &self.config.hierarchy().global,
            leaf,
            capacity: self.get_capacity(leaf, partition),
            partition_total: self.table.get_total(partition),
        }
    }
}
