//! The leader's cycle: apply a batch of commands, commit it, and run the periodic tasks that are due.
//!
//! Applying and committing take about the same time. The commit of a large batch is therefore deferred to the next
//! cycle, which runs it on another thread while it applies its own commands. If that commit fails, both batches fail.

use std::{sync::Arc, thread, time::Duration};

use super::{
    batch::{Batch, StoreProvider},
    budget::CycleBudget,
    command::{CommandQueue, send_responses},
    committer::{AppliedBatch, Committer, CommitterHandle},
    cycle::Cycle,
    idempotency::IdempotencyIndex,
    lease_renewal::{HEARTBEAT_INTERVAL, LeaseRenewer, RenewalThread},
    replica::ReplicaState,
    retention::RetentionSweeper,
    timer::IntervalTimer,
    usage_flusher::UsageFlusher,
};
use crate::{
    error::Result,
    gateway::{driver_manager::DriverManager, handle::Gateway, snapshot::Role},
    scheduler::SchedulerTime,
    store::{CommitHistory, PackedRecords},
};

const TICK_INTERVAL: Duration = Duration::from_secs(1);
/// A batch with fewer events is committed immediately, because pipelining would not significantly reduce its latency.
const PIPELINED_COMMIT_MIN_EVENTS: usize = 200;

#[derive(Clone, Copy, PartialEq)]
enum CycleKind {
    /// Runs a scheduling cycle only if a command was applied.
    CommandsOnly,
    /// Also runs the scheduler's timers.
    Tick,
}

struct UncommittedBatch {
    applied: AppliedBatch,
    /// Includes the batch's request ids, which are not in the store yet.
    idempotency_index: IdempotencyIndex,
}

/// The state of one term as leader. Dropping it stops the drivers.
pub struct LeaderState {
    gateway: Arc<Gateway>,
    driver_manager: DriverManager,
    tick_timer: IntervalTimer,
    heartbeat_timer: IntervalTimer,
    primary_status_timer: IntervalTimer,
    sweeper: RetentionSweeper,
    usage_flusher: UsageFlusher,
    /// `None` if the database is not shared, so that no replica can take over.
    renewal_thread: Option<RenewalThread>,
    /// The batch of the previous cycle, if its commit was deferred.
    deferred_batch: Option<UncommittedBatch>,
    /// The scheduler's budgets have deferred work to the next cycle.
    has_postponed_work: bool,
}

impl LeaderState {
    /// Begins the term for which `replica` has just been elected, and starts the drivers.
    pub fn begin_term(gateway: Arc<Gateway>, replica: &mut ReplicaState) -> Result<Self> {
        let database = &gateway.config.database;
        let renewal_thread = if database.is_shared() {
            let renewer = LeaseRenewer::new(database.clone(), replica.leadership.epoch);
            Some(RenewalThread::spawn_thread(renewer)?)
        } else {
            None
        };
        replica.scheduler.begin_leadership();

        Ok(Self {
            driver_manager: DriverManager::start(&gateway, &replica.scheduler),
            tick_timer: IntervalTimer::new(TICK_INTERVAL, Duration::ZERO),
            heartbeat_timer: IntervalTimer::new(HEARTBEAT_INTERVAL, Duration::ZERO),
            primary_status_timer: IntervalTimer::new(HEARTBEAT_INTERVAL, HEARTBEAT_INTERVAL),
            sweeper: RetentionSweeper::new(&gateway.config),
            usage_flusher: UsageFlusher::new(),
            renewal_thread,
            deferred_batch: None,
            has_postponed_work: false,
            gateway,
        })
    }

    /// Returns the timeout of the writer's wait for a message before the next cycle.
    pub fn get_idle_timeout(&self) -> Duration {
        if self.deferred_batch.is_some()
            || self.has_postponed_work
            || self.sweeper.has_backlog()
            || self.usage_flusher.has_backlog()
        {
            Duration::ZERO
        } else {
            HEARTBEAT_INTERVAL / 2
        }
    }

    pub fn has_retention_backlog(&self) -> bool {
        self.sweeper.has_backlog()
    }

