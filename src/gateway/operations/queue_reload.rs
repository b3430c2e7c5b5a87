//! Publishes the queue files: at startup, on a call, and on a signal.

use std::{path::PathBuf, sync::Arc, time::Duration};

use tracing::{info, warn};

use super::{
    admission::CallContext,
    audit_details::Change,
    operation::Operation,
    queue_updates::{build_metadata, log_diagnostics, publish_revision},
    settings_reload::{SettingsReload, reload_settings_on_signal},
};
use crate::{
    error::{Error, Result},
    gateway::{Gateway, Role},
    pb::{self, QueueRevisionKind},
    queues::{QueueConfig, read_config_paths},
    scheduler::{
        FileSet, QueueDraft, QueueUpdate, QueueUpdateResult, RevisionMetadata, SchedulingState,
        diagnostics_to_error, load_queues,
    },
};

/// With [`STARTUP_POLL_INTERVAL`], long enough to replace a leader that fails during its startup.
const MAX_STARTUP_POLLS: usize = 50;
const STARTUP_POLL_INTERVAL: Duration = Duration::from_millis(100);
const START_AUTHOR: &str = "start";
const SIGNAL_AUTHOR: &str = "SIGHUP";

/// Hadoop configuration files, and the queues that they declare without any override.
#[derive(Clone)]
pub struct QueueSource {
    files: FileSet,
    config: Arc<QueueConfig>,
}

impl QueueSource {
    pub fn read(paths: &[PathBuf]) -> Result<Self> {
        let files = read_config_paths(paths)
            .map_err(|diagnostics| diagnostics_to_error("files", diagnostics))?;
        let config = load_queues("files", &files)?;
        Ok(Self {
            files: FileSet { files },
            config,
        })
    }

    /// Returns the update that makes these files the base.
    fn into_update(
        self,
        state: &SchedulingState,
        metadata: RevisionMetadata,
    ) -> Result<QueueUpdate> {
        let mut draft = QueueDraft::new(state, metadata);
        draft.set_disk_files(self.files, self.config);
        draft.load_update()
    }
}

/// Publishes the files that the server was started with, if they have changed since they were last read. A shared
/// store's existing queues are not replaced.
pub async fn publish_initial_queues(gateway: &Gateway, source: Option<QueueSource>) -> Result<()> {
    let Some(source) = source else {
        let revision = gateway.get_snapshot().state.queues.files().revision;
        if revision > 0 {
            info!(
                revision,
                "no --hadoop-conf is given, so the stored queues remain active"
            );
        }
        log_unknown_names(gateway);
        return Ok(());
    };

    // Replicas that start concurrently wait until their leader has published its files.
    let is_shared = gateway.config.database.is_shared();
    for _ in 0..MAX_STARTUP_POLLS {
        let snapshot = gateway.get_snapshot();
        if snapshot
            .state
            .queue_history
            .matches_disk_files(&source.files)
        {
            log_diagnostics(snapshot.state.queues.declared().diagnostics());
            log_unknown_names(gateway);
            return Ok(());
        }
        if is_shared && snapshot.state.queues.files().revision > 0 {
            break;
        }

        if !is_shared || snapshot.role == Role::Leader {
            match publish_start_revision(gateway, source.clone()).await {
                // On a full disk, retention may be about to free space.
                Err(Error::Unavailable(_)) => {}
                result => return result,
            }
        }
        tokio::time::sleep(STARTUP_POLL_INTERVAL).await;
    }

    warn!(
        revision = gateway.get_snapshot().state.queues.files().revision,
        "the stored queues remain active, although this replica's files differ; \
         `schedgate queues reload` publishes the leader's files"
    );
    Ok(())
}

async fn publish_start_revision(gateway: &Gateway, source: QueueSource) -> Result<()> {
    let metadata = build_metadata(QueueRevisionKind::Start, START_AUTHOR.into(), String::new());
    let digest = source.files.compute_digest();
    match publish_revision(gateway, |state| source.into_update(state, metadata)).await {
        Ok(_) => {}
        // The files are valid without the overrides, and only a running gateway can remove the overrides that conflict
        // with them.
        Err(error @ Error::Invalid(_)) => {
            warn!(
                error = error.to_string(),
                "the stored queues remain active, because the changed files are invalid with the overrides; \
                 run `schedgate queues unset`, and then `schedgate queues reload`"
            );
            gateway
                .run_command(move |batch| {
                    batch.scheduler.set_disk_digest(digest);
                    Ok(())
                })
                .await?;
        }
        Err(error) => return Err(error),
    }
    log_unknown_names(gateway);
    Ok(())
}

