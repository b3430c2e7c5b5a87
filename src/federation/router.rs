//! Selects a cluster for a job, in three steps.
//!
//! 1. [`Router::filter_candidates`] applies the policy to the clusters that are eligible for the job.
//! 2. [`Router::compute_shares`] assigns probabilities to those that also have available capacity.
//! 3. [`sample_weighted`] selects one of them.

use std::cmp::Ordering;

use foldhash::HashMap;

use super::{policy_type::PolicyType, weights::Weights};
use crate::error::truncate_for_message;

const REJECT_ALL_REASON: &str = "the policy rejects every job";
const ZERO_WEIGHT_REASON: &str = "the policy assigns it no weight";
const HASH_MISMATCH_REASON: &str = "the hash of the queue name selects another cluster";
const NOT_PREFERRED_REASON: &str = "the job prefers another cluster";

/// A cluster to which a job can be routed.
#[derive(Clone, Copy, Debug)]
pub struct Candidate<'a> {
    pub id: &'a str,
    /// The free memory in the cluster's last report, minus that of the jobs assigned since.
    pub available_mb: i64,
}

/// The routing function of a routable policy.
#[derive(Debug)]
pub struct Router {
    policy_type: PolicyType,
    /// The positive weights by cluster id. `None` if the policy type is unweighted.
    weights: Option<HashMap<Box<str>, f32>>,
}

/// A policy's restriction of a job to a single cluster.
struct Restriction<'a> {
    cluster_id: &'a str,
    /// The reason that is reported for every other cluster.
    exclusion_reason: &'static str,
}

impl Router {
    /// The router of a queue that has no policy.
    pub const UNIFORM: &'static Self = &Self::new_unweighted(PolicyType::Uniform);

    pub(super) const fn new_unweighted(policy_type: PolicyType) -> Self {
        Self {
            policy_type,
            weights: None,
        }
    }

    /// Fails with a message if `weights` are not valid for `policy_type`.
    pub(super) fn new_weighted(policy_type: PolicyType, weights: &Weights) -> Result<Self, String> {
        if weights.is_empty() {
            return Err("there are no router weights".into());
        }

        let mut positive_weights = HashMap::default();
        for (cluster_id, &weight) in weights {
            if policy_type == PolicyType::LoadBased && weight != 0.0 && weight != 1.0 {
                return Err(format!(
                    "the weights of a load-based policy must be 0 or 1, but {:?} has {weight}",
                    truncate_for_message(cluster_id)
                ));
            }
            if weight > 0.0 {
                // Infinity is clamped, because it would make a share NaN.
                positive_weights.insert(cluster_id.as_str().into(), weight.min(f32::MAX));
            }
        }

        Ok(Self {
            policy_type,
            weights: Some(positive_weights),
        })
    }

    pub fn rejects_all(&self) -> bool {
        self.policy_type == PolicyType::RejectAll
    }

    /// Whether the result of [`Router::filter_candidates`] depends on `submitted_queue`.
    pub fn depends_on_queue_name(&self) -> bool {
        self.policy_type == PolicyType::Hash
    }

    /// Whether the result of [`Router::filter_candidates`] for one cluster depends on which other
    /// clusters are eligible.
    pub fn depends_on_other_clusters(&self, preferred_cluster: &str) -> bool {
        match self.policy_type {
            PolicyType::Hash => true,
            PolicyType::WeightedLocality => !preferred_cluster.is_empty(),
            _ => false,
        }
    }

    /// Returns, for each of `eligible_ids`, `Ok` if the policy can select that cluster, or the reason
    /// for its exclusion. Available capacity is not considered.
    ///
    /// `submitted_queue` and `preferred_cluster` are the job's values as submitted, and may be empty.
    pub fn filter_candidates(
        &self,
        eligible_ids: &[&str],
        submitted_queue: &str,
        preferred_cluster: &str,
    ) -> Vec<Result<(), &'static str>> {
        if self.rejects_all() {
            return vec![Err(REJECT_ALL_REASON); eligible_ids.len()];
        }

