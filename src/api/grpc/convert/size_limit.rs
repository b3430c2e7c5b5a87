//! Truncates the messages that can exceed a client's default limit. A message that fits is unchanged.
//!
//! The items of pages, watches and leases are counted where they are read, since omitted items are sent later.

use std::mem;

use prost::Message;

use crate::{
    error::truncate_for_message,
    pb::{
        self, GeneratorOutcome,
        size::{MAX_LIST_BYTES, compute_item_bytes, compute_list_bytes, truncate_to_bytes},
        submit_result::Outcome,
    },
    store::MAX_PAGE_BYTES,
};

/// The limit on the warnings or diagnostics of a response, in addition to a full page.
const MAX_WARNINGS_BYTES: usize = MAX_LIST_BYTES - MAX_PAGE_BYTES;
/// A queue with this many bytes of partitions still fits in a page.
const MAX_QUEUE_PARTITIONS_BYTES: usize = 2 << 20;

/// Replaces the diagnostics that do not fit with a warning that counts them.
pub fn limit_diagnostics(diagnostics: &mut Vec<pb::Finding>) {
    let omitted_count = truncate_to_bytes(diagnostics, MAX_WARNINGS_BYTES);
    if omitted_count > 0 {
        diagnostics.push(pb::Finding {
            severity: pb::Severity::Warning.into(),
            reason: "TOO_MANY_FINDINGS".into(),
            message: format!("{omitted_count} more diagnostics are not listed"),
            ..Default::default()
        });
    }
}

pub fn limit_queue(queue: &mut pb::Queue) {
    let omitted_count = truncate_to_bytes(&mut queue.partitions, MAX_QUEUE_PARTITIONS_BYTES);
    queue.omitted_partition_count = omitted_count as i64;
}

/// Reserves bytes for at least part of `queues`, because an empty list means every queue.
pub fn limit_cluster(cluster: &mut pb::Cluster) {
    let omitted_count = truncate_to_bytes(&mut cluster.partitions, MAX_PAGE_BYTES);
    cluster.omitted_partition_count = omitted_count as i64;

    let available_bytes = MAX_LIST_BYTES - compute_list_bytes(&cluster.partitions);
    cluster.omitted_queue_count = truncate_to_bytes(&mut cluster.queues, available_bytes) as i64;
}

/// Truncates the exclusion reasons, and then omits limits, first those that do not block the job.
pub fn limit_decision(decision: &mut pb::Decision) {
    if decision.encoded_len() <= MAX_PAGE_BYTES {
        return;
    }

    for choice in &mut decision.clusters {
        truncate_text(&mut choice.passed_over);
    }
    decision.limits.sort_by_key(|check| !check.binds);
    let available_bytes = MAX_PAGE_BYTES.saturating_sub(compute_list_bytes(&decision.clusters));
    truncate_to_bytes(&mut decision.limits, available_bytes);
}

/// The store limits a page before the reasons of its pending jobs are added.
pub fn limit_job_page(jobs: &mut [pb::Job]) {
    let is_truncatable = |job: &pb::Job| truncate_for_message(&job.message) != job.message;
    if jobs.iter().any(is_truncatable) && compute_list_bytes(jobs) > MAX_LIST_BYTES {
        for job in jobs {
            truncate_text(&mut job.message);
        }
    }
}

/// Retains every result, with the job's id and state. A `Refusal` is already small enough.
pub fn limit_submit_results(results: &mut [pb::SubmitResult]) {
    if compute_list_bytes(results) <= MAX_LIST_BYTES {
        return;
    }

    let max_item_bytes = MAX_LIST_BYTES / results.len();
    for result in results {
        if compute_item_bytes(result) > max_item_bytes
            && let Some(Outcome::Job(job)) = &mut result.outcome
        {
            *job = pb::Job {
                id: job.id.clone(),
                state: job.state,
                request_id: job.request_id.clone(),
                user: job.user.clone(),
                queue: job.queue.clone(),
                cluster: job.cluster.clone(),
                ..Default::default()
            };
        }
    }
}

/// The weights of the previous policy are also in its `params`.
pub fn limit_set_policy_response(response: &mut pb::SetPolicyResponse) {
    if response.encoded_len() > MAX_LIST_BYTES
        && let Some(previous) = &mut response.previous
    {
        previous.weights = None;
    }
}

