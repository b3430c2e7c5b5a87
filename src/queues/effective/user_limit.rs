//! Hadoop's user limit: the resources that one user may use in a leaf, given the usage of all users.
//! Entry point: [`UserLimitCalculator::compute_limit`].

use super::{
    arithmetic::{ResourceComparator, map_amounts, multiply_and_truncate, round_down, round_up},
    queue_capacity::QueueCapacity,
};
use crate::{
    pb,
    queues::{capacity::get_unit_scale, global_config::GlobalConfig, queue::Queue},
    resources::{Calculator, Resources},
};

/// One user's usage of a leaf in one partition.
pub struct UserUsageEntry<'a> {
    pub user: &'a str,
    pub used: Resources,
    /// The user has a pending job.
    pub is_active: bool,
}

/// The usage of a leaf's users in one partition.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserLimitInputs {
    /// The sum, over all users, of each user's dominant share of the partition.
    pub consumed_ratio: f32,
    /// The usage of the active users, which are those with a pending job.
    pub active_used: Resources,
    /// The sum of the active users' weights.
    pub active_weight: f32,
}

/// A user's limit and the terms that it was computed from, named as in `pb::UserLimitTerms`. Only the resources that
/// the calculator counts are set.
#[derive(Clone, Debug, PartialEq)]
pub struct UserLimit {
    pub limit: Resources,
    /// The maximum of `limit` under any usage.
    pub ceiling: Resources,
    /// The guaranteed resources, and at least the minimum allocation.
    pub queue_capacity: Resources,
    pub consumed: Resources,
    pub current_capacity: Resources,
    /// An equal share among the active users.
    pub share: Resources,
    /// The lower bound from `minimum-user-limit-percent`.
    pub floor: Resources,
    /// The upper bound from `user-limit-factor`.
    pub cap: Resources,
    /// The term that determined `limit`: `share`, `floor` or `cap`.
    pub limiting_term: &'static str,
    pub user_limit_percent: f32,
    pub user_limit_factor: f32,
    pub weight: f32,
    pub minimum_allocation: Resources,
    pub inputs: UserLimitInputs,
}

impl UserLimit {
    /// Builds the response for a user whose usage is `used`. The caller sets the queue path and application counts.
    pub fn to_proto(&self, used: &Resources) -> pb::GetUserLimitResponse {
        let to_proto = |resources: &Resources| Some(resources.into());
        let terms = pb::UserLimitTerms {
            queue_capacity: to_proto(&self.queue_capacity),
            consumed: to_proto(&self.consumed),
            current_capacity: to_proto(&self.current_capacity),
            active_used: to_proto(&self.inputs.active_used),
            active_weight: self.inputs.active_weight,
            share: to_proto(&self.share),
            minimum_user_limit_percent: self.user_limit_percent,
            floor: to_proto(&self.floor),
            user_limit_factor: self.user_limit_factor,
            cap: to_proto(&self.cap),
            weight: self.weight,
            minimum_allocation: to_proto(&self.minimum_allocation),
            decided_by: self.limiting_term.into(),
        };

        pb::GetUserLimitResponse {
            limit: to_proto(&self.limit),
            ceiling: to_proto(&self.ceiling),
            used: to_proto(used),
            headroom: to_proto(&self.limit.excess_over(used)),
            terms: Some(terms),
            ..Default::default()
        }
    }
}

/// Computes user limits for one leaf in one partition.
pub struct UserLimitCalculator<'a> {
    pub global: &'a GlobalConfig,
    pub leaf: &'a Queue,
    pub capacity: &'a QueueCapacity,
    pub partition_total: &'a Resources,
}

