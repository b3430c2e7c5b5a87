//! Validates the settings, and converts them to the configuration of the gateway and its scheduler.

use std::{collections::BTreeSet, net::SocketAddr, sync::Arc, time::Duration};

use anyhow::{Context, anyhow, ensure};

use super::{
    addresses::resolve_advertised_address, console_url::resolve_console_url, schema::Settings,
};
use crate::{
    clusters::{self, ClusterSettings, Driver},
    gateway::{GatewayConfig, SettingsSource},
    queue_path::is_within,
    scheduler::{ConfiguredCluster, MAX_CLUSTERS, SchedulerConfig},
    store::Database,
};

/// Each lease has a copy of its cluster's `environment`, and must fit in a response.
const MAX_ENVIRONMENT_BYTES: usize = 256 << 10;

const DEFAULT_RETENTION: Duration = Duration::from_hours(30 * 24);
const DEFAULT_USAGE_RETENTION: Duration = Duration::from_hours(400 * 24);

/// All inputs of a [`GatewayConfig`], except the store.
pub struct ValidatedSettings<'a> {
    settings: &'a Settings,
    scheduler: SchedulerConfig,
    drivers: Vec<(ClusterSettings, Option<Arc<dyn Driver>>)>,
    advertised_address: String,
    console_url: String,
}

impl<'a> ValidatedSettings<'a> {
    /// Validates `settings` for a gateway that listens on `local_address`.
    pub fn new(settings: &'a Settings, local_address: SocketAddr) -> anyhow::Result<Self> {
        validate_tables(settings)?;
        let scheduler = build_scheduler_config(settings)?;

        let mut drivers = Vec::new();
        for cluster in &settings.clusters {
            let driver = clusters::create_driver(cluster)
                .with_context(|| format!("cluster {}", cluster.id))?;
            drivers.push((cluster.clone(), driver));
        }

        let advertised_address = resolve_advertised_address(settings, local_address)?;
        Ok(Self {
            settings,
            scheduler,
            drivers,
            console_url: resolve_console_url(settings, &advertised_address)?,
            advertised_address,
        })
    }

    pub fn into_gateway_config(self, database: Arc<dyn Database>) -> GatewayConfig {
        // A pipe cannot be read twice.
        let file = self
            .settings
            .file
            .clone()
            .filter(|file| file.path.is_file());
        GatewayConfig {
            scheduler: Arc::new(self.scheduler),
            settings_source: file.map(|file| Arc::new(file) as Arc<dyn SettingsSource>),
            database,
            clusters: self.drivers,
            hadoop_conf: self.settings.hadoop_conf.clone(),
            retention: self.settings.retention.unwrap_or(DEFAULT_RETENTION),
            usage_retention: self
                .settings
                .usage_retention
                .unwrap_or(DEFAULT_USAGE_RETENTION),
            generator: self.settings.generator.clone(),
            params_encoding: self.settings.policy_byte_form,
            address: self.advertised_address,
            console_url: self.console_url,
        }
    }
}

fn validate_tables(settings: &Settings) -> anyhow::Result<()> {
    settings
        .job_limits
        .validate_values()
        .map_err(|error| anyhow!("job_limits: {error}"))?;
    settings
        .generator
        .validate_values()
        .map_err(|error| anyhow!("generator: {error}"))?;

    for user in settings.groups.keys() {
        settings.auth.check_mapped_user("groups", user)?;
    }
    validate_queue_modes(settings)
}

pub(super) fn validate_queue_modes(settings: &Settings) -> anyhow::Result<()> {
    for queue in settings.queue_modes.keys() {
        ensure!(
            is_within(queue, "root"),
            "queue_modes: {queue:?} is not a full queue path; write it as \"root.{queue}\", with the quotes"
        );
    }
    Ok(())
}

fn build_scheduler_config(settings: &Settings) -> anyhow::Result<SchedulerConfig> {
    let defaults = SchedulerConfig::default();

    Ok(SchedulerConfig {
        limits: settings.job_limits.clone(),
        clusters: build_configured_clusters(settings)?,
        groups: settings.groups.clone(),
        queue_modes: settings.queue_modes.clone(),
        driver_capabilities: clusters::list_capabilities(),
        max_pending_jobs: settings
            .max_waiting_jobs
            .map_or(defaults.max_pending_jobs, i64::from),
        backfill_window: settings.backfill_for.unwrap_or(defaults.backfill_window),
        lost_timeout: settings.lost_after.unwrap_or(defaults.lost_timeout),
        lease_duration: settings.lease.unwrap_or(defaults.lease_duration),
        claim_timeout: settings.claim.unwrap_or(defaults.claim_timeout),
        heartbeat_interval: settings
            .heartbeat_interval
            .unwrap_or(defaults.heartbeat_interval),
        ..defaults
    })
}

fn build_configured_clusters(settings: &Settings) -> anyhow::Result<Vec<ConfiguredCluster>> {
    let cluster_count = settings.clusters.len();
    ensure!(
        cluster_count <= MAX_CLUSTERS,
        "clusters has {cluster_count} entries, and the limit is {MAX_CLUSTERS}"
    );

    let is_authenticated = settings.to_server_settings().is_authentication_configured();
    let serves_only_own_user = cfg!(target_os = "linux") && !settings.auth.allow_other_local_users;
    let mut cluster_ids = BTreeSet::new();
    let mut configured_clusters = Vec::new();

    for (index, cluster) in settings.clusters.iter().enumerate() {
        let configured_cluster = to_configured_cluster(cluster);
        configured_cluster.validate(&format!("clusters[{index}]"))?;

        let id = &cluster.id;
        let is_unique = cluster_ids.insert(id);
        ensure!(is_unique, "two clusters have the id {id:?}");
        let variables = cluster.environment.iter();
        let environment_bytes: usize = variables
            .map(|(name, value)| name.len() + value.len())
            .sum();
        ensure!(
            environment_bytes <= MAX_ENVIRONMENT_BYTES,
            "clusters[{index}].environment has {environment_bytes} bytes, but the limit is {MAX_ENVIRONMENT_BYTES}"
        );
        let needs_authentication = cluster.has_credentials()
            || (cluster.has_local_user_credentials() && !serves_only_own_user);
        ensure!(
            is_authenticated || !needs_authentication,
            "cluster {id} has credentials, which any local user could use through a gateway without \
             authentication: configure [tls] and [auth] first"
        );

        configured_clusters.push(configured_cluster);
    }
    Ok(configured_clusters)
}

fn to_configured_cluster(cluster: &ClusterSettings) -> ConfiguredCluster {
    ConfiguredCluster {
        id: cluster.id.clone(),
        kind: cluster.kind.into(),
        labels: cluster.labels.clone(),
        capacity: cluster.get_configured_capacity(),
        non_exclusive_partitions: cluster.non_exclusive_partitions.clone(),
        max_command_runtime: cluster.get_max_command_runtime(),
        max_poll_duration: cluster
            .poll_interval
            .saturating_add(cluster.request_timeout),
        uses_hadoop_rpc: cluster.yarn.uses_rpc(),
        is_secure: cluster.is_secure(),
    }
}
