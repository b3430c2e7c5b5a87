//! Watches of job events and policies. Each watcher pulls from the cache of recent events, or else from the store, so a
//! slow watcher does not delay the writer or the other watchers.

use std::{mem, sync::Arc};

use parking_lot::RwLock;
use prost::Message;
use tokio::sync::watch;

use super::{
    event_labels::{LabelCache, Labels, add_derived_fields},
    reader_pool::ReaderPool,
    recent_events::{FilteredEvents, RecentEvents},
    snapshot::Snapshot,
};
use crate::{
    error::{Error, Result},
    federation::PolicyRecord,
    job::JobId,
    pb,
    store::MAX_PAGE_BYTES,
};

/// Limits the memory for one lookup, because one job can have 512 KiB of labels.
const LABEL_BATCH_SIZE: usize = 50;

pub struct WatchCache {
    reader_pool: Arc<ReaderPool>,
    recent_events: RwLock<RecentEvents>,
    label_cache: LabelCache,
    latest_cursor: watch::Sender<i64>,
    latest_revision: watch::Sender<i64>,
}

impl WatchCache {
    pub fn new(reader_pool: Arc<ReaderPool>) -> Self {
        Self {
            label_cache: LabelCache::new(reader_pool.clone()),
            reader_pool,
            recent_events: RwLock::default(),
            latest_cursor: watch::Sender::default(),
            latest_revision: watch::Sender::default(),
        }
    }

    /// Caches `events`, and wakes the watchers whose position `snapshot` has passed.
    pub fn publish_events(&self, snapshot: &Snapshot, events: &[pb::JobEvent]) {
        self.cache_events(events);
        send_if_changed(&self.latest_cursor, snapshot.counters.last_event_cursor);
        send_if_changed(&self.latest_revision, snapshot.state.policies.revision());
    }

    /// Caches the labels of new `jobs`, so that watchers do not read the store for their first events.
    pub fn cache_labels<'a>(&self, jobs: impl Iterator<Item = (JobId, &'a Labels)>) {
        if self.latest_cursor.receiver_count() > 0 {
            let jobs = jobs.map(|(job_id, labels)| (job_id, Arc::new(labels.clone())));
            self.label_cache.insert_labels(jobs);
        }
    }

    /// Retains the events whose job has all of `required_labels`, with that job's labels, up to the size of one response.
    async fn filter_by_labels(
        &self,
        candidates: FilteredEvents,
        required_labels: &Labels,
    ) -> Result<FilteredEvents> {
        let mut filtered = FilteredEvents {
            events: Vec::new(),
            last_cursor: candidates.last_cursor,
        };
        let mut total_bytes = 0;

        let mut remaining_events = candidates.events.into_iter();
        while !remaining_events.as_slice().is_empty() {
            let batch = remaining_events.as_slice().iter().take(LABEL_BATCH_SIZE);
            let job_ids = batch.map(|event| event.job_id.parse());
            let batch_labels = self
                .label_cache
                .get_labels(job_ids.collect::<Result<_>>()?)
                .await?;

            for (labels, mut event) in batch_labels.into_iter().zip(&mut remaining_events) {
                let has_label = |(name, value)| labels.get(name) == Some(value);
                if !required_labels.iter().all(has_label) {
                    continue;
                }

                add_derived_fields(&mut event, &labels);
                total_bytes += event.encoded_len();
                if total_bytes > MAX_PAGE_BYTES && !filtered.events.is_empty() {
                    filtered.last_cursor = event.cursor - 1;
                    return Ok(filtered);
                }
                filtered.events.push(event);
            }
        }
        Ok(filtered)
    }

    fn cache_events(&self, events: &[pb::JobEvent]) {
        let mut recent_events = self.recent_events.write();
        // Only a resumed watch can need events from a time without watchers, and it reads the store.
        if self.latest_cursor.receiver_count() == 0 {
            recent_events.clear();
        } else {
            recent_events.append_events(events);
        }
    }

    /// Waits for revisions of any policy after `after_revision`. Fails if retention has removed a revision above
    /// `tolerate_gaps_until`.
    pub async fn wait_for_policies(
        &self,
        after_revision: i64,
        tolerate_gaps_until: i64,
    ) -> Result<Vec<PolicyRecord>> {
        let mut latest_revision = self.latest_revision.subscribe();
        latest_revision
            .wait_for(|revision| *revision > after_revision)
            .await
            .ok();
        let records = self
            .reader_pool
            .read_store(move |store| store.list_policies_after(after_revision))
            .await?;

        let mut previous_revision = after_revision;
        for record in &records {
            if record.revision > previous_revision.max(tolerate_gaps_until) + 1 {
                return Err(Error::CursorExpired);
            }
            previous_revision = record.revision;
        }
        Ok(records)
    }
}

