//! Converts policy previews and warnings to API messages.

use crate::{
    federation::Policy,
    pb,
    scheduler::policy_preview::{PolicyPreview, PolicyWarning},
};

/// Omits the large fields. With them, the response to a full batch could be too large for the
/// client, after the batch has been stored.
pub fn build_policy_summary(policy: &Policy) -> pb::Policy {
    pb::Policy {
        params: Default::default(),
        weights: None,
        comment: String::new(),
        ..policy.to_proto()
    }
}

pub fn build_preview_response(preview: PolicyPreview) -> pb::PreviewPolicyResponse {
    let mut shares = preview.shares;
    for (cluster, reason) in preview.excluded_clusters {
        shares.push(pb::PolicyShare {
            cluster,
            share: 0.0,
            reason: reason.to_string(),
        });
    }

    pb::PreviewPolicyResponse {
        shares,
        leaf_count: preview.leaf_count as i64,
        replayed_jobs: preview.replay.job_count,
        expected_moved_jobs: preview.replay.expected_moved_jobs,
        moves: preview.replay.moves.into_values().collect(),
        warnings: preview
            .warnings
            .into_iter()
            .map(format_policy_warning)
            .collect(),
    }
}

pub fn format_policy_warning(warning: PolicyWarning) -> String {
    match warning {
        PolicyWarning::Params(message) => message,
        PolicyWarning::OverriddenLeaves {
            policy_queue,
            overridden_count,
            covered_count,
            first_leaf,
        } => format!(
            "{overridden_count} of the {covered_count} leaves that {policy_queue:?} covers have a more specific \
             policy, and are not routed by this one; the first is {first_leaf}"
        ),
        PolicyWarning::NoMatchingLeaf { policy_queue } => {
            format!("no leaf queue is named {policy_queue:?} yet, so this policy routes nothing")
        }
        PolicyWarning::HashDependsOnName {
            short_name,
            short_name_cluster,
            path,
            path_cluster,
        } => format!(
            "the hash is of the name as submitted: {short_name} is routed to {short_name_cluster}, and {path} to \
             {path_cluster}"
        ),
    }
}
