//! [`QueueHistory`]: the retained revisions of the queue configuration, and the records that store them.
//!
//! The record names and the field tags are part of the store's format.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use prost::Message;

use super::layers::{FileSet, QueueLayers};
use crate::{
    error::{Error, Result, truncate_for_message},
    pb,
    scheduler::{
        change_log::ChangeLog,
        records::{QUEUE_FILES_PREFIX, QUEUE_HISTORY_STATUS, QUEUE_REVISION_PREFIX, decode_record},
    },
};

pub(super) const MAX_REVISIONS: usize = 1000;
/// The limit on the retained revisions together with their files.
pub(super) const MAX_HISTORY_BYTES: usize = 128 << 20;

#[derive(Clone, PartialEq, Message)]
pub struct QueueRevision {
    #[prost(message, required, tag = "1")]
    pub summary: pb::QueueRevision,
    #[prost(message, required, tag = "2")]
    pub layers: QueueLayers,
}

/// The state that changes without a new revision.
#[derive(Clone, PartialEq, Message)]
struct HistoryStatus {
    /// The digest of the files on disk, as of the last start or successful reload.
    #[prost(string, tag = "1")]
    disk_digest: String,
    /// The error that prevents reverting each expired boost, by the boost's revision.
    #[prost(btree_map = "int64, string", tag = "2")]
    revert_errors: BTreeMap<i64, String>,
}

#[derive(Clone)]
pub struct QueueHistory {
    /// Never empty. Revision 0 is the built-in queue of a new store.
    revisions: BTreeMap<i64, Arc<QueueRevision>>,
    /// By digest.
    file_sets: BTreeMap<String, Arc<FileSet>>,
    status: HistoryStatus,
    /// False while the only revision is derived from the active files, and has no record.
    is_stored: bool,
}

impl QueueHistory {
    /// The history of a store that has no history records, whose active `files` therefore were read from disk.
    pub fn from_active_files(revision: i64, files: Vec<pb::ConfigFile>) -> Self {
        let file_set = FileSet { files };
        let digest = file_set.compute_digest();
        let initial_revision = QueueRevision {
            summary: pb::QueueRevision {
                revision,
                etag: revision.to_string(),
                kind: pb::QueueRevisionKind::Initial.into(),
                ..Default::default()
            },
            layers: QueueLayers::from_base(digest.clone()),
        };

        Self {
            revisions: [(revision, Arc::new(initial_revision))].into(),
            file_sets: [(digest.clone(), Arc::new(file_set))].into(),
            status: HistoryStatus {
                disk_digest: digest,
                revert_errors: BTreeMap::new(),
            },
            is_stored: false,
        }
    }

    pub fn is_stored(&self) -> bool {
        self.is_stored
    }

    pub fn get_latest(&self) -> &QueueRevision {
        let latest = self.revisions.values().next_back();
        latest.expect("the latest revision is always retained")
    }

    pub fn get_revision(&self, revision: i64) -> Result<&QueueRevision> {
        let found = self.revisions.get(&revision).map(Arc::as_ref);
        found.ok_or_else(|| Error::not_found("revision", revision))
    }

    /// The revision before the latest. The built-in queue counts only if an update, and not a start, replaced it.
    pub fn get_previous(&self) -> Result<&QueueRevision> {
        let latest = &self.get_latest().summary;
        if latest.revision <= 1 && latest.kind() != pb::QueueRevisionKind::Update {
            let message = "the queues have no earlier revision";
            return Err(Error::precondition("NO_PREVIOUS_REVISION", message));
        }
        if latest.kind() == pb::QueueRevisionKind::Expiry {
            let message = format!(
                "the latest revision, {}, is the expiry of a boost, which cannot be undone: specify the revision to restore",
                latest.revision
            );
            return Err(Error::precondition("NO_PREVIOUS_REVISION", message));
        }
        self.get_revision(latest.revision - 1)
    }

    /// Iterates over the revisions below `revision`, newest first, except revision 0.
    pub fn iter_revisions_before(&self, revision: i64) -> impl Iterator<Item = &QueueRevision> {
        let revisions = self.revisions.range(1..revision.max(1));
        revisions.rev().map(|(_, revision)| &**revision)
    }

    pub fn get_file_set(&self, digest: &str) -> Result<&Arc<FileSet>> {
        let file_set = self.file_sets.get(digest);
        file_set.ok_or_else(|| Error::Internal(format!("the queue files {digest} are not stored")))
    }

    /// Whether `files` are unchanged since they were last read from disk. If an update has replaced them, only their
    /// values count, so that a new comment or an unrelated property does not revert that update.
    pub fn matches_disk_files(&self, files: &FileSet) -> bool {
        let disk_digest = &self.status.disk_digest;
        if *disk_digest == files.compute_digest() {
            return true;
        }

        let is_replaced = self.get_latest().layers.get_files_digest() != disk_digest;
        let disk_files = self.file_sets.get(disk_digest);
        is_replaced && disk_files.is_some_and(|disk_files| disk_files.has_same_values(files))
    }

    pub fn revert_errors(&self) -> &BTreeMap<i64, String> {
        &self.status.revert_errors
    }