fn send_if_changed(sender: &watch::Sender<i64>, value: i64) {
    sender.send_if_modified(|current| mem::replace(current, value) != value);
}

/// One watcher's position in the stream of job events.
pub struct EventWatch {
    cache: Arc<WatchCache>,
    latest_cursor: watch::Receiver<i64>,
    cursor: i64,
    /// A watch from cursor 0 requests all retained events, so those that had expired at its start are not a gap.
    initial_expired_cursor: i64,
}

impl EventWatch {
    pub(super) fn new(cache: Arc<WatchCache>, cursor: i64) -> Self {
        Self {
            latest_cursor: cache.latest_cursor.subscribe(),
            cache,
            cursor,
            initial_expired_cursor: 0,
        }
    }

    /// Fails if retention has removed events after `cursor`, unless `cursor` is 0.
    pub(super) async fn seek_to_cursor(&mut self, cursor: i64) -> Result<()> {
        let expired_cursor = self
            .cache
            .reader_pool
            .read_store(|store| store.get_expired_cursor())
            .await?;
        if cursor != 0 && cursor < expired_cursor {
            return Err(Error::CursorExpired);
        }

        self.cursor = cursor;
        self.initial_expired_cursor = expired_cursor;
        Ok(())
    }

    pub fn cursor(&self) -> i64 {
        self.cursor
    }

    /// Waits for events after the cursor and advances it. Returns those that match `filter` and whose job has all
    /// of `required_labels`, which may be none. Unless `users` is empty, `filter` must reject the events of all other users.
    pub async fn receive_events(
        &mut self,
        users: &[String],
        filter: impl Fn(&pb::JobEvent) -> bool,
        required_labels: &Labels,
    ) -> Result<Vec<pb::JobEvent>> {
        let candidates = self.wait_for_events(users, filter).await?;
        let filtered = self
            .cache
            .filter_by_labels(candidates, required_labels)
            .await?;

        self.cursor = filtered.last_cursor;
        Ok(filtered.events)
    }

    async fn wait_for_events(
        &mut self,
        users: &[String],
        filter: impl Fn(&pb::JobEvent) -> bool,
    ) -> Result<FilteredEvents> {
        let cursor = self.cursor;
        let latest_cursor = self
            .latest_cursor
            .wait_for(|latest| *latest > cursor)
            .await
            .map_or(cursor, |latest| *latest);
        let cached = self
            .cache
            .recent_events
            .read()
            .find_events(cursor, users, &filter);
        if let Some(cached) = cached {
            return Ok(cached);
        }

        let read = self.cache.reader_pool.read_store(move |store| {
            let events = store.list_events_after(cursor)?;
            Ok((events, store.get_expired_cursor()?))
        });
        let (mut events, expired_cursor) = read.await?;
        if expired_cursor > cursor.max(self.initial_expired_cursor) {
            return Err(Error::CursorExpired);
        }

        let last_cursor = events.last().map_or(latest_cursor, |event| event.cursor);
        events.retain(filter);
        Ok(FilteredEvents {
            events,
            last_cursor,
        })
    }
}
