//! The equivalent of Hadoop's Global Policy Generator. Entry point: [`generate_policies`].
//!
//! It assigns each leaf queue a weighted-locality policy over the active clusters.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, btree_map::Entry},
};

use super::{
    codec::ParamsEncoding,
    generator_settings::{GeneratorRule, GeneratorSettings},
    lookup::DEFAULT_POLICY_KEY,
    policy::Policy,
    policy_set::{ChangeMetadata, PolicySet},
    policy_type::PolicyType,
    record::PolicyRecord,
    update::{PolicyUpdate, Unroutable},
    validation::{is_valid_headroom_alpha, validate_cluster_id, validate_queue_name},
    weights::Weights,
};
use crate::{
    error::{Error, Result, truncate_for_message},
    pb::{self, GeneratorOutcome},
};

/// An active cluster and the number of applications that are pending on it.
#[derive(Clone, Copy, Debug)]
pub struct ClusterLoad<'a> {
    pub id: &'a str,
    pub pending_apps: i64,
}

/// Runs the generator once for the leaf queues `leaf_paths` and the active `clusters`.
///
/// Returns the records to store (none if `request.validate_only` is set) and the response.
pub fn generate_policies(
    settings: &GeneratorSettings,
    request: &pb::GeneratePoliciesRequest,
    policies: &PolicySet,
    leaf_paths: &[&str],
    clusters: &[ClusterLoad],
    encoding: ParamsEncoding,
    metadata: &ChangeMetadata,
) -> Result<(Vec<PolicyRecord>, pb::GeneratePoliciesResponse)> {
    let rule = resolve_rule(request, settings)?;
    let mut usable_clusters = Vec::new();
    let mut skipped_clusters = Vec::new();
    for &cluster in clusters {
        match get_cluster_skip_reason(cluster, settings, rule) {
            Some(reason) => skipped_clusters.push(pb::SkippedCluster {
                cluster: cluster.id.into(),
                reason,
            }),
            None => usable_clusters.push(cluster),
        }
    }
    let weights = compute_weights(usable_clusters, settings, rule);

    let mut generator = Generator {
        policies,
        rule,
        weights: &weights,
        encoding,
        templates_by_alpha: BTreeMap::new(),
        records: Vec::new(),
    };
    let mut results = Vec::with_capacity(leaf_paths.len());
    for queue in leaf_paths {
        results.push(generator.process_queue(queue)?);
    }

    let mut records = generator.records;
    let written_count = records.len() as i64;
    policies.assign_revisions(&mut records, metadata)?;
    if request.validate_only {
        records.clear();
    }
    Ok((
        records,
        pb::GeneratePoliciesResponse {
            results,
            skipped_clusters,
            weights,
            written_count,
            omitted_result_count: 0,
        },
    ))
}

/// Returns the rule of `request`, which defaults to that of `settings`.
fn resolve_rule(
    request: &pb::GeneratePoliciesRequest,
    settings: &GeneratorSettings,
) -> Result<GeneratorRule> {
    match pb::GeneratorRule::try_from(request.rule) {
        Ok(pb::GeneratorRule::Uniform) => Ok(GeneratorRule::Uniform),
        Ok(pb::GeneratorRule::LoadBased) => Ok(GeneratorRule::LoadBased),
        Ok(pb::GeneratorRule::Unspecified) => settings.rule.ok_or_else(|| {
            let message = "generator.rule is not configured: specify the rule uniform or load-based in the request";
            Error::precondition("GENERATOR_OFF", message)
        }),
        Err(_) => {
            let message = format!("{} is not a generator rule", request.rule);
            Err(Error::invalid("rule", "UNKNOWN_RULE", message))
        }
    }
}

fn get_cluster_skip_reason(
    cluster: ClusterLoad,
    settings: &GeneratorSettings,
    rule: GeneratorRule,
) -> Option<String> {
    if settings
        .blacklist
        .iter()
        .any(|listed_id| listed_id == cluster.id)
    {
        return Some("the cluster is in generator.blacklist".into());
    }
    if rule == GeneratorRule::LoadBased && cluster.pending_apps < 0 {
        return Some(format!(
            "the cluster reports {} pending applications",
            cluster.pending_apps
        ));
    }
    validate_cluster_id("", cluster.id).map(|violation| violation.message)
}

fn compute_weights(
    mut clusters: Vec<ClusterLoad>,
    settings: &GeneratorSettings,
    rule: GeneratorRule,
) -> Weights {
    clusters.sort_unstable_by_key(|cluster| (Reverse(cluster.pending_apps), cluster.id));

    let mut weights = Weights::new();
    for (load_rank, cluster) in clusters.iter().enumerate() {
        let weight = if rule == GeneratorRule::LoadBased && load_rank < settings.edit_maximum {
            settings.compute_load_based_weight(cluster.pending_apps)
        } else {
            1.0
        };
        weights.insert(cluster.id.into(), weight);
    }

    // Jobs must remain routable even when every cluster is overloaded.
    if weights.values().all(|weight| *weight == 0.0) {
        for weight in weights.values_mut() {
            *weight = 1.0;
        }
    }
    weights
}

