//! The current policies: lookup by queue, and the conversion of changes to numbered records.

use std::{collections::HashSet, ops::Bound, sync::Arc};

use imbl::{GenericHashMap, OrdMap, shared_ptr::DefaultSharedPtr};

use super::{
    codec::ParamsEncoding,
    deletions::Deletions,
    lookup::iter_lookup_keys,
    policy::Policy,
    policy_type::PolicyType,
    record::PolicyRecord,
    update::{PolicyUpdate, Unroutable},
    validation::{build_limit_violation, validate_comment},
    weights::are_weights_equal,
};
use crate::{
    error::{Error, Result, truncate_for_message},
    pb::{self, Violation},
};

/// The maximum number of updates in one call of [`PolicySet::prepare_updates`].
pub const MAX_BATCH_SIZE: usize = 10_000;
const MAX_POLICY_COUNT: usize = 100_000;
const MAX_TOTAL_BYTES: usize = 256 << 20;

type PersistentHashMap<K, V> = GenericHashMap<K, V, foldhash::fast::RandomState, DefaultSharedPtr>;

/// The author and the time of a change.
#[derive(Clone, Debug)]
pub struct ChangeMetadata {
    pub author: String,
    pub time_ms: i64,
}

/// The latest revision of every policy. A clone is a snapshot, and takes constant time.
///
/// The `prepare_*` methods only build records. The set changes in [`PolicySet::apply_record`].
#[derive(Clone, Debug, Default)]
pub struct PolicySet {
    /// Serves lookups, whose cost must not grow with the number of policies.
    by_key: PersistentHashMap<Arc<str>, Arc<Policy>>,
    /// The same entries as `by_key`, sorted for pagination.
    sorted_by_key: OrdMap<Arc<str>, Arc<Policy>>,
    /// The generator writes identical params for thousands of consecutive queues. Sharing them with
    /// the previous policy means that they are decoded and held in memory only once.
    last_applied: Option<Arc<Policy>>,
    deletions: Deletions,
    total_bytes: usize,
    revision: i64,
}

impl PolicySet {
    /// Returns the policy whose key is exactly `key`.
    pub fn get(&self, key: &str) -> Option<&Arc<Policy>> {
        self.by_key.get(key)
    }

    /// Returns the policy that routes the queue `full_path`. `None` means uniform routing.
    pub fn find_effective(&self, full_path: &str) -> Option<&Arc<Policy>> {
        iter_lookup_keys(full_path).find_map(|key| self.get(key))
    }

    /// Whether the policy `key` routes the queue `full_path`, or would if it existed.
    pub fn applies_to_queue(&self, key: &str, full_path: &str) -> bool {
        for lookup_key in iter_lookup_keys(full_path) {
            if lookup_key == key {
                return true;
            }
            if self.by_key.contains_key(lookup_key) {
                return false;
            }
        }
        false
    }