/// Retains every policy, since its index identifies it.
pub fn limit_set_policies_response(response: &mut pb::SetPoliciesResponse) {
    if response.encoded_len() <= MAX_LIST_BYTES {
        return;
    }

    truncate_to_bytes(&mut response.warnings, MAX_WARNINGS_BYTES);
    if response.encoded_len() > MAX_LIST_BYTES {
        for policy in &mut response.policies {
            *policy = pb::Policy {
                etag: policy.etag.clone(),
                revision: policy.revision,
                routable: policy.routable,
                ..Default::default()
            };
        }
    }
}

pub fn limit_preview_response(response: &mut pb::PreviewPolicyResponse) {
    if response.encoded_len() > MAX_LIST_BYTES {
        for share in &mut response.shares {
            truncate_text(&mut share.reason);
        }
    }
}

/// Omits results, first those of unchanged queues.
pub fn limit_generator_response(response: &mut pb::GeneratePoliciesResponse) {
    if response.encoded_len() <= MAX_LIST_BYTES {
        return;
    }

    let mut results = mem::take(&mut response.results);
    results.sort_by_key(|result| result.outcome() == GeneratorOutcome::Unchanged);
    let available_bytes = MAX_LIST_BYTES.saturating_sub(response.encoded_len());
    response.omitted_result_count = truncate_to_bytes(&mut results, available_bytes) as i64;
    response.results = results;
}

fn truncate_text(text: &mut String) {
    text.truncate(truncate_for_message(text).len());
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::pb::size::MAX_RESPONSE_BYTES;

    fn build_large_resources() -> Option<pb::Resources> {
        Some(pb::Resources {
            custom: (0..64).map(|index| (format!("{index:128}"), 1)).collect(),
            ..Default::default()
        })
    }

    #[test]
    fn decision_retains_every_cluster_and_the_blocking_limit() {
        let choice = pb::ClusterChoice {
            passed_over: "x".repeat(4096),
            ..Default::default()
        };
        let check = pb::LimitCheck {
            limit: build_large_resources(),
            ..Default::default()
        };
        let mut decision = pb::Decision {
            clusters: vec![choice; 1000],
            limits: vec![check; 1000],
            ..Default::default()
        };
        decision.limits[999].binds = true;

        limit_decision(&mut decision);

        assert!(decision.encoded_len() <= MAX_PAGE_BYTES);
        assert_eq!(decision.clusters.len(), 1000);
        assert!(decision.limits[0].binds);
    }

    #[test]
    fn batch_retains_the_id_of_every_job() {
        let job = pb::Job {
            id: "id".into(),
            charge: build_large_resources(),
            diagnostics: "x".repeat(4096),
            ..Default::default()
        };
        let outcome = Some(Outcome::Job(job));
        let mut results = vec![pb::SubmitResult { outcome }; 1000];

        limit_submit_results(&mut results);

        assert!(compute_list_bytes(&results) <= MAX_RESPONSE_BYTES);
        assert!(matches!(&results[999].outcome, Some(Outcome::Job(job)) if job.id == "id"));
    }

    #[test]
    fn omitted_partitions_and_diagnostics_are_counted() {
        let partition = pb::QueuePartition {
            effective_max: build_large_resources(),
            ..Default::default()
        };
        let mut queue = pb::Queue {
            partitions: vec![partition; 1000],
            ..Default::default()
        };
        let diagnostic = pb::Finding {
            message: "x".repeat(4096),
            ..Default::default()
        };
        let mut findings = vec![diagnostic; 1000];

        limit_queue(&mut queue);
        limit_diagnostics(&mut findings);

        let listed_count = queue.partitions.len() as i64;
        assert_eq!(listed_count + queue.omitted_partition_count, 1000);
        let expected = format!("{} more diagnostics are not listed", 1001 - findings.len());
        assert_eq!(findings.last().unwrap().message, expected);
        let response = pb::ListQueuesResponse {
            queues: vec![queue],
            findings,
            ..Default::default()
        };
        assert!(response.encoded_len() <= MAX_RESPONSE_BYTES);
    }
}