        let restriction = self.find_restriction(eligible_ids, submitted_queue, preferred_cluster);
        let check_cluster = |&cluster_id: &&str| match &restriction {
            Some(restriction) if cluster_id != restriction.cluster_id => {
                Err(restriction.exclusion_reason)
            }
            _ if self.get_weight(cluster_id) > 0.0 => Ok(()),
            _ => Err(ZERO_WEIGHT_REASON),
        };
        eligible_ids.iter().map(check_cluster).collect()
    }

    /// Returns the probability of each of `candidates`. The values sum to 1, or are all 0.
    ///
    /// `candidates` are the clusters that passed the filter and have available capacity.
    pub fn compute_shares(&self, candidates: &[Candidate]) -> Vec<f64> {
        let mut shares: Vec<f64> = candidates
            .iter()
            .map(|candidate| self.get_weight(candidate.id))
            .collect();

        if matches!(
            self.policy_type,
            PolicyType::Priority | PolicyType::LoadBased
        ) {
            let best_index = self.find_best_index(candidates, &shares);
            shares.fill(0.0);
            if let Some(index) = best_index {
                shares[index] = 1.0;
            }
        } else {
            let total_weight: f64 = shares.iter().sum();
            for share in &mut shares {
                if *share > 0.0 {
                    *share /= total_weight;
                }
            }
        }
        shares
    }

    /// Returns the reason why [`Router::compute_shares`] assigned a candidate a share of 0.
    pub fn get_zero_share_reason(&self) -> &'static str {
        match self.policy_type {
            PolicyType::LoadBased => "another cluster ranks first by free memory",
            _ => "another cluster ranks first by priority",
        }
    }

    fn find_restriction<'a>(
        &self,
        eligible_ids: &[&'a str],
        submitted_queue: &str,
        preferred_cluster: &'a str,
    ) -> Option<Restriction<'a>> {
        match self.policy_type {
            PolicyType::Hash => Some(Restriction {
                cluster_id: select_by_hash(eligible_ids, submitted_queue)?,
                exclusion_reason: HASH_MISMATCH_REASON,
            }),
            PolicyType::WeightedLocality
                if self.get_weight(preferred_cluster) > 0.0
                    && eligible_ids.contains(&preferred_cluster) =>
            {
                Some(Restriction {
                    cluster_id: preferred_cluster,
                    exclusion_reason: NOT_PREFERRED_REASON,
                })
            }
            _ => None,
        }
    }

    /// Returns the index of the top-ranked candidate with a positive weight. The smallest cluster id
    /// breaks a tie.
    fn find_best_index(&self, candidates: &[Candidate], weights: &[f64]) -> Option<usize> {
        let compare_candidates = |&left: &usize, &right: &usize| -> Ordering {
            let ordering = match self.policy_type {
                // Every positive weight of a load-based policy is 1.
                PolicyType::LoadBased => candidates[left]
                    .available_mb
                    .cmp(&candidates[right].available_mb),
                _ => weights[left].total_cmp(&weights[right]),
            };
            ordering.then_with(|| candidates[right].id.cmp(candidates[left].id))
        };

        (0..candidates.len())
            .filter(|&index| weights[index] > 0.0)
            .max_by(compare_candidates)
    }

    fn get_weight(&self, cluster_id: &str) -> f64 {
        match &self.weights {
            Some(weights) => weights.get(cluster_id).copied().map_or(0.0, f64::from),
            None if self.rejects_all() => 0.0,
            None => 1.0,
        }
    }
}

/// Selects the same cluster as Hadoop's `HashBasedRouterPolicy`: Java's `hashCode` of `queue` is an
/// index into the ids, sorted in Java's string order (by UTF-16 code unit).
fn select_by_hash<'a>(cluster_ids: &[&'a str], queue: &str) -> Option<&'a str> {
    let queue = if queue.is_empty() { "default" } else { queue };
    let mut hash_code = 0_i32;
    for code_unit in queue.encode_utf16() {
        hash_code = hash_code.wrapping_mul(31).wrapping_add(code_unit.into());
    }
    let index = (hash_code.unsigned_abs() as usize).checked_rem(cluster_ids.len())?;

    let mut cluster_ids = cluster_ids.to_vec();
    cluster_ids.select_nth_unstable_by(index, |left, right| {
        left.encode_utf16().cmp(right.encode_utf16())
    });
    Some(cluster_ids[index])
}

/// Returns the index in `shares` that `random_value`, uniformly distributed in [0, 1), selects.
///
/// Never returns the index of a zero share. Returns `None` if all shares are zero.
pub fn sample_weighted(shares: &[f64], random_value: f64) -> Option<usize> {
    let mut cumulative_share = 0.0;
    for (index, &share) in shares.iter().enumerate() {
        cumulative_share += share;
        if share > 0.0 && random_value < cumulative_share {
            return Some(index);
        }
    }

    // Rounding can leave the total slightly below 1.
    shares.iter().rposition(|&share| share > 0.0)
}
