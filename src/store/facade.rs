//! [`Store`]: every operation on the store, over one connection. Each method delegates to the module that has its SQL
//! and its documentation.

use std::{
    collections::BTreeMap,
    io::{Read, Write},
};

use super::{
    application_requests,
    backup::{self, Backup, BackupSummary},
    commit::{self, JournalMode},
    commit_batch::CommitBatch,
    connection::{AccessMode, Connection, Database},
    counts::{self, StateCounts},
    events,
    job_query::JobQuery,
    job_row::JobRow,
    jobs::{self, IdempotencyRecord},
    journal::{self, JournalEntry},
    labels,
    leader::{self, Leadership},
    list::{self, JobListPage},
    load, observations, outputs, policies,
    query::Page,
    recovery,
    request_key::IdempotencyKey,
    retention, routed_jobs, schema,
    stored_job::StoredJob,
    timeline::{PrimaryStatus, Timeline},
    usage::{self, UsageFlush, UsageQuery, UsageReportRow},
};
use crate::{
    error::Result,
    federation::PolicyRecord,
    job::{Job, JobId, OutputTail, RoutedJob},
    pb,
    scheduler::Scheduler,
};

/// One connection to the store. Every call blocks.
pub struct Store {
    connection: Box<dyn Connection>,
    journal_mode: JournalMode,
}

impl Store {
    /// Opens a read-write connection, and migrates the schema to this release's format.
    pub fn open(database: &dyn Database) -> Result<Self> {
        let mut store = Self::connect(database, AccessMode::ReadWrite)?;
        schema::migrate_to_latest(&mut *store.connection, database.dialect())?;
        Ok(store)
    }

    /// Opens a read-only connection to a store that has been migrated.
    pub fn open_reader(database: &dyn Database) -> Result<Self> {
        Self::connect(database, AccessMode::ReadOnly)
    }

    fn connect(database: &dyn Database, mode: AccessMode) -> Result<Self> {
        let journal_mode = if database.is_shared() {
            JournalMode::Enabled
        } else {
            JournalMode::Disabled
        };
        Ok(Self {
            connection: database.connect(mode)?,
            journal_mode,
        })
    }

    // Leadership

    pub fn get_leadership(&mut self) -> Result<Leadership> {
        leader::get_leadership(&mut *self.connection)
    }

    pub fn get_timeline(&mut self) -> Result<Option<Timeline>> {
        self.connection.get_timeline()
    }

    pub fn get_primary_status(&mut self) -> Result<PrimaryStatus> {
        self.connection.get_primary_status()
    }

    pub fn acquire_leadership(
        &mut self,
        observed: &Leadership,
        address: &str,
    ) -> Result<Option<Leadership>> {
        leader::acquire_leadership(&mut *self.connection, observed, address)
    }

    /// Whether the leader's connection is known to have closed, so that its lease need not expire first.
    pub fn is_session_closed(&mut self, leadership: &Leadership) -> Result<bool> {
        self.connection.is_session_closed(&leadership.address)
    }

    pub fn send_heartbeat(&mut self, leadership: &Leadership) -> Result<()> {
        leader::send_heartbeat(&mut *self.connection, leadership)
    }

    pub fn renew_lease(&mut self, epoch: i64) -> Result<()> {
        leader::renew_lease(&mut *self.connection, epoch)
    }

    pub fn release_leadership(&mut self, leadership: &Leadership) -> Result<()> {
        leader::release_leadership(&mut *self.connection, leadership)
    }

    pub fn recover_lost_commits(
        &mut self,
        observed: &Leadership,
        latest_epoch: i64,
        unix_time_ms: i64,
    ) -> Result<Option<i64>> {
        recovery::recover_lost_commits(&mut *self.connection, observed, latest_epoch, unix_time_ms)
    }

    // The scheduler's state

    pub fn load_scheduler(&mut self, scheduler: &mut Scheduler) -> Result<Leadership> {
        load::load_scheduler(&mut *self.connection, scheduler)
    }

    pub fn read_journal(
        &mut self,
        after_commit: i64,
        last_commit: i64,
    ) -> Result<Option<Vec<JournalEntry>>> {
        journal::read_journal(&mut *self.connection, after_commit, last_commit)
    }

    pub fn commit_batch(&mut self, leadership: &mut Leadership, batch: &CommitBatch) -> Result<()> {
        commit::commit_batch(&mut *self.connection, leadership, batch, self.journal_mode)
    }

    pub fn expire_jobs(
        &mut self,
        leadership: &Leadership,
        cutoff_time_ms: i64,
        max_cost: usize,
    ) -> Result<bool> {
        retention::expire_jobs(&mut *self.connection, leadership, cutoff_time_ms, max_cost)
    }

    pub fn expire_policies(
        &mut self,
        leadership: &Leadership,
        cutoff_time_ms: i64,
        after_revision: i64,
        max_revisions: usize,
    ) -> Result<Option<i64>> {
        retention::expire_policies(
            &mut *self.connection,
            leadership,
            cutoff_time_ms,
            after_revision,
            max_revisions,
        )
    }

    pub fn release_free_space(&mut self, max_pages: usize) -> Result<bool> {
        self.connection.release_free_space(max_pages)
    }

    // Jobs and events

    pub fn find_job(&mut self, job_id: JobId) -> Result<Option<StoredJob>> {
        Ok(self.find_jobs(&[job_id])?.pop())
    }

    pub fn find_jobs(&mut self, job_ids: &[JobId]) -> Result<Vec<StoredJob>> {
        jobs::find_jobs(&mut *self.connection, job_ids)
    }