/// The state of one generator run.
struct Generator<'a> {
    policies: &'a PolicySet,
    rule: GeneratorRule,
    weights: &'a Weights,
    encoding: ParamsEncoding,
    /// Generated policies differ only in their headroom alpha, so the params are encoded once for
    /// each value. The key is the value's bit pattern.
    templates_by_alpha: BTreeMap<u32, PolicyRecord>,
    records: Vec<PolicyRecord>,
}

impl Generator<'_> {
    /// Adds a record for `queue` if its policy must change, and returns the queue's result.
    fn process_queue(&mut self, queue: &str) -> Result<pb::GeneratedPolicy> {
        let policies = self.policies;
        let effective_policy = policies.find_effective(queue).map(AsRef::as_ref);
        let current_revision = effective_policy.map_or(0, |policy: &Policy| policy.record.revision);
        let build_result =
            |outcome: GeneratorOutcome, reason: &str, revision| pb::GeneratedPolicy {
                queue: queue.into(),
                outcome: outcome.into(),
                reason: reason.into(),
                revision,
            };

        if let Some(reason) = self.get_skip_reason(queue, effective_policy) {
            return Ok(build_result(
                GeneratorOutcome::LeftAlone,
                &reason,
                current_revision,
            ));
        }

        let own_policy = policies.get(queue);
        let current_weights = own_policy.and_then(|policy| policy.weights());
        let headroom_alpha = self.select_headroom_alpha(current_weights);
        if let Some(current) = current_weights
            && current.router == *self.weights
            && current.amrm == *self.weights
            && current.headroom_alpha == headroom_alpha
        {
            let reason = "the queue already has these weights";
            return Ok(build_result(
                GeneratorOutcome::Unchanged,
                reason,
                current_revision,
            ));
        }

        self.add_record(queue, headroom_alpha)?;
        let new_revision = policies.revision() + self.records.len() as i64;
        let reason = if own_policy.is_some() {
            "the queue had different weights"
        } else {
            "the queue had no policy of its own"
        };
        Ok(build_result(
            GeneratorOutcome::Written,
            reason,
            new_revision,
        ))
    }

    fn get_skip_reason(&self, queue: &str, effective_policy: Option<&Policy>) -> Option<String> {
        if let Some(policy) = effective_policy
            && let Err(reason) = check_replaceable(queue, policy)
        {
            return Some(reason);
        }
        if let Some(violation) = validate_queue_name("", queue) {
            return Some(violation.message);
        }
        if self.weights.is_empty() {
            return Some("there is no active cluster to assign a weight to".into());
        }
        None
    }

    /// The uniform rule preserves a valid headroom alpha. The load-based rule resets it to 0.
    fn select_headroom_alpha(&self, current_weights: Option<&pb::PolicyWeights>) -> f32 {
        match (self.rule, current_weights) {
            (GeneratorRule::Uniform, Some(current))
                if is_valid_headroom_alpha(current.headroom_alpha) =>
            {
                current.headroom_alpha
            }
            _ => 0.0,
        }
    }

    fn add_record(&mut self, queue: &str, headroom_alpha: f32) -> Result<()> {
        let template = match self.templates_by_alpha.entry(headroom_alpha.to_bits()) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => entry.insert(build_template(
                self.rule,
                self.weights,
                headroom_alpha,
                self.encoding,
            )?),
        };

        self.records.push(PolicyRecord {
            queue: queue.into(),
            ..template.clone()
        });
        Ok(())
    }
}

/// Fails with a reason if the generator must not replace or shadow `policy`, which routes `queue`.
fn check_replaceable(queue: &str, policy: &Policy) -> Result<(), String> {
    let record = &policy.record;
    let policy_type = PolicyType::from_name(&record.type_name);
    if record.queue == DEFAULT_POLICY_KEY || policy_type == Some(PolicyType::WeightedLocality) {
        return Ok(());
    }

    let type_name = policy_type.map_or(record.type_name.as_str(), |policy_type| {
        policy_type.get_alias()
    });
    if record.queue == queue {
        Err(format!("the queue's policy has the type {type_name:?}"))
    } else {
        Err(format!(
            "the queue inherits the policy of {:?}, which has the type {type_name:?}",
            truncate_for_message(&record.queue)
        ))
    }
}

/// Builds a generated record, which is validated like any other update. Its queue is a placeholder.
fn build_template(
    rule: GeneratorRule,
    weights: &Weights,
    headroom_alpha: f32,
    encoding: ParamsEncoding,
) -> Result<PolicyRecord> {
    let comment = match rule {
        GeneratorRule::Uniform => "generated by the uniform rule",
        GeneratorRule::LoadBased => "generated by the load-based rule",
    };
    let policy = pb::Policy {
        queue: DEFAULT_POLICY_KEY.into(),
        weights: Some(pb::PolicyWeights {
            router: weights.clone(),
            amrm: weights.clone(),
            headroom_alpha,
        }),
        comment: comment.into(),
        ..pb::Policy::default()
    };

    let update = PolicyUpdate::from_proto("generated", policy, Unroutable::Reject, encoding)?;
    Ok(update.into_record())
}
