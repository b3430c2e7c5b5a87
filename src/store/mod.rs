//! Persists jobs, their events, policies and the scheduler's records. Entry point: [`Store`].
//!
//! The SQL is written once, as functions over a [`Connection`]. Each commit first verifies the leader's epoch, so a
//! replaced leader stores nothing.

mod application_requests;
mod backup;
mod commit;
mod commit_batch;
mod compression;
mod connection;
mod continuity;
mod counts;
mod events;
mod facade;
mod index_scan;
mod job_index;
mod job_name_migration;
mod job_query;
mod job_row;
mod job_writes;
mod jobs;
mod journal;
mod labels;
mod leader;
mod list;
mod load;
mod name_range;
mod observations;
mod outputs;
mod packed_job;
mod packed_records;
mod packing_migration;
mod policies;
mod postgres;
mod private_text_migration;
mod query;
mod queue_index;
mod recovery;
mod request_key;
mod retention;
mod routed_jobs;
mod schema;
mod sqlite;
mod statement;
mod stored_job;
#[cfg(test)]
mod tests;
mod timeline;
mod timeline_migration;
mod usage;
mod value;

pub use backup::{Backup, BackupSummary};
pub use commit_batch::{CommitBatch, NewJob, SubmissionUpdate};
pub use connection::{AccessMode, Database};
pub use continuity::{CommitHistory, Continuity};
pub use counts::StateCounts;
pub use facade::Store;
pub use job_query::JobQuery;
pub use job_row::JobRow;
pub use jobs::{IdempotencyRecord, estimate_job_cost};
pub use labels::to_indexed_labels;
pub use leader::Leadership;
pub use list::JobListPage;
pub use packed_records::PackedRecords;
pub use postgres::Postgres;
pub use query::MAX_PAGE_BYTES;
pub use request_key::IdempotencyKey;
pub use sqlite::Sqlite;
pub use stored_job::{StoredJob, SubmissionRecord};

pub use timeline::Timeline;
pub use usage::{Dimensions, HOUR_MS, TimeGrouping, UsageFlush, UsageQuery, UsageReportRow};
// The simulation implements a `Connection` that injects failures.
#[cfg(test)]
pub use {
    connection::{Connection, Dialect, MatchCallback, RowCallback, Transaction},
    statement::BatchStatement,
    value::Value,
};
