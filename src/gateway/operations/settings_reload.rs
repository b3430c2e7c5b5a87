//! The settings' part of a reload: applies `[queue_modes]`, and names the changed settings that need a restart.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use tokio::sync::MutexGuard;
use tracing::{info, warn};

use crate::{
    error::{Error, Result},
    gateway::{Gateway, ReloadedSettings, Role},
    pb::{self, Finding, QueueChange},
    queues::EnforcementMode,
    scheduler::{QueueUpdateResult, SchedulerConfig},
};

/// The current content of the settings file, which has not been applied yet.
pub struct SettingsReload<'a> {
    gateway: &'a Gateway,
    settings: ReloadedSettings,
    /// Without the lock, a slow read of an older file could be applied after a later read.
    _lock: MutexGuard<'a, ()>,
}

impl<'a> SettingsReload<'a> {
    /// Fails if the file has become unreadable or invalid.
    pub async fn read_settings(gateway: &'a Gateway) -> Result<Self> {
        let lock = gateway.settings_lock.lock().await;
        let settings = match gateway.config.settings_source.clone() {
            Some(source) => tokio::task::spawn_blocking(move || source.read_settings())
                .await
                .map_err(|error| Error::Internal(error.to_string()))?
                .map_err(|message| Error::precondition("INVALID_SETTINGS", message))?,
            None => ReloadedSettings {
                queue_modes: gateway.get_scheduler_config().queue_modes.clone(),
                restart_keys: Vec::new(),
            },
        };

        Ok(Self {
            gateway,
            settings,
            _lock: lock,
        })
    }

    pub fn has_changes(&self) -> bool {
        !self.settings.restart_keys.is_empty()
            || self.settings.queue_modes != self.gateway.get_scheduler_config().queue_modes
    }

    /// Adds the changed modes to `result`, and a warning for each changed setting that has no effect.
    pub fn report_changes(&self, result: &mut QueueUpdateResult) {
        let old_modes = &self.gateway.get_scheduler_config().queue_modes;
        let new_modes = &self.settings.queue_modes;
        let queues = self.gateway.get_snapshot().state.queues.clone();

        let paths: BTreeSet<_> = old_modes.keys().chain(new_modes.keys()).collect();
        for path in paths {
            if old_modes.get(path) == new_modes.get(path) {
                continue;
            }
            if queues.config().get_own_mode(path).is_some() {
                let message = format!(
                    "the property schedgate.{path}.mode overrides the changed entry of [queue_modes]"
                );
                result
                    .diagnostics
                    .push(build_warning("IGNORED_KEY", message));
                continue;
            }

            let format_mode = |modes: &BTreeMap<String, EnforcementMode>| {
                modes
                    .get(path)
                    .map_or_default(|mode| mode.as_str().to_owned())
            };
            result.changes.push(QueueChange {
                queue: path.clone(),
                kind: pb::QueueChangeKind::Changed.into(),
                field: "mode".into(),
                before: format_mode(old_modes),
                after: format_mode(new_modes),
                ..Default::default()
            });
        }

        for key in &self.settings.restart_keys {
            let message = format!("the setting {key} has changed, and needs a restart");
            result
                .diagnostics
                .push(build_warning("RESTART_REQUIRED", message));
        }
    }

    /// Returns once this replica's snapshot has the new modes, unless its writer is failing.
    pub async fn apply_modes(self) {
        for setting in &self.settings.restart_keys {
            warn!(setting, "a setting has changed, and needs a restart");
        }

        let gateway = self.gateway;
        let current = gateway.get_scheduler_config();
        if self.settings.queue_modes == current.queue_modes {
            return;
        }
        gateway.set_scheduler_config(Arc::new(SchedulerConfig {
            queue_modes: self.settings.queue_modes,
            ..SchedulerConfig::clone(&current)
        }));

        // A leader publishes a snapshot after a command, and a follower after each cycle.
        if gateway.get_snapshot().role == Role::Leader {
            gateway.run_command(|_| Ok(())).await.ok();
        } else {
            gateway.wait_for_sync().await;
        }
        info!("applied the changed [queue_modes]");
    }
}

/// Reloads only the settings, as a follower does on SIGHUP. Logs the result.
pub async fn reload_settings_on_signal(gateway: &Gateway) {
    match SettingsReload::read_settings(gateway).await {
        Ok(reload) => reload.apply_modes().await,
        Err(error) => warn!(error = error.to_string(), "the settings were not reloaded"),
    }
}

fn build_warning(reason: &str, message: String) -> Finding {
    Finding {
        severity: pb::Severity::Warning.into(),
        reason: reason.into(),
        message,
        ..Finding::default()
    }
}
