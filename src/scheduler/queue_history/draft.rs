//! [`QueueDraft`]: the next revision while it is edited, and [`QueueUpdate`]: that revision once it is loaded.

use std::{collections::BTreeMap, mem, sync::Arc};

use prost::Message;

use super::{
    edit::QueueEdit,
    history::{MAX_HISTORY_BYTES, QueueRevision},
    key_check::KeyCheck,
    layers::{Boost, FileSet, QueueLayers},
};
use crate::{
    error::{Error, Result, truncate_for_message},
    pb::{self, QueueRevisionKind},
    queues::{ConfigSource, Overrides, QueueConfig},
    scheduler::state::{SchedulingState, diagnostics_to_error},
};

/// The limit on the keys that one warning lists.
const MAX_LISTED_KEYS: usize = 10;

#[derive(Clone)]
pub struct RevisionMetadata {
    pub kind: QueueRevisionKind,
    pub author: String,
    pub comment: String,
    pub time_ms: i64,
}

/// A valid revision, which the writer publishes if its parent is still the latest.
pub struct QueueUpdate {
    pub(in crate::scheduler) parent_etag: String,
    pub(in crate::scheduler) revision: QueueRevision,
    /// The files that the history may not have yet, by digest.
    pub(in crate::scheduler) new_files: BTreeMap<String, Arc<FileSet>>,
    /// Set if the base was read from disk.
    pub(in crate::scheduler) disk_digest: Option<String>,
    pub(in crate::scheduler) files: Vec<pb::ConfigFile>,
    pub(in crate::scheduler) overrides: Overrides,
    /// The result of loading `files` and `overrides`.
    pub(in crate::scheduler) declared: Arc<QueueConfig>,
    pub(in crate::scheduler) warnings: Vec<pb::Finding>,
    pub validate_only: bool,
}

#[cfg(test)]
impl QueueUpdate {
    /// The update of a start or a reload that reads `files`.
    pub fn from_files(
        state: &SchedulingState,
        files: Vec<pb::ConfigFile>,
        kind: QueueRevisionKind,
    ) -> Result<Self> {
        let metadata = RevisionMetadata {
            kind,
            author: String::new(),
            comment: String::new(),
            time_ms: 0,
        };
        let config = crate::scheduler::load_queues("files", &files)?;

        let mut draft = QueueDraft::new(state, metadata);
        draft.set_disk_files(FileSet { files }, config);
        draft.load_update()
    }
}

pub struct QueueDraft<'a> {
    state: &'a SchedulingState,
    metadata: RevisionMetadata,
    layers: QueueLayers,
    new_files: BTreeMap<String, Arc<FileSet>>,
    /// The digest of the files from disk, and the result of loading them without overrides.
    disk_config: Option<(String, Arc<QueueConfig>)>,
    key_check: KeyCheck,
    warnings: Vec<pb::Finding>,
}

impl<'a> QueueDraft<'a> {
    /// A draft that equals the latest revision of `state`.
    pub fn new(state: &'a SchedulingState, metadata: RevisionMetadata) -> Self {
        Self {
            state,
            metadata,
            layers: state.queue_history.get_latest().layers.clone(),
            new_files: BTreeMap::new(),
            disk_config: None,
            key_check: KeyCheck::default(),
            warnings: Vec::new(),
        }
    }

    /// Replaces the base with `files`, from which `config` was loaded.
    pub fn set_disk_files(&mut self, files: FileSet, config: Arc<QueueConfig>) {
        let digest = self.add_files(files);
        self.layers
            .apply_edit(&QueueEdit::default(), Some(digest.clone()));
        self.disk_config = Some((digest, config));
    }

    /// Applies `edit` until `ttl_ms` has elapsed, or permanently.
    pub fn apply_edit(&mut self, mut edit: QueueEdit, ttl_ms: Option<i64>) {
        let mut unknown_keys = edit.removed_keys.clone();
        unknown_keys.retain(|key| !self.layers.has_override(key));
        if !unknown_keys.is_empty() {
            let message = format!(
                "there is no override of {} to remove; to remove a property of the files, set it to an empty value",
                format_keys(unknown_keys.iter())
            );
            self.add_warning("NO_OVERRIDE", message);
        }

        self.key_check = mem::take(&mut edit.key_check);
        let files_digest = edit.files.take().map(|files| self.add_files(files));
        match ttl_ms {
            None => self.layers.apply_edit(&edit, files_digest),
            Some(ttl_ms) => self.layers.add_boost(Boost {
                revision: self.get_revision_number(),
                expire_time_ms: self.metadata.time_ms.saturating_add(ttl_ms),
                properties: edit.properties,
                removed_keys: edit.removed_keys,
                files_digest,
            }),
        }
    }

