//! Caches a cluster's unfinished applications between polls, so that no poll reads a long list.
//!
//! Listing an application costs a ResourceManager about as much as accepting one. Above
//! `MAX_FULL_LIST_LENGTH` applications, a poll therefore requests only the recent applications and one
//! *resync page* of the others, both by start time, and removes the applications that have finished.

use std::{
    collections::HashSet,
    ops::RangeInclusive,
    time::{Duration, Instant},
};

use crate::clusters::yarn::application::{Application, ApplicationState};

/// Up to this many applications, every poll lists all of them.
const MAX_FULL_LIST_LENGTH: usize = 1000;
const MIN_PAGE_SIZE: usize = 500;
/// Pages grow if a resync of all applications would otherwise take longer than this.
const MAX_RESYNC_DURATION: Duration = Duration::from_secs(60);
/// An application is listed shortly after its start time. A job whose application is missed despite
/// the overlap is looked up by its id.
const START_OVERLAP_MS: i64 = 50;

/// Start times in milliseconds, by the ResourceManager's clock.
pub type StartTimeRange = RangeInclusive<i64>;
const ALL_START_TIMES: StartTimeRange = 0..=i64::MAX;

#[derive(Default)]
pub struct ApplicationCache {
    apps: Vec<Application>,
    /// The start times that the current resync has not listed yet. Its end is fixed, so that the resync
    /// completes regardless of the submission rate.
    remaining_range: Option<StartTimeRange>,
    last_poll_at: Option<Instant>,
}

impl ApplicationCache {
    /// The unfinished applications, and those that the last poll listed as finished.
    pub fn apps(&self) -> &[Application] {
        &self.apps
    }

    /// Returns the disjoint ranges that this poll lists: either all start times, or a resync page
    /// followed by the recent applications.
    pub fn select_next_ranges(&mut self) -> Vec<StartTimeRange> {
        let previous_poll_at = self.last_poll_at.replace(Instant::now());
        let poll_period = previous_poll_at.map_or(MAX_RESYNC_DURATION, |poll_at| poll_at.elapsed());

        let mut start_times: Vec<_> = self
            .apps
            .iter()
            .filter(|app| app.is_unfinished())
            .map(|app| app.started_time)
            .collect();
        if start_times.len() <= MAX_FULL_LIST_LENGTH {
            return vec![ALL_START_TIMES];
        }
        start_times.sort_unstable();

        // ACLs may hide the start times.
        let recent_start = self.compute_recent_start(start_times[start_times.len() - 1]);
        if recent_start <= 0 || start_times[0] <= 0 {
            return vec![ALL_START_TIMES];
        }

        let resync_fraction = poll_period.div_duration_f64(MAX_RESYNC_DURATION).min(1.0);
        let page_size = MIN_PAGE_SIZE.max((start_times.len() as f64 * resync_fraction) as usize);
        let page_start = match &self.remaining_range {
            Some(range) if *range.start() < recent_start => *range.start(),
            _ => 0,
        };
        let first_index = start_times.partition_point(|start_time| *start_time < page_start);
        let page_end = match start_times.get(first_index + page_size - 1) {
            Some(last_start_time) => (recent_start - 1).min(*last_start_time),
            None => recent_start - 1,
        };

        vec![page_start..=page_end, recent_start..=i64::MAX]
    }

    /// Returns the start time from which applications count as recent. That includes every
    /// application that the ResourceManager has not accepted yet.
    fn compute_recent_start(&self, latest_start_time: i64) -> i64 {
        self.apps
            .iter()
            .filter(|app| app.state < ApplicationState::Accepted)
            .map(|app| app.started_time)
            .fold(latest_start_time.saturating_sub(START_OVERLAP_MS), i64::min)
    }

    /// Merges the lists of one poll: `unfinished_apps` within `ranges`, and `finished_apps`, which
    /// were listed afterwards.
    pub fn merge_lists(
        &mut self,
        ranges: &[StartTimeRange],
        mut unfinished_apps: Vec<Application>,
        finished_apps: Vec<Application>,
    ) {
        let finished_ids: HashSet<_> = finished_apps.iter().map(|app| &app.id).collect();
        unfinished_apps.retain(|app| !finished_ids.contains(&app.id));

        self.apps.retain(|app| {
            let was_requested = ranges
                .iter()
                .any(|range| range.contains(&app.started_time.max(0)));
            app.is_unfinished() && !was_requested && !finished_ids.contains(&app.id)
        });
        for app in &mut self.apps {
            app.is_stale = true;
        }
        self.apps.extend(unfinished_apps);
        self.apps.extend(finished_apps);

        self.remaining_range = self.compute_remaining_range(ranges);
    }

    fn compute_remaining_range(&self, listed_ranges: &[StartTimeRange]) -> Option<StartTimeRange> {
        let [page, recent] = listed_ranges else {
            return None;
        };

        let previous_end = self
            .remaining_range
            .as_ref()
            .map_or(i64::MAX, |range| *range.end());
        let remaining_range = page.end() + 1..=previous_end.min(recent.start() - 1);
        if remaining_range.is_empty() {
            None
        } else {
            Some(remaining_range)
        }
    }
}
