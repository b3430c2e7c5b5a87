//! An index of the deleted policies, through which their histories can be found.

use std::sync::Arc;

use imbl::OrdMap;

use super::record::PolicyRecord;

/// Above this limit, the oldest deletion is evicted from the index. Its history remains in the store.
const MAX_DELETIONS: usize = 10_000;

/// The deletion records of the most recently deleted policies. A clone takes constant time.
#[derive(Clone, Debug, Default)]
pub struct Deletions {
    by_revision: OrdMap<i64, Arc<PolicyRecord>>,
    revision_by_key: OrdMap<String, i64>,
}

impl Deletions {
    /// Indexes `record`. Its policy must not be in the index.
    pub(super) fn insert_record(&mut self, record: PolicyRecord) {
        self.revision_by_key
            .insert(record.queue.clone(), record.revision);
        self.by_revision.insert(record.revision, Arc::new(record));

        if self.by_revision.len() > MAX_DELETIONS
            && let Some((_, oldest)) = self.by_revision.get_min().cloned()
        {
            self.remove_key(&oldest.queue);
        }
    }

    pub(super) fn remove_key(&mut self, key: &str) {
        if let Some(revision) = self.revision_by_key.remove(key) {
            self.by_revision.remove(&revision);
        }
    }

    pub(super) fn find_record(&self, key: &str) -> Option<&PolicyRecord> {
        let revision = self.revision_by_key.get(key)?;
        self.by_revision.get(revision).map(Arc::as_ref)
    }

    pub fn count_records(&self) -> usize {
        self.by_revision.len()
    }

    /// Iterates over the deletions below `revision`, newest first.
    pub fn iter_before(&self, revision: i64) -> impl Iterator<Item = &PolicyRecord> {
        let entries = self.by_revision.range(..revision).rev();
        entries.map(|(_, record)| &**record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn oldest_deletion_is_evicted_above_the_limit() {
        let last_revision = MAX_DELETIONS as i64 + 1;
        let mut deletions = Deletions::default();
        for revision in 1..=last_revision {
            deletions.insert_record(PolicyRecord {
                queue: format!("q{revision}"),
                revision,
                ..PolicyRecord::default()
            });
        }

        let records = deletions.iter_before(i64::MAX);
        let revisions: Vec<_> = records.map(|record| record.revision).collect();
        assert_eq!(revisions, Vec::from_iter((2..=last_revision).rev()));
        assert_eq!(deletions.revision_by_key.len(), MAX_DELETIONS);
    }
}
