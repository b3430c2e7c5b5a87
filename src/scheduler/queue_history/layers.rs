//! [`QueueLayers`]: the base files, the permanent overrides and the boosts, and the precedence among them.
//!
//! The field tags are part of the store's format.

use std::collections::{BTreeMap, BTreeSet};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};
use prost::Message;
use ring::digest::{Context, SHA256};

use super::edit::QueueEdit;
use crate::{
    error::{Error, Result},
    pb,
    queues::{ConfigSource, Overrides},
};

const MAX_BOOSTS: usize = 32;
/// The limit on the encoded size of all overrides, including those of boosts.
const MAX_OVERRIDE_BYTES: usize = 512 << 10;

/// Files that revisions refer to by their digest, so that they are stored once. Empty for the built-in queue.
#[derive(Clone, PartialEq, Message)]
pub struct FileSet {
    #[prost(message, repeated, tag = "1")]
    pub files: Vec<pb::ConfigFile>,
}

impl FileSet {
    /// Ignores the files' names, so that moving a directory is not a change.
    pub fn compute_digest(&self) -> String {
        let mut context = Context::new(&SHA256);
        for file in &self.files {
            context.update(&(file.content.len() as u64).to_le_bytes());
            context.update(&file.content);
        }
        URL_SAFE_NO_PAD.encode(context.finish())
    }

    /// Whether both are valid and give each key the same value, regardless of its file and line.
    pub fn has_same_values(&self, other: &Self) -> bool {
        let collect_values =
            |set: &Self| ConfigSource::new(&set.files, &Overrides::new()).collect_values();
        matches!((collect_values(self), collect_values(other)), (Ok(left), Ok(right)) if left == right)
    }
}

/// An update that ends at `expire_time_ms`.
#[derive(Clone, PartialEq, Message)]
pub struct Boost {
    /// The revision that added the boost, which identifies it.
    #[prost(int64, tag = "1")]
    pub revision: i64,
    #[prost(int64, tag = "2")]
    pub expire_time_ms: i64,
    #[prost(btree_map = "string, string", tag = "3")]
    pub properties: BTreeMap<String, String>,
    /// The keys whose earlier overrides are suspended.
    #[prost(string, repeated, tag = "4")]
    pub removed_keys: Vec<String>,
    /// The digest of the files that replace the base.
    #[prost(string, optional, tag = "5")]
    pub files_digest: Option<String>,
}

impl Boost {
    fn is_empty(&self) -> bool {
        self.properties.is_empty() && self.removed_keys.is_empty() && self.files_digest.is_none()
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct QueueLayers {
    #[prost(string, tag = "1")]
    base_digest: String,
    #[prost(btree_map = "string, string", tag = "2")]
    overrides: BTreeMap<String, String>,
    /// Oldest first. A later boost takes precedence.
    #[prost(message, repeated, tag = "3")]
    boosts: Vec<Boost>,
}

impl QueueLayers {
    pub fn from_base(base_digest: String) -> Self {
        Self {
            base_digest,
            ..Self::default()
        }
    }

    /// The permanent overrides.
    pub fn overrides(&self) -> &Overrides {
        &self.overrides
    }

    pub fn boosts(&self) -> &[Boost] {
        &self.boosts
    }

    /// The digest of the effective files.
    pub fn get_files_digest(&self) -> &str {
        self.iter_digests().last().unwrap_or(&self.base_digest)
    }

    /// The digests of the base, and then of the boosts that have files.
    pub fn iter_digests(&self) -> impl Iterator<Item = &str> {
        let boost_digests = self
            .boosts
            .iter()
            .filter_map(|boost| boost.files_digest.as_deref());
        std::iter::once(self.base_digest.as_str()).chain(boost_digests)
    }

    /// The effective overrides: the permanent ones, with each boost applied in order.
    pub fn merge_overrides(&self) -> Overrides {
        let mut overrides = self.overrides.clone();
        for boost in &self.boosts {
            for key in &boost.removed_keys {
                overrides.remove(key);
            }
            overrides.extend(boost.properties.clone());
        }
        overrides
    }

    /// Whether a permanent override or a boost sets `key`.
    pub fn has_override(&self, key: &str) -> bool {
        let mut boosts = self.boosts.iter();
        self.overrides.contains_key(key) || boosts.any(|boost| boost.properties.contains_key(key))
    }

    /// Applies `edit` permanently. The keys and files that it changes are removed from the boosts, so it takes
    /// effect immediately, and no expiry reverts it.
    pub fn apply_edit(&mut self, edit: &QueueEdit, files_digest: Option<String>) {
        let changed_keys: BTreeSet<_> = edit.iter_keys().collect();
        for boost in &mut self.boosts {
            boost
                .properties
                .retain(|key, _| !changed_keys.contains(key));
            boost.removed_keys.retain(|key| !changed_keys.contains(key));
            if files_digest.is_some() {
                boost.files_digest = None;
            }
        }
        self.boosts.retain(|boost| !boost.is_empty());

        self.overrides.retain(|key, _| !changed_keys.contains(key));
        self.overrides.extend(edit.properties.clone());
        if let Some(digest) = files_digest {
            self.base_digest = digest;
        }
    }

    pub fn add_boost(&mut self, boost: Boost) {
        self.boosts.push(boost);
    }

    pub fn remove_boost(&mut self, revision: i64) {
        self.boosts.retain(|boost| boost.revision != revision);
    }

    pub fn remove_expired_boosts(&mut self, unix_time_ms: i64) {
        self.boosts
            .retain(|boost| boost.expire_time_ms > unix_time_ms);
    }

    pub fn validate_limits(&self) -> Result<()> {
        if self.boosts.len() > MAX_BOOSTS {
            let message = format!("at most {MAX_BOOSTS} boosts can be active concurrently");
            return Err(Error::invalid("ttl", "TOO_MANY", message));
        }

        let byte_count = self.encoded_len();
        if byte_count > MAX_OVERRIDE_BYTES {
            let message = format!(
                "the overrides would have {byte_count} bytes, and the limit is {MAX_OVERRIDE_BYTES}: move them to files"
            );
            return Err(Error::invalid("properties", "TOO_LARGE", message));
        }
        Ok(())
    }
}
