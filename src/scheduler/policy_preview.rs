//! The routing results of a policy in a given state, and warnings about its possibly unintended effects.
//! Entry points: [`preview_policy`] and [`list_policy_warnings`].

use std::collections::BTreeMap;

use super::state::{Cluster, FilterReason, SchedulingState};
use crate::{
    federation::{self, Candidate, Policy, RecentJob},
    job::{JobRequirements, RoutedJob},
    pb,
    queues::Queue,
};

/// The limit on the leaves, times the clusters, over which one preview averages a hash policy.
const MAX_LEAF_CLUSTER_PAIRS: usize = 100_000;
const NO_LEAF_REASON: &str = "no leaf's hash selects it";

pub enum PolicyWarning {
    /// A diagnostic about the policy's own params, such as an unknown cluster.
    Params(String),
    /// Leaves that the policy's name covers, but that have a more specific policy.
    OverriddenLeaves {
        policy_queue: String,
        overridden_count: usize,
        covered_count: usize,
        first_leaf: String,
    },
    NoMatchingLeaf {
        policy_queue: String,
    },
    /// A hash policy routes a queue's short name and its full path to different clusters.
    HashDependsOnName {
        short_name: String,
        short_name_cluster: String,
        path: String,
        path_cluster: String,
    },
}

#[derive(Default)]
pub struct PolicyPreview {
    /// Each eligible cluster's share of a job with no special requirements.
    pub shares: Vec<pb::PolicyShare>,
    /// The number of leaves of which `shares` is the mean; 0 if it is not a mean.
    pub leaf_count: usize,
    /// The other clusters, by id.
    pub excluded_clusters: Vec<(String, FilterReason)>,
    pub replay: Replay,
    pub warnings: Vec<PolicyWarning>,
}

/// How the policy would have routed recent jobs.
#[derive(Default)]
pub struct Replay {
    pub job_count: i64,
    pub expected_moved_jobs: f64,
    /// By cluster id.
    pub moves: BTreeMap<String, pb::ClusterMove>,
}

pub fn list_policy_warnings(state: &SchedulingState, policy: &Policy) -> Vec<PolicyWarning> {
    let params_warnings = policy.list_warnings(|id| state.clusters.get(id).is_some());
    let mut warnings: Vec<_> = params_warnings
        .into_iter()
        .map(PolicyWarning::Params)
        .collect();

    if !policy.record.deleted {
        warnings.extend(find_coverage_warning(state, &policy.record.queue));
    }
    warnings
}

/// A warning if a policy named `name` does not route all the leaves that its name covers.
fn find_coverage_warning(state: &SchedulingState, name: &str) -> Option<PolicyWarning> {
    let config = state.queues.config();
    let named_queue = config.get_queue(name);
    if named_queue.is_some_and(|queue| queue.is_leaf) {
        return None;
    }

    // A full path that no queue has covers nothing, so there is no need to read every queue.
    let queues = if named_queue.is_none() && name.contains('.') {
        None
    } else {
        Some(config.iter_queues())
    };
    let (routed, overridden): (Vec<_>, Vec<_>) = queues
        .into_iter()
        .flatten()
        .filter(|queue| {
            queue.is_leaf && federation::iter_lookup_keys(&queue.path).any(|key| key == name)
        })
        .partition(|queue| state.policies.applies_to_queue(name, &queue.path));

    if let Some(first_leaf) = overridden.first() {
        return Some(PolicyWarning::OverriddenLeaves {
            policy_queue: name.to_owned(),
            overridden_count: overridden.len(),
            covered_count: overridden.len() + routed.len(),
            first_leaf: first_leaf.path.to_string(),
        });
    }
    if routed.is_empty() && named_queue.is_none() {
        return Some(PolicyWarning::NoMatchingLeaf {
            policy_queue: name.to_owned(),
        });
    }
    None
}

pub fn preview_policy(
    state: &SchedulingState,
    policy: &Policy,
    recent_jobs: &[RoutedJob],
) -> PolicyPreview {
    let leaf = state
        .queues
        .config()
        .find_queue(&policy.record.queue)
        .ok()
        .filter(|queue| queue.is_leaf);
    let (candidates, excluded_clusters) = filter_clusters(state, leaf);

    let mut preview = PolicyPreview {
        shares: federation::preview_policy(policy, &candidates, &[]).shares,
        leaf_count: 0,
        excluded_clusters,
        replay: replay_jobs(state, policy, recent_jobs),
        warnings: list_policy_warnings(state, policy),
    };
    if policy
        .router()
        .is_ok_and(|router| router.depends_on_queue_name())
    {
        match leaf {
            Some(leaf) => preview
                .warnings
                .extend(find_hash_warning(policy, leaf, &candidates)),
            None => average_over_leaves(state, policy, &mut preview),
        }
    }
    preview
}

