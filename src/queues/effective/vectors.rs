//! Effective capacities outside legacy mode, where each resource of each queue is absolute, a percentage or a weight.
//!
//! The formulas could be simplified algebraically, but each step rounds, and the result must equal Hadoop's exactly.

use super::{
    grants::{ClassGrant, ClassRequest, Shortage, grant_requests},
    queue_capacity::{QueueCapacity, SiblingGroup},
};
use crate::queues::{
    capacity::{CapacityMode, ResourceCapacity, get_hadoop_amount, set_hadoop_amount},
    children::MemberPosition,
    label_capacity::LabelCapacity,
    queue::QueueKind,
};

/// How each resource of a parent is divided among its children.
#[derive(Debug)]
pub struct VectorDistribution {
    /// In the order of `GlobalConfig::iter_resource_names`, so memory is first.
    resources: Vec<ResourceDistribution>,
}

#[derive(Debug)]
struct ResourceDistribution {
    pool: ResourcePool,
    /// One for each class of siblings.
    grants: Vec<ClassGrant>,
}

impl VectorDistribution {
    pub fn new(group: &SiblingGroup) -> Self {
        let mut resources = Vec::new();
        for (index, name) in group.hierarchy.global.iter_resource_names().enumerate() {
            resources.push(distribute_resource(group, index, name, resources.first()));
        }
        Self { resources }
    }

    pub fn compute_capacity(
        &self,
        group: &SiblingGroup,
        configured: &LabelCapacity,
        position: MemberPosition,
    ) -> QueueCapacity {
        let mut capacity =
            QueueCapacity::from_percent_fractions(group.compute_percent_fractions(configured));
        for (index, name) in group.hierarchy.global.iter_resource_names().enumerate() {
            if configured.min.get_for_resource(index, name).is_none() {
                continue;
            }
            let ResourceDistribution { pool, grants } = &self.resources[index];
            let min = grants[position.class_index].get_amount(position.member_index);
            let max = pool.compute_max(configured.max.get_for_resource(index, name));
            set_hadoop_amount(&mut capacity.min, name, min as i64);
            set_hadoop_amount(&mut capacity.max, name, max as i64);
        }

        let comparator = group.get_partition_comparator();
        let parent = group.parent_capacity;
        capacity.fractions.min =
            comparator.compute_fraction(&capacity.min, &parent.min) * parent.fractions.min;

        let max_share = comparator.compute_fraction(&capacity.max, &parent.max);
        if max_share > 0.0 {
            capacity.fractions.max = max_share * parent.fractions.max;
        }
        capacity
    }
}

/// Divides one resource among the children: first absolute amounts, then percentages, then weights. `memory` is
/// `None` for memory itself.
fn distribute_resource(
    group: &SiblingGroup,
    resource_index: usize,
    resource_name: &str,
    memory: Option<&ResourceDistribution>,
) -> ResourceDistribution {
    let pool = ResourcePool::new(group, resource_index, resource_name);
    let shortage = if group.parent.kind == QueueKind::ManagedParent {
        Shortage::GrantZero
    } else {
        Shortage::GrantRemainder
    };

    let mut grants = vec![ClassGrant::default(); group.siblings.iter_classes().count()];
    let mut remaining = pool.parent_min;
    for mode in [
        CapacityMode::Absolute,
        CapacityMode::Percent,
        CapacityMode::Weight,
    ] {
        let mut requests = Vec::new();
        for (class_index, class) in group.siblings.iter_classes().enumerate() {
            let [min, max] = [&class.capacity.min, &class.capacity.max]
                .map(|capacity| capacity.get_for_resource(resource_index, resource_name));
            let Some(min) = min.filter(|min| min.get_mode() == mode) else {
                continue;
            };

            requests.push(ClassRequest {
                class_index,
                class,
                // A queue without memory receives no other resource.
                member_count: memory.map_or(class.member_ids.len(), |memory| {
                    memory.grants[class_index].count_recipients()
                }),
                // A share of an empty pool is NaN, which `f64::max` converts to 0.
                amount: pool
                    .compute_min(min, remaining)
                    .max(0.0)
                    .min(pool.compute_max(max)),
            });
        }
        remaining = grant_requests(&requests, remaining, shortage, &mut grants);
    }
    ResourceDistribution { pool, grants }
}

/// The amounts of one resource that the capacities of siblings are computed from, in Hadoop's unit.
#[derive(Debug)]
struct ResourcePool {
    partition_total: f64,
    parent_min: f64,
    parent_max: f64,
    weight_sum: f64,
    /// Scales the absolute amounts down if their sum exceeds `parent_min`.
    absolute_scale: f64,
}

impl ResourcePool {
    fn new(group: &SiblingGroup, resource_index: usize, resource_name: &str) -> Self {
        let mut absolute_sum = 0.0;
        let mut weight_sum = 0.0;
        for class in group.siblings.iter_classes() {
            let member_count = class.member_ids.len() as f64;
            match class
                .capacity
                .min
                .get_for_resource(resource_index, resource_name)
            {
                Some(ResourceCapacity::Absolute(amount)) => {
                    absolute_sum += f64::from(amount as f32) * member_count;
                }
                Some(ResourceCapacity::Weight(weight)) => {
                    weight_sum += f64::from(weight) * member_count;
                }
                Some(ResourceCapacity::Percent(_)) | None => {}
            }
        }

        let parent_min = get_hadoop_amount(&group.parent_capacity.min, resource_name) as f64;
        let absolute_scale = if group.parent.kind == QueueKind::ManagedParent || absolute_sum == 0.0
        {
            1.0
        } else {
            f64::from(parent_min.min(absolute_sum) as f32 / absolute_sum as f32)
        };

        Self {
            partition_total: get_hadoop_amount(group.partition_total, resource_name) as f64,
            parent_min,
            parent_max: get_hadoop_amount(&group.parent_capacity.max, resource_name) as f64,
            weight_sum,
            absolute_scale,
        }
    }

    /// `available` is the part of `parent_min` that the preceding capacity modes did not allocate.
    fn compute_min(&self, configured: ResourceCapacity, available: f64) -> f64 {
        let available_ratio = available / self.parent_min;
        let partition_fraction = self.parent_min / self.partition_total * available_ratio;

        match configured {
            ResourceCapacity::Absolute(amount) => {
                (self.absolute_scale * available_ratio * f64::from(amount as f32)).floor()
            }
            ResourceCapacity::Percent(percent) => {
                (self.partition_total * (partition_fraction * f64::from(percent) / 100.0)).floor()
            }
            ResourceCapacity::Weight(weight) => {
                let normalized_weight = f64::from(weight) / self.weight_sum;
                if normalized_weight == 1.0 {
                    available
                } else {
                    (self.partition_total * (partition_fraction * normalized_weight)).round()
                }
            }
        }
    }

    fn compute_max(&self, configured: Option<ResourceCapacity>) -> f64 {
        let max = match configured {
            Some(ResourceCapacity::Absolute(amount)) => f64::from(amount as f32),
            Some(ResourceCapacity::Percent(percent)) => {
                let partition_fraction = self.parent_max / self.partition_total;
                (self.partition_total * (partition_fraction * f64::from(percent) / 100.0)).floor()
            }
            Some(ResourceCapacity::Weight(_)) | None => 0.0,
        };

        if max > 0.0 {
            max.min(self.parent_max)
        } else {
            self.parent_max
        }
    }
}
