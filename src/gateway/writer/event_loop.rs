//! The writer's loop: load the store, follow the leader or become the leader, and restart after any failure.
//!
//! The outcome of a failed commit is treated as unknown. The in-memory state is discarded and reloaded, and the next
//! takeover ensures that a commit which is still in flight can no longer succeed.

use std::{
    panic::{AssertUnwindSafe, catch_unwind},
    sync::{Arc, mpsc},
    time::{Duration, Instant},
};

use rand::rngs::StdRng;
use tokio::sync::oneshot;
use tracing::warn;

use super::{
    budget::{BatchSizer, CycleBudget},
    command::{CommandQueue, WriterMessage},
    cycle::{Cycle, CycleTime},
    election::{ElectionOutcome, LeaderElection},
    leader::LeaderState,
    replica::ReplicaState,
};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::{handle::Gateway, snapshot::Role},
    store::CommitHistory,
};

/// The interval at which a follower, or a writer whose last cycle failed, reads the store.
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Writer {
    gateway: Arc<Gateway>,
    message_receiver: mpsc::Receiver<WriterMessage>,
    rng: StdRng,
    /// `None` if the store must be loaded.
    replica: Option<ReplicaState>,
    /// `Some` while this replica is the leader.
    leader: Option<LeaderState>,
    election: LeaderElection,
    commit_history: CommitHistory,
    commands: CommandQueue,
    batch_sizer: BatchSizer,
    sync_requests: Vec<oneshot::Sender<()>>,
    is_stopping: bool,
}

impl Writer {
    pub(in crate::gateway) fn new(
        gateway: Arc<Gateway>,
        message_receiver: mpsc::Receiver<WriterMessage>,
        rng: StdRng,
    ) -> Self {
        Self {
            election: LeaderElection::new(gateway.clone()),
            gateway,
            message_receiver,
            rng,
            replica: None,
            leader: None,
            commit_history: CommitHistory::default(),
            commands: CommandQueue::default(),
            batch_sizer: BatchSizer::default(),
            sync_requests: Vec::new(),
            is_stopping: false,
        }
    }

    /// Loads the store and runs the first cycle. Only a failure to load is returned, so that startup can report it.
    pub fn load_initial_state(&mut self) -> Result<()> {
        self.replica = Some(self.load_replica()?);
        self.run_timed_cycle(Instant::now(), Duration::ZERO).ok();
        Ok(())
    }

    /// Runs cycles until [`Gateway::stop_writer`]. Drivers are spawned on the Tokio runtime that this thread has entered.
    pub fn run_event_loop(mut self) {
        let mut previous_cycle_start = Instant::now();
        while !self.is_stopping || !self.commands.is_empty() {
            let idle_timeout = self
                .leader
                .as_ref()
                .map_or(POLL_INTERVAL, LeaderState::get_idle_timeout);
            if self.commands.is_empty()
                && let Ok(message) = self.message_receiver.recv_timeout(idle_timeout)
            {
                self.enqueue_message(message);
            }

            let cycle_start = Instant::now();
            let elapsed = cycle_start - previous_cycle_start;
            previous_cycle_start = cycle_start;
            if self.run_timed_cycle(cycle_start, elapsed).is_err() {
                self.reject_messages_until(Instant::now() + POLL_INTERVAL);
            }
        }
        self.release_leadership();
    }

    /// Runs a cycle with the system's clocks, and adapts the size of the next batch to its duration.
    fn run_timed_cycle(&mut self, cycle_start: Instant, elapsed: Duration) -> Result<()> {
        let time = CycleTime {
            unix_time_ms: get_unix_time_ms(),
            elapsed,
        };
        let budget = self.batch_sizer.create_budget(cycle_start);
        self.receive_messages(&budget);
        let was_leader = self.leader.is_some();
        let was_queue_full = self.commands.is_full(&budget);

        let result = self.run_bounded_cycle(time, budget);
        let duration = cycle_start.elapsed();
        match &self.leader {
            // The cause may be a full disk, which has space for only a small batch of deletions.
            None => self.batch_sizer = BatchSizer::default(),
            Some(leader) if was_leader => {
                self.gateway.metrics().record_cycle(duration);
                if was_queue_full || !self.commands.is_empty() || leader.has_retention_backlog() {
                    self.batch_sizer.record_full_cycle(duration);
                }
            }
            Some(_) => {}
        }
        result
    }

    /// Runs a cycle whose result does not depend on the speed of the machine.
    #[cfg(test)]
    pub fn run_cycle(&mut self, time: CycleTime) -> Result<()> {
        self.run_cycle_with_budget(time, CycleBudget::DETERMINISTIC)
    }

    #[cfg(test)]
    pub fn run_cycle_with_budget(&mut self, time: CycleTime, budget: CycleBudget) -> Result<()> {
        self.receive_messages(&budget);
        self.run_bounded_cycle(time, budget)
    }

    /// Receives the messages of one batch, without waiting.
    fn receive_messages(&mut self, budget: &CycleBudget) {
        while !self.is_stopping
            && !self.commands.is_full(budget)
            && let Ok(message) = self.message_receiver.try_recv()
        {
            self.enqueue_message(message);
        }
    }

