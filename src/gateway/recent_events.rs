//! [`RecentEvents`]: the latest job events, which every watcher scans.

use std::{collections::VecDeque, hash::BuildHasher};

use foldhash::fast::RandomState;
use smallvec::SmallVec;

use crate::pb;

const MAX_CACHED_EVENTS: usize = 10_000;
const EVENT_BATCH_SIZE: usize = 300;
/// Limits the time for which one watcher holds the cache's lock.
const MAX_SCANNED_EVENTS: usize = 1000;

/// The events of a cursor range that matched a filter.
pub struct FilteredEvents {
    pub events: Vec<pb::JobEvent>,
    /// The end of the range.
    pub last_cursor: i64,
}

#[derive(Default)]
pub struct RecentEvents {
    /// The cursors are consecutive.
    events: VecDeque<pb::JobEvent>,
    /// The hash of each event's user. A watch of one user scans these, which needs no cache miss for each event.
    user_hashes: VecDeque<u64>,
    hasher: RandomState,
}

impl RecentEvents {
    pub fn clear(&mut self) {
        self.events.clear();
        self.user_hashes.clear();
    }

    /// Discards the cached events, unless they immediately precede `events`.
    pub fn append_events(&mut self, events: &[pb::JobEvent]) {
        if let (Some(last_cached), Some(first_new)) = (self.events.back(), events.first())
            && last_cached.cursor + 1 != first_new.cursor
        {
            self.clear();
        }

        for event in events {
            self.user_hashes
                .push_back(self.hasher.hash_one(&event.user));
            self.events.push_back(event.clone());
        }
        let excess_count = self.events.len().saturating_sub(MAX_CACHED_EVENTS);
        self.events.drain(..excess_count);
        self.user_hashes.drain(..excess_count);
    }

    /// Returns `None` if the event after `cursor` is not cached. Unless `users` is empty, `filter` must reject the events
    /// of all other users.
    pub fn find_events(
        &self,
        cursor: i64,
        users: &[String],
        filter: impl Fn(&pb::JobEvent) -> bool,
    ) -> Option<FilteredEvents> {
        let start_index = usize::try_from(cursor + 1 - self.events.front()?.cursor).ok()?;
        if start_index >= self.events.len() {
            return None;
        }
        let end_index = self.events.len().min(start_index + MAX_SCANNED_EVENTS);
        let expected_hashes: SmallVec<_, 2> = users
            .iter()
            .map(|user| self.hasher.hash_one(user))
            .collect();

        let mut filtered = FilteredEvents {
            events: Vec::new(),
            last_cursor: cursor,
        };
        let range = start_index..end_index;
        for (user_hash, event) in self
            .user_hashes
            .range(range.clone())
            .zip(self.events.range(range))
        {
            filtered.last_cursor += 1;
            if (users.is_empty() || expected_hashes.contains(user_hash)) && filter(event) {
                filtered.events.push(event.clone());
                if filtered.events.len() == EVENT_BATCH_SIZE {
                    break;
                }
            }
        }
        Some(filtered)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The user of each event is its cursor modulo 7.
    fn create_cache(event_count: usize) -> RecentEvents {
        let events: Vec<_> = (1..=event_count as i64)
            .map(|cursor| pb::JobEvent {
                cursor,
                user: (cursor % 7).to_string(),
                ..Default::default()
            })
            .collect();

        let mut cache = RecentEvents::default();
        for batch in events.chunks(999) {
            cache.append_events(batch);
        }
        cache
    }

    #[test]
    fn cache_read_stops_at_the_batch_size_or_the_scan_limit() {
        let cache = create_cache(1500);

        // The filter matches the multiples of `divisor`.
        for (cursor, divisor, expected_count, expected_last_cursor) in [
            (0, 1, 300, 300),
            (0, 2, 300, 600),
            (0, 100, 10, 1000),
            (1000, 100, 5, 1500),
            (0, 2000, 0, 1000),
        ] {
            let filtered = cache
                .find_events(cursor, &[], |event| event.cursor % divisor == 0)
                .unwrap();

            assert_eq!(filtered.events.len(), expected_count, "{cursor} {divisor}");
            assert_eq!(
                filtered.last_cursor, expected_last_cursor,
                "{cursor} {divisor}"
            );
        }
    }

    #[test]
    fn events_of_the_users_are_found_after_an_eviction() {
        let cache = create_cache(MAX_CACHED_EVENTS + 10);
        let users = ["2".to_owned(), "5".to_owned()];
        let filter = |event: &pb::JobEvent| users.contains(&event.user);

        assert!(cache.find_events(9, &users, filter).is_none());
        let filtered = cache.find_events(10, &users, filter).unwrap();

        let cursors: Vec<_> = filtered.events.iter().map(|event| event.cursor).collect();
        let expected: Vec<_> = (11..=1010)
            .filter(|cursor| matches!(cursor % 7, 2 | 5))
            .collect();
        assert_eq!(cursors, expected);
    }
}