/// Replaces the shares in `preview` with their mean over the leaves that `policy` routes, if it routes any.
/// A hash is of the job's queue, so the hash of the policy's own name does not predict the shares.
fn average_over_leaves(state: &SchedulingState, policy: &Policy, preview: &mut PolicyPreview) {
    let leaves = state
        .queues
        .config()
        .iter_queues()
        .filter(|queue| {
            queue.is_leaf
                && state
                    .policies
                    .applies_to_queue(&policy.record.queue, &queue.path)
        })
        .take(MAX_LEAF_CLUSTER_PAIRS / state.clusters.len().max(1));

    let mut share_sums = BTreeMap::<&str, f64>::new();
    let mut hash_warning = None;
    for leaf in leaves {
        let (candidates, _) = filter_clusters(state, Some(leaf));
        let shares = federation::compute_queue_shares(policy, &candidates, &leaf.path);
        for (candidate, share) in candidates.iter().zip(shares) {
            *share_sums.entry(candidate.id).or_default() += share;
        }
        hash_warning = hash_warning.or_else(|| find_hash_warning(policy, leaf, &candidates));
        preview.leaf_count += 1;
    }
    if preview.leaf_count == 0 {
        return;
    }

    // A cluster that some leaf can use is not excluded, even if it has no unlabelled nodes.
    preview
        .excluded_clusters
        .retain(|(id, _)| !share_sums.contains_key(id.as_str()));
    for share in &preview.shares {
        share_sums.entry(&share.cluster).or_default();
    }
    let shares = share_sums.into_iter().map(|(id, sum)| pb::PolicyShare {
        cluster: id.to_owned(),
        share: sum / preview.leaf_count as f64,
        reason: if sum > 0.0 { "" } else { NO_LEAF_REASON }.to_owned(),
    });
    preview.shares = shares.collect();
    preview.warnings.extend(hash_warning);
}

/// Returns the clusters that are eligible for a job of `leaf` with no special requirements, and the
/// others with their exclusion reasons.
fn filter_clusters<'a>(
    state: &'a SchedulingState,
    leaf: Option<&Queue>,
) -> (Vec<Candidate<'a>>, Vec<(String, FilterReason)>) {
    let requirements = JobRequirements {
        partition: leaf.map_or_default(|leaf| leaf.default_partition.clone()),
        ..JobRequirements::default()
    };

    let mut candidates = Vec::new();
    let mut excluded_clusters = Vec::new();
    for cluster in state.clusters.iter() {
        let filter_result = match leaf {
            Some(leaf) => cluster.check_schedulable(&leaf.path, &requirements),
            None => cluster
                .check_active()
                .and(cluster.check_compatible(&requirements)),
        };
        match filter_result {
            Ok(()) => candidates.push(build_candidate(cluster, &requirements.partition)),
            Err(reason) => excluded_clusters.push((cluster.id().to_owned(), reason)),
        }
    }
    (candidates, excluded_clusters)
}

fn build_candidate<'a>(cluster: &'a Cluster, partition: &str) -> Candidate<'a> {
    let partition = cluster.get_partition(partition);
    Candidate {
        id: cluster.id(),
        available_mb: partition.map_or(0, |partition| partition.get_available_memory_mb()),
    }
}

fn find_hash_warning(
    policy: &Policy,
    leaf: &Queue,
    candidates: &[Candidate],
) -> Option<PolicyWarning> {
    let find_cluster = |submitted_queue| {
        let shares = federation::compute_queue_shares(policy, candidates, submitted_queue);
        let index = shares.iter().position(|&share| share > 0.0)?;
        Some(candidates[index].id.to_owned())
    };

    let short_name_cluster = find_cluster(leaf.get_short_name())?;
    let path_cluster = find_cluster(&leaf.path)?;
    if short_name_cluster == path_cluster {
        return None;
    }
    Some(PolicyWarning::HashDependsOnName {
        short_name: leaf.get_short_name().to_owned(),
        short_name_cluster,
        path: leaf.path.to_string(),
        path_cluster,
    })
}

fn replay_jobs(state: &SchedulingState, policy: &Policy, recent_jobs: &[RoutedJob]) -> Replay {
    // Jobs for which the same clusters are eligible are replayed together.
    let mut groups = BTreeMap::<_, Vec<&RoutedJob>>::new();
    for job in recent_jobs {
        let JobRequirements {
            launch,
            partition,
            selector,
            rejected_by,
            shell_command_runtime_ms,
            has_unverified_user,
            ..
        } = &job.requirements;
        let key = (
            &job.queue,
            launch,
            partition,
            selector,
            rejected_by,
            shell_command_runtime_ms,
            has_unverified_user,
        );
        groups.entry(key).or_default().push(job);
    }

    let mut replay = Replay::default();
    for jobs in groups.values() {
        let group_result = replay_group(state, policy, jobs);
        replay.job_count += group_result.replayed_jobs;
        replay.expected_moved_jobs += group_result.expected_moved_jobs;

        for entry in group_result.moves {
            let total = replay.moves.entry(entry.cluster.clone()).or_default();
            total.cluster = entry.cluster;
            total.jobs_before += entry.jobs_before;
            total.expected_jobs_after += entry.expected_jobs_after;
        }
    }
    replay
}

/// `jobs` is not empty, and all of them have the same eligible clusters.
fn replay_group(
    state: &SchedulingState,
    policy: &Policy,
    jobs: &[&RoutedJob],
) -> pb::PreviewPolicyResponse {
    let RoutedJob {
        queue,
        requirements,
        ..
    } = jobs[0];
    let candidates: Vec<_> = state
        .clusters
        .iter()
        .filter(|cluster| cluster.check_schedulable(queue, requirements).is_ok())
        .map(|cluster| build_candidate(cluster, &requirements.partition))
        .collect();

    let recent_jobs: Vec<_> = jobs
        .iter()
        .map(|job| RecentJob {
            assigned_cluster: job.get_cluster().unwrap_or_default(),
            submitted_queue: &job.requirements.submitted_queue,
            preferred_cluster: &job.requirements.preferred_cluster,
        })
        .collect();
    federation::preview_policy(policy, &candidates, &recent_jobs)
}