impl UserLimitCalculator<'_> {
    pub fn compute_limit(&self, weight: f32, inputs: &UserLimitInputs) -> UserLimit {
        let calculator = &self.global.calculator;
        let comparator = self.get_comparator();
        let step = calculator.filter_counted(&self.global.minimum_allocation);
        let user_limit_percent = self.leaf.attributes.user_limit_percent;
        let user_limit_factor = self.leaf.attributes.user_limit_factor;

        let queue_capacity = self.compute_queue_capacity(&step);
        let consumed = round_up(&self.compute_consumed(inputs.consumed_ratio), &step);
        let current_capacity = if comparator.is_less(&consumed, &queue_capacity) {
            queue_capacity.clone()
        } else {
            &consumed + &step
        };

        let active_used = calculator.filter_counted(&inputs.active_used);
        let share = divide_by_weight(&(&active_used + &step), inputs.active_weight);
        let floor = compute_percentage(&current_capacity, user_limit_percent);
        let cap = self.compute_cap(&queue_capacity, &step);

        let (mut unweighted_limit, mut limiting_term) = (&share, "share");
        if comparator.is_less(unweighted_limit, &floor) {
            (unweighted_limit, limiting_term) = (&floor, "floor");
        }
        if comparator.is_less(&cap, unweighted_limit) {
            (unweighted_limit, limiting_term) = (&cap, "cap");
        }

        let limit = self.apply_weight(unweighted_limit, weight, &step);
        // Rounding each resource up can raise a term that is just below the cap above the cap.
        let ceiling = comparator
            .select_max(&self.apply_weight(&cap, weight, &step), &limit)
            .clone();

        UserLimit {
            limit,
            ceiling,
            queue_capacity,
            consumed,
            current_capacity,
            share,
            floor,
            cap,
            limiting_term,
            user_limit_percent,
            user_limit_factor,
            weight,
            minimum_allocation: step,
            inputs: UserLimitInputs {
                active_used,
                ..*inputs
            },
        }
    }

    /// Returns [`UserLimit::ceiling`] for a leaf without usage.
    pub fn compute_ceiling(&self, weight: f32) -> Resources {
        let calculator = &self.global.calculator;
        if *calculator != Calculator::Memory {
            return self
                .compute_limit(weight, &UserLimitInputs::default())
                .ceiling;
        }

        // Rounding a single resource preserves the order, so no term exceeds the cap.
        let step = calculator.filter_counted(&self.global.minimum_allocation);
        let cap = self.compute_cap(&self.compute_queue_capacity(&step), &step);
        self.apply_weight(&cap, weight, &step)
    }

    /// Returns the maximum limit of a user of weight 1, or the leaf's maximum capacity if that is less.
    pub fn compute_max_limit(&self) -> Resources {
        let max_limit = self.compute_ceiling(1.0);
        let max_capacity = self.global.calculator.filter_counted(&self.capacity.max);
        self.get_comparator()
            .select_min(&max_limit, &max_capacity)
            .clone()
    }

    /// Returns the largest fraction of the partition that `used` has of any counted resource, in Hadoop's 32 bits.
    pub fn compute_dominant_share(&self, used: &Resources) -> f32 {
        let total = self.partition_total;
        let mut dominant_share = 0.0_f32;
        for name in self
            .global
            .calculator
            .iter_counted_names(total)
            .filter(|name| total.get_amount(name) > 0)
        {
            let get_amount = |resources: &Resources| {
                (resources.get_amount(name) as f64 / get_unit_scale(name) as f64) as f32
            };
            dominant_share = dominant_share.max(get_amount(used) / get_amount(total));
        }
        dominant_share
    }

    fn get_comparator(&self) -> ResourceComparator<'_> {
        ResourceComparator {
            calculator: &self.global.calculator,
            total: self.partition_total,
        }
    }

    fn compute_queue_capacity(&self, step: &Resources) -> Resources {
        let capacity = self.get_comparator().select_max(&self.capacity.min, step);
        self.global.calculator.filter_counted(capacity)
    }

    fn compute_cap(&self, queue_capacity: &Resources, step: &Resources) -> Resources {
        let user_limit_factor = self.leaf.attributes.user_limit_factor;
        if user_limit_factor == -1.0 || self.capacity.min.is_zero() {
            let calculator = &self.global.calculator;
            round_down(&calculator.filter_counted(&self.capacity.max), step)
        } else {
            multiply_and_truncate(queue_capacity, user_limit_factor)
        }
    }

    fn compute_consumed(&self, consumed_ratio: f32) -> Resources {
        let calculator = &self.global.calculator;
        let ratio = f64::from(consumed_ratio);
        map_amounts(
            &calculator.filter_counted(self.partition_total),
            |amount| match calculator {
                Calculator::Memory => (amount as f64 * ratio + 0.5) as i64,
                _ => ((amount as f64 * ratio) as f32).ceil() as i64,
            },
        )
    }

    fn apply_weight(&self, limit: &Resources, weight: f32, step: &Resources) -> Resources {
        // The built-in configuration need not match Hadoop, and rounding would only make resources unusable.
        if self.global.is_builtin() {
            return self.partition_total.clone();
        }

        let weighted = multiply_and_truncate(&round_up(limit, step), weight);
        round_down(&weighted, step)
    }
}

/// Rounds up. The result is 0 unless `weight` is positive.
fn divide_by_weight(resources: &Resources, weight: f32) -> Resources {
    map_amounts(resources, |amount| {
        if weight > 0.0 {
            (amount as f32 / weight).ceil() as i64
        } else {
            0
        }
    })
}

/// Multiplies by `percent` and truncates, then divides by 100 and rounds up.
fn compute_percentage(resources: &Resources, percent: f32) -> Resources {
    map_amounts(&multiply_and_truncate(resources, percent), |amount| {
        amount.saturating_add(99) / 100
    })
}