/// Reads the queue files again, and applies them under Hadoop's refresh rules.
pub async fn reload_queues(
    gateway: &Gateway,
    context: &CallContext,
    request: pb::ReloadQueuesRequest,
) -> Result<QueueUpdateResult> {
    context.require_operation(Operation::ReloadQueues)?;

    let result = refresh_queues(gateway, request, context.caller().name()).await?;
    context.record_change(Change::from_queue_update(&result));
    Ok(result)
}

/// [`reload_queues`] for SIGHUP, whose sender the operating system has authorized. Logs the result.
pub async fn reload_queues_on_signal(gateway: Arc<Gateway>) {
    if let Role::Follower(leader) = &gateway.get_snapshot().role {
        info!(
            leader,
            "only the leader reloads the queues: send it SIGHUP, or run `schedgate queues reload`"
        );
        reload_settings_on_signal(&gateway).await;
        return;
    }

    match refresh_queues(&gateway, pb::ReloadQueuesRequest::default(), SIGNAL_AUTHOR).await {
        Ok(result) => info!(
            target: "audit",
            caller = SIGNAL_AUTHOR,
            revision = result.revision,
            changes = result.changes.len(),
            "reloaded the queues"
        ),
        Err(error) => warn!(
            error = error.to_string(),
            "the queues were not reloaded; the active configuration is unchanged"
        ),
    }
}

/// Applies the queue files and `[queue_modes]`, or neither if one is invalid.
async fn refresh_queues(
    gateway: &Gateway,
    request: pb::ReloadQueuesRequest,
    author: &str,
) -> Result<QueueUpdateResult> {
    let settings = SettingsReload::read_settings(gateway).await?;
    let mut result = if gateway.config.hadoop_conf.is_empty() && settings.has_changes() {
        QueueUpdateResult {
            revision: gateway.get_snapshot().state.queues.files().revision,
            validate_only: request.validate_only,
            ..Default::default()
        }
    } else {
        refresh_queue_files(gateway, request, author).await?
    };

    settings.report_changes(&mut result);
    if !request.validate_only {
        settings.apply_modes().await;
    }
    Ok(result)
}

async fn refresh_queue_files(
    gateway: &Gateway,
    request: pb::ReloadQueuesRequest,
    author: &str,
) -> Result<QueueUpdateResult> {
    let paths = gateway.config.hadoop_conf.clone();
    if paths.is_empty() {
        let message = "the gateway was started without --hadoop-conf, so it has no files to reload";
        return Err(Error::precondition("NO_QUEUE_FILES", message));
    }

    let author = author.to_owned();
    // The files are read under the publication lock, so a slow read of older files never follows a later read.
    let prepare_update = move |state: &SchedulingState| {
        let metadata = build_metadata(QueueRevisionKind::Reload, author, String::new());
        let mut update = QueueSource::read(&paths)?.into_update(state, metadata)?;
        update.validate_only = request.validate_only;
        Ok(update)
    };
    let result = publish_revision(gateway, prepare_update).await?;

    if !request.validate_only {
        log_unknown_names(gateway);
    }
    Ok(result)
}

/// Warns of each queue or cluster that the settings name and that does not exist.
fn log_unknown_names(gateway: &Gateway) {
    let state = &gateway.get_snapshot().state;

    let config = &state.config;
    for queue_name in config.queue_modes.keys().chain(config.limits.queues.keys()) {
        if let Err(error) = state.resolve_queue(queue_name) {
            warn!(
                error = error.to_string(),
                "a queue in the settings does not exist yet"
            );
        }
    }

    for cluster in &gateway.config.generator.blacklist {
        if state.clusters.get(cluster).is_none() {
            warn!(
                cluster,
                "a cluster on the generator's blacklist does not exist yet"
            );
        }
    }
}
