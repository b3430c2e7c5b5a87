//! Builds one queue from its own and its inherited properties. Entry point: [`QueueSpec::build`].

use std::{collections::BTreeSet, sync::Arc};

use super::{
    acl::{ADMINISTER_ACL, Acl, SUBMIT_ACL},
    capacity::Capacity,
    diagnostics::Diagnostics,
    global_config::{
        GlobalConfig, HADOOP_MAXIMUM_MEMORY_MB, HADOOP_MAXIMUM_VCORES, MaximumAllocation,
        lint_default_maximum,
    },
    label_capacity::{CapacityParser, LabelCapacity, select_label_properties},
    limits::MAX_PATH_BYTES,
    priority_acl::{PRIORITY_ACL, PriorityAcl},
    properties::{PropertyView, parse_float_property, split_list},
    property::Property,
    queue::{Queue, QueueAttributes, QueueKind, is_label_accessible},
    user_weights::UserWeights,
};
use crate::error::truncate_for_message;
use crate::resources::parse_hadoop_resources;

const FULL_CAPACITY: Capacity = Capacity::Percent(100.0);

/// The position of a queue in the tree, and the configuration to build it from.
pub struct QueueSpec<'a> {
    pub path: Arc<str>,
    pub parent: Option<&'a Queue>,
    pub kind: QueueKind,
    pub is_auto_created: bool,
    pub global: &'a GlobalConfig,
    pub properties: &'a PropertyView<'a>,
    /// The labels for which the queue has a capacity.
    pub labels: BTreeSet<&'a str>,
}

struct LabelAccess {
    accessible_labels: Arc<BTreeSet<String>>,
    default_label: String,
}

#[derive(Default)]
struct UserLimitConfig {
    percent: f32,
    factor: f32,
}

