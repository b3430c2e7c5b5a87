//! The flags that define a policy for `policy set` and `policy preview`, and their merge with the stored policy.

use std::path::PathBuf;

use anyhow::ensure;

use super::{lookup, policy_file::read_policy_file};
use crate::{
    cli::{client::Client, input, usage_error::UsageError},
    federation::{PolicyType, Weights, parse_weights},
    pb,
};

#[derive(clap::Args)]
pub struct PolicyArgs {
    /// A queue's full path or short name, or * for every queue without a policy
    pub queue: String,
    /// Each cluster's weight, such as east=3,west=1. An omitted cluster receives no jobs
    #[arg(short, long, value_parser = parse_weights)]
    weights: Option<Weights>,
    /// Change only these clusters' weights in the queue's effective policy, such as west=2
    #[arg(long, value_name = "WEIGHTS", value_parser = parse_weights, conflicts_with = "weights")]
    set_weight: Option<Weights>,
    /// uniform, home, hash, reject-all, priority, weighted-home, weighted-locality, load-based, or Hadoop's class name
    #[arg(short, long)]
    pub r#type: Option<String>,
    /// The weights for Hadoop's AMRM proxy, which the gateway only stores
    #[arg(long, value_name = "WEIGHTS", value_parser = parse_weights)]
    amrm_weights: Option<Weights>,
    /// The headroom alpha for Hadoop's AMRM proxy, from 0 to 1
    #[arg(long, value_name = "ALPHA")]
    headroom_alpha: Option<f32>,
    /// Store this file's bytes as the params
    #[arg(long, value_name = "FILE", requires = "type")]
    #[arg(conflicts_with_all = ["weights", "set_weight", "amrm_weights", "headroom_alpha"])]
    params_file: Option<PathBuf>,
    /// The whole policy, as `policy get -o json` prints it; - reads standard input
    #[arg(short, long, value_name = "FILE")]
    #[arg(conflicts_with_all = ["weights", "set_weight", "type", "amrm_weights", "headroom_alpha", "params_file"])]
    file: Option<PathBuf>,
}

impl PolicyArgs {
    /// Returns whether no flag is set.
    pub fn is_empty(&self) -> bool {
        self.r#type.is_none() && self.file.is_none() && !self.has_weight_flags()
    }

    /// Fetches the policy that the flags modify: the queue's own, or for `--set-weight` the one that it inherits.
    pub async fn find_base_policy(&self, client: &Client) -> anyhow::Result<Option<pb::Policy>> {
        let stored_policy = lookup::find_stored_policy(client, &self.queue).await?;
        if self.set_weight.is_none() {
            return Ok(stored_policy);
        }

        let policy = match stored_policy {
            Some(policy) => Some(policy),
            None => lookup::find_effective_policy(client, &self.queue).await?,
        };
        ensure!(
            policy
                .as_ref()
                .is_some_and(|policy| policy.weights.is_some()),
            "{} has no weights for --set-weight to change: set all of them with --weights",
            self.queue
        );
        Ok(policy)
    }

    /// Builds the complete policy. If `stored_policy` has weights, it supplies the fields that have no flag.
    pub fn into_policy(self, stored_policy: Option<&pb::Policy>) -> anyhow::Result<pb::Policy> {
        if let Some(path) = &self.file {
            return read_policy_file(path, &self.queue);
        }

        let base_policy = stored_policy.filter(|policy| policy.weights.is_some());
        let policy_type = match (&self.r#type, base_policy) {
            (Some(policy_type), _) => policy_type.clone(),
            (None, Some(base_policy)) => base_policy.r#type.clone(),
            (None, None) => String::new(),
        };
        let is_weighted = self.has_weight_flags()
            || PolicyType::from_name(&policy_type).is_some_and(PolicyType::is_weighted);

        let mut policy = pb::Policy {
            queue: self.queue.clone(),
            r#type: policy_type,
            ..Default::default()
        };
        if let Some(path) = &self.params_file {
            policy.params = input::read_bytes(path)?.into();
        } else if is_weighted {
            let base_weights = base_policy.and_then(|policy| policy.weights.clone());
            policy.weights = Some(self.into_weights(base_weights.unwrap_or_default())?);
        }
        Ok(policy)
    }

    fn has_weight_flags(&self) -> bool {
        self.weights.is_some()
            || self.set_weight.is_some()
            || self.amrm_weights.is_some()
            || self.headroom_alpha.is_some()
    }

    /// Applies the weight flags to `base_weights`.
    fn into_weights(self, base_weights: pb::PolicyWeights) -> anyhow::Result<pb::PolicyWeights> {
        let amrm_mirrors_router = base_weights.amrm == base_weights.router;

        let mut router = self.weights.unwrap_or(base_weights.router);
        router.extend(self.set_weight.unwrap_or_default());
        ensure!(
            !router.is_empty(),
            UsageError("a weighted policy requires --weights, such as east=3,west=1".into())
        );

        let amrm = match self.amrm_weights {
            Some(amrm_weights) => amrm_weights,
            // AMRM weights that were equal to the router weights remain equal to them.
            None if amrm_mirrors_router => router.clone(),
            None => base_weights.amrm,
        };
        Ok(pb::PolicyWeights {
            router,
            amrm,
            headroom_alpha: self.headroom_alpha.unwrap_or(base_weights.headroom_alpha),
        })
    }
}