    /// Fails unless `etag` is empty or that of the latest revision.
    pub fn check_etag(&self, etag: &str) -> Result<()> {
        let latest = &self.get_latest().summary;
        if etag.is_empty() || etag == latest.etag {
            return Ok(());
        }
        Err(Error::StaleEtag(format!(
            "the etag {:?} is stale: the queues are now at revision {}, by {:?}",
            truncate_for_message(etag),
            latest.revision,
            latest.author
        )))
    }

    /// `new_files` are the files, by digest, that only `revision` may refer to.
    pub fn add_revision(
        &mut self,
        revision: QueueRevision,
        new_files: BTreeMap<String, Arc<FileSet>>,
    ) {
        for (digest, file_set) in new_files {
            self.file_sets.entry(digest).or_insert(file_set);
        }

        let boosts = revision.layers.boosts();
        self.status
            .revert_errors
            .retain(|id, _| boosts.iter().any(|boost| boost.revision == *id));

        self.revisions
            .insert(revision.summary.revision, Arc::new(revision));
        self.prune_revisions();
    }

    pub fn set_disk_digest(&mut self, digest: String) {
        self.status.disk_digest = digest;
    }

    pub fn set_revert_errors(&mut self, revert_errors: BTreeMap<i64, String>) {
        self.status.revert_errors = revert_errors;
    }

    /// Retains the latest revision, and as many before it as the limits allow. The files from disk are always retained.
    fn prune_revisions(&mut self) {
        let mut retained_digests = BTreeSet::new();
        let mut oldest_revision = 0;
        let mut byte_count = 0;

        for (index, (number, revision)) in self.revisions.iter().rev().enumerate() {
            let new_digests: BTreeSet<_> = revision
                .layers
                .iter_digests()
                .filter(|digest| !retained_digests.contains(*digest))
                .collect();
            let file_sets = new_digests
                .iter()
                .filter_map(|digest| self.file_sets.get(*digest));
            byte_count += revision.encoded_len();
            byte_count += file_sets.map(|files| files.encoded_len()).sum::<usize>();

            if index == MAX_REVISIONS || (index > 0 && byte_count > MAX_HISTORY_BYTES) {
                break;
            }
            retained_digests.extend(new_digests.into_iter().map(str::to_owned));
            oldest_revision = *number;
        }

        self.revisions = self.revisions.split_off(&oldest_revision);
        self.file_sets.retain(|digest, _| {
            retained_digests.contains(digest) || *digest == self.status.disk_digest
        });
    }

    /// Records the differences from `previous`, of which this is a modified clone.
    pub fn persist_changes(&mut self, previous: &Self, change_log: &mut ChangeLog) {
        let stored = Some(previous).filter(|previous| previous.is_stored);

        persist_entries(
            change_log,
            QUEUE_REVISION_PREFIX,
            stored.map(|stored| &stored.revisions),
            &self.revisions,
        );
        persist_entries(
            change_log,
            QUEUE_FILES_PREFIX,
            stored.map(|stored| &stored.file_sets),
            &self.file_sets,
        );
        if stored.is_none_or(|stored| stored.status != self.status) {
            change_log.persist_record(QUEUE_HISTORY_STATUS, &self.status);
        }
        self.is_stored = true;
    }

    /// Applies one record that [`Self::persist_changes`] wrote. A `body` of `None` is a deleted record.
    pub fn restore_record(&mut self, name: &str, body: Option<&[u8]>) -> Result<()> {
        if !self.is_stored {
            // The records replace the derived revision, and include it if it is retained.
            self.revisions.clear();
            self.file_sets.clear();
            self.is_stored = true;
        }

        if let Some(Ok(number)) = name.strip_prefix(QUEUE_REVISION_PREFIX).map(str::parse) {
            match body {
                Some(body) => self
                    .revisions
                    .insert(number, Arc::new(decode_record(name, body)?)),
                None => self.revisions.remove(&number),
            };
        } else if let Some(digest) = name.strip_prefix(QUEUE_FILES_PREFIX) {
            match body {
                Some(body) => self
                    .file_sets
                    .insert(digest.into(), Arc::new(decode_record(name, body)?)),
                None => self.file_sets.remove(digest),
            };
        } else {
            self.status = decode_record(name, body.unwrap_or_default())?;
        }
        Ok(())
    }
}

/// Writes the entries that only `current` has, and deletes those that only `stored` has. An entry never changes.
fn persist_entries<K: Ord + std::fmt::Display, M: Message>(
    change_log: &mut ChangeLog,
    prefix: &str,
    stored: Option<&BTreeMap<K, Arc<M>>>,
    current: &BTreeMap<K, Arc<M>>,
) {
    for (key, message) in current {
        if stored.is_none_or(|stored| !stored.contains_key(key)) {
            change_log.persist_record(format!("{prefix}{key}"), &**message);
        }
    }
    for key in stored.into_iter().flat_map(BTreeMap::keys) {
        if !current.contains_key(key) {
            change_log.delete_record(format!("{prefix}{key}"));
        }
    }
}
