//! Predicts the effect of a policy, using the same routing steps as a real job.

use std::collections::BTreeMap;

use super::{policy::Policy, router::Candidate};
use crate::pb;

/// A job that has been routed, and that a preview replays.
#[derive(Clone, Copy, Debug)]
pub struct RecentJob<'a> {
    pub assigned_cluster: &'a str,
    pub submitted_queue: &'a str,
    pub preferred_cluster: &'a str,
}

/// Returns the shares of `candidates` under `policy`, and how it would redistribute `recent_jobs`.
///
/// The response's `warnings` are left empty.
pub fn preview_policy(
    policy: &Policy,
    candidates: &[Candidate],
    recent_jobs: &[RecentJob],
) -> pb::PreviewPolicyResponse {
    let results = route_job(policy, candidates, &policy.record.queue, "");
    let mut shares = Vec::with_capacity(candidates.len());
    for (candidate, result) in candidates.iter().zip(results) {
        shares.push(pb::PolicyShare {
            cluster: candidate.id.into(),
            share: result.unwrap_or_default(),
            reason: result.err().unwrap_or_default().into(),
        });
    }

    let moves = replay_jobs(policy, candidates, recent_jobs);
    let mut expected_moved_jobs = 0.0;
    for cluster_move in &moves {
        let decrease = cluster_move.jobs_before as f64 - cluster_move.expected_jobs_after;
        expected_moved_jobs += decrease.max(0.0);
    }

    pb::PreviewPolicyResponse {
        shares,
        replayed_jobs: recent_jobs.len() as i64,
        expected_moved_jobs,
        moves,
        ..Default::default()
    }
}

/// Returns the share of each of `candidates` in the jobs that are submitted to `submitted_queue`.
pub fn compute_queue_shares(
    policy: &Policy,
    candidates: &[Candidate],
    submitted_queue: &str,
) -> Vec<f64> {
    let results = route_job(policy, candidates, submitted_queue, "");
    results.into_iter().map(Result::unwrap_or_default).collect()
}

/// Returns each cluster's actual job count and its expected count under `policy`, sorted by cluster id.
fn replay_jobs(
    policy: &Policy,
    candidates: &[Candidate],
    recent_jobs: &[RecentJob],
) -> Vec<pb::ClusterMove> {
    let mut moves = BTreeMap::<&str, pb::ClusterMove>::new();
    // Jobs with the same queue and preferred cluster have the same shares, so they are routed once.
    let mut job_counts = BTreeMap::<(&str, &str), f64>::new();
    for job in recent_jobs {
        moves.entry(job.assigned_cluster).or_default().jobs_before += 1;
        *job_counts
            .entry((job.submitted_queue, job.preferred_cluster))
            .or_default() += 1.0;
    }

    for ((submitted_queue, preferred_cluster), job_count) in job_counts {
        let results = route_job(policy, candidates, submitted_queue, preferred_cluster);
        for (candidate, result) in candidates.iter().zip(results) {
            let share = result.unwrap_or_default();
            moves.entry(candidate.id).or_default().expected_jobs_after += job_count * share;
        }
    }

    moves
        .into_iter()
        .map(|(cluster_id, counts)| pb::ClusterMove {
            cluster: cluster_id.into(),
            ..counts
        })
        .collect()
}

/// Returns, for each of `candidates`, its positive share or the reason why it has none.
fn route_job<'a>(
    policy: &'a Policy,
    candidates: &[Candidate],
    submitted_queue: &str,
    preferred_cluster: &str,
) -> Vec<Result<f64, &'a str>> {
    let router = match policy.router() {
        Ok(router) => router,
        Err(reason) => return vec![Err(reason); candidates.len()],
    };

    let cluster_ids: Vec<_> = candidates.iter().map(|candidate| candidate.id).collect();
    let filter_results = router.filter_candidates(&cluster_ids, submitted_queue, preferred_cluster);
    let mut allowed_candidates = Vec::new();
    for (candidate, filter_result) in candidates.iter().zip(&filter_results) {
        if filter_result.is_ok() {
            allowed_candidates.push(*candidate);
        }
    }

    let mut allowed_shares = router.compute_shares(&allowed_candidates).into_iter();
    let mut results = Vec::with_capacity(candidates.len());
    for filter_result in filter_results {
        let result = match filter_result {
            Err(reason) => Err(reason),
            Ok(()) => match allowed_shares.next() {
                Some(share) if share > 0.0 => Ok(share),
                _ => Err(router.get_zero_share_reason()),
            },
        };
        results.push(result);
    }
    results
}