impl QueueSpec<'_> {
    /// The result's `id` is 0 until the caller assigns it.
    pub fn build(&self, diagnostics: &mut Diagnostics) -> Queue {
        let label_access = self.parse_label_access(diagnostics);
        let user_limit = self.parse_user_limit(diagnostics);
        let user_weights = self.parse_user_weights(user_limit.percent, diagnostics);
        let max_applications = self.parse_max_applications(diagnostics);
        let parse_acl = |name| {
            self.properties
                .get(name)
                .map(|property| Acl::parse(&property.value))
        };

        let attributes = QueueAttributes {
            capacities: self.parse_capacities(diagnostics),
            accessible_labels: label_access.accessible_labels,
            maximum_allocation: self.parse_maximum_allocation(diagnostics),
            user_weights,
            submit_acl: parse_acl(SUBMIT_ACL),
            administer_acl: parse_acl(ADMINISTER_ACL),
            priority_acl: self.parse_priority_acl(),
            max_applications,
            user_limit_percent: user_limit.percent,
            user_limit_factor: user_limit.factor,
        };
        let inherited = self.parent.map_or_default(|parent| parent.gateway);
        Queue {
            id: 0,
            path: self.path.clone(),
            parent_id: self.parent.map(|parent| parent.id),
            is_leaf: self.kind.is_leaf(),
            is_auto_created: self.is_auto_created,
            is_stopped: self.is_stopped(diagnostics),
            has_fair_ordering: self.has_fair_ordering(diagnostics),
            max_parallel_apps: self
                .properties
                .get_int("max-parallel-apps", diagnostics)
                .or(self.global.max_parallel_apps),
            default_partition: label_access.default_label,
            gateway: self.global.gateway.resolve_settings(&self.path, inherited),
            kind: self.kind,
            level: self.parent.map_or(1, |parent| parent.level + 1),
            attributes: Arc::new(attributes),
        }
    }

    fn is_leaf_or_plan(&self) -> bool {
        self.kind.is_leaf() || self.kind == QueueKind::Plan
    }

    /// `validate_priority_acls` reports an invalid value.
    fn parse_priority_acl(&self) -> PriorityAcl {
        self.properties
            .get(PRIORITY_ACL)
            .filter(|_| self.global.acls_enabled)
            .and_then(|property| PriorityAcl::parse(&property.value).ok())
            .unwrap_or_default()
    }

    fn parse_max_applications(&self, diagnostics: &mut Diagnostics) -> Option<i64> {
        if !self.is_leaf_or_plan() {
            return None;
        }
        self.properties
            .get_int("maximum-applications", diagnostics)
            .filter(|limit| *limit >= 0)
    }

    fn parse_user_weights(
        &self,
        user_limit_percent: f32,
        diagnostics: &mut Diagnostics,
    ) -> UserWeights {
        let inherited = self
            .parent
            .map_or_default(|parent| parent.attributes.user_weights.clone());
        let weights = inherited.with_overrides(self.properties, diagnostics);

        if self.kind == QueueKind::PlanDefault {
            // Hadoop validates a plan's leaf before the leaf inherits the plan's percentage.
            weights.validate_range(&self.path, self.global.user_limit_percent, diagnostics);
        } else if self.kind.is_leaf() {
            weights.validate_range(&self.path, user_limit_percent, diagnostics);
        }
        weights
    }

    fn parse_capacities(&self, diagnostics: &mut Diagnostics) -> Vec<LabelCapacity> {
        if self.kind == QueueKind::PlanDefault {
            return vec![LabelCapacity {
                label: "".into(),
                min: FULL_CAPACITY,
                max: FULL_CAPACITY,
            }];
        }

        let parser = CapacityParser {
            global: self.global,
            properties: self.properties,
            is_root: self.parent.is_none(),
        };
        let mut capacities = Vec::with_capacity(self.labels.len());
        for label in &self.labels {
            let capacity = parser.parse_label(label, diagnostics);
            capacities.push(self.apply_capacity_defaults(capacity, diagnostics));
        }

        if self.global.is_legacy_mode
            && self.parent.is_some()
            && let Some(mismatched) = capacities
                .iter()
                .find(|capacity| capacity.is_absolute() != capacities[0].is_absolute())
        {
            let property = select_label_properties(self.properties, &mismatched.label)
                .get("capacity")
                .or(self.properties.get("capacity"));
            let message = format!(
                "{} must use absolute resources for all of its labels, or for none",
                self.path
            );
            diagnostics.add_error(property, "MIXED_CAPACITY_KINDS", message);
        }
        capacities
    }

    fn apply_capacity_defaults(
        &self,
        mut capacity: LabelCapacity,
        diagnostics: &mut Diagnostics,
    ) -> LabelCapacity {
        if self.kind == QueueKind::ManagedLeaf {
            capacity.min = capacity.min.with_default(Capacity::Percent(0.0));
            capacity.max = capacity.max.with_default(FULL_CAPACITY);
        } else if self.is_auto_created && capacity.min == Capacity::Unset {
            capacity.min = Capacity::Weight(1.0);
            // Outside legacy mode, Hadoop's default weight also resets the maximum.
            if !self.global.is_legacy_mode {
                capacity.max = FULL_CAPACITY;
            }
        } else if self.kind == QueueKind::Plan && !self.global.is_legacy_mode {
            if capacity.min.as_fraction().is_none() {
                let property =
                    select_label_properties(self.properties, &capacity.label).get("capacity");
                let message = "outside legacy mode a reservable queue accepts only a percentage, so the capacity is 0";
                diagnostics.add_warning(property, "IGNORED_KEY", message);
            }
            capacity.min = Capacity::Percent(capacity.min.as_fraction().unwrap_or(0.0) * 100.0);
            capacity.max = Capacity::Percent(capacity.max.as_fraction().unwrap_or(1.0) * 100.0);
        }
        capacity
    }

    fn parse_label_access(&self, diagnostics: &mut Diagnostics) -> LabelAccess {
        let default_property = self.properties.get("default-node-label-expression");
        let configured_default = default_property.map(|property| property.value.trim().to_owned());
        let Some(parent) = self.parent else {
            return LabelAccess {
                accessible_labels: Arc::new(build_wildcard_labels()),
                default_label: configured_default.unwrap_or_default(),
            };
        };

        let parent_labels = &parent.attributes.accessible_labels;
        let labels_property = self.properties.get("accessible-node-labels");
        let accessible_labels = match labels_property {
            Some(property) => Arc::new(parse_accessible_labels(property, parent, diagnostics)),
            None => parent_labels.clone(),
        };

        let inherits_default =
            labels_property.is_none() || accessible_labels.is_superset(parent_labels);
        let mut default_label = match configured_default {
            Some(label) => label,
            None if inherits_default => parent.default_partition.clone(),
            None => String::new(),
        };

        if default_label.len() > MAX_PATH_BYTES {
            let message = format!(
                "the label has {} bytes; the limit is {MAX_PATH_BYTES}",
                default_label.len()
            );
            diagnostics.add_error(default_property, "TOO_LARGE", message);
            default_label = String::new();
        } else if self.kind.is_leaf() && !is_label_accessible(&accessible_labels, &default_label) {
            let message = format!(
                "{} cannot access its default label {default_label:?}",
                self.path
            );
            diagnostics.add_error(
                default_property.or(labels_property),
                "LABEL_NOT_ACCESSIBLE",
                message,
            );
        }
        LabelAccess {
            accessible_labels,
            default_label,
        }
    }

    /// Parses `minimum-user-limit-percent` and `user-limit-factor`, which only the child of a plan inherits.
    fn parse_user_limit(&self, diagnostics: &mut Diagnostics) -> UserLimitConfig {
        if self.kind == QueueKind::PlanDefault
            && let Some(plan) = self.parent
        {
            return UserLimitConfig {
                percent: plan.attributes.user_limit_percent,
                factor: plan.attributes.user_limit_factor,
            };
        }
        if !self.is_leaf_or_plan() {
            return UserLimitConfig::default();
        }

        let percent = self
            .properties
            .get_float("minimum-user-limit-percent", diagnostics)
            .unwrap_or(self.global.user_limit_percent);

        let mut factor_property = self.properties.get("user-limit-factor");
        let mut default_factor = self.global.user_limit_factor;
        if self.is_auto_created && self.kind == QueueKind::Leaf {
            // A leaf from flexible auto-creation reads its factor only from a template.
            factor_property = factor_property
                .filter(|property| property.key.ends_with("template.user-limit-factor"));
            default_factor = -1.0;
        }
        let factor = factor_property
            .and_then(|property| parse_float_property(property, diagnostics))
            .unwrap_or(default_factor);

        UserLimitConfig { percent, factor }
    }

    fn is_stopped(&self, diagnostics: &mut Diagnostics) -> bool {
        let stopped_parent = self.parent.filter(|parent| parent.is_stopped);

        if let Some(property) = self.properties.get("state") {
            match property.value.trim().to_ascii_uppercase().as_str() {
                "STOPPED" => return true,
                "RUNNING" => {
                    if let Some(parent) = stopped_parent {
                        let message = format!(
                            "the state cannot be RUNNING while the parent {} is STOPPED",
                            parent.path
                        );
                        diagnostics.add_error(property, "BAD_STATE", message);
                    }
                }
                _ => diagnostics.add_error(
                    property,
                    "BAD_STATE",
                    "the state must be RUNNING or STOPPED",
                ),
            }
        }
        stopped_parent.is_some()
    }

    fn has_fair_ordering(&self, diagnostics: &mut Diagnostics) -> bool {
        let Some(property) = self.properties.get("ordering-policy") else {
            return false;
        };
        let policy = property.value.trim();
        let is_leaf = self.kind.is_leaf();

        match policy {
            "fair" | "fifo" | "fifo-with-partitions" | "fifo-for-pending-apps" if is_leaf => {}
            "utilization" | "priority-utilization" if !is_leaf => {}
            "fair" | "fifo" => {
                let message = "the policy applies only to leaf queues: schedgate ignores it, and Hadoop 3 rejects it";
                diagnostics.add_warning(property, "HADOOP_REFUSES", message);
            }
            // A Java class name, which only the cluster can resolve.
            _ if policy.contains('.') => {}
            _ if is_leaf => diagnostics.add_error(
                property,
                "BAD_VALUE",
                "the ordering policy of a leaf must be fifo or fair",
            ),
            _ => {
                let message =
                    "the ordering policy of a parent must be utilization or priority-utilization";
                diagnostics.add_error(property, "BAD_VALUE", message);
            }
        }
        is_leaf && (policy == "fair" || policy.ends_with(".FairOrderingPolicy"))
    }

    fn parse_maximum_allocation(&self, diagnostics: &mut Diagnostics) -> Arc<MaximumAllocation> {
        let global_maximum = &self.global.maximum_allocation;
        let mut maximum = match self.parent {
            Some(parent) => parent.attributes.maximum_allocation.clone(),
            None => Arc::new(global_maximum.clone()),
        };

        if let Some(property) = self.properties.get("maximum-allocation") {
            return self
                .parse_allocation_list(property, diagnostics)
                .map_or(maximum, Arc::new);
        }
        if let Some(memory_mb) = self.parse_allocation_amount(
            "maximum-allocation-mb",
            AllocationBound::for_memory(global_maximum),
            diagnostics,
        ) {
            Arc::make_mut(&mut maximum).memory_mb = Some(memory_mb);
        }
        if let Some(vcores) = self.parse_allocation_amount(
            "maximum-allocation-vcores",
            AllocationBound::for_vcores(global_maximum),
            diagnostics,
        ) {
            Arc::make_mut(&mut maximum).vcores = Some(vcores);
        }
        maximum
    }

    fn parse_allocation_list(
        &self,
        property: &Property,
        diagnostics: &mut Diagnostics,
    ) -> Option<MaximumAllocation> {
        let resources =
            match parse_hadoop_resources(&property.value, Some(&self.global.resource_types)) {
                Ok(resources) => resources,
                Err(error) => {
                    diagnostics.add_error(property, "BAD_ALLOCATION", error.to_string());
                    return None;
                }
            };
        if resources.memory_mb == 0 || resources.millicores == 0 {
            let message =
                "an omitted resource is 0, so no container fits: set both memory-mb and vcores";
            diagnostics.add_warning(property, "NO_CONTAINER_FITS", message);
        }

        let global_maximum = &self.global.maximum_allocation;
        validate_allocation(
            property,
            resources.memory_mb,
            AllocationBound::for_memory(global_maximum),
            diagnostics,
        );
        validate_allocation(
            property,
            resources.ceil_vcores(),
            AllocationBound::for_vcores(global_maximum),
            diagnostics,
        );
        for (name, limit) in &global_maximum.custom {
            validate_allocation(
                property,
                resources.get_amount(name),
                AllocationBound::Configured(*limit),
                diagnostics,
            );
        }

        let custom_names = self.global.get_custom_resource_names();
        Some(MaximumAllocation {
            memory_mb: Some(resources.memory_mb),
            vcores: Some(resources.ceil_vcores()),
            custom: custom_names
                .iter()
                .map(|name| (name.clone(), resources.get_amount(name)))
                .collect(),
        })
    }

    /// Hadoop treats the value -1 as unset.
    fn parse_allocation_amount(
        &self,
        name: &str,
        bound: AllocationBound,
        diagnostics: &mut Diagnostics,
    ) -> Option<i64> {
        let amount = self
            .properties
            .get_int(name, diagnostics)
            .filter(|amount| *amount != -1)?;
        validate_allocation(self.properties.get(name)?, amount, bound, diagnostics);
        Some(amount)
    }
}