    /// Runs the work that is due at `time` and fits in `budget`. The commit of a large batch may be deferred to the
    /// next cycle. A returned error has already been handled.
    fn run_bounded_cycle(&mut self, time: CycleTime, budget: CycleBudget) -> Result<()> {
        let result = catch_unwind(AssertUnwindSafe(|| self.try_run_cycle(time, budget)))
            .unwrap_or_else(|_| Err(Error::Internal("the writer panicked".into())));
        if let Err(error) = &result {
            self.report_cycle_failure(error);
        }

        self.complete_pending_messages();
        result
    }

    /// Whether the next cycle would follow without waiting for a message.
    #[cfg(test)]
    pub fn is_busy(&self) -> bool {
        let leader = self.leader.as_ref();
        !self.commands.is_empty()
            || leader.is_some_and(|leader| leader.get_idle_timeout().is_zero())
    }

    /// Moves the in-memory state out of `self`, so that an error or a panic discards it. It is restored only if the
    /// whole cycle succeeds, or if the cycle fails before the state can have changed.
    fn try_run_cycle(&mut self, time: CycleTime, budget: CycleBudget) -> Result<()> {
        let cycle = Cycle {
            unix_time_ms: time.unix_time_ms,
            budget,
            is_final: self.is_stopping,
        };
        let mut leader = self.leader.take();
        let mut replica = match self.replica.take() {
            Some(mut replica) => {
                replica.advance_clock(time.elapsed);
                replica
                    .scheduler
                    .set_config(self.gateway.get_scheduler_config());
                replica
            }
            None => self.load_replica()?,
        };

        if leader.is_none() {
            match self
                .election
                .run_follower_cycle(&mut replica, &mut self.commit_history, cycle)
            {
                Ok(ElectionOutcome::NotElected) => {}
                Ok(ElectionOutcome::Elected) => {
                    leader = Some(LeaderState::begin_term(self.gateway.clone(), &mut replica)?);
                }
                Ok(ElectionOutcome::ReloadRequired) => {
                    // Reloaded within this cycle, because sync requests are acknowledged at its end.
                    drop(replica);
                    replica = self.load_replica()?;
                }
                Err(error @ Error::Unavailable(_)) => {
                    replica.reconnect_store(&self.gateway.config);
                    self.replica = Some(replica);
                    return Err(error);
                }
                Err(error) => return Err(error),
            }
        }
        if let Some(leader) = &mut leader {
            leader.run_leader_cycle(
                &mut replica,
                &mut self.commit_history,
                &mut self.commands,
                cycle,
            )?;
        }

        self.replica = Some(replica);
        self.leader = leader;
        Ok(())
    }

    fn load_replica(&mut self) -> Result<ReplicaState> {
        let mut replica = ReplicaState::load_from_store(&self.gateway.config, &mut self.rng)?;
        replica
            .scheduler
            .set_config(self.gateway.get_scheduler_config());
        // This state is about to be published, so the history must include it. The election handles any lost commits.
        self.commit_history
            .evaluate_continuity(&replica.leadership, replica.timeline);

        let role = self.gateway.get_snapshot().role.clone();
        self.gateway
            .publish_snapshot(replica.build_snapshot(role), &[]);
        Ok(replica)
    }

    fn enqueue_message(&mut self, message: WriterMessage) {
        match message {
            WriterMessage::Command(command) => self.commands.push(command),
            WriterMessage::Sync(sender) => self.sync_requests.push(sender),
            WriterMessage::Stop => self.is_stopping = true,
        }
    }

    fn report_cycle_failure(&self, error: &Error) {
        // The reason is returned to callers, so it must not contain the text of an internal error.
        let reason = match error {
            Error::Internal(_) => {
                "the replica is reloading its state after an internal error".to_owned()
            }
            _ => error.to_string(),
        };
        if self.gateway.get_snapshot().role != Role::Unavailable(reason.clone()) {
            warn!(%error, "writes are rejected until the store is available again");
        }
        self.gateway.set_unavailable(reason);
    }

    /// Acknowledges the sync requests, and rejects the queued commands unless this replica is the leader.
    fn complete_pending_messages(&mut self) {
        for sender in self.sync_requests.drain(..) {
            sender.send(()).ok();
        }
        if self.commands.is_empty() || self.leader.is_some() {
            return;
        }

        let message = match &self.gateway.get_snapshot().role {
            Role::Unavailable(reason) => format!("the gateway cannot accept writes: {reason}"),
            Role::Leader | Role::Follower(_) => "this replica is not the leader".into(),
        };
        self.commands.reject_commands(&Error::Unavailable(message));
    }

    /// Rejects each message as it arrives, so that callers fail fast and do not shorten the retry delay.
    fn reject_messages_until(&mut self, deadline: Instant) {
        while let Some(remaining) = deadline.checked_duration_since(Instant::now())
            && let Ok(message) = self.message_receiver.recv_timeout(remaining)
        {
            self.enqueue_message(message);
            self.complete_pending_messages();
        }
    }

    fn release_leadership(&mut self) {
        let (Some(leader), Some(mut replica)) = (self.leader.take(), self.replica.take()) else {
            return;
        };

        // Stops the drivers before another replica can take over.
        drop(leader);
        self.gateway
            .set_unavailable("the replica is stopping".into());
        if let Err(error) = replica.store.release_leadership(&replica.leadership) {
            warn!(%error, "could not step down as leader");
        }
    }
}
