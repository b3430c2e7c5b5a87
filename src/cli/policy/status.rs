//! A queue's policy with each cluster's share of its jobs, and the comparison of those before and after a change.

use std::{collections::BTreeSet, fmt::Display, io};

use super::{lookup, tables::format_policy_type};
use crate::{
    cli::{
        client::Client,
        output::{self, Table},
    },
    federation::Weights,
    pb,
};

/// The `replay_jobs` of a preview that replays no recent jobs.
const NO_REPLAY: i32 = -1;

/// The policy that routes a queue, and each cluster's share under it.
pub struct PolicyStatus {
    queue: String,
    policy: Option<pb::Policy>,
    shares: Vec<pb::PolicyShare>,
}

impl PolicyStatus {
    /// Fetches the status of `queue` under its current effective policy.
    pub async fn fetch_current(client: &Client, queue: &str) -> anyhow::Result<Self> {
        let policy = lookup::find_effective_policy(client, queue).await?;
        Ok(Self::fetch_for_policy(client, queue, policy).await)
    }

    /// Fetches the shares of `queue` under `policy`. They are informational, so an error yields no shares.
    pub async fn fetch_for_policy(
        client: &Client,
        queue: &str,
        policy: Option<pb::Policy>,
    ) -> Self {
        let pb::Policy { r#type, params, .. } = policy.clone().unwrap_or_default();
        let request = pb::PreviewPolicyRequest {
            policy: Some(pb::Policy {
                queue: queue.into(),
                r#type,
                params,
                ..Default::default()
            }),
            assume: None,
            replay_jobs: NO_REPLAY,
        };
        let preview = client.call(&request).await.unwrap_or_default();

        Self {
            queue: queue.into(),
            policy,
            shares: preview.shares,
        }
    }

    /// Returns the policy's revision, unless the queue has no policy or inherits it.
    pub fn get_own_revision(&self) -> Option<i64> {
        let policy = self.policy.as_ref()?;
        if policy.queue == self.queue {
            Some(policy.revision)
        } else {
            None
        }
    }

    /// Formats the policy's type, and for an inherited policy the queue that it is set for.
    fn format_policy(&self) -> String {
        let Some(policy) = self
            .policy
            .as_ref()
            .filter(|policy| !policy.queue.is_empty())
        else {
            return "no policy".into();
        };

        if policy.queue == self.queue {
            format_policy_type(policy)
        } else {
            format!("{} of {}", format_policy_type(policy), policy.queue)
        }
    }

    /// Returns the clusters that have a weight or a share.
    fn list_cluster_ids(&self) -> BTreeSet<&String> {
        let mut cluster_ids: BTreeSet<_> = self.shares.iter().map(|share| &share.cluster).collect();
        if let Some(weights) = self.get_router_weights() {
            cluster_ids.extend(weights.keys());
        }
        cluster_ids
    }

    fn get_router_weights(&self) -> Option<&Weights> {
        let weights = self.policy.as_ref()?.weights.as_ref()?;
        Some(&weights.router)
    }

    fn get_weight(&self, cluster_id: &str) -> Option<f32> {
        self.get_router_weights()?.get(cluster_id).copied()
    }

    fn find_share(&self, cluster_id: &str) -> Option<&pb::PolicyShare> {
        self.shares.iter().find(|share| share.cluster == cluster_id)
    }

    fn format_share(&self, cluster_id: &str) -> Option<String> {
        Some(output::format_percent(self.find_share(cluster_id)?.share))
    }
}

/// Prints the change of a queue's policy, with `stored_revision` if one was written, then the change for each cluster.
pub fn print_change(
    before: &PolicyStatus,
    after: &PolicyStatus,
    stored_revision: Option<i64>,
) -> io::Result<()> {
    let policy_change = format_change(Some(before.format_policy()), Some(after.format_policy()));
    let mut summary = format!("{}: {policy_change}", after.queue);
    if let Some(revision) = stored_revision {
        summary += &format!(", revision {revision}");
    }
    output::print_line(output::escape_control_chars(&summary))?;

    let mut cluster_ids = before.list_cluster_ids();
    cluster_ids.extend(after.list_cluster_ids());

    let mut table = Table::new(["CLUSTER", "WEIGHT", "SHARE", "NOTE"]);
    for cluster_id in cluster_ids {
        let reason = after
            .find_share(cluster_id)
            .map_or("", |share| &share.reason);
        table.add_row([
            cluster_id,
            &format_change(before.get_weight(cluster_id), after.get_weight(cluster_id)),
            &format_change(
                before.format_share(cluster_id),
                after.format_share(cluster_id),
            ),
            reason,
        ]);
    }
    table.print_section()
}

/// Formats `before -> after`, or the single value if they are equal.
fn format_change<T: PartialEq + Display>(before: Option<T>, after: Option<T>) -> String {
    if before == after {
        return output::format_optional(after);
    }

    let format_value = |value: Option<T>| value.map_or("none".into(), |value| value.to_string());
    format!("{} -> {}", format_value(before), format_value(after))
}
