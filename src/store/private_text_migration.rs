//! The part of migration 2 that rewrites jobs and events. Entry point: [`migrate_private_text`].
//!
//! Format 1 stored text from jobs and clusters in the public `message` fields, with no record of its source. A message
//! therefore remains public only if it is certain that the gateway composed it, and otherwise moves to `diagnostics`.
//! The strings that are matched here are those of format 1, and must not follow changes in the scheduler.

use std::{collections::HashMap, mem};

use super::{
    connection::Connection,
    job_name_migration::find_replacement_name,
    query::Query,
    statement::{BatchStatement, Statement, StatementKind, declare_statement},
    stored_job::SubmissionRecord,
    value::Value,
};
use crate::{
    error::Result,
    job::{Assignment, Job, Outcome},
    pb::{self, JobState},
};

/// Replaces a message that moves to `diagnostics`.
const MOVED_MESSAGE: &str = "recorded before an upgrade; see diagnostics";
const FORMER_NAME_PREFIX: &str = "job name before the upgrade: ";
const LEASE_EXPIRED_PREFIX: &str = "its lease has not been renewed";

declare_statement!(
    UPDATE_EVENT = StatementKind::Update {
        table: "events",
        key_column: "cursor",
        columns: &["event"],
    }
);
declare_statement!(
    UPDATE_JOB_RECORD = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["record"],
    }
);
declare_statement!(
    UPDATE_JOB_SUBMISSION = StatementKind::Update {
        table: "jobs",
        key_column: "id",
        columns: &["origin"],
    }
);

struct JobRow {
    job: Job,
    submission: SubmissionRecord,
}

/// Rewrites every job and event within the current transaction. It holds one page of jobs in memory, with their
/// events, and updates only the rows that change.
pub fn migrate_private_text(connection: &mut dyn Connection) -> Result<()> {
    let sql = "SELECT record, origin FROM jobs WHERE id > $1 ORDER BY id LIMIT 1000";
    let mut previous_id = i64::MIN;
    loop {
        let mut page = Query::new(sql, &[Value::Int(previous_id)])
            .with_custom_plan()
            .fetch_page(connection, |[record, origin]| {
                Ok(JobRow {
                    job: record.decode()?,
                    submission: origin.decode()?,
                })
            })?;
        let Some(last_id) = page.rows.last().map(|row| row.job.raw_id) else {
            return Ok(());
        };

        let former_name_by_job = migrate_names(connection, &mut page.rows)?;
        let submitter_by_job =
            migrate_events(connection, previous_id, last_id, former_name_by_job)?;
        migrate_jobs(connection, page.rows, &submitter_by_job)?;
        previous_id = last_id;
    }
}

/// Replaces the names that may contain private text. Returns the former name of each renamed job.
fn migrate_names(
    connection: &mut dyn Connection,
    rows: &mut [JobRow],
) -> Result<HashMap<i64, String>> {
    let mut former_name_by_job = HashMap::new();
    let mut updated_submissions = Vec::new();
    for JobRow { job, submission } in rows {
        let Some(name) = find_replacement_name(job, &submission.definition) else {
            continue;
        };
        let former_name = mem::replace(&mut submission.definition.name, name);
        former_name_by_job.insert(job.raw_id, former_name);
        updated_submissions.push(vec![
            Value::Int(job.raw_id),
            Value::from_message(&*submission),
        ]);
    }

    update_rows(connection, &UPDATE_JOB_SUBMISSION, updated_submissions)?;
    Ok(former_name_by_job)
}

