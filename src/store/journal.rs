//! The journal: one entry for each recent commit, which followers replay to update their state.

use std::sync::Arc;

use super::{
    connection::Connection,
    query::Query,
    statement::BatchStatement,
    value::Value::{self, Int},
};
use crate::{
    error::Result,
    federation::PolicyRecord,
    job::Job,
    pb,
    scheduler::{Changes, Scheduler},
};

/// A follower that lags by more commits than this must reload the store.
const MAX_JOURNAL_ENTRIES: i64 = 20_000;

/// The changes of one commit. The field tags are part of the store's format.
#[derive(Clone, PartialEq, prost::Message)]
pub struct JournalEntry {
    #[prost(message, repeated, tag = "1")]
    records: Vec<NamedRecord>,
    #[prost(message, repeated, tag = "2")]
    policies: Vec<PolicyRecord>,
    #[prost(message, repeated, tag = "3")]
    jobs: Vec<Job>,
    #[prost(message, repeated, tag = "4")]
    events: Vec<pb::JobEvent>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct NamedRecord {
    #[prost(string, tag = "1")]
    name: String,
    /// `None` if the record was deleted.
    #[prost(bytes = "vec", optional, tag = "2")]
    body: Option<Vec<u8>>,
}

impl JournalEntry {
    fn from_changes(changes: &Changes) -> Self {
        let records = changes.records.iter().map(|(name, body)| NamedRecord {
            name: name.clone(),
            body: body.clone(),
        });
        let jobs = changes.jobs.values().map(|change| Job::clone(&change.job));
        Self {
            records: records.collect(),
            policies: changes.policies.clone(),
            jobs: jobs.collect(),
            events: changes.events.clone(),
        }
    }

    /// Applies the commit to `scheduler`, and returns its events.
    pub fn replay_changes(self, scheduler: &mut Scheduler) -> Result<Vec<pb::JobEvent>> {
        for record in &self.records {
            scheduler.restore_record(&record.name, record.body.as_deref())?;
        }
        for policy in self.policies {
            scheduler.restore_policy(policy);
        }
        for job in self.jobs {
            scheduler.restore_job(&Arc::new(job));
        }
        Ok(self.events)
    }
}

pub fn build_journal_insert(commit_number: i64, changes: &Changes) -> BatchStatement<'static> {
    let entry = Value::from_message(&JournalEntry::from_changes(changes));
    BatchStatement::from_sql(
        "INSERT INTO journal VALUES ($1, $2)",
        vec![Int(commit_number), entry],
    )
}

/// Deletes the entry that `commit_number` displaces.
pub fn build_journal_prune(commit_number: i64) -> BatchStatement<'static> {
    BatchStatement::from_sql(
        "DELETE FROM journal WHERE number = $1",
        vec![Int(commit_number - MAX_JOURNAL_ENTRIES)],
    )
}

/// Returns the commits after `after_commit` up to and including `last_commit`, or `None` if any of them is missing.
pub fn read_journal(
    connection: &mut dyn Connection,
    after_commit: i64,
    last_commit: i64,
) -> Result<Option<Vec<JournalEntry>>> {
    let expected_count = last_commit - after_commit;
    let mut entries = Vec::new();
    if expected_count > 0 {
        let sql = "SELECT entry FROM journal WHERE number > $1 AND number <= $2 ORDER BY number";
        entries = Query::new(sql, &[Int(after_commit), Int(last_commit)])
            .fetch_all(connection, |[entry]| entry.decode())?;
    }

    let is_complete = entries.len() as i64 == expected_count;
    Ok(is_complete.then_some(entries))
}
