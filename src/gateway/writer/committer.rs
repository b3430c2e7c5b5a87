//! The only path by which a batch takes effect: it is committed first, and then published, dispatched and acknowledged.

use std::{
    borrow::Cow,
    sync::Arc,
    thread::{self, Scope, ScopedJoinHandle},
    time::Instant,
};

use super::{
    batch::{StoreProvider, SubmissionWrites},
    command::{Committed, Responder, send_responses},
};
use crate::{
    error::{Error, Result},
    gateway::{driver_manager::DriverManager, handle::Gateway, snapshot::Snapshot},
    scheduler::Changes,
    store::{CommitBatch, CommitHistory, Leadership, PackedRecords, Store},
};

/// A batch that has been applied to the scheduler, but not committed.
pub struct AppliedBatch {
    pub changes: Changes,
    pub new_records: PackedRecords,
    pub snapshot: Snapshot,
    pub submission_writes: SubmissionWrites,
    pub responders: Vec<Responder>,
}

/// Borrows all state that a commit uses. That excludes the scheduler, which can apply the next batch concurrently.
pub struct Committer<'a> {
    pub gateway: &'a Gateway,
    pub store: &'a mut Store,
    pub leadership: &'a mut Leadership,
    pub commit_history: &'a mut CommitHistory,
    pub driver_manager: &'a mut DriverManager,
}

impl<'a> Committer<'a> {
    pub fn commit_batch(&mut self, batch: AppliedBatch) -> Result<()> {
        if let Err(error) = self.persist_batch(&batch) {
            self.gateway.metrics().record_commit_failure();
            send_responses(batch.responders, &Err(error.clone()));
            return Err(error);
        }

        let new_jobs = batch.submission_writes.new_jobs.iter();
        self.gateway.cache_labels(
            new_jobs.map(|(job_id, prepared)| (*job_id, &prepared.submission().definition.labels)),
        );

        // Freeing the replaced state can take milliseconds, so it follows the responses.
        let _previous_snapshot = self.gateway.get_snapshot();
        let changes = batch.changes;
        let snapshot = self
            .gateway
            .publish_snapshot(batch.snapshot, &changes.events);
        self.driver_manager.apply_changes(&changes);
        self.gateway.notify_long_polls(&changes);
        send_responses(
            batch.responders,
            &Ok(Arc::new(Committed { changes, snapshot })),
        );
        Ok(())
    }

    fn persist_batch(&mut self, batch: &AppliedBatch) -> Result<()> {
        if batch.changes.is_empty() {
            return Ok(());
        }

        let start_time = Instant::now();
        let SubmissionWrites { new_jobs, updates } = &batch.submission_writes;
        let commit_batch = CommitBatch {
            changes: &batch.changes,
            new_jobs: new_jobs
                .iter()
                .map(|(job_id, prepared)| (*job_id, prepared.new_job()))
                .collect(),
            new_records: Cow::Borrowed(&batch.new_records),
            submission_updates: updates,
        };
        self.store.commit_batch(self.leadership, &commit_batch)?;

        self.commit_history.record_write(self.leadership);
        self.gateway.metrics().record_commit(
            &batch.changes,
            batch.snapshot.state.queues.config(),
            start_time.elapsed(),
        );
        Ok(())
    }

    /// Commits `batch` on a new thread of `scope`.
    pub fn spawn_commit(
        mut self,
        scope: &'a Scope<'a, '_>,
        batch: AppliedBatch,
    ) -> Result<CommitterHandle<'a>> {
        let commit_thread = thread::Builder::new()
            .name("committer".into())
            .spawn_scoped(scope, move || {
                self.commit_batch(batch)?;
                Ok(self)
            })
            .map_err(|error| {
                Error::Unavailable(format!("cannot start the committer thread: {error}"))
            })?;

        Ok(CommitterHandle {
            commit_thread: Some(commit_thread),
            committer: Err(Error::Internal("the committer thread panicked".into())),
        })
    }
}

/// A committer that is either idle, or committing the previous batch on another thread.
pub struct CommitterHandle<'a> {
    commit_thread: Option<ScopedJoinHandle<'a, Result<Committer<'a>>>>,
    /// Replaced by the result of `commit_thread`, unless that thread panics.
    committer: Result<Committer<'a>>,
}

impl<'a> From<Committer<'a>> for CommitterHandle<'a> {
    fn from(committer: Committer<'a>) -> Self {
        Self {
            commit_thread: None,
            committer: Ok(committer),
        }
    }
}

impl StoreProvider for CommitterHandle<'_> {
    fn wait_for_store(&mut self) -> Result<&mut Store> {
        if let Some(commit_thread) = self.commit_thread.take()
            && let Ok(commit_result) = commit_thread.join()
        {
            self.committer = commit_result;
        }

        match &mut self.committer {
            Ok(committer) => Ok(committer.store),
            Err(error) => Err(error.clone()),
        }
    }
}