    /// After an error, the caller must discard both this state and `replica`.
    pub fn run_leader_cycle(
        &mut self,
        replica: &mut ReplicaState,
        commit_history: &mut CommitHistory,
        commands: &mut CommandQueue,
        cycle: Cycle,
    ) -> Result<()> {
        if let Some(renewal_thread) = &self.renewal_thread {
            renewal_thread.begin_cycle();
        }

        // Retention runs first, because on a full disk it frees the space that the batch needs.
        let uptime = replica.elapsed();
        if self.sweeper.poll_due(uptime) {
            if let Some(deferred) = self.deferred_batch.take() {
                self.create_committer(replica, commit_history)
                    .commit_batch(deferred.applied)?;
            }
            self.sweeper.sweep_slice(replica, cycle)?;
        }

        let is_tick = self.tick_timer.poll_expiry(uptime);
        let cycle_kind = if is_tick {
            CycleKind::Tick
        } else {
            CycleKind::CommandsOnly
        };
        replica.scheduler.set_time(SchedulerTime {
            unix_time_ms: cycle.unix_time_ms,
            leader_uptime: uptime,
        });

        let batch =
            self.apply_commands(replica, commit_history, commands, cycle_kind, &cycle.budget)?;
        // A tick or postponed work can make a reservation, which changes the snapshot and not the store.
        let has_scheduled = is_tick || self.has_postponed_work;
        self.has_postponed_work = replica.scheduler.has_postponed_work();
        let has_changes = !batch.applied.changes.is_empty();
        if has_changes {
            // A commit also increments the heartbeat count.
            self.heartbeat_timer.restart_interval(uptime);
        } else {
            self.send_heartbeat_if_due(replica)?;
        }

        let is_large_batch = batch.applied.changes.events.len() >= PIPELINED_COMMIT_MIN_EVENTS;
        if is_large_batch && !cycle.is_final {
            self.deferred_batch = Some(batch);
        } else if has_scheduled || has_changes || !batch.applied.responders.is_empty() {
            self.create_committer(replica, commit_history)
                .commit_batch(batch.applied)?;
        }

        self.usage_flusher
            .run_slice(replica, &self.gateway.usage_flush_requests, cycle)?;

        if self.primary_status_timer.poll_expiry(uptime) {
            let status = replica.store.get_primary_status()?;
            commit_history.record_primary_status(&replica.leadership, status);
        }

        if let Some(renewal_thread) = &self.renewal_thread {
            renewal_thread.end_cycle();
        }
        Ok(())
    }

    fn create_committer<'a>(
        &'a mut self,
        replica: &'a mut ReplicaState,
        commit_history: &'a mut CommitHistory,
    ) -> Committer<'a> {
        Committer {
            gateway: &self.gateway,
            store: &mut replica.store,
            leadership: &mut replica.leadership,
            commit_history,
            driver_manager: &mut self.driver_manager,
        }
    }

    /// Applies `commands` to the scheduler, and commits the deferred batch if there is one.
    fn apply_commands(
        &mut self,
        replica: &mut ReplicaState,
        commit_history: &mut CommitHistory,
        commands: &mut CommandQueue,
        cycle_kind: CycleKind,
        budget: &CycleBudget,
    ) -> Result<UncommittedBatch> {
        let deferred_batch = self.deferred_batch.take();
        let deferred_index = deferred_batch
            .as_ref()
            .map(|batch| &batch.idempotency_index);
        let mut idempotency_index = IdempotencyIndex::load_records(
            commands.iter_submissions(),
            deferred_index,
            &mut replica.store,
        )?;

        let scheduler = &mut replica.scheduler;
        let mut committer = Committer {
            gateway: &self.gateway,
            store: &mut replica.store,
            leadership: &mut replica.leadership,
            commit_history,
            driver_manager: &mut self.driver_manager,
        };
        let (responders, submission_writes, changes, new_records) = thread::scope(|scope| {
            let mut committer_handle = match deferred_batch {
                Some(deferred) if !commands.is_empty() => {
                    committer.spawn_commit(scope, deferred.applied)?
                }
                Some(deferred) => {
                    committer.commit_batch(deferred.applied)?;
                    CommitterHandle::from(committer)
                }
                None => CommitterHandle::from(committer),
            };

            let mut batch = Batch::new(scheduler, &mut committer_handle, &mut idempotency_index);
            let responders = commands.apply_commands(&mut batch, budget);
            let submission_writes = batch.into_submission_writes();
            if cycle_kind == CycleKind::Tick {
                scheduler.tick();
            } else if !responders.is_empty() || scheduler.has_postponed_work() {
                scheduler.run_cycle();
            }

            // The previous commit usually takes longer than the commands, so this adds no latency.
            let changes = scheduler.take_changes();
            let new_job_ids = submission_writes.new_jobs.keys().copied();
            let new_records = PackedRecords::for_new_jobs(&changes, new_job_ids);

            if let Err(error) = committer_handle.wait_for_store() {
                send_responses(responders, &Err(error.clone()));
                return Err(error);
            }
            Ok((responders, submission_writes, changes, new_records))
        })?;

        let applied = AppliedBatch {
            changes,
            new_records,
            snapshot: replica.build_snapshot(Role::Leader),
            submission_writes,
            responders,
        };
        Ok(UncommittedBatch {
            applied,
            idempotency_index,
        })
    }

    fn send_heartbeat_if_due(&mut self, replica: &mut ReplicaState) -> Result<()> {
        if !self.gateway.config.database.is_shared()
            || !self.heartbeat_timer.poll_expiry(replica.elapsed())
        {
            return Ok(());
        }

        let result = replica.store.send_heartbeat(&replica.leadership);
        if result.is_err() {
            self.gateway.metrics().record_commit_failure();
        }
        result
    }
}