    /// Iterates in key order over the policies after `key`, or over all if `key` is `None`.
    pub fn iter_after(&self, key: Option<&str>) -> impl Iterator<Item = &Arc<Policy>> + use<'_> {
        let start = key.map_or(Bound::Unbounded, Bound::Excluded);
        self.sorted_by_key
            .range::<_, str>((start, Bound::Unbounded))
            .map(|(_, policy)| policy)
    }

    pub fn count_policies(&self) -> usize {
        self.by_key.len()
    }

    pub fn deletions(&self) -> &Deletions {
        &self.deletions
    }

    /// The highest revision applied so far, including deletions.
    pub fn revision(&self) -> i64 {
        self.revision
    }

    /// Makes `record` effective. The records of one queue must be applied in revision order.
    pub fn apply_record(&mut self, record: PolicyRecord) {
        self.revision = self.revision.max(record.revision);
        self.deletions.remove_key(&record.queue);

        let replaced = if record.deleted {
            self.deletions.insert_record(record.clone());
            self.sorted_by_key.remove(record.queue.as_str());
            self.by_key.remove(record.queue.as_str())
        } else {
            self.total_bytes += record.count_bytes();
            let key = Arc::<str>::from(record.queue.as_str());
            let policy = Arc::new(Policy::new_sharing_params(
                record,
                self.last_applied.as_deref(),
            ));

            self.last_applied = Some(policy.clone());
            self.sorted_by_key.insert(key.clone(), policy.clone());
            self.by_key.insert(key, policy)
        };

        if let Some(replaced) = replaced {
            self.total_bytes -= replaced.record.count_bytes();
        }
    }

    /// Prepares a policy that was read and then edited, and so has both `params` and `weights`: clears the one that is
    /// unchanged. A stale etag fails here, because the comparison would otherwise report both fields as edited.
    pub fn resolve_edit(&self, policy: &mut pb::Policy) -> Result<()> {
        if policy.weights.is_some() && !policy.params.is_empty() {
            self.check_etag(&policy.queue, &policy.etag)?;
            self.clear_unedited_field(policy);
        }
        Ok(())
    }

    /// Does nothing unless `policy` was read from the queue's effective policy, and exactly one field differs from it.
    fn clear_unedited_field(&self, policy: &mut pb::Policy) {
        let (Some(weights), Some(current)) = (&policy.weights, self.find_effective(&policy.queue))
        else {
            return;
        };
        let is_read_from_current = match policy.revision {
            0 => policy.etag == current.record.to_etag(),
            revision => revision == current.record.revision,
        };
        if !is_read_from_current {
            return;
        }

        let has_same_params = policy.params == current.record.params;
        let has_same_weights = current
            .weights()
            .is_some_and(|current_weights| are_weights_equal(weights, current_weights));

        if has_same_params && !has_same_weights {
            policy.params.clear();
        } else if has_same_weights && !has_same_params && !policy.params.is_empty() {
            policy.weights = None;
        }
    }

    /// Returns a record for each of `updates`, in order. Fails if any one of them is rejected.
    pub fn prepare_updates(
        &self,
        updates: Vec<PolicyUpdate>,
        metadata: &ChangeMetadata,
    ) -> Result<Vec<PolicyRecord>> {
        validate_batch(&updates)?;
        for update in &updates {
            self.check_etag(update.queue(), update.etag())?;
        }

        let mut records: Vec<_> = updates.into_iter().map(PolicyUpdate::into_record).collect();
        self.assign_revisions(&mut records, metadata)?;
        Ok(records)
    }

    /// Returns the record that deletes the policy `key`.
    pub fn prepare_deletion(
        &self,
        key: &str,
        etag: &str,
        comment: &str,
        metadata: &ChangeMetadata,
    ) -> Result<PolicyRecord> {
        if self.get(key).is_none() {
            return Err(Error::not_found("policy", key));
        }

        let record = PolicyRecord {
            queue: key.into(),
            comment: comment.into(),
            deleted: true,
            ..PolicyRecord::default()
        };
        self.prepare_record(record, etag, metadata)
    }

    /// Returns a new record with the content of `target`, an earlier revision that may be a deletion.
    pub fn prepare_rollback(
        &self,
        target: PolicyRecord,
        etag: &str,
        comment: &str,
        metadata: &ChangeMetadata,
    ) -> Result<PolicyRecord> {
        if target.deleted && self.get(&target.queue).is_none() {
            let message = format!(
                "revision {} is a deletion, and the policy is already deleted",
                target.revision
            );
            return Err(Error::precondition("POLICY_ALREADY_DELETED", message));
        }

        let comment = match (comment, target.revision) {
            ("", 0) => "rollback to no policy".into(),
            ("", revision) => format!("rollback to revision {revision}"),
            _ => comment.into(),
        };
        self.prepare_record(PolicyRecord { comment, ..target }, etag, metadata)
    }

    /// Returns the policy that a preview request refers to: `policy` itself or, if only its `queue` is
    /// set, the effective policy of that queue.
    pub fn resolve_preview_policy(
        &self,
        mut policy: pb::Policy,
        encoding: ParamsEncoding,
    ) -> Result<Policy> {
        let has_only_queue =
            policy.r#type.is_empty() && policy.params.is_empty() && policy.weights.is_none();

        let unroutable = if has_only_queue {
            if let Some(effective) = self.find_effective(&policy.queue) {
                policy.r#type = effective.record.type_name.clone();
                policy.params = effective.record.params.clone();
            } else {
                policy.r#type = PolicyType::Uniform.to_class_name();
            }
            Unroutable::Allow
        } else {
            self.clear_unedited_field(&mut policy);
            Unroutable::Reject
        };

        let update = PolicyUpdate::from_proto("policy", policy, unroutable, encoding)?;
        Ok(update.into_policy())
    }

    /// Sets the revision, author and time of `records`, whose queues must be distinct.
    ///
    /// Fails if applying them would exceed the limit on the number or the total size of policies.
    pub(super) fn assign_revisions(
        &self,
        records: &mut [PolicyRecord],
        metadata: &ChangeMetadata,
    ) -> Result<()> {
        self.check_capacity(records)?;

        for (record, revision) in records.iter_mut().zip(self.revision + 1..) {
            record.revision = revision;
            record.author = metadata.author.clone();
            record.time_ms = metadata.time_ms;
        }
        Ok(())
    }

    fn prepare_record(
        &self,
        mut record: PolicyRecord,
        etag: &str,
        metadata: &ChangeMetadata,
    ) -> Result<PolicyRecord> {
        if let Some(violation) = validate_comment("comment", &record.comment) {
            return Err(Error::Invalid(vec![violation]));
        }
        self.check_etag(&record.queue, etag)?;

        self.assign_revisions(std::slice::from_mut(&mut record), metadata)?;
        Ok(record)
    }

    /// Fails unless `etag` is empty or is the current etag of the policy `key`, or that of its deletion.
    fn check_etag(&self, key: &str, etag: &str) -> Result<()> {
        let deletion = self.deletions.find_record(key);
        if etag.is_empty() || deletion.is_some_and(|record| record.to_etag() == etag) {
            return Ok(());
        }

        let current_state = match self.get(key).map(|policy| &policy.record) {
            Some(current) if current.to_etag() == etag => return Ok(()),
            Some(current) => format!(
                "is now at revision {}, by {:?}",
                current.revision, current.author
            ),
            None => "does not exist".into(),
        };
        Err(Error::StaleEtag(format!(
            "the etag {:?} is stale: the policy of {:?} {current_state}",
            truncate_for_message(etag),
            truncate_for_message(key)
        )))
    }

    fn check_capacity(&self, records: &[PolicyRecord]) -> Result<()> {
        let mut policy_count = self.by_key.len();
        let mut total_bytes = self.total_bytes;
        for record in records {
            if let Some(replaced) = self.get(&record.queue) {
                policy_count -= 1;
                total_bytes -= replaced.record.count_bytes();
            }
            if !record.deleted {
                policy_count += 1;
                total_bytes += record.count_bytes();
            }
        }

        if policy_count > MAX_POLICY_COUNT || total_bytes > MAX_TOTAL_BYTES {
            let message = format!(
                "the change would result in {policy_count} policies totalling {total_bytes} bytes, \
                 but the limits are {MAX_POLICY_COUNT} policies and {MAX_TOTAL_BYTES} bytes: \
                 delete unused policies first"
            );
            return Err(Error::precondition("POLICY_STORE_FULL", message));
        }
        Ok(())
    }
}

/// Checks the size of a batch, and that it updates no queue twice.
fn validate_batch(updates: &[PolicyUpdate]) -> Result<()> {
    let count = updates.len();
    if count == 0 {
        return Err(Error::invalid(
            "policies",
            "REQUIRED",
            "at least one policy is required",
        ));
    }
    if count > MAX_BATCH_SIZE {
        let message = format!("a request may set at most {MAX_BATCH_SIZE} policies, not {count}");
        let violation =
            build_limit_violation("policies", "TOO_MANY", message, count, MAX_BATCH_SIZE);
        return Err(Error::Invalid(vec![violation]));
    }

    let mut seen_queues = HashSet::new();
    let mut violations = Vec::new();
    for update in updates {
        if !seen_queues.insert(update.queue()) {
            let field = format!("{}.queue", update.field());
            let message = format!(
                "the queue {:?} has an earlier policy in this request",
                truncate_for_message(update.queue())
            );
            violations.push(Violation::new(field, "DUPLICATE", message));
        }
    }

    if violations.is_empty() {
        Ok(())
    } else {
        Err(Error::Invalid(violations))
    }
}
