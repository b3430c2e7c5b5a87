//! The `leader` row, which determines the replica that may write.
//!
//! It requires no shared clock: a leader periodically increments its heartbeat count, and may be replaced once that
//! stops.

use super::{
    connection::Connection,
    query::Query,
    schema::get_format_version,
    statement::BatchStatement,
    value::Value::{Int, Text},
};
use crate::error::{Error, Result};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Leadership {
    /// Increases with each takeover.
    pub epoch: i64,
    pub heartbeat_count: i64,
    /// The leader's advertised address; empty if it has stepped down.
    pub address: String,
    pub commit_count: i64,
    /// The key with which replicas authenticate each other.
    pub secret: String,
    /// The [`super::Timeline`] of the last takeover, as text; empty if none has been recorded.
    pub timeline: String,
    /// The value of `commit_count` when `timeline` was first recorded.
    pub inherited_commits: i64,
    /// The Unix time at which jobs were last put on hold because commits may have been lost; 0 if never.
    pub recovery_time_ms: i64,
}

pub fn get_leadership(connection: &mut dyn Connection) -> Result<Leadership> {
    let sql = "SELECT epoch, beat, address, commits, secret, timeline, inherited_commits, recovered_at FROM leader";
    Query::new(sql, &[]).fetch_one(connection, |columns| {
        let [
            epoch,
            heartbeat_count,
            address,
            commits,
            secret,
            timeline,
            inherited_commits,
            recovered_at,
        ] = columns;
        Ok(Leadership {
            epoch: epoch.as_int()?,
            heartbeat_count: heartbeat_count.as_int()?,
            address: address.as_text()?.into(),
            commit_count: commits.as_int()?,
            secret: secret.as_text()?.into(),
            timeline: timeline.as_text()?.into(),
            inherited_commits: inherited_commits.as_int()?,
            recovery_time_ms: recovered_at.as_int()?,
        })
    })
}

/// Returns the server's timeline in the format of [`Leadership::timeline`].
pub fn format_timeline(connection: &mut dyn Connection) -> Result<String> {
    let timeline = connection.get_timeline()?;
    Ok(timeline.map_or_default(|timeline| timeline.to_string()))
}

/// Makes the replica at `address` the leader, unless anything has been written since `observed`. Afterwards, a commit
/// of the previous leader that is still in flight can no longer succeed.
///
/// This records the server's timeline, so `observed` must have been evaluated as [`super::Continuity::Intact`].
pub fn acquire_leadership(
    connection: &mut dyn Connection,
    observed: &Leadership,
    address: &str,
) -> Result<Option<Leadership>> {
    // A newer release may have migrated the store since this one loaded it.
    get_format_version(connection)?;
    connection.register_session(address)?;

    let timeline = format_timeline(connection)?;
    let inherited_commits = if timeline == observed.timeline {
        observed.inherited_commits
    } else {
        observed.commit_count
    };
    let update = BatchStatement::from_sql(
        "UPDATE leader SET epoch = epoch + 1, address = $3, timeline = $4, inherited_commits = $5
         WHERE epoch = $1 AND beat = $2",
        vec![
            Int(observed.epoch),
            Int(observed.heartbeat_count),
            Text(address),
            Text(&timeline),
            Int(inherited_commits),
        ],
    );
    if !connection.commit_statements(&[update])? {
        return Ok(None);
    }

    Ok(Some(Leadership {
        epoch: observed.epoch + 1,
        address: address.into(),
        timeline,
        inherited_commits,
        ..observed.clone()
    }))
}

/// Increments the heartbeat count, which renews the leader's lease.
pub fn send_heartbeat(connection: &mut dyn Connection, leadership: &Leadership) -> Result<()> {
    commit_fenced(
        connection,
        &[build_fence(leadership, leadership.commit_count)],
    )
}

/// Like [`send_heartbeat`], for a connection other than the writer's, which does not have the commit count.
pub fn renew_lease(connection: &mut dyn Connection, epoch: i64) -> Result<()> {
    let sql = "UPDATE leader SET beat = beat + 1 WHERE epoch = $1";
    commit_fenced(
        connection,
        &[BatchStatement::from_sql(sql, vec![Int(epoch)])],
    )
}

/// Ends the epoch, so that another replica can acquire leadership immediately.
pub fn release_leadership(connection: &mut dyn Connection, leadership: &Leadership) -> Result<()> {
    let update = BatchStatement::from_sql(
        "UPDATE leader SET epoch = epoch + 1, address = '' WHERE epoch = $1",
        vec![Int(leadership.epoch)],
    );
    commit_fenced(connection, &[update])
}

/// Builds the first statement of each of a leader's transactions. It matches no row if the leader has been replaced,
/// or if the store has lost commits.
pub fn build_fence(leadership: &Leadership, new_commit_count: i64) -> BatchStatement<'static> {
    BatchStatement::from_sql(
        "UPDATE leader SET beat = beat + 1, commits = $2 WHERE epoch = $1 AND commits = $3",
        vec![
            Int(leadership.epoch),
            Int(new_commit_count),
            Int(leadership.commit_count),
        ],
    )
}

/// Commits `statements`. Fails, and stores nothing, if the first one matches no row.
pub fn commit_fenced(connection: &mut dyn Connection, statements: &[BatchStatement]) -> Result<()> {
    if connection.commit_statements(statements)? {
        Ok(())
    } else {
        Err(Error::Unavailable("another replica has taken over".into()))
    }
}