    pub fn get_job_with_history(
        &mut self,
        job_id: JobId,
    ) -> Result<(StoredJob, Vec<pb::JobEvent>)> {
        jobs::get_job_with_history(&mut *self.connection, job_id)
    }

    pub fn get_job_with_decision(&mut self, job_id: JobId) -> Result<(Job, Option<pb::Decision>)> {
        jobs::get_job_with_decision(&mut *self.connection, job_id)
    }

    pub fn find_idempotency_records<'a>(
        &mut self,
        keys: impl Iterator<Item = IdempotencyKey<'a>>,
    ) -> Result<Vec<Option<IdempotencyRecord>>> {
        jobs::find_idempotency_records(&mut *self.connection, keys)
    }

    pub fn list_jobs(
        &mut self,
        query: &JobQuery,
        max_id_skew_ms: i64,
        max_jobs: usize,
    ) -> Result<JobListPage<StoredJob>> {
        self.list_job_rows(query, max_id_skew_ms, max_jobs)?
            .decode_rows(JobRow::into_stored_job)
    }

    pub fn list_job_rows(
        &mut self,
        query: &JobQuery,
        max_id_skew_ms: i64,
        max_jobs: usize,
    ) -> Result<JobListPage<JobRow>> {
        list::list_job_rows(&mut *self.connection, query, max_id_skew_ms, max_jobs)
    }

    pub fn count_jobs(
        &mut self,
        query: &JobQuery,
        max_id_skew_ms: i64,
        max_candidates: usize,
    ) -> Result<StateCounts> {
        counts::count_jobs(&mut *self.connection, query, max_id_skew_ms, max_candidates)
    }

    pub fn list_count_offsets(&mut self) -> Result<Vec<(i32, i64)>> {
        counts::list_count_offsets(&mut *self.connection)
    }

    pub fn list_routed_jobs(&mut self, queue: &str, max_jobs: usize) -> Result<Vec<RoutedJob>> {
        routed_jobs::list_routed_jobs(&mut *self.connection, queue, max_jobs)
    }

    pub fn list_observations(&mut self, min_submit_time_ms: i64) -> Result<Vec<pb::Observation>> {
        observations::list_observations(&mut *self.connection, min_submit_time_ms)
    }

    pub fn list_job_labels(&mut self, job_ids: &[JobId]) -> Result<Vec<BTreeMap<String, String>>> {
        labels::list_job_labels(&mut *self.connection, job_ids)
    }

    pub fn find_output(
        &mut self,
        job_id: JobId,
        attempt_number: i32,
    ) -> Result<Option<OutputTail>> {
        outputs::find_output(&mut *self.connection, job_id, attempt_number)
    }

    pub fn find_application_request(&mut self, job_id: JobId) -> Result<Option<Vec<u8>>> {
        application_requests::find_application_request(&mut *self.connection, job_id)
    }

    pub fn find_attempt_end(
        &mut self,
        job_id: JobId,
        attempt_number: i32,
    ) -> Result<Option<pb::JobEvent>> {
        events::find_attempt_end(&mut *self.connection, job_id, attempt_number)
    }

    pub fn list_events_after(&mut self, cursor: i64) -> Result<Vec<pb::JobEvent>> {
        events::list_events_after(&mut *self.connection, cursor)
    }

    pub fn get_expired_cursor(&mut self) -> Result<i64> {
        events::get_expired_cursor(&mut *self.connection)
    }

    // Policies

    pub fn list_policy_revisions(
        &mut self,
        queue: &str,
        before_revision: i64,
        max_revisions: usize,
    ) -> Result<Page<PolicyRecord>> {
        policies::list_policy_revisions(
            &mut *self.connection,
            queue,
            before_revision,
            max_revisions,
        )
    }

    pub fn list_policies_after(&mut self, revision: i64) -> Result<Vec<PolicyRecord>> {
        policies::list_policies_after(&mut *self.connection, revision)
    }

    // Usage

    pub fn start_usage_flush(&mut self) -> Result<Option<UsageFlush>> {
        UsageFlush::start_flush(&mut *self.connection)
    }

    pub fn flush_usage(
        &mut self,
        leadership: &Leadership,
        flush: UsageFlush,
        max_sums: usize,
    ) -> Result<Option<UsageFlush>> {
        flush.flush_slice(&mut *self.connection, leadership, max_sums)
    }

    pub fn list_usage(&mut self, query: &UsageQuery) -> Result<Vec<UsageReportRow>> {
        usage::list_usage(&mut *self.connection, query)
    }

    pub fn expire_usage(
        &mut self,
        leadership: &Leadership,
        cutoff_time_ms: i64,
        max_rows: usize,
    ) -> Result<bool> {
        usage::expire_totals(&mut *self.connection, leadership, cutoff_time_ms, max_rows)
    }

    pub fn expire_observations(
        &mut self,
        leadership: &Leadership,
        cutoff_time_ms: i64,
        max_rows: usize,
    ) -> Result<bool> {
        observations::expire_observations(
            &mut *self.connection,
            leadership,
            cutoff_time_ms,
            max_rows,
        )
    }

    // Backups

    pub fn write_backup(
        &mut self,
        output: impl Write,
        unix_time_ms: i64,
    ) -> anyhow::Result<BackupSummary> {
        backup::write_backup(&mut *self.connection, output, unix_time_ms)
    }

    pub fn restore_backup(
        database: &dyn Database,
        backup: Backup<impl Read>,
        unix_time_ms: i64,
    ) -> anyhow::Result<BackupSummary> {
        backup::restore_backup(database, backup, unix_time_ms)
    }
}