    /// Restores the layers of `revision`, except the boosts that have expired since.
    pub fn restore_revision(&mut self, revision: &QueueRevision) {
        self.layers = revision.layers.clone();
        self.layers.remove_expired_boosts(self.metadata.time_ms);
    }

    pub fn remove_boost(&mut self, revision: i64) {
        self.layers.remove_boost(revision);
    }

    /// Loads and validates the draft. Hadoop's refresh rules do not apply to a start or an expiry, which have no caller
    /// that could stop a queue first.
    pub fn load_update(mut self) -> Result<QueueUpdate> {
        self.validate_limits()?;
        let digest = self.layers.get_files_digest();
        let overrides = self.layers.merge_overrides();

        // The active properties are always accepted, even if the fleet's capacity has fallen below their absolute
        // resources.
        let is_active = digest == self.get_parent().layers.get_files_digest()
            && overrides == self.state.queues.files().overrides;
        let is_refresh = !is_active
            && !matches!(
                self.metadata.kind,
                QueueRevisionKind::Start | QueueRevisionKind::Expiry
            );
        let previous = is_refresh.then(|| self.state.queues.declared());
        let declared = self.load_layers(&self.layers, previous, &self.key_check)?;

        let files = self.get_files(digest)?.files.clone();
        let summary = self.build_summary(&overrides);

        if summary.replaces_files && !self.new_files.is_empty() && !overrides.is_empty() {
            let message = format!(
                "these overrides still take precedence over the new files: {}",
                format_keys(overrides.keys())
            );
            self.add_warning("OVERRIDES_REMAIN", message);
        }
        if files.is_empty() && self.state.queues.declared().is_builtin() && !declared.is_builtin() {
            let message = "a Hadoop property replaces the built-in queue, so Hadoop's defaults now apply, such as \
                           maximum-applications and the minimum allocation";
            self.add_warning("BUILTIN_REPLACED", message.into());
        }
        if self.metadata.kind != QueueRevisionKind::Expiry {
            self.check_expiries();
        }
        self.add_config_warnings(&declared);

        Ok(QueueUpdate {
            parent_etag: self.get_parent().summary.etag.clone(),
            revision: QueueRevision {
                summary,
                layers: self.layers,
            },
            new_files: self.new_files,
            disk_digest: self.disk_config.map(|(digest, _)| digest),
            files,
            overrides,
            declared,
            warnings: self.warnings,
            validate_only: false,
        })
    }

