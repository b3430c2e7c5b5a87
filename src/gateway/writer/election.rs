//! A follower's cycle: replay the leader's journal, and take over once the leader has expired.

use std::{sync::Arc, time::Duration};

use tracing::{error, info, warn};

use super::{cycle::Cycle, replica::ReplicaState};
use crate::{
    error::Result,
    gateway::{handle::Gateway, snapshot::Role},
    store::{CommitHistory, Continuity, Leadership, Store},
};

/// A leader whose heartbeat count has not changed for this duration is replaced.
const LEADER_LEASE_DURATION: Duration = Duration::from_secs(3);
const MAX_LEASE_DOUBLINGS: i64 = 5;

pub enum ElectionOutcome {
    /// The replica's state is up to date, and it is not the leader.
    NotElected,
    Elected,
    /// The replica's state is stale, and the journal cannot update it.
    ReloadRequired,
}

#[derive(Clone, Copy)]
struct ObservedHeartbeat {
    heartbeat_count: i64,
    /// The epoch in which this count was first read.
    first_epoch: i64,
}

/// The election state of a process, which is retained when the store is reloaded.
pub struct LeaderElection {
    gateway: Arc<Gateway>,
    /// The epoch of this process's last takeover attempt.
    attempted_epoch: Option<i64>,
    last_heartbeat: Option<ObservedHeartbeat>,
}

impl LeaderElection {
    pub fn new(gateway: Arc<Gateway>) -> Self {
        Self {
            gateway,
            attempted_epoch: None,
            last_heartbeat: None,
        }
    }

    pub fn run_follower_cycle(
        &mut self,
        replica: &mut ReplicaState,
        commit_history: &mut CommitHistory,
        cycle: Cycle,
    ) -> Result<ElectionOutcome> {
        let stored = replica.store.get_leadership()?;
        let timeline = replica.store.get_timeline()?;
        let continuity = commit_history.evaluate_continuity(&stored, timeline);
        if continuity == Continuity::CommitsLost {
            let cause = "the database has lost commits";
            return recover_store(&mut replica.store, &stored, commit_history, cause, cycle);
        }

        let has_leader_advanced = stored != replica.leadership;
        if replica.has_diverged_from(&stored, timeline) {
            return Ok(ElectionOutcome::ReloadRequired);
        }
        let Some(events) = replica.replay_journal(stored.commit_count)? else {
            return Ok(ElectionOutcome::ReloadRequired);
        };
        if has_leader_advanced {
            replica.set_leadership(stored);
        }
        let previous_role = self.gateway.get_snapshot().role.clone();
        self.gateway
            .publish_snapshot(replica.build_snapshot(previous_role.clone()), &events);

        // After a failover no session lock exists, but the leader may be about to reconnect and verify the store.
        let is_session_lock_reliable = !has_leader_advanced && continuity == Continuity::Intact;
        let is_leader_absent = self.check_leader_expired(replica)
            || is_session_lock_reliable && replica.store.is_session_closed(&replica.leadership)?;
        if !is_leader_absent {
            self.publish_follower_role(replica, &previous_role);
            Ok(ElectionOutcome::NotElected)
        } else if cycle.is_final {
            Ok(ElectionOutcome::NotElected)
        } else if continuity == Continuity::Intact {
            self.acquire_leadership(replica, commit_history)
        } else {
            let cause = "the database is on a new timeline and may have lost commits";
            recover_store(
                &mut replica.store,
                &replica.leadership,
                commit_history,
                cause,
                cycle,
            )
        }
    }

    /// Whether the leader may be replaced. A false positive only causes a takeover, because the epoch fences the leader.
    fn check_leader_expired(&mut self, replica: &ReplicaState) -> bool {
        let config = &self.gateway.config;
        let leadership = &replica.leadership;
        // The leader at this address is this process or its predecessor, unless it took over after this process did.
        let is_own_leadership = leadership.address == config.address
            && self
                .attempted_epoch
                .is_none_or(|epoch| leadership.epoch <= epoch);
        let has_no_remote_leader =
            !config.database.is_shared() || is_own_leadership || leadership.address.is_empty();

        let lease_duration = self.update_lease_duration(leadership);
        has_no_remote_leader || replica.elapsed() >= lease_duration
    }

    /// Records the heartbeat count, and returns the lease duration. If a leader's first cycle took longer than its
    /// lease, replicas would replace each other indefinitely, so the lease doubles with each takeover that sent no heartbeat.
    fn update_lease_duration(&mut self, leadership: &Leadership) -> Duration {
        let heartbeat = match self.last_heartbeat {
            Some(heartbeat) if heartbeat.heartbeat_count == leadership.heartbeat_count => heartbeat,
            _ => ObservedHeartbeat {
                heartbeat_count: leadership.heartbeat_count,
                first_epoch: leadership.epoch,
            },
        };
        self.last_heartbeat = Some(heartbeat);

        let doubling_count =
            (leadership.epoch - heartbeat.first_epoch - 1).clamp(0, MAX_LEASE_DOUBLINGS);
        LEADER_LEASE_DURATION * (1 << doubling_count)
    }

    fn publish_follower_role(&self, replica: &ReplicaState, previous_role: &Role) {
        let leader_address = &replica.leadership.address;
        let role = if *leader_address == self.gateway.config.address {
            Role::Unavailable(format!(
                "the leader is another replica with the same address, {leader_address}: set a distinct --advertise on each"
            ))
        } else {
            Role::Follower(leader_address.clone())
        };
        if role == *previous_role {
            return;
        }

        match &role {
            Role::Unavailable(reason) => warn!("writes are rejected, because {reason}"),
            _ => info!(leader = leader_address, "this replica is a follower"),
        }
        self.gateway
            .publish_snapshot(replica.build_snapshot(role), &[]);
    }

    fn acquire_leadership(
        &mut self,
        replica: &mut ReplicaState,
        commit_history: &mut CommitHistory,
    ) -> Result<ElectionOutcome> {
        let config = &self.gateway.config;
        let primary_status = replica.store.get_primary_status()?;
        let is_first_attempt = self.attempted_epoch.is_none();
        // Recorded first, because the takeover may be committed even if its response is lost.
        self.attempted_epoch = Some(replica.leadership.epoch + 1);
        let Some(leadership) = replica
            .store
            .acquire_leadership(&replica.leadership, &config.address)?
        else {
            return Ok(ElectionOutcome::NotElected);
        };

        if config.database.is_shared() || !is_first_attempt {
            info!(epoch = leadership.epoch, "this replica is the leader");
        }
        commit_history.record_write(&leadership);
        commit_history.record_primary_status(&leadership, primary_status);
        replica.set_leadership(leadership);
        Ok(ElectionOutcome::Elected)
    }
}

/// Puts the jobs that may have run on hold, unless another replica has taken over since `observed`.
fn recover_store(
    store: &mut Store,
    observed: &Leadership,
    commit_history: &CommitHistory,
    cause: &str,
    cycle: Cycle,
) -> Result<ElectionOutcome> {
    let latest_epoch = commit_history.get_latest_epoch();
    if let Some(held_jobs) =
        store.recover_lost_commits(observed, latest_epoch, cycle.unix_time_ms)?
    {
        error!(
            held_jobs,
            "{cause}: jobs that may have run are on hold, see `schedgate confirm-not-run --help`"
        );
    }
    Ok(ElectionOutcome::ReloadRequired)
}
