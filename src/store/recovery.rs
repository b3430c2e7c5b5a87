//! Makes a store safe to serve when it may have lost acknowledged commits: after a restore, or a database failover.

use super::{
    commit::{UPSERT_RECORD, build_policy_inserts},
    connection::{Connection, Transaction, run_in_transaction},
    leader::{Leadership, format_timeline},
    load::visit_unfinished_jobs,
    query::Query,
    schema::get_format_version,
    statement::{BatchStatement, StatementKind, declare_statement},
    value::Value::{self, Int, Text},
};
use crate::{error::Result, federation::PolicyRecord, job::JobId, scheduler::Counters};

const UPDATE_BATCH_SIZE: usize = 5000;
/// After a recovery, cursors and revisions continue from the Unix time in milliseconds multiplied by this rate. No
/// store's counters increase at that rate, so they exceed every value issued since the backup, even by an earlier
/// restore of it.
const COUNTER_VALUES_PER_MS: i64 = 1000;
/// Not a valid queue name. The deletion of its policy is the revision that marks a recovery.
const RECOVERY_MARKER_QUEUE: &str = "(restore)";
/// The time by which job ids advance when they are ahead of the clock. One millisecond spans a million ids.
const JOB_ID_ADVANCE_MS: i64 = 1000;
const COUNTERS_RECORD_NAME: &str = "counters";

declare_statement!(
    UPDATE_JOB_RECORD = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["record"],
    }
);

/// Puts the jobs that may have run on hold and records the server's timeline, in one transaction that also replaces the
/// leader. The new epoch exceeds `latest_epoch`. Returns the number of jobs on hold, or `None` if the epoch is no
/// longer that of `observed`, in which case nothing is changed.
pub fn recover_lost_commits(
    connection: &mut dyn Connection,
    observed: &Leadership,
    latest_epoch: i64,
    unix_time_ms: i64,
) -> Result<Option<i64>> {
    run_in_transaction(connection, Transaction::Exclusive, |connection| {
        // A newer release may have migrated the store since this one loaded it.
        get_format_version(connection)?;
        let timeline = format_timeline(connection)?;

        // The lost epochs are unknown, but takeovers are rarer than one per millisecond. The epoch of a recovery
        // is also its time, which therefore increases even if the replicas' clocks differ.
        let new_epoch = unix_time_ms.max(observed.epoch.max(latest_epoch).saturating_add(1));
        let sql = "UPDATE leader SET epoch = $2, recovered_at = $2, beat = beat + 1, address = '', timeline = $3,
                   inherited_commits = commits, commits = commits + 1 WHERE epoch = $1 RETURNING epoch";
        let parameters = [Int(observed.epoch), Int(new_epoch), Text(&timeline)];
        if !Query::new(sql, &parameters).has_rows(connection)? {
            return Ok(None);
        }

        connection.execute_script("DELETE FROM journal")?;
        let cause = "the database failed over and may have lost commits";
        hold_unfinished_jobs(connection, cause, unix_time_ms).map(Some)
    })
}

/// Within a transaction, sets `restore_hold` on every unfinished job and advances the counters. `cause` is recorded
/// in the policy history. Returns the number of jobs that await confirmation.
pub fn hold_unfinished_jobs(
    connection: &mut dyn Connection,
    cause: &str,
    unix_time_ms: i64,
) -> Result<i64> {
    let held_job_count = set_restore_holds(connection)?;
    advance_counters(connection, unix_time_ms)?;
    insert_recovery_marker(connection, cause, unix_time_ms)?;
    Ok(held_job_count)
}

/// Any unfinished job may have changed state since the last stored commit. Returns the number of those that no cluster
/// is known to have accepted.
fn set_restore_holds(connection: &mut dyn Connection) -> Result<i64> {
    let mut held_job_count = 0;
    let mut rows = Vec::new();
    visit_unfinished_jobs(connection, |_, mut record| {
        let mut job = record.decode_job()?;
        job.restore_hold = true;
        if job.awaits_confirmation() {
            held_job_count += 1;
        }

        record.set_job(&job);
        rows.push(vec![Int(job.raw_id), record.to_column()]);
        Ok(())
    })?;

    for chunk in rows.chunks(UPDATE_BATCH_SIZE) {
        connection.execute_statement(&BatchStatement::new(&UPDATE_JOB_RECORD, chunk.to_vec()))?;
    }
    Ok(held_job_count)
}

/// Returns a counter value that exceeds every lost one, and leaves a gap after `last_value`.
fn skip_lost_values(last_value: i64, unix_time_ms: i64) -> i64 {
    last_value
        .saturating_add(2)
        .max(unix_time_ms.saturating_mul(COUNTER_VALUES_PER_MS))
}

/// Advances the event cursor, so that earlier job watches expire, and the job id, so that no id is reused.
fn advance_counters(connection: &mut dyn Connection, unix_time_ms: i64) -> Result<()> {
    let mut counters: Counters = Query::new(
        "SELECT body FROM records WHERE name = $1",
        &[Text(COUNTERS_RECORD_NAME)],
    )
    .fetch_optional(connection, |[body]| body.decode())?
    .unwrap_or_default();

    counters.last_event_cursor = skip_lost_values(counters.last_event_cursor, unix_time_ms);
    // An id is the current time, unless the last one is ahead of the clock: then it would repeat a lost one.
    let last_job_time_ms = JobId(counters.last_job_id).to_unix_time_ms();
    if last_job_time_ms >= unix_time_ms {
        counters.last_job_id = JobId::min_at_time(last_job_time_ms + JOB_ID_ADVANCE_MS).0;
    }

    let record_row = vec![Text(COUNTERS_RECORD_NAME), Value::from_message(&counters)];
    connection.execute_statement(&BatchStatement::new(&UPSERT_RECORD, [record_row]))?;
    connection.execute_statement(&BatchStatement::from_sql(
        "UPDATE leader SET expired_through = $1",
        vec![Int(counters.last_event_cursor)],
    ))
}

/// Advances the policy revision, so that earlier policy watches expire and no etag is reused.
fn insert_recovery_marker(
    connection: &mut dyn Connection,
    cause: &str,
    unix_time_ms: i64,
) -> Result<()> {
    let last_revision = Query::new("SELECT max(revision) FROM policies", &[])
        .fetch_one(connection, |[revision]| revision.as_optional_int())?;

    let marker = PolicyRecord {
        queue: RECOVERY_MARKER_QUEUE.into(),
        revision: skip_lost_values(last_revision.unwrap_or(0), unix_time_ms),
        author: "restore".into(),
        comment: cause.into(),
        time_ms: unix_time_ms,
        deleted: true,
        ..Default::default()
    };
    connection.execute_statement(&build_policy_inserts(&[marker]))
}
