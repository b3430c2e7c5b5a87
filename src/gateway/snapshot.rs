//! The committed state that is visible to readers.

use std::sync::Arc;

use crate::scheduler::{Counters, SchedulerConfig, SchedulingState};

/// Which replica accepts writes.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    Leader,
    /// The leader is the replica at this address.
    Follower(String),
    /// Writes are currently rejected, for this reason.
    Unavailable(String),
}

/// An immutable copy of the state after one commit.
#[derive(Clone)]
pub struct Snapshot {
    pub state: SchedulingState,
    pub counters: Counters,
    pub role: Role,
    /// The leader's term. Each start or takeover increments it.
    pub epoch: i64,
    /// The key with which replicas authenticate each other.
    pub secret: Arc<str>,
    /// See [`crate::store::Leadership::recovery_time_ms`].
    pub recovery_time_ms: i64,
}

impl Snapshot {
    /// Returns the snapshot of a replica that has not loaded the store yet.
    pub(super) fn new_empty(config: Arc<SchedulerConfig>) -> Self {
        Self {
            state: SchedulingState::new(config),
            counters: Counters::default(),
            role: Role::Unavailable("the replica is starting".into()),
            epoch: 0,
            secret: "".into(),
            recovery_time_ms: 0,
        }
    }
}
