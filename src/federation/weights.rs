//! A map of cluster weights, and operations on it.

use std::collections::BTreeMap;

use crate::pb::PolicyWeights;

/// The weight of each cluster, by cluster id.
pub type Weights = BTreeMap<String, f32>;

/// The maximum number of entries in one [`Weights`].
pub const MAX_WEIGHT_COUNT: usize = 10_000;

pub fn sum_weights(weights: &Weights) -> f64 {
    weights.values().copied().map(f64::from).sum()
}

/// Scales `weights` to sum to 1. Returns them unchanged if their sum is not positive.
pub fn normalize_weights(weights: &Weights) -> Weights {
    let total = sum_weights(weights);
    let divisor = if total > 0.0 { total } else { 1.0 };

    weights
        .iter()
        .map(|(cluster_id, weight)| (cluster_id.clone(), (f64::from(*weight) / divisor) as f32))
        .collect()
}

/// Equality under which NaN equals NaN, so that a policy with a NaN weight can be written back.
pub fn are_weights_equal(left: &PolicyWeights, right: &PolicyWeights) -> bool {
    are_maps_equal(&left.router, &right.router)
        && are_maps_equal(&left.amrm, &right.amrm)
        && are_floats_equal(left.headroom_alpha, right.headroom_alpha)
}

fn are_maps_equal(left: &Weights, right: &Weights) -> bool {
    let mut value_pairs = left.values().zip(right.values());
    left.keys().eq(right.keys()) && value_pairs.all(|(left, right)| are_floats_equal(*left, *right))
}

fn are_floats_equal(left: f32, right: f32) -> bool {
    left == right || (left.is_nan() && right.is_nan())
}
