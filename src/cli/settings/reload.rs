//! Reads the settings file again for a reload, and compares it with the one that the gateway started with.

use std::{collections::BTreeSet, path::PathBuf};

use toml::{Table, Value};

use super::{gateway_config::validate_queue_modes, schema::Settings};
use crate::gateway::{ReloadedSettings, SettingsSource};

/// The only setting that a reload applies.
const QUEUE_MODES_KEY: &str = "queue_modes";

/// A settings file, and its content when it was read.
#[derive(Clone)]
pub struct SettingsFile {
    pub path: PathBuf,
    pub content: Table,
}

impl SettingsSource for SettingsFile {
    fn read_settings(&self) -> Result<ReloadedSettings, String> {
        let settings = Settings::read_file(&self.path).map_err(|error| format!("{error:#}"))?;
        validate_queue_modes(&settings).map_err(|error| error.to_string())?;

        let content = settings.file.map_or_default(|file| file.content);
        let mut restart_keys = list_changed_keys(&self.content, &content);
        restart_keys.retain(|key| key.split('.').next() != Some(QUEUE_MODES_KEY));
        Ok(ReloadedSettings {
            queue_modes: settings.queue_modes,
            restart_keys,
        })
    }
}

/// Returns the dotted keys whose values differ. A list, or a table in only one of `old` and `new`, is compared whole.
fn list_changed_keys(old: &Table, new: &Table) -> Vec<String> {
    let mut changed_keys = Vec::new();
    for key in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
        match (old.get(key), new.get(key)) {
            (Some(Value::Table(old)), Some(Value::Table(new))) => {
                let nested_keys = list_changed_keys(old, new).into_iter();
                changed_keys.extend(nested_keys.map(|nested_key| format!("{key}.{nested_key}")));
            }
            (old, new) if old != new => changed_keys.push(key.clone()),
            _ => {}
        }
    }
    changed_keys
}
