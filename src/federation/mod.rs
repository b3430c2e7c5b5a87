//! YARN Federation policies: their records and params, cluster selection, and the policy generator.
//!
//! Entry point: [`PolicySet`], the current policies. [`PolicyUpdate::from_proto`] validates a change,
//! [`PolicySet::prepare_updates`] converts it to numbered [`PolicyRecord`]s, and
//! [`PolicySet::apply_record`] makes each effective, so the caller can persist the records in between.
//! [`PolicySet::find_effective`] returns a queue's policy, whose [`Router`] selects the cluster.
//!
//! Nothing in this module reads a clock or generates a random number.

mod codec;
mod deletions;
mod generator;
mod generator_settings;
mod import_export;
mod lookup;
mod policy;
mod policy_set;
mod policy_type;
mod preview;
mod record;
mod router;
#[cfg(test)]
mod tests;
mod update;
mod validation;
mod warnings;
mod weights;

pub use codec::ParamsEncoding;
pub use generator::{ClusterLoad, generate_policies};
pub use generator_settings::GeneratorSettings;
pub use import_export::{ExportWeights, PolicyFormat, parse_weights};
pub use lookup::iter_lookup_keys;
pub use policy::Policy;
pub use policy_set::{ChangeMetadata, MAX_BATCH_SIZE, PolicySet};
pub use policy_type::PolicyType;
pub use preview::{RecentJob, compute_queue_shares, preview_policy};
pub use record::PolicyRecord;
pub use router::{Candidate, Router, sample_weighted};
pub use update::{PolicyUpdate, Unroutable};
pub use validation::MAX_QUEUE_BYTES;
pub use weights::Weights;