/// The scheduler's maximum allocation of one resource, which a queue's must not exceed.
#[derive(Clone, Copy)]
enum AllocationBound {
    Configured(i64),
    HadoopDefault(i64),
}

impl AllocationBound {
    fn for_memory(maximum: &MaximumAllocation) -> Self {
        maximum.memory_mb.map_or(
            Self::HadoopDefault(HADOOP_MAXIMUM_MEMORY_MB),
            Self::Configured,
        )
    }

    fn for_vcores(maximum: &MaximumAllocation) -> Self {
        maximum
            .vcores
            .map_or(Self::HadoopDefault(HADOOP_MAXIMUM_VCORES), Self::Configured)
    }
}

fn validate_allocation(
    property: &Property,
    amount: i64,
    bound: AllocationBound,
    diagnostics: &mut Diagnostics,
) {
    match bound {
        AllocationBound::Configured(limit) if amount > limit => {
            let message = format!("{amount} exceeds the scheduler's maximum allocation, {limit}");
            diagnostics.add_error(property, "BAD_ALLOCATION", message);
        }
        AllocationBound::Configured(_) => {}
        AllocationBound::HadoopDefault(limit) => {
            lint_default_maximum(Some(property), amount, limit, diagnostics);
        }
    }
}

fn build_wildcard_labels() -> BTreeSet<String> {
    BTreeSet::from(["*".to_owned()])
}

fn parse_accessible_labels(
    property: &Property,
    parent: &Queue,
    diagnostics: &mut Diagnostics,
) -> BTreeSet<String> {
    let mut labels: BTreeSet<_> = split_list(&property.value).map(String::from).collect();
    if labels.contains("*") {
        labels = build_wildcard_labels();
    }

    if let Some(label) = labels
        .iter()
        .find(|label| !parent.can_access_partition(label))
    {
        let message = format!(
            "the parent {} cannot access the label {:?}",
            parent.path,
            truncate_for_message(label)
        );
        diagnostics.add_error(property, "LABEL_NOT_ACCESSIBLE", message);
    }
    labels
}
