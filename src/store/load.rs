//! Loads a scheduler's state from the store.

use std::sync::Arc;

use indexmap::IndexMap;
use prost::{Message, encode_length_delimiter};

use super::{
    connection::{Connection, Transaction, run_in_transaction},
    leader::{Leadership, get_leadership},
    packed_job::PackedJob,
    query::Query,
    statement::join_items,
    value::build_decode_error,
};
use crate::{error::Result, job::Job, pb::JobState, scheduler::Scheduler};

/// A lost job is unfinished if it has reappeared, in which case its `ended_at` is `NULL`.
const UNFINISHED_STATES: [JobState; 5] = [
    JobState::Queued,
    JobState::Assigned,
    JobState::Submitted,
    JobState::Running,
    JobState::Lost,
];

/// The size of a [`JobBuffer`] at which its jobs are restored. 32 MiB hold about 300,000 small jobs. The limit is lower
/// in unit tests, so that they exceed it.
const MAX_BUFFERED_BYTES: usize = if cfg!(test) { 512 } else { 32 << 20 };

const SELECT_LATEST_POLICIES: &str = "SELECT record FROM policies
    WHERE revision IN (SELECT max(revision) FROM policies GROUP BY queue) ORDER BY revision";

/// Restores all state except finished jobs. Returns the leadership of the same snapshot.
pub fn load_scheduler(
    connection: &mut dyn Connection,
    scheduler: &mut Scheduler,
) -> Result<Leadership> {
    run_in_transaction(connection, Transaction::Snapshot, |connection| {
        let leadership = get_leadership(connection)?;

        Query::new("SELECT name, body FROM records ORDER BY name", &[])
            .visit_rows(connection, |[name, body]| {
                scheduler.restore_record(name.as_text()?, Some(body.as_bytes()?))
            })?;
        Query::new(SELECT_LATEST_POLICIES, &[]).visit_rows(connection, |[record]| {
            scheduler.restore_policy(record.decode()?);
            Ok(())
        })?;
        restore_unfinished_jobs(connection, scheduler)?;

        Ok(leadership)
    })
}

fn restore_unfinished_jobs(
    connection: &mut dyn Connection,
    scheduler: &mut Scheduler,
) -> Result<()> {
    let mut buffer = JobBuffer::default();
    visit_unfinished_jobs(connection, |queue, record| {
        buffer.push_job(queue, &record);
        if buffer.byte_count >= MAX_BUFFERED_BYTES {
            std::mem::take(&mut buffer).restore_jobs(scheduler)?;
        }
        Ok(())
    })?;
    buffer.restore_jobs(scheduler)
}

/// Groups encoded jobs by queue, so that the queue's part of the scheduler's indexes remains in the CPU cache while
/// they are restored. In the order of job ids, nearly every access to those indexes is a cache miss.
#[derive(Default)]
struct JobBuffer {
    /// Each value is a sequence of length-delimited [`Job`]s.
    jobs_by_queue: IndexMap<String, Vec<u8>>,
    byte_count: usize,
}

impl JobBuffer {
    fn push_job(&mut self, queue: &str, record: &PackedJob) {
        let encoded_job = record.encoded_job();
        let jobs = self.jobs_by_queue.entry(queue.to_owned()).or_default();
        encode_length_delimiter(encoded_job.len(), jobs).expect("a vector grows as needed");
        jobs.extend_from_slice(encoded_job);
        self.byte_count += encoded_job.len();
    }

    fn restore_jobs(self, scheduler: &mut Scheduler) -> Result<()> {
        for jobs in self.jobs_by_queue.into_values() {
            let mut remaining = jobs.as_slice();
            while !remaining.is_empty() {
                let job = Job::decode_length_delimited(&mut remaining)
                    .map_err(build_decode_error::<Job>)?;
                scheduler.restore_job(&Arc::new(job));
            }
        }
        Ok(())
    }
}

/// Calls `visit_job` with the queue and the record of each unfinished job.
pub fn visit_unfinished_jobs(
    connection: &mut dyn Connection,
    mut visit_job: impl FnMut(&str, PackedJob) -> Result<()>,
) -> Result<()> {
    Query::new(&render_unfinished_jobs_query(), &[]).visit_rows(connection, |[queue, record]| {
        visit_job(queue.as_text()?, PackedJob::from_column(record)?)
    })
}

/// The condition on `state` is implied by that on `ended_at`, but allows the query to use the `jobs_by_state` index.
fn render_unfinished_jobs_query() -> String {
    let states = join_items(UNFINISHED_STATES.into_iter().map(i32::from), ", ");
    format!("SELECT queue, record FROM jobs WHERE state IN ({states}) AND ended_at IS NULL")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn unfinished_jobs_query_lists_the_stored_state_numbers() {
        assert_eq!(
            render_unfinished_jobs_query(),
            "SELECT queue, record FROM jobs WHERE state IN (1, 2, 3, 4, 8) AND ended_at IS NULL"
        );
    }
}
