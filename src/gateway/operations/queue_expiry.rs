//! Reverts boosts when they expire. The expiry times are stored, so a new leader reverts them too.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use tracing::{debug, info, warn};

use super::queue_updates::{build_metadata, publish_revision};
use crate::{
    clock::get_unix_time_ms,
    error::{Error, Result},
    gateway::{Gateway, Role},
    pb::QueueRevisionKind,
    scheduler::{QueueDraft, SchedulingState, format_load_error},
};

const POLL_INTERVAL: Duration = Duration::from_millis(250);
const EXPIRY_AUTHOR: &str = "expiry";

/// The boosts that have expired in one revision.
#[derive(Clone, PartialEq)]
struct ExpiredBoosts {
    etag: String,
    boost_revisions: Vec<i64>,
}

/// Reverts the boosts that have expired already, and spawns the task that reverts later ones.
pub async fn start_boost_expiry(gateway: Arc<Gateway>) {
    let mut last_attempt = None;
    poll_boosts(&gateway, &mut last_attempt).await;

    tokio::spawn(async move {
        loop {
            tokio::time::sleep(POLL_INTERVAL).await;
            poll_boosts(&gateway, &mut last_attempt).await;
        }
    });
}

/// An invalid result remains invalid until there is a new revision, or another boost expires.
async fn poll_boosts(gateway: &Gateway, last_attempt: &mut Option<ExpiredBoosts>) {
    let Some(expired) = find_expired_boosts(gateway) else {
        return;
    };
    if last_attempt.as_ref() == Some(&expired) {
        return;
    }

    match revert_expired_boosts(gateway, &expired).await {
        Ok(()) => *last_attempt = Some(expired),
        Err(error) => debug!(%error, "the expired boosts will be reverted on the next attempt"),
    }
}

/// Returns `None` if there are none, or if this replica is not the leader.
fn find_expired_boosts(gateway: &Gateway) -> Option<ExpiredBoosts> {
    let snapshot = gateway.get_snapshot();
    let latest = snapshot.state.queue_history.get_latest();
    let unix_time_ms = get_unix_time_ms();

    let boost_revisions: Vec<_> = latest
        .layers
        .boosts()
        .iter()
        .filter(|boost| boost.expire_time_ms <= unix_time_ms)
        .map(|boost| boost.revision)
        .collect();
    (snapshot.role == Role::Leader && !boost_revisions.is_empty()).then(|| ExpiredBoosts {
        etag: latest.summary.etag.clone(),
        boost_revisions,
    })
}

/// Reverts all of `expired` together or, if that is invalid, the first boost that can be reverted individually. If
/// there is none, stores the reasons, which fire the alert.
async fn revert_expired_boosts(gateway: &Gateway, expired: &ExpiredBoosts) -> Result<()> {
    if expired.boost_revisions.len() > 1 {
        match revert_boosts(gateway, expired.clone()).await {
            Err(Error::Invalid(_)) => {}
            result => return result,
        }
    }

    let mut revert_errors = BTreeMap::new();
    for &revision in &expired.boost_revisions {
        let single_boost = ExpiredBoosts {
            etag: expired.etag.clone(),
            boost_revisions: vec![revision],
        };
        match revert_boosts(gateway, single_boost).await {
            Err(error @ Error::Invalid(_)) => {
                let error = format_load_error(error);
                warn!(
                    revision,
                    error, "an expired boost remains active, because reverting it is invalid"
                );
                revert_errors.insert(revision, error);
            }
            result => return result,
        }
    }

    let etag = expired.etag.clone();
    gateway
        .run_command(move |batch| batch.scheduler.set_revert_errors(&etag, revert_errors))
        .await?;
    Ok(())
}

async fn revert_boosts(gateway: &Gateway, expired: ExpiredBoosts) -> Result<()> {
    let numbers: Vec<_> = expired.boost_revisions.iter().map(i64::to_string).collect();
    let comment = format!("expiry of revision {}", numbers.join(", "));

    let metadata = build_metadata(
        QueueRevisionKind::Expiry,
        EXPIRY_AUTHOR.into(),
        comment.clone(),
    );
    let prepare_update = move |state: &SchedulingState| {
        state.queue_history.check_etag(&expired.etag)?;
        let mut draft = QueueDraft::new(state, metadata);
        for revision in expired.boost_revisions {
            draft.remove_boost(revision);
        }
        draft.load_update()
    };

    let result = publish_revision(gateway, prepare_update).await?;
    info!(
        target: "audit",
        caller = EXPIRY_AUTHOR,
        revision = result.revision,
        changes = result.changes.len(),
        comment,
        "reverted a boost"
    );
    Ok(())
}
