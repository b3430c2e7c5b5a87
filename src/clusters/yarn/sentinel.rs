//! The retention sentinel: a finished application whose presence proves that the ResourceManager
//! has evicted no later one. `dispatch` explains its use.

use super::application::Application;
use crate::{clock::get_unix_time_ms, clusters::runtime::DriverResult, hadoop::ApplicationId};

/// About a quarter of the 1,000 finished applications that a ResourceManager retains by default.
const MAX_CANDIDATES: usize = 256;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Candidate {
    finish_time_ms: i64,
    id: ApplicationId,
}

#[derive(Default)]
struct State {
    /// The most recently finished applications, oldest first.
    candidates: Vec<Candidate>,
    rejects_fencing: bool,
}

/// Selects the sentinel of each dispatch.
#[derive(Default)]
pub struct RetentionSentinel {
    state: parking_lot::Mutex<State>,
    creation_lock: tokio::sync::Mutex<()>,
}

impl RetentionSentinel {
    /// Adds those of `finished_apps` whose id is not in the future to the candidates.
    pub fn add_candidates(&self, finished_apps: &[Application]) {
        let now_ms = get_unix_time_ms();
        let candidates = &mut self.state.lock().candidates;
        for app in finished_apps {
            if let Ok(id) = app.id.parse::<ApplicationId>()
                && id.cluster_timestamp <= now_ms
            {
                let finish_time_ms = app.finished_time;
                candidates.push(Candidate { finish_time_ms, id });
            }
        }

        candidates.sort_unstable();
        candidates.dedup();
        candidates.drain(..candidates.len().saturating_sub(MAX_CANDIDATES));
    }

    pub fn clear(&self) {
        *self.state.lock() = State::default();
    }

    /// Returns the id of the most recently finished candidate, or an empty string if there is none.
    /// If `fixed_id` is given, only lower ids qualify.
    ///
    /// If none qualifies, one caller at a time awaits `create_sentinel`.
    pub async fn get_or_create_id(
        &self,
        fixed_id: Option<ApplicationId>,
        create_sentinel: impl Future<Output = DriverResult<SentinelCreation>>,
    ) -> DriverResult<String> {
        if let Some(application_id) = self.find_id(fixed_id) {
            return Ok(application_id);
        }
        let _creation_guard = self.creation_lock.lock().await;
        if let Some(application_id) = self.find_id(fixed_id) {
            return Ok(application_id);
        }

        let creation = create_sentinel.await?;
        let mut state = self.state.lock();
        match creation {
            SentinelCreation::Created(id) => {
                let latest = state.candidates.last();
                let finish_time_ms = latest.map_or(0, |latest| latest.finish_time_ms);
                state.candidates.push(Candidate { finish_time_ms, id });
                return Ok(id.to_string());
            }
            SentinelCreation::Rejected => state.rejects_fencing = true,
            SentinelCreation::Unauthorized => {}
        }
        Ok(String::new())
    }

    fn find_id(&self, fixed_id: Option<ApplicationId>) -> Option<String> {
        let state = self.state.lock();
        let mut ids = state.candidates.iter().map(|candidate| candidate.id);
        match ids.rfind(|id| fixed_id.is_none_or(|fixed_id| *id < fixed_id)) {
            Some(id) => Some(id.to_string()),
            None => state.rejects_fencing.then(String::new),
        }
    }
}

/// The result of submitting a fencing application as a sentinel.
pub enum SentinelCreation {
    Created(ApplicationId),
    /// No further attempt is made until the ResourceManager restarts.
    Rejected,
    /// This may be transient, so the next dispatch retries.
    Unauthorized,
}
