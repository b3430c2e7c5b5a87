//! Writes one batch of changes in one transaction. Entry point: [`commit_batch`].

use super::{
    application_requests::{build_request_deletes, build_request_inserts},
    commit_batch::{CommitBatch, SubmissionUpdate},
    connection::Connection,
    job_writes::build_job_statements,
    journal::{build_journal_insert, build_journal_prune},
    labels::INSERT_LABEL,
    leader::{Leadership, build_fence, commit_fenced},
    observations::{build_observation_upserts, format_observation_names},
    outputs::{build_output_deletes, build_output_inserts},
    request_key::IdempotencyKey,
    statement::{BatchStatement, StatementKind, declare_statement},
    usage::build_log_append,
    value::Value::{self, Int, Text},
};
use crate::{error::Result, federation::PolicyRecord, scheduler::Changes};

declare_statement!(
    UPDATE_JOB_SUBMISSION = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["origin"],
    }
);
declare_statement!(
    INSERT_ALIAS = StatementKind::Insert {
        table: "aliases",
        column_count: 3,
    }
);
declare_statement!(
    INSERT_POLICY = StatementKind::Insert {
        table: "policies",
        column_count: 4,
    }
);
declare_statement!(pub UPSERT_RECORD = StatementKind::Upsert {
    table: "records",
    key_column: "name",
    value_column: "body",
});
declare_statement!(
    DELETE_RECORD = StatementKind::Delete {
        table: "records",
        key_columns: &["name"],
    }
);

/// Whether commits are also written to the journal, for followers to replay.
#[derive(Clone, Copy, PartialEq)]
pub enum JournalMode {
    Enabled,
    Disabled,
}

/// Stores `batch`, and increments `leadership.commit_count`. Fails if the leader has been replaced.
pub fn commit_batch(
    connection: &mut dyn Connection,
    leadership: &mut Leadership,
    batch: &CommitBatch,
    journal_mode: JournalMode,
) -> Result<()> {
    let commit_number = leadership.commit_count + 1;
    let changes = batch.changes;
    let observation_names = format_observation_names(&changes.observations);

    let mut statements = vec![build_fence(leadership, commit_number)];
    statements.extend(build_job_statements(connection, batch)?);
    statements.extend([
        build_submission_updates(batch.submission_updates),
        build_alias_inserts(changes),
        build_label_inserts(batch),
        build_output_deletes(changes),
        build_output_inserts(changes),
        build_request_inserts(changes),
        build_request_deletes(changes),
        build_policy_inserts(&changes.policies),
        build_record_upserts(changes),
        build_record_deletes(changes),
        build_observation_upserts(&observation_names),
    ]);
    statements.extend(build_log_append(&changes.usage_entries));
    if journal_mode == JournalMode::Enabled {
        statements.push(build_journal_insert(commit_number, changes));
        statements.push(build_journal_prune(commit_number));
    }
    commit_fenced(connection, &statements)?;

    leadership.commit_count = commit_number;
    Ok(())
}

fn build_submission_updates(updates: &[SubmissionUpdate]) -> BatchStatement<'_> {
    let rows = updates.iter().map(|update| {
        vec![
            Int(update.job_id.0),
            Value::from_bytes(&update.encoded_submission),
        ]
    });
    BatchStatement::new(&UPDATE_JOB_SUBMISSION, rows)
}

fn build_alias_inserts(changes: &Changes) -> BatchStatement<'_> {
    let rows = changes.aliases.iter().map(|alias| {
        let key = IdempotencyKey {
            user: &alias.user,
            request_id: &alias.request_id,
        };
        vec![
            key.to_column(),
            Int(alias.job_id.0),
            Value::from_bytes(&alias.fingerprint),
        ]
    });
    BatchStatement::new(&INSERT_ALIAS, rows)
}

fn build_label_inserts<'a>(batch: &'a CommitBatch) -> BatchStatement<'a> {
    let mut rows = Vec::new();
    for (job_id, new_job) in &batch.new_jobs {
        for (name, value) in &new_job.labels {
            rows.push(vec![Text(name), Text(value), Int(job_id.0)]);
        }
    }
    BatchStatement::new(&INSERT_LABEL, rows)
}

pub fn build_policy_inserts(records: &[PolicyRecord]) -> BatchStatement<'_> {
    let rows = records.iter().map(|record| {
        vec![
            Int(record.revision),
            Text(&record.queue),
            Int(record.time_ms),
            Value::from_message(record),
        ]
    });
    BatchStatement::new(&INSERT_POLICY, rows)
}

fn build_record_upserts(changes: &Changes) -> BatchStatement<'_> {
    let rows = changes
        .records
        .iter()
        .filter_map(|(name, body)| Some(vec![Text(name), Value::from_bytes(body.as_deref()?)]));
    BatchStatement::new(&UPSERT_RECORD, rows)
}

fn build_record_deletes(changes: &Changes) -> BatchStatement<'_> {
    let rows = changes
        .records
        .iter()
        .filter(|(_, body)| body.is_none())
        .map(|(name, _)| vec![Text(name)]);
    BatchStatement::new(&DELETE_RECORD, rows)
}
