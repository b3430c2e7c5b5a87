//! Adds a job's labels to its events when they are read. Labels can be large and never change, so neither the
//! scheduler nor a stored event has a copy of them.

use std::{collections::BTreeMap, sync::Arc};

use foldhash::HashMap;
use parking_lot::RwLock;

use super::reader_pool::ReaderPool;
use crate::{error::Result, job::JobId, pb};

const MAX_CACHE_BYTES: usize = 16 << 20;
/// An estimate of the memory for one job, or one label, excluding its text.
const ENTRY_OVERHEAD_BYTES: usize = 128;

pub type Labels = BTreeMap<String, String>;

pub fn estimate_label_bytes(labels: &Labels) -> usize {
    labels
        .iter()
        .map(|(name, value)| ENTRY_OVERHEAD_BYTES + name.len() + value.len())
        .sum()
}

/// Adds to a stored `event` its job's `labels`, and the attempt that version 0.1.0 did not store.
pub fn add_derived_fields(event: &mut pb::JobEvent, labels: &Labels) {
    event.labels.clone_from(labels);
    event.attempt = event.attempt.max(1);
}

/// The labels of recently watched jobs, which all watchers share.
pub struct LabelCache {
    reader_pool: Arc<ReaderPool>,
    entries: RwLock<CacheEntries>,
    /// Held during a read of the store, so that the watchers of one event cause one read.
    load_lock: tokio::sync::Mutex<()>,
}

#[derive(Default)]
struct CacheEntries {
    labels_by_job: HashMap<JobId, Arc<Labels>>,
    total_bytes: usize,
}

impl LabelCache {
    pub fn new(reader_pool: Arc<ReaderPool>) -> Self {
        Self {
            reader_pool,
            entries: RwLock::default(),
            load_lock: tokio::sync::Mutex::default(),
        }
    }

    /// A full cache is cleared first.
    pub fn insert_labels(&self, jobs: impl Iterator<Item = (JobId, Arc<Labels>)>) {
        let mut entries = self.entries.write();
        for (job_id, labels) in jobs {
            if entries.total_bytes > MAX_CACHE_BYTES {
                *entries = CacheEntries::default();
            }
            let label_bytes = ENTRY_OVERHEAD_BYTES + estimate_label_bytes(&labels);
            if entries.labels_by_job.insert(job_id, labels).is_none() {
                entries.total_bytes += label_bytes;
            }
        }
    }

    /// Returns the labels of each of `job_ids`. A job that has expired has none.
    pub async fn get_labels(&self, job_ids: Vec<JobId>) -> Result<Vec<Arc<Labels>>> {
        if let Some(labels) = self.find_cached_labels(&job_ids) {
            return Ok(labels);
        }
        let _load_guard = self.load_lock.lock().await;
        if let Some(labels) = self.find_cached_labels(&job_ids) {
            return Ok(labels);
        }

        let store_ids = job_ids.clone();
        let labels = self
            .reader_pool
            .read_store(move |store| store.list_job_labels(&store_ids))
            .await?;
        let labels: Vec<_> = labels.into_iter().map(Arc::new).collect();
        self.insert_labels(job_ids.into_iter().zip(labels.iter().cloned()));
        Ok(labels)
    }

    /// Returns `None` unless every job is cached.
    fn find_cached_labels(&self, job_ids: &[JobId]) -> Option<Vec<Arc<Labels>>> {
        let entries = self.entries.read();
        job_ids
            .iter()
            .map(|job_id| entries.labels_by_job.get(job_id).cloned())
            .collect()
    }
}
