//! Reads job events. Each is either packed in its job's record, or a row of `events`.

use std::collections::BTreeSet;

use prost::Message;

use super::{
    connection::{Connection, Transaction, run_in_transaction},
    packed_job::{PackedJob, visit_packed_jobs},
    query::{Page, Query, count_rows_in_page},
    value::Value::Int,
};
use crate::{
    error::Result,
    job::{Job, JobId},
    pb::{self, EndReason},
};

const MAX_HISTORY_EVENTS: usize = 100;
/// 100 events for each of a job's attempts.
const MAX_SEARCHED_EVENTS: i64 = 10_000;
/// The number of rows that one page of events reads from each table.
pub const ROWS_PER_PAGE: usize = 1000;

/// Returns the latest events of the job whose record is `record`, oldest first.
pub fn list_job_history(
    connection: &mut dyn Connection,
    job: &Job,
    record: &PackedJob,
) -> Result<Vec<pb::JobEvent>> {
    let sql = "SELECT event FROM events WHERE job = $1 ORDER BY cursor DESC LIMIT $2";
    let mut events = Query::new(sql, &[Int(job.raw_id), Int(MAX_HISTORY_EVENTS as i64)])
        .with_custom_plan()
        .fetch_all(connection, |[event]| event.decode())?;

    events.extend(record.decode_job_events(job)?);
    events.sort_by_key(|event| event.cursor);
    events.drain(..events.len().saturating_sub(MAX_HISTORY_EVENTS));
    Ok(events)
}

/// Returns the last event that ended an attempt of a job.
pub fn find_attempt_end(
    connection: &mut dyn Connection,
    job_id: JobId,
    attempt_number: i32,
) -> Result<Option<pb::JobEvent>> {
    let is_end = |event: &pb::JobEvent| {
        event.attempt == attempt_number && event.end_reason() != EndReason::Unspecified
    };

    let mut end_events = Vec::new();
    visit_packed_jobs(connection, &[job_id], |record| {
        end_events.extend(record.decode_events()?.into_iter().filter(is_end));
        Ok(())
    })?;

    let sql = "SELECT event FROM events WHERE job = $1 ORDER BY cursor LIMIT $2";
    Query::new(sql, &[Int(job_id.0), Int(MAX_SEARCHED_EVENTS)])
        .with_custom_plan()
        .visit_rows(connection, |[event]| {
            end_events.extend(Some(event.decode()?).filter(is_end));
            Ok(())
        })?;
    Ok(end_events.into_iter().max_by_key(|event| event.cursor))
}

/// Returns one page of the events after `cursor`. Cursor 0 starts at the oldest retained event.
pub fn list_events_after(
    connection: &mut dyn Connection,
    cursor: i64,
) -> Result<Vec<pb::JobEvent>> {
    let pages = run_in_transaction(connection, Transaction::Snapshot, |connection| {
        Result::<_>::Ok([
            list_unpacked_events(connection, cursor)?,
            list_packed_events(connection, cursor)?,
        ])
    })?;

    // Beyond the end of a page that has a successor, the other page's events would cause gaps.
    let last_cursor = pages
        .iter()
        .filter(|page| page.has_more)
        .filter_map(|page| page.rows.iter().map(|event| event.cursor).max())
        .min()
        .unwrap_or(i64::MAX);
    let mut events: Vec<_> = pages.into_iter().flat_map(|page| page.rows).collect();
    events.retain(|event| event.cursor <= last_cursor);
    events.sort_by_key(|event| event.cursor);

    events.truncate(ROWS_PER_PAGE);
    events.truncate(count_rows_in_page(events.iter().map(Message::encoded_len)));
    Ok(events)
}

fn list_unpacked_events(
    connection: &mut dyn Connection,
    cursor: i64,
) -> Result<Page<pb::JobEvent>> {
    let sql = "SELECT event FROM events WHERE cursor > $1 ORDER BY cursor LIMIT $2";
    let mut page = Query::new(sql, &[Int(cursor), Int(ROWS_PER_PAGE as i64)])
        .with_custom_plan()
        .fetch_page(connection, |[event]| event.decode())?;
    page.has_more |= page.rows.len() == ROWS_PER_PAGE;
    Ok(page)
}

/// The page is not sorted.
fn list_packed_events(connection: &mut dyn Connection, cursor: i64) -> Result<Page<pb::JobEvent>> {
    let sql = "SELECT cursor, job FROM event_index WHERE cursor > $1 ORDER BY cursor LIMIT $2";
    let mut job_ids = BTreeSet::new();
    let index_cursors = Query::new(sql, &[Int(cursor), Int(ROWS_PER_PAGE as i64)])
        .with_custom_plan()
        .fetch_all(connection, |[index_cursor, job_id]| {
            job_ids.insert(JobId(job_id.as_int()?));
            index_cursor.as_int()
        })?;
    let last_cursor = index_cursors.last().copied().unwrap_or(cursor);

    let mut events = Vec::new();
    visit_packed_jobs(connection, &Vec::from_iter(job_ids), |record| {
        let is_in_page =
            |event: &pb::JobEvent| cursor < event.cursor && event.cursor <= last_cursor;
        events.extend(record.decode_events()?.into_iter().filter(is_in_page));
        Ok(())
    })?;
    Ok(Page {
        rows: events,
        has_more: index_cursors.len() == ROWS_PER_PAGE,
    })
}

/// Returns the highest cursor whose event has been removed by retention.
pub fn get_expired_cursor(connection: &mut dyn Connection) -> Result<i64> {
    Query::new("SELECT expired_through FROM leader", &[])
        .fetch_one(connection, |[cursor]| cursor.as_int())
}