/// Migrates the events of the jobs after `previous_id` up to `last_id`, and adds a job's former name to the
/// diagnostics of its first event. Returns each job's `submitted_by`.
fn migrate_events(
    connection: &mut dyn Connection,
    previous_id: i64,
    last_id: i64,
    mut former_name_by_job: HashMap<i64, String>,
) -> Result<HashMap<i64, String>> {
    let sql = "SELECT job, event FROM events WHERE job > $1 AND job <= $2 ORDER BY job, cursor";
    let parameters = [Value::Int(previous_id), Value::Int(last_id)];
    let mut submitter_by_job = HashMap::new();
    let mut updated_events = Vec::new();
    Query::new(sql, &parameters).visit_rows(connection, |[job_id, event]| {
        let job_id = job_id.as_int()?;
        let mut event: pb::JobEvent = event.decode()?;
        // Retention removes a job's events together, so the first one is its submission.
        let submitted_by = submitter_by_job.entry(job_id).or_insert_with(|| {
            if event.actor == event.user {
                String::new()
            } else {
                event.actor.clone()
            }
        });
        event.submitted_by.clone_from(submitted_by);

        if !is_public_event(&event) {
            event.diagnostics = mem::replace(&mut event.message, MOVED_MESSAGE.to_owned());
        }
        if let Some(former_name) = former_name_by_job.remove(&job_id) {
            if !event.diagnostics.is_empty() {
                event.diagnostics.push('\n');
            }
            event.diagnostics.push_str(FORMER_NAME_PREFIX);
            event.diagnostics.push_str(&former_name);
        }
        if !event.submitted_by.is_empty() || !event.diagnostics.is_empty() {
            updated_events.push(vec![Value::Int(event.cursor), Value::from_message(&event)]);
        }
        Ok(())
    })?;

    update_rows(connection, &UPDATE_EVENT, updated_events)?;
    Ok(submitter_by_job)
}

fn migrate_jobs(
    connection: &mut dyn Connection,
    rows: Vec<JobRow>,
    submitter_by_job: &HashMap<i64, String>,
) -> Result<()> {
    let mut updated_records = Vec::new();
    for JobRow {
        job: original_job, ..
    } in rows
    {
        let raw_id = original_job.raw_id;
        let mut job = original_job.clone();
        job.submitted_by = submitter_by_job.get(&raw_id).cloned().unwrap_or_default();
        if let Some(assignment) = &mut job.assignment {
            migrate_assignment(assignment);
        }
        if let Some(outcome) = &mut job.outcome {
            migrate_outcome(outcome);
        }
        if job != original_job {
            updated_records.push(vec![Value::Int(raw_id), Value::from_message(&job)]);
        }
    }

    update_rows(connection, &UPDATE_JOB_RECORD, updated_records)
}

fn update_rows(
    connection: &mut dyn Connection,
    statement: &Statement,
    rows: Vec<Vec<Value>>,
) -> Result<()> {
    if rows.is_empty() {
        return Ok(());
    }
    connection.execute_statement(&BatchStatement::new(statement, rows))
}

fn migrate_assignment(assignment: &mut Assignment) {
    assignment.lease_expired = assignment.message.starts_with(LEASE_EXPIRED_PREFIX);
    if !is_public_message(&assignment.message) {
        let replacement = if assignment.lease_expired {
            LEASE_EXPIRED_PREFIX
        } else {
            MOVED_MESSAGE
        };
        assignment.diagnostics = mem::replace(&mut assignment.message, replacement.to_owned());
    }

    if let Some(command) = &mut assignment.command_outcome {
        // A submitter's report of a cancellation was copied into the stop reason.
        if let Some(stop_request) = &mut assignment.stop_request
            && stop_request.reason == command.message
        {
            "cancelled".clone_into(&mut stop_request.reason);
        }
        migrate_outcome(command);
    }
}

fn migrate_outcome(outcome: &mut Outcome) {
    if !is_public_message(&outcome.message) {
        outcome.diagnostics = mem::replace(&mut outcome.message, MOVED_MESSAGE.to_owned());
    }
}

/// Whether `message` is one of the gateway's constant strings, which cannot contain a secret.
fn is_public_message(message: &str) -> bool {
    let is_exit_code = message
        .strip_prefix("exit code ")
        .is_some_and(|code| code.parse::<u8>().is_ok());
    is_exit_code
        || matches!(
            message,
            "" | "leased"
                | "running"
                | "cancelled"
                | "declared lost"
                | "exited with code 0"
                | "so its lease's holder reports"
        )
}

fn is_public_event(event: &pb::JobEvent) -> bool {
    let message = event.message.as_str();
    // The gateway wrote the start of every event of a queued job. Only a rejection or a requeue quoted a cluster.
    let is_queue_change = event.state() == JobState::Queued
        && ["accepted in ", "moved from ", "priority changed from "]
            .iter()
            .any(|prefix| message.starts_with(prefix));
    let named_cluster = message
        .strip_prefix("released to ")
        .or_else(|| message.strip_prefix("started on "))
        .or_else(|| message.strip_suffix(" has it"));
    is_queue_change || named_cluster == Some(&event.cluster) || is_public_message(message)
}
