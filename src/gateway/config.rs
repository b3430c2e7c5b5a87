//! The settings and dependencies of a gateway.

use std::{collections::BTreeMap, path::PathBuf, sync::Arc, time::Duration};

use crate::{
    clusters::{ClusterSettings, Driver},
    federation::{GeneratorSettings, ParamsEncoding},
    queues::EnforcementMode,
    scheduler::SchedulerConfig,
    store::Database,
};

/// Reads the settings again for a reload.
pub trait SettingsSource: Send + Sync {
    /// Blocks. The error describes why the settings are unreadable or invalid.
    fn read_settings(&self) -> Result<ReloadedSettings, String>;
}

pub struct ReloadedSettings {
    pub queue_modes: BTreeMap<String, EnforcementMode>,
    /// The other settings that have changed since startup.
    pub restart_keys: Vec<String>,
}

pub struct GatewayConfig {
    /// As at startup. A reload changes the `queue_modes` of `Gateway::get_scheduler_config` only.
    pub scheduler: Arc<SchedulerConfig>,
    /// `None` if there is no settings file that can be read again.
    pub settings_source: Option<Arc<dyn SettingsSource>>,
    pub database: Arc<dyn Database>,
    /// Each configured cluster, with its driver unless it is a lease cluster.
    pub clusters: Vec<(ClusterSettings, Option<Arc<dyn Driver>>)>,
    pub hadoop_conf: Vec<PathBuf>,
    /// The retention period of finished jobs and old policy revisions.
    pub retention: Duration,
    /// The retention period of usage totals.
    pub usage_retention: Duration,
    pub generator: GeneratorSettings,
    pub params_encoding: ParamsEncoding,
    /// The address that this replica advertises to the others.
    pub address: String,
    /// The URL of this replica's web console, without a trailing slash.
    pub console_url: String,
}
