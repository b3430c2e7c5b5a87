//! A replica's in-memory copy of the store. It is discarded and reloaded whenever it may differ from the store.

use std::time::Duration;

use rand::{SeedableRng, rngs::StdRng};

use crate::{
    error::{Error, Result},
    gateway::{
        config::GatewayConfig,
        snapshot::{Role, Snapshot},
    },
    pb,
    scheduler::Scheduler,
    store::{Leadership, Store, Timeline},
};

/// A longer gap between two cycles means that the process was suspended, and is not counted in full.
const MAX_CYCLE_DURATION: Duration = Duration::from_secs(2);

/// The fields are public because the committer and the scheduler borrow them separately, on two threads.
pub struct ReplicaState {
    pub store: Store,
    pub scheduler: Scheduler,
    /// The `leader` row of the last commit that `scheduler` includes.
    pub leadership: Leadership,
    /// The server's timeline when `scheduler` was loaded.
    pub timeline: Option<Timeline>,
    /// For a follower, the time since the `leader` row last changed; for the leader, the time since its takeover.
    elapsed: Duration,
}

impl ReplicaState {
    pub fn load_from_store(config: &GatewayConfig, rng: &mut StdRng) -> Result<Self> {
        let mut store = Store::open(&*config.database)?;
        let mut scheduler = Scheduler::new(config.scheduler.clone(), StdRng::from_rng(rng));
        let leadership = store.load_scheduler(&mut scheduler)?;
        let timeline = store.get_timeline()?;
        Ok(Self {
            store,
            scheduler,
            leadership,
            timeline,
            elapsed: Duration::ZERO,
        })
    }

    /// Replaces the connection, if the database is reachable. The time without a connection does not count against
    /// the leader's lease.
    pub fn reconnect_store(&mut self, config: &GatewayConfig) {
        self.elapsed = Duration::ZERO;
        if let Ok(store) = Store::open(&*config.database) {
            self.store = store;
        }
    }

    pub fn elapsed(&self) -> Duration {
        self.elapsed
    }

    pub fn advance_clock(&mut self, cycle_duration: Duration) {
        self.elapsed += cycle_duration.min(MAX_CYCLE_DURATION);
    }

    /// Also resets [`Self::elapsed`].
    pub fn set_leadership(&mut self, leadership: Leadership) {
        self.leadership = leadership;
        self.elapsed = Duration::ZERO;
    }

    /// Whether `stored`, read on `timeline`, belongs to a history that the journal does not connect to this state.
    /// That is the case for another store, which has a different secret, and after a recovery or a database failover.
    pub fn has_diverged_from(&self, stored: &Leadership, timeline: Option<Timeline>) -> bool {
        stored.secret != self.leadership.secret
            || stored.recovery_time_ms != self.leadership.recovery_time_ms
            || timeline != self.timeline
    }

    /// Applies the commits up to `last_commit` to the scheduler. Returns their events, or `None` if any of them is
    /// missing from the journal.
    pub fn replay_journal(&mut self, last_commit: i64) -> Result<Option<Vec<pb::JobEvent>>> {
        let Some(entries) = self
            .store
            .read_journal(self.leadership.commit_count, last_commit)?
        else {
            return Ok(None);
        };

        let mut events = Vec::new();
        for entry in entries {
            // An internal error makes the writer discard the partly updated scheduler.
            let entry_events = entry
                .replay_changes(&mut self.scheduler)
                .map_err(|error| Error::Internal(error.to_string()))?;
            events.extend(entry_events);
        }
        Ok(Some(events))
    }

    pub fn build_snapshot(&self, role: Role) -> Snapshot {
        Snapshot {
            state: self.scheduler.state().clone(),
            counters: self.scheduler.counters().clone(),
            role,
            epoch: self.leadership.epoch,
            secret: self.leadership.secret.as_str().into(),
            recovery_time_ms: self.leadership.recovery_time_ms,
        }
    }
}