    fn get_parent(&self) -> &'a QueueRevision {
        self.state.queue_history.get_latest()
    }

    fn get_revision_number(&self) -> i64 {
        self.get_parent().summary.revision + 1
    }

    /// Returns the digest of `files`.
    fn add_files(&mut self, files: FileSet) -> String {
        let digest = files.compute_digest();
        self.new_files.insert(digest.clone(), Arc::new(files));
        digest
    }

    fn get_files(&self, digest: &str) -> Result<&Arc<FileSet>> {
        match self.new_files.get(digest) {
            Some(files) => Ok(files),
            None => self.state.queue_history.get_file_set(digest),
        }
    }

    fn add_warning(&mut self, reason: &str, message: String) {
        self.warnings.push(pb::Finding {
            severity: pb::Severity::Warning.into(),
            reason: reason.into(),
            message,
            ..Default::default()
        });
    }

    fn validate_limits(&self) -> Result<()> {
        self.layers.validate_limits()?;

        let mut byte_count = 0;
        for digest in self.layers.iter_digests() {
            byte_count += self.get_files(digest)?.encoded_len();
        }
        if byte_count > MAX_HISTORY_BYTES {
            let message = format!(
                "the files of the base and the boosts would have {byte_count} bytes, and the limit is {MAX_HISTORY_BYTES}"
            );
            return Err(Error::invalid("files", "TOO_LARGE", message));
        }
        Ok(())
    }

    /// Loads `layers`, and checks that they may replace `previous` in a running gateway.
    fn load_layers(
        &self,
        layers: &QueueLayers,
        previous: Option<&QueueConfig>,
        key_check: &KeyCheck,
    ) -> Result<Arc<QueueConfig>> {
        let digest = layers.get_files_digest();
        let overrides = layers.merge_overrides();
        let has_new_files = self.new_files.contains_key(digest);
        let field = if has_new_files { "files" } else { "properties" };

        let config = match &self.disk_config {
            Some((disk_digest, config)) if disk_digest == digest && overrides.is_empty() => {
                config.clone()
            }
            _ => {
                let files = &self.get_files(digest)?.files;
                let source = ConfigSource::new(files, &overrides);
                let mut result = QueueConfig::load_source(source, previous);
                if result.is_err() && !has_new_files && QueueConfig::needs_earlier_rules(files) {
                    result = QueueConfig::load_stored(source);
                }
                Arc::new(result.map_err(|diagnostics| {
                    diagnostics_to_error(field, key_check.collect_errors(&diagnostics))
                })?)
            }
        };

        let mut errors = key_check.collect_errors(config.diagnostics());
        if let Some(previous) = previous
            && let Err(diagnostics) =
                previous.check_refresh(&config, &self.state.clusters.sum_capacity())
        {
            errors.extend(diagnostics);
        }

        if errors.is_empty() {
            Ok(config)
        } else {
            Err(diagnostics_to_error(field, errors))
        }
    }

    /// Warns if the boosts cannot be reverted in the order in which they expire.
    fn check_expiries(&mut self) {
        let mut layers = self.layers.clone();

        while let Some(boost) = layers
            .boosts()
            .iter()
            .min_by_key(|boost| boost.expire_time_ms)
        {
            let (revision, expire_time_ms) = (boost.revision, boost.expire_time_ms);
            layers.remove_expired_boosts(expire_time_ms);

            if let Err(error) = self.load_layers(&layers, None, &KeyCheck::default()) {
                let message = format!(
                    "the boost of revision {revision} will remain active when it expires, because the result would be invalid: {}",
                    format_load_error(error)
                );
                self.add_warning("REVERT_INVALID", message);
                return;
            }
        }
    }

    /// Adds the warnings of `declared`: all if the update has files, and otherwise those that it causes.
    fn add_config_warnings(&mut self, declared: &QueueConfig) {
        let known_warnings = if self.new_files.is_empty() {
            self.state.queues.declared().diagnostics()
        } else {
            &[]
        };
        let warnings = declared.diagnostics().iter();
        self.warnings.extend(
            warnings
                .filter(|warning| !known_warnings.contains(warning))
                .cloned(),
        );
    }

    fn build_summary(&self, overrides: &Overrides) -> pb::QueueRevision {
        let revision = self.get_revision_number();
        let parent_layers = &self.get_parent().layers;
        let new_boost = self.layers.boosts().last();
        let new_boost = new_boost.filter(|boost| boost.revision == revision);

        let mut previous_overrides = parent_layers.merge_overrides();
        let mut properties = overrides.clone();
        properties.retain(|key, value| previous_overrides.get(key) != Some(value));
        previous_overrides.retain(|key, _| !overrides.contains_key(key));

        pb::QueueRevision {
            revision,
            // The time distinguishes revisions whose number is reused after a restore.
            etag: format!("{revision}-{:x}", self.metadata.time_ms),
            kind: self.metadata.kind.into(),
            author: self.metadata.author.clone(),
            create_time: pb::to_timestamp(self.metadata.time_ms),
            comment: self.metadata.comment.clone(),
            properties,
            remove_properties: previous_overrides.into_keys().collect(),
            replaces_files: self.layers.get_files_digest() != parent_layers.get_files_digest(),
            expire_time: new_boost.and_then(|boost| pb::to_timestamp(boost.expire_time_ms)),
        }
    }
}

/// Describes the first reason for which [`QueueDraft::load_update`] failed.
pub fn format_load_error(error: Error) -> String {
    match error {
        Error::Invalid(violations) => violations
            .into_iter()
            .next()
            .map_or_default(|violation| violation.message),
        error => error.to_string(),
    }
}

fn format_keys<'a>(keys: impl ExactSizeIterator<Item = &'a String>) -> String {
    let omitted_count = keys.len().saturating_sub(MAX_LISTED_KEYS);
    let listed_keys: Vec<_> = keys
        .take(MAX_LISTED_KEYS)
        .map(|key| truncate_for_message(key))
        .collect();

    match omitted_count {
        0 => listed_keys.join(", "),
        _ => format!("{} and {omitted_count} more", listed_keys.join(", ")),
    }
}
