//! The part of migration 2 that verifies a promoted PostgreSQL database. Entry point: [`verify_format_1_timeline`].
//!
//! Format 1 records no timeline, so the only evidence is that its leader has written on the server's timeline. The
//! migration fences that leader and overwrites its row, so the evidence is collected first.

use std::{thread, time::Duration};

use super::{
    connection::Connection, query::Query, statement::BatchStatement, timeline::Timeline,
    value::Value,
};
use crate::error::Result;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// About 5 s. A leader of format 1 sends a heartbeat every 0.5 s, and a follower replaces an unresponsive one after 3
/// s.
const MAX_POLLS: usize = 50;

/// Returns a row if the leader stepped down on timeline `$1`.
///
/// The row's transaction must have begun after the latest checkpoint of that timeline. An earlier one may have been
/// replicated from a primary on which a later leader made commits. `xmin` has only the low 32 bits of a transaction id,
/// so it is extended to the first matching id after the checkpoint, which must have been assigned already.
/// The table's first tuple was not written by an update, but by an insert such as that of a loaded dump.
const STEPPED_DOWN_ON_TIMELINE: &str = "
    WITH latest_checkpoint AS (
        SELECT (split_part(next_xid, ':', 1)::bigint << 32) + split_part(next_xid, ':', 2)::bigint AS next_id
        FROM pg_control_checkpoint() WHERE timeline_id = $1::bigint
    )
    SELECT epoch FROM leader, latest_checkpoint
    WHERE address = '' AND leader.ctid <> '(0,1)'
        AND next_id + ((leader.xmin::text::bigint - next_id) & 4294967295) < txid_snapshot_xmax(txid_current_snapshot())";

/// Returns the server's timeline if it is above 1, and the leader of the format 1 store is alive on it or stepped down
/// on it. Blocks for up to [`MAX_POLLS`] polls. The caller must have begun an exclusive transaction, which does not
/// block that leader.
pub fn verify_format_1_timeline(connection: &mut dyn Connection) -> Result<Option<Timeline>> {
    let Some(timeline) = connection.get_timeline()? else {
        return Ok(None);
    };
    let is_unused =
        Query::new("SELECT epoch FROM leader WHERE epoch = 0", &[]).has_rows(connection)?;
    if is_unused || timeline.timeline_id == 1 {
        return Ok(None);
    }

    let first_heartbeat_count = get_heartbeat_count(connection)?;
    let parameters = [Value::Int(timeline.timeline_id)];
    for _ in 0..MAX_POLLS {
        // A heartbeat is stored only if the store has the leader's last commit.
        let is_alive = get_heartbeat_count(connection)? > first_heartbeat_count;
        if is_alive || Query::new(STEPPED_DOWN_ON_TIMELINE, &parameters).has_rows(connection)? {
            return Ok(Some(timeline));
        }
        thread::sleep(POLL_INTERVAL);
    }
    Ok(None)
}

/// Records `timeline` in a migrated store, as a takeover does, so that every replica treats it as verified.
pub fn record_timeline(connection: &mut dyn Connection, timeline: Timeline) -> Result<()> {
    let timeline_text = timeline.to_string();
    let sql = "UPDATE leader SET timeline = $1, inherited_commits = commits";
    connection.execute_statement(&BatchStatement::from_sql(
        sql,
        vec![Value::Text(&timeline_text)],
    ))
}

fn get_heartbeat_count(connection: &mut dyn Connection) -> Result<i64> {
    Query::new("SELECT beat FROM leader", &[])
        .fetch_one(connection, |[heartbeat_count]| heartbeat_count.as_int())
}
